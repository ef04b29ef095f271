"""The base class of backends that run in a subprocess, which is restarted after it exits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from vyre_conform.processes import WorkerCrashError, WorkerProcess
from vyre_conform.trial import Trial
from vyre_spec import Program
from vyre_spec.arguments import Inputs, Sizes, Workgroups
from vyre_spec.protocol import Capabilities
from vyre_spec.versions import FeatureSet

_MIN_STARTUP_TIMEOUT_SECONDS = 30
_MAX_KILL_RETRIES = 2
"""After more kills than this, the backend itself is the likely cause."""


class IsolatedBackend(ABC):
    process: WorkerProcess
    capabilities: Capabilities
    supported_features: FeatureSet

    def __init__(self, specifier: str, timeout: float | None) -> None:
        self.specifier = specifier
        self.timeout = timeout
        self.kill_count = 0
        self._restart_process()

    @property
    def features(self) -> FeatureSet:
        return frozenset(self.capabilities.features)

    @property
    def name(self) -> str:
        return self.capabilities.name

    def run(
        self,
        program: Program,
        inputs: Inputs | None = None,
        *,
        sizes: Sizes | None = None,
        workgroups: Workgroups,
    ) -> Mapping[str, Any]:
        return self.run_trial(Trial("", program, workgroups, inputs or {}, sizes or {}))

    @abstractmethod
    def run_trial(self, trial: Trial) -> Mapping[str, Any]: ...

    @abstractmethod
    def start_process(self) -> WorkerProcess: ...

    @abstractmethod
    def read_capabilities(self, timeout: float | None) -> None:
        """Read `capabilities` and `supported_features`, waiting up to `timeout` seconds."""

    def close(self) -> None:
        self.process.close()

    def call_with_retry[T](self, send: Callable[[], T]) -> T:
        """Return `send()`. Retry once after an external kill, but not after a crash."""
        try:
            return self._call_once(send)
        except WorkerCrashError as error:
            self.kill_count += error.was_killed
            if not error.was_killed or self.kill_count > _MAX_KILL_RETRIES:
                raise
        return self._call_once(send)

    def _call_once[T](self, send: Callable[[], T]) -> T:
        if self.process.closed:
            self._restart_process()
        return send()

    def _restart_process(self) -> None:
        for is_last_attempt in (False, True):
            self.process = self.start_process()
            try:
                self.read_capabilities(
                    self.timeout and max(self.timeout, _MIN_STARTUP_TIMEOUT_SECONDS)
                )
                return
            except BaseException as error:
                self.close()
                if is_last_attempt or not (
                    isinstance(error, WorkerCrashError) and error.was_killed
                ):
                    raise

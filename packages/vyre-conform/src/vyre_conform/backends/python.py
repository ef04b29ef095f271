"""A Python backend object, loaded and run in a worker process."""

import pickle
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache, lru_cache
from typing import Any

from vyre_conform.backends.isolated import IsolatedBackend
from vyre_conform.check import get_supported_features
from vyre_conform.outcome import run_on_copies
from vyre_conform.processes import PythonWorkerProcess
from vyre_conform.trial import Trial
from vyre_spec import Plan, Program, load_backend
from vyre_spec.arguments import Inputs, Sizes
from vyre_spec.backend import get_capabilities
from vyre_spec.node import cache_by_identity
from vyre_spec.protocol import Capabilities
from vyre_spec.versions import FeatureSet


class PythonBackend(IsolatedBackend):
    process: PythonWorkerProcess

    def start_process(self) -> PythonWorkerProcess:
        return PythonWorkerProcess("the backend")

    def read_capabilities(self, timeout: float | None) -> None:
        self.capabilities, self.supported_features = self.process.call_function(
            timeout, _query_capabilities, self.specifier
        )

    def run_trial(self, trial: Trial) -> Mapping[str, Any]:
        options = {"sizes": trial.sizes, "workgroups": trial.workgroups}
        return dict(self._call_in_worker(_run_program, trial.program, trial.inputs, options))

    def run_plan(self, plan: Plan, inputs: Inputs, *, sizes: Sizes) -> Mapping[str, Any]:
        return dict(self._call_in_worker(_run_plan, _pickle_plan(plan), inputs, sizes))

    def optimize(self, program: Program) -> Any:
        return self._call_in_worker(_optimize_program, program)

    def _call_in_worker(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.call_with_retry(
            lambda: self.process.call_function(self.timeout, function, self.specifier, *arguments)
        )


def count_devices(specifier: str, timeout: float | None) -> int:
    """Return how many devices backend `specifier` lists.

    Its drivers load in a worker process, which has `timeout` seconds to reply.
    """
    with closing(PythonWorkerProcess("the backend")) as process:
        return process.call_function(timeout, _count_devices, specifier)


@cache_by_identity
def _pickle_plan(plan: Plan) -> bytes:
    return pickle.dumps(plan, pickle.HIGHEST_PROTOCOL)


# The functions below run in the worker process.

_load_cached_backend: Any = cache(load_backend)
_unpickle_plan = lru_cache(maxsize=8)(pickle.loads)
"""Repeated runs get one `Plan` object, as in a user's process, so caches keyed by it are tested."""


def _query_capabilities(specifier: str) -> tuple[Capabilities, FeatureSet]:
    backend = _load_cached_backend(specifier)
    return get_capabilities(backend), get_supported_features(backend)


def _count_devices(specifier: str) -> int:
    return len(_load_cached_backend(specifier).list_devices())


def _run_program(specifier: str, program: Program, inputs: Inputs, options: dict[str, Any]) -> Any:
    run = _load_cached_backend(specifier).run
    return run_on_copies(lambda copies: run(program, copies, **options), inputs)


def _run_plan(specifier: str, pickled_plan: bytes, inputs: Inputs, sizes: Sizes) -> Any:
    run_plan = _load_cached_backend(specifier).run_plan
    plan = _unpickle_plan(pickled_plan)
    return run_on_copies(lambda copies: run_plan(plan, copies, sizes=sizes), inputs)


def _optimize_program(specifier: str, program: Program) -> Any:
    return _load_cached_backend(specifier).optimize(program)

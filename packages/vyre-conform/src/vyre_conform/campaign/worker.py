"""The tasks that a local or cluster worker runs. A worker reuses its backend across shards."""

import atexit
import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version

from vyre_conform import __version__
from vyre_conform.backends import IsolatedBackend, connect_backend
from vyre_conform.campaign.runner import run_selected_job
from vyre_conform.campaign.selection import SelectedJob
from vyre_conform.campaign.shard import Shard
from vyre_conform.check_ids import Pattern
from vyre_spec.protocol import Capabilities


@dataclass(frozen=True)
class BackendConfig:
    """The backend under test. `token` is unique, so each campaign loads the backend's code anew."""

    specifier: str
    timeout: float
    token: str = field(default_factory=lambda: uuid.uuid4().hex)


_open_backends: dict[int, tuple[BackendConfig, IsolatedBackend]] = {}
"""The running backends, by thread id."""


@cache
def get_hypothesis_version() -> str:
    return version("hypothesis")


def describe_suite(suite_version: str, hypothesis_version: str | None) -> str:
    """Format `suite_version` and `hypothesis_version`, which determine the checks of a seed."""
    generator = (
        f"with Hypothesis {hypothesis_version}" if hypothesis_version else "without Hypothesis"
    )
    return f"vyre-conform {suite_version} {generator}"


def describe_installed_suite() -> str:
    return describe_suite(__version__, get_hypothesis_version())


def describe_machine(capabilities: Capabilities) -> str:
    return f"{capabilities.model_dump_json()} under {describe_installed_suite()}"


def get_capabilities(config: BackendConfig) -> Capabilities:
    return _get_backend(config).capabilities


def run_shard(
    config: BackendConfig, job: SelectedJob, max_failures: int, expected_failures: Sequence[Pattern]
) -> Shard:
    backend = _get_backend(config)
    shard = run_selected_job(backend, job, max_failures, expected_failures)
    shard.machine = describe_machine(backend.capabilities)
    return shard


@atexit.register
def close_backends(config: BackendConfig | None = None) -> None:
    """Close the backends that were opened for `config`, or all of them if it is None."""
    for thread_id, (open_config, backend) in list(_open_backends.items()):
        if config in (None, open_config):
            del _open_backends[thread_id]
            backend.close()


def _get_backend(config: BackendConfig) -> IsolatedBackend:
    thread_id = threading.get_ident()
    if thread_id in _open_backends and _open_backends[thread_id][0] != config:
        _open_backends.pop(thread_id)[1].close()
    if thread_id not in _open_backends:
        _open_backends[thread_id] = config, connect_backend(config.specifier, config.timeout)
    return _open_backends[thread_id][1]

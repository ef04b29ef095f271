"""Backends isolated in subprocesses, so that a crash, hang or bad reply is a failed check."""

from vyre_conform.backends.command import CommandBackend
from vyre_conform.backends.isolated import IsolatedBackend
from vyre_conform.backends.python import PythonBackend
from vyre_spec.backend import COMMAND_PREFIX

__all__ = ["IsolatedBackend", "connect_backend"]


def connect_backend(specifier: str, timeout: float | None = None) -> IsolatedBackend:
    """Start the backend that `specifier` names: a name, `module:attribute` or `exec:COMMAND`.

    `timeout` is the limit for one run, in seconds. With None there is no limit.
    """
    backend_class = CommandBackend if specifier.startswith(COMMAND_PREFIX) else PythonBackend
    return backend_class(specifier.removeprefix(COMMAND_PREFIX), timeout)

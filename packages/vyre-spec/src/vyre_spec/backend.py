"""The `Backend` protocol, and the lookup of backends by name."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from functools import cache
from pkgutil import resolve_name
from typing import Any, Protocol, runtime_checkable

from vyre_spec import documents
from vyre_spec.arguments import Inputs, Sizes, Workgroups
from vyre_spec.errors import BackendError, ValidationError
from vyre_spec.program import Program
from vyre_spec.protocol import FEATURES, Capabilities
from vyre_spec.types import VALUES
from vyre_spec.versions import filter_by_version

COMMAND_PREFIX = "exec:"
_COMMAND_CONNECTOR = "vyre_conform.backends:connect_backend"
"""The client of the protocol. It needs NumPy, so it is an optional plugin of this package."""


@runtime_checkable
class Backend(Protocol):
    """An object that runs programs.

    Optional members: `types`, `features` and `describe()`, which `get_capabilities` reads;
    `run_plan(plan, inputs, *, sizes)`, to execute plans natively; and `optimize(program)` with its
    laws in `rewrites`, for the conformance suite to check.
    """

    @property
    def name(self) -> str: ...

    def run(
        self,
        program: Program,
        inputs: Inputs | None = None,
        *,
        sizes: Sizes | None = None,
        workgroups: Workgroups,
    ) -> Mapping[str, Any]:
        """Run `workgroups` of `program`, and return every `read_write` buffer by name.

        `inputs` has the buffers' contents by name, and is not modified. `sizes` has the lengths of
        those that start as zeros.
        """
        ...


def load_backend(backend: str | Backend) -> Backend:
    """Return `backend`, loading it if it is a `vyre.backends` entry point or `module:attribute`."""
    loaded = _import_backend(backend) if isinstance(backend, str) else backend
    if not isinstance(loaded, Backend):
        raise BackendError(f"{backend!r} is not a backend", "give it a `name` and a `run`")
    return loaded


def open_backend(specifier: str) -> AbstractContextManager[Backend]:
    """Return a context manager for the backend `specifier`, which may also be `exec:COMMAND`."""
    if not specifier.startswith(COMMAND_PREFIX):
        return nullcontext(load_backend(specifier))
    try:
        connect_backend = resolve_name(_COMMAND_CONNECTOR)
    except ImportError as error:
        cause = f"the command backend {specifier!r} needs vyre-conform: {error}"
        raise BackendError(cause, "install that package") from None
    return closing(connect_backend(specifier))


def get_capabilities(backend: Backend) -> Capabilities:
    """Return the capabilities that `backend` declares, by default all of version 1.

    Its `describe()` method supplies the other fields by name.
    """
    declared = {
        "name": backend.name,
        "types": list(getattr(backend, "types", filter_by_version(VALUES, 1))),
        "features": list(getattr(backend, "features", filter_by_version(FEATURES, 1))),
    }
    try:
        return documents.build_model(
            Capabilities, {**getattr(backend, "describe", dict)(), **declared}
        )
    except ValidationError as error:
        diagnostic = error.diagnostics[0]
        cause = f"the backend's capabilities are invalid at {diagnostic.path}: {diagnostic.message}"
        raise BackendError(cause, diagnostic.fix) from None


def find_registered_backends() -> dict[str, str]:
    """Scan the installed `vyre.backends` entry points, and return their targets by name."""
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    return {entry.name: entry.value for entry in entry_points(group="vyre.backends")}


_get_cached_registry = cache(find_registered_backends)  # a scan takes over a millisecond


def _import_backend(name: str) -> object:
    if name.startswith(COMMAND_PREFIX):
        cause = f"the command backend {name!r} cannot be loaded in process"
        raise BackendError(cause, "pass it to `vyre run` or `vyre-conform`")
    registered = _get_cached_registry()
    if name not in registered and ":" not in name:  # it may have been installed since the scan
        _get_cached_registry.cache_clear()
        registered = _get_cached_registry()
    if name not in registered and ":" not in name:
        fix = f"use one of {sorted(registered)} or module:attribute, or install its package"
        raise BackendError(f"there is no backend {name!r}", fix)
    try:
        loaded = resolve_name(registered.get(name, name))
        return loaded() if isinstance(loaded, type) else loaded
    except Exception as error:
        cause = f"backend {name!r} cannot be loaded: {type(error).__name__}: {error}"
        raise BackendError(cause, "check the name, and that its module imports") from error

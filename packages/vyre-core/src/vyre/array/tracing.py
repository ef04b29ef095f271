"""The hook through which launches, plans and reads see that `vyre.jit` is tracing."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol

from vyre.array.errors import TracingError
from vyre_spec import Plan
from vyre_spec.arguments import Argument, Grid, Shape


class Tracer(Protocol):
    """Records work on device arrays, instead of enqueueing it."""

    context: Any
    captures: list[Any]

    def create_empty(self, dtype: Any, shape: Shape) -> Any:
        """Return an uninitialized traced array of `dtype` and `shape`."""

    def record_kernel(
        self, kernel: Any, arrays: Sequence[Any], scalars: Sequence[Any], grid: Grid
    ) -> None:
        """Record `grid` workgroups of the specialization `kernel`, on `arrays` and `scalars`."""

    def record_plan(
        self, plan: Plan, arguments: Mapping[str, Argument], overwritten: frozenset[str]
    ) -> dict[str, Any]:
        """Record `plan` on `arguments`, and return its outputs. `overwritten` need no zeroing."""


current_tracer: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


def reject_tracing(action: str, fix: str = "move it out of the function") -> None:
    """Raise TracingError with `fix` under `vyre.jit`, which cannot record `action`."""
    if current_tracer.get():
        raise TracingError(f"a function under vyre.jit cannot {action}", fix)

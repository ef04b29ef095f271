"""Records of library ops, and the registry that installed packages add them to."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NoReturn

from vyre_spec.errors import PlanError
from vyre_spec.laws import Law
from vyre_spec.plan_models.steps import Plan
from vyre_spec.program import Function
from vyre_spec.types import Type


@dataclass(frozen=True)
class Monoid:
    """An associative function over a tuple of scalars, which permits a parallel scan or reduction.

    `combine(earlier, later)` takes and returns tuples of builder values. If it is associative only
    on some states, `bound` maps an arbitrary state to one of those.
    """

    name: str
    types: tuple[Type, ...]
    identity: tuple[int | float, ...]
    combine: Callable[[Any, Any], Any]
    commutes: bool = False
    bound: Callable[[Any], Any] | None = None


@dataclass(frozen=True)
class OpRecord:
    """A library op. Its IR is built on first use, so importing a library costs little."""

    id: str
    definition: Callable[..., Any]
    """The public function, which supplies the op's signature and docstring."""
    run: Callable[..., Any]
    """Runs the op from the host, on its `backend=` argument. For most ops it is `definition`."""
    category: Literal["composed", "intrinsic"] = "composed"
    """An intrinsic may be replaced by a backend's native code; its IR is then the fallback."""
    laws: tuple[Law, ...] = ()
    monoids: tuple[Monoid, ...] = ()
    """The functions that the op relies on being associative."""
    functions: Callable[[tuple[Type, ...]], Sequence[Function]] | None = None
    """For a scalar op, which `call` can name. It takes the argument types and returns the
    op's callees, then the op's function. It raises BuildError for unsupported types."""

    @property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.definition)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.definition) or ""

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    def plan(self, *arguments: Any, **keywords: Any) -> tuple[Plan, Mapping[str, Any]]:
        """Return the first plan that the op runs for `arguments` and `keywords`, and its inputs."""
        capture = _PlanCaptureBackend()
        try:
            self.run(*arguments, **keywords, backend=capture)
        except PlanError:
            if not capture.plans:
                raise
        return capture.plans[0]


@dataclass
class _PlanCaptureBackend:
    """A backend that records each plan and its inputs, and raises instead of running it."""

    name = "plan-capture"
    features = ("math",)
    plans: list[tuple[Plan, Mapping[str, Any]]] = field(default_factory=list)

    def run(self, *_: Any, **__: Any) -> NoReturn:
        raise PlanError("the op ran a program outside a plan", "dispatch it from a plan")

    def run_plan(self, plan: Plan, inputs: Mapping[str, Any], **_: Any) -> NoReturn:
        self.plans.append((plan, inputs))
        raise PlanError("the plan-capture backend does not run plans", "use another backend")


@cache
def load_installed_ops() -> tuple[OpRecord, ...]:
    """Return the ops of all `vyre.ops` entry points, each an iterable of records, sorted by id."""
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    records = [record for entry in entry_points(group="vyre.ops") for record in entry.load()]
    return tuple(sorted(records, key=lambda record: record.id))

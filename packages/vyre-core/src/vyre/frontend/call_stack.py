"""The translator's call stack: a frame for each inlined call, and name resolution."""

from collections import ChainMap
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from vyre.frontend.arithmetic.conversions import Conversions
from vyre.frontend.arrays import Indexer
from vyre.frontend.captures import Captures
from vyre.frontend.constexpr_limits import MAX_VISITED_NODES, raise_kernel_too_long
from vyre.frontend.options import Bounds
from vyre.frontend.phi import PhiVariable, UndefinedValue
from vyre.frontend.source import Definition, KernelError, Source, SyntaxNode
from vyre_spec import BuildError, VyreError
from vyre_spec.builder.value import Scope

RETURNED = "<returned>"
"""The name of the flag that is true once the function has returned."""


@dataclass
class Loop:
    """A loop whose body is being translated."""

    phis: dict[str, PhiVariable] | None
    """The loop-carried variables, by name; `None` if the loop is unrolled."""
    head_values: dict[str, Any] = field(default_factory=dict)
    branch_depth: int = 0
    site: Hashable = None


@dataclass
class Frame:
    """The activation record of an inlined call or a comprehension."""

    source: Source
    names: ChainMap[str, Any]
    scope: Scope
    bounds: Bounds
    return_annotation: Any = None
    enclosing: "Frame | None" = None
    """For a closure or a comprehension: the frame in which its free variables are looked up."""
    loops: list[Loop] = field(default_factory=list)
    branch_depth: int = 0
    result: Any = None
    """The return value, if the function returns outside all run-time control flow."""
    result_phi: PhiVariable | None = None

    @property
    def run_time_loop(self) -> Loop | None:
        """The innermost loop that is not unrolled, if there is one."""
        return next((loop for loop in reversed(self.loops) if loop.phis is not None), None)


@dataclass(frozen=True, eq=False)
class Closure:
    """A `lambda` or a `def` inside a kernel, with the `frame` that defined it."""

    tree: Definition
    frame: Frame
    defaults: tuple[Any, ...]

    description = "a function"


class CallStack:
    """Holds the frames of one translation pass, innermost last, and resolves names in them."""

    def __init__(self, numbers: Conversions, captures: Captures) -> None:
        self.numbers = numbers
        self.captures = captures
        self.frames: list[Frame] = []
        self._captured: dict[tuple[Source, str], Any] = {}
        self._visited_node_count = 0

    @property
    def frame(self) -> Frame:
        """The innermost frame."""
        return self.frames[-1]

    @property
    def indexer(self) -> Indexer:
        """The indexer for the `bounds` option of the innermost frame."""
        return Indexer(self.numbers, self.frame.bounds)

    @property
    def is_in_loop(self) -> bool:
        """Whether any frame is inside a run-time loop."""
        return any(frame.run_time_loop for frame in self.frames)

    @property
    def is_conditional(self) -> bool:
        """Whether any frame is inside a run-time loop or branch."""
        return self.is_in_loop or any(frame.branch_depth for frame in self.frames)

    def resolve_name(self, name: str) -> Any:
        """Return the value of the local, closure, global or builtin variable `name`."""
        frame = self.frames[-1]
        owner: Frame | None = frame
        while owner is not None:
            for names in owner.names.maps:  # a ChainMap's own lookup is several times slower
                if name in names:
                    value = names[name]
                    if isinstance(value, UndefinedValue):
                        raise BuildError(f"{name} {value.cause}", value.fix)
                    return value
            owner = owner.enclosing
        if (frame.source, name) not in self._captured:
            self._captured[frame.source, name] = self._capture_name(frame.source, name)
        return self.numbers.load_constant(self._captured[frame.source, name])

    def visit_node(self, node: SyntaxNode, translate: Callable[[Any], Any]) -> Any:
        """Return `translate(node)`, and count the visit against the limit on kernel size.

        An error without a source location is raised as a KernelError that quotes `node`.
        """
        try:
            self._visited_node_count += 1
            if self._visited_node_count > MAX_VISITED_NODES:
                raise_kernel_too_long()
            return translate(node)
        except KernelError:
            raise
        except VyreError as error:
            excerpt = self.frame.source.quote_node(node)
            raise KernelError(error.cause, error.fix, [excerpt]) from None

    def _capture_name(self, source: Source, name: str) -> Any:
        try:
            if name in source.local_names:
                raise KeyError(name)
            return source.read_name(name, self.captures)
        except KeyError:
            raise BuildError(f"{name} is not defined here", "assign or import it first") from None

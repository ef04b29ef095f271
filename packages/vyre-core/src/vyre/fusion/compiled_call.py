"""A function of arrays that has been traced and compiled for one signature."""

from collections.abc import Callable, Hashable, Sequence
from contextvars import copy_context
from itertools import count
from typing import Any

import numpy as np

from vyre.array import DTYPES, DeviceArray
from vyre.array.device_array import ArrayView
from vyre.array.errors import ArrayValueError, TracingError
from vyre.array.layout import Layout
from vyre.array.memory import Allocation
from vyre.array.tracing import current_tracer
from vyre.backends.registry import get_context
from vyre.frontend.parameters import may_overlap
from vyre.fusion.captures import log_reachable_values
from vyre.fusion.executable import Executable
from vyre.fusion.graph import INDICES, Buffer, Parameter
from vyre.fusion.launches import LaunchTrace
from vyre.fusion.trace import TracedArray, get_memory_key
from vyre.fusion.trees import Node, list_containers, list_leaves, map_leaves, split_node
from vyre.runtime.context import DeviceContext
from vyre_spec.node import disable_gc

NUMBER_TYPES = frozenset({bool, int, float, *[dtype.type for dtype in DTYPES.values()]})


class _Output:
    """A result: `layout` of `buffer`, which is in `slot`."""

    __slots__ = ("dtype", "is_whole", "layout", "length", "slot")

    def __init__(self, slot: int, buffer: Buffer, layout: Layout) -> None:
        self.slot = slot
        self.dtype = buffer.dtype
        self.length = buffer.length
        self.layout = layout
        self.is_whole = layout.is_whole(buffer.length)


class CompiledCall:
    """`function` on `values`, which are its keywords followed by its positional arguments.

    It serves all values that differ only in the elements of their arrays. If `has_parameters`, the
    positional numbers may differ too. If `can_alias`, the arrays must share memory as these do.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        values: tuple[Any, ...],
        *,
        has_parameters: bool = False,
        can_alias: bool = False,
    ) -> None:
        self._function = function
        self._has_parameters = has_parameters
        self._can_alias = can_alias
        self._aliased_calls: dict[Hashable, CompiledCall] = {}
        trace = LaunchTrace(_find_context(values))
        with disable_gc():
            # In a copy of the context, so that an interrupt cannot leave the trace active.
            result = copy_context().run(self._trace_function, trace, values)
            outputs = [x.buffer for x in list_leaves(result) if isinstance(x, TracedArray)]
            self.executable = Executable(trace, outputs)
        self.captures = trace.captures
        self._constants = trace.constants
        slots = self.executable.slots
        self._result = map_leaves(
            result,
            lambda x: (
                _Output(slots[x.buffer], x.buffer, x.layout) if isinstance(x, TracedArray) else x
            ),
        )

    def run(self, values: tuple[Any, ...], bases: list[DeviceArray], numbers: Sequence[Any]) -> Any:
        """Return the result for `values`, whose arrays view `bases`, with parameters `numbers`."""
        inputs = bases + self._constants if self._constants else bases
        may_alias = self.executable.written_inputs and not self._can_alias
        if may_alias and (aliases := self._find_aliases(inputs)):
            return self._get_aliased_call(values, aliases).run(values, bases, numbers)
        allocations = self.executable.run(inputs, numbers)
        if type(self._result) is _Output:
            return self._create_output(self._result, inputs, allocations)
        if self._result is None:
            return None

        def create_leaf(leaf: Any) -> Any:
            if type(leaf) is _Output:
                return self._create_output(leaf, inputs, allocations)
            return leaf.copy() if isinstance(leaf, np.ndarray) else leaf  # the caller may write it

        return map_leaves(self._result, create_leaf)

    def _trace_function(self, trace: LaunchTrace, values: tuple[Any, ...]) -> Any:
        positions = count()

        def declare_leaf(leaf: Any) -> Any:
            if not isinstance(leaf, DeviceArray):
                return leaf
            trace.check_context(leaf.context)
            return trace.declare_argument(leaf, can_alias=self._can_alias)

        def import_output(leaf: Any) -> Any:
            if not isinstance(leaf, DeviceArray):
                return leaf
            array = trace.import_array(leaf)
            return trace.copy_array(array) if array.buffer is INDICES else array

        placeholders: list[Any] = [
            Parameter(next(positions), type(value))
            if self._has_parameters and type(value) in NUMBER_TYPES
            else map_leaves(value, declare_leaf)
            for value in values
        ]
        keywords, *arguments = placeholders
        containers = [x for value in placeholders for x in list_containers(value)]
        current_tracer.set(trace)
        result = self._function(*arguments, **keywords)
        for container, node in containers:
            _check_unchanged(container, node)
        # Containers are not leaves, so no other log covers their methods and class attributes.
        if classes := {type(x) for x, _ in containers} - {tuple, list, dict, Parameter}:
            trace.captures.append(log_reachable_values(classes).values)
        return map_leaves(result, import_output)

    def _find_aliases(self, inputs: list[DeviceArray]) -> Hashable:
        """Return which of `inputs` coincide, or None if none that is written does.

        Raise if one that is written is read-only, or overlaps another in part.
        """
        has_aliases = False
        for index in self.executable.written_inputs:
            written = inputs[index]
            written.check_writable("the array")
            for other_index, other in enumerate(inputs):
                if other_index == index or not may_overlap(written, other):
                    continue
                if get_memory_key(written) != get_memory_key(other):
                    cause = "an array that is written overlaps another that is not a view of it"
                    raise ArrayValueError(cause, "copy one, or slice one device array")
                has_aliases = True
        if not has_aliases:
            return None
        keys = list(map(get_memory_key, inputs))
        return tuple(map(keys.index, keys))

    def _get_aliased_call(self, values: tuple[Any, ...], aliases: Hashable) -> "CompiledCall":
        if aliases not in self._aliased_calls:
            self._aliased_calls[aliases] = CompiledCall(
                self._function, values, has_parameters=self._has_parameters, can_alias=True
            )
        return self._aliased_calls[aliases]

    def _create_output(
        self, output: _Output, inputs: Sequence[DeviceArray], allocations: Sequence[Allocation]
    ) -> DeviceArray:
        if output.slot < len(inputs):
            return inputs[output.slot].create_view(output.layout)
        shape = output.layout.shape if output.is_whole else (output.length,)
        base = DeviceArray(self.executable.context, allocations[output.slot], output.dtype, shape)
        return base if output.is_whole else ArrayView(base, output.layout)


def _check_unchanged(container: Any, node: Node) -> None:
    """Raise unless `container`, a copy of an argument, still has the keys and children `node`."""
    latest = split_node(container)
    assert latest is not None
    if (latest.keys, *map(id, latest.children)) != (node.keys, *map(id, node.children)):
        cause = (
            f"a function under vyre.jit changes the items of a {type(container).__name__} "
            "among its arguments, of which it has a copy"
        )
        raise TracingError(cause, "return the new values, or update an array with x[...] = value")


def _find_context(values: tuple[Any, ...]) -> DeviceContext:
    """Return the context of the first array or context in `values`, or else the default."""
    for leaf in list_leaves(values):
        if isinstance(leaf, DeviceArray | DeviceContext):
            return leaf.context if isinstance(leaf, DeviceArray) else leaf
    return get_context()

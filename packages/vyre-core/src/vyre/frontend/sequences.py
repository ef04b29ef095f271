"""Subscripts, iteration and membership tests, on arrays, tuples and captured sequences."""

import ast
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from vyre.frontend.arithmetic.operators import Operators
from vyre.frontend.arithmetic.values import Dynamic, describe_type, get_constant, is_dynamic
from vyre.frontend.arrays import Array
from vyre.frontend.call_stack import CallStack
from vyre.frontend.captures import is_immutable
from vyre.frontend.constexpr_limits import call_at_compile_time
from vyre.frontend.ranges import RuntimeSequence, create_range
from vyre.frontend.rows import RowAccess
from vyre.frontend.tables import Tables
from vyre_spec import BuildError, Value
from vyre_spec.limits import MAX_STATEMENTS

_MAX_SELECT_CHAIN_LENGTH = 8
"""A run-time index into a longer sequence of constants loads from a table."""


class SequenceAccess:
    """Translates Python's sequence protocol."""

    def __init__(self, stack: CallStack, operators: Operators, tables: Tables) -> None:
        self.stack = stack
        self.operators = operators
        self.tables = tables
        self.rows = RowAccess(stack)
        self.numbers = operators.numbers
        self.captures = operators.captures
        self.call_special = operators.call_special

    def unpack_items(self, iterable: Any, count: int | None = None) -> Sequence[Any]:
        """Return the items of `iterable`, whose length must be known at compile time.

        An array of unknown length is checked at run time to have `count` items, if that is given.
        """
        if isinstance(iterable, Array):
            length = iterable.shape[0]
            count = length if isinstance(length, int) else count
            if count is not None and count <= MAX_STATEMENTS:
                rows = self.rows.split_view(iterable, (count,))
                return [row.load_value(self.stack.indexer) for row in rows]
        if isinstance(iterable, Value) and iterable.type.lanes > 1:
            return iterable.lanes
        if (iterator := self.call_special("iter", iterable)) is not NotImplemented:
            return self.unpack_items(iterator)
        if not isinstance(iterable, tuple | list | range | bytes | str | np.ndarray):
            cause = f"the items of {describe_type(iterable)} are not known at compile time"
            raise BuildError(cause, "use a tuple or a constant range, or a plain for loop")
        if not is_dynamic(iterable) and call_at_compile_time(len, iterable) > MAX_STATEMENTS:
            cause = (
                f"{len(iterable):,} items are too many to unroll; the limit is {MAX_STATEMENTS:,}"
            )
            raise BuildError(cause, "use a plain for loop")
        items = (
            iterable if isinstance(iterable, tuple) else self.captures.call_and_log(tuple, iterable)
        )
        return list(map(self.numbers.load_constant, items))

    def to_runtime_sequence(self, iterable: Any) -> RuntimeSequence | None:
        """Return `iterable` for a run-time loop; `None` if it must be unrolled, as a tuple must."""
        integers = self.numbers.integers
        if isinstance(iterable, Array):
            length = integers.to_python_int(iterable.shape[0])
            indexer = self.stack.indexer
            return RuntimeSequence(
                length, lambda index: iterable.select_row(indexer, index).load_value(indexer)
            )
        if isinstance(iterable, range):
            return create_range(integers, iterable.start, iterable.stop, iterable.step)
        return iterable if isinstance(iterable, RuntimeSequence) else None

    def load_item(self, base: Any, index: Any, name: str = "") -> Any:
        """Return `base[index]`. `name` is the source text of `base`, for messages."""
        if isinstance(base, Array):
            return base.load(self.stack.indexer, index)
        if (result := self.call_special("getitem", base, index)) is not NotImplemented:
            return result
        if isinstance(base, Dynamic):
            base = tuple(self.unpack_items(base))
        index = tuple(map(get_constant, index)) if isinstance(index, tuple) else get_constant(index)
        if _has_run_time_slice(index):
            if not isinstance(base, np.ndarray | bytes):
                cause = f"the bounds of a slice of a {type(base).__name__} must be constants"
                raise BuildError(cause, "index each item, or slice an array")
            return self.tables.get_array(base, name or "a table").load(self.stack.indexer, index)
        if not is_dynamic(index):
            if (type(base) is tuple or is_dynamic(base)) and is_immutable(index):
                item = call_at_compile_time(operator.getitem, base, index)
            else:
                item = call_at_compile_time(
                    self.captures.call_and_log, operator.getitem, base, index
                )
            return self.numbers.load_constant(item)
        if not isinstance(base, tuple | list | range | bytes | np.ndarray):
            raise BuildError(f"{describe_type(base)} cannot be indexed at run time", "use an array")
        name = name or f"a {type(base).__name__}"
        if isinstance(base, tuple | list) and not isinstance(index, tuple) and _needs_selects(base):
            items = self.unpack_items(base)
            return self._select_item(
                items, self.stack.indexer.to_checked_index(index, len(items), name)
            )
        return self.tables.get_array(base, name).load(self.stack.indexer, index)

    def store_item(self, base: Any, index: Any, value: Any) -> None:
        """Translate `base[index] = value`. `base` must be an array."""
        if not isinstance(base, Array):
            cause = f"{describe_type(base)} cannot be changed in a kernel"
            raise BuildError(cause, "use vyre.private")
        base.require_writable()
        if isinstance(value, np.ndarray | list):
            value = self.tables.get_array(value)
        self.rows.store_value(base.select_view(self.stack.indexer, index), value)

    def test_membership(self, container: Any, item: Any) -> Any:
        """Return `item in container`."""
        operators = self.operators
        if (result := self.call_special("contains", container, item)) is not NotImplemented:
            return operators.test_truth(result)
        if not is_dynamic((container, item)):
            return operators.fold_call(operator.contains, container, item)
        is_member: Any = False
        if isinstance(container, set | frozenset):
            container = self.captures.call_and_log(tuple, container)
        for candidate in self.unpack_items(container):
            is_equal = operators.apply_comparison("eq", item, candidate)
            is_member = operators.apply_binary(ast.BitOr, is_member, is_equal)
        return is_member

    def _select_item(self, items: Sequence[Any], index: Value) -> Any:
        """Return `items[index]`, for numbers or tuples of one structure; zero if out of range."""
        if (
            items
            and all(type(item) is type(items[0]) for item in items)
            and isinstance(items[0], tuple)
        ):
            columns = call_at_compile_time(list, zip(*map(tuple.__iter__, items), strict=True))
            fields = [
                self._select_item(list(map(self.numbers.load_constant, column)), index)
                for column in columns
            ]
            return tuple.__new__(type(items[0]), fields)
        cases = [(index == position, item) for position, item in enumerate(items)]
        if cases and self.stack.frame.bounds == "raise":
            return self.numbers.select_case(cases[1:], items[0])
        return self.numbers.select_case(cases, False if items else 0)


def _has_run_time_slice(index: Any) -> bool:
    items = index if isinstance(index, tuple) else (index,)
    return any(
        isinstance(item, slice) and is_dynamic((item.start, item.stop, item.step)) for item in items
    )


def _needs_selects(items: Sequence[Any]) -> bool:
    """Return whether a run-time index into `items` becomes selects, and not a table load."""
    if is_dynamic(items):
        return True
    is_short = len(items) <= _MAX_SELECT_CHAIN_LENGTH
    return is_short and not any(isinstance(item, tuple | list | np.ndarray) for item in items)

"""Lowerings of Python's functions of sequences and types, for run-time values."""

import ast
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from vyre.frontend.arithmetic.traps import trap_if
from vyre.frontend.arithmetic.values import (
    PythonFloat,
    PythonInt,
    describe_type,
    get_constant,
    is_dynamic,
    is_float,
    require_number,
)
from vyre.frontend.arrays import Array
from vyre.frontend.constexpr_limits import call_at_compile_time, check_tuple_size
from vyre.frontend.control_flow import Flow
from vyre.frontend.named_tuples import is_named_tuple_class
from vyre.frontend.ranges import RuntimeSequence, create_range
from vyre.frontend.strings import DeferredString
from vyre.frontend.translator import get_translator
from vyre_spec import BuildError, Value

_ACCUMULATOR = "<total>"


def _lower_range(*bounds: Any) -> range | RuntimeSequence:
    translator = get_translator()
    bounds = tuple(map(get_constant, bounds))
    if not is_dynamic(bounds):
        constant: range = call_at_compile_time(translator.captures.call_and_log, range, *bounds)
        return constant
    if not 1 <= len(bounds) <= 3 or any(is_float(require_number(bound)) for bound in bounds):
        cause = f"range takes one to three integers, not ({', '.join(map(describe_type, bounds))})"
        raise BuildError(cause, "convert floats, as in int(x)")
    start, stop, step = (0, bounds[0], 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return create_range(translator.numbers.integers, start, stop, step)


def _lower_reversed(items: Any) -> Any:
    translator = get_translator()
    if isinstance(items, range):
        return items[::-1]
    if (sequence := translator.sequences.to_runtime_sequence(items)) is None:
        return tuple(translator.sequences.unpack_items(items))[::-1]
    integers = translator.numbers.integers

    def get_item(index: PythonInt) -> Any:
        last = integers.apply_within("sub", sequence.count, 1, sequence.indices)
        return sequence.get_item(integers.apply_within("sub", last, index, sequence.indices))

    return RuntimeSequence(sequence.count, get_item)


def _lower_enumerate(items: Any, start: Any = 0) -> Any:
    translator = get_translator()
    if not isinstance(start, int):
        start = translator.numbers.integers.to_python_int(start)
    add_start = partial(translator.operators.apply_binary, ast.Add, start)
    if (
        isinstance(items, range)
        or (sequence := translator.sequences.to_runtime_sequence(items)) is None
    ):
        return check_tuple_size(
            tuple(
                (add_start(index), item)
                for index, item in enumerate(translator.sequences.unpack_items(items))
            )
        )
    return RuntimeSequence(
        sequence.count, lambda index: (add_start(index), sequence.get_item(index))
    )


def _lower_zip(*sequences: Any, strict: bool = False) -> Any:
    translator = get_translator()
    integers = translator.numbers.integers
    if not isinstance(strict, int):
        cause = f"strict must be a constant, not a run-time {describe_type(strict)}"
        raise BuildError(cause, "pass True or False")
    if not any(isinstance(sequence, Array | RuntimeSequence) for sequence in sequences):
        return check_tuple_size(
            call_at_compile_time(
                tuple, zip(*map(translator.sequences.unpack_items, sequences), strict=strict)
            )
        )
    parts = [
        translator.sequences.to_runtime_sequence(sequence)
        or RuntimeSequence(
            integers.to_python_int(_lower_len(sequence)),
            partial(translator.sequences.load_item, sequence),
        )
        for sequence in sequences
    ]
    count = reduce(partial(integers.apply_operator, "min"), [part.count for part in parts])
    for part in parts if strict else ():
        cause = "the arguments of zip have different lengths"
        trap_if(
            translator.b,
            integers.compare_numbers("ne", part.count, count),
            cause,
            "give them one length",
        )

    def get_item(index: PythonInt) -> tuple[Any, ...]:
        return tuple(part.get_item(PythonInt(index.value, part.indices)) for part in parts)

    return RuntimeSequence(count, get_item)


def _lower_len(items: Any) -> Any:
    if isinstance(items, RuntimeSequence):
        return items.count
    return (
        items.shape[0]
        if isinstance(items, Array)
        else len(get_translator().sequences.unpack_items(items))
    )


def _lower_tuple(items: Any = ()) -> Any:
    return tuple(get_translator().sequences.unpack_items(items))


def _lower_isinstance(operand: Any, classes: Any) -> Any:
    """Lower `isinstance(operand, classes)`.

    A typed `operand` counts as a NumPy scalar, and an array as an ndarray.
    """
    if isinstance(operand, Value):
        operand = np.dtype(operand.type.dtype).type(0)
    elif isinstance(operand, PythonInt | PythonFloat):
        operand = 0 if isinstance(operand, PythonInt) else 0.0
    elif isinstance(operand, Array):
        operand = np.empty(0)
    elif isinstance(operand, DeferredString):
        operand = ""
    return call_at_compile_time(isinstance, operand, classes)


def _lower_type(operand: Any) -> type:
    if not is_named_tuple_class(type(operand)):
        cause = f"type takes only a NamedTuple in a kernel, not {describe_type(operand)}"
        raise BuildError(cause, "use x.dtype or isinstance")
    return type(operand)


def _reduce_items(combine_truth_values: Callable[[Any, Any], Any], items: Any, *start: Any) -> Any:
    """Reduce `items` with `combine_truth_values` from left to right, from `start` if given.

    This emits a run-time loop if their count is dynamic.
    """
    translator = get_translator()
    sequence = None if isinstance(items, range) else translator.sequences.to_runtime_sequence(items)
    if sequence is None:
        return call_at_compile_time(
            reduce, combine_truth_values, translator.sequences.unpack_items(items), *start
        )
    if not start:
        translator.numbers.integers.require_nonzero(
            sequence.count, "min or max of an empty sequence"
        )
        start = (sequence.get_item(translator.numbers.integers.to_python_int(0)),)

    def emit_iteration(index: PythonInt) -> Flow:
        total = combine_truth_values(
            translator.stack.resolve_name(_ACCUMULATOR), sequence.get_item(index)
        )
        translator.stack.frame.names[_ACCUMULATOR] = total
        return Flow.FALLS_THROUGH

    translator.stack.frame.names[_ACCUMULATOR] = start[0]
    translator.control_flow.emit_loop(_reduce_items, sequence.count, [_ACCUMULATOR], emit_iteration)
    total = translator.stack.resolve_name(_ACCUMULATOR)
    del translator.stack.frame.names[_ACCUMULATOR]
    return total


def _lower_sum(items: Any, start: Any = 0) -> Any:
    return _reduce_items(partial(get_translator().operators.apply_binary, ast.Add), items, start)


def _reduce_truth_values(op: type[ast.operator], items: Any) -> Any:
    operators = get_translator().operators

    def combine_truth_values(accumulator: Any, item: Any) -> Any:
        return operators.apply_binary(op, accumulator, operators.test_truth(item))

    return _reduce_items(combine_truth_values, items, op is ast.BitAnd)


def _reduce_extreme(op: str, first: Any, *others: Any) -> Any:
    select = partial(get_translator().operators.select_extreme, op)
    return _reduce_items(select, (first, *others) if others else first)


SEQUENCE_LOWERINGS: dict[Any, Callable[..., Any]] = {
    all: partial(_reduce_truth_values, ast.BitAnd),
    any: partial(_reduce_truth_values, ast.BitOr),
    enumerate: _lower_enumerate,
    isinstance: _lower_isinstance,
    len: _lower_len,
    list: _lower_tuple,
    max: partial(_reduce_extreme, "max"),
    min: partial(_reduce_extreme, "min"),
    range: _lower_range,
    reversed: _lower_reversed,
    sum: _lower_sum,
    tuple: _lower_tuple,
    type: _lower_type,
    zip: _lower_zip,
}

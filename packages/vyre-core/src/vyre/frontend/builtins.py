"""The builtins of the `vyre` namespace, which only kernels can call."""

import ast
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, Protocol, cast, get_args

from vyre.annotations import resolve_element_type
from vyre.compiler.passes.vector_access import load_vector, store_vector
from vyre.frontend.arithmetic.intervals import ZERO, Interval, get_hull
from vyre.frontend.arithmetic.values import (
    PythonFloat,
    PythonInt,
    describe_type,
    get_constant,
    is_bool,
    is_float,
    is_typed,
    require_number,
)
from vyre.frontend.arrays import Array
from vyre.frontend.math_functions import apply_operator, lower_frexp, lower_ldexp
from vyre.frontend.translator import builtin, get_translator
from vyre.vectors.aggregates import create_aggregate, flatten_items, get_shape, split_element_type
from vyre_spec import (
    BYTES,
    F16,
    F32,
    F64,
    I32,
    U32,
    BuildError,
    Memory,
    Type,
    Value,
    expressions,
)
from vyre_spec.errors import format_value
from vyre_spec.limits import U32_MAX
from vyre_spec.statements import AccumulateOp
from vyre_spec.types import ACCUMULABLE, INTEGERS, get_stored_type

_MAX_VECTOR_LENGTH = 64
FoldOp = Literal["add", "mul", "min", "max", "bit_and", "bit_or", "bit_xor", "and", "or"]


def _parse_axis(argument: Any) -> int:
    axis = get_constant(argument)
    if type(axis) is not int or not 0 <= axis <= 2:
        actual = format_value(axis) if type(axis) is int else describe_type(axis)
        raise BuildError(f"axis must be the constant 0, 1 or 2, not {actual}", "use one of them")
    return axis


def _emit_id(kind: expressions.IdKind, axis: Any) -> Any:
    translator = get_translator()
    geometry = translator.geometry
    axis = _parse_axis(axis)
    if kind != "invocation_id":
        geometry.require_workgroup_size(f"vyre.{kind}")
    geometry.axis_count = max(geometry.axis_count, axis + 1)
    count = Interval.from_term(f"n[{axis}]", U32)
    size = geometry.workgroup_size[axis] if geometry.workgroup_size else 1
    if kind == "local_id":
        count = Interval.from_constant(size)
    elif kind != "invocation_id":
        count = Interval.from_term(f"(-(-n[{axis}] // {size}))", U32)
        count = count.clamp(Interval.from_bounds(0, (U32_MAX + 1) // size))
    interval = count if kind == "num_workgroups" else count.get_indices()
    if kind == "invocation_id":  # a program that is run directly can have 2^32 invocations
        interval = replace(interval, maximum=U32_MAX)
    return PythonInt(translator.b.id(kind, axis), interval)


@builtin
def invocation_id(axis: int = 0) -> int:
    """Return this invocation's index on `axis` of the whole launch."""
    return _emit_id("invocation_id", axis)  # type: ignore[no-any-return]


@builtin
def local_id(axis: int = 0) -> int:
    """Return this invocation's index on `axis` of its workgroup."""
    return _emit_id("local_id", axis)  # type: ignore[no-any-return]


@builtin
def workgroup_id(axis: int = 0) -> int:
    """Return this workgroup's index on `axis` of the launch."""
    return _emit_id("workgroup_id", axis)  # type: ignore[no-any-return]


@builtin
def num_workgroups(axis: int = 0) -> int:
    """Return the number of workgroups on `axis` of the launch."""
    return _emit_id("num_workgroups", axis)  # type: ignore[no-any-return]


@builtin
def workgroup_size(axis: int = 0) -> int:
    """Return the number of invocations on `axis` of a workgroup, as a constant."""
    return get_translator().geometry.require_workgroup_size("vyre.workgroup_size")[
        _parse_axis(axis)
    ]


def _parse_type(annotation: Any) -> Type:
    type_ = resolve_element_type(annotation)
    if type_ is None:
        raise BuildError(
            f"expected a type, not {describe_type(annotation)}", "use one such as vyre.f32"
        )
    return type_


def _declare_array(
    kind: str, declare: Callable[[str, Type, int], Memory], element: Any, shape: Any
) -> Array:
    lengths = tuple(map(get_constant, shape if isinstance(shape, tuple) else (shape,)))
    if not lengths or not all(type(length) is int and length > 0 for length in lengths):
        fix = "use whole numbers above 0; a parameter annotated vyre.Const can be one"
        raise BuildError(f"the shape of a {kind} array must be known at compile time", fix)
    element, component_shape = split_element_type(element)
    lengths += component_shape
    memory = declare(
        get_translator().create_buffer_name(kind), _parse_type(element), math.prod(lengths)
    )
    return Array(f"the {kind} array", memory, lengths, component_shape=component_shape)


@builtin
def shared(element: Any, shape: int | Sequence[int]) -> Any:
    """Return a zeroed array of `shape` and type `element`, in the workgroup's shared memory."""
    translator = get_translator()
    translator.geometry.require_workgroup_size("vyre.shared")
    if translator.stack.is_in_loop:
        raise BuildError("a shared array cannot be made in a loop", "make it before the loop")
    return _declare_array("shared", translator.b.workgroup, element, shape)


@builtin
def private(element: Any, shape: int | Sequence[int]) -> Any:
    """Return a zeroed array of `shape` and type `element`, private to this invocation."""
    translator = get_translator()
    array = _declare_array("private", translator.b.private, element, shape)
    if translator.stack.is_in_loop:
        with translator.b.loop(array.memory.length) as position:
            array.memory[position] = translator.b.lit_from_bits(0, array.memory.type)
    return array


@builtin
def load_run(array: Any, run: int, length: int) -> tuple[Any, ...]:
    """Load `length` elements of `array` from index `run * length`, with the widest vector loads."""
    length = get_constant(length)
    memory, index = _resolve_vector_index(array, run, length)
    if _has_wide_accesses(memory, length):
        return tuple(load_vector(memory, index, length))
    return tuple(memory[index * length + k] for k in range(length))


@builtin
def store_run(array: Any, run: int, elements: Sequence[Any]) -> None:
    """Store `elements` in `array` at index `run * len(elements)`, with the widest vector stores."""
    translator = get_translator()
    elements = translator.sequences.unpack_items(elements)
    memory, index = _resolve_vector_index(array, run, len(elements))
    array.require_writable()
    values = [array.convert_element(translator.numbers, element) for element in elements]
    if _has_wide_accesses(memory, len(values)):
        is_bytes = memory.buffer.element is BYTES
        store_vector(memory, index, [value & 0xFF for value in values] if is_bytes else values)
        return
    for k, value in enumerate(values):
        memory[index * len(values) + k] = value


def _resolve_vector_index(array: Any, run: Any, length: Any) -> tuple[Memory, Value]:
    """Return the memory of `array`, and `run` as a bounds-checked index of `length`-vectors."""
    if not isinstance(array, Array) or len(array.lengths) > 1 or array.has_slices:
        cause = f"expected a whole array of one axis, not {describe_type(array)}"
        raise BuildError(cause, "pass one that is not a row or a slice")
    if type(length) is not int or not 0 < length <= _MAX_VECTOR_LENGTH or length.bit_count() > 1:
        fix = f"use a constant power of two, up to {_MAX_VECTOR_LENGTH}"
        actual = format_value(length) if type(length) is int else describe_type(length)
        raise BuildError(f"a run cannot have length {actual}", fix)
    translator = get_translator()
    vector_count = translator.operators.apply_binary(ast.FloorDiv, array.shape[0], length)
    index = translator.stack.indexer.to_checked_index(
        run, vector_count, f"the runs of {length} in {array.name}"
    )
    if translator.stack.frame.bounds == "raise" or _is_single_access(array.memory, length):
        return array.memory, index
    return array.memory, index.min(U32_MAX // length)  # the product must not wrap into the array


def _has_wide_accesses(memory: Memory, length: int) -> bool:
    element = memory.buffer.element
    if element not in (BYTES, *INTEGERS, F32, F64):
        return False
    return length > 1 and length * get_stored_type(element).stride >= U32.stride


def _is_single_access(memory: Memory, length: int) -> bool:
    size = length * get_stored_type(memory.buffer.element).stride
    return _has_wide_accesses(memory, length) and size <= 16


@builtin
def barrier(*, storage: bool = True) -> None:
    """Synchronize the workgroup, and make its writes visible to all of its invocations.

    With `storage=False` only writes to shared arrays become visible, which is faster.
    """
    if not isinstance(storage, bool):
        cause = f"storage must be a constant bool, not {describe_type(storage)}"
        raise BuildError(cause, "pass True or False")
    translator = get_translator()
    translator.geometry.require_workgroup_sync("vyre.barrier")
    translator.b.barrier(storage=storage)


@builtin
def unroll[T](items: Iterable[T]) -> Sequence[T]:
    """Return `items` as a tuple, so that a `for` over it is unrolled and each item is constant."""
    return tuple(get_translator().sequences.unpack_items(items))


@builtin
def trap(message: str, value: int = 0) -> None:
    """Make the launch raise TrapError with `message` and the u32 `value`. Execution continues."""
    translator = get_translator()
    translator.b.trap(message, translator.numbers.coerce(value, U32, "the value"))


@builtin
def bitcast(value: Any, target: Any) -> Any:
    """Reinterpret the bits of `value` as the type `target`, which must have the same size."""
    numbers = get_translator().numbers
    type_ = _parse_type(target)
    if is_float(require_number(value)) and not is_typed(value):
        return numbers.coerce(value, {16: F16, 64: F64}.get(type_.bits, F32)).bitcast(type_)
    return numbers.get_fixed_width(value).bitcast(type_)


@builtin
def select[T](condition: Any, if_true: T, if_false: T) -> T:
    """Return `if_true if condition else if_false`, with both operands evaluated."""
    numbers = get_translator().numbers
    cases = [(numbers.b.to_value(get_translator().operators.test_truth(condition)), if_true)]
    return numbers.select_case(cases, if_false)  # type: ignore[return-value]


def _define_operator(op: str) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        return apply_operator(op, *operands)

    apply.__name__ = apply.__qualname__ = op
    apply.__doc__ = f"Apply the IR operator `{op}` to `operands`."
    return builtin(apply)


exp, exp2, expm1, pow = map(_define_operator, ("exp", "exp2", "expm1", "pow"))
log, log2, log10, log1p = map(_define_operator, ("log", "log2", "log10", "log1p"))
sin, cos, tan = map(_define_operator, ("sin", "cos", "tan"))
asin, acos, atan, atan2 = map(_define_operator, ("asin", "acos", "atan", "atan2"))
sinh, cosh, tanh = map(_define_operator, ("sinh", "cosh", "tanh"))
asinh, acosh, atanh = map(_define_operator, ("asinh", "acosh", "atanh"))
erf, erfc, cbrt, hypot = map(_define_operator, ("erf", "erfc", "cbrt", "hypot"))
copysign, nextafter = map(_define_operator, ("copysign", "nextafter"))
sqrt, fma = map(_define_operator, ("sqrt", "fma"))
floor, ceil, round, trunc = map(_define_operator, ("floor", "ceil", "round", "trunc"))
sign, is_nan, is_inf, is_finite = map(_define_operator, ("sign", "is_nan", "is_inf", "is_finite"))
popcount, clz, ctz, reverse_bits = map(_define_operator, ("popcount", "clz", "ctz", "reverse_bits"))
mul_hi, abs_diff = map(_define_operator, ("mul_hi", "abs_diff"))


@builtin
def ldexp(x: Any, exponent: Any) -> Any:
    """Return `x * 2**exponent`, rounded once."""
    return lower_ldexp(x, exponent)


@builtin
def frexp(x: Any) -> tuple[Any, Any]:
    """Return the mantissa of `x`, with a magnitude in [0.5, 1), and its exponent."""
    return lower_frexp(x)


def _emit_atomic(op: str, array: Any, index: Any, *operands: Any) -> Any:
    """Apply the atomic `op` to `array[index]`: a number, or each component of a vector or row."""
    translator = get_translator()
    if not isinstance(array, Array):
        raise BuildError(
            f"expected an array, not {describe_type(array)}", "pass the array and an index"
        )
    array.require_writable()
    indexer = translator.stack.indexer
    view = array.select_view(indexer, index)
    if not view.ndim:
        return _emit_scalar_atomic(op, view, *operands)
    aggregate_type = view.aggregate_type
    shape = aggregate_type.shape if aggregate_type else get_shape(operands[:1])[1:]
    if len(shape) != view.ndim or op in ("exchange", "compare_exchange"):
        cause = f"atomic_{op} needs one element, but {view.ndim} axes of {array.name} have no index"
        raise BuildError(cause, "give an index for each axis")
    elements = flatten_items(translator.rows.split_view(view, shape))
    columns = [translator.rows.broadcast_operand(operand, shape) for operand in operands]
    results = [_emit_scalar_atomic(op, *items) for items in zip(elements, *columns, strict=True)]
    return None if results[0] is None else create_aggregate(translator.vectors, shape, results)


def _emit_scalar_atomic(op: str, element: Array, *operands: Any) -> Any:
    translator = get_translator()
    memory = element.memory
    types = (U32, I32, *ACCUMULABLE) if op in get_args(AccumulateOp) else (U32, I32)
    if memory.type not in types:
        cause = f"atomic_{op} does not work on {memory.type}"
        raise BuildError(cause, f"use an array of {', '.join(types[:-1])} or {types[-1]}")
    values = [translator.numbers.coerce(operand, memory.type, "the value") for operand in operands]
    address = element.get_address(translator.stack.indexer)
    if memory.type in (U32, I32):
        return memory.atomic(op, address, *values)
    if not memory.buffer.access.from_host:
        cause = f"atomic_{op} on {memory.type} does not work on {element.name}"
        raise BuildError(cause, "use an array parameter, or vyre.workgroup_reduce")
    memory.accumulate(cast("AccumulateOp", op), address, *values)
    return None


class _AtomicUpdate(Protocol):
    def __call__[T](self, array: Any, index: Any, value: T) -> T: ...


def _define_atomic(op: str) -> _AtomicUpdate:
    def update(array: Any, index: Any, value: Any) -> Any:
        return _emit_atomic(op, array, index, value)

    update.__name__ = update.__qualname__ = f"atomic_{op}"
    update.__doc__ = f"Atomically `{op}` `value` into `array[index]`, and return the old element."
    if op in get_args(AccumulateOp):
        update.__doc__ += (
            "\n\nOn floats and 64-bit integers it returns nothing: when the launch ends, the "
            "element becomes the exact result of all its terms, rounded once."
        )
    return builtin(update)


atomic_add, atomic_min, atomic_max = map(_define_atomic, ("add", "min", "max"))
atomic_and, atomic_or, atomic_xor = map(_define_atomic, ("and", "or", "xor"))
atomic_exchange = _define_atomic("exchange")


@builtin
def atomic_load(array: Any, index: Any) -> Any:
    """Atomically load `array[index]`, which other invocations may update."""
    return _emit_atomic("load", array, index)


@builtin
def atomic_compare_exchange(array: Any, index: Any, expected: int, value: int) -> Any:
    """Atomically store `value` if `array[index]` equals `expected`. Return the old element."""
    return _emit_atomic("compare_exchange", array, index, value, expected)


def _emit_collective(kind: expressions.FoldKind, op: str, value: Any) -> Any:
    translator = get_translator()
    if not isinstance(op, str):
        raise BuildError(
            f"expected an operator's name, not {describe_type(op)}", 'pass such as "add"'
        )
    workgroup_size = translator.geometry.require_workgroup_sync(f"vyre.{kind}")
    b = translator.b
    numbers = translator.numbers
    number = require_number(value)
    if is_typed(number) or (is_bool(number) and op not in ("add", "mul")):
        return b.emit_collective(kind, op, numbers.get_fixed_width(number))
    if is_float(number):
        return PythonFloat(b.emit_collective(kind, op, numbers.coerce(number, F64)))
    if op == "mul":
        cause = "a product of Python integers over a workgroup could overflow unnoticed"
        raise BuildError(cause, "cast them, as in vyre.u64(x), to wrap instead")
    integer = numbers.integers.to_python_int(number)
    if op != "add":  # the type decides the identity, and so must not depend on the launch
        return numbers.integers.to_python_int(
            b.emit_collective(kind, op, numbers.get_fixed_width(integer))
        )
    term_counts = Interval.from_bounds(0, math.prod(workgroup_size))
    totals = numbers.integers.multiply_intervals(integer.interval, term_counts)
    if type_ := numbers.ranges.select_type(totals):
        return PythonInt(
            b.emit_collective(kind, op, numbers.integers.truncate_to_type(integer, type_)), totals
        )
    high, low = (
        _emit_collective(kind, op, numbers.integers.apply_operator(part, integer, 1 << 32))
        for part in ("floor_div", "floor_mod")
    )
    return numbers.integers.apply_operator(
        "add", numbers.integers.apply_operator("shl", high, 32), low
    )


@builtin
def workgroup_reduce[T](op: FoldOp, value: T) -> T:
    """Return the reduction by `op` of `value` over all invocations of the workgroup."""
    return _emit_collective("workgroup_reduce", op, value)  # type: ignore[no-any-return]


@builtin
def workgroup_scan[T](op: FoldOp, value: T) -> T:
    """Return the exclusive scan by `op` of `value` over the invocations of the workgroup."""
    return _emit_collective("workgroup_scan", op, value)  # type: ignore[no-any-return]


@builtin
def workgroup_broadcast[T](value: T, source: int) -> T:
    """Return `value` from the invocation whose index in the workgroup is `source`."""
    translator = get_translator()
    size = math.prod(translator.geometry.require_workgroup_sync("vyre.workgroup_broadcast"))
    position = translator.stack.indexer.to_checked_index(source, size, "the workgroup")
    number = require_number(value)
    result: Any = translator.b.broadcast(translator.numbers.get_fixed_width(number), position)
    if is_typed(number) or is_bool(number):
        return result  # type: ignore[no-any-return]
    if is_float(number):
        return PythonFloat(result)  # type: ignore[return-value]
    interval = get_hull(translator.numbers.integers.to_python_int(number).interval, ZERO)
    return PythonInt(result, interval)  # type: ignore[return-value]


@builtin
def workgroup_rank(key: int, bits: int) -> Any:
    """Count the workgroup's earlier invocations with the same low `bits` (at most 8) of `key`."""
    translator = get_translator()
    translator.geometry.require_workgroup_sync("vyre.workgroup_rank")
    return translator.b.rank(translator.numbers.coerce(key, U32, "the key"), get_constant(bits))

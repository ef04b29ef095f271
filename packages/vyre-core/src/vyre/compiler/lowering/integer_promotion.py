"""Integer promotion: rewrites 8- and 16-bit integers as 32-bit ones, so that no target has them.

A promoted value is the u32 or i32 that equals the original. An operator whose 32-bit result can
leave the range of its type is followed by a wrap into that range.
"""

from vyre.compiler.passes.optimize import FlattenedProgram, flatten_program
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.passes.simplify import Simplifier
from vyre_spec import BYTES, F16, U32, Buffer, Memory, Program, Tensor, Type, Value
from vyre_spec import expressions as e
from vyre_spec.literals import decode
from vyre_spec.statements import Store
from vyre_spec.types import (
    FLOATS,
    SIGNED,
    SMALL_INTEGERS,
    get_integer_range,
    get_promoted_type,
    get_stored_type,
)
from vyre_spec.walk import get_operands

_STORAGE_TYPES = {8: BYTES, 16: F16}
"""For each width, an element type that every target loads and stores with its bits unchanged."""
_OVERFLOWING_OPS = frozenset({"add", "sub", "mul", "negate", "bit_not"})
_SIGNED_OVERFLOWING_OPS = frozenset({"abs", "div"})
"""These overflow only on the minimum of a signed type."""


def promote_small_integers(program: Program) -> Program:
    """Return the valid, linked `program` without small integers. Its buffers keep their layout.

    The result may bitcast between f16 and u32, which only a target accepts.
    """
    if program.required_features.isdisjoint(SMALL_INTEGERS):
        return program
    flattened = flatten_program(program)
    builder = Simplifier(flattened.program)
    _IntegerPromotion(flattened, builder).rewrite_program()
    return FlattenedProgram.from_builder(builder).program


class _IntegerPromotion(IRRewriter):
    builder: Simplifier

    def __init__(self, flattened: FlattenedProgram, builder: Simplifier) -> None:
        super().__init__(flattened.program, builder)
        self._variable_types = flattened.types
        self._stored_types = {
            buffer.name: get_stored_type(buffer.element) for buffer in flattened.program.buffers
        }

    def declare_buffer(self, buffer: Buffer) -> Memory:
        type_ = self._stored_types[buffer.name]
        if type_ not in SMALL_INTEGERS:
            return super().declare_buffer(buffer)
        element: Type | Tensor = _STORAGE_TYPES[type_.bits]
        if isinstance(buffer.element, Tensor):
            element = buffer.element.model_copy(update={"element": element})
        return super().declare_buffer(buffer.model_copy(update={"element": element}))

    def visit_store(self, node: Store, indices: list[Value], value: Value) -> None:
        type_ = self._stored_types[node.buffer]
        if type_ in SMALL_INTEGERS and not node.view:
            value = self._reinterpret(_get_low_bits(value, type_), self.memories[node.buffer].type)
        super().visit_store(node, indices, value)

    def visit_expression(self, node: e.Expr, values: list[Value]) -> Value:
        match node.kind:
            case "lit" if node.type in SMALL_INTEGERS:
                return self.builder.lit(decode(node.type, node.bits), get_promoted_type(node.type))
            case "load" if self._stored_types[node.buffer] in SMALL_INTEGERS and not node.view:
                loaded = super().visit_expression(node, values)
                return self._extend_bits(loaded, self._stored_types[node.buffer])
            case "cast" if node.target in SMALL_INTEGERS:
                return _cast_to_small(values[0], node.target)
            case "bitcast" if node.target in SMALL_INTEGERS:
                return _wrap(self._reinterpret(values[0], U32), node.target)
            case "bitcast" if type_ := self._get_small_operand_type(node):
                return self._reinterpret(_get_low_bits(values[0], type_), node.target)
            case "unary" | "binary" if type_ := self._get_small_operand_type(node):
                return _apply_operator(node.op, type_, *values)
            case "workgroup_reduce" | "workgroup_scan" if type_ := self._get_small_operand_type(
                node
            ):
                # The identity of `min` or `max` on 32 bits is out of range, so it must saturate.
                narrow = _saturate if node.op in ("min", "max") else _wrap
                return narrow(super().visit_expression(node, values), type_)
        return super().visit_expression(node, values)

    def _get_small_operand_type(self, node: e.Expr) -> Type | None:
        """Return the original type of the first operand of `node`, if it is a small integer."""
        atom = get_operands(node)[0]
        if atom.kind == "var":
            type_ = self._variable_types.get(atom.name, U32)  # a loop's counter is not listed
        else:
            type_ = atom.type if atom.kind == "lit" else U32
        return type_ if type_ in SMALL_INTEGERS else None

    def _extend_bits(self, loaded: Value, type_: Type) -> Value:
        """Return the promoted value of the `type_` whose bits were `loaded` from its storage."""
        bits = self._reinterpret(loaded, U32)
        return _wrap(self.builder.record_upper_bound(bits, (1 << type_.bits) - 1), type_)

    def _reinterpret(self, value: Value, type_: Type) -> Value:
        """Return the bits of `value` as `type_`. A 16-bit float is the low half of a u32."""
        if value.type is type_:
            return value
        return self.builder.emit_conversion("bitcast", value, type_)


def _apply_operator(op: str, type_: Type, x: Value, *others: Value) -> Value:
    """Return `op` on the promoted operands `x` and `others`, where `x` was of `type_`."""
    b = x.code
    padding_bits = U32.bits - type_.bits
    match op:
        case "shl":
            return _wrap(x << (others[0] & (type_.bits - 1)), type_)
        case "shr":
            return x >> (others[0] & (type_.bits - 1))
        case "mul_hi":
            return (x * others[0]) >> type_.bits
        case "popcount":
            return _convert(_get_low_bits(x, type_).popcount(), x.type)
        case "clz":
            return _convert(_get_low_bits(x, type_).clz() - padding_bits, x.type)
        case "ctz":
            return (x | (1 << type_.bits)).ctz()
        case "reverse_bits":
            return b.apply(op, x) >> padding_bits
    result = b.apply(op, x, *others)
    overflows = op in _OVERFLOWING_OPS or (op in _SIGNED_OVERFLOWING_OPS and type_ in SIGNED)
    return _wrap(result, type_) if overflows else result


def _cast_to_small(value: Value, type_: Type) -> Value:
    """Return the scalar `value` cast to `type_`, promoted. A float saturates; an integer wraps."""
    narrow = _saturate if value.type in FLOATS else _wrap
    return narrow(_convert(value, get_promoted_type(type_)), type_)


def _wrap(value: Value, type_: Type) -> Value:
    """Return the promoted value of the `type_` that the low bits of the 32-bit `value` hold."""
    if type_ not in SIGNED:
        return _get_low_bits(value, type_)
    padding_bits = U32.bits - type_.bits
    return (_convert(value, get_promoted_type(type_)) << padding_bits) >> padding_bits


def _saturate(value: Value, type_: Type) -> Value:
    """Return `value`, which has the promoted type of `type_`, clamped to the range of `type_`."""
    limits = get_integer_range(type_)
    return value.max(limits.start).min(limits.stop - 1)


def _get_low_bits(value: Value, type_: Type) -> Value:
    """Return as a u32 the low bits of the 32-bit integer `value`, as many as `type_` has."""
    return _convert(value, U32) & ((1 << type_.bits) - 1)


def _convert(value: Value, type_: Type) -> Value:
    return value if value.type is type_ else value.cast(type_)

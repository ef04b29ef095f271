"""Relaxed atomics of a gang, and traps, which are reported with them."""

from collections.abc import Sequence

from vyre.compiler.llvm.assembly import I32, VOID, FunctionBuilder, LlvmType, Register, make_zero
from vyre.compiler.llvm.buffers import BufferPointer
from vyre.compiler.llvm.gang import Gang, GangValue
from vyre.compiler.llvm.operations import (
    ELEMENT_TYPES,
    emit_operation,
    get_signedness,
    make_literal,
)
from vyre.compiler.lowering.traps import get_flag_word
from vyre_spec import Type
from vyre_spec.operators import COLLECTIVE_IDENTITIES
from vyre_spec.types import get_stored_type

_OPERATORS = {
    "add": "add",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
    "min": "min",
    "max": "max",
}
"""The operator with which each of these atomics combines the element and its operand."""


def emit_atomic(
    gang: Gang, memory: BufferPointer, op: str, operands: Sequence[GangValue], *, is_used: bool
) -> GangValue:
    """Apply the atomic `op` to `memory` for each active lane of `gang`, and return the old values.

    The lanes run in order. `operands` are the index, and then any value and expected value. Unless
    the result `is_used`, lanes that share one index combine their values first.
    """
    b = gang.builder
    type_ = get_stored_type(memory.buffer.element)
    apply_to_element = apply_atomically if memory.buffer.access.from_host else _apply_plainly

    def apply_to_lane(index: Register, *values: Register) -> Register:
        return apply_to_element(b, op, type_, b.offset(memory.pointer, index, type_.stride), values)

    if gang.lane_count == 1:
        return GangValue(type_, apply_to_lane(*[operand.register for operand in operands]))
    result_type = LlvmType(ELEMENT_TYPES[type_]).with_lanes(gang.lane_count)
    if operands[0].is_uniform and op in _OPERATORS and not is_used:
        identity = make_literal(
            type_, COLLECTIVE_IDENTITIES[_OPERATORS[op]].bits(type_), gang.lane_count
        )
        values = gang.blend(gang.mask, gang.to_vector(operands[1]), identity)
        name = get_signedness(type_) + op if op in ("min", "max") else op
        apply_to_lane(operands[0].register, b.reduce_lanes(name, values))
        return GangValue(type_, make_zero(result_type))
    results = b.spill(make_zero(result_type))
    arrays = [b.spill(gang.to_vector(operand)) for operand in operands]
    with b.for_each_set_bit(b.pack_mask(gang.to_operand(gang.mask))) as lane:
        lane_operands = [
            b.load(
                LlvmType(ELEMENT_TYPES[operand.type]), b.offset(array, lane, operand.type.stride)
            )
            for operand, array in zip(operands, arrays, strict=True)
        ]
        b.store(apply_to_lane(*lane_operands), b.offset(results, lane, type_.stride))
    return GangValue(type_, b.load(result_type, results))


def emit_trap(gang: Gang, status: Register, site_index: int, value: GangValue) -> None:
    """Record trap `site_index` in `status`, with the lowest `value` of `gang`'s active lanes."""
    b = gang.builder
    complements = gang.blend(gang.mask, b.invert(gang.to_vector(value)), 0)
    flag_word = get_flag_word(site_index)
    b.emit(VOID, f"store atomic i32 1, {b.offset(status, flag_word, 4)} monotonic, align 4")
    highest = b.reduce_lanes("umax", complements)
    b.emit(I32, f"atomicrmw umax {b.offset(status, flag_word + 1, 4)}, {highest} monotonic")


def apply_atomically(
    b: FunctionBuilder,
    op: str,
    type_: Type,
    address: Register,
    values: Sequence[Register],
    scope: str = "",
) -> Register:
    """Emit the relaxed atomic `op` on the `type_` at `address`, and return the old value.

    `values` are the operand and any expected value. `scope` is LLVM's name for the threads that
    may access `address`, by default all.
    """
    ordering = f'syncscope("{scope}") monotonic'
    word = LlvmType(ELEMENT_TYPES[type_])
    if op == "load":
        return b.emit(word, f"load atomic {word}, {address} {ordering}, align {type_.stride}")
    if op == "compare_exchange":
        instruction = f"cmpxchg {address}, {values[1]}, {values[0]} {ordering} monotonic"
        return b.emit(word, f"extractvalue {b.emit(LlvmType(f'{{ {word}, i1 }}'), instruction)}, 0")
    prefix = "u" if op in ("min", "max") and get_signedness(type_) == "u" else ""
    name = "xchg" if op == "exchange" else prefix + op
    return b.emit(word, f"atomicrmw {name} {address}, {values[0]} {ordering}")


def _apply_plainly(
    b: FunctionBuilder, op: str, type_: Type, address: Register, values: Sequence[Register]
) -> Register:
    """Emit the atomic `op` on the `type_` at `address` with plain accesses. Return the old value.

    `values` are the operand and any expected value. This is for workgroup memory, which belongs to
    one thread.
    """
    old_value = b.load(I32, address)
    if op == "exchange":
        b.store(values[0], address)
    elif op == "compare_exchange":
        b.store(b.select(b.compare("icmp eq", old_value, values[1]), values[0], old_value), address)
    elif op != "load":
        b.store(emit_operation(b, _OPERATORS[op], type_, [old_value, values[0]], ""), address)
    return old_value

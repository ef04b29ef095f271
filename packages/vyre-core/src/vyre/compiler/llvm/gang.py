"""The values and the execution mask of a gang: the invocations that share vector registers.

Without mask registers, a vector of bools is held as 0 or -1 in lanes of 32 bits. LLVM would pack a
vector of i1 at the end of each basic block, and unpack it in the next.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from vyre.compiler.llvm.assembly import (
    I32,
    TRUE,
    FunctionBuilder,
    LlvmType,
    Register,
    make_constant,
    make_index_vector,
)
from vyre.compiler.llvm.operations import ELEMENT_TYPES, get_signedness
from vyre_spec import BOOL, U32, Type
from vyre_spec.types import get_integer_range

_MAX_DEFERRED_OPERATIONS = 16


class Summary(NamedTuple):
    """A vector of bools that is emitted only where it is needed, and two scalar tests of it.

    Each test implies its name, but may fail when that holds. A path that they decide has no vector.
    """

    test_all_true: Callable[[], Register]
    test_all_false: Callable[[], Register]
    emit_vector: Callable[[], Register]
    operation_count: int = 1


class GangValue(NamedTuple):
    """A value of `type` in each lane. A scalar `register` has lane 0; each lane adds `stride`.

    With a `summary`, `register` has only its type.
    """

    type: Type
    register: Register
    stride: int = 0
    summary: Summary | None = None

    @property
    def is_scalar(self) -> bool:
        return self.register.type.lane_count == 1

    @property
    def is_uniform(self) -> bool:
        return self.is_scalar and not self.stride


ALL_LANES = GangValue(BOOL, TRUE)
LANE_INDICES = GangValue(U32, make_constant(I32, 0), stride=1)


class Gang:
    """Emits operations on `lane_count` lanes into `builder`."""

    def __init__(
        self, builder: FunctionBuilder, lane_count: int, *, has_mask_registers: bool
    ) -> None:
        self.builder = builder
        self.lane_count = lane_count
        self.has_mask_registers = has_mask_registers
        self._mask_element = "i1" if has_mask_registers or lane_count == 1 else "i32"
        self.mask = ALL_LANES
        """The active lanes. There is at least one wherever a side effect is emitted."""

    def get_vector_type(self, type_: Type) -> LlvmType:
        element = self._mask_element if type_ is BOOL else ELEMENT_TYPES[type_]
        return LlvmType(element, self.lane_count)

    def to_vector(self, value: GangValue) -> Register:
        """Return every lane of `value`, in a register of `get_vector_type`."""
        b = self.builder
        if not value.is_scalar:
            return value.summary.emit_vector() if value.summary else value.register
        element = self.get_vector_type(value.type).element
        vector = b.splat(b.convert("sext", value.register, element), self.lane_count)
        if not value.stride:
            return vector
        offsets = make_index_vector(lane * value.stride for lane in range(self.lane_count))
        return b.apply("add", vector, offsets)

    def to_operand(self, value: GangValue) -> Register:
        """Return every lane of `value` as LLVM's instructions take it, with bools as i1."""
        if value.type is BOOL and value.is_scalar:
            return self.builder.splat(value.register, self.lane_count)
        vector = self.to_vector(value)
        if value.type is BOOL and self._mask_element != "i1":
            return self.builder.compare("icmp slt", vector, 0)
        return vector

    def from_result(self, type_: Type, result: Register, stride: int = 0) -> GangValue:
        """Return the value of `type_` that an instruction gave as `result`.

        `stride` is the difference between adjacent lanes, if `result` is only the first lane.
        """
        if type_ is BOOL and result.type.lane_count > 1:
            result = self.builder.convert("sext", result, self._mask_element)
        return GangValue(type_, result, stride)

    def get_lane(self, value: GangValue, lane: int) -> Register:
        if not value.is_scalar:
            return self.builder.extract_lane(value.register, lane)
        offset = (lane * value.stride) & 0xFFFFFFFF
        return self.builder.apply("add", value.register, offset) if offset else value.register

    # Conditions.

    def blend(self, condition: GangValue, if_true: Register, if_false: Register | int) -> Register:
        """Return `if_true` in the lanes of `condition`, and `if_false` in the others."""
        predicate = condition.register if condition.is_scalar else self.to_operand(condition)
        return self.builder.select(predicate, if_true, if_false)

    def test_all(self, condition: GangValue) -> Register:
        """Return a scalar that is true only if `condition` is in all lanes, active or not."""
        if summary := self._summarize(condition):
            return summary.test_all_true()
        return self.builder.reduce_lanes("and", self.to_operand(condition))

    def test_any(self, condition: GangValue) -> Register:
        if condition.is_scalar:
            return condition.register
        return self.builder.reduce_lanes("or", self.to_operand(condition))

    def jump_if_none(self, mask: GangValue, label: str, is_likely: bool | None = None) -> None:
        """Jump to `label` if no lane of `mask` is true. `is_likely` describes the other case."""
        b = self.builder
        following = b.create_label()
        if mask.summary:
            if is_likely is not False:
                b.jump_if(mask.summary.test_all_true(), following, is_likely=True)
            b.jump_if(mask.summary.test_all_false(), label, is_likely=is_likely is False or None)
        b.jump_unless(self.test_any(mask), label, is_likely)
        b.start_block(following)

    def intersect(self, first: GangValue, second: GangValue) -> GangValue:
        """Return the lanes in which both `first` and `second` are true."""
        if ALL_LANES in (first, second):
            return second if first == ALL_LANES else first
        return self._combine("and", "or", first, second)

    def unite(self, first: GangValue, second: GangValue) -> GangValue:
        """Return the lanes in which `first` or `second` is true."""
        return self._combine("or", "and", first, second)

    def invert(self, condition: GangValue) -> GangValue:
        if summary := condition.summary:
            all_true, all_false, emit_vector, operation_count = summary
            inverse = Summary(
                all_false, all_true, lambda: self.builder.invert(emit_vector()), operation_count + 1
            )
            return condition._replace(summary=inverse)
        return GangValue(BOOL, self.builder.invert(condition.register))

    def compare_order(self, op: str, left: GangValue, right: GangValue) -> GangValue | None:
        """Return `left op right` with a summary, if one operand is uniform and one increasing.

        `op` is "lt" or "le".
        """
        if left.is_uniform and right.stride > 0:
            converse = self.compare_order("le" if op == "lt" else "lt", right, left)
            return converse and self.invert(converse)
        if left.stride <= 0 or not right.is_uniform:
            return None
        b = self.builder
        predicate = f"icmp {get_signedness(left.type)}{op}"
        highest = make_constant(I32, get_integer_range(left.type)[-1])

        def test_all_false() -> Register:
            is_first_false = b.invert(b.compare(predicate, left.register, right.register))
            return b.apply("and", is_first_false, self.test_last_lane("le", left, highest))

        def emit_vector() -> Register:
            result = b.compare(predicate, self.to_vector(left), self.to_vector(right))
            return self.from_result(BOOL, result).register

        test_all_true = partial(self.test_last_lane, op, left, right.register)
        return self._defer(Summary(test_all_true, test_all_false, emit_vector))

    def test_last_lane(self, op: str, value: GangValue, limit: Register) -> Register:
        """Compare the last lane of the increasing `value`, computed without wrapping, to `limit`.

        `op` is "lt" or "le".
        """
        b = self.builder
        extension = "sext" if get_signedness(value.type) == "s" else "zext"
        first = b.convert(extension, value.register, "i64")
        last = b.apply("add nsw", first, (self.lane_count - 1) * value.stride)
        return b.compare(f"icmp s{op}", last, b.convert(extension, limit, "i64"))

    def _combine(self, opcode: str, dual: str, first: GangValue, second: GangValue) -> GangValue:
        b = self.builder
        if first.is_scalar and second.is_scalar:
            return GangValue(BOOL, b.apply(opcode, first.register, second.register))

        def emit_vector() -> Register:
            return b.apply(opcode, self.to_vector(first), self.to_vector(second))

        if not all(value.is_scalar or value.summary for value in (first, second)):
            return GangValue(BOOL, emit_vector())
        left, right = filter(None, map(self._summarize, (first, second)))
        summary = Summary(
            lambda: b.apply(opcode, left.test_all_true(), right.test_all_true()),
            lambda: b.apply(dual, left.test_all_false(), right.test_all_false()),
            emit_vector,
            left.operation_count + right.operation_count + 1,
        )
        if summary.operation_count > _MAX_DEFERRED_OPERATIONS:
            test_all_true, test_all_false, emit_result = map(_emit_once, summary[:3])
            summary = Summary(test_all_true, test_all_false, emit_result)
        return self._defer(summary)

    def _summarize(self, condition: GangValue) -> Summary | None:
        if not condition.is_scalar:
            return condition.summary
        return Summary(
            lambda: condition.register,
            partial(self.builder.invert, condition.register),
            partial(self.to_vector, condition),
        )

    def _defer(self, summary: Summary) -> GangValue:
        return GangValue(BOOL, Register(self.get_vector_type(BOOL), "deferred"), summary=summary)


def _emit_once(emit: Callable[[], Register]) -> Callable[[], Register]:
    """Call `emit` now, and return a function that gives its result."""
    result = emit()
    return lambda: result

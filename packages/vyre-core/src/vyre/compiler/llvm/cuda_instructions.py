"""The instructions of NVIDIA GPUs that LLVM's generic ones do not reach, or do not preserve."""

from collections.abc import Sequence
from enum import StrEnum

from vyre.compiler.llvm.assembly import FunctionBuilder, LlvmType, Register
from vyre.compiler.llvm.operations import ELEMENT_TYPES, InstructionSelector
from vyre_spec import F32, U32, Type
from vyre_spec.types import FORMATS

EXTEND_INDEX = "extend_index"
"""The intrinsic `a * b + c` on u32, whose result must not be used if it overflows."""
GET_MISALIGNMENT = "get_misalignment"
"""The intrinsic that gives the address, modulo 16, of the buffer whose index it takes."""
ASSUME_ALIGNED = "assume_aligned"
"""The intrinsic statement that tells LLVM that `GET_MISALIGNMENT` of its operand is 0."""

_REGISTER_CLASSES = {"i32": ("r", 32), "float": ("f", 32), "i64": ("l", 64), "double": ("d", 64)}
"""The inline assembly constraint and the bit width of each type of register."""


class WarpIntrinsic(StrEnum):
    """Each takes the operands of LLVM's intrinsic, and returns a u32."""

    SHUFFLE_UP = "shfl.sync.up.i32"
    SHUFFLE = "shfl.sync.idx.i32"
    BALLOT = "vote.ballot.sync"


class FastIntrinsic(StrEnum):
    """The approximate instructions on f32, which only fast floats use."""

    DIV = "div.approx.f"
    SQRT = "sqrt.approx.f"
    SIN = "sin.approx.f"
    COS = "cos.approx.f"
    EXP2 = "ex2.approx.f32"
    LOG2 = "lg2.approx.f"


class CudaInstructionSelector(InstructionSelector):
    """Hides the bits of floats from LLVM behind `mov`, which the assembler then removes.

    LLVM would turn an operation on a float's sign bit into `neg` or `abs`, and in PTX those do not
    keep the other bits of a NaN.
    """

    def emit_bitcast(self, b: FunctionBuilder, value: Register, element: str) -> Register:
        return value if value.type.element == element else _emit_opaque_move(b, value, element)

    def emit_canonical_nan(self, b: FunctionBuilder, type_: Type) -> Register:
        bits = Register(LlvmType(f"i{type_.bits}"), str(FORMATS[type_].nan))
        return _emit_opaque_move(b, bits, ELEMENT_TYPES[type_])

    def emit_intrinsic(
        self, b: FunctionBuilder, name: str, operands: Sequence[Register]
    ) -> tuple[Type, Register]:
        if name == EXTEND_INDEX:
            return U32, b.apply("add nuw", b.apply("mul nuw", *operands[:2]), operands[2])
        type_ = U32 if name in WarpIntrinsic else F32
        return type_, b.call(LlvmType(ELEMENT_TYPES[type_]), f"@llvm.nvvm.{name}", *operands)


def _emit_opaque_move(b: FunctionBuilder, value: Register, element: str) -> Register:
    """Return the bits of `value` as the type `element`, through inline assembly."""
    source_class, bit_count = _REGISTER_CLASSES[value.type.element]
    constraints = f"={_REGISTER_CLASSES[element][0]},{source_class}"
    callee = f'asm "mov.b{bit_count} $0, $1;", "{constraints}"'
    attributes = "nounwind willreturn memory(none)"
    return b.emit(LlvmType(element), f"call {element} {callee}({value}) {attributes}")

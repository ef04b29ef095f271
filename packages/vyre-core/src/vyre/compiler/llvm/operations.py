"""Selects the LLVM instructions for the operators and casts of legal IR, on any number of lanes."""

from collections.abc import Sequence

from vyre.compiler.llvm.assembly import PTR, FunctionBuilder, LlvmType, Register, make_constant
from vyre.compiler.llvm.target import LlvmTarget
from vyre_spec import BF16, BOOL, F16, F32, F64, I32, I64, OPERATORS, U32, U64, Type
from vyre_spec import expressions as e
from vyre_spec.program import Floats
from vyre_spec.types import FORMATS, SIGNED

ELEMENT_TYPES = {
    BOOL: "i1",
    U32: "i32",
    I32: "i32",
    U64: "i64",
    I64: "i64",
    F16: "i32",
    BF16: "i32",
    F32: "float",
    F64: "double",
}
"""The type of a value in a register. A 16-bit float is the low half of an i32."""

_HALF_TYPES = {F16: "half", BF16: "bfloat"}
_INTEGER_OPCODES = {
    **{op: op for op in ("add", "sub", "mul", "and", "or")},
    "bit_and": "and",
    "bit_or": "or",
    "bit_xor": "xor",
    "div": "udiv",
    "mod": "urem",
}
_BIT_INTRINSICS = {
    "popcount": ("@llvm.ctpop",),
    "reverse_bits": ("@llvm.bitreverse",),
    "clz": ("@llvm.ctlz", "i1 false"),
    "ctz": ("@llvm.cttz", "i1 false"),
}
_FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "is_nan": "uno"}
_FLOAT_INTRINSICS = {"abs": "fabs", "min": "minimum", "max": "maximum", "round": "roundeven"}


class InstructionSelector:
    """Emits single operations for `target`, in the float mode `floats`."""

    def __init__(self, target: LlvmTarget, floats: Floats) -> None:
        self.target = target
        self._float_flags = "contract" if floats == "fast" else ""

    def emit_instruction(
        self, b: FunctionBuilder, node: e.Expr, types: Sequence[Type], operands: Sequence[Register]
    ) -> tuple[Type, Register]:
        """Emit the operator or cast `node` on `operands` of `types`. Return its type and result."""
        first = operands[0]
        if node.kind == "cast" and node.target is types[0] and node.target in FORMATS:
            nan = b.splat(self.emit_canonical_nan(b, node.target), first.type.lane_count)
            return node.target, b.select(b.compare("fcmp uno", first, first), nan, first)
        if node.kind == "cast":
            return node.target, emit_cast(b, first, types[0], node.target)
        if node.kind == "bitcast":
            return node.target, self.emit_bitcast(b, first, ELEMENT_TYPES[node.target])
        assert isinstance(node, e.Application)
        type_ = OPERATORS[node.op].signatures[tuple(types)]
        is_division = (
            node.kind == "binary" and node.op in ("div", "mod") and node.right.kind != "lit"
        )
        if is_division and type_ is U32 and first.type.lane_count > 1:
            return type_, emit_vector_division(b, node.op, *operands)
        return type_, emit_operation(b, node.op, types[0], operands, self._float_flags)

    def emit_bitcast(self, b: FunctionBuilder, value: Register, element: str) -> Register:
        """Return the bits of each lane of `value` as the LLVM type `element`."""
        return b.convert("bitcast", value, element)

    def emit_canonical_nan(self, b: FunctionBuilder, type_: Type) -> Register:
        """Return the canonical NaN of `type_`, as a value that is opaque to LLVM.

        LLVM takes a literal NaN to equal any NaN that `sqrt` gives.
        """
        name = f"nan_{type_}"
        literal = make_literal(type_, FORMATS[type_].nan)
        b.module.definitions[name] = f"@{name} = private externally_initialized constant {literal}"
        return b.load(literal.type, Register(PTR, f"@{name}"))

    def emit_intrinsic(
        self, b: FunctionBuilder, name: str, operands: Sequence[Register]
    ) -> tuple[Type, Register]:
        """Emit the target's intrinsic `name` on `operands`, and return its type and result."""
        raise AssertionError(f"{self.target.triple} has no intrinsic {name!r}")


def make_literal(type_: Type, bits: int, lane_count: int = 1) -> Register:
    """Return the constant of `type_` with `bits`, in each of `lane_count` lanes."""
    llvm_type = LlvmType(ELEMENT_TYPES[type_], lane_count)
    if type_ is BOOL:
        return make_constant(llvm_type, "true" if bits else "false")
    if type_ is F32:
        return make_constant(llvm_type, f"bitcast (i32 {bits} to float)")
    return make_constant(llvm_type, f"0x{bits:016X}" if type_ is F64 else bits)


def get_signedness(type_: Type) -> str:
    """Return the letter with which LLVM's names distinguish signed from unsigned `type_`."""
    return "s" if type_ in SIGNED else "u"


def emit_operation(
    b: FunctionBuilder, op: str, type_: Type, operands: Sequence[Register], float_flags: str
) -> Register:
    """Emit `op` on `operands`, the first of which has `type_`.

    Float arithmetic gets the LLVM fast-math flags `float_flags`.
    """
    if op == "select":
        return b.select(*operands)
    if type_ in (F32, F64):
        return _emit_float_operation(b, op, operands, float_flags)
    if type_ in _HALF_TYPES:
        halves = [_unpack_half(b, operand, type_) for operand in operands]
        return _pack_half(b, _emit_float_operation(b, op, halves, float_flags))
    first = operands[0]
    last = operands[-1]
    signedness = get_signedness(type_)
    match op:
        case "eq" | "ne":
            return b.compare(f"icmp {op}", first, last)
        case "lt" | "le":
            return b.compare(f"icmp {signedness}{op}", first, last)
        case "min" | "max":
            return b.call(first.type, f"@llvm.{signedness}{op}", first, last)
        case "bit_not" | "logical_not":
            return b.invert(first)
        case "shl" | "shr":
            opcode = "shl" if op == "shl" else "ashr" if type_ in SIGNED else "lshr"
            # The optimizer may have bounded the count only in the active lanes.
            count = b.apply("and", last, type_.bits - 1)
            return b.apply(opcode, first, b.convert("zext", count, first.type.element))
        case "mul_hi":
            extension = "sext" if type_ in SIGNED else "zext"
            left, right = (b.convert(extension, x, f"i{2 * type_.bits}") for x in operands)
            high = b.apply("lshr", b.apply("mul", left, right), type_.bits)
            return b.convert("trunc", high, first.type.element)
    if op in _BIT_INTRINSICS:
        name, *flags = _BIT_INTRINSICS[op]
        return b.call(first.type, name, first, *flags)
    return b.apply(_INTEGER_OPCODES[op], first, last)


def emit_vector_division(
    b: FunctionBuilder, op: str, dividend: Register, divisor: Register
) -> Register:
    """Emit `op`, "div" or "mod", of the u32 vectors `dividend` and `divisor`.

    It goes through f64, since vector units do not divide integers. An inexact quotient is over
    2^-33 of its value from an integer, so rounding cannot reach one.
    """
    ratio = b.apply("fdiv", *[b.convert("uitofp", x, "double") for x in (dividend, divisor)])
    quotient = b.convert("fptoui", ratio, "i32")
    return quotient if op == "div" else b.apply("sub", dividend, b.apply("mul", quotient, divisor))


def _emit_float_operation(
    b: FunctionBuilder, op: str, operands: Sequence[Register], flags: str
) -> Register:
    first = operands[0]
    if op in _FLOAT_PREDICATES:
        return b.compare(f"fcmp {_FLOAT_PREDICATES[op]}", first, operands[-1])
    if op in ("add", "sub", "mul", "div"):
        return b.apply(f"f{op} {flags}", first, operands[1])
    if op == "negate":
        return b.emit(first.type, f"fneg {first}")
    return b.call(first.type, f"@llvm.{_FLOAT_INTRINSICS.get(op, op)}", *operands)


def emit_cast(b: FunctionBuilder, value: Register, source: Type, target: Type) -> Register:
    """Convert `value` from `source` to `target`, which is another type."""
    element = ELEMENT_TYPES[target]
    if source in _HALF_TYPES:
        return b.convert("fpext", _unpack_half(b, value, source), element)
    if target in _HALF_TYPES:
        return _pack_half(b, b.convert("fptrunc", value, _HALF_TYPES[target]))
    if source in FORMATS and target in FORMATS:
        return b.convert("fpext" if target is F64 else "fptrunc", value, element)
    if source in FORMATS:
        return b.convert(f"fpto{get_signedness(target)}i", value, element)
    if target in FORMATS:
        return b.convert(f"{get_signedness(source)}itofp", value, element)
    if source is not BOOL and target.bits < source.bits:
        return b.convert("trunc", value, element)
    return b.convert("sext" if source in SIGNED else "zext", value, element)


def _unpack_half(b: FunctionBuilder, word: Register, type_: Type) -> Register:
    """Return the low 16 bits of `word` as LLVM's own form of the float `type_`."""
    return b.convert("bitcast", b.convert("trunc", word, "i16"), _HALF_TYPES[type_])


def _pack_half(b: FunctionBuilder, half: Register) -> Register:
    return b.convert("zext", b.convert("bitcast", half, "i16"), "i32")

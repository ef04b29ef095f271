"""The WGSL format strings for the operators and intrinsics of legal IR."""

from vyre.compiler.lowering.traps import LOOP_CAP_WORD
from vyre.compiler.wgsl.intrinsics import BROADCAST_SLOT, Intrinsic
from vyre.compiler.wgsl.layout import PARAMETERS, STATUS, ParameterSlot
from vyre_spec import Type, operators

TYPES = {
    Type.BOOL: "bool",
    Type.U32: "u32",
    Type.I32: "i32",
    Type.VEC2U32: "vec2u",
    Type.VEC4U32: "vec4u",
}

_INFIX_SYMBOLS = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "mod": "%",
    "shl": "<<",
    "shr": ">>",
    "bit_and": "&",
    "bit_or": "|",
    "bit_xor": "^",
    "and": "&",
    "or": "|",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
}

OPERATORS = {op: f"({{}} {symbol} {{}})" for op, symbol in _INFIX_SYMBOLS.items()} | {
    "min": "min({}, {})",
    "max": "max({}, {})",
    "bit_not": "(~{})",
    "logical_not": "(!{})",
    "popcount": "countOneBits({})",
    "clz": "countLeadingZeros({})",
    "ctz": "countTrailingZeros({})",
    "reverse_bits": "reverseBits({})",
    "select": "select({2}, {1}, {0})",
}

ATOMICS = {op: f"atomic{op.title()}" for op in operators.ATOMICS}


def _format_parameter(word_offset: int) -> str:
    return f"{PARAMETERS}[{word_offset // 4}].{'xyzw'[word_offset % 4]}"


_ZERO = _format_parameter(ParameterSlot.OPAQUE_ZEROS)
_SECOND_ZERO = _format_parameter(ParameterSlot.OPAQUE_ZEROS + 1)
_STATUS_OFFSET = _format_parameter(ParameterSlot.STATUS_OFFSET)
_I32 = "bitcast<i32>({})"
_F32 = "as_f32({})"

# These are functions because WGSL rejects an infinity or a NaN in a constant expression.
HELPERS = {
    "as_f32": "(bits: u32) -> f32 { return bitcast<f32>(bits); }",
    "as_f64": "(bits: vec2u) -> f64 { return bitcast<f64>((u64(bits.y) << 32u) | u64(bits.x)); }",
    "f64_bits": "(x: f64) -> vec2u { return vec2u(vec2(bitcast<u64>(x)) >> vec2u(0, 32)); }",
}


def _bitcast_to_u32(expression: str) -> str:
    return f"bitcast<u32>({expression})"


INTRINSICS: dict[str, str] = {
    Intrinsic.OPT_BARRIER_LEFT: f"({{}} + {_ZERO})",
    Intrinsic.OPT_BARRIER_RIGHT: f"({{}} + {_SECOND_ZERO})",
    Intrinsic.OPT_BARRIER_XOR: f"({{}} ^ {_ZERO})",
    Intrinsic.SIGNED_LT: f"({_I32} < {_I32})",
    Intrinsic.SIGNED_LE: f"({_I32} <= {_I32})",
    Intrinsic.SIGNED_MIN: _bitcast_to_u32(f"min({_I32}, {_I32})"),
    Intrinsic.SIGNED_MAX: _bitcast_to_u32(f"max({_I32}, {_I32})"),
    Intrinsic.SIGNED_SHR: _bitcast_to_u32(f"{_I32} >> {{}}"),
    Intrinsic.MUL_HI: "u32((u64({}) * u64({})) >> 32u)",
    **{
        Intrinsic[f"F32_{op.upper()}"]: _bitcast_to_u32(f"{_F32} {_INFIX_SYMBOLS[op]} {_F32}")
        for op in ("add", "sub", "mul", "div")
    },
    **{
        Intrinsic[f"F32_{name.upper()}"]: _bitcast_to_u32(f"{name}({', '.join([_F32] * arity)})")
        for arity, names in enumerate(
            ("sqrt sin cos exp log floor ceil round trunc", "min max", "fma"), 1
        )
        for name in names.split()
    },
    Intrinsic.F32_LT: f"({_F32} < {_F32})",
    Intrinsic.F32_LE: f"({_F32} <= {_F32})",
    Intrinsic.F32_FROM_U32: _bitcast_to_u32("f32({})"),
    Intrinsic.F16_TO_F32: _bitcast_to_u32("unpack2x16float({}).x"),
    Intrinsic.F16_FROM_F32: f"pack2x16float(vec2f({_F32}, 0f))",
    Intrinsic.F64_ADD: "f64_bits(as_f64({}) + as_f64({}))",
    Intrinsic.F64_MUL: "f64_bits(as_f64({}) * as_f64({}))",
    Intrinsic.STORAGE_BARRIER: "storageBarrier()",
    Intrinsic.WORKGROUP_UNIFORM_LOAD: f"workgroupUniformLoad(&{BROADCAST_SLOT}[0])",
    Intrinsic.SHUFFLE_UP: "subgroupShuffleUp({}, {})",
}

# WGSL's compare-exchange may fail spuriously, and the IR's may not. The load also gives each one
# its own basic block: NVIDIA 580 lets one just before a loop share its operand pair with one in
# the loop, and fills that pair between the two.
COMPARE_EXCHANGE = """\
var {name} = bitcast<u32>(atomicLoad({pointer}));
while ({name} == bitcast<u32>({expected})) {{
  let exchange = atomicCompareExchangeWeak({pointer}, {expected}, {value});
  {name} = bitcast<u32>(exchange.old_value);
  if (exchange.exchanged) {{ break; }}
}}"""

# The driver with the loop cap pads a workgroup to its SIMD width. The padding lanes load zeros, so
# they would run extra loop iterations, and reach barriers that the real invocations do not.
PADDING_LANE_GUARD = f"if (position < ({{}}u ^ {_ZERO})) {{{{ invocation({{}}); }}}}"

# The cap is one iteration budget for all of an invocation's loops. Once it is exhausted, every loop
# exits after one iteration, so a final two-iteration loop detects whether any loop ended early.
LOOP_CAP_CHECK = f"""\
var iterations = 0u;
for (; iterations < (2u ^ {_ZERO}); iterations++) {{}}
if ((iterations ^ {_SECOND_ZERO}) < 2u) {{
  atomicStore(&{STATUS}[{_STATUS_OFFSET} + {LOOP_CAP_WORD}u], 1u);
}}"""

COUNT_WORKGROUP = f"""\
workgroupBarrier();
if (position == 0u) {{{{
  atomicAdd(&{STATUS}[{_STATUS_OFFSET} + {{status_word}}u], 1u);
}}}}"""

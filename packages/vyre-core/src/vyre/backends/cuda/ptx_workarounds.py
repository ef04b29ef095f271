"""Rewrites the PTX instructions that NVIDIA's assembler miscompiles. See docs/driver-faults.md.

LLVM derives these instructions from many others, so they can only be found in its output. Each
rewrite involves an *opaque zero*: a word of constant memory, whose value the assembler cannot know.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

_FUNCTION_BODY = re.compile(r"(?ms)(?<=^\{\n).*?(?=^\}$)")
_INSTRUCTION = re.compile(r"(?m)^\t([a-z][\w.]*)[ \t]+([^;\n]+);$")
_OPERAND = re.compile(r"\[[^]]*\]|[^\s,{}]+")
_SIGNED_OPERATION = re.compile(r"(\w+)\.s(16|32|64)")
_FLOAT_ORDERING = re.compile(r"setp\.[lg][te]u?\.f32")
_REGISTER_TUPLE_ACCESS = re.compile(r"(st\..*\.v\d|atom\..*cas)\.[bfsu](32|64)")
_RIGHT_SHIFTS = ("shr.s64", "shr.u64")
_ADDITIONS = ("add.s64", "sub.s64", "mad.lo.s64")
_POSSIBLE_COPIES = ("mov", "selp", "and", "or", "xor")
"""The instructions that are copies, or become copies if the assembler finds an operand constant."""

_ZERO_DECLARATION = ".visible .const .align 8 .b64 opaque_zero = 0;\n"
_PROLOGUE = """\
\t.reg .b16 %zero16;
\t.reg .b32 %zero32, %high32, %shift_count, %constant32_<8>;
\t.reg .b64 %zero64, %high64, %constant64_<8>;
\t.reg .pred %true;
\tld.const.b16 %zero16, [opaque_zero];
\tld.const.b32 %zero32, [opaque_zero];
\tld.const.b64 %zero64, [opaque_zero];
\tsetp.eq.b32 %true, %zero32, 0;
"""


def apply_workarounds(ptx: str) -> str:
    """Return the module `ptx`, as LLVM prints it, with every workaround."""
    rewritten = _FUNCTION_BODY.sub(lambda body: _FunctionRewriter(body[0]).rewrite_body(), ptx)
    if rewritten == ptx:
        return ptx
    return rewritten.replace(".address_size 64\n", f".address_size 64\n{_ZERO_DECLARATION}", 1)


def _find_summands(instructions: Sequence[tuple[str, list[str]]]) -> set[str]:
    """Return the operands in `instructions` whose values may go into a 64-bit sum or difference."""
    copy_sources = defaultdict[str, list[str]](list)
    pending: list[str] = []
    for opcode, (destination, *sources) in instructions:
        if opcode in _ADDITIONS:
            pending += sources
        elif opcode.partition(".")[0] in _POSSIBLE_COPIES:
            copy_sources[destination] += sources
    summands = set()
    while pending:
        summands.add(operand := pending.pop())
        pending += copy_sources.pop(operand, ())
    return summands


def _unpack_with_shift(bits: int, low: str, high: str, source: str) -> str:
    """Return instructions that copy the halves of `source`, of `bits`, to `low` and `high`."""
    convert = f"\tcvt.u{bits // 2}.u{bits}"
    lines = [f"\tshr.u{bits} %high{bits}, {source}, {bits // 2};"]
    lines += [
        f"{convert} {half}, {value};"
        for half, value in ((low, source), (high, f"%high{bits}"))
        if half != "_"
    ]
    return "\n".join(lines)


class _FunctionRewriter:
    """Applies the workarounds to `body`, the text of one function."""

    def __init__(self, body: str) -> None:
        self._body = body
        definitions = defaultdict[str, list[str | None]](list)
        self._select_conditions: set[str] = set()
        extremum_operands: list[str] = []
        instructions = [(x, _OPERAND.findall(text)) for x, text in _INSTRUCTION.findall(body)]
        for opcode, (destination, *sources) in instructions:
            is_copy = opcode.startswith("mov.") and len(sources) == 1
            definitions[destination].append(sources[0] if is_copy else None)
            if opcode.startswith(("selp.", "not.pred", "mov.pred")):
                self._select_conditions.add(sources[-1])
            elif opcode.startswith(("min.s", "max.s", "min.relu.s", "max.relu.s")):
                extremum_operands += sources
        self._copy_sources = {
            register: sources[0]
            for register, sources in definitions.items()
            if len(sources) == 1 and sources[0]
        }
        self._extremum_operands = set(map(self._resolve_copies, extremum_operands))
        opcodes = {opcode for opcode, _ in instructions}
        self._unsafe_unpacks = {
            f"mov.b{bits}"
            for bits in (32, 64)
            if opcodes & {f"mul.lo.s{bits}", f"mad.lo.s{bits}"}
            and opcodes & {f"mul.lo.s{bits // 2}", f"mad.lo.s{bits // 2}", f"shl.b{bits // 2}"}
        }
        self._summands = _find_summands(instructions)
        self._summand_left_shift_counts = {
            operands[2]
            for opcode, operands in instructions
            if opcode == "shl.b64" and operands[0] in self._summands
        }

    def rewrite_body(self) -> str:
        body = _INSTRUCTION.sub(self._rewrite_instruction, self._body)
        return body if body == self._body else _PROLOGUE + body

    def _rewrite_instruction(self, match: re.Match[str]) -> str:
        opcode, text = match.groups()
        operands = _OPERAND.findall(text)
        signed_operation = _SIGNED_OPERATION.fullmatch(opcode)
        name, bits = signed_operation.groups() if signed_operation else ("", "")
        if name == "neg":
            # A negation is dropped from a minimum of three, and misplaced in a funnel shift.
            return f"\tsub.s{bits} {operands[0]}, %zero{bits}, {operands[1]};"
        if name == "abs" or (name == "sub" and self._may_negate_extremum_operand(*operands)):
            # `abs` is assumed not to be negative, which it is for the lowest integer.
            return f"{match[0]}\n\tadd.s{bits} {operands[0]}, {operands[0]}, %zero{bits};"
        if opcode in _RIGHT_SHIFTS and self._may_be_half_of_rotation(operands[0], operands[2]):
            # `(x >> n) ± (x << 64 - n)` would become a rotation, even if `x` is signed.
            result, value, count = operands
            hide_count = f"\tadd.s32 %shift_count, %zero32, {count};"
            return f"{hide_count}\n\t{opcode} {result}, {value}, %shift_count;"
        if _FLOAT_ORDERING.fullmatch(opcode) and operands[0] in self._select_conditions:
            # With its select, it would become a minimum or maximum, which replaces a NaN's bits.
            return f"\t{opcode.removesuffix('.f32')}.and.f32 {text}, %true;"
        if text.startswith("{") and len(operands) == 3 and opcode in self._unsafe_unpacks:
            # The high half of a product would be reassociated with a factor, as the low half can.
            return _unpack_with_shift(int(opcode[-2:]), *operands)
        if _REGISTER_TUPLE_ACCESS.fullmatch(opcode):
            return self._hide_constants(opcode, operands) or match[0]
        return match[0]

    def _may_negate_extremum_operand(self, difference: str, minuend: str, _: str) -> bool:
        """Return whether `difference` goes into a signed minimum or maximum, and may be `-x`.

        `minuend` can become 0 when the assembler unrolls a loop.
        """
        return difference in self._extremum_operands and minuend.startswith("%")

    def _may_be_half_of_rotation(self, result: str, count: str) -> bool:
        """Return whether `result`, a right shift by `count`, may be added to its complement.

        That is a left shift by `64 - count`. When the assembler unrolls a loop, a count in a
        register can become a constant, and different registers can become the same value.
        """
        return result in self._summands and any(
            not (count.isdigit() and left_count.isdigit()) or int(count) + int(left_count) == 64
            for left_count in self._summand_left_shift_counts
        )

    def _hide_constants(self, opcode: str, operands: Sequence[str]) -> str | None:
        """Return the access `opcode` with opaque constants, if it has constant and variable data.

        If a loop and the code before it have the same such tuple of registers, the assembler can
        set the constant after its first use.
        """
        data_start = 1 if opcode.startswith("st.") else 2
        data = list(operands[data_start:])
        indices = [k for k, x in enumerate(data) if not self._resolve_copies(x).startswith("%")]
        if len(indices) in (0, len(data)):
            return None
        bits = opcode[-2:]
        lines = []
        for index in indices:
            register = f"%constant{bits}_{index}"
            lines.append(f"\txor.b{bits} {register}, %zero{bits}, {data[index]};")
            data[index] = register
        data_text = "{" + ", ".join(data) + "}" if opcode.startswith("st.") else ", ".join(data)
        return "\n".join([*lines, f"\t{opcode} {', '.join(operands[:data_start])}, {data_text};"])

    def _resolve_copies(self, operand: str) -> str:
        """Return the register or immediate of which `operand` is a copy, or else `operand`."""
        while operand in self._copy_sources:
            operand = self._copy_sources[operand]
        return operand

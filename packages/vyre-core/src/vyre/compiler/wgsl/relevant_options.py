"""Finds which `WgslTarget` options can change a program's shader, so that no others are probed."""

from collections.abc import Iterator

from vyre.compiler.lowering.zero_fill import MAX_UNROLLED_STORES
from vyre.compiler.wgsl.memory import get_padded_bytes
from vyre_spec import BF16, F16, F32, F64, I32, U32, Access, Program, Type
from vyre_spec.operation_usage import find_typed_operations
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.types import FLOATS, get_promoted_type

_F32_OPTIONS = ("native_floats", "keeps_subnormals", "speculate")


def find_relevant_options(program: Program) -> set[str]:
    """Return the names of the options that need a probe and that can affect `program`.

    The result is conservative: it may name an option that only dead code would use.
    """
    is_fast = program.floats == "fast"
    options: set[str] = set()
    for op, operand_type, result_type in find_typed_operations(program):
        options.update(_get_operation_options(op, operand_type, result_type, is_fast=is_fast))
    # Zeroing more workgroup memory than this takes a loop.
    max_unrolled_bytes = 4 * MAX_UNROLLED_STORES * program.workgroup_invocations
    for buffer in program.buffers:
        # The driver that caps loops also has a lower limit on private memory.
        if buffer.access is Access.PRIVATE or (
            buffer.access is Access.WORKGROUP and get_padded_bytes(buffer) > max_unrolled_bytes
        ):
            options.add("loop_cap")
    return options


def _get_operation_options(
    op: str, operand_type: Type, result_type: Type, *, is_fast: bool
) -> Iterator[str]:
    """Yield the options that lowering `op` from `operand_type` to `result_type` can read.

    `is_fast` is whether the program uses fast floats.
    """
    if op in MATH_OPERATORS:
        # A definition is exact in any program, and is a loop if it shares its `fma`.
        yield "loop_cap"
        type_ = F64 if operand_type is F64 else F32
        yield from _get_operation_options("fma", type_, type_, is_fast=False)
        yield from _get_operation_options("mul", type_, type_, is_fast=False)
    if op in ("loop", "workgroup_rank") or (op == "mod" and operand_type in FLOATS):
        yield "loop_cap"
    if op in ("workgroup_reduce", "workgroup_scan") and operand_type not in FLOATS:
        yield "subgroup_size"
    if F16 in (operand_type, result_type):
        yield "converts_f16"
    if result_type is F64 and (op in ("add", "sub", "mul", "select") or operand_type is F32):
        yield "float64"
    if op == "cast" and get_promoted_type(operand_type) in (U32, I32) and result_type is F32:
        yield "native_floats"
    if operand_type is F16 or (operand_type in (F32, BF16) and not is_fast):
        if op in ("add", "sub", "mul", "div", "sqrt", "fma"):
            yield from (*_F32_OPTIONS, "keeps_fma")
        if op in ("div", "sqrt", "fma"):
            yield "fused_fma"

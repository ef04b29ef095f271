"""The WGSL operations that legal IR calls by name."""

from enum import StrEnum, auto

BROADCAST_SLOT = "broadcast_slot"
"""The name of the workgroup buffer that `Intrinsic.WORKGROUP_UNIFORM_LOAD` reads."""


class Intrinsic(StrEnum):
    """An operation that WGSL has and the IR lacks. Float operands and results are bit patterns.

    An `OPT_BARRIER` is an optimization barrier: it returns its operand, combined with a zero that
    the driver cannot fold.
    """

    OPT_BARRIER_LEFT = auto()
    OPT_BARRIER_RIGHT = auto()
    OPT_BARRIER_XOR = auto()
    SIGNED_LT = auto()
    SIGNED_LE = auto()
    SIGNED_MIN = auto()
    SIGNED_MAX = auto()
    SIGNED_SHR = auto()
    MUL_HI = auto()
    F32_ADD = auto()
    F32_SUB = auto()
    F32_MUL = auto()
    F32_DIV = auto()
    F32_FMA = auto()
    F32_SQRT = auto()
    F32_SIN = auto()
    F32_COS = auto()
    F32_EXP = auto()
    F32_LOG = auto()
    F32_MIN = auto()
    F32_MAX = auto()
    F32_FLOOR = auto()
    F32_CEIL = auto()
    F32_ROUND = auto()
    F32_TRUNC = auto()
    F32_LT = auto()
    F32_LE = auto()
    F32_FROM_U32 = auto()
    F16_TO_F32 = auto()
    F16_FROM_F32 = auto()
    F64_ADD = auto()
    F64_MUL = auto()
    STORAGE_BARRIER = auto()
    WORKGROUP_UNIFORM_LOAD = auto()
    SHUFFLE_UP = auto()

"""vyre runs Python kernels, programs and library ops on any GPU, with the same bits on all.

Each name is imported when it is first used.
"""

from builtins import bool, bytes  # noqa: UP029 - so that vyre.bytes reads like vyre.u32
from importlib import import_module
from time import time_ns
from typing import TYPE_CHECKING

from vyre import ops

if TYPE_CHECKING:
    from vyre import random as random  # not in `__all__`, where it would hide Python's `random`
    from vyre.annotations import (
        Const,
        In,
        InOut,
        Out,
        bf16,
        f16,
        f32,
        f64,
        i8,
        i16,
        i32,
        i64,
        u8,
        u16,
        u32,
        u64,
        vec2u32,
        vec4u32,
    )
    from vyre.api import list_devices, optimize, run, run_plan, to_device, to_wgsl
    from vyre.array import DeviceArray
    from vyre.array_api.creation import asarray, empty, full, zeros
    from vyre.array_interop import from_dlpack
    from vyre.backends.wgpu.adapters import adapters
    from vyre.frontend.builtins import (
        abs_diff,
        acos,
        acosh,
        asin,
        asinh,
        atan,
        atan2,
        atanh,
        atomic_add,
        atomic_and,
        atomic_compare_exchange,
        atomic_exchange,
        atomic_load,
        atomic_max,
        atomic_min,
        atomic_or,
        atomic_xor,
        barrier,
        bitcast,
        cbrt,
        ceil,
        clz,
        copysign,
        cos,
        cosh,
        ctz,
        erf,
        erfc,
        exp,
        exp2,
        expm1,
        floor,
        fma,
        frexp,
        hypot,
        invocation_id,
        is_finite,
        is_inf,
        is_nan,
        ldexp,
        load_run,
        local_id,
        log,
        log1p,
        log2,
        log10,
        mul_hi,
        nextafter,
        num_workgroups,
        popcount,
        pow,
        private,
        reverse_bits,
        round,
        select,
        shared,
        sign,
        sin,
        sinh,
        sqrt,
        store_run,
        tan,
        tanh,
        trap,
        trunc,
        unroll,
        workgroup_broadcast,
        workgroup_id,
        workgroup_rank,
        workgroup_reduce,
        workgroup_scan,
        workgroup_size,
    )
    from vyre.frontend.elementwise import elementwise
    from vyre.frontend.function import function
    from vyre.frontend.kernel import Kernel, kernel
    from vyre.frontend.source import KernelError
    from vyre.fusion.jit import jit
    from vyre.ragged import Ragged
    from vyre.runtime.backend import synchronize
    from vyre.runtime.profiling import profile
    from vyre.search import scan
    from vyre.vectors import (
        Matrix,
        Vector,
        cross,
        determinant,
        dot,
        inverse,
        length,
        mat22,
        mat33,
        mat44,
        normalize,
        transpose,
        vec2,
        vec3,
        vec4,
    )
    from vyre_spec import TrapError, VyreError

import_module("ml_dtypes")  # registers bfloat16 with NumPy, also if `import` statements are lazy

__version__ = "0.2.0"

_IMPORT_TIME_NS = time_ns()
"""The disk cache is not used if a source file has changed since then."""

__all__ = [
    "Const",
    "DeviceArray",
    "In",
    "InOut",
    "Kernel",
    "KernelError",
    "Matrix",
    "Out",
    "Ragged",
    "TrapError",
    "Vector",
    "VyreError",
    "abs_diff",
    "acos",
    "acosh",
    "adapters",
    "asarray",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "atomic_add",
    "atomic_and",
    "atomic_compare_exchange",
    "atomic_exchange",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_xor",
    "barrier",
    "bf16",
    "bitcast",
    "bool",
    "bytes",
    "cbrt",
    "ceil",
    "clz",
    "copysign",
    "cos",
    "cosh",
    "cross",
    "ctz",
    "determinant",
    "dot",
    "elementwise",
    "empty",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "f16",
    "f32",
    "f64",
    "floor",
    "fma",
    "frexp",
    "from_dlpack",
    "full",
    "function",
    "hypot",
    "i8",
    "i16",
    "i32",
    "i64",
    "inverse",
    "invocation_id",
    "is_finite",
    "is_inf",
    "is_nan",
    "jit",
    "kernel",
    "ldexp",
    "length",
    "list_devices",
    "load_run",
    "local_id",
    "log",
    "log1p",
    "log2",
    "log10",
    "mat22",
    "mat33",
    "mat44",
    "mul_hi",
    "nextafter",
    "normalize",
    "num_workgroups",
    "ops",
    "optimize",
    "popcount",
    "pow",
    "private",
    "profile",
    "reverse_bits",
    "round",
    "run",
    "run_plan",
    "scan",
    "select",
    "shared",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "store_run",
    "synchronize",
    "tan",
    "tanh",
    "to_device",
    "to_wgsl",
    "transpose",
    "trap",
    "trunc",
    "u8",
    "u16",
    "u32",
    "u64",
    "unroll",
    "vec2",
    "vec2u32",
    "vec3",
    "vec4",
    "vec4u32",
    "workgroup_broadcast",
    "workgroup_id",
    "workgroup_rank",
    "workgroup_reduce",
    "workgroup_scan",
    "workgroup_size",
    "zeros",
]

_DEFINING_MODULES = (
    "vyre_spec",
    "vyre.annotations",
    "vyre.vectors",
    "vyre.ragged",
    "vyre.api",
    "vyre.runtime.backend",
    "vyre.runtime.profiling",
    "vyre.frontend.builtins",
    "vyre.frontend.source",
    "vyre.frontend.kernel",
    "vyre.frontend.function",
    "vyre.frontend.elementwise",
    "vyre.array_api.creation",
    "vyre.fusion.jit",
    "vyre.array_interop",
    "vyre.backends.wgpu.adapters",
    "vyre.search",
)
"""Searched in order for a public name, so the modules that most programs need come first."""

if not TYPE_CHECKING:  # otherwise a misspelled name would type-check

    def __getattr__(name: str) -> object:
        if name in __all__ or name == "random":
            from vyre_spec.signals import preserve_interrupts  # `import vyre` loads no spec

            with preserve_interrupts():
                if name == "random":
                    return import_module("vyre.random")
                for module in map(import_module, _DEFINING_MODULES):
                    if name in vars(module):
                        return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'vyre' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "random"})

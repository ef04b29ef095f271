"""The options that describe a WebGPU device and its driver to the compiler."""

from dataclasses import dataclass

from vyre.compiler.target import Target


@dataclass(frozen=True, kw_only=True)
class WgslTarget(Target):
    """What a driver can be trusted with. The defaults hold for any WebGPU implementation."""

    loop_cap: bool = False
    """The driver may end a loop early without reporting an error."""
    drops_dispatches: bool = False
    """The driver can skip or abort a dispatch without an error, so workgroups are counted."""
    uniform_buffers: bool = True
    """Uniform buffers work. If not, they are bound as read-only storage."""
    misfolds_negation: bool = True
    """The driver miscompiles a negation that it folds into a funnel shift or a signed minimum."""
    subgroup_size: int = 0
    """Each aligned range of this many invocations forms one subgroup, in lane order. 0: unknown."""
    int64: bool = False
    """The shader may use 64-bit integers."""
    native_floats: bool = True
    """f32 `+` and `*` round to nearest even, apart from subnormals."""
    keeps_subnormals: bool = False
    """f32 `+` and `*` do not flush subnormals to zero."""
    fused_fma: bool = False
    """f32 `fma` rounds once."""
    keeps_fma: bool = False
    """The driver never splits an `fma`, so one with an opaque operand needs no other barrier."""
    float64: bool = False
    """f64 `+` and `*` exist and follow IEEE 754, subnormals included."""
    converts_f16: bool = False
    """f32 to f16 rounds to nearest even and overflows to infinity. Both ways keep subnormals."""
    max_operations: int | None = None
    """The most operations that the driver can compile, with every function inlined."""
    max_dependency_depth: int | None = None
    """The longest chain of dependent operations that the driver can compile."""
    max_unshared_operations: int = 100_000
    """A longer shader takes so long to compile that `shares_fma` is worth its run time."""
    shares_fma: bool = False
    """Math functions are loops around one `fma`. The compiler sets this to shorten a shader."""
    speculate: bool = False
    """Float code may be executed twice. A compiler that checks uniformity could reject that."""


PORTABLE = WgslTarget()

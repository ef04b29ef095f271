"""Mean, variance and standard deviation, in f64."""

from typing import Any

import numpy as np

import vyre
from vyre import In, f64, u32, u64
from vyre.ops.kit.arguments import ArrayLike, Scalar, Where, parse_flat_array, parse_int, to_scalar
from vyre.ops.kit.monoids import make_sum_monoid
from vyre.ops.kit.reduction import transform_reduce
from vyre.ops.kit.states import State
from vyre.ops.stats.family import family
from vyre.plans import Array, Size, let, plan
from vyre_spec import F64


@family.op()
def mean(a: ArrayLike, *, backend: Where = None) -> Scalar:
    """Return the mean of `a`, accumulated and returned in f64. It is NaN if `a` is empty."""
    return to_scalar(_compute_mean(parse_flat_array("a", a), backend=backend))


@family.op()
def variance(a: ArrayLike, ddof: int = 0, *, backend: Where = None) -> Scalar:
    """Return the sum of squared deviations from the mean of `a` over `len(a) - ddof`, in f64."""
    return to_scalar(
        _compute_variance(parse_flat_array("a", a), parse_int("ddof", ddof), False, backend=backend)
    )


@family.op()
def std_dev(a: ArrayLike, ddof: int = 0, *, backend: Where = None) -> Scalar:
    """Return the square root of `variance(a, ddof)`."""
    return to_scalar(
        _compute_variance(parse_flat_array("a", a), parse_int("ddof", ddof), True, backend=backend)
    )


def _compute_prefix_mean(a: Array, count: Size) -> Array:
    """Return the mean of the first `count` elements of `a`."""
    return transform_reduce(
        make_sum_monoid(F64),
        count,
        (a,),
        [F64],
        lift=_to_state,
        output_op=_divide_by_count,
        extra_args=(count,),
    )[0]


@vyre.function
def _to_state(_: u32, x: Any, count: u32) -> State:
    return (x,)


@vyre.function
def _divide_by_count(total: State, count: u32) -> State:
    return (total[0] / f64(count),)


@plan
def _compute_mean(a: Array) -> Array:
    return _compute_prefix_mean(a, a.length)


@vyre.function
def _divide_by_8(x: f64) -> f64:
    """Return `x / 8` by lowering the exponent, or 0 if that would be subnormal.

    16 more softfloat multiplications would be too many for SwiftShader.
    """
    bits = vyre.bitcast(x, u64)
    exponent_delta = 3 << 52
    scaled_bits = vyre.select(((bits << 1) >> 53) > 3, bits - exponent_delta, 0)
    return f64(vyre.select(vyre.is_finite(x), vyre.bitcast(scaled_bits, f64), x))


@plan
def _compute_variance(a: Array, ddof: Size, take_sqrt: bool) -> Array:
    """Return the variance of `a`, or its square root if `take_sqrt`, by the shifted-data algorithm.

    The divisor is `len(a) - ddof`. The shift is the mean of the first sixteenth of `a`, so the
    squared deviations sum to at most 17 times the true value. Few bits cancel in the correction,
    and with deviations divided by 8 the sum overflows no sooner than the true sum would.
    """
    scale = 8 if a.element is F64 else 1

    @vyre.function
    def compute_deviations(_: u32, x: Any, center: In[f64], *counts: Any) -> State:
        value, shift = [
            _divide_by_8(operand) if scale > 1 else f64(operand) for operand in (x, center[0])
        ]
        return value - shift, (value - shift) ** 2

    @vyre.function
    def finalize_variance(
        totals: State, center: In[f64], count: u32, degrees_of_freedom: u32
    ) -> State:
        deviation_sum, square_sum = totals
        correction = deviation_sum * (
            0.0 if vyre.is_inf(square_sum) else deviation_sum / f64(count)
        )
        quotient = np.maximum(square_sum - correction, 0.0) / f64(degrees_of_freedom) * scale**2
        return (vyre.sqrt(quotient) if take_sqrt else quotient,)

    extra_args = _compute_prefix_mean(a, let(a.length.div_ceil(16))), a.length, a.length - ddof
    return transform_reduce(
        make_sum_monoid(F64, 2),
        a.length,
        (a,),
        [F64],
        lift=compute_deviations,
        output_op=finalize_variance,
        extra_args=extra_args,
    )[0]

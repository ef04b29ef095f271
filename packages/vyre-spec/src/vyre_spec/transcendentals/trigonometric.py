"""`sin`, `cos` and `tan`. Each writes |x| as `k pi/2 + r`, with |r| up to about pi/4."""

from itertools import pairwise

from vyre_spec.builder import Value
from vyre_spec.transcendentals.coefficients import (
    COS,
    HALF_PI,
    SIN,
    TWO_OVER_PI,
    TWO_OVER_PI_BITS,
    TWO_OVER_PI_FIXED_POINT,
)
from vyre_spec.transcendentals.double_word import (
    DoubleWord,
    evaluate_odd_series,
    evaluate_polynomial,
    fast_two_sum,
    fma,
    round_product,
    select,
    two_sum,
)
from vyre_spec.transcendentals.fields import (
    SIGNED_WORD_TYPES,
    WORD_TYPES,
    flip_sign,
    get_exponent,
    get_precision,
    get_sign_bit,
    keep_if_tiny,
    to_bits,
)
from vyre_spec.types import FORMATS, U32, Type

_WINDOW_WORDS = 3


def _select_window(exponent: Value, type_: Type) -> list[Value]:
    """Return the words of 2/pi, most significant first, that matter for the u32 `exponent`.

    Earlier bits add whole turns. A function has no tables, so a barrel shifter selects them.
    """
    width = type_.bits
    index_count = (FORMATS[type_].bias + 1) // width
    first_shift = TWO_OVER_PI_BITS + get_precision(type_) + 1 - width
    words = [
        exponent.code.lit(
            (TWO_OVER_PI_FIXED_POINT >> (first_shift - index * width)) % (1 << width),
            WORD_TYPES[type_],
        )
        for index in range(index_count + _WINDOW_WORDS)
    ]
    while index_count := index_count // 2:
        is_shifted = (exponent & (index_count * width)) != 0
        words = list(map(is_shifted.select, words[index_count:], words))
    # Shift counts are modulo the width, so `~exponent` is the width less one, less `exponent`.
    return [(high << exponent) | ((low >> 1) >> ~exponent) for high, low in pairwise(words)]


def _reduce_in_fixed_point(x: Value) -> tuple[DoubleWord, Value]:
    """Return `r` and `k` modulo 4 for any `x` of 1 or more (Payne and Hanek)."""
    fmt = FORMATS[x.type]
    width = x.type.bits
    significand = (to_bits(x) & (fmt.smallest_normal - 1)) | fmt.smallest_normal
    first, second, third = _select_window(get_exponent(x).cast(U32), x.type)
    partial = significand * second
    low = partial + significand.mul_hi(third)
    high = significand * first + significand.mul_hi(second) + (low < partial).cast(low.type)
    quadrant = ((high + (1 << (width - 3))) >> (width - 2)).cast(U32)

    # The signed fraction, all but the top two bits, converts exactly in three chunks.
    signed_type = SIGNED_WORD_TYPES[x.type]
    chunk_bits = (2 * width - 1) // 3
    low_bits = 2 * width - 2 - 2 * chunk_bits
    top = (high << 2).bitcast(signed_type) >> (width - chunk_bits)
    middle = ((high << (width - low_bits)) | (low >> low_bits)) & ((1 << chunk_bits) - 1)
    bottom = low & ((1 << low_bits) - 1)
    chunks = [
        chunk.cast(signed_type).cast(x.type) * 2.0**-weight
        for chunk, weight in ((top, chunk_bits), (middle, 2 * chunk_bits), (bottom, 2 * width - 2))
    ]
    nan_if_infinite = x * 0
    fraction = two_sum(chunks[0] + nan_if_infinite, chunks[1]) + chunks[2]
    r = fraction * DoubleWord.from_constant(HALF_PI, x)
    return fast_two_sum(r.high, r.low), quadrant


def _reduce_angle(x: Value) -> tuple[DoubleWord, Value]:
    """Return `r` and a u32 that is `k` modulo 4, for an `x` that is not negative.

    Two words of pi/2 suffice (Cody and Waite) unless almost all bits of `x` cancel. That one test
    also catches huge arguments, infinity and NaN.
    """
    b = x.code
    half_pi_high, half_pi_low = HALF_PI[x.type]
    k, integer_k = round_product(x, TWO_OVER_PI[x.type][0])
    partial = fma(k, -half_pi_high, x)
    high = b.var(fma(k, -half_pi_low, partial))
    low = b.var(fma(k, -half_pi_low, partial - high))
    quadrant = b.var(integer_k.cast(U32))
    with b.if_(~(abs(high) * 2.0 ** (get_precision(x.type) - 4) >= x)):
        r, exact_quadrant = _reduce_in_fixed_point(x)
        high.set(r.high)
        low.set(r.low)
        quadrant.set(exact_quadrant)
    return DoubleWord(high.get(), low.get()), quadrant.get()


def _expand_cosine(r: DoubleWord, square: Value) -> tuple[Value, Value]:
    """Return `1 - r^2 / 2`, rounded, and the rest of `cos(r)`. `square` is `r.high^2`."""
    minus_half = r.high * -0.5
    head = fma(minus_half, r.high, 1)
    errors = fma(-r.high, r.low, fma(minus_half, r.high, 1 - head))
    return head, fma(square * square, evaluate_polynomial(COS, square), errors)


def _move_to_sign_bit(quadrant: Value, bit: int, type_: Type) -> Value:
    return (quadrant.cast(WORD_TYPES[type_]) << (type_.bits - 1 - bit)) & FORMATS[type_].sign


def _evaluate_sine(r: DoubleWord, quadrant: Value) -> Value:
    """Return `sin(quadrant * pi/2 + r)`."""
    square = r.high * r.high
    head, tail = _expand_cosine(r, square)
    sine = r.high + fma(square * r.high, evaluate_polynomial(SIN, square), r.low * head)
    result = ((quadrant & 1) == 0).select(sine, head + tail)
    return flip_sign(result, _move_to_sign_bit(quadrant, 1, result.type))


def sin(x: Value) -> Value:
    return flip_sign(_evaluate_sine(*_reduce_angle(abs(x))), get_sign_bit(x))


def cos(x: Value) -> Value:
    r, quadrant = _reduce_angle(abs(x))
    return _evaluate_sine(r, quadrant + 1)


def tan(x: Value) -> Value:
    r, quadrant = _reduce_angle(abs(x))
    sine = evaluate_odd_series(SIN, r)
    cosine = fast_two_sum(*_expand_cosine(r, r.high * r.high))
    is_even = (quadrant & 1) == 0
    ratio = (select(is_even, sine, cosine) / select(is_even, cosine, sine)).round()
    sign_bit = _move_to_sign_bit(quadrant, 0, x.type) ^ get_sign_bit(x)
    return keep_if_tiny(x, flip_sign(ratio, sign_bit))

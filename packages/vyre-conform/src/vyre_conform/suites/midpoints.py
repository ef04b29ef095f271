"""Operands on which a cast to a float type gives another result if it rounds twice."""

from itertools import product

from vyre_spec.literals import encode
from vyre_spec.types import FLOATS, FORMATS, INTEGERS, SIGNED, Type, get_integer_range


def list_midpoint_bits(source: Type) -> list[int]:
    """Return the bit patterns of `source` at and next to midpoints of each narrower float format.

    A neighbor of a midpoint rounds to it in any intermediate format, so rounding twice is wrong.
    """
    bits = []
    for target in FLOATS:
        float_format = FORMATS[target]
        precision = float_format.fraction_bits + 1
        significands = (1 << precision) + 1, (1 << precision) + 3, (2 << precision) - 1
        if source in FLOATS and source.bits > target.bits:
            subnormal_exponent = 1 - float_format.bias - precision
            numbers = [significand * 2.0**-precision for significand in significands]
            numbers += [significands[-1] * 2.0 ** (float_format.bias - precision)]
            numbers += [odd * 2.0**subnormal_exponent for odd in (1, 3, 5)]
            midpoints = [encode(source, sign * number) for number in numbers for sign in (1, -1)]
        elif source in INTEGERS:
            width = get_integer_range(source)[-1].bit_length()
            shifts = [top - precision - 1 for top in (15, 26, 31, 32, 55, 63, 64) if top <= width]
            midpoints = [
                sign * (significand << shift)
                for significand, shift in product(significands[:2], shifts)
                for sign in ((1, -1) if source in SIGNED else (1,))
                if shift > 0
            ]
        else:
            continue
        bits += [(bit + step) % (1 << source.bits) for bit in midpoints for step in (-1, 0, 1)]
    return bits

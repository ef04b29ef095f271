"""Edge values, and random values that also exercise rare code paths."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from vyre_conform.reference.floats import round_to_type, to_f64
from vyre_conform.reference.values import Values, from_bits, get_type, to_bits
from vyre_spec.literals import encode
from vyre_spec.types import BOOL, BYTES, FORMATS, SIGNED, U32, UNSIGNED, VECTORS, FloatFormat, Type


@cache
def get_edge_patterns(type_: Type) -> tuple[int, ...]:
    """Return the bit patterns of the edge values of one lane of `type_`."""
    if type_ is BOOL:
        return 0, 1
    if type_ is BYTES:
        return 0, 1, 0x7F, 0x80, 0xFF
    if type_ in FORMATS:
        magnitudes = _get_float_magnitudes(type_, FORMATS[type_])
        return tuple(
            magnitude | sign for magnitude in magnitudes for sign in (0, FORMATS[type_].sign)
        )
    width = type_.bits // type_.lanes
    modulus = 1 << width
    half = 1 << (width // 2)
    small_values = (0, 1, 2, 3, width - 1, width, width + 1, half - 1, half, half // 2)
    return (
        *small_values,
        modulus // 2 - 1,
        modulus // 2,
        modulus // 2 + 1,
        modulus - 7,
        modulus - 2,
        modulus - 1,
    )


def _get_float_magnitudes(type_: Type, float_format: FloatFormat) -> list[int]:
    normal = float_format.smallest_normal
    one = float_format.one
    fraction_bits = float_format.fraction_bits
    # Ties for rounding to a whole number, to each narrower format, and in a sum with one.
    numbers = [
        0.5,
        1.5,
        2.5,
        3.0,
        2.0**fraction_bits - 0.5,
        2.0 ** (fraction_bits + 1),
        2.0 ** -(fraction_bits + 1),
    ]
    numbers += [
        1 + k * 2.0 ** -(other.fraction_bits + 1) for other in FORMATS.values() for k in (1, 3)
    ]
    numbers += [65520.0, 2.0**-25, 2.0**-150, 3.141592653589793]
    limits = [encode(type_, 2**power) for power in (31, 32, 63, 64)]
    patterns = [
        *(0, 1, 3, normal - 1, normal, normal + 1, one - normal - 1, one - 1, one, one + 1),
        *(encode(type_, number) for number in numbers),
        *(limit + step for limit in limits for step in (-1, 0)),
        *(
            float_format.infinity - 1,
            float_format.infinity,
            float_format.infinity + 1,
            float_format.nan,
            float_format.sign - 1,
        ),
    ]
    return list(dict.fromkeys(patterns))


def get_edge_values(type_: Type) -> Values:
    """Return each edge value of `type_` once.

    For a vector, each appears once in all lanes and once mixed with other edge values.
    """
    values = from_bits(type_, get_edge_patterns(type_))
    if type_ not in VECTORS:
        return values
    mixed = np.stack([np.roll(values, 5 * lane) for lane in range(type_.lanes)], axis=1)
    return np.concatenate([np.repeat(values[:, None], type_.lanes, axis=1), mixed])


def generate_random_values(type_: Type, count: int, rng: np.random.Generator) -> Values:
    """Return `count` random values of `type_`, drawn from `rng`.

    They mix uniform bits, small numbers, numbers with few significant bits, numbers of moderate
    magnitude, and edge values with their neighbors.
    """
    if type_ in VECTORS:
        return generate_random_values(U32, count * type_.lanes, rng).reshape(count, type_.lanes)
    if type_ is BOOL:
        return rng.integers(2, size=count).astype(np.bool_)
    width = 8 * type_.stride
    bits_dtype = np.dtype(f"u{type_.stride}")
    random_bits = rng.integers(1 << width, size=count, dtype=bits_dtype)
    shifts = rng.integers(width, size=count, dtype=bits_dtype)
    near_edge = rng.choice(np.array(get_edge_patterns(type_), bits_dtype), count)
    near_edge += rng.choice([0, 0, 0, 0, 1, -1], count).astype(bits_dtype)
    if type_ in FORMATS:
        float_format = FORMATS[type_]
        with np.errstate(over="ignore"):
            scaled = np.ldexp(rng.normal(size=count), rng.integers(-6, 7, count))
            ordinary = to_bits(round_to_type(scaled, type_))
        dropped_bits = shifts % float_format.fraction_bits
        tiny = random_bits & (
            float_format.sign | ((32 * float_format.smallest_normal - 1) & (float_format.sign - 1))
        )
        distributions = [
            random_bits,
            ordinary,
            ordinary,
            (ordinary >> dropped_bits) << dropped_bits,
            tiny,
            near_edge,
        ]
    else:
        distributions = [
            random_bits,
            random_bits,
            random_bits >> shifts,
            -(random_bits >> shifts),
            shifts,
            near_edge,
        ]
    return from_bits(type_, np.choose(rng.integers(len(distributions), size=count), distributions))


def generate_operand_columns(
    types: Sequence[Type], samples: int, rng: np.random.Generator
) -> list[Values]:
    """Return a column for each of `types`: all edge combinations, then `samples` rows from `rng`.

    A single 16-bit operand takes all 65,536 values instead.
    """
    if len(types) == 1 and types[0].size_bytes == 2:
        return [from_bits(types[0], np.arange(1 << 16))]
    return list(
        map(
            np.concatenate,
            zip(get_edge_rows(types), generate_random_rows(types, samples, rng), strict=True),
        )
    )


def generate_random_rows(
    types: Sequence[Type], samples: int, rng: np.random.Generator
) -> list[Values]:
    columns = [generate_random_values(type_, samples, rng) for type_ in types]
    for column in columns[1:]:
        # Equal and nearly equal operands, which cancel, tie and divide exactly.
        if get_type(column) is get_type(columns[0]) and column.dtype != np.bool_:
            first_bits = to_bits(columns[0][::8])
            to_bits(column)[::8] = first_bits + rng.integers(-2, 3, first_bits.shape).astype(
                first_bits.dtype
            )
    return columns


def get_edge_rows(types: Sequence[Type]) -> list[Values]:
    return cartesian_product(list(map(get_edge_values, types)))


def sample_edge_rows(types: Sequence[Type], rng: np.random.Generator) -> list[Values]:
    """Return every combination of edge values of `types`, or a sample if more than 65,536 exist.

    `rng` draws the sample, which has 65,536 rows.
    """
    get_edge_patterns = list(map(get_edge_values, types))
    if math.prod(map(len, get_edge_patterns)) <= (1 << 16):
        return cartesian_product(get_edge_patterns)
    return [column[rng.integers(len(column), size=1 << 16)] for column in get_edge_patterns]


def cartesian_product(factors: Sequence[Values], rows: Values | None = None) -> list[Values]:
    """Return the Cartesian product of `factors` as columns, or only the rows at indices `rows`."""
    lengths = list(map(len, factors))
    indices = np.unravel_index(np.arange(math.prod(lengths)) if rows is None else rows, lengths)
    return [factor[index] for factor, index in zip(factors, indices, strict=True)]


@cache
def get_eight_bit_values(type_: Type) -> Values:
    """Return the 256 8-bit values as `type_`, sign-extended if it is signed. Floats are E5M2."""
    numbers = np.arange(256, dtype=np.uint8)
    if type_ in FORMATS:
        with np.errstate(invalid="ignore"):  # some are signalling NaNs
            return round_to_type(to_f64((numbers.astype(np.uint16) << 8).view(np.float16)), type_)
    if type_ in VECTORS:
        lanes = [numbers * (2 * lane + 1) for lane in range(type_.lanes)]
        return np.stack(lanes, axis=1).astype(np.uint32)
    return (numbers.view(np.int8) if type_ in SIGNED else numbers).astype(type_.dtype)


def generate_midpoints(type_: Type, count: int, rng: np.random.Generator) -> Values:
    """Return `count` values of the number type `type_` at or next to rounding midpoints.

    Each lies halfway between two neighbors in a narrower float format, or one unit in the last
    place from there. A conversion that rounds twice, through a wider format, gets those wrong.
    `rng` chooses them.
    """
    precision = FORMATS[type_].fraction_bits + 1 if type_ in FORMATS else type_.bits - 1
    narrower = [f.fraction_bits + 1 for f in FORMATS.values() if f.fraction_bits + 1 < precision]
    kept_bits = rng.choice(narrower or [2], count)
    lowest = 1 << (kept_bits - 1)
    midpoints = 2 * rng.integers(lowest, 2 * lowest) + 1
    signs = rng.choice([1, -1], count) if type_ not in UNSIGNED else 1
    if type_ in FORMATS:
        scaled = np.ldexp(signs * midpoints, rng.integers(-16, 15, count) - kept_bits)
        bits = to_bits(round_to_type(scaled, type_))
    else:
        # Most are large, since only those are inexact in the wider formats too.
        shifts = np.maximum(precision - kept_bits - rng.geometric(0.15, count), 0)
        shifted = signs * (midpoints << shifts)
        bits = shifted.astype(f"u{type_.stride}")
    return from_bits(type_, bits + rng.integers(-1, 2, count).astype(bits.dtype))

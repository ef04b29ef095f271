"""A translated function returns the same results as the function does in CPython."""

import math
from collections import namedtuple

import numpy as np
import pytest

import vyre

PAIRS = [(a, b) for a in range(-9, 14) for b in range(-4, 8)]
PRIMES = [2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31]
GRID = ((1, 2, 3), (4, 5, 6))
Point = namedtuple("Point", "x y")
ORIGIN = Point(3, 4)
FUNCTIONS = []


def register_case(function):
    FUNCTIONS.append(function)
    return function


@register_case
def apply_floor_division(a, b):
    return (a // b, a % b, *divmod(-a, b)) if b else (0, 0, 0, 0)


@register_case
def apply_shifts_and_powers(a, b):
    count = abs(b) * 9
    return a >> count, (1 << count) & 0xFF, a**3, a**0, -a, +a, ~a


@register_case
def evaluate_short_circuits(a, b):
    return a and b, a or b or 7, b != 0 and a // b > 1, not (a > 0 or b), 1 if a else 2 if b else 3


@register_case
def evaluate_comparisons(a, b):
    return (
        -2 < a <= b < 5 != a,
        a in (1, 3, b),
        a not in PRIMES,
        (a, b) == (2, 2),
        (a > b) + (a > 0),
    )


@register_case
def select_by_branches(a, b):
    if a < -5:
        kind, pair = 0, (a, b)
    elif a < 0:
        kind, pair = 1, (b, a)
    elif a == 0:
        return 9, 9, 9
    elif a == 1:
        kind, pair = b, (0, 1)
    elif a == 2:
        kind, pair = 4, (1, 1)
    elif b > 2:
        if a > 9:
            return b, b, b
        kind, pair = 5, (a, 2)
    else:
        kind, pair = -6, (3, b)
    return kind, *pair


@register_case
def iterate_ranges(a, b):
    total = count = 0
    for k in range(a, b):
        total += k
    for k in range(a, -3, -2):
        total = total * 2 + k
    for k in reversed(range(b)):
        total += k * k * (k - 2)
    for k in range(-7, a, b or 1):
        count += k
    for k in range(5, -6, -5):
        count = count * 3 + k * a
    return total, count


@register_case
def exit_loops_early(a, b):
    seen, last = 0, -1
    for row in range(6):
        if row == b:
            continue
        for last in range(row):
            seen += 1
            if last * row == a:
                return seen, last
            if last > 2:
                break
        if row + b > a + 6:
            break
    return -seen, last


@register_case
def run_while_loops(a, b):
    a, b, steps = abs(a), abs(b), 0
    while b:
        a, b = b, a % b
        steps += 1
    countdown = 3
    while countdown >= 0:
        countdown -= 1
    while True:
        steps += 10
        if steps > a * 4:
            return a, steps, countdown


@register_case
def unroll_tuple_loops(a, b):
    total = 0
    for index, (left, right) in enumerate(zip((a, b, 2), GRID[1], strict=True)):
        if index == 1:
            continue
        total += left * right
    for limit in (2, 5, b, 11):
        if a < limit:
            return total + limit
    return sum(k * a for k in range(4) if k != 2) + max([a, b, 3]) + min(a, b)


@register_case
def index_tables_and_tuples(a, b):
    first, *rest = a, b, a + b, 4
    return (
        PRIMES[a % 11],
        GRID[a % 2][b % 3],
        rest[a % 3],
        rest[-1] + first + ORIGIN.y,
        b"abc"[b % 3],
    )


@register_case
def call_nested_functions(a, b):
    def apply_repeatedly(function, x, times=2):
        for _ in range(times):
            x = function(x)
        return x

    return (
        apply_repeatedly(lambda x: x * 2 + b, a),
        apply_repeatedly(abs, a, times=1),
        any(x > 5 for x in (a, b)),
    )


@register_case
def rebind_variable_types(a, b):
    t = a > 0
    total = t + 1
    for k in range(3):
        t = k * b
        total += t
    if a > b:
        t = 0.5
        total += int(t * 4)
    return total


@register_case
def convert_through_floats(a, b):
    x, mean = float(a) / 4, 0
    for k in range(1, 5):
        mean += k / 8
    return (
        int(x),
        math.floor(x),
        round(x),
        int(math.sqrt(abs(x)) * 8),
        int(mean * float(b) * 4),
        bool(x),
    )


@register_case
def shadow_names_in_comprehensions(a, b):
    j = a

    def scale_by_j(x):
        return x * j

    multipliers = [lambda x: x * c for c in (2, 3)]  # noqa: B023
    return sum([scale_by_j(j + b) for j in range(3)]), multipliers[1](a)


@register_case
def exit_tuple_loops_early(a, b):
    total = 0
    for dx, dy in ((0, 1), (1, 0), (-1, 0), (2, 2)):
        if a + dx == b:
            continue
        if dy > a > 0:
            break
        total += dx + 3 * dy
    for k in range(4):
        if k == b:
            break
    return total, k, a in {1, 2}, 2 ** abs(b), int(float(a) ** 2.0)


@register_case
def reduce_run_time_ranges(a, b):
    return (
        sum(k * a for k in range(b)),
        max(k * k % 7 for k in range(a, 15)),
        any(k > 3 for k in range(b)),
    )


@pytest.mark.parametrize("function", FUNCTIONS)
def test_integer_functions_match_cpython(function, backend):
    actual = vyre.elementwise(function)(*np.array(PAIRS, np.int32).T, backend=backend)
    expected = [function(a, b) for a, b in PAIRS]
    assert np.array(actual).T.tolist() == np.array(expected).tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_floor_division_matches_numpy(dtype):
    values = [0.0, -0.0, 0.1, -0.3, 1.0, -1.0, 5.5, -7.25, 700.5, np.inf, -np.inf, np.nan]
    values.append(np.finfo(dtype).max / 3)
    x, y = (grid.astype(dtype) for grid in np.meshgrid(values, values))
    with np.errstate(all="ignore"):
        expected_pair = x // y, x % y
    for actual, expected in zip(
        vyre.elementwise(lambda a, b: divmod(a, b))(x, y), expected_pair, strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert np.array_equal(
            np.signbit(actual) | np.isnan(actual), np.signbit(expected) | np.isnan(actual)
        )


def test_python_floats_keep_f64_precision():
    def mix_constants(x):
        total = 0.0
        for k in range(4):
            total += k * 0.1 + (0.3, 0.7)[k % 2]
        return x * (0.1 if x > 0 else 0.2) + total

    x = np.array([1 / 3, -2 / 7])
    assert vyre.elementwise(mix_constants)(x).tolist() == [
        mix_constants(value) for value in x.tolist()
    ]


def test_variable_type_is_inferred_from_later_assignment():
    @vyre.elementwise
    def hash_fnv1a(word):
        state = previous = 0x811C9DC5
        for shift in range(0, 32, 8):
            previous = state
            state = (state ^ (word >> shift) & 0xFF) * 0x01000193
        return state, previous

    state, previous = hash_fnv1a(np.frombuffer(b"abcd", np.uint32))
    assert (state.dtype, previous.dtype) == (np.uint32, np.uint32)
    assert (state[0], previous[0]) == (0xCE3479BD, 0x1A47E90B)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_negative_counter_compares_exactly_with_unsigned_value(dtype):
    @vyre.elementwise
    def count_below(x):
        below = above = 0
        for k in range(-3, 4):
            below += k < x
            above += x <= k
        return below, above

    below, above = count_below(np.array([0, 2, np.iinfo(dtype).max], dtype))
    assert (below.tolist(), above.tolist()) == ([3, 5, 7], [4, 2, 0])


def test_descending_range_from_unsigned_length():
    @vyre.elementwise
    def concatenate_digits(n: vyre.u32) -> vyre.u32:
        total = 0
        for k in range(n - 1, -1, -1):
            total = total * 10 + k
        return total

    assert concatenate_digits([1, 4]).tolist() == [0, 3210]


def mix_with_unsigned(x, n):
    """Combine Python integers with the u32s `x` and `n`, where wrapping would change the result."""
    total, best = 0, -1
    for k in range(-3, 3):
        total = total * 7 + (k - 1) % int(n) + k // int(n) + int(max(k, x)) + min(k, n) + (k < x)
    for row in range(3):
        for column in range(n):
            if row * column == x:
                best = column
    for k in range(-total % 3 - 2, n):
        total += k < 0
    return total, best, abs(int(x) - int(n)), max(min(int(-1.5 * float(x)), n), 0), x + n - 1


def exceed_32_bits(x, n):
    squares = bits = 0
    for k in range(50_000, 50_003):
        squares += k * k
    for k in range(63):
        bits += (1 << k) & 2**40 + 2**33 + 1 != 0
    for k in range(int(float(x) * 1.5)):
        squares += k << 40
    return squares, bits, 1 << int(n) + 40


@pytest.mark.parametrize("function", [mix_with_unsigned, exceed_32_bits])
def test_python_integers_do_not_wrap(function, backend):
    pairs = [(x, n) for x in range(6) for n in range(1, 6)]
    actual = vyre.elementwise(function)(*np.array(pairs, np.uint32).T, backend=backend)
    assert np.array(actual, object).T.tolist() == [list(function(*pair)) for pair in pairs]


def test_elementwise_python_scalars_stay_python_numbers():
    ones = np.ones(1, np.uint32)
    assert vyre.elementwise(lambda x, a, b: x + abs(a - b))(ones, 1, 3).tolist() == [3]
    assert vyre.elementwise(lambda result, a: min(result, a))(ones, 2**32).tolist() == [1]
    scale_by_j = vyre.elementwise(lambda x, a, b: x * (a - b))(np.float32([1]), 1.00000001, 1.0)
    np.testing.assert_array_equal(scale_by_j, np.float32([1.00000001 - 1.0]), strict=True)
    square = vyre.elementwise(lambda h: vyre.f32(float(h) * float(h)))
    assert square(np.float16([300])).tolist() == [90000]


def test_free_variables_are_bound_late(backend):
    def read_scale(count):
        scale = 1
        terms = (k * scale for k in range(count))
        from_comprehension = [lambda: scale for _ in range(2)]
        from_closure = (lambda: lambda: scale)()
        if count > 2:
            scale = 5
            return sum(terms), from_comprehension[1](), from_closure()
        return 0, 0, 0

    actual = vyre.elementwise(read_scale)(np.int32([2, 3]), backend=backend)
    assert [tuple(row) for row in np.array(actual).T] == [read_scale(2), read_scale(3)]

"""Checks unrolling, peeling, loop-invariant code motion and induction variables."""

from collections.abc import Iterator
from typing import Any

from vyre_conform.suites.directed.family import (
    Family,
    create_jobs,
    nest_source,
    split_patterns,
)
from vyre_conform.suites.job import Job, Settings
from vyre_spec.types import F16, F32, I32, U64

_TRIP_COUNTS = *range(18), 23, 31, 32, 33, 63, 64, 65, 100, 129, 257
_BOUNDS = {
    "3 iterations": "3",
    "8 iterations": "8",
    "11 iterations from 3": "3, 14",
    "37 iterations": "37",
    "a uniform trip count": "g",
    "a divergent trip count": "x % 41",
    "a divergent start": "n, 21",
}
"""The arguments of `range`. With `_MANY_WORKGROUPS`, `g` takes each value up to 40."""
_MANY_WORKGROUPS: dict[str, Any] = {"workgroup_size": (5, 1, 1), "workgroups": (41, 1, 1)}
_BODIES = split_patterns("""
    # no jump
    v = v * 3 + s
    # break
    v = v * 3 + s
    if s == exit_index: break
    v ^= 5
    # continue
    v = v * 3 + s
    if (s + x) % 3 == 0: continue
    v ^= 5
    # break and continue first
    if s == exit_index: break
    if s & 1 == 1: continue
    v = v * 3 + s
""")
_RETURNING_BODY = "M[i] = M[i] * 3 + s\nif s == exit_index: return"
_LONG_LOOPS = split_patterns("""
    # 1,027 iterations
    v = a
    for s in range(1027): v = v * 3 + s
    v
    # about 260 uniform iterations
    v = a
    for s in range(255 + g): v = v * 3 + s
    v
    # about 260 divergent iterations
    v = a
    for s in range(j, 253 + n): v = v * 3 + s
    v
    # a break after about 260 iterations
    v = a
    for s in range(2 ** 32 - 1):
        if s == 253 + n: break
        v += s
    v
""")

_CONTROL_PATTERNS = split_patterns("""
    # literal bounds in reverse
    for s in range(5, 2): s
    a
    # literal bounds at the maximum
    for s in range(2 ** 32 - 6, 2 ** 32 - 1): s
    # literal bounds across 2^31
    for s in range(2 ** 31 - 2, 2 ** 31 + 3): s
    # a stop that wraps
    for s in range(-n, -n + 9): s
    # a stop below the start
    for s in range(n, m): s
    # one iteration with a break
    for s in range(2):
        for r in range(1):
            if p: break
            r + a
        s
    # one iteration with a continue
    for s in range(2):
        for r in range(1):
            if p: continue
            r + a
        s
    # an unconditional break
    for s in range(m): s + a; break
    # an unconditional continue
    for s in range(m): s + a; continue
    # a break at a literal index
    for s in range(9):
        s + a
        if s == 5: break
    # a continue in the first and last iterations
    for s in range(n):
        if s == 0 or s == n - 1: continue
        s
    # a first iteration that differs
    v = a
    for s in range(j, n):
        if s == 0: v = b
        else: v = v * 3 + s
    v
    # a break in the first iteration
    first = True
    for s in range(n):
        if first and p: break
        first = False; s
    first
    # jumps in both branches
    for s in range(n):
        s
        if s < m: continue
        else: break
    # a jump in a block
    for s in range(n):
        with block():
            if s == m: break
            if s == j: continue
        s
    # a bound that the body assigns
    stop = n; start = j
    for s in range(start, stop): stop -= 1; start += 2; s
    stop; start
    # a triangular nest
    for s in range(m):
        for r in range(s, 5): s * 8 + r
    # a rectangular nest
    v = a
    for s in range(3):
        for r in range(5): v = v * 3 + s * 8 + r
    v
    # a nest with an empty inner loop
    for s in range(m):
        for r in range(j): s * 8 + r
        s
    # jumps in the inner and outer loop
    for s in range(m):
        if s == k: continue
        for r in range(5):
            if r == j: break
            if r == s: continue
            s * 8 + r
        if s == j + 2: break
    # a nest of depth three
    v = a
    for s in range(j):
        for r in range(3):
            for u in range(r, k): v = v * 3 + s + u
    v
    # adjacent loops with one bound
    v = a; w = b
    for s in range(n): v = v * 3 + s
    for s in range(n): w = w * 5 + v
    w
    # a variable that each iteration declares
    for s in range(5):
        v = 1
        if s == j: v = a
        v
""")

_INVARIANT_PATTERNS = split_patterns("""
    # an invariant assignment
    v = a
    for s in range(m): v = b + 1
    v
    # an invariant assignment after a use
    v = a
    for s in range(m): v; v = b + 1
    # an invariant assignment in a branch
    v = a
    for s in range(4):
        if s == m: v = b + 1
        v
    # an invariant assignment after a break
    v = a
    for s in range(4):
        if p: break
        v = b * 3
    v
    # an operand that a later statement assigns
    v = a
    for s in range(m): w = v * 3 + b; w; v += 1
    # an operand that a branch assigns
    v = a
    for s in range(m):
        w = v * 3 + b; w
        if s == j: v = x
    # an operand that an inner loop assigns
    v = a
    for s in range(3):
        w = v * 3 + b; w
        for r in range(j): v += r + 1
    # an invariant initializer of a variable that is assigned
    for s in range(m): v = a + 1; v += s; v
    # an invariant of the inner loop only
    for s in range(3):
        for r in range(j): w = s * 5 + a; w + r
    # an invariant store
    for s in range(m): M[i] = fresh()
    M[i]
    # an invariant store in a branch
    for s in range(4):
        if s == m: M[i] = fresh()
    M[i]
    # a store of the counter before a break
    for s in range(n):
        M[i] = s
        if s == m: break
    M[i]
    # a load that a branch invalidates
    for s in range(m):
        M[i]
        if s == j: M[i] = fresh()
    # a load that an inner loop invalidates
    for s in range(3):
        M[i]
        for r in range(j): M[i] = x + s
    # a load that an atomic invalidates
    for s in range(m): v = M[i]; v; _ = M.atomic('add', i, 3)
    # a guarded load and division
    for s in range(m):
        if j != 0: M[i + (j - 1) * 2 ** 30] + a / j
    # an invariant condition
    v = a
    for s in range(n):
        if p: v = v * 3 + s
        else: v ^= s
        v += 1
    v
    # a condition that the loop assigns
    flag = p
    for s in range(m):
        if flag: s
        flag = s == j
    # a condition that its own branch assigns
    v = j
    for s in range(m):
        if v < 3: v += 1; s
    # a condition that its else branch assigns
    flag = p
    for s in range(m):
        if flag: s
        else: flag = s == j
    # a condition that a loop in its branch assigns
    v = k
    for s in range(m):
        if v < 4:
            for r in range(j): v += 1
    v
    # a condition whose element its branch stores
    for s in range(m):
        if M[i] & 3 != 0: M[i] += 1
    M[i]
    # a condition with an atomic
    for s in range(m):
        if M.atomic('add', i, 1) & 1 == 0: s
    # an invariant break
    for s in range(m):
        s
        if p: break
    # an effect in a loop without results
    for s in range(m): v = M.atomic('xor', i, s + 1)
    M[i]
""")

_INDUCTION_PATTERNS = split_patterns("""
    # a counter after the loop
    v = a
    for s in range(m, n): v += 3
    v
    # a last value
    v = a
    for s in range(m, n): v = s
    v
    # a counter with a break
    v = 0
    for s in range(n):
        if s == m: break
        v += 1
    v
    # a counter with a continue
    v = 0
    for s in range(n):
        if s == m: continue
        v += 1; s * 5 + a
    v
    # a conditional counter
    v = a
    for s in range(n):
        if x >> s & 1 == 1: v += 2
    v
    # a sum of the counter
    v = 0
    for s in range(a, a + n): v += s
    v
    # a sum of the counter from zero
    v = 0; w = 0
    for s in range(n): v += s; w += v + s * s
    v; w
    # a geometric sequence
    v = a; w = b
    for s in range(n * 3): v <<= 1; w >>= 1
    v; w
    # a product that wraps
    for s in range(j, n): s * 0x60000001; s * 0x60000001 < b; s * a
    # a comparison of a sum that wraps
    for s in range(n):
        if s - 3 < 5: s
    # a quotient and a remainder of the counter
    for s in range(m, n + 4): s / 3 + s % 3 * 16 + s % 4 * 256
    # a decreasing index
    for s in range(n): R[n - 2 - s]
    # an index that wraps into bounds
    for s in range(n): R[s * 2 ** 30 + j] + R[s - 3]
    # an index that leaves the bounds
    v = 0
    for s in range(n + 5): v += R[s]
    v
    # a loop over the length with an offset
    for s in range(len(R)): R[s + 1] - R[s - 1]
    # a loop over the length inclusive
    for s in range(len(R) + 1): R[s]
    # a search
    found = 99
    for s in range(11):
        if R[s] & 3 == j: found = s; break
    found
    # a swap
    v = a; w = b
    for s in range(n): u = v; v = w; w = u
    v; w
    # a rotation of three
    u = x; v = a; w = b
    for s in range(n): old = u; u = v; v = w; w = old
    u; v; w
    # a lost copy
    v = a; previous = b
    for s in range(n): previous = v; v += 1
    previous; v
    # a lost copy at a break
    v = a; previous = b
    for s in range(9):
        previous = v; v = v * 3 + 1
        if s == n: break
    previous
    # a Fibonacci recurrence
    v = 0; w = 1
    for s in range(n): u = v + w; v = w; w = u
    v
    # a constant that arrives after three iterations
    u = 1; v = 1; w = 1
    for s in range(m): u = v; v = w; w = 2
    u
    # the range of a counter
    for s in range(9): s & 7; s % 8; s < 8
    for s in range(j, k + 5): s < 7; s > 0; s - j < 4
    # a range that grows in each iteration
    v = 0
    for s in range(n): v < 4; v & 7; v += 1
""")

_ARRAY_PATTERNS = split_patterns("""
    # a map over 19 elements
    for s in range(19): M[w + s] = M[w + s] * 3 + s
    # a dependence of distance 1
    for s in range(n + 9): M[w + s + 1] = M[w + s] + 1
    # a dependence of distance 3
    for s in range(3, 24): M[w + s] += M[w + s - 3]
    # a dependence of unknown distance
    for s in range(17): M[w + s + m] ^= M[w + s + j] >> 1
    # a conditional store
    for s in range(n + 11):
        if M[w + s] & 1 == 0: M[w + s] = x + s
    # a histogram
    for s in range(18): M[w + (x >> s & 3)] += s
    # a nest that must not be interchanged
    for s in range(1, 5):
        for r in range(3): M[w + s * 4 + r] += M[w + s * 4 + r - 3] * 3
    # a loop that must not be distributed
    for s in range(1, 12): M[w + s] = M[w + s + 11] + 1; M[w + s + 12] = M[w + s] * 3
""")
"""Loops that a vectorizer would take. Each invocation owns 24 elements, from `w`."""

_REDUCTION_PATTERNS = split_patterns("""
    # a sum
    v = T(0)
    for s in range(n + 12): v += R[s + j] * a
    v
    # a sum of 19 terms
    v = a
    for s in range(19): v += T(s) * b
    v
    # a repeated addend
    v = a
    for s in range(n): v += b
    v
    # a difference and a maximum
    v = a; w = b
    for s in range(n + 5): v = R[s] - v; w = max(w, R[s])
    v; w
    # a counter that is converted
    for s in range(2 ** 31 - j, 2 ** 31 + k): T(s * 2 + 1)
""")


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings)


def _format_loop(bounds: str, body: str) -> str:
    return f"v = a\n{nest_source(f'for s in range({bounds})', body)}\nv"


def _iter_families() -> Iterator[Family]:
    for name, trip_counts, in_quick_run in (
        ("literal trip counts", _TRIP_COUNTS, True),
        ("more literal trip counts", (*range(18, 131), 255, 256, 1000, 4099), False),
    ):
        yield Family(
            name,
            {
                f"{trip_count} iterations": _format_loop(str(trip_count), _BODIES["no jump"])
                for trip_count in trip_counts
            },
            workgroups=(1, 1, 1),
            in_quick_run=in_quick_run,
        )
    yield Family("long loops", _LONG_LOOPS)
    setup = "exit_index = (x >> 8) % 45"
    yield Family(
        "unrolling",
        {
            f"{bound_name} with {body_name}": _format_loop(bounds, body)
            for body_name, body in _BODIES.items()
            for bound_name, bounds in _BOUNDS.items()
        },
        setup=setup,
        batch_size=5,
        **_MANY_WORKGROUPS,
    )
    yield Family(
        "returns from loops",
        {
            name: _format_loop(_BOUNDS[name], _RETURNING_BODY)
            for name in ("11 iterations from 3", "a uniform trip count", "a divergent trip count")
        }
        | {"a nest": _format_loop("3", nest_source("for s in range(n)", _RETURNING_BODY))},
        setup=f"{setup}; M = storage(u32, N)",
        **_MANY_WORKGROUPS,
    )
    yield Family("loop control", _CONTROL_PATTERNS, batch_size=6)
    yield Family("loop invariants", _INVARIANT_PATTERNS, setup="M = storage(u32, N - 3)")
    yield Family("induction variables", _INDUCTION_PATTERNS, setup="R = table(u32, 11)")
    yield Family(
        "loops over arrays",
        _ARRAY_PATTERNS,
        setup="M = storage(u32, N * 24 - 9); w = i * 24",
        workgroups=(2, 1, 1),
        batch_size=4,
    )
    for type_ in (I32, U64, F32, F16):
        yield Family(
            f"reductions of {type_}", _REDUCTION_PATTERNS, type=type_, setup="R = table(T, 29)"
        )

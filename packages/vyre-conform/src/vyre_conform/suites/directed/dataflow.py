"""Checks propagation, value numbering, range analysis, if-conversion, inlining and ordering."""

import re
from collections.abc import Iterator

from vyre_conform.suites.directed.family import (
    Family,
    create_expression_family,
    create_jobs,
    split_expressions,
    split_patterns,
)
from vyre_conform.suites.job import Job, Settings
from vyre_spec.operators import BINARY, OPERATORS
from vyre_spec.types import BOOL, F32, I32, U32, U64, VEC2U32, VEC4U32, Type

_ASSIGNMENTS = split_patterns("""
    # an assignment
    v = b
    # an update
    v += 1
    # an assignment in a branch
    if p: v = b
    # an assignment in an else branch
    if p: x
    else: v = b
    # an assignment in nested branches
    if p:
        if q: v = b
    # literals in both branches
    if p: v = 5
    else: v = 6
    # an assignment in a block
    with block(): v = b
    # an assignment in a loop
    for s in range(j): v = 7
    # an assignment before a break
    for s in range(2):
        v = b
        if p: break
        v = 5
    # an assignment before a continue
    for s in range(j):
        v = b
        if p: continue
        v = 5
""")
"""Statements that may change `v`, and so invalidate what a pass knows about it."""
_FACTS = {
    "a constant": ("v = 5", "v + 1"),
    "a copy": ("v = a; w = v", "w; v"),
    "an expression": ("v = a; w = v * 3 + c; w", "v * 3 + c"),
    "a single-use expression": ("v = a; w = v * 5 + c", "w"),
    "a range": ("v = a & 3", "v < 4; v & 3"),
}
"""Code that establishes a fact about `v`, and code whose result depends on that fact."""

_BRANCH_PATTERNS = split_patterns("""
    # an expression from a branch
    if p: a * 7 + b
    a * 7 + b
    # an expression from the other branch
    if p: a * 9 + b
    else: (a * 9 + b) ^ 1
    # an expression from an empty loop
    for s in range(j): a * 11 + b
    a * 11 + b
    # an expression whose variable is assigned
    v = a * 13 + b; v += 1; v; a * 13 + b
    # equal phis of different conditions
    v = a; w = a
    if p: v = b
    if q: w = b
    v - w
    # one name in sibling scopes
    if p: v = a; v + 1
    else: v = b; v + 1
    with block(): v = c; v + 1
    with block(): v = p; v
    # a condition that is tested again
    v = j
    if v < 2:
        v += k
        if v < 2: a
        else: b
    # a condition that the branch assigns
    flag = p; v = a
    if flag: flag = q; v += 1
    else: flag = True; v *= 3
    if flag: v ^= b
    v
    # adjacent branches on one condition
    v = j
    if v < 2: v += 2
    if v < 2: v += 8
    else: v += 16
    v
    # an equality after its branch
    if j == 2: j + a
    else: j + b
    j
    # an inequality
    if j != 2: j + a
    if j == 1 or k == 1: j * 4 + k
    # the negation of a conjunction
    if j < 2 and k < 2: a
    else: j < 2; k < 2
    # implied comparisons
    if j <= k: j < k; j == k; k > j
    else: j >= k; j - k > 1
    # a sum under a guard
    if a < b: a + 1 < b; a + 2 <= b; a - 1 < b
    # a swap in a branch
    v = a; w = b
    if p: u = v; v = w; w = u
    v; w
    # dependent assignments in a branch
    v = a; w = b
    if p: v = w + 1; w = v * 3
    else: w = v + 2; v = w * 5
    v; w
    # a chain of conditions
    v = 0
    if n == 0: v = 7
    elif n == 1: v = 3
    elif n == 2: v = a
    elif n == 4: v = 9
    elif n == 1: v = 11
    elif n < 7: v = 13
    v
    # an empty then branch
    if a < b: pass
    else: c
    # a nested branch with an else
    if p:
        if q: a
    else: b
    if p:
        if q: c
        else: a
    # literal conditions
    v = a
    if False: v = b
    else: v += 1
    if True: v *= 3
    else: v = c
    v
    # a common prefix of both branches
    v = j
    if v < 2: v += 2; v * 3
    else: v += 2; v * 5
    # a common suffix of both branches
    if p: v = a; M[i] = v + 1
    else: v = b; M[i] = v + 1
    M[i]
    # a store under a condition on its element
    if M[i] < a: M[i] = a
    else: M[i] += 1
    M[i]
    # an atomic in a short branch
    v = 0
    if p: v = M.atomic('add', i, 1)
    v; M[i]
    # an atomic in an inner condition
    if p:
        if M.atomic('add', i, 1) & 1 == 0: a
    M[i]
    # a guarded division
    v = a
    if j != 0: v = b / j
    v
    # a store that a return leaves
    M[i] = a
    if p: return
    M[i] = b
    # a return in both nested branches
    if p:
        M[i] += 1
        if q: return
        M[i] *= 3
    else:
        with block():
            if j == 0: return
    M[i] ^= a
""")

_NEARLY_EQUAL_EXPRESSIONS = split_expressions("""
    a + 1, a + 2 ** 16 + 1; a + 2, a + 2 ** 31 + 2; a - b - c, a - (b - c); a * b + c, a * c + b
    a if p else b, b if p else a; a if q else b, a if p else c; a < b, a <= b; a > b, b >= a
    len(R), len(S); R[j], S[j]; R[k], R[k + 1]; local_id(0), local_id(1); workgroup_id(0), i
    num_workgroups(0), num_workgroups(1); clz(a), ctz(a); S[j], S.view(u32)[j]; u32(p), u32(q)
    i32(a) >> 3, a >> 3; i32(a) / i32(b), a / b; i32(a) < i32(b), a < b; i32(a) % 5, a % 5
    mul_hi(i32(a), i32(b)), mul_hi(a, b); min(i32(a), 7), min(a, 7); f32(a), bitcast(a, f32)
    f32(a), f32(i32(a)); f32(j) * 0.0, f32(j) * -0.0; f32(1), bitcast(u32(1), f32)
    u32(f32(a) - 9.0), i32(f32(a) - 9.0); fma(f32(a), 3.0, f32(b)), fma(f32(a), f32(b), 3.0)
    u64(a), u64(i32(a)); u64(a) + 1, u64(a) + (2 ** 32 + 1); u64(a) + (2 ** 61 - 1), u64(a) + 0
    i64(a) * -1, i64(a) * -2; u64(a) | 2 ** 60, u64(a) | 2 ** 60 + 1; f16(j), bf16(j)
    vector(a, b), vector(b, a); vector(a, b).lane(0), vector(a, b).lane(1)
""")
"""Pairs of expressions that differ in one field, which a value number must include."""

_RANGES = {
    "a & 7": 7,
    "a % 9": 8,
    "a >> 29": 7,
    "a / 0x20000000": 7,
    "min(a, 8)": 8,
    "max(j, a & 7)": 7,
    "mul_hi(a, 9)": 8,
    "clz(a)": 32,
    "ctz(a)": 32,
    "popcount(a)": 32,
    "u32(p)": 1,
    "(3 if p else u32(8))": 8,
    "j + k": 6,
    "j * k": 9,
    "j << k": 24,
    "min(a, 4) | j": 7,
    "min(a, 4) ^ j": 7,
    "(a & 7) >> j": 7,
    "(a & 7) / j": 7,
    "a % (j + 5)": 7,
    "abs_diff(j, k + 2)": 5,
    "t": 63,
    "g": 7,
    "B[x % 64]": 255,
}
"""Expressions with their maximum, which some invocation reaches."""
_WRAPPING_RANGES = split_expressions("""
    j - k; j - 1; 2 - j; -j; ~j; j + -2; j * 2 ** 31; (j + 1) << 30; (j | 4) << 30; u32(8) >> a
    (a | 2 ** 31) + (b | 2 ** 31); (j + 1) * 0x60000000; a % j; u32(8) / j; u32(1) << a; t - 1
""")

_GUARD_PATTERNS = split_patterns("""
    # an inclusive guard
    if n <= len(P): P[n] = x; P[n]
    # an offset from a guarded index
    if n < len(P): P[n + 1] = x; P[n + 1]; P[n - 1]
    # a guard on another buffer
    if n < len(R): P[n] = x; P[n]
    # a guard on a sum that wraps
    e = n - 2
    if e + 2 < len(P): P[e] = x; P[e]
    # a guard on a difference that wraps
    if n < len(P) - 9: P[n] = x; P[n]
    # an index that changes after its guard
    e = n
    if e < len(P): e += 3; P[e] = x; P[e]
    # the else branch of a guard
    if n < len(P): x
    else: P[n] = x; P[n]
    # a disjunction as a guard
    if n < len(P) or p: P[n] = x; P[n]
    # an access after its guard
    if n < len(P): P[n] = x
    P[n]
    # one index in buffers of two lengths
    R[n]; P[n] = x; P[n]
    # an index that is clamped to the length
    P[min(n, len(P))] = x; P[min(n, len(P))]
    # an index modulo the length of an empty buffer
    E[n % len(E)]; E[min(n, len(E) - 1)]; E[0]; len(E) > 0
    # a masked index
    P[x & 7] = x; P[x & 7]; R[x & 15]
    # a signed guard
    e = n - 3
    if i32(e) < i32(len(P)): P[e] = x; P[e]
""")

_CALL_PATTERNS = split_patterns("""
    # an argument that is used twice
    def f(v): return v * v + v
    f(M.atomic('add', i, 1)); M[i]
    # an argument that is not used
    def f(v, w): return w
    f(M.atomic('add', i, 1), a); M[i]
    # parameters that are used in reverse
    def f(v, w): return w * 3 - v
    f(M.atomic('add', i, 1), M.atomic('add', i, 5)); f(M[i], M.atomic('add', i, 5))
    # arguments with the parameters' names
    def f(a, b): return a * 3 - b
    f(b, a); f(a + b, a); f(a, a)
    # a local with the name of an argument
    def f(v):
        a = v + 1
        a *= 3
        return a - v
    f(a); a
    # a copy of a parameter that is assigned
    def f(v):
        w = v
        w += 7
        return w ^ v
    u = b; f(u); u
    # two calls in one expression
    def f(v):
        w = 1
        if v & 1 == 1: w = v
        return w
    f(a) - f(b) * 3; f(f(a) + 1); f(2); f(3)
    # a call in a loop
    def f(v):
        w = 0
        w += v
        return w
    for s in range(m): f(s + a)
    # jumps in a function that a loop calls
    def f(v):
        w = 0
        for s in range(6):
            if s == v: break
            if s == 1: continue
            w = w * 3 + s + 1
        return w
    for s in range(j): f(s + k); s
    # calls in a condition and in bounds
    def f(v):
        w = v + 1
        return w & 3
    u = a
    for s in range(f(u), f(b) + 2): u += 1; s
    if f(u) == 1: a
    elif f(b) == 2: b
    # nested calls
    def f(v, w): return v - w * 2
    def h(v, w): return f(w, v) * f(v, 1)
    h(a, b); h(b, f(a, b))
    # functions that differ in a literal
    def f(v): return v + 1
    def h(v): return v + 2
    f(a) * h(a)
    # no parameters, and a bool parameter
    def f(): return u32(7)
    def h(flag: bool, v): return flag and v < f()
    h(p, n); h(True, n)
    # ten parameters
    def f(c0, c1, c2, c3, c4, c5, c6, c7, c8, c9):
        return (c0 - c1 * 3 + c2 * 5 - c3 * 7 + c4 * 9) ^ (c5 - c6 * 3 + c7 * 5 - c8 * 7 + c9 * 9)
    f(a, b, x, j, k, n, m, i, t, g)
    # parameters of several types
    def f(v: u64, flag: bool, w: f32, u: i32): return v + u64(u) if flag else u64(w)
    f(u64(a) << 9, p, f32(b), i32(x))
""")

_ORDER_PATTERNS = split_patterns("""
    # compare-exchange
    e = i * 4; M[e] = 0; v = tick() + 1; M[e] = v + 1
    M.atomic('compare_exchange', e, tick(), tick()); M[e]
    # the index and the value of an atomic
    M.atomic('add', i * 4 + (tick() & 3), tick()); M[i * 4 + j]
    # all operands of a compare-exchange
    M[i * 4 + j] = C[i] + 2
    M.atomic('compare_exchange', i * 4 + (tick() & 3), tick(), tick()); M[i * 4 + j]
    # a load as an operand of a compare-exchange
    M[i * 4] = C[i]; M.atomic('compare_exchange', i * 4, C[i] + 9, tick()); M[i * 4]
    # select
    tick() if tick() & 1 == 0 else tick() * 3
    # loop bounds
    for s in range(tick() & 3, (tick() & 3) + 2): s
    # a load and an atomic
    C[i] - tick(); tick() - C[i]
    # a store whose value changes its index
    M[i * 4 + (C[i] & 3)] = tick(); M[i * 4 + j]
    # a store out of bounds
    M[2 ** 31] = tick(); M.atomic('add', 2 ** 31, tick()); C[i]
    # a shallow and a deep operand
    tick() - (tick() * 3 + (tick() ^ tick() * 5))
    # fma
    fma(f32(tick() & 7), f32(tick() & 7), f32(tick() & 7))
    # vector
    vector(tick(), tick()); vector(tick(), tick(), tick(), tick())
""")
_EAGER_EXPRESSIONS = split_expressions("""
    p and tick() & 1 == 0; p or tick() & 1 == 0; p & (tick() & 1 == 0); p | (tick() & 1 == 0)
    not (p and tick() & 1 == 0); (p or q) and tick() & 1 == 0; tick() & 1 == 0 if p else q
""")
"""Conditions whose last operand C would not always evaluate."""
_CONDITION_USES = {
    "a value": "{}",
    "a condition": "if {}: a",
    "a condition with an else": "if {}: a\nelse: b",
}
_TENSOR_ORDER_PATTERNS = split_patterns("""
    # load
    M[i + (tick() & 1) * N, tick() % 3, tick() & 1]
    # store
    M[i, tick() % 3, tick() & 1] = tick()
    # atomic
    M.atomic('add', (i, tick() % 3, tick() & 1), tick())
""")

_SELF_ASSIGNMENTS = {
    U32: "b - v; b << v; b / v; b * 3 + v; (v + 1) * v; b if v < c else v + 1; mul_hi(b, v) ^ v",
    U64: "v << 32 | v >> 32; v * v; b - v; v + (v << 32); v >> u32(v); reverse_bits(v); -v",
    VEC2U32: "vector(v.lane(1), v.lane(0)); v + T(v.lane(0)); b if v == a else c; b - v",
    VEC4U32: "vector(v.lane(3), v.lane(0), v.lane(1), v.lane(2)); v * T(v.lane(1))",
}
"""By type, values for `v` that still read it after their first instruction or word is written."""

_TRAP_PATTERNS = split_patterns("""
    # traps that are not reached
    for s in range(j & 4): trap('in an empty loop', 1)
    for s in range(3):
        if j < 4: break
        trap('after a break', 2)
    for s in range(3):
        if s == j + 3: trap('in a branch in a loop', 3)
    if n > 12: trap('in a branch', 4)
    if i >= N: trap('in a padding invocation', 5)
    a
    if j < 4: return
    trap('after a return', 6)
    # the minimum of the active invocations
    if i % 5 == 3 and i > 40: trap('value {u32}', i)
    # the minimum of all iterations
    for s in range(9): trap('value {u32}', (s ^ 6) + i + 1)
    # the first trap in the text, in the last invocation
    if i == N - 1: trap('first', 9)
    trap('second', 1)
    # the first trap in the text, in an unrolled loop
    for s in range(3):
        if s == 2: trap('first', 9)
        else: trap('second', 1)
    # two traps with one message
    if p: trap('same', i + 500)
    else: trap('same', i)
    # execution after a trap
    v = 100
    for s in range(2):
        if s == 1: trap('first', v)
        trap('second', v); v = 7
    # the maximum value
    if i == 5: trap('value {i32}', 2 ** 32 - 1)
    # a value of zero after a barrier
    barrier()
    if i == N - 2: trap('zero', 0)
""")


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings)


def _iter_families() -> Iterator[Family]:
    yield Family(
        "propagation",
        {
            f"{fact} across {assignment}": f"{definition}\n{text}{use}"
            for fact, (definition, use) in _FACTS.items()
            for assignment, text in _ASSIGNMENTS.items()
        },
        batch_size=17,
    )
    yield Family("branches", _BRANCH_PATTERNS, setup="M = storage(u32, N - 3)", batch_size=13)
    yield Family(
        "value numbering",
        {pair: pair for pair in _NEARLY_EQUAL_EXPRESSIONS}
        | {
            f"{op} in both orders": f"{op}(a, b); {op}(b, a)"
            for op in BINARY
            if (U32, U32) in OPERATORS[op].signatures
        },
        setup="R = table(u32, 4); S = table(bytes, 14)",
        batch_size=64,
    )
    yield from _iter_range_families()
    yield Family("inlining", _CALL_PATTERNS, setup="M = storage(u32, N)")
    yield from _iter_order_families()
    yield Family("traps", _TRAP_PATTERNS)
    for type_, text in _SELF_ASSIGNMENTS.items():
        yield Family(
            f"assignments that read their {type_} target",
            {value: f"v = a; v = {value}; v" for value in split_expressions(text)},
            type=type_,
        )
    for type_, value_count in ((U32, 70), (U64, 40), (F32, 40), (BOOL, 70)):
        yield _create_register_pressure_family(type_, value_count)


def _iter_range_families() -> Iterator[Family]:
    expressions = []
    for text, maximum in _RANGES.items():
        mask = (1 << (maximum.bit_length() - 1)) - 1
        expressions += [f"({text}) {use}" for use in (f"< {maximum}", f"% {maximum}", f"& {mask}")]
        expressions += [f"min({text}, {maximum - 1})"]
    for text in _WRAPPING_RANGES:
        expressions += [f"({text}) < 4", f"({text}) > 0", f"({text}) >> 31", f"min({text}, 9)"]
    yield create_expression_family(
        "range analysis", expressions, U32, setup="B = table(bytes, 64)", batch_size=160
    )
    yield create_expression_family(
        "range analysis",
        split_expressions("""
            a % 8 >= 0; a % 8 & 7; a % 8 < 7; a >> 28 < 8; a >> 28 >= 0; (a & MAX) + 1 > 0; -a <= 0
            abs(a) % 4; abs(a) / 4; abs(a) >> 31; (a & MAX) * 2 / 4; min(a, 7) / 4
            u32(min(a, 7)) < 8; max(a, 0) + max(b, 0) >= 0; (a & 255) << 24 >= 0; (a & 7) - 4 < 0
            ((a & 7) - 4) / 2; (a & 7) * (b % 3) >= 0; a / 2 < 0; i32(u32(a) >> 1) / 4; (a | 1) != 0
            (a & -8) % 16
        """),
        I32,
    )
    yield Family(
        "indices one past the end",
        {
            text: f"P = local(u32, {maximum}); P[{text}] = x; P[0]; P[{text}]"
            for text, maximum in _RANGES.items()
            if maximum < 10
        },
        workgroup_size=(64, 1, 1),
        workgroups=(8, 1, 1),
    )
    for space, declaration in (("private", "local(u32, 6)"), ("read-only", "table(u32, 6)")):
        is_writable = space == "private"
        yield Family(
            f"guarded {space} indices",
            {
                name: text if is_writable else re.sub(r"P\[[^]]*\] = x", "pass", text)
                for name, text in _GUARD_PATTERNS.items()
            },
            setup=f"P = {declaration}; R = table(u32, 11); E = table(u32, 0)",
            batch_size=13,
        )


def _iter_order_families() -> Iterator[Family]:
    """Yield families whose operands increment a counter, so that their order shows."""

    def expand_ticks(patterns: dict[str, str]) -> dict[str, str]:
        tick = "C.atomic('add', i, 1)"
        return {name: text.replace("tick()", tick) for name, text in patterns.items()}

    operators = {
        op: f"{op}(tick() % 5, tick() % 3 + 1)"
        for op in BINARY
        if (U32, U32) in OPERATORS[op].signatures
    }
    yield Family(
        "evaluation order",
        expand_ticks(_ORDER_PATTERNS | operators),
        setup="C = storage(u32, N); M = storage(u32, N * 4)",
        batch_size=10,
    )
    conditions = {
        f"{expression} as {use}": f"{template.format(expression)}\nC[i]"
        for use, template in _CONDITION_USES.items()
        for expression in _EAGER_EXPRESSIONS
    }
    yield Family(
        "eager conditions", expand_ticks(conditions), setup="C = storage(u32, N)", batch_size=11
    )
    yield Family(
        "evaluation order of tensor indices",
        expand_ticks(_TENSOR_ORDER_PATTERNS),
        setup="C = storage(u32, N); M = storage(tensor(u32, 3), N, 3, 2)",
    )


def _create_register_pressure_family(type_: Type, value_count: int) -> Family:
    """Return a family with `value_count` values of `type_` that a loop permutes."""
    names = [f"v{index}" for index in range(value_count)]
    initializer = "x >> {0} % 32 & 1 == {0} // 32 % 2" if type_ is BOOL else "fresh()"
    rotation = [f"{name} = {source}" for name, source in zip(names, [*names[1:], "u"], strict=True)]
    lines = [
        *(f"{name} = {initializer.format(index)}" for index, name in enumerate(names)),
        f"for s in range(m): u = v0; {'; '.join(rotation)}",
        *reversed(names),
    ]
    return Family(
        f"register pressure of {type_}", {f"{value_count} values": "\n".join(lines)}, type=type_
    )

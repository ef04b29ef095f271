"""Checks SIMD execution, barrier splitting and collectives, in workgroups of many shapes."""

import math
from collections.abc import Iterator

from vyre_conform.suites.directed.family import Family, create_jobs, split_patterns
from vyre_conform.suites.job import Job, Settings
from vyre_spec.arguments import Grid
from vyre_spec.types import BOOL, F16, F64, U64, VEC4U32

_DIVERGENCE_PATTERNS = split_patterns("""
    # a uniform value in a divergent branch
    v = g
    if p: v = g + 7
    R[v]
    if v == g: a
    # a uniform counter in a divergent loop
    v = 0
    for s in range(n): v += 1
    R[v]
    # a uniform counter after a divergent break
    v = 0
    for s in range(9):
        if s == n: break
        v = s
    R[v]
    # a uniform counter after a divergent continue
    v = 0
    for s in range(5):
        if s == j: continue
        v += 1; R[v]
    # a variable that becomes divergent in a later iteration
    v = 0; w = 0
    for s in range(3):
        if w == 0: s
        w = v; v = j
    # a divergent start and a uniform stop
    for s in range(m, 6): R[s]
    # a uniform break in a divergent branch
    for s in range(5):
        if p:
            if s == 2: break
        s
    # a uniform loop in a divergent branch
    v = a
    if p:
        for s in range(g): v = v * 3 + s
    v
    # a uniform branch in a divergent branch
    v = a
    if p:
        if g & 1 == 1: v += 1
        else: v *= 3
    v
    # a break and a continue in sibling branches
    for s in range(6):
        if s == n: break
        elif s == m: continue
        else: s
        a
    # a mask after an inner loop
    for s in range(3):
        if s == j: continue
        for r in range(4):
            if r == k: break
        s
    # private memory at a uniform index
    P = local(u32, 4); P[g & 3] = x; P[1] = a
    if P[g & 3] & 4 == 0: P[1]
    # a call with uniform arguments in a divergent branch
    def f(v):
        w = 0
        for s in range(v): w += s + 1
        return w
    u = 0
    if p: u = f(g)
    u; f(j)
    # a division that only active invocations survive
    if j != 0: a / j; a % j
    # a uniform atomic
    _ = C.atomic('add', 0, 1); _ = C.atomic('xor', g + 1, 5)
    # a uniform atomic in a divergent branch
    if p: _ = C.atomic('add', 8, 3); _ = C.atomic('min', 9, i + 5)
    # conflicting atomics
    _ = C.atomic('add', 10 + j, x); _ = C.atomic('or', 14 + (i & 1), u32(1) << i % 29)
    # distinct results of a uniform atomic
    S = shared(u32, SIZE + 1); Q = shared(u32, 1)
    if p: _ = S.atomic('add', Q.atomic('add', 0, 1), 1)
    barrier(); S[t]
    # a uniform store in a branch of one invocation
    if t == SIZE - 1: C[16 + g] = x
    if t == 5 and p: C[24 + g] = g
    # a uniform store in a branch of no invocation
    if n > 12: C[31] = 1
    # a divergent return before uniform work
    if p: return
    _ = C.atomic('add', 0, 1)
    for s in range(g): s
""")

_ACCESS_INDICES = (
    *(
        "i",
        "i + 1",
        "i - 3",
        "N - 1 - i",
        "i * 2",
        "i * 3 + 1",
        "i ^ 1",
        "i ^ 5",
        "i + 2 ** 32 - 9",
    ),
    *("(i + 3) % N", "i + (i & 4) * N", "i * 0x80000001", "i if p else i + N", "t * 6 + g"),
)
"""Injective indices: consecutive, reversed, strided, permuted and wrapping."""
_GATHER_INDICES = "i / 2", "i % 5", "i & 7", "min(i, 9)", "i + j", "x % N", "g", "i - t", "i * t"

_SHAPE_PATTERNS = split_patterns("""
    # ids
    local_id(0) + (local_id(1) << 10) + (local_id(2) << 20)
    invocation_id(0) + (invocation_id(1) << 10) + (invocation_id(2) << 20)
    # invocation count
    _ = C.atomic('add', 0, 1)
    # loads at ids that are consecutive or uniform only within a row
    R = table(u32, 23); R[invocation_id(0)] + R[local_id(1)] * 3
    # a branch on the y and z ids
    if local_id(1) + local_id(2) == 1: x
    # an exchange through workgroup memory
    S = shared(u32, SIZE + 9); v = x * 3; S[t] = v + 1; barrier(storage=False)
    S[(t + 1) % SIZE] + S[SIZE + j] * 3 - v
""")
_CONTENTION_PATTERNS = split_patterns("""
    # atomics on one element
    _ = C.atomic('add', 0, i); _ = C.atomic('xor', 1, i * i); _ = C.atomic('max', 2, ~i)
    # one successful compare-exchange
    Z = scratch(u32, 1)
    if Z.atomic('compare_exchange', 0, i + 1, 0) == 0: _ = C.atomic('add', 3, 1)
    # bytes of one word
    B = storage(bytes, N); B[i] += i
""")
_SHAPES: tuple[Grid, ...] = (
    *((width, 1, 1) for width in (1, 3, 8, 9, 16, 65, 255, 512, 1000)),
    *((3, 5, 1), (8, 3, 1), (1, 9, 1), (1, 1, 7), (2, 3, 5), (12, 2, 2), (20, 17, 3)),
)
_MORE_SHAPES: tuple[Grid, ...] = (
    *((width, 1, 1) for width in (2, 4, 5, 7, 15, 17, 24, 31, 32, 33, 63, 96, 129, 256, 511, 1023)),
    *((4, 4, 4), (16, 16, 1), (32, 32, 1), (1, 256, 1), (2, 2, 64), (7, 11, 13)),
)

_BARRIER_PATTERNS = split_patterns("""
    # a load that is live across a barrier
    S[t] = a; barrier(); v = S[peer]; barrier(); S[t] = b; barrier(); v; S[peer]
    # a load around a store that only another invocation's index aliases
    S[t]; barrier(storage=False); S[t + 1] = x; barrier(storage=False); S[t]
    barrier(); S[t ^ 1] = a; barrier(); S[t]
    # a store and a load around a store that only another invocation's index aliases
    M[i] = a; barrier()
    if t != SIZE - 1: M[i + 1] = x
    barrier(); M[i]
    # two stores around a load that only another invocation's index aliases
    S[t] = a; barrier(); S[t + 1]; barrier(); S[t] = b
    # a variable that a branch assigns before a barrier
    v = 1; flag = a < b
    if p: v = g
    S[t] = x; barrier()
    if flag: v + S[peer]
    # an expression whose operand changes after a barrier
    v = t + 1; w = v * 3; S[t] = x; barrier(); v += S[peer]; barrier(); w; v
    # private memory across a barrier
    P = local(u32, 4); P[j] = a; P[0] += t; S[t] = x; barrier(); P[k] + S[peer]
    # an atomic result across a barrier
    v = S.atomic('add', t, x); barrier(); v + S[peer]
    # a variable that a loop carries across barriers
    v = a; previous = b
    for s in range(g):
        S[t] = v; barrier(); previous += v; v = S[peer] + s; barrier()
    v; previous
    # a barrier at the start of a loop body
    v = a
    for s in range(3): barrier(); v += S[peer]; barrier(); S[t] = v + s
    v
    # barriers in a loop that is unrolled with a remainder
    v = a
    for s in range(19): S[t] = v; barrier(); v = v * 3 + S[peer]; barrier()
    v
    # large workgroup memory
    D = shared(u32, 3001); D[3000 - t]; D[x % 3001]; barrier(); D[3000 - t] = x; D[t * 45] = a
    barrier(); D[3000 - peer]
    # one barrier in a loop over two buffers
    D = shared(u32, SIZE * 2); v = a
    for s in range(5): D[(s & 1) * SIZE + t] = v; barrier(); v += D[(s & 1) * SIZE + peer]
    v
    # an invariant load between barriers
    for s in range(3):
        if t == s: S[0] = x
        barrier(storage=False); S[0]; barrier(storage=False)
    # barriers in both uniform branches
    v = a
    if g & 1 == 0: S[t] = v; barrier(); v += S[peer]
    else: w = v * 3; S[peer] = w; barrier(); v = w - S[t]
    v
    # a barrier after a skipped barrier
    S[t] = a
    if g & 1 == 0: barrier()
    barrier(); S[peer]
    # barriers in nested loops
    v = a
    for s in range(2):
        w = v + s
        for r in range(g & 3): S[t] = v; barrier(); v = S[peer] + r; barrier()
        v ^= w
    v
    # uniform jumps between barriers
    v = a
    for s in range(5):
        S[t] = v; barrier(); v += S[peer]; barrier()
        if s == g: break
        if s == 1: continue
        v *= 3
    v
    # a divergent loop between barriers
    v = a
    for s in range(n): v = v * 3 + s
    S[t] = v; barrier()
    for s in range(m): v += S[(t + s) % SIZE]
    v
    # a uniform variable that is updated between barriers
    u = g; S[t] = x; barrier(); u += 1; S[(t + u) % SIZE]; barrier(); u *= 3; u
    # a uniform condition that changes in its branch
    u = g
    if u < 3: u += 3; S[t] = x; barrier(); S[peer]
    else: a
    # a tree reduction
    S[t] = a; barrier()
    for s in range(6):
        stride = u32(32) >> s
        if t < stride: S[t] += S[t + stride]
        barrier()
    S[0]
    # storage across barriers of both kinds
    M[i] = a; barrier(storage=False); barrier(); M[i - t + peer]
    # workgroup memory that only some workgroups store
    D = shared(u32, SIZE)
    if g & 1 == 0 and p: D[t] = x
    barrier(); D[peer]
    # workgroup memory that is loaded before it is stored
    D = shared(u32, SIZE * 3 + 1); D[peer]; D[SIZE * 3]; barrier()
    D[t] = x; D[SIZE * 2 + t + 1] = x
    # two workgroup buffers with disjoint lifetimes
    D = shared(bytes, SIZE); E = shared(u32, SIZE); D[t] = x; barrier(); D[peer]; barrier()
    E[peer]; barrier(); E[t] = a
    # a uniform return between barriers
    M[i] = a; barrier()
    if g & 1 == 0: return
    v = M[i - t + peer]; barrier(); M[i] = v + 1
    if p: return
    M[i] += 1
""")
_LIVE_VALUE_PATTERN = """
S = shared(T, SIZE); v = a; w = b
for s in range(2): S[t] = v; barrier(); v = w; w = S[(t + 1) % SIZE]; barrier()
v; w
"""

_COLLECTIVE_PATTERNS = split_patterns("""
    # consecutive reductions
    reduce('add', x); reduce('max', x); reduce('add', reduce('min', x) ^ a)
    # uniform operands
    reduce('add', g + 1); scan('add', u32(1)); reduce('bit_xor', u32(5)); scan('max', g + 1)
    # a reduction of a variable that changes
    v = x; reduce('add', v)
    if p: v = a
    reduce('add', v)
    # collectives in a loop
    v = x
    for s in range(g): v = scan('add', v) + broadcast(v, s * 5)
    v
    # a collective in a uniform branch
    if reduce('or', p): scan('bit_or', u32(1) << t)
    # a result that only a divergent branch uses
    v = reduce('add', x)
    if p: v
    # a result that is tested for divergence
    if scan('add', g + 1) & 1 == 0: a
    # broadcasts
    broadcast(x, 0); broadcast(x, SIZE - 1); broadcast(g + 1, SIZE); broadcast(t, g * 5)
    # ranks
    rank(x, 1); rank(x, 2); rank(g, 8)
    # workgroup memory around a collective
    S = shared(u32, SIZE); S[t] = x; barrier(); scan('min', S[(t + 1) % SIZE]); S[t]
""")
_SIZED_COLLECTIVES = {
    "reduce": "reduce('add', x)",
    "scan": "scan('add', x)",
    "broadcast": "broadcast(x, SIZE - 1 - g)",
    "rank": "rank(x & 0x81, 8)",
}
_COLLECTIVE_SHAPES: tuple[Grid, ...] = (
    *((width, 1, 1) for width in (1, 64, 257, 384, 1024)),
    (5, 3, 2),
)
_REDUCTION_WIDTHS = 96, 512, 640
"""Further workgroup sizes, in which the quick run has only a reduction."""
_OTHER_COLLECTIVES = {
    "minimum": "reduce('min', x | 1)",
    "product": "scan('mul', x | 1)",
    "signed maximum": "reduce('max', i32(x | 2 ** 31))",
    "wide sum": "reduce('add', u64(x))",
}
"""Collectives whose identity is not zero, or whose operand is wider than a word."""
_FLOAT_COLLECTIVES = {
    "reduce": "reduce('add', f32(x) - 2.0 ** 31)",
    "scan": "scan('add', f32(x) - 2.0 ** 31)",
}


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings)


def _format_shape(shape: Grid) -> str:
    return str(shape[0]) if shape[0] == math.prod(shape) else "x".join(map(str, shape))


def _iter_families() -> Iterator[Family]:
    yield from _iter_simd_families()
    yield from _iter_barrier_families()
    yield from _iter_collective_families()


def _iter_simd_families() -> Iterator[Family]:
    for shape, in_quick_run in (((37, 1, 1), True), ((64, 1, 1), False), ((6, 3, 2), False)):
        suffix = f"in workgroups of {_format_shape(shape)}"
        yield Family(
            f"divergence {suffix}",
            _DIVERGENCE_PATTERNS,
            setup="R = table(u32, 14); C = storage(u32, 32)",
            workgroup_size=shape,
            batch_size=7,
            in_quick_run=in_quick_run,
        )
        yield Family(
            f"vector loads {suffix}",
            {f"load at {index}": f"R[{index}]" for index in (*_ACCESS_INDICES, *_GATHER_INDICES)}
            | {
                "uniform buffer": "U[t]; U[g]; U[8]; U[9]",
                "masked load": "v = x\nif p: v = R[i]\nv",
                "bytes": "B[i]; B[i + 1]; B[i * 2]; B.view(u32)[i]",
            },
            setup="R = table(u32, N - 6); B = table(bytes, N - 3); U = constants(u32, 9)",
            workgroup_size=shape,
            batch_size=32,
            in_quick_run=in_quick_run,
        )
        stores = {}
        for position, index in enumerate(_ACCESS_INDICES):
            declaration = f"M = storage({('u32', 'bytes')[position % 3 == 2]}, N - 6)"
            stores[f"store at {index}"] = f"{declaration}; M[{index}] = x"
        for element in ("u32", "bytes"):
            stores[f"masked store of {element}"] = f"M = storage({element}, N - 6)\nif p: M[i] = x"
        yield Family(
            f"vector stores {suffix}",
            stores,
            workgroup_size=shape,
            batch_size=4,
            in_quick_run=in_quick_run,
        )
    for shape in (*_SHAPES, *_MORE_SHAPES):
        yield Family(
            f"workgroups of {_format_shape(shape)}",
            _SHAPE_PATTERNS,
            setup="C = storage(u32, 1)",
            workgroup_size=shape,
            workgroups=(3, 2, 2) if math.prod(shape) < 64 else (2, 1, 1),
            in_quick_run=shape in _SHAPES,
        )
    yield Family(
        "contention between workgroups",
        _CONTENTION_PATTERNS,
        setup="C = storage(u32, 4)",
        workgroup_size=(3, 1, 1),
        workgroups=(2000, 1, 1),
    )
    for grid in ((1031, 1, 1), (7, 5, 3), (1, 1, 33)):
        yield Family(
            f"a grid of {_format_shape(grid)}",
            _SHAPE_PATTERNS,
            setup="C = storage(u32, 1)",
            workgroup_size=(2, 1, 1),
            workgroups=grid,
        )


def _iter_barrier_families() -> Iterator[Family]:
    for shape, in_quick_run in (((37, 1, 1), True), ((64, 1, 1), False), ((5, 4, 3), False)):
        yield Family(
            f"barriers in workgroups of {_format_shape(shape)}",
            {
                name: f"{text}barrier()" if "return" not in text else text
                for name, text in _BARRIER_PATTERNS.items()
            },
            setup="S = shared(u32, SIZE); M = storage(u32, N); peer = (t + 17) % SIZE",
            workgroup_size=shape,
            batch_size=3,
            in_quick_run=in_quick_run,
        )
    for type_ in (BOOL, U64, F16, F64, VEC4U32):
        yield Family(f"{type_} across barriers", {"exchange": _LIVE_VALUE_PATTERN}, type=type_)


def _iter_collective_families() -> Iterator[Family]:
    yield Family("collectives", _COLLECTIVE_PATTERNS, workgroup_size=(11, 1, 1), batch_size=1)
    for width in _REDUCTION_WIDTHS:
        yield Family(
            f"a reduction in workgroups of {width}",
            {"sum": _SIZED_COLLECTIVES["reduce"]},
            workgroup_size=(width, 1, 1),
        )
    yield Family(
        "other collectives in workgroups of 300",
        _OTHER_COLLECTIVES,
        workgroup_size=(300, 1, 1),
        batch_size=1,
    )
    for shape in dict.fromkeys((*_COLLECTIVE_SHAPES, *_SHAPES, *_MORE_SHAPES)):
        suffix = f"in workgroups of {_format_shape(shape)}"
        yield Family(
            f"collectives {suffix}",
            _SIZED_COLLECTIVES,
            workgroup_size=shape,
            workgroups=(2, 1, 1),
            batch_size=2,
            in_quick_run=shape in _COLLECTIVE_SHAPES,
        )
        yield Family(
            f"float sums {suffix}",
            _FLOAT_COLLECTIVES,
            workgroup_size=shape,
            workgroups=(4, 1, 1),
            in_quick_run=shape == (384, 1, 1),
        )

"""Checks alias analysis, load and store elimination, scalar replacement and addressing."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vyre_conform.suites.directed.family import Family, create_jobs, split_patterns
from vyre_conform.suites.job import Job, Settings
from vyre_spec.limits import MAX_TENSOR_RANK
from vyre_spec.types import BOOL, F16, F32, I32, U32, U64, VEC4U32, Type


@dataclass(frozen=True)
class _Location:
    """An element of the buffer `M`, which `setup` declares, and the ways to index it.

    Each invocation owns a few elements. Those of the last invocations are out of bounds.
    """

    setup: str
    index: str
    alias: str
    """An index that equals `index` in some invocations only."""
    peer: str = ""
    """An index of the next invocation's elements, if another invocation can access them."""
    has_atomics: bool = True
    type: Type = U32
    has_one_invocation: bool = False


_NEXT = "(i - t + (t + 1) % SIZE)"
_WINDOW = "e = i * 4 + j; f = i * 4 + k"
_LOCATIONS = {
    "storage by variable": _Location(
        f"M = storage(T, N * 4 - 22); {_WINDOW}", "e", "f", f"{_NEXT} * 4 + k"
    ),
    "workgroup memory by expression": _Location(
        "M = shared(T, SIZE * 4 - 6); w = t * 4", "w + j", "w + k", "(t + 1) % SIZE * 4 + k"
    ),
    "private memory by literal": _Location("M = local(T, 3)", "1", "k", has_atomics=False),
}
_OTHER_LOCATIONS = {
    "storage by invocation id": _Location(
        "M = storage(T, N - 5); f = i if q else N", "i", "f", _NEXT
    ),
    "storage by literal": _Location(
        "M = storage(T, 3); f = len(M) - 2; p = f == 1; m = f",
        "1",
        "f",
        has_one_invocation=True,
    ),
    "storage by offset": _Location(
        "M = storage(T, N * 5 - 22); e = i * 5 + j; f = i * 5 + k", "e + 1", "f"
    ),
    "private memory by variable": _Location("M = local(T, 3)", "j", "k", has_atomics=False),
    "bytes": _Location(f"M = storage(bytes, N * 4 - 22); {_WINDOW}", "e", "f", has_atomics=False),
    "a tensor": _Location("M = storage(tensor(T, 2), N - 5, 3)", "(i, j)", "(i, k)"),
    "workgroup records": _Location("M = shared(record(3), SIZE - 2)", "(t, j)", "(t, k)"),
    **{
        f"storage of {type_}": _Location(
            f"M = storage(T, N * 4 - 22); {_WINDOW}", "e", "f", has_atomics=False, type=type_
        )
        for type_ in (F32, U64, F16, BOOL, VEC4U32)
    },
}

_CLOBBERS = split_patterns("""
    # nothing
    pass
    # a store that may alias
    M[{alias}] = fresh()
    # a store in a branch
    if p: M[{index}] = fresh()
    # an atomic that may alias
    _ = M.atomic('add', {alias}, fresh())
    # a store in a loop
    for s in range(m): M[{alias}] = fresh()
    # another invocation's store
    {barrier}; M[{peer}] = fresh(); {barrier}
    # a store to the same index
    M[{index}] = fresh()
    # a store in an else branch
    if p: pass
    else: M[{alias}] = fresh()
    # a store in nested branches
    if p:
        if q: M[{index}] = fresh()
    # a store in a block
    with block(): M[{alias}] = fresh()
    # a store before a break
    for s in range(2):
        if p: M[{index}] = fresh(); break
    # an exchange whose result is used
    M.atomic('exchange', {index}, fresh())
    # an atomic in a condition
    if M.atomic('xor', {index}, fresh()) < x: x
    # a compare-exchange
    M.atomic('compare_exchange', {index}, fresh(), M[{alias}])
    # another invocation's atomic
    {barrier}; _ = M.atomic('add', {peer}, fresh()); {barrier}
""")
"""Statements that may change the element between two accesses. The most general come first."""
_READERS = split_patterns("""
    # a load that may alias
    M[{alias}]
    # a load in a branch
    if p: M[{index}]
    # an atomic that may alias
    M.atomic('max', {alias}, fresh())
    # another invocation's load
    {barrier}; M[{peer}]; {barrier}
    # an atomic load
    M.atomic('load', {index})
    # a load in a loop
    for s in range(m): M[{alias}]
    # a load in a condition
    if M[{index}] == M[{alias}]: x
""")
_OTHER_DEPENDENCES = split_patterns("""
    # a store of the loaded value after a store
    v = M[{index}]; M[{alias}] = fresh(); M[{index}] = v; M[{alias}]
    # a store that a branch overwrites
    M[{index}] = fresh()
    if p: M[{index}] = fresh()
    M[{alias}]
    # a repeated store of one value
    v = fresh(); M[{index}] = v; M[{alias}] = fresh(); M[{index}] = v; M[{alias}]
    # a store of a variable that then changes
    v = fresh(); M[{index}] = v; v = fresh(); M[{index}]; v
    # a load into a variable that then changes
    v = M[{index}]; v; v = fresh(); M[{index}]; v
    # a store of a literal
    M[{index}] = T(300); M[{index}]; M[{alias}] = T(0); M[{index}]
    # a store that a loop overwrites
    M[{index}] = fresh()
    for s in range(m): M[{index}] = fresh()
    M[{alias}]
    # a store that a break leaves
    for s in range(2):
        M[{index}] = fresh()
        if p: break
        M[{index}] = fresh()
    M[{alias}]
    # stores in both branches
    if p: M[{index}] = fresh()
    else: M[{alias}] = fresh()
    M[{index}]
    # a load in one branch after a store in the other
    if p: M[{index}] = fresh()
    else: M[{index}]
    M[{index}]
    # a swap
    v = M[{index}]; M[{index}] = M[{alias}]; M[{alias}] = v; M[{index}]
    # two updates that may alias
    M[{index}] += 3; M[{alias}] *= 5; M[{index}] += 7; M[{alias}]
    # a load in a loop that stores
    for s in range(m): M[{alias}] = M[{index}] * 3 + 1
    M[{alias}]
    # an accumulator in memory
    for s in range(m): M[{index}] += x; M[{alias}]
    M[{index}]
    # an invariant store in a loop
    for s in range(m): M[{alias}]; M[{index}] = x
    M[{index}]
    # a load before a loop and in it
    M[{index}]
    for s in range(m): M[{index}]; M[{index}] = x + s
    # a load that only a branch after a store uses
    v = M[{index}]; M[{alias}] = fresh()
    if p: v
    # a load that only a branch after an atomic uses
    v = M[{index}]; _ = M.atomic('add', {alias}, fresh())
    if p: x
    else: v
    # a load that a branch uses after its own store
    v = M[{index}]
    if p: M[{alias}] = fresh(); v
    # a load around an atomic in one expression
    M[{index}] + M.atomic('add', {index}, x) * 3 + M[{index}] * 5
    # equal atomics
    M.atomic('add', {index}, x); M.atomic('add', {index}, x); M.atomic('load', {index})
    M[{alias}] = fresh(); M.atomic('load', {index})
""")

_WINDOW_SETUP = "M = storage(u32, N * 8 - 11); O = storage(u32, N * 8); w = i * 8"
_INDEX_PATTERNS = split_patterns("""
    # an index variable that is assigned
    e = w + j; M[e]; e = w + k; M[e]; M[e] = fresh(); e += 1; M[e]
    # an index variable that a branch assigns
    e = w + j; M[e + 1] = fresh()
    if p: e = w + k
    M[e + 1]
    # an index variable that a loop assigns
    e = w; M[e]
    for s in range(m): M[e]; e += 1
    M[e]
    # two stores through a variable that is assigned
    e = w + j; M[e] = fresh(); e = w + k; M[e] = fresh(); M[w + j]
    # an index that is loaded
    M[w + (M[w] & 3)] = fresh(); M[w + (M[w] & 3)]
    # an index that is loaded from another buffer
    M[w + (O[w] & 7)]; O[w] = fresh(); M[w + (O[w] & 7)]
    # one index in two buffers
    M[w] = fresh(); O[w]; O[w] = fresh(); M[w]; M[w + 1] + O[w + 1] * 3
    # equal indices that are spelled differently
    M[w + j * 2]; M[w + (j << 1)] = fresh(); M[w + j * 2]; M[j + j + w] = fresh(); M[w + j * 2]
    # offsets that are equal after wrapping
    M[w + 1]; M[w + 2 ** 31 + 1 + 2 ** 31] = fresh(); M[w + 1]
    # products that are equal after wrapping
    M[i * 8]; M[(i + 2 ** 29) * 8] = fresh(); M[i * 8]
    # different strides
    M[w + j * 2]; M[w + k * 2 + (m & 1)] = fresh(); M[w + j * 2]; M[w + j] = fresh(); M[w + j * 2]
    # an offset as a sum and as a bitwise or
    e = w + j; M[e + 1]; M[e | 1] = fresh(); M[e + 1]; M[e ^ 1]
    # neighboring stores out of order
    M[w + 1] = fresh(); M[w] = fresh(); M[w + 3] = M[w + k]; M[w + 2] = fresh(); M[w + j]
    # neighboring loads around a store
    M[w]; M[w + 1]; M[w + k] = fresh(); M[w + 2]; M[w + 3]
    # neighboring accesses across the end
    e = w + 3; O[w] = M[e] + M[e + 1] + M[e + 2] + M[e + 3]
    M[e] = fresh(); M[e + 1] = fresh(); M[e + 2] = fresh(); M[e + 3] = fresh()
    # a literal index out of bounds
    M[2 ** 20] = fresh(); M[2 ** 20]; M[len(M)] = 7; M[len(M)]
    # an offset that wraps into bounds
    e = w - 3; M[e + 3]; M[e + 4] = fresh()
    # a forward overlapping copy
    for s in range(m): M[w + s + 1] = M[w + s]
    # a backward overlapping copy
    for s in range(m): M[w + s] = M[w + s + 1] + 1
    # a recurrence of distance two
    for s in range(2, 8): M[w + s] = M[w + s - 2] * 3 + s
    # a fill across the end
    for s in range(j, 8): O[w + s] += M[w + s]; M[w + s] = 0
    # two loops that must not be fused
    for s in range(7): M[w + s] = x + s
    for s in range(7): O[w + s] += M[w + s + 1]
    # a loop whose bound it stores
    M[w] = m
    for s in range(M[w]): M[w] = 1; s
""")

_VIEW_PATTERNS = split_patterns("""
    # a load across a store through a view
    M[i * {ratio} + j % {ratio}]; V[i] = {wide}; M[i * {ratio} + j % {ratio}]
    # a view load across an element store
    V[i]; M[i * {ratio} + j % {ratio}] = fresh(); V[i]
    # a view store that an element store overwrites in part
    V[i] = {wide}; M[i * {ratio} + 1] = fresh(); V[i]
    # an element store that a view load reads
    M[i * {ratio}] = fresh(); V[i]; M[i * {ratio}] = fresh()
    # a view store across the end
    V[i] = {wide}; V[i]
""")
_VIEWS = (
    ("bytes", U32, "u32", 4, "x * 3"),
    ("u32", U32, "vec2u32", 2, "vector(x, ~x)"),
    ("u32", U32, "vec4u32", 4, "vector(x, ~x, i, 7)"),
    ("f16", F16, "u32", 2, "x & 0x3FFF3FFF"),
    ("u64", U64, "vec4u32", 2, "vector(x, ~x, i, 7)"),
)
"""The element, its value type, the view, the elements per view, and a value of the view's type."""

_PRIVATE_ARRAY_PATTERNS = split_patterns("""
    # literal indices only
    P = local(u32, 3); P[0] = a; P[2] = b; P[0] + P[1] * 3 + P[2] * 5
    # a literal index out of bounds
    P = local(u32, 2); P[1] = b; P[2] = a; P[2]; P[1]; P[0]; P[2 ** 32 - 1]
    # one variable store among literal loads
    P = local(u32, 3); P[0] = a; P[k] = b; P[0]; P[1]; P[2]
    # one variable load among literal stores
    P = local(u32, 3); P[0] = a; P[1] = b; P[2] = x; P[k]
    # a single element
    P = local(u32, 1); P[j] = a; P[k]; P[0]
    # an element that a branch stores
    P = local(u32, 2)
    if p: P[0] = a
    else: P[1] = b
    P[0]; P[1]
    # an element that a loop carries
    P = local(u32, 2)
    for s in range(m): v = P[0]; P[0] = P[1] + a; P[1] = v * 3
    P[0]; P[1]
    # an array that only a loop body uses
    P = local(u32, 4)
    for s in range(m): P[s & 3]; P[j] = a + s
    # a loop past the end
    P = local(u32, 4); Q = local(u32, 4)
    for s in range(6): P[s] = a + s
    P[m]; Q[k]
    # bytes with literal indices
    P = local(bytes, 5); P[0] = a; P[1] = 0x1FF; P[4] = b; P[0]; P[1] + P[4]; P.view(u32)[0]
    P.view(u32)[1] = x; P[4]; P.view(u32)[1]
    # a view and an element at one index
    P = local(bytes, 8); P.view(u32)[1] = a; P[1]; P[1] = b; P.view(u32)[1]; P[1]
    # two arrays with disjoint lifetimes
    P = local(u32, 4); Q = local(u32, 4); P[j] = a; P[k]; Q[k]; Q[j] = b; Q[k]
    # an array that is never stored
    P = local(u32, 4); P[j]; P[0]; len(P)
    # a large array
    P = local(u32, 70); P[x % 73] = a; P[n + 60] = b; P[x % 73]; P[69]
""")

_LAYOUT_PATTERNS = split_patterns("""
    # axes of length 1
    R = table(tensor(u32, 4), 1, 3, 1, 3); R[u32(p), j, u32(q), k]
    # loads that differ only in an inner index
    R = table(tensor(u32, 3), 4, 2, 4); R[j, 0, k]; R[j, 1, k]; R[j, 1, 0]; R[k, 1, j]
    # an empty inner axis
    R = table(tensor(u32, 3), 3, 0, 2); R[j, 0, 0]; len(R); R.dim(2)
    # records of 1 and of 8 words
    P = local(record(1), 3); Q = local(record(8), 3); P[j, u32(p)] = x; Q[j, n] = a
    P[k, 0]; Q[k, n]
    # long records
    R = table(record(300), 3, 300); R[j, x % 310]; R[1, 299]; R[1, 300]
    # read-only tensors of one type and two shapes
    R = table(tensor(u32, 2), 3, 5); S = table(tensor(u32, 2), 6, 2)
    R[j, m]; S[m, j]; R[j, k] - S[j, k]; R.dim(1); S.dim(1)
    # writable tensors of one type and two shapes
    M = storage(tensor(u32, 3), N, 2, 3); O = storage(tensor(u32, 3), N - 3, 4, 2)
    M[i, j, k] = a; O[i, j, k] = b; O.atomic('add', (i, k, j), M[i, k, j])
    # records of one type and two counts
    R = table(record(3), 2, 3); S = table(record(3), 5, 3); R[m, j]; S[m, j]; len(R); len(S)
    # a tensor of u64
    R = table(tensor(u64, 3), 3, 5, 2); R[j, m, k]
    # a tensor of f16
    M = storage(tensor(f16, 3), N, 1, 3); M[i, 0, j] = f16(n); M[i, 0, k]
""")

_ATOMIC_PATTERNS = split_patterns("""
    # neutral and absorbing operands
    M.atomic('add', e, 0); M.atomic('or', e, 0); M.atomic('and', e, -1); M.atomic('min', e, MAX)
    M.atomic('xor', e, -1); M.atomic('and', e, 0); M.atomic('add', e, -1); M.atomic('max', e, 0)
    # consecutive atomics
    _ = M.atomic('add', e, a); M.atomic('add', e, b); _ = M.atomic('min', e, a)
    _ = M.atomic('max', e, b); M[e]
    # unused results
    _ = M.atomic('exchange', e, a); _ = M.atomic('compare_exchange', e, b, a if p else b); M[e]
    v = M.atomic('add', e, 1); M[e]
    # results that fold away
    M.atomic('add', e, 1) * 0; M.atomic('add', e, 2) & 0; a if True else M.atomic('add', e, 4)
    False and M.atomic('add', e, 8) == 0; M.atomic('add', e, 1) - M.atomic('add', e, 1); M[e]
    # a result that only a branch uses
    v = M.atomic('add', e, a)
    if p: v
    M[e]
    # a result that is used twice
    v = M.atomic('add', e, 3); v * v + v
    # an empty branch on an atomic
    if M.atomic('add', e, 1) == a: pass
    M[e]
    # a compare-exchange of literals
    M[e] = T(j); M.atomic('compare_exchange', e, 1, 2); M[e]; M.atomic('compare_exchange', e, 0, 1)
    M.atomic('compare_exchange', e, 7, 0); M[e]
    # a compare-exchange loop
    v = a
    for s in range(3):
        old = M.atomic('compare_exchange', e, v * 3 + 1, v)
        if old == v: break
        v = old
    M[e]
    # an invariant atomic in a loop
    for s in range(m): _ = M.atomic('add', e, a)
    M[e]
""")


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(), settings)


def _iter_families() -> Iterator[Family]:
    for name, location in _LOCATIONS.items():
        yield _create_dependence_family(f"dependences in {name}", location, slice(None))
    for name, location in _OTHER_LOCATIONS.items():
        quick_count = 4 if location.type is U32 else 2
        yield _create_dependence_family(f"dependences in {name}", location, slice(quick_count))
        yield _create_dependence_family(
            f"more dependences in {name}", location, slice(quick_count, None)
        )
    yield Family("index expressions", _INDEX_PATTERNS, setup=_WINDOW_SETUP)
    for element, type_, view, ratio, wide in _VIEWS:
        yield Family(
            f"{element} viewed as {view}",
            {name: text.format(ratio=ratio, wide=wide) for name, text in _VIEW_PATTERNS.items()},
            type=type_,
            setup=f"M = storage({element}, (N - 2) * {ratio} - 1); V = M.view({view})",
            in_quick_run=type_ is U32,
        )
    yield Family("scalar replacement", _PRIVATE_ARRAY_PATTERNS)
    for type_ in (U32, I32):
        for space, setup in (
            ("storage", "M = storage(T, N - 2); e = i"),
            ("workgroup memory", "M = shared(T, SIZE - 2); e = t"),
        ):
            yield Family(
                f"atomics on {type_} in {space}",
                _ATOMIC_PATTERNS,
                type=type_,
                setup=setup,
                batch_size=10,
                in_quick_run=(type_ is U32) == (space == "storage"),
            )
    yield from map(_create_tensor_family, range(1, MAX_TENSOR_RANK + 1))
    yield Family("tensor and record layouts", _LAYOUT_PATTERNS, batch_size=4)
    yield from _iter_large_index_families()


def _create_dependence_family(name: str, location: _Location, selection: slice) -> Family:
    """Return the family `name`: two accesses to `location` around each related statement.

    `selection` applies to each list of statements. Only a selection from the start is part of a
    quick run.
    """
    patterns = {}
    for clobber, text in list(_CLOBBERS.items())[selection]:
        patterns[f"two loads around {clobber}"] = f"v = M[{{index}}]\n{text}v; M[{{index}}]"
        patterns[f"a store and a load around {clobber}"] = (
            f"M[{{index}}] = fresh()\n{text}M[{{index}}]"
        )
    for reader, text in list(_READERS.items())[selection]:
        patterns[f"two stores around {reader}"] = (
            f"M[{{index}}] = fresh()\n{text}M[{{index}}] = fresh()"
        )
    for other, text in list(_OTHER_DEPENDENCES.items())[selection]:
        needs_u32 = re.search(r"[+*]|T\(|= x", text)
        if location.type is U32 or not needs_u32:
            patterns[other] = text
    barrier = f"barrier(storage={'storage(' in location.setup})"
    fields = vars(location) | {"barrier": barrier}
    family = Family(
        name,
        {
            pattern_name: text.format_map(fields)
            for pattern_name, text in patterns.items()
            if (location.has_atomics or "atomic" not in text)
            and (location.peer or "{peer}" not in text)
        },
        setup=location.setup,
        batch_size=12,
        in_quick_run=not selection.start,
        type=location.type,
    )
    if location.has_one_invocation:
        return replace(family, workgroup_size=(1, 1, 1), workgroups=(1, 1, 1))
    return family


def _create_tensor_family(rank: int) -> Family:
    """Return a family that accesses tensors of `rank`, with an index out of bounds on each axis."""
    shape = (3, 2, 5, 4, 2, 3, 2, 3)[:rank]
    lines = [
        f"R = table(tensor(u32, {rank}), {', '.join(map(str, shape[::-1]))})",
        f"M = storage(tensor(u32, {rank}), {', '.join(map(str, shape))})",
        "rest = i * 19",  # coprime to each length, so that the indices are distinct
    ]
    for axis, length in enumerate(shape):
        lines += [f"e{axis} = rest % {length}", f"rest /= {length}"]
        # The offset of this index wraps to an in-bounds one, or is that of the next row.
        lines += [f"f{axis} = e{axis} + ({length} if p else 2 ** 31) * u32(n == {axis})"]
    indices = ", ".join(f"f{axis}" for axis in range(rank))
    reversed_indices = ", ".join(f"f{axis}" for axis in reversed(range(rank)))
    patterns = {
        "load": f"R[{reversed_indices},]",
        "load at literal indices": f"R[{', '.join(str(length - 1) for length in shape[::-1])},]",
        "lengths": "; ".join(f"M.dim({axis})" for axis in range(rank)),
        "store and atomic": (
            f"if i < {math.prod(shape)}: M[{indices},] = x; M.atomic('add', ({indices},), i)"
        ),
    }
    return Family(f"tensors of rank {rank}", patterns, setup="\n".join(lines))


def _iter_large_index_families() -> Iterator[Family]:
    """Yield families whose indices exceed 16, 20 and 24 bits.

    Each invocation stores at an index with and without the high bit, and its neighbor loads both.
    """
    exchange = (
        "e = i; M[{low}] = fresh(); M[{high}] = fresh(); barrier()\n"
        f"e = {_NEXT}; M[{{low}}]; M[{{high}}]"
    )
    for element, bit, in_quick_run in (
        ("u32", 16, True),
        ("u32", 20, True),
        ("bytes", 24, True),
        ("u64", 20, False),
        ("u32", 24, False),
    ):
        type_ = U64 if element == "u64" else U32
        source = exchange.format(low="e", high=f"e + 2 ** {bit}")
        patterns = {"store and load": source}
        if element == "u32":
            patterns["atomic"] = (
                f"barrier(); M.atomic('add', i + 2 ** {bit}, x); M[i]; M[i + 2 ** {bit}]"
            )
        yield Family(
            f"{element} indices past 2^{bit}",
            patterns,
            type=type_,
            setup=f"M = scratch({element}, 2 ** {bit} + N - 3)",
            in_quick_run=in_quick_run,
        )
    yield Family(
        "read-only indices past 2^20",
        {"load": "R[2 ** 20 + i]; R[x >> 12]; R.view(u32)[2 ** 18 + i]; len(R)"},
        setup="R = table(bytes, 2 ** 20 + N - 3)",
    )
    yield Family(
        "tensor offsets past 2^20",
        {"store and load": exchange.format(low="0, e", high="16, e")},
        setup="M = scratch(tensor(u32, 2), 17, 2 ** 16)",
    )

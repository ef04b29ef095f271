"""Checks the 8- and 16-bit integers, which most backends hold in 32-bit registers.

Each family is one program, so these suffice for a quick run to cover every operation on them.
"""

from collections.abc import Iterator
from itertools import product

from vyre_conform.strategies.values import get_edge_patterns
from vyre_conform.suites.directed.family import (
    Family,
    create_expression_family,
    create_jobs,
    split_expressions,
    split_patterns,
)
from vyre_conform.suites.job import Job, Settings
from vyre_spec import OPERATORS, Type
from vyre_spec.casts import get_cast_targets
from vyre_spec.literals import encode
from vyre_spec.operators import COLLECTIVE_IDENTITIES
from vyre_spec.types import FLOATS, SCALARS, SMALL_INTEGERS, get_integer_range, get_view_types

_OPERANDS = {"shl": "a, x", "shr": "a, x", "select": "p, a, b"}
"""The operands of the operators that take more than one type."""
_WRAPPED_RESULTS = split_expressions("""
    a + b; a - b; a * b; -a; ~a; abs(a); a / b; a << x; a << 3; a >> x; mul_hi(a, b); abs_diff(a, b)
    reverse_bits(a); T(x); a + MAX; T(MAX) + 2; T(MIN) / -1
""")
_MEMORY_PATTERNS = split_patterns("""
    # a read-only buffer
    R = table(T, N - 3); R[i]; R[i + j]
    # a uniform buffer
    U = constants(T, 7); U[n]
    # neighbors in a storage buffer
    M[i] = a; u32(M[i])
    # neighbors in a workgroup buffer
    S = shared(T, SIZE); S[t] = a; barrier(); S[t ^ 1]
    # neighbors in a private buffer
    P = local(T, 3); P[j] = a; P[k] = b; P[0]; P[1]; P[2]
    # a tensor
    G = storage(tensor(T, 2), N, 3); G[i, j] = a; G[i, k]
""")
_VIEW_PATTERN = """
M = storage(T, N * {ratio} - 1); V = M.view({view})
V[i]; M[i * {ratio} + 1] = a; V[i]; V[i] = {view}(x); M[i * {ratio} + j % {ratio}]
"""


def generate_jobs(settings: Settings) -> Iterator[Job]:
    return create_jobs(_iter_families(settings), settings)


def _iter_families(settings: Settings) -> Iterator[Family]:
    types = [type_ for type_ in SMALL_INTEGERS if type_ in settings.types]
    for type_ in types:
        yield create_expression_family("operators", _iter_operations(type_), type_)
        yield Family(f"buffers of {type_}", _MEMORY_PATTERNS, type=type_, setup="M = storage(T, N)")
        views = {
            f"as {view}": _VIEW_PATTERN.format(view=view, ratio=view.stride // type_.stride)
            for view in get_view_types(type_)
        }
        yield Family(f"views of {type_}", views, type=type_)
        yield Family(f"collectives on {type_}", _list_collectives(type_), type=type_, batch_size=16)
    for other in SCALARS if types else ():
        conversions = _iter_conversions(other)
        yield create_expression_family("small casts", conversions, other, _list_limit_bits(other))


def _iter_operations(type_: Type) -> Iterator[str]:
    """Yield each operator on `type_`, and then uses of results whose upper bits may be stale."""
    for name, operator in OPERATORS.items():
        if type_ in operator.types:
            yield f"{name}({_OPERANDS.get(name, ', '.join('ab'[: operator.arity]))})"
    for result in _WRAPPED_RESULTS:
        yield from (f"({result}) >> 1", f"T({result}) < c", f"T({result}) == c")


def _list_collectives(type_: Type) -> dict[str, str]:
    ops = [op for op in COLLECTIVE_IDENTITIES if type_ in OPERATORS[op].types]
    # Odd factors keep a product from becoming zero.
    patterns = {op: f"v = a | {int(op == 'mul')}; reduce('{op}', v); scan('{op}', v)" for op in ops}
    return patterns | {"broadcast": "broadcast(a, g * 9)"}


def _iter_conversions(other: Type) -> Iterator[str]:
    """Yield each conversion between the scalar `other`, which `a` has, and a small integer."""
    for small in SMALL_INTEGERS:
        yield from (f"{small}(a)", f"T({small}(x))")
        if small in get_cast_targets("bitcast", other):
            yield from (f"bitcast(a, {small})", f"bitcast({small}(x), T)")


def _list_limit_bits(source: Type) -> list[int]:
    """Return the bits of edge values of `source`, and of those around small integers' limits."""
    if source not in FLOATS:
        return list(get_edge_patterns(source))
    ranges = map(get_integer_range, SMALL_INTEGERS)
    limits = {limit for values in ranges for limit in (values.start, values.stop)}
    numbers = [limit + step for limit, step in product(sorted(limits), (-1.5, -1, -0.5, 0, 0.5))]
    return [*get_edge_patterns(source), *(encode(source, number) for number in numbers)]

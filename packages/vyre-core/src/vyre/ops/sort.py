"""Stable sorts. Floats are in NumPy's order: the two zeros are equal, and NaNs come last."""

from vyre.ops.kit.arguments import ArrayLike, Result, Where, check_same_length, vector
from vyre.ops.kit.family import Family
from vyre.ops.kit.mapping import mapped
from vyre.ops.kit.radix_sort import radix_sort_pairs
from vyre.plans import Array, plan
from vyre_spec import U32

family = Family("sort")


@family.op()
def sort(a: ArrayLike, *, backend: Where = None) -> Result:
    """Return the elements of `a` in ascending order."""
    return _sort_pairs(vector("a", a), (), backend=backend)[0]


@family.op()
def argsort(a: ArrayLike, *, backend: Where = None) -> Result:
    """Return the indices that would sort `a`, as u32."""
    return _sort_indices(vector("a", a), backend=backend)


@family.op()
def sort_by_key(
    keys: ArrayLike, values: ArrayLike, *, backend: Where = None
) -> tuple[Result, Result]:
    """Return `keys` and `values`, both sorted by `keys`."""
    keys = vector("keys", keys)
    values = vector("values", values)
    check_same_length(keys=keys, values=values)
    keys, values = _sort_pairs(keys, (values,), backend=backend)
    return keys, values


@plan
def _sort_pairs(keys: Array, values: tuple[Array, ...]) -> tuple[Array, ...]:
    return radix_sort_pairs(keys, *values)


@plan
def _sort_indices(a: Array) -> Array:
    return radix_sort_pairs(a, mapped(lambda i: i, U32, a.length))[1]

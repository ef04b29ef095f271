"""Common monoids: sum, minimum, maximum and argmin, and their segmented forms."""

from functools import cache
from typing import Any

import numpy as np

import vyre
from vyre import i64
from vyre.ops.kit.mapping import INVALID_INDEX
from vyre.ops.kit.states import State, get_accumulator_type, select_state
from vyre_spec import BOOL, U32, Monoid, Type
from vyre_spec.laws import Constant
from vyre_spec.literals import decode
from vyre_spec.types import FLOATS, SMALL_INTEGERS


@cache
def make_sum_monoid(element: Type, field_count: int = 1) -> Monoid:
    """Return the monoid that sums `field_count` fields of type `element` independently.

    Float addition is not associative. It is deterministic because the reduction tree is fixed.
    """
    types = (get_accumulator_type(element),) * field_count
    return Monoid("sum", types, (0,) * field_count, _add_fields, commutes=True)


@vyre.function
def _add_fields(earlier: State, later: State) -> State:
    return tuple([x + y for x, y in zip(earlier, later, strict=True)])


@vyre.function
def _add_saturating(earlier: State, later: State) -> State:
    return (earlier[0] + min(later[0], ~earlier[0]),)


SATURATING_SUM = Monoid("saturating sum", (U32,), (0,), _add_saturating, commutes=True)
"""Sums counts that size an array, where a wrapped total would allocate too few elements."""


@cache
def extreme(op: str, element: Type) -> Monoid:
    """Return the minimum or maximum monoid of type `element`, for `op` "min" or "max"."""
    type_ = BOOL if element is BOOL else get_accumulator_type(element)
    identity = Constant.HIGHEST if op == "min" else Constant.LOWEST
    min_or_max: Any = min if op == "min" else max
    if type_ in FLOATS:  # the builtins keep the first of -0.0 and 0.0, and so do not commute
        min_or_max = np.minimum if op == "min" else np.maximum

    @vyre.function
    def select_extremum(earlier: State, later: State) -> State:
        return (earlier[0].dtype(min_or_max(earlier[0], later[0])),)

    # The identity is the result of an empty segment, so it must survive a cast to `element`.
    identity_type = element if element in SMALL_INTEGERS else type_
    identity_value = decode(identity_type, identity.bits(identity_type))
    return Monoid(op, (type_,), (identity_value,), select_extremum, commutes=True)


@cache
def make_argmin_monoid(key_type: Type) -> Monoid:
    """Return the argmin monoid of (unsigned `key_type`, index) pairs. Ties keep the lower index."""
    identity = Constant.HIGHEST.bits(key_type), INVALID_INDEX
    return Monoid("least key", (key_type, U32), identity, _select_smaller_key, commutes=True)


@vyre.function
def _select_smaller_key(x: State, y: State) -> Any:
    return select_state((x[0] < y[0]) | ((x[0] == y[0]) & (x[1] < y[1])), x, y)


@vyre.function
def extract_index(state: State, *extra_args: Any) -> State:
    """Return the last field of `state` as an i64 index, with -1 for `INVALID_INDEX`."""
    return (vyre.select(state[-1] == INVALID_INDEX, i64(-1), i64(state[-1])),)


def make_segmented_monoid(monoid: Monoid) -> Monoid:
    """Return `monoid` with a head flag before each state, which restarts the scan where set."""

    @vyre.function
    def combine_segments(earlier: State, later: State) -> State:
        combined = monoid.combine(earlier[1:], later[1:])
        return (earlier[0] | later[0], *select_state(later[0], later[1:], combined))

    name = f"{monoid.name} by segments"
    return Monoid(name, (BOOL, *monoid.types), (False, *monoid.identity), combine_segments)

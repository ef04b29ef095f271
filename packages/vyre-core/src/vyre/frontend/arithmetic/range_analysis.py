"""Range analysis: bounds on Python integers, from intervals, guards and branch conditions."""

from collections.abc import Hashable, Mapping, Sequence

from vyre.frontend.arithmetic.intervals import ZERO, Bound, Interval, get_hull
from vyre.frontend.arithmetic.values import PythonInt
from vyre.frontend.guards import Guards
from vyre_spec import I32, U32, Type, Value

type Facts = Mapping[Hashable, Interval]
"""What is known of some integers on the current path, by the key of each one's value."""

_NEGATED = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}
REFLECTED_COMPARISONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def refine_interval(number: PythonInt, facts: Facts) -> Interval:
    """Return the interval of `number` where `facts` hold."""
    interval = number.interval
    if not facts or isinstance(number.value, int):
        return interval
    if fact := facts.get(number.value.key):
        interval = interval.intersect(fact)
    if number.offset and (fact := facts.get(number.offset.anchor)):
        interval = interval.intersect(fact + number.offset.delta)
    return interval


class RangeAnalysis:
    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.facts: Facts = {}
        self._implications: dict[Hashable, tuple[Facts, Facts]] = {}
        """For a condition: the facts if it is false, and those if it is true."""

    def get_interval(self, number: PythonInt) -> Interval:
        """Return the interval of `number` on the current path."""
        return refine_interval(number, self.facts)

    def proves_at_most(self, first: Interval, second: Interval) -> bool:
        """Return whether no value in `first` exceeds any in `second`. This may add a guard."""
        return first.maximum <= second.minimum or self._proves_order(first.high, second.low)

    def proves_nonnegative(self, interval: Interval) -> bool:
        return self.proves_at_most(ZERO, interval)

    def proves_within(self, interval: Interval, minimum: int, maximum: int) -> bool:
        return self.proves_at_most(
            Interval.from_constant(minimum), interval
        ) and self.proves_at_most(interval, Interval.from_constant(maximum))

    def proves_fit(self, interval: Interval, type_: Type) -> bool:
        limits = Interval.from_type(type_)
        return self.proves_within(interval, limits.minimum, limits.maximum)

    def proves_subset(self, inner: Interval, outer: Interval) -> bool:
        """Return whether the launch-dependent bounds of `outer` enclose those of `inner`."""
        static = inner.drop_terms()
        return (
            self._proves_order(outer.low, static.low) or self._proves_order(outer.low, inner.low)
        ) and (
            self._proves_order(static.high, outer.high)
            or self._proves_order(inner.high, outer.high)
        )

    def _proves_order(self, lesser: Bound, greater: Bound) -> bool:
        if lesser.term == greater.term:
            return lesser.offset <= greater.offset
        return self.guards.try_assume(f"{lesser} <= {greater}")

    def select_type(self, *intervals: Interval) -> Type | None:
        """Return the cheapest integer type that is proved to hold all of `intervals`, if any."""
        hull = get_hull(*[interval.drop_terms() for interval in intervals])
        for type_ in (U32 if hull.minimum >= 0 else I32, hull.wide_type):
            if all(self.proves_fit(interval, type_) for interval in intervals):
                return type_
        return None

    def record_comparison(self, result: Value, op: str, left: PythonInt, right: PythonInt) -> None:
        """Record what `result`, which is `left op right`, implies about its operands."""
        if_false, if_true = (
            _intersect_facts(
                self._derive_facts(left, relation, right),
                self._derive_facts(right, REFLECTED_COMPARISONS[relation], left),
            )
            for relation in (_NEGATED[op], op)
        )
        self._implications[result.key] = if_false, if_true

    def record_negation(self, result: Value, operand: Value) -> None:
        if implications := self._implications.get(operand.key):
            self._implications[result.key] = implications[1], implications[0]

    def record_connective(
        self, result: object, operands: Sequence[object], *, is_and: bool
    ) -> None:
        """Record what `result` implies: the `and` of `operands` if `is_and`, else their `or`.

        All operands are true if their `and` is, and false if their `or` is.
        """
        if not isinstance(result, Value):
            return
        facts: Facts = {}
        for operand in operands:
            if isinstance(operand, Value) and operand.key in self._implications:
                facts = _intersect_facts(facts, self._implications[operand.key][is_and])
        if facts:
            self._implications[result.key] = ({}, facts) if is_and else (facts, {})

    def assume_condition(self, condition: Value, *, is_true: bool) -> None:
        """Continue the analysis on the path on which `condition` equals `is_true`."""
        if implications := self._implications.get(condition.key):
            self.facts = _intersect_facts(self.facts, implications[is_true])

    def merge_paths(self, paths: Sequence[Facts]) -> None:
        """Continue after a branch, with what is known at the end of each of `paths`."""
        first, *others = paths
        self.facts = {
            key: get_hull(*[facts[key] for facts in paths])
            for key in first
            if all(key in facts for facts in others)
        }

    def _derive_facts(self, number: PythonInt, relation: str, other: PythonInt) -> Facts:
        """Return what follows about `number` from `number relation other`."""
        if isinstance(number.value, int):
            return {}
        interval = self.get_interval(number)
        limit = self.get_interval(other)
        if relation == "ne" and limit.minimum == limit.maximum == interval.minimum:
            relation = "gt"
        if relation == "ne":
            return {}
        limit = limit.add_constant({"lt": -1, "gt": 1}.get(relation, 0))
        if relation in ("lt", "le"):
            limit = Interval.from_bounds(interval.minimum, limit.maximum, None, limit.high)
        elif relation in ("gt", "ge"):
            limit = Interval.from_bounds(limit.minimum, interval.maximum, limit.low, None)
        if number.offset and number.offset.delta.is_exact:
            return {number.value.key: limit, number.offset.anchor: limit - number.offset.delta}
        return {number.value.key: limit}


def _intersect_facts(first: Facts, second: Facts) -> Facts:
    shared = {key: first[key].intersect(second[key]) for key in first if key in second}
    return {**first, **second, **shared}

"""The interval of a Python integer encloses every value that it takes."""

import operator

from hypothesis import given, settings
from hypothesis import strategies as st

from vyre.frontend.arithmetic.integers import IntegerArithmetic
from vyre.frontend.arithmetic.intervals import Interval
from vyre.frontend.arithmetic.range_analysis import RangeAnalysis
from vyre.frontend.arithmetic.values import PythonInt
from vyre.frontend.guards import Guards, LaunchArguments, evaluate_derived
from vyre_spec import I64, U32, Builder

OPERATORS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "min": min,
    "max": max,
    "shl": lambda value, count: value << min(count, 64),
    "shr": operator.rshift,
}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
STEP_COUNT = 12


def compute_values(function, left_values, right_values, invocations):
    """Return `function` of `left_values` and `right_values` for `invocations` that do not trap."""
    values = {}
    for invocation in invocations:
        try:
            value = function(left_values[invocation], right_values[invocation])
        except (ZeroDivisionError, ValueError):
            continue
        if -(2**63) <= value < 2**63:
            values[invocation] = value
    return values


@settings(max_examples=5 * settings().max_examples)
@given(st.randoms(use_true_random=True))
def test_intervals_enclose_values(rng):
    invocation_count = rng.randint(1, 9)
    scalars = rng.randint(-6, 9), rng.choice([-3, 0, 1, 4, 2**31, -(2**40)])
    launch = LaunchArguments((), scalars, (invocation_count, 1, 1))
    b = Builder(workgroup_size=1)
    ranges = RangeAnalysis(Guards(launch))
    integers = IntegerArithmetic(b, ranges)
    invocations = set(range(invocation_count))
    indices = Interval.from_term("n[0]", U32).get_indices()
    numbers = [(PythonInt(b.invocation_id(), indices), {k: k for k in invocations})] * 2
    for position, scalar in enumerate(scalars):
        interval = Interval.from_term(f"index(s[{position}])", I64)
        number = PythonInt(b.uniform(f"s{position}", I64, 1)[0], interval)
        numbers.append((number, dict.fromkeys(invocations, scalar)))

    centered = integers.apply_operator("sub", numbers[0][0], numbers[2][0])  # it has both signs
    numbers.append((centered, {k: k - scalars[0] for k in invocations}))

    for _ in range(STEP_COUNT):
        op = rng.choice([*OPERATORS, *["abs", "mul"] * 3, rng.choice(COMPARISONS), "lt"])
        operands = [rng.choice(rng.choice([numbers, numbers[-2:]])) for _ in range(2)]
        if op != "abs" and rng.random() < 0.3:
            side = rng.randrange(2)
            constant = rng.randint(0 if op in ("shl", "shr") else -4, 8)
            operands[side] = constant, dict.fromkeys(invocations, constant)
        (left, left_values), (right, right_values) = operands
        if op in COMPARISONS:
            outcome = rng.random() < 0.5
            ranges.assume_condition(integers.compare_numbers(op, left, right), is_true=outcome)
            results = compute_values(getattr(operator, op), left_values, right_values, invocations)
            invocations = {k for k, result in results.items() if result == outcome}
        else:
            result = (
                integers.get_magnitude(left)
                if op == "abs"
                else integers.apply_operator(op, left, right)
            )
            function = OPERATORS.get(op, lambda value, _: abs(value))
            values = compute_values(function, left_values, right_values, invocations)
            numbers.append((result, values))
            invocations = set(values)
        if not invocations:
            return
        for number, values in numbers:
            interval = integers.to_python_int(number).interval
            low, high = evaluate_derived([str(interval.low), str(interval.high)], launch)
            for invocation in invocations:
                assert max(low, interval.minimum) <= values[invocation], (op, interval)
                assert values[invocation] <= min(high, interval.maximum), (op, interval)

"""The indices that a slice selects from an axis of an array."""

from typing import Any

from vyre.frontend.arithmetic.integers import IntegerArithmetic
from vyre.frontend.arithmetic.values import PythonInt, describe_type, is_dynamic, is_float
from vyre.frontend.ranges import RuntimeSequence, create_range
from vyre_spec import BuildError


def resolve_slice(
    integers: IntegerArithmetic, selector: slice, length: int | PythonInt
) -> RuntimeSequence:
    """Return `range(*selector.indices(length))`, computed with `integers`."""
    step = 1 if selector.step is None else selector.step
    if not isinstance(step, int) or step == 0:
        actual = f"a run-time {describe_type(step)}" if is_dynamic(step) else f"{step!r:.40}"
        cause = f"the step of a slice must be a nonzero constant integer, not {actual}"
        raise BuildError(cause, "loop over a range, and index the array")
    for bound in (selector.start, selector.stop):
        if is_float(bound):
            cause = f"the bound of a slice must be an integer, not {describe_type(bound)}"
            raise BuildError(cause, "convert it, as in int(x)")
    if isinstance(length, int) and all(
        isinstance(bound, int | None) for bound in (selector.start, selector.stop)
    ):
        return create_range(integers, *selector.indices(length))
    apply = integers.apply_operator
    lowest = -(step < 0)
    highest = apply("add", length, lowest) if lowest else length

    def clamp_bound(bound: Any, default: int | PythonInt) -> int | PythonInt:
        if bound is None:
            return default
        index = integers.to_python_int(bound)
        if integers.ranges.proves_nonnegative(index.interval):
            return apply("min", index, highest)
        from_start = apply("min", apply("max", index, 0), highest)
        from_end = apply("max", apply("add", apply("min", index, 0), length), lowest)
        is_negative = integers.compare_numbers("lt", index, 0)
        return integers.select_number([is_negative], [from_start, from_end])

    start, stop = (lowest, highest) if step > 0 else (highest, lowest)
    return create_range(
        integers, clamp_bound(selector.start, start), clamp_bound(selector.stop, stop), step
    )

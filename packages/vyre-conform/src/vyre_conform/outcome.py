"""The outcome of a run (output arrays or a trap), and its comparison with an expected one."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from vyre_conform.reference.values import Values, to_bits
from vyre_spec import TrapError, VyreError
from vyre_spec.case import ExpectedTrap

Arrays = Mapping[str, Values]
Outcome = Arrays | ExpectedTrap
Bounds = Mapping[str, tuple[Values, Values]]


def run_on_copies(run: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
    """Call `run` on copies of `inputs`, and raise `VyreError` if it modifies one of them."""
    copies = {name: array.copy() for name, array in inputs.items()}
    results = run(dict(copies))
    for name, array in inputs.items():
        if copies[name].tobytes() != array.tobytes():
            raise VyreError(f"the backend modified input buffer {name!r}", "write to a copy")
    return {name: np.asarray(array) for name, array in results.items()}


def capture_outcome(run: Callable[[Arrays], Arrays], inputs: Arrays) -> Outcome:
    """Return the output arrays of `run` on `inputs`, or the trap that it raises."""
    try:
        return run_on_copies(run, inputs)
    except TrapError as trap:
        return ExpectedTrap(message=trap.message, value=int(trap.value))


def describe_error(error: BaseException) -> str:
    return f"raised {type(error).__name__}: {error}"


def get_error_prefix(message: str) -> str:
    """Return the `raised ErrorType: ` prefix that `describe_error` put in `message`, or ""."""
    match = re.match(r"raised (\w+: )+", message)
    return match[0] if match else ""


def describe_difference(
    actual: Outcome, expected: Outcome, within: Bounds | None = None
) -> str | None:
    """Describe the first mismatch between `actual` and `expected`, or return None.

    Buffers in `expected` are compared bitwise, and those in `within` against inclusive bounds.
    Other buffers of `actual` are ignored.
    """
    if isinstance(actual, ExpectedTrap) or isinstance(expected, ExpectedTrap):
        if type(actual) is type(expected) and actual == expected:
            return None
        return f"produced {_describe_outcome(actual)}, expected {_describe_outcome(expected)}"
    bounds = {name: (array, array) for name, array in expected.items()} | dict(within or {})
    for name, (low, high) in bounds.items():
        if name not in actual:
            return f"output buffer {name!r} is missing"
        output = actual[name]
        if (output.dtype, output.shape) != (low.dtype, low.shape):
            return f"buffer {name!r} is {_format_layout(output)}, expected {_format_layout(low)}"
        is_exact = low is high
        with np.errstate(invalid="ignore"):
            matches = (
                to_bits(output) == to_bits(low) if is_exact else (low <= output) & (output <= high)
            )
        if not matches.all():
            index = tuple(np.argwhere(~matches)[0].tolist())
            allowed = _format_element(low, index)
            if not is_exact:
                allowed += f" to {_format_element(high, index)}"
            return (
                f"{name}{list(index)} is {_format_element(output, index)}, expected {allowed}; "
                f"{(~matches).sum()} of {matches.size} elements differ"
            )
    return None


def _format_layout(array: Values) -> str:
    return f"{array.dtype}{list(array.shape)}"


def _format_element(array: Values, index: tuple[int, ...]) -> str:
    return f"{array[index]} ({int(to_bits(array)[index]):#x})"


def _describe_outcome(outcome: Outcome) -> str:
    if isinstance(outcome, ExpectedTrap):
        return f"the trap {outcome.message!r} with value {outcome.value}"
    return "output buffers"

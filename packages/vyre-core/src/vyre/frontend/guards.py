"""Specialization on a launch's sizes and scalar arguments.

A kernel is translated for one example launch. The translator may test a *guard*, such as "the grid
is no longer than `x`", on that launch, and omit a run-time check if it holds. The translation then
serves every launch on which each guard has the same outcome. It may also leave a *derived value*,
such as `0.5 * dt`, to be computed by the host at each launch.

Both are Python expressions over `a` (the array arguments), `s` (the scalar arguments) and `n` (the
invocations on each axis). vyre generates their text, and none of the user's text is in them.
"""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

EVALUATION_ERRORS = ArithmeticError, ValueError, TypeError, AttributeError, IndexError
_NAMESPACE: dict[str, Any] = {"math": math, "index": operator.index}
_SCALAR = re.compile(r"\bs\[\d+\]")
_SYMBOL = re.compile(r"(?:index|float)\(s\[\d+\]\)|a\[\d+\]\.shape\[\d\]|\bn\[\d\]")
_MAX_UNCACHED_GUARDS = 3


class LaunchArguments(NamedTuple):
    """What guards and derived values can read. Of an array they read only `shape`."""

    arrays: Sequence[Any]
    scalars: Sequence[Any]
    counts: Sequence[int]


@lru_cache(maxsize=4096)
def _compile_expression(text: str) -> Callable[..., Any]:
    function: Callable[..., Any] = eval(f"lambda a, s, n: {text}", _NAMESPACE)
    return function


def _evaluate_guard(text: str, launch: LaunchArguments) -> bool:
    """Evaluate the guard `text` on `launch`. One that raises, as on division by zero, is false."""
    try:
        return bool(_compile_expression(text)(*launch))
    except EVALUATION_ERRORS:
        return False


def evaluate_derived(expressions: Sequence[str], launch: LaunchArguments) -> tuple[Any, ...]:
    """Return the derived values `expressions` for `launch`, whose guards must already match."""
    return tuple([_compile_expression(text)(*launch) for text in expressions])


class Guards:
    """The guards that one translation tested, with their outcomes on `example`.

    Without an example no guard holds, which gives a program that is right for every launch.
    """

    def __init__(self, example: LaunchArguments | None) -> None:
        self.example = example
        self._outcomes: dict[str, bool] = {}

    def try_assume(self, text: str) -> bool:
        """Return whether the translation may rely on the condition `text`."""
        if self.example is None:
            return False
        if text not in self._outcomes:
            self._outcomes[text] = _evaluate_guard(text, self.example)
        return self._outcomes[text]

    def drop_example(self) -> None:
        """Release the example's arrays, once translation has ended."""
        self.example = None

    def matches_launch(self, launch: LaunchArguments) -> bool:
        """Return whether every guard has the same outcome on `launch` as on the example."""
        return all(
            _evaluate_guard(text, launch) == outcome for text, outcome in self._outcomes.items()
        )

    def compile_scalar_binder(
        self, derived: Sequence[str]
    ) -> Callable[..., tuple[Any, ...] | None] | None:
        """Return a function that rechecks the scalar guards and computes the `derived` values.

        It takes the array arguments, the scalar arguments and the invocation counts of a launch
        whose shapes already matched. It returns the scalar arguments followed by the derived
        values, or `None` if a guard on the scalars has another outcome. If no guard reads a scalar
        and `derived` is empty, return `None` instead of a function.
        """
        groups: defaultdict[frozenset[str], list[str]] = defaultdict(list)
        for text, outcome in self._outcomes.items():
            if scalars := frozenset(_SCALAR.findall(text)):
                groups[scalars].append(text if outcome else f"not {text}")
        if not groups and not derived:
            return None
        namespace = dict(_NAMESPACE)
        conditions = " and ".join(_memoize_guards(texts, namespace) for texts in groups.values())
        values = "".join(f"{text}, " for text in derived)
        source = f"lambda a, s, n: (*s, {values}) if {conditions or True} else None"
        binder: Callable[..., tuple[Any, ...] | None] = eval(source, namespace)
        return binder


def _memoize_guards(guards: Sequence[str], namespace: dict[str, Any]) -> str:
    """Return an expression for all of `guards`. If they are many, it calls a cache in `namespace`.

    Guards are grouped by their scalars, so an argument that changes repeats only its own.
    """
    conjunction = " and ".join(guards)
    if len(guards) <= _MAX_UNCACHED_GUARDS:
        return conjunction
    symbols = sorted(set(_SYMBOL.findall(conjunction)))
    body = _SYMBOL.sub(lambda match: f"x{symbols.index(match[0])}", conjunction)
    parameters = ", ".join(f"x{position}" for position in range(len(symbols)))
    name = f"guards{len(namespace)}"
    namespace[name] = lru_cache(maxsize=64)(eval(f"lambda {parameters}: {body}", _NAMESPACE))
    return f"{name}({', '.join(symbols)})"

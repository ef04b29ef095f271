"""The values of f-strings, whose run-time fields are formatted on the host."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from vyre.frontend.captures import Captures, is_immutable
from vyre.frontend.constexpr_limits import fold_constant
from vyre_spec import BuildError

_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}
"""By `ast.FormattedValue.conversion`."""


@dataclass(frozen=True, eq=False, repr=False)
class DeferredString:
    """The string `render(*operands)`, which is not known until the kernel has run."""

    render: Callable[..., str]
    operands: tuple[Any, ...]

    description = "an f-string with run-time values"

    def _reject_use(self, *_: object) -> NoReturn:
        """Keep constant folding from computing on this object in place of the string."""
        raise BuildError(f"{self.description} can only be printed", "pass it to print")

    __bool__ = __eq__ = __add__ = __radd__ = __repr__ = _reject_use
    __hash__ = _reject_use


def format_field(
    captures: Captures, value: Any, conversion: int, format_spec: Any
) -> str | DeferredString:
    """Return the replacement field for `value`, with its `conversion` and `format_spec`."""
    if conversion in _CONVERSIONS:
        value = _create_string(captures, _CONVERSIONS[conversion], value)
    return _create_string(captures, format, value, format_spec)


def join_strings(captures: Captures, parts: Iterable[Any]) -> str | DeferredString:
    return _create_string(captures, "".join, tuple(parts))


def _create_string(
    captures: Captures, render: Callable[..., str], *operands: Any
) -> str | DeferredString:
    """Return `render(*operands)`, which is deferred unless `operands` are immutable constants."""
    if not is_immutable(operands):
        return DeferredString(render, operands)
    constant: str = fold_constant(captures, render, *operands)
    return constant

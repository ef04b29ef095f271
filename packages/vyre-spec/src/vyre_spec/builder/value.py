"""Values of a program under construction, with Python's operators."""

import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, NoReturn, Self

from vyre_spec.errors import BuildError
from vyre_spec.expressions import Expr, Lit, Var
from vyre_spec.statements import Stmt
from vyre_spec.types import BOOL, UNSIGNED, Type

if TYPE_CHECKING:
    from vyre_spec.builder.function import FunctionBuilder


class Scope:
    """A block of statements. Its values can be used only while it is open."""

    __slots__ = ("depth", "open", "statements")

    def __init__(self, depth: int = 0) -> None:
        self.depth = depth
        self.open = True
        self.statements: list[Stmt] = []


def _make_binary_method(op: str) -> Callable[["Value", "Operand"], "Value"]:
    return lambda self, other: self.code.apply(op, self, other)


def _make_reflected_method(op: str) -> Callable[["Value", "Operand"], "Value"]:
    return lambda self, other: self.code.apply(op, other, self)


def _make_unary_method(op: str) -> Callable[["Value"], "Value"]:
    return lambda self: self.code.apply(op, self)


class Value:
    """The result of an operation, evaluated at the point where Python performed it.

    A Python number takes the type of the other operand. `/` and `%` are the IR's `div` and `mod`.
    """

    __slots__ = ("code", "constant", "expr", "key", "scope", "type")
    __array_ufunc__ = None

    def __init__(
        self, code: "FunctionBuilder", expr: Expr, type_: Type, scope: Scope | None = None
    ) -> None:
        self.code = code
        self.expr = expr
        self.type = type_
        self.scope = scope
        self.constant = expr.bits if type(expr) is Lit else None
        """The bit pattern, if this is a literal."""
        self.key: Hashable = expr.name if type(expr) is Var else tuple(expr.__dict__.values())
        """Equal keys imply equal values. A float literal is keyed by its bits."""

    __add__ = _make_binary_method("add")
    __radd__ = _make_reflected_method("add")
    __sub__ = _make_binary_method("sub")
    __rsub__ = _make_reflected_method("sub")
    __mul__ = _make_binary_method("mul")
    __rmul__ = _make_reflected_method("mul")
    __truediv__ = _make_binary_method("div")
    __rtruediv__ = _make_reflected_method("div")
    __mod__ = _make_binary_method("mod")
    __rmod__ = _make_reflected_method("mod")
    __and__ = _make_binary_method("bit_and")
    __rand__ = _make_reflected_method("bit_and")
    __or__ = _make_binary_method("bit_or")
    __ror__ = _make_reflected_method("bit_or")
    __xor__ = _make_binary_method("bit_xor")
    __rxor__ = _make_reflected_method("bit_xor")
    __lshift__ = _make_binary_method("shl")
    __rlshift__ = _make_reflected_method("shl")
    __rshift__ = _make_binary_method("shr")
    __rrshift__ = _make_reflected_method("shr")
    __lt__ = _make_binary_method("lt")
    __le__ = _make_binary_method("le")
    __gt__ = _make_binary_method("gt")
    __ge__ = _make_binary_method("ge")
    __neg__ = _make_unary_method("negate")
    __abs__ = _make_unary_method("abs")
    min = _make_binary_method("min")
    max = _make_binary_method("max")
    mul_hi = _make_binary_method("mul_hi")
    abs_diff = _make_binary_method("abs_diff")
    popcount = _make_unary_method("popcount")
    clz = _make_unary_method("clz")
    ctz = _make_unary_method("ctz")

    def __eq__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self.code.apply("eq", self, other)

    def __ne__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self.code.apply("ne", self, other)

    def __invert__(self) -> "Value":
        return self.code.apply("logical_not" if self.type is BOOL else "bit_not", self)

    def __floordiv__(self, other: "Operand") -> "Value":
        return self._require_unsigned() / other

    def __rfloordiv__(self, other: "Operand") -> "Value":
        return other / self._require_unsigned()

    def _require_unsigned(self) -> Self:
        if self.type not in UNSIGNED:
            raise BuildError(f"the IR's division of {self.type} does not floor", "use /")
        return self

    def __bool__(self) -> NoReturn:
        cause = f"a {self.type} value is not known until the program runs"
        raise BuildError(cause, "use `with builder.if_(...)`, and &, | and ~ for and, or and not")

    def __index__(self) -> NoReturn:
        cause = f"a {self.type} value is not known until the program runs"
        raise BuildError(cause, "use `with builder.loop(...)`, or index a buffer")

    def __repr__(self) -> str:
        return f"<{self.type} value>"

    def select(self, if_true: "Operand", if_false: "Operand") -> "Value":
        return self.code.apply("select", self, if_true, if_false)

    def cast(self, target: Type) -> "Value":
        return self.code.convert("cast", self, target)

    def bitcast(self, target: Type) -> "Value":
        return self.code.convert("bitcast", self, target)

    def lane(self, index: int) -> "Value":
        return self.code.lane(self, index)

    @property
    def lanes(self) -> list["Value"]:
        return [self.lane(index) for index in range(self.type.lanes)]


Operand = Value | bool | int | float


def _make_in_place_method(
    operator_function: Callable[[Value, Operand], Value],
) -> Callable[..., "Variable"]:
    def update_variable(self: "Variable", other: Operand) -> "Variable":
        self.set(operator_function(self, other))
        return self

    return update_variable


class Variable(Value):
    """A mutable value, read each time that it is used. `set` and augmented assignment change it."""

    __slots__ = ()

    def set(self, value: Operand) -> None:
        self.code.assign(self, value)

    def get(self) -> Value:
        """Return a copy of the current value, which later assignments do not affect."""
        return self.code.let(self)

    __iadd__ = _make_in_place_method(operator.add)
    __isub__ = _make_in_place_method(operator.sub)
    __imul__ = _make_in_place_method(operator.mul)
    __imod__ = _make_in_place_method(operator.mod)
    __itruediv__ = _make_in_place_method(operator.truediv)
    __ifloordiv__ = _make_in_place_method(operator.floordiv)
    __iand__ = _make_in_place_method(operator.and_)
    __ior__ = _make_in_place_method(operator.or_)
    __ixor__ = _make_in_place_method(operator.xor)
    __ilshift__ = _make_in_place_method(operator.lshift)
    __irshift__ = _make_in_place_method(operator.rshift)

"""Size expressions: non-negative integers that the host evaluates at run time, without wrapping."""

import operator
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import Field

from vyre_spec.node import BY_FORM, COMPOUND, SIMPLE, Name, Node
from vyre_spec.printer import format_name

SizeOp = Literal["add", "sub", "mul", "div", "div_ceil", "min", "max"]

SIZE_OPS: dict[SizeOp, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": lambda a, b: a - b if a > b else 0,
    "mul": operator.mul,
    "div": lambda a, b: b and a // b,
    "div_ceil": lambda a, b: b and -(-a // b),
    "min": min,
    "max": max,
}
_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


class Formula(Node):
    """The base of size expressions, with the operators that combine them."""

    def _apply_operator(self, op: SizeOp, other: "Size") -> "Arithmetic":
        return Arithmetic.model_validate({"op": op, "left": self, "right": other})

    def __add__(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("add", other)

    def __sub__(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("sub", other)

    def __rsub__(self, other: int) -> "Arithmetic":
        return Arithmetic(op="sub", left=other, right=self)  # type: ignore[arg-type]

    def __mul__(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("mul", other)

    def __floordiv__(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("div", other)

    def div_ceil(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("div_ceil", other)

    def min(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("min", other)

    def max(self, other: "Size") -> "Arithmetic":
        return self._apply_operator("max", other)


class Length(Formula):
    """The length of a buffer's first axis."""

    kind: Literal["buf_len"] = "buf_len"
    buffer: Name

    def __str__(self) -> str:
        return f"len({format_name(self.buffer)})"


class Named(Formula):
    """A size variable that a `let`, `read` or `repeat` step has defined."""

    kind: Literal["var"] = "var"
    name: Name

    def __str__(self) -> str:
        return format_name(self.name)


class BindingLimit(Formula):
    """The maximum bytes that the backend binds as one buffer. No result may depend on it."""

    kind: Literal["binding_limit"] = "binding_limit"

    def __str__(self) -> str:
        return "binding_limit()"


class Arithmetic(Formula):
    """A binary operation on sizes. `sub` saturates at zero, and division by zero is zero."""

    kind: Literal["binary"] = "binary"
    op: SizeOp
    left: "Size"
    right: "Size"

    def __str__(self) -> str:
        if self.op not in _SYMBOLS:
            return f"{self.op}({self.left}, {self.right})"
        return f" {_SYMBOLS[self.op]} ".join(
            f"({size})" if isinstance(size, Arithmetic) and size.op in _SYMBOLS else str(size)
            for size in (self.left, self.right)
        )


Size = Annotated[
    Annotated[int, Field(strict=True, ge=0, le=1 << 53), SIMPLE]
    | Annotated[Length | Named | BindingLimit | Arithmetic, Field(discriminator="kind"), COMPOUND],
    BY_FORM,
]

"""Statements. `block_fields` names the fields that hold nested statements."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from vyre_spec.expressions import Expr, Operation
from vyre_spec.node import Name, Node, Text, Word
from vyre_spec.types import Type


class Location(Node):
    """The position in a frontend's source file that a statement was generated from."""

    file: Text
    line: Word
    column: Word | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + ("" if self.column is None else f":{self.column}")


class Statement(Operation):
    block_fields: ClassVar[tuple[str, ...]] = ()
    at: Location | None = None


class Let(Statement):
    """Declares a mutable variable in the current scope."""

    operand_fields = ("value",)
    kind: Literal["let"] = "let"
    name: Name
    value: Expr


class Assign(Statement):
    """Assigns a variable a new value of the same type."""

    operand_fields = ("value",)
    kind: Literal["assign"] = "assign"
    name: Name
    value: Expr


class Store(Statement):
    """Writes an element, or does nothing out of bounds."""

    operand_fields = ("index", "inner", "value")
    kind: Literal["store"] = "store"
    buffer: Name
    index: Expr
    inner: tuple[Expr, ...] = ()
    value: Expr
    view: Type | None = None


AccumulateOp = Literal["add", "min", "max"]


class Accumulate(Statement):
    """Contributes `value` to an element, which `op` combines exactly when the run ends."""

    operand_fields = ("index", "inner", "value")
    kind: Literal["accumulate"] = "accumulate"
    op: AccumulateOp
    buffer: Name
    index: Expr
    inner: tuple[Expr, ...] = ()
    value: Expr


class If(Statement):
    """Runs one of two blocks."""

    operand_fields = ("cond",)
    block_fields = ("then", "otherwise")
    kind: Literal["if"] = "if"
    cond: Expr
    then: tuple["Stmt", ...]
    otherwise: tuple["Stmt", ...] = ()


class Loop(Statement):
    """Runs `body` with `var` from `start` up to but not including `stop`, both read once."""

    operand_fields = ("start", "stop")
    block_fields = ("body",)
    kind: Literal["loop"] = "loop"
    var: Name
    start: Expr
    stop: Expr
    body: tuple["Stmt", ...]


JumpKind = Literal["break", "continue", "return"]


class Jump(Statement):
    """Exits the innermost loop, its current iteration, or the invocation."""

    kind: JumpKind


class Barrier(Statement):
    """Orders the workgroup's accesses to workgroup memory, and to storage buffers if `storage`."""

    kind: Literal["barrier"] = "barrier"
    storage: Annotated[bool, Field(strict=True)] = True


class Block(Statement):
    """A nested variable scope."""

    block_fields = ("body",)
    kind: Literal["block"] = "block"
    body: tuple["Stmt", ...]


class Eval(Statement):
    """Evaluates an expression for its side effects."""

    operand_fields = ("value",)
    kind: Literal["eval"] = "eval"
    value: Expr


class Trap(Statement):
    """Makes the run raise an error when it ends. The invocation continues."""

    operand_fields = ("value",)
    kind: Literal["trap"] = "trap"
    message: Name
    value: Expr


Stmt = Annotated[
    Let | Assign | Store | Accumulate | If | Loop | Jump | Barrier | Block | Eval | Trap,
    Field(discriminator="kind"),
]

"""Expressions. `operand_fields` names the fields that hold operands, in evaluation order."""

from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema, field_validator

from vyre_spec.literals import LITERAL_SCHEMAS, LiteralInput, encode, to_canonical_literal
from vyre_spec.node import Name, Node, Word
from vyre_spec.operators import ATOMICS, BINARY, COLLECTIVE_IDENTITIES, UNARY
from vyre_spec.types import Type

if TYPE_CHECKING:
    BinaryName = str
    UnaryName = str
    AtomicName = str
    CollectiveName = str
else:
    BinaryName = Literal[BINARY]
    UnaryName = Literal[UNARY]
    AtomicName = Literal[ATOMICS]
    CollectiveName = Literal[tuple(COLLECTIVE_IDENTITIES)]


def _check_literal_input(value: object) -> LiteralInput:
    if not isinstance(value, int | float | Decimal | str):
        raise ValueError("expected a number, a boolean or a string such as '0x1f'")
    return value


LiteralValue = Annotated[
    LiteralInput,
    PlainValidator(_check_literal_input),
    WithJsonSchema({"anyOf": LITERAL_SCHEMAS}),
]
IdKind = Literal["invocation_id", "workgroup_id", "local_id", "num_workgroups"]
CastKind = Literal["cast", "bitcast"]
FoldKind = Literal["workgroup_reduce", "workgroup_scan"]


class Operation(Node):
    operand_fields: ClassVar[tuple[str, ...]] = ()


class Lit(Operation):
    """A scalar constant."""

    kind: Literal["lit"] = "lit"
    type: Type
    value: LiteralValue

    @field_validator("value")
    @classmethod
    def _canonicalize_value(cls, value: LiteralInput, info: ValidationInfo) -> LiteralInput:
        """Canonicalize `value`, so that equal literals compare equal.

        A value that is out of range is left for the validator to report.
        """
        with suppress(ValueError, KeyError):
            return to_canonical_literal(info.data["type"], encode(info.data["type"], value))
        return value

    @property
    def bits(self) -> int:
        if self.type is Type.U32 and type(self.value) is int:
            return self.value
        return encode(self.type, self.value)


class Var(Operation):
    """The value of a variable."""

    kind: Literal["var"] = "var"
    name: Name


class Id(Operation):
    """One axis of a built-in id, or of the workgroup count."""

    kind: IdKind
    axis: Annotated[int, Field(strict=True, ge=0, le=2)]


class BufLen(Operation):
    """The length of a buffer's first axis."""

    kind: Literal["buf_len"] = "buf_len"
    buffer: Name


class Dim(Operation):
    """The length of one axis of a buffer."""

    kind: Literal["dim"] = "dim"
    buffer: Name
    axis: Word


class Load(Operation):
    """Loads an element, or zero if out of bounds. `inner` indexes the axes after the first."""

    operand_fields = ("index", "inner")
    kind: Literal["load"] = "load"
    buffer: Name
    index: "Expr"
    inner: tuple["Expr", ...] = ()
    view: Type | None = None


class Binary(Operation):
    """An operator of two operands."""

    operand_fields = ("left", "right")
    kind: Literal["binary"] = "binary"
    op: BinaryName
    left: "Expr"
    right: "Expr"


class Unary(Operation):
    """An operator of one operand."""

    operand_fields = ("operand",)
    kind: Literal["unary"] = "unary"
    op: UnaryName
    operand: "Expr"


class Fma(Operation):
    """`a * b + c`, rounded once."""

    operand_fields = ("a", "b", "c")
    op: ClassVar[str] = "fma"
    kind: Literal["fma"] = "fma"
    a: "Expr"
    b: "Expr"
    c: "Expr"


class Select(Operation):
    """One of two values. Both are evaluated."""

    operand_fields = ("cond", "true_val", "false_val")
    op: ClassVar[str] = "select"
    kind: Literal["select"] = "select"
    cond: "Expr"
    true_val: "Expr"
    false_val: "Expr"


class Cast(Operation):
    """`cast` converts a value, and `bitcast` keeps its bits."""

    operand_fields = ("value",)
    kind: CastKind = "cast"
    target: Type
    value: "Expr"


class Vector(Operation):
    """A vector of two or four u32 lanes."""

    operand_fields = ("lanes",)
    kind: Literal["vector"] = "vector"
    lanes: tuple["Expr", ...]


class Lane(Operation):
    """One lane of a vector."""

    operand_fields = ("value",)
    kind: Literal["lane"] = "lane"
    value: "Expr"
    lane: Word


class Atomic(Operation):
    """A relaxed atomic access. Its result is the element's previous value."""

    operand_fields = ("index", "inner", "value", "expected")
    kind: Literal["atomic"] = "atomic"
    op: AtomicName
    buffer: Name
    index: "Expr"
    inner: tuple["Expr", ...] = ()
    value: "Expr | None" = None
    expected: "Expr | None" = None


class Call(Operation):
    """The result of one of the program's functions, or of a scalar library op."""

    operand_fields = ("args",)
    kind: Literal["call"] = "call"
    op_id: Name
    args: tuple["Expr", ...]


class Fold(Operation):
    """A workgroup collective: the reduction, or the exclusive scan, of `value` with `op`."""

    operand_fields = ("value",)
    kind: FoldKind
    op: CollectiveName
    value: "Expr"


class Broadcast(Operation):
    """`value` from the invocation at index `source` in the workgroup, or zero if there is none."""

    operand_fields = ("value", "source")
    kind: Literal["workgroup_broadcast"] = "workgroup_broadcast"
    value: "Expr"
    source: "Expr"


class Rank(Operation):
    """The number of earlier invocations in the workgroup with the same low `bits` bits of `key`."""

    operand_fields = ("key",)
    kind: Literal["workgroup_rank"] = "workgroup_rank"
    key: "Expr"
    bits: Annotated[int, Field(strict=True, ge=1, le=8)]


Application = Binary | Unary | Fma | Select
Collective = Fold | Broadcast | Rank
Expr = Annotated[
    Lit | Var | Id | BufLen | Dim | Load | Application | Cast | Vector | Lane | Atomic | Call
    | Collective,
    Field(discriminator="kind"),
]  # fmt: skip


def make_application(op: str, *operands: Expr) -> Expr:
    """Return the node that applies `op`, any operator in `OPERATORS`, to `operands`."""
    match operands:
        case (left, right):
            return Binary(op=op, left=left, right=right)
        case (operand,):
            return Unary(op=op, operand=operand)
    first, second, third = operands
    if op == "fma":
        return Fma(a=first, b=second, c=third)
    return Select(cond=first, true_val=second, false_val=third)

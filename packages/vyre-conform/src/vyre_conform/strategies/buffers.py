"""Buffer access patterns, each of which is race-free and independent of the schedule."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from vyre_conform.strategies.choices import Choices
from vyre_conform.strategies.expressions import (
    NOISE,
    ExpressionGenerator,
    apply_op,
    build_u32_literal,
)
from vyre_spec import Access, Buffer
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.operators import ATOMICS
from vyre_spec.types import I32, U32, Type, get_stored_type, get_value_type

LoadGenerator = Callable[[ExpressionGenerator], e.Expr]
Location = dict[str, Any]
"""The `buffer`, `index`, `inner` and `view` fields of a load or store."""

LOCAL_INDEX = e.Var(name="position")
"""The invocation's linear index in its workgroup."""
WORKGROUP_BASE = e.Var(name="first")
"""The global linear index of the workgroup's first invocation."""
GLOBAL_INDEX = e.Var(name="number")

_HIGH_BITS = (16, 20, 24, 28, 29, 30, 31)


@dataclass(frozen=True)
class UnrestrictedAccess:
    """A read-only or private buffer, which any invocation may access at any index."""

    buffer: Buffer
    dims: tuple[int, ...]
    views: tuple[Type, ...]

    def get_load_generator(self, type_: Type, uniform: bool) -> LoadGenerator | None:
        if type_ not in self._types or (uniform and self.buffer.access.writable):
            return None
        return partial(self._generate_load, type_)

    def generate_writes(self, expressions: ExpressionGenerator) -> list[s.Stmt]:
        type_ = expressions.choices.choose(self._types)
        return [
            s.Store(
                **self._generate_location(expressions, type_),
                value=expressions.generate_expression(type_),
            )
        ]

    def generate_location_at(
        self, expressions: ExpressionGenerator, offset: e.Expr
    ) -> tuple[Type, Location]:
        """Generate a location whose indices are a function of `offset`, and return its type too.

        Locations at equal offsets usually alias. Some are out of bounds in some invocations.
        `expressions` supplies the random choices.
        """
        choices = expressions.choices
        type_ = choices.choose(self._types) if choices.draw_one_in(2) else self._types[0]
        view = self._choose_view(expressions, type_)
        index = self.generate_index_at(expressions, offset, view)
        overflowing_axis = choices.randrange(2 * len(self.dims))
        inner = tuple(
            apply_op("mod", apply_op("shr", offset, 3 * axis), dim + (axis == overflowing_axis))
            for axis, dim in enumerate(self.dims[1:], 1)
        )
        return type_, {"buffer": self.buffer.name, "index": index, "inner": inner, "view": view}

    @property
    def supports_atomics(self) -> bool:
        return self.buffer.access in (Access.READ_WRITE, Access.WORKGROUP) and get_stored_type(
            self.buffer.element
        ) in (U32, I32)

    @property
    def _types(self) -> list[Type]:
        return [get_value_type(self.buffer.element), *self.views]

    def generate_index_at(
        self, expressions: ExpressionGenerator, offset: e.Expr, view: Type | None
    ) -> e.Expr:
        """Generate a race-free index for the first axis, which is a function of `offset`.

        It counts elements of the type `view`, if any. `expressions` supplies the random choices.
        """
        modulus = self._get_length(view) + expressions.choices.draw_one_in(3)
        if offset.kind == "lit":
            return build_u32_literal(offset.bits % modulus)
        return apply_op("mod", offset, modulus)

    def _choose_view(self, expressions: ExpressionGenerator, type_: Type) -> Type | None:
        """Return the view through which to access `type_`, or None for a direct access.

        On a byte buffer, u32 is the type of both a single byte and a word view, so the choices of
        `expressions` decide between them.
        """
        is_element_type = type_ is get_value_type(self.buffer.element)
        return (
            type_
            if type_ in self._types[1:]
            and (not is_element_type or expressions.choices.draw_one_in(2))
            else None
        )

    def _get_elements_per_view(self, view: Type | None) -> int:
        """Return the number of buffer elements that one element of `view` covers."""
        return view.stride // get_stored_type(self.buffer.element).stride if view else 1

    def _get_length(self, view: Type | None) -> int:
        return math.ceil(self.dims[0] / self._get_elements_per_view(view))

    def _generate_index(self, expressions: ExpressionGenerator, view: Type | None) -> e.Expr:
        return expressions.generate_index(self._get_length(view))

    def _generate_location(self, expressions: ExpressionGenerator, type_: Type) -> Location:
        """Generate the buffer, index and view fields of a load or store of `type_`.

        The indices come from `expressions`.
        """
        view = self._choose_view(expressions, type_)
        index = self._generate_index(expressions, view)
        inner = expressions.generate_inner_indices(self.dims[1:])
        return {"buffer": self.buffer.name, "index": index, "inner": inner, "view": view}

    def _generate_load(self, type_: Type, expressions: ExpressionGenerator) -> e.Expr:
        if type_ is U32 and expressions.choices.draw_one_in(12):
            axis = expressions.choices.randrange(len(self.dims) + 1)
            name = self.buffer.name
            return e.Dim(buffer=name, axis=axis - 1) if axis else e.BufLen(buffer=name)
        return e.Load(**self._generate_location(expressions, type_))


@dataclass(frozen=True)
class ExclusiveAccess(UnrestrictedAccess):
    """A buffer in which each invocation has exclusive access to `rows_per_invocation` rows.

    An invocation reads the rows of another only between two barriers.
    """

    rows_per_invocation: int

    def generate_shared_read(self, expressions: ExpressionGenerator) -> tuple[Type, e.Expr]:
        type_ = expressions.choices.choose(self._types)
        neighbor = apply_op(
            "mod",
            apply_op("add", LOCAL_INDEX, expressions.generate_expression(U32, 0)),
            expressions.workgroup_size,
        )
        owner = neighbor if self._in_workgroup else apply_op("add", WORKGROUP_BASE, neighbor)
        view = self._choose_view(expressions, type_)
        index = self._build_row_index(
            owner, expressions.generate_expression(U32, 0), self._get_elements_per_view(view)
        )
        inner = tuple(
            build_u32_literal(expressions.choices.randrange(dim + (axis == 0)))
            for axis, dim in enumerate(self.dims[1:])
        )
        return type_, e.Load(buffer=self.buffer.name, index=index, inner=inner, view=view)

    @property
    def _in_workgroup(self) -> bool:
        return self.buffer.access is Access.WORKGROUP

    @property
    def _types(self) -> list[Type]:
        wide = [
            view
            for view in self.views
            if self.rows_per_invocation % self._get_elements_per_view(view) == 0
        ]
        return [get_value_type(self.buffer.element), *wide]

    def _build_row_index(self, owner: e.Expr, row_offset: e.Expr, elements_per_view: int) -> e.Expr:
        row_count = self.rows_per_invocation // elements_per_view
        return (
            owner
            if row_count == 1
            else apply_op(
                "add", apply_op("mul", owner, row_count), apply_op("mod", row_offset, row_count)
            )
        )

    def _generate_index(self, expressions: ExpressionGenerator, view: Type | None) -> e.Expr:
        return self.generate_index_at(expressions, expressions.generate_operand(U32), view)

    def generate_index_at(
        self, expressions: ExpressionGenerator, offset: e.Expr, view: Type | None
    ) -> e.Expr:
        owner = LOCAL_INDEX if self._in_workgroup else GLOBAL_INDEX
        index = self._build_row_index(owner, offset, self._get_elements_per_view(view))
        if not expressions.choices.draw_one_in(5):
            return index
        # Out of bounds in half of the invocations, although an index that is truncated, or a byte
        # offset that wraps, would be in bounds.
        bit = expressions.choices.choose(bit for bit in _HIGH_BITS if 1 << bit >= self.dims[0])
        return apply_op("bit_or", index, apply_op("bit_and", NOISE, 1 << bit))

    def _generate_load(self, type_: Type, expressions: ExpressionGenerator) -> e.Expr:
        atomically = (
            self.supports_atomics and type_ is self._types[0] and expressions.choices.draw_one_in(2)
        )
        return (
            self.generate_atomic(expressions)[1]
            if atomically
            else super()._generate_load(type_, expressions)
        )

    def generate_atomic(self, expressions: ExpressionGenerator) -> tuple[Type, e.Expr]:
        """Generate an atomic on an exclusive element, and return its type and the expression.

        Its indices and operands come from `expressions`.
        """
        type_ = self._types[0]
        location = self._generate_location(expressions, type_)
        operand = partial(expressions.generate_operand, type_)
        return type_, generate_exclusive_atomic(expressions.choices, location, operand)


def generate_exclusive_atomic(
    choices: Choices, location: Location, generate_operand: Callable[[], e.Expr]
) -> e.Expr:
    """Generate any atomic on `location`, which has no view and which no other invocation uses.

    `choices` selects the operator, and `generate_operand()` supplies its operands.
    """
    op = choices.choose(ATOMICS)
    expected = None
    if op == "compare_exchange":
        expected = e.Load(**location) if choices.draw_one_in(2) else generate_operand()
    return e.Atomic(
        op=op,
        buffer=location["buffer"],
        index=location["index"],
        inner=location["inner"],
        value=None if op == "load" else generate_operand(),
        expected=expected,
    )


@dataclass(frozen=True)
class AtomicAccess:
    """A buffer that all invocations update with one order-independent atomic operator."""

    buffer: Buffer
    length: int
    op: str
    """An atomic operator, or `ticket`: increment element 0 and sum its hashed old values in 1."""

    def get_load_generator(self, type_: Type, uniform: bool) -> LoadGenerator | None:
        return None

    def generate_shared_read(self, expressions: ExpressionGenerator) -> tuple[Type, e.Expr]:
        index = apply_op(
            "mod",
            apply_op("add", LOCAL_INDEX, expressions.generate_expression(U32, 0)),
            self.length + 1,
        )
        return get_value_type(self.buffer.element), e.Load(buffer=self.buffer.name, index=index)

    def generate_writes(self, expressions: ExpressionGenerator) -> list[s.Stmt]:
        type_ = get_value_type(self.buffer.element)
        name = self.buffer.name
        index = apply_op("mod", expressions.generate_expression(U32, 2), self.length + 1)
        constant = e.Lit(type=type_, value=77)
        match self.op:
            case "ticket":
                one = e.Lit(type=type_, value=1)
                ticket = e.Atomic(op="add", buffer=name, index=build_u32_literal(0), value=one)
                mixed = apply_op("reverse_bits", apply_op("mul", ticket, constant))
                atomic = e.Atomic(op="add", buffer=name, index=build_u32_literal(1), value=mixed)
            case "exchange" | "compare_exchange":
                expected = (
                    None if self.op == "exchange" else expressions.generate_expression(type_, 1)
                )
                atomic = e.Atomic(
                    op=self.op, buffer=name, index=index, value=constant, expected=expected
                )
            case _:
                atomic = e.Atomic(
                    op=self.op,
                    buffer=name,
                    index=index,
                    value=expressions.generate_expression(type_),
                )
        return [s.Eval(value=atomic)]

"""A buffer of a program under construction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Self

from vyre_spec import expressions as e
from vyre_spec.builder.fields import parse_type, translate_model_errors, validate_fields
from vyre_spec.builder.function import FunctionBuilder
from vyre_spec.builder.value import Operand, Value
from vyre_spec.errors import BuildError, format_value
from vyre_spec.node import construct_unvalidated
from vyre_spec.operators import ATOMICS
from vyre_spec.program import Buffer
from vyre_spec.statements import Accumulate, AccumulateOp, Store
from vyre_spec.types import U32, Type, get_axis_count, get_value_type

Index = Operand | tuple[Operand, ...]


@dataclass(frozen=True, eq=False)
class Memory:
    """`memory[i]` loads and `memory[i] = x` stores; tensors and records take an index per axis."""

    code: FunctionBuilder
    buffer: Buffer
    view_type: Type | None = None

    @property
    def type(self) -> Type:
        """The type of the values loaded and stored."""
        return self.view_type or get_value_type(self.buffer.element)

    @property
    def length(self) -> Value:
        return self.dim(0)

    def dim(self, axis: int) -> Value:
        if type(axis) is int and not axis:
            return Value(self.code, e.BufLen(buffer=self.buffer.name), U32)
        with translate_model_errors():
            return Value(self.code, e.Dim(buffer=self.buffer.name, axis=axis), U32)

    def view(self, type_: Type | None) -> Self:
        """Return the same memory, indexed and accessed as `type_`: u32, vec2u32 or vec4u32."""
        return replace(self, view_type=None if type_ is None else parse_type(type_))

    def __getitem__(self, index: Index) -> Value:
        return self._load(self._parse_indices(index))

    def __setitem__(self, index: Index, value: Operand) -> None:
        if not self.buffer.access.writable:
            cause = f"{self.buffer.access} buffer {self.buffer.name!r} is written"
            raise BuildError(cause, "make it read_write")
        self._store(
            self._parse_indices(index),
            self.code.to_typed_value(value, self.type, "the stored value"),
        )

    def __iter__(self) -> NoReturn:
        cause = f"Python cannot iterate over buffer {self.buffer.name!r}"
        raise BuildError(cause, "use `with builder.loop(...)`")

    def atomic(
        self, op: str, index: Index, value: Operand | None = None, expected: Operand | None = None
    ) -> Value:
        """Apply the atomic operator `op` at `index`, and return the element's previous value.

        `value` is its operand, and `expected` the value that `compare_exchange` compares with.
        """
        if not isinstance(op, str) or op not in ATOMICS:
            raise BuildError(
                f"there is no atomic {format_value(op)}", f"use one of {', '.join(ATOMICS)}"
            )
        new_value, expected_value = (
            None
            if operand is None
            else self.code.to_typed_value(operand, self.type, "an atomic's operand")
            for operand in (value, expected)
        )
        return self._atomic(op, self._parse_indices(index), new_value, expected_value)

    def accumulate(self, op: AccumulateOp, index: Index, value: Operand) -> None:
        """Contribute `value` to the element at `index`, which `op` combines when the run ends."""
        fields = validate_fields(Accumulate, op=op)
        fields |= self._get_address_fields(self._parse_indices(index))
        term = self.code.to_typed_value(value, self.type, "the accumulated value")
        self.code.emit(
            construct_unvalidated(
                Accumulate, at=self.code.at, kind="accumulate", **fields, value=term.expr
            )
        )

    def _parse_indices(self, index: Index) -> list[Value]:
        indices = index if isinstance(index, tuple) else (index,)
        if len(indices) != (axes := get_axis_count(self.buffer.element)):
            cause = f"{self.buffer.name!r} takes {axes} indices, not {len(indices)}"
            raise BuildError(cause, "pass one for each axis")
        return [self.code.to_typed_value(axis_index, U32, "an index") for axis_index in indices]

    def _get_address_fields(self, indices: Sequence[Value]) -> dict[str, object]:
        first, *inner = [index.expr for index in indices]
        return {"buffer": self.buffer.name, "index": first, "inner": tuple(inner)}

    def _load(self, indices: Sequence[Value]) -> Value:
        load = construct_unvalidated(
            e.Load, kind="load", **self._get_address_fields(indices), view=self.view_type
        )
        return self.code.compute(load, self.type)

    def _store(self, indices: Sequence[Value], value: Value) -> None:
        fields = self._get_address_fields(indices) | {"value": value.expr, "view": self.view_type}
        self.code.emit(construct_unvalidated(Store, at=self.code.at, kind="store", **fields))

    def _atomic(
        self, op: str, indices: Sequence[Value], value: Value | None, expected: Value | None
    ) -> Value:
        atomic = construct_unvalidated(
            e.Atomic,
            kind="atomic",
            op=op,
            **self._get_address_fields(indices),
            value=None if value is None else value.expr,
            expected=None if expected is None else expected.expr,
        )
        return self.code.compute(atomic, self.type)

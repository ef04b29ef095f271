"""A builder that does constant folding, peephole rewriting, range analysis and CSE.

Common subexpression elimination (CSE) uses scoped value numbering. Control flow is structured, so a
value dominates the insertion point exactly while its scope is open.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from vyre.compiler.passes.buffer_usage import get_static_dimension
from vyre.compiler.passes.constant_folding import fold_cast, fold_operation
from vyre.compiler.passes.peephole import find_candidate_rewrites
from vyre.compiler.passes.range_analysis import compute_upper_bound, simplify_with_bounds
from vyre_spec import BOOL, OPERATORS, U32, Buffer, Builder, Memory, Program, Type, Value, Variable
from vyre_spec import expressions as e
from vyre_spec.builder import Operand
from vyre_spec.builder.value import Scope
from vyre_spec.laws import Apply, Term, Typed, encode_element
from vyre_spec.limits import U32_MAX

_PATTERN_VARIABLES = (str, Typed)
_encode_element = cache(encode_element)


@cache
def _is_commutative(op: str, type_: Type) -> bool:
    return OPERATORS[op].has_law("commutative", type_)


@lru_cache(maxsize=4096)
def _fold_constants(
    op: str, first_type: Type, first_bits: int, last_type: Type, last_bits: int
) -> int | None:
    """Return `fold_operation` of the unary or binary `op`, with the result cached.

    The operands have the types `first_type` and `last_type`, and the bit patterns `first_bits` and
    `last_bits`.
    """
    arity = OPERATORS[op].arity
    return fold_operation(op, (first_type, last_type)[:arity], (first_bits, last_bits)[:arity])


class Simplifier(Builder):
    """Builds a program with the header of `source`, optimizing each operation as it is emitted."""

    def __init__(self, source: Program) -> None:
        super().__init__(workgroup_size=1)
        self.header = source.model_copy(update={"buffers": (), "functions": (), "entry": ()})
        self.types: dict[str, Type] = {}
        self.memory_epoch = 0
        """Incremented at barriers and loop boundaries, where writable memory may have changed."""
        self.write_counts: Counter[str] = Counter()
        self._value_table: dict[Hashable, tuple[Value, Scope]] = {}
        self._definitions: dict[Hashable, tuple[str, Sequence[Value]]] = {}
        self._variable_values: dict[Hashable, tuple[Value, Scope]] = {}
        self._true_conditions: dict[Hashable, Scope] = {}
        self._upper_bounds: dict[Hashable, int] = {}
        self._literals: dict[tuple[int, Type], Value] = {}

    def release_references(self) -> None:
        """Break the reference cycles with this builder's values, so that no GC pass is needed."""
        vars(self).clear()

    def get_or_emit(self, key: Hashable, emit_value: Callable[[], Value]) -> Value:
        """Return the value numbered `key`, calling `emit_value` if none is in scope."""
        value = self.find_value(key)
        if value is None:
            value = emit_value()
            self.record_value(key, value)
        return value

    def record_value(self, key: Hashable, value: Value) -> None:
        """Number `value` as `key` until the current block ends.

        That limit applies even to a constant, which may follow from the block's condition.
        """
        self._value_table[key] = value, self.scope

    def find_value(self, key: Hashable) -> Value | None:
        """Return the value numbered `key`, or None if there is none in scope."""
        entry = self._value_table.get(key)
        if entry is None or not entry[1].open:
            return None
        value = entry[0]
        if value.type is BOOL and (scope := self._true_conditions.get(value.key)) and scope.open:
            return self.lit_from_bits(1, BOOL)
        return value

    def get_definition(self, value: Value) -> tuple[str, Sequence[Value]]:
        """Return the operator and operands that define `value`, or `("", ())` if none do."""
        return self._definitions.get(value.key, ("", ()))

    def get_upper_bound(self, value: Value) -> int:
        """Return an inclusive upper bound on the u32 `value`."""
        constant = value.constant
        return self._upper_bounds.get(value.key, U32_MAX) if constant is None else constant

    def record_upper_bound(self, value: Value, bound: int) -> Value:
        """Record that the u32 `value` is at most `bound`, and return it, folded if `bound` is 0."""
        if bound == 0:
            return self.lit_from_bits(0, U32)
        if bound < self.get_upper_bound(value):
            self._upper_bounds[value.key] = bound
        return value

    def compute(self, expression: e.Expr, type_: Type, name: str | None = None) -> Value:
        value = Builder.compute(self, expression, type_, name)
        self.types[value.key] = type_  # type: ignore[index]  # a variable's key is its name
        return value

    def lit_from_bits(self, bits: int, type_: Type) -> Value:
        value = self._literals.get((bits, type_))
        if value is None:
            value = self.create_constant(bits, type_)
            if value.constant is not None:
                self._literals[bits, type_] = value
        return value

    def create_constant(self, bits: int, type_: Type) -> Value:
        """Return a new constant of `type_` with `bits`. `lit_from_bits` caches the literals."""
        return super().lit_from_bits(bits, type_)

    def declare(self, buffer: Buffer) -> Memory:
        self.buffers.append(buffer)
        return ValueNumberedMemory(self, buffer)

    def id(self, kind: e.IdKind, axis: int) -> Value:
        value = super().id(kind, axis)
        if kind == "local_id":
            return self.record_upper_bound(value, self.header.workgroup_size[axis] - 1)
        return value

    def to_value(self, operand: Operand, type_: Type | None = None) -> Value:
        """Return `operand` as an immutable value. A variable gives its current value.

        A Python number becomes a literal of `type_`.
        """
        value = Builder.to_value(self, operand, type_)
        if type(value) is not Variable:
            return value
        entry = self._variable_values.get(value.key)
        if entry is None or not entry[1].open:
            entry = self.compute(value.expr, value.type), self.scope
            self._variable_values[value.key] = entry
        return entry[0]

    def let(self, operand: Operand, name: str | None = None) -> Value:
        return self.to_value(operand)

    def var(self, initial: Operand, type_: Type | None = None, name: str | None = None) -> Variable:
        value = self.to_value(initial, type_)
        variable = super().var(value, type_, name)
        self._variable_values[variable.key] = value, self.scope
        return variable

    def assign(self, variable: Variable, operand: Operand) -> None:
        value = self.to_value(operand, variable.type)
        super().assign(variable, value)
        self._variable_values[variable.key] = value, self.scope

    @contextmanager
    def if_(self, condition: Operand) -> Iterator[None]:
        condition = self.to_value(condition)
        if condition.constant is not None:
            with self.block() if condition.constant else self._open_scope():
                yield
            return
        with super().if_(condition):
            outer_scope = self._true_conditions.get(condition.key)
            if not (outer_scope and outer_scope.open):
                self._true_conditions[condition.key] = self.scope
            with self._assume_condition(condition):
                yield

    @contextmanager
    def _assume_condition(self, condition: Value) -> Iterator[None]:
        """If `condition` is `x < y` on u32, bound `x` by the bound of `y` within the context."""
        op, operands = self.get_definition(condition)
        is_u32_less = op == "lt" and operands[0].type is U32
        if not is_u32_less or not (limit := self.get_upper_bound(operands[1])):
            yield
            return
        key = operands[0].key
        outer_bound = self.get_upper_bound(operands[0])
        self._upper_bounds[key] = min(outer_bound, limit - 1)
        yield
        self._upper_bounds[key] = outer_bound

    @contextmanager
    def loop(self, start: Operand, stop: Operand | None = None) -> Iterator[Value]:
        start, stop = map(self.to_value, (0, start) if stop is None else (start, stop))
        self._variable_values.clear()
        self.memory_epoch += 1
        with super().loop(start, stop) as counter:
            yield self.record_upper_bound(counter, max(self.get_upper_bound(stop) - 1, 0))
        self.memory_epoch += 1

    def barrier(self, *, storage: bool = True) -> None:
        self.memory_epoch += 1
        super().barrier(storage=storage)

    def vector(self, *lanes: Operand) -> Value:
        lane_values = [self.to_value(lane) for lane in lanes]
        key = ("vector", *[lane.key for lane in lane_values])
        value = self.get_or_emit(key, lambda: Builder.vector(self, *lane_values))
        self._definitions[value.key] = "vector", lane_values
        return value

    def lane(self, vector: Value, position: int) -> Value:
        vector = self.to_value(vector)
        op, lanes = self.get_definition(vector)
        if op == "vector":
            return lanes[position]
        key = "lane", vector.key, position
        return self.get_or_emit(key, lambda: Builder.lane(self, vector, position))

    def emit_conversion(self, kind: e.CastKind, value: Value, target: Type) -> Value:
        if value.constant is not None:
            bits = fold_cast(kind, value.type, value.constant, target)
            if bits is not None:
                return self.lit_from_bits(bits, target)
        key = kind, value.key, target
        return self.get_or_emit(key, lambda: Builder.emit_conversion(self, kind, value, target))

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        first = operands[0]
        last = operands[-1]
        if op == "select" or first.constant is None or last.constant is None:
            # The canonical order has a constant last, where the peephole rewrites expect it.
            if (
                last.constant is None
                and _is_commutative(op, first.type)
                and (first.constant is not None or str(first.key) > str(last.key))
            ):
                first, last = last, first
                operands = first, last
        elif len(operands) < 3:
            bits = _fold_constants(op, first.type, first.constant, last.type, last.constant)
            if bits is not None:
                return self.lit_from_bits(bits, result)
        for pattern, replacement in find_candidate_rewrites(
            op, first.type, first.constant, last.type, last.constant
        ):
            bindings: dict[Term, Value] = {}
            if self._match_operands(pattern, operands, bindings):
                return self._instantiate_term(replacement, bindings, result)
        if first.type is U32 and last.constant is not None:
            simplified = simplify_with_bounds(op, self.get_upper_bound(first), last.constant)
            if simplified is not None:
                return self._instantiate_term(simplified, {"a": first}, BOOL)
        key = op, result, first.key, operands[len(operands) // 2].key, last.key
        value = self.find_value(key)
        if value is None:
            value = self._emit_new_operation(op, operands, result)
            self._value_table[key] = value, self.scope
        return value

    def _emit_new_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        """Emit `op` on `operands` unsimplified, and record its definition and upper bound.

        `result` is the type of its result.
        """
        value = Builder.emit_operation(self, op, operands, result)
        self._definitions[value.key] = op, operands
        last = operands[-1]
        if result is not U32 or last.type is not U32:
            return value
        operand_bounds = map(self.get_upper_bound, operands[1:] if op == "select" else operands)
        bound = compute_upper_bound(op, last.constant is not None, *operand_bounds)
        return value if bound == U32_MAX else self.record_upper_bound(value, bound)

    def _match_operands(
        self, pattern: Apply, values: Sequence[Value], bindings: dict[Term, Value]
    ) -> bool:
        """Return whether `values` match the operands of `pattern`, adding to `bindings`."""
        for term, value in zip(pattern.operands, values, strict=True):
            if isinstance(term, _PATTERN_VARIABLES):
                is_match = bindings.setdefault(term, value).key == value.key
            elif isinstance(term, Apply):
                op, operands = self.get_definition(value)
                is_match = op == term.op and self._match_operands(term, operands, bindings)
            else:
                constant = value.constant
                is_match = constant is not None and constant == _encode_element(term, value.type)
            if not is_match:
                return False
        return True

    def _instantiate_term(self, term: Term, bindings: dict[Term, Value], type_: Type) -> Value:
        """Emit `term` with its variables replaced by `bindings`. Its constants have `type_`."""
        if isinstance(term, Apply):
            operands = [self._instantiate_term(inner, bindings, type_) for inner in term.operands]
            return self.apply(str(term.op), *operands)
        if isinstance(term, _PATTERN_VARIABLES):
            return bindings[term]
        return self.lit_from_bits(_encode_element(term, type_), type_)


@dataclass(frozen=True, eq=False)
class ValueNumberedMemory(Memory):
    """A buffer whose repeated loads are eliminated until it may have been written."""

    code: Simplifier

    def dim(self, axis: int) -> Value:
        length = get_static_dimension(self.buffer, axis)
        return super().dim(axis) if length is None else self.code.lit(length)

    def _load(self, indices: Sequence[Value]) -> Value:
        b = self.code
        name = self.buffer.name
        version = (b.memory_epoch, b.write_counts[name]) if self.buffer.access.writable else None
        key = "load", name, self.view_type, version, *[index.key for index in indices]
        return b.get_or_emit(key, partial(super()._load, indices))

    def _store(self, indices: Sequence[Value], value: Value) -> None:
        self.code.write_counts[self.buffer.name] += 1
        super()._store(indices, value)

    def _atomic(
        self, op: str, indices: Sequence[Value], value: Value | None, expected: Value | None
    ) -> Value:
        self.code.write_counts[self.buffer.name] += 1
        return super()._atomic(op, indices, value, expected)

"""The lowering builder of LLVM targets. It scalarizes vectors, and canonicalizes NaNs lazily.

The hardware's NaNs have arbitrary bits, and the IR's are canonical. Only a store, a bitcast and the
operators that move bits can tell the two apart. So each float has a *noncanonical* twin, which all
other operators read. Dead code elimination then removes every canonicalization that is not
observed, and none is ever part of a loop's dependency chain.
"""

from collections.abc import Hashable, Sequence

from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.passes.simplify import Simplifier
from vyre_spec import F32, F64, U32, U64, Builder, Program, Type, Value, Variable
from vyre_spec import expressions as e
from vyre_spec.builder import Operand
from vyre_spec.types import VECTORS

_BIT_PRESERVING_OPS = ("negate", "abs", "select", "copysign")
_SPLIT_TYPES = (F32, F64, *VECTORS)


class TypeLegalizer(LoweringBuilder):
    """In what it builds, a float's cast to its own type is the only canonicalization.

    A vector exists only between a load and its `lane`s, and between a `vector` and its store or
    its bitcast to u64.
    """

    def __init__(self, source: Program, rules: RuleTable) -> None:
        super().__init__(source, rules)
        self.ignores_nan_bits = False
        """Nothing that is being emitted can tell NaNs apart, so none is canonicalized."""
        self._noncanonical_values: dict[Hashable, Value] = {}
        self._variable_parts: dict[Hashable, list[Variable]] = {}

    def create_helper_builder(self, header: Program) -> "TypeLegalizer":
        return TypeLegalizer(header, self.rules)

    def canonicalize(self, value: Value) -> Value:
        """Return the float `value` with a canonical NaN, and record `value` as its twin."""
        if self.ignores_nan_bits:
            return value
        canonical = self.emit_native_cast(value, value.type)
        self._noncanonical_values[canonical.key] = value
        return canonical

    def move_floats(self, op: str, *operands: Value) -> Value:
        """Emit the bit-preserving `op` on `operands`, and also on their twins."""
        result = self.emit_native(op, *operands)
        if any(operand.key in self._noncanonical_values for operand in operands):
            self._record_twin(result, self.emit_native(op, *map(self._get_twin, operands)))
        return result

    def add_twin(self, result: Value, op: str, operand: Value) -> Value:
        """Return `result`, the exact `op` of `operand`, with the target's own `op` as its twin."""
        self._record_twin(result, self.emit_native(op, self._get_twin(operand)))
        return result

    def simplify_bounds_check(self, is_in_bounds: Value) -> Value:
        """Return the predicate of an access. A subclass may know more than `is_in_bounds`."""
        return is_in_bounds

    def rebuild_vector(self, vector: Value) -> Value:
        """Return a copy of `vector`, without CSE, so that it directly precedes its one use."""
        return Builder.vector(self, *vector.lanes)

    def emit_native_cast(self, value: Value, target: Type) -> Value:
        """Emit LLVM's own conversion of `value` to `target`, bypassing the rules."""
        return Simplifier.emit_conversion(self, "cast", value, target)

    def emit_native_call(self, name: str, type_: Type, operands: Sequence[Value]) -> Value:
        """Emit the target's intrinsic `name`, which computes a float `type_` from `operands`."""
        twins = list(map(self._get_twin, operands))
        return self.canonicalize(self.emit_pure_call(name, type_, twins))

    def emit_operation(self, op: str, operands: Sequence[Value], result: Type) -> Value:
        if op not in _BIT_PRESERVING_OPS:
            operands = list(map(self._get_twin, operands))
        return super().emit_operation(op, operands, result)

    def emit_conversion(self, kind: e.CastKind, value: Value, target: Type) -> Value:
        operand = self._get_twin(value) if kind == "cast" else value
        return super().emit_conversion(kind, operand, target)

    def reinterpret(self, value: Value, type_: Type) -> Value:
        value = self.to_value(value)
        if value.type is not type_ and value.type in VECTORS:
            value = Simplifier.emit_conversion(self, "bitcast", self.rebuild_vector(value), U64)
        elif value.type is not type_ and type_ in VECTORS:
            bits = value.bitcast(U64)
            return self.vector(bits.cast(U32), (bits >> 32).cast(U32))
        return super().reinterpret(value, type_)

    # A variable becomes one for each lane of a vector, or one for a float and one for its twin.

    def var(self, initial: Operand, type_: Type | None = None, name: str | None = None) -> Variable:
        value = self.to_value(initial, type_)
        if value.type not in _SPLIT_TYPES:
            return super().var(value)
        variable = Variable(self, e.Var(name=self._make_unique_name("v")), value.type, self.scope)
        self._variable_parts[variable.key] = [
            Simplifier.var(self, part) for part in self._split_value(value)
        ]
        return variable

    def assign(self, variable: Variable, operand: Operand) -> None:
        value = self.to_value(operand, variable.type)
        parts = self._variable_parts.get(variable.key)
        pairs = zip(parts, self._split_value(value), strict=True) if parts else [(variable, value)]
        for destination, source in pairs:
            super().assign(destination, source)

    def to_value(self, operand: Operand, type_: Type | None = None) -> Value:
        if type(operand) is not Variable or operand.key not in self._variable_parts:
            return Simplifier.to_value(self, operand, type_)
        parts = list(map(self.to_value, self._variable_parts[operand.key]))
        if operand.type in VECTORS:
            return self.vector(*parts)
        self._record_twin(*parts)
        return parts[0]

    def _split_value(self, value: Value) -> list[Value]:
        return value.lanes if value.type in VECTORS else [value, self._get_twin(value)]

    def _get_twin(self, value: Value) -> Value:
        return self._noncanonical_values.get(value.key, value)

    def _record_twin(self, value: Value, twin: Value) -> None:
        """Record `twin` for `value`, unless `value` can be in scope where `twin` is not."""
        if value.scope and (twin.scope is None or twin.scope.depth <= value.scope.depth):
            self._noncanonical_values.setdefault(value.key, twin)

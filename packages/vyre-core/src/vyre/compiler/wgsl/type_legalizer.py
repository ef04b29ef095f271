"""Type legalization: values keep their types, while the emitted code works on 32-bit words.

A value of 32 bits or fewer is stored in a u32, and one of 64 bits in a vec2u32, so a bitcast is
free and no float is ever held in a float variable.
"""

from collections.abc import Sequence
from functools import cache

from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.rule_table import RuleTable
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.target import WgslTarget
from vyre_spec import BOOL, U32, VEC2U32, VEC4U32, Program, Type, Value
from vyre_spec.builder.function import make_literal
from vyre_spec.limits import U32_MAX


@cache
def get_word_type(type_: Type) -> Type:
    """Return the legal type that stores a value of `type_`: bool, u32, vec2u32 or vec4u32."""
    return type_ if type_ is BOOL else {8: VEC2U32, 16: VEC4U32}.get(type_.size_bytes, U32)


class TypeLegalizer(LoweringBuilder):
    """Builds legal IR for `target` with the header of `source`, lowering operators by `rules`."""

    def __init__(self, source: Program, target: WgslTarget, rules: RuleTable) -> None:
        super().__init__(source, rules)
        self.target = target

    def reinterpret(self, value: Value, type_: Type) -> Value:
        """Return the words of `value` as `type_`, which has the same storage type."""
        value = self.to_value(value)
        return value if value.type is type_ else Value(self, value.expr, type_, value.scope)

    def get_storage_type(self, type_: Type) -> Type:
        return get_word_type(type_)

    def create_helper_builder(self, header: Program) -> "TypeLegalizer":
        return TypeLegalizer(header, self.target, self.rules)

    def create_constant(self, bits: int, type_: Type) -> Value:
        if type_.lanes > 1:
            return super().create_constant(bits, type_)
        if get_word_type(type_) is VEC2U32:
            return self.reinterpret(self.vector(bits & U32_MAX, bits >> 32), type_)
        return Value(self, make_literal(get_word_type(type_), bits), type_)

    def split_words(self, value: Value) -> list[Value]:
        """Return the u32 words of `value`, least significant first. A bool gives 0 or 1."""
        if value.type is BOOL:
            return [value.select(1, 0)]
        stored = self.reinterpret(value, get_word_type(value.type))
        return [stored] if stored.type is U32 else stored.lanes

    def join_words(self, words: Sequence[Value], type_: Type) -> Value:
        """Return the value of `type_` that `split_words` would split into `words`."""
        if type_ is BOOL:
            return words[0] != 0
        return self.reinterpret(words[0] if len(words) == 1 else self.vector(*words), type_)

    def call_intrinsic(self, intrinsic: Intrinsic, result_type: Type, *operands: Value) -> Value:
        """Emit a call of an `intrinsic` whose `result_type` value depends only on `operands`."""
        return self.emit_pure_call(intrinsic, result_type, operands)

    def call_convergent_intrinsic(
        self, intrinsic: Intrinsic, result_type: Type, *operands: Value
    ) -> Value:
        """Emit a call of an `intrinsic` that also depends on other invocations, with no CSE.

        It takes `operands`, and its result has `result_type`.
        """
        return self.emit_call(intrinsic, result_type, list(map(self.to_value, operands)))

    def record_noncanonical(self, value: Value, noncanonical: Value) -> None:
        """Record that the f64 `value` equals `noncanonical`, apart from the bits of a NaN."""
        self.record_value(("noncanonical", value.key), noncanonical)

    def get_noncanonical(self, value: Value) -> Value:
        """Return `value` as it was before NaN canonicalization if that is in scope, or `value`."""
        noncanonical = self.find_value(("noncanonical", value.key))
        return value if noncanonical is None else noncanonical

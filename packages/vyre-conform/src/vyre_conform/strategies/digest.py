"""Makes values observable: each invocation hashes them into a digest, which it stores."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce

from vyre_conform.strategies.buffers import GLOBAL_INDEX
from vyre_conform.strategies.expressions import GOLDEN_RATIO, apply_op, build_u32_literal
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.types import BOOL, F32, FLOATS, I64, U32, U64, VEC2U32, VECTORS, Type

_DIGEST_NAME = "digest"
_DIGEST: e.Expr = e.Var(name=_DIGEST_NAME)
DECLARE_DIGEST = s.Let(name=_DIGEST_NAME, value=build_u32_literal(1))
SAVE_DIGEST = s.Store(buffer="digests", index=GLOBAL_INDEX, value=_DIGEST)


def get_trace_buffer_name(type_: Type) -> str:
    return f"trace of {type_}"


def _mix_word(digest: e.Expr, word: e.Expr) -> e.Expr:
    """Hash `word` into `digest`. With one multiplication, the next word could undo a top bit."""
    product = apply_op("mul", apply_op("bit_xor", digest, word), GOLDEN_RATIO)
    return apply_op("mul", apply_op("reverse_bits", product), GOLDEN_RATIO)


@dataclass
class Observer:
    """Observes values with only the program's `types`.

    If those cannot express the bits of a float, it is stored in a trace buffer instead.
    """

    types: tuple[Type, ...]
    invocation_count: int
    trace_lengths: Counter[Type] = field(default_factory=Counter)

    @property
    def traced_types(self) -> list[Type]:
        return [type_ for type_ in FLOATS if type_ in self.types and not self._find_carrier(type_)]

    def observe_value(self, value: e.Expr, type_: Type) -> s.Stmt:
        """Return a statement through which `value`, of `type_`, affects the program's result."""
        if type_ in self.traced_types:
            index = apply_op("add", GLOBAL_INDEX, self.trace_lengths[type_])
            self.trace_lengths[type_] += self.invocation_count
            return s.Store(buffer=get_trace_buffer_name(type_), index=index, value=value)
        digest = reduce(_mix_word, self._split_into_words(value, type_), _DIGEST)
        return s.Assign(name=_DIGEST_NAME, value=digest)

    def _find_carrier(self, type_: Type) -> Type | None:
        """Return the type in `types` through which the float `type_` is hashed, or None."""
        carriers = {2: (F32,), 4: (U32,), 8: (VEC2U32, U64, I64)}[type_.size_bytes]
        return next((carrier for carrier in carriers if carrier in self.types), None)

    def _split_into_words(self, value: e.Expr, type_: Type) -> list[e.Expr]:
        if type_ is U32:
            return [value]
        if type_ in VECTORS:
            return [e.Lane(value=value, lane=lane) for lane in range(type_.lanes)]
        if type_ in (U64, I64):
            return [e.Cast(target=U32, value=half) for half in (value, apply_op("shr", value, 32))]
        target = self._find_carrier(type_) if type_ in FLOATS else U32
        assert target
        kind: e.CastKind = "bitcast" if target.bits == type_.bits and type_ is not BOOL else "cast"
        return self._split_into_words(e.Cast(kind=kind, target=target, value=value), target)

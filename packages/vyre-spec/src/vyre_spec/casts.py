"""The valid conversions, as (source, target) pairs."""

from itertools import product

from vyre_spec.types import BOOL, I32, SCALARS, U32, U64, VALUES, VECTORS, WORD_INTEGERS, Type

CASTS: dict[str, tuple[tuple[Type, Type], ...]] = {
    "cast": (
        *product(SCALARS, SCALARS),
        *product((U32, I32), VECTORS),
        *product(VECTORS, (*WORD_INTEGERS, BOOL)),
        *((wide, narrow) for wide, narrow in product(VECTORS, VECTORS) if wide.bits >= narrow.bits),
        (U64, Type.VEC2U32),
    ),
    "bitcast": tuple(
        (source, target)
        for source, target in product(VALUES, VALUES)
        if source.bits == target.bits and BOOL not in (source, target)
    ),
}

_TARGETS = {
    kind: {
        source: tuple(target for pair_source, target in pairs if pair_source is source)
        for source in Type
    }
    for kind, pairs in CASTS.items()
}


def get_cast_targets(kind: str, source: Type) -> tuple[Type, ...]:
    return _TARGETS[kind][source]

"""Stores the tables of compiled pattern sets in the disk cache."""

from collections.abc import Callable

from vyre.disk_cache import is_cache_enabled, load_entry, store_entry
from vyre.ops.automata.aho_corasick import LiteralGroup
from vyre.ops.automata.dfa import DfaTables
from vyre.ops.automata.groups import RegexGroup
from vyre.ops.automata.nfa import Context
from vyre.record_codec import RecordCodec

_CODEC = RecordCodec(LiteralGroup, RegexGroup, DfaTables, Context)


def load_or_build_groups[G: (LiteralGroup, RegexGroup)](
    patterns: object, build_groups: Callable[[], list[G]]
) -> list[G]:
    """Return `build_groups()`, cached under the `repr` of `patterns`, which must determine it."""
    if not is_cache_enabled():
        return build_groups()
    key = repr(patterns)
    groups: list[G]
    if data := load_entry("patterns", key):
        groups = _CODEC.decode(data)
    else:
        groups = build_groups()
        store_entry("patterns", key, _CODEC.encode(groups))
    return groups

"""Search bytes for literals, regexes and globs. [Searching text](text.md) has limits and costs.

Rows and offsets are i64. For a batch, each row starts with the item index, and offsets are relative
to that item. A `str` pattern matches its UTF-8 encoding.
"""

from vyre.ops.automata.nfa import PatternError
from vyre.ops.automata.patterns import Literals, Regexes
from vyre.ops.match.family import family
from vyre.ops.match.globs import glob
from vyre.ops.match.rows import filter, scatter
from vyre.ops.match.searches import contains, find, find_all, literals, regex
from vyre.ops.match.user_dfa import dfa_scan

__all__ = [
    "Literals",
    "PatternError",
    "Regexes",
    "contains",
    "dfa_scan",
    "family",
    "filter",
    "find",
    "find_all",
    "glob",
    "literals",
    "regex",
    "scatter",
]

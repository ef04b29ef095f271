"""A lexer for C-like languages."""

import string
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

import vyre
from vyre import u32
from vyre.ops.automata.dfa import Dfa, DfaTables
from vyre.ops.automata.state_mapping import map_states
from vyre.ops.automata.text import parse_text
from vyre.ops.kit.arguments import Data, Result, Where, parse_bytes
from vyre.ops.string.family import family
from vyre_spec import BYTES


class Token(IntEnum):
    SPACE = 0
    IDENTIFIER = 1
    NUMBER = 2
    PUNCTUATION = 3
    STRING = 4
    COMMENT = 5


_COMMENT = int(Token.COMMENT)
_MAY_OPEN_COMMENT = 8
_ALL_BYTES = "".join(map(chr, range(256)))
_LETTERS = string.ascii_letters + "_$" + _ALL_BYTES[128:]

_DEFAULT_TRANSITIONS = {
    _ALL_BYTES: "punctuation",
    string.whitespace: "space",
    _LETTERS: "identifier",
    string.digits: "number",
    "/": "slash",
    '"': 'in "',
    "'": "in '",
}
_STATES: dict[str, tuple[int, dict[str, str]]] = {
    "space": (Token.SPACE, {}),
    "punctuation": (Token.PUNCTUATION, {}),
    "identifier": (Token.IDENTIFIER, {string.digits: "identifier"}),
    "number": (Token.NUMBER, {_LETTERS + ".'": "number"}),
    "slash": (Token.PUNCTUATION + _MAY_OPEN_COMMENT, {"/": "in //", "*": "in /*"}),
    "in //": (Token.COMMENT, {_ALL_BYTES: "in //", "\n": "space"}),
    "in /*": (Token.COMMENT, {_ALL_BYTES: "in /*", "*": "star"}),
    "star": (Token.COMMENT, {_ALL_BYTES: "in /*", "*": "star", "/": "comment's end"}),
    "comment's end": (Token.COMMENT, {}),
    "string's end": (Token.STRING, {}),
} | {
    name: (Token.STRING, {_ALL_BYTES: f"in {quote}"} | transitions)
    for quote in "\"'"
    for inside in [{quote: "string's end", "\\": f"escape in {quote}", "\n": "space"}]
    for name, transitions in {
        f"in {quote}": inside,
        f"escape in {quote}": {"\r": f"escaped CR in {quote}"},
        f"escaped CR in {quote}": inside | {"\n": f"in {quote}"},
    }.items()
}
"""For each DFA state: the token class of the byte that enters it, and the transitions that override
`_DEFAULT_TRANSITIONS`.
"""


@family.op()
def tokenize(data: Data, *, backend: Where = None) -> Result:
    """Return the token class of each byte of the C-like source `data`, as a uint8 `string.Token`.

    | Class | Matches |
    | --- | --- |
    | `SPACE` | ASCII white space |
    | `IDENTIFIER` | a letter, `_`, `$` or a non-ASCII byte, and then those or digits |
    | `NUMBER` | a digit, and then those or `.` or `'` |
    | `STRING` | from `"` or `'` to the same, or to a newline; a backslash escapes a byte or CRLF |
    | `COMMENT` | from `//` up to a newline, or from `/*` to `*/` |
    | `PUNCTUATION` | any other byte |
    """
    return map_states(
        _build_lexer_tables(),
        parse_text(parse_bytes("data", data), backend),
        0,
        _classify_byte,
        BYTES,
    )


@cache
def _build_lexer_tables() -> DfaTables:
    names = list(_STATES)
    table = np.zeros((len(_STATES), 256), np.uint32)
    for row, (_, transitions) in zip(table, _STATES.values(), strict=True):
        for characters, next_state in [*_DEFAULT_TRANSITIONS.items(), *transitions.items()]:
            row[list(map(ord, characters))] = names.index(next_state)
    return DfaTables.from_dfas(
        [Dfa.from_transitions(table)], np.array([token for token, _ in _STATES.values()])
    )


@vyre.function
def _classify_byte(state: u32, next_byte: u32, get_state_class: Callable[..., Any]) -> u32:
    """Return the token class of `state`, or `COMMENT` for a slash that precedes `/` or `*`.

    `get_state_class` maps a state to its class, and `next_byte` is the byte that follows.
    """
    token_class = get_state_class(state)
    opens_comment = (next_byte == ord("/")) | (next_byte == ord("*"))
    is_slash = token_class >= _MAY_OPEN_COMMENT
    return vyre.select(is_slash & opens_comment, _COMMENT, token_class % _MAY_OPEN_COMMENT)

"""Oracles for `string`, using NumPy, a stack and a regex."""

import re

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.reference.values import Values

oracles = Oracles()

_ALPHABETS = (b"{}()\n a", b"{{}(\n", b"{}})")


def _compute_exclusive_scan(values: Values) -> Values:
    """Return the exclusive prefix sum of `values`, followed by their total."""
    return np.cumsum(np.insert(values, 0, 0), dtype=np.int32)


def _compute_depths(text: Values, openers: bytes, closers: bytes) -> Values:
    """Return the nesting depth before each byte of `text`, given `openers` and `closers`.

    A closer at depth 0 is ignored, which subtracting the running minimum achieves.
    """
    sums = _compute_exclusive_scan(
        np.isin(text, list(openers)).astype(np.int8) - np.isin(text, list(closers))
    )[:-1]
    return np.asarray(sums - np.minimum.accumulate(sums))


@oracles.of(
    "string.prefix_brace", lambda draw: (draw.generate_text(_ALPHABETS[draw.randrange(3)]),)
)
def _compute_brace_prefixes(text: Values) -> tuple[Values, ...]:
    results = (
        _compute_depths(text, b"{", b"}"),
        _compute_depths(text, b"{(", b"})"),
        _compute_exclusive_scan(text == ord("\n")),
    )
    return tuple(result.astype(np.uint32) for result in results)


_BRACKETS = (b"()[]{} a", b"((()) ", b"[[]]]{}", b"{}")


@oracles.of(
    "string.match_brackets", lambda draw: (draw.generate_text(_BRACKETS[draw.randrange(4)]),)
)
def _match_brackets(text: Values) -> Values:
    data = bytes(text)
    partners = np.full(len(text), -1, np.int64)
    stack = []
    for offset, byte in enumerate(data):
        if byte in b"([{":
            stack.append(offset)
        elif byte in b")]}" and stack:
            opener = stack.pop()
            if bytes([data[opener], byte]) in (b"()", b"[]", b"{}"):
                partners[opener] = offset
                partners[offset] = opener
    return partners


_TOKEN = re.compile(
    rb"""(\s+)
       | ([A-Za-z_$\x80-\xff] [\w$\x80-\xff]*)
       | (\d [\w$\x80-\xff.']*)
       | ([^"'/] | /(?![/*]))
       | (" (?:[^"\\\n] | \\\r\n | \\.?)*+ "? | ' (?:[^'\\\n] | \\\r\n | \\.?)*+ '?)
       | (//[^\n]* | /\* .*? (?:\*/ | \Z))""",
    re.VERBOSE | re.DOTALL,
)
"""Has one capture group per token class, in the order of the class ids."""
_SOURCES = (b"/*\"'\\\r\n a1.\xe9;", b"/*aaaaaaaa ", b'""\\a', b"a1 +\n'")


@oracles.of("string.tokenize", lambda draw: (draw.generate_text(_SOURCES[draw.randrange(4)]),))
def _classify_tokens(text: Values) -> Values:
    tokens = [(match.lastindex or 0, len(match[0])) for match in _TOKEN.finditer(bytes(text))]
    return np.frombuffer(b"".join(bytes([group - 1]) * length for group, length in tokens), "u1")

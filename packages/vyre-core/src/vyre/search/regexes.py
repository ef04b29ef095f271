"""Compiles regexes with the meaning that `re` gives them on `str`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from vyre.ops.automata.bimachine import Bimachine, build_bimachine
from vyre.ops.automata.chunked_search import find_regex_rows
from vyre.ops.automata.groups import build_regex_groups
from vyre.ops.automata.nfa import Atom, Nfa, Node, PatternError, Regex
from vyre.ops.automata.rows import PATTERN_AND_SPAN
from vyre.search.alphabet import Alphabet, create_word_atom
from vyre.search.decoding import CR, LF
from vyre.search.host_regex import AS_UTF32, HostRegex
from vyre.search.streams import Search
from vyre.search.transcoding import Transcoding

CARRIAGE_RETURN_CAUSE = "has a carriage return, but every line break is read as LF"
CARRIAGE_RETURN_FIX = r"remove it; $ in a regex, and \n in a rule, match at CRLF too"
_ASCII_WORD = create_word_atom(re.ASCII)


class _TextNfa(Nfa):
    """An NFA whose positions each match one character. An `Alphabet` supplies their symbols."""

    def __init__(self, regex: Regex) -> None:
        self.atoms: list[Atom] = []
        self.word_atoms: set[Atom] = set()
        """The definitions of a word character that its `\\b` and `\\B` use."""
        super().__init__(regex)

    def _parse_pattern(self) -> Any:
        tree = _parser.parse(self.regex.source, self.regex.flags)
        if (_parser.LITERAL, CR) in tree.data:
            raise PatternError(CARRIAGE_RETURN_CAUSE, CARRIAGE_RETURN_FIX)
        self.max_length: int = tree.getwidth()[1]
        return tree

    def _add_atom(self, atom: Atom, successor: Node) -> Node:
        self.atoms.append(atom)
        is_newline = atom[:2] == (_parser.LITERAL, LF)
        return self._add_position(frozenset([LF] if is_newline else []), successor)

    def _build_anchor(self, name: str, flags: int, successor: Node) -> Node:
        if "BOUNDARY" in name:
            self.word_atoms.add(create_word_atom(flags))
        return super()._build_anchor(name, flags, successor)


@lru_cache(32)
def compile_regexes(regexes: tuple[Regex, ...]) -> list[Search]:
    """Return searches that together find all `regexes`. An error names a regex by its index."""
    nfas = {}
    for index, regex in enumerate(regexes):
        with _identify_regex(index, regex):
            nfas[index] = _TextNfa(regex)
    return list(_create_searches(nfas))


def _create_searches(nfas: dict[int, _TextNfa]) -> Iterator[Search]:
    """Split `nfas` until each part has one definition of `\\b` and an alphabet of 256 symbols."""
    word_atoms = {atom for nfa in nfas.values() for atom in nfa.word_atoms}
    atoms = (atom for nfa in nfas.values() for atom in nfa.atoms)
    alphabet = Alphabet(atoms, next(iter(word_atoms), None))
    if alphabet.fits_in_byte and len(word_atoms) <= 1:
        bimachines = {}
        for index, nfa in nfas.items():
            try:
                bimachines[index] = _build_text_bimachine(nfa, alphabet, ascii_only=False)
            except PatternError:
                yield _create_host_search(index, nfa, alphabet)
        if bimachines:
            yield _create_device_search(bimachines, nfas, alphabet)
    elif len(nfas) == 1:
        yield _create_host_search(*nfas.popitem(), alphabet)
    else:
        first_part = {index for index, nfa in nfas.items() if _ASCII_WORD in nfa.word_atoms}
        if len(first_part) in (0, len(nfas)):
            first_part = set(list(nfas)[: len(nfas) // 2])
        yield from _create_searches(
            {index: nfa for index, nfa in nfas.items() if index in first_part}
        )
        yield from _create_searches(
            {index: nfa for index, nfa in nfas.items() if index not in first_part}
        )


def _build_text_bimachine(nfa: _TextNfa, alphabet: Alphabet, *, ascii_only: bool) -> Bimachine:
    allowed = frozenset(range(128 if ascii_only else 256)) - ({LF} if nfa.regex.by_line else set())
    symbols = {atom: alphabet.get_symbols(atom) & allowed for atom in set(nfa.atoms)}
    return build_bimachine(
        nfa, [frozenset(), *map(symbols.__getitem__, nfa.atoms)], alphabet.contexts
    )


def _create_device_search(
    bimachines: dict[int, Bimachine], nfas: dict[int, _TextNfa], alphabet: Alphabet
) -> Search:
    # Unless a regex can tell, CRLF stays two line breaks: the empty line between has no match.
    translates_newlines = any(
        "AT_END" in nfa.anchors or any(LF in alphabet.get_symbols(atom) for atom in nfa.atoms)
        for nfa in map(nfas.__getitem__, bimachines)
        if not nfa.regex.by_line
    )
    groups = list(build_regex_groups(list(bimachines.values()), alphabet.contexts))
    transcoding = Transcoding(alphabet.encode_text, None, translates_newlines)
    return Search(
        transcoding,
        lambda text: [find_regex_rows(groups, text, PATTERN_AND_SPAN)],
        list(bimachines),
    )


def _create_host_search(index: int, nfa: _TextNfa, alphabet: Alphabet) -> Search:
    r"""Return a host search for `nfa`, whose DFA fits only over ASCII, as for `\w{20}é`.

    `index` is the regex's pattern index, and `alphabet` maps characters to the DFA's symbols.
    """
    with _identify_regex(index, nfa.regex):
        bimachine = _build_text_bimachine(nfa, alphabet, ascii_only=True)
    ascii_search = _create_device_search({index: bimachine}, {index: nfa}, alphabet)
    pattern = re.compile(str(nfa.regex.source), nfa.regex.flags)
    regex = HostRegex(pattern, set(nfa.atoms), nfa.max_length, by_line=nfa.regex.by_line)
    return Search(AS_UTF32, lambda text: [regex.find_rows(text)], [index], ascii_search)


@contextmanager
def _identify_regex(index: int, regex: Regex) -> Iterator[None]:
    """Prefix the cause of a `PatternError` with `index` and the source of `regex`."""
    try:
        yield
    except PatternError as error:
        cause = f"pattern {index}, {regex.source!r:.80}, {error.cause}"
        raise PatternError(cause, error.fix) from None

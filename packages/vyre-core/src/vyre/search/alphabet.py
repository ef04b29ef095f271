"""Equivalence classes of characters, so that the byte engine can run a regex on Unicode text.

Characters that no atom of the regexes distinguishes share one symbol. `re` decides what an atom
matches, so case folding and the categories are those of the running Python.
"""

import re
import sys
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from re import _parser  # type: ignore[attr-defined]

import numpy as np
from numpy.typing import NDArray

from vyre.ops.automata.nfa import Atom, Context
from vyre.search.decoding import CR, LF, Bytes, CodePoints, from_code_points, to_code_points

_CODE_POINT_COUNT = sys.maxunicode + 1
_CASED_LIMIT = 0x20000
"""Unicode has no cased character above its first two planes."""
_ASCII_COUNT = 128
_SYMBOL_COUNT = 256
_ESCAPED_BYTES = range(0xDC80, 0xDD00)


class Intervals:
    """A partition of the code points into intervals that each of `atoms` matches or rejects whole.

    Every ASCII character is an interval.
    """

    def __init__(self, atoms: Collection[Atom]) -> None:
        boundaries = set(range(_ASCII_COUNT + 1))
        for atom in atoms:
            boundaries.update(_find_boundaries(atom))
        if any(atom.flags & re.IGNORECASE for atom in atoms):
            cased = to_code_points(get_cased_characters())
            boundaries.update(cased.tolist(), (cased + 1).tolist())
        self.starts = np.array(sorted(boundaries - {_CODE_POINT_COUNT}), np.uint32)
        representatives = from_code_points(self.starts)
        self.is_matched = np.zeros((len(atoms), len(self.starts)), np.bool_)
        """A row for each atom, and a column for each interval."""
        for row, atom in zip(self.is_matched, atoms, strict=True):
            matched = "".join(atom.compile_pattern(is_text=True).findall(representatives))
            row[np.searchsorted(self.starts, to_code_points(matched))] = True

    def expand_values[T: np.generic](self, values: NDArray[T]) -> NDArray[T]:
        """Convert `values`, which has one element per interval, to a table by code point."""
        return np.repeat(values, np.diff(self.starts, append=_CODE_POINT_COUNT))


class Alphabet:
    """A symbol for each class of characters. An ASCII character is its own symbol.

    `word_atom` matches the word characters of `\\b`. CR is a line break that no atom matches.
    """

    def __init__(self, atoms: Iterable[Atom], word_atom: Atom | None) -> None:
        distinct = dict.fromkeys([*atoms, word_atom] if word_atom else atoms)
        self._rows = {atom: row for row, atom in enumerate(distinct)}
        self._word_atom = word_atom
        self._intervals = Intervals(distinct)
        classes: dict[bytes, int] = {}
        signatures = np.packbits(self._intervals.is_matched[:, _ASCII_COUNT:], axis=0).T
        indices = [classes.setdefault(column.tobytes(), len(classes)) for column in signatures]
        self._symbols = np.append(np.arange(_ASCII_COUNT), np.add(indices, _ASCII_COUNT))
        self.fits_in_byte = _ASCII_COUNT + len(classes) <= _SYMBOL_COUNT

    def get_symbols(self, atom: Atom) -> frozenset[int]:
        """Return the symbols that `atom` matches."""
        symbols = self._symbols[self._intervals.is_matched[self._rows[atom]]]
        return frozenset(np.flatnonzero(np.bincount(symbols)).tolist()) - {CR}

    @cached_property
    def contexts(self) -> list[Context]:
        """The anchor context of each symbol."""
        words = self.get_symbols(self._word_atom) if self._word_atom else frozenset()
        contexts = [
            Context.WORD if symbol in words else Context.OTHER for symbol in range(_SYMBOL_COUNT)
        ]
        contexts[LF] = Context.NEWLINE
        contexts[CR] = Context.NEWLINE
        return contexts

    def encode_text(self, text: str) -> bytes:
        """Return the symbol of each character of `text`."""
        return self._table.take(to_code_points(text)).tobytes()

    @cached_property
    def _table(self) -> Bytes:
        return self._intervals.expand_values(self._symbols.astype(np.uint8))


class CharacterFolding:
    """Normalizes text for a search for literals that consist of `characters`, none of them NUL.

    With `ignore_case`, a non-ASCII character that `re` equates with one of them becomes the lowest
    of its class; the literal automaton folds ASCII. Other surrogates, which are slow to encode,
    become NUL.
    """

    def __init__(self, characters: Iterable[str], *, ignore_case: bool) -> None:
        distinct = set(characters)
        self._replacements = {code: 0 for code in _ESCAPED_BYTES if chr(code) not in distinct}
        cased = get_cased_characters() if ignore_case else ""
        for character in distinct.intersection(cased):
            variants = re.findall(character, cased, re.IGNORECASE)
            for variant in variants:
                if not variant.isascii():
                    self._replacements[ord(variant)] = ord(variants[0])

    def fold_text(self, text: str) -> str:
        return text if text.isascii() else from_code_points(self._table.take(to_code_points(text)))

    @cached_property
    def _table(self) -> CodePoints:
        table = np.arange(_CODE_POINT_COUNT, dtype=np.uint32)
        table[list(self._replacements)] = list(self._replacements.values())
        return table


def create_word_atom(flags: int) -> Atom:
    """Return `\\w` under `flags`."""
    return Atom(_parser.IN, ((_parser.CATEGORY, _parser.CATEGORY_WORD),), flags & re.ASCII)


@cache
def get_cased_characters() -> str:
    """Return the characters that have a case mapping, in ascending order."""
    text = from_code_points(np.arange(_CASED_LIMIT))
    blocks = (text[start : start + 256] for start in range(0, len(text), 256))
    return "".join(filter(_has_case, "".join(filter(_has_case, blocks))))


def _has_case(text: str) -> bool:
    return text != text.lower() or text != text.upper()


def _find_boundaries(atom: Atom) -> Iterable[int]:
    """Yield the code points at which `atom` may start or stop matching, case folding aside."""
    for op, argument in atom.get_members():
        match op.name:
            case "LITERAL" | "NOT_LITERAL":
                yield from (argument, argument + 1)
            case "RANGE":
                yield from (argument[0], argument[1] + 1)
            case "CATEGORY":
                yield from _find_category_boundaries(Atom(_parser.IN, ((op, argument),), 0))


@cache
def _find_category_boundaries(category: Atom) -> list[int]:
    runs = category.compile_pattern(is_text=True, repeat=True)
    text = from_code_points(np.arange(_CODE_POINT_COUNT, dtype=np.uint32))
    return [boundary for run in runs.finditer(text) for boundary in run.span()]

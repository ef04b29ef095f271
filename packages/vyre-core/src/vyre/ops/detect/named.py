"""A combined set of literals, regexes and detectors, each with a name and an index."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import vyre
from vyre.ops.automata.nfa import PatternError
from vyre.ops.automata.patterns import Literals, Pattern, Regexes
from vyre.ops.automata.rows import Columns
from vyre.ops.automata.text import Text
from vyre.ops.detect.entropy import EntropySearch
from vyre.ops.detect.files import compile_xor_variants
from vyre.ops.detect.patterns import FILE_MAGIC, XOR_NEEDLES
from vyre.ops.detect.spans import REGEXES
from vyre.ops.kit.arguments import Result
from vyre_spec.errors import suggest_fix

NamedSources = Collection[tuple[str, Pattern]]

_NON_REGEX_DETECTORS: dict[str, Any] = {
    "file_magic": lambda: Regexes(FILE_MAGIC.values()),
    "high_entropy_window": EntropySearch,
    "xor_single_byte": lambda: compile_xor_variants(XOR_NEEDLES),
}
DETECTORS = tuple(sorted([*REGEXES, *_NON_REGEX_DETECTORS]))

_offset_pattern_index = vyre.function(
    lambda pattern, start, end, first: (first + pattern, start, end)
)
_replace_pattern_index = vyre.function(lambda pattern, start, end, index: (index, start, end))


class NamedPatterns:
    def __init__(
        self,
        literals: NamedSources,
        regexes: NamedSources,
        detectors: Iterable[Any],
        *,
        ignore_case: bool = False,
        by_line: bool = False,
    ) -> None:
        """Compile `literals` and `regexes`, which are (name, pattern) pairs, and `detectors`.

        `ignore_case` and `by_line` do not apply to detectors, which use their default parameters.
        """
        self.names: list[str] = []
        self._searches: list[tuple[Any, Columns]] = []
        detector_names = dict.fromkeys(
            str(getattr(detector, "__name__", detector)) for detector in detectors
        )
        for name in detector_names.keys() - DETECTORS:
            fix = suggest_fix(name, DETECTORS, f"use one of {', '.join(DETECTORS)}")
            raise PatternError(f"unknown detector {name!r}", fix)
        self._add_search(literals, lambda sources: Literals(sources, ignore_case=ignore_case))
        self._add_search(
            regexes, lambda sources: Regexes(sources, re.I * ignore_case, by_line=by_line)
        )
        self._add_search(
            [(name, REGEXES[name]) for name in detector_names if name in REGEXES], Regexes
        )
        for name in filter(_NON_REGEX_DETECTORS.__contains__, detector_names):
            self._searches.append(
                (_NON_REGEX_DETECTORS[name](), Columns(_replace_pattern_index, 3, len(self.names)))
            )
            self.names.append(name)

    def _add_search(
        self, patterns: NamedSources, compile_sources: Callable[..., Literals | Regexes]
    ) -> None:
        if not patterns:
            return
        names, sources = zip(*patterns, strict=True)
        try:
            search = compile_sources(sources)
        except PatternError as error:
            raise error.with_pattern_names(names) from None
        self._searches.append((search, Columns(_offset_pattern_index, 3, len(self.names))))
        self.names += names

    def find_rows(self, text: Text) -> list[Iterator[Result]]:
        """Return a stream per search, of rows of index, start and end for each chunk of `text`."""
        return [search.find_rows(text, columns) for search, columns in self._searches]

"""The literals, regexes and detectors of a scan, each assigned to the symbols that it reads."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from vyre.ops.automata.nfa import PatternError, Regex
from vyre.ops.automata.patterns import Literals, encode_literal
from vyre.ops.automata.stray_characters import STRAY_CHARACTER, check_stray_characters
from vyre.ops.detect.named import NamedPatterns, NamedSources
from vyre.ops.detect.spans import REGEXES
from vyre.ops.rule.sets import order_detectors
from vyre.search.alphabet import CharacterFolding
from vyre.search.decoding import UTF8
from vyre.search.regexes import CARRIAGE_RETURN_CAUSE, CARRIAGE_RETURN_FIX, compile_regexes
from vyre.search.streams import Search
from vyre.search.transcoding import AS_UTF8, Transcoding

_BINARY_ESCAPE = re.compile(r"(?<!\\)(?:\\\\)*\\(?:x[89a-fA-F]|[23][0-7]{2}|r|x0[dD]|015)")
"""An escape for CR or for a byte above 127."""
_NEWLINE_OR_SURROGATE = re.compile(r"[\n\ud800-\udfff]")
_LITERAL_ENCODING = UTF8._replace(errors="surrogatepass")
"""Unlike surrogateescape, it keeps an invalid byte distinct from a part of a valid character."""


class PatternSet:
    """The searches of a scan. `ignore_case` and `by_line` do not apply to `detectors`."""

    def __init__(
        self,
        literals: NamedSources,
        regexes: NamedSources,
        detectors: Iterable[Any],
        *,
        ignore_case: bool = False,
        by_line: bool = False,
    ) -> None:
        detectors = order_detectors(str(getattr(item, "__name__", item)) for item in detectors)
        self.names = [name for name, _ in [*literals, *regexes]] + detectors
        self.searches: list[Search] = []
        text_literals: dict[int, str] = {}
        binary_literals: dict[int, Any] = {}
        for index, (name, literal) in enumerate(literals):
            if (text := _decode_pattern(name, literal)) is None:
                binary_literals[index] = name, literal
            else:
                text_literals[index] = text
        text_regexes: dict[int, Regex] = {}
        binary_regexes: dict[int, Any] = {}
        for index, (name, regex) in enumerate(regexes, len(literals)):
            source = getattr(regex, "pattern", regex)
            text = _decode_pattern(name, source)
            if text is None or (not isinstance(source, str) and _BINARY_ESCAPE.search(text)):
                binary_regexes[index] = name, regex
            else:
                flags = getattr(regex, "flags", 0) | (re.IGNORECASE * ignore_case)
                text_regexes[index] = Regex(text, flags, by_line)
        indexed_detectors = list(enumerate(detectors, len(literals) + len(regexes)))
        text_detectors = {index: name for index, name in indexed_detectors if name in REGEXES}
        binary_detectors = {index: name for index, name in indexed_detectors if name not in REGEXES}

        self._add_searches(text_literals, partial(_compile_literals, ignore_case=ignore_case))
        self._add_searches(text_regexes, compile_regexes)
        if text_detectors:
            compiled = NamedPatterns((), (), text_detectors.values())
            self.searches.append(Search(AS_UTF8, compiled.find_rows, list(text_detectors)))
        self.binary_indices = frozenset([*binary_literals, *binary_regexes, *binary_detectors])
        """The patterns that match file bytes, whatever the encoding."""
        if self.binary_indices:
            sources = binary_literals.values(), binary_regexes.values(), binary_detectors.values()
            compiled = NamedPatterns(*sources, ignore_case=ignore_case, by_line=by_line)
            self.searches.append(Search(None, compiled.find_rows, sorted(self.binary_indices)))

    def _add_searches[T](
        self, sources: dict[int, T], compile_sources: Callable[[tuple[T, ...]], Sequence[Search]]
    ) -> None:
        if not sources:
            return
        try:
            searches = compile_sources(tuple(sources.values()))
        except PatternError as error:
            raise error.with_pattern_names([self.names[index] for index in sources]) from None
        indices = np.array(list(sources))
        for search in searches:
            pattern_indices = indices.take(search.pattern_indices).tolist()
            self.searches.append(search._replace(pattern_indices=pattern_indices))


def _decode_pattern(name: str, pattern: Any) -> str | None:
    """Return the text of `pattern`, or None if it is bytes that decoded text cannot hold.

    `name` identifies `pattern` in error messages.
    """
    if isinstance(pattern, str):
        check_stray_characters(f"pattern {name!r:.80}", pattern)
        return pattern
    with suppress(UnicodeDecodeError):
        text = encode_literal(pattern).decode()
        if "\r" not in text and not STRAY_CHARACTER.search(text):
            return text
    return None


@lru_cache(32)
def _compile_literals(literals: tuple[str, ...], ignore_case: bool) -> list[Search]:
    """Compile `literals` into a search, which is case-insensitive if `ignore_case`.

    It runs on UTF-8 text, since a word list can exceed a 256-symbol alphabet.
    """
    for index, literal in enumerate(literals):
        if "\r" in literal:
            raise PatternError(f"pattern {index} {CARRIAGE_RETURN_CAUSE}", CARRIAGE_RETURN_FIX)
    characters = "".join(literals)
    folding = CharacterFolding(characters, ignore_case=ignore_case)

    def encode_text(text: str) -> bytes:
        return folding.fold_text(text).encode(_LITERAL_ENCODING.codec, _LITERAL_ENCODING.errors)

    transcoding = AS_UTF8
    if ignore_case or _NEWLINE_OR_SURROGATE.search(characters):
        transcoding = Transcoding(encode_text, _LITERAL_ENCODING, "\n" in characters)
    compiled = Literals(list(map(encode_text, literals)), ignore_case=ignore_case)
    return [Search(transcoding, lambda text: [compiled.find_rows(text)], range(len(literals)))]

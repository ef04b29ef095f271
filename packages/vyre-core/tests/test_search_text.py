"""Tests that `vyre.scan` agrees with `re` on the decoded text."""

import _sre
import codecs
import re
import sys
import tempfile
import tracemalloc
from itertools import accumulate
from pathlib import Path

import pytest
from hypothesis import given, reject
from hypothesis import strategies as st

import vyre
from vyre.cli import main
from vyre.ops import match, rule
from vyre.ops.automata.text import Text
from vyre.search import alphabet, contents, transcoding

BOMS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
ENCODINGS = [None, *BOMS]
"""None is UTF-8 without a byte order mark."""
CHUNK_SIZE = 1024
CJK_WORDS = [chr(0x4E00 + 2 * index) + chr(0x4E01 + 2 * index) for index in range(150)]


def encode_file(text, encoding):
    if encoding in (None, "utf-8"):
        return BOMS.get(encoding, b"") + text.encode(errors="surrogateescape")
    return BOMS[encoding] + text.encode(encoding, "replace")


def decode_file(data):
    """Return the text of the file contents `data`, with universal newlines, and its offsets.

    There is one file offset for each character.
    """
    codec, bom = next((item for item in BOMS.items() if data.startswith(item[1])), ("utf-8", b""))
    characters = re.findall(r"(?s)\r\n|.", data[len(bom) :].decode(codec, "surrogateescape"))
    sizes = {item: len(item.encode(codec, "surrogateescape")) for item in set(characters)}
    offsets = list(accumulate(map(sizes.get, characters), initial=len(bom)))
    return re.sub(r"\r\n?", "\n", "".join(characters)), offsets


def find_expected(path, literals, regexes, flags=0, by_line=True):
    """Return the matches of `literals` and `regexes` in the file at `path`, according to `re`.

    Each is a path, line, column, start, end and pattern. `flags` go to `re`, and with `by_line` a
    regex is matched within each line.
    """
    text, offsets = decode_file(path.read_bytes())
    spans = []
    for index, literal in enumerate(literals):
        for found in re.finditer(f"(?=({re.escape(literal)}))", text, flags):
            spans.append((found.start(1), index, found.end(1), literal))
    for index, regex in enumerate(regexes, len(literals)):
        for line in re.finditer(".+" if by_line else "(?s).+", text):
            for found in re.finditer(regex, line[0], flags):
                if found[0]:
                    start = line.start() + found.start()
                    spans.append((start, index, start + len(found[0]), regex))
    expected = []
    for start, _, end, pattern in sorted(spans):
        line_number = text.count("\n", 0, start) + 1
        column = offsets[start] - offsets[text.rfind("\n", 0, start) + 1] + 1
        expected.append((str(path), line_number, column, offsets[start], offsets[end], pattern))
    return expected


def find_actual(paths, **query):
    return [(*found[:5], found.pattern) for found in vyre.scan(paths, **query)]


def assert_matches_re(paths, literals=(), regexes=(), ignore_case=False):
    """Assert that `paths` has the matches of `literals` and `regexes` that `re` finds.

    Both searches use `ignore_case`. Return the number of matches.
    """
    flags = re.IGNORECASE * ignore_case
    expected = [row for path in paths for row in find_expected(path, literals, regexes, flags)]
    actual = find_actual(paths, literals=literals, regexes=regexes, ignore_case=ignore_case)
    assert actual == expected
    return len(actual)


def assert_rules_match_re(paths, regexes):
    """Check the count and the first match of each of `regexes` in `paths`.

    There is a rule for each distinct count.
    """
    matches = {
        (path, regex): find_expected(path, (), [regex], by_line=False)
        for path in paths
        for regex in regexes
    }
    formulas = {
        f"{regex} {len(rows)}": f"pattern_count({regex!r}) == {len(rows)}"
        for (_, regex), rows in matches.items()
    }
    rules = {"regexes": {regex: regex for regex in regexes}, "rules": formulas}
    actual = {(*found[:5], found.rule) for found in vyre.scan(paths, rules=rules)}
    assert actual == {
        (*(rows[0][:5] if rows else (str(path), 1, 1, 0, 0)), f"{regex} {len(rows)}")
        for (path, regex), rows in matches.items()
    }


def use_small_chunks(monkeypatch):
    """Treat every file as large, so that it is searched in chunks of `CHUNK_SIZE`."""
    monkeypatch.setattr(contents, "CHUNK_SIZE", 1)
    monkeypatch.setattr("vyre.ops.automata.text.CHUNK_ALIGNMENT", CHUNK_SIZE)


def write_files(directory, files):
    paths = [Path(directory, f"{index:02}") for index in range(len(files))]
    for path, data in zip(paths, files, strict=True):
        path.write_bytes(data)
    return paths


# Case pairs of unequal size, non-ASCII digits and spaces, and characters whose UTF-16 has the byte
# of LF or CR. The escaped bytes can form valid UTF-8 with one another.
CHARACTERS = [
    *"aAkKsi1_ -éÉßẞσςΣ中😀\x1c\x85\xa0",
    *"\u212a\u017f\u0130\u0131\u0663\u2028\u010a\u0d0a\U00010400\U00010428",
    *"\udcc3\udca9\udce4\udcf0\udc9f",
]
CLASSES = [
    r".",
    r"\w",
    r"\W",
    r"\d",
    r"\D",
    r"\s",
    r"\S",
    r"[^a]",
    r"[^é\d]",
    r"[a-z]",
    r"[à-ÿ]",
    r"[^\W\d]",
    r"[\s中]",
    r"[^\x00-\x7f]",
    r"\xe9",
    r"\r?",
]
ANCHORS = [r"^", r"$", r"\b", r"\B", r"\A", r"\Z"]
QUANTIFIERS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{1,3}", "{2,}"]

texts = st.lists(
    st.sampled_from([*CHARACTERS, "\0", "\ufeff", *["\n", "\r", "\r\n"] * 3]), max_size=60
)
atoms = st.sampled_from(CLASSES) | st.sampled_from(CHARACTERS).map(re.escape)
repeats = st.builds("(?:{}){}".format, atoms, st.sampled_from(QUANTIFIERS))
sequences = st.lists(atoms | repeats | st.sampled_from(ANCHORS), min_size=1, max_size=3).map(
    "".join
)
bodies = (
    sequences
    | st.builds("{}|{}".format, sequences, sequences)
    | st.builds("(?i:{}){}".format, sequences, sequences)
    # Two definitions of a word boundary, so that it runs on the host.
    | st.builds(r"{}(?:\b|(?a:\B)){}".format, sequences, sequences)
)
regex_sources = st.builds(
    "{}{}".format, st.sampled_from(["", "", "(?a)", "(?s)", "(?m)"]), bodies
).filter(
    lambda regex: len(re.findall(r"[*+]|,}", regex)) <= 2  # `re` backtracks over the padding
)
literal_sources = st.lists(st.sampled_from([*CHARACTERS, "\n"]), min_size=1, max_size=2).map(
    "".join
)


@given(
    files=st.lists(st.tuples(texts, st.sampled_from([None, *ENCODINGS])), min_size=1, max_size=3),
    literals=st.lists(literal_sources, max_size=3, unique=True),
    regexes=st.lists(regex_sources, min_size=1, max_size=3, unique=True),
    ignore_case=st.booleans(),
    layout=st.sampled_from(["batch", "single", "byte boundary", "character boundary"]),
    shift=st.integers(0, 24),
)
def test_scan_agrees_with_re(files, literals, regexes, ignore_case, layout, shift):
    encoded = []
    for characters, encoding in files:
        padding = ""
        if layout.endswith("boundary"):
            unit_size = len("a".encode(encoding or "utf-8")) if layout == "byte boundary" else 1
            padding = "#" * (CHUNK_SIZE // unit_size - shift)
        encoded.append(encode_file(padding + "".join(characters), encoding))
    if any(
        data.startswith(codecs.BOM_UTF32_LE) != (name == "utf-32-le")
        for data, (_, name) in zip(encoded, files, strict=True)
    ):
        reject()  # UTF-16LE that starts with NUL has the mark of UTF-32LE
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as directory:
        if layout != "batch":
            use_small_chunks(patch)
        patch.setattr(
            transcoding, "BLOCK_SIZE", CHUNK_SIZE // 2 if "boundary" in layout else 8 + shift
        )
        paths = write_files(directory, encoded)
        assert_matches_re(paths, literals, regexes, ignore_case)
        assert_rules_match_re(paths, regexes)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encoding_and_newline_do_not_change_matches(tmp_path, encoding, newline):
    text = "Über 1\n\nto me@example.org\nüber".replace("\n", newline)
    data = encode_file(text, encoding)
    paths = write_files(tmp_path, [data])
    query = {"literals": "org\nÜ", "regexes": [r"^üb\w+", r"\d\r?$"], "detectors": "email"}
    matches = list(vyre.scan(paths, **query, ignore_case=True))
    assert [(found.line, found.match.decode()) for found in matches] == [
        (1, "Über"),
        (1, "1"),
        (3, "me@example.org"),
        (3, f"org{newline}ü"),
        (4, "über"),
    ]
    assert matches[0].column == 1
    for found in matches:
        assert data[found.start : found.end] == found.match.decode().encode(encoding or "utf-8")


@pytest.mark.parametrize(
    ("text", "regex", "expected"),
    [
        ("über darüber", r"\büber\b", [0]),
        ("naïve", r"^.{5}$", [0]),
        ("\u0663\xa0é", r"\d\s\w", [0]),
        ("é中", r"[^é]", [2]),
        ("Яя", r"(?i)[\u0430-я]", [0, 2]),
        ("éa", r"(?a)\b\w", [2]),
        ("\udce9é", r"\xe9", [1]),
        ("\udca9é", r"\udca9", [0]),
    ],
)
def test_regexes_match_characters(tmp_path, text, regex, expected):
    paths = write_files(tmp_path, [encode_file(text, None)])
    assert [found.start for found in vyre.scan(paths, regexes=regex)] == expected


def test_case_folding_covers_every_cased_character(tmp_path):
    cased = "".join(map(chr, filter(_sre.unicode_iscased, range(sys.maxunicode + 1))))
    assert set(cased) <= set(alphabet.get_cased_characters())
    paths = write_files(tmp_path, [cased.encode()])
    regexes = ["[\u0100-\u0250]", "[^\u1e00-\u2200]", "[\U00010400-\U00010410ßk]"]
    assert assert_matches_re(paths, list(cased[::7]), regexes, ignore_case=True) > len(cased)


@pytest.mark.parametrize("is_large", [False, True])
def test_matches_longer_than_a_chunk(tmp_path, monkeypatch, is_large):
    if is_large:
        use_small_chunks(monkeypatch)
        monkeypatch.setattr(transcoding, "BLOCK_SIZE", 301)
    text = "a" * 700 + "\r\n<" + "é😀\udcff" * 1500 + ">\r\n" * 700 + "<" + "中" * 2500
    paths = write_files(tmp_path, [encode_file(text, encoding) for encoding in ENCODINGS])
    regexes = ["<.*>", r"\w+$", r"(?a:\B)<\b\w+\W"]
    assert assert_matches_re(paths, [">\n<"], regexes) == 5 * len(paths)
    assert_rules_match_re(paths, [r"(?s)<.*>\n", r"(?:>\n)+", r"\w+$"])


@pytest.mark.parametrize("encoding", [None, "utf-16-be"])
def test_line_numbers_with_a_line_break_at_every_offset(tmp_path, encoding):
    texts = ["k" * shift + "\r\n\r" * 50_000 + "key" for shift in range(3)]
    paths = write_files(tmp_path, [encode_file(text, encoding) for text in texts])
    assert [found.line for found in vyre.scan(paths, literals="key")] == [100_001] * 3


def test_batch_chunk_starts_inside_a_code_unit(tmp_path, monkeypatch):
    monkeypatch.setattr(Text, "get_chunk_size", lambda *_: 1 << 15)
    files = [b"key", encode_file("\r\n\r" * 8000 + "key", "utf-32-be"), b"\nkey"]
    assert assert_matches_re(write_files(tmp_path, files), ["key"], ["^k"]) == 6


@pytest.mark.parametrize(
    "regex",
    [r"\w{20}é", r"\d{16}[^0-9]", "|".join(CJK_WORDS) + "|x"],
    ids=["letter", "digit", "words"],
)
def test_regex_without_a_unicode_automaton(tmp_path, regex):
    ascii_text = "a" * 25 + "\r\n" + "1" * 17 + "x"
    text = ascii_text + "é" * 30 + "\u0663" * 40 + "".join(CJK_WORDS)
    paths = write_files(tmp_path, [ascii_text.encode(), text.encode(), text.encode("utf-16")])
    assert assert_matches_re(paths, [], [regex, "^a"]) > 5
    assert assert_matches_re(paths[:1], [], [regex, "^a"]) > 0
    assert_rules_match_re(paths, [regex])


def test_state_explosion_over_ascii_is_rejected():
    with pytest.raises(match.PatternError, match=r"pattern '\.\{20\}x'.* state explosion"):
        vyre.scan([], regexes=["a", ".{20}x"])


def test_patterns_with_more_characters_than_symbols(tmp_path):
    paths = write_files(tmp_path, [" ".join(CJK_WORDS).encode()])
    regexes = [rf"\b{word}" for word in CJK_WORDS]
    assert assert_matches_re(paths, CJK_WORDS, regexes, ignore_case=True) == 2 * len(CJK_WORDS)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"\xff\xfe\x00\xd8k\x00\n\x00k\x00!", [(1, 2, 6), (2, 8, 11)]),
        (b"\xff\xfe\x00\x00\xff\xff\xff\xffk\x00\x00\x00", [(1, 4, 12)]),
        (b"\xff\xfe", []),
        (b"\xef\xbb\xbf", []),
    ],
)
def test_malformed_or_empty_file_with_a_byte_order_mark(tmp_path, data, expected):
    matches = vyre.scan(write_files(tmp_path, [data]), regexes=".+")
    assert [(found.line, found.start, found.end) for found in matches] == expected


def test_binary_patterns_match_file_bytes(tmp_path):
    paths = write_files(tmp_path, [b"\x89PNG\r\n\x1a\n\0\xc3\xa9", "key".encode("utf-16")])
    query = {"literals": [b"\r\n\x1a", b"\n\0", b"key"], "regexes": [rb"\xa9", rb"\xff\xfe"]}
    matches = vyre.scan(paths, **query, detectors="file_magic")
    assert [(found.start, found.match) for found in matches] == [
        (0, b"\x89PNG\r\n\x1a\n"),
        (4, b"\r\n\x1a"),
        (7, b"\n\0"),
        (10, b"\xa9"),
        (0, b"\xff\xfe"),
        (2, b"key"),
    ]


def test_ops_still_match_bytes():
    assert match.regex("é\r\n".encode(), [r"\w", r"\xa9", r"\r$"]).tolist() == [
        [1, 1, 2],
        [2, 2, 3],
    ]
    rules = {"regexes": {"dot": "."}, "rules": {"two": "pattern_count(dot) == 2"}}
    assert rule.evaluate("é".encode(), rules).tolist() == [True]


@pytest.mark.parametrize(
    ("character", "cause"), [("\ufeff", "byte order mark"), ("\0", "NUL"), ("\b", "backspace")]
)
def test_stray_character_is_reported(tmp_path, capsys, character, cause):
    def get_error(*arguments):
        assert main(["scan", __file__, *map(str, arguments)]) == 2
        return capsys.readouterr().err

    path = tmp_path / "patterns"
    for option in ("-e", "-F"):
        assert re.search(f"pattern 'a.* has a {cause}.*Fix", get_error(option, f"a{character}"))
    path.write_text(f"# first\n{character}second\n", "utf-8")
    for option in ("-f", "--literal-file", "--rules"):
        assert f"patterns, line 2, has a {cause}" in get_error(option, path)
    for table in ("literals", "regexes", "rules"):
        other = "" if table == "rules" else '[rules]\nalways = "true"'
        path.write_text(f'[{table}]\nname = "a\\u{ord(character):04x}"\n{other}')
        assert f"{table}.name has a {cause}" in get_error("--rules", path)


@pytest.mark.parametrize("query", [{"literals": "a\r\nb"}, {"regexes": r"a\r$"}])
def test_required_carriage_return_is_reported(query):
    with pytest.raises(match.PatternError, match="has a carriage return"):
        vyre.scan([], **query)


def test_rule_file_with_a_non_ascii_range(tmp_path):
    path = tmp_path / "rules.toml"
    path.write_text("[regexes]\nword = '[à-ÿ]+'\n[rules]\nfound = 'pattern_exists(word)'", "utf-8")
    paths = write_files(tmp_path, ["été".encode("utf-16")])
    assert [found.match for found in vyre.scan(paths, rules=path)] == ["é".encode()]


def test_large_transcoded_file_uses_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "CHUNK_SIZE", 1 << 18)
    monkeypatch.setattr(transcoding, "BLOCK_SIZE", 1 << 14)
    size = 24 << 20
    paths = write_files(tmp_path, ["é\n".encode() * (size // 3) + b"key"])
    list(vyre.scan(__file__, regexes=r"\bkey"))
    tracemalloc.start()
    try:
        assert [found.start for found in vyre.scan(paths, regexes=r"\bkey")] == [size]
        assert tracemalloc.get_traced_memory()[1] < size // 3
    finally:
        tracemalloc.stop()

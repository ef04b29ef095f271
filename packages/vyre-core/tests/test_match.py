"""Tests of the DFA engine, through the `match` ops."""

import re
from fnmatch import fnmatchcase

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import vyre
from vyre.ops import match
from vyre.ops.automata.nfa import Context, Nfa, Regex
from vyre.ops.automata.text import CHUNK_ALIGNMENT
from vyre_conform.oracles import disagreement
from vyre_conform.oracles.matching import find_occurrences, find_pattern_rows, find_regex_spans
from vyre_spec import ArgumentError


def sample_words(words):
    return st.sampled_from(words.split())


ATOMS = sample_words(r"a a b c A . \n [ab] [^a] \w \W \s \d [\s\S] \xff \x00")
ANCHORS = sample_words(r"^ $ \b \B \A \Z (?:)")
QUANTIFIERS = sample_words("* + ? {2} {,2} {1,3} {2,} *? +? ?? {1,2}? {2,}?")
FLAGS = st.sampled_from(["", "", "i", "s", "m", "ms", "i-s"])
REGEXES = st.recursive(
    ATOMS | ATOMS | ANCHORS,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map("".join)
        | st.builds("(?{}:{}|{})".format, FLAGS, inner, inner)
        | st.builds("(?{}:{}){}".format, FLAGS, inner, QUANTIFIERS)
    ),
    max_leaves=6,
).map(str.encode)
ITEMS = st.lists(st.sampled_from(b"aaabbcA \n1\xff\0"), max_size=10).map(bytes)


def assert_same_result(actual, expected):
    assert disagreement(actual, expected) is None


def check_regexes(data, regexes, **options):
    assert_same_result(
        match.regex(data, regexes, **options), find_pattern_rows(find_regex_spans, data, regexes)
    )


def check_literals(data, literals, **options):
    assert_same_result(
        match.literals(data, literals, **options),
        find_pattern_rows(find_occurrences, data, literals),
    )


@pytest.fixture
def small_chunks(limit_bindings):
    """Limit every chunk to `CHUNK_ALIGNMENT` bytes."""
    limit_bindings(4 * CHUNK_ALIGNMENT)


@settings(max_examples=settings().max_examples * 2)
@given(st.lists(REGEXES, min_size=1, max_size=4), st.lists(ITEMS, max_size=30))
def test_generated_regexes_agree_with_re(regexes, items):
    check_regexes(items, regexes)


@given(REGEXES, st.lists(ITEMS, min_size=1, max_size=4), st.integers(0, 1 << 32))
def test_generated_regexes_across_segments(regex, words, seed):
    """Match `regex` on a long text of `words`, drawn with `seed`.

    Nested repeats are tested only on short texts, because `re` backtracks too long here.
    """
    assume(len(re.findall(rb"[*+]|,}", regex)) < 2 and not re.search(rb"\|.*[*+,]", regex))
    word_indices = np.random.default_rng(seed).integers(len(words), size=700)
    check_regexes(b"".join(words[k] for k in word_indices), [regex])


@given(st.lists(ITEMS.filter(len), max_size=6), st.lists(ITEMS, max_size=9), st.integers(1, 300))
def test_generated_literals(literals, items, repeat_count):
    check_literals(items, literals)
    check_literals(b"".join(items) * repeat_count, literals)


@given(st.lists(st.text("ab*?[]!-\\\n", max_size=6), max_size=3), st.lists(st.text("ab-]\n")))
def test_generated_globs(globs, names):
    expected = np.array([[fnmatchcase(name, pattern) for pattern in globs] for name in names], bool)
    actual = match.glob([name.encode() for name in names], globs)
    assert_same_result(actual, expected.reshape(len(names), len(globs)))


def test_match_across_a_boundary_is_reported_once(small_chunks):
    for boundary in (32, 64, 1024, CHUNK_ALIGNMENT, 2 * CHUNK_ALIGNMENT):
        for start in range(boundary - 6, boundary + 1):
            text = (b"." * start + b"needle").ljust(2 * CHUNK_ALIGNMENT + 9, b".")
            for search, pattern in ((match.literals, "needle"), (match.regex, r"\bne+dle\b")):
                assert search(text, [pattern]).tolist() == [[0, start, start + 6]]
            assert match.find(text, "needle") == start


CROSS_CHUNK_CASES = {
    "match spans several chunks": (
        b"x" + b"a" * 3 * CHUNK_ALIGNMENT + b"x",
        [b"a+", b"xa*x", b"a+?x"],
    ),
    "matches inside a long match": (
        b"<" + b"a 12 " * CHUNK_ALIGNMENT + b"> 3",
        [b"<.*>", rb"\d+", b"2.*3"],
    ),
    "parity": (
        b"a" * (2 * CHUNK_ALIGNMENT + 5),
        [b"(?:aa)+", b"(?:aaa)+", b"a{7}", rb"\A(?:aa)*$"],
    ),
    "terminator is missing": (b"<" + b"a" * 3 * CHUNK_ALIGNMENT, [b"<a*>", b"<a*>|<a", b"<a*$"]),
    "terminator is in the last chunk": (
        b"<a\n" * CHUNK_ALIGNMENT + b">",
        [b"<[^>]*>", b"(?s)a.*?>", b"a\n<"],
    ),
    "text ends at a chunk boundary": (
        b"a" * (2 * CHUNK_ALIGNMENT - 1) + b"\n",
        [b"a+$", rb"\n\Z", b"a+\n"],
    ),
    "last chunk is one newline": (b"a" * CHUNK_ALIGNMENT + b"\n", [b"a+$", rb"a\Z"]),
}


@pytest.mark.parametrize(("text", "regexes"), CROSS_CHUNK_CASES.values(), ids=CROSS_CHUNK_CASES)
def test_regex_state_carries_across_chunks(text, regexes, limit_bindings):
    batch = [text[:CHUNK_ALIGNMENT], b"", text[CHUNK_ALIGNMENT:]]
    expected = [find_pattern_rows(find_regex_spans, data, regexes) for data in (text, batch)]
    for limit in (None, 4 * CHUNK_ALIGNMENT):
        if limit:
            limit_bindings(limit)
        assert_same_result(match.regex(text, regexes), expected[0])
        assert_same_result(
            match.regex(vyre.to_device(np.frombuffer(text, "u1")), regexes), expected[0]
        )
        assert_same_result(match.regex(batch, regexes), expected[1])


@pytest.mark.parametrize("device", ["cpu", pytest.param("wgpu", marks=pytest.mark.long)])
def test_match_at_every_byte_is_not_truncated(device, set_default_device):
    """Find a match at every byte on `device`. The rows exceed Mesa's maximum binding size."""
    set_default_device(device)
    size = 6_000_000
    starts = np.arange(size)
    expected = np.stack([0 * starts, starts, starts + 1], axis=1)
    assert_same_result(match.literals(b"a" * size, ["a"]), expected)
    assert_same_result(match.regex(b"a" * size, ["."]), expected)


def test_one_match_of_100_mb():
    size = 100_000_000
    assert match.regex(b"a" * size, ["a+"]).tolist() == [[0, 0, size]]


def test_many_patterns():
    rng = np.random.default_rng(0)
    text = rng.integers(97, 101, 20_000, np.uint8).tobytes()
    words = [text[k : k + 3 + k % 9] for k in range(0, 19_000, 19)]
    check_literals(text, [*words, *[b"abca"] * 300, text[5000:9000]])
    check_regexes(text, [word[:3] + b"[ab]+" + word[3:5] for word in words[:70]])


def test_accepted_pattern_types_and_options():
    text = "Éé Ab".encode()
    assert match.regex(text, ["[éÉ ]+", "é|A"]).tolist() == [[0, 0, 5], [1, 2, 4], [1, 5, 6]]
    assert match.find(text, vyre.to_device(b"Ab")) == 5
    assert match.regex(text, "é+| a").tolist() == [[0, 2, 4]]
    assert match.regex(text, [re.compile(" a", re.I), rb"\xa9"]).tolist() == [[1, 3, 4], [0, 4, 6]]
    assert match.literals(text, match.Literals("aB", ignore_case=True)).tolist() == [[0, 5, 7]]
    by_line = match.Regexes([r"^\w\s*$"], by_line=True)
    assert match.regex(b"a \nb\n\n", by_line).tolist() == [[0, 0, 2], [0, 3, 4]]
    assert match.regex(text, []).shape == match.literals(text, []).shape == (0, 3)
    assert (match.find(text, b""), match.find_all(b"ab", b"").tolist()) == (0, [0, 1, 2])
    assert match.glob([b"a.py", b"a.c"], "*.py").tolist() == [True, False]


def test_equal_sets_share_their_tables():
    assert match.Regexes(["a+", "b"]).groups is match.Regexes(("a+", "b")).groups
    assert match.Literals(["a+", "b"]).groups is match.Literals([b"a+", b"b"]).groups


@pytest.mark.parametrize(
    ("regex", "cause"),
    [
        (r"(a)\1", "back-reference"),
        ("a(?=b)", "look-around"),
        ("(?<!a)b", "look-around"),
        ("a++", "possessive"),
        ("[ab]{20}a", "state explosion"),
        ("(?:a{1000}){1000}", "state explosion"),
        ("(?:(?:){60000}){60000}", "state explosion"),
        ("a(", "is not a regex"),
        ("[^éè]", "beyond ASCII"),
        ("[à-é]", "beyond ASCII"),
        ("(" * 5000 + ")" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value[:20],
)
def test_unsupported_regex_error_names_pattern_and_cause(regex, cause):
    with pytest.raises(match.PatternError, match=f"pattern 1, .*{cause}"):
        match.regex(b"", ["a", regex])


def test_invalid_arguments_are_rejected():
    with pytest.raises(match.PatternError, match="pattern 1 has 0 bytes"):
        match.literals(b"a", ["a", ""])
    for patterns in ({"a", "b"}, {"name": "a"}, [1]):
        with pytest.raises(ArgumentError, match=r"not a sequence|the number 1"):
            match.literals(b"a", patterns)
    with pytest.raises(match.PatternError, match=r"b'\?+a\*', is a state explosion"):
        match.glob([b"a"], "?" * 20 + "a*")
    with pytest.raises(ArgumentError, match=r"table\[0, 0\] is 1"):
        match.dfa_scan(b"a", np.ones((1, 256), int))
    with pytest.raises(vyre.VyreError, match="out of range"):
        match.scatter([[2, 0, 1]], [0, 0])


def test_regex_of_maximum_length_compiles():
    assert len(match.Regexes("a{2048}").groups) == 1


def test_epsilon_closures_are_linear_in_optional_parts():
    closures = Nfa(Regex("a?" * 2000 + "b")).compute_closures(Context.OTHER, Context.OTHER)
    assert sum(map(len, closures.forks)) == 2 * 2000
    rows = match.regex(b"a" * 310 + b"b ab b", [r"(?m)(?:a?){300}b\b"])
    assert rows.tolist() == [[0, 10, 311], [0, 312, 314], [0, 315, 316]]


def test_matches_outside_comments_are_counted_by_rule():
    source = b'x = f("x"); // x\nf(x)'
    token = vyre.ops.string.Token
    rows = match.literals(source, ["x", "f(", "="])
    rows = match.filter(rows, vyre.ops.string.tokenize(source), [token.IDENTIFIER])
    assert match.scatter(rows, [0, 0, 1]).tolist() == [4, 0]


def test_text_on_another_device_uses_that_devices_binding_limit(set_default_device, limit_bindings):
    set_default_device("wgpu")
    limit_bindings(1 << 17)
    data = vyre.to_device(b"-" * 300_000 + b"ab")
    set_default_device("cpu")
    assert int(match.find(data, b"ab")) == 300_000
    assert match.regex(data, ["a+b"]).device == data.device

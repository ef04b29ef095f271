"""Tests of the detectors, `decode.layers` and rule sets."""

import base64
import ipaddress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vyre
from vyre.ops import decode, detect, rule
from vyre_conform.oracles.detectors import SAMPLES
from vyre_conform.suites.ops import get_oracle

PROSE = b"Select one; a union of 1.2.3 and 999.1.1.1 at 12:30, see ../docs or std::vector<int>."


@pytest.mark.parametrize("name", SAMPLES)
def test_detector_matches_sample_but_not_prose(name):
    sample = SAMPLES[name]
    assert getattr(detect, name)([PROSE, b"( " + sample + b" )"]).tolist() == [
        [1, 2, 2 + len(sample)]
    ]


@given(st.lists(st.ip_addresses(v=6).filter(int)), st.integers(0, 255))
def test_ipv6_matches_ipaddress_formats(addresses, group_mask):
    mask = sum(0xFFFF << (16 * k) for k in range(8) if (group_mask >> k) & 1)
    addresses = [ipaddress.IPv6Address(int(address) & mask or 1) for address in addresses]
    items = [text.encode() for address in addresses for text in (str(address), address.exploded)]
    assert detect.ipv6(items).tolist() == [[k, 0, len(item)] for k, item in enumerate(items)]


def test_file_magic_xor_and_entropy_detectors():
    assert detect.FILE_KINDS[detect.file_magic(b"%PDF-1.7")[0, 0]] == "pdf"
    obfuscated = bytes(byte ^ 0x5A for byte in b"at http://example.org")
    assert detect.xor_single_byte(obfuscated).tolist() == [[0x5A, 3, 10]]
    ((start, end),) = detect.high_entropy_window(bytes(500) + bytes(range(1, 201)) + bytes(500))
    assert 500 - 64 < start <= 500 < 700 <= end < 700 + 64


def test_layers_respect_depth_limit():
    text = b"x = " + base64.b64encode(b"key " + b"the payload".hex().encode() + b"!")
    rows, data = decode.layers(text, 2)
    inner = list(map(bytes, data)).index(b"the payload")
    assert rows[[0, inner]].tolist() == [[-1, 0, 4, 40], [0, decode.ENCODINGS.index("hex"), 4, 26]]
    assert len(decode.layers(text, 1).rows) == 1


NUMBERS = st.sampled_from(["pattern_count('a')", "pattern_count('b')", "file_size", "1", "2"])
COMPARISONS = st.builds(
    "{} {}".format, st.sampled_from(["<", "<=", "==", "!=", ">=", ">"]), NUMBERS
)
FORMULAS = st.recursive(
    st.sampled_from(["True", "False", "pattern_exists('a')"])
    | st.builds(
        "{} {}".format, NUMBERS, st.lists(COMPARISONS, min_size=1, max_size=2).map(" ".join)
    ),
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=6,
)


@given(
    st.lists(FORMULAS, min_size=1, max_size=3), st.lists(st.text("ab").map(str.encode), min_size=1)
)
def test_generated_formulas(formulas, files):
    rules = {f"rule {k}": formula for k, formula in enumerate(formulas)}
    tables = {"literals": {"a": "a"}, "regexes": {"b": "b+"}, "rules": rules}
    expected = get_oracle("rule.evaluate").expected(files, tables)
    assert np.array_equal(rule.evaluate(files, tables), expected)


def test_rules_with_only_detectors_or_no_patterns():
    rules = {"rules": {"mail": "pattern_count(email) == 2", "script": "pattern_exists(file_magic)"}}
    assert rule.evaluate(b"a@example.org b@example.org", rules).tolist() == [True, False]
    assert rule.evaluate([b"", b"a"], {"rules": {"empty": "file_size == 0"}}).tolist() == [[1], [0]]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"rule": {}}, "'rule' is not a table"),
        ({}, "no rules"),
        ({"rules": {"r": 1}}, "rules.r has type int"),
        ({"rules": {"r": "pattern_exists(emial)"}}, "undefined pattern 'emial'.*'email'"),
        ({"rules": {"r": "file_size + 1 > 2"}}, "where a number is expected"),
        ({"rules": {"r": "print(1)"}}, "where a condition is expected"),
        ({"rules": {"r": "true && true"}}, "is not a formula"),
        ({"rules": {"r": "true"}, "regexes": {"open": "("}}, "pattern 'open'.* not a regex"),
    ],
)
def test_invalid_rule_set_error_gives_cause(tables, cause):
    with pytest.raises((rule.RuleError, detect.named.PatternError), match=f"(?s){cause}"):
        rule.RuleSet(tables)


def test_layers_decode_entire_url_value_and_wrapped_base64():
    wrapped = base64.encodebytes(payload := bytes(range(120)))
    data = decode.layers([b"?q=%3Cb%3Ef(1)%3C/b%3E&r", wrapped], 1).data
    assert list(map(bytes, data)) == [payload, b"<b>f(1)</b>"]


def test_verdicts_reject_negative_count():
    with pytest.raises(vyre.TrapError, match="negative"):
        rule.verdicts([[-1]], [1], {"rules": {"r": "pattern_count(url) > 5"}})


@pytest.mark.parametrize(
    ("counts", "sizes"),
    [([[0, 0], [0, 0]], [1, -1]), (np.array([[0, 0], [0, -1]], np.int32), [1, 1])],
)
def test_verdicts_reject_negative_values_that_no_rule_reads(counts, sizes):
    tables = {"literals": {"a": "a", "b": "b"}, "rules": {"r": "pattern_exists(a)"}}
    with pytest.raises(vyre.TrapError, match="negative size or count") as raised:
        rule.verdicts(counts, sizes, tables)
    assert raised.value.value == 1  # the index of the file

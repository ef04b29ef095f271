"""Tests of `string.match_brackets`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vyre
from vyre.ops.string import match_brackets
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError

TEXTS = st.lists(st.sampled_from(b"()[]{}a\0\xa8"), max_size=300).map(bytes)
BALANCED = st.recursive(
    st.sampled_from([b"", b"a"]),
    lambda inner: st.builds(
        lambda kind, parts: kind[:1] + b"".join(parts) + kind[1:],
        st.sampled_from([b"()", b"[]", b"{}"]),
        st.lists(inner, max_size=4),
    ),
)


def assert_matches_oracle(text, **options):
    actual = match_brackets(text, **options)
    assert disagreement(actual, get_oracle("string.match_brackets").expected(text)) is None
    return actual


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b"", []),
        (b"a", [-1]),
        (b"f(x[0]){}", [-1, 6, -1, 5, -1, 3, 1, 8, 7]),
        (b"{(]}", [3, -1, -1, 0]),
        (b"([)]", [-1, -1, -1, -1]),
        (b"))()((", [-1, -1, 3, 2, -1, -1]),
        (b"(()", [-1, 2, 1]),
    ],
)
def test_closer_matches_innermost_opener_of_same_kind(text, expected):
    assert assert_matches_oracle(text).tolist() == expected


@settings(max_examples=60)
@given(TEXTS)
def test_random_text_matches_oracle(text):
    assert_matches_oracle(text)


@settings(max_examples=30)
@given(BALANCED)
def test_every_bracket_in_balanced_text_is_matched(text):
    assert (assert_matches_oracle(text) >= 0).tolist() == [byte != ord("a") for byte in text]


@settings(max_examples=4)
@given(TEXTS)
def test_reference_backend_matches_oracle(text):
    assert_matches_oracle(text, backend="reference")


@pytest.mark.parametrize("depth", [255, 256, 257, 70_000])
def test_large_positive_and_negative_depths_match_oracle(depth):
    assert_matches_oracle(b"([{" * depth + b"}])" * depth)
    assert_matches_oracle(b")[]" * depth + b"({}" * depth)


def test_device_input_returns_device_array():
    actual = match_brackets(vyre.to_device(b"[()]"))
    assert isinstance(actual, vyre.DeviceArray)
    assert actual.numpy().tolist() == [3, 2, 1, 0]


def test_brackets_match_across_chunks(limit_bindings):
    limit_bindings(1 << 17)
    # The leading brace makes pairs span chunks of the sorted brackets.
    assert_matches_oracle(b"{" + b"(a[" * 30_000 + b"]a)" * 30_000)


@pytest.mark.parametrize(("data", "message"), [("()", "encode"), (np.int32([40, 41]), "uint8")])
def test_non_byte_input_raises_argument_error(data, message):
    with pytest.raises(ArgumentError, match=message):
        match_brackets(data)

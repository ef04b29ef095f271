"""Tests of the `encode` and `decode` ops against Python's standard library."""

import base64
import binascii
import itertools
import pickle
from operator import attrgetter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vyre
from vyre.array import DeviceArray
from vyre.backends.registry import get_context
from vyre.ops import decode, encode
from vyre.ops.decode import MalformedError
from vyre.ops.kit.items import lengths_to_offsets
from vyre.plans import plan
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError, TrapError

CHUNK_BYTES = 16_384


def draw_concatenations(*parts):
    return st.lists(st.sampled_from(parts), max_size=40).map(b"".join)


def draw_encoded_items(encoder, *parts):
    """Return a strategy for valid output of `encoder`, or such output edited with `parts`."""
    valid = st.binary(max_size=70).map(encoder)
    edit = st.tuples(valid, st.integers(0, 99), st.integers(0, 3), st.sampled_from(parts))
    return (
        valid
        | edit.map(lambda e: e[0][: e[1]] + e[3] + e[0][e[1] + e[2] :])
        | draw_concatenations(*parts)
    )


ANY_BYTES = st.binary(max_size=70)
ENCODERS = [f"encode.{name}" for name in ("base64", "base64url", "base32", "hex", "url")]
DECODER_INPUTS = {
    "decode.base64": draw_encoded_items(
        base64.encodebytes, b"", b"=", b"\n", b"\r\n", b"QUJD", b"/", b"-"
    ),
    "decode.base64url": draw_encoded_items(
        base64.urlsafe_b64encode, b"", b"=", b"\n", b"QUJD", b"_", b"+"
    ),
    "decode.base32": draw_encoded_items(
        base64.b32encode, b"", b"=", b"===", b"MFRGG", b"7", b"a", b"1"
    ),
    "decode.hex": draw_encoded_items(binascii.hexlify, b"", b"=", b"aF", b"0", b"g", b" ", b"\xb0"),
    "decode.url": draw_concatenations(
        b"%", b"4", b"f", b"A", b"g", b"+", b"%25", b"\xa5", b"\xb4", b"\0"
    ),
    "decode.unicode_escape": draw_encoded_items(
        lambda x: x.decode("utf-16", "ignore").encode("unicode_escape"),
        *rb"\ \\ \\\\\\\\\\\\\\\\ n 0 77 8 \xe9 u20ac \ud83d\uDE00 \U0001f600 \t abcdefg".split(),
        *(b"\n", b"\0", b"\xe9"),
    ),
    "decode.utf8_validate": draw_encoded_items(
        lambda x: x.decode("utf-16", "ignore").encode(),
        *(b"", b"a", b"ASCII text", b"\x80", b"\xbf", b"\xc2", b"\xe1", b"\xf1", "é€😀".encode()),
    ),
}
ITEM_STRATEGIES = dict.fromkeys(ENCODERS, ANY_BYTES) | DECODER_INPUTS


def assert_matches_oracle(op_id, argument):
    """Compare op `op_id` on `argument` with its oracle, passing `status=True` if it takes one."""
    extra_arguments = (True,) * (op_id in DECODER_INPUTS and op_id != "decode.utf8_validate")
    actual = attrgetter(op_id)(vyre.ops)(argument, *extra_arguments)
    assert disagreement(actual, get_oracle(op_id).expected(argument, *extra_arguments)) is None


@pytest.mark.parametrize("op_id", ITEM_STRATEGIES)
@settings(max_examples=40)
@given(data=st.data())
def test_batches_and_single_items_match_python(op_id, data):
    items = data.draw(st.lists(ITEM_STRATEGIES[op_id], max_size=6))
    for argument in (items, *items[:2]):
        assert_matches_oracle(op_id, argument)


@pytest.mark.parametrize("op_id", ITEM_STRATEGIES)
def test_result_type_matches_argument_type(op_id):
    op = attrgetter(op_id)(vyre.ops)
    oracle = get_oracle(op_id)
    items = [oracle.arguments(size)[0].tobytes() for size in (0, 9000, 1, 0, 0, 30, 5, 0)]
    expected = oracle.expected(items)
    item = items[1]
    data = np.frombuffer(b"".join(items), np.uint8)
    offsets = np.cumsum([0, *map(len, items)])
    on_host = op(vyre.Ragged(data, offsets))
    on_device = op(vyre.Ragged(vyre.to_device(data), vyre.to_device(offsets)))
    if op is decode.utf8_validate:
        assert on_host.tolist() == on_device.numpy().tolist() == [True] * len(items)
        assert op(item) is True
        assert op(b"\x80") is False
        assert op(vyre.to_device(item)).shape == ()
        assert op([]).shape == (0,)
        return
    assert op(tuple(items)) == op([*map(bytearray, items)]) == expected
    assert op([]) == []
    for ragged, result_type in ((on_host, np.ndarray), (on_device, DeviceArray)):
        assert (type(ragged.data), type(ragged.offsets)) == (result_type, result_type)
        assert [result_item.tobytes() for result_item in ragged] == expected
    for argument, result_type in (
        (bytearray(item), bytes),
        (memoryview(item), bytes),
        (np.frombuffer(item, np.uint8), np.ndarray),
        (vyre.to_device(item), DeviceArray),
    ):
        assert type(result := op(argument)) is result_type
        assert disagreement(result, expected[1]) is None


BOUNDARY_CASES = {
    "decode.base64": (b"QUJD", b"Q\r\nQ=\n="),
    "decode.base64url": (b"QUJD", b"QUJDQQ=="),
    "decode.base32": (b"MFRGGZDF", b"ME======"),
    "decode.hex": (b"ab", b"0fF0"),
    "decode.url": (b"a", b"%41%%e9"),
    "decode.unicode_escape": (b"a", rb"\ud83d\ude00\U0001F600\\\101"),
    "decode.utf8_validate": (b"a", "😀€é".encode()),
} | dict.fromkeys(ENCODERS, (b"a", b"\xfb\xff/"))


@pytest.mark.parametrize("op_id", BOUNDARY_CASES)
def test_groups_and_items_cross_chunk_boundaries(op_id, limit_bindings):
    """Put a chunk boundary at each byte of the `tail` of `op_id`, then also an item boundary."""
    filler, tail = BOUNDARY_CASES[op_id]
    limit_bindings(CHUNK_BYTES)
    for split_index in range(len(tail) + 1):
        head = filler * ((CHUNK_BYTES - split_index) // len(filler))
        rest = filler[: CHUNK_BYTES - split_index - len(head)]
        assert_matches_oracle(op_id, b"\n" * len(rest) * (op_id == "decode.base64") + head + tail)
        assert_matches_oracle(op_id, [rest, head + tail, b"", filler])
        assert_matches_oracle(op_id, [rest, head + tail[:split_index], tail[split_index:], tail])
    assert_matches_oracle(op_id, get_oracle(op_id).arguments(5 * CHUNK_BYTES, variant=1)[0])


def test_long_runs_of_line_breaks_and_backslashes(limit_bindings):
    limit_bindings(CHUNK_BYTES)
    for count in (3 * CHUNK_BYTES, 3 * CHUNK_BYTES + 1):
        breaks = b"\n" * count
        slashes = b"\\" * count
        assert_matches_oracle(
            "decode.base64", [b"QU" + breaks + b"J=", breaks, b"QQ==" + breaks + b"Q", b"Q\n"]
        )
        assert_matches_oracle("decode.base64", breaks + b"QUJ" + breaks + b"!")
        assert_matches_oracle(
            "decode.unicode_escape", [slashes + b"n", slashes, b"n", b"a" + slashes + b"x41"]
        )


@pytest.mark.parametrize("op_id", ITEM_STRATEGIES)
def test_byte_range_checks_on_adjacent_pairs(op_id):
    """Exercise the SWAR range checks of `op_id`, which process four bytes at once."""
    template = {
        "decode.base64": b"QU%c%c",
        "decode.base64url": b"QU%c%c",
        "decode.base32": b"MFRGGZ%c%c",
        "decode.url": b"%%%c%c",
        "decode.unicode_escape": b"\\%c%c1",
    }.get(op_id, b"%c%c")
    boundary_bytes = (*b"\0\n/09:=@AFGZ`afgz\x7f\x80\xb0\xc1\xff",)
    pairs = [
        *itertools.product(range(256), boundary_bytes),
        *itertools.product(boundary_bytes, range(256)),
    ]
    assert_matches_oracle(op_id, [template % pair for pair in pairs])


def test_utf8_validate_at_range_boundaries():
    boundary_bytes = b"\x00\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xf0"
    rows = itertools.product(range(0x7F, 256), boundary_bytes, b"a\x80\xbf\xc2", b"a\x80")
    assert_matches_oracle(
        "decode.utf8_validate", [bytes(row[:n]) for row in rows for n in (2, 3, 4)]
    )


def test_unicode_escape_at_code_point_boundaries():
    code_points = (
        0,
        0x7F,
        0x80,
        0x7FF,
        0x800,
        0xD7FF,
        0xD800,
        0xDBFF,
        0xDC00,
        0xDFFF,
        0xE000,
        0xFFFF,
    )
    wide_code_points = *code_points, 0x10000, 0x10FFFF, 0x110000, 0x1000000, 0xFFFFFFFF
    items = [b"\\u%04x\\u%04X" % pair for pair in itertools.product(code_points, repeat=2)]
    items += [b"\\U%08x" % code_point for code_point in wide_code_points] + [
        b"\\%o8" % k for k in range(600)
    ]
    items += [
        escape[:k] + rest
        for escape in (rb"\U0001F600", rb"\ud83d\ude00", rb"\x41")
        for k in range(len(escape))
        for rest in (b"", b"g" + escape[k + 1 :])
    ]
    assert_matches_oracle("decode.unicode_escape", items)


@pytest.mark.parametrize(
    ("op", "text", "offset", "cause"),
    [
        (decode.base64, b"QUJD\nQU*D!", 7, r"b'\*' is not in the alphabet"),
        (decode.base64, b"QUJD QUJD", 4, "not in the alphabet"),
        (decode.base64, b"QQ==\r\nQQ==", 6, "data follows padding"),
        (decode.base64, b"QQ=Q", 3, "data follows padding"),
        (decode.base64, b"QUJD=", 4, "padding is not allowed"),
        (decode.base64, b"Q===", 1, "padding is not allowed"),
        (decode.base64, b"QUJDQQ\n", 7, "ends within a group of 4"),
        (decode.base64url, b"QQ=", 3, "ends within a group"),
        (decode.base64url, b"QUJDQ", 5, "ends within a group"),
        (decode.base64url, b"QUJD\n", 4, "not in the alphabet"),
        (decode.base32, b"MFR=====", 3, "padding is not allowed"),
        (decode.base32, b"me======", 0, "not in the alphabet"),
        (decode.hex, b"abc", 3, "add the missing digit"),
        (decode.hex, b"ab==", 2, "not in the alphabet"),
        (decode.unicode_escape, rb"ab\N{DIGIT ONE}", 2, r"\\N\{...\} escapes are not supported"),
        (decode.unicode_escape, b"\\\\\\", 2, "ends with a backslash"),
        (decode.unicode_escape, rb"\n\x4", 2, "requires 2 hex digits, but is followed by '4'"),
        (decode.unicode_escape, rb"\ud83d\n\ude00", 0, "lone surrogate"),
        (decode.unicode_escape, rb"\U00110000", 0, r"exceeds the maximum code point U\+10FFFF"),
    ],
)
def test_malformed_error_reports_item_offset_and_cause(op, text, offset, cause):
    batch = vyre.Ragged(vyre.to_device(text * 2), [0, 0, len(text), 2 * len(text)])
    for argument, item, subject in ((text, 0, "data"), (batch, 1, "item 1 of data")):
        with pytest.raises(MalformedError, match=cause) as raised:
            op(argument)
        error = pickle.loads(pickle.dumps(raised.value))
        assert (error.item, error.offset) == (item, offset)
        assert str(error).startswith(f"{subject} is not valid {op.__name__}: at offset {offset}, ")
    result, status = op(vyre.to_device(text), status=True)
    assert (len(result), status.dtype, status.item()) == (0, np.int64, offset)


def test_documented_edge_cases():
    assert decode.base64(b"\r\nQ\nR=\r=\n") == b"A"
    assert decode.base64url([b"-_8", b"-_8="]) == [b"\xfb\xff"] * 2
    assert decode.hex(b"aBcD") == b"\xab\xcd"
    assert decode.url(b"%%41+%4") == b"%A+%4"
    assert decode.unicode_escape(r"\ud83d\ude00\q\xe9é\é".encode()) == "😀\\qéé\\é".encode()
    assert encode.url(b"a/b c~") == b"a%2Fb%20c~"
    assert encode.url("/é\0".encode(), safe="/é\0") == b"/%C3%A9\0"


def test_invalid_arguments_are_rejected():
    with pytest.raises(ArgumentError, match="data"):
        encode.hex("text")
    with pytest.raises(ArgumentError, match="safe has type int"):
        encode.url(b"", safe=47)
    for op in (encode.base64, encode.hex, encode.url, decode.base64, decode.utf8_validate):
        with pytest.raises(TrapError, match="decreases"):
            op(vyre.Ragged(b"QUJDQUJD", [0, 6, 2, 8]))


def test_result_offsets_trap_on_u32_overflow():
    compute_offsets = plan(lengths_to_offsets)
    assert compute_offsets(np.uint32([1 << 31, 5])).tolist() == [0, 1 << 31, (1 << 31) + 5]
    with pytest.raises(TrapError, match="exceeds the u32 maximum"):
        compute_offsets(np.uint32([1 << 31, 5, 1 << 31]))


def test_new_input_lengths_reuse_compiled_kernels(monkeypatch):
    def run_all_ops(size):
        for op_id, variant in itertools.product(ITEM_STRATEGIES, (0, 1)):
            assert_matches_oracle(op_id, get_oracle(op_id).arguments(size, variant)[0])

    run_all_ops(3000)
    decode.base64(b"QUJD\n")
    monkeypatch.setattr(get_context().device, "compile_program", pytest.fail)
    run_all_ops(7777)

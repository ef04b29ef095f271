"""Tests of the `hash` and `crypto` ops, in addition to the generic tests of every op."""

import hashlib
import hmac
import zlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import vyre
from vyre.ops import crypto, hash
from vyre.ops.hash.keyed import DIGESTS
from vyre.ops.kit.batch_arguments import MAX_BATCH_BYTES
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError, LimitError, TrapError

RNG = np.random.default_rng(0)
KEY = bytes(range(32))
NONCE = bytes(range(12))
SEED = 0xFEDCBA9876543210
EXTRA_ARGUMENTS = {
    **dict.fromkeys(("crc32", "crc32c", "adler32", "fnv1a32", "rolling", *DIGESTS), ()),
    **dict.fromkeys(("murmur3_32", "xxhash32"), (SEED >> 32,)),
    **dict.fromkeys(("xxhash64", "xxhash3_64"), (SEED,)),
    **dict.fromkeys(("siphash13", "siphash24"), (KEY[:16],)),
}


def assert_matches_oracle(op, *arguments):
    oracle = get_oracle(f"{op.__module__.split('.')[2]}.{op.__name__}")
    assert disagreement(op(*arguments), oracle.expected(*arguments)) is None


def make_random_strings(lengths):
    return [RNG.bytes(length) for length in lengths]


def make_device_batch(items):
    offsets = np.cumsum([0, *map(len, items)])
    return vyre.Ragged(*map(vyre.to_device, (np.frombuffer(b"".join(items), np.uint8), offsets)))


def get_lengths_around(*boundaries):
    return [boundary + delta for boundary in boundaries for delta in (-1, 0, 1)]


@pytest.mark.parametrize("name", EXTRA_ARGUMENTS)
@pytest.mark.sample(3)
def test_hash_matches_oracle_at_block_dispatch_and_binding_boundaries(name, limit_bindings):
    """Run all cases of the op `name` in one test, so that only one process compiles it."""
    op = getattr(hash, name)
    extra_arguments = EXTRA_ARGUMENTS[name]
    assert_matches_oracle(op, make_random_strings(range(300)), *extra_arguments)
    assert_matches_oracle(
        op,
        [b"\xff" * length for length in (*get_lengths_around(1024, 2048, 3072), 7000)],
        *extra_arguments,
    )
    for single in (b"", RNG.bytes(70_000)):
        assert_matches_oracle(op, single, *extra_arguments)

    block = DIGESTS[name].block_size if name in DIGESTS else 64
    bytes_per_dispatch = 512 * block
    assert_matches_oracle(
        op,
        make_random_strings(
            [
                *get_lengths_around(
                    bytes_per_dispatch - 17, bytes_per_dispatch - 9, bytes_per_dispatch
                ),
                0,
                2 * bytes_per_dispatch + 1,
            ]
        ),
        *extra_arguments,
    )

    limit_bindings(window := 1 << 17)
    assert_matches_oracle(op, make_random_strings([window - 1, 1, 0, window, 0]), *extra_arguments)
    assert_matches_oracle(
        op,
        make_random_strings(
            [window - bytes_per_dispatch + 5, bytes_per_dispatch + 1, 2 * window + 77, 3]
        ),
        *extra_arguments,
    )


@pytest.mark.parametrize("op", [hash.crc32, hash.sha256])
def test_offsets_exceeding_binding_limit(op, limit_bindings):
    limit_bindings(1 << 17)
    lengths = RNG.integers(4, size=33_000)
    lengths[[0, 4095, 4096, 32_767, 32_768]] = 40_000
    assert_matches_oracle(op, make_random_strings(lengths))


def test_message_exceeding_default_binding_limit():
    data = np.resize(np.frombuffer(RNG.bytes(100_003), np.uint8), (128 << 20) + 4099)
    assert hash.adler32(data) == zlib.adler32(data)


def test_result_type_matches_argument_type():
    items = [b"abc", b"", b"\0"]
    crcs = list(map(zlib.crc32, items))
    digests = [hashlib.sha256(x).digest() for x in items]
    for message in (b"abc", bytearray(b"abc"), memoryview(b"abc"), np.frombuffer(b"abc", np.uint8)):
        results = hash.crc32(message), hash.sha256(message)
        assert (results, tuple(map(type, results))) == ((crcs[0], digests[0]), (int, bytes))
    for batch in (items, tuple(items), vyre.Ragged(b"abc\0", [0, 3, 3, 4])):
        assert hash.crc32(batch).tolist() == crcs
        assert list(map(bytes, hash.sha256(batch))) == digests
    assert (hash.crc32([]).shape, hash.sha256([]).shape) == ((0,), (0, 32))

    message = make_device_batch(items[:1]).data
    assert (hash.crc32(message).shape, int(hash.crc32(message))) == ((), crcs[0])
    assert bytes(hash.sha256(message).numpy()) == digests[0]
    assert hash.crc32(make_device_batch(items)).numpy().tolist() == crcs
    assert list(map(bytes, hash.sha256(make_device_batch(items)).numpy())) == digests


def test_rolling_hash_with_window():
    for window in (1, 5, 12):
        assert_matches_oracle(hash.rolling, make_random_strings(range(10)), window, 31)
        assert_matches_oracle(hash.rolling, RNG.bytes(11), window)


@pytest.mark.parametrize("op", [hash.blake2s, hash.blake2b])
def test_blake2_with_digest_size_and_key(op):
    assert_matches_oracle(op, make_random_strings(range(260)), 21, KEY)
    assert_matches_oracle(op, b"abc", 1)


@pytest.mark.parametrize("name", DIGESTS)
def test_hmac_supports_every_digest(name):
    keys = make_random_strings([0, 1, *get_lengths_around(DIGESTS[name].block_size), 2000])
    assert_matches_oracle(hash.hmac, keys, make_random_strings([5, 0, 1500, 64, 1, 9]), name)


def test_hmac_accepts_digest_name_constructor_or_op():
    for digest in ("SHA-256", hashlib.sha256, hash.sha256):
        assert hash.hmac(KEY, b"abc", digest) == hmac.digest(KEY, b"abc", "sha256")


def test_hkdf_expand_accepts_rows_from_hkdf_extract():
    secrets = make_random_strings([0, 22, 80])
    keys = hash.hkdf_expand(hash.hkdf_extract(b"salt", make_device_batch(secrets)), b"info", 99)
    expected = [HKDF(SHA256(), 99, b"salt", b"info").derive(secret) for secret in secrets]
    assert list(map(bytes, keys.numpy())) == expected
    assert_matches_oracle(hash.hkdf_expand, KEY, b"", 255 * 32)
    assert_matches_oracle(hash.hkdf_expand, [KEY], b"", 0)


@pytest.mark.parametrize("name", ["sha256", "sha384", "blake2s", "blake3"])
def test_pbkdf2_across_dispatches(name):
    """Test one digest `name` per padding scheme. `ci/long_messages.py` covers every digest."""
    for iterations in (1, 257, 258):
        assert_matches_oracle(
            hash.pbkdf2, name, make_random_strings([0, 8, 200]), b"salt", iterations, 50
        )
    assert_matches_oracle(hash.pbkdf2, name, b"password", make_random_strings([0, 70]), 3)


def test_argon2id_across_address_blocks_dispatches_and_groups(limit_bindings):
    assert_matches_oracle(
        hash.argon2id, b"", b"somesalt", 2, 1100, 2, 64
    )  # a segment needs two address blocks
    assert_matches_oracle(
        hash.argon2id, b"password", b"somesalt", 1, 16_400, 1, 65
    )  # and here two dispatches
    limit_bindings(1 << 17)
    assert_matches_oracle(
        hash.argon2id,
        make_random_strings(range(7)),
        make_random_strings(range(8, 15)),
        3,
        50,
        3,
        131,
    )
    with pytest.raises(LimitError, match="cannot be split"):
        hash.argon2id(b"", b"somesalt", 1, 256, 1)


def test_chacha20_matches_oracle_and_round_trips():
    items = make_random_strings(range(140))
    assert_matches_oracle(crypto.chacha20, KEY, make_random_strings([12] * 140), items, 1)
    assert_matches_oracle(crypto.chacha20, KEY, NONCE, RNG.bytes(128), 2**32 - 2)
    assert_matches_oracle(crypto.chacha20_block, KEY, 2**32 - 1, NONCE)
    keys = hash.sha256(make_device_batch(items))
    round_trip = crypto.chacha20(
        keys, NONCE, crypto.chacha20(keys, NONCE, make_device_batch(items))
    )
    assert list(map(bytes, round_trip)) == items


# Each table maps part of the expected message to an op and its arguments.
ARGUMENT_ERRORS = {
    "encode": (hash.sha256, "text"),
    "seed is -1": (hash.xxhash64, b"", -1),
    "key has 3 bytes. Fix: pass a key of exactly 16": (hash.siphash24, b"", b"abc"),
    "window is 0": (hash.rolling, b"", 0),
    "digest_size is 33": (hash.blake2s, b"", 33),
    "pass a key of at most 32": (hash.blake2s, b"", 32, bytes(33)),
    "pass one of md5": (hash.hmac, b"", b"", "crc32"),
    "lengths differ": (hash.hmac, [b""], [b"", b""]),
    "to 8,160": (hash.hkdf_expand, KEY, b"", 8161),
    "iterations is 0": (hash.pbkdf2, "sha1", b"", b"", 0),
    "memory_cost is 15": (hash.argon2id, b"", b"somesalt", 1, 15, 2),
    "pass exactly 12 bytes per nonce": (crypto.chacha20_block, KEY, 0, bytes(8)),
    "data is a single message": (crypto.chacha20, [KEY], NONCE, b""),
}
LIMIT_ERRORS = {
    "exceeds the limit": (hash.md5, np.zeros(MAX_BATCH_BYTES + 1, np.uint8)),
}
TRAP_ERRORS = {
    "decreases, or is out of range": (hash.crc32, vyre.Ragged(b"abc", [0, 2, 1, 3])),
    "minimum of 8 bytes (value 1)": (hash.argon2id, b"", [b"somesalt", b"salt"], 1, 8, 1),
    "the key is not 32 bytes": (crypto.chacha20_block, [bytes(31), bytes(33)], 0, NONCE),
    "the block counter overflows": (crypto.chacha20, KEY, NONCE, bytes(65), 2**32 - 1),
}
INVALID_CALLS = {ArgumentError: ARGUMENT_ERRORS, LimitError: LIMIT_ERRORS, TrapError: TRAP_ERRORS}


@pytest.mark.parametrize(
    ("error_type", "message"),
    [(error_type, message) for error_type, calls in INVALID_CALLS.items() for message in calls],
)
def test_invalid_input_raises_specific_error(error_type, message):
    op, *arguments = INVALID_CALLS[error_type][message]
    with pytest.raises(error_type) as raised:
        op(*arguments, backend="reference")
    assert message in str(raised.value)

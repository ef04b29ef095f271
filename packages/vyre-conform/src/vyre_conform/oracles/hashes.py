"""Oracles for `hash` and `crypto`, using the standard library and third-party packages."""

import hashlib
import hmac
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from vyre_conform.oracles import Oracles
from vyre_conform.oracles.batches import map_items
from vyre_conform.oracles.draw import Draw

oracles = Oracles()

_DIGEST_SIZES = {
    "sha256": 32,
    "sha512": 64,
    "blake3": 32,
    "md5": 16,
    "sha1": 20,
    "ripemd160": 20,
    "sha224": 28,
    "sha384": 48,
    "sha3_256": 32,
    "sha3_512": 64,
    "blake2s": 32,
    "blake2b": 64,
}
_DEFAULT_MAX_LENGTH = 150
_SMALL_SIZE = 30_000
"""Up to this `draw.size`, all messages are short, because the reference is slow on long ones."""


def _draw_batch(draw: Draw, max_length: int = _DEFAULT_MAX_LENGTH) -> list[bytes]:
    """Return random messages of up to `max_length` bytes, and of `draw.size` bytes in total.

    A large batch also has one message of about a third of that total.
    """
    text = draw.rng.bytes(draw.size)
    boundaries = [0]
    if draw.size > _SMALL_SIZE:
        boundaries += draw.randrange(max_length), draw.size // 3
    while boundaries[-1] < len(text):
        boundaries.append(
            boundaries[-1] + draw.randrange(1 + (max_length if draw.randrange(8) else 16))
        )
    return [text[start:stop] for start, stop in pairwise(boundaries)]


def _draw_messages(draw: Draw, max_length: int = _DEFAULT_MAX_LENGTH) -> Any:
    length = draw.size if draw.size > _SMALL_SIZE else draw.size % max_length
    return draw.option(_draw_batch(draw, max_length), draw.rng.bytes(length))


def _draw_long_messages(draw: Draw) -> tuple[Any]:
    return (_draw_messages(draw, 3500),)


def _draw_short_messages(draw: Draw) -> tuple[Any]:
    return (_draw_messages(draw),)


def _create_seeded_strategy(bits: int, max_length: int = _DEFAULT_MAX_LENGTH) -> Any:
    return lambda draw: (
        _draw_messages(draw, max_length),
        int.from_bytes(draw.rng.bytes(bits // 8)),
    )


def _draw_per_message_bytes(draw: Draw, messages: Any, min_length: int, max_length: int) -> Any:
    """Return `min_length` to `max_length` bytes from `draw`, per item of `messages` or for all."""
    strings = [
        draw.rng.bytes(min_length + draw.randrange(max_length - min_length + 1))
        for _ in range(len(messages) + 1)
    ]
    return strings[1:] if isinstance(messages, list) and draw.randrange(3) else strings[0]


def _compute_digest_rows(digest_size: int, function: Callable[..., bytes], *strings: Any) -> Any:
    """Apply `function` to `strings`; return bytes, or a `digest_size`-byte row per batch item."""
    digests = map_items(function, *strings)
    if isinstance(digests, bytes):
        return digests
    return np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), digest_size)


def _register_integer_hash(
    name: str, dtype: Any, strategy: Any, function: Any, *required_modules: str
) -> None:
    """Register `function` as the oracle of `hash.<name>`, whose result is an integer of `dtype`.

    `function` takes the imported `required_modules`, the message, and the op's other arguments.
    `strategy` generates the op's arguments.
    """

    @oracles.of(f"hash.{name}", strategy, *required_modules)
    def compute_hash(data: Any, *extra_args: Any) -> Any:
        modules = list(map(import_module, required_modules))
        hashes = map_items(lambda message: function(*modules, message, *extra_args), data)
        return np.array(hashes, dtype) if isinstance(hashes, list) else hashes


def _compute_fnv1a(data: bytes) -> int:
    return reduce(lambda h, byte: (h ^ byte) * 16_777_619 % 2**32, data, 2_166_136_261)


def _compute_siphash(name: str, module: Any, data: bytes, key: bytes = bytes(16)) -> int:
    return int.from_bytes(getattr(module, name)(data, key=key).digest(), "little")


def _compute_xxhash(name: str, module: Any, data: bytes, seed: int = 0) -> Any:
    return getattr(module, f"{name}_intdigest")(data, seed)


def _compute_murmur3(module: Any, data: bytes, seed: int = 0) -> Any:
    return module.hash(data, seed, signed=False)


def _draw_messages_and_key(draw: Draw) -> tuple[Any, bytes]:
    return _draw_messages(draw), draw.rng.bytes(16)


_register_integer_hash("crc32", np.uint32, _draw_long_messages, zlib.crc32)
_register_integer_hash(
    "crc32c",
    np.uint32,
    _draw_long_messages,
    lambda module, data: module.value(data),
    "google_crc32c",
)
_register_integer_hash("adler32", np.uint32, _draw_long_messages, zlib.adler32)
_register_integer_hash("fnv1a32", np.uint32, _draw_short_messages, _compute_fnv1a)
_register_integer_hash(
    "murmur3_32", np.uint32, _create_seeded_strategy(32), _compute_murmur3, "mmh3"
)
_register_integer_hash(
    "xxhash32", np.uint32, _create_seeded_strategy(32), partial(_compute_xxhash, "xxh32"), "xxhash"
)
_register_integer_hash(
    "xxhash64", np.uint64, _create_seeded_strategy(64), partial(_compute_xxhash, "xxh64"), "xxhash"
)
_register_integer_hash(
    "xxhash3_64",
    np.uint64,
    _create_seeded_strategy(64, 400),
    partial(_compute_xxhash, "xxh3_64"),
    "xxhash",
)
for _name in ("siphash13", "siphash24"):
    _register_integer_hash(
        _name, np.uint64, _draw_messages_and_key, partial(_compute_siphash, _name), "siphash24"
    )


def _draw_rolling_hash_arguments(draw: Draw) -> tuple[Any, ...]:
    window = draw.option(None, None, 1 + draw.randrange(40), 1 + draw.randrange(40))
    return *_draw_long_messages(draw), window, draw.randrange(1 << 32)


@oracles.of("hash.rolling", _draw_rolling_hash_arguments)
def _compute_rolling_hash(data: Any, window: int | None = None, base: int = 257) -> Any:
    def hash_message(message: bytes) -> int:
        return reduce(lambda h, byte: (h * base + byte) % 2**32, bytes(message), 0)

    def hash_windows(message: bytes, length: int) -> Any:
        return np.array(
            [
                hash_message(message[start : start + length])
                for start in range(len(message) - length + 1)
            ],
            np.uint32,
        )

    hashes = map_items(
        hash_message if window is None else partial(hash_windows, length=window), data
    )
    if not isinstance(hashes, list):
        return hashes
    if window is None:
        return np.array(hashes, np.uint32)
    offsets = np.cumsum([0, *map(len, hashes)], dtype=np.uint32)
    return np.concatenate([np.zeros(0, np.uint32), *hashes]), offsets


def _get_hash_constructor(name: str) -> Any:
    return import_module(name).blake3 if name == "blake3" else partial(hashlib.new, name)


def _compute_digest(name: str, data: Any, *extra_args: Any) -> Any:
    options = dict(zip(("digest_size", "key"), extra_args, strict=False))
    size = options.get("digest_size", _DIGEST_SIZES[name])
    create_hasher = _get_hash_constructor(name)
    return _compute_digest_rows(
        size, lambda message: create_hasher(message, **options).digest(), data
    )


def _draw_blake2_arguments(size: int, draw: Draw) -> tuple[Any, ...]:
    options = 1 + draw.randrange(size), draw.rng.bytes(1 + draw.randrange(size))
    return _draw_messages(draw), *draw.option((), options, options)


oracles.of("hash.blake3", _draw_long_messages, "blake3")(partial(_compute_digest, "blake3"))
for _name, _size in _DIGEST_SIZES.items():
    _strategy = (
        partial(_draw_blake2_arguments, _size)
        if _name.startswith("blake2")
        else _draw_short_messages
    )
    with suppress(ValueError):  # hashlib lacks BLAKE3, and with some OpenSSLs RIPEMD-160
        hashlib.new(_name)
        oracles.of(f"hash.{_name}", _strategy)(partial(_compute_digest, _name))


def _compute_mac(digest: str, key: bytes, message: bytes) -> bytes:
    return hmac.new(key, message, _get_hash_constructor(digest)).digest()


def _draw_hmac_arguments(digest_count: int, draw: Draw) -> tuple[Any, ...]:
    messages = _draw_messages(draw, 50)
    return (
        _draw_per_message_bytes(draw, messages, 0, 140),
        messages,
        draw.option(*[*_DIGEST_SIZES][:digest_count]),
    )


@oracles.of("hash.hmac", partial(_draw_hmac_arguments, 5), "blake3")
@oracles.of("hash.hkdf_extract", partial(_draw_hmac_arguments, 1))
def _compute_hmac(key: Any, message: Any, digest: str = "sha256") -> Any:
    return _compute_digest_rows(_DIGEST_SIZES[digest], partial(_compute_mac, digest), key, message)


def _draw_hkdf_expand_arguments(draw: Draw) -> tuple[Any, ...]:
    infos = _draw_messages(draw, 20)
    return _draw_per_message_bytes(draw, infos, 32, 32), infos, 1 + draw.randrange(40)


@oracles.of("hash.hkdf_expand", _draw_hkdf_expand_arguments)
def _expand_hkdf_key(prk: Any, info: Any = b"", length: int = 32, digest: str = "sha256") -> Any:
    def expand_key(key: bytes, context: bytes) -> bytes:
        out = block = b""
        while len(out) < length:
            block = _compute_mac(
                digest, key, block + context + bytes([len(out) // _DIGEST_SIZES[digest] + 1])
            )
            out += block
        return out[:length]

    return _compute_digest_rows(length, expand_key, prk, info)


def _draw_pbkdf2_arguments(draw: Draw) -> tuple[Any, ...]:
    passwords = _draw_messages(draw, 50)
    return (
        "sha256",
        passwords,
        _draw_per_message_bytes(draw, passwords, 0, 20),
        2,
        1 + draw.randrange(40),
    )


@oracles.of("hash.pbkdf2", _draw_pbkdf2_arguments)
def _derive_pbkdf2_key(
    name: str, password: Any, salt: Any, iterations: int, dklen: int | None = None
) -> Any:
    length = dklen or _DIGEST_SIZES[name]

    def derive_key(secret: bytes, salt_bytes: bytes) -> bytes:
        """Derive a key from `secret` and `salt_bytes` directly, because hashlib lacks BLAKE3."""
        out = b""
        while len(out) < length:
            block = salt_bytes + (len(out) // _DIGEST_SIZES[name] + 1).to_bytes(4)
            total = 0
            for _ in range(iterations):
                total ^= int.from_bytes(block := _compute_mac(name, secret, block))
            out += total.to_bytes(len(block))
        return out[:length]

    derive_key_with_hashlib = partial(
        hashlib.pbkdf2_hmac, name, iterations=iterations, dklen=length
    )
    return _compute_digest_rows(
        length, derive_key if name == "blake3" else derive_key_with_hashlib, password, salt
    )


def _draw_argon2_arguments(draw: Draw) -> tuple[Any, ...]:
    passwords = _draw_messages(draw, 50)
    lanes = 1 + draw.randrange(2)
    passwords = passwords[:20] if isinstance(passwords, list) else passwords
    return (
        passwords,
        _draw_per_message_bytes(draw, passwords, 8, 16),
        1,
        9 * lanes,
        lanes,
        4 + draw.randrange(80),
    )


@oracles.of("hash.argon2id", _draw_argon2_arguments, "argon2")
def _derive_argon2id_tag(secret: Any, salt: Any, *extra_args: int) -> Any:
    costs = (*extra_args, *(3, 65_536, 4, 32)[len(extra_args) :])
    argon2: Any = import_module("argon2.low_level")
    return _compute_digest_rows(
        costs[3],
        lambda *strings: argon2.hash_secret_raw(*strings, *costs, argon2.Type.ID),
        secret,
        salt,
    )


def _encrypt_chacha20(counter: int, key: bytes, nonce: bytes, data: bytes = bytes(64)) -> Any:
    ciphers: Any = import_module("cryptography.hazmat.primitives.ciphers")
    algorithm = ciphers.algorithms.ChaCha20(key, counter.to_bytes(4, "little") + nonce)
    return ciphers.Cipher(algorithm, None).encryptor().update(data)


def _draw_chacha20_arguments(draw: Draw) -> tuple[Any, ...]:
    data = _draw_messages(draw, 400)
    return (
        _draw_per_message_bytes(draw, data, 32, 32),
        _draw_per_message_bytes(draw, data, 12, 12),
        data,
        draw.randrange(1 << 31),
    )


def _draw_chacha20_block_arguments(draw: Draw) -> tuple[Any, ...]:
    key, nonce, _, counter = _draw_chacha20_arguments(draw)
    return key, counter, nonce


@oracles.of("crypto.chacha20", _draw_chacha20_arguments, "cryptography")
def _encrypt_items(key: Any, nonce: Any, data: Any, counter: int = 0) -> Any:
    return map_items(partial(_encrypt_chacha20, counter), key, nonce, data)


@oracles.of("crypto.chacha20_block", _draw_chacha20_block_arguments, "cryptography")
def _generate_chacha20_block(key: Any, counter: int, nonce: Any) -> Any:
    return _compute_digest_rows(64, partial(_encrypt_chacha20, counter), key, nonce)

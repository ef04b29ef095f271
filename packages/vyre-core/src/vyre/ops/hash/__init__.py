"""Checksums, hashes and key derivation functions, for one message or a batch of messages.

`Messages` is `Data` or a `Batch`. A `Number` is an `int`, and for a batch an array of u32 or u64. A
`Digest` is `bytes`, and for a batch one row of `uint8` per item. Both are device arrays if any
argument is on the device. Where an op takes two `Messages`, a single string is broadcast to every
item of a batch. Keys and salts may also be the rows of an array.

A `HashName` is the name of a digest of this family, its op, or its constructor in `hashlib`.
Nothing here is hardened against side channels. See [Hashes and ciphers](hashes.md).
"""

from vyre.ops.hash.argon2 import argon2id
from vyre.ops.hash.blake import blake2b, blake2s, blake3
from vyre.ops.hash.checksums import adler32, crc32, crc32c
from vyre.ops.hash.derivation import hkdf_expand, hkdf_extract, pbkdf2
from vyre.ops.hash.family import family
from vyre.ops.hash.keyed import hmac
from vyre.ops.hash.legacy import md5, ripemd160, sha1
from vyre.ops.hash.polynomial import rolling
from vyre.ops.hash.sha2 import sha224, sha256, sha384, sha512
from vyre.ops.hash.sha3 import sha3_256, sha3_512
from vyre.ops.hash.simple import fnv1a32, murmur3_32, siphash13, siphash24
from vyre.ops.hash.xxh3 import xxhash3_64
from vyre.ops.hash.xxhash import xxhash32, xxhash64

__all__ = [
    "adler32",
    "argon2id",
    "blake2b",
    "blake2s",
    "blake3",
    "crc32",
    "crc32c",
    "family",
    "fnv1a32",
    "hkdf_expand",
    "hkdf_extract",
    "hmac",
    "md5",
    "murmur3_32",
    "pbkdf2",
    "ripemd160",
    "rolling",
    "sha1",
    "sha3_256",
    "sha3_512",
    "sha224",
    "sha256",
    "sha384",
    "sha512",
    "siphash13",
    "siphash24",
    "xxhash3_64",
    "xxhash32",
    "xxhash64",
]

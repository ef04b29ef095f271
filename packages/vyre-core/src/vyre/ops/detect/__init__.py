"""Heuristics that flag spans of text. They have false negatives and false positives.

Each returns sorted rows of i64: a start and an end, preceded for a batch by the item index. Their
patterns are in `vyre.ops.detect.patterns`. The attack detectors ignore case.
"""

from vyre.ops.detect.entropy import high_entropy_window
from vyre.ops.detect.family import family
from vyre.ops.detect.files import FILE_KINDS, file_magic, xor_single_byte
from vyre.ops.detect.spans import (
    base64_run,
    command_injection,
    email,
    hex_run,
    ipv4,
    ipv6,
    jwt,
    lfi,
    obfuscated_js,
    packed_binary,
    path_traversal,
    pem_block,
    rfi,
    sql_injection,
    ssrf,
    url,
    uuid,
    xss,
    xxe,
)

__all__ = [
    "FILE_KINDS",
    "base64_run",
    "command_injection",
    "email",
    "family",
    "file_magic",
    "hex_run",
    "high_entropy_window",
    "ipv4",
    "ipv6",
    "jwt",
    "lfi",
    "obfuscated_js",
    "packed_binary",
    "path_traversal",
    "pem_block",
    "rfi",
    "sql_injection",
    "ssrf",
    "url",
    "uuid",
    "xor_single_byte",
    "xss",
    "xxe",
]

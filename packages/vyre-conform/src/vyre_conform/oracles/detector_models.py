"""Models of the detectors, which share no pattern with the ops. Each returns spans of a text.

Formats are parsed, with the standard library where it has a parser. The attack heuristics have no
external definition, so their models are lists of signatures.
"""

import re
import string
from collections.abc import Callable
from functools import partial
from ipaddress import IPv4Address
from itertools import product

type Span = tuple[int, ...]
type Model = Callable[[bytes], list[Span]]

_TOKEN_WINDOW = 100  # longer than any UUID or IP address
_HEX_DIGITS = string.hexdigits.encode()
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_WORD_BYTES = _ALPHANUMERIC + b"_"
_BASE64_DIGITS = _ALPHANUMERIC + b"+/"
_PEM_BODY_BYTES = _BASE64_DIGITS + b"=:,\\-" + string.whitespace.encode()


def _make_run_regex(alphabet: bytes, min_length: int = 1) -> bytes:
    return b"[%s]{%d,}" % (re.escape(alphabet), min_length)


def _skip_bytes(alphabet: bytes, text: bytes, start: int) -> int:
    """Return the offset of the first byte of `text`, from `start`, that is not in `alphabet`."""
    while start < len(text) and text[start] in alphabet:
        start += 1
    return start


def _find_spans(
    start_regex: bytes, find_end: Callable[[bytes, int], int | None], text: bytes
) -> list[Span]:
    """Return the leftmost non-overlapping spans that start at a match of `start_regex`.

    `find_end(text, start)` returns the end of the span, or None to reject `start`.
    """
    spans: list[Span] = []
    candidates = re.compile(start_regex)
    offset = 0
    while candidate := candidates.search(text, offset):
        end = find_end(text, candidate.start())
        if end is not None:
            spans.append((candidate.start(), end))
        offset = end or candidate.start() + 1
    return spans


def _find_token_end(
    is_valid: Callable[[bytes], bool], alphabet: bytes, text: bytes, start: int
) -> int | None:
    """Return the end of the longest token at `start` in `text` that `is_valid` accepts, or None.

    A token consists of bytes of `alphabet`, and no word byte may follow it.
    """
    for end in range(_skip_bytes(alphabet, text, start), start, -1):
        if (end == len(text) or text[end] not in _WORD_BYTES) and is_valid(text[start:end]):
            return end
    return None


def _make_token_model(prefix: bytes, alphabet: bytes, is_valid: Callable[[bytes], bool]) -> Model:
    """Return a model of tokens over `alphabet` that start with `prefix` and adjoin no word byte.

    `is_valid(token)` decides whether a candidate is a match.
    """

    def find_end(text: bytes, start: int) -> int | None:
        length = _find_token_end(is_valid, alphabet, text[start : start + _TOKEN_WINDOW], 0)
        return length and start + length

    return partial(_find_spans, rb"(?<!\w)" + prefix, find_end)


def _is_hex(token: bytes) -> bool:
    return bool(token) and not token.strip(_HEX_DIGITS)


def _is_uuid(token: bytes) -> bool:
    return [len(group) for group in token.split(b"-")] == [8, 4, 4, 4, 12]


def _is_ipv4(token: bytes) -> bool:
    try:
        IPv4Address(token.decode())
    except ValueError:
        return False
    return True


def _is_ipv6(token: bytes) -> bool:
    """Return whether `token` is an IPv6 address.

    Unlike `ipaddress`, this accepts up to 7 groups on each side of `::`, and rejects `::` alone.
    """
    sides = [side.split(b":") if side else [] for side in token.split(b"::")]
    has_ipv4_suffix = bool(sides[-1]) and _is_ipv4(sides[-1][-1])
    groups = [group for side in sides for group in side]
    hex_groups = groups[:-1] if has_ipv4_suffix else groups
    if not groups or not all(_is_hex(group) and len(group) <= 4 for group in hex_groups):
        return False
    if len(sides) == 1:
        return len(hex_groups) == (6 if has_ipv4_suffix else 8)
    return len(sides) == 2 and all(len(side) <= 7 for side in sides)


def _is_domain(token: bytes) -> bool:
    *labels, top_level = token.split(b".")
    return bool(labels) and all(labels) and top_level.isalpha() and len(top_level) >= 2


def _find_email_end(text: bytes, start: int) -> int | None:
    return _find_token_end(_is_domain, _ALPHANUMERIC + b".-", text, text.index(b"@", start) + 1)


def _find_url_end(text: bytes, start: int) -> int | None:
    url_bytes = bytes(range(0x21, 0x100)).translate(None, b"\x7f<>\"'`")
    host_start = text.index(b"://", start) + 3
    address = text[host_start : _skip_bytes(url_bytes, text, host_start)].rstrip(b".,;:!?)]}")
    return host_start + len(address) if address else None


def _find_jwt_end(text: bytes, start: int) -> int | None:
    parts = text[start : _skip_bytes(_WORD_BYTES + b"-.", text, start)].split(b".")[:3]
    is_valid = len(parts) == 3 and len(parts[0]) >= 10 and len(parts[1]) >= 2
    return start + len(b".".join(parts)) if is_valid else None


def _make_pem_boundary(keyword: bytes) -> re.Pattern[bytes]:
    return re.compile(b"-----%s [ 0-9A-Z]+-----" % keyword)


def _find_pem_end(text: bytes, start: int) -> int | None:
    header = _make_pem_boundary(b"BEGIN").match(text, start)
    footer = header and _make_pem_boundary(b"END").search(text, header.end())
    if header and footer and _skip_bytes(_PEM_BODY_BYTES, text, header.end()) >= footer.start():
        return footer.end()
    return None


def find_hex_runs(text: bytes, min_length: int) -> list[Span]:
    return _find_spans(
        _make_run_regex(_HEX_DIGITS, min_length), partial(_skip_bytes, _HEX_DIGITS), text
    )


def find_base64_runs(text: bytes, min_length: int) -> list[Span]:
    def find_end(text: bytes, start: int) -> int:
        digits_end = _skip_bytes(_BASE64_DIGITS, text, start)
        return min(_skip_bytes(b"=", text, digits_end), digits_end + 2)

    return _find_spans(_make_run_regex(_BASE64_DIGITS, min_length), find_end, text)


def _expand_signatures(template: str, *choices: str) -> list[str]:
    """Fill each `%s` of `template` with every word of the matching string in `choices`."""
    return [template % words for words in product(*map(str.split, choices))]


def _find_signatures(signatures: list[str], text: bytes) -> list[Span]:
    return [match.span() for match in re.finditer("|".join(signatures).encode(), text)]


def _make_signature_model(*signatures: str) -> Model:
    """Return a model that matches the lowercase regexes in `signatures`, ignoring case."""
    return lambda text: _find_signatures(list(signatures), text.lower())


_QUOTE = "['\"]"
_QUERY_KEY = r"[&?]\w+="
_SQL_SPACE = r"[\s+]|%20"
_SHELL_COMMANDS = "bash cat curl id nc powershell rm sh uname wget whoami"
_PRIVATE_HOSTS = r"localhost\b 127\. 0\.0\.0\.0\b \[::1\] 10\.[0-9] 192\.168\."
_PACKER_SECTIONS = "UPX! UPX0 UPX1 UPX2 .aspack .adata\0 .MPRESS1 .MPRESS2 .themida .petite"
_PACKER_SECTIONS += " .vmp0 .vmp1 .vmp2"

MODELS: dict[str, Model] = {
    "email": partial(_find_spans, _make_run_regex(_WORD_BYTES + b".%+-") + b"@", _find_email_end),
    "url": partial(_find_spans, rb"(?i)(?<!\w)(http|ftp|ws)s?://", _find_url_end),
    "uuid": _make_token_model(rb"\w{8}-", _HEX_DIGITS + b"-", _is_uuid),
    "ipv4": _make_token_model(rb"\d+\.", b"0123456789.", _is_ipv4),
    "ipv6": _make_token_model(rb"\w{0,4}:", _HEX_DIGITS + b":.", _is_ipv6),
    "jwt": partial(_find_spans, rb"(?<!\w)eyJ", _find_jwt_end),
    "pem_block": partial(_find_spans, b"-----BEGIN ", _find_pem_end),
    "sql_injection": _make_signature_model(
        rf"\bunion({_SQL_SPACE}|/\*\*/)+(all({_SQL_SPACE})+)?select\b",
        *_expand_signatures(rf"{_QUOTE} *%s +{_QUOTE}?\w+{_QUOTE}? *= *{_QUOTE}?\w+", "and or"),
        *_expand_signatures(r"; *%s\b", r"shutdown drop\x20+table"),
        *_expand_signatures(r"\b%s\( *[0-9]", "benchmark pg_sleep"),
        *_expand_signatures(r"\b%s\b", r"information_schema xp_cmdshell waitfor\x20+delay"),
    ),
    "command_injection": _make_signature_model(
        *_expand_signatures(r"%s *%s\b", r"; \| ` && \$\(", _SHELL_COMMANDS),
        *_expand_signatures(r"/bin/%s +-%s\b", "sh bash", "c i"),
        *_expand_signatures(r"\b%s +/c\b", r"cmd cmd\.exe"),
        re.escape("${ifs}"),
    ),
    "xss": _make_signature_model(
        *_expand_signatures(r"%s%s\b", "< %3c", "iframe script"),
        *_expand_signatures(r"\b%s:", "javascript vbscript"),
        *_expand_signatures(r"\b%s *=", "onclick onerror onfocus onload onmouseover"),
        r"\bdocument\.cookie\b",
    ),
    "xxe": _make_signature_model(
        *_expand_signatures(r"<!entity +(%% +)?[-.\w]+ +%s\b", "public system"), r"<xi:include\b"
    ),
    "path_traversal": _make_signature_model(
        r"((\.|%2e)(\.|%2e)(/|%2f|\\|%5c)){2,}", "%252e" * 2, "%c0%ae"
    ),
    "lfi": _make_signature_model(
        *_expand_signatures(r"/etc/%s\b", "passwd shadow"),
        *_expand_signatures(r"/proc/self/%s\b", "cmdline environ"),
        *_expand_signatures(r"\b%s\b", r"php://filter php://input boot\.ini win\.ini"),
        *_expand_signatures(r"\b%s://", "expect phar"),
    ),
    "rfi": _make_signature_model(
        *_expand_signatures(
            _QUERY_KEY + r"%s%s[-%%./\w]+\.(asp|jsp|php|txt)\b", "ftp http https", ":// %3a%2f%2f"
        ),
        *_expand_signatures(_QUERY_KEY + "%s", "data:text/ data://text/"),
    ),
    "ssrf": _make_signature_model(
        *_expand_signatures(r"\b%s\b", r"169\.254\.169\.254 metadata\.google\.internal"),
        *_expand_signatures(r"\b%s://", "dict gopher"),
        *_expand_signatures(_QUERY_KEY + "%s://%s", "http https", _PRIVATE_HOSTS),
    ),
    "obfuscated_js": _make_signature_model(
        *_expand_signatures(r"\beval *\( *%s", "atob unescape"),
        *_expand_signatures(r"\beval *\( *function *\(p,a,c,k,e,%s\)", "d r"),
        r"\bstring\.fromcharcode *\(( *[0-9]+ *,){4,}",
        r"\b_0x[\da-f]{4,}\b",
        r"(\\x[\da-f][\da-f]){8,}",
        re.escape("(![]+[])["),
    ),
    "packed_binary": partial(_find_signatures, list(map(re.escape, _PACKER_SECTIONS.split()))),
}
"""The model of each detector that takes no parameter, by op name."""

_FILE_PREFIXES = {
    "elf": [b"\x7fELF"],
    "pe": [b"MZ"],
    "mach-o": [
        magic.to_bytes(4, order)
        for magic in (0xFEEDFACE, 0xFEEDFACF)
        for order in ("big", "little")
    ],
    "java-class": [(0xCAFEBABE).to_bytes(4)],
    "wasm": [b"\0asm"],
    "script": [b"#!"],
    "zip": [b"PK\3\4", b"PK\5\6"],
    "gzip": [bytes([31, 139, 8])],
    "bzip2": [b"BZh%d" % level for level in range(1, 10)],
    "xz": [b"\xfd7zXZ\0"],
    "zstd": [(0xFD2FB528).to_bytes(4, "little")],
    "lz4": [(0x184D2204).to_bytes(4, "little")],
    "7z": [b"7z\xbc\xaf\x27\x1c"],
    "rar": [b"Rar!\x1a\x07"],
    "pdf": [b"%PDF-"],
    "png": [bytes([137, 80, 78, 71, 13, 10, 26, 10])],
    "jpeg": [b"\xff\xd8\xff"],
    "gif": [b"GIF87a", b"GIF89a"],
    "webp": [b"RIFF\0\0\0\0WEBP"],
    "sqlite": [b"SQLite format 3\0"],
    "ole": [(0xD0CF11E0).to_bytes(4)],
}


def find_file_magic(text: bytes) -> list[Span]:
    """Return `(kind_index, 0, length)` for the magic number that `text` starts with, if any."""
    if text.startswith(b"RIFF"):  # bytes 4 to 8 are the file's size
        text = b"RIFF\0\0\0\0" + text[8:12]
    return [
        (kind_index, 0, len(prefix))
        for kind_index, prefixes in enumerate(_FILE_PREFIXES.values())
        for prefix in prefixes
        if text.startswith(prefix)
    ]


def _find_encoded_base64_end(text: bytes, start: int) -> int:
    """Return the offset in `text` at which the base64 that begins at `start` ends.

    It has full lines of 64 or 76 digits, then groups of 4, the last of which may be padded.
    """
    while True:
        end = _skip_bytes(_BASE64_DIGITS, text, start)
        if end - start not in (64, 76) or not text.startswith((b"\n", b"\r\n"), end):
            break
        start = text.index(b"\n", end) + 1
    remainder = (end - start) % 4
    is_padded = remainder >= 2 and text.startswith(b"=" * (4 - remainder), end)
    return end - remainder + (4 if is_padded else 0)


def _find_encoded_hex(text: bytes) -> list[Span]:
    words = re.finditer(rb"\w{16,}", text)
    return [word.span() for word in words if _is_hex(word[0]) and len(word[0]) % 2 == 0]


def _find_percent_encoded(text: bytes) -> list[Span]:
    runs = re.finditer(rb"(?i)(%[\da-f]{2}|[-\w!()*+,./:;@~])+", text)
    return [run.span() for run in runs if run[0].count(b"%") >= 2]


def _find_escape_sequences(text: bytes) -> list[Span]:
    byte = r"\\x(?i:[\da-f]{2})"
    non_surrogate = r"\\u(?i:(?!d[89a-f])[\da-f]{4})"
    surrogate_pair = r"\\u(?i:d[89ab][\da-f]{2})\\u(?i:d[c-f][\da-f]{2})"
    return _find_signatures([f"({byte}|{non_surrogate}|{surrogate_pair}){{2,}}"], text)


ENCODED_RUN_MODELS: tuple[Model, ...] = (
    partial(_find_spans, _make_run_regex(_BASE64_DIGITS, 16), _find_encoded_base64_end),
    _find_encoded_hex,
    _find_percent_encoded,
    _find_escape_sequences,
)
"""The models of the runs that `decode.layers` decodes, in the order of `decode.ENCODINGS`."""

"""The regexes and byte strings that define the `detect` ops."""

_HEX = "[0-9A-Fa-f]"
_BASE64 = "[A-Za-z0-9+/]"
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4 = rf"(?:{_OCTET}\.){{3}}{_OCTET}"
_GROUP = _HEX + "{1,4}"
_IPV6_SUFFIX = rf"(?:{_GROUP}:){{0,6}}(?:{_IPV4}|{_GROUP})\b"
_PEM_LABEL = "[A-Z0-9 ]+-----"
_SLASH = r"(?:[/\\]|%2f|%5c)"
_PARAMETER = r"[?&]\w+="

RUNS = {"base64_run": _BASE64 + "{%d,}={0,2}", "hex_run": _HEX + "{%d,}"}
"""Templates whose `%d` is the minimum length of a run."""
USUAL_RUN = 32

FORMATS = {
    "email": r"[\w.%+-]+@(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}\b",
    "url": r"""(?i)\b(?:https?|ftps?|wss?)://[^\x00- \x7f<>"'`]*[^\x00- \x7f<>"'`.,;:!?)\]}]""",
    "uuid": rf"\b{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}\b",
    "ipv4": rf"\b{_IPV4}\b",
    "ipv6": (
        rf"\b(?:{_GROUP}:){{6}}(?:{_IPV4}|{_GROUP}:{_GROUP})\b"
        rf"|\b(?:{_GROUP}:){{1,7}}:(?:{_IPV6_SUFFIX}|\B)|\B::{_IPV6_SUFFIX}"
    ),
    "jwt": r"\beyJ[\w-]{7,}\.[\w-]{2,}\.[\w-]*",
    "pem_block": rf"-----BEGIN {_PEM_LABEL}[A-Za-z0-9+/=\s:,\\-]*?-----END {_PEM_LABEL}",
}

_MARKERS = {
    "sql_injection": (
        r"\bunion(?:\s|\+|%20|/\*\*/)+(?:all(?:\s|\+|%20)+)?select\b",
        r"""['"] *(?:or|and) +['"]?\w+['"]? *= *['"]?\w+""",
        r"; *(?:drop +table|shutdown)\b",
        r"\b(?:pg_sleep|benchmark)\( *\d",
        r"\b(?:waitfor +delay|information_schema|xp_cmdshell)\b",
    ),
    "command_injection": (
        r"(?:[;|`]|&&|\$\() *(?:cat|curl|wget|nc|bash|sh|rm|id|whoami|uname|powershell)\b",
        r"/bin/(?:ba)?sh +-[ci]\b",
        r"\bcmd(?:\.exe)? +/c\b",
        r"\$\{IFS\}",
    ),
    "xss": (
        r"(?:<|%3c)(?:script|iframe)\b",
        r"\b(?:java|vb)script:",
        r"\bon(?:error|load|click|focus|mouseover) *=",
        r"\bdocument\.cookie\b",
    ),
    "xxe": (r"<!ENTITY +(?:% +)?[\w.-]+ +(?:SYSTEM|PUBLIC)\b", r"<xi:include\b"),
    "path_traversal": (rf"(?:(?:\.|%2e){{2}}{_SLASH}){{2,}}", "%252e%252e", "%c0%ae"),
    "lfi": (
        r"/etc/(?:passwd|shadow)\b",
        r"/proc/self/(?:environ|cmdline)\b",
        r"\b(?:php://(?:filter|input)|boot\.ini|win\.ini)\b",
        r"\b(?:phar|expect)://",
    ),
    "rfi": (
        rf"{_PARAMETER}(?:https?|ftp)(?:://|%3a%2f%2f)[\w./%-]+\.(?:php|txt|jsp|asp)\b",
        rf"{_PARAMETER}data:(?://)?text/",
    ),
    "ssrf": (
        r"\b169\.254\.169\.254\b",
        r"\bmetadata\.google\.internal\b",
        r"\b(?:gopher|dict)://",
        rf"{_PARAMETER}https?://(?:localhost\b|127\.|0\.0\.0\.0\b|\[::1\]|10\.\d|192\.168\.)",
    ),
    "obfuscated_js": (
        r"\beval *\( *(?:atob|unescape|function *\(p,a,c,k,e,[dr]\))",
        r"\bString\.fromCharCode *\((?: *\d+ *,){4,}",
        r"\b_0x[0-9a-f]{4,}\b",
        r"(?:\\x[0-9a-f]{2}){8,}",
        r"\(!\[\]\+\[\]\)\[",
    ),
}
MARKERS = {name: "(?i)" + "|".join(markers) for name, markers in _MARKERS.items()} | {
    "packed_binary": r"UPX[!012]|\.aspack|\.adata\x00|\.MPRESS[12]|\.themida|\.vmp[012]|\.petite",
}

XOR_NEEDLES = (b"This program cannot be run", b"http://", b"https://", b"\x7fELF\x02\x01\x01\x00")

FILE_MAGIC = {
    name: r"(?s)\A" + magic
    for name, magic in {
        "elf": r"\x7fELF",
        "pe": "MZ",
        "mach-o": r"(?:\xfe\xed\xfa[\xce\xcf]|[\xce\xcf]\xfa\xed\xfe)",
        "java-class": r"\xca\xfe\xba\xbe",
        "wasm": r"\x00asm",
        "script": "#!",
        "zip": r"PK(?:\x03\x04|\x05\x06)",
        "gzip": r"\x1f\x8b\x08",
        "bzip2": "BZh[1-9]",
        "xz": r"\xfd7zXZ\x00",
        "zstd": r"\x28\xb5\x2f\xfd",
        "lz4": r"\x04\x22\x4d\x18",
        "7z": r"7z\xbc\xaf\x27\x1c",
        "rar": r"Rar!\x1a\x07",
        "pdf": "%PDF-",
        "png": r"\x89PNG\r\n\x1a\n",
        "jpeg": r"\xff\xd8\xff",
        "gif": "GIF8[79]a",
        "webp": "RIFF....WEBP",
        "sqlite": r"SQLite format 3\x00",
        "ole": r"\xd0\xcf\x11\xe0",
    }.items()
}

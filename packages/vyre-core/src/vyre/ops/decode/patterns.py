"""The regexes that find encoded runs for `decode.layers`."""

_HEX = "[0-9A-Fa-f]"
_BASE64 = "[A-Za-z0-9+/]"
_URL_SAFE = r"[\w.~()/!*,;:@+-]"

ENCODED_RUNS = {
    "base64": (
        rf"(?:(?:{_BASE64}{{64}}(?:{_BASE64}{{12}})?\r?\n)+|{_BASE64}{{16}})"
        rf"(?:{_BASE64}{{4}})*(?:{_BASE64}{{3}}=|{_BASE64}{{2}}==)?"
    ),
    "hex": rf"\b(?:{_HEX}{{2}}){{8,}}\b",
    "url": rf"{_URL_SAFE}*(?:%{_HEX}{{2}}{_URL_SAFE}*){{2,}}",
    "unicode_escape": (
        rf"(?:\\x{_HEX}{{2}}|\\u(?:[0-9A-CEFa-cef]{_HEX}|[Dd][0-7]"
        rf"|[Dd][89ABab]{_HEX}{{2}}\\u[Dd][C-Fc-f]){_HEX}{{2}}){{2,}}"
    ),
}
"""The regex for each decoder, by name. Every match is well-formed input for that decoder."""

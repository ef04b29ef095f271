"""Text-to-binary decoders. Each op takes one item or a batch.

Results have the form of the argument, as those of `encode` do. A malformed item raises a
`MalformedError` with the first such `item`, and the `offset` of its first error. With `status=True`
a call returns `(result, status)` instead: an i64 per item, which is that offset or -1. The result
for a malformed item is then empty.
"""

from vyre.ops.decode.base_n import base32, base64, base64url, hex
from vyre.ops.decode.escapes import unicode_escape
from vyre.ops.decode.family import family
from vyre.ops.decode.malformed import MalformedError
from vyre.ops.decode.nested import ENCODINGS, Layers, layers
from vyre.ops.decode.percent import url
from vyre.ops.decode.utf8 import utf8_validate

__all__ = [
    "ENCODINGS",
    "Layers",
    "MalformedError",
    "base32",
    "base64",
    "base64url",
    "family",
    "hex",
    "layers",
    "unicode_escape",
    "url",
    "utf8_validate",
]

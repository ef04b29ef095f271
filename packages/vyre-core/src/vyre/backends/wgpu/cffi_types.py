"""A faster type lookup for wgpu's cffi instance, which saves each process most of a second.

To look up a type by name, cffi reparses a declaration of each of wgpu's hundreds of types, and
opening a device and running a kernel takes dozens of such lookups. This is the only use of cffi's
private attributes, and the reason for the upper bound on its version.
"""

import re
from typing import Any

from cffi import model
from wgpu.backends.wgpu_native._ffi import ffi

_SIMPLE_TYPE_PATTERN = re.compile(r"(\w+) ?(\*|\[\]|) ?")
_parser = ffi._parser
_original_parse_type = _parser.parse_type


def patch_cffi_type_lookup() -> None:
    _parser.parse_type = _parse_type


def _parse_type(text: str) -> Any:
    """Return the type for `text`. Only a name, a pointer to one or an array of one is fast."""
    match = _SIMPLE_TYPE_PATTERN.fullmatch(text)
    name, suffix = match.groups() if match else ("", "")
    if name in model.PrimitiveType.ALL_PRIMITIVE_TYPES:
        base_type = model.PrimitiveType(name)
    elif declaration := _parser._declarations.get(f"typedef {name}"):
        base_type = declaration[0]
    else:
        return _original_parse_type(text)
    if suffix == "*":
        return model.PointerType(base_type)
    return model.ArrayType(base_type, None) if suffix else base_type

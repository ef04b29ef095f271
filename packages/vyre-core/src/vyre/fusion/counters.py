"""Finds the captured counters and logs that a function updates, but that cannot affect its result.

Such an update is like a call of `print`: it happens when the function is traced.
"""

import dis
from collections.abc import Iterable, Sequence
from types import CodeType, SimpleNamespace
from typing import Any

from vyre.frontend.captures import is_immutable

_NAME_LOADS = "LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_FROM_DICT_OR_DEREF"
_TOKENS = {
    **dict.fromkeys(("LOAD_CONST", "LOAD_SMALL_INT"), "constant"),
    **{name: name for name in ("COPY", "SWAP", "LOAD_ATTR", "STORE_ATTR", "STORE_SUBSCR")},
    "BINARY_SUBSCR": "[]",  # a `BINARY_OP` since Python 3.14
}
_INCREMENTS = (
    ["constant", "+=", "name"],
    ["COPY", "LOAD_ATTR", "constant", "+=", "SWAP", "STORE_ATTR"],
    ["constant", "COPY", "COPY", "[]", "constant", "+=", "SWAP", "SWAP", "STORE_SUBSCR"],
)
"""The bytecode after the load of `x` in `x += 1`, `x.count += 1` and `x[0] += 1`."""


def find_unread_names(codes: Iterable[CodeType]) -> set[str]:
    """Return the names that `codes` load only to append to, or to add a constant to in place."""
    updated: set[str] = set()
    read: set[str] = set()
    for code in codes:
        instructions = list(dis.get_instructions(code))
        for index, instruction in enumerate(instructions):
            if instruction.opname in _NAME_LOADS:
                is_update = _is_update(instruction.argval, instructions[index + 1 : index + 12])
                (updated if is_update else read).add(instruction.argval)
    return updated - read


def is_counter(value: Any) -> bool:
    """Return whether updates of `value` are certain not to write an array."""
    if type(value) is SimpleNamespace:
        value = vars(value)
    items = value.values() if isinstance(value, dict) else value if type(value) is list else [value]
    return all(is_immutable(item) or type(item) is tuple for item in items)


def _is_update(name: str, following: Sequence[dis.Instruction]) -> bool:
    """Return whether the instructions `following` a load of `name` only update what it names."""
    tokens = [
        "name"
        if x.opname.startswith("STORE") and x.argval == name
        else _TOKENS.get(x.opname, x.argrepr)
        for x in following
    ]
    is_append = (following[0].opname, following[0].argval) == ("LOAD_ATTR", "append")
    return is_append or any(tokens[: len(pattern)] == pattern for pattern in _INCREMENTS)

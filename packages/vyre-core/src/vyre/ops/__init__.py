"""The standard operation library. Op `family.name` is `vyre.ops.family.name`.

A family is imported on first access, including one that another package registers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vyre.ops import (
        buffer,
        compiler_primitives,
        compression,
        crypto,
        data_movement,
        decode,
        detect,
        encode,
        graph,
        hash,
        match,
        primitive,
        reduce,
        rule,
        scan,
        similarity,
        sort,
        stats,
        string,
        workgroup,
    )

__all__ = [
    "buffer",
    "compiler_primitives",
    "compression",
    "crypto",
    "data_movement",
    "decode",
    "detect",
    "encode",
    "graph",
    "hash",
    "match",
    "primitive",
    "reduce",
    "rule",
    "scan",
    "similarity",
    "sort",
    "stats",
    "string",
    "workgroup",
]


def __getattr__(name: str) -> Any:
    if name in __all__:
        from vyre_spec.signals import preserve_interrupts  # `import vyre` loads no spec

        with preserve_interrupts():
            return import_module(f"{__name__}.{name}")
    from importlib.metadata import entry_points  # slow to import, and seldom needed

    for entry in entry_points(group="vyre.ops", name=name):
        return globals().setdefault(name, import_module(entry.module))
    raise AttributeError(f"unknown op family {name!r}; `vyre ops` lists the installed families")


def __dir__() -> list[str]:
    return __all__

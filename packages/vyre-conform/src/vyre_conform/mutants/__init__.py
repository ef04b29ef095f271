"""Backends with deliberate bugs. Select one with `--backend vyre_conform.mutants:NAME`."""

from importlib import import_module
from pkgutil import iter_modules

from vyre_conform.mutants.registry import MUTANTS, Mutant

# Importing a module registers its mutants. An `import` statement could be lazy.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

__all__ = ["MUTANTS"]


def __getattr__(name: str) -> Mutant:
    if name not in MUTANTS:
        raise AttributeError(f"there is no mutant {name!r}")
    return MUTANTS[name]

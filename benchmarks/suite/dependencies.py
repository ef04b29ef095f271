"""Detects baselines and oracles that are not installed."""

import shutil
from contextlib import contextmanager


class MissingProgramError(Exception):
    def __init__(self, name):
        super().__init__(f"program {name!r} is not on PATH")
        self.name = name


def find_program(name):
    """Return the path of the executable `name`, or raise `MissingProgramError`."""
    if path := shutil.which(name):
        return path
    raise MissingProgramError(name)


@contextmanager
def record_missing(names):
    """End the block if a third-party module or program is missing, and add it to `names`."""
    try:
        yield
    except (ModuleNotFoundError, MissingProgramError) as error:
        if not error.name or error.name.startswith(("vyre", "suite")):
            raise
        names.add(error.name.partition(".")[0])

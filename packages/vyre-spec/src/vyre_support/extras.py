"""Error reporting for optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from vyre_spec.errors import VyreError


@contextmanager
def require_extra(library: str, requirement: str) -> Iterator[None]:
    """Convert an ImportError in the block to a VyreError that says to install `library`.

    `requirement` starts the message, as in "--scheduler needs Dask".
    """
    try:
        yield
    except ImportError as error:
        cause = f"{requirement}, which is not installed ({error})"
        raise VyreError(cause, f"run: pip install {library}") from None

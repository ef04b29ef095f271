"""The reference interpreter, and the conformance suite that compares a backend with it."""

from vyre_conform import reference

__version__ = "0.2.0"

__all__ = ["reference"]

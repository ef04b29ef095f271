"""Errors that only the reference interpreter detects."""

from vyre_spec import BackendError, VyreError


class RaceError(VyreError):
    """Two invocations make conflicting, unordered accesses, so the result is undefined."""


class BoundsError(VyreError):
    """An access is out of bounds. The language allows that, so it is reported only on request."""


class OrderError(VyreError):
    """The result depends on the order of atomics."""


class BudgetError(BackendError):
    """The run needs more steps than the `budget` argument allows."""

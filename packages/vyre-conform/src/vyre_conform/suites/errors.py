"""Converts an exception raised by an op or an oracle into one failed check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from vyre_conform.check import Check, LawCoverage
from vyre_conform.outcome import describe_error
from vyre_conform.plugins import PLUGIN_ERRORS, load_group
from vyre_spec import Backend, VyreError
from vyre_spec.certificate import Track


@dataclass(frozen=True)
class ErrorCheck(Check):
    """Replaces the checks that could not be built because of `error`. It always fails."""

    about: str
    error: BaseException
    law_coverage: tuple[LawCoverage, ...] = ()

    @property
    def track(self) -> Track:
        return "ops"

    def fault_on(self, backend: Backend) -> str:
        return describe_error(self.error)


def get_import_errors(group: str) -> dict[str, ErrorCheck]:
    """Return a check for each entry point of `group` that cannot be loaded, by its name."""
    return {
        name: ErrorCheck(f"Loading the entry point {name!r} of {group}.", error)
        for name, error in load_group(group).errors.items()
    }


def catch_build_error(name: str, checks: Iterable[Check]) -> Iterator[Check]:
    """Yield `checks`. If building one raises, yield an `ErrorCheck` for `name` and stop."""
    try:
        for check in checks:
            check.compute_digest()  # traces the plan of an op, which the check then caches
            yield check
    except PLUGIN_ERRORS as error:
        yield ErrorCheck(f"Building the checks of {name}.", error)


def raise_build_errors(checks: Iterable[Check]) -> None:
    """Raise at the first `ErrorCheck` in `checks`, for callers that cannot report one."""
    for check in checks:
        if isinstance(check, ErrorCheck):
            cause = f"{check.about.removesuffix('.')} {describe_error(check.error)}"
            raise VyreError(cause, "fix or uninstall the package that defines it")

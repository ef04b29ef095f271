"""Exit handling for a process that has used a device."""

import ctypes
import os
import sys
from collections.abc import Sequence

from vyre_spec import VyreError

_FAILURE_STATUS = 1


def report_errors_at_exit(errors: Sequence[VyreError]) -> None:
    """Print `errors`, and on POSIX make the exit status non-zero."""
    for error in errors:
        heading = "vyre: an error on the device was never read"
        print(f"{heading}: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
    if errors and os.name == "posix":
        # Python ignores what an exit handler raises, and `os._exit` here would skip other handlers
        # and leave files unflushed. C's handlers run after Python has finished all of that.
        _register_c_exit_handler("__cxa_atexit", "_exit", _FAILURE_STATUS)


def skip_inherited_exit_handlers() -> None:
    """Skip C exit handlers in a forked child. Mesa's join threads that only the parent has."""
    if sys.platform == "linux":
        _register_c_exit_handler("on_exit", "_exit", 0)  # `on_exit` passes the exit status first


def _register_c_exit_handler(registrar_name: str, handler_name: str, argument: int) -> None:
    """Have libc call `handler_name(argument)` at exit, after a flush, before earlier handlers.

    `registrar_name` is the libc function that registers the handler.
    """
    libc = ctypes.CDLL(None)
    libc[registrar_name](libc[handler_name], ctypes.c_void_p(argument), None)
    libc["__cxa_atexit"](libc["fflush"], None, None)

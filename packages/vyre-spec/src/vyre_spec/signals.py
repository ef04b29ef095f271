"""Keeps other code from swallowing the exception of a signal handler, such as KeyboardInterrupt."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_SIGNAL_NUMBERS = tuple(signal.valid_signals())


class _RecordingHandler:
    """Calls `handler` and records its exceptions. It is harmless if left installed."""

    def __init__(self, handler: Callable[..., Any], exceptions: list[BaseException]) -> None:
        self.handler = handler
        self._exceptions = exceptions

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException as exception:
            self._exceptions.append(exception)
            raise


@contextmanager
def preserve_interrupts() -> Iterator[None]:
    """If a signal handler raises in the block, the block raises that same exception.

    pydantic discards one raised during validation, and wraps one raised while it builds a
    validator. Python discards one raised in a finalizer, as at the end of each import.
    """
    exceptions: list[BaseException] = []
    is_main_thread = threading.current_thread() is threading.main_thread()
    recorders = {
        number: _RecordingHandler(handler, exceptions)
        for number in (_SIGNAL_NUMBERS if is_main_thread else ())
        if callable(handler := signal.getsignal(number))
    }
    try:
        for number, recorder in recorders.items():
            signal.signal(number, recorder)
        yield
    except BaseException as error:
        if not exceptions or isinstance(error, GeneratorExit):
            raise
    finally:
        for number, recorder in recorders.items():
            original_handler = recorder.handler
            if signal.getsignal(number) is recorder:
                signal.signal(number, original_handler)
    if exceptions:
        from traceback import clear_frames  # slow to import

        # Close the generators that the exception abandoned now. Later, their finalizers could
        # discard another interrupt.
        clear_frames(exceptions[0].__traceback__)
        raise exceptions[0]

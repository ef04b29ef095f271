"""Orders vyre's work, all of which is in the legacy default stream, against other streams.

That stream is also the default of PyTorch and CuPy, so their usual work needs no event.
"""

import ctypes
import time

from vyre.array.foreign import DEFAULT_STREAM
from vyre.backends.cuda.driver import NOT_READY, PrimaryContext

_SPIN_SECONDS = 0.02
_POLL_INTERVAL_SECONDS = 0.0001
_EVENT_BLOCKING_SYNC = 1
_EVENT_DISABLE_TIMING = 2
_CAPTURE_MODE_RELAXED = 2


class DefaultStream:
    """The legacy default stream of `context`."""

    def __init__(self, context: PrimaryContext) -> None:
        self._context = context
        self._ordering_event = context.query("cuEventCreate", _EVENT_DISABLE_TIMING)
        flags = _EVENT_DISABLE_TIMING | _EVENT_BLOCKING_SYNC
        self._blocking_event = context.query("cuEventCreate", flags)

    def order_streams(self, earlier: int, later: int) -> None:
        """Make future work in the stream `later` wait for all that the stream `earlier` has now."""
        if max(earlier, later) > DEFAULT_STREAM:  # nothing can be done for an unknown stream
            self._context.call("cuEventRecord", self._ordering_event, earlier)
            self._context.call("cuStreamWaitEvent", later, self._ordering_event, 0)

    def is_idle(self) -> bool:
        return not self._context.try_call("cuStreamQuery", None)

    def wait(self) -> None:
        """Wait for the stream. This polls, so that a signal handler can interrupt it."""
        spin_deadline = time.perf_counter() + _SPIN_SECONDS
        while (result := self._context.try_call("cuStreamQuery", None)) == NOT_READY:
            if time.perf_counter() > spin_deadline:
                time.sleep(_POLL_INTERVAL_SECONDS)
        if result:
            raise self._context.create_error("cuStreamQuery", result)

    def wait_for_enqueued_work(self) -> None:
        """Sleep until the work so far has finished. Other threads may enqueue more meanwhile."""
        context = self._context
        # Otherwise the wait would invalidate a graph that another thread is capturing.
        mode = ctypes.byref(ctypes.c_int(_CAPTURE_MODE_RELAXED))
        context.call("cuThreadExchangeStreamCaptureMode", mode)
        try:
            context.call("cuEventRecord", self._blocking_event, None)
            context.call("cuEventSynchronize", self._blocking_event)
        finally:
            context.try_call("cuThreadExchangeStreamCaptureMode", mode)

"""Times launches with CUDA events."""

import ctypes

from vyre.backends.cuda.driver import PrimaryContext
from vyre.backends.cuda.streams import DefaultStream
from vyre.runtime.launch_timer import MAX_INTERVALS, LaunchTimer

_EVENT_DEFAULT = 0


class EventTimer(LaunchTimer):
    """Records events in `stream`. They are reused, and last as long as `context`."""

    def __init__(self, context: PrimaryContext, stream: DefaultStream) -> None:
        self._context = context
        self._stream = stream
        self._starts, self._stops = (
            [context.query("cuEventCreate", _EVENT_DEFAULT) for _ in range(MAX_INTERVALS)]
            for _ in range(2)
        )

    def start_interval(self, index: int) -> None:
        self._context.call("cuEventRecord", self._starts[index], None)

    def stop_interval(self, index: int) -> None:
        self._context.call("cuEventRecord", self._stops[index], None)

    def read_durations(self, count: int) -> list[float]:
        self._stream.wait()
        return [self._read_duration(index) for index in range(count)]

    def _read_duration(self, index: int) -> float:
        milliseconds = ctypes.c_float()
        events = self._starts[index], self._stops[index]
        self._context.call("cuEventElapsedTime", ctypes.byref(milliseconds), *events)
        return milliseconds.value / 1e3

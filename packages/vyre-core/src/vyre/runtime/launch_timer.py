"""The interface through which a device times launches, and its fallback on the host's clock."""

import time
from collections.abc import Callable
from typing import Protocol

MAX_INTERVALS = 512


class LaunchTimer(Protocol):
    """Times intervals of a command queue. Each has an `index` below `MAX_INTERVALS`."""

    def start_interval(self, index: int) -> None:
        """Start interval `index` when the commands so far have finished."""

    def stop_interval(self, index: int) -> None:
        """Stop interval `index`, the latest to start, when the commands so far have finished."""

    def read_durations(self, count: int) -> list[float]:
        """Wait for the first `count` intervals, and return their lengths in seconds."""


class HostTimer(LaunchTimer):
    """Reads the host's clock after each call of `synchronize`, which waits for the device."""

    def __init__(self, synchronize: Callable[[], None]) -> None:
        self._synchronize = synchronize
        self._start_time = 0.0
        self._durations = [0.0] * MAX_INTERVALS

    def start_interval(self, index: int) -> None:
        self._synchronize()
        self._start_time = time.perf_counter()

    def stop_interval(self, index: int) -> None:
        self._synchronize()
        self._durations[index] = time.perf_counter() - self._start_time

    def read_durations(self, count: int) -> list[float]:
        return self._durations[:count]

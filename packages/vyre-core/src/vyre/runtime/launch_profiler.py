"""Times the launches of one device while a profile is active."""

from collections.abc import Callable
from functools import cached_property

from vyre.runtime.device import Device, LaunchHandle
from vyre.runtime.launch_timer import MAX_INTERVALS, LaunchTimer

type Subscriber = Callable[[str, str, float], None]
"""Receives the kernel name, the device name and the seconds of one launch."""

subscribers: list[Subscriber] = []
"""One for each active profile. While there is none, no launch is timed."""


class LaunchProfiler:
    """Durations are read from `device` in batches. The caller holds the context's lock."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._pending: list[tuple[str, tuple[Subscriber, ...]]] = []
        """For each interval of the timer: its kernel's name, and the subscribers at its launch."""

    @cached_property
    def _timer(self) -> LaunchTimer:
        return self._device.create_timer()

    def enqueue_launch(
        self, name: str, launch: LaunchHandle, scalar_bytes: bytes, status_offset: int
    ) -> bool:
        """Do `Device.enqueue_launch` with the other arguments, and time it as the kernel `name`."""
        if len(self._pending) == MAX_INTERVALS:
            self.publish_durations()
        index = len(self._pending)
        timer = self._timer
        timer.start_interval(index)
        result = self._device.enqueue_launch(launch, scalar_bytes, status_offset)
        timer.stop_interval(index)
        self._pending.append((name, tuple(subscribers)))
        return result

    def publish_durations(self) -> None:
        """Wait for the timed launches, and pass each duration to its subscribers."""
        pending = self._pending
        if not pending:
            return
        durations = self._timer.read_durations(len(pending))
        self._pending = []
        for (name, receivers), seconds in zip(pending, durations, strict=True):
            for receive in receivers:
                receive(name, self._device.name, seconds)

    @property
    def has_pending_durations(self) -> bool:
        return bool(self._pending)

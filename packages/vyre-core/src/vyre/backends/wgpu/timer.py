"""Times launches with timestamp queries."""

import numpy as np
import wgpu

from vyre.array.memory import DeviceBuffer
from vyre.backends.wgpu import ffi
from vyre.backends.wgpu.commands import MAX_BATCH_COMMANDS, RING_BYTES, CommandRecorder
from vyre.backends.wgpu.transfers import TransferEngine
from vyre.runtime.launch_timer import MAX_INTERVALS, LaunchTimer

_RESOLVE_ALIGNMENT = 256
_RESOLVE_USAGE = wgpu.BufferUsage.QUERY_RESOLVE | wgpu.BufferUsage.COPY_SRC


class TimestampTimer(LaunchTimer):
    """Records queries in `commands`, and reads them through `transfers`.

    Interval k has the queries 2k and 2k + 1. Each pair is resolved when it is complete, because a
    driver may wait forever for a query that was never written.
    """

    def __init__(self, commands: CommandRecorder, transfers: TransferEngine) -> None:
        self._commands = commands
        self._transfers = transfers
        self._queries = ffi.create_timestamp_queries(commands.gpu, 2 * MAX_INTERVALS)
        size = MAX_INTERVALS * _RESOLVE_ALIGNMENT
        handle = ffi.create_buffer(commands.gpu, size, _RESOLVE_USAGE, "timestamps")
        self._timestamps = DeviceBuffer(handle, size)

    def start_interval(self, index: int) -> None:
        commands = self._commands
        batch = commands.batches[-1]
        # An interval that spans two submissions would include the host's time between them.
        if (
            2 * len(batch.commands) > MAX_BATCH_COMMANDS
            or 2 * len(batch.ring_contents) > RING_BYTES
        ):
            commands.submit_commands()
        commands.record_command(ffi.write_timestamp, self._queries, 2 * index)

    def stop_interval(self, index: int) -> None:
        destination = self._timestamps.handle, index * _RESOLVE_ALIGNMENT
        self._commands.record_command(ffi.write_timestamp, self._queries, 2 * index + 1)
        self._commands.record_command(
            ffi.resolve_queries, self._queries, 2 * index, 2, *destination
        )

    def read_durations(self, count: int) -> list[float]:
        (data,) = self._transfers.read_ranges([(self._timestamps, 0, count * _RESOLVE_ALIGNMENT)])
        ticks = data.view(np.int64).reshape(count, -1)
        tick_seconds = ffi.get_timestamp_period(self._commands.gpu) / 1e9
        # WebGPU allows the counter to be reset between two queries.
        return [max(stop - start, 0) * tick_seconds for start, stop in ticks[:, :2].tolist()]

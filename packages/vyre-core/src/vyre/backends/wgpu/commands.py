"""Records work in batches, which are submitted when a result is needed or they have grown large.

Commands stay Python records until their batch is submitted, so an interrupted submission is simply
encoded again. Each submission ends by writing its serial number to a receipt buffer, from which a
readback learns whether the driver dropped any.
"""

import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NoReturn

import wgpu

from vyre.backends.wgpu import ffi
from vyre.backends.wgpu.ffi import GENERAL_USAGE, Handle
from vyre.runtime.device import DeviceLostError
from vyre_spec.arguments import Grid

RING_BYTES = 1 << 17
MAX_PARAMETER_BYTES = 1 << 14
"""The largest parameter block. The ring has this much to spare, so any offset can bind one."""
MAX_BATCH_COMMANDS = 256
MIN_FLUSH_BYTES = 16 << 20
_SPIN_SECONDS = 0.02
_POLL_INTERVAL_SECONDS = 0.0003
_SERIAL_BYTES = 8
_RECEIPT_COUNT = 1024
RECEIPT_BYTES = _RECEIPT_COUNT * _SERIAL_BYTES

type _Command = tuple[Handle | None, Any, int, tuple[Any, ...]]
"""A pipeline, bind group, parameter offset and grid; or None, a function, 0 and its arguments."""


def pad_to_word(size: int) -> int:
    return size + -size % 4


class _Batch:
    """One submission. `byte_count` estimates the memory traffic of its dispatches."""

    __slots__ = ("byte_count", "commands", "encoder", "readback_buffer", "ring_contents", "serial")

    def __init__(self, serial: int, alignment: int) -> None:
        self.serial = serial
        self.commands: list[_Command] = []
        self.ring_contents = bytearray(serial.to_bytes(_SERIAL_BYTES, "little"))
        self.ring_contents += bytes(-_SERIAL_BYTES % alignment)
        self.byte_count = 0
        self.readback_buffer: Handle | None = None
        self.encoder: ffi.Encoder | None = None


class CommandRecorder:
    def __init__(self, gpu: wgpu.GPUDevice, *, is_cpu: bool) -> None:
        self.gpu = gpu
        self.ring = ffi.create_buffer(
            gpu, RING_BYTES + MAX_PARAMETER_BYTES, GENERAL_USAGE, "parameters"
        )
        """The current submission's small uploads, and its parameter blocks, bound by offset."""
        self.alignment = max(
            gpu.limits[f"min-{kind}-buffer-offset-alignment"] for kind in ("uniform", "storage")
        )
        self.read_receipts: Callable[[], object] = lambda: None
        """Performs a readback. It is called before unchecked receipts can be overwritten."""
        self._receipts = ffi.create_buffer(gpu, RECEIPT_BYTES, GENERAL_USAGE, "receipts")
        self._verified_serial = 0
        self._loss_cause = ""
        self.batches = deque([_Batch(1, self.alignment)])
        """The batches not yet submitted. Only the last one takes new commands."""
        self._spin_seconds = 0 if is_cpu else _SPIN_SECONDS
        self._flush_threshold_bytes = MIN_FLUSH_BYTES
        self._next_poll_time = 0.0
        self._dynamic_offset = ffi.allocate_dynamic_offset()

    @property
    def is_in_compute_pass(self) -> bool:
        commands = self.batches[-1].commands
        return bool(commands) and commands[-1][0] is not None

    @property
    def position(self) -> tuple[int, int]:
        """A value that changes whenever a command is recorded."""
        batch = self.batches[-1]
        return batch.serial, len(batch.commands)

    @property
    def is_verified(self) -> bool:
        """Whether every recorded command is known to have run."""
        return self.position == (self._verified_serial + 1, 0) and not self._loss_cause

    @property
    def has_reported_loss(self) -> bool:
        return bool(self._loss_cause)

    def record_command(self, encode: Callable[..., None], *arguments: Any) -> None:
        """Record the command `encode(encoder, *arguments)`, which ends any compute pass."""
        self.batches[-1].commands.append((None, encode, 0, arguments))

    def record_clear(self, buffer: Handle, size: int) -> None:
        self.record_command(ffi.clear_buffer, buffer, 0, size)

    def record_copy(
        self, source: Handle, source_offset: int, target: Handle, target_offset: int, size: int
    ) -> None:
        """Record a copy from `source` at `source_offset` to `target` at `target_offset`.

        `size` bytes are copied, rounded up to a word. Every buffer has room for that.
        """
        arguments = source, source_offset, target, target_offset, pad_to_word(size)
        self.record_command(ffi.copy_buffer, *arguments)

    def record_dispatches(
        self,
        pipeline: Handle,
        bind_group: Handle,
        dispatches: Sequence[tuple[bytes, Grid]],
        byte_count: int,
    ) -> None:
        """Record `dispatches` of `pipeline` with `bind_group`: either all of them or none.

        Each is its parameter bytes and its grid, and together they access `byte_count` bytes. If
        they do not fit in the open batch, they are submitted.
        """
        batch = self.batches[-1]
        blocks = [parameters for parameters, _ in dispatches]
        *offsets, end = accumulate(map(len, blocks), initial=len(batch.ring_contents))
        if end <= RING_BYTES and len(batch.commands) + len(dispatches) <= MAX_BATCH_COMMANDS:
            batch.ring_contents += b"".join(blocks)
            batch.byte_count += byte_count
            pairs = zip(offsets, dispatches, strict=True)
            batch.commands += [(pipeline, bind_group, offset, grid) for offset, (_, grid) in pairs]
            return
        self.submit_commands()
        batches = [_Batch(self.batches[-1].serial + 1, self.alignment)]
        for parameters, grid in dispatches:
            if len(batches[-1].ring_contents) >= RING_BYTES:
                batches.append(_Batch(batches[-1].serial + 1, self.alignment))
            batch = batches[-1]
            batch.commands.append((pipeline, bind_group, len(batch.ring_contents), grid))
            batch.ring_contents += parameters
        self.batches.extend(batches)
        self.submit_commands()

    def write_buffer(self, buffer: Handle, data: bytes) -> None:
        """Upload `data` to the start of `buffer`."""
        is_small = len(data) <= MAX_PARAMETER_BYTES
        # The queue's write would land before the commands that are recorded.
        if not is_small or len(self.batches[-1].ring_contents) >= RING_BYTES:
            self.submit_commands()
        if not is_small:
            ffi.write_buffer(self.gpu, buffer, data.ljust(pad_to_word(len(data)), b"\0"))
            return
        ring_contents = self.batches[-1].ring_contents
        offset = len(ring_contents)
        ring_contents += data + bytes(-len(data) % self.alignment)
        self.record_copy(self.ring, offset, buffer, 0, len(data))

    def flush_if_needed(self) -> None:
        """Submit the current batch if it is large, so that the device can start on it.

        Each submission has a cost, so the threshold doubles each time, unless the device is idle.
        """
        byte_count = self.batches[-1].byte_count
        if byte_count < MIN_FLUSH_BYTES:
            return
        if byte_count >= self._flush_threshold_bytes:
            self._flush_threshold_bytes = 2 * byte_count
            self.submit_commands()
        elif time.perf_counter() > self._next_poll_time:
            self._next_poll_time = time.perf_counter() + _POLL_INTERVAL_SECONDS
            if ffi.poll_device(self.gpu, wait=False):
                self.submit_commands()

    def submit_commands(self) -> int | None:
        """Submit all batches. Return the last submission's index, or None if there was none."""
        batch = self.batches[-1]
        if batch.commands or len(batch.ring_contents) >= RING_BYTES:
            self._start_batch()
        submission_index = self._submit_closed_batches()
        if batch.serial - self._verified_serial >= _RECEIPT_COUNT // 2:
            self.read_receipts()
        return submission_index

    def submit_readback(self, staging_buffer: Handle) -> tuple[int, int | None]:
        """Submit, and last of all copy the receipts to the start of `staging_buffer`.

        Return the serial number to pass to `verify_receipts`, and the submission's index.
        """
        batch = self.batches[-1]
        batch.readback_buffer = staging_buffer
        self._start_batch()
        return batch.serial, self._submit_closed_batches()

    def verify_receipts(self, receipts: memoryview, last_serial: int) -> None:
        """Raise unless every submission up to `last_serial` ran to its end.

        `receipts` is the ring of u64 serial numbers that completed submissions have written.
        """
        serials = receipts.cast("Q")
        oldest_serial = max(self._verified_serial, last_serial - _RECEIPT_COUNT) + 1
        for serial in range(min(oldest_serial, last_serial), last_serial + 1):
            if serials[serial % _RECEIPT_COUNT] != serial:
                self.raise_device_lost(f"the driver aborted submission {serial} without an error")
        self._verified_serial = max(self._verified_serial, last_serial)

    def raise_device_lost(self, reason: str) -> NoReturn:
        """Raise DeviceLostError for `reason`, and make every later submission raise it too."""
        self._loss_cause = f"the device was lost: {reason}"
        raise DeviceLostError(self._loss_cause)

    def wait_until(self, is_finished: Callable[[], bool], submission_index: int | None) -> None:
        """Wait until `is_finished()`, blocking on `submission_index` or else on all submissions.

        It spins first, because a thread that has slept is slow to resume.
        """
        self._flush_threshold_bytes = MIN_FLUSH_BYTES
        deadline = time.perf_counter() + self._spin_seconds
        ffi.poll_device(self.gpu, wait=False)
        while not is_finished() and time.perf_counter() < deadline:
            ffi.poll_device(self.gpu, wait=False)
        for awaited_index in (submission_index, None):
            if not is_finished():
                ffi.poll_device(self.gpu, wait=True, submission=awaited_index)

    def wait_until_idle(self) -> None:
        """Submit, and wait until the device is idle and has freed what was released."""
        self.submit_commands()
        self.wait_until(lambda: ffi.poll_device(self.gpu, wait=False), None)

    def _start_batch(self) -> None:
        self.batches.append(_Batch(self.batches[-1].serial + 1, self.alignment))
        self._next_poll_time = time.perf_counter() + _POLL_INTERVAL_SECONDS

    def _submit_closed_batches(self) -> int | None:
        if self._loss_cause:
            raise DeviceLostError(self._loss_cause)
        submission_index = None
        while len(self.batches) > 1:
            batch = self.batches[0]
            if not (batch.encoder and batch.encoder.submission_indices):
                submission_index = self._submit_batch(batch)
            self.batches.popleft()
        ffi.release_unreferenced_handles()
        return submission_index

    def _submit_batch(self, batch: _Batch) -> int:
        try:
            # On a lost device the write raises, where the submission would abort the process.
            ffi.write_buffer(self.gpu, self.ring, bytes(batch.ring_contents))
            batch.encoder = self._encode_batch(batch)
            return ffi.submit_encoder(self.gpu, batch.encoder)
        except DeviceLostError as error:
            self._loss_cause = error.cause
            raise

    def _encode_batch(self, batch: _Batch) -> ffi.Encoder:
        encoder = ffi.create_encoder(self.gpu)
        offset_pointer = self._dynamic_offset
        set_bind_group = ffi.set_bind_group
        dispatch_workgroups = ffi.dispatch_workgroups
        compute_pass = None
        bound_pipeline = None
        for pipeline, operand, offset, arguments in (*batch.commands, *self._get_epilogue(batch)):
            if pipeline is None:
                if compute_pass is not None:
                    ffi.end_pass(compute_pass)
                    compute_pass = None
                    bound_pipeline = None
                operand(encoder.handle, *arguments)
                continue
            if pipeline is not bound_pipeline:
                if compute_pass is None:
                    compute_pass = ffi.begin_pass(encoder)
                ffi.set_pipeline(compute_pass, pipeline)
                bound_pipeline = pipeline
            offset_pointer[0] = offset
            set_bind_group(compute_pass, 0, operand, 1, offset_pointer)
            dispatch_workgroups(compute_pass, *arguments)
        return encoder

    def _get_epilogue(self, batch: _Batch) -> list[_Command]:
        """Return the commands that write the receipt of `batch`, and read the receipts back."""
        receipt_offset = (batch.serial % _RECEIPT_COUNT) * _SERIAL_BYTES
        copies = [(self.ring, 0, self._receipts, receipt_offset, _SERIAL_BYTES)]
        if batch.readback_buffer is not None:
            copies.append((self._receipts, 0, batch.readback_buffer, 0, RECEIPT_BYTES))
        return [(None, ffi.copy_buffer, 0, arguments) for arguments in copies]

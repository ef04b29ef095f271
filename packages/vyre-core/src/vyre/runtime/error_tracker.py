"""Errors on the device, which the host learns of only when it next reads from the device.

A launch only appends to a journal. After a readback of the status buffer, the journal is replayed
to find the buffers that each error has made invalid.
"""

import copy
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from vyre.runtime.device import BufferRange, Bytes, Device, InterruptedLaunchError
from vyre_spec import VyreError

STATUS_WORDS = 1 << 18
_STATUS_BYTES = 4 * STATUS_WORDS
_MAX_JOURNAL_LENGTH = 4096


@dataclass(slots=True)
class Dataflow:
    """Invalid `inputs` make the `outputs` invalid. Both are buffer ids."""

    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    overwrites_outputs: bool = False
    """If so, valid `inputs` also make the `outputs` valid."""
    status_word_count: int = 0
    decode_status: Callable[[list[int]], VyreError | None] | None = None


class _ThreadToken:
    """An object with the lifetime of one thread."""


type _ThreadReference = weakref.ref[_ThreadToken]


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.token = _ThreadToken()
        self.reference = weakref.ref(self.token)
        hash(self.reference)  # it can be hashed after the thread ends only if it was before


@dataclass(eq=False, slots=True)
class _Failure:
    error: VyreError
    """Only copies are raised, since a traceback here would keep the invalid arrays alive."""
    is_reported: bool = False


@dataclass(slots=True)
class _State:
    """The tracker's mutable state, which a readback replaces in one assignment."""

    invalid_buffers: dict[int, _Failure]
    pending_failures: dict[_ThreadReference, _Failure]
    """The first failure in each thread's work that has not been raised in that thread."""
    free_word_count: int
    """The unused words of the status buffer, or -1 while the buffer needs to be zeroed."""
    journal: list[tuple[Dataflow, int, _ThreadReference]] = field(default_factory=list)
    """Each entry has the index of its first status word."""


class DeviceErrorTracker:
    """Defers the errors of launches on `device`. The caller holds the context's lock."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.status_buffer = device.allocate_buffer(_STATUS_BYTES, "launch statuses")
        device.fill_zero(self.status_buffer, _STATUS_BYTES)
        self._state = _State({}, {}, STATUS_WORDS)
        self._thread = _ThreadState()
        self.expects_status = False
        """Whether a status of zeros is an error for any launch that has been bound."""
        self.polls_for_traps = False
        """Set once memory is shared with another library, whose reads cannot raise our errors."""

    @property
    def may_have_errors(self) -> bool:
        """Whether `raise_errors` could raise: a launch that can fail is unread, or one failed."""
        state = self._state
        return bool(state.journal or state.pending_failures or state.invalid_buffers)

    def poll_errors(self, buffer_ids: Sequence[int] = ()) -> None:
        """Do `raise_errors` on `buffer_ids` if an error is already known, and else do not wait."""
        state = self._state
        if (
            self._device.trap_flag.value
            or (state.pending_failures and self._thread.reference in state.pending_failures)
            or (state.invalid_buffers and not state.invalid_buffers.keys().isdisjoint(buffer_ids))
        ):
            self.raise_errors(buffer_ids)

    def record_dataflow(self, dataflow: Dataflow) -> int:
        """Journal the `dataflow` of the next command, and return the index of its status words."""
        state = self._state
        word_count = dataflow.status_word_count
        if not (word_count or state.journal or state.invalid_buffers):
            return 0
        if word_count > state.free_word_count or len(state.journal) >= _MAX_JOURNAL_LENGTH:
            state = self._drain_journal()
        status_offset = STATUS_WORDS - state.free_word_count
        state.free_word_count -= word_count
        state.journal.append((dataflow, status_offset, self._thread.reference))
        return status_offset

    def record_dataflows(self, dataflows: Sequence[Dataflow], word_count: int) -> list[int]:
        """Do `record_dataflow` for the `dataflows` of one command, of `word_count` status words.

        The index of a launch that has no status is always 0.
        """
        state = self._state
        if not (word_count or state.journal or state.invalid_buffers):
            return [0] * len(dataflows)
        journal_length = len(state.journal) + len(dataflows)
        if word_count > state.free_word_count or journal_length > _MAX_JOURNAL_LENGTH:
            self._drain_journal()
        return [self.record_dataflow(x) * bool(x.status_word_count) for x in dataflows]

    def mark_valid(self, buffer_id: int) -> None:
        """Record that the contents of buffer `buffer_id` no longer depend on earlier work."""
        if self._state.journal or self._state.invalid_buffers:
            self.record_dataflow(Dataflow((), (buffer_id,), overwrites_outputs=True))

    def mark_interrupted(self, buffer_ids: Sequence[int]) -> None:
        """Record that an exception, which the caller gets, left `buffer_ids` partly written."""
        self._read_back_status()
        failure = _Failure(InterruptedLaunchError(), is_reported=True)
        self._state.invalid_buffers.update(dict.fromkeys(buffer_ids, failure))

    def find_invalid_buffers(self, buffer_ids: Sequence[int]) -> Sequence[int]:
        """Return those of `buffer_ids` that hold the results of a failure that is known."""
        invalid_buffers = self._state.invalid_buffers
        if not invalid_buffers or invalid_buffers.keys().isdisjoint(buffer_ids):
            return ()
        self._read_back_status()  # the buffers may have been reused since
        return [buffer_id for buffer_id in buffer_ids if buffer_id in self._state.invalid_buffers]

    def raise_errors(
        self,
        buffer_ids: Sequence[int] = (),
        ranges: Sequence[BufferRange] = (),
        *,
        adopt_orphans: bool = False,
    ) -> list[Bytes]:
        """Raise the first error in this thread's work, or else in the work behind `buffer_ids`.

        If there is none, return the contents of `ranges`, which are read in the same wait. Errors
        of finished threads go to the main thread, and to any thread that sets `adopt_orphans`.
        """
        contents = self._read_back_status(ranges)
        state = self._state
        if not (state.pending_failures or state.invalid_buffers):
            return contents
        adopt_orphans |= threading.current_thread() is threading.main_thread()
        for thread, failure in list(state.pending_failures.items()):
            is_orphan = thread() is None
            if is_orphan and failure.is_reported:
                del state.pending_failures[thread]
            elif thread is self._thread.reference or (is_orphan and adopt_orphans):
                error = copy.copy(failure.error)
                failure.is_reported = True
                del state.pending_failures[thread]
                raise error
        for buffer_id in buffer_ids:
            if invalidating_failure := state.invalid_buffers.get(buffer_id):
                invalidating_failure.is_reported = True
                raise copy.copy(invalidating_failure.error)
        return contents

    def get_unreported_errors(self) -> list[VyreError]:
        """Wait for the device, and return the errors of any thread that were never raised."""
        if self._state.journal:
            self._read_back_status()
        failures = dict.fromkeys(self._state.pending_failures.values())
        return [failure.error for failure in failures if not failure.is_reported]

    def dismiss_pending_errors(self) -> None:
        """Leave the errors so far to be raised only by a read of an array that they invalidated."""
        self._read_back_status()
        for failure in self._state.pending_failures.values():
            failure.is_reported = True
        self._state.pending_failures = {}

    @contextmanager
    def raise_pending_errors_first(self) -> Iterator[None]:
        """If the block raises, raise any deferred error instead, since that is the root cause."""
        try:
            yield
        except VyreError:
            self.raise_errors()
            raise

    def _drain_journal(self) -> _State:
        """Empty the journal and the status buffer, and return the new state."""
        if self._state.journal:
            self._read_back_status()
        state = self._state
        if state.free_word_count < STATUS_WORDS:
            self._device.fill_zero(self.status_buffer, _STATUS_BYTES)
            state.free_word_count = STATUS_WORDS
        return state

    def _read_back_status(self, ranges: Sequence[BufferRange] = ()) -> list[Bytes]:
        """Replay the journal against the status buffer. Return the contents of `ranges`."""
        state = self._state
        if not state.journal:
            return self._device.read_ranges(ranges)
        status_range = self.status_buffer, 0, 4 * (STATUS_WORDS - state.free_word_count)
        *contents, status = self._device.read_ranges([*ranges, status_range])
        has_status = status.any()
        free_word_count = -1 if has_status else STATUS_WORDS
        new_state = _State(
            state.invalid_buffers.copy(), state.pending_failures.copy(), free_word_count
        )
        if has_status or state.invalid_buffers or self.expects_status:
            words = status.view(np.uint32).tolist()
            for dataflow, start, thread in state.journal:
                status_words = words[start : start + dataflow.status_word_count]
                decode_status = dataflow.decode_status
                error = decode_status(status_words) if decode_status and status_words else None
                _propagate_error(new_state, dataflow, error, thread)
        self._state = new_state
        self._device.trap_flag.value = 0
        return contents


def _propagate_error(
    state: _State, dataflow: Dataflow, error: VyreError | None, thread: _ThreadReference
) -> None:
    """Update `state` for one command of `thread`, which had `dataflow` and failed with `error`."""
    invalid_buffers = state.invalid_buffers
    inherited = [
        invalid_buffers[buffer_id] for buffer_id in dataflow.inputs if buffer_id in invalid_buffers
    ]
    if not (inherited or error):
        for buffer_id in dataflow.outputs if dataflow.overwrites_outputs else ():
            invalid_buffers.pop(buffer_id, None)
        return
    # With an invalid input, the error that made it invalid is the cause of any other.
    failure = inherited[0] if inherited else None
    if error and (failure is None or failure.is_reported):
        # The caller has already had the signal handler's exception.
        is_reported = isinstance(error, InterruptedLaunchError)
        failure = _Failure(failure.error if failure else error, is_reported)
    assert failure
    invalid_buffers.update(dict.fromkeys(dataflow.outputs, failure))
    if not failure.is_reported:
        state.pending_failures.setdefault(thread, failure)

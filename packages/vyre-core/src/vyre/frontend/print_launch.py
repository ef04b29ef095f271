"""Launches a kernel that calls `print`, and writes its output.

The launch itself fills the log. If it fails, a backend returns no log; if the log overflows, which
records it holds depends on the schedule. In both cases the kernel is replayed without its traps, on
copies of the arrays as they were, until the log holds the first calls.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.backends.registry import resolve_backend
from vyre.compiler.passes.dead_code import filter_statements
from vyre.frontend.print_log import LOG_BUFFER, NO_CUTOFF, Key, RecordedCalls, create_log
from vyre.frontend.specialization import KernelSpecialization
from vyre.frontend.translation import Printing, Translation
from vyre.runtime.backend import DeviceBackend
from vyre_spec import ArgumentError, Backend, LimitError, VyreError
from vyre_spec.arguments import Grid
from vyre_spec.program import iter_nodes


class PrintingSpecialization(KernelSpecialization):
    """The kernel of `translation`, which has the calls in `printing`. No launch of it is cached."""

    def __init__(self, translation: Translation, printing: Printing) -> None:
        super().__init__(translation)
        self._printing = printing
        self._logging_kernel = KernelSpecialization(replace(translation, program=printing.program))
        nodes = iter_nodes(printing.program)
        self._read_names = {node.buffer for node in nodes if node.kind in ("load", "atomic")}

    @cached_property
    def _replay_kernel(self) -> KernelSpecialization:
        program = self._printing.program
        entry = filter_statements(program.entry, lambda statement: statement.kind != "trap")
        program = program.model_copy(update={"entry": entry})
        return KernelSpecialization(replace(self.translation, program=program))

    def launch(
        self,
        arrays: Sequence[Any],
        scalars: Sequence[Any],
        grid: Grid,
        backend: str | Backend | None,
        check: Sequence[str],
        *,
        key: Hashable,
        counts: tuple[int, ...] = (),
        write_only_indices: Sequence[int] = (),
    ) -> None:
        """Do `KernelSpecialization.launch`, wait for it, and write the output."""
        printing = self._printing
        backend = resolve_backend(backend, arrays)
        context = backend.select_context(arrays) if isinstance(backend, DeviceBackend) else None
        if context:
            with context.lock:  # an earlier launch's error must not pass for this one's
                context.errors.raise_errors()
        options: dict[str, Any] = {
            "key": key,
            "counts": counts,
            "write_only_indices": write_only_indices,
        }

        def record_calls(
            kernel: KernelSpecialization, arguments: Sequence[Any], cutoff: Key
        ) -> RecordedCalls:
            empty_log = create_log(printing.sites, printing.max_prints, cutoff)
            log = context.upload(empty_log, LOG_BUFFER) if context else empty_log
            kernel.launch([*arguments, log], scalars, grid, backend, (), **options)
            return RecordedCalls(np.asarray(log), printing.max_prints)

        def replay_calls(cutoff: Key) -> RecordedCalls:
            outputs = self._replace_outputs(snapshot, _create_empty_like)
            return record_calls(self._replay_kernel, outputs, cutoff)

        snapshot = self._replace_outputs(arrays, lambda array, _: array)
        calls = None
        try:
            if check:  # the log depends on the schedule, which a check would report
                super().launch(arrays, scalars, grid, backend, check, **options)
            else:
                calls = record_calls(self._logging_kernel, arrays, NO_CUTOFF)
        except (ArgumentError, LimitError):
            raise
        except VyreError:
            with suppress(VyreError):
                self._write_output(replay_calls(NO_CUTOFF), replay_calls)
            raise
        self._write_output(calls or replay_calls(NO_CUTOFF), replay_calls)

    def _replace_outputs(
        self, arrays: Sequence[Any], replace_unread: Callable[[Any, str], Any]
    ) -> list[Any]:
        """Return `arrays`, with a copy in place of each that the kernel both reads and writes.

        The other outputs cannot affect the log, and become `replace_unread(array, name)`.
        """
        return [
            (_copy_array if buffer.name in self._read_names else replace_unread)(array, buffer.name)
            if buffer.access.writable
            else array
            for buffer, array in zip(self.arrays, arrays, strict=True)
        ]

    def _write_output(
        self, calls: RecordedCalls, replay_calls: Callable[[Key], RecordedCalls]
    ) -> None:
        """Write `calls`, after `replay_calls` has replaced them for as long as they overflow."""
        while calls.next_cutoff:
            calls = replay_calls(calls.next_cutoff)
        calls.write_text(self._printing.sites)
        if calls.dropped_count:
            print(
                f"[{self.program.name}: {calls.dropped_count:,} of {calls.total_count:,} print "
                f"calls dropped; max_prints={self._printing.max_prints}]"
            )


def _copy_array(array: Any, name: str) -> Any:
    if isinstance(array, DeviceArray):
        return array.context.copy_array(array, name)
    return np.array(array)


def _create_empty_like(array: Any, name: str) -> Any:
    if isinstance(array, DeviceArray):
        return array.context.create_empty(array.dtype, array.shape, name)
    return np.empty_like(array)

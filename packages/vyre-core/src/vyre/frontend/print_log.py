"""The buffer in which a kernel records its calls of `print`, and its decoding on the host.

The log is a matrix of u32. Each row after the header is a record: a key, the index of the call
site, and the words of its run-time values. A key is the invocation's z, y and x, and then the
number of its earlier calls, so the order of keys is the order of the output.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vyre.compiler.passes.dead_code import eliminate_dead_code, filter_statements
from vyre_spec import U32, Buffer, Builder, Memory, Tensor, Value
from vyre_spec.limits import U32_MAX
from vyre_spec.statements import Stmt

type Words = NDArray[np.uint32]
type Key = Sequence[int]

LOG_BUFFER = "print log"
_CALL_COUNT_BUFFER = "print count"
_KEY_WORDS = 4
_PAYLOAD_START = _KEY_WORDS + 1
_CUTOFF_ROW = 0
"""It holds a key. Only calls with lower keys are recorded."""
_COUNTER_ROW = 1
_RECORD_COUNT, _TOTAL_LOW, _TOTAL_HIGH = ((_COUNTER_ROW, column) for column in range(3))
_HEADER_ROWS = 2
_SPARE_RECORDS = 1 << 14
NO_CUTOFF: Key = (U32_MAX,) * _KEY_WORDS


@dataclass(frozen=True)
class PrintSite:
    """A call of `print`. `write_text` performs it on the host, given its `word_count` words."""

    word_count: int
    write_text: Callable[[Words], None]


class LogEmitter:
    """Emits the code that appends records into `b`. The first record declares the buffers."""

    def __init__(self, b: Builder) -> None:
        self.b = b
        self.sites: list[PrintSite] = []

    @cached_property
    def _log(self) -> Memory:
        return self.b.read_write(LOG_BUFFER, Tensor(element=U32, rank=2))

    @cached_property
    def _call_count(self) -> Memory:
        return self.b.private(_CALL_COUNT_BUFFER, U32, 1)

    def emit_record(self, payload: Sequence[Value], write_text: Callable[[Words], None]) -> None:
        """Count a call of a new site, and record `payload` for `write_text` if there is room."""
        b = self.b
        log = self._log
        call_index = self._call_count[0]
        self._call_count[0] = b.apply("min", call_index, U32_MAX - 1) + 1
        with b.if_(log.atomic("add", _TOTAL_LOW, 1) == U32_MAX):
            log.atomic("add", _TOTAL_HIGH, 1)
        key = [b.invocation_id(2), b.invocation_id(1), b.invocation_id(0), call_index]
        # The load keeps the record count from wrapping. A store past the last row does nothing.
        with (
            b.if_(self._precedes_cutoff(key)),
            b.if_(log.atomic("load", _RECORD_COUNT) < log.length),
        ):
            row = log.atomic("add", _RECORD_COUNT, 1) + _HEADER_ROWS
            for column, word in enumerate([*key, b.lit(len(self.sites), U32), *payload]):
                log[row, column] = word
        self.sites.append(PrintSite(len(payload), write_text))

    def _precedes_cutoff(self, key: Sequence[Value]) -> Value:
        is_lower = self.b.lit(False)
        for column, word in reversed(list(enumerate(key))):
            cutoff = self._log[_CUTOFF_ROW, column]
            is_lower = (word < cutoff) | ((word == cutoff) & is_lower)
        return is_lower


def remove_logging(
    buffers: Sequence[Buffer], entry: Sequence[Stmt]
) -> tuple[list[Buffer], tuple[Stmt, ...]]:
    """Return `buffers` and the flattened `entry` without what `LogEmitter` added to them."""
    names = LOG_BUFFER, _CALL_COUNT_BUFFER

    def is_retained(statement: Stmt) -> bool:
        access = statement.value if statement.kind == "let" else statement
        return getattr(access, "buffer", None) not in names

    retained_buffers = [buffer for buffer in buffers if buffer.name not in names]
    return retained_buffers, eliminate_dead_code(filter_statements(entry, is_retained))


def create_log(sites: Sequence[PrintSite], max_prints: int, cutoff: Key) -> Words:
    """Return an empty log for the calls of `sites` before `cutoff`, with room past `max_prints`."""
    row_count = _HEADER_ROWS + 2 * max_prints + _SPARE_RECORDS
    log = np.zeros((row_count, _PAYLOAD_START + max(site.word_count for site in sites)), np.uint32)
    log[_CUTOFF_ROW, :_KEY_WORDS] = cutoff
    return log


class RecordedCalls:
    """The contents of `log` after a launch, of which the first `max_prints` calls are shown."""

    def __init__(self, log: NDArray[Any], max_prints: int) -> None:
        record_count = int(log[_RECORD_COUNT])
        records = log[_HEADER_ROWS:][:record_count]
        records = records[np.lexsort(records[:, :_KEY_WORDS].T[::-1])]
        self._records = records[:max_prints]
        self.total_count = (int(log[_TOTAL_HIGH]) << 32) + int(log[_TOTAL_LOW])
        self.dropped_count = self.total_count - len(self._records)
        self.next_cutoff: Key | None = None
        """If the log overflowed, a lower cutoff that still admits the first `max_prints` calls."""
        if record_count > len(records):
            self.next_cutoff = records[max_prints, :_KEY_WORDS].tolist()

    def write_text(self, sites: Sequence[PrintSite]) -> None:
        """Perform the calls that are shown, in order. `sites` are those of the kernel."""
        for record in self._records:
            sites[record[_KEY_WORDS]].write_text(record[_PAYLOAD_START:])

"""A call to time, its input, and how its whole result is checked.

Most oracles would take minutes on a gigabyte. So where each part of the input takes the same work,
the input is a repeated sample: the first period of the result must equal the oracle's result, and
each later period must equal the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

import vyre
from suite.data import DISTRIBUTIONS
from vyre_conform.oracles import disagreement


@dataclass(frozen=True)
class Repeated:
    """An argument made of copies of `period`, which is an array or a list of items."""

    period: np.ndarray | list
    overlap: int = 0
    """For sliding windows: how many of an array's first elements follow the last copy."""
    is_ragged: bool = True
    """Whether a list of items is passed as a `vyre.Ragged`."""

    def get_sample(self):
        return self.period if isinstance(self.period, list) else self.expand_periods(1)

    def expand_periods(self, repeat_count):
        if not isinstance(self.period, list):
            length, *inner_shape = self.period.shape
            return np.resize(self.period, (repeat_count * length + self.overlap, *inner_shape))
        if self.is_ragged:
            return to_ragged(self.period, repeat_count)
        return self.period * repeat_count


@dataclass(frozen=True)
class Workload:
    arguments: tuple
    repeat_count: int = 1
    normalize_offsets: Callable = lambda result: result
    """Makes the offsets in a result relative to their period, so that the result is periodic."""

    def get_sample(self):
        """Return the oracle's arguments, with one period of each `Repeated`."""
        return tuple(x.get_sample() if isinstance(x, Repeated) else x for x in self.arguments)

    def expand_periods(self):
        """Return the full-size arguments."""
        count = self.repeat_count
        return tuple(
            x.expand_periods(count) if isinstance(x, Repeated) else x for x in self.arguments
        )

    def check_result(self, actual, expected):
        """Raise `ValueError` unless each period of `actual` equals `expected`."""
        if type(expected) is int:  # a resident call returns a 0-d array
            actual = int(actual)
        period = _extract_period(self.normalize_offsets(actual), self.repeat_count)
        check_equal(period, _convert_lists(expected))


@dataclass(frozen=True)
class Benchmark:
    """An op or an interface on one kind of workload, swept over sizes."""

    id: str
    run: Callable
    """Takes the workload's arguments, and `backend` as a keyword."""
    oracle: Callable
    make_workload: Callable
    """Takes a `DataGenerator` and a size in bytes, and returns a `Workload` of about that size."""
    variant: str = ""
    distributions: tuple = DISTRIBUTIONS
    """The first is the default, which is timed at every size."""
    max_size: int = 1 << 62
    """Above this size, the op or its oracle takes many seconds."""
    times_gpu_baselines_from_host: bool = False

    @property
    def name(self):
        return f"{self.id}, {self.variant}" if self.variant else self.id


def check_equal(actual, expected):
    """Raise `ValueError` if `actual` and `expected` differ in dtype, shape or bits."""
    if mismatch := disagreement(actual, expected):
        raise ValueError(f"wrong result: {mismatch}")


def to_ragged(items, repeat_count=1):
    lengths = np.tile(np.fromiter(map(len, items), np.int64), repeat_count)
    if all(isinstance(item, bytes) for item in items):
        data = np.frombuffer(b"".join(items), np.uint8)
    else:
        data = np.fromiter(chain.from_iterable(items), np.uint32)
    return vyre.Ragged(np.tile(data, repeat_count), _compute_offsets(lengths, np.uint32))


def map_arrays(function, value):
    """Return `value` with `function` applied to each array, inside tuples and batches too."""
    if isinstance(value, vyre.Ragged):
        return vyre.Ragged(function(value.data), function(value.offsets))
    if isinstance(value, tuple):
        return tuple(map_arrays(function, item) for item in value)
    return function(value) if isinstance(value, np.ndarray | vyre.DeviceArray) else value


def _compute_offsets(lengths, dtype):
    return np.insert(lengths.cumsum(), 0, 0).astype(dtype)


def _convert_lists(value):
    if isinstance(value, tuple):
        return tuple(map(_convert_lists, value))
    return to_ragged(value) if isinstance(value, list) else value


def _extract_period(result, repeat_count):
    """Return the first of the `repeat_count` periods of `result`. Raise if another differs."""
    if isinstance(result, tuple):
        return tuple(_extract_period(item, repeat_count) for item in result)
    if isinstance(result, vyre.Ragged):
        lengths = _extract_period(np.diff(result.offsets), repeat_count)
        offsets = _compute_offsets(lengths, result.offsets.dtype)
        return vyre.Ragged(_extract_period(result.data, repeat_count), offsets)
    if repeat_count == 1 or not np.ndim(result):
        return _convert_lists(result)
    periods = result.reshape(repeat_count, len(result) // repeat_count, *result.shape[1:])
    bits = periods.view(f"u{periods.itemsize}")
    if not (is_equal := bits == bits[0]).all():
        index = is_equal.argmin() // bits[0].size
        raise ValueError(f"wrong result: period {index} of {repeat_count} differs from period 0")
    return periods[0]

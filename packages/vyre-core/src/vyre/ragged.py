"""A batch of variable-length sequences, stored as concatenated data and offsets."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Ragged:
    """Item k is `data[offsets[k]:offsets[k + 1]]`. Either array may be on the device."""

    data: Any
    offsets: Any

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, item: int) -> NDArray[Any]:
        """Return the current contents of the sequence at index `item`, as a host array."""
        index = range(len(self))[operator.index(item)]
        start, stop = _read_rows(self.offsets, index, index + 2).tolist()
        return _read_rows(self.data, start, stop)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        """Yield each item from one download, or separately once the device has been used."""
        data, offsets = (
            array.numpy() if _is_on_device(array) else array for array in (self.data, self.offsets)
        )
        snapshot = Ragged(data, offsets)
        snapshot_versions = self._get_versions()
        for index in range(len(self)):
            yield (snapshot if self._get_versions() == snapshot_versions else self)[index]

    def _get_versions(self) -> list[object]:
        return [array.version for array in (self.data, self.offsets) if _is_on_device(array)]


def _is_on_device(array: Any) -> bool:
    return hasattr(array, "read_rows")


def _read_rows(array: Any, start: int, stop: int) -> NDArray[Any]:
    if _is_on_device(array):
        return np.asarray(array.read_rows(start, stop))
    if isinstance(array, list | tuple | range):
        return np.asarray(array[start:stop])
    return np.asanyarray(memoryview(array) if isinstance(array, bytes) else array)[start:stop]

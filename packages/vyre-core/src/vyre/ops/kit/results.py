"""Arguments and results of bytes-to-bytes ops, which return the container type that they take."""

from itertools import pairwise
from typing import Any

import numpy as np

from vyre.array import DeviceArray
from vyre.ops.kit.arguments import Result, is_batch, parse_batch, parse_bytes
from vyre.ragged import Ragged
from vyre_spec import BYTES

type Bytes = bytes | Result | list[bytes] | Ragged


def parse_items(name: str, value: Any) -> tuple[Result, Result | None]:
    """Return the bytes of argument `name`, and its offsets if `value` is a batch or else None."""
    return parse_batch(name, value, BYTES) if is_batch(value) else (parse_bytes(name, value), None)


def convert_result_like(argument: Any, data: Result, offsets: Result | None = None) -> Bytes:
    """Return the result `data`, with item `offsets`, in the container type of `argument`.

    An array or a `Ragged` keeps its type and device. A list or tuple gives a list of `bytes`, and
    anything else gives `bytes`.
    """
    if isinstance(argument, Ragged):
        return Ragged(data, offsets)
    if is_batch(argument):
        contents = np.asarray(data).tobytes()
        return [contents[start:stop] for start, stop in pairwise(np.asarray(offsets).tolist())]
    return data if isinstance(argument, np.ndarray | DeviceArray) else np.asarray(data).tobytes()

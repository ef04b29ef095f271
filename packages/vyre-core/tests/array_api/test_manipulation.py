"""Functions that rearrange, join and repeat arrays, against NumPy."""

import numpy as np
import pytest

import vyre.array_api as xp

FUNCTIONS = {
    "broadcast_to": lambda xp, x: xp.broadcast_to(x[:, :1], (2, x.shape[0], 5, 4)),
    "concat": lambda xp, x: xp.concat([x, x[:, :0], x[:, ::-2]], axis=1),
    "concat_flat": lambda xp, x: xp.concat([x.mT, x], axis=None),
    "diff": lambda xp, x: xp.diff(x, axis=1, n=2, prepend=x[:, 1:], append=x[:, :1]),
    "expand_and_squeeze": lambda xp, x: xp.squeeze(xp.expand_dims(x, (0, -1)), 0),
    "flip": lambda xp, x: (xp.flip(x), xp.flip(x, axis=(0, 2))),
    "moveaxis": lambda xp, x: xp.moveaxis(x, (0, 1), (-1, 0)),
    "permute_dims": lambda xp, x: xp.permute_dims(x, (2, 0, 1)),
    "repeat": lambda xp, x: (xp.repeat(x, 2), xp.repeat(x, 0, axis=1)),
    "repeat_counts": lambda xp, x: xp.repeat(x, xp.asarray([2, 0, 3]), axis=1),
    "reshape": lambda xp, x: (xp.reshape(x, (-1, 6)), xp.reshape(x.mT, (-1, 2, 2))),
    "roll": lambda xp, x: (xp.roll(x, 5), xp.roll(x, (-1, 9), axis=(1, 2))),
    "stack": lambda xp, x: xp.stack([x, xp.flip(x)], axis=-2),
    "tile": lambda xp, x: (xp.tile(x, (2,)), xp.tile(x, (2, 1, 3, 1))),
    "unstack": lambda xp, x: xp.unstack(x, axis=1),
}


@pytest.mark.parametrize("length", [2, 0])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_of_a_reversed_view(device, check_function, name, length):
    x = np.arange(length * 24, dtype=np.int32).reshape(length, 3, 8)
    check_function(lambda xp, x: FUNCTIONS[name](xp, x[::-1, :, ::-2]), x)


def test_concat_promotes(default_device, check_function):
    arrays = np.arange(3, dtype=np.int8), np.arange(2, dtype=np.float16)
    check_function(lambda xp, *arrays: xp.concat(arrays), *arrays)


def test_zero_dimensional_arrays(device, check_function):
    check_function(
        lambda xp, x: (xp.stack([x, x]), xp.roll(x, 1), xp.tile(x, (2,)), xp.repeat(x, 2)),
        np.array(3, np.int32),
    )


def test_reshape_shares_memory_unless_it_copies(device):
    x = xp.zeros((4, 6), dtype=xp.int32)
    view = xp.reshape(x[:, ::-2], (2, 2, 3), copy=False)
    copies = xp.reshape(x, -1, copy=True), xp.roll(x, 0), xp.concat([x]), xp.tile(x, (1,))
    x[...] = 1
    assert view.numpy().all()
    assert not any(copy.numpy().any() for copy in copies)

"""An array that an error made invalid becomes valid again when a kernel writes all of it."""

from collections.abc import Sequence

import numpy as np

from vyre.array import DeviceArray
from vyre.runtime.context import DeviceContext
from vyre.runtime.device import Bytes
from vyre.runtime.kernel_cache import CompiledKernel
from vyre.runtime.launcher import BoundLaunch
from vyre_spec.arguments import Grid


def launch_in_place(
    context: DeviceContext,
    kernel: CompiledKernel,
    arrays: Sequence[DeviceArray],
    grid: Grid,
    scalar_bytes: bytes,
) -> BoundLaunch:
    """Launch `kernel` on the user's `arrays`, and revalidate those that it overwrites.

    The launch has `grid` workgroups and the packed scalar arguments `scalar_bytes`. The caller
    holds the lock of `context`.

    Which elements a kernel writes can depend on data. So if a write-only array is invalid, two
    trial launches start with opposite bits in copies of it. They agree if every byte was written.
    """
    launcher = context.launcher
    launch = launcher.bind_arrays(kernel, arrays, grid)
    invalid_ids = context.errors.find_invalid_buffers(launch.write_only_buffer_ids)
    invalid_indices = [
        index for index, array in enumerate(arrays) if array.allocation.buffer.id in invalid_ids
    ]
    if not invalid_indices:
        launcher.enqueue_launch(launch, scalar_bytes)
        return launch
    trials = []
    for fill_byte in (0x00, 0xFF):
        trial_arrays = list(arrays)
        for index in kernel.writable_indices:
            if index in invalid_indices:
                trial_arrays[index] = _create_filled(arrays[index], fill_byte)
            else:
                trial_arrays[index] = context.copy_array(arrays[index], "trial")
        launcher.bind_and_launch(kernel, trial_arrays, grid, scalar_bytes)
        trials.append(trial_arrays)
    overwritten_indices = [
        index
        for index in invalid_indices
        if np.array_equal(_read_bytes(trials[0][index]), _read_bytes(trials[1][index]))
    ]
    launcher.enqueue_launch(launch, scalar_bytes)
    for index in overwritten_indices:
        context.replace_validity(arrays[index], trials[0][index])
    return launch


def _create_filled(prototype: DeviceArray, fill_byte: int) -> DeviceArray:
    """Return an array of the dtype and shape of `prototype`, with `fill_byte` in every byte."""
    filled = prototype.context.upload(np.full(prototype.nbytes, fill_byte, np.uint8), "trial")
    return DeviceArray(prototype.context, filled.allocation, prototype.dtype, prototype.shape)


def _read_bytes(array: DeviceArray) -> Bytes:
    """Return the bytes of `array`. Unlike `array.numpy()`, this raises no deferred error."""
    contents = np.empty(array.nbytes, np.uint8)
    array.context.device.copy_to_host(array.allocation.buffer, array.offset, contents)
    return contents

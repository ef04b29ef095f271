"""DLPack on devices whose consumers read host memory."""

import numpy as np
import pytest

import vyre
from vyre import In, InOut, u32
from vyre_spec import ArgumentError


@vyre.kernel
def add_gathered(indices: In[u32], x: InOut[u32]):
    x[vyre.invocation_id()] += indices[indices[vyre.invocation_id()]]


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.int64])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_export_to_the_host_gives_the_values(default_device, dtype, shape):
    expected = np.ones(shape, dtype)
    actual = np.from_dlpack(vyre.asarray(expected), device="cpu")
    assert (actual.dtype, actual.shape, actual.tolist()) == (dtype, shape, expected.tolist())


def test_export_of_an_invalid_array_raises(default_device):
    x = vyre.zeros(1, dtype=u32)
    add_gathered[1](vyre.to_device(np.uint32([5])), x)
    with pytest.raises(vyre.TrapError):
        np.from_dlpack(x, device="cpu")


def test_cpu_shares_memory_in_both_directions():
    host = np.uint32([1, 0])
    x = vyre.from_dlpack(host)
    exported = np.from_dlpack(x)
    add_gathered[2](vyre.to_device(np.uint32([1, 1]), device="cpu"), x)
    assert (x.device, host.tolist(), exported.tolist()) == ("cpu", [2, 1], [2, 1])
    assert not np.shares_memory(np.from_dlpack(x, copy=True), host)
    with pytest.raises(ArgumentError, match="overlap"):
        add_gathered[2](host, x)


def test_trap_in_shared_host_memory_is_raised_by_the_next_call():
    x = vyre.from_dlpack(np.uint32([0]))
    add_gathered[1](vyre.to_device(np.uint32([5]), device="cpu"), x)
    with pytest.raises(vyre.TrapError):
        vyre.zeros(1, device="cpu")


def test_read_only_flag_survives_a_round_trip():
    x = vyre.from_dlpack(np.frombuffer(bytes(8), np.uint32))
    assert not np.from_dlpack(x).flags.writeable
    with pytest.raises(ArgumentError, match="x cannot be written"):
        add_gathered[2](vyre.zeros(2, dtype=u32, device="cpu"), x)


@pytest.mark.parametrize(("step", "device"), [(2, None), (1, "wgpu")])
def test_from_dlpack_copies_what_it_cannot_share(step, device):
    host = np.arange(6, dtype=np.uint32)[::step]
    assert vyre.from_dlpack(host, device=device).numpy().tolist() == host.tolist()
    with pytest.raises(BufferError, match="copy is False"):
        vyre.from_dlpack(host, device=device, copy=False)

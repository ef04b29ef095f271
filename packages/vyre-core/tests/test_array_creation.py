"""`vyre.asarray`, `zeros`, `empty` and `full`, on every backend."""

import ml_dtypes
import numpy as np
import pytest

import vyre
from vyre.backends.registry import get_context
from vyre_spec import ArgumentError, LimitError


@pytest.fixture(params=["cpu", "wgpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return get_context(request.param).device.name


def assert_same_bits(actual, expected, device):
    assert isinstance(actual, vyre.DeviceArray)
    assert (actual.device, actual.dtype, actual.shape) == (device, expected.dtype, expected.shape)
    assert actual.numpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(), 0, 5, (2, 0, 3), [3, 7], np.int64(2)])
def test_shapes_and_default_dtypes_match_numpy(device, shape):
    assert_same_bits(vyre.zeros(shape, device=device), np.zeros(shape), device)
    assert_same_bits(vyre.empty(shape, device=device), np.zeros(shape), device)
    for value in (True, -3, 2.5):
        assert_same_bits(vyre.full(shape, value, device=device), np.full(shape, value), device)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (vyre.f32, np.float32),
        (vyre.bytes, np.uint8),
        (vyre.bool, np.bool_),
        (vyre.bf16, ml_dtypes.bfloat16),
        (np.float16, np.float16),
        (">u4", np.uint32),
        (np.ulonglong, np.uint64),
        (int, np.int64),
    ],
)
def test_dtype_may_be_numpys_or_vyres(device, dtype, expected):
    options = {"dtype": dtype, "device": device}
    assert_same_bits(vyre.zeros(3, **options), np.zeros(3, expected), device)
    assert_same_bits(vyre.full(1001, 7, **options), np.full(1001, 7, expected), device)
    assert_same_bits(vyre.asarray([0, 9], **options), np.array([0, 9], expected), device)


@pytest.mark.parametrize("bits", [0x8000_0000, 0xFFC0_1234, 1])
def test_full_preserves_negative_zero_nan_payloads_and_subnormals(device, bits):
    value = np.uint32(bits).view(np.float32)
    assert_same_bits(vyre.full(9, value, device=device), np.full(9, value), device)


def test_empty_does_not_show_reused_memory(device):
    vyre.asarray(np.full(4096, 0xDEADBEEF, np.uint32), device=device).numpy()
    assert not vyre.empty(4096, dtype=vyre.u32, device=device).any()


def test_zeros_and_full_upload_no_large_array(device, monkeypatch):
    context = get_context(device)
    upload = context.upload
    sizes = []
    monkeypatch.setattr(context, "upload", lambda a, name: sizes.append(a.size) or upload(a, name))
    assert not vyre.zeros(100_000, device=device).any()
    assert (vyre.full(100_000, 2.5, device=device).numpy() == 2.5).all()
    assert sizes == []


@pytest.mark.parametrize(
    "value", [3, 1.5, True, [[1, 2], [3, 4]], range(3), [], np.arange(6, dtype=">f4")[::2]]
)
def test_asarray_infers_as_numpy_does(device, value):
    expected = np.asarray(value)
    native = expected.astype(expected.dtype.newbyteorder("="))
    assert_same_bits(vyre.asarray(value, device=device), native, device)


def test_asarray_copies_buffers(device):
    source = bytearray(b"abc")
    array = vyre.asarray(source, device=device)
    source[0] = 0
    assert_same_bits(array, np.frombuffer(b"abc", np.uint8), device)
    assert_same_bits(vyre.asarray(b"abc", device=device), array.numpy(), device)


def test_asarray_copies_a_device_array_only_if_needed(device):
    array = vyre.asarray([1, 2], dtype=vyre.u32, device=device)
    assert vyre.asarray(array) is array
    assert vyre.asarray(array, dtype=np.uint32, device=device, copy=False) is array
    copy = vyre.asarray(array, copy=True)
    assert copy.allocation is not array.allocation
    assert_same_bits(copy, np.uint32([1, 2]), device)
    assert_same_bits(vyre.asarray(array, dtype=vyre.f32), np.float32([1, 2]), device)
    for other in ("cpu", "wgpu", device):
        moved = vyre.asarray(array, device=other)
        assert_same_bits(moved, np.uint32([1, 2]), get_context(other).device.name)
    for value in (array, np.float32([1, 2])):
        with pytest.raises(ValueError, match="copy is False"):
            vyre.asarray(value, dtype=vyre.f32, copy=False)


@pytest.mark.parametrize(
    ("create", "message"),
    [
        (lambda: vyre.zeros((2, -1)), r"shape is \(2, -1\)"),
        (lambda: vyre.empty(2.0), "shape is 2.0"),
        (lambda: vyre.zeros(1, dtype=np.complex64), "do not support dtype complex64"),
        (lambda: vyre.zeros(1, dtype="f32"), "'f32' is not a dtype"),
        (lambda: vyre.zeros(1, dtype=vyre.vec2u32), "vector type"),
        (lambda: vyre.full(1, 1j), "do not support dtype complex128"),
        (lambda: vyre.full(1, -1, dtype=vyre.u32), "fill_value cannot be converted"),
        (lambda: vyre.full(2, [1, 2]), "fill_value has the shape"),
        (lambda: vyre.full(1, None, dtype=vyre.f32), "fill_value is None"),
        (lambda: vyre.asarray([[1], [2, 3]]), "obj cannot be converted"),
        (lambda: vyre.asarray(np.ma.array([1], mask=[True])), "masked array"),
    ],
)
def test_invalid_arguments_are_named(create, message):
    with pytest.raises(ArgumentError, match=message):
        create()


def test_oversized_shape_raises_limit_error(device):
    with pytest.raises(LimitError):
        vyre.zeros(1 << 60, device=device)
    with pytest.raises(LimitError):
        vyre.full(1 << 60, 1, device=device)

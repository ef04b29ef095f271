"""Every schedule of the matrix product gives the bits of its documented order."""

import ml_dtypes
import numpy as np
import pytest

import vyre
from vyre.backends.cpu.device import CpuDevice
from vyre.ops.kit.matmul import StridedMatrices, dispatch, launch_matmul, selection, thin_products

FLOAT_DTYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
INTEGER_DTYPES = [np.int8, np.uint16, np.int32, np.int64]
LAYOUTS = ["dense", "transposed", "reversed"]


def fma_f32(x, y, z):
    """Round the exact f64 product plus `z` to odd, which makes the rounding to f32 correct."""
    product = x.astype(np.float64) * y
    total = product + z
    rounded_z = total - product
    error = (product - (total - rounded_z)) + (z - rounded_z)
    needs_step = np.isfinite(total) & (error != 0) & (total.view(np.uint64) % 2 == 0)
    return np.where(needs_step, np.nextafter(total, error * np.inf), total).astype(np.float32)


def fma_f64(x, y, z):
    """The operands are whole numbers, so Python's integers give the exact result."""
    to_integers = np.frompyfunc(int, 1, 1)
    return (to_integers(x) * to_integers(y) + to_integers(z)).astype(np.float64)


@np.errstate(all="ignore")
def compute_expected(a, b):
    if a.dtype.kind in "iu":
        return a @ b
    accumulator, fma = (np.float64, fma_f64) if a.dtype == np.float64 else (np.float32, fma_f32)
    columns = np.moveaxis(a.astype(accumulator), 2, 0)[..., :, None]
    rows = np.moveaxis(b.astype(accumulator), 1, 0)[..., None, :]
    sums = np.zeros((-(-len(rows) // 256), *a.shape[:2], b.shape[2]), accumulator)
    for k in range(min(len(rows), 256)):
        block_count = len(rows[k::256])
        sums[:block_count] = fma(columns[k::256], rows[k::256], sums[:block_count])
    while True:
        sums = [sum(sums[k : k + 64], accumulator(0)) for k in range(0, len(sums), 64)]
        if len(sums) == 1:
            return np.where(np.isnan(sums[0]), np.nan, sums[0]).astype(a.dtype)


def create_operands(shape, dtype=np.float32):
    batch_count, row_count, column_count, inner_length = shape
    rng = np.random.default_rng(shape)
    shapes = (batch_count, row_count, inner_length), (batch_count, inner_length, column_count)
    if np.dtype(dtype).kind in "iu":
        return [rng.integers(0, 1 << 64, x, np.uint64).astype(dtype) for x in shapes]
    if dtype == np.float64:
        return [rng.integers(-1 << 52, 1 << 52, x).astype(dtype) for x in shapes]
    return [rng.standard_normal(x).astype(dtype) for x in shapes]


def create_special_operands(inner_length):
    """Return f32 operands whose product shows any padding that is not neutral."""
    a, b = create_operands((1, 6, 7, inner_length))
    b[0, :, 0] = 1e-30
    b[0, 0, 3] = np.inf
    a[0, 0] = -0.0
    a[0, 1] = -1e-30  # each product underflows to -0
    a[0, 2, 0] = np.inf  # in memory, it follows the end of row 1
    a[0, 3, -1] = -np.inf
    a[0, 4, 1] = -np.nan
    a[0, 5] = 1e-12  # the sums are subnormal
    return a, b


def upload_matrices(matrices, layout):
    """Store `matrices` in `layout`. Any element between them would spoil a result that read it."""
    batch_count, row_count, column_count = matrices.shape
    data = np.full(4 * matrices.size + 3, np.nan if matrices.dtype.kind == "f" else 77)
    data = data.astype(matrices.dtype)
    size = row_count * column_count
    offset, *strides = {
        "dense": (0, size, column_count, 1),
        "transposed": (3, size + 1, 1, row_count),
        "reversed": (len(data) - 2, -3, -3 * batch_count * column_count, -3 * batch_count),
        "broadcast": (1, 0, column_count, 1),
    }[layout]
    data[offset + np.tensordot(strides, np.indices(matrices.shape), 1)] = matrices
    return StridedMatrices(vyre.to_device(data), offset, *strides)


def check_product(a, b, device_kind, a_layout="dense", b_layout="dense"):
    def allocate(dtype, length):
        return vyre.to_device(np.full(length, 99, dtype))

    expected = compute_expected(a, b)
    out = allocate(a.dtype, expected.size)
    operands = upload_matrices(a, a_layout), upload_matrices(b, b_layout)
    launch_matmul(*operands, out, (*expected.shape, a.shape[2]), device_kind, allocate)
    bits = f"u{a.itemsize}"
    np.testing.assert_array_equal(out.numpy().view(bits), expected.ravel().view(bits))


@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1, 1),
        (2, 7, 5, 1),
        (3, 9, 20, 256),
        (2, 37, 67, 257),
        (1, 70, 1, 515),
        (2, 1, 70, 515),
        (5, 3, 2, 9),
        (1, 1, 1030, 19),
        (1, 5, 6, 256 * 64 + 300),
    ],
    ids=str,
)
def test_shapes_and_layouts(default_device, shape):
    a, b = create_operands(shape)
    for a_layout, b_layout in zip(LAYOUTS, LAYOUTS[1:] + LAYOUTS[:1], strict=True):
        check_product(a, b, default_device, a_layout, b_layout)


def test_long_dot_product_has_three_levels(default_device):
    check_product(*create_operands((1, 1, 1, 256 * 64 * 64 + 999)), default_device)


def test_broadcast_batch(default_device):
    a, b = create_operands((3, 9, 8, 20))
    check_product(a, np.broadcast_to(b[0], b.shape), default_device, b_layout="broadcast")


@pytest.mark.sample(3)
@pytest.mark.parametrize("dtype", FLOAT_DTYPES[1:] + INTEGER_DTYPES)
def test_dtypes(default_device, dtype):
    for shape in (2, 13, 12, 270), (1, 1, 17, 270):
        check_product(*create_operands(shape, dtype), default_device, "transposed")


def list_schedules():
    """Return each schedule with a device that runs it. The cpu device also runs those of cuda."""
    cases = [
        (device, "f4", thin_products.ELEMENTWISE, "elementwise")
        for device in ("cpu", "wgpu", "cuda")
    ]
    cases.append(("cpu", "f4", thin_products.CPU_COLUMNS, "columns"))
    cases.append(("cpu", "f4", thin_products.CPU_ROWS, "rows"))
    for (kind, byte_count), schedules in selection.TILED_SCHEDULES.items():
        cases += [
            (device, f"f{byte_count}", x, f"{kind} {x.height}x{x.width}")
            for x in schedules
            for device in ([kind, "cpu"] if kind == "cuda" else [kind])
        ]
    return [
        pytest.param(
            device,
            np.dtype(dtype),
            schedule,
            id=f"{name} {dtype} on {device}",
            marks=[pytest.mark.gpu] * (device == "cuda"),
        )
        for device, dtype, schedule, name in cases
    ]


@pytest.mark.parametrize(("device", "dtype", "schedule"), list_schedules())
def test_each_schedule(set_default_device, monkeypatch, device, dtype, schedule):
    set_default_device(device)
    monkeypatch.setattr(dispatch, "select_schedule", lambda *_: schedule)
    b_layouts = ["dense"] * 3 if schedule is thin_products.CPU_ROWS else LAYOUTS[::-1]
    shapes = (1, schedule.height + 3, schedule.width + 4, 9), (2, 5, 7, 530), (1, 7, 8, 256)
    for min_task_count in 1, 1 << 30:  # a task sums a group, and then a block
        monkeypatch.setitem(selection.MIN_TASK_COUNTS, device, min_task_count)
        for shape, *layouts in zip(shapes, LAYOUTS, b_layouts, strict=True):
            check_product(*create_operands(shape, dtype), device, *layouts)
        if dtype == np.float32:
            for inner_length in 3, 259:
                check_product(*create_special_operands(inner_length), device)


@pytest.mark.parametrize(
    ("shape", "expected_tile"),
    [
        ((1, 4096, 4096, 4096), (256, 128)),
        ((1, 2048, 2048, 2048), (128, 128)),
        ((2, 1001, 1003, 777), (64, 64)),
        ((96, 512, 512, 64), (64, 64)),
    ],
)
def test_large_cuda_tiles_need_many_long_tasks(shape, expected_tile):
    schedule = selection.select_schedule(shape, None, "cuda", 4)
    assert (schedule.height, schedule.width) == expected_tile


def test_whole_group_is_within_the_loop_cap_of_mesa(on_wgpu, monkeypatch):
    schedule = selection.TILED_SCHEDULES["wgpu", 4][-1]
    monkeypatch.setattr(dispatch, "select_schedule", lambda *_: schedule)
    monkeypatch.setitem(selection.MIN_TASK_COUNTS, "wgpu", 1)
    check_product(*create_operands((1, 5, 6, 256 * 64 + 300)), "wgpu")


def test_new_shapes_and_strides_compile_nothing(set_default_device, monkeypatch):
    set_default_device("cpu")
    for shape in (1, 9, 9, 300), (1, 1, 20, 300), (1, 20, 1, 300):
        check_product(*create_operands(shape), "cpu")
    monkeypatch.setattr(CpuDevice, "compile_program", lambda *_: pytest.fail("compiled a kernel"))
    for shape in (2, 16, 32, 64), (3, 7, 11, 1000), (1, 1, 64, 5), (2, 33, 1, 700):
        for layout in LAYOUTS:
            check_product(*create_operands(shape), "cpu", layout, layout)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOAT_DTYPES + INTEGER_DTYPES)
def test_large_product_on_cuda_equals_cpu(dtype):
    shape = 1, 1500, 1530, 777
    a, b = create_operands(shape, dtype)

    def compute_product(device):
        def allocate(dtype, length):
            return vyre.empty(length, dtype=dtype, device=device)

        operands = [
            StridedMatrices(vyre.to_device(x.ravel(), device=device), 0, 0, x.shape[2], 1)
            for x in (a, b)
        ]
        out = allocate(dtype, shape[1] * shape[2])
        launch_matmul(*operands, out, shape, device, allocate)
        return out.numpy().tobytes()

    assert compute_product("cuda") == compute_product("cpu")

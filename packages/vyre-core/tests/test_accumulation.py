"""Float and 64-bit atomics: exact results, scratch memory, and every way to launch them."""

import gc
import math
import weakref
from fractions import Fraction

import numpy as np
import pytest

import vyre
from vyre import In, InOut, f32, f64, i32, u32
from vyre.backends.registry import get_context
from vyre.ops import data_movement, reduce
from vyre.plans import Array, plan, zeros
from vyre.runtime import accumulating_launch
from vyre.runtime.device import InterruptedLaunchError
from vyre_spec import F32, Builder, LimitError, TrapError, VyreError


@vyre.kernel
def add_terms(indices: In[u32], terms: In, cells: InOut) -> None:
    i = vyre.invocation_id()
    vyre.atomic_add(cells, indices[i], terms[i])


@vyre.kernel
def find_extrema(
    indices: In[u32], terms: In, lows: InOut, highs: InOut, visits: InOut[u32]
) -> None:
    i = vyre.invocation_id()
    vyre.atomic_min(lows, indices[i], terms[i])
    vyre.atomic_max(highs, indices[i], terms[i])
    visits[i] += 1


def round_fraction(total, dtype):
    """Return the `dtype` nearest to the rational `total`, by comparing its neighbors."""
    info = np.finfo(dtype)
    if abs(total) >= Fraction(2) ** info.maxexp - Fraction(2) ** (info.maxexp - info.nmant - 2):
        return dtype(math.inf if total > 0 else -math.inf)
    guess = dtype(min(max(float(total), float(info.min)), float(info.max)))
    neighbors = guess, np.nextafter(guess, info.min), np.nextafter(guess, info.max)
    return min(
        neighbors, key=lambda x: (abs(Fraction(float(x)) - total), x.view(f"u{x.itemsize}") & 1)
    )


def sum_rationally(indices, terms, cells):
    totals = {index: Fraction(float(cells[index])) for index in set(indices.tolist())}
    for index, term in zip(indices.tolist(), terms.tolist(), strict=True):
        totals[index] += Fraction(term)
    expected = cells.copy()
    for index, total in totals.items():
        expected[index] = round_fraction(total, cells.dtype.type)
    return expected


def draw_finite_floats(rng, dtype, count):
    """Return `count` floats of `dtype` whose exponents are uniform over the whole range."""
    values = np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)
    return np.where(np.isfinite(values), values, dtype(1))


def draw_cancelling_terms(rng, dtype, cell_count):
    """Return indices and terms, of which all but about two for each cell cancel."""
    pairs = draw_finite_floats(rng, dtype, 1000)
    pair_indices = rng.integers(cell_count, size=1000)
    rest = draw_finite_floats(rng, dtype, 2 * cell_count)
    indices = np.concatenate([pair_indices, pair_indices, rng.integers(cell_count, size=len(rest))])
    order = rng.permutation(len(indices))
    return indices[order].astype(np.uint32), np.concatenate([pairs, -pairs, rest])[order]


def assert_same_bits(actual, expected):
    bits = f"u{expected.itemsize}"
    np.testing.assert_array_equal(np.asarray(actual).view(bits), expected.view(bits))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_equal_rational_sums_under_cancellation(backend, dtype):
    rng = np.random.default_rng(0)
    for cell_count in (1, 3, 300):
        indices, terms = draw_cancelling_terms(rng, dtype, cell_count)
        cells = np.where(
            rng.random(cell_count) < 0.5, draw_finite_floats(rng, dtype, cell_count), 0
        )
        expected = sum_rationally(indices, terms, cells)
        add_terms[len(terms)](indices, terms, cells, backend=backend)
        assert_same_bits(cells, expected)


def test_sparse_dense_and_replicated_launches_leave_scratch_zero(backend):
    rng = np.random.default_rng(0)
    for cell_count in (20_000, 2000, 5, 1, 20_000):
        indices = rng.integers(cell_count, size=5000, dtype=np.uint32)
        terms = rng.standard_normal(len(indices), np.float32)
        cells = np.ones(cell_count, np.float32)
        expected = sum_rationally(indices, terms, cells)
        add_terms[len(terms)](indices, terms, cells, backend=backend)
        assert_same_bits(cells, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_limbs_carry_at_every_exponent(backend, dtype):
    """Each cell gets enough terms of one sign and a full significand to overflow a limb."""
    info = np.finfo(dtype)
    exponents = np.concatenate([np.arange(-24, 25), [info.minexp, info.maxexp - 12]])
    values = np.ldexp((1 - info.epsneg) * (-1) ** (exponents % 2), exponents).astype(dtype)
    indices = np.repeat(np.arange(len(values), dtype=np.uint32), 3000)
    cells = np.zeros(40_000, dtype)  # too many for replicas
    add_terms[len(indices)](indices, values[indices], cells, backend=backend)
    assert_same_bits(cells[: len(values)], values * dtype(3000))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_and_ties(backend, dtype):
    info = np.finfo(dtype)
    inf, nan, tiny, half_ulp = np.inf, np.nan, info.smallest_subnormal, info.eps / 2
    top_half_ulp = np.ldexp(half_ulp, info.maxexp - 1)
    cases = [  # the initial value, the terms, and the result
        (-0.0, [-0.0, -0.0], -0.0),
        (-0.0, [0.0], 0.0),
        (0.0, [-0.0], 0.0),
        (-0.0, [-1, 1], 0.0),
        (-1, [1, -0.0], 0.0),
        (-nan, [], -nan),
        (-nan, [0.0], nan),
        (1, [-nan], nan),
        (inf, [-inf], nan),
        (1, [-inf, info.max, info.max], -inf),
        (inf, [1], inf),
        (info.max, [info.max, -info.max], info.max),
        (info.max, [top_half_ulp], inf),
        (-info.max, [-top_half_ulp, tiny], -info.max),
        (1, [half_ulp], 1),
        (1, [half_ulp, tiny], 1 + info.eps),
        (-1, [-info.eps, -half_ulp], -1 - 2 * info.eps),
        (-1, [-info.eps, -half_ulp, tiny], -1 - info.eps),
        *((0.0, [-(2.0**k)] * 2, -(2.0 ** (k + 1))) for k in range(-30, 30)),
        (info.smallest_normal, [-tiny], info.smallest_normal - tiny),
        (info.max, [-tiny, -info.max], -tiny),
    ]
    cells, expected = (np.array([case[column] for case in cases], dtype) for column in (0, 2))
    indices = np.array([k for k, case in enumerate(cases) for _ in case[1]], np.uint32)
    terms = np.array([term for case in cases for term in case[1]], dtype)
    add_terms[len(terms)](indices, terms, cells, backend=backend)
    assert_same_bits(cells, expected)


@pytest.mark.parametrize("dtype", [np.uint64, np.int64])
def test_64_bit_sums_wrap(backend, dtype):
    rng = np.random.default_rng(1)
    terms = np.frombuffer(rng.bytes(8 * 5000), dtype) >> rng.integers(64, size=5000).astype(dtype)
    indices = rng.integers(7, size=5000, dtype=np.uint32)
    cells = terms[:9].copy()
    expected = cells.copy()
    np.add.at(expected, indices, terms)
    add_terms[5000](indices, terms, cells, backend=backend)
    assert_same_bits(cells, expected)


@pytest.mark.sample(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint64, np.int64])
def test_extrema_match_numpy_and_other_outputs_are_written_once(backend, dtype):
    rng = np.random.default_rng(2)
    terms = np.frombuffer(rng.bytes(8 * 600), dtype)[:600].copy()
    terms.view(np.uint32).reshape(600, -1)[:300, 1:] = 0xBFF00000  # only the low words differ
    indices = np.sort(rng.integers(150, size=600, dtype=np.uint32))
    lows, highs = terms[::4].copy(), terms[::4].copy()
    expected = [lows.copy(), highs.copy()]
    with np.errstate(invalid="ignore"):
        for ufunc, array in zip((np.minimum, np.maximum), expected, strict=True):
            ufunc.at(array, indices, terms)
    visits = np.zeros(600, np.uint32)
    find_extrema[600](indices, terms, lows, highs, visits, backend=backend)
    np.testing.assert_array_equal([lows, highs], expected)
    assert (visits == 1).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extrema_order_zeros_and_propagate_nan(backend, dtype):
    lows = np.array([0.0, -0.0, 1, -np.nan, -np.nan], dtype)
    highs = lows.copy()
    terms = np.array([-0.0, 0.0, -np.nan, 1], dtype)
    indices, visits = np.arange(4, dtype=np.uint32), np.zeros(4, np.uint32)
    find_extrema[4](indices, terms, lows, highs, visits, backend=backend)
    assert_same_bits(lows, np.array([-0.0, -0.0, np.nan, np.nan, -np.nan], dtype))
    assert_same_bits(highs, np.array([0.0, 0.0, np.nan, np.nan, -np.nan], dtype))


def test_vectors_and_tensors_accumulate_by_component(backend):
    @vyre.kernel(bounds="zero")
    def deposit(terms: In[vyre.vec3], force: InOut[vyre.vec3], grid: InOut[f64, 2]) -> None:
        i = vyre.invocation_id()
        vyre.atomic_add(force, i % 2, terms[i])
        vyre.atomic_add(grid, (i % 2, i % 4), 0.5)

    terms = np.repeat(np.float32([[1e30, 1, 2], [1, -1e30, 3], [-1e30, 1e30, 4]]), 2, axis=0)
    force, grid = np.ones((2, 3), np.float32), np.zeros((2, 3))
    deposit[6](terms, force, grid, backend=backend)
    assert force.tolist() == [[2, 2, 10]] * 2
    assert grid.tolist() == [[1, 0, 0.5], [0, 1, 0]]


@pytest.mark.usefixtures("default_device")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_terms_outside_the_window_rerun_the_kernel_once_in_effect(dtype, monkeypatch):
    @vyre.kernel
    def add_and_count(indices: In[u32], terms: In, cells: InOut, visits: InOut[u32]) -> None:
        i = vyre.invocation_id()
        vyre.atomic_add(cells, indices[i], terms[i])
        visits[i] += 1

    monkeypatch.setattr(accumulating_launch, "_MAX_FULL_RANGE_BYTES", 0)
    rng = np.random.default_rng(3)
    indices, wide_terms = draw_cancelling_terms(rng, dtype, 200)
    ordinary_terms = rng.standard_normal(len(indices)).astype(dtype)
    expected = np.zeros(200, dtype)
    cells, visits = vyre.to_device(expected), vyre.to_device(np.zeros_like(indices))
    for terms in (ordinary_terms, wide_terms, ordinary_terms):
        add_and_count[len(terms)](vyre.to_device(indices), vyre.to_device(terms), cells, visits)
        expected = sum_rationally(indices, terms, expected)
        assert_same_bits(cells.numpy(), expected)
    assert (visits.numpy() == 3).all()


@pytest.mark.usefixtures("default_device")
def test_scratch_for_a_million_f64_cells_is_under_64_mib():
    context = get_context()
    rng = np.random.default_rng(4)
    indices = rng.permutation(1 << 20)[:50_000].astype(np.uint32)
    terms = rng.standard_normal(len(indices)) * 10.0 ** rng.integers(-9, 9, len(indices))
    arrays = [vyre.to_device(array) for array in (indices, terms, np.zeros(1 << 20))]
    with context.lock:
        context.scratch.release_blocks()
        context.allocator.trim_idle_buffers()
        initial_bytes = context.allocator.reserved_bytes
        add_terms[len(terms)](*arrays)
        assert 0 < context.allocator.reserved_bytes - initial_bytes < 64 << 20
    assert_same_bits(arrays[2].numpy()[indices], terms)


@pytest.mark.usefixtures("default_device")
def test_plans_round_once_for_each_launch_when_replayed():
    @plan
    def add_twice(indices: Array, terms: Array) -> Array:
        cells = zeros(f32, 2)
        for _ in range(2):
            add_terms[terms.length](indices, terms, cells)
        return cells

    indices = vyre.to_device(np.uint32([0, 0, 0, 1]))
    for k in range(8):
        terms = vyre.to_device(np.float32([1e20, k, -1e20, 0.5]))
        assert add_twice(indices, terms).numpy().tolist() == [2 * k, 1]


@pytest.mark.usefixtures("default_device")
def test_a_trap_invalidates_the_cells_and_leaves_no_terms_behind():
    terms = vyre.to_device(np.float32([1, 2]))
    invalid, valid = (vyre.to_device(np.zeros(2, np.float32)) for _ in range(2))
    add_terms[2](vyre.to_device(np.uint32([0, 9])), terms, invalid)
    add_terms[2](vyre.to_device(np.uint32([1, 1])), terms, valid)
    for _ in range(2):
        with pytest.raises(TrapError, match="index 9 is out of range"):
            invalid.numpy()
    assert valid.numpy().tolist() == [0, 3]


@pytest.mark.usefixtures("default_device")
def test_an_interrupt_before_finishing_invalidates_the_cells(monkeypatch):
    indices, terms = vyre.to_device(np.uint32([0, 1])), vyre.to_device(np.float32([1, 2]))
    invalid, valid = (vyre.to_device(np.zeros(2, np.float32)) for _ in range(2))
    add_terms[2](indices, terms, valid)
    device = get_context().device
    enqueue_launch = device.enqueue_launch

    def enqueue_and_interrupt(*arguments):
        enqueue_launch(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(device, "enqueue_launch", enqueue_and_interrupt)
        with pytest.raises(KeyboardInterrupt):
            add_terms[2](indices, terms, invalid)
    add_terms[2](indices, terms, valid)
    assert valid.numpy().tolist() == [2, 4]
    with pytest.raises(InterruptedLaunchError):
        invalid.numpy()


def test_borrowed_cells_may_be_misaligned_and_are_not_kept_alive():
    memory = np.zeros(8 * 3 + 2, np.uint8)
    cells = memory[1:-1].view(np.float64)
    indices, terms = np.uint32([0, 2, 2]), np.float64([1, 2, 3])
    for _ in range(3):
        add_terms[3](indices, terms, cells, backend="cpu")
    assert cells.tolist() == [3, 0, 15]
    assert memory[0] == memory[-1] == 0
    reference = weakref.ref(memory)
    del memory, cells
    gc.collect()
    assert reference() is None


def test_run_accumulates_and_wgsl_export_refuses(backend):
    b = Builder(workgroup_size=64)
    b.read_write("total", F32, binding=1).accumulate("add", 0, b.invocation_id().cast(F32))
    program = b.build()
    assert program.vyre == 2
    for candidate in (program, vyre.optimize(program)):
        for length, expected in ((1, [8128]), (0, [])):
            results = vyre.run(candidate, sizes={"total": length}, workgroups=2, backend=backend)
            assert results["total"].tolist() == expected
    with pytest.raises(LimitError, match="one shader and its manifest cannot describe"):
        vyre.to_wgsl(program)


def test_wgpu_refuses_a_64_bit_extremum_that_depends_on_the_order_of_atomics():
    @vyre.kernel
    def claim_cells(counter: InOut[i32], cells: InOut[f64]) -> None:
        vyre.atomic_max(cells, vyre.atomic_add(counter, 0, 1), vyre.invocation_id())

    with pytest.raises(LimitError, match="in two passes"):
        claim_cells[4](np.zeros(1, np.int32), np.zeros(4), backend="wgpu")


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cell_count", [1, 1024, 1 << 20])
def test_millions_of_contending_terms_give_the_bits_of_the_cpu(dtype, cell_count):
    rng = np.random.default_rng(8)
    indices = rng.integers(cell_count, size=1 << 21, dtype=np.uint32)
    terms = rng.standard_normal(len(indices)).astype(dtype) + 2
    terms[:1000] = draw_finite_floats(rng, dtype, 1000)
    indices[1000:2000], terms[1000:2000] = indices[:1000], -terms[:1000]
    results = {name: np.ones(cell_count, dtype) for name in ("cpu", "cuda")}
    for name, cells in results.items():
        add_terms[len(terms)](indices, terms, cells, backend=name)
    assert_same_bits(results["cuda"], results["cpu"])
    assert_same_bits(sum_with_fsum(terms, "cuda"), sum_with_fsum(terms, "cpu"))


def sum_with_fsum(terms, backend=None):
    return np.array([reduce.fsum(terms, backend=backend)])


@pytest.mark.sample(3)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fsum_equals_the_rational_sum(backend, dtype):
    rng = np.random.default_rng(5)
    largest = np.finfo(dtype).max
    for terms in (
        draw_cancelling_terms(rng, dtype, 1)[1],
        rng.standard_normal(20_001).astype(dtype),
        np.exp(8 * rng.standard_normal(3002)).astype(dtype),
        np.repeat(np.array([1, 2.0**120, 2.0**-120, -(2.0**120), 3], dtype), [33_000, 1, 1, 1, 5]),
        np.repeat(np.array([largest, -largest, 1], dtype), [3000, 3000, 3]),
        np.array([largest, largest, -largest, largest], dtype),
        np.array([-0.0], dtype),
    ):
        expected = sum_rationally(np.zeros(len(terms), int), terms, np.zeros(1, dtype))
        assert_same_bits(sum_with_fsum(terms, backend), expected)
    for terms, total in (([], 0), ([1, -np.inf], -np.inf), ([np.inf, 1, -np.inf], np.nan)):
        assert_same_bits(sum_with_fsum(np.array(terms, dtype), backend), np.array([total], dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_ops_round_once_across_chunks(limit_bindings, dtype):
    limit_bindings(1 << 19)
    largest = np.finfo(dtype).max
    indices, terms = draw_cancelling_terms(np.random.default_rng(6), dtype, 600)
    cells = np.zeros(604, dtype)
    cells[600:] = -largest, largest, -0.0, 1
    extra_indices = np.uint32([600, 600, *[601] * 9, 602, 602])
    extra_terms = np.array([largest, largest, *[-largest] * 9, 1, -1], dtype)
    indices, terms = np.append(indices, extra_indices), np.append(terms, extra_terms)
    positions = np.random.default_rng(7).choice(200_000, len(terms), replace=False)
    spread_indices, spread_terms = np.full(200_000, 603, np.uint32), np.zeros(200_000, dtype)
    spread_indices[positions], spread_terms[positions] = indices, terms
    expected = sum_rationally(indices, terms, cells)
    assert_same_bits(data_movement.scatter_add(cells, spread_indices, spread_terms), expected)
    assert_same_bits(data_movement.scatter_add(cells, indices, terms), expected)
    spread_terms[spread_indices >= 600] = 0
    terms = spread_terms[positions]
    expected = sum_rationally(np.zeros(len(terms), int), terms, np.zeros(1, dtype))
    assert_same_bits(sum_with_fsum(spread_terms), expected)


def read_cell(cells: InOut[f32]) -> None:
    vyre.atomic_add(cells, 0, cells[1])


def mix_operators(cells: InOut[f32]) -> None:
    vyre.atomic_add(cells, 0, 1)
    vyre.atomic_max(cells, 1, 1)


def add_to_shared(cells: InOut[f32]) -> None:
    vyre.atomic_add(vyre.shared(f32, 4), 0, cells[0])


def use_result(cells: InOut[f32]) -> None:
    vyre.atomic_add(cells, 0, vyre.atomic_add(cells, 1, 1))


def exchange_float(cells: InOut[f32]) -> None:
    vyre.atomic_exchange(cells, 0, 1)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (read_cell, "'cells' is accumulated by add, and also accessed in another way"),
        (mix_operators, "'cells' is accumulated by add, and also by max"),
        (add_to_shared, "atomic_add on f32 does not work on the shared array"),
        (use_result, "None"),
        (exchange_float, "atomic_exchange does not work on f32"),
    ],
)
def test_misuse_is_reported_with_its_source_line(function, message):
    with pytest.raises(VyreError, match=message) as error:
        vyre.kernel(function, workgroup_size=4)[4](np.zeros(2, np.float32), backend="cpu")
    assert "test_accumulation.py" in str(error.value)

"""What shares a kernel, what compiles one, and what takes memory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import vyre
import vyre.array_api as xp
from vyre.array.layout import compose_layouts, create_dense_layout
from vyre.backends.registry import get_context
from vyre.fusion.emitter import build_loop_program

MATRIX = np.random.default_rng(0).standard_normal((6, 40), np.float32)


def normalize_layer(xp, x):
    deviations = x - xp.mean(x, axis=-1, keepdims=True)
    return (
        deviations / xp.sqrt(xp.mean(deviations * deviations, axis=-1, keepdims=True) + 1e-5) * x[0]
    )


def smooth_interior(xp, x):
    return (x * 2)[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]


def update_and_measure(xp, x):
    x -= 0.5 * x
    return xp.sum(x * x, axis=1)


def count_launches(function, *arguments):
    with vyre.profile() as profile:
        function(*arguments)
    return sum(row.launch_count for row in profile.rows)


@pytest.mark.parametrize(
    "function",
    [
        normalize_layer,
        smooth_interior,
        update_and_measure,
        lambda xp, x: xp.sum(x * x + 1, axis=0) / 3,
        lambda xp, x: (x * x + x / 2, x * x - 1),
        lambda xp, x: xp.argmax(xp.abs(x.T), axis=1),
    ],
)
def test_expression_is_one_kernel(default_device, function):
    jitted = vyre.jit(lambda x: function(xp, x))
    expected = function(np, MATRIX.copy())
    np.testing.assert_allclose(np.asarray(jitted(xp.asarray(MATRIX))), expected, atol=1e-5)
    assert count_launches(jitted, xp.asarray(MATRIX)) == 1


def test_update_from_shifted_views_reads_only_old_values(default_device):
    def diffuse(u):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])

    values = np.arange(5000, dtype=np.float32) ** 2
    u = xp.asarray(values)
    vyre.jit(diffuse)(u)
    diffuse(values)
    assert u.numpy().tolist() == values.tolist()


def test_loop_of_more_arrays_than_a_kernel_can_bind_is_split(default_device):
    arrays = [xp.full(9, index) for index in range(30)]
    assert vyre.jit(lambda arrays: sum(arrays))(arrays).numpy().tolist() == [435] * 9


def test_new_shape_stride_or_scalar_compiles_no_kernel(default_device):
    base = xp.asarray(np.arange(24_000, dtype=np.float32))
    jitted = vyre.jit(lambda x, scale: xp.max(x * scale, axis=-1))

    def compute(x, scale):
        np.testing.assert_array_equal(jitted(x, scale), (x.numpy() * np.float32(scale)).max(-1))
        np.testing.assert_array_equal(x + scale, x.numpy() + np.float32(scale))

    compute(base[:50], 2.0)
    program_count = build_loop_program.cache_info().misses
    kernel_count = len(get_context().kernels)
    compute(base[3:1000:7], 0.1)
    compute(xp.reshape(base, (240, 100)).T, -1.5)
    compute(xp.reshape(base, (2, 3, 40, 100))[:, ::-1, 5:], 3.0)
    assert build_loop_program.cache_info().misses == program_count
    assert len(get_context().kernels) == kernel_count


def test_temporaries_share_memory(default_device, monkeypatch):
    def smooth_repeatedly(x):
        for _ in range(12):
            x = x + x[::-1]
        return x

    jitted = vyre.jit(smooth_repeatedly)
    x = xp.ones(1000, dtype=xp.int32)
    context = get_context()
    allocate = context.allocate
    sizes = []
    monkeypatch.setattr(
        context, "allocate", lambda size, name: sizes.append(size) or allocate(size, name)
    )
    assert jitted(x).numpy().tolist() == [4096] * 1000
    assert sizes == [4000] * 3


def test_arrays_beyond_the_binding_limit_are_split(default_device, limit_bindings):
    limit_bindings(1 << 14)
    values = np.arange(300 * 70, dtype=np.int32).reshape(300, 70)
    differences, sums = vyre.jit(lambda x: (x[1:] - x[:-1, ::-1], xp.sum(x, axis=1)))(
        xp.asarray(values)
    )
    np.testing.assert_array_equal(differences, values[1:] - values[:-1, ::-1])
    np.testing.assert_array_equal(sums, values.sum(axis=1))


def list_indices(layout):
    return [
        layout.offset + int(np.dot(index, layout.strides)) for index in np.ndindex(layout.shape)
    ]


@st.composite
def draw_view(draw, shape):
    layout = create_dense_layout(shape).select_axes(draw(st.permutations(range(len(shape)))))
    for axis, length in enumerate(layout.shape):
        layout = layout.slice_axis(
            axis, range(length)[draw(st.just(slice(None)) | st.slices(length))]
        )
    return layout


@given(st.data())
def test_composed_layout_addresses_the_same_elements(data):
    source = data.draw(draw_view((4, 6, 2)))
    divisor = data.draw(st.sampled_from([n for n in range(1, 9) if source.size % n == 0]))
    view = data.draw(draw_view((source.size // divisor, divisor)))
    if composed := compose_layouts(view, source):
        assert list_indices(composed) == [list_indices(source)[k] for k in list_indices(view)]
    assert compose_layouts(create_dense_layout(source.shape), source) == source

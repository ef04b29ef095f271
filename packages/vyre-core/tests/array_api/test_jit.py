"""`@vyre.jit`: what it traces, when it traces again, and what it refuses."""

import pickle
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import vyre
import vyre.array_api as xp
from vyre_spec import ArgumentError

SCALE = 2


@vyre.jit
def scale_values(x):
    return x * SCALE


@vyre.kernel
def add_rows(matrix: vyre.In[vyre.i64, 2], bias: vyre.i64, out: vyre.InOut[vyre.i64]) -> None:
    i = vyre.invocation_id()
    out[i] += sum(matrix[i]) + bias


@vyre.elementwise
def triple(x):
    return 3 * x


@pytest.fixture
def on_cpu(set_default_device):
    set_default_device("cpu")


def to_list(x):
    return x.numpy().tolist()


def test_function_is_traced_once_for_each_signature(on_cpu, capsys):
    @vyre.jit
    def increment(x):
        print(x.shape, x.dtype)
        return x + 1

    for values in ([1, 2], [3, 4], [5, 6], [1.5, 2.5]):
        assert to_list(increment(xp.asarray(values))) == [value + 1 for value in values]
    assert capsys.readouterr().out.splitlines() == ["(2,) int64", "(2,) float64"]


def test_alternating_signatures_are_not_traced_again(on_cpu, capsys):
    @vyre.jit
    def increment(x):
        print(len(x))
        return x + 1

    for length in (2, 3, 2, 3, 2):
        assert to_list(increment(xp.arange(length))) == list(range(1, length + 1))
    assert capsys.readouterr().out.split() == ["2", "3"]


def test_counters_that_the_function_does_not_read_count_its_traces(on_cpu):
    count = 0
    counts = {"traces": 0}
    record = SimpleNamespace(count=0)
    shapes = []

    @vyre.jit
    def increment(x):
        nonlocal count
        count += 1
        counts["traces"] += 1
        record.count += 1
        shapes.append(x.shape)
        return x + 1

    for length in (2, 3, 2, 3, 2):
        assert to_list(increment(xp.arange(length))) == list(range(1, length + 1))
    assert (count, counts["traces"], record.count, shapes) == (2, 2, 2, [(2,), (3,)])


def test_kernels_elementwise_functions_and_ops_are_traced(default_device):
    def compute(matrix):
        out = xp.ones(6, dtype=xp.int64)
        add_rows[3](matrix.T + 1, xp.max(matrix), out[::2])
        return vyre.ops.sort.sort(triple(out)), vyre.ops.reduce.sum(out[1:])

    jitted = vyre.jit(compute)
    for start in range(6):  # enough calls to replay them as one command
        matrix = xp.reshape(xp.arange(start, start + 6), (2, 3))
        assert list(map(to_list, jitted(matrix))) == list(map(to_list, compute(matrix)))


def test_trap_in_a_traced_kernel_is_raised(default_device):
    @vyre.jit
    def overrun(matrix):
        out = xp.zeros(1, dtype=xp.int64)
        add_rows[2](matrix, 0, out)
        return out + 1

    with pytest.raises(vyre.TrapError, match="out"):
        overrun(xp.ones((2, 2), dtype=xp.int64)).numpy()


def test_index_out_of_range_is_raised_at_each_call(on_cpu):
    lookup = vyre.jit(lambda x, indices: x[indices + 1] * 2)
    assert to_list(lookup(xp.arange(3), xp.asarray([1, -2]))) == [4, 4]
    with pytest.raises(IndexError, match=r"index 3 .* length 3"):
        lookup(xp.arange(3), xp.asarray([2, 0]))


def test_arguments_and_results_may_be_nested(on_cpu):
    @dataclass(frozen=True)
    class Layer:
        weight: vyre.DeviceArray
        power: int

    @vyre.jit
    def apply_layers(x, *, layers):
        return {name: [layer.weight * x**layer.power, name] for name, layer in layers.items()}

    for weight in (5, 7):
        result = apply_layers(xp.arange(3), layers={"first": Layer(xp.asarray(weight), 2)})
        assert (to_list(result["first"][0]), result["first"][1]) == (
            [0, weight, 4 * weight],
            "first",
        )


def test_host_arrays_give_host_results_and_are_not_written(on_cpu):
    np.testing.assert_array_equal(scale_values(np.int32([1, 2])), np.int32([2, 4]), strict=True)
    with pytest.raises(ArgumentError, match="writes a host array"):
        vyre.jit(lambda x: x.__iadd__(1))(np.zeros(2))


def test_results_are_new_arrays_or_views_as_without_it(on_cpu):
    jitted = vyre.jit(lambda x: (x[1:], xp.asarray([1, 2]), xp.zeros(1, dtype=xp.int64)))
    x = xp.arange(3)
    for result in jitted(x):
        result += 10
    assert list(map(to_list, jitted(x))) == [[11, 12], [1, 2], [0]]


def test_writes_see_arguments_that_share_memory(default_device):
    @vyre.jit
    def shift_and_sum(out, source):
        out[...] = source[::-1]
        return xp.sum(source * xp.arange(4))

    x = xp.arange(4)
    assert int(shift_and_sum(xp.arange(4), x)) == 14
    assert int(shift_and_sum(x, x)) == 4
    assert to_list(x) == [3, 2, 1, 0]


def test_changed_captures_are_seen(on_cpu, monkeypatch):
    class Model:
        offset = 0

        def __init__(self):
            self.options = {"gain": [1]}

        @vyre.jit
        def predict(self, x):
            captured = settings.shift + library.shift + int(table[0]) + weights
            return scale_values(x) * self.options["gain"][0] + self.offset + captured

    settings = SimpleNamespace(shift=0)
    library = ModuleType("library")
    library.shift = 0
    table = np.zeros(1)
    weights = xp.zeros(1, dtype=xp.int64)
    model = Model()
    x = xp.asarray([1])
    changes = [
        (lambda: None, 2),
        (lambda: monkeypatch.setitem(globals(), "SCALE", 3), 3),
        (lambda: model.options["gain"].__setitem__(0, 2), 6),
        (lambda: setattr(Model, "offset", 1), 7),
        (lambda: setattr(settings, "shift", 1), 8),
        (lambda: setattr(library, "shift", 1), 9),
        (lambda: table.fill(1), 10),
        (lambda: weights.__iadd__(1), 11),
    ]
    for apply_change, expected in changes:
        apply_change()
        assert to_list(model.predict(x)) == [expected]
    weights = xp.asarray([5])
    assert to_list(model.predict(x)) == [15]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if xp.sum(x) > 0 else -x, "Python control flow"),
        (lambda x: [x for _ in range(x[0])], "Python control flow"),
        (lambda x: np.asarray(x), "values of .* are unknown"),
        (lambda x: x[x > 0], "compute a shape from values"),
        (lambda x: vyre.ops.data_movement.compact(x, x), "depend on values"),
        (lambda x: vyre.random.default_rng(0).random(3), "advance a generator"),
        (lambda x: add_rows[1](x[None], 0, np.zeros(1, np.int64)), "cannot write the host array"),
    ],
)
def test_what_a_trace_cannot_record_is_an_error(on_cpu, function, message):
    with pytest.raises(ArgumentError, match=message):
        vyre.jit(function)(xp.arange(3))
    assert int(xp.sum(xp.arange(3))) == 3


def test_captured_array_cannot_be_read_and_traced_array_cannot_escape(on_cpu):
    threshold = xp.asarray(1)
    with pytest.raises(ArgumentError, match="cannot read a device array"):
        vyre.jit(lambda x: x * int(threshold))(xp.arange(3))
    kept = []
    vyre.jit(lambda x: kept.append(x + 1))(xp.arange(3))
    with pytest.raises(ArgumentError, match="kept from the trace"):
        kept[0] + 1


def test_function_pickles(on_cpu):
    assert to_list(pickle.loads(pickle.dumps(vyre.jit(abs)))(xp.asarray([-1]))) == [1]

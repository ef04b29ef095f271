"""Functions that must not give another result under `@vyre.jit` than without it."""

import argparse
import array
import os
import random
import sys
import threading
import weakref
from collections import UserDict, UserList
from contextvars import ContextVar
from dataclasses import dataclass
from operator import setitem
from types import ModuleType, SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

import vyre
import vyre.array_api as xp
from vyre_spec import ArgumentError


@dataclass
class Layer:
    weights: vyre.DeviceArray

    def __post_init__(self):
        self.doubled = 2 * self.weights
        self.bias = 0


def to_list(x):
    return x.numpy().tolist()


@pytest.mark.parametrize("length", [4100, 40_000])
def test_long_row_of_constants_is_reduced_whole(default_device, length):
    sum_ones = vyre.jit(lambda x: xp.sum(xp.ones_like(x), axis=1))
    assert to_list(sum_ones(xp.zeros((3, length), dtype=xp.int64))) == [length] * 3


@pytest.mark.parametrize(
    ("create_state", "change_state"),
    [
        (lambda x: {"x": x}, lambda state: setitem(state, "x", state["x"] + 1)),
        (lambda x: ([x, x + 1],), lambda state: state[0].reverse()),
        (lambda x: [x], lambda state: state.append(1)),
        (Layer, lambda state: setattr(state, "weights", state.weights + 1)),
    ],
)
def test_change_to_a_container_argument_is_refused(create_state, change_state):
    with pytest.raises(ArgumentError, match="changes the items of a"):
        vyre.jit(change_state)(create_state(xp.arange(3)))


def test_array_in_a_container_argument_is_updated_in_place():
    @vyre.jit
    def increment_weights(layer):
        layer.weights += 1

    layer = Layer(xp.arange(3))
    increment_weights(layer)
    increment_weights(layer)
    assert to_list(layer.weights) == [2, 3, 4]


def test_dataclass_attributes_that_are_not_fields_are_arguments_and_results():
    apply_layer = vyre.jit(lambda layer: layer.doubled + layer.bias)
    assert to_list(apply_layer(Layer(xp.arange(2)))) == [0, 2]
    layer = vyre.jit(lambda x: Layer(x + 5))(xp.arange(2))
    assert to_list(apply_layer(layer)) == [10, 12]
    layer.bias = 1
    assert to_list(apply_layer(layer)) == [11, 13]


def test_values_that_a_container_method_captures_are_tracked():
    factor = 2

    class Point(NamedTuple):
        x: vyre.DeviceArray

        def scale_x(self):
            return self.x * factor

    scale_point = vyre.jit(lambda point: point.scale_x())
    assert to_list(scale_point(Point(xp.arange(2)))) == [0, 2]
    factor = 3
    assert to_list(scale_point(Point(xp.arange(2)))) == [0, 3]


def test_equal_dict_keys_of_different_types_have_different_traces():
    multiply_items = vyre.jit(lambda terms: sum(key * x for key, x in terms.items()))
    assert multiply_items({1: xp.arange(2)}).dtype == xp.int64
    assert multiply_items({1.0: xp.arange(2)}).dtype == xp.float64


def test_counter_and_swap_of_buffers_take_effect_at_every_call():
    state = SimpleNamespace(step=0, current=xp.arange(2), following=xp.arange(2))

    @vyre.jit
    def advance_state():
        state.step += 1
        state.following[...] = state.current + state.step
        state.current, state.following = state.following, state.current

    for _ in range(4):
        advance_state()
    assert state.step == 4
    assert to_list(state.current) == [10, 11]


@pytest.mark.parametrize(
    "create_draw",
    [
        lambda: np.random.default_rng(0).random,
        lambda: np.random.RandomState(0).random,
        lambda: random.Random(0).random,
        lambda: lambda: np.random.rand(),
        lambda: lambda: random.random(),
    ],
)
def test_host_generator_draws_at_every_call(create_draw):
    draw_number = create_draw()
    add_noise = vyre.jit(lambda x: x + draw_number())
    assert len({float(add_noise(xp.asarray(0.0))) for _ in range(3)}) == 3


def test_generator_that_advances_between_calls_causes_no_trace(capsys):
    model = SimpleNamespace(rng=np.random.default_rng(0), factor=2)
    scale_values = vyre.jit(lambda x: print("traced") or x * model.factor)
    for value in range(3):
        model.rng.random()
        assert int(scale_values(xp.asarray(value))) == 2 * value
    assert capsys.readouterr().out == "traced\n"


def test_module_that_the_function_imports_is_tracked(monkeypatch):
    monkeypatch.setitem(sys.modules, "jit_settings", settings := ModuleType("jit_settings"))

    @vyre.jit
    def scale_values(x):
        from jit_settings import factor

        return x * factor

    for factor in (2, 3):
        settings.factor = factor
        assert to_list(scale_values(xp.arange(2))) == [0, factor]


@pytest.mark.parametrize("create_settings", [argparse.Namespace, threading.local])
def test_attribute_of_a_library_object_is_tracked(create_settings):
    settings = create_settings()
    scale_values = vyre.jit(lambda x: x * settings.factor)
    for factor in (2, 3):
        settings.factor = factor
        assert to_list(scale_values(xp.arange(2))) == [0, factor]


@pytest.mark.parametrize("factors", [array.array("i", [0]), UserList([0])])
def test_item_of_a_library_sequence_is_tracked(factors):
    scale_values = vyre.jit(lambda x: x * factors[0])
    for factor in (2, 3):
        factors[0] = factor
        assert to_list(scale_values(xp.arange(2))) == [0, factor]


def test_context_variable_and_weak_reference_are_tracked():
    variable = ContextVar("factor")
    layer = Layer(xp.arange(2))
    reference = weakref.ref(layer)
    transform_values = vyre.jit(lambda x: x * variable.get() + reference().bias)
    for factor, bias in ((2, 0), (3, 0), (3, 1)):
        variable.set(factor)
        layer.bias = bias
        assert to_list(transform_values(xp.arange(2))) == [bias, factor + bias]


def test_captured_host_tensor_is_tracked():
    class Tensor:
        """Its class belongs to PyTorch, and its memory is reachable only through DLPack."""

        __module__ = "torch"

        def __dlpack__(self, **options):
            return contents.__dlpack__(**options)

        def __dlpack_device__(self):
            return contents.__dlpack_device__()

    contents = np.zeros(2, np.int64)
    tensor = Tensor()
    add_tensor = vyre.jit(lambda x: x + tensor)
    for value in (2, 3):
        contents[:] = value
        assert to_list(add_tensor(xp.arange(2))) == [value, value + 1]


def test_subscript_with_an_array_of_no_axes_is_a_copy():
    def select_and_increment(x, index):
        selected = x[index]
        x += 1
        return selected

    for function in (select_and_increment, vyre.jit(select_and_increment)):
        assert int(function(xp.arange(3), xp.asarray(1))) == 1


def test_environment_and_iterators_are_read_at_every_call(monkeypatch):
    steps = iter(range(10))
    add_variable = vyre.jit(lambda x: x + int(os.environ["SHIFT"]))
    add_step = vyre.jit(lambda x: x + next(steps))
    for shift in range(3):
        monkeypatch.setenv("SHIFT", str(shift))
        assert to_list(add_variable(xp.arange(1))) == to_list(add_step(xp.arange(1))) == [shift]


def test_host_array_in_a_result_is_not_shared_between_calls():
    create_pair = vyre.jit(lambda x: (x, np.zeros(1)))
    create_pair(xp.arange(1))[1][0] = 5
    assert create_pair(xp.arange(1))[1].tolist() == [0]


def test_mapping_that_cannot_be_listed_is_read_at_every_call():
    class Counts(UserDict):
        def __iter__(self):
            raise NotImplementedError

    counts = Counts()
    add_count = vyre.jit(lambda x: x + counts["first"])
    for count in range(2):
        counts["first"] = count
        assert to_list(add_count(xp.arange(1))) == [count]

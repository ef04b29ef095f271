"""A launch sees the current value of everything that its kernel reads from outside."""

import array
import collections
import itertools
import math
import types
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

import vyre

ZERO = np.zeros(1, np.uint32)


class Point(NamedTuple):
    x: float
    y: float


@dataclass
class Gain:
    value: float


class Settings:
    rate = 1.0

    @property
    def scalar(self):
        return np.float32(self.rate)

    @property
    def table(self):
        return np.float32([self.rate])

    @property
    def record(self):
        return Gain(self.rate)

    def __getitem__(self, _):
        return self.rate

    def __float__(self):
        return self.rate

    def __bool__(self):
        return self.rate > 1

    def __mul__(self, factor):
        return self.rate * factor

    def __neg__(self):
        return -self.rate

    def __gt__(self, other):
        return self.rate > other

    def __contains__(self, item):
        return item == self.rate


def assert_recompiles_on_mutation(function, mutate):
    """Assert that `function` returns 1, from one compilation, and then 9 after `mutate()`."""
    compiled = vyre.elementwise(function)
    assert compiled(ZERO, backend="reference").tolist() == [1]
    specializations = compiled._compiled.values()
    assert compiled(ZERO, backend="reference").tolist() == [1]
    assert compiled._compiled.values() == specializations
    mutate()
    assert compiled(ZERO, backend="reference").tolist() == [9]


@pytest.mark.parametrize(
    "container",
    [
        [1.0],
        {0: 1.0},
        bytearray([1]),
        array.array("f", [1]),
        collections.deque([1.0]),
        collections.ChainMap({0: 1.0}),
        memoryview(bytearray([1])),
    ],
    ids=lambda container: type(container).__name__,
)
def test_container_item_change_recompiles(container):
    assert_recompiles_on_mutation(lambda i: container[0], lambda: container.__setitem__(0, 9))


def test_list_mutation_recompiles_for_every_read_operation():
    def get_readers(values):
        return [
            lambda i: values[i],
            lambda i: sum(values),
            lambda i: max(value for value in values),
            lambda i: (values + values)[0],
            lambda i: math.fsum(values),
            lambda i: 9 if i + 9 in values else 1,
            lambda i: 9 if values == [9] or tuple(values) == (9,) else 1,
        ]

    for index in range(len(get_readers([]))):
        values = [1]
        assert_recompiles_on_mutation(
            get_readers(values)[index], lambda v=values: v.__setitem__(0, 9)
        )


def test_table_list_mutation_recompiles():
    rows = [[1.0] * 20]
    assert_recompiles_on_mutation(lambda i: rows[i, i], lambda: rows[0].__setitem__(0, 9.0))


@pytest.mark.parametrize("read_only_part", ["view", "base"])
def test_read_only_array_that_shares_writable_memory(read_only_part):
    base = np.float32([1])
    view = base[:]
    table, alias = (view, base) if read_only_part == "view" else (base, view)
    table.flags.writeable = False
    assert_recompiles_on_mutation(lambda i: table[i], lambda: alias.fill(9))


def test_array_over_bytes_is_not_compared():
    table = np.frombuffer(np.float32([1]).tobytes(), np.float32).reshape(1)
    function = vyre.elementwise(lambda i: table[i])
    assert function(ZERO).tolist() == [1]
    ((compiled,),) = function._compiled.values()
    assert len(compiled.translation.captures._log) == 1  # the name `table`


def test_default_argument_mutation_recompiles():
    values = np.float32([1])

    @vyre.function
    def look_up(index, table=values):
        return table[index]

    assert_recompiles_on_mutation(lambda i: look_up(i), lambda: values.fill(9))


def test_property_and_operator_changes_recompile():
    def get_readers(settings):
        return [
            lambda i: settings.scalar,
            lambda i: settings.table[i],
            lambda i: settings.record.value,
            lambda i: settings["rate"],
            lambda i: float(settings),
            lambda i: 9 if settings else 1,
            lambda i: settings * 1,
            lambda i: 0 - -settings,
            lambda i: 9 if settings > 1 else 1,
            lambda i: 9 if 9 in settings else 1,
        ]

    for index in range(len(get_readers(None))):
        settings = Settings()
        assert_recompiles_on_mutation(
            get_readers(settings)[index], lambda s=settings: setattr(s, "rate", 9.0)
        )


def test_rebinding_module_recompiles():
    config = types.ModuleType("config")
    config.GAIN = 1.0

    def rebind_module():
        nonlocal config
        config = types.ModuleType("config")
        config.GAIN = 9.0

    assert_recompiles_on_mutation(lambda i: config.GAIN, rebind_module)


def test_shadowing_builtin_recompiles():
    try:
        assert_recompiles_on_mutation(lambda i: abs(-1), lambda: globals().update(abs=lambda _: 9))
    finally:
        globals().pop("abs", None)


def test_replacement_at_same_address_recompiles():
    points = [Point(0.0, 0.0)]
    read_point = vyre.elementwise(lambda i: points[0].x)
    for step in range(4):
        assert read_point(ZERO, backend="reference").tolist() == [2 * step]
        for _ in range(2):
            points[0] = Point(points[0].x + 1.0, 0.0)


def test_zero_sign_or_type_change_recompiles():
    state = types.SimpleNamespace(value=0.0)
    read_value = vyre.elementwise(lambda i: state.value)
    for state.value in (0.0, -0.0, 0, False, np.float32(0)):
        (result,) = read_value(ZERO, backend="reference")
        assert np.signbit(result) == np.signbit(state.value)
        assert result.dtype.kind == np.asarray(state.value).dtype.kind


def test_temporary_immutable_result_is_compared_by_value():
    state = types.SimpleNamespace(ratio=Fraction(1, 2))
    assert_recompiles_on_mutation(
        lambda i: float(state.ratio * 2), lambda: setattr(state, "ratio", Fraction(9, 2))
    )


def test_nondeterministic_read_is_rejected():
    class Clock:
        ticks = itertools.count()
        now = property(lambda self: next(self.ticks))

    clock = Clock()
    with pytest.raises(vyre.KernelError, match="different each time"):
        vyre.elementwise(lambda i: clock.now)(ZERO)


def test_deleted_attribute_raises():
    state = types.SimpleNamespace(value=1)
    read_value = vyre.elementwise(lambda i: state.value)
    read_value(ZERO, backend="reference")
    del state.value
    with pytest.raises(vyre.KernelError, match="AttributeError"):
        read_value(ZERO, backend="reference")


def test_masked_table_is_rejected():
    table = np.ma.array(np.float32([1, 2]), mask=[True, False])
    with pytest.raises(vyre.KernelError, match="mask"):
        vyre.elementwise(lambda i: table[i])(ZERO)


def test_reassigned_default_recompiles():
    @vyre.function
    def get_gain(gain=1):
        return gain

    assert_recompiles_on_mutation(
        lambda i: get_gain(), lambda: setattr(get_gain, "__defaults__", (9,))
    )


def test_table_of_floats_and_a_large_integer_is_refused():
    table = [0.5] * 9 + [2**53 + 1]
    with pytest.raises(vyre.KernelError, match="9007199254740993"):
        vyre.elementwise(lambda i: table[i])(ZERO)

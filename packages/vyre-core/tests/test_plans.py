"""Plans: execution, validation and serialization, and tracing them from Python functions."""

import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest

import vyre
from vyre import plans
from vyre.ops.kit.mapping import copy_array
from vyre_spec import (
    U32,
    Buffer,
    Builder,
    OpRecord,
    Plan,
    PlanError,
    dump_plan,
    load_plan,
    validate_plan,
)
from vyre_spec.plans import (
    Allocate,
    Binding,
    Constants,
    Dispatch,
    Length,
    Named,
    Piece,
    Read,
    Repeat,
)


def build_halve_program():
    b = Builder("halve", workgroup_size=4)
    data, left, i = b.read_write("data", U32), b.read_write("left", U32), b.invocation_id()
    data[i] = data[i] >> 1
    left.atomic("add", 0, data[i].min(1))
    return b.build()


def build_fill_program():
    b = Builder("fill", workgroup_size=4)
    b.read_write("out", U32)[b.invocation_id()] = b.uniform("value", U32, 1)[0]
    return b.build()


def create_dispatch(program, count, piece=None, **bound):
    bindings = [
        Binding(parameter=p, buffer=b, piece=piece if p == "out" else None)
        for p, b in bound.items()
    ]
    return Dispatch(program=program, bindings=bindings, workgroups=[count.div_ceil(4)])


def create_plan(*steps, outputs=("data",)):
    data = Buffer(name="data", access="read_write", element=U32)
    return Plan(
        buffers=[data],
        programs=[build_halve_program(), build_fill_program()],
        steps=steps,
        outputs=outputs,
    )


DATA = Length(buffer="data")


def create_halving_loop(times):
    body = [
        Allocate(name="left", element=U32, length=1),
        create_dispatch("halve", DATA, data="data", left="left"),
        Read(name="nonzero", buffer="left"),
    ]
    none_left = Named(name="nonzero").min(1) * 0 + 1 - Named(name="nonzero")
    return Repeat(counter="trip", times=times, body=body, until=none_left)


def test_repeat_exits_on_until_condition(backend):
    result = vyre.run_plan(
        create_plan(create_halving_loop(4)), {"data": [1, 15, 2]}, backend=backend
    )
    assert result["data"].tolist() == [0, 0, 0]
    with pytest.raises(PlanError, match="did not finish in 3 iterations"):
        vyre.run_plan(create_plan(create_halving_loop(3)), {"data": [1, 15, 2]}, backend=backend)


def create_dynamically_sized_plan(chunk_length=256):
    count, piece = Named(name="count"), Named(name="piece")
    body = [
        Constants(name="value", values=[piece + 5]),
        create_dispatch(
            "fill", count, Piece(index=piece, length=chunk_length), out="out", value="value"
        ),
    ]
    return create_plan(
        Read(name="count", buffer="data", index=1),
        Allocate(name="out", element=U32, length=count),
        Repeat(counter="piece", times=4, body=body),
        outputs=["out"],
    )


def test_read_step_sizes_later_buffers_and_grids(backend):
    result = vyre.run_plan(
        create_dynamically_sized_plan(), {"data": vyre.to_device([0, 515], U32)}, backend=backend
    )
    assert result["out"].numpy().tolist() == [5] * 256 + [6] * 256 + [7] * 3
    assert (
        vyre.run_plan(create_dynamically_sized_plan(), {"data": [9]}, backend=backend)["out"].size
        == 0
    )
    with pytest.raises(PlanError, match="multiple of 256"):
        vyre.run_plan(create_dynamically_sized_plan(100), {"data": [0, 515]}, backend=backend)


@pytest.mark.parametrize(
    "create_example",
    [
        create_dynamically_sized_plan,
        lambda: create_plan(create_halving_loop(4)),
        pytest.param(
            lambda: vyre.ops.string.family.records[0].plan(b"")[0], marks=pytest.mark.long
        ),
    ],
    ids=["dynamic size", "loop", "op"],
)
def test_plan_serialization_round_trips(create_example):
    schema = json.loads((files("vyre_spec") / "schemas/plan.schema.json").read_bytes())
    plan = create_example()
    text = dump_plan(plan)
    assert load_plan(text) == plan
    jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize(
    ("step", "codes"),
    [
        (create_dispatch("halve", DATA, data="data", left="data"), ["aliasing", "aliasing"]),
        (create_dispatch("halve", DATA, data="data"), ["arity"]),
        (create_dispatch("halve", DATA, data="data", left="gone"), ["unknown-buffer"]),
        (create_dispatch("double", DATA), ["unknown-function"]),
        (Allocate(name="data", element=U32, length=1), ["shadowing"]),
        (Allocate(name="more", element=U32, length=Named(name="n")), ["unknown-variable"]),
    ],
)
def test_validate_plan_diagnostic_codes(step, codes):
    assert [diagnostic.code for diagnostic in validate_plan(create_plan(step))] == codes


def test_validator_rejects_exponential_size_expression():
    size = DATA
    for _ in range(50):
        size = size.min(size)
    step = Allocate(name="more", element=U32, length=size)
    assert [diagnostic.code for diagnostic in validate_plan(create_plan(step))] == ["too-large"]


def test_trap_takes_precedence_over_later_step_error(backend):
    b = Builder("trapping", workgroup_size=1)
    b.trap("first")
    failing_loop = Repeat(counter="k", times=1, body=[create_dispatch("trapping", DATA)], until=0)
    plan = create_plan(failing_loop).model_copy(update={"programs": (b.build(),)})
    with pytest.raises(vyre.TrapError, match="first"):
        vyre.run_plan(plan, {"data": [1]}, backend=backend)
    assert vyre.run_plan(create_plan(), {"data": [1]}, backend=backend)["data"].tolist() == [1]


@vyre.kernel
def halve_elements(data: vyre.InOut[vyre.u32], left: vyre.InOut[vyre.u32]):
    data[vyre.invocation_id()] //= 2
    vyre.atomic_add(left, 0, data[vyre.invocation_id()] > 9)


@plans.plan
def halve_to_single_digits(a, count: plans.Size):
    data = copy_array(a)
    for _ in plans.repeat(32):
        left = plans.zeros(vyre.u32, 1)
        halve_elements[data.length](data, left)
        plans.until(1 - plans.read(left))
    return plans.shorten(data, count)


def test_traced_plan_with_loop_and_truncation(backend):
    for count, expected in ((0, []), (1, [6]), (5, [6, 2])):
        assert (
            halve_to_single_digits(np.uint32([100, 40]), count, backend=backend).tolist()
            == expected
        )


def test_replay_uses_new_array_contents_and_scalars():
    for data, byte in [(b"abca", 1)] * 2 + [(b"wxyz", 1), (b"wxyz", 2), (b"wxy", 2)]:
        expected = [data[0], byte, *data[2:]]
        assert vyre.ops.buffer.memset(data, byte, 1, 1).tolist() == expected
        assert vyre.ops.buffer.memset(vyre.to_device(data), byte, 1, 1).numpy().tolist() == expected


def test_run_plan_zeroes_uninitialized_buffers():
    @plans.plan
    def return_uninitialized(a):
        return plans.empty(a.dtype, a.length)

    return_uninitialized(np.full(9, 7, np.uint32))
    return_uninitialized(np.full(9, 7, np.uint32))
    plan, inputs = OpRecord("careless", return_uninitialized, return_uninitialized).plan(
        np.full(9, 7, np.uint32)
    )
    assert not vyre.run_plan(plan, inputs)[plan.outputs[0]].any()


def test_replay_distinguishes_previously_aliased_arguments():
    subtract = vyre.ops.primitive.math.sub
    x, y = (vyre.to_device(np.full(77, value, np.uint32)) for value in (9, 2))
    assert [subtract(*pair).numpy()[0] for pair in ((x, x), (x, x), (x, y), (y, y))] == [0, 0, 7, 0]


def test_replay_resumes_at_first_read_step():
    a = np.arange(9, dtype=np.uint32)
    for divisor in (2, 2, 3, 1, 100):
        mask = a % divisor == 0
        assert vyre.ops.data_movement.compact(a, mask).tolist() == a[mask].tolist()


@pytest.mark.parametrize("backend", [None, "reference"])
def test_returned_argument_is_copied(backend):
    identity, argument = plans.plan(lambda a: a), vyre.to_device(np.uint32([4, 2]))
    for _ in range(3):  # and so also when it is replayed
        result = identity(argument, backend=backend)
        assert result.numpy().tolist() == [4, 2]
        assert result.allocation is not argument.allocation


def test_replay_returns_results_on_device_of_arguments():
    a = np.arange(33, dtype=np.uint32)
    for argument in [a, vyre.to_device(a)] * 3:
        result = vyre.ops.scan.prefix_sum(argument)
        assert (type(result), np.asarray(result).tolist()) == (type(argument), a.cumsum().tolist())


def test_replay_raises_traps():
    a = vyre.to_device(np.uint32([5, 6]))
    for _ in range(3):
        assert vyre.ops.data_movement.gather(a, vyre.to_device([1], U32)).numpy().tolist() == [6]
    with pytest.raises(vyre.TrapError):
        vyre.ops.data_movement.gather(a, vyre.to_device([2], U32)).numpy()


def test_plan_retraces_when_kernel_capture_changes():
    table = np.uint32([10, 20])

    @vyre.kernel
    def look_up(a: vyre.In[vyre.u32], out: vyre.Out[vyre.u32]) -> None:
        out[vyre.invocation_id()] = table[a[vyre.invocation_id()]]

    @plans.plan
    def gather_from_table(a):
        look_up[a.length](a, out := plans.empty(U32, a.length))
        return out

    indices = vyre.to_device([1, 0], U32)
    for last in (20, 20, 20, 7):
        table[1] = last
        assert gather_from_table(indices).numpy().tolist() == [last, 10]


def test_plan_function_without_module():
    def return_input(a):
        return a

    return_input.__module__ = None  # as `exec` leaves it in a namespace that has no name
    assert plans.plan(return_input)(np.uint32([4, 2])).tolist() == [4, 2]

import numpy as np
import pytest

from vyre_conform import reference
from vyre_conform.reference import BudgetError, RaceError
from vyre_spec import BYTES, F32, U32, VEC4U32, Builder, LimitError, TrapError
from vyre_spec.statements import Location


def run_kernel(emit_body, *, size=4, workgroups=1, element=U32, length=16, **options):
    b = Builder(workgroup_size=size)
    emit_body(b, b.read_write("m", element), b.invocation_id())
    return reference.run(b.build(), sizes={"m": length}, workgroups=workgroups, **options)["m"]


def build_access_sequence(*steps):
    """Return a kernel body for `steps`: "barrier", or "<invocation> <access>" on element 0."""

    def emit_body(b, memory, invocation_id):
        for step in steps:
            if step == "barrier":
                b.barrier()
                continue
            invocation, operation = step.split()
            with b.if_(invocation_id == int(invocation)):
                if operation == "write":
                    memory[0] = 0
                else:
                    b.let(
                        memory[0]
                        if operation == "read"
                        else memory.atomic(operation, 0, None if operation == "load" else 1)
                    )

    return emit_body


@pytest.mark.parametrize("schedule", reference.SCHEDULES)
@pytest.mark.parametrize(
    ("races", "steps"),
    [
        (False, ["1 write", "1 read", "1 write"]),
        (False, ["0 read", "1 read", "5 load"]),
        (False, ["0 add", "1 max", "5 load"]),
        (False, ["0 write", "barrier", "1 read", "2 read", "barrier", "3 write"]),
        (True, ["0 write", "1 write"]),
        (True, ["0 write", "1 read"]),
        (True, ["1 read", "0 write"]),
        (True, ["0 add", "1 read"]),
        (True, ["0 load", "1 write"]),
        (True, ["1 read", "2 read", "2 write"]),
        (True, ["2 read", "1 read", "1 write"]),
        (True, ["0 read", "barrier", "1 read", "0 write"]),
        (True, ["0 write", "barrier", "4 read"]),
        (True, ["4 read", "0 read", "barrier", "0 write"]),
    ],
)
def test_race_detection(races, steps, schedule):
    if races:
        with pytest.raises(RaceError):
            run_kernel(build_access_sequence(*steps), workgroups=2, schedule=schedule)
    else:
        output = run_kernel(build_access_sequence(*steps), workgroups=2, schedule=schedule)
        assert not output[1:].any()


def test_race_error_reports_both_sites_and_invocations():
    def emit_body(b, memory, invocation_id):
        b.at = Location(file="k.py", line=1)
        memory[invocation_id] = invocation_id
        b.at = Location(file="k.py", line=2)
        memory[invocation_id + 8] = memory[invocation_id + 1]

    pattern = (
        r"'m'\[1\]: invocation \(1, 0, 0\) writes it at k.py:1.*\(0, 0, 0\) reads it at k.py:2"
    )
    with pytest.raises(RaceError, match=pattern):
        run_kernel(emit_body)


def test_barrier_orders_only_workgroups_that_execute_it():
    def emit_body(b, memory, invocation_id):
        memory[invocation_id] = 1
        with b.if_(b.workgroup_id() == 0):
            b.barrier()
        b.let(memory[invocation_id ^ 1])

    assert run_kernel(emit_body)[:4].all()
    with pytest.raises(RaceError, match=r"\(5, 0, 0\)"):
        run_kernel(emit_body, workgroups=2)


def test_race_detection_across_batches_and_views():
    with pytest.raises(RaceError):
        run_kernel(
            lambda b, memory, invocation_id: memory.__setitem__(
                invocation_id % 70_000, invocation_id
            ),
            size=256,
            workgroups=274,
            length=70_000,
        )

    def emit_overlapping_accesses(b, memory, invocation_id):
        memory[invocation_id + 15] = 1
        b.let(memory.view(VEC4U32)[invocation_id ^ 1])

    with pytest.raises(RaceError, match=r"'m'\[15\]"):
        run_kernel(emit_overlapping_accesses, size=2, element=BYTES, length=16)


def test_out_of_bounds_stores_are_discarded():
    assert not run_kernel(
        lambda b, memory, invocation_id: memory.__setitem__(99, invocation_id)
    ).any()


def test_reversed_schedule_reverses_atomic_order():
    def emit_atomic_counter(b, memory, invocation_id):
        memory[invocation_id + 1] = memory.atomic("add", 0, 1)

    forward, backward = (
        run_kernel(emit_atomic_counter, size=2, workgroups=2, schedule=s)
        for s in ("forward", "reversed")
    )
    assert (forward[:5].tolist(), backward[:5].tolist()) == ([4, 0, 1, 2, 3], [4, 3, 2, 1, 0])


def test_collectives_return_expected_values():
    def emit_body(b, memory, invocation_id):
        x = invocation_id * invocation_id % 7
        values = b.reduce("max", x), b.scan("add", x), b.broadcast(x, 3), b.rank(x, 1)
        for k, value in enumerate(values):
            memory[invocation_id + 4 * k] = value

    assert run_kernel(emit_body).reshape(4, 4).tolist() == [
        [4] * 4,
        [0, 0, 1, 5],
        [2] * 4,
        [0, 0, 1, 2],
    ]


def test_float_reduction_uses_documented_tree():
    def emit_body(b, memory, invocation_id):
        memory[invocation_id] = b.reduce("add", (invocation_id == 0).select(2.0**24, 1.0))

    assert run_kernel(emit_body, element=F32)[0] == np.float32(2**24 + 2)


def test_first_trap_in_program_order_is_reported_with_minimum_value():
    def emit_body(b, memory, invocation_id):
        with b.loop(2) as iteration:
            with b.if_((iteration == 1) & (invocation_id > 0)):
                b.trap("first in the text", 9 - invocation_id)
            b.trap("first in time", invocation_id)

    with pytest.raises(TrapError) as caught:
        run_kernel(emit_body)
    assert (caught.value.message, caught.value.value) == ("first in the text", 6)


def test_long_runs_raise_budget_error():
    def emit_long_loop(b, memory, invocation_id):
        with b.loop(0xFFFFFFFF):
            memory[invocation_id] = 1

    def emit_loop_with_break(b, memory, invocation_id):
        with b.loop(0xFFFFFFFF), b.if_(memory[invocation_id] == 1):
            b.break_()

    with pytest.raises(BudgetError):
        run_kernel(emit_long_loop)
    with pytest.raises(BudgetError):
        run_kernel(emit_loop_with_break, budget=1000)
    with pytest.raises(BudgetError):
        run_kernel(lambda b, memory, invocation_id: b.barrier(), workgroups=(1 << 20,) * 3)


def test_oversized_private_memory_raises_limit_error():
    with pytest.raises(LimitError, match="1 GiB"):
        run_kernel(lambda b, memory, invocation_id: b.private("p", U32, 0xFFFFFFFF)[0])

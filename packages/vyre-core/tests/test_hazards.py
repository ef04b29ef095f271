"""Valid programs that drivers miscompile, reject or crash on when they are lowered naively."""

import re

import numpy as np
import pytest

import vyre
from vyre.backends.registry import get_context
from vyre.backends.wgpu.backend import WGPU, WgpuBackend
from vyre.backends.wgpu.probes import TargetProber
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.target import WgslTarget
from vyre_conform.trial import Trial
from vyre_spec import BYTES, F16, F64, I32, U32, VEC4U32, Builder, LimitError, TrapError

pytestmark = pytest.mark.usefixtures("on_wgpu")


def assert_matches_reference(b, inputs=None, workgroups=1, **sizes):
    assert Trial("", b.build(), workgroups, inputs or {}, sizes).fault_on(WGPU) is None


def build_loop_program(loop_count, workgroup_size=1):
    b = Builder(workgroup_size=workgroup_size)
    stop = b.read_only("stop", U32)[0]
    out = b.read_write("out", U32)
    total = b.var(0)
    for _ in range(loop_count):
        with b.loop(stop) as k:
            total.set(total.max(k ^ (total >> 31)) + 1)
            if workgroup_size > 1:
                b.barrier()
    with b.if_(b.local_id() == 0):
        out[0] = total
        b.return_()
    return b.build()


@pytest.mark.parametrize("workgroup_size", [1, 16])
@pytest.mark.parametrize(
    ("loop_count", "trip_count"), [(1, 65_000), (1, 70_000), (3, 21_000), (3, 40_000)]
)
def test_long_loop_gives_correct_result_or_limit_error(loop_count, trip_count, workgroup_size):
    def run_loops():
        return vyre.run(
            build_loop_program(loop_count, workgroup_size),
            {"stop": trip_count},
            sizes={"out": 1},
            workgroups=1,
        )

    with get_context().lock:
        has_loop_cap = TargetProber(get_context().device).loop_cap
    if has_loop_cap and loop_count * trip_count > 65_535:
        with pytest.raises(LimitError, match="65,535 loop iterations"):
            run_loops()
    else:
        assert run_loops()["out"].tolist() == [loop_count * trip_count]


@pytest.mark.parametrize(
    ("loop_cap", "has_barrier", "is_bound_literal"),
    [(True, True, False), (True, False, True), (False, True, True)],
)
def test_mesa_22_cannot_unroll_loops_of_a_shader_with_barriers(
    loop_cap, has_barrier, is_bound_literal
):
    b = Builder(workgroup_size=8)
    with b.loop(7) as k:
        b.read_write("out", U32)[k * 8 + b.local_id()] = k
    if has_barrier:
        b.barrier()
    wgsl = compile_shader(b.build(), WgslTarget(loop_cap=loop_cap)).wgsl
    assert bool(re.search(r"for \(.* < 7u;", wgsl)) == is_bound_literal


def test_softfloat_loops_count_toward_loop_cap():
    b = Builder(workgroup_size=1)
    x = b.read_write("x", F64)
    with b.loop(500) as k:
        x[k + 2] = x[0] % (x[1] + k.cast(F64) * 1e-300)
    trial = Trial("", b.build(), 1, {"x": np.array([1e300, 3e-300, *[0] * 500])})
    mismatch = trial.fault_on(WGPU)
    assert mismatch is None or "65,535 loop iterations" in mismatch


@pytest.mark.parametrize(
    "grid", [(200_000, 1, 1), (70_000, 2, 1), (2, 66_000, 1), (1, 2, 66_000), (66_000, 1, 2)]
)
def test_launch_exceeds_65535_workgroups_per_axis(grid):
    b = Builder(workgroup_size=(1, 2))
    x, y, z = map(b.workgroup_id, range(3))
    number = (z * b.num_workgroups(1) + y) * b.num_workgroups(0) + x
    b.read_write("out", U32).atomic("add", number, b.invocation_id(1) + b.num_workgroups(2))
    assert_matches_reference(b, workgroups=grid, out=int(np.prod(grid)))


def test_vectorized_launch_exceeds_axis_limit():
    b = Builder(workgroup_size=4)
    b.read_write("out", U32)[b.invocation_id()] = b.invocation_id() + b.num_workgroups()
    assert_matches_reference(b, workgroups=600_001, out=2_400_010)


def test_vectorize_skips_invocations_that_share_an_index():
    b = Builder(workgroup_size=64)
    out = b.read_write("out", BYTES)
    i = b.invocation_id()
    with b.if_(i % 4 == b.invocation_id(1)):
        out[i] = i | 1
    assert "atomic" in vyre.to_wgsl(b.build())
    assert_matches_reference(b, workgroups=(64, 4), out=4096)


def test_max_nesting_and_call_depth_compile():
    b = Builder(workgroup_size=64)
    out = b.read_write("out", U32)
    i = b.invocation_id()
    function = b.function("f0", {"x": U32}, lambda _, x: x + 1)
    for depth in range(1, 32):
        function = b.function(f"f{depth}", {"x": U32}, lambda c, x, f=function: c.call(f, x) * 3)

    def emit_nested_if(depth):
        with b.if_(i > depth):
            out[i] = b.call(function, out[i]) if depth == 47 else out[i] + 1
            if depth < 47:
                emit_nested_if(depth + 1)

    emit_nested_if(0)
    assert_matches_reference(b, out=64)


def test_long_dependency_chain_compiles():
    b = Builder(workgroup_size=1)
    out = b.read_write("out", U32)
    x = out[1]
    for k in range(2000):
        x = x * x + k
    out[0] = x
    assert_matches_reference(b, out=2)


@pytest.mark.parametrize("index", [5, 2**30 + 1, 2**32 - 1])
def test_constant_out_of_bounds_indices_compile(index):
    b = Builder(workgroup_size=1)
    out = b.read_write("out", I32)
    for memory in (b.workgroup("w", I32, 3), b.private("p", I32, 3), out):
        memory[index] = 9
        memory.view(VEC4U32)[index] = b.lit(9, VEC4U32)
        out[0] += memory[index] + memory[1] + b.lit(1, I32)
    assert_matches_reference(b, out=3)


@pytest.mark.parametrize("element", [BYTES, F16])
def test_concurrent_subword_stores_preserve_neighbors(element):
    b = Builder(workgroup_size=50)
    out = b.read_write("out", element)
    i = b.invocation_id()
    out[i * 7 % 5000] = (i | 1).cast(out.type)
    assert_matches_reference(b, workgroups=100, out=4999)


def test_max_size_workgroup_memory_is_zero_initialized():
    count = get_context().device.gpu.limits["max-compute-workgroup-storage-size"] // 4
    b = Builder(workgroup_size=32)
    tile = b.workgroup("tile", U32, count)
    loaded_bits = b.var(0)
    with b.loop(count // 32) as k:
        loaded_bits |= tile[k * 32 + b.local_id()]
        tile[k * 32 + b.local_id()] = 7
    b.read_write("out", U32)[b.invocation_id()] = loaded_bits + 1
    assert_matches_reference(b, workgroups=300, out=9600)


def test_private_memory_matches_reference():
    b = Builder(workgroup_size=8)
    private = b.private("private", U32, 200)
    out = b.read_write("out", U32)
    i = b.invocation_id()
    private[i * 30] = i
    out[i] = private[out[i] + i * 30] + private[i + 1]
    assert_matches_reference(b, out=8)


def test_large_binding_numbers_are_remapped():
    b = Builder(workgroup_size=1)
    b.read_write("out", U32, binding=2**32 - 1)[0] = b.read_only("a", U32, binding=999)[0]
    assert_matches_reference(b, {"a": np.uint32([4])}, out=1)


def test_user_names_do_not_appear_in_wgsl():
    b = Builder("*/ evil", workgroup_size=1)
    function = b.function("evil()", {"evil": U32}, lambda _, x: x + 1)
    b.trap("evil", b.var(b.call(function, b.read_only("evil", U32, binding=5)[0]), name="evil"))
    wgsl = vyre.to_wgsl(b.build())
    assert "evil" not in wgsl
    assert "@binding(5)" in wgsl
    with pytest.raises(TrapError, match="evil"):
        vyre.run(b.build(), {"evil": [1]}, workgroups=1)


@pytest.mark.parametrize("memory", ["workgroup", "storage"])
@pytest.mark.parametrize("constant", ["value", "expected", "both", "neither"])
def test_compare_exchange_reuses_operands_before_and_inside_loop(memory, constant):
    b = Builder(workgroup_size=(4, 4, 1))
    local_index = b.local_id(1) * 4 + b.local_id(0)
    seed = b.read_only("seed", U32)[0]
    words = b.workgroup("words", U32, 4) if memory == "workgroup" else b.read_write("words", U32)
    expected = 0 if constant in ("expected", "both") else local_index
    value = 77 if constant in ("value", "both") else seed
    words.atomic("compare_exchange", 0, value, expected)
    with b.loop(b.workgroup_id(2) % 2, 4):
        words.atomic("compare_exchange", 2, value, expected)
        b.barrier()
        b.read_write("out", U32)[local_index] = words[local_index % 5]
        b.barrier()
    assert_matches_reference(
        b, {"seed": np.uint32([99])}, out=16, **{"words": 4} if memory == "storage" else {}
    )


def sum_many_buffers(b):
    return sum(b.read_write(f"b{k}", U32)[0] for k in range(1100))


@pytest.mark.parametrize(
    ("compute_value", "limit"),
    [
        (lambda b: b.workgroup("w", U32, 65536)[b.local_id()], "workgroup-storage-size"),
        (lambda b: b.workgroup("w", VEC4U32, 2**32 - 1)[b.local_id()].lane(0), "workgroup-storage"),
        (lambda b: b.private("p", U32, 1 << 20)[b.local_id()], "private memory"),
        (sum_many_buffers, "storage-buffers-per-shader-stage|bindings-per-bind-group"),
    ],
)
def test_limit_error_names_adapter_limit(compute_value, limit):
    b = Builder(workgroup_size=2)
    b.read_write("out", U32)[b.local_id()] = compute_value(b)
    program = b.build()
    with pytest.raises(LimitError, match=limit):
        vyre.run(program, sizes=dict.fromkeys(program.bindings, 1), workgroups=1)


def test_oversized_buffer_raises_limit_error():
    b = Builder(workgroup_size=1)
    b.read_write("out", VEC4U32)[0] = b.lit(1, VEC4U32)
    limits = get_context().device.gpu.limits
    for limit in ("max-storage-buffer-binding-size", "max-buffer-size"):
        with pytest.raises(LimitError, match=limit):
            vyre.run(b.build(), sizes={"out": limits[limit] // 16 + 1}, workgroups=1)


def test_oversized_shader_raises_limit_error():
    b = Builder(workgroup_size=1)
    data = b.read_write("data", F64)
    for _ in range(40):
        data[0] = b.apply("fma", data[0], data[1], data[2])
    for target in (WgslTarget(max_operations=20_000), WgslTarget(max_dependency_depth=3)):
        with pytest.raises(LimitError, match="operations"):
            WgpuBackend(target).run(b.build(), sizes={"data": 3}, workgroups=1)


def test_oversized_grid_raises_limit_error():
    with pytest.raises(LimitError, match="dispatches"):
        vyre.run(Builder(workgroup_size=1).build(), workgroups=(1, 2**32 - 1, 2**32 - 1))

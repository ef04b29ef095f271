"""The generated PTX assembles, and has the instructions that exactness and speed need."""

import re
import subprocess
from importlib.metadata import files

import numpy as np
import pytest

import vyre
from vyre import In, Out, f32, u32
from vyre.backends.cuda.ptx import compile_to_ptx, create_cuda_target
from vyre.compiler.accumulation.programs import build_finisher, lower_accumulation
from vyre.compiler.llvm.cuda_kernel import compile_cuda_kernel
from vyre_conform.strategies import seeded_trial
from vyre_conform.suites import SUITES, Settings
from vyre_conform.suites.ops import get_oracle
from vyre_spec import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I16,
    I32,
    I64,
    OPERATORS,
    U8,
    U32,
    U64,
    VEC2U32,
    Builder,
)
from vyre_spec.operators import APPROXIMATED_OPERATORS, MATH_OPERATORS
from vyre_spec.ops import load_installed_ops
from vyre_spec.types import FLOATS


def generate_ptx(program, compute_capability=90):
    """Return the PTX of `program` for `compute_capability`, once `ptxas` has accepted it."""
    target = create_cuda_target(compute_capability, 96 << 10)
    if "accumulate" in program.required_features:
        program, buffers = lower_accumulation(program, target.atomic_bits)
        for buffer in buffers:
            generate_ptx(build_finisher(buffer.format, 4), compute_capability)
    ptx = compile_to_ptx(compile_cuda_kernel(program, target, vectorize=True).assembly, target)
    ptxas = next(path for path in files("nvidia-cuda-nvcc") if path.stem == "ptxas").locate()
    argv = [ptxas, "-O0", f"-arch=sm_{max(compute_capability, 75)}", "-o", "/dev/null", "-"]
    result = subprocess.run(argv, input=ptx, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert not re.search(r"\b(fence|membar)\b|\.extern \.func", ptx)
    if program.floats == "exact":
        assert not re.search(r"\b(add|sub|mul|mad)\.(ftz\.)?b?f\d|\.approx|\.ftz|\.full", ptx)
    return ptx


def build_elementwise_program(function, type_, arity, floats="exact"):
    b = Builder(workgroup_size=64, floats=floats)
    operands = [b.read_only(f"x{k}", type_)[b.invocation_id()] for k in range(arity)]
    result = function(b, *operands)
    b.read_write("out", result.type)[b.invocation_id()] = result
    return b.build()


@pytest.mark.parametrize(("op", "type_"), [("add", F32), ("add", F64), ("min", F64)])
def test_accumulation_assembles_with_native_64_bit_atomics(op, type_):
    b = Builder(workgroup_size=64)
    b.read_write("cells", type_).accumulate(op, b.local_id(), b.read_only("x", type_)[0])
    ptx = generate_ptx(b.build())
    assert re.search(r"atom\.\S*(add|max)\.u64", ptx)
    assert ".cas." not in ptx


@pytest.mark.sample(20)
@pytest.mark.parametrize("index", range(200))
def test_generated_program_assembles(index):
    assert ".entry vyre_" in generate_ptx(seeded_trial(3, index).program, (90, 80, 70)[index % 3])


@pytest.mark.sample(30)
@pytest.mark.parametrize("op", load_installed_ops(), ids=lambda op: op.id)
def test_op_assembles(driver, op):
    op.run(*get_oracle(op.id).arguments(40, 0, 0))
    assert driver.programs
    for program, _, _ in driver.programs.values():
        generate_ptx(program)


@pytest.mark.sample(7)
@pytest.mark.parametrize(
    "job", list(SUITES["small-integers"](Settings())), ids=lambda job: job.name
)
def test_small_integers_assemble(job):
    for trial in job.checks():
        assert ".entry vyre_" in generate_ptx(trial.program)


@pytest.mark.parametrize("type_", [U8, I16])
def test_small_integers_have_16_byte_accesses(type_):
    ptx = generate_ptx(build_elementwise_program(lambda b, x, y: x * y, type_, 2))
    assert re.search(r"ld\.global\.nc\.(v4\.b32|v2\.b64)", ptx)
    assert re.search(r"st\.global\.(v4\.b32|v2\.b64)", ptx)


@pytest.mark.parametrize("compute_capability", [70, 90])
@pytest.mark.parametrize("floats", ["exact", "fast"])
def test_every_float_operator_assembles(floats, compute_capability):
    b = Builder(workgroup_size=1, floats=floats)
    for type_ in FLOATS:
        operands = [b.read_only(f"x{k} {type_}", type_)[0] for k in range(3)]
        out = b.read_write(f"out {type_}", type_)
        operators = [x for x in OPERATORS.values() if (type_,) * x.arity in x.signatures]
        operators = [
            x for x in operators if x.name not in MATH_OPERATORS or x.name in APPROXIMATED_OPERATORS
        ]
        for index, operator in enumerate(operators):
            out[index] = b.apply(operator.name, *operands[: operator.arity]).cast(type_)
    assert (".approx" in generate_ptx(b.build(), compute_capability)) == (floats == "fast")


@pytest.mark.sample(4)
@pytest.mark.parametrize("op", MATH_OPERATORS)
def test_math_operator_assembles_inline(op):
    b = Builder(workgroup_size=1)
    for type_ in FLOATS:
        types = OPERATORS[op].get_operand_types(type_)
        result = b.apply(op, *[b.read_only(f"x{k} {type_}", t)[0] for k, t in enumerate(types)])
        b.read_write(f"out {type_}", result.type)[0] = result
    assert "call" not in generate_ptx(b.build())


@pytest.mark.parametrize(
    ("op", "type_", "instruction"),
    [
        ("add", F32, "add.rn.f32"),
        ("div", F64, "div.rn.f64"),
        ("fma", F16, "fma.rn.f16"),
        ("mul", BF16, "mul.rn.bf16"),
        ("mul_hi", U64, "mul.hi.u64"),
    ],
)
def test_operator_is_one_native_instruction(op, type_, instruction):
    arity = OPERATORS[op].arity
    program = build_elementwise_program(lambda b, *x: b.apply(op, *x), type_, arity)
    assert instruction in generate_ptx(program)


@pytest.mark.parametrize(
    "function",
    [lambda b, x: -x, lambda b, x: abs(x), lambda b, x: (x.bitcast(U32) ^ 1 << 31).bitcast(F32)],
)
def test_sign_change_of_a_stored_float_keeps_nan_bits(function):
    assert not re.search(r"(neg|abs)\.f", generate_ptx(build_elementwise_program(function, F32, 1)))


@pytest.mark.parametrize("size", [7, 32, 100, 256])
def test_collectives_use_warp_instructions(size):
    b = Builder(workgroup_size=size)
    for type_, op in ((I32, "min"), (F64, "add"), (F16, "max"), (BOOL, "or")):
        out = b.read_write(f"out {type_}", type_)
        value = b.emit_collective("workgroup_scan", op, out[b.local_id()])
        value = b.emit_collective("workgroup_reduce", op, value)
        out[b.local_id()] = b.apply(op, value, b.broadcast(out[b.local_id()], b.lit(3)))
    ranks = b.read_write("ranks", U32)
    ranks[b.local_id()] = b.rank(ranks[b.local_id()], 3)
    ptx = generate_ptx(b.build())
    assert set(re.findall(r"(\w+)\.sync", ptx)) - {"bar"} == {"shfl", "vote"}
    assert ("bar.sync" in ptx) == (size > 32)


def test_elementwise_kernel_has_16_byte_accesses():
    ptx = generate_ptx(build_elementwise_program(lambda b, x, y: x * y, F32, 2))
    assert re.search(r"ld\.global\.nc\.(v4\.b32|v2\.b64)", ptx)
    assert re.search(r"st\.global\.(v4\.b32|v2\.b64)", ptx)


@vyre.kernel
def sum_rows(points: In[f32, 2], indices: In[u32], out: Out[f32]):
    total = f32(0)
    for k in range(len(indices)):
        for axis in range(4):
            total += points[indices[k], axis]
    out[vyre.invocation_id()] = total


def test_loop_loads_a_short_row_at_once_and_defers_its_traps():
    ptx = generate_ptx(sum_rows.program)
    assert re.search(r"ld\.global\.nc\.(v4\.b32|v2\.b64)", ptx)
    assert "ld.global" not in ptx[ptx.index("atom.") :]


def test_warps_lie_along_the_contiguous_axis():
    @vyre.kernel
    def copy_matrix(row_axis: vyre.Const[int], x: In[f32, 2], out: Out[f32, 2]):
        row = vyre.invocation_id(row_axis)
        column = vyre.invocation_id(1 - row_axis)
        out[row, column] = x[row, column]

    matrix = np.zeros((2, 2), np.float32)
    target = create_cuda_target(90, 96 << 10)
    programs = [copy_matrix.program_for(axis, matrix, matrix.copy()) for axis in (0, 1)]
    layouts = [compile_cuda_kernel(x, target, vectorize=False).layout for x in programs]
    assert [layout.axis_order for layout in layouts] == [(1, 0, 2), (0, 1, 2)]


def test_layout_has_the_offset_of_each_ptx_parameter():
    b = Builder(workgroup_size=1)
    value = b.uniform("table", U32, 5)[b.workgroup_id()] + b.uniform("bias", U32, 1)[0]
    b.read_write("out", U32)[0] = value
    target = create_cuda_target(90, 96 << 10)
    kernel = compile_cuda_kernel(b.build(), target, ["table", "bias"], vectorize=False)
    declarations = re.findall(
        r"(?m)^\t\.param .*?\.[bu](\d+) .*?(?:\[(\d+)\])?,?$",
        compile_to_ptx(kernel.assembly, target),
    )
    sizes = [int(bits) // 8 * int(length or 1) for bits, length in declarations]
    assert sizes == [32, 16, *[8] * 3, *[4] * 7]
    assert np.diff(kernel.layout.parameter_offsets).tolist() == sizes


def test_no_text_of_a_program_reaches_ptx():
    text = '"; exit; // é'
    b = Builder(text, workgroup_size=1)
    b.trap(text, b.read_write(text, U32)[0])
    assert "exit;" not in generate_ptx(b.build())


def test_binary_survives_the_disk_cache(driver, cache_directory):
    @vyre.kernel
    def store_index(out: Out[u32]):
        out[vyre.invocation_id()] = u32(vyre.invocation_id())

    for _ in range(2):
        out = vyre.zeros(3, dtype=u32)
        store_index[3](out)
        assert out.numpy().tolist() == [0, 1, 2]
        out.context.kernels.entries.clear()
        out.context.launcher.clear_cache()
    assert (len(driver.programs), driver.count_calls("cuModuleLoadData")) == (1, 2)


@pytest.mark.parametrize("type_", [I16, I32, I64])
@pytest.mark.parametrize("op", ["min", "max"])
def test_assembler_sees_no_integer_negation(op, type_):
    program = build_elementwise_program(
        lambda b, x, y: b.apply(op, b.apply(op, y, ~x + 1), x), type_, 2
    )
    ptx = generate_ptx(program)
    assert not re.search(r"\bneg\.s", ptx)
    assert re.search(r"sub\.s\d+ %\w+, %zero", ptx)


@pytest.mark.parametrize("type_", [I32, I64])
def test_assembler_cannot_assume_that_abs_is_not_negative(type_):
    ptx = generate_ptx(build_elementwise_program(lambda b, x: abs(x) / 4, type_, 1))
    hidden_results = re.findall(r"abs\.s\d+\s+(%\w+), %\w+;\s+add\.s\d+ \1, \1, %zero", ptx)
    assert len(hidden_results) == ptx.count("abs.s") > 0


@pytest.mark.parametrize("type_", [I64, U64])
@pytest.mark.parametrize(
    "function",
    [
        lambda b, x: (x >> 27) - (x << 37),
        lambda b, x: (x << 32) - (x >> 32),
        lambda b, x: (x.bitcast(I64) >> 27).bitcast(x.type) + (x << 37),
        lambda b, x: (x >> b.local_id()) - (x << 37),
    ],
)
def test_assembler_cannot_turn_a_sum_of_shifts_into_a_rotation(function, type_):
    b = Builder(workgroup_size=64)
    words = b.read_write("words", type_)
    words[0] = function(b, words[1])
    shifts = re.findall(r"shr\.[su]64.*", generate_ptx(b.build()))
    assert shifts
    assert all(shift.endswith(", %shift_count;") for shift in shifts)


@pytest.mark.parametrize(
    "function", [lambda b, x: (x >> 27) + (x << 36), lambda b, x: (x >> 27) ^ (x << 37)]
)
def test_other_shifts_keep_their_constant_counts(function):
    assert re.search(r"shr\.s64.*, 27;", generate_ptx(build_elementwise_program(function, I64, 1)))


def test_assembler_cannot_reassociate_the_high_half_of_a_product():
    b = Builder(workgroup_size=64)
    words = b.read_write("words", I64)
    factor = words[0]
    value = b.var(b.local_id())
    with b.loop(words[1].cast(U32)):
        value.set((value.cast(I64) * factor >> 32).cast(U32) * factor.cast(U32))
    words[2] = value.cast(I64)
    ptx = generate_ptx(b.build())
    assert "shr.u64 %high64" in ptx
    assert not re.search(r"mov\.b64\s+\{", ptx)


@pytest.mark.parametrize("has_dead_store", [False, True])
def test_atomic_load_from_an_unwritten_buffer_compiles(has_dead_store):
    b = Builder(workgroup_size=64)
    words = b.read_write("words", U32)
    if has_dead_store:
        with b.if_(b.local_id() > 64):
            words[0] = 1
    b.read_write("out", U32)[b.invocation_id()] = words.atomic("load", b.local_id())
    assert "ld.relaxed.gpu.global" in generate_ptx(b.build())


@pytest.mark.parametrize("op", ["lt", "le", "gt", "ge"])
def test_assembler_cannot_turn_a_float_select_into_a_maximum(op):
    program = build_elementwise_program(lambda b, x: b.apply(op, x, 1.0).select(1.0, x), F32, 1)
    comparisons = re.findall(r"setp\S+\.f32.*", generate_ptx(program))
    assert comparisons
    assert all(comparison.endswith(", %true;") for comparison in comparisons)


def test_assembler_sees_no_constant_in_a_register_tuple():
    b = Builder(workgroup_size=1)
    words = b.read_write("words", U32)
    pairs = b.read_write("pairs", VEC2U32)
    pairs[0] = b.vector(words.atomic("compare_exchange", 0, 77, words[1]), b.lit(77))
    accesses = re.findall(r"(?:\.cas|st\.global\.v2).*", generate_ptx(b.build()))
    assert len(accesses) == 2
    assert all("%constant32_1" in access for access in accesses)


@vyre.kernel(bounds="zero")
def store_homogeneous(x: In, out: Out):
    i = vyre.invocation_id()
    vyre.store_run(out, i, [x[i], out.dtype(1)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_constant_of_a_vector_store_is_hidden(dtype):
    ptx = generate_ptx(store_homogeneous.program_for(np.zeros(2, dtype), np.zeros(4, dtype)))
    stores = re.findall(r"st\.global\.v.*", ptx)
    assert stores
    assert all("%constant" in store for store in stores)


@pytest.mark.parametrize("length", [31, 32, 64, 1000])
def test_private_array_is_not_zeroed_byte_by_byte(length):
    b = Builder(workgroup_size=64)
    words = b.read_write("words", U32)
    scratch = b.private("scratch", U32, length)
    scratch[words[0]] = 1
    words[b.invocation_id() + 2] = scratch[words[1]]
    assert not re.search(r"st\.local\S*\.[bu]8", generate_ptx(b.build()))

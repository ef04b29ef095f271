"""Each pass preserves a program's results on the reference, and performs its optimization."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings

import vyre
from vyre.backends.wgpu.backend import WGPU
from vyre.compiler.passes.buffer_usage import analyze_buffer_usage, find_overwritten_buffers
from vyre.compiler.passes.constant_folding import fold_cast, fold_operation
from vyre.compiler.passes.initialization import find_initialized_shared_buffers
from vyre.compiler.passes.optimize import flatten_program
from vyre.compiler.passes.rewriter import IRRewriter
from vyre.compiler.passes.simplify import Simplifier
from vyre.compiler.passes.vectorize import (
    choose_coarsening_factor,
    find_vectorizable_buffers,
    vectorize_program,
)
from vyre.compiler.wgsl.intrinsics import Intrinsic
from vyre.compiler.wgsl.reconvergence import restructure_continues
from vyre.compiler.wgsl.shader import compile_shader
from vyre.compiler.wgsl.target import PORTABLE
from vyre.compiler.wgsl.templates import INTRINSICS
from vyre_conform import laws, reference
from vyre_conform.reference.values import to_bits
from vyre_conform.strategies import seeded_trial, trials
from vyre_conform.strategies.values import generate_operand_columns
from vyre_conform.suites import SUITES, Settings
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import BOOL, BYTES, F32, F64, I64, OPERATORS, U32, U64, VEC4U32, Builder, validate
from vyre_spec.casts import CASTS
from vyre_spec.program import iter_nodes
from vyre_spec.types import SCALARS
from vyre_spec.walk import iter_statements


def make_rewrite_pass(create_builder):
    def run_pass(program):
        builder = create_builder(program)
        IRRewriter(program, builder).rewrite_program()
        return builder.build_flat()

    return run_pass


PASSES = {
    "inline": make_rewrite_pass(lambda program: Builder(workgroup_size=program.workgroup_size)),
    "simplify": make_rewrite_pass(Simplifier),
    "dead code": lambda program: flatten_program(program).program,
    "reconverge": lambda program: restructure_continues(flatten_program(program)).program,
    "optimize": vyre.optimize,
}


def assert_equivalent(trial, program):
    assert validate(program) == []
    assert replace(trial.with_expected_output(), program=program).fault_on(reference) is None


@settings(max_examples=100)
@given(trials())
def test_passes_preserve_results_of_generated_programs(trial):
    for run_pass in PASSES.values():
        assert_equivalent(trial, run_pass(trial.program))


def test_optimize_preserves_results_of_seeded_programs(take_sample):
    for index in take_sample(range(300), 3):
        trial = seeded_trial(21, index)
        optimized = vyre.optimize(trial.program)
        assert not optimized.functions
        assert_equivalent(trial, optimized)


def test_vectorize_preserves_results():
    vectorized_count = 0
    for index in range(700):
        # With bools or 16-bit floats the result is not valid IR, so only a GPU can check it.
        trial = seeded_trial(22, index, [F32, F64, U64, I64])
        if trial.program.buffers[0].name == "column0" and trial.workgroups[0] < 100:
            flat = flatten_program(trial.program).program
            bool_names = {buffer.name for buffer in flat.buffers if buffer.element is BOOL}
            usage = analyze_buffer_usage(flat)
            if names := find_vectorizable_buffers(flat, usage) - bool_names:
                vectorized = vectorize_program(
                    flat, usage, names, choose_coarsening_factor(flat, names)
                )
                assert_equivalent(trial, vectorized.program)
                vectorized_count += 1
    assert vectorized_count > 30


@pytest.mark.parametrize("rewrite", WGPU.rewrites, ids=str)
@pytest.mark.sample(4)
def test_solver_proves_rewrite(rewrite):
    result = laws.prove(rewrite, seconds=20)
    assert result.status == "proved", result


def test_constant_folding_matches_reference():
    def assert_folds_correctly(types, compute, fold_row):
        rng = np.random.default_rng(0)
        columns = generate_operand_columns(types, 150, rng)
        rows = rng.permutation(len(columns[0]))[:400]
        columns = [column[rows] for column in columns]
        expected = build_elementwise_trial(
            "", columns, lambda *a: {"out": compute(*a)}
        ).get_outcome(reference)["out"]
        for *row, result in zip(
            *(to_bits(column).tolist() for column in (*columns, expected)), strict=True
        ):
            assert fold_row(row) in (None, result), (compute, types, row)

    for op in OPERATORS.values():
        for types in op.signatures:
            if op.arity < 3 and types[0] in SCALARS:
                assert_folds_correctly(
                    types,
                    lambda b, *x, op=op.name: b.apply(op, *x),
                    lambda row, op=op.name, t=types: fold_operation(op, t, row),
                )
    for source, target in CASTS["cast"]:
        if source in SCALARS and target in SCALARS:
            assert_folds_correctly(
                [source],
                lambda _, x, t=target: x.cast(t),
                lambda row, s=source, t=target: fold_cast("cast", s, row[0], t),
            )


def build_optimized(emit_body, element=U32):
    b = Builder(workgroup_size=4)
    emit_body(b, b.read_write("data", element), b.read_write("out", element))
    return vyre.optimize(b.build())


def count_nodes(program, kind):
    return sum(kind in (node.kind, getattr(node, "op", None)) for node in iter_nodes(program))


def test_constant_folding_and_dead_code_elimination():
    def emit_body(b, data, out):
        unused = b.var(data[1])
        with b.loop(9):
            unused += 1
        with b.if_(b.local_id() < 4):
            out[0] = (b.lit(6) * 7 + data[2] * 0) ^ 0

    assert str(build_optimized(emit_body)).endswith("entry:\n    out[0] = 42")


def test_cse_reorders_only_commutative_operands():
    def emit_body(b, data, out):
        x = data[0]
        y = data[1]
        for index, value in enumerate([x + y, y + x, x - y, y - x]):
            out[index] = value

    for element in (U32, F32):
        assert [count_nodes(build_optimized(emit_body, element), op) for op in ("add", "sub")] == [
            1,
            2,
        ]


def test_cse_keys_floats_by_bits_and_skips_real_identities():
    def emit_body(b, data, out):
        for index, value in enumerate([data[0] + 0.0, data[0] + -0.0, data[0] + 0.0, data[0] * 1]):
            out[index] = value

    assert [count_nodes(build_optimized(emit_body, F32), op) for op in ("add", "mul")] == [2, 1]


@pytest.mark.parametrize(
    ("emit_between", "load_count"),
    [
        (lambda b, data, out: out.__setitem__(5, 1), 1),
        (lambda b, data, out: data.__setitem__(b.local_id(), 1), 2),
        (lambda b, data, out: data.atomic("add", 1, 1), 2),
        (lambda b, data, out: b.barrier(), 2),
    ],
)
def test_cse_invalidates_loads_at_stores_and_barriers(emit_between, load_count):
    def emit_body(b, data, out):
        out[0] = data[0]
        emit_between(b, data, out)
        out[1] = data[0]

    assert count_nodes(build_optimized(emit_body), "load") == load_count


def test_cse_invalidates_loads_at_loop_boundaries():
    def emit_body(b, data, out):
        out[0] = data[0]
        with b.loop(3):
            data[0] += 1

    assert count_nodes(build_optimized(emit_body), "load") == 2


def test_cse_skips_atomics():
    def emit_body(b, data, out):
        data.atomic("max", 1, 0)
        out[1] = data.atomic("add", 1, 1) - data.atomic("add", 1, 1)

    assert count_nodes(build_optimized(emit_body), "atomic") == 3


def build_tile_program(compute_index, *, barrier=True):
    b = Builder(workgroup_size=(4, 2))
    tile = b.workgroup("tile", U32, 8)
    position = b.position()
    tile[compute_index(position)] = b.invocation_id()
    if barrier:
        b.barrier()
    b.read_write("out", U32)[position] = tile[position ^ int(barrier)]
    return b.build()


def test_redundant_zeroing_and_bounds_checks_are_eliminated():
    assert find_initialized_shared_buffers(
        flatten_program(build_tile_program(lambda p: p ^ 5)).program
    ) == {"tile"}
    for program in (
        build_tile_program(lambda p: p + 1),
        build_tile_program(lambda p: p, barrier=False),
    ):
        assert find_initialized_shared_buffers(flatten_program(program).program) == set()
    wgsl = vyre.to_wgsl(build_tile_program(lambda p: p))
    assert (wgsl.count("workgroupBarrier"), wgsl.count("if ("), wgsl.count("storageB")) == (1, 1, 0)


def test_find_overwritten_buffers_requires_unconditional_stores():
    def find_overwritten(emit_body):
        flat = flatten_program(build_optimized(emit_body)).program
        return find_overwritten_buffers(flat, analyze_buffer_usage(flat))

    def emit_early_return(b, data, out):
        with b.if_(data[0] == 0):
            b.return_()
        out[b.invocation_id()] = 1

    assert find_overwritten(
        lambda b, _, out: out.view(VEC4U32).__setitem__(b.invocation_id(), 1)
    ) == {"out": 16}
    assert find_overwritten(lambda b, _, out: out.__setitem__(b.invocation_id(), out[0])) == {}
    assert find_overwritten(emit_early_return) == {}


@pytest.mark.parametrize(
    ("element", "storage_type"), [(U32, "vec4u"), (F64, "vec4u"), (BYTES, "u32")]
)
def test_elementwise_kernels_are_vectorized(element, storage_type):
    program = build_optimized(
        lambda b, data, out: out.__setitem__(b.invocation_id(), data[b.invocation_id()]), element
    )
    assert vyre.to_wgsl(program).count(f": array<{storage_type}>") == 2


def test_every_operator_cast_and_intrinsic_compiles_to_wgsl():
    assert set(INTRINSICS) == set(Intrinsic)
    cases = [
        (types, lambda b, *x, op=op: b.apply(op, *x))
        for op, operator in OPERATORS.items()
        for types in operator.signatures
    ]
    cases += [
        ([s], lambda b, x, k=k, t=t: b.convert(k, x, t))
        for k, pairs in CASTS.items()
        for s, t in pairs
    ]
    for types, compute in cases:
        b = Builder(workgroup_size=1)
        result = compute(b, *[b.read_only(f"x{k}", type_)[0] for k, type_ in enumerate(types)])
        b.read_write("out", result.type)[0] = result
        assert compile_shader(b.build(), PORTABLE, vectorize=False).wgsl


def test_restructure_continues_moves_them_into_inner_loops():
    job = next(job for job in SUITES["constructs"](Settings()) if "between barriers" in job.name)
    (trial,) = job.checks()
    program = restructure_continues(flatten_program(trial.program)).program
    (loop,) = (node for node in program.entry if node.kind == "loop")
    inner_loops = [node for node in iter_statements(loop.body) if node.kind == "loop"]
    assert (
        count_nodes(program, "continue")
        == sum(count_nodes(node.body, "continue") for node in inner_loops)
        == 2
    )
    assert_equivalent(trial, program)


def test_range_analysis_applies_condition_only_within_its_block():
    b = Builder(workgroup_size=1)
    x = b.read_only("x", U32)[0]
    out = b.read_write("out", U32)
    with b.if_(x < 8):
        out[0] = (x * 2).min(14) + x.min(6)
    with b.else_():
        out[1] = x.min(14)
    out[2] = (x * 2).min(14)
    optimized = vyre.optimize(b.build())
    assert sum(getattr(node, "op", "") == "min" for node in iter_nodes(optimized)) == 3
    for value, expected in ((7, [20, 0, 14]), (8, [0, 8, 14]), (99, [0, 14, 14])):
        actual = reference.run(optimized, {"x": [value]}, sizes={"out": 3}, workgroups=1)
        assert actual["out"].tolist() == expected


@pytest.mark.parametrize("limit", [1, 8, 32, 1 << 31])
def test_values_derived_from_condition_do_not_escape_its_block(limit):
    ops = [name for name, operator in OPERATORS.items() if (U32, U32) in operator.signatures]

    def compute_inside_and_after(b, x):
        def compute_digest():
            results = [b.apply(op, x, k).cast(U32) for op in ops for k in (0, 5, 8, 31, 32)]
            return reduce(lambda total, result: total * 31 + result, results)

        within = b.var(0)
        with b.if_(x < limit):
            within.set(compute_digest())
        with b.else_():
            within.set(~compute_digest())
        return {"within": within, "after": compute_digest()}

    trial = build_elementwise_trial(
        "", generate_operand_columns([U32], 100, np.random.default_rng(0)), compute_inside_and_after
    )
    assert_equivalent(trial, vyre.optimize(trial.program))
    assert trial.fault_on(WGPU) is None

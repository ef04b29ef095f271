"""Semantic lowering works without WGSL's type legalization, as a target with wide types needs."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from vyre.compiler.lowering.bounds_checks import BoundsCheckedMemory
from vyre.compiler.lowering.builder import LoweringBuilder
from vyre.compiler.lowering.semantic_rules import create_semantic_rules
from vyre.compiler.passes.optimize import FlattenedProgram
from vyre.compiler.passes.rewriter import IRRewriter
from vyre_conform import reference
from vyre_conform.strategies import seeded_trial
from vyre_conform.strategies.values import generate_operand_columns
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import F32, F64, I32, I64, U32, U64, Builder, Memory, validate
from vyre_spec.operation_usage import find_typed_operations
from vyre_spec.types import FLOATS, SIGNED

RULES = create_semantic_rules()


def lower_semantics(program, rules=RULES, rewriter_class=IRRewriter):
    builder = LoweringBuilder(program, rules)
    rewriter_class(program, builder).rewrite_program()
    return FlattenedProgram.from_builder(builder).program


def build_binary_trial(op, type_):
    columns = generate_operand_columns([type_, type_], 50, np.random.default_rng(0))
    return build_elementwise_trial("", columns, lambda b, x, y: {"out": b.apply(op, x, y)})


def assert_equivalent(trial, program):
    assert validate(program) == []
    assert replace(trial.with_expected_output(), program=program).fault_on(reference) is None


@pytest.mark.parametrize("index", range(40))
def test_semantic_rules_preserve_results_and_remove_partial_operations(index):
    # The bitcasts that lowering uses for 16-bit floats are not valid IR.
    trial = seeded_trial(23, index, [U32, I32, U64, I64, F32, F64])
    lowered = lower_semantics(trial.program)
    assert_equivalent(trial, lowered)
    for op, operand_type, _ in find_typed_operations(lowered):
        assert not (op in ("div", "mod") and operand_type in SIGNED)
        assert not (op in ("div", "sqrt", "fma", "lt", "cast") and operand_type in FLOATS)


def test_u64_division_stays_one_native_operation():
    trial = build_binary_trial("div", U64)
    lowered = lower_semantics(trial.program)
    assert_equivalent(trial, lowered)
    assert not lowered.functions
    u64_ops = {op for op, _, result_type in find_typed_operations(lowered) if result_type is U64}
    assert u64_ops == {"div", "max", "select"}


def test_rule_override_affects_only_its_table():
    rules = create_semantic_rules()
    rules.set_rule("mul", [F64], lambda b, x, y: b.emit_native("mul", x, y))
    program = build_binary_trial("mul", F64).program
    assert ("mul", F64, F64) in find_typed_operations(lower_semantics(program, rules))
    default_operations = find_typed_operations(lower_semantics(program, create_semantic_rules()))
    assert ("mul", F64, F64) not in default_operations


@dataclass(frozen=True, eq=False)
class TrappingMemory(BoundsCheckedMemory):
    """Accesses a buffer in branches, and traps on any access that the checks let out of bounds."""

    def access_unchecked(self, index):
        with self.code.if_(index >= self.length):
            self.code.trap("out of bounds")
        return Memory(self.code, self.buffer)

    def load_dimension(self, axis):
        return Memory.dim(self, axis)

    def load_masked(self, index, is_in_bounds):
        value = self.code.var(0, self.type)
        with self.code.if_(is_in_bounds):
            value.set(self.access_unchecked(index)[index])
        return value.get()

    def store_masked(self, index, is_in_bounds, value):
        with self.code.if_(is_in_bounds):
            self.access_unchecked(index)[index] = value

    def apply_atomic(self, op, index, value, expected):
        return self.access_unchecked(index).atomic(op, index, value, expected)


class BoundsCheckingRewriter(IRRewriter):
    def declare_buffer(self, buffer):
        super().declare_buffer(buffer)
        return TrappingMemory(self.builder, buffer)


def test_bounds_checks_guard_loads_stores_and_atomics():
    b = Builder(workgroup_size=4)
    i = b.invocation_id()
    old_count = b.read_write("counts", U32).atomic("add", i, 1)
    b.read_write("out", U64)[i] = b.read_only("x", U64)[i] + old_count.cast(U64)
    lowered = lower_semantics(b.build(), rewriter_class=BoundsCheckingRewriter)
    inputs = {"x": np.uint64([1 << 40]), "counts": np.uint32([5, 6])}
    results = reference.run(lowered, inputs, sizes={"out": 3}, workgroups=1)
    assert results["out"].tolist() == [(1 << 40) + 5, 6, 0]
    assert results["counts"].tolist() == [6, 7]

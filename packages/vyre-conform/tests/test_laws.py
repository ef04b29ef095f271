import numpy as np
import pytest
import z3

from vyre_conform import reference
from vyre_conform.laws import check, model, obeyed, prove
from vyre_conform.laws.solver import SymbolicExecutor, SymbolicValue, find_counterexample
from vyre_conform.reference.values import to_bits
from vyre_conform.strategies.values import generate_random_rows, get_edge_rows
from vyre_conform.suites.laws import get_known_laws
from vyre_conform.trial import build_elementwise_trial
from vyre_spec import BOOL, F16, F32, F64, I32, OPERATORS, U32, U64, Builder, LawError, Value, laws
from vyre_spec.casts import CASTS
from vyre_spec.expressions import Var
from vyre_spec.types import FLOATS


def assert_model_agrees(types, compute, edges=120, samples=40):
    rng = np.random.default_rng(0)
    columns = get_edge_rows(types)
    rows = rng.permutation(len(columns[0]))[:edges]
    columns = [
        np.concatenate([c[rows], r])
        for c, r in zip(columns, generate_random_rows(types, samples, rng), strict=True)
    ]
    expected_column = build_elementwise_trial(
        "", columns, lambda *a: {"out": compute(*a)}
    ).get_outcome(reference)["out"]
    b = Builder(workgroup_size=1)
    variables = {f"<{k}>": model.make_variable(str(k), t) for k, t in enumerate(types)}
    result = compute(b, *[Value(b, Var(name=n), t) for n, t in zip(variables, types, strict=True)])
    executor = SymbolicExecutor(
        b.functions,
        {n: SymbolicValue(u, t) for (n, u), t in zip(variables.items(), types, strict=True)},
    )
    executor.execute_block(b.scope.statements)
    term = executor.evaluate_expression(result.expr).term
    for *operands, expected in zip(*map(to_bits, (*columns, expected_column)), strict=True):
        constants = [
            model.make_constant(int.from_bytes(x.tobytes(), "little"), t)
            for x, t in zip(operands, types, strict=True)
        ]
        actual = z3.simplify(z3.substitute(term, *zip(variables.values(), constants, strict=True)))
        assert actual.eq(
            model.make_constant(int.from_bytes(expected.tobytes(), "little"), result.type)
        ), (types, operands)


@pytest.mark.parametrize("op", OPERATORS)
def test_solver_operators_match_reference(op):
    for types in OPERATORS[op].signatures:
        assert_model_agrees(types, lambda b, *operands: b.apply(op, *operands), edges=300)


@pytest.mark.parametrize("kind", CASTS)
def test_solver_casts_match_reference(kind):
    for source, target in CASTS[kind]:
        assert_model_agrees([source], lambda b, x, target=target: b.convert(kind, x, target))


def test_solver_statements_match_reference():
    def compute(b, x, y):
        total = b.var(1)
        halve = b.function("halve", {"x": U32}, lambda _, x: x >> 1)
        with b.loop(1, 6) as k:
            with b.if_(x % 5 == k):
                b.continue_()
            with b.else_():
                total += b.call(halve, y)
            with b.if_(y % 7 == k):
                b.break_()
            total *= b.vector(k, x).lane(0)
        return total

    assert_model_agrees([U32, U32], compute)


@pytest.mark.parametrize("op", [op for op in OPERATORS.values() if op.laws], ids=lambda op: op.name)
@pytest.mark.sample(4)
def test_each_integer_law_is_proved(op):
    for law in op.laws:
        for type_ in set(law.types) - set(FLOATS):
            assert find_counterexample(law, type_, 120) is None, (str(law), type_)


def test_law_names_are_unique_and_cover_every_kind():
    names = [(str(law), type_) for law in get_known_laws() for type_ in law.types]
    assert len(set(names)) == len(names)
    kinds = (
        "commutative associative left right identity absorbing self-inverse idempotent involution"
    )
    kinds += " Morgan increasing decreasing bounded complement distributive lattice inverse"
    kinds += " trichotomy zero-product"
    assert set(kinds.split()) <= {word for name, _ in names for word in name.split()}


FALSE_LAWS = [
    laws.associative("add", F32),
    laws.associative("mul", F16),
    laws.distributive("mul", "add", F16),
    laws.identity("add", 0, F64),
    laws.identity("sub", 0, U32, "left"),
    laws.absorbing("mul", 0, F32),
    laws.commutative("sub", U64),
    laws.self_inverse("sub", F32),
    laws.idempotent("min", F32),
    laws.involution("abs", I32),
    laws.de_morgan("add", "mul", "bit_not", U32),
    laws.monotone("add", U32, operand="left"),
    laws.monotone("negate", I32, decreasing=True),
    laws.bounded("abs", 0, laws.Constant.HIGHEST, I32),
    laws.complement("bit_xor", "bit_not", 0, U32),
    laws.lattice_absorption("add", "mul", U32),
    laws.inverse_of("div", "mul", U32),
    laws.trichotomy("le", U32),
    laws.zero_product("mul", U32),
    laws.custom("add", "grows", lambda a, b: a + b >= a, U64),
]


@pytest.mark.parametrize("law", FALSE_LAWS, ids=str)
def test_sampling_and_solver_refute_false_laws(law):
    (type_,) = law.types
    result = check(law)
    assert not result
    assert list(result.counterexample) == list(law.get_variables(type_))
    assert find_counterexample(law, type_, 120) is not None


def test_solver_finds_counterexample_missed_by_sampling():
    law = laws.commutative(lambda a, b: (a * 3 == 0x123456789ABCDEF1).select(b, a + b), U64)
    assert check(law).status == "tested"
    result = prove(law)
    assert result.status == "refuted"
    assert 0x123456789ABCDEF1 in [
        int(value) * 3 % 2**64 for value in result.counterexample.values()
    ]


def test_undecided_law_has_status_tested():
    def add_with_loop(a, b):
        total = a.code.var(b)
        with a.code.loop(a % 3):
            total += 0
        return total + a

    slow = prove(laws.monotone("sqrt", F64), seconds=0.05)
    looping = prove(laws.commutative(add_with_loop, U32))
    assert (slow.status, "timed out" in slow.reason) == ("tested", True)
    assert (looping.status, "loop" in looping.reason) == ("tested", True)


@pytest.mark.parametrize(
    ("build_law", "expected_message"),
    [
        (lambda: laws.bounded("popcount", 0, 2**32 - 1, U32), "all of u32"),
        (lambda: laws.bounded("abs", laws.Constant.LOWEST, float("inf"), F32), "all of f32"),
        (lambda: laws.law("add", "itself", U32, ("a", "a")), "sides are the same"),
        (lambda: laws.commutative("add", []), "has the types"),
        (lambda: laws.commutative("add", "u32"), "has the types"),
        (lambda: laws.identity("add", 0, U32, "top"), "no side"),
        (
            lambda: check(laws.law("add", "x", U32, ("a", 1), given=laws.Apply("lt", "a", 0))),
            "premise",
        ),
        (lambda: check(laws.commutative("bitor", U32)), "did you mean 'bit_or'"),
        (lambda: check(laws.commutative("bit_or", F32)), "ill-typed on f32"),
        (lambda: check(laws.commutative(lambda a: a, U32)), "ill-typed"),
        (lambda: check(laws.identity("add", -1, U32)), "does not fit"),
        (lambda: obeyed(lambda a, b: a & b, F32), "bit_and does not take"),
    ],
)
def test_vacuous_or_ill_typed_law_raises_law_error(build_law, expected_message):
    with pytest.raises(LawError, match=expected_message):
        build_law()


def test_check_evaluates_law_on_backend():
    law = laws.absorbing("div", 0, U32)
    assert check(law)
    assert not check(law, backend="vyre_conform.mutants:div_by_zero_is_dividend")


def test_obeyed_discovers_laws():
    def discover_law_names(function, type_):
        return {law.name for law in obeyed(function, type_)}

    saturating = discover_law_names(lambda a, b: a + b.min(~a), U32)
    assert {"commutative", "associative", "identity zero", "absorbing highest"} <= saturating
    assert not {"idempotent", "right identity zero", "self-inverse"} & saturating
    assert {"right identity zero", "self-inverse", "inverse of add"} <= discover_law_names(
        "sub", I32
    )
    assert discover_law_names(lambda a: ~a, U32) == {
        "involution",
        "monotone decreasing",
        "inverse of bit_not",
    }
    assert "associative" not in discover_law_names("add", F16)
    assert "De Morgan with bit_or under logical_not" in discover_law_names("and", BOOL)


def test_prove_command_refutes_unsound_rewrite(conform, tmp_path):
    (tmp_path / "unsound.py").write_text(
        "from vyre_spec import BOOL, laws\n"
        "name, run, rewrites = 'unsound', print, [laws.idempotent('bit_xor', BOOL)]\n"
        "import unsound as backend\n"
    )
    status, output = conform.run_subprocess(
        "prove", "--backend", "unsound:backend", "--types", "bool"
    )
    assert status == 1
    assert "and: associative on bool: proved\n" in output
    assert "bit_xor: idempotent on bool: refuted by a = True\n" in output
    assert output.endswith(" proved, 0 only tested, 1 refuted\n")


def test_distributive_law_respects_side():
    def shift_left(a, b):
        return a << b

    sides = [
        prove(laws.distributive(shift_left, "bit_xor", U32, side)) for side in ("right", "both")
    ]
    assert [proof.status for proof in sides] == ["proved", "refuted"]
    with pytest.raises(LawError, match="no side"):
        laws.distributive(shift_left, "bit_xor", U32, "Left")


def test_check_fails_on_backend_with_zero_outputs():
    class ZeroOutputBackend:
        name = "idle"

        def run(self, program, inputs, *, sizes, workgroups):
            return {name: np.zeros(size, np.uint32) for name, size in sizes.items()}

    assert not check(laws.commutative("add", U32), backend=ZeroOutputBackend())


def test_f16_nan_payload_is_compared():
    result = prove(laws.identity("mul", 1, F16))
    assert np.isnan(result.counterexample["a"])


def test_solver_satisfies_premise_missed_by_sampling():
    law = laws.zero_product(lambda a, b: (a ^ 0x9E3779B9) + b * 3 + 12345, U32)
    assert prove(law).status == "refuted"


def test_bounds_use_result_type():
    assert not check(laws.bounded(lambda a: a.cast(U64) + 1, 0, 2**32 - 1, U32))
    with pytest.raises(LawError, match="all of u32"):
        check(laws.bounded(lambda a: a.cast(U32), 0, 2**32 - 1, U64))


def test_trap_refutes_law_with_counterexample():
    def add_or_trap(a, b):
        with a.code.if_((a == forbidden) & (b == 7)):
            a.code.trap("not that", a.code.invocation_id())
        return a + b

    for forbidden in (3, 0x12345678):
        result = prove(laws.commutative(add_or_trap, U32))
        assert (sorted(result.counterexample.values()), result.reason) == (
            sorted([forbidden, 7]),
            "it traps: not that",
        )


def test_solver_reports_loop_unrolling_timeout():
    result = prove(laws.commutative("primitive.math.gcd", [U32]), seconds=0.2)
    assert result.status == "tested"
    assert "unrolling" in result.reason

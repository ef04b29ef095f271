import json

import pytest

import vyre_spec
from vyre_spec import (
    U32,
    Builder,
    Function,
    OpRecord,
    Program,
    ValidationError,
    deserialize,
    json_fragments,
    limits,
)
from vyre_spec.expressions import Binary, Lit
from vyre_spec.statements import Eval
from vyre_spec.validation.diagnostics import DiagnosticCode


def make_node(kind, **fields):
    return {"kind": kind, **fields}


def make_lit(value, type_="u32"):
    return make_node("lit", type=type_, value=value)


def make_var(name):
    return make_node("var", name=name)


def make_let(name, value):
    return make_node("let", name=name, value=value)


def make_eval(value):
    return make_node("eval", value=value)


def make_if(cond, *then, otherwise=()):
    return make_node("if", cond=cond, then=then, otherwise=otherwise)


def make_loop(*body, stop=None, var="k"):
    return make_node("loop", var=var, start=make_lit(0), stop=stop or make_lit(4), body=body)


def make_is_zero(value):
    return make_node("binary", op="eq", left=value, right=make_lit(0))


def make_load(buffer, index=None, **fields):
    return make_node("load", buffer=buffer, index=index or make_lit(0), **fields)


def make_call(name, *args):
    return make_node("call", op_id=name, args=args)


def make_function(name, result, *body):
    return {"name": name, "params": [], "returns": "u32", "body": body, "result": result}


def make_buffer(name, access="read_only", element="u32", **fields):
    return {"name": name, "access": access, "element": element, **fields}


BARRIER, BREAK, CONTINUE, RETURN = map(make_node, ("barrier", "break", "continue", "return"))
LOCAL = make_node("local_id", axis=0)
DIVERGENT = make_is_zero(LOCAL)
UNIFORM = make_is_zero(make_node("workgroup_id", axis=0))
BUFFERS = [make_buffer("a"), make_buffer("out", "read_write")]


def make_document(*entry, **fields):
    return {"vyre": 1, "workgroup_size": [4, 1, 1], "buffers": BUFFERS, "entry": entry} | fields


def get_diagnostics(document, ops=()):
    try:
        vyre_spec.loads(json.dumps(document), ops)
    except ValidationError as error:
        diagnostics = error.diagnostics
    else:
        return []
    assert all(diagnostic.message and diagnostic.fix for diagnostic in diagnostics)
    return [(diagnostic.code, diagnostic.path) for diagnostic in diagnostics]


SINGLE_ERROR_CASES = [
    ("version", "/vyre", make_document(vyre=3)),
    ("version", "/vyre", make_document(vyre=True)),
    (
        "unknown-field",
        "/entry/0/value/colour",
        make_document(make_eval(make_lit(1) | {"colour": 1})),
    ),
    ("unknown-field", "/entry/0/barrier", make_document(BARRIER | {"barrier": 1})),
    ("unknown-field", "/<a~1b>", make_document(**{"<a/b>": 1})),
    ("missing-field", "/entry/0/value/name", make_document(make_eval(make_node("var")))),
    ("missing-field", "/entry/0/kind", make_document({})),
    ("bad-field", "/entry/0/kind", make_document(make_node("goto"))),
    ("bad-field", "/entry/0/value/axis", make_document(make_eval(make_node("local_id", axis=3)))),
    ("bad-field", "/entry/0/value/axis", make_document(make_eval(make_node("local_id", axis="1")))),
    ("bad-field", "/buffers/0/element", make_document(buffers=[make_buffer("a", element="u7")])),
    ("bad-field", "/buffers/0/name", make_document(buffers=[make_buffer("\ud800")])),
    ("workgroup-size", "/workgroup_size", make_document(workgroup_size=[32, 32, 2])),
    ("workgroup-size", "/workgroup_size", make_document(workgroup_size=[0, 1, 1])),
    (
        "duplicate-name",
        "/buffers/1/name",
        make_document(buffers=[make_buffer("a"), make_buffer("a")]),
    ),
    (
        "binding",
        "/buffers/1/binding",
        make_document(buffers=[make_buffer("a", binding=1), make_buffer("b")]),
    ),
    (
        "binding",
        "/buffers/0/binding",
        make_document(buffers=[make_buffer("a", "private", count=1, binding=0)]),
    ),
    ("count", "/buffers/0/count", make_document(buffers=[make_buffer("a", "workgroup")])),
    ("count", "/buffers/0/count", make_document(buffers=[make_buffer("a", count=3)])),
    ("element", "/entry/0/value/type", make_document(make_eval(make_lit(0, "bytes")))),
    ("convention", "/lookup_binding", make_document(convention="v2", lookup_binding=1)),
    ("literal", "/entry/0/value/value", make_document(make_eval(make_lit(1 << 32)))),
    ("literal", "/entry/0/value/value", make_document(make_eval(make_lit(1.5, "i32")))),
    ("unknown-buffer", "/entry/0/value/buffer", make_document(make_eval(make_load("b")))),
    (
        "unknown-variable",
        "/entry/1/value/name",
        make_document(make_loop(), make_eval(make_var("k"))),
    ),
    ("unknown-function", "/entry/0/value/op_id", make_document(make_eval(make_call("f")))),
    ("shadowing", "/entry/1/var", make_document(make_let("k", make_lit(0)), make_loop())),
    (
        "read-only",
        "/entry/0/buffer",
        make_document(make_node("store", buffer="a", index=make_lit(0), value=make_lit(0))),
    ),
    (
        "read-only",
        "/entry/0/body/0/name",
        make_document(make_loop(make_node("assign", name="k", value=make_lit(0)))),
    ),
    ("type", "/entry/0/cond", make_document(make_if(make_lit(1)))),
    ("type", "/entry/0/value", make_document(make_eval(make_is_zero(make_lit(0, "i32"))))),
    (
        "cast",
        "/entry/0/value",
        make_document(make_eval(make_node("bitcast", target="bool", value=make_lit(0)))),
    ),
    (
        "arity",
        "/entry/0/value/inner",
        make_document(make_eval(make_load("a", inner=[make_lit(0)]))),
    ),
    (
        "atomic",
        "/entry/0/value/buffer",
        make_document(make_eval(make_load("a") | make_node("atomic", op="load"))),
    ),
    ("view", "/entry/0/value/view", make_document(make_eval(make_load("a", view="u32")))),
    ("outside-loop", "/entry/0", make_document(BREAK)),
    ("impure", "/functions/0/result", make_document(functions=[make_function("f", LOCAL)])),
    (
        "recursion",
        "/functions/0/result",
        make_document(functions=[make_function("f", make_call("f"))]),
    ),
    ("divergent", "/entry/0/then/0", make_document(make_if(DIVERGENT, BARRIER))),
    ("too-large", "/entry", make_document(*[BARRIER] * 100_001)),
]


@pytest.mark.parametrize(
    ("code", "path", "invalid"), SINGLE_ERROR_CASES, ids=[row[0] for row in SINGLE_ERROR_CASES]
)
def test_single_error_yields_one_diagnostic(code, path, invalid):
    assert get_diagnostics(invalid) == [(code, path)]


def test_every_diagnostic_code_is_covered():
    tested_elsewhere = {"malformed", "too-deep", "aliasing"}
    assert {row[0] for row in SINGLE_ERROR_CASES} | tested_elsewhere == set(DiagnosticCode)


def test_validate_reports_independent_errors_without_cascading():
    invalid = make_document(
        make_let("x", make_load("missing")),
        make_eval(make_node("binary", op="add", left=make_var("x"), right=make_lit(True, "bool"))),
        make_eval(make_lit(-1)),
        CONTINUE,
    )
    assert [code for code, _ in get_diagnostics(invalid)] == [
        "unknown-buffer",
        "literal",
        "outside-loop",
    ]


def make_assign(name, value):
    return make_node("assign", name=name, value=value)


X = make_let("x", make_lit(0))
BARRIER_ON_X = make_if(make_is_zero(make_var("x")), BARRIER)


@pytest.mark.parametrize(
    ("uniform", "entry"),
    [
        (True, [make_if(UNIFORM, BARRIER)]),
        (True, [make_if(DIVERGENT), BARRIER]),
        (True, [make_loop(BARRIER, stop=make_load("a", make_node("buf_len", buffer="out")))]),
        (True, [make_loop(make_if(DIVERGENT, BREAK)), BARRIER]),
        (True, [make_loop(BARRIER, make_if(DIVERGENT, CONTINUE))]),
        (True, [BARRIER, make_if(DIVERGENT, RETURN)]),
        (True, [make_if(UNIFORM, RETURN), BARRIER]),
        (
            True,
            [make_if(make_is_zero(make_node("workgroup_reduce", op="add", value=LOCAL)), BARRIER)],
        ),
        (
            True,
            [make_if(UNIFORM, make_if(DIVERGENT, RETURN), otherwise=[make_if(UNIFORM), BARRIER])],
        ),
        (False, [make_loop(BARRIER, stop=make_load("a", LOCAL))]),
        (False, [make_loop(BARRIER, stop=make_load("out"))]),
        (False, [make_loop(BARRIER, make_if(DIVERGENT, BREAK))]),
        (False, [make_loop(make_if(DIVERGENT, CONTINUE), BARRIER)]),
        (False, [make_loop(BARRIER, make_if(DIVERGENT, CONTINUE), BREAK)]),
        (False, [make_loop(BARRIER, make_loop(make_if(DIVERGENT, RETURN), var="j"))]),
        (False, [make_loop(RETURN, stop=LOCAL), BARRIER]),
        (False, [make_if(UNIFORM, make_if(DIVERGENT, RETURN)), BARRIER]),
        (False, [X, make_if(DIVERGENT, make_assign("x", make_lit(1))), BARRIER_ON_X]),
        (
            False,
            [
                X,
                make_let("y", make_lit(0)),
                make_loop(BARRIER_ON_X, make_assign("x", make_var("y")), make_assign("y", LOCAL)),
            ],
        ),
        (
            False,
            [
                X,
                make_loop(make_assign("x", make_var("k")), make_if(DIVERGENT, BREAK)),
                BARRIER_ON_X,
            ],
        ),
        (
            False,
            [
                make_if(
                    make_is_zero(make_node("workgroup_scan", op="add", value=make_lit(1))), BARRIER
                )
            ],
        ),
        (False, [make_eval(make_node("workgroup_broadcast", value=make_lit(1), source=LOCAL))]),
    ],
)
def test_uniformity_analysis(uniform, entry):
    assert [code for code, _ in get_diagnostics(make_document(*entry))] == (
        [] if uniform else ["divergent"]
    )


def nest_in_blocks(statement, depth):
    for _ in range(depth):
        statement = make_node("block", body=[statement])
    return statement


def make_negation_chain(depth):
    expression = make_lit(1)
    for _ in range(depth):
        expression = make_node("unary", op="negate", operand=expression)
    return expression


def make_call_chain(length, result=make_call):
    calls = [make_function(f"f{k}", result(f"f{k + 1}")) for k in range(1, length)]
    return make_document(
        make_eval(make_call("f1")), functions=[*calls, make_function(f"f{length}", make_lit(0))]
    )


def make_nested_call(depth):
    return make_document(
        nest_in_blocks(make_eval(make_call("f")), depth),
        functions=[make_function("f", make_lit(0), nest_in_blocks(X, 24))],
    )


def test_validate_accepts_maximum_depths():
    for valid in (
        make_document(nest_in_blocks(make_eval(make_negation_chain(64)), 48)),
        make_call_chain(32),
        make_nested_call(24),
    ):
        assert get_diagnostics(valid) == []


@pytest.mark.parametrize(
    "invalid",
    [
        make_document(nest_in_blocks(BARRIER, 49)),
        make_document(make_eval(make_negation_chain(65))),
        make_document(make_eval(make_negation_chain(400))),
        make_call_chain(33),
        make_call_chain(5000),
        make_nested_call(25),
    ],
)
def test_validate_rejects_excessive_depth(invalid):
    assert [code for code, _ in get_diagnostics(invalid)] == ["too-deep"]


def test_exponential_call_tree_is_counted_without_inlining():
    doubling = make_call_chain(
        32, lambda name: make_node("binary", op="add", left=make_call(name), right=make_call(name))
    )
    assert [code for code, _ in get_diagnostics(doubling)] == ["too-large"]


def test_dumps_rejects_exponential_shared_subtree():
    expression = Lit(type=U32, value=1)
    for _ in range(60):
        expression = Binary(op="mul", left=expression, right=expression)
    program = Program(workgroup_size=(1, 1, 1), buffers=(), entry=(Eval(value=expression),))
    with pytest.raises(ValidationError) as caught:
        vyre_spec.dumps(program)
    assert "too-large" in [diagnostic.code for diagnostic in caught.value.diagnostics]


def test_library_ops_are_linked_with_their_helpers():
    def build_functions(types):
        b = Builder(workgroup_size=1)
        helper = b.function("lib.helper", {"x": U32}, lambda _, x: x + 1)
        b.function("lib.op", {}, lambda code: code.call(helper, 1))
        return list(b.functions.values())

    ops = [OpRecord("lib.op", print, print, functions=build_functions)]
    source = make_document(make_eval(make_call("lib.op")))
    linked = vyre_spec.loads(json.dumps(source), ops)
    assert [function.name for function in linked.functions] == ["lib.helper", "lib.op"]
    assert all(isinstance(function, Function) for function in linked.functions)
    assert vyre_spec.validate(Program.model_validate(source), ops) == []
    assert get_diagnostics(source) == [("unknown-function", "/entry/0/value/op_id")]


def make_sum_tree(leaf, depth):
    for _ in range(depth):
        leaf = make_node("binary", op="add", left=leaf, right=leaf)
    return leaf


@pytest.mark.parametrize(
    ("code", "invalid"),
    [
        ("bad-field", make_document(make_eval(make_node("vector", lanes=[0] * 500_000)))),
        ("bad-field", make_document(*[make_eval(make_node("vector", lanes=[0] * 100))] * 2000)),
        ("missing-field", make_document(make_eval(make_sum_tree({}, 16)))),
        ("unknown-field", make_document() | dict.fromkeys(range(100_000), 0)),
        ("unknown-variable", make_document(make_eval(make_sum_tree(make_var("x"), 10)))),
    ],
)
def test_validate_truncates_diagnostics_at_limit(code, invalid, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DIAGNOSTICS", 500)
    error_counts = [0]
    iter_errors = deserialize._iter_errors_with_keys
    monkeypatch.setattr(
        deserialize,
        "_iter_errors_with_keys",
        lambda error, data: error_counts.append(error.error_count()) or iter_errors(error, data),
    )
    assert [actual_code for actual_code, _ in get_diagnostics(invalid)] == [code] * 500 + [
        "too-large"
    ]
    assert max(error_counts) < 10_000


@pytest.mark.parametrize("max_values", [6, 20, 100])
def test_fragmented_validation_reports_same_diagnostics(max_values, monkeypatch):
    nest = nest_in_blocks(
        make_if(UNIFORM, X, make_eval(make_sum_tree(make_var("x"), 4)), otherwise=[BARRIER] * 30), 3
    )
    malformed = make_if(
        make_sum_tree(make_node("lit", type="u7"), 3), *[X] * 9, 7, make_node("let")
    )
    documents = [
        *(invalid for _, _, invalid in SINGLE_ERROR_CASES),
        make_document(make_eval({"kind": nest, "name": "x"})),
        make_document(nest, nest, functions=[make_function("f", make_sum_tree(make_lit(1), 4), X)]),
        make_document(
            nest, malformed, nest, make_node("if", then=[nest], colour=[[1]] * 200), name=[0] * 200
        ),
    ]
    expected = list(map(get_diagnostics, documents))
    program = vyre_spec.loads(json.dumps(documents[-2]))
    monkeypatch.setattr(json_fragments, "_MAX_FRAGMENT_VALUES", max_values)
    assert [sorted(get_diagnostics(document)) for document in documents] == list(
        map(sorted, expected)
    )
    assert vyre_spec.loads(json.dumps(documents[-2])) == program


def test_statement_limit_is_checked_before_building_models():
    invalid = make_document(functions=[make_function("f", make_lit(0), *[0] * 100_001)])
    assert get_diagnostics(invalid) == [("too-large", "/functions/0")]

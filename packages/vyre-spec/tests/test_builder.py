import pytest

import vyre_spec
from vyre_spec import F32, I32, U32, Builder, BuildError, ValidationError
from vyre_spec.program import iter_nodes
from vyre_spec.statements import Location


@pytest.fixture
def b():
    return Builder("demo", workgroup_size=8)


def test_str_formats_program(b):
    data = b.read_only("my data", U32)
    out = b.read_write("out", I32)
    i = b.invocation_id()
    square = b.function("square", {"x": U32}, lambda _, x: x * x)
    total = b.var(0, name="total")
    with b.loop(data.length) as k:
        with b.if_(k < i):
            total += data[k] * 3
        with b.else_():
            b.break_()
    b.at = Location(file="demo.py", line=7)
    out[i] = 2 - b.call(square, b.reduce("add", total)).cast(I32)
    out.atomic("min", 0, -1)
    assert str(b.build()).splitlines() == [
        "program demo workgroup_size=(8, 1, 1)",
        'read_only "my data": u32[]',
        "read_write out: i32[]",
        "function square(x: u32) -> u32:",
        "    result x * x",
        "entry:",
        "    let total = 0",
        '    for i in range(0, len("my data")):',
        "        if i < invocation_id.x:",
        '            total = total + ("my data"[i] * 3)',
        "        else:",
        "            break",
        "    out[invocation_id.x] = i32(2) - cast<i32>(square(workgroup_reduce<add>(total)))"
        "  # demo.py:7",
        "    atomic_min(out[0], i32(-1))  # demo.py:7",
    ]


def test_inlining_preserves_effect_order(b):
    data = b.read_write("data", U32)
    first = data[0]
    second = data.atomic("add", 0, 1)
    data[1] = second - first
    old = data[2]
    data[2] = 9
    data[3] = old
    assert [line.strip() for line in str(b.build()).splitlines()[3:]] == [
        "let _0 = data[0]",
        "data[1] = atomic_add(data[0], 1) - _0",
        "let _3 = data[2]",
        "data[2] = 9",
        "data[3] = _3",
    ]


def test_long_operation_chains_have_linear_size(b):
    data = b.read_write("data", U32)
    x = sum(data[k] for k in range(5000))
    for _ in range(100):
        x = x * x
    data[0] = x
    program = b.build()
    assert sum(1 for _ in iter_nodes(program)) < 20_000
    assert vyre_spec.loads(vyre_spec.dumps(program)) == program


def test_built_nodes_equal_parsed_nodes(b):
    data = b.read_write("data", U32)
    i = b.local_id()
    b.at = Location(file="demo.py", line=7)
    x = b.var(b.call(b.function("half", {"x": F32}, lambda _, x: x * 0.5), 1.0))
    with b.loop(data.length) as k, b.block():
        x.set(b.apply("fma", -x, x, (k < i).select(x, 2.0)))
    with b.if_(x > 0):
        b.trap("too large", data.atomic("compare_exchange", i, 1, 2))
    with b.else_():
        data.view("vec2u32")[i] = b.vector(data.view(vyre_spec.VEC2U32)[0].lane(1), x.cast("u32"))
    b.scan("add", b.broadcast(b.rank(i, 2), 0))
    for program in (b.build_flat(), b.build()):
        assert repr(program) == repr(vyre_spec.loads(vyre_spec.dumps(program)))
        assert program == vyre_spec.Program.model_validate(program.model_dump())


def use_value_outside_scope(b):
    with b.if_(b.local_id() == 0):
        inner = b.local_id() + 1
    return inner + 1


@pytest.mark.parametrize(
    ("misuse", "message_pattern"),
    [
        (lambda b: b.local_id() + b.lit(1, I32), r"add does not take \(u32, i32\)"),
        (lambda b: b.local_id() + -1, "-1 does not fit u32"),
        (lambda b: b.local_id() * 0.5, "0.5 does not fit u32"),
        (lambda b: b.local_id() + "1", "not a bit pattern"),
        (lambda b: b.local_id() + None, "not a number"),
        (lambda b: bool(b.local_id() == 0), "builder.if_"),
        (lambda b: range(b.local_id()), "builder.loop"),
        (lambda b: b.lit(-7) // 2, "does not floor"),
        (lambda b: b.lit(1.0).bitcast(vyre_spec.U64), "no bitcast of f32 to u64"),
        (lambda b: b.apply("popcnt", 1), "popcount"),
        (lambda b: b.local_id(3), "axis"),
        (lambda b: b.read_only("a", "u7"), "element"),
        (lambda b: b.read_only("a", F32).__setitem__(0, 1), "make it read_write"),
        (lambda b: b.else_().__enter__(), "does not follow"),
        (lambda b: Builder(workgroup_size=1).local_id() + b.local_id(), "another builder"),
        (lambda b: setattr(b, "at", "demo.py:7"), "not a source location"),
        (lambda b: b.compute(1, U32), "not an expression"),
        (lambda b: b.read_only("a", U32).view("u7"), "not a type"),
        (lambda b: b.vector(1, 2).lane(1.0), "no lane"),
        (lambda b: b.trap(""), "message cannot be ''"),
        (lambda b: b.reduce("sub", 1), "op cannot be 'sub'"),
        (lambda b: b.rank(0, 9), "bits cannot be 9"),
        (lambda b: b.function("", {}, lambda _: 0), "name cannot be ''"),
        (lambda b: Builder(workgroup_size=0.5), "workgroup_size cannot be 0.5"),
        (lambda b: b.lit(1, int), "not a type"),
        (lambda b: b.lit_from_bits(-1, F32), "not a bit pattern of f32"),
        (lambda b: b.lit_from_bits(0.5, F32), "give the bits as an int"),
        (lambda b: b.let(1, 7), "name cannot be 7"),
        (lambda b: b.var(1, name="\ud800"), "name cannot be"),
        (lambda b: b.assign(b.local_id(), 1), "not a Variable"),
        (lambda b: b.apply(b.local_id()), "name an operator"),
        (lambda b: b.apply("select"), "select takes 3"),
        (lambda b: b.convert("round", 1, F32), "no conversion 'round'"),
        (lambda b: b.lane(1, 0), "u32 has no lane"),
        (lambda b: b.barrier(storage=None), "storage cannot be None"),
        (lambda b: b.emit("break"), "not a statement"),
        (lambda b: b.declare("a"), "not a Buffer"),
        (lambda b: b.read_only("a", U32).dim(-1), "axis cannot be -1"),
        (lambda b: b.private("a", U32, 10**5000), "count cannot be a huge number"),
        (lambda b: b.function("f", [U32], lambda _, x: x), "dict of types"),
        (lambda b: b.function("f", {"x": U32}, lambda x: x), "a builder and then each parameter"),
        (lambda b: b.call("f", 1), "not a Function"),
        (use_value_outside_scope, "after the `with` block"),
    ],
)
def test_invalid_call_raises_build_error(b, misuse, message_pattern):
    with pytest.raises(BuildError, match=message_pattern):
        misuse(b)


def test_builder_accepts_type_names(b):
    assert b.lit(-1, "i32").type is b.var(0, "i32").type is b.lit_from_bits(1, "i32").type is I32


def test_build_validates_program(b):
    with b.if_(b.local_id() == 0):
        b.barrier()
    with pytest.raises(ValidationError) as caught:
        b.build()
    assert [diagnostic.code for diagnostic in caught.value.diagnostics] == ["divergent"]

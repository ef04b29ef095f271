"""Valid calls of the builder, each with one argument replaced by an unusual value."""

import numpy as np

import vyre_spec
from vyre_spec import F32, U32, Builder

CALLS = [
    "Builder({'n'}, workgroup_size={1}, floats={'fast'}, lookup_binding={None}).build({()})",
    "b.read_only({'r'}, {U32}, binding={5})[{0}]",
    "b.uniform({'u'}, {U32}, {4})[0]",
    "b.workgroup({'w'}, {F32}, {4})[0]",
    "b.declare({m.buffer.model_copy(update=dict(name='d'))})",
    "b.lit({1}, {U32}) + 1",
    "b.lit_from_bits({1}, {F32}) + 1",
    "b.to_typed_value({1}, {U32}, 'it') + 1",
    "b.to_value({1}, {U32}) + 1",
    "b.let({i}, {'x'})",
    "b.var({1}, {U32}, {'x'}).set({2})",
    "b.assign({v}, {1})",
    "b.apply({'add'}, {i}, {1})",
    "b.apply({'select'}, {i < 1}, {i}, {i})",
    "b.apply('select', {i})",
    "b.apply({'fma'}, {1.0}, {2.0}, {3.0})",
    "b.convert({'cast'}, {i}, {F32})",
    "i.cast({F32}), i.bitcast({F32}), i + {1}, i << {1}, i // {1}, i.min({1})",
    "(i < 1).select({i}, {1})",
    "b.lane({b.vector(i, i)}, {0}), b.vector({i}, {1})",
    "b.id({'local_id'}, {0}) + 1",
    "b.barrier(storage={True})",
    "b.trap({'m'}, {1})",
    "b.reduce({'add'}, {i}), b.scan({'add'}, {i}), b.broadcast({i}, {0}), b.rank({i}, {2})",
    "b.function({'g'}, {dict(x=U32)}, {lambda _, x: x})",
    "b.function('g', dict(x={U32}), lambda _, x: {1})",
    "b.call({f}, {1}), b.include({f})",
    "b.emit({vyre_spec.statements.Barrier()})",
    "b.compute({i.expr}, {U32}, {'x'}) + 1",
    "m[{0}] = {1}",
    "m.dim({0}) + m.view({None}).length + m[{0}]",
    "m.atomic({'add'}, {0}, {1}, {None})",
    "b.at = {None}",
    "with b.if_({True}): m[0] = 1",
    "with b.loop({0}, {2}) as k: m[k] = 1",
    "b.call(f, 1); b.compute(vyre_spec.expressions.Call(op_id='z', args=()), U32); b.build({()})",
]
UNUSUAL_ARGUMENTS = [
    *("None", "True", "0", "-1", "3", "2**32", "2**64", "10**5000", "0.5", "float('nan')", "1j"),
    *("''", "'u32'", "'x'", "'_0'", "'\\ud800'", "b'x'", "()", "(1, 2)", "[]", "[[]]", "dict(a=1)"),
    *("U32", "vyre_spec.BYTES", "vyre_spec.VEC2U32", "int", "object()", "np.uint32(1)"),
    *("np.arange(3)", "i", "v", "m", "f", "b", "b.lit(1.0)", "Builder(workgroup_size=1).lit(1)"),
]


def generate_call(rng):
    parts = rng.choice(CALLS).replace("}", "{").split("{")
    parts[rng.randrange(1, len(parts), 2)] = f"({rng.choice(UNUSUAL_ARGUMENTS)})"
    return "".join(parts)


def run_builder_call(code):
    """Execute `code` on a builder, and check that the program survives a JSON round trip."""
    b = Builder(workgroup_size=4)
    names = {"b": b, "m": b.read_write("m", U32), "i": b.local_id(), "v": b.var(0)}
    names["f"] = b.function("f", {"x": U32}, lambda _, x: x)
    exec(
        code, {"np": np, "vyre_spec": vyre_spec, "Builder": Builder, "U32": U32, "F32": F32} | names
    )
    program = b.build()
    try:
        parsed = vyre_spec.loads(vyre_spec.dumps(program))
    except vyre_spec.VyreError as error:
        raise AssertionError(f"the built program cannot be loaded: {error}") from None
    assert repr(parsed) == repr(program)

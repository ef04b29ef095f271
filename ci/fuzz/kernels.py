"""Generates kernels that are valid Python, and valid vyre except for one or two parts."""

import linecache
import math
import textwrap
from collections import namedtuple

import numpy as np
from mutation import expand_grammar

import vyre

PYTHON_FUNCTIONS = (
    "abs all any bin bool chr divmod enumerate float int isinstance len max min ord pow range "
    "reversed round sorted sum tuple zip math.floor math.sqrt math.isnan math.factorial math.comb "
    "np.where np.clip np.minimum np.add np.float32 np.uint8 Pair double"
)
VYRE_FUNCTIONS = (
    "u32 i32 u64 i64 f16 f32 f64 bool bytes vec2u32 sqrt fma exp floor round sign is_nan popcount "
    "clz mul_hi abs_diff select bitcast atomic_add atomic_load atomic_compare_exchange shared "
    "private barrier workgroup_reduce workgroup_scan workgroup_broadcast workgroup_rank trap "
    "unroll invocation_id local_id workgroup_id num_workgroups workgroup_size load_run store_run In"
)
FUNCTIONS = [*PYTHON_FUNCTIONS.split(), *(f"vyre.{name}" for name in VYRE_FUNCTIONS.split())]
GRAMMAR = {
    "word": [
        *("i", "n", "v", "v", "1", "7", "a[$word]", "($word $operator $word)", "double($word)"),
        *("($word if $test else $word)", "vyre.u32($any)", "min($word, $word)", "$any"),
    ],
    "test": ["i < 3", "$word == $word", "($test and $test)", "(not $test)", "$any"],
    "any": [
        *["$plain", "$unusual", "$call", "$call", "($operand $operator $operand)"] * 3,
        *(
            "$plain[$any]",
            "$operand[$operand]",
            "$operand[$operand:$operand]",
            "$operand[$operand, $operand]",
        ),
        *(
            "($operand $comparison $operand)",
            "($any, $any)",
            "(-$operand)",
            "(~$operand)",
            "$plain.$field",
        ),
        *("($any or $any)", "($operand if $test else $operand)", "[$any for k in $items]"),
        *(
            "$function($any for k in $items)",
            "(lambda k=$operand: $any)()",
            "$plain.$field($operand)",
        ),
    ],
    "operand": ["$plain", "$plain", "$unusual"],
    "call": [
        *["$function($operand)", "$function($operand, $operand)", "$function($any)"] * 2,
        *("$function()", "$function($operand, $operand, $operand)", "$function(*$operand)"),
        *("$function($operand, $keyword=$operand)", "$function($type, $operand)"),
        *("$function('add', $operand)", "$function(out, $operand, $operand)"),
    ],
    "plain": [*"inxvkat", "out", "grid", "data", "TABLE", "ROWS", "0", "1", "2", "(i, x)", "True"],
    "unusual": [
        *("None", "...", "''", "'add'", "'\\ud800'", "b'ab'", "()", "(-1)", "0.5", "1e999", "1j"),
        *("math.nan", "(2**31)", "(2**32)", "(2**64)", "(10**400)", "(2**20000)", "{1}", "EMPTY"),
        *("range(0)", "range(2**40)", "range(2**70)", "vyre.i64(i)", "vyre.f16(x)", "(i < 2)"),
        *("vyre.vec2u32(i, n)", "int(i)", "Pair(i, 1)", "((1, 2), (3,))", "$function", "$type"),
    ],
    "type": ["vyre.u32", "vyre.f64", "vyre.bool", "vyre.bytes", "vyre.vec4u32", "int", "a.dtype"],
    "items": ["range(3)", "range($word)", "(1, 2)", "a", "TABLE", "$any"],
    "function": FUNCTIONS,
    "operator": [*"+-*/%&|^@+-*&", "//", "**", "<<", ">>"],
    "comparison": ["<", "==", ">=", "in", "not in", "is"],
    "field": ["shape", "size", "dtype", "ndim", "first", "real", "bit_length", "index", "count"],
    "keyword": ["start", "key", "default", "axis", "storage", "strict", "dtype"],
    "target": [*"vvvkt", "out[$word]", "out[i]", "v, k", "k, *t", "$plain[$any]", "t.first"],
    "simple": [
        *["$target = $word", "k = $any", "out[i] = $word"] * 3,
        *("v $operator= $word", "out[i] $operator= $any", "k: $operand = $operand", "$any"),
        *("assert $test", "assert $test, $operand", "return", "return $any", "break", "continue"),
        "for _ in vyre.unroll(range(60)): t = $any",
    ],
    "body": ["    k = $call", "    k = $call", "    k = $any", "    out[i] = vyre.u32($any)"],
    "head": ["if $test", "if $test", "while $test", "for k in $items", "for $target in $items"],
}
HEADER = """
@vyre.kernel(workgroup_size=4)
def fuzzed(n: vyre.u32, x: vyre.f32, a: vyre.In[vyre.u32], grid: vyre.In[vyre.f32, 2],
           data: vyre.In[vyre.bytes], out: vyre.InOut[vyre.u32]):
    i, v, k, t = vyre.invocation_id(), 0, 1, (1, 2)
"""


@vyre.function
def double(value):
    return value + value


CAPTURED = {
    "vyre": vyre,
    "np": np,
    "math": math,
    "double": double,
    "Pair": namedtuple("Pair", "first second"),
    "TABLE": np.arange(12, dtype=np.uint32),
    "ROWS": [[1, 2], [3, 4]],
    "EMPTY": np.zeros((0, 2)),
}


def generate_block(rng, depth):
    return "".join(
        textwrap.indent(generate_statement(rng, depth), "    ") for _ in range(rng.randint(1, 2))
    )


def generate_statement(rng, depth):
    if not depth or rng.randrange(4):
        return expand_grammar(rng, GRAMMAR, "simple", rng.randint(1, 3)) + "\n"
    if not rng.randrange(6):
        return f"def inner(v):\n{generate_block(rng, depth - 1)}k = inner(i)\n"
    head = expand_grammar(rng, GRAMMAR, "head", 1)
    text = f"{head}:\n{generate_block(rng, depth - 1)}"
    return (
        f"{text}else:\n{generate_block(rng, depth - 1)}"
        if "if" in head and rng.randrange(2)
        else text
    )


def generate_source(rng):
    """Return a syntactically valid kernel body, drawn with `rng`, to follow `HEADER`."""
    while True:
        body = (
            generate_block(rng, 2) if rng.randrange(2) else expand_grammar(rng, GRAMMAR, "body", 1)
        )
        try:
            compile(HEADER + body, "", "exec")
            return body
        except SyntaxError:
            pass


def compile_source(body):
    text = HEADER + body
    name = "<fuzzed>"
    names = dict(CAPTURED)
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    exec(compile(text, name, "exec"), names)
    program = names["fuzzed"].program
    vyre.to_wgsl(program)

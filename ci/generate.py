"""Writes the files that are generated from the code. With `--check`, lists the stale ones."""

import inspect
import sys
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import vyre
from vyre.ops.kit.family import format_declaration
from vyre_conform.mutants import MUTANTS
from vyre_spec import F32, F64, OPERATORS, Program, dumps
from vyre_spec.casts import CASTS
from vyre_spec.operators import MATH_OPERATORS
from vyre_spec.ops import load_installed_ops
from vyre_spec.schema import DOCUMENTS, generate_schema
from vyre_spec.transcendentals import definition
from vyre_spec.types import VALUES
from vyre_spec.validation.diagnostics import DiagnosticCode

ROOT = Path(__file__).parent.parent
NOTICE = "<!-- Made by ci/generate.py. -->"


def format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def render_operators_page():
    def format_result(operator, type_):
        result_type = dict(zip(operator.types, operator.signatures.values(), strict=True)).get(
            type_
        )
        return "" if result_type is None else "✓" if result_type is type_ else result_type.value

    def format_laws(operator):
        return "; ".join(
            law.name
            + ("" if set(law.types) == set(operator.types) else f" ({' '.join(law.types)})")
            for law in operator.laws
        )

    def format_conversions(source, target):
        return " ".join(kind[0] for kind, pairs in CASTS.items() if (source, target) in pairs)

    operators = OPERATORS.values()
    by_type = [[f"`{o.name}`", *[format_result(o, t) for t in VALUES]] for o in operators]
    meanings = [[f"`{o.name}`", str(o.arity), o.summary, format_laws(o)] for o in operators]
    casts = [[f"**{s}**", *[format_conversions(s, t) for t in VALUES]] for s in VALUES]
    return f"""{NOTICE}
# Operators and casts

[The language](language.md) gives their exact meaning.

## Operator by type

A tick means that the result has the operands' type; otherwise the result's type is named.
A shift count is always `u32`, and the condition of `select` is `bool`.

{format_table(["", *VALUES], by_type)}

## Meanings and laws

A law holds bit for bit, on the types in brackets or else on all of the operator's.

{format_table(["Operator", "Operands", "Result", "Laws"], meanings)}

## Casts

From the row's type to the column's: `c` for `cast`, `b` for `bitcast`.

{format_table(["", *VALUES], casts)}
"""


def render_diagnostics_page():
    return f"""{NOTICE}
# Diagnostics

A diagnostic has a `code`, a JSON Pointer `path`, a `message` and a `fix`. Match on the code, which
is stable. `validate` gives them as a list; `loads` raises a `ValidationError` that has them as
`diagnostics`. Structural errors, the first five here, are reported before semantic errors.

Its `at` is the [source location](language.md#statements) of the innermost statement on its path
that has one, or None. The printed text has it after the path. `to_json()` gives the fields as an
object, without an `at` that is None. `vyre validate --json` prints such objects, in one line
`{{"file", "diagnostics"}}` for each file.

```python
import vyre_spec

try:
    vyre_spec.loads('{{"vyre": 1, "workgroup_size": [0, 1, 1], "buffers": [], "entry": []}}')
except vyre_spec.ValidationError as error:
    locations = [(diagnostic.code, diagnostic.path) for diagnostic in error.diagnostics]
assert locations == [("workgroup-size", "/workgroup_size")]
```

{format_table(["Code", "Meaning"], [[f"`{code}`", code.meaning] for code in DiagnosticCode])}
"""


def render_mutants_page():
    rows = [[f"`{name}`", mutant.about] for name, mutant in MUTANTS.items()]
    return f"""{NOTICE}
# Mutants

These {len(rows)} backends are wrong on purpose, and the default run catches each. They include
every [driver fault](driver-faults.md) that is silent. `vyre-conform mutants` tries them all,
and `vyre-conform run --backend vyre_conform.mutants:NAME` shows what a failure looks like.

{format_table(["Name", "What is wrong"], rows)}
"""


def render_ops_page():
    def format_section(name, ops):
        description = inspect.getdoc(attrgetter(name)(vyre.ops))
        return "\n\n".join([f"## {name}", description, *map(format_entry, ops)])

    def format_entry(op):
        law_names = "; ".join(law.name for law in op.laws) if op.category == "composed" else ""
        text = op.description.replace("\n\nTypes:", " Types:") + f" Laws: {law_names}." * bool(
            law_names
        )
        return f"**`{format_declaration(op)}`**\\\n{text}"

    families = groupby(load_installed_ops(), lambda op: op.id.rpartition(".")[0])
    sections = [
        format_section(*family)
        for family in families
        if family[0].split(".")[0] in vyre.ops.__all__
    ]
    body = "\n\n".join(sections)
    return f"""{NOTICE}
# Every op

[Library ops](ops.md) says what holds for all of them, and what the types here mean. A name that is
a keyword of Python gets an underscore, as in `vyre.ops.primitive.bitwise.and_`.

{body}
"""


def dump_transcendentals():
    """Return the f32 and f64 math functions as JSON, for a backend that cannot call Python."""
    functions = tuple(definition(op, type_) for op in MATH_OPERATORS for type_ in (F32, F64))
    program = Program(workgroup_size=(1, 1, 1), buffers=(), functions=functions, entry=())
    return dumps(program) + "\n"


def generate_files():
    """Return the contents of each generated file, by path."""
    files = {
        "docs/every-op.md": render_ops_page(),
        "docs/mutants.md": render_mutants_page(),
        "docs/operators.md": render_operators_page(),
        "docs/diagnostics.md": render_diagnostics_page(),
        "docs/transcendentals.json": dump_transcendentals(),
    }
    for directory in ("schemas", "packages/vyre-spec/src/vyre_spec/schemas"):
        files |= {f"{directory}/{name}.schema.json": generate_schema(name) for name in DOCUMENTS}
    return {ROOT / name: text.encode() for name, text in files.items()}


if __name__ == "__main__":
    stale = {
        p: data for p, data in generate_files().items() if not p.exists() or p.read_bytes() != data
    }
    for path, data in stale.items():
        print(path.relative_to(ROOT))
        if "--check" not in sys.argv:
            path.write_bytes(data)
    sys.exit(bool(stale) and "--check" in sys.argv)

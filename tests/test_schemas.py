"""Tests of the schemas with ajv and TypeScript, which `ci/setup --node` installs."""

import json
import subprocess
from pathlib import Path

import jsonschema
import pytest

from vyre_conform.report.certificate import compute_digest
from vyre_spec import ValidationError, limits, load_case, load_plan, loads, program_hash
from vyre_spec.case import Request
from vyre_spec.certificate import load_certificate
from vyre_spec.schema import DOCUMENTS

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / "ci/schemas"
LOADERS = {"program": loads, "plan": load_plan, "case": load_case, "certificate": load_certificate}
STORED = {name: json.loads((ROOT / f"tests/stored/1/{name}.json").read_bytes()) for name in LOADERS}
CASES = sorted((ROOT / "packages/vyre-conform/src/vyre_conform/cases").glob("*.json"))

ZERO = {"kind": "lit", "type": "u32", "value": 0}
LOAD = {"kind": "load", "buffer": "out", "index": ZERO}
STORE = {"kind": "store", "buffer": "out", "index": ZERO, "value": ZERO}
ATOMIC = {"kind": "atomic", "op": "load", "buffer": "out", "index": ZERO}
VECTOR = {"kind": "vector", "lanes": [ZERO] * 4}
OUT = {"name": "out", "access": "read_write", "element": "u32"}


def make_program(*entry, **fields):
    program = {"vyre": 1, "workgroup_size": [1, 1, 1], "buffers": [OUT], "entry": list(entry)}
    return "program", program | fields


def make_eval(value):
    return make_program({"kind": "eval", "value": value})


def make_literal(type_, value):
    return make_eval({"kind": "lit", "type": type_, "value": value})


def change_stored(name, **fields):
    return name, STORED[name] | fields


VALID = [
    *STORED.items(),
    *(change_stored(name, **{"$schema": "../schemas/x.json"}) for name in STORED),
    *(("case", json.loads(path.read_bytes())) for path in CASES),
    (
        "program",
        json.loads((ROOT / "packages/vyre-spec/src/vyre_spec/version_1_math.json").read_bytes()),
    ),
    change_stored("case", program=STORED["case"]["program"] | {"$schema": "x"}),
    change_stored("plan", programs=[p | {"$schema": "x"} for p in STORED["plan"]["programs"]]),
    make_program(workgroup_size=[1, 1024, 1], buffers=[OUT | {"count": None}]),
    make_eval(ATOMIC | {"value": None}),
    make_eval({"kind": "lane", "value": VECTOR, "lane": 3}),
    make_literal("u32", 0xFFFF_FFFF),
    make_literal("i32", -(1 << 31)),
    make_literal("u64", (1 << 64) - 1),
    make_literal("bool", 1),
    make_literal("f16", 1e9),
    ("protocol", {"vyre": 1, "name": "mine", "types": ["i32"]}),
    (
        "protocol",
        {key: STORED["case"][key] for key in Request.model_fields if key in STORED["case"]},
    ),
    ("protocol", {"outputs": {"out": [[1, "0x2"]], "text": "00ff"}}),
    ("protocol", {"$schema": "x", "limit": "too many buffers"}),
]
ILL_TYPED = [
    make_program(STORE | {"index": "banana"}),
    make_program(STORE | {"colour": 1}),
    make_program({"kind": "store", "buffer": "out", "index": ZERO}),
    make_program({"kind": "goto"}),
    make_program({"kind": "block", "body": [ZERO]}),
    make_program(STORE | {"view": "f32"}),
    make_program(workgroup_size=[1, 1]),
    make_program(buffers=[OUT | {"access": "uniform"}]),
    make_program(**{"$schema": 1}),
    make_eval(LOAD | {"index": "banana"}),
    make_eval(LOAD | {"inner": [0]}),
    make_eval({"kind": "load", "buffer": "out"}),
    make_eval({"kind": "cast", "target": "u32", "value": "banana"}),
    make_eval({"kind": "binary", "op": "plus", "left": ZERO, "right": ZERO}),
    make_eval({"kind": "cast", "target": "u32", "value": None}),
    make_eval(ATOMIC | {"value": "banana"}),
    make_eval(LOAD | {"index": ZERO | {"type": "banana"}}),
    make_eval(VECTOR | {"lanes": [ZERO] * 5}),
    make_literal("bytes", 0),
    change_stored(
        "plan", steps=[{"kind": "read", "name": "n", "buffer": "data", "index": "banana"}]
    ),
    change_stored("plan", steps=[{"kind": "let", "name": "n", "value": ZERO}]),
    change_stored("case", inputs={"a": [[None]]}),
    change_stored("certificate", finished="yes"),
    ("protocol", {}),
    ("protocol", {"limit": "both", "error": "both"}),
]
OUT_OF_RANGE = [
    make_program(workgroup_size=[0, 1, 1]),
    make_program(workgroup_size=[1, 1, 1025]),
    make_program(buffers=[OUT | {"count": 4}]),
    make_program(buffers=[OUT | {"access": "private", "count": 0}]),
    make_eval({"kind": "lane", "value": VECTOR, "lane": 4}),
    make_eval({"kind": "dim", "buffer": "out", "axis": 8}),
    make_literal("u32", -1),
    make_literal("u32", 1.5),
    make_literal("u32", 1 << 32),
    make_literal("i32", 1 << 31),
    make_literal("f32", True),
    make_literal("f32", "banana"),
]


TYPESCRIPT_USAGE = """
import type { Expr, Load, Stmt } from "./program.schema";
const makeLoad = (index: Expr): Expr => ({ kind: "load", buffer: "a", index });
const getIndex = (node: Expr): Expr => (node.kind === "load" ? node.index : node);
const unwrap = (node: Expr): Expr => (node.kind === "cast" ? unwrap(node.value) : node);
const flatten = (s: Stmt): Stmt[] => (s.kind === "loop" ? s.body.flatMap(flatten) : [s]);
// @ts-expect-error
const load: Load = { kind: "load", buffer: "a", index: "banana" };
"""


def make_deep_program(leaf):
    """Return a program that nests the fields that several kinds share, around `leaf`."""
    for depth in range(limits.MAX_EXPRESSION_DEPTH // 2):
        wrapper = {"kind": "workgroup_broadcast", "source": ZERO}
        leaf = wrapper | {"value": leaf} if depth % 2 else ATOMIC | {"index": leaf}
    statement = STORE | {"value": leaf}
    for _ in range(limits.MAX_STATEMENT_DEPTH // 2):
        statement = {"kind": "block", "body": [statement]}
    return make_program(statement)


def run_node(script, *arguments, **options):
    assert (TOOLS / "node_modules").is_dir(), "run ci/setup --node"
    argv = ["node", TOOLS / script, *arguments]
    return subprocess.run(argv, capture_output=True, text=True, timeout=600, **options)


def test_strict_ajv_accepts_exactly_the_valid_documents():
    valid = [*VALID, make_deep_program(ZERO)]
    documents = [*valid, *ILL_TYPED, *OUT_OF_RANGE, make_deep_program("banana")]
    assert {name for name, _ in documents} == set(DOCUMENTS)
    process = run_node("validate.js", input=json.dumps(documents))
    assert (process.returncode, process.stderr) == (0, "")
    verdicts = zip(documents, json.loads(process.stdout), strict=True)
    assert [document for document, is_valid in verdicts if is_valid] == valid


def test_generated_typescript_accepts_valid_and_rejects_ill_typed_documents(tmp_path):
    generator = "node_modules/json-schema-to-typescript/dist/src/cli.js"
    process = run_node(generator, "-i", ROOT / "schemas", "-o", tmp_path)
    assert process.returncode == 0, process.stderr
    types = {name: name.title() for name in DOCUMENTS} | {"protocol": "Message"}
    lines = [f'import type {{ {type_} }} from "./{name}.schema";' for name, type_ in types.items()]
    for index, (name, document) in enumerate(VALID + ILL_TYPED):
        lines += ["// @ts-expect-error"] * (index >= len(VALID))
        lines.append(f"const document{index}: {types[name]} = {json.dumps(document)};")
    (tmp_path / "documents.ts").write_text("\n".join([*lines, TYPESCRIPT_USAGE]))
    compiler = "node_modules/typescript/bin/tsc"
    process = run_node(compiler, "--strict", "--noEmit", "documents.ts", cwd=tmp_path)
    assert process.returncode == 0, process.stdout + process.stderr


def test_loaders_agree_with_the_examples():
    for name, document in VALID:
        if name in LOADERS:
            LOADERS[name](json.dumps(document))
    for name, document in ILL_TYPED + OUT_OF_RANGE:
        if name in LOADERS:
            with pytest.raises(ValidationError):
                LOADERS[name](json.dumps(document))


def test_jsonschema_descends_into_each_node_once():
    schema = json.loads((ROOT / "schemas/program.schema.json").read_bytes())
    visit_count = 0

    def check_reference(validator, reference, instance, schema):
        nonlocal visit_count
        visit_count += instance == "banana" and reference == "#/$defs/Expr"
        assert visit_count <= 6  # one for each kind of statement that has a `value`
        return jsonschema.Draft202012Validator.VALIDATORS["$ref"](
            validator, reference, instance, schema
        )

    validator = jsonschema.validators.extend(
        jsonschema.Draft202012Validator, {"$ref": check_reference}
    )
    assert not validator(schema).is_valid(make_deep_program("banana")[1])
    assert visit_count


@pytest.mark.parametrize("name", DOCUMENTS)
def test_schema_has_versioned_id(name):
    schema = json.loads((ROOT / f"schemas/{name}.schema.json").read_bytes())
    assert schema["$id"] == f"urn:vyre:schema:1:{name}"


def test_schema_key_changes_no_model_hash_or_digest():
    loaded = {
        name: load(json.dumps({"$schema": f"{name}.schema.json"} | STORED[name]))
        for name, load in LOADERS.items()
    }
    assert loaded == {name: load(json.dumps(STORED[name])) for name, load in LOADERS.items()}
    assert program_hash(loaded["program"]).startswith("170d239f97908f4a")
    assert compute_digest(loaded["certificate"]) == STORED["certificate"]["digest"]

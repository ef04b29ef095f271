import hashlib
import json
import subprocess
import sys
import zlib
from decimal import Decimal

import pydantic
import pytest

import vyre_spec
from vyre_spec import BF16, F16, F32, F64, I64, U64, Array, Tensor, Type, ValidationError
from vyre_spec.expressions import Lit
from vyre_spec.literals import encode
from vyre_spec.serialize import append_hash_to_name

NON_CANONICAL = """{
  "workgroup_size": [2, 1, 1.0], "vyre": 1, "floats": "exact", "functions": [], "name": "é\\n",
  "buffers": [{"name": "x", "element": "f32", "access": "read_write", "binding": 0}],
  "entry": [{"kind": "store", "buffer": "x", "at": {"file": "k.py", "line": 3},
             "index": {"kind": "lit", "type": "u32", "value": "0x10"},
             "value": {"kind": "lit", "type": "f32", "value": -0.0}}]
}"""
AT = '"at":{"file":"k.py","line":3},'
CANONICAL = (
    '{"buffers":[{"access":"read_write","element":"f32","name":"x"}],'
    f'"entry":[{{{AT}"buffer":"x","index":{{"kind":"lit","type":"u32","value":16}},'
    '"kind":"store","value":{"kind":"lit","type":"f32","value":"0x80000000"}}],'
    '"name":"é\\n","vyre":1,"workgroup_size":[2,1,1]}'
)


def test_canonical_json_and_hash():
    program = vyre_spec.loads(NON_CANONICAL)
    assert vyre_spec.dumps(program) == CANONICAL
    assert vyre_spec.loads(CANONICAL) == program
    without_locations = CANONICAL.replace(AT, "").encode()
    assert vyre_spec.program_hash(program) == hashlib.sha256(without_locations).hexdigest()


def test_integer_negative_zero_keeps_sign():
    assert vyre_spec.dumps(vyre_spec.loads(NON_CANONICAL.replace("-0.0", "-0"))) == CANONICAL


def test_wire_format_round_trip():
    wire = vyre_spec.to_wire(vyre_spec.loads(NON_CANONICAL))
    assert (wire[:5], zlib.decompress(wire[5:])) == (b"VYRE\x01", CANONICAL.encode())
    assert vyre_spec.dumps(vyre_spec.loads(wire)) == CANONICAL


def test_models_are_frozen():
    with pytest.raises(pydantic.ValidationError, match="frozen"):
        vyre_spec.loads(CANONICAL).name = "other"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_loads_detects_text_encoding(encoding):
    saved = NON_CANONICAL.replace("\n ", "\r\n ").encode(encoding)
    assert vyre_spec.dumps(vyre_spec.loads(saved)) == CANONICAL


def test_loads_accepts_byte_order_mark_in_text():
    assert vyre_spec.dumps(vyre_spec.loads("\ufeff" + NON_CANONICAL)) == CANONICAL


WIRE = b"VYRE\x01" + zlib.compress(CANONICAL.encode())
TOO_MANY_STATEMENTS = json.dumps({"vyre": 1, "entry": [{"kind": "if", "then": [0] * 100_000}]})


@pytest.mark.parametrize(
    ("data", "code", "message_pattern"),
    [
        ("", "malformed", "line 1 column 1"),
        (CANONICAL[:-1], "malformed", "not valid JSON"),
        (NON_CANONICAL.encode("latin-1"), "malformed", "utf-8"),
        (NON_CANONICAL.replace("-0.0", "NaN"), "malformed", "bit pattern"),
        (NON_CANONICAL.replace("-0.0", "1e99999999999999999999"), "malformed", "exponent"),
        (NON_CANONICAL.replace("-0.0", "9" * 5000), "malformed", "digits"),
        ('{"vyre": 1, "vyre": 1}', "malformed", "'vyre' twice"),
        ("[]", "bad-field", "object"),
        ("[" * 100_000, "too-deep", "nested"),
        (None, "malformed", "NoneType"),
        (WIRE[:-3], "malformed", "truncated"),
        (WIRE + b"\n", "malformed", "trailing bytes"),
        (WIRE[:9] + b"\xff" * 9 + WIRE[18:], "malformed", "corrupt"),
        (b"VYRE\x03" + WIRE[5:], "version", "version 3"),
        (b"VYRE\x01" + zlib.compress(bytes(65 << 20), 1), "too-large", "64 MiB"),
        (" ", "malformed", "it is empty"),
        ("// a note\n" + CANONICAL, "malformed", "at '// a note"),
        ('{"vyre": "1"}', "version", "'1', which is not an integer"),
        (TOO_MANY_STATEMENTS, "too-large", "more than 100,000 statements"),
    ],
    ids=range(19),
)
def test_loads_reports_malformed_data(data, code, message_pattern):
    with pytest.raises(ValidationError, match=message_pattern) as caught:
        vyre_spec.loads(data)
    assert [diagnostic.code for diagnostic in caught.value.diagnostics] == [code]


@pytest.mark.parametrize(
    ("type_", "value", "bits"),
    [
        # Just above a tie in f32, and exactly on it once rounded to f64.
        (F32, Decimal("1.00000005960464477539062500000000001"), 0x3F800001),
        (F32, Decimal("1.000000059604644775390625" + "0" * 2000 + "1"), 0x3F800001),
        (F32, Decimal("1.000000059604644775390625"), 0x3F800000),
        (F32, Decimal("-1e-999999"), 0x80000000),
        (F32, Decimal("1e999999"), 0x7F800000),
        (F32, 2**24 + 1, 0x4B800000),
        (F16, 65519.99, 0x7BFF),
        (F16, 65520, 0x7C00),
        (F16, 2.0**-25, 0),
        (BF16, 1.00390626, 0x3F81),
        (F64, Decimal("4.9e-324"), 1),
        (F64, Decimal("-0.1"), 0xBFB999999999999A),
    ],
)
def test_encode_rounds_decimal_once(type_, value, bits):
    assert encode(type_, value) == bits


def test_integers_past_2_to_the_53_are_written_as_strings():
    assert Lit(type=U64, value=2**53).value == 2**53
    assert Lit(type=U64, value=2**53 + 1).value == "0x0020000000000001"
    assert Lit(type=I64, value=-(2**63)).value == "0x8000000000000000"
    assert Lit(type=I64, value="0xffffffffffffffff").value == -1


def test_type_sizes():
    sizes = {"bool": 4, "u32": 4, "i32": 4, "f32": 4, "u64": 8, "i64": 8, "f64": 8, "f16": 2}
    sizes |= {"bf16": 2, "vec2u32": 8, "vec4u32": 16, "bytes": 0}
    sizes |= {"u8": 1, "i8": 1, "u16": 2, "i16": 2}
    assert {type_.value: type_.size_bytes for type_ in Type} == sizes
    assert Array(element_size=8).size_bytes == Tensor(element=F32, rank=2).size_bytes == 0


def run_spec_command(*arguments):
    argv = [sys.executable, "-m", "vyre_spec", *map(str, arguments)]
    return subprocess.run(argv, capture_output=True, text=True, encoding="utf-8")


def test_command_validates_files_and_prints_schema(tmp_path):
    valid_path = tmp_path / "good.vyre"
    invalid_path = tmp_path / "bad.json"
    valid_path.write_bytes(WIRE)
    invalid_path.write_bytes(CANONICAL.replace('"buffer":"x"', '"buffer":"\\u001b[2J"').encode())
    assert run_spec_command("validate", valid_path).returncode == 0
    failed = run_spec_command("validate", invalid_path, tmp_path / "missing", tmp_path, valid_path)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 3)
    assert "unknown-buffer at /entry/0/buffer" in failed.stderr
    assert "\x1b" not in failed.stderr
    assert "good.vyre: valid" in failed.stdout
    assert run_spec_command("validate").returncode == 2
    assert json.loads(run_spec_command("schema").stdout)["title"] == "Program"


@pytest.mark.parametrize("name", [None, "", "é\n", ',"vyre":1,"name":"'])
def test_append_hash_to_name_caches_correct_hash(name):
    program = vyre_spec.loads(NON_CANONICAL).model_copy(update={"name": name})
    named = append_hash_to_name(program)
    assert named.name == f"{name} {vyre_spec.program_hash(program):.12}"
    assert vyre_spec.program_hash(named) == vyre_spec.program_hash(named.model_copy())

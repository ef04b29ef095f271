"""Tests of `exec:` backends, which speak the JSON Lines protocol."""

import json
import shlex
import sys
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path

import jsonschema
import psutil
import pytest

from vyre_conform.backends import connect_backend
from vyre_conform.trial import Trial
from vyre_spec import BackendError, load_case
from vyre_spec.certificate import load_certificate

EXAMPLE = Path(__file__).parents[3] / "examples/u32_backend.mjs"
XOR = Trial.from_case(load_case((files("vyre_conform") / "cases/xor.json").read_bytes()))
PRINT_CAPABILITIES = """print('{"vyre": 1, "name": "x"}', flush=True)"""
CORRECT_REPLY = '{"outputs": {"out": [2, "0xf0", 4294967294]}}'


def make_specifier(*lines):
    return "exec:" + shlex.join([sys.executable, "-c", "\n".join(["import sys, os, time", *lines])])


@pytest.fixture
def certify_javascript_backend(conform, tmp_path, fewer_ops):
    def run_and_verify(*options):
        backend = f"exec:node {shlex.quote(str(EXAMPLE))}"
        status, output = conform(
            "run", "--backend", backend, "--report", "c.json", *options, *fewer_ops
        )
        assert status == 0, output
        assert conform("verify", "c.json")[0] == 0
        return load_certificate((tmp_path / "c.json").read_bytes())

    return run_and_verify


def test_javascript_backend_passes_sample_of_u32_core(certify_javascript_backend, sample_jobs):
    certificate = certify_javascript_backend(*sample_jobs(10), "--jobs", 1)
    assert (certificate.core.level, certificate.core.passed > 50) == ("partial", True)


@pytest.mark.long
def test_javascript_backend_passes_u32_core(certify_javascript_backend):
    certificate = certify_javascript_backend()
    assert (certificate.core.level, certificate.core.passed > 200) == ("quick", True)
    levels = [certificate.tracks[track].level for track in ("integer", "exact_float")]
    assert levels == ["partial", "unsupported"]


def test_messages_validate_against_schema(tmp_path):
    record = f"open({str(tmp_path / 'request')!r}, 'w').write(input())"
    with closing(
        connect_backend(make_specifier(PRINT_CAPABILITIES, record, f"print({CORRECT_REPLY!r})"), 60)
    ) as backend:
        assert XOR.fault_on(backend) is None
    schema = json.loads((files("vyre_spec") / "schemas/protocol.schema.json").read_bytes())
    request = json.loads((tmp_path / "request").read_bytes())
    assert "expected" not in request
    for name, message in [
        ("Request", request),
        ("Reply", json.loads(CORRECT_REPLY)),
        ("Capabilities", {"vyre": 1, "name": "x"}),
    ]:
        jsonschema.validate(message, schema)
        jsonschema.validate(message, {"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"})


@pytest.mark.parametrize(
    ("action", "expected_message"),
    [
        ("print('debugging')", "not valid JSON"),
        ("sys.stdout.buffer.write(b'\\xff\\xfe\\xfd\\n')", "not valid JSON"),
        ("print('[]')", "should be an object"),
        ("print('{}')", "0 fields"),
        ("print('{\"out\": [1]}')", "unknown field 'out'"),
        ("print('{\"outputs\": {}}')", "buffer 'out' is missing"),
        ('print(\'{"outputs": {"x": []}}\')', "has no buffer 'x'"),
        ('print(\'{"outputs": {"out": [1, 2]}}\')', "expected uint32[3]"),
        ('print(\'{"outputs": {"out": [2, 240, -2]}}\')', "does not fit u32"),
        ('print(\'{"outputs": {"out": [2, 240, true]}}\')', "is a bool"),
        ('print(\'{"outputs": {"out": [2, 240, null]}}\')', "not a literal"),
        ('print(\'{"trap": {"message": "m", "value": 1}}\')', "produced the trap 'm'"),
        ('print(\'{"error": "no"}\')', "raised BackendError: no"),
        ('print(\'{"limit": "no"}\')', "raised LimitError: no"),
        ("[print('x' * 2**20, end='') for _ in range(65)]; time.sleep(60)", "larger than 64 MiB"),
        ("os._exit(3)", "exited with status 3"),
        ("time.sleep(60)", "timed out after 5 s"),
        ("os.fork() and os._exit(0); time.sleep(60)", "timed out after 5 s"),
    ],
)
def test_invalid_reply_fails_only_current_run(tmp_path, action, expected_message):
    flag = str(tmp_path / "flag")
    script = make_specifier(
        PRINT_CAPABILITIES,
        "for line in sys.stdin:",
        f"    if os.path.exists({flag!r}): print({CORRECT_REPLY!r})",
        f"    else: os.mkdir({flag!r}); {action}",
        "    sys.stdout.flush()",
    )
    with closing(connect_backend(script, 5)) as backend:
        assert expected_message in XOR.fault_on(backend)
        assert XOR.fault_on(backend) is None


@pytest.mark.parametrize(
    ("specifier", "expected_message"),
    [
        ("exec:", "cannot start"),
        ("exec:no-such-program x", "cannot start"),
        ("exec:node 'x", "No closing quotation"),
        (make_specifier("pass"), "exited with status 0"),
        (make_specifier("print('{\"vyre\": 3}')"), "format version 3"),
        (make_specifier('print(\'{"vyre": 1, "name": "x", "types": ["u7"]}\')'), "'u7'"),
        (make_specifier('print(\'{"vyre": 1, "name": "x", "types": ["u8"]}\')'), "not have u8"),
    ],
)
def test_startup_failure_raises_backend_error(specifier, expected_message):
    with pytest.raises(BackendError, match=expected_message):
        connect_backend(specifier, 60)


def test_children_of_crashed_backend_are_killed(tmp_path):
    pid_path = tmp_path / "pid"
    spawn_child = "subprocess.Popen(['sleep', '600'], stdout=subprocess.DEVNULL).pid"
    script = make_specifier(
        PRINT_CAPABILITIES,
        "import subprocess; input()",
        f"open({str(pid_path)!r}, 'w').write(str({spawn_child}))",
    )
    with closing(connect_backend(script, 60)) as backend:
        assert "exited" in XOR.fault_on(backend)
    with suppress(psutil.NoSuchProcess):
        orphan = psutil.Process(int(pid_path.read_text()))
        assert not psutil.wait_procs([orphan], 5)[1] or orphan.status() == psutil.STATUS_ZOMBIE

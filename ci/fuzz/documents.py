"""Fuzz targets for programs, plans, cases and certificates, and for a backend's replies."""

import io
import json
import zlib
from functools import cache
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

from mutation import mutate_bytes, mutate_json

import vyre
import vyre_spec
from vyre_conform.backends.command import CommandBackend
from vyre_conform.outcome import describe_difference
from vyre_conform.report.certificate import find_inconsistencies
from vyre_conform.report.summary import format_backend, format_summary
from vyre_conform.strategies import seeded_trial
from vyre_conform.trial import Trial
from vyre_spec.arguments import bind, grid
from vyre_spec.certificate import load_certificate
from vyre_spec.plans import dump_plan, load_plan

STORED_DIRECTORY = Path(__file__).parents[2] / "tests/stored/1"
CAPABILITIES = '{"vyre": 1, "name": "x", "driver": "y", "types": ["f32"], "features": ["tensors"]}'
OTHER_REPLIES = '{"trap": {"message": "m", "value": 7}}', '{"limit": "l"}', '{"error": "e"}'


@cache
def load_cases():
    paths = [*sorted((files("vyre_conform") / "cases").iterdir()), STORED_DIRECTORY / "case.json"]
    texts = [path.read_text("utf-8") for path in paths]
    texts += (seeded_trial(0, index).to_case() for index in range(60))
    return [json.loads(text) for text in texts if len(text) < 60_000]


@cache
def get_trial(index):
    return Trial.from_case(vyre_spec.load_case(json.dumps(load_cases()[index])))


def mutate_text(rng, text):
    return mutate_json(rng, text) if rng.randrange(5) else mutate_bytes(rng, text.encode())


def generate_document(rng):
    kind = rng.choice([*["program"] * 5, "case", "plan", "certificate"])
    case = rng.choice(load_cases())
    if kind in ("plan", "certificate"):
        return kind, mutate_text(rng, (STORED_DIRECTORY / f"{kind}.json").read_text("utf-8"))
    data = mutate_text(rng, json.dumps(case.get(kind, case)))
    wire = b"VYRE\x01" + zlib.compress(data, 1)
    return kind, rng.choice([*[data] * 8, wire, mutate_bytes(rng, wire)])


def load_document(fuzz_input):
    """Load the (kind, bytes) pair `fuzz_input`, and use the document as a command would."""
    kind, data = fuzz_input
    if kind == "program":
        program = vyre_spec.loads(data)
        assert vyre_spec.loads(vyre_spec.to_wire(program)) == program
        str(program)
        assert vyre.to_wgsl(program).isascii()
    elif kind == "plan":
        plan = load_plan(data)
        assert load_plan(dump_plan(plan)) == plan
    elif kind == "case":
        loaded = Trial.from_case(vyre_spec.load_case(data))
        grid(loaded.program, loaded.workgroups)
        bind(loaded.program.buffers, loaded.inputs, loaded.sizes)
    else:
        certificate = load_certificate(data)
        if not list(find_inconsistencies(certificate)):
            list(format_summary(certificate))


class RecordedBackend(CommandBackend):
    """A command backend whose `specifier` holds the process's whole output."""

    def start_process(self):
        stream = io.BytesIO(self.specifier + b"\n")
        return SimpleNamespace(
            closed=False, close=stream.close, send_request=lambda _, read, __: read(stream)
        )


def generate_replies(rng):
    index = rng.randrange(len(load_cases()))
    correct_reply = json.dumps({"outputs": load_cases()[index]["expected"]})
    lines = [CAPABILITIES, rng.choice([*[correct_reply] * 9, *OTHER_REPLIES])]
    mutated_index = rng.choice([0, 1, 1, 1])
    return index, b"\n".join(
        mutate_text(rng, line) if k == mutated_index else line.encode()
        for k, line in enumerate(lines)
    )


def replay_replies(fuzz_input):
    index, output = fuzz_input
    backend = RecordedBackend(output, 1)
    trial = get_trial(index)
    ElementTree.fromstring(
        ElementTree.tostring(ElementTree.Element("x", name=format_backend(backend.capabilities)))
    )
    describe_difference(trial.get_outcome(backend), trial.expected, trial.within)

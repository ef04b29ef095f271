"""Checks the validator and schemas of the installed spec, which reject invalid programs."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from random import Random
from typing import Any

from vyre_conform.check import Check
from vyre_conform.strategies import seeded_trial
from vyre_conform.suites.job import Settings
from vyre_spec import Backend, ValidationError, load_case, load_plan, loads
from vyre_spec.certificate import load_certificate
from vyre_spec.validation.diagnostics import DiagnosticCode
from vyre_spec.versions import LATEST_VERSION, VERSIONS

_LOADERS: dict[str, Callable[[str], object]] = {
    "program": loads,
    "plan": load_plan,
    "case": load_case,
    "certificate": load_certificate,
}
_STRUCTURAL_CODES = {
    DiagnosticCode.VERSION,
    DiagnosticCode.UNKNOWN_FIELD,
    DiagnosticCode.MISSING_FIELD,
    DiagnosticCode.BAD_FIELD,
}
_REPLACEMENT_VALUES: tuple[Any, ...] = (
    None,
    True,
    0,
    3,
    -1,
    1.0,
    1.5,
    1 << 32,
    "",
    "x",
    "0x1",
    "u32",
    [],
    [1],
    {},
)
_MUTATIONS_PER_DOCUMENT = 8


@dataclass(frozen=True)
class _DocumentCheck(Check):
    about: str
    text: str
    find_mismatch: Callable[[str], str | None]

    def fault_on(self, backend: Backend) -> str | None:
        return self.find_mismatch(self.text)

    def iter_hash_inputs(self) -> Iterator[bytes]:
        yield self.text.encode()


def generate_diagnostic_checks(name: str) -> Iterator[Check]:
    examples = json.loads((files("vyre_conform") / "diagnostics.json").read_bytes())
    for code in DiagnosticCode:
        ((kind, document),) = examples[code].items()
        text = document if isinstance(document, str) else json.dumps(document)
        yield _DocumentCheck(
            f"The diagnostic {code}, alone.", text, partial(_check_single_diagnostic, kind, code)
        )


def _check_single_diagnostic(kind: str, code: str, text: str) -> str | None:
    """Return a message unless loading `text` as a `kind` reports exactly the diagnostic `code`."""
    codes = _get_diagnostic_codes(kind, text)
    return None if codes == [code] else f"expected only the diagnostic {code}, got {codes}"


def generate_schema_checks(name: str, settings: Settings, indices: range) -> Iterator[Check]:
    for index in indices:
        trial = seeded_trial(settings.seed, -1 - index, settings.types)
        case = json.loads(trial.to_case())
        rng = Random(f"{settings.seed}/{index}")
        kind, document = ("case", case) if index % 5 == 4 else ("program", case["program"])
        original = json.dumps(document)
        for mutation_index, text in enumerate(
            [original, *(mutate_document(original, rng) for _ in range(_MUTATIONS_PER_DOCUMENT))]
        ):
            about = (
                f"The {kind} schema on generated program {-1 - index} of seed {settings.seed}"
                + f", damage {mutation_index}" * (mutation_index > 0)
            )
            yield _DocumentCheck(f"{about}.", text, partial(find_schema_mismatch, kind))


def mutate_document(text: str, rng: Random) -> str:
    """Return the JSON `text` with one value removed, added or replaced.

    `rng` chooses uniformly among field names, so rare fields are mutated as often as common ones.
    """
    document = json.loads(text)
    locations = dict[object, list[tuple[Any, Any]]]()
    pending = [(document, "")]
    while pending:
        container, field = pending.pop()
        for key in container if isinstance(container, dict) else range(len(container)):
            name = key if isinstance(key, str) else f"{field}[]"
            locations.setdefault(name, []).append((container, key))
            if isinstance(container[key], dict | list):
                pending.append((container[key], name))
    container, key = rng.choice(rng.choice(list(locations.values())))
    match rng.randrange(6):
        case 0:
            del container[key]
        case 1 if isinstance(container, dict):
            container[rng.choice(("colour", "value", "at", "view", "count"))] = rng.choice(
                _REPLACEMENT_VALUES
            )
        case _:
            container[key] = rng.choice(_REPLACEMENT_VALUES)
    return json.dumps(document)


def find_schema_mismatch(kind: str, text: str) -> str | None:
    """Return a message if the schema and the loader of `kind` disagree about `text`.

    The schema must accept every document that loads, and reject every structural error.
    """
    error = next(_load_schema_validator(kind).iter_errors(json.loads(text)), None)
    codes = _get_diagnostic_codes(kind, text)
    if error and not codes:
        return f"the {kind} loads, but its schema rejects {error.json_path}: {error.message:.200}"
    if not error and DiagnosticCode.VERSION in codes:  # a schema cannot say which version suffices
        codes = _get_diagnostic_codes(kind, json.dumps(json.loads(text, object_hook=_lift_version)))
    if not error and _STRUCTURAL_CODES.intersection(codes):
        return f"the {kind} schema accepts the document, but loading it reports {codes}"
    return None


def _lift_version(document: dict[str, Any]) -> dict[str, Any]:
    """Return `document` at the latest version, if it states one that this release reads."""
    return document | {"vyre": LATEST_VERSION} if document.get("vyre") in VERSIONS else document


@cache
def _load_schema_validator(kind: str) -> Any:
    """Return a validator for the schema of `kind`, whose `oneOf` skips branches of another kind."""
    import jsonschema  # slow to import, and most workers do not need it

    schema = json.loads((files("vyre_spec") / f"schemas/{kind}.schema.json").read_bytes())
    definitions = {f"#/$defs/{name}": definition for name, definition in schema["$defs"].items()}

    def can_match(branch: Any, instance: Any) -> bool:
        if "$ref" in branch:
            return can_match(definitions[branch["$ref"]], instance)
        if tag := branch.get("properties", {}).get("kind"):
            tags = tag.get("enum") or [tag["const"]]
            return isinstance(instance, dict) and instance.get("kind") in tags
        return "oneOf" not in branch or any(can_match(inner, instance) for inner in branch["oneOf"])

    def check_one_of(validator: Any, branches: list[Any], instance: Any, parent: Any) -> Any:
        candidates = [branch for branch in branches if can_match(branch, instance)]
        return base.VALIDATORS["oneOf"](validator, candidates, instance, parent)

    base: Any = jsonschema.Draft202012Validator
    extend: Any = jsonschema.validators.extend
    return extend(base, {"oneOf": check_one_of})(schema)


def _get_diagnostic_codes(kind: str, text: str) -> list[str]:
    try:
        _LOADERS[kind](text)
    except ValidationError as error:
        return [diagnostic.code for diagnostic in error.diagnostics]
    return []

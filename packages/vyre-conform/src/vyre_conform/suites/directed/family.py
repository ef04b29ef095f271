"""Families of patterns, and how they are packed into trials.

Compiling a program costs far more than running it, so one trial holds many patterns. If it fails,
its subchecks run each pattern alone.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import batched
from textwrap import dedent, indent
from typing import Any, Self

from vyre_conform.suites.directed.environment import SCRATCH_PREFIX, Environment
from vyre_conform.suites.job import Job, Settings
from vyre_conform.trial import Trial, ceil_div
from vyre_spec import Type
from vyre_spec.arguments import Grid
from vyre_spec.types import BF16, BOOL, F16, F32, F64, I32, I64, SMALL_INTEGERS, U32, U64, VECTORS

Patterns = Mapping[str, str]
"""The source text of each pattern, by name. `translator` describes the syntax."""

_TYPE_TIERS = (U32, BOOL), (I32,), (F32,), (U64, I64), (F64,), (F16, BF16), VECTORS, SMALL_INTEGERS
"""Types in the order in which a backend typically gains them. A trial stays within one tier."""
_GUARANTEED_WORKGROUP_INVOCATIONS = 256
_GUARANTEED_WORKGROUP_DEPTH = 64
_GUARANTEED_STORAGE_BUFFERS = 8
_MIN_RANDOM_ROWS = 256
_SPECIAL_PAIR_ROWS = 256


@dataclass(frozen=True)
class Family:
    """Patterns that share an operand type, a launch shape and `setup` code. It is one job."""

    name: str
    patterns: Patterns
    _: KW_ONLY
    batch_size: int = 8
    """The maximum number of patterns in a trial. Compile time is superlinear in loop count."""
    type: Type = U32
    setup: str = ""
    workgroup_size: Grid = (37, 1, 1)
    workgroups: Grid = (6, 1, 1)
    operand_bits: Sequence[int] = ()
    """Bit patterns that the operand `a` must take."""
    in_quick_run: bool = True

    @property
    def exceeds_guaranteed_limits(self) -> bool:
        width, height, depth = self.workgroup_size
        return (
            width * height * depth > _GUARANTEED_WORKGROUP_INVOCATIONS
            or depth > _GUARANTEED_WORKGROUP_DEPTH
        )


def create_expression_family(
    name: str,
    expressions: Iterable[str],
    type_: Type,
    operand_bits: Sequence[int] = (),
    *,
    batch_size: int = 256,
    setup: str = "",
    in_quick_run: bool = True,
) -> Family:
    """Return the family `name` of `expressions` on `type_`.

    It has enough rows for all pairs of special operands. `operand_bits`, `batch_size`, `setup` and
    `in_quick_run` set the `Family` fields of those names.
    """
    row_count = len(operand_bits) + _SPECIAL_PAIR_ROWS + _MIN_RANDOM_ROWS
    return Family(
        f"{name} on {type_}",
        {expression: expression for expression in expressions},
        type=type_,
        workgroup_size=(64, 1, 1),
        workgroups=(ceil_div(row_count, 64), 1, 1),
        operand_bits=operand_bits,
        batch_size=batch_size,
        setup=setup,
        in_quick_run=in_quick_run,
    )


def split_expressions(text: str) -> list[str]:
    """Return the expressions in `text`, which semicolons and line breaks separate."""
    return [expression.strip() for expression in re.split(r"[;\n]", text) if expression.strip()]


def split_patterns(text: str) -> dict[str, str]:
    """Return the patterns in `text`. Each starts with a line `# name`."""
    parts = re.split(r"^# (.*)\n", dedent(text), flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def nest_source(header: str, body: str) -> str:
    """Return the source of the compound statement with `header`, such as `if p`, and `body`."""
    return f"{header}:\n{indent(body, '    ')}"


def create_jobs(families: Iterable[Family], settings: Settings) -> Iterator[Job]:
    for family in families:
        is_selected = family.in_quick_run or settings.strength != "quick"
        if is_selected and _find_types(family, "") <= set(settings.types):
            yield Job.create(family.name, _generate_trials, family, settings)


@dataclass(frozen=True, kw_only=True)
class PatternTrial(Trial):
    """A trial of the patterns of `family`."""

    family: Family
    settings: Settings

    def with_expected_output(self, **options: Any) -> Self:
        """Return this trial with `expected` filled in, except for its scratch buffers."""
        trial = super().with_expected_output(**options)
        if not isinstance(trial.expected, Mapping):
            return trial
        outputs = trial.expected.items()
        expected = {name: array for name, array in outputs if not name.startswith(SCRATCH_PREFIX)}
        return replace(trial, expected=expected)

    def iter_subchecks(self) -> Iterator["PatternTrial"]:
        names = self.family.patterns
        for name in names if len(names) > 1 else ():
            yield _build_trial(self.family, [name], self.settings)


def _find_types(family: Family, source: str) -> set[Type]:
    """Return the value types that the pattern `source` of `family` uses."""
    words = {U32, family.type, *re.findall(r"\w+", f"{family.setup} {source}")}
    return {type_ for tier in _TYPE_TIERS for type_ in tier if type_ in words}


def _generate_trials(name: str, family: Family, settings: Settings) -> Iterator[PatternTrial]:
    groups: defaultdict[int | str, list[str]] = defaultdict(list)
    for pattern_name, source in family.patterns.items():
        types = _find_types(family, source)
        if types <= set(settings.types):
            tier = max(index for index, tier in enumerate(_TYPE_TIERS) if types.intersection(tier))
            hides_other_patterns = re.search(r"\breturn$|\btrap\(", source, re.MULTILINE)
            groups[pattern_name if hides_other_patterns else tier].append(pattern_name)
    for group in groups.values():
        for names in batched(group, family.batch_size):
            yield from _build_portable_trials(family, names, settings)


def _build_portable_trials(
    family: Family, names: Sequence[str], settings: Settings
) -> Iterator[PatternTrial]:
    """Yield the patterns `names` of `family` in trials that bind no more than WebGPU guarantees.

    Each trial is built with `settings`.
    """
    trial = _build_trial(family, names, settings)
    storage_count = sum(not buffer.access.has_static_count for buffer in trial.program.buffers)
    if storage_count <= _GUARANTEED_STORAGE_BUFFERS or len(names) == 1:
        yield trial
        return
    for half in batched(names, ceil_div(len(names), 2)):
        yield from _build_portable_trials(family, half, settings)


def _build_trial(family: Family, names: Sequence[str], settings: Settings) -> PatternTrial:
    patterns = {name: family.patterns[name] for name in names}
    environment = Environment(
        family.type, family.workgroup_size, family.workgroups, settings.create_rng(family.name)
    )
    environment.emit_patterns(
        ast.parse(family.setup), list(map(ast.parse, patterns.values())), family.operand_bits
    )
    return PatternTrial(
        f"{family.name}: {names[0]}{', and others' if len(names) > 1 else ''}.",
        environment.builder.build(),
        family.workgroups,
        environment.inputs,
        environment.sizes,
        may_refuse=family.exceeds_guaranteed_limits,
        family=replace(family, patterns=patterns),
        settings=settings,
    )

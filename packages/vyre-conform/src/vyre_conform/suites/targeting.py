"""Selects programs from Hypothesis's examples by the reference's coverage, and shrinks them.

Most of Hypothesis's examples are variants of an earlier one, with a statement or a parameter
changed. To run them all would test little, so a variant replaces its original if that increases
the coverage, and is dropped otherwise.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from vyre_conform import reference
from vyre_conform.coverage import CoverageRecorder
from vyre_conform.coverage.interactions import CoverageKey
from vyre_conform.strategies.choices import Seed
from vyre_conform.strategies.outline import Dialect, Outline
from vyre_conform.strategies.programs import generate_trial
from vyre_conform.strategies.search import Search, Verdict, run_search
from vyre_conform.trial import Trial
from vyre_spec.program import iter_nodes

_PROGRAMS_PER_SEARCH = 10
_VARIANTS_PER_SEARCH = 5
_MAX_OPERATIONS = 1000
"""Excludes the longest programs, which take a driver seconds to compile, from a quick run."""
_MAX_SHRINK_EXAMPLES = 300
_MAX_SHRINK_RUNS = 25
_SIMPLEST_SOURCE = Seed(0)


@dataclass(frozen=True, repr=False, kw_only=True)
class DrawnTrial(Trial):
    """A trial that Hypothesis drew, with what it needs to draw it again."""

    outline: Outline
    search: Search
    earlier_verdicts: tuple[Verdict, ...]

    def shrink_by_regeneration(
        self, reproduces_failure: Callable[[Trial], bool], deadline: float
    ) -> Trial:
        """Return the smallest trial found by `deadline` for which `reproduces_failure` is true.

        This replays the search up to this trial and reports a failure, so that Hypothesis shrinks
        it. `deadline` is a `time.monotonic` value.
        """
        replayed_verdicts = iter(self.earlier_verdicts)
        sources = self.outline.sources | {_SIMPLEST_SOURCE}
        verdicts: dict[Outline, Verdict] = {self.outline: "fail"}
        smallest: Trial = self
        run_count = 0

        def test_outline(outline: Outline) -> Verdict:
            nonlocal smallest, run_count
            # Another seed gives unrelated code, which is unlikely to fail.
            if not outline.sources <= sources:
                return "reject"
            candidate = generate_trial(outline)
            if _measure_size(candidate) >= _measure_size(smallest):
                return "reject"
            run_count += 1
            if not reproduces_failure(candidate):
                return "reject"
            smallest = candidate
            return "fail"

        def get_verdict(outline: Outline) -> Verdict:
            if (verdict := next(replayed_verdicts, None)) is not None:
                return verdict
            if (
                time.monotonic() > deadline
                or run_count >= _MAX_SHRINK_RUNS
                or len(verdicts) >= _MAX_SHRINK_EXAMPLES
            ):
                return "stop"
            if outline not in verdicts:
                verdicts[outline] = test_outline(outline)
            return verdicts[outline]

        run_search(self.search, get_verdict)
        return smallest


def draw_trials(seed: str, dialect: Dialect, trial_count: int) -> list[DrawnTrial]:
    """Return `trial_count` trials in `dialect`, generated from `seed`.

    A smaller count gives a prefix of the same list.
    """
    selected: list[_Example] = []
    search_numbers = count()
    while len(selected) < trial_count:
        # Hypothesis spends the second half of its examples on the score.
        search = Search(f"{seed}/{next(search_numbers)}", dialect, 2 * _PROGRAMS_PER_SEARCH)
        selected += _select_examples(search, _merge_coverage(selected))
    return [example.trial for example in selected[:trial_count]]


class _Example(NamedTuple):
    trial: DrawnTrial
    covered_keys: set[CoverageKey]


def _select_examples(search: Search, earlier_keys: set[CoverageKey]) -> list[_Example]:
    """Run `search`, and return unrelated examples that add much coverage to `earlier_keys`.

    An example's score is the coverage of the selection with that example in it.
    """
    selected: list[_Example] = []
    verdicts: list[Verdict] = []
    variant_count = 0

    def evaluate_outline(outline: Outline) -> Verdict:
        nonlocal selected, variant_count
        is_full = len(selected) == _PROGRAMS_PER_SEARCH
        if is_full and variant_count >= _VARIANTS_PER_SEARCH:
            return "stop"
        if outline.max_operations > _MAX_OPERATIONS or _SIMPLEST_SOURCE in outline.sources:
            return "reject"
        unrelated = [
            example
            for example in selected
            if outline.sources.isdisjoint(example.trial.outline.sources)
        ]
        is_variant = len(unrelated) < len(selected)
        # New programs come first, and variants only once there are enough of those.
        if is_variant != is_full:
            return "reject"
        variant_count += is_variant
        trial = DrawnTrial(
            **vars(generate_trial(outline)),
            outline=outline,
            search=search,
            earlier_verdicts=tuple(verdicts),
        )
        recorder = CoverageRecorder()
        trial.get_outcome(reference, races=False, interpreter=recorder.create_interpreter)
        candidate = [*unrelated, _Example(trial, recorder.keys)]
        score = len(earlier_keys | _merge_coverage(candidate))
        if not is_variant or score > len(earlier_keys | _merge_coverage(selected)):
            selected = candidate
        return score

    def record_verdict(outline: Outline) -> Verdict:
        verdicts.append(evaluate_outline(outline))
        return verdicts[-1]

    run_search(search, record_verdict)
    return selected


def _merge_coverage(examples: list[_Example]) -> set[CoverageKey]:
    return {key for example in examples for key in example.covered_keys}


def _measure_size(trial: Trial) -> tuple[int, int]:
    """Return the node count and the invocation count of `trial`."""
    grid = (trial.workgroups,) if isinstance(trial.workgroups, int) else trial.workgroups
    node_count = sum(1 for _ in iter_nodes(trial.program))
    return node_count, trial.program.workgroup_invocations * math.prod(grid)

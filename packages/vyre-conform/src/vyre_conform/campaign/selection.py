"""Selects checks by id, without generating the checks of jobs that cannot match."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from vyre_conform.check import Check
from vyre_conform.check_ids import CheckIdAllocator, Pattern, append_hash, make_segment
from vyre_conform.suites import SUITES, Job, Settings, iter_jobs
from vyre_spec import VyreError


@dataclass(frozen=True)
class SelectedJob:
    """A job with its id. If there are `patterns`, only the checks that one selects are run."""

    id: str
    job: Job
    patterns: tuple[Pattern, ...] = ()

    @property
    def suite(self) -> str:
        return self.id.partition("/")[0]

    def iter_checks(self) -> Iterator[tuple[str, Check]]:
        """Generate the job's checks, and yield the selected checks and subchecks with their ids."""
        allocator = CheckIdAllocator(self.id, self.job.name)
        for check in self.job.checks():
            about = self.job.name if self.job.is_single_check else check.about
            yield from self._select_within(allocator.allocate_check_id(about), check)

    def iter_subchecks(self, check_id: str, check: Check) -> Iterator[tuple[str, Check]]:
        """Yield all the subchecks of `check`, whose id is `check_id`, with their ids."""
        allocator = CheckIdAllocator(check_id, self.job.name)
        for subcheck in check.iter_subchecks():
            yield allocator.allocate_subcheck_id(subcheck.about), subcheck

    def _select_within(self, check_id: str, check: Check) -> Iterator[tuple[str, Check]]:
        if not self.patterns or any(pattern.matches(check_id) for pattern in self.patterns):
            yield check_id, check
        elif any(pattern.selects(check_id) for pattern in self.patterns):
            for subcheck_id, subcheck in self.iter_subchecks(check_id, check):
                yield from self._select_within(subcheck_id, subcheck)


def select_jobs(
    suites: Iterable[str], settings: Settings, patterns: Sequence[Pattern] = ()
) -> Iterator[SelectedJob]:
    """Yield the jobs of `suites` in which one of `patterns` can match, or all if there are none.

    The jobs are generated for `settings`.
    """
    used_ids: set[str] = set()
    for suite, job in iter_jobs(select_suites(suites, patterns), settings):
        job_id = f"{suite}/{make_segment(job.name)}"
        if job_id in used_ids:
            job_id = append_hash(job_id, job.name)
        used_ids.add(job_id)
        candidates = tuple(pattern for pattern in patterns if pattern.may_match_within(job_id))
        if not patterns or any(pattern.matches(job_id) for pattern in candidates):
            yield SelectedJob(job_id, job)
        elif candidates:
            yield SelectedJob(job_id, job, candidates)


def select_suites(suites: Iterable[str], patterns: Sequence[Pattern]) -> tuple[str, ...]:
    """Return the `suites` in which one of `patterns` can match, or all if there are none."""
    return tuple(
        suite
        for suite in suites
        if not patterns or any(pattern.may_match_within(suite) for pattern in patterns)
    )


def parse_pattern(text: str) -> Pattern:
    """Parse the user's pattern `text`.

    Unless it starts with a suite's name, it matches anywhere in an id.
    """
    pattern = Pattern(text.lower().strip("/"))
    if pattern.text.partition("/")[0] in SUITES:
        return pattern
    return Pattern(f"*{pattern.text.strip('*')}*")


def resolve_keywords(
    keywords: Iterable[str], suites: Sequence[str], settings: Settings
) -> tuple[Pattern, ...]:
    """Return the patterns for the `-k` arguments `keywords`.

    Finding a substring in the ids of checks means generating every check. So a keyword without a
    wildcard is replaced by the ids of the jobs that contain it, if `suites` have any under
    `settings`.
    """
    patterns: list[Pattern] = []
    for keyword in keywords:
        pattern = parse_pattern(keyword)
        is_substring = "*" in pattern.text and "*" not in keyword
        jobs = select_jobs(suites, settings) if is_substring else ()
        patterns += [Pattern(job.id) for job in jobs if pattern.matches(job.id)] or [pattern]
    return tuple(dict.fromkeys(patterns))


def make_no_match_error(patterns: Sequence[Pattern]) -> VyreError:
    return VyreError(
        f"no check matches {' or '.join(pattern.text for pattern in patterns):.200}",
        "run `vyre-conform list` with the same --strength, --seed, --suites and --types",
    )

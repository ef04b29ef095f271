"""A conformance campaign: runs the suites' jobs as shards on workers, with results in job order."""

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import or_
from pathlib import Path

from vyre_conform.campaign import worker
from vyre_conform.campaign.checkpoint_log import CheckpointLog
from vyre_conform.campaign.selection import SelectedJob, select_jobs
from vyre_conform.campaign.shard import Counterexample, Shard
from vyre_conform.campaign.worker import BackendConfig
from vyre_conform.check_ids import Pattern
from vyre_conform.suites import STRENGTHS, Settings
from vyre_spec import VyreError
from vyre_spec.protocol import Capabilities
from vyre_support.output_files import write_file
from vyre_support.pools import Pool

_UNLIMITED_PROGRAM_COUNT = 1 << 53


@dataclass
class Campaign:
    backend_config: BackendConfig
    settings: Settings
    suites: tuple[str, ...]
    output_directory: Path
    """Holds the counterexamples, and the checkpoint log until the campaign ends."""
    max_failures: int
    budget: float | None = None
    """The time budget in seconds. If set, programs are generated until it is used up."""
    patterns: tuple[Pattern, ...] = ()
    """If there are any, only the checks that they select are run."""
    expected_failures: tuple[Pattern, ...] = ()
    shards: list[Shard] = field(default_factory=list)
    finished: bool = True
    """Whether every job that the settings require was run."""
    seconds: float = 0

    @property
    def checkpoint_path(self) -> Path:
        resume_key = (
            self.backend_config.specifier,
            self.settings,
            self.suites,
            self.max_failures,
            self.budget is None,
            self.patterns,
            self.expected_failures,
        )
        return self.output_directory / f"unfinished-{_compute_short_hash(repr(resume_key))}.jsonl"

    @property
    def coverage(self) -> int:
        return reduce(or_, (shard.coverage for shard in self.shards), 0)

    @property
    def rerun_settings(self) -> Settings:
        """Settings that generate, with no time budget, every job that has run so far."""
        if self.budget is None:
            return self.settings
        # The margin completes a job that stopped at a failure, and so keeps its id.
        program_count = sum(shard.programs for shard in self.shards) + STRENGTHS["quick"].programs
        return replace(self.settings, programs=program_count)

    def iter_jobs(self, backend: Capabilities) -> Iterator[SelectedJob]:
        """Yield the jobs for a backend with capabilities `backend`, endlessly under a budget."""
        settings = self.settings.with_capabilities(backend)
        if self.budget is not None:
            settings = replace(settings, programs=_UNLIMITED_PROGRAM_COUNT)
        return select_jobs(self.suites, settings, self.patterns)

    def get_case_path(self, counterexample: Counterexample) -> Path:
        return self.output_directory / f"{_compute_short_hash(counterexample.case)}.json"

    def run(
        self, pool: Pool, backend: Capabilities, checkpoint_log: CheckpointLog
    ) -> Iterator[Shard]:
        """Run the jobs on `pool`, and yield their shards in order, up to `max_failures` failures.

        Shards in `checkpoint_log` are reused, and new ones are appended to it. Every shard must
        come from a backend whose capabilities equal `backend`.
        """
        machine = worker.describe_machine(backend)
        failure_count = 0
        for shard in checkpoint_log.shards.values():
            _check_machine(shard, machine, "run again without --resume")

        def record_shard(shard: Shard) -> None:
            _check_machine(shard, machine, "use identical workers, or set VYRE_ADAPTER on each")
            checkpoint_log.append_shard(shard)

        for shard in pool.map_ordered(self._iter_tasks(backend, checkpoint_log), record_shard):
            for counterexample in filter(
                None, (failure.counterexample for failure in shard.failures)
            ):
                write_file(self.get_case_path(counterexample), counterexample.case.encode())
            self.shards.append(shard)
            self.seconds = checkpoint_log.elapsed_seconds
            yield shard
            if (failure_count := failure_count + len(shard.failures)) >= self.max_failures:
                self.finished = False
                break

    def _iter_tasks(
        self, backend: Capabilities, checkpoint_log: CheckpointLog
    ) -> Iterator[Callable[[], Shard] | Future[Shard]]:
        for job in self.iter_jobs(backend):
            if completed := checkpoint_log.shards.get(job.id):
                future: Future[Shard] = Future()
                future.set_result(completed)
                yield future
            elif self.budget is not None and checkpoint_log.elapsed_seconds >= self.budget:
                self.finished = job.suite == "programs"
                return
            else:
                yield partial(
                    worker.run_shard,
                    self.backend_config,
                    job,
                    self.max_failures,
                    self.expected_failures,
                )


def _check_machine(shard: Shard, machine: str, fix: str) -> None:
    if shard.machine != machine:
        cause = f"{shard.job_id} ran on {shard.machine}, but the certificate is for {machine}"
        raise VyreError(cause, fix)


def _compute_short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]

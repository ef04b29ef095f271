"""The output of `run` while it works: failures, a row for each suite, and its progress."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby

from rich.console import Console
from rich.text import Text

from vyre_conform.campaign import Campaign
from vyre_conform.campaign.shard import Failure, Shard
from vyre_conform.commands import options as shared
from vyre_conform.report import summary
from vyre_conform.report.certificate import sum_counts
from vyre_support.terminal import escape_control_characters

_PROGRESS_INTERVAL_SECONDS = 5


def print_progress(campaign: Campaign, shards: Iterator[Shard], job_count: int | None) -> None:
    """Consume the `shards` of `campaign`, of which there are `job_count`, if that is known.

    A terminal has one status line. Other output gets a line after the first job, then periodically.
    """
    console = Console()
    end_time = 0.0
    next_line_time = 0.0
    with console.status("starting") as status:
        for suite, group in groupby(shards, lambda shard: shard.suite):
            suite_shards = []
            start_time = end_time
            for shard in group:
                suite_shards.append(shard)
                end_time = campaign.seconds
                total = "" if job_count is None else f" of {job_count}"
                line = f"[{end_time:.0f} s, job {len(campaign.shards)}{total}] {shard.job_id}"
                if console.is_interactive:
                    status.update(Text(line))
                elif end_time >= next_line_time:
                    print(line, flush=True)
                    next_line_time = end_time + _PROGRESS_INTERVAL_SECONDS
                for failure in shard.failures:
                    print(_format_failure(campaign, failure), flush=True)
            row = summary.format_counts_row(suite, sum_counts(suite_shards))
            print(f"{row}{end_time - start_time:>7.1f} s", flush=True)


def _format_failure(campaign: Campaign, failure: Failure) -> str:
    """Return `failure` with the commands that run it again, and that replay its shrunk case.

    The commands repeat the backend and corpus options of `campaign`.
    """
    config = campaign.backend_config
    backend_arguments = shared.format_backend_options(config.specifier, config.timeout)
    corpus_arguments = shared.format_corpus_options(campaign.rerun_settings)
    rerun = _format_command("run", [*backend_arguments, *corpus_arguments, "-k", failure.id])
    lines = [f"FAILED {failure.text}", f"  rerun it: {rerun}"]
    if failure.counterexample:
        case_path = str(campaign.get_case_path(failure.counterexample))
        replay = _format_command("replay", [*backend_arguments, case_path])
        lines.append(f"  replay its case: {replay}")
    return "\n".join(lines)


def _format_command(name: str, arguments: Iterable[str]) -> str:
    return escape_control_characters(shlex.join(["vyre-conform", name, *arguments]))

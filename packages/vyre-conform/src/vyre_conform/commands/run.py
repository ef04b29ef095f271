"""Compare a backend with the reference interpreter, and certify it."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from vyre_conform import coverage
from vyre_conform.campaign import Campaign, worker
from vyre_conform.campaign.checkpoint_log import CheckpointLog
from vyre_conform.campaign.expected_failures import (
    ExpectedFailure,
    describe_outdated_entries,
    load_expected_failures,
)
from vyre_conform.campaign.last_failed import load_last_failed, update_last_failed
from vyre_conform.campaign.pools import open_local_pool
from vyre_conform.campaign.proving import find_proved_laws
from vyre_conform.campaign.selection import make_no_match_error
from vyre_conform.commands import options as shared
from vyre_conform.commands.progress import print_progress
from vyre_conform.laws import proofs
from vyre_conform.report import is_certificate, summary, write_report
from vyre_conform.report.certificate import build_certificate
from vyre_spec import VyreError
from vyre_spec.protocol import Capabilities
from vyre_support.output_files import check_outputs
from vyre_support.pools import open_dask_pool
from vyre_support.terminal import escape_control_characters

_MAX_UNCOVERED_SHOWN = 20


def configure_parser(parser: argparse.ArgumentParser) -> None:
    shared.add_backend_options(parser)
    shared.add_corpus_options(parser)
    shared.add_jobs_option(parser)
    add = parser.add_argument
    selection = parser.add_mutually_exclusive_group()
    shared.add_keyword_option(selection)
    selection.add_argument(
        "--last-failed",
        action="store_true",
        help="run only the checks that failed last time, by default with the same settings",
    )
    selection.add_argument(
        "--budget",
        type=shared.parse_duration,
        metavar="TIME",
        help="generate programs for this duration, such as 10m",
    )
    add(
        "--expected-failures",
        type=Path,
        metavar="FILE",
        help="ids or patterns of checks that are known to fail, one per line",
    )
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add(
        "--report",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="write a report: JUnit for .xml, HTML for .html, else the certificate. Repeatable",
    )
    add("--sign", type=Path, metavar="KEY", help="sign the certificate with this Ed25519 key")
    add("--prove", action="store_true", help="add the solver's proofs to the evidence for laws")
    add(
        "--failures",
        type=Path,
        default=Path("vyre-failures"),
        metavar="DIRECTORY",
        help="directory for failing cases and the checkpoint log (default: vyre-failures)",
    )
    add(
        "--max-failures",
        type=shared.make_int_parser(1),
        default=20,
        metavar="N",
        help="stop after N failures (default: 20)",
    )
    add("--resume", action="store_true", help="resume an interrupted run with these options")


def main(options: argparse.Namespace) -> int:
    sign_certificate = None
    if options.sign:
        from vyre_conform.report.signing import load_signer  # optional dependency

        if not any(map(is_certificate, options.report)):
            raise VyreError(
                "--sign requires a --report file that is a certificate",
                "add --report certificate.json",
            )
        sign_certificate = load_signer(options.sign)
    if options.prove:
        proofs.import_solver()
    expected_path = options.expected_failures
    expected_failures = load_expected_failures(expected_path) if expected_path else ()
    campaign = _create_campaign(options, expected_failures)
    inputs = {"--sign": options.sign, "--expected-failures": expected_path}
    check_outputs(
        [
            ("--failures", campaign.checkpoint_path),
            *(("--report", path) for path in options.report),
        ],
        protected_inputs=[(flag, path) for flag, path in inputs.items() if path],
        uses_stdout=True,
    )
    try:
        backend, checkpoint_log = _run_campaign(campaign, options)
        if options.prove:
            print("proving the laws", flush=True)
        proved = find_proved_laws(campaign.settings.types, options.jobs) if options.prove else ()
    except (KeyboardInterrupt, VyreError) as error:
        if campaign.shards or isinstance(error, KeyboardInterrupt):
            hint = (
                f"interrupted. Results so far are in {campaign.output_directory}; "
                "add --resume to continue"
            )
            print(escape_control_characters(hint), file=sys.stderr)
        raise
    finally:
        update_last_failed(campaign)
    if campaign.patterns and not any(shard.records for shard in campaign.shards):
        checkpoint_log.delete_file()
        raise make_no_match_error(campaign.patterns)
    certificate = build_certificate(campaign, backend, proved)
    print("", *summary.format_summary(certificate), sep="\n")
    if 0 < len(uncovered := coverage.list_uncovered(campaign.coverage)) <= _MAX_UNCOVERED_SHOWN:
        print(f"not reached: {', '.join(uncovered)}")
    for line in describe_outdated_entries(expected_failures, campaign.shards, campaign.settings):
        print(escape_control_characters(line))
    print(_format_timing(campaign))
    for path in options.report:
        write_report(
            path, sign_certificate(certificate) if sign_certificate else certificate, campaign
        )
    checkpoint_log.delete_file()
    print(summary.format_totals(certificate.counts))
    return summary.get_exit_status(certificate.counts)


def _create_campaign(
    options: argparse.Namespace, expected_failures: Sequence[ExpectedFailure]
) -> Campaign:
    if options.last_failed:
        last_failed = load_last_failed(options.failures)
        options.keywords = last_failed.check_ids
        for name, value in last_failed.model_dump(exclude={"check_ids"}).items():
            if getattr(options, name) is None:
                setattr(options, name, value)
    settings, suites, patterns = shared.parse_selection_options(options)
    return Campaign(
        worker.BackendConfig(shared.select_backend(options), options.timeout),
        settings,
        suites,
        options.failures,
        options.max_failures,
        options.budget,
        patterns,
        tuple(entry.pattern for entry in expected_failures),
    )


def _run_campaign(
    campaign: Campaign, options: argparse.Namespace
) -> tuple[Capabilities, CheckpointLog]:
    """Run `campaign` on the workers that `options` select, and print its progress."""
    backend_config = campaign.backend_config
    settings = campaign.settings
    pool_context = (
        open_dask_pool(options.scheduler, partial(worker.close_backends, backend_config))
        if options.scheduler
        else open_local_pool(options.jobs)
    )
    with pool_context as pool:
        backend = pool.submit(partial(worker.get_capabilities, backend_config)).result()
        print(
            f"testing {summary.format_backend(backend)}; "
            f"strength {settings.strength}, seed {settings.seed}",
            flush=True,
        )
        if campaign.checkpoint_path.exists():
            print(
                "resuming"
                if options.resume
                else "restarting; --resume would have continued the interrupted run"
            )
        checkpoint_log = CheckpointLog(campaign.checkpoint_path, resume=options.resume)
        job_count = None if campaign.budget else sum(1 for _ in campaign.iter_jobs(backend))
        print_progress(campaign, campaign.run(pool, backend, checkpoint_log), job_count)
    return backend, checkpoint_log


def _format_timing(campaign: Campaign) -> str:
    shards = campaign.shards
    seconds = max(campaign.seconds, 1e-3)
    program_count = sum(shard.programs for shard in shards)
    backend_seconds = sum(shard.backend_seconds for shard in shards)
    suite_seconds = sum(shard.own_seconds for shard in shards)
    return (
        f"took {seconds:.0f} s, with {program_count:,} generated programs "
        f"({program_count / seconds:,.0f} a second); "
        f"the workers spent {backend_seconds:,.0f} s on the backend, "
        f"and {suite_seconds:,.0f} s on generation, the reference and comparison"
    )

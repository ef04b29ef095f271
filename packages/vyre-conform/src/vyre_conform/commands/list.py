"""Print the id of each check."""

import argparse
from functools import partial

from vyre_conform.campaign.pools import open_local_pool
from vyre_conform.campaign.selection import SelectedJob, make_no_match_error, select_jobs
from vyre_conform.commands import options as shared
from vyre_support.terminal import escape_control_characters


def configure_parser(parser: argparse.ArgumentParser) -> None:
    shared.add_corpus_options(parser)
    shared.add_keyword_option(parser)
    shared.add_jobs_option(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="add each check's description")


def main(options: argparse.Namespace) -> int:
    settings, suites, patterns = shared.parse_selection_options(options)
    tasks = (partial(_describe_checks, job) for job in select_jobs(suites, settings, patterns))
    check_count = 0
    with open_local_pool(options.jobs) as pool:
        for descriptions in pool.map_ordered(tasks):
            check_count += len(descriptions)
            for check_id, about in descriptions.items():
                line = f"{check_id}  # {about}" if options.verbose else check_id
                print(escape_control_characters(line, keep=""))
    if patterns and not check_count:
        raise make_no_match_error(patterns)
    return 0


def _describe_checks(job: SelectedJob) -> dict[str, str]:
    return {check_id: check.about for check_id, check in job.iter_checks()}

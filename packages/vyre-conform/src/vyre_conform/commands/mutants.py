"""Test the suite itself, on backends with deliberate bugs."""

import argparse
import statistics
from functools import partial

from vyre_conform.campaign.pools import open_local_pool
from vyre_conform.commands import options as shared
from vyre_conform.mutants import MUTANTS
from vyre_conform.mutants.mutation_runner import find_first_failure
from vyre_spec import VyreError
from vyre_spec.errors import suggest_fix


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="MUTANT", help="default: all mutants")
    parser.add_argument("--list", action="store_true", help="only list the mutants and their bugs")
    parser.add_argument(
        "--no-shrink", action="store_true", help="report each failure without reducing it (faster)"
    )
    shared.add_corpus_options(parser)
    shared.add_jobs_option(parser)


def main(options: argparse.Namespace) -> int:
    names = options.names or list(MUTANTS)
    sizes = []
    for name in names:
        if name not in MUTANTS:
            raise VyreError(
                f"there is no mutant {name!r}", suggest_fix(name, MUTANTS, "see --list")
            )
    if options.list:
        print(*(f"{name}: {MUTANTS[name].about}" for name in names), sep="\n")
        return 0
    corpus = shared.parse_corpus_options(options)
    tasks = (
        partial(find_first_failure, name, *corpus, should_shrink=not options.no_shrink)
        for name in names
    )
    with open_local_pool(options.jobs) as pool:
        failures = []
        for name, failure in zip(names, pool.map_ordered(tasks), strict=True):
            failures.append(failure)
            if failure is None:
                print(f"SURVIVED {name}: {MUTANTS[name].about}", flush=True)
                continue
            size = failure.counterexample.statements if failure.counterexample else 0
            sizes += [size] if failure.counterexample else []
            statements = "" if options.no_shrink else f" {size} statement{'s' * (size != 1)}"
            print(f"caught {name}{statements} from: {failure.about}")
            print(f"  {failure.fault:.120}", flush=True)
    if sizes:
        small_count = sum(size <= 5 for size in sizes)
        print(
            f"counterexamples: median {statistics.median(sizes):g} statements, "
            f"{small_count} of {len(sizes)} within 5"
        )
    print(f"{len(names) - failures.count(None)} caught, {failures.count(None)} survived")
    return 1 if None in failures else 0

"""The mutants of optimization passes are caught, and are wrong only where they claim to be."""

import re

import pytest

from vyre_conform.mutants import MUTANTS
from vyre_conform.mutants.mutation_runner import find_failure_in_jobs, find_first_failure
from vyre_conform.mutants.redundancy import DeadStoreElimination, ValueNumbering
from vyre_conform.mutants.registry import Mutant
from vyre_conform.suites import SUITES, Settings, iter_jobs


def test_each_mutant_fails_the_jobs_that_it_names():
    jobs = list(iter_jobs(SUITES.keys() - {"ops", "programs"}, Settings()))
    faults = {}
    for mutant in (mutant for mutant in MUTANTS.values() if mutant.caught_by):
        named_jobs = [(suite, job) for suite, job in jobs if mutant.is_caught_by(suite, job.name)]
        failure = find_failure_in_jobs(mutant, named_jobs, should_shrink=False)
        faults[mutant.name] = failure.fault if failure else "survived"
    assert len(faults) >= 150
    # A mutant that merely raised would not test the suite's comparisons.
    assert [name for name, fault in faults.items() if re.match("survived|raised", fault)] == []


@pytest.mark.parametrize("pass_class", [ValueNumbering, DeadStoreElimination])
def test_unmutated_passes_are_correct(pass_class):
    backend = Mutant("correct", "", rewrite=lambda program: pass_class(program).run_pass())
    for _, job in iter_jobs(["memory", "dataflow"], Settings()):
        for trial in job.checks():
            assert trial.fault_on(backend) is None, trial.about


def test_failure_is_localized_to_one_pattern_and_shrunk():
    failure = find_first_failure("unrolling_drops_remainder", Settings(), tuple(SUITES))
    assert failure.about == "literal trip counts: 17 iterations."
    assert failure.counterexample.statements <= 5


def test_no_shrink_reports_the_packed_trial(conform):
    status, output = conform("mutants", "shift_counts_add", "--no-shrink", "--jobs", 1)
    assert status == 0, output
    assert output.startswith("caught shift_counts_add from: operator pairs with overflowing")

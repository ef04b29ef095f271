import os
import subprocess
import sys
import time

import psutil
import pytest

from vyre_conform.mutants import MUTANTS
from vyre_conform.processes import WorkerCrashError
from vyre_conform.shrink import shrink_trial
from vyre_conform.strategies import seeded_trial
from vyre_conform.strategies.outline import Dialect
from vyre_conform.suites import SUITES, Settings
from vyre_conform.suites.targeting import DrawnTrial, draw_trials
from vyre_spec import F32, I64
from vyre_spec.program import iter_nodes

DIALECT = Dialect.create()

PRINT_DIGESTS = """
from vyre_conform.strategies.outline import Dialect
from vyre_conform.suites.targeting import draw_trials
print(*(trial.compute_digest().hex() for trial in draw_trials("0", Dialect.create(), 20)))
"""


@pytest.fixture(scope="module")
def drawn_trials():
    return draw_trials("0", DIALECT, 20)


def list_digests(trials):
    return [trial.compute_digest().hex() for trial in trials]


def count_nodes(trial):
    return len(list(iter_nodes(trial.program)))


def test_seed_determines_unrelated_programs(drawn_trials):
    sources = [source for trial in drawn_trials for source in trial.outline.sources]
    assert len(set(sources)) == len(sources)
    assert not set(list_digests(draw_trials("1", DIALECT, 3))) & set(list_digests(drawn_trials))
    assert list_digests(draw_trials("0", DIALECT, 3)) == list_digests(drawn_trials[:3])


def test_targeting_replaces_programs_with_variants_that_cover_more(drawn_trials):
    scores = [
        [verdict for verdict in trial.earlier_verdicts if verdict != "reject"]
        for trial in drawn_trials
    ]
    assert max(map(len, scores)) >= 10  # it was drawn after the first ten of its search


def test_user_code_and_environment_do_not_affect_programs(drawn_trials, tmp_path):
    site_directory = tmp_path / "site"
    (metadata_directory := site_directory / "plugin-1.dist-info").mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text("[hypothesis]\n_ = plugin\n")
    (site_directory / "plugin.py").write_text("raise RuntimeError('a plugin was loaded')")
    (site_directory / "sitecustomize.py").write_text(f"CONSTANTS = {list(range(-9, 999))}")
    (working_directory := tmp_path / "project").mkdir()
    environment = os.environ | {
        "CI": "true",
        "HYPOTHESIS_EXPERIMENTAL_OBSERVABILITY": "1",
        "HYPOTHESIS_STORAGE_DIRECTORY": "storage",
        "PYTHON_LAZY_IMPORTS": "all",
        "PYTHONHASHSEED": "77",
        "PYTHONPATH": os.pathsep.join([str(site_directory), *sys.path]),
    }
    # Hypothesis ignores the constants of a module in a directory named `test` or `tests`.
    assert not {"test", "tests"} & set(site_directory.parts)
    process = subprocess.run(
        [sys.executable, "-c", PRINT_DIGESTS],
        cwd=working_directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert (process.stdout.split(), process.stderr) == (list_digests(drawn_trials), "")
    assert list(working_directory.iterdir()) == []


def test_generator_process_restarts_after_kill(drawn_trials):
    for child in psutil.Process().children():
        if "vyre_conform.strategies.search_process" in child.cmdline():
            child.kill()
    with pytest.raises(WorkerCrashError, match="the program generator process exited"):
        draw_trials("0", DIALECT, 1)
    assert list_digests(draw_trials("0", DIALECT, 1)) == list_digests(drawn_trials[:1])


def test_hypothesis_shrinks_before_the_reducer(drawn_trials):
    mutant = MUTANTS["loop_one_trip_short"]
    trial = next(
        trial for trial in drawn_trials if len(trial.outline.body) > 1 and trial.fault_on(mutant)
    )
    regenerated = trial.shrink_by_regeneration(
        lambda candidate: bool(candidate.fault_on(mutant)), time.monotonic() + 600
    )
    assert regenerated.fault_on(mutant)
    assert count_nodes(regenerated) < count_nodes(trial)
    reduced = shrink_trial(trial, trial.fault_on(mutant), mutant, 600)
    assert not isinstance(reduced, DrawnTrial)  # the reducer started from a regenerated trial
    assert reduced.fault_on(mutant)
    assert count_nodes(reduced) < count_nodes(regenerated)


def test_programs_after_the_first_200_are_seeded():
    *_, drawn_job, seeded_job = SUITES["programs"](Settings(seed=4, programs=201))
    assert isinstance(next(drawn_job.checks()), DrawnTrial)
    assert next(seeded_job.checks()).program == seeded_trial(4, 200).program


@pytest.mark.parametrize("suite", ["programs", "invariants"])
def test_suites_need_only_declared_types_and_features(suite):
    settings = Settings(programs=10, backend_types=(F32, I64), backend_features=("tensors",))
    required_features = {
        feature
        for job in SUITES[suite](settings)
        if job.generated or job.name.endswith("repeated")
        for check in job.checks()
        for feature in check.required_features
    }
    assert {F32, I64} <= required_features <= {F32, I64, "tensors"}

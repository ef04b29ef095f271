import json
import re
import signal
import time

import psutil
import pytest

from vyre_conform.mutants import MUTANTS

UNARY_OPERATORS = "negate", "bit_not", "abs", "sign", "popcount", "clz", "ctz", "reverse_bits"
SMALL_CORPUS = (
    *("--types", "u32", "--samples", 64, "-k", "operators/shl-*/on-loaded-values"),
    *(f"-koperators/{operator}-u32" for operator in UNARY_OPERATORS),
)
WITH_PROGRAMS = ("-k", "programs", "--programs", 23)
"""Options that add two jobs of generated programs to `SMALL_CORPUS`."""
FAILING_RUN = ("wrong:shl_as_shr", "--types", "u32", "i32", "u64", "i64", "--max-failures", 3)


@pytest.fixture
def certify(conform, tmp_path):
    def run_campaign(backend, *arguments, status=0, corpus=SMALL_CORPUS):
        result = conform(
            "run", "--backend", backend, *corpus, "--report", "certificate.json", *arguments
        )
        assert result[0] == status, result[1]
        return json.loads((tmp_path / "certificate.json").read_bytes())

    return run_campaign


def wait_until(condition):
    for _ in range(2400):
        if result := condition():
            return result
        time.sleep(0.05)
    raise AssertionError("condition was still false after 120 s")


def test_seed_determines_certificate(certify):
    first = certify("reference", *WITH_PROGRAMS, "--jobs", 1)
    assert first["suites"]["programs"]["passed"] == 23
    assert certify("reference", *WITH_PROGRAMS, "--jobs", 2) == first


def test_corpus_depends_on_seed_and_not_on_backend(certify):
    corpus = certify("reference", "--jobs", 1)["corpus"]
    assert certify("wrong:correct", "--jobs", 1)["corpus"] == corpus
    assert certify("reference", "--seed", 1, "--jobs", 1)["corpus"]["hash"] != corpus["hash"]


def test_failing_certificate_is_independent_of_job_count(certify):
    first = certify(*FAILING_RUN, "--jobs", 1, status=1)
    assert not first["finished"]
    assert certify(*FAILING_RUN, "--jobs", 3, status=1) == first


@pytest.mark.parametrize(
    ("backend", "expected_message"),
    [
        pytest.param("crashes_on_clz", "exited", marks=pytest.mark.long),
        ("hangs_on_clz", "timed out"),
    ],
)
def test_run_continues_after_crash_or_timeout(certify, backend, expected_message):
    certificate = certify(f"wrong:{backend}", "--timeout", 4, "--jobs", 1, status=1)
    assert certificate["finished"]
    assert certificate["counts"]["passed"] == 2 * (len(UNARY_OPERATORS) - 1) + 1  # and `shl`
    assert [failure["about"][:8] for failure in certificate["failures"]] == ["clz(u32)"] * 2
    assert all(expected_message in failure["fault"] for failure in certificate["failures"])


@pytest.mark.parametrize("backend", ["kills_its_worker", "is_killed"])
def test_shard_is_retried_after_process_kill(certify, tmp_path, backend):
    assert certify(f"wrong:{backend}", "--jobs", 1) == certify("wrong:correct", "--jobs", 1)
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_interrupted_run_resumes_from_checkpoint(conform, certify, tmp_path, signal_number):
    arguments = "--jobs", 1
    uninterrupted = certify("wrong:blocks_on_file", *arguments, "--failures", "whole", status=1)
    run_count = (tmp_path / "runs").stat().st_size
    (tmp_path / "gate").touch()
    with conform.start(
        "run", "--backend", "wrong:blocks_on_file", *SMALL_CORPUS, *arguments
    ) as run:
        wait_until((tmp_path / "waiting").exists)
        (checkpoint_path,) = (tmp_path / "vyre-failures").glob("*.jsonl")
        wait_until(lambda: b'"operators/ctz-u32"' in checkpoint_path.read_bytes())
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(signal_number)
        output = run.stdout.read()
    assert signal_number == signal.SIGKILL or (run.returncode == 130 and "--resume" in output)
    assert children
    wait_until(
        lambda: not any(child.is_running() and child.status() != "zombie" for child in children)
    )
    assert list((tmp_path / "vyre-failures").glob("*.json"))
    with checkpoint_path.open("a") as file:
        file.write('{"elapsed": 3, "sha')
    (tmp_path / "gate").unlink()
    (tmp_path / "runs").unlink()
    assert certify("wrong:blocks_on_file", *arguments, "--resume", status=1) == uninterrupted
    assert (tmp_path / "runs").stat().st_size < run_count / 4
    assert not checkpoint_path.exists()


@pytest.mark.long
def test_time_budget_run_is_reproducible(certify):
    corpus = "--suites", "programs", "--types", "u32", "--jobs", 1
    timed = certify("reference", "--budget", "2s", corpus=corpus)
    assert timed["finished"]
    assert timed["corpus"]["programs"] == timed["counts"]["passed"] > 0
    assert certify("reference", "--programs", timed["corpus"]["programs"], corpus=corpus) == timed


@pytest.mark.long
def test_cluster_certificate_matches_local_after_worker_kill(certify, cluster):
    cluster_arguments = "--scheduler", cluster.address
    expected = certify("wrong:correct", *WITH_PROGRAMS, "--jobs", 1)
    assert certify("wrong:kills_its_worker", *WITH_PROGRAMS, *cluster_arguments) == expected
    assert sorted(str(worker.poll()) for worker in cluster.workers) == ["-9", "None"]
    assert certify(*FAILING_RUN, *cluster_arguments, status=1) == certify(
        *FAILING_RUN, "--jobs", 1, status=1
    )


def list_mutants_without_hint():
    """`test_directed_mutants` has the others, which name the jobs that catch them."""
    return [name for name, mutant in MUTANTS.items() if not mutant.caught_by]


def assert_caught_and_shrunk(conform, names):
    status, output = conform("mutants", *names, "--jobs", 1)
    assert status == 0, output
    assert output.endswith(f"{len(names)} caught, 0 survived\n")
    sizes = [int(line.split()[2]) for line in output.splitlines() if line.startswith("caught")]
    assert len(sizes) == len(names)
    assert sum(size <= 5 for size in sizes) >= 0.9 * len(sizes)
    # A mutant that merely raised would not test the suite's comparisons.
    raising = re.findall(r"caught (\w+) .*\n  raised ", output)
    assert set(raising) == {"wide_clz_aborts", "writes_its_inputs"}.intersection(names)


def test_default_run_catches_sample_of_mutants(conform):
    names = {*list_mutants_without_hint()[::9], "writes_its_inputs"}
    assert_caught_and_shrunk(conform, sorted(names))


@pytest.mark.long
def test_default_run_catches_every_mutant(conform):
    names = list_mutants_without_hint()
    assert len(names) >= 40
    assert_caught_and_shrunk(conform, names)


def test_surviving_mutant_is_reported(conform):
    status, output = conform("mutants", "host_sine", "--suites", "cases")
    assert (status, output.split()[:2]) == (1, ["SURVIVED", "host_sine:"])


def test_empty_run_fails_and_keeps_existing_directory(conform, tmp_path):
    (tmp_path / "mine").mkdir()
    arguments = "--suites", "programs", "--programs", 0, "--failures", "mine"
    assert conform("run", "--backend", "reference", *arguments)[0] == 1
    assert (tmp_path / "mine").is_dir()

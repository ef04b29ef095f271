"""The pattern translator, the packing of patterns into trials, and interaction coverage."""

import re

import numpy as np
import pytest

from vyre_conform import coverage
from vyre_conform.coverage import interactions
from vyre_conform.suites import Settings, iter_jobs
from vyre_conform.suites.directed.family import Family, create_jobs
from vyre_spec import F32, F64, I32, U32, U64, VEC4U32
from vyre_spec.protocol import Capabilities

DIRECTED_SUITES = "peepholes", "conversions", "dataflow", "memory", "loops", "workgroups"


def build_trials(patterns, settings=None, **options):
    jobs = create_jobs([Family("family", patterns, **options)], settings or Settings())
    return [trial for job in jobs for trial in job.checks()]


def record_coverage(trials):
    recorder = coverage.CoverageRecorder()
    for trial in trials:
        trial.with_expected_output(interpreter=recorder.create_interpreter)
    return recorder.bits


def iter_first_trials(suites):
    return (next(job.checks()) for _, job in iter_jobs(suites, Settings(seed=9, samples=1)))


def test_pattern_computes_what_python_does():
    source = """
def scale(v, w): return v * 3 - w
total = 0
for s in range(2, a % 9):
    if s == 3: continue
    elif 6 < s and not a & 1 == 0: break
    total = scale(total, s) if s & 1 == 1 else total + 100
total
"""

    def compute_total(a):
        total = 0
        for s in range(2, a % 9):
            if s > 6 and a % 2:
                break
            if s != 3:
                total = total * 3 - s if s % 2 else total + 100
        return total

    [trial] = build_trials({"loop": source})
    expected = list(map(compute_total, trial.inputs["input_a"].tolist()))
    assert trial.with_expected_output().expected["checksum"].tolist() == expected


def test_expression_keeps_its_shape():
    [trial] = build_trials({"pattern": "v = -1 < (a << 2) + T(2 ** 3); v"}, type=I32)
    assert "let v = i32(-1) < ((a << 2) + i32(8))" in str(trial.program)


def test_unsupported_syntax_is_named():
    with pytest.raises(SyntaxError, match="while p"):
        build_trials({"pattern": "while p: pass"})


def test_equal_errors_in_two_patterns_do_not_cancel():
    checksums = [
        build_trials({"first": f"a ^ {error}", "second": f"b ^ {error}"})[0]
        .with_expected_output()
        .expected["checksum"]
        for error in (0, 1, 1 << 31)
    ]
    assert np.all(checksums[0] != checksums[1:])


@pytest.mark.parametrize(
    ("type_", "word"),
    [(U64, "u32(v >> 32)"), (F64, "u32(bitcast(v, u64))"), (VEC4U32, "v.lane(3) - v.lane(2)")],
)
def test_fresh_values_vary_in_every_word(type_, word):
    [trial] = build_trials({"pattern": f"v = fresh(); {word}"}, type=type_)
    assert len(np.unique(trial.with_expected_output().expected["checksum"])) > 100


def test_patterns_are_packed_by_required_features():
    patterns = {"sum": "a + b", "float": "f32(a)", "exit": "if p: return", "product": "a * b"}
    trials = build_trials(patterns)
    assert [(trial.about, trial.required_features) for trial in trials] == [
        ("family: sum, and others.", set()),
        ("family: float.", {F32}),
        ("family: exit.", set()),
    ]
    assert [check.about for check in trials[0].iter_subchecks()] == [
        "family: sum.",
        "family: product.",
    ]
    assert len(build_trials(patterns, Settings(types=(U32,)))) == 2


def test_packed_patterns_stay_within_webgpus_storage_buffers():
    trials = build_trials({f"table {k}": "R = table(u32, 4); R[a]" for k in range(8)})
    storage_counts = [
        sum(not buffer.access.has_static_count for buffer in trial.program.buffers)
        for trial in trials
    ]
    assert max(storage_counts) <= 8 < sum(storage_counts)
    assert sum(len(trial.family.patterns) for trial in trials) == 8


def test_only_workgroups_beyond_webgpu_may_be_refused():
    shapes = (256, 1, 1), (257, 1, 1), (1, 1, 64), (1, 1, 65)
    trials = [build_trials({"id": "t"}, workgroup_size=shape)[0] for shape in shapes]
    assert [trial.may_refuse for trial in trials] == [False, True, False, True]


def test_scratch_buffer_is_not_stored_in_a_case():
    [trial] = build_trials({"store": "M = scratch(u32, 2 ** 20); M[i] = x; M[i]"})
    assert len(trial.to_case()) < 20_000


@pytest.mark.long
def test_standard_strength_adds_only_valid_trials():
    quick_jobs = {(suite, job.name) for suite, job in iter_jobs(DIRECTED_SUITES, Settings())}
    jobs = dict.fromkeys(quick_jobs) | {
        (suite, job.name): job
        for suite, job in iter_jobs(DIRECTED_SUITES, Settings(strength="standard"))
    }
    assert None not in jobs.values()
    for key in jobs.keys() - quick_jobs:
        trials = [trial.with_expected_output() for trial in jobs[key].checks()]
        assert len({trial.about for trial in trials}) == len(trials) > 0, key


def test_fixed_suites_reach_full_coverage_and_need_the_directed_ones():
    basic_bits = record_coverage(
        iter_first_trials(
            ["operators", "constructs", "cases", "math", "small-integers", "accumulation"]
        )
    )
    counts = coverage.count_coverage(basic_bits)
    incomplete_groups = {name for name, count in counts.items() if count.reached < count.total}
    assert incomplete_groups == interactions.GROUPS.keys()
    jobs = iter_jobs(DIRECTED_SUITES, Settings(seed=9))
    directed_bits = record_coverage(trial for _, job in jobs for trial in job.checks())
    assert coverage.list_uncovered(basic_bits | directed_bits) == []


@pytest.mark.parametrize(
    ("key", "covering", "not_covering"),
    [
        (
            "load then store in a branch then load read_write",
            "M[i]\nif p: M[i] = x\nM[i]",
            "M[i]\nif p: M[i + N] = x\nM[i]",
        ),
        ("store then load out of bounds read_write", "M[i + N] = x; M[i + N]", "M[i] = x; M[i]"),
        ("divergent remainder 3", "for s in range(n): s", "for s in range(m): s"),
        ("div u32 by a magic number with a fix-up", "a / 7", "a / 3 + a / 5 + a / 8"),
        ("lossy round trip u32 f32", "u32(f32(a))", "u32(f32(j))"),
    ],
)
def test_interaction_depends_on_executed_values(key, covering, not_covering):
    for source, is_covered in (covering, True), (not_covering, False):
        trials = build_trials({"pattern": source}, setup="M = storage(u32, N)")
        assert (key not in coverage.list_uncovered(record_coverage(trials))) == is_covered


def test_version_1_backend_gets_no_math_jobs():
    backend = Capabilities(name="version 1", types=(F32,))
    names = [
        [job.name for _, job in iter_jobs(["math", "laws"], settings)]
        for settings in (Settings(), Settings().with_capabilities(backend))
    ]
    assert [any(re.search(r"\b(exp|exponentials)\b", name) for name in x) for x in names] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("features", "has_checks"), [((), False), (("accumulate",), True)])
def test_accumulation_is_checked_only_from_version_2(features, has_checks):
    settings = Settings().with_capabilities(
        Capabilities(name="b", types=("f32",), features=features)
    )
    jobs = [job for _, job in iter_jobs(["accumulation", "ops"], settings)]
    for name in ("accumulate add on f32", "reduce.fsum"):
        assert (
            any(check for job in jobs if job.name == name for check in job.checks()) == has_checks
        )

"""Tests of the export's row sampling and size limit."""

from dataclasses import replace
from itertools import product
from random import Random

import numpy as np
import pytest

from vyre_conform import reference
from vyre_conform.campaign.selection import SelectedJob, select_jobs
from vyre_conform.check_ids import Pattern
from vyre_conform.export import ExportedCheck, export_job, fit_into_limit, format_omissions
from vyre_conform.export.sampling import sample_rows
from vyre_conform.reference.values import get_type
from vyre_conform.strategies.values import get_edge_values
from vyre_conform.suites import SUITES, Job, Settings
from vyre_conform.trial import Trial, build_elementwise_trial, ceil_div
from vyre_spec import I32, U32, Builder, load_case


def get_trial(check_id):
    (job,) = select_jobs(SUITES, Settings(), [Pattern(check_id)])
    return next(job.iter_checks())[1]


@pytest.mark.parametrize("job", ["mul-f32-f32", "sqrt-f16", "add-vec2u32-vec2u32", "shl-i64-u32"])
def test_sampled_rows_keep_every_edge_value(job):
    trial = sample_rows(get_trial(f"operators/{job}/on-loaded-values"))
    for column in trial.inputs.values():
        edges = {value.tobytes() for value in get_edge_values(get_type(column))}
        assert edges < {value.tobytes() for value in column}
        assert len(column) < 300
    assert replace(trial, expected=None).fault_on(reference) is None


def test_sampled_rows_keep_every_pair_of_integer_edge_values():
    trial = sample_rows(get_trial("operators/div-i32-i32/on-loaded-values"))
    pairs = set(zip(*(column.tolist() for column in trial.inputs.values()), strict=True))
    assert set(product(get_edge_values(I32).tolist(), repeat=2)) < pairs


def test_sampled_fast_float_case_keeps_its_bounds():
    (job,) = select_jobs(SUITES, Settings(), [Pattern("fast-floats/fast-div-f32")])
    (exported,) = export_job(job, 1 << 20)
    trial = Trial.from_case(load_case(exported.case))
    assert exported.is_sampled
    assert len(trial.within["out"][0]) == len(trial.inputs["x0"])
    assert trial.fault_on(reference) is None


@pytest.mark.parametrize(
    "compute",
    [
        lambda b, x: {"out": (b.invocation_id() == 700).select(x + 0, x)},
        lambda b, x: {"out": x + b.num_workgroups(0)},
        lambda b, x: {"out": x + b.local_id() * 0},
    ],
)
def test_rows_are_kept_if_program_depends_on_their_position_or_count(compute):
    trial = build_elementwise_trial("", [np.arange(1000, dtype=np.uint32)], compute)
    assert sample_rows(trial) is trial


def test_check_with_huge_buffer_is_omitted_without_encoding():
    b = Builder(workgroup_size=1)
    b.read_write("out", U32)[0] = 1
    trial = Trial("Huge.", b.build(), 1, {}, {"out": 6_000_000})
    (exported,) = export_job(SelectedJob("a/huge", Job("Huge", lambda: iter([trial]))), 10**7)
    assert (exported.omission, exported.compressed_case) == ("too large", b"")


@pytest.mark.parametrize("max_bytes", [10**5, 10**6, 10**7, 10**10])
def test_cases_and_omissions_fit_any_limit(max_bytes):
    rng = Random(0)
    checks = [
        ExportedCheck(f"suite-{scale}/job-{index}", byte_count=int(rng.lognormvariate(scale, 1.5)))
        for scale, index in product((6, 8, 12), range(400))
    ]
    fitted = fit_into_limit(checks, max_bytes)
    sizes = [check.byte_count for check in fitted if not check.omission]
    disk_bytes = sum(
        ceil_div(size, 4096) * 4096 for size in [*sizes, len(format_omissions(fitted))]
    )
    free_bytes = max_bytes - disk_bytes
    assert [check.id for check in fitted] == [check.id for check in checks]
    assert free_bytes > 0
    reserved_bytes = 16 * 4096  # for a list that omits all 1,200 checks, and for rounding
    assert all(check.byte_count > free_bytes - reserved_bytes for check in fitted if check.omission)


def test_suite_of_large_cases_keeps_its_share():
    checks = [ExportedCheck(f"small/{index}", byte_count=4000) for index in range(1000)]
    checks += [ExportedCheck(f"large/{index}", byte_count=100_000) for index in range(10)]
    kept_suites = [check.suite for check in fit_into_limit(checks, 10**6) if not check.omission]
    assert kept_suites.count("large") == 2
    assert kept_suites.count("small") > 180


def test_sampled_case_is_preferred_to_smaller_ones():
    checks = [ExportedCheck(f"suite/{index}", byte_count=1000) for index in range(100)]
    sampled = ExportedCheck("suite/sampled", byte_count=11_000, is_sampled=True)
    assert fit_into_limit([*checks, sampled], 10**5)[-1] == sampled


def test_export_respects_limit_lists_omissions_and_replays(conform, tmp_path):
    selection = "-k", "operators/shl-u32-u32", "-k", "invariants/each-diagnostic-alone/*-cast-*"
    status, output = conform("export", "cases", *selection, "--max-size", "0.02MB", "--jobs", 1)
    assert status == 0
    assert "omitted 1 checks, each too large" in output
    sizes = {path.name: path.stat().st_size for path in (tmp_path / "cases").iterdir()}
    assert set(sizes) == {"operators--shl-u32-u32--on-loaded-values.json", "omitted.txt"}
    assert sum(sizes.values()) < 20_000
    assert (tmp_path / "cases/omitted.txt").read_text().splitlines() == [
        "operators/shl-u32-u32/on-literals  # too large",
        "invariants/each-diagnostic-alone/the-diagnostic-cast-alone  # not a single program",
    ]
    status, output = conform("replay", "--backend", "wrong:shl_as_shr", "cases")
    assert (status, "elements differ" in output) == (1, True)

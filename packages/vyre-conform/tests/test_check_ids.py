"""Tests of check ids, and of the patterns that select them."""

import shlex
from dataclasses import replace

import pytest

from vyre_conform.campaign.selection import (
    SelectedJob,
    parse_pattern,
    resolve_keywords,
    select_jobs,
)
from vyre_conform.check_ids import CheckIdAllocator, Pattern, make_segment
from vyre_conform.suites import SUITES, Job, Settings
from vyre_conform.suites.errors import ErrorCheck
from vyre_spec import VyreError


def list_ids(keyword, suites=("operators", "idioms", "cases"), **settings):
    settings = Settings(**{"samples": 8} | settings)
    jobs = select_jobs(suites, settings, resolve_keywords([keyword], suites, settings))
    return [check_id for job in jobs for check_id, _ in job.iter_checks()]


def make_job(name, *descriptions):
    return Job(name, lambda: (ErrorCheck(about, ValueError()) for about in descriptions))


@pytest.mark.parametrize(
    ("text", "expected_segment"),
    [
        ("add(u32, u32)", "add-u32-u32"),
        ("cast<f16>(u64)", "cast-f16-u64"),
        ("a * -0 on f32", "a-times-minus-0-on-f32"),
        ("a << b | a >> -b", "a-shl-b-or-a-shr-minus-b"),
        ("past 2^20, a ^ 1", "past-2-pow-20-a-xor-1"),
        ("not a < b", "not-a-lt-b"),
        ("A loop of 70,000 trips.", "a-loop-of-70000-trips"),
        ("hash.sha1: self-inverse", "hash.sha1-self-inverse"),
    ],
)
def test_segment_spells_out_operators(text, expected_segment):
    assert make_segment(text) == expected_segment


@pytest.mark.parametrize("text", ["$(rm) `x` 'y' ../z", "日本語", "\ud800", "x" * 500, "a " * 500])
def test_any_text_gives_short_shell_safe_segment(text):
    segment = make_segment(text)
    assert shlex.quote(segment) == segment == Pattern(segment).text
    assert "/" not in segment
    assert len(segment) < 72
    assert segment != make_segment(text + "2")


def test_check_id_omits_job_name_and_input_seed_and_numbers_repeats():
    descriptions = "f(x).", "f(x) on literals.", "f(x) on literals.", "f(x): size 1,024, seed 7."
    job = SelectedJob("ops/f-x", make_job("f(x)", *descriptions))
    assert [check_id for check_id, _ in job.iter_checks()] == [
        "ops/f-x",
        "ops/f-x/on-literals",
        "ops/f-x/on-literals/part-2",
        "ops/f-x/size-1024",
    ]


def test_subchecks_with_equal_segments_get_unrelated_ids():
    allocator = CheckIdAllocator("suite/job/check", "Job")
    first, second = map(allocator.allocate_subcheck_id, ["Job: (a + b) * c.", "Job: a + b * c."])
    assert first == "suite/job/check/a-plus-b-times-c"
    assert not Pattern(first).matches(second)


def test_jobs_with_equal_segments_get_distinct_ids(monkeypatch):
    jobs = [make_job("(a * b) / c"), make_job("a * (b / c)")]
    monkeypatch.setitem(SUITES, "idioms", lambda settings: iter(jobs))
    first, second = (job.id for job in select_jobs(["idioms"], Settings()))
    assert first == "idioms/a-times-b-div-c" != second
    assert [job.id for job in select_jobs(SUITES, Settings(), [Pattern(second)])] == [second]


def test_ids_are_independent_of_seed_and_strength():
    expected_ids = ["operators/clz-u32/on-loaded-values", "operators/clz-u32/on-literals"]
    assert list_ids("clz-u32") == expected_ids
    assert list_ids("clz-u32", seed=9, strength="standard", samples=999) == expected_ids


@pytest.mark.parametrize("keyword", ["plans/generated-from-0", "plans/sizes"])
def test_only_generated_plans_have_their_seed_in_their_ids(keyword):
    ids = list_ids(keyword, ["plans"])
    reseeded_ids = list_ids(keyword, ["plans"], seed=9)
    assert [check_id.replace("-of-seed-0", "-of-seed-9") for check_id in ids] == reseeded_ids
    assert {check_id in reseeded_ids for check_id in ids} == {"generated" not in keyword}


@pytest.mark.parametrize(
    ("keyword", "suites", "expected_ids"),
    [
        ("operators/clz-u32/on-literals", SUITES, ["operators/clz-u32/on-literals"]),
        ("operators/clz-u*32", SUITES, None),
        ("CLZ-U32", ["operators"], None),
        ("cases/xor/", SUITES, ["cases/xor"]),
        ("cases/xo", SUITES, []),
        ("cases/xor/some-subcheck", SUITES, []),
        ("*/signed_div*", ["cases"], ["cases/signed_division"]),
    ],
)
def test_keyword_selects_checks(keyword, suites, expected_ids):
    if expected_ids is None:
        expected_ids = list_ids("operators/clz-u32")
    assert list_ids(keyword, suites) == expected_ids


def test_keyword_in_no_job_id_is_found_in_check_ids(monkeypatch):
    jobs = [make_job("f", "f on literals.", "f on loads."), make_job("g", "g on literals.")]
    monkeypatch.setitem(SUITES, "idioms", lambda settings: iter(jobs))
    assert list_ids("literals", ["idioms"]) == ["idioms/f/on-literals", "idioms/g/on-literals"]


@pytest.mark.parametrize(
    "keyword", ["operators/clz-u32/on-literals", "clz-u32", "operators/clz-u*"]
)
def test_selection_generates_only_jobs_that_can_match(monkeypatch, keyword):
    def list_jobs(settings, generate_jobs=SUITES["operators"]):
        for job in generate_jobs(settings):
            yield job if job.name.startswith("clz(u") else replace(job, checks=None)

    monkeypatch.setitem(SUITES, "operators", list_jobs)
    monkeypatch.setitem(SUITES, "idioms", lambda settings: iter([Job("other", None)]))
    assert "operators/clz-u32/on-literals" in list_ids(keyword)


@pytest.mark.parametrize("text", ["", "clz and u32", "add(u32)", "a\x1b"])
def test_malformed_pattern_is_rejected(text):
    with pytest.raises(VyreError, match="is not a check id or a pattern"):
        parse_pattern(text)

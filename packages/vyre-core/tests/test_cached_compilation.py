"""What the disk cache holds: kernel binaries, traced plans and pattern tables."""

import gc
import hmac
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import vyre
from vyre import disk_cache
from vyre.backends.registry import get_context
from vyre.ops.automata import patterns
from vyre.ops.automata.rows import PATTERN_AND_SPAN, SPAN
from vyre.ops.hash.sha2 import SHA224, SHA256, Sha2
from vyre.plans.function import PlanFunction
from vyre.plans.persistence import create_persistent_key
from vyre.record_codec import RecordCodec
from vyre.runtime.backend import open_contexts
from vyre_spec import U32, Builder, LimitError, TrapError, dump_plan
from vyre_spec.statements import Location

_WARM_PROCESS = """
import hashlib, sys
import vyre
from vyre.ops.automata import patterns
from vyre.plans.function import PlanFunction
from vyre.runtime import kernel_cache

if sys.argv[1] == "warm":
    PlanFunction._trace_plan = patterns.compile_bimachine = None
    kernel_cache.program_hash = None
assert vyre.ops.hash.sha256(b"abc") == hashlib.sha256(b"abc").digest()
assert len(vyre.ops.match.Regexes(r"[a-z]+").groups) == 1
"""

DEVICES = ["cpu", "wgpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def clear_memory_caches(cache_directory):
    """Return a function that leaves only the disk cache, as a new process would have."""
    plans = [item for item in gc.get_objects() if type(item) is PlanFunction]

    def clear_caches():
        for context in open_contexts.copy().values():
            context.kernels.entries.clear()
        for plan in plans:
            plan._traced.clear()
        patterns._compile_literals.cache_clear()
        patterns._compile_regexes.cache_clear()

    clear_caches()
    return clear_caches


def count_entries():
    return Counter(entry.kind for entry in disk_cache.list_entries())


def get_inodes():
    return {entry.path: Path(entry.path).stat().st_ino for entry in disk_cache.list_entries()}


def create_adder(addend):
    @vyre.kernel
    def add_constant(values: vyre.InOut[vyre.u32]) -> None:
        values[vyre.invocation_id()] += addend

    return add_constant


def test_warm_process_traces_hashes_and_compiles_nothing(cache_directory):
    subprocess.run([sys.executable, "-c", _WARM_PROCESS, "cold"], check=True)
    assert count_entries().keys() >= {"kernel", "plan", "patterns"}
    inodes = get_inodes()
    subprocess.run([sys.executable, "-c", _WARM_PROCESS, "warm"], check=True)
    assert get_inodes() == inodes


@pytest.mark.parametrize("backend", DEVICES)
def test_binary_is_reused_only_for_equal_constants(clear_memory_caches, monkeypatch, backend):
    values = np.zeros(4, np.uint32)
    create_adder(1)[4](values, backend=backend)
    clear_memory_caches()
    create_adder(10)[4](values, backend=backend)
    clear_memory_caches()
    monkeypatch.setattr(get_context(backend).device, "compile_program", None)
    create_adder(1)[4](values, backend=backend)
    assert values.tolist() == [12] * 4


@pytest.mark.parametrize("backend", DEVICES)
def test_trap_has_the_location_in_its_own_program(clear_memory_caches, backend):
    b = Builder(workgroup_size=1)
    b.read_write("out", U32)
    b.trap("failed", 7)
    program = b.build()
    for line in (1, 2, 1):
        trap = program.entry[0].model_copy(update={"at": Location(file="a.py", line=line)})
        located = program.model_copy(update={"entry": (trap,)})
        clear_memory_caches()
        with pytest.raises(TrapError, match=f"a.py:{line}"):
            vyre.run(located, sizes={"out": 1}, workgroups=1, backend=backend)
    assert count_entries()["kernel"] == 2


def test_stored_shader_is_checked_against_adapter_limits(clear_memory_caches, monkeypatch):
    values = np.zeros(4, np.uint32)
    create_adder(1)[4](values, backend="wgpu")
    clear_memory_caches()
    limits = get_context("wgpu").device.gpu.limits
    monkeypatch.setitem(limits, "max-compute-invocations-per-workgroup", 1)
    with pytest.raises(LimitError, match="max-compute-invocations-per-workgroup"):
        create_adder(1)[4](values, backend="wgpu")


def test_loaded_plan_equals_traced_plan(clear_memory_caches):
    def capture_plan():
        clear_memory_caches()
        assert vyre.ops.reduce.sum(np.float32([1, 2, 3])) == 6
        (traced,) = vyre.ops.reduce._reduce_sum._traced.values()
        return traced

    traced = capture_plan()
    loaded = capture_plan()
    assert count_entries()["plan"] == 1
    assert loaded == traced
    assert dump_plan(loaded.plan) == dump_plan(traced.plan)


def test_entries_do_not_depend_on_keys_data_or_captured_arrays(clear_memory_caches):
    def process_secret(secret):
        table = np.frombuffer(secret, np.uint32)

        @vyre.kernel
        def copy_table(out: vyre.Out[vyre.u32]) -> None:
            out[vyre.invocation_id()] = table[vyre.invocation_id()]

        clear_memory_caches()
        out = np.zeros_like(table)
        copy_table[len(out)](out)
        assert out.tobytes() == secret
        assert vyre.ops.hash.hmac(secret, secret) == hmac.digest(secret, secret, "sha256")
        return bytes(vyre.ops.crypto.chacha20(secret, secret[:12], secret))

    first = process_secret(bytes(range(32)))
    inodes = get_inodes()
    assert process_secret(bytes(range(100, 132))) != first
    assert get_inodes() == inodes


def test_only_library_values_have_persistent_keys(cache_directory):
    library_values = [1, True, "1", U32, "u32", SHA256, SHA224, SPAN[0], PATTERN_AND_SPAN[0]]
    keys = set(map(create_persistent_key, library_values))
    assert None not in keys
    assert len(keys) == len(library_values)
    for value in (lambda: 0, vyre.function(lambda: 0), create_adder(1), Sha2(32, 32), b"key"):
        assert create_persistent_key((1, value)) is None


def test_plan_with_a_users_function_is_not_stored(clear_memory_caches):
    values = np.uint32([1, 2, 3])
    assert vyre.ops.reduce.fold(values, lambda a, b: a | b, 0) == 3
    assert count_entries()["plan"] == 0


def test_pattern_tables_are_reused_only_for_equal_options(clear_memory_caches, monkeypatch):
    words = [f"word{index:03}" for index in range(100)]
    text = b"word007 WORD008"

    def find_starts():
        patterns._compile_literals.cache_clear()
        patterns._compile_regexes.cache_clear()
        match = vyre.ops.match
        return [
            match.literals(text, words)[:, 1].tolist(),
            match.literals(text, match.Literals(words, ignore_case=True))[:, 1].tolist(),
            match.regex(text, r"word\d+")[:, 1].tolist(),
            match.regex(text, match.Regexes(r"word\d+", re.IGNORECASE))[:, 1].tolist(),
        ]

    assert find_starts() == [[0], [0, 8]] * 2
    monkeypatch.setattr(patterns, "build_literal_groups", None)
    monkeypatch.setattr(patterns, "compile_bimachine", None)
    assert find_starts() == [[0], [0, 8]] * 2


def test_codec_preserves_types_and_rejects_other_classes():
    codec = RecordCodec(Location)
    value = [1, True, 1.0, 0.0, -0.0, "1", b"\0", None, {"a": (Location(file="é", line=1),)}]
    assert repr(codec.decode(codec.encode(value))) == repr(value)
    with pytest.raises(KeyError):
        codec.encode(Counter())

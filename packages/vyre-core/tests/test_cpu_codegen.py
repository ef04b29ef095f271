"""The CPU's code equals the reference for every instruction set and gang size."""

from dataclasses import asdict, replace
from random import Random

import llvmlite.binding as llvm
import numpy as np
import pytest

import vyre
from vyre import In, Out, f32, u32
from vyre.backends.cpu import jit
from vyre.backends.cpu.backend import CPU, CpuBackend
from vyre.compiler.accumulation.programs import lower_accumulation
from vyre.compiler.llvm.cpu_kernel import compile_cpu_kernel
from vyre.compiler.llvm.cpu_scheduler import build_scheduler
from vyre.compiler.llvm.target import LlvmTarget
from vyre_conform.strategies import seeded_trial
from vyre_conform.trial import Trial
from vyre_spec import F32, F64, I32, U32, Builder, LimitError

HOST = jit.detect_host_target()
AARCH64 = LlvmTarget(triple="aarch64-unknown-linux-gnu", processor="generic")
AVX512 = jit.create_x86_target("x86-64-v4", "x86_64-unknown-linux-gnu")


class MaskRegisterTarget(LlvmTarget):
    """Takes the paths for AVX-512, which LLVM then lowers for the host."""

    has_avx512 = True


TARGETS = {
    "scalar": replace(HOST, lane_count=1),
    "4 lanes": replace(HOST, lane_count=4),
    "16 lanes": replace(HOST, lane_count=16),
    "mask registers": MaskRegisterTarget(**asdict(replace(HOST, lane_count=4))),
}
if HOST.is_x86:
    TARGETS["baseline"] = replace(jit.create_x86_target("x86-64", HOST.triple), lane_count=4)


@pytest.mark.parametrize("count", [8, pytest.param(300, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", TARGETS)
def test_generated_programs_equal_the_reference(name, count):
    backend = CpuBackend(TARGETS[name])
    seed = list(TARGETS).index(name)
    faults = {index: seeded_trial(seed, index).fault_on(backend) for index in range(count)}
    assert {index: fault for index, fault in faults.items() if fault} == {}


@pytest.mark.parametrize("target", [AARCH64, AVX512], ids=["AArch64", "AVX-512"])
def test_other_processors_compile_without_calls_of_libm(target):
    programs = [lower_accumulation(seeded_trial(9, k).program, 64)[0] for k in range(6)]
    modules = [compile_cpu_kernel(program, target).assembly for program in programs]
    for assembly in modules:
        object_code = jit.compile_assembly(assembly, target)
        assert object_code.startswith(b"\x7fELF")
        sections = llvm.ObjectFileRef.from_data(object_code).sections()
        symbols = next(x.data() for x in sections if x.name() == b".strtab").split(b"\0")
        assert not {b"fma", b"fmaf", b"floor", b"floorf", b"fmod", b"fmodf"} & set(symbols)
    assert jit.compile_assembly(build_scheduler(target), target).startswith(b"\x7fELF")


def build_edge_case_program(rng):
    """Return a program from `rng` with affine conditions and indices that vary within a row."""
    b = Builder(workgroup_size=32)
    source = b.read_only("source", U32)
    limits = b.uniform("limits", U32, 4)
    out = b.read_write("out", U32)
    type_ = rng.choice([U32, I32])

    def make_limit():
        return limits[rng.randrange(4)].cast(type_)

    def make_affine():
        return b.invocation_id().cast(type_) * rng.choice([1, 1, 2, 7]) - make_limit()

    def make_condition():
        op = rng.choice(["lt", "le", "gt", "ge", "eq", "ne"])
        return b.apply(op, *rng.sample([make_affine(), make_limit()], 2))

    with b.if_(rng.choice([make_condition() & make_condition(), ~make_condition()])):
        index = b.apply(rng.choice(["min", "max", "mod", "add"]), make_affine(), make_limit())
        other_index = make_condition().select(make_affine(), make_limit())
        out[b.invocation_id()] = source[index.cast(U32)] + source[other_index.cast(U32)] * 3 + 1
    return b.build()


@pytest.mark.parametrize("count", [12, pytest.param(400, marks=pytest.mark.long)])
def test_the_interior_of_a_row_ends_where_its_assumptions_do(count):
    rng = Random(count)
    backend = CpuBackend(TARGETS["4 lanes"])
    source = np.arange(1, 150, dtype=np.uint32) ** 2
    for _ in range(count):
        program = build_edge_case_program(rng)
        for _ in range(12):
            bases = rng.choices([0, 0, 0, 1 << 31], k=4)
            limits = np.uint32([(base + rng.randrange(-60, 200)) % (1 << 32) for base in bases])
            trial = Trial("", program, 6, {"source": source, "limits": limits}, {"out": 180})
            assert trial.fault_on(backend) is None, (str(program), limits)


@pytest.mark.parametrize("type_", [F32, F64])
def test_the_square_root_of_a_negative_number_is_the_canonical_nan(type_):
    b = Builder(workgroup_size=32)
    index = b.invocation_id()
    b.read_write("out", type_)[index] = b.apply("sqrt", b.read_only("x", type_)[index])
    x = np.full(32, -1, type_.dtype)
    out = CPU.run(b.build(), {"x": x}, sizes={"out": 32}, workgroups=1)["out"]
    assert out.tobytes() == np.full_like(x, np.nan).tobytes()


@vyre.kernel
def add_rows(a: In[f32, 2], out: Out[f32, 2]):
    i = vyre.invocation_id(0)
    j = vyre.invocation_id(1)
    out[i, j] = a[i, j] + a[i + 1, j]


@vyre.kernel
def follow_links(links: In[u32], out: Out[u32]):
    node = links[vyre.invocation_id()]
    while links[node] != node:
        node = links[node] if node & 1 else links[links[node]]
    out[node] = node


def test_gangs_lie_along_the_contiguous_axis_unless_they_would_only_diverge():
    target = jit.create_x86_target("x86-64-v3", HOST.triple)
    layout = compile_cpu_kernel(add_rows.program, target).layout
    assert (layout.axis_order[0], layout.lane_count) == (1, 16)
    assert compile_cpu_kernel(follow_links.program, target).layout.lane_count == 1


def test_no_text_of_a_program_reaches_llvm():
    text = 'x"\n}\ndefine void @injected() {'
    b = Builder(text, workgroup_size=32)
    b.read_write(text, U32)[b.invocation_id()] = b.let(b.invocation_id() + 1, text)
    b.trap(text)
    assert "injected" not in compile_cpu_kernel(b.build(), HOST).assembly


def test_private_arrays_past_the_limit_are_refused():
    b = Builder(workgroup_size=1024)
    b.read_write("out", U32)[0] = b.private("large", U32, 1 << 20)[b.local_id()]
    with pytest.raises(LimitError, match="4,294,967,296 bytes"):
        CPU.run(b.build(), sizes={"out": 1}, workgroups=1)

"""One plan for each rule of plan execution."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from vyre_conform.reference.values import DTYPES, Values
from vyre_conform.suites.job import Job, Settings
from vyre_conform.suites.plans.building import (
    WORKGROUP_SIZE,
    build_copy_program,
    build_plan,
    count_workgroups,
    declare_input,
    declare_output,
    declare_scalar,
    make_dispatch,
)
from vyre_conform.suites.plans.check import PlanArguments, PlanCheck
from vyre_spec import BOOL, BYTES, F16, U32, U64, VEC4U32, Array, Buffer, Tensor, Type
from vyre_spec.limits import U32_MAX
from vyre_spec.plan_models.sizes import SIZE_OPS
from vyre_spec.plans import (
    CHUNK_ALIGNMENT,
    Allocate,
    Arithmetic,
    BindingLimit,
    Constants,
    Define,
    Dispatch,
    Formula,
    Length,
    Named,
    Piece,
    Read,
    Repeat,
    Shorten,
    Size,
    Step,
)
from vyre_spec.types import Element, get_host_shape, get_stored_type

type _Rng = np.random.Generator

_LENGTHS = (600, 600, 600, 0, 1, 256, 257, 600)
"""Input lengths. A backend may record a plan on its second run, and replay it from its third."""
_QUICK_TYPES = (BYTES, BOOL, F16, U64, VEC4U32)
"""With u32, one type for each layout."""
_MEASURE_COUNT = 5

_X = Length(buffer="x")
_N = Named(name="n")
_K = Named(name="k")
_ONE = Constants(name="one", values=(1,))


def generate_jobs(settings: Settings) -> Iterator[Job]:
    for name, generate_checks in {
        "sizes": _generate_size_checks,
        "buffers": _generate_buffer_checks,
        "dispatches": _generate_dispatch_checks,
        "reads": _generate_read_checks,
        "truncation": _generate_truncation_checks,
        "chunks": _generate_chunk_checks,
        "loops": _generate_loop_checks,
        "traps": _generate_trap_checks,
        "errors": _generate_error_checks,
        "elements": partial(_generate_element_checks, settings),
    }.items():
        yield Job.create(name, _generate_seeded_checks, generate_checks, settings)


def _generate_seeded_checks(
    name: str, generate_checks: Callable[[_Rng], Iterator[PlanCheck]], settings: Settings
) -> Iterator[PlanCheck]:
    return generate_checks(settings.create_rng(f"plans {name}"))


def _make_check(
    about: str,
    runs: Sequence[PlanArguments],
    steps: Sequence[Step],
    outputs: Sequence[str],
    *buffers: Buffer,
) -> PlanCheck:
    """Return a check, described by `about`, that runs a plan on each of `runs`.

    The plan has `steps` and `outputs`, and its buffers are the read-only `x` and `buffers`.
    """
    return PlanCheck(about, build_plan([declare_input("x"), *buffers], steps, outputs), runs)


def _draw_words(rng: _Rng, length: int) -> Values:
    return rng.integers(1 << 32, size=length, dtype=np.uint32)


def _draw_runs(rng: _Rng, *names: str) -> list[PlanArguments]:
    """Return a run for each of `_LENGTHS`, with words from `rng` in `x` and the buffers `names`."""
    return [
        PlanArguments({name: _draw_words(rng, length) for name in ("x", *names)})
        for length in _LENGTHS
    ]


def _list_runs(*contents: Sequence[int]) -> list[PlanArguments]:
    """Return a run for each of `contents`, the elements of `x`."""
    return [PlanArguments({"x": np.array(values, np.uint32)}) for values in contents]


def _allocate_words(name: str, length: Size) -> Allocate:
    return Allocate(name=name, element=U32, length=length)


def _dispatch_accumulate(source: str, target: str, addend: str = "one") -> Dispatch:
    workgroups = count_workgroups(target)
    return make_dispatch("accumulate", workgroups, source=source, addend=addend, target=target)


def _split_words(size: Formula) -> tuple[Size, Size]:
    high = size // (1 << 32)
    return size - high * (1 << 32), high


def _generate_size_checks(rng: _Rng) -> Iterator[PlanCheck]:
    left = Named(name="left")
    right = Named(name="right")
    read_operands: list[Step] = [
        Read(name="left", buffer="x"),
        Read(name="right", buffer="x", index=1),
    ]
    pairs = [*product((0, 1, 7, U32_MAX), repeat=2), (14, 7), (15, 7), (1 << 31, 1 << 31)]
    for op in SIZE_OPS:
        # Operands that are read at run time, literal, and too wide for a u32 or a double.
        operands: list[tuple[Size, Size]] = [
            (left, right),
            (left, 7),
            (1 << 31, right),
            (15, 7),
            (left * (1 << 29) + 3, 3),
            ((1 << 32) + 1, right // 2),
        ]
        results = [Arithmetic(op=op, left=a, right=b) for a, b in operands]
        words = tuple(word for result in results for word in _split_words(result))
        steps: list[Step] = [*read_operands, Constants(name="out", values=words)]
        yield _make_check(f"The size operator {op}.", _list_runs(*pairs), steps, ["out"])
    steps = [
        Define(name="n", value=_X * 2),
        Define(name="x", value=_N + 1),
        _allocate_words("n", Named(name="x")),
        Constants(name="out", values=(_X, _N, Named(name="x"), Length(buffer="n"))),
    ]
    yield _make_check("Lengths, and variables named as buffers.", _draw_runs(rng), steps, ["out"])


def _generate_buffer_checks(rng: _Rng) -> Iterator[PlanCheck]:
    runs = _draw_runs(rng)
    yield _make_check("No steps.", _draw_runs(rng, "y"), [], ["y"], declare_output("y"))
    steps: list[Step] = [_ONE, _allocate_words("out", _X), _dispatch_accumulate("x", "out")]
    yield _make_check("An allocation is zero in each run.", runs, steps, ["out"])
    yield _make_check("No outputs.", runs[:2], steps, [])
    steps = [
        _ONE,
        _allocate_words("a", _X),
        _dispatch_accumulate("x", "a"),
        _allocate_words("b", _X),
        _dispatch_accumulate("a", "b"),
        _allocate_words("c", _X),
        _dispatch_accumulate("b", "c"),
        _allocate_words("unwritten", _X),
        _dispatch_accumulate("c", "b"),
    ]
    yield _make_check("An allocation after a buffer's last use.", runs, steps, ["unwritten", "b"])
    steps = [_ONE, _dispatch_accumulate("x", "y"), _dispatch_accumulate("y", "z")]
    buffers = declare_output("y"), declare_output("z")
    yield _make_check("Inputs that are written.", _draw_runs(rng, "y", "z"), steps, ["z"], *buffers)
    sized_runs = [
        PlanArguments(run.inputs, {"y": len(run.inputs["x"]), "z": 300}) for run in _draw_runs(rng)
    ]
    yield _make_check("Buffers that are given by size.", sized_runs, steps, ["y", "z"], *buffers)
    steps = [
        Constants(name="empty", values=()),
        Constants(name="table", values=tuple(_X * index for index in range(70))),
        Constants(name="written", values=(5, _X, U32_MAX)),
        _ONE,
        _dispatch_accumulate("table", "written"),
        _dispatch_accumulate("empty", "table"),
    ]
    outputs = ["empty", "table", "written", "one"]
    yield _make_check("Constants as storage buffers.", runs, steps, outputs)


def _generate_dispatch_checks(rng: _Rng) -> Iterator[PlanCheck]:
    counts = [Named(name=axis) for axis in "ijk"]
    steps: list[Step] = [
        *(Read(name=count.name, buffer="x", index=axis) for axis, count in enumerate(counts)),
        _allocate_words("out", _MEASURE_COUNT),
        *(make_dispatch("measure", *counts[:rank], source="x", sums="out") for rank in (1, 2, 3)),
    ]
    runs = _list_runs((2, 3, 5), (5, 1, 2), (1, 7, 1), (0, 3, 2), (2, 0, 2), (2, 3, 0))
    yield _make_check("Grids of one to three axes, some empty.", runs, steps, ["out"])
    steps = [
        _ONE,
        _allocate_words("out", _X),
        make_dispatch("accumulate", 2, target="out", addend="one", source="x"),
    ]
    yield _make_check("Reordered bindings and a fixed grid.", _draw_runs(rng), steps, ["out"])
    scalar_runs = [
        PlanArguments({**run.inputs, "scalar": _draw_words(rng, 1)}) for run in _draw_runs(rng)
    ]
    steps = [
        _allocate_words("out", _X),
        _dispatch_accumulate("x", "out", addend="scalar"),
        _dispatch_accumulate("scalar", "out", addend="scalar"),
        Constants(name="addend", values=(_X,)),
        _dispatch_accumulate("x", "out", addend="addend"),
        _dispatch_accumulate("out", "addend", addend="scalar"),
        _dispatch_accumulate("x", "out", addend="addend"),
    ]
    about = "Uniforms from the host, from constants and from a dispatch."
    yield _make_check(about, scalar_runs, steps, ["out"], declare_scalar("scalar"))


def _generate_read_checks(rng: _Rng) -> Iterator[PlanCheck]:
    indices: dict[str, Size] = {
        "first": 0,
        "last": _X - 1,
        "end": _X,
        "wide": 1 << 32,
        "wraps": 1 << 30,
    }
    steps: list[Step] = [
        *(Read(name=name, buffer="x", index=index) for name, index in indices.items()),
        Constants(name="out", values=tuple(Named(name=name) for name in indices)),
    ]
    yield _make_check("Reads in and out of bounds.", _draw_runs(rng), steps, ["out"])
    steps = [
        _ONE,
        Constants(name="cell", values=(3, 4)),
        Read(name="k", buffer="cell", index=1),
        _dispatch_accumulate("x", "cell"),
        Read(name="n", buffer="cell", index=1),
        _dispatch_accumulate("x", "cell"),
        Read(name="last", buffer="cell", index=1),
        Constants(name="out", values=(_K, _N, Named(name="last"))),
    ]
    yield _make_check("Reads before and after dispatches.", _draw_runs(rng), steps, ["out"])
    steps = [
        _ONE,
        _allocate_words("count", 1),
        make_dispatch("halve", count_workgroups("y"), data="y", count="count"),
        Read(name="n", buffer="count"),
        _allocate_words("out", _N),
        _dispatch_accumulate("x", "out"),
    ]
    runs = [PlanArguments({**run.inputs, "y": run.inputs["y"] % 4}) for run in _draw_runs(rng, "y")]
    about = "A length and a grid that a dispatch computes."
    yield _make_check(about, runs, steps, ["out"], declare_output("y"))


def _generate_truncation_checks(rng: _Rng) -> Iterator[PlanCheck]:
    lengths: dict[str, Size] = {
        "all but one": _X - 1,
        "a tenth": _X // 10,
        "nothing": 0,
        "more": _X + (1 << 32) - 1,
    }
    for description, length in lengths.items():
        steps: list[Step] = [
            _ONE,
            _allocate_words("out", _X),
            _dispatch_accumulate("x", "y"),
            Shorten(buffer="y", length=length),
            Read(name="n", buffer="y", index=_X - 1),
            Constants(name="sums", values=(0, 0, _N, Length(buffer="y"))),
            make_dispatch("measure", 1, source="y", sums="sums"),
            _dispatch_accumulate("y", "out"),
            _dispatch_accumulate("x", "y"),
        ]
        about = f"Truncation to {description}."
        outputs = ["y", "out", "sums"]
        yield _make_check(about, _draw_runs(rng, "y"), steps, outputs, declare_output("y"))
    steps = [
        _ONE,
        _allocate_words("out", _X),
        Shorten(buffer="x", length=_X // 2),
        Shorten(buffer="x", length=_X + 9),
        _dispatch_accumulate("x", "out"),
    ]
    yield _make_check("Truncation of a read-only input.", _draw_runs(rng), steps, ["out"])


def _generate_chunk_checks(rng: _Rng) -> Iterator[PlanCheck]:
    chunk = Piece(index=_K, length=CHUNK_ALIGNMENT)
    next_chunk = Piece(index=_K + 1, length=CHUNK_ALIGNMENT)
    body: tuple[Step, ...] = (
        Constants(name="addend", values=(_K,)),
        # The grid exceeds the chunk, so that its end must be a bound.
        make_dispatch(
            "accumulate", 5, source=("x", next_chunk), addend="addend", target=("out", chunk)
        ),
        make_dispatch("measure", _K + 1, source=("x", chunk), sums="sums"),
    )
    steps: list[Step] = [
        _allocate_words("out", _X),
        _allocate_words("sums", _MEASURE_COUNT),
        Repeat(counter="k", times=_X.div_ceil(CHUNK_ALIGNMENT) + 1, body=body),
    ]
    yield _make_check("Whole, partial and empty chunks.", _draw_runs(rng), steps, ["out", "sums"])
    chunks = [Piece(index=1, length=0), Piece(index=1 << 24, length=CHUNK_ALIGNMENT)]
    steps = [
        _allocate_words("sums", _MEASURE_COUNT),
        *(make_dispatch("measure", 1, source=("x", chunk), sums="sums") for chunk in chunks),
    ]
    yield _make_check("Chunks of length 0 and at offset 2^32.", _draw_runs(rng), steps, ["sums"])
    chunk = Piece(index=_K, length=_N)
    workgroups = (_X - _K * _N).min(_N).div_ceil(WORKGROUP_SIZE)
    body = (
        make_dispatch(
            "accumulate", workgroups, source=("x", chunk), addend="one", target=("out", chunk)
        ),
    )
    steps = [
        _ONE,
        Define(name="n", value=BindingLimit() // (U32.stride * CHUNK_ALIGNMENT) * CHUNK_ALIGNMENT),
        _allocate_words("out", _X),
        Repeat(counter="k", times=_X.div_ceil(_N), body=body),
    ]
    yield _make_check("Chunks as large as the binding limit.", _draw_runs(rng), steps, ["out"])


def _generate_loop_checks(rng: _Rng) -> Iterator[PlanCheck]:
    counts = _list_runs(*(_draw_words(rng, length).tolist() for length in (3, 3, 3, 0, 1, 2)))
    body: tuple[Step, ...] = (
        Constants(name="addend", values=(_K * 16 + Named(name="inner"),)),
        _dispatch_accumulate("x", "out", addend="addend"),
    )
    inner = Repeat(counter="inner", times=_K + 1, body=body)
    steps: list[Step] = [_allocate_words("out", 3), Repeat(counter="k", times=_X, body=(inner,))]
    yield _make_check("Nested loops, and loops of no iterations.", counts, steps, ["out"])
    body = (
        _allocate_words("scratch", 3),
        Constants(name="addend", values=(7,)),
        _dispatch_accumulate("x", "addend"),
        _dispatch_accumulate("x", "scratch", addend="addend"),
        _dispatch_accumulate("scratch", "out"),
    )
    loop = Repeat(counter="k", times=_X, body=body)
    steps = [_ONE, _allocate_words("out", 3), loop, loop, _allocate_words("scratch", 2)]
    yield _make_check("A buffer is new in each iteration.", counts, steps, ["out", "scratch"])
    body = (Shorten(buffer="x", length=_X - 1), _dispatch_accumulate("x", "out"))
    steps = [_ONE, _allocate_words("out", 3), Repeat(counter="k", times=_X, body=body)]
    yield _make_check("The iteration count is evaluated once.", counts, steps, ["out"])
    body = (Constants(name="addend", values=(_K,)), _dispatch_accumulate("x", "out", "addend"))
    steps = [_allocate_words("out", 3), Repeat(counter="k", times=300, body=body)]
    yield _make_check("A loop of 300 iterations.", counts[:1], steps, ["out"])
    body = (
        _allocate_words("count", 1),
        make_dispatch("halve", 1, data="data", count="count"),
        _dispatch_accumulate("count", "out"),
        Read(name="n", buffer="count"),
    )
    steps = [
        _ONE,
        _allocate_words("data", _X),
        _allocate_words("out", 1),
        _dispatch_accumulate("x", "data"),
        Repeat(counter="k", times=5, body=body, until=1 - _N),
    ]
    # These end in iterations 3, 1, 2, 5, never, and 1.
    runs = _list_runs((3, 1), (0, 0), (1, 2), (30, 4), (31, 4), ())
    yield _make_check("A loop until a dispatch converges.", runs, steps, ["data", "out"])
    body = (_dispatch_accumulate("x", "out"),)
    steps = [
        _ONE,
        _allocate_words("out", 3),
        Repeat(counter="k", times=_X, body=body, until=1 << 32),
    ]
    yield _make_check("A loop whose condition always holds.", counts, steps, ["out"])


def _generate_trap_checks(rng: _Rng) -> Iterator[PlanCheck]:
    def check_bound(bound: int) -> list[Step]:
        name = f"bound{bound}"
        dispatch = make_dispatch("check_bound", 1, source="x", bound=name)
        return [Constants(name=name, values=(bound,)), dispatch]

    runs = _list_runs((1, 2), (3, 4), (50, 60), (5, 6), (20, 200), (7, 8))
    epilogue: list[Step] = [_ONE, _allocate_words("out", _X), _dispatch_accumulate("x", "out")]
    steps: list[Step] = [*check_bound(10), *epilogue]
    yield _make_check("A trap that no output depends on.", runs, steps, ["out"])
    yield _make_check("A trap in a plan without outputs.", runs, check_bound(10), [])
    steps = [*check_bound(100), *check_bound(10), *epilogue]
    yield _make_check("The first dispatch that traps is reported.", runs, steps, ["out"])
    steps = [*check_bound(10), Repeat(counter="k", times=2, body=(), until=0)]
    yield _make_check("A trap precedes a later error.", runs, steps, [])


def _generate_error_checks(rng: _Rng) -> Iterator[PlanCheck]:
    """Yield plans that raise a PlanError in their third run only, when `x` has two elements."""
    excess = _X - 1
    chunk = Piece(index=0, length=excess * 128 + CHUNK_ALIGNMENT)
    max_size = Arithmetic(op="mul", left=U32_MAX, right=U32_MAX + 2)
    steps: dict[str, Step] = {
        "A size of 2^64.": Define(name="n", value=max_size + excess),
        "A constant of 2^32.": Constants(name="wide", values=(excess + U32_MAX,)),
        "An allocation that a u32 cannot index.": _allocate_words("huge", excess * (1 << 50)),
        "A uniform of the wrong length.": _dispatch_accumulate("one", "out", addend="x"),
        "A misaligned chunk.": make_dispatch("measure", 1, source=("x", chunk), sums="out"),
    }
    for about, step in steps.items():
        all_steps: list[Step] = [_ONE, _allocate_words("out", _MEASURE_COUNT), step]
        yield _make_check(about, _list_runs((1,), (2,), (3, 4), (5,)), all_steps, ["out"])


def _generate_element_checks(settings: Settings, rng: _Rng) -> Iterator[PlanCheck]:
    types = _QUICK_TYPES if settings.strength == "quick" else Type
    elements: list[Element] = [type_ for type_ in types if type_ in (*settings.types, BYTES)]
    chunk = Piece(index=_K, length=CHUNK_ALIGNMENT)
    copy_chunk = make_dispatch("copy", 5, source=("x", chunk), target=("y", chunk))
    for element in [*elements, Array(element_size=12), Tensor(element=U32, rank=2)]:
        steps: list[Step] = [
            Shorten(buffer="y", length=_X - 1),
            Repeat(counter="k", times=_X.div_ceil(CHUNK_ALIGNMENT), body=(copy_chunk,)),
        ]
        outputs = ["y"]
        if isinstance(element, Type):
            outputs.append("out")
            steps += [
                Allocate(name="out", element=element, length=_X + 3),
                Shorten(buffer="x", length=_X - 3),
                make_dispatch("copy", count_workgroups("out"), source="x", target="out"),
            ]
        buffers = [declare_input("x", element), declare_output("y", element)]
        runs = [
            PlanArguments({name: _draw_elements(rng, element, length) for name in "xy"})
            for length in _LENGTHS
        ]
        plan = build_plan(buffers, steps, outputs, build_copy_program(element))
        yield PlanCheck(f"Chunks and truncation of {element}.", plan, runs)


def _draw_elements(rng: _Rng, element: Element, length: int) -> Values:
    shape = (length, 3) if isinstance(element, Tensor) else get_host_shape(element, length)
    dtype = DTYPES[get_stored_type(element)]
    stop = 2 if element is BOOL else 1 << (8 * dtype.itemsize)
    bits: Values = rng.integers(stop, size=shape, dtype=np.dtype(f"u{dtype.itemsize}"))
    return bits.view(dtype)

"""Random plans over the shared programs, which test how steps interact."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from vyre_conform.suites.job import Job, Settings
from vyre_conform.suites.plans.building import (
    build_plan,
    count_workgroups,
    declare_input,
    declare_output,
    declare_scalar,
    make_dispatch,
)
from vyre_conform.suites.plans.check import PlanArguments, PlanCheck
from vyre_spec import U32
from vyre_spec.certificate import Strength
from vyre_spec.limits import U32_MAX
from vyre_spec.plan_models.sizes import SIZE_OPS
from vyre_spec.plans import (
    CHUNK_ALIGNMENT,
    Allocate,
    Arithmetic,
    Constants,
    Define,
    Length,
    Named,
    Piece,
    Read,
    Repeat,
    Shorten,
    Size,
    Step,
)

_PLAN_COUNTS: dict[Strength, int] = {"quick": 10, "standard": 300, "exhaustive": 5000}
_PLANS_PER_JOB = 50
_LENGTHS = (0, 1, 2, 3, 63, 65, 256, 300, 513)
_MAX_LENGTH = 700
_MAX_ITERATIONS = 3
_MAX_LOOP_DEPTH = 2
_STEP_KINDS = ("allocate", "constants", "let", "read", "shorten", "repeat", *["dispatch"] * 5)


def generate_jobs(settings: Settings) -> Iterator[Job]:
    indices = range(_PLAN_COUNTS[settings.strength])
    for start in indices[::_PLANS_PER_JOB]:
        job_indices = indices[start : start + _PLANS_PER_JOB]
        yield Job.create(f"generated from {start}", _generate_checks, settings, job_indices)


def _generate_checks(name: str, settings: Settings, indices: range) -> Iterator[PlanCheck]:
    for index in indices:
        rng = settings.create_rng(f"plan {index}")
        generator = _StepGenerator(rng, writable=["y", "z"])
        steps = generator.draw_block(12)
        values = tuple(Named(name=variable).min(U32_MAX) for variable in generator.variables)
        plan = build_plan(
            [declare_input("x"), declare_scalar("scalar"), *map(declare_output, "yz")],
            [*steps, Constants(name="variables", values=values)],
            [*generator.writable, "variables"],
        )
        first, second = rng.choice(_LENGTHS, (2, 3)).tolist()
        runs = [_draw_arguments(rng, *lengths) for lengths in (first, first, first, second, first)]
        yield PlanCheck(f"Generated plan {index} of seed {settings.seed}.", plan, runs)


def _draw_arguments(
    rng: np.random.Generator, x_length: int, y_length: int, z_length: int
) -> PlanArguments:
    """Return plan arguments whose buffers have `x_length`, `y_length` and `z_length` elements.

    Their values come from `rng`, and are small enough to be lengths and indices.
    """
    lengths = {"x": x_length, "scalar": 1, "y": y_length}
    inputs = {
        name: rng.integers(_MAX_LENGTH, size=length, dtype=np.uint32)
        for name, length in lengths.items()
    }
    return PlanArguments(inputs, {"z": z_length})


@dataclass
class _StepGenerator:
    """Draws valid steps for one scope, which has the buffers `x`, `scalar` and `writable`."""

    rng: np.random.Generator
    writable: list[str]
    variables: list[str] = field(default_factory=list)
    name_indices: Iterator[int] = field(default_factory=count)
    loop_depth: int = 0

    def draw_block(self, length: int) -> tuple[Step, ...]:
        return tuple(step for _ in range(length) for step in self._draw_steps())

    def _draw_steps(self) -> Iterator[Step]:
        kind = self._choose(_STEP_KINDS)
        name = f"{kind}{next(self.name_indices)}"
        match kind:
            case "allocate":
                yield Allocate(name=name, element=U32, length=self._draw_size(_MAX_LENGTH))
                self.writable.append(name)
            case "constants":
                values = tuple(self._draw_size(U32_MAX) for _ in range(self._choose(range(5))))
                yield Constants(name=name, values=values)
                self.writable.append(name)
            case "let":
                yield Define(name=name, value=self._draw_size(U32_MAX))
                self.variables.append(name)
            case "read":
                index = self._draw_size(self._choose(_LENGTHS))
                yield Read(name=name, buffer=self._choose_buffer(), index=index)
                self.variables.append(name)
            case "shorten":
                yield Shorten(buffer=self._choose_buffer(), length=self._draw_size(_MAX_LENGTH))
            case "repeat" if self.loop_depth < _MAX_LOOP_DEPTH:
                yield self._draw_repeat(name)
            case _:
                yield from self._draw_dispatch(name)

    def _draw_repeat(self, counter: str) -> Repeat:
        inner = replace(
            self,
            writable=self.writable.copy(),
            variables=[*self.variables, counter],
            loop_depth=self.loop_depth + 1,
        )
        body = inner.draw_block(3)
        if self._choose([False, True]):
            return Repeat(counter=counter, times=self._draw_size(_MAX_ITERATIONS), body=body)
        until = Named(name=counter) // (_MAX_ITERATIONS - 1) + inner._draw_size(U32_MAX) // 256
        return Repeat(counter=counter, times=_MAX_ITERATIONS, body=body, until=until)

    def _draw_dispatch(self, name: str) -> Iterator[Step]:
        target = self._choose(self.writable)
        source = self._choose([buffer for buffer in ("x", *self.writable) if buffer != target])
        grid = self._choose([count_workgroups(target), self._draw_size(5)])
        first, second = map(self._draw_binding, (source, target))
        match self._choose(["measure", "halve", "scalar", "constant"]):
            case "measure":
                yield make_dispatch("measure", grid, self._draw_size(2), source=first, sums=second)
            case "halve" if source != "x":
                yield make_dispatch("halve", grid, data=second, count=first)
            case "scalar":
                yield make_dispatch(
                    "accumulate", grid, source=first, addend="scalar", target=second
                )
            case _:
                yield Constants(name=name, values=(self._draw_size(U32_MAX),))
                yield make_dispatch("accumulate", grid, source=first, addend=name, target=second)

    def _draw_binding(self, buffer: str) -> str | tuple[str, Piece]:
        chunk = Piece(index=self._draw_size(self._choose(range(3))), length=CHUNK_ALIGNMENT)
        return (buffer, chunk) if self._choose([False, False, True]) else buffer

    def _draw_size(self, maximum: int) -> Size:
        """Return a term, or an operator on two, clamped to `maximum`."""
        size = self._draw_term()
        if self._choose([False, True]):
            size = Arithmetic(op=self._choose(list(SIZE_OPS)), left=size, right=self._draw_term())
        return min(size, maximum) if isinstance(size, int) else size.min(maximum)

    def _draw_term(self) -> Size:
        terms: list[Size] = [self._choose(_LENGTHS), Length(buffer=self._choose_buffer())]
        if self.variables:
            terms.append(Named(name=self._choose(self.variables)))
        return self._choose(terms)

    def _choose_buffer(self) -> str:
        return self._choose(["x", *self.writable])

    def _choose[T](self, options: Sequence[T]) -> T:
        return options[int(self.rng.integers(len(options)))]

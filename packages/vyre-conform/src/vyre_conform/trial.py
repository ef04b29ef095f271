"""`Trial`: a test case whose buffers are NumPy arrays, the in-memory form of a case file."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from vyre_conform import contents, reference
from vyre_conform.check import Check, LawCoverage, get_track
from vyre_conform.outcome import (
    Arrays,
    Bounds,
    Outcome,
    capture_outcome,
    describe_difference,
    describe_error,
)
from vyre_conform.reference.values import Values, get_type
from vyre_spec import Backend, Builder, Case, LimitError, Program, Value, dumps, program_hash
from vyre_spec.arguments import Sizes, Workgroups
from vyre_spec.case import ExpectedTrap
from vyre_spec.certificate import Track
from vyre_spec.printer import format_name
from vyre_spec.program import Floats
from vyre_spec.versions import FeatureSet

ROWS_PER_TRIAL = 1 << 18
"""The maximum row count, chosen so that every trial fits in a case file."""
_WORKGROUP_SIZE = 64
_MAX_LISTED_ELEMENTS = 8


@dataclass(frozen=True)
class Trial(Check):
    """A check that runs `program` on `inputs` and compares the outcome with `expected`."""

    about: str
    program: Program
    workgroups: Workgroups
    inputs: Arrays
    sizes: Sizes = field(default_factory=dict)
    expected: Outcome | None = None
    """If None, the reference interpreter computes it."""
    within: Bounds = field(default_factory=dict)
    """For fast floats: inclusive lower and upper bounds of each element, by buffer name."""
    _: KW_ONLY
    may_refuse: bool = False
    is_op_check: bool = False
    law_coverage: tuple[LawCoverage, ...] = ()

    @property
    def required_features(self) -> FeatureSet:
        return self.program.required_features

    @property
    def track(self) -> Track | None:
        return "ops" if self.is_op_check else get_track(self.required_features)

    def get_outcome(self, backend: Backend, **options: Any) -> Outcome:
        """Run the program on `backend`, passing `options`, and return its outputs or trap."""
        options |= {"sizes": dict(self.sizes), "workgroups": self.workgroups}
        return capture_outcome(
            lambda copies: backend.run(self.program, copies, **options), self.inputs
        )

    def with_expected_output(self, **options: Any) -> Self:
        """Return this trial with `expected` filled in by the reference, run with `options`."""
        if self.expected is not None:
            return self
        return replace(self, expected=self.get_outcome(reference, **options))

    def fault_on(self, backend: Backend) -> str | None:
        expected = self.with_expected_output().expected
        assert expected is not None
        try:
            return self.compare_with_expected(backend, expected)
        except Exception as error:
            return (
                None if self.may_refuse and isinstance(error, LimitError) else describe_error(error)
            )

    def compare_with_expected(self, backend: Backend, expected: Outcome) -> str | None:
        """Run on `backend`, and describe the mismatch with `expected`, or return None."""
        return describe_difference(self.get_outcome(backend), expected, self.within)

    def shrink_by_regeneration(
        self, reproduces_failure: Callable[["Trial"], bool], deadline: float
    ) -> "Trial":
        """Return a smaller trial from this one's generator, for which `reproduces_failure` holds.

        The search ends at `deadline`, a `time.monotonic` value. Only some trials have a generator.
        """
        return self

    def iter_hash_inputs(self) -> Iterator[bytes]:
        yield f"{program_hash(self.program)} {self.workgroups} {dict(self.sizes)}".encode()
        yield from (array.tobytes() for array in self.inputs.values())

    def format_listing(self) -> str:
        """Return the grid, the program's listing and the buffers' sizes or contents, as text.

        An input with more than 8 elements is listed by its shape only.
        """
        lines = [f"grid workgroups={self.workgroups}", str(self.program)]
        for name, array in self.inputs.items():
            if array.size <= _MAX_LISTED_ELEMENTS:
                encoded = contents.to_json(self.program, {name: array})[name]
                lines.append(f"input {format_name(name)} = {json.dumps(encoded)}")
            else:
                lines.append(f"input {format_name(name)}: shape {array.shape}")
        lines += [f"size {format_name(name)} = {size}" for name, size in self.sizes.items()]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.format_listing()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Write the listing to `printer` for Hypothesis and IPython, in indented lines."""
        for line in self.format_listing().splitlines():
            printer.break_()
            printer.text(line)

    @classmethod
    def from_case(cls, case: Case) -> Self:
        def decode_buffers(encoded: Mapping[str, Any]) -> Arrays:
            shapes = {name: size for name, size in case.sizes.items() if isinstance(size, tuple)}
            return contents.from_json(case.program, encoded, shapes | case.shapes)

        within = {
            name: (
                decode_buffers({name: bounds.low})[name],
                decode_buffers({name: bounds.high})[name],
            )
            for name, bounds in case.within.items()
        }
        fields = case.about, case.program, case.workgroups, decode_buffers(case.inputs), case.sizes
        return cls(
            *fields, case.trap or decode_buffers(case.expected), within, may_refuse=case.may_refuse
        )

    def to_request(self) -> dict[str, Any]:
        """Return the JSON object of this trial's case, without the expected outcome."""
        shapes = {
            name: array.shape
            for name, array in self.inputs.items()
            if array.ndim > 1 and not array.size
        }
        return {
            "about": self.about,
            "program": json.loads(dumps(self.program)),
            "workgroups": self.workgroups,
            "inputs": contents.to_json(self.program, self.inputs),
            "sizes": dict(self.sizes),
        } | ({"shapes": shapes} if shapes else {})

    def to_case(self) -> str:
        """Return the text of a case file: the program indented, each other field on one line."""
        expected = self.with_expected_output().expected
        document = self.to_request()
        assert expected is not None
        if isinstance(expected, ExpectedTrap):
            document |= {"expected": {}, "trap": dict(expected)}
        else:
            document["expected"] = contents.to_json(self.program, expected)
        for name, bounds in self.within.items():
            low, high = (contents.to_json(self.program, {name: bound})[name] for bound in bounds)
            document.setdefault("within", {})[name] = {"low": low, "high": high}
        if self.may_refuse:
            document["may_refuse"] = True
        fields = [
            f'"{name}": {json.dumps(value, indent=1 if name == "program" else None)}'
            for name, value in document.items()
        ]
        return "{\n" + ",\n".join(fields) + "\n}\n"


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def build_elementwise_trial(
    about: str,
    columns: Sequence[Values],
    compute: Callable[..., Mapping[str, Value]],
    floats: Floats = "exact",
) -> Trial:
    """Build a trial with one invocation per row of `columns`, described by `about`.

    `compute` takes the builder and the row's values, and returns the outputs by buffer name.
    `floats` is the program's float mode.
    """
    builder = Builder(workgroup_size=_WORKGROUP_SIZE, floats=floats)
    inputs = {f"x{index}": column for index, column in enumerate(columns)}
    row = builder.invocation_id()
    values = [builder.read_only(name, get_type(column))[row] for name, column in inputs.items()]
    results = compute(builder, *values)
    for name, value in results.items():
        builder.read_write(name, value.type)[row] = value
    row_count = len(columns[0])
    return Trial(
        about,
        builder.build(),
        ceil_div(row_count, _WORKGROUP_SIZE),
        inputs,
        dict.fromkeys(results, row_count),
    )

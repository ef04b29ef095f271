import numpy as np
import pytest
from hypothesis import Phase, given, settings

import vyre_spec
from vyre_conform import reference
from vyre_conform.reference.casts import cast
from vyre_conform.reference.values import to_bits
from vyre_conform.strategies import programs, seeded_trial, trials
from vyre_conform.strategies.digest import Observer
from vyre_conform.strategies.values import generate_midpoints, get_edge_values
from vyre_conform.trial import Trial, build_elementwise_trial
from vyre_spec import BF16, F16, F32, F64, I32, I64, U32, U64, Buffer, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.protocol import FEATURES
from vyre_spec.types import VALUES, VEC2U32, VEC4U32

RESTRICTED_BACKENDS = [
    ((), ()),
    ((), ("collectives", "tensors")),
    ((I32, U64, I64, F32, F64), ("tensors",)),
    ((VEC4U32, F64), ("collectives",)),
    ((VEC2U32, F16), ()),
    ((I64, F64, BF16), FEATURES),
    ((F16, BF16, F64), ()),
]


@pytest.mark.parametrize(("types", "features"), RESTRICTED_BACKENDS, ids=str)
def test_programs_use_exactly_the_declared_types_and_features(types, features):
    required_features = set()
    for index in range(30):
        trial = seeded_trial(1, index, backend_types=types, backend_features=features)
        assert vyre_spec.validate(trial.program) == []
        required_features |= trial.required_features
    assert required_features == {*types, *features} - {"fast_floats"}


@pytest.mark.parametrize(
    ("type_", "other_types"),
    [(type_, VALUES) for type_ in VALUES]
    + [(F64, (U64,)), (F64, (I64,)), (F64, ()), (F16, ()), (BF16, ())],
    ids=str,
)
def test_observer_distinguishes_edge_values(type_, other_types):
    values = np.unique(to_bits(get_edge_values(type_)), axis=0).view(get_edge_values(type_).dtype)
    with np.errstate(invalid="ignore"):
        values = values[(values == values).reshape(len(values), -1).all(axis=1)]
    observer = Observer((U32, type_, *other_types), len(values))
    number = e.Var(name="number")
    observation = observer.observe_value(e.Load(buffer="values", index=number), type_)
    outputs = {"digests": U32} | {f"trace of {traced}": traced for traced in observer.traced_types}
    program = Program(
        workgroup_size=(len(values), 1, 1),
        buffers=(
            Buffer(name="values", access="read_only", element=type_),
            *(Buffer(name=name, access="read_write", element=t) for name, t in outputs.items()),
        ),
        entry=(
            s.Let(name="number", value=e.Id(kind="local_id", axis=0)),
            s.Let(name="digest", value=e.Lit(type=U32, value=1)),
            observation,
            s.Store(buffer="digests", index=number, value=e.Var(name="digest")),
        ),
    )
    trial = Trial("", program, 1, {"values": values}, dict.fromkeys(outputs, len(values)))
    assert trial.required_features <= {type_, *other_types}
    observed = to_bits(trial.get_outcome(reference)[list(outputs)[-1]])
    assert len(np.unique(observed)) == len(values)


@pytest.mark.parametrize(
    ("source", "intermediate", "target"),
    [(I64, F64, F32), (U64, F64, F32), (F64, F32, F16), (F64, F32, BF16), (I32, F32, BF16)],
)
def test_midpoints_expose_double_rounding(source, intermediate, target):
    values = generate_midpoints(source, 500, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        assert (cast(cast(values, intermediate), target) != cast(values, target)).any()


def test_listing_has_grid_and_small_inputs():
    columns = [np.array([1, 2], np.uint32), np.arange(9, dtype=np.uint32)]
    trial = build_elementwise_trial("", columns, lambda b, x, y: {"the sum": x + y})
    assert repr(trial).splitlines() == [
        "grid workgroups=1",
        *str(trial.program).splitlines(),
        "input x0 = [1, 2]",
        "input x1: shape (9,)",
        'size "the sum" = 2',
    ]


@pytest.mark.parametrize("strategy", [trials, programs])
def test_falsifying_example_prints_as_listing(strategy):
    @settings(phases=[Phase.generate])
    @given(strategy())
    def fail(example):
        raise KeyError

    with pytest.raises(KeyError) as raised:
        fail()
    lines = [line.strip() for line in "\n".join(raised.value.__notes__).splitlines()]
    assert "grid workgroups=(1, 1, 1)" in lines
    assert "digests[number] = digest" in lines

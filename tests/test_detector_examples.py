"""Each detector and its oracle reproduce the examples' known results."""

import pytest

from vyre.ops import detect
from vyre_conform.oracles import get_installed_oracles
from vyre_conform.oracles.detector_examples import EXAMPLES


@pytest.fixture(params=["op", "oracle"])
def detector(request, name):
    if request.param == "op":
        return getattr(detect, name)
    return get_installed_oracles()[f"detect.{name}"].compute_result


@pytest.mark.parametrize("name", EXAMPLES)
def test_detector_matches_positive_examples(detector, name):
    examples = EXAMPLES[name].positive
    expected = [[index, 2, 2 + len(text)] for index, text in enumerate(examples)]
    assert detector([b"( " + text + b" )" for text in examples]).tolist() == expected


@pytest.mark.parametrize("name", EXAMPLES)
def test_detector_rejects_negative_examples(detector, name):
    assert detector(list(EXAMPLES[name].negative)).tolist() == []

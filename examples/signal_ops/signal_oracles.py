"""The oracles, which compute each op's expected result. Only vyre-conform imports this."""

from typing import Any

import numpy as np

from vyre_conform.oracles import Draw, Oracles
from vyre_spec import F32, I32

oracles = Oracles()


def draw_samples(draw: Draw) -> Any:
    return draw.ordinary(draw.type((I32, F32)))


@oracles.of("signal.gate", lambda draw: (draw_samples(draw), draw_samples(draw)))
def gate(sample: Any, threshold: Any) -> Any:
    return np.where(abs(sample) < threshold, 0, sample)


@oracles.of("signal.envelope", lambda draw: (draw_samples(draw),))
def envelope(samples: Any) -> Any:
    return np.maximum.accumulate(abs(samples))

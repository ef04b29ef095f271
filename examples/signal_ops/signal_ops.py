"""Ops on sampled signals. Once this package is installed, they are in `vyre.ops.signal`."""

import vyre
from vyre.ops.kit.arguments import ArrayLike, Result, Where, vector
from vyre.ops.kit.family import Family
from vyre.ops.kit.monoids import extreme
from vyre.ops.kit.scalars import T
from vyre.ops.kit.scanning import scanned
from vyre.plans import Array, plan
from vyre_spec import F32, I32

family = Family("signal")


@family.scalar((I32, F32))
def gate(sample: T, threshold: T) -> T:
    """Return `sample`, or zero if its magnitude is below `threshold`."""
    return vyre.select(abs(sample) < threshold, 0, sample)


@family.op(extreme("max", I32))
def envelope(samples: ArrayLike, *, backend: Where = None) -> Result:
    """Return the largest magnitude among `samples` up to each index."""
    return _compute_envelope(vector("samples", samples, (I32, F32)), backend=backend)


@plan
def _compute_envelope(samples: Array) -> Array:
    monoid = extreme("max", samples.element)
    results = [samples.element]
    return scanned(monoid, samples.length, (samples,), results, lift=lambda _, x: (abs(x),))[0]

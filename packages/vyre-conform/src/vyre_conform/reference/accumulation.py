"""The `accumulate` statement: terms are collected, and combined as Python integers at the end."""

import math
from fractions import Fraction

import numpy as np

from vyre_conform.reference import floats, integers
from vyre_conform.reference.values import Values, get_type
from vyre_spec.types import FLOATS, FORMATS, FloatFormat

_DENOMINATOR = 1 << 1074
"""Every finite float is a whole multiple of its reciprocal."""


class Accumulation:
    """The terms that one run contributes with `op` to the flat `elements` of a buffer."""

    def __init__(self, op: str, elements: Values) -> None:
        self.op = op
        self.elements = elements
        self.addresses: list[Values] = []
        self.terms: list[Values] = []

    def add_terms(self, addresses: Values, terms: Values) -> None:
        self.addresses.append(addresses)
        self.terms.append(terms)

    def store_results(self) -> None:
        """Replace each element that has terms by the combination of itself and them."""
        addresses = np.concatenate(self.addresses)
        order = np.argsort(addresses, kind="stable")
        distinct_addresses, starts = np.unique(addresses[order], return_index=True)
        groups = np.split(np.concatenate(self.terms)[order], starts)[1:]
        for address, terms in zip(distinct_addresses, groups, strict=True):
            element = self.elements[address : address + 1]
            element[:] = self.combine_terms(np.concatenate([element, terms]))

    def combine_terms(self, terms: Values) -> Values:
        """Return the result of `op` over all `terms`, as an array of one element."""
        type_ = get_type(terms)
        if type_ in FLOATS and self.op == "add":
            total = sum_exactly(terms.tolist(), FORMATS[type_])
            return floats.round_to_type(np.array([total]), type_)
        combine = (floats if type_ in FLOATS else integers).OPERATIONS[self.op]
        while half := len(terms) // 2:  # these operators are associative and commutative
            terms = np.concatenate([combine(terms[:half], terms[-half:]), terms[half:-half]])
        return terms


def sum_exactly(terms: list[float], float_format: FloatFormat) -> float:
    """Return the sum of `terms`, rounded once to the precision of `float_format`."""
    if non_finite_terms := [term for term in terms if not math.isfinite(term)]:
        return sum(non_finite_terms)
    ratios = map(float.as_integer_ratio, terms)
    total = sum(numerator * (_DENOMINATOR // denominator) for numerator, denominator in ratios)
    if not total:
        return -0.0 if all(math.copysign(1, term) < 0 for term in terms) else 0.0
    # A sum in the subnormal range is exact, since every term is a multiple of the least subnormal.
    ulp = 1 << max(total.bit_length() - float_format.fraction_bits - 1, 0)
    try:
        return round(Fraction(total, ulp)) * ulp / _DENOMINATOR
    except OverflowError:
        return math.inf if total > 0 else -math.inf

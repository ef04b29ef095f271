"""Mutants of `accumulate`: the shortcuts that an implementation of exact sums is tempted by."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from vyre_conform.mutants.registry import Mutant, register_mutant
from vyre_conform.reference.accumulation import Accumulation, sum_exactly
from vyre_conform.reference.interpreter import Interpreter
from vyre_conform.reference.values import Values, get_type, to_bits
from vyre_spec.types import F64, FORMATS

type _Combine = Callable[[Values], Values]
type _Mutation = Callable[[Values, _Combine], Values]
"""Takes an element and its terms, and the correct function of them. Returns the new element."""


def _register(op: str, type_name: str) -> Callable[[_Mutation], _Mutation]:
    """Return a decorator that registers a mutation of `op` on the type `type_name`."""

    def register_mutation(mutate: _Mutation) -> _Mutation:
        class MutatedAccumulation(Accumulation):
            def combine_terms(self, terms: Values) -> Values:
                combine = super().combine_terms
                is_affected = (self.op, get_type(terms)) == (op, type_name)
                return mutate(terms, combine) if is_affected else combine(terms)

        class MutatedInterpreter(Interpreter):
            accumulation_class = MutatedAccumulation

        name = mutate.__name__.lstrip("_")
        job = f"accumulate {op} on {type_name}"
        register_mutant(Mutant(name, mutate.__doc__ or "", MutatedInterpreter, caught_by=job))
        return mutate

    return register_mutation


@_register("add", "f32")
def _sum_rounds_each_term(terms: Values, combine: _Combine) -> Values:
    """an accumulated sum is rounded after each term, as by a hardware atomic"""
    return reduce(lambda total, term: combine(np.concatenate([total, term])), terms[:, None])


@_register("add", "f32")
def _sum_rounds_through_f64(terms: Values, combine: _Combine) -> Values:
    """an accumulated f32 sum is rounded to f64 first"""
    total = sum_exactly(terms.tolist(), FORMATS[F64])
    return np.array([total], terms.dtype) if math.isfinite(total) else combine(terms)


@_register("add", "f64")
def _sum_adds_initial_value_last(terms: Values, combine: _Combine) -> Values:
    """the accumulated terms are rounded before the element's initial value is added"""
    return combine(np.concatenate([terms[:1], combine(terms[1:])]))


@_register("add", "f64")
def _sum_drops_distant_terms(terms: Values, combine: _Combine) -> Values:
    """an accumulated term is lost if it is 2^256 times smaller than another"""
    is_distant = np.abs(terms) < np.ldexp(np.abs(terms).max(), -256)
    return combine(terms[~is_distant])


@_register("add", "f32")
def _sum_loses_negative_zero(terms: Values, combine: _Combine) -> Values:
    """an accumulated sum of negative zeros is +0"""
    return combine(np.concatenate([terms, np.zeros(1, terms.dtype)]))


@_register("add", "u64")
def _sum_loses_carry_between_words(terms: Values, combine: _Combine) -> Values:
    """the two words of an accumulated u64 are added separately"""
    words = terms.view(np.uint32).reshape(-1, 2)
    return np.asarray(words.sum(axis=0, dtype=np.uint32)).view(terms.dtype)


@_register("min", "f32")
def _accumulated_minimum_skips_nan(terms: Values, combine: _Combine) -> Values:
    """an accumulated minimum ignores NaN"""
    is_nan = np.isnan(terms)
    return combine(terms if is_nan.all() else terms[~is_nan])


@_register("max", "f64")
def _accumulated_maximum_compares_high_words(terms: Values, combine: _Combine) -> Values:
    """an accumulated f64 maximum keeps the first of the terms whose high words are equal"""
    _, first_indices = np.unique(to_bits(terms) >> 32, return_index=True)
    return combine(terms[np.append(first_indices, 0)])

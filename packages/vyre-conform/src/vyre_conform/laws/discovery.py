"""Law discovery: tests which standard algebraic laws hold for a function."""

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import get_args

from vyre_conform import reference
from vyre_conform.laws.checking import check
from vyre_conform.plugins import load_ops
from vyre_spec import OPERATORS, Backend, LawError, Type, laws
from vyre_spec.laws import Constant, Element, Law, Op, Side, encode_element
from vyre_spec.types import BOOL, FLOATS

_SAMPLE_COUNT = 2048
_PARTNER_OPERATORS = ("add", "sub", "mul", "min", "max", "bit_and", "bit_or", "bit_xor")
_NEGATIONS = ("negate", "bit_not", "logical_not")
_RANGES: tuple[tuple[Element, Element], ...] = (
    (0, 1),
    (-1, 1),
    (0, Constant.WIDTH),
    (0, 255),
    (0, Constant.HIGHEST),
)
"""Candidate bounds, ordered from tightest to loosest."""

Candidates = Iterator[list[Callable[..., Law]]]
"""Lists of one law's forms, from strongest to weakest. The first form that holds is kept."""


def obeyed(op: Op, type_: Type, *, backend: str | Backend = reference, seed: int = 0) -> list[Law]:
    """Return the standard laws of the unary or binary `op` on `type_` that `check` cannot refute.

    The laws are evaluated on `backend`, with random inputs generated from `seed`.
    """
    if not isinstance(type_, Type):
        raise LawError(f"type_={type_!r} is not a type", "pass a type such as vyre_spec.U32")
    arity = _get_arity(op)
    discovered = []
    errors = []
    if arity not in (1, 2):
        raise LawError(f"{laws.get_label(op)} has arity {arity}", "pass a unary or binary function")
    tested_count = 0
    for forms in (_iter_unary_candidates if arity == 1 else _iter_binary_candidates)(op, type_):
        for make_law in forms:
            try:
                law = make_law(types=(type_,))
                holds = check(law, backend=backend, samples=_SAMPLE_COUNT, seed=seed)
            except LawError as error:  # the law is ill-typed for this function, or vacuous
                errors.append(error)
                continue
            tested_count += 1
            if holds:
                discovered.append(law)
                break
    if not tested_count:
        raise errors[0]
    return discovered


def _get_arity(op: Op) -> int:
    if not isinstance(op, str):
        return sum(
            parameter.default is parameter.empty
            for parameter in inspect.signature(op).parameters.values()
        )
    if op in OPERATORS:
        return OPERATORS[op].arity
    signatures = [record.signature.parameters for record in load_ops() if record.id == op]
    return len(signatures[0].keys() - {"backend"}) if signatures else 2


def _list_special_elements(type_: Type) -> list[Element]:
    """Return the special constants of `type_`, one per bit pattern, under its simplest name."""
    extra = (-0.0,) if type_ in FLOATS else () if type_ is BOOL else (Constant.ALL_ONES,)
    named = (Constant.ZERO, Constant.ONE, Constant.LOWEST, Constant.HIGHEST, *extra)
    return list({encode_element(element, type_): element for element in reversed(named)}.values())[
        ::-1
    ]


def _iter_unary_candidates(op: Op, type_: Type) -> Candidates:
    yield [partial(laws.involution, op)]
    yield [partial(laws.idempotent, op, arity=1)]
    for decreasing in (False, True):
        yield [partial(laws.monotone, op, decreasing=decreasing)]
    yield [partial(laws.bounded, op, *bounds) for bounds in _RANGES]
    for other in (*_NEGATIONS, "reverse_bits"):
        yield [partial(laws.inverse_of, op, other, arity=1)]


def _iter_binary_candidates(op: Op, type_: Type) -> Candidates:
    simple_laws: list[Callable[..., Law]] = [
        laws.commutative,
        laws.associative,
        laws.idempotent,
        laws.trichotomy,
        laws.zero_product,
    ]
    for make_law in simple_laws:
        yield [partial(make_law, op)]
    sides: list[Side] = list(get_args(Side))[::-1]
    for kind, element in product((laws.identity, laws.absorbing), _list_special_elements(type_)):
        yield [partial(kind, op, element, side=side) for side in sides]
    yield [
        partial(laws.self_inverse, op, element=element) for element in _list_special_elements(type_)
    ]
    for decreasing in (False, True):
        yield [partial(laws.monotone, op, decreasing=decreasing, operand="left")]
        yield [partial(laws.monotone, op, decreasing=decreasing, operand="right")]
    yield [partial(laws.bounded, op, *bounds, arity=2) for bounds in _RANGES]
    for negation in _NEGATIONS:
        yield [
            partial(laws.complement, op, negation, element)
            for element in _list_special_elements(type_)
        ]
        yield [partial(laws.de_morgan, op, dual, negation) for dual in _PARTNER_OPERATORS]
    for partner in _PARTNER_OPERATORS:
        yield [partial(laws.distributive, op, partner)]
        yield [partial(laws.lattice_absorption, op, partner)]
        yield [partial(laws.inverse_of, op, partner)]

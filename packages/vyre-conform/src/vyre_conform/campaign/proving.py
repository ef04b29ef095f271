"""Proves the known laws and a backend's rewrite rules with the solver, in parallel."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from vyre_conform.campaign.pools import open_local_pool
from vyre_conform.laws import LawCheckResult, proofs
from vyre_conform.suites.laws import get_build_error, get_known_laws
from vyre_spec import OPERATORS, Type, load_backend
from vyre_spec.laws import Law


def find_proved_laws(types: Sequence[str], process_count: int) -> set[tuple[str, str]]:
    """Return the `(law, type)` pairs among `types` that `process_count` workers can prove.

    Laws that cannot be built are skipped, because the `laws` suite reports them.
    """
    results_by_law = prove_laws(
        None, types, proofs.DEFAULT_TIMEOUT_SECONDS, process_count, skips_broken_laws=True
    )
    return {
        (result.law, result.type)
        for _, results in results_by_law
        for result in results
        if result.status == "proved"
    }


def prove_laws(
    backend: str | None,
    types: Sequence[str],
    timeout: float,
    process_count: int,
    *,
    skips_broken_laws: bool = False,
) -> Iterator[tuple[Law, list[LawCheckResult]]]:
    """Yield each known law and rewrite rule of `backend`, with its results on `types`.

    The proofs run in `process_count` processes. `timeout` is the limit for one solver query, in
    seconds. With `skips_broken_laws`, laws that cannot be built are omitted and do not raise.
    """
    laws = _collect_laws(backend)

    def is_selected(law: Law, type_: Type) -> bool:
        may_be_broken = skips_broken_laws and law.op not in OPERATORS
        return type_ in types and not (may_be_broken and get_build_error(law, type_))

    selected_types = [[type_ for type_ in law.types if is_selected(law, type_)] for law in laws]
    tasks = (
        partial(_prove_law_at, backend, index, type_, timeout)
        for index, law_types in enumerate(selected_types)
        for type_ in law_types
    )
    with open_local_pool(process_count) as pool:
        results = pool.map_ordered(tasks)
        for law, law_types in zip(laws, selected_types, strict=True):
            yield law, [next(results) for _ in law_types]


@cache
def _collect_laws(backend: str | None) -> list[Law]:
    """Return the known laws, followed by the rewrite rules of `backend` that are not among them."""
    rewrites = getattr(load_backend(backend), "rewrites", ()) if backend else ()
    return [*get_known_laws(), *(law for law in rewrites if law not in get_known_laws())]


def _prove_law_at(backend: str | None, index: int, type_: Type, timeout: float) -> LawCheckResult:
    """Prove law number `index` of `backend` on `type_`, with `timeout` seconds for each query.

    Laws are passed by index, because lambdas cannot be pickled.
    """
    return proofs.prove(_collect_laws(backend)[index], type_, seconds=timeout)

"""The `Oracle` record, and the registry that packages extend through entry points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from vyre_conform.oracles.draw import Draw
from vyre_conform.plugins import ORACLES_GROUP, load_group
from vyre_spec import Type
from vyre_spec.types import VALUES

Strategy = Callable[[Draw], tuple[Any, ...]]


@dataclass(frozen=True)
class Oracle:
    op_id: str
    strategy: Strategy
    compute_result: Callable[..., Any]
    """Takes the op's arguments and returns its expected result."""
    required_modules: tuple[str, ...] = ()
    """The modules that `compute_result` imports, which may not be installed."""

    @property
    def is_usable(self) -> bool:
        try:
            return all(map(find_spec, self.required_modules))
        except ImportError:  # the parent package of a submodule is missing
            return False

    @property
    def variant_count(self) -> int:
        """The number of variants that covers every option of `strategy`."""
        self.strategy(draw := Draw(np.random.default_rng(0), 1))
        return draw.variant_count

    def arguments(
        self, size: int, variant: int = 0, seed: int = 0, types: Sequence[Type] = VALUES
    ) -> tuple[Any, ...]:
        """Generate the op's arguments for `variant`, with about `size` elements of `types`.

        Equal arguments, including `seed`, give equal results.
        """
        return self.strategy(
            Draw(np.random.default_rng([seed, size, variant]), size, variant, types)
        )

    def expected(self, *arguments: Any) -> Any:
        """Return the result that the op must produce for `arguments`."""
        with np.errstate(all="ignore"):
            return self.compute_result(*arguments)


class Oracles:
    """A collection of oracles. Each entry point of `vyre.oracles` names one instance."""

    def __init__(self) -> None:
        self._oracles: list[Oracle] = []

    def __iter__(self) -> Iterator[Oracle]:
        return iter(self._oracles)

    def of[F: Callable[..., Any]](
        self, op_id: str, strategy: Strategy, *required_modules: str
    ) -> Callable[[F], F]:
        """Return a decorator that registers a function as the oracle of `op_id`.

        `strategy` generates the op's arguments. `required_modules` are the modules that the
        function imports.
        """

        def register_oracle(compute_result: F) -> F:
            self._oracles.append(Oracle(op_id, strategy, compute_result, required_modules))
            return compute_result

        return register_oracle


@cache
def get_installed_oracles() -> Mapping[str, Oracle]:
    """Return the oracles whose module can be imported, by op id."""
    return {oracle.op_id: oracle for oracle in load_group(ORACLES_GROUP).items}

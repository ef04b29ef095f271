"""The table that maps operators and casts to the rules that lower them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from vyre_spec import Function, Type, Value

type Rule = Callable[..., Value]
"""Takes the builder and the operands. A cast rule takes the builder, the value and the target."""


@dataclass(frozen=True)
class HelperFunction:
    """A rule that was outlined into a function of the IR."""

    result_type: Type
    functions: tuple[Function, ...]
    """The function itself, after every function that it calls."""


@dataclass(eq=False)
class RuleTable:
    """The lowering rules of one target. A later rule replaces an earlier one with the same key."""

    operations: dict[tuple[str, Type], Rule] = field(default_factory=dict)
    """Keyed by the operator and the type of its first operand."""
    casts: dict[tuple[Type, Type], Rule] = field(default_factory=dict)
    """Keyed by the source type and the target type."""
    helpers: dict[str, HelperFunction] = field(default_factory=dict)
    """A cache of the functions built with these rules, by name."""

    def set_rule(self, op: str, types: Iterable[Type], rule: Rule) -> None:
        """Lower `op` with `rule` wherever its first operand has one of `types`."""
        self.operations.update({(op, type_): rule for type_ in types})

    def set_generic_rule(self, ops: Iterable[str], types: Iterable[Type], rule: Rule) -> None:
        """Set `rule` for each of `ops` on `types`. It takes the operator before the builder."""
        for op in ops:
            self.set_rule(op, types, partial(rule, op))

    def remove_rules(self, ops: Iterable[str], types: Iterable[Type]) -> None:
        """Leave each of `ops` on each of `types` to the target's own instruction."""
        for key in product(ops, types):
            del self.operations[key]

    def set_cast_rule(self, sources: Iterable[Type], targets: Iterable[Type], rule: Rule) -> None:
        """Lower the casts from each of `sources` to each of `targets` with `rule`."""
        self.casts.update(dict.fromkeys(product(sources, targets), rule))

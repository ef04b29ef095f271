"""Subscripts and attributes as the targets of assignments."""

import ast
from collections.abc import Callable
from itertools import product
from typing import Any, NamedTuple

from vyre.frontend.arithmetic.values import get_constant
from vyre.frontend.arrays import Array
from vyre.frontend.attributes import AttributeAccess
from vyre.frontend.sequences import SequenceAccess
from vyre.vectors.aggregates import COMPONENT_NAMES, Aggregate, Matrix, flatten_items
from vyre_spec import BuildError


class Target(NamedTuple):
    """The item `key` of `base`, or its attribute `key`, with both already evaluated."""

    base: Any
    key: Any
    is_attribute: bool = False
    variable: str | None = None
    """The name whose value is `base`, if there is one."""


class TargetAccess:
    """Loads and stores targets. `evaluate` translates an expression node."""

    def __init__(
        self,
        sequences: SequenceAccess,
        attributes: AttributeAccess,
        evaluate: Callable[[ast.expr], Any],
    ) -> None:
        self.sequences = sequences
        self.attributes = attributes
        self.evaluate = evaluate
        self.stack = sequences.stack
        self.numbers = sequences.numbers

    def resolve_target(self, node: ast.Subscript | ast.Attribute) -> Target:
        """Evaluate the operands of `node`. A component's name becomes its index."""
        outer = self.resolve_target(node.value) if isinstance(node.value, ast.Subscript) else None
        if outer is None:
            base = self.evaluate(node.value)
        elif isinstance(outer.base, Array):  # a view, so that the store reaches the array
            base = outer.base.select_view(self.stack.indexer, outer.key)
            base = base if base.ndim else base.load_value(self.stack.indexer)
        else:
            base = self.load_target(outer)
        if isinstance(node, ast.Subscript):
            key = self.evaluate(node.slice)
        elif node.attr in _get_component_names(base):
            key = COMPONENT_NAMES.index(node.attr)
        else:
            return Target(base, node.attr, is_attribute=True)
        if outer and isinstance(outer.base, Matrix) and not isinstance(outer.key, tuple | slice):
            return outer._replace(key=(outer.key, *(key if isinstance(key, tuple) else (key,))))
        return Target(
            base, key, variable=node.value.id if isinstance(node.value, ast.Name) else None
        )

    def load_target(self, target: Target) -> Any:
        if target.is_attribute:
            return self.attributes.load_attribute(target.base, target.key)
        return self.sequences.load_item(target.base, target.key, target.variable or "")

    def store_target(self, target: Target, value: Any) -> None:
        names = self.stack.frame.names
        if target.is_attribute:
            self.attributes.store_attribute(target.base, target.key, value)
        elif not isinstance(target.base, Aggregate):
            self.sequences.store_item(target.base, target.key, value)
        elif target.variable and target.variable in names:
            names[target.variable] = self._replace_components(target.base, target.key, value)
        else:
            cause = f"this {target.base.description} is not a variable of this function"
            raise BuildError(cause, "assign it to a local name, and change that")

    def _replace_components(self, aggregate: Aggregate, key: Any, value: Any) -> Aggregate:
        """Return `aggregate` with `value` at the index `key`."""
        indices = list(map(get_constant, key if isinstance(key, tuple) else (key,)))
        if len(indices) > aggregate.ndim or any(isinstance(index, slice) for index in indices):
            cause = f"only a component or a row of {aggregate.description} can be assigned"
            raise BuildError(cause, f"give at most {aggregate.ndim} integer indices")
        role = f"a component of {aggregate.description}"
        replacements = [
            self.numbers.coerce(number, aggregate.dtype.type, role)
            for number in self.sequences.rows.broadcast_operand(
                value, aggregate.shape[len(indices) :]
            )
        ]
        matches = [
            self._match_index(index, length, aggregate.description)
            for index, length in zip(indices, aggregate.shape, strict=False)
        ]
        components = flatten_items(aggregate)
        for position, (conditions, new) in enumerate(product(product(*matches), replacements)):
            if not any(condition is False for condition in conditions):
                for condition in conditions:
                    new = new if condition is True else condition.select(new, components[position])
                components[position] = new
        return aggregate.from_components(components)

    def _match_index(self, index: Any, length: int, description: str) -> list[Any]:
        """Return whether `index` selects each of the `length` items of `description`."""
        if isinstance(index, int):
            index = self.sequences.load_item(tuple(range(length)), index)
        else:
            index = self.stack.indexer.to_checked_index(index, length, description)
        return [index == position for position in range(length)]


def _get_component_names(base: Any) -> tuple[str, ...]:
    """Return the names of the components of `base`, if it is a vector or a view of one."""
    cls = base.aggregate_type if isinstance(base, Array) else type(base)
    is_vector = cls is not None and issubclass(cls, Aggregate) and cls.ndim == 1
    return COMPONENT_NAMES[: base.shape[0]] if is_vector else ()

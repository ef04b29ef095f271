"""Limits the size of a generated program, measured with calls and emulation inlined."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from vyre_spec.operators import EXACT_MATH_OPERATORS, MATH_OPERATORS
from vyre_spec.types import FLOATS, Type

# The approximate number of u32 operations that emulate each operator on f32.
_FLOAT_COSTS = {
    **dict.fromkeys(("add", "sub", "mul", "mod"), 90),
    **dict.fromkeys(("div", "sqrt", "fma"), 160),
    **dict.fromkeys(MATH_OPERATORS, 800),
    **dict.fromkeys(EXACT_MATH_OPERATORS, 90),
    "cast": 40,
    "bitcast": 0,
}


@dataclass
class Budget:
    remaining_operations: int
    function_costs: dict[str, int] = field(default_factory=dict)

    @contextmanager
    def limit_operations(self, max_operations: int) -> Iterator[None]:
        """Make at most `max_operations` of the budget available inside the context."""
        reserve = max(self.remaining_operations - max_operations, 0)
        self.remaining_operations -= reserve
        yield
        self.remaining_operations += reserve

    def charge_operation(self, op: str, type_: Type, count: int = 1) -> None:
        """Subtract the cost of `count` applications of `op` on `type_` from the budget."""
        if type_ in FLOATS:
            cost = _FLOAT_COSTS.get(op, 15) * (1 if type_.bits == 32 else 2)
        elif op in ("div", "mod") and type_.bits == 64:
            cost = 400
        else:
            cost = 40 if op == "collective" else max(type_.size_bytes - 3, 1)
        self.remaining_operations -= cost * count

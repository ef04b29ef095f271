"""Build programs with Python's operators and `with` blocks."""

from vyre_spec.builder.function import FunctionBuilder
from vyre_spec.builder.memory import Memory
from vyre_spec.builder.program import Builder
from vyre_spec.builder.value import Operand, Value, Variable

__all__ = ["Builder", "FunctionBuilder", "Memory", "Operand", "Value", "Variable"]

"""The vyre IR: frozen models, the validator, a builder and the serialized forms."""

from vyre_spec.backend import Backend, load_backend
from vyre_spec.builder import Builder, Memory, Value, Variable
from vyre_spec.case import Case, load_case
from vyre_spec.errors import (
    ArgumentError,
    BackendError,
    BuildError,
    Diagnostic,
    LawError,
    LimitError,
    PlanError,
    TrapError,
    ValidationError,
    VyreError,
)
from vyre_spec.operators import OPERATORS, Operator
from vyre_spec.ops import Monoid, OpRecord
from vyre_spec.plans import Plan, dump_plan, load_plan, validate_plan
from vyre_spec.program import Access, Buffer, Function, Program
from vyre_spec.serialize import dumps, loads, program_hash, to_wire
from vyre_spec.types import (
    BF16,
    BOOL,
    BYTES,
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    VEC2U32,
    VEC4U32,
    Array,
    Tensor,
    Type,
)
from vyre_spec.validation import validate, validate_and_link

__version__ = "0.2.0"

__all__ = [
    "BF16",
    "BOOL",
    "BYTES",
    "F16",
    "F32",
    "F64",
    "I8",
    "I16",
    "I32",
    "I64",
    "OPERATORS",
    "U8",
    "U16",
    "U32",
    "U64",
    "VEC2U32",
    "VEC4U32",
    "Access",
    "ArgumentError",
    "Array",
    "Backend",
    "BackendError",
    "Buffer",
    "BuildError",
    "Builder",
    "Case",
    "Diagnostic",
    "Function",
    "LawError",
    "LimitError",
    "Memory",
    "Monoid",
    "OpRecord",
    "Operator",
    "Plan",
    "PlanError",
    "Program",
    "Tensor",
    "TrapError",
    "Type",
    "ValidationError",
    "Value",
    "Variable",
    "VyreError",
    "dump_plan",
    "dumps",
    "load_backend",
    "load_case",
    "load_plan",
    "loads",
    "program_hash",
    "to_wire",
    "validate",
    "validate_and_link",
    "validate_plan",
]

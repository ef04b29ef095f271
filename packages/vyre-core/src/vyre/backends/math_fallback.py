"""Links the definitions of the math operators for a backend that does not declare them."""

from vyre_spec import Backend, Plan, Program
from vyre_spec.node import cache_by_identity
from vyre_spec.transcendentals import link_definitions

_link_program = cache_by_identity(link_definitions)


@cache_by_identity
def _link_plan(plan: Plan) -> Plan:
    return plan.model_copy(update={"programs": tuple(map(link_definitions, plan.programs))})


def _lacks_math(backend: Backend, document: Program | Plan) -> bool:
    return "math" not in getattr(backend, "features", ()) and "math" in document.required_features


def adapt_program(program: Program, backend: Backend) -> Program:
    """Return the valid `program`, or one with its meaning that needs no `math` of `backend`."""
    return _link_program(program) if _lacks_math(backend, program) else program


def adapt_plan(plan: Plan, backend: Backend) -> Plan:
    """Return the valid `plan` with each program as `adapt_program` gives it for `backend`."""
    return _link_plan(plan) if _lacks_math(backend, plan) else plan

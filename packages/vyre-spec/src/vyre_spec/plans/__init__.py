"""Plans: serializable sequences of dispatches, whose sizes are run-time values."""

from vyre_spec import documents
from vyre_spec.migration import migrate_program
from vyre_spec.node import disable_gc
from vyre_spec.plan_models.sizes import Arithmetic, BindingLimit, Formula, Length, Named, Size
from vyre_spec.plan_models.steps import (
    CHUNK_ALIGNMENT,
    Allocate,
    Binding,
    Constants,
    Define,
    Dispatch,
    Piece,
    Plan,
    Read,
    Repeat,
    Shorten,
    Step,
)
from vyre_spec.plans.execution import PlanExecutor, interpret_plan
from vyre_spec.plans.host import HostPlanExecutor
from vyre_spec.plans.validation import validate_plan, validate_plan_or_raise

__all__ = [
    "CHUNK_ALIGNMENT",
    "Allocate",
    "Arithmetic",
    "Binding",
    "BindingLimit",
    "Constants",
    "Define",
    "Dispatch",
    "Formula",
    "HostPlanExecutor",
    "Length",
    "Named",
    "Piece",
    "Plan",
    "PlanExecutor",
    "Read",
    "Repeat",
    "Shorten",
    "Size",
    "Step",
    "dump_plan",
    "interpret_plan",
    "load_plan",
    "validate_plan",
    "validate_plan_or_raise",
]


@disable_gc()
def load_plan(source: documents.Source) -> Plan:
    """Parse and validate the plan in `source`."""
    document = documents.parse_document(source)
    documents.check_version(document)
    programs = document.get("programs") if isinstance(document, dict) else None
    for index, program in enumerate(programs if isinstance(programs, list) else ()):
        documents.remove_schema_key(program, "programs", index)
        documents.check_program(program, "programs", index)
    plan = validate_plan_or_raise(documents.build_model(Plan, document))
    migrated = tuple(
        migrate_program(program, document["programs"][index], "programs", index)
        for index, program in enumerate(plan.programs)
    )
    return documents.check_features(plan.model_copy(update={"programs": migrated}), document)


def dump_plan(plan: Plan) -> str:
    """Validate `plan` and return its canonical JSON."""
    return documents.to_canonical_json(validate_plan_or_raise(plan))

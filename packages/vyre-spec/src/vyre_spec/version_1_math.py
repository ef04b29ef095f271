"""The functions that `sin`, `cos`, `exp` and `log` mean in a file of version 1.

They are frozen, as the program in `version_1_math.json`.
"""

import json
from functools import cache
from importlib.resources import files

from vyre_spec.expressions import Call, Cast, Var
from vyre_spec.program import Function, Parameter
from vyre_spec.types import BF16, F16, F32, Type

_NAME_PREFIX = "vyre1."


@cache
def _load_functions() -> dict[str, Function]:
    """Return the function of each operator on each type, by its name."""
    document = json.loads(files("vyre_spec").joinpath("version_1_math.json").read_bytes())
    functions = []
    for fields in document["functions"]:
        name = _NAME_PREFIX + fields["name"]
        functions.append(Function.model_validate(fields | {"name": name}))
        call = Call(op_id=name, args=(Cast(target=F32, value=Var(name="x")),))
        functions += [
            Function(
                name=name.removesuffix(F32) + type_,
                params=(Parameter(name="x", type=type_),),
                returns=type_,
                result=Cast(target=type_, value=call),
            )
            for type_ in (F16, BF16)
        ]
    return {function.name: function for function in functions}


def get_functions(op: str, types: tuple[Type, ...]) -> list[Function]:
    """Return the function for `op` on operands of `types`, after any function that it calls."""
    return [_load_functions()[f"{_NAME_PREFIX}{op}_{t}"] for t in dict.fromkeys((F32, *types))]


def is_version_1_function(function: Function) -> bool:
    return function.name.startswith(_NAME_PREFIX) and (
        _load_functions().get(function.name) == function
    )

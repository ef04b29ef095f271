"""The traps with which a kernel raises where Python would."""

from vyre_spec import I32, U32, Builder, Value
from vyre_spec.errors import FIX_SEPARATOR
from vyre_spec.types import SIGNED


def trap_if(b: Builder, condition: Value, cause: str, fix: str) -> None:
    with b.if_(condition):
        b.trap(f"{cause}{FIX_SEPARATOR}{fix}")


def trap_with_integer(b: Builder, condition: Value, integer: Value, cause: str, fix: str) -> None:
    """Trap if `condition` holds, with the message `cause` and the suggestion `fix`.

    The value of `integer` replaces the first `{}` in `cause`. A trap carries 32 bits, so a larger
    value is only described.
    """

    def emit_trap(placeholder: str, word: Value | int) -> None:
        b.trap(f"{cause.replace('{}', placeholder, 1)}{FIX_SEPARATOR}{fix}", word)

    with b.if_(condition):
        word = integer if integer.type is U32 else integer.cast(U32)
        narrow_type = I32 if integer.type in SIGNED else U32
        if integer.type is narrow_type:
            emit_trap(f"{{{narrow_type}}}", word)
            return
        with b.if_(word.cast(narrow_type).cast(integer.type) == integer):
            emit_trap(f"{{{narrow_type}}}", word)
        with b.else_():
            emit_trap(f"(beyond {narrow_type})", 0)

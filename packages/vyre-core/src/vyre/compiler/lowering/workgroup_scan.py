"""The Hillis-Steele scan of a workgroup, whose order of operations defines results on floats."""

from vyre_spec import Builder, Memory, Value


def emit_inclusive_scan(b: Builder, scratch: Memory, op: str, value: Value) -> Value:
    """Return `op` over the `value` of this invocation and of all earlier ones in its workgroup.

    `scratch` is workgroup memory with one element per invocation.
    """
    distance = 1
    while distance < b.header.workgroup_invocations:
        combined = b.apply(op, _shuffle_up(b, scratch, value, distance), value)
        value = (b.position() >= distance).select(combined, value)
        distance *= 2
    return value


def convert_to_exclusive_scan(
    b: Builder, scratch: Memory, inclusive: Value, identity: Value
) -> Value:
    """Return the previous invocation's `inclusive` result, or `identity` in the first one.

    The values are exchanged through the workgroup memory `scratch`.
    """
    previous = _shuffle_up(b, scratch, inclusive, 1)
    return (b.position() >= 1).select(previous, identity)


def _shuffle_up(b: Builder, scratch: Memory, value: Value, distance: int) -> Value:
    """Return the `value` of the invocation `distance` before this one, if there is one.

    The values are exchanged through the workgroup memory `scratch`.
    """
    local_index = b.position()
    b.barrier()
    scratch[local_index] = value
    b.barrier()
    return scratch[(local_index - distance).min(local_index)]

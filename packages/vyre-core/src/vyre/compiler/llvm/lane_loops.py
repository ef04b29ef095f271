"""Functions that move the lanes of a gang one by one: the slow path of every load and store."""

from typing import Literal

from vyre.compiler.llvm.assembly import I32, I64, PTR, VOID, FunctionBuilder, Module, make_constant


def define_lane_loop(
    module: Module, direction: Literal["load", "store"], access_bytes: int, *, is_view: bool
) -> str:
    """Add to `module` a function that copies `access_bytes` for each lane, and return its name.

    It loads or stores, as `direction` says. Its parameters are the lanes' values, their indices,
    their mask as bits, the buffer, and its size in bytes. If `is_view`, an access may cross the end
    of the buffer, and stops there.
    """
    name = f"{direction}_{'view' if is_view else 'lanes'}_{access_bytes}"
    if name in module.definitions:
        return f"@{name}"
    b = FunctionBuilder(module)
    values, indices, mask, buffer, buffer_bytes = map(b.add_parameter, (PTR, PTR, I64, PTR, I64))
    with b.for_each_set_bit(mask) as lane:
        index = b.convert("zext", b.load(I32, b.offset(indices, lane, 4)), "i64")
        byte_count = make_constant(I64, access_bytes)
        if is_view:
            remaining = b.apply("sub", buffer_bytes, b.apply("mul", index, access_bytes))
            byte_count = b.minimum(remaining, byte_count)
        pointers = b.offset(values, lane, access_bytes), b.offset(buffer, index, access_bytes)
        destination, source = pointers if direction == "load" else reversed(pointers)
        b.call(VOID, "@llvm.memcpy", destination, source, byte_count, "i1 false")
    b.define(name, None, "noinline")
    return f"@{name}"

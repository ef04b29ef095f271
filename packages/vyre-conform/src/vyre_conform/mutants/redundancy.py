"""Mutants of value numbering, store forwarding and dead store elimination.

`ValueNumbering` and `DeadStoreElimination` are correct passes. Each mutant overrides one decision.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from vyre_conform.mutants.registry import register_pass
from vyre_conform.mutants.rewriting import (
    create_block_rewrite,
    find_read_variables,
    replace_entry,
    rewrite_operands,
)
from vyre_spec import BYTES, U32, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s
from vyre_spec.builder.function import make_literal
from vyre_spec.program import iter_nodes
from vyre_spec.walk import collect_expressions, get_blocks, replace_blocks

_Available = dict[e.Expr, e.Var]
"""The variable that holds the value of each load or binary expression."""
_Node = e.Expr | s.Stmt


class ValueNumbering:
    """Reuses loads and binary expressions, and forwards stores of u32 and bytes to loads."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.elements = {buffer.name: buffer.element for buffer in program.buffers}
        self.definitions: dict[e.Expr, e.Expr] = {}
        self.names = (f"value number {number}" for number in count())

    def run_pass(self) -> Program:
        return replace_entry(self.program, self._rewrite_block(self.program.entry, {}))

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        """Return whether executing `effect` may change `value`, whose operands are leaves."""
        if effect.kind == "assign":
            return effect.name in find_read_variables(value)
        if value.kind != "load":
            return False
        if effect.kind == "store" or effect.kind == "atomic":
            return effect.buffer == value.buffer and not self._is_disjoint(effect, value)
        return effect.kind == "barrier"

    def list_effects(self, statement: s.Stmt) -> Iterable[_Node]:
        """Return the nodes whose effects are visible after `statement`."""
        return iter_nodes([statement])

    def list_back_edge_effects(self, loop: s.Loop) -> Iterable[_Node]:
        """Return the nodes whose effects are visible at the start of an iteration of `loop`."""
        return iter_nodes(loop.body)

    def get_key(self, value: e.Expr) -> e.Expr:
        return value

    def truncate_value(self, store: s.Store) -> e.Expr:
        if self.elements[store.buffer] is not BYTES:
            return store.value
        return e.Binary(op="bit_and", left=store.value, right=make_literal(U32, 0xFF))

    def guard_value(self, store: s.Store, value: e.Expr) -> e.Expr:
        in_bounds = e.Binary(op="lt", left=store.index, right=e.BufLen(buffer=store.buffer))
        return e.Select(cond=in_bounds, true_val=value, false_val=make_literal(U32, 0))

    def _rewrite_block(self, body: Sequence[s.Stmt], available: _Available) -> list[s.Stmt]:
        output: list[s.Stmt] = []

        def define_variable(key: e.Expr, value: e.Expr) -> None:
            available[key] = e.Var(name=next(self.names))
            self.definitions[available[key]] = value
            output.append(s.Let(name=available[key].name, value=value))

        def number_value(node: e.Expr) -> e.Expr:
            if node.kind not in ("load", "binary") or any(
                operand.operand_fields for operand in collect_expressions(node)
            ):
                return node
            if (key := self.get_key(node)) not in available:
                define_variable(key, node)
            return available[key]

        for statement in body:
            atomics = [node for node in collect_expressions(statement) if node.kind == "atomic"]
            self._invalidate_values(atomics, available)
            if not atomics:
                statement = rewrite_operands(statement, number_value)
            if statement.kind == "loop":
                self._invalidate_values(self.list_back_edge_effects(statement), available)
            blocks = [
                self._rewrite_block(block, dict(available)) for block in get_blocks(statement)
            ]
            output.append(replace_blocks(statement, blocks))
            self._invalidate_values(self.list_effects(statement), available)
            if statement.kind == "store" and self._is_forwardable(statement):
                define_variable(
                    e.Load(buffer=statement.buffer, index=statement.index),
                    self.guard_value(statement, self.truncate_value(statement)),
                )
        return output

    def _is_disjoint(self, write: s.Store | e.Atomic, load: e.Load) -> bool:
        """Return whether `load` is at a built-in id and `write` at a nonzero offset from it."""
        if load.view or (write.kind == "store" and write.view):
            return False
        match self.definitions.get(write.index):
            case e.Binary(op="add", left=e.Id() as base, right=e.Lit() as offset):
                return base == load.index and offset.bits != 0
        return False

    def _is_forwardable(self, store: s.Store) -> bool:
        is_flat = not any(node.operand_fields for node in collect_expressions(store))
        return is_flat and not store.view and self.elements[store.buffer] in (U32, BYTES)

    def _invalidate_values(self, nodes: Iterable[_Node], available: _Available) -> None:
        for node in nodes:
            if node.kind in ("assign", "store", "atomic", "barrier"):
                for value in [key for key in available if self.invalidates_value(node, key)]:
                    del available[value]


@register_pass("dependences in storage by variable")
class LoadReusedAcrossAlias(ValueNumbering):
    """a load is reused across a store whose index is another expression"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        if effect.kind == "store" and value.kind == "load" and effect.view is value.view:
            return (effect.buffer, effect.index) == (value.buffer, value.index)
        return super().invalidates_value(effect, value)

    def list_effects(self, statement: s.Stmt) -> Iterable[_Node]:
        return [*super().list_effects(statement), *[s.Barrier()] * bool(statement.block_fields)]

    def list_back_edge_effects(self, loop: s.Loop) -> Iterable[_Node]:
        return self.list_effects(loop)


@register_pass("dependences in private memory by literal")
class LiteralIndexNeverAliases(ValueNumbering):
    """a load at a literal index is reused across a store at a variable index"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        if effect.kind == "store" and value.kind == "load" and value.index.kind == "lit":
            return effect.index.kind == "lit" and super().invalidates_value(effect, value)
        return super().invalidates_value(effect, value)


@register_pass("dependences in storage by variable")
class LoadReusedAcrossBranch(ValueNumbering):
    """a load is reused across a store in a branch"""

    ignored_effect = "store"

    def list_effects(self, statement: s.Stmt) -> Iterable[_Node]:
        effects = super().list_effects(statement)
        if statement.kind != "if":
            return effects
        return (node for node in effects if node.kind != self.ignored_effect)


@register_pass("propagation")
class ValueReusedAcrossBranch(LoadReusedAcrossBranch):
    """an expression is reused after a branch assigns its operand"""

    ignored_effect = "assign"


@register_pass("dependences in storage by variable")
class LoadReusedAcrossElse(ValueNumbering):
    """a load is reused across a store in an `else` branch"""

    def list_effects(self, statement: s.Stmt) -> Iterable[_Node]:
        if statement.kind != "if":
            return super().list_effects(statement)
        effects = (node for node in iter_nodes(statement.otherwise) if node.kind != "store")
        return [*iter_nodes(statement.then), *effects]


@register_pass("dependences in storage by variable")
class LoadReusedAcrossBackEdge(ValueNumbering):
    """a load before a loop is reused in it, although the previous iteration stored"""

    def list_back_edge_effects(self, loop: s.Loop) -> Iterable[_Node]:
        return (node for node in iter_nodes(loop.body) if node.kind != "store")


@register_pass("dependences in storage by variable")
class LoadReusedAcrossExchange(ValueNumbering):
    """a load is reused across an atomic `exchange` or `compare_exchange`"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        is_exchange = effect.kind == "atomic" and effect.op.endswith("exchange")
        return not is_exchange and super().invalidates_value(effect, value)


@register_pass("barriers in")
class LoadReusedAcrossWorkgroupBarrier(ValueNumbering):
    """a load is reused across a barrier that has `"storage": false`"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        is_weak_barrier = effect.kind == "barrier" and not effect.storage
        return not is_weak_barrier and super().invalidates_value(effect, value)


@register_pass("bytes viewed as u32")
class ViewsNeverAlias(ValueNumbering):
    """a load is reused across a store through another view"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        if effect.kind == "store" and value.kind == "load" and effect.view is not value.view:
            return False
        return super().invalidates_value(effect, value)


@register_pass("index expressions")
class LoadReusedAfterIndexChanges(ValueNumbering):
    """a load is reused after its index variable is assigned"""

    def invalidates_value(self, effect: _Node, value: e.Expr) -> bool:
        is_ignored = (effect.kind, value.kind) == ("assign", "load")
        return not is_ignored and super().invalidates_value(effect, value)


@register_pass("dependences in storage by variable")
class ForwardingIgnoresBounds(ValueNumbering):
    """a load after an out-of-bounds store gives the stored value"""

    def guard_value(self, store: s.Store, value: e.Expr) -> e.Expr:
        return value


@register_pass("dependences in bytes")
class ForwardingKeepsHighBytes(ValueNumbering):
    """a load after a store to a buffer of bytes gives all 32 bits of the stored value"""

    def truncate_value(self, store: s.Store) -> e.Expr:
        return store.value


@register_pass("value numbering")
class RemainderCommutes(ValueNumbering):
    """`a % b` and `b % a` get one value number"""

    def get_key(self, value: e.Expr) -> e.Expr:
        if value.kind != "binary" or value.op != "mod":
            return value
        left, right = sorted((value.left, value.right), key=repr)
        return e.Binary(op="mod", left=left, right=right)


class DeadStoreElimination:
    """Removes a store that a later one in its block overwrites before anything can observe it."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def run_pass(self) -> Program:
        return create_block_rewrite(self._remove_dead_stores)(self.program)

    def keeps_store(self, node: _Node, store: s.Store) -> bool:
        """Return whether `store` is necessary if `node` is between it and an equal store."""
        if node.kind == "load" or node.kind == "atomic":
            return node.buffer == store.buffer
        if node.kind == "assign":
            return node.name in find_read_variables(store)
        return node.kind in ("barrier", "break", "continue", "return")

    def _remove_dead_stores(self, body: list[s.Stmt]) -> Iterator[s.Stmt]:
        for position, statement in enumerate(body):
            if statement.kind == "store" and self._is_dead(statement, body[position + 1 :]):
                yield s.Eval(value=statement.value)
            else:
                yield statement

    def _is_dead(self, store: s.Store, rest: Sequence[s.Stmt]) -> bool:
        address = e.Load(buffer=store.buffer, index=store.index, inner=store.inner, view=store.view)
        if any(node.kind in ("load", "atomic") for node in collect_expressions(address)):
            return False
        for statement in rest:
            if any(self.keeps_store(node, store) for node in iter_nodes([statement])):
                return False
            if statement.kind == "store" and all(
                getattr(statement, field) == getattr(store, field)
                for field in ("buffer", "index", "inner", "view")
            ):
                return True
        return False


@register_pass("dependences in storage by variable")
class DeadStoreIgnoresAlias(DeadStoreElimination):
    """a store is removed although a load with another index expression reads it"""

    def keeps_store(self, node: _Node, store: s.Store) -> bool:
        has_other_index = node.kind == "load" and node.index != store.index
        return not has_other_index and super().keeps_store(node, store)


@register_pass("dependences in storage by variable")
class DeadStoreIgnoresAtomic(DeadStoreElimination):
    """a store is removed although an atomic reads it"""

    ignored_kind = "atomic"

    def keeps_store(self, node: _Node, store: s.Store) -> bool:
        return node.kind != self.ignored_kind and super().keeps_store(node, store)


@register_pass("dependences in storage by variable")
class DeadStoreIgnoresBreak(DeadStoreIgnoresAtomic):
    """a store is removed although a `break` skips the store that overwrites it"""

    ignored_kind = "break"


@register_pass("branches")
class DeadStoreIgnoresReturn(DeadStoreIgnoresAtomic):
    """a store is removed although a `return` skips the store that overwrites it"""

    ignored_kind = "return"


@register_pass("index expressions")
class DeadStoreIgnoresIndexChange(DeadStoreIgnoresAtomic):
    """a store is removed although its index variable is assigned before the next store"""

    ignored_kind = "assign"

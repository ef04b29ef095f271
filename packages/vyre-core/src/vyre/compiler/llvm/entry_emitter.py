"""The part of emitting a program's entry that CPUs and GPUs share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from vyre.compiler.llvm.assembly import I64, FunctionBuilder, Module
from vyre.compiler.llvm.buffers import BufferPointer
from vyre.compiler.llvm.divergence import DivergenceAnalysis
from vyre.compiler.llvm.emitter import Emitter
from vyre.compiler.llvm.gang import GangValue
from vyre.compiler.llvm.operations import InstructionSelector
from vyre_spec import U32, U64, Program
from vyre_spec import expressions as e
from vyre_spec import statements as s


class EntryEmitter(Emitter, ABC):
    """Emits the entry of the legal `program` as a new function of `module`.

    This class handles ids, lengths and the IR's vectors. A subclass fills in `ids` and `memories`,
    and emits memory accesses, barriers and traps.
    """

    def __init__(
        self,
        module: Module,
        program: Program,
        divergence: DivergenceAnalysis,
        selector: InstructionSelector,
    ) -> None:
        super().__init__(FunctionBuilder(module), program, program.entry, divergence, selector)
        self.ids: dict[e.Id, GangValue] = {}
        self.memories: dict[str, BufferPointer] = {}
        self._vectors: dict[str, list[GangValue]] = {}

    @abstractmethod
    def emit_load(self, node: e.Load) -> list[GangValue]:
        """Return the value that `node` loads, or each component of a vector."""

    @abstractmethod
    def emit_store(self, node: s.Store, components: Sequence[GangValue]) -> None:
        """Emit `node`, whose value is `components`: one value, or those of a vector."""

    @abstractmethod
    def emit_atomic(self, node: e.Atomic, name: str) -> GangValue:
        """Emit `node`, and return the old value, which will be the variable `name`."""

    @abstractmethod
    def emit_barrier(self) -> None: ...

    @abstractmethod
    def emit_trap(self, site_index: int, value: GangValue) -> None:
        """Record that the active lanes reached trap `site_index` with `value`."""

    def emit_statement(self, statement: s.Stmt) -> None:
        match statement.kind:
            case "store":
                self.emit_store(statement, self._get_components(statement.value))
            case "barrier":
                self.emit_barrier()
            case "trap":
                self.emit_trap(int(statement.message), self.evaluate_atom(statement.value))
            case _:
                super().emit_statement(statement)

    def emit_let(self, statement: s.Let) -> None:
        name = statement.name
        node = statement.value
        match node.kind:
            case "load":
                self.define_components(name, self.emit_load(node))
            case "vector":
                self._vectors[name] = list(map(self.evaluate_atom, node.lanes))
            case "lane":
                assert node.value.kind == "var"
                self.define_variable(name, self._vectors[node.value.name][node.lane])
            case "atomic":
                self.define_variable(name, self.emit_atomic(node, name))
            case "bitcast" if node.value.kind == "var" and node.value.name in self._vectors:
                self.define_variable(
                    name, self._join_words(statement, self._vectors[node.value.name])
                )
            case _:
                super().emit_let(statement)

    def define_components(self, name: str, components: list[GangValue]) -> None:
        """Define the variable `name` as `components`: one value, or those of a vector."""
        if len(components) > 1:
            self._vectors[name] = components
        else:
            self.define_variable(name, components[0])

    def evaluate_atom(self, atom: e.Expr) -> GangValue:
        if isinstance(atom, e.Id):
            return self.ids[atom]
        if isinstance(atom, e.BufLen | e.Dim):
            axis = atom.axis if atom.kind == "dim" else 0
            return GangValue(U32, self.memories[atom.buffer].dimensions[axis])
        return super().evaluate_atom(atom)

    def _get_components(self, atom: e.Expr) -> list[GangValue]:
        """Return the lanes of the IR vector `atom`, or else its one value."""
        if atom.kind == "var" and atom.name in self._vectors:
            return self._vectors[atom.name]
        return [self.evaluate_atom(atom)]

    def _join_words(self, statement: s.Let, words: Sequence[GangValue]) -> GangValue:
        """Emit `statement`, the bitcast of two `words` to a u64, as a shuffle.

        LLVM merges that shuffle with the shuffle of a load.
        """
        b = self.builder
        is_uniform = self.divergence.get_shape(statement.name).is_exact
        pairs = b.interleave([x.register if is_uniform else self.gang.to_vector(x) for x in words])
        type_ = I64.with_lanes(pairs.type.lane_count // 2)
        return GangValue(U64, b.emit(type_, f"bitcast {pairs} to {type_}"))

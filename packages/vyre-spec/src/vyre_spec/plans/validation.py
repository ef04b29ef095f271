"""The validator for plans."""

from collections import ChainMap, Counter
from collections.abc import Sequence
from itertools import chain, islice

from vyre_spec import limits
from vyre_spec.errors import ArgumentError, Diagnostic, ValidationError
from vyre_spec.node import cache_by_identity
from vyre_spec.plan_models import steps as s
from vyre_spec.plan_models.sizes import Arithmetic, Length, Named, Size
from vyre_spec.program import Access, Buffer
from vyre_spec.types import BYTES, U8, U32, Element, Type
from vyre_spec.validation import validate
from vyre_spec.validation.declarations import check_buffers
from vyre_spec.validation.diagnostics import DiagnosticCode, DiagnosticCollector, Path, extend_path

_MAX_LISTED_NAMES = 16


def validate_plan(plan: s.Plan) -> list[Diagnostic]:
    """Return the diagnostics of `plan` and of its programs. The list is empty if it is valid."""
    return list(_collect_diagnostics(plan))


def validate_plan_or_raise(plan: s.Plan) -> s.Plan:
    """Return `plan`, or raise a ValidationError. The diagnostics are cached."""
    if not isinstance(plan, s.Plan):
        raise ArgumentError(f"expected a Plan, not {type(plan).__name__}", "read it with load_plan")
    if diagnostics := _collect_diagnostics(plan):
        raise ValidationError(diagnostics)
    return plan


@cache_by_identity
def _collect_diagnostics(plan: s.Plan) -> list[Diagnostic]:
    collector = DiagnosticCollector()
    check_buffers(plan.buffers, collector)
    for index, buffer in enumerate(plan.buffers):
        if not buffer.access.from_host:
            path = extend_path(None, "buffers", index, "access")
            message = f"a plan's buffers are host-supplied, not {buffer.access}"
            collector.add(
                DiagnosticCode.BAD_FIELD, path, message, "use read_only, read_write or uniform"
            )
    collector.check_unique_names(
        [program.name or "" for program in plan.programs], "programs", (None, "programs")
    )
    for index, program in enumerate(plan.programs):
        if not collector.is_full:
            collector.extend(validate(program), f"/programs/{index}")
    checker = _PlanChecker(plan, collector)
    checker.check_steps(plan.steps, (None, "steps"))
    for index, name in enumerate(plan.outputs):
        output = checker.resolve_buffer(name, extend_path(None, "outputs", index))
        if output and not output.access.writable:
            message = f"output {name!r} is {output.access}"
            collector.add(
                DiagnosticCode.READ_ONLY,
                extend_path(None, "outputs", index),
                message,
                "make it read_write",
            )
    return collector.diagnostics


class _PlanChecker:
    def __init__(self, plan: s.Plan, collector: DiagnosticCollector) -> None:
        self.add_diagnostic = collector.add
        self.suggest_fix = collector.suggest_fix
        self.diagnostics = collector.diagnostics
        self.term_count = 0
        self.parameters = {
            program.name or "": {
                buffer.name: buffer for buffer in program.buffers if buffer.access.from_host
            }
            for program in plan.programs
        }
        self.buffers = ChainMap({buffer.name: buffer for buffer in plan.buffers})
        self.sizes: ChainMap[str, None] = ChainMap()

    def check_steps(self, steps: Sequence[s.Step], root: Path) -> None:
        for step_index, step in enumerate(steps):
            path = root, step_index
            match step:
                case s.Allocate():
                    self._check_size(step.length, (path, "length"))
                    self._declare_buffer(step.name, step.element, path)
                case s.Constants():
                    for index, value in enumerate(step.values):
                        self._check_size(value, extend_path(path, "values", index))
                    self._declare_buffer(step.name, U32, path)
                case s.Define():
                    self._check_size(step.value, (path, "value"))
                    self._declare_size(step.name, (path, "name"))
                case s.Read():
                    self._check_read(step, path)
                case s.Shorten():
                    self.resolve_buffer(step.buffer, (path, "buffer"))
                    self._check_size(step.length, (path, "length"))
                case s.Dispatch():
                    self._check_dispatch(step, path)
                case s.Repeat():
                    self._check_repeat(step, path)

    def resolve_buffer(self, name: str, path: Path) -> Buffer | None:
        if name not in self.buffers:
            known_names = chain(*self.buffers.maps)
            fix = self.suggest_fix(
                name, known_names, "declare it, or allocate it in an earlier step"
            )
            self.add_diagnostic(
                DiagnosticCode.UNKNOWN_BUFFER, path, f"there is no buffer {name!r}", fix
            )
        return self.buffers.get(name)

    def _declare_buffer(self, name: str, element: Type, path: Path) -> None:
        if name in self.buffers:
            message = f"buffer {name!r} already exists"
            self.add_diagnostic(
                DiagnosticCode.SHADOWING, (path, "name"), message, "use another name"
            )
        self.buffers[name] = Buffer(name=name, access=Access.READ_WRITE, element=element)

    def _declare_size(self, name: str, path: Path) -> None:
        if name in self.sizes:
            self.add_diagnostic(
                DiagnosticCode.SHADOWING, path, f"{name!r} is already in scope", "use another name"
            )
        self.sizes[name] = None

    def _check_size(self, size: Size, path: Path, depth: int = 0) -> None:
        self.term_count = self.term_count + 1 if depth else 1
        match size:
            case Length():
                self.resolve_buffer(size.buffer, (path, "buffer"))
            case Named() if size.name not in self.sizes:
                message = f"{size.name!r} is not in scope"
                fix = "name it in an earlier step"
                self.add_diagnostic(DiagnosticCode.UNKNOWN_VARIABLE, (path, "name"), message, fix)
            case Arithmetic() if self.term_count > limits.MAX_SIZE_TERMS:
                if DiagnosticCode.TOO_LARGE not in [last.code for last in self.diagnostics[-1:]]:
                    message = f"a size has more than {limits.MAX_SIZE_TERMS:,} terms"
                    self.add_diagnostic(
                        DiagnosticCode.TOO_LARGE, path, message, "name parts with let"
                    )
            case Arithmetic() if depth == limits.MAX_EXPRESSION_DEPTH:
                message = f"sizes are nested more than {depth} deep"
                self.add_diagnostic(DiagnosticCode.TOO_DEEP, path, message, "name parts with let")
            case Arithmetic():
                self._check_size(size.left, (path, "left"), depth + 1)
                self._check_size(size.right, (path, "right"), depth + 1)

    def _check_read(self, step: s.Read, path: Path) -> None:
        buffer = self.resolve_buffer(step.buffer, (path, "buffer"))
        if buffer and buffer.element is not U32:
            message = f"{step.buffer!r} holds {buffer.element}"
            self.add_diagnostic(
                DiagnosticCode.TYPE, (path, "buffer"), message, "read sizes from a buffer of u32"
            )
        self._check_size(step.index, (path, "index"))
        self._declare_size(step.name, (path, "name"))

    def _check_repeat(self, step: s.Repeat, path: Path) -> None:
        self._check_size(step.times, (path, "times"))
        self.buffers = self.buffers.new_child()
        self.sizes = self.sizes.new_child()
        self._declare_size(step.counter, (path, "counter"))
        self.check_steps(step.body, (path, "body"))
        if step.until is not None:
            self._check_size(step.until, (path, "until"))
        self.buffers = self.buffers.parents
        self.sizes = self.sizes.parents

    def _check_dispatch(self, step: s.Dispatch, path: Path) -> None:
        for axis, count in enumerate(step.workgroups):
            self._check_size(count, extend_path(path, "workgroups", axis))
        parameters = self.parameters.get(step.program)
        if parameters is None:
            message = f"there is no program {step.program!r}"
            fix = self.suggest_fix(
                step.program, self.parameters, "add it to programs, with that name"
            )
            self.add_diagnostic(DiagnosticCode.UNKNOWN_FUNCTION, (path, "program"), message, fix)
            return
        bound = {binding.parameter for binding in step.bindings}
        if len(bound) != len(step.bindings) or bound != parameters.keys():
            names = [name[:60] for name in islice(parameters, _MAX_LISTED_NAMES)]
            others = " and others" * (len(parameters) > len(names))
            message = f"{step.program!r} takes the buffers {names}{others}"
            self.add_diagnostic(
                DiagnosticCode.ARITY, (path, "bindings"), message, "bind each of them once"
            )
        uses = Counter(binding.buffer for binding in step.bindings)
        for index, binding in enumerate(step.bindings):
            if parameter := parameters.get(binding.parameter):
                binding_path = extend_path(path, "bindings", index)
                self._check_binding(binding, parameter, binding_path)
                if parameter.access.writable and uses[binding.buffer] > 1:
                    message = f"{binding.buffer!r} is written and bound twice"
                    self.add_diagnostic(
                        DiagnosticCode.ALIASING, binding_path, message, "write to another buffer"
                    )

    def _check_binding(self, binding: s.Binding, parameter: Buffer, path: Path) -> None:
        buffer = self.resolve_buffer(binding.buffer, (path, "buffer"))
        if buffer and not _is_bindable(buffer.element, parameter.element):
            message = f"{parameter.name!r} takes {parameter.element}, not {buffer.element}"
            self.add_diagnostic(
                DiagnosticCode.TYPE, path, message, "give both the same element type"
            )
        if buffer and parameter.access.writable and not buffer.access.writable:
            message = f"{buffer.access} buffer {buffer.name!r} is bound for writing"
            self.add_diagnostic(DiagnosticCode.READ_ONLY, path, message, "make it read_write")
        if binding.piece:
            self._check_size(binding.piece.index, extend_path(path, "piece", "index"))
            self._check_size(binding.piece.length, extend_path(path, "piece", "length"))


def _is_bindable(element: Element, parameter_element: Element) -> bool:
    """Return whether a buffer of `element` can be bound to a parameter of `parameter_element`."""
    return element == parameter_element or {element, parameter_element} == {BYTES, U8}

"""The specialization cache that kernels and elementwise functions share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from vyre.frontend.device_function import DeviceFunction
from vyre.frontend.guards import LaunchArguments
from vyre.frontend.options import Options
from vyre.frontend.phi import enter_scope
from vyre.frontend.print_launch import PrintingSpecialization
from vyre.frontend.specialization import KernelSpecialization
from vyre.frontend.translation import translate_source
from vyre.frontend.translator import Translator
from vyre.lru_cache import LRUCache
from vyre_spec import ArgumentError, Value
from vyre_spec.builder.value import Scope

_MAX_SPECIALIZATIONS = 256
_MAX_VARIANTS = 32


class JitFunction(DeviceFunction):
    """Compiles its function once for each combination of argument types, constants and guards."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        super().__init__(function, options.bounds)
        self.options = options
        self._reset_cache()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"options": self.options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._reset_cache()

    def _reset_cache(self) -> None:
        code = self.source.function.__code__
        self._positional_count = None if code.co_kwonlyargcount else code.co_argcount
        self._compiled = LRUCache[Hashable, list[KernelSpecialization]](_MAX_SPECIALIZATIONS)
        """By types and constants: a variant for each set of guard outcomes, newest first."""

    def bind_arguments(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
        """Return `arguments`, `keywords` and the defaults of a launch, in parameter order."""
        if not keywords and len(arguments) == self._positional_count:
            return list(arguments)
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            fix = f"pass ({', '.join(self.signature.parameters)})"
            raise ArgumentError(f"{self.source.name}: {error}", fix) from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def get_variant(
        self, key: Hashable, build: Callable[[Translator], None], launch: LaunchArguments | None
    ) -> KernelSpecialization:
        """Return the variant of `key` whose guards match `launch`; on a miss, compile `build`.

        If `launch` is `None`, the variant is valid for every launch.
        """
        key = key, launch is None
        variants = self._compiled.get(key) or []
        for variant in variants:
            if launch is None or variant.translation.guards.matches_launch(launch):
                if variant.translation.captures.are_current():
                    return variant
                variants = []
                break
        translation = translate_source(self.source, self.options, build, launch)
        compiled = (
            PrintingSpecialization(translation, translation.printing)
            if translation.printing
            else KernelSpecialization(translation)
        )
        self._compiled.put(key, [compiled, *variants][:_MAX_VARIANTS])
        return compiled

    def emit_predicated(
        self,
        translator: Translator,
        emit_body: Callable[[], Any],
        emit_predicate: Callable[[], Value | None],
    ) -> None:
        """Emit `emit_body()` into `translator`, under the condition `emit_predicate()`.

        The body is translated first. If the predicate is `None`, the body is unconditional.
        """
        with enter_scope(translator.b, inner := Scope(1)):
            emit_body()
        predicate = emit_predicate()
        if predicate is None:
            translator.b.scope.statements += inner.statements
        else:
            translator.b.emit_if(predicate, inner.statements)

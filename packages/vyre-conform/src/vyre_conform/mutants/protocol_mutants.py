"""Mutants that evaluate programs correctly, but violate the backend protocol."""

from itertools import count
from typing import Any

from vyre_conform.mutants.registry import Mutant, register_mutant
from vyre_conform.reference.values import Values, to_bits
from vyre_spec import Program, dumps, loads


class _IntermittentMutant(Mutant):
    run_counter = count(1)

    def run(self, program: Program, inputs: Any = None, **options: Any) -> dict[str, Values]:
        results = super().run(program, inputs, **options)
        if next(self.run_counter) % 499 == 0:
            for array in results.values():
                to_bits(array).reshape(-1)[-1:] ^= 1
        return results


class _InPlaceMutant(Mutant):
    def run(self, program: Program, inputs: Any = None, **options: Any) -> dict[str, Values]:
        results = super().run(program, inputs, **options)
        for name in results.keys() & inputs.keys():
            inputs[name][...] = results[name]
        return results


class _StaleCacheMutant(Mutant):
    cached_program: Program | None = None

    def run(self, program: Program, inputs: Any = None, **options: Any) -> dict[str, Values]:
        if self.cached_program is None or self.cached_program.buffers != program.buffers:
            self.cached_program = program
        return super().run(self.cached_program, inputs, **options)


class _OptimizerMutant(Mutant):
    def optimize(self, program: Program) -> Program:
        return loads(dumps(program).replace('"op":"bit_xor"', '"op":"bit_or"'))


register_mutant(_IntermittentMutant("wrong_now_and_then", "one run in 499 has a wrong bit"))
register_mutant(_InPlaceMutant("writes_its_inputs", "results are computed in the caller's arrays"))
register_mutant(
    _StaleCacheMutant(
        "stale_pipeline", "the last program is reused if the buffer declarations are equal"
    )
)
register_mutant(
    _OptimizerMutant(
        "wrong_optimiser", "`run` is correct, but `optimize` changes a program's results"
    )
)

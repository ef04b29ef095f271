"""A measurement with its own procedure, such as a launch's overhead or an import's time."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

import vyre
from suite import internals
from suite.dependencies import record_missing
from suite.measure import format_failure
from suite.timing import lock_device, measure_seconds, warm_up

SCENARIOS = []


@dataclass(frozen=True)
class Scenario:
    name: str
    run: Callable
    """Takes a `ScenarioContext`, checks its results, and adds rows to the context."""


@dataclass
class ScenarioContext:
    """The command's options as a scenario needs them, and the rows that it has recorded."""

    name: str
    backend: str | None
    max_size: int
    """The largest of `--sizes`, in bytes. A scenario scales its work down to fit."""
    scan_paths: list
    rng: np.random.Generator
    rows: list = field(default_factory=list)
    missing: set = field(default_factory=set)

    @property
    def on_device(self):
        return internals.runs_on_device(self.backend)

    def make_resident(self, array):
        """Return a copy of `array` where the backend runs: on the device, or on the host."""
        return vyre.to_device(array) if self.on_device else array.copy()

    def measure_resident(self, call, batch_size=None):
        """Return the seconds per `call` on resident arrays, after warming the device up.

        `batch_size`, if given, fixes the number of calls between device synchronizations.
        """
        if not self.on_device:
            return measure_seconds(call)
        warm_up(call, vyre.synchronize)
        return measure_seconds(call, vyre.synchronize, batch_size=batch_size)

    def add_row(self, label, seconds, baselines=None):
        """Record vyre's `seconds` under `label`, beside `baselines`: seconds by name."""
        row = {"scenario": self.name, "label": label, "seconds": seconds}
        self.rows.append(row | {"baselines": baselines or {}})

    def skip_if_missing(self):
        """Return a context manager that skips its block if a baseline is not installed."""
        return record_missing(self.missing)

    @contextmanager
    def record_failure(self, label):
        """Record an exception in the block as a failure of the row `label`, and continue.

        A baseline that is not installed ends the block too, and is recorded as missing.
        """
        try:
            with self.skip_if_missing():
                yield
        except Exception as error:
            failure = f"{label}: {format_failure(error)}"
            self.rows.append({"scenario": self.name, "failure": failure})


def register_scenario(name):
    """Return a decorator that registers a function as the scenario `name`."""

    def register_function(run):
        SCENARIOS.append(Scenario(name, run))
        return run

    return register_function


def run_scenario(scenario, options):
    """Run `scenario` under the device lock. Return its rows, then a row with its status.

    `options` are the parsed command-line arguments.
    """
    rng = np.random.default_rng(options.seed)
    max_size = max(options.sizes)
    context = ScenarioContext(scenario.name, options.backend, max_size, options.scan_paths, rng)
    status = {"scenario": scenario.name}
    try:
        with lock_device(), context.skip_if_missing():
            scenario.run(context)
    except Exception as error:
        status["failure"] = format_failure(error)
    return [*context.rows, status | {"missing": sorted(context.missing)}]

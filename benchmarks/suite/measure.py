"""Checks and times one benchmark. Workers check in parallel, and time under the device lock."""

import tracemalloc
from functools import cache, partial

import numpy as np

import vyre
from suite import internals, timing
from suite.baselines import ARRAY_BASELINES, BYTE_BASELINES
from suite.benchmark import map_arrays
from suite.data import DataGenerator
from suite.dependencies import record_missing
from suite.limits import measure_round_trip
from suite.timing import lock_device, measure_seconds, scale_to_cores, time_call, warm_up
from vyre_conform.oracles.results import Near

_BUDGETS = {"resident": 5, "checking": 60, "host_peak": 4_000_000_000}
"""Seconds and bytes, by row key. A size that is predicted to exceed one is skipped."""


def sweep_benchmark(benchmark, sizes, varied_size, seed, backend=None):
    """Run `benchmark` on data generated from `seed`, and return rows for each of `sizes`.

    Sizes are capped at `benchmark.max_size`. Every distribution is timed at `varied_size`, and only
    the default one at the other sizes.
    """
    sizes = sorted({min(size, benchmark.max_size) for size in sizes})
    varied_size = min(varied_size, sizes[-1])
    baselines = None
    rows = []
    for size in sizes:
        if rows and _exceeds_budget(rows[-1], size):
            break
        for distribution in benchmark.distributions[: None if size == varied_size else 1]:
            row = {"id": benchmark.id, "name": benchmark.name, "shape": distribution, "size": size}
            missing = set()
            try:
                with record_missing(missing):
                    if baselines is None:
                        baselines = _select_array_baselines(benchmark, seed, missing)
                    workload = benchmark.make_workload(DataGenerator(distribution, seed), size)
                    row |= _measure_row(benchmark, workload, baselines, backend, missing, not rows)
            except Exception as error:
                row["failure"] = format_failure(error)
            rows.append(row | {"missing": sorted(missing)})
    return rows


def format_failure(error):
    return f"{type(error).__name__}: {error}"[:300]


def _exceeds_budget(row, size):
    """Return whether `row`, scaled linearly to `size`, exceeds a budget. Small rows never do."""
    growth = size / row["size"]
    exceeds = any(row.get(key, 0) * growth > budget for key, budget in _BUDGETS.items())
    return exceeds and row["size"] >= (1 << 20)


def _measure_row(benchmark, workload, baselines, backend, missing, is_first):
    """Check the results of `benchmark` on `workload`, then return its times and memory use.

    `baselines` are the array baselines. Names of uninstalled libraries are added to `missing`. The
    benchmark's first row (`is_first`) also times a cold call and a device round trip.
    """
    run = partial(benchmark.run, backend=backend)
    sample = workload.get_sample()
    arguments = workload.expand_periods()
    on_device = internals.runs_on_device(backend)
    is_resident = on_device and _count_device_bytes(arguments) > 0
    # Compiling does not need the device lock.
    cold = {"first": time_call(partial(run, *arguments))[1]} if is_first else {}
    expected, oracle_seconds = time_call(partial(benchmark.oracle, *sample))
    row = _check_results(run, arguments, is_resident, workload, expected) | cold
    row["checking"] = oracle_seconds if workload.repeat_count == 1 else 0

    gpu_baselines = [baseline for baseline in baselines if baseline[0].synchronize]
    cpu_baselines = [baseline for baseline in baselines if not baseline[0].synchronize]
    with lock_device() as gpu_was_idle:
        if is_resident:
            row |= _measure_resident(run, arguments, gpu_was_idle)
        row["host"] = measure_seconds(partial(run, *arguments))
        if on_device:
            if is_first and internals.has_wgpu_device():
                row["round_trip"] = measure_round_trip()
            internals.release_cached_memory()  # or the workers together would exhaust it
        row["gpu_peers"] = _measure_array_baselines(gpu_baselines, arguments)
        if benchmark.times_gpu_baselines_from_host:
            row["gpu_peers_from_host"] = {
                library.name: measure_seconds(partial(library.call_from_host, function, arguments))
                for library, function in gpu_baselines
            }
        for library, _ in gpu_baselines:
            library.release_memory()

    # A sample stays in the CPU's cache, so memory-bound array baselines get the full input.
    row["cpu_peers"] = _measure_array_baselines(cpu_baselines, arguments)
    if not row["cpu_peers"]:
        sample_seconds = _measure_on_sample(benchmark, sample, oracle_seconds, missing)
        for name, seconds in sample_seconds.items():
            row["cpu_peers"][name] = scale_to_cores(seconds, workload.repeat_count)
    return row


def _check_results(run, arguments, is_resident, workload, expected):
    """Check `run(*arguments)` against `expected` by the rule of `workload`. Return memory use.

    The call is made with host arrays, and also with resident ones if `is_resident`.
    """
    row = {}
    results = []
    with lock_device():
        if is_resident:
            resident = map_arrays(vyre.to_device, arguments)
            internals.release_cached_memory()
            bytes_before = internals.get_reserved_bytes()
            result, row["first"] = time_call(partial(run, *resident), vyre.synchronize)
            row["moved"] = _count_device_bytes((arguments, result))
            row["device_peak"] = internals.get_reserved_bytes() - bytes_before
            results.append(map_arrays(np.asarray, result))
            del resident, result
        tracemalloc.start()
        try:
            result, seconds = time_call(partial(run, *arguments))
            row["host_peak"] = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        results.append(result)
        if is_resident:
            internals.release_cached_memory()
    for result in results:
        workload.check_result(result, expected)
    return {"first": seconds} | row


def _measure_resident(run, arguments, gpu_was_idle):
    call = partial(run, *map_arrays(vyre.to_device, arguments))
    time_call(call, vyre.synchronize)  # refills the allocator's cache
    if gpu_was_idle:
        warm_up(call, vyre.synchronize)
    seconds = measure_seconds(call, vyre.synchronize)
    with vyre.profile() as profile:
        call()
    rows = [(row.name, row.launch_count, row.total_seconds) for row in profile.rows]
    return {"resident": seconds, "profile": rows}


def _count_device_bytes(value):
    sizes = []
    map_arrays(
        lambda a: sizes.append(a.size * internals.get_storage_dtype(a.dtype).itemsize), value
    )
    return sum(sizes)


def _measure_on_sample(benchmark, sample, oracle_seconds, missing):
    """Return, by name, the seconds of the oracle and byte baseline of `benchmark` on `sample`.

    `oracle_seconds` is an earlier timing, which is repeated only if it was short. `missing`
    collects the modules that are not installed.
    """
    if oracle_seconds < timing.TARGET_SECONDS:
        oracle_seconds = measure_seconds(partial(benchmark.oracle, *sample))
    seconds = {"oracle": oracle_seconds}
    if benchmark.id in BYTE_BASELINES:
        name, bind_arguments = BYTE_BASELINES[benchmark.id]
        with record_missing(missing):
            seconds[name] = measure_seconds(bind_arguments(*sample))
    return seconds


def _measure_array_baselines(baselines, arguments):
    """Return, by library name, the seconds of its fastest of `baselines` on `arguments`."""
    best_seconds = {}
    upload_arguments = cache(lambda library: map_arrays(library.upload, arguments))
    for library, function in baselines:
        call = partial(function, library.import_module(), *upload_arguments(library))
        with np.errstate(all="ignore"):
            seconds = measure_seconds(call, library.synchronize)
        best_seconds[library.name] = min(seconds, best_seconds.get(library.name, seconds))
    return best_seconds


def _select_array_baselines(benchmark, seed, missing):
    """Return the array baselines of `benchmark` that run here and give the oracle's values.

    Their test input comes from `seed`. `missing` collects the modules that are not installed.
    """
    candidates = ARRAY_BASELINES.get(benchmark.name) or ARRAY_BASELINES.get(benchmark.id)
    if not candidates:
        return []
    data = DataGenerator(benchmark.distributions[0], seed)
    sample = benchmark.make_workload(data, 1 << 16).get_sample()
    expected = benchmark.oracle(*sample)

    def matches_oracle(library, function):
        try:
            with record_missing(missing), np.errstate(all="ignore"):
                actual = library.call_from_host(function, sample)
                if type(actual) is tuple:
                    return all(_has_values(*pair) for pair in zip(actual, expected, strict=True))
                return _has_values(actual, expected)
        except Exception:  # the library lacks this function, or lacks it for this dtype
            return False
        return False

    return [baseline for baseline in candidates if matches_oracle(*baseline)]


def _has_values(actual, expected):
    actual = actual.astype(expected.dtype)
    if isinstance(expected, Near):
        return actual.tobytes() == expected.resolve_expected(actual).tobytes()
    return np.array_equal(actual, expected)

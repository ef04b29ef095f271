"""The benchmark suite that `ops.py` runs: workloads, scenarios, baselines and the timer."""

"""Baselines written with `jax.jit`."""

import os

# JAX would otherwise reserve most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp

_latest_results = []
"""JAX can wait only for an array, so the latest call's results are kept for `synchronize`."""


def _compute_exclusive_scan(steps):
    return jnp.cumsum(jnp.concatenate([jnp.zeros(1, jnp.int32), steps.astype(jnp.int32)]))


def _compute_depths(opens, closes):
    sums = _compute_exclusive_scan(opens.astype(jnp.int32) - closes)[:-1]
    return (sums - jax.lax.cummin(sums)).astype(jnp.uint32)


@jax.jit
def _scan_braces(text):
    opens = text == ord("{")
    closes = text == ord("}")
    nested = _compute_depths(opens | (text == ord("(")), closes | (text == ord(")")))
    lines = _compute_exclusive_scan(text == ord("\n")).astype(jnp.uint32)
    return _compute_depths(opens, closes), nested, lines


def prefix_brace(text):
    results = _scan_braces(text)
    _latest_results[:] = results
    return results


def synchronize():
    jax.block_until_ready(_latest_results)


def release_memory():
    _latest_results.clear()

"""A transformer block whose output for a prompt has the same bits alone and in a batch."""

import math
from typing import NamedTuple

import numpy as np

import vyre
import vyre.array_api as xp
from vyre import DeviceArray

VOCABULARY_SIZE = 256
WIDTH = 64
HEAD_COUNT = 4


class Weights(NamedTuple):
    embedding: DeviceArray
    attention_input: DeviceArray
    attention_output: DeviceArray
    expansion: DeviceArray
    contraction: DeviceArray


def normalize_rows(x: DeviceArray) -> DeviceArray:
    centered = x - xp.mean(x, axis=-1, keepdims=True)
    return centered / xp.sqrt(xp.mean(centered * centered, axis=-1, keepdims=True) + 1e-5)


def apply_softmax(x: DeviceArray) -> DeviceArray:
    exponentials = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)


def apply_gelu(x: DeviceArray) -> DeviceArray:
    return 0.5 * x * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def apply_causal_attention(x: DeviceArray, weights: Weights) -> DeviceArray:
    batch_size, length, _ = x.shape
    heads = xp.reshape(x @ weights.attention_input, (batch_size, length, 3, HEAD_COUNT, -1))
    queries, keys, values = xp.unstack(xp.permute_dims(heads, (2, 0, 3, 1, 4)))
    scores = queries @ keys.mT / math.sqrt(WIDTH // HEAD_COUNT)
    positions = xp.arange(length)
    mixed = apply_softmax(xp.where(positions[:, None] >= positions, scores, -math.inf)) @ values
    return xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), x.shape) @ weights.attention_output


@vyre.jit
def run_block(tokens: DeviceArray, weights: Weights) -> DeviceArray:
    """Return a vector of `WIDTH` for each of `tokens`, which has one prompt in each row."""
    x = weights.embedding[tokens]
    x = x + apply_causal_attention(normalize_rows(x), weights)
    return x + apply_gelu(normalize_rows(x) @ weights.expansion) @ weights.contraction


def draw_matrix(row_count: int, column_count: int) -> DeviceArray:
    values = rng.standard_normal((row_count, column_count), np.float32)
    return xp.asarray(values / math.sqrt(row_count))


rng = np.random.default_rng(1)
weights = Weights(
    embedding=draw_matrix(VOCABULARY_SIZE, WIDTH),
    attention_input=draw_matrix(WIDTH, 3 * WIDTH),
    attention_output=draw_matrix(WIDTH, WIDTH),
    expansion=draw_matrix(WIDTH, 4 * WIDTH),
    contraction=draw_matrix(4 * WIDTH, WIDTH),
)
prompts = xp.asarray(rng.integers(VOCABULARY_SIZE, size=(8, 24)))
batched = run_block(prompts, weights)
assert xp.all(xp.isfinite(batched))
for index in range(len(prompts)):
    alone = run_block(prompts[index : index + 1], weights)
    assert alone.numpy().tobytes() == batched[index].numpy().tobytes()
print(f"each of {len(prompts)} prompts gives the same bits alone and in the batch")

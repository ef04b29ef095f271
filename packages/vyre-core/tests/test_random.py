"""`vyre.random`, against published known answers and a model in Python integers."""

import copy
import hashlib
import math
import pickle

import numpy as np
import pytest

import vyre
from vyre import Const, In, Out, f32, f64, i32, i64, u32, u64
from vyre.random import default_rng, philox4x32
from vyre_spec import ArgumentError

SEED = 0x0123456789ABCDEF
STREAM = 0xFEDCBA9876543210
KNOWN_ANSWERS = [  # the counter, key and output of Philox4x32-10, as published with Random123
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]


def compute_block(domain, index, seed=SEED, stream=STREAM):
    """Return the documented block `index` of `domain`, as an integer of 128 bits."""
    mask = 0xFFFFFFFF
    counter = stream << 64 | domain << 56 | index
    a, b, c, d = [counter >> shift & mask for shift in range(0, 128, 32)]
    for round_index in range(10):
        first, second = 0xD2511F53 * a, 0xCD9E8D57 * c
        a = (second >> 32 ^ b ^ seed + round_index * 0x9E3779B9) & mask
        c = (first >> 32 ^ d ^ (seed >> 32) + round_index * 0xBB67AE85) & mask
        b, d = second & mask, first & mask
    return a | b << 32 | c << 64 | d << 96


def compute_bits(domain, position, width):
    index, offset = divmod(position * width, 128)
    return (compute_block(domain, index) >> offset) % (1 << width)


def compute_integer(position, low, high):
    bits, domain = compute_bits(4, position, 64), 128
    while bits * (high - low) % 2**64 < 2**64 % (high - low):
        bits, domain = compute_block(domain, position) % 2**64, domain + 1
    return low + (bits * (high - low) >> 64)


def test_philox_gives_the_published_known_answers(backend):
    @vyre.kernel
    def encrypt(counters: In[vyre.Vector[4, u32]], keys: In[u32, 2], out: Out[u32, 2]):
        i = vyre.invocation_id()
        out[i] = philox4x32(counters[i], (keys[i, 0], keys[i, 1]))

    counters, keys, expected = map(np.uint32, zip(*KNOWN_ANSWERS, strict=True))
    encrypt[3](counters, keys, out := np.zeros_like(expected), backend=backend)
    assert out.tolist() == expected.tolist()
    assert compute_block(0, 0, 0, 0).to_bytes(16, "little") == expected[0].tobytes()


def test_uniform_floats_equal_the_model(default_device):
    rng = default_rng(SEED, stream=STREAM)
    singles, doubles = rng.random(f32, 11).numpy(), rng.random(5).numpy()
    assert (singles.dtype, doubles.dtype) == (np.float32, np.float64)
    assert singles.tolist() == [(compute_bits(0, n, 32) >> 8) / 2**24 for n in range(11)]
    assert doubles.tolist() == [(compute_bits(1, n, 64) >> 11) / 2**53 for n in range(5)]


def test_integers_equal_the_model(default_device):
    ranges = [(-5, 6), (7, 8), (-(2**63), 2**63), (-(2**63), 1), (-(2**62), 2**63 - 1)]
    for low, high in ranges:  # the fourth rejects half of its candidates
        actual = default_rng(SEED, STREAM).integers(low, high, 51).numpy()
        assert actual.tolist() == [compute_integer(n, low, high) for n in range(51)]


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(u32, 0, 2**32), (i32, -9, 9), (u64, 1, 2**64), (vyre.u8, 0, 256), (vyre.i16, -9, 9)],
)
def test_integers_of_other_types_equal_the_model(dtype, low, high):
    @vyre.kernel
    def draw(out: Out):
        out[0] = default_rng(SEED, STREAM).integers(low, high, dtype=dtype)

    actual = default_rng(SEED, STREAM).integers(low, high, 9, dtype).numpy()
    assert actual.tolist() == [compute_integer(n, low, high) for n in range(9)]
    draw[1](out := np.zeros(1, dtype.type.dtype))
    assert (out.dtype, out[0]) == (actual.dtype, actual[0])


def test_integers_have_no_bias():
    """Without rejection, half of the values below 3 * 2^62 would be multiples of 3."""
    values = default_rng(1).integers(3 << 62, size=30_000, dtype=u64).numpy()
    assert np.bincount((values % 3).astype(int)) == pytest.approx([10_000] * 3, abs=400)


@pytest.mark.parametrize("dtype", [f32, f64])
def test_normal_values_equal_the_box_muller_transform(dtype):
    actual = default_rng(SEED, STREAM).standard_normal(dtype, 40).numpy()
    expected = []
    for index in range(20):
        second, first = divmod(compute_block(2 + (dtype is f64), index), 2**64)
        radius = math.sqrt(-2 * math.log((first >> 1 | 1) / 2**63))
        angle = math.pi * (second - (second >> 63 << 64)) / 2**63
        expected += radius * math.cos(angle), radius * math.sin(angle)
    assert actual == pytest.approx(expected, abs=16 * float(np.finfo(actual.dtype).eps))


@pytest.mark.parametrize("dtype", [f32, f64])
def test_normal_values_have_the_normal_distribution(dtype):
    values = default_rng(2).standard_normal(1 << 18, dtype).numpy()
    for x in (-4, -3, -1, 0, 0.5, 2, 4):
        probability = math.erfc(-x / math.sqrt(2)) / 2
        deviation = math.sqrt(probability * (1 - probability) / len(values))
        assert abs(np.mean(values < x) - probability) < 4 * deviation
    assert abs(np.corrcoef(values[::2], values[1::2])[0, 1]) < 4 / math.sqrt(len(values) / 2)


@pytest.mark.sample(2)
def test_normal_values_have_one_hash_on_every_device(default_device):
    rng = default_rng(9)
    contents = b"".join(rng.standard_normal(4096, dtype).numpy().tobytes() for dtype in (f32, f64))
    assert hashlib.sha256(contents).hexdigest()[:16] == "e8ab4275a9582a4b"


DRAWS = [
    lambda rng, size: rng.random(size, f32),
    lambda rng, size: rng.integers(-(2**63), 1, size),
    lambda rng, size: rng.random(size),
    lambda rng, size: rng.standard_normal(size, f32),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_values_do_not_depend_on_chunking(draw, limit_bindings):
    expected = draw(default_rng(3), 3000).numpy()
    rng = default_rng(3)
    limit_bindings(4096)
    chunks = [np.ravel(draw(rng, size)) for size in (1, None, 0, 3, (2, 3), 2989)]
    assert np.concatenate(chunks).tobytes() == expected.tobytes()


def walk(rng, step_count):
    total = f64(0)
    for _ in range(step_count):
        if rng.random(f32) < 0.5:
            total += rng.integers(-3, step_count)
        else:
            total += rng.standard_normal(f32)
    return total + rng.random()


def test_kernel_draws_what_the_host_draws(backend):
    walk_in_kernel = vyre.function(walk)

    @vyre.kernel
    def run(seed: int, out: Out[f64]):
        i = vyre.invocation_id()
        rng = default_rng(seed, stream=i)
        out[i] = walk_in_kernel(rng, i)

    run[12](2**64 - 1, out := np.zeros(12), backend=backend)
    assert out.tolist() == [walk(default_rng(2**64 - 1, i), i) for i in range(12)]


def test_noisy_springs_scatter_exact_sums_of_vectors(backend):
    def compute_force(position, edges, e):
        i, j = edges[e]
        d = vyre.vec3(position[j]) - position[i]
        noise = default_rng(6, stream=e).standard_normal(f32)
        return d * (vyre.length(d) - 1.0 + 0.01 * noise)

    compute_in_kernel = vyre.function(compute_force)

    @vyre.kernel
    def apply_springs(position: In[vyre.vec3], edges: In[i32, 2], force: vyre.InOut[vyre.vec3]):
        e = vyre.invocation_id()
        f = compute_in_kernel(position, edges, e)
        vyre.atomic_add(force, edges[e, 0], f)
        vyre.atomic_add(force, edges[e, 1], -f)

    position = default_rng(7).random((4, 3), f32).numpy()
    edges = default_rng(8).integers(4, size=(20, 2), dtype=i32).numpy()
    expected = np.zeros((4, 3))  # f64 holds these few sums of f32 exactly
    for e, (i, j) in enumerate(edges):
        expected[i] += compute_force(position, edges, e)
        expected[j] -= compute_force(position, edges, e)
    apply_springs[len(edges)](position, edges, force := np.zeros_like(position), backend=backend)
    assert force.tolist() == expected.astype(np.float32).tolist()


def test_generator_created_in_a_loop_starts_again():
    @vyre.kernel
    def draw(out: Out[f32, 2]):
        for k in range(len(out)):
            rng = default_rng(5, k // 2)
            out[k] = [rng.random(f32) for _ in range(5)]

    draw[1](out := np.zeros((3, 5), np.float32))
    assert out.tolist() == [default_rng(5, k).random(5, f32).numpy().tolist() for k in (0, 0, 1)]


def test_out_is_filled_and_copies_continue_independently():
    rng = default_rng(4)
    out = vyre.zeros((2, 3), dtype=f32)
    assert rng.random(out=out) is out
    copies = copy.copy(rng), pickle.loads(pickle.dumps(rng)), rng
    expected = default_rng(4).random(7, "float32").numpy()
    assert out.numpy().ravel().tolist() == expected[:6].tolist()
    assert [item.random(f32) for item in copies] == [expected[6]] * 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: default_rng(-1), "seed is -1"),
        (lambda: default_rng(None), "seed is NoneType"),
        (lambda: default_rng(0, 2**64), "stream is 18446744073709551616"),
        (lambda: default_rng(0).random(i32), "dtype is i32"),
        (lambda: default_rng(0).random(-1), "size is -1"),
        (lambda: default_rng(0).random(out=np.zeros(1)), "not an array on a device"),
        (lambda: default_rng(0).random(3, out=vyre.zeros(2)), "does not match"),
        (lambda: default_rng(0).integers(3, 3), "needs low < high"),
        (lambda: default_rng(0).integers(2**31 + 1, dtype=i32), "high is 2147483649"),
        (lambda: default_rng(0).integers(5, dtype=f32), "dtype is f32"),
    ],
)
def test_invalid_arguments_raise_on_the_host(call, message):
    with pytest.raises(ArgumentError, match=message):
        call()


HOST_GENERATOR = default_rng(0)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda k: default_rng(k).integers(9), vyre.TrapError, "-1 does not fit u64"),
        (lambda k: default_rng(0).integers(k), vyre.TrapError, "needs low < high"),
        (lambda k: default_rng(0).integers(k, 1, dtype=u32), vyre.TrapError, "does not fit u32"),
        (lambda k: default_rng(0).integers(2, 2), vyre.KernelError, "needs low < high"),
        (lambda k: default_rng(0).integers(0.5), vyre.KernelError, "expected an integer"),
        (lambda k: default_rng(0).random(3), vyre.KernelError, "dtype is int"),
        (lambda k: default_rng(0).normal(), vyre.KernelError, "normal"),
        (lambda k: HOST_GENERATOR.integers(9), vyre.KernelError, "created outside a kernel"),
    ],
)
def test_invalid_arguments_raise_in_a_kernel(draw, error, message):
    @vyre.kernel
    def run(k: int, draw: Const, out: Out[i64]):
        out[0] = draw(k)

    with pytest.raises(error, match=message):
        run[1](-1, draw, np.zeros(1, np.int64))

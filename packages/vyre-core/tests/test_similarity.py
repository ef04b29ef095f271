"""Tests of the `similarity` ops."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vyre
from vyre.backends.registry import get_context
from vyre.ops import similarity
from vyre.runtime.builtin_kernels import build_zero_program
from vyre_conform.oracles import disagreement
from vyre_conform.suites.ops import get_oracle
from vyre_spec import ArgumentError, LimitError, TrapError

METRICS = ["hamming", "levenshtein", "damerau_levenshtein", "jaro", "jaro_winkler"]
parametrize_metrics = pytest.mark.parametrize("name", METRICS)


def generate_text(length, alphabet_size=4, seed=0):
    rng = np.random.default_rng([seed, length])
    return rng.permutation(256).astype(np.uint8)[rng.integers(alphabet_size, size=length)].tobytes()


def mutate_text(text, length=None):
    """Return `text` with transpositions, some across a gap, truncated or repeated to `length`."""
    rng = np.random.default_rng(len(text))
    data = bytearray(text)
    for start in rng.integers(len(text) + 1, size=len(text) // 8):
        stop = start + rng.integers(2, 6)
        old = data[start:stop]
        data[start:stop] = old[-1:] + old[:1] if start % 2 else old[1:2] + old[2:] * 2 + old[:1]
    return bytes(data) if length is None else np.resize(np.uint8(data), length).tobytes()


TEXTS = st.binary(max_size=12) | st.builds(
    generate_text, st.integers(0, 300), st.sampled_from([1, 2, 4, 20, 256]), st.integers(0, 99)
)
PAIRS = st.tuples(TEXTS, TEXTS) | TEXTS.map(lambda text: (text, mutate_text(text)))


def unzip_pairs(pairs):
    return [a for a, _ in pairs], [b for _, b in pairs]


def to_ragged(items, transfer=np.asarray):
    offsets = np.cumsum([0, *map(len, items)]).astype(np.uint32)
    return vyre.Ragged(transfer(np.frombuffer(b"".join(items), np.uint8)), transfer(offsets))


def move_to_device(value):
    if isinstance(value, list):
        return to_ragged(value, vyre.to_device)
    return vyre.to_device(value) if isinstance(value, bytes) else value


def check_against_oracle(name, *arguments, convert=lambda value: value, **options):
    actual = getattr(similarity, name)(*map(convert, arguments), **options)
    assert disagreement(actual, get_oracle(f"similarity.{name}").expected(*arguments)) is None
    return actual


def test_textbook_values():
    assert similarity.hamming(b"karolin", b"kathrin!") == 4
    assert similarity.levenshtein(b"kitten", b"sitting") == 3
    assert similarity.damerau_levenshtein(b"ca", b"abc") == 2
    assert similarity.jaro(b"martha", b"marhta") == pytest.approx(17 / 18)
    assert similarity.jaro_winkler(b"martha", b"marhta") == pytest.approx(17.3 / 18)
    assert similarity.jaro([b"", b""], [b"", b"a"]).tolist() == [1, 0]
    assert similarity.jaro(b"abc", b"abd") == 7 / 9  # correctly rounded
    assert list(map(bytes, similarity.ngrams(b"banana", 4))) == [b"bana", b"anan", b"nana"]
    grams, counts = similarity.ngram_histogram(b"banana", 2)
    assert (grams.tobytes(), counts.tolist()) == (b"anbana", [2, 1, 2])
    assert similarity.simhash64([b"", b"\0"]).tolist() == [0, 0xE220A8397B1DCDAF]


@parametrize_metrics
@settings(max_examples=40)
@given(PAIRS)
def test_one_pair(name, pair):
    assert isinstance(check_against_oracle(name, *pair), np.generic)


@parametrize_metrics
@settings(max_examples=25)
@given(st.lists(PAIRS, max_size=20), TEXTS)
def test_batches(name, pairs, single):
    a, b = unzip_pairs(pairs)
    check_against_oracle(name, a, b)
    check_against_oracle(name, a, b, convert=to_ragged)
    check_against_oracle(name, a, single)
    check_against_oracle(name, single, b)


@parametrize_metrics
@settings(max_examples=5)
@given(st.lists(PAIRS, min_size=1, max_size=5))
def test_device_arguments_give_device_results(name, pairs):
    for arguments in (unzip_pairs(pairs), pairs[0], (pairs[0][0], unzip_pairs(pairs)[1])):
        assert isinstance(
            check_against_oracle(name, *arguments, convert=move_to_device), vyre.DeviceArray
        )


@parametrize_metrics
def test_all_tiny_pairs_alone_and_across_a_tile_corner(name):
    tiny = [bytes(letters) for length in range(5) for letters in product(b"abc", repeat=length)]
    pairs = list(product(tiny, tiny))
    check_against_oracle(name, *unzip_pairs(pairs))
    padding = bytes(range(128, 192))
    for prefix_length in (61, 62, 63):
        padded = [
            [padding[:prefix_length] + text + b"xyzw" for text in side]
            for side in unzip_pairs(pairs)
        ]
        check_against_oracle(name, *padded)


@parametrize_metrics
def test_lengths_at_word_workgroup_and_bucket_boundaries(name):
    lengths = [edge + step for edge in (1, 32, 64, 96, 512, 1024, 2048) for step in (-1, 0, 1)]
    pairs = [
        (generate_text(m), mutate_text(generate_text(m), n)) for m, n in product(lengths, lengths)
    ]
    check_against_oracle(name, *unzip_pairs(pairs))
    for length in (2047, 2048, 2049, 4096, 4097):
        check_against_oracle(
            name, generate_text(length, 20), mutate_text(generate_text(length, 20), length)
        )


def test_transposition_across_a_gap_of_many_tiles():
    start = b"s" * 2040
    gap = b"-" * 100
    end = b"e" * 200
    near = start + b"ab" + end
    far = start + b"b" + gap + b"a" + end
    assert check_against_oracle("damerau_levenshtein", [near, far], [far, near]).tolist() == [
        101,
        101,
    ]
    # Here the gap is in the rows, which belong to the shorter string.
    assert (
        check_against_oracle(
            "damerau_levenshtein", far + b"." * 500, near + b"." * 500 + b"+" * 101
        )
        == 202
    )


@parametrize_metrics
def test_long_pairs_among_short_ones(name):
    long = generate_text(20_000, 20)
    short = [generate_text(k % 60, seed=k) for k in range(300)]
    pairs = [
        (long, mutate_text(long)),
        *[(x, mutate_text(x)) for x in short],
        (b"needle", long * 4),
    ]
    check_against_oracle(name, *unzip_pairs([*pairs, (long, b"")]))


@parametrize_metrics
def test_workgroups_of_one_pair_do_not_race(name):
    texts = [generate_text(length) for length in (70, 0, 9, 300)] + [generate_text(280, 20)] * 7
    check_against_oracle(name, texts, list(map(mutate_text, texts)), backend="reference")


@settings(max_examples=20)
@given(st.lists(PAIRS, max_size=20), st.floats(0, 1))
def test_any_prefix_weight(pairs, weight):
    check_against_oracle("jaro_winkler", *unzip_pairs(pairs), weight)


@settings(max_examples=40)
@given(TEXTS, st.integers(1, 8))
def test_ngrams_and_ngram_histogram(text, n):
    check_against_oracle("ngrams", text, n * n)
    check_against_oracle("ngram_histogram", text, n)
    assert isinstance(
        check_against_oracle("ngrams", text, n, convert=move_to_device), vyre.DeviceArray
    )
    assert isinstance(
        check_against_oracle("ngram_histogram", text, n, convert=move_to_device).grams,
        vyre.DeviceArray,
    )


@settings(max_examples=40)
@given(st.lists(TEXTS, max_size=10), st.integers(1, 8))
def test_simhash(texts, n):
    check_against_oracle("simhash64", texts, n)
    assert isinstance(check_against_oracle("simhash64", b"".join(texts), n), np.uint64)
    assert isinstance(
        check_against_oracle("simhash64", texts, n, convert=move_to_device), vyre.DeviceArray
    )


@pytest.mark.parametrize("n", [1, 4, 8])
def test_simhash_at_counter_overflow_boundaries(n):
    lengths = [*range(10), *range(253, 265), 509, 510, 511, 70_000]
    check_against_oracle(
        "simhash64",
        [generate_text(k, alphabet_size) for k in lengths for alphabet_size in (1, 20)],
        n,
    )


def test_similar_strings_have_close_simhashes():
    text = generate_text(2000, 20)
    first, near, far = similarity.simhash64([text, text[:-20], generate_text(2000, 20, 1)]).tolist()
    assert (first ^ near).bit_count() < 8 < 20 < (first ^ far).bit_count()


@parametrize_metrics
def test_batches_larger_than_a_binding(name, limit_bindings):
    limit_bindings(1 << 14)
    texts = [generate_text(k % 150, seed=k) for k in range(400)] + [b"", b"a"] * 2500
    texts[200] = generate_text(9000)  # exceeds the capacity of a group
    check_against_oracle(name, texts, list(map(mutate_text, texts)))
    check_against_oracle(name, texts[150:260], texts[200], convert=move_to_device)


def test_single_string_larger_than_a_binding(limit_bindings):
    limit_bindings(1 << 17)
    text = generate_text(140_000, 20)
    other = text[:5] + mutate_text(text[5:], 280_000)
    check_against_oracle("hamming", [b"ab", text, b"", other], [b"b", other, b"c", text[::-1]])
    check_against_oracle("hamming", [b"ab", text, b"c"], other)
    check_against_oracle("simhash64", [b"ab", text, b"", b"cdefg", other])
    check_against_oracle("ngrams", text, 2)
    for name in METRICS[1:]:
        with pytest.raises(LimitError, match="cannot be split"):
            getattr(similarity, name)(text, other)
    limit_bindings(1 << 18)  # the radix sort's minimum chunk of u64
    for n in (4, 7):
        check_against_oracle("ngram_histogram", text, n)


@parametrize_metrics
def test_new_lengths_do_not_recompile(name):
    check_against_oracle(name, generate_text(100), generate_text(90))
    device = get_context()  # compiles its zeroing kernel on first use
    device.kernels.get_kernel(build_zero_program(), None, (1, 1, 1))
    compiled = set(device.kernels.entries)
    check_against_oracle(
        name, [b"a", generate_text(3000)], [generate_text(65), generate_text(2500)]
    )
    assert set(device.kernels.entries) <= compiled


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("levenshtein", ("text", b"text"), "encode"),
        ("levenshtein", ([b"a", "b"], b"c"), r"a\[1\]"),
        ("hamming", ([b"a"], [b"a", b"b"]), "a has 1 items, and b has 2"),
        ("jaro", (b"a", np.int32([1])), "uint8"),
        ("jaro_winkler", (b"a", b"b", 1.5), "prefix_weight"),
        ("jaro_winkler", (b"a", b"b", float("nan")), "prefix_weight"),
        ("jaro_winkler", (b"a", b"b", "0.1"), "prefix_weight"),
        ("jaro_winkler", (b"a", b"b", 10**400), "prefix_weight"),
        ("ngrams", (b"abc", 0), "n is 0"),
        ("ngrams", (bytes(200_000), 100_000), "size of the result"),
        ("ngram_histogram", (b"abc", 9), "from 1 to 8"),
        ("simhash64", (b"abc", 2.5), "from 1 to 8"),
    ],
)
def test_invalid_arguments_are_rejected(name, arguments, message):
    with pytest.raises(ArgumentError, match=message):
        getattr(similarity, name)(*arguments)


@pytest.mark.parametrize("name", [*METRICS, "simhash64"])
@pytest.mark.parametrize("offsets", [[1, 2, 4], [0, 3, 2, 4], [0, -1, 4], [0, 2, 3], [0, 9]])
def test_invalid_offsets_trap(name, offsets):
    others = () if name == "simhash64" else (b"abc",)
    with pytest.raises(TrapError, match="offset"):
        getattr(similarity, name)(vyre.Ragged(b"abcd", offsets), *others)


@pytest.mark.parametrize("position", [4095, 4096, 4097])
def test_invalid_offset_at_a_chunk_boundary_traps(position, limit_bindings):
    limit_bindings(1 << 14)
    offsets = np.arange(5001)
    offsets[position] = 0
    with pytest.raises(TrapError, match="decreases") as raised:
        similarity.hamming(vyre.Ragged(bytes(5000), offsets), b"a")
    assert raised.value.value == position

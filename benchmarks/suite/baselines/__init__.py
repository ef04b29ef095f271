"""Other libraries' implementations of each op. Each is timed only if it is installed."""

import base64
import binascii
import hashlib
import re
import zlib
from collections import defaultdict
from functools import partial
from importlib import import_module

from suite.baselines.libraries import CUPY, JAX, NUMBA, NUMPY, TORCH
from suite.internals import DETECTOR_REGEXES
from vyre_conform.oracles.graphs import to_sparse_matrix

ARRAY_BASELINES = defaultdict(list)
"""By op id or benchmark name: (library, function of its module and the op's arguments) pairs."""
BYTE_BASELINES = {}
"""By op id: a library's name, and a function that binds the oracle's arguments to a call of it."""


def _register_array_baselines(op_id, *functions, libraries=(NUMPY, TORCH, CUPY)):
    ARRAY_BASELINES[op_id] += [
        (library, function) for library in libraries for function in functions
    ]


def apply_4_operators(a, b):
    return ((a + b) * 3) ^ (a >> 2)


def apply_8_operators(a, b):
    return (((((((a + b) * 3) ^ a) >> 2) - b) & 0xFFFFF) | a) + 7


def _copy_and_splice(xp, a, new, start, count):
    result = xp.asarray(a, copy=True)
    result[start : start + count] = new
    return result


def _forward_to(name):
    """Return a baseline that calls the library's function `name` with the op's arguments."""
    return lambda xp, *operands: getattr(xp, name)(*operands)


for _family, _names in {
    "bitwise": "and:bitwise_and or:bitwise_or xor:bitwise_xor not:bitwise_not "
    "shl:bitwise_left_shift shr:bitwise_right_shift",
    "math": "add sub:subtract mul:multiply div:divide mod:fmod abs negate:negative sign "
    "min:minimum max:maximum clamp:clip div_floor:floor_divide gcd lcm",
    "compare": "eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal "
    "logical_not select:where",
    "float": "sqrt floor ceil round trunc sin cos exp log is_nan:isnan is_inf:isinf "
    "is_finite:isfinite",
}.items():
    for _op_name, _, _library_name in (pair.partition(":") for pair in _names.split()):
        _register_array_baselines(
            f"primitive.{_family}.{_op_name}",
            _forward_to(_library_name or _op_name),
            libraries=(NUMPY, TORCH),
        )
_register_array_baselines("primitive.compare.eq", _forward_to("eq"), libraries=[TORCH])
_register_array_baselines(
    "primitive.math.div", lambda t, a, b: t.div(a, b, rounding_mode="trunc"), libraries=[TORCH]
)

for _name in ("min", "max", "argmin", "argmax", "count_nonzero", "all", "any"):
    _register_array_baselines(
        f"reduce.{_name}", partial(lambda name, xp, a, _: getattr(xp, name)(a), _name)
    )
_register_array_baselines("reduce.sum", lambda xp, a, _: a.sum())
_register_array_baselines("scan.prefix_sum", lambda xp, a, *_: a.cumsum(0, dtype=a.dtype))
_register_array_baselines("sort.sort", _forward_to("sort"), libraries=(NUMPY, CUPY))
_register_array_baselines("sort.argsort", _forward_to("argsort"), libraries=[CUPY])
_register_array_baselines(
    "sort.sort_by_key", lambda _, k, v: (k[order := k.argsort()], v[order]), libraries=[CUPY]
)
_register_array_baselines("data_movement.broadcast", lambda xp, a, shape: xp.tile(a, (shape[0], 1)))
_register_array_baselines("data_movement.gather", lambda _, a, indices: a[indices])
_register_array_baselines("data_movement.compact", lambda _, a, mask: a[mask])
_register_array_baselines(
    "data_movement.partition", lambda xp, a, m: (xp.concatenate([a[m], a[~m]]), m.sum())
)
_register_array_baselines(
    "data_movement.transpose", lambda _, a: a.T.copy(), lambda _, a: a.T.contiguous()
)
_register_array_baselines("buffer.byte_count", lambda xp, a, byte: xp.count_nonzero(a == byte))
_register_array_baselines("stats.byte_histogram", lambda xp, a: xp.bincount(a, minlength=256))
_register_array_baselines(
    "stats.histogram", lambda xp, a, bins, ends: xp.histogram(a, bins, ends)[0]
)
_register_array_baselines("stats.mean", lambda xp, a: a.mean(dtype=xp.float64))
for _id, _name in {"stats.variance": "var", "stats.std_dev": "std"}.items():
    _register_array_baselines(
        _id, partial(lambda name, xp, a, _: getattr(xp, name)(a, dtype=xp.float64), _name)
    )
    _register_array_baselines(
        _id, partial(lambda name, _, a, n: getattr(a.double(), name)(correction=n), _name)
    )
_register_array_baselines("reduce.sum", lambda xp, a, starts: xp.add.reduceat(a, starts[:-1]))
_register_array_baselines(
    "buffer.memchr", lambda _, a, byte: (a == byte).argmax(), libraries=[CUPY]
)
_register_array_baselines("buffer.memset", _copy_and_splice)
_register_array_baselines(
    "buffer.memcpy",
    lambda xp, a, b, offset, start, n: _copy_and_splice(xp, a, b[start:][:n], offset, n),
)
_register_array_baselines(
    "primitive.bitwise.popcount", _forward_to("bitwise_count"), libraries=[NUMPY]
)
_register_array_baselines(
    "primitive.bitwise.byte_swap", lambda _, a: a.byteswap(), libraries=[NUMPY]
)
_register_array_baselines(
    "primitive.float.fma", lambda torch, a, b, c: torch.addcmul(c, a, b), libraries=[TORCH]
)
_register_array_baselines(
    "primitive.float.lerp", lambda _, a, b, t: a + (b - a) * t, libraries=(NUMPY, TORCH)
)
_register_array_baselines("interface.run", _forward_to("bitwise_xor"), libraries=(NUMPY, TORCH))
_register_array_baselines("interface.kernel", _forward_to("add"), libraries=(NUMPY, TORCH))
_register_array_baselines(
    "interface.elementwise", lambda _, a, b: apply_4_operators(a, b), libraries=(NUMPY, TORCH)
)
_register_array_baselines(
    "interface.elementwise, 8 operators",
    lambda _, a, b: apply_8_operators(a, b),
    libraries=(NUMPY, TORCH),
)
_register_array_baselines(
    "string.prefix_brace", _forward_to("prefix_brace"), libraries=(JAX, NUMBA)
)
_register_array_baselines(
    "data_movement.compact, i32 by a mask of bytes", lambda xp, a, mask: a[mask.view(xp.bool)]
)


def _bind_map(function, data, *_):
    """Return a call that applies `function` to each item of the batch or message `data`."""
    items = data if isinstance(data, list) else [bytes(data)]
    return lambda: list(map(function, items))


def _bind_library_function(module, name, data, *_):
    return _bind_map(getattr(import_module(module), name), data)


def _bind_hyperscan(patterns, data, *, literal=False):
    """Return a function that scans `data` for `patterns`, which are fixed strings if `literal`.

    It uses Hyperscan's fastest mode, with no callback and no start offsets.
    """
    database = import_module("hyperscan").Database()
    text = bytes(data)
    database.compile(patterns, list(range(len(patterns))), literal=literal)
    return partial(database.scan, text, None)


def _bind_rapidfuzz(metric, scorer_name, a, b):
    scorer = getattr(import_module(f"rapidfuzz.distance.{metric}"), scorer_name)
    return partial(import_module("rapidfuzz.process").cpdist, a, b, scorer=scorer)


def _bind_zstandard(data):
    return _bind_map(import_module("zstandard").ZstdDecompressor().decompress, data)


def _bind_blake3(data):
    new = import_module("blake3").blake3
    threads = 1 if isinstance(data, list) or len(data) < 1 << 20 else new.AUTO
    return _bind_map(lambda message: new(message, max_threads=threads).digest(), data)


def _bind_scipy_bfs(offsets, targets, sources):
    search = import_module("scipy.sparse.csgraph").breadth_first_order
    return partial(search, to_sparse_matrix(offsets, targets), sources[0])


for _name in hashlib.algorithms_guaranteed:
    _digest = partial(lambda new, message: new(message).digest(), getattr(hashlib, _name))
    BYTE_BASELINES[f"hash.{_name}"] = "hashlib", partial(_bind_map, _digest)
for _id, _function in {
    "hash.crc32": zlib.crc32,
    "hash.adler32": zlib.adler32,
    "encode.base64": base64.b64encode,
    "encode.base64url": base64.urlsafe_b64encode,
    "encode.hex": binascii.hexlify,
    "decode.base64": binascii.a2b_base64,
    "decode.base64url": base64.urlsafe_b64decode,
    "decode.hex": binascii.unhexlify,
    "decode.unicode_escape": lambda text: text.decode("unicode_escape").encode(),
    "decode.utf8_validate": bytes.decode,
}.items():
    BYTE_BASELINES[_id] = "Python", partial(_bind_map, _function)
for _id, _module, _name in (
    ("hash.crc32c", "google_crc32c", "value"),
    ("hash.murmur3_32", "mmh3", "hash"),
    ("hash.xxhash32", "xxhash", "xxh32_intdigest"),
    ("hash.xxhash64", "xxhash", "xxh64_intdigest"),
    ("hash.xxhash3_64", "xxhash", "xxh3_64_intdigest"),
):
    BYTE_BASELINES[_id] = _module, partial(_bind_library_function, _module, _name)
for _name, _regex in DETECTOR_REGEXES.items():
    BYTE_BASELINES[f"detect.{_name}"] = "hyperscan", partial(_bind_hyperscan, [_regex.encode()])
BYTE_BASELINES["match.regex"] = "hyperscan", lambda data, patterns: _bind_hyperscan(patterns, data)
BYTE_BASELINES["match.literals"] = (
    "hyperscan",
    lambda data, patterns: _bind_hyperscan(patterns, data, literal=True),
)
for _name in ("find", "contains", "find_all"):
    BYTE_BASELINES[f"match.{_name}"] = (
        "hyperscan",
        lambda data, x: _bind_hyperscan([re.escape(x)], data),
    )
for _name, _metric, _scorer_name in (
    ("hamming", "Hamming", "distance"),
    ("levenshtein", "Levenshtein", "distance"),
    ("damerau_levenshtein", "DamerauLevenshtein", "distance"),
    ("jaro", "Jaro", "similarity"),
    ("jaro_winkler", "JaroWinkler", "similarity"),
):
    BYTE_BASELINES[f"similarity.{_name}"] = (
        "rapidfuzz",
        partial(_bind_rapidfuzz, _metric, _scorer_name),
    )
for _name, _bits in {"deflate": -15, "zlib": 15, "gzip": 31}.items():
    _inflate = partial(zlib.decompress, wbits=_bits, bufsize=1 << 16)
    BYTE_BASELINES[f"compression.{_name}_decompress"] = "zlib", partial(_bind_map, _inflate)
BYTE_BASELINES["compression.lz4_decompress"] = (
    "lz4",
    partial(_bind_library_function, "lz4.frame", "decompress"),
)
BYTE_BASELINES["compression.zstd_decompress"] = "zstandard", _bind_zstandard
BYTE_BASELINES["hash.blake3"] = "blake3", _bind_blake3
BYTE_BASELINES["buffer.memchr"] = "Python", lambda data, byte: partial(bytes(data).find, byte)
BYTE_BASELINES["buffer.memcmp"] = "Python", lambda a, b: partial(bytes(a).__lt__, bytes(b))
BYTE_BASELINES["graph.bfs"] = "scipy", _bind_scipy_bfs

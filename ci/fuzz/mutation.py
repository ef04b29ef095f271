"""Generates input from grammars, and mutates it."""

import copy
import json
import re

UNUSUAL_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 4, 8, 33, 255, 1024, 65536, 0.5, -0.0, 1e308),
    *(2**31, 2**32 - 1, 2**32, 2**53 + 1, 2**64, 10**400),
    *("", "0x", "0xff", "0x" + "f" * 17, "f", "\0", "\ud800", "é", "_0", "*/ <b>", "x" * 5000),
    *("u32", "bool", "bytes", "f16", "f64", "i64", "vec4u32", "uniform", "workgroup", "private"),
    *([], {}, [[]], [[], [1]], [[1], 2], {"kind": []}, {"kind": {}}, {"\ud800": 1}),
    *([0] * 5000, [{"kind": "barrier"}] * 3000, dict.fromkeys(map(str, range(5000)))),
    {"kind": "tensor", "element": "bytes", "rank": 8},
    {"kind": "array", "element_size": 2**32 - 4},
]
UNUSUAL_BYTES = [
    b"\0",
    b"\xff",
    b"\xef\xbb\xbf",
    b"\r",
    b"\n",
    b'"',
    b"\\",
    b"[" * 999,
    b"9" * 4400,
]


def expand_grammar(rng, grammar, symbol, depth):
    """Return a random expansion of `symbol` in `grammar`, expanding each `$name` recursively.

    At `depth` zero, productions that contain `symbol` are avoided. `rng` chooses the productions.
    """
    choices = grammar[symbol]
    if depth <= 0:
        choices = [choice for choice in choices if f"${symbol}" not in choice] or choices
    return re.sub(
        r"\$([a-z]+)", lambda x: expand_grammar(rng, grammar, x[1], depth - 1), rng.choice(choices)
    )


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start, other = (rng.randint(0, len(data)) for _ in range(2))
        stop = start + rng.choice([0, 1, 1, 8, len(data)])
        replacements = b"", rng.randbytes(1), rng.choice(UNUSUAL_BYTES), data[other : other + 20]
        data[start:stop] = rng.choice(replacements)
    return bytes(data)


def mutate_json(rng, text):
    """Return a mutation of `text`, chosen by `rng`, that is still JSON.

    Most mutations replace a value by another with the same key, so they pass schema validation.
    """
    root = [json.loads(text)]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        slots = list(_iter_slots(root))
        container, key = rng.choice(slots)
        similar_values = [o[k] for o, k in slots if k == key or type(k) is type(key) is int]
        match rng.randrange(8):
            case 0 if container is not root:
                del container[key]
            case 1 | 2:
                container[key] = copy.deepcopy(rng.choice(UNUSUAL_VALUES))
            case 3:
                container[key] = _wrap_in_nodes(rng, container[key])
            case _:
                container[key] = json.loads(json.dumps(rng.choice(similar_values)))
    return json.dumps(root[0]).encode()


def _iter_slots(root):
    """Yield (container, key) for the values under `root`, up to 40 in each list."""
    pending = [root]
    for container in pending:
        for key in container if isinstance(container, dict) else range(min(len(container), 40)):
            yield container, key
            if isinstance(container[key], dict | list):
                pending.append(container[key])


def _wrap_in_nodes(rng, value):
    wrap = rng.choice(
        [
            lambda x: [x],
            lambda x: {"kind": "block", "body": [x]},
            lambda x: {"kind": "unary", "op": "bit_not", "operand": x},
        ]
    )
    for _ in range(rng.choice([1, 1, 33, 47, 65, 100])):
        value = wrap(value)
    return value

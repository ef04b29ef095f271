"""Fuzz targets for regexes and rule files."""

import json
import re
import tempfile
from pathlib import Path

from mutation import expand_grammar, mutate_bytes

from vyre.ops.automata.patterns import Regexes
from vyre.ops.rule import RuleSet

REGEX_GRAMMAR = {
    "regex": [
        *["$atom", "$atom$count", "$regex$regex", "$atom$regex"] * 3,
        *("$regex|$regex", "($regex)$count", "(?:$regex|)$count", "$open$regex)", "$flags$regex"),
    ],
    "atom": [
        *"aabbc01 .^$é\U0010ffff\ud800\udcff\n",
        *r"\w \W \d \s \b \B \A \Z \xe9 \1 \N{DASH} \u0100 \777 () [$member] [^$member]".split(),  # noqa: SIM905
    ],
    "member": [*"aé]^-[\U0010ff80", "a-z", "a-é", r"\w", r"\s\S", r"\x00-\xff", "$member$member"],
    "count": [*"*+?*+?", "*?", "+?", "??", "*+", "{$number}", "{$number,}", "{$number,$number}?"],
    "number": [*"00112233", "", "7", "13", "40", "300", "2047", "4294967294", "9" * 30],
    "open": ["(", "(?i:", "(?-i:", "(?s:", "(?a:", "(?L:", "(?=", "(?<!", "(?>", "(?P<n>", "(?(1)"],
    "flags": ["(?i)", "(?m)", "(?s)", "(?x)", "(?u)", "(?t)", "(?#"],
}
FLAGS = [0, 0, 0, re.I, re.M, re.S | re.X, re.A, re.U, re.L, 1, 1 << 20, 1 << 31]
FORMULA_GRAMMAR = {
    "formula": [
        *["$test", "$formula and $formula", "$formula or $formula", "not ($formula)"] * 3,
        *(
            "$unusual",
            "$test and $unusual",
            "(" * 150 + "$test" + ")" * 150,
            "not " * 900 + "$test",
        ),
    ],
    "test": ["true", "False", "pattern_exists($name)", "$number < $number", "1 <= $number != 3"],
    "number": [*["file_size", "pattern_count($name)", "0", "4096"] * 4, str(2**64 - 1), "$unusual"],
    "name": [*["a", "b", "'a'", "'c d'", "url"] * 4, "high_entropy_window", "unknown", "$unusual"],
    "unusual": [
        *("-1", "1.5", "1j", str(2**64), "0x" + "f" * 4000, "9" * 5000, "b''", "'\\ud800'", "\0"),
        *("", "#", ")+(", "[a]", "*a", "a.b", "(yield)", "f'{a!r:{b}}'", "lambda: a", "a in b"),
        *("a" + ".a" * 3000, "1" + "+1" * 3000, "-" * 3000 + "1", "pattern_count(x=a)"),
    ],
}
UNUSUAL_LINES = [
    *("[rules]", "[[literals]]", "[rule]", "[rules.x]", "x = 1", "x = []", 'x = ""', "x.y = 'a'"),
    *('a = "b"', '"" = "true"', "x = 2020-13-45", "x = " + "9" * 5000, "x = " + "[" * 2000),
]


def generate_regexes(rng):
    sources = [
        expand_grammar(rng, REGEX_GRAMMAR, "regex", rng.randint(1, 6))
        for _ in range(rng.choice([1, 1, 3]))
    ]
    if not rng.randrange(5):
        sources[0] = mutate_bytes(rng, sources[0].encode(errors="surrogatepass"))
    return sources, rng.choice(FLAGS), not rng.randrange(4)


def compile_regexes(fuzz_input):
    sources, flags, by_line = fuzz_input
    Regexes(sources, flags, by_line=by_line)


def generate_rule_file(rng):
    regex = rng.choice([r"\d+", r"\d+", expand_grammar(rng, REGEX_GRAMMAR, "regex", 1)])
    lines = ["[literals]", "a = 'x'", "'c d' = 'é'", "[regexes]", f"b = {json.dumps(regex)}"]
    lines.append("[rules]")
    for number in range(rng.randint(1, 3)):
        lines.append(
            f"r{number} = {json.dumps(expand_grammar(rng, FORMULA_GRAMMAR, 'formula', 2))}"
        )
    if not rng.randrange(5):
        lines.insert(rng.randint(0, len(lines)), rng.choice(UNUSUAL_LINES))
    data = "\n".join(lines).encode()
    return data if rng.randrange(5) else mutate_bytes(rng, data)


def compile_rules(data):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "rules.toml")).write_bytes(data)
        RuleSet.load(path)

"""Generated kernels give what CPython gives on NumPy scalars, and raise only where it must.

`--hypothesis-profile exhaustive` compares over 50,000 of them.
"""

import ast
import linecache
import math
import operator
from collections import Counter
from functools import reduce
from itertools import count
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import vyre

SHARD_COUNT = 16
DTYPES = {
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
    "f32": np.float32,
    "f64": np.float64,
}
TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}
UNSIGNED_TYPES = ("u8", "u16", "u32", "u64")
INTEGER_TYPES = ("int", "i8", "i16", "i32", "i64", *UNSIGNED_TYPES)
FLOAT_TYPES = ("float", "f32", "f64")
ALL_TYPES = (*INTEGER_TYPES, *FLOAT_TYPES)
RESULT_TYPES = {"int": "i64", "float": "f64"}
SMALL_INTEGERS = (1, 2, 3, 4, 5, 7, 16, 100)
LARGE_INTEGERS = (
    65_537,
    2**24 + 1,
    2**31 - 1,
    2**31,
    2**32 - 1,
    2**32,
    2**53 + 1,
    2**62,
    2**63 - 1,
)
FLOATS = (0.1, 0.5, 1.5, -0.3, 3.0, 1e-3, 16777217.0, -2.5)
EXTREME_FLOATS = (0.0, -0.0, 1e-40, 1e30, -1e300, 2.0**63, math.inf, math.nan)
INTEGER_TABLE = (3, -1, 4, 1, -5, 9, 2, 6, 5, 2**31)
FLOAT_TABLE = tuple(0.1 * k - 0.3 for k in range(10))
VARIABLE_COUNT = 4


class Pair(NamedTuple):
    x: object
    y: object

    def __add__(self, other):
        return Pair(self.x + other.x, self.y - other.y)

    def __mod__(self, modulus):
        return Pair(self.x % modulus, self.y // modulus)

    @property
    def first(self):
        return self.x


def promote_type_names(left, right):
    """Return the name of the type of a sum of a `left` and a `right`."""
    samples = [{"int": 1, "float": 1.0}.get(name) or DTYPES[name](1) for name in (left, right)]
    total = samples[0] + samples[1]
    return TYPE_NAMES[total.dtype] if isinstance(total, np.generic) else type(total).__name__


OPERAND_TYPES = {
    result: [(x, y) for x in ALL_TYPES for y in ALL_TYPES if promote_type_names(x, y) == result]
    for result in ALL_TYPES
}


class FunctionGenerator:
    """Generates a kernel in which each variable keeps one type, as the documented rule requires.

    No expression is made of literals alone, since one that fails is an error even in dead code.
    """

    def __init__(self, rng, depth):
        self.rng = rng
        self.depth = depth
        self.large_share = rng.choice((0, 0, 0.1, 0.3))
        self.variables = {"i": "int", "n": "int", "t": "float"}
        self.assignable = []
        self.helpers = []
        self.serial_numbers = count()

    def generate_literal(self, type_, other_type=None):
        """Return a literal of the Python type named `type_`. An integer fits `other_type`."""
        if type_ == "float":
            return f"({self.rng.choice(FLOATS)})"
        value = self.rng.choice(
            LARGE_INTEGERS if self.rng.random() < self.large_share else SMALL_INTEGERS
        )
        if other_type not in UNSIGNED_TYPES and self.rng.random() < 0.2:
            value = -value
        if other_type in INTEGER_TYPES[1:] and abs(value) > np.iinfo(DTYPES[other_type]).max:
            value = 3
        return f"({value})"

    def generate_index(self, length, depth):
        integer = self.generate_expression("int", depth)
        return self.rng.choices(
            [
                f"{integer} % {length}",
                f"min(max({integer}, 0), {length} - 1)",
                f"(i - 1) % {length}",
                f"{self.generate_expression('u32', depth)} % {length}",
                "i",
                integer,
            ],
            (8, 4, 2, 4, 4, 0.3),
        )[0]

    def generate_leaf(self, type_):
        names = [name for name, other in self.variables.items() if other == type_]
        if type_ == "int":
            names += ["i", "len(a_i32)", "vyre.invocation_id()", "a_f32.shape[0]"]
        elif type_ != "float":
            names += [f"a_{type_}[i]", f"a_{type_}[len(a_{type_}) - 1 - i]"]
        return self.rng.choice(names)

    def generate_operands(self, types, depth):
        operands = [self.generate_expression(type_, depth) for type_ in types]
        side = self.rng.randrange(2)
        if types[side] in ("int", "float") and self.rng.random() < 0.5:
            operands[side] = self.generate_literal(types[side], types[1 - side])
        elif types[side] == "int" and types[1 - side] in UNSIGNED_TYPES and self.rng.random() < 0.9:
            operands[side] = f"abs({operands[side]})"
        return operands

    def generate_binary(self, type_, depth):
        operators = ["+", "-", "*", "+", "-", "*", "//", "%"]
        operators += ["&", "|", "^"] if type_ in INTEGER_TYPES else ["/"]
        operator = self.rng.choice(operators)
        types = self.rng.choice([(type_, type_), *OPERAND_TYPES[type_]])
        left, right = self.generate_operands(types, depth)
        if operator in ("//", "%", "/") and types[1] == "int" and self.rng.random() < 0.9:
            right = f"({right} | 1)"
        return f"({left} {operator} {right})"

    def generate_shift(self, type_, depth):
        types = self.rng.choice(OPERAND_TYPES[type_])
        value, amount = (self.generate_expression(name, depth) for name in types)
        amount = self.rng.choice([f"({amount} % 70)", *[f"({amount} % 9)"] * 3])
        if types[1] == "int" and self.rng.random() < 0.5:
            amount = self.rng.choice(["1", "5", "8", "16", "31", "32", "40"])
        return f"({value} {self.rng.choice(['<<', '>>'])} {amount})"

    def generate_conversion(self, type_, depth):
        source = self.generate_expression(self.rng.choice(ALL_TYPES), depth)
        integer = self.generate_expression(self.rng.choice(INTEGER_TYPES), depth)
        divisor = f"({self.generate_expression('int', depth)} | 1)"
        if type_ == "int":
            rounding = self.rng.choice(["int", "round", "math.floor", "math.ceil"])
            real = self.generate_expression(self.rng.choice(FLOAT_TYPES), depth)
            table_item = f"INTEGER_TABLE[{self.generate_index(10, depth)}]"
            condition = f"int({self.generate_condition(depth)})"
            return self.rng.choice(
                [f"int({integer})", f"{rounding}({real})", table_item, condition]
            )
        if type_ == "float":
            return self.rng.choice(
                [
                    f"float({source})",
                    f"(int({integer}) / {divisor})",
                    f"math.sqrt(abs(float({source})))",
                    f"FLOAT_TABLE[{self.generate_index(10, depth)}]",
                    f"(2.0 ** ({divisor} % 40 - 20))",
                ]
            )
        options = [f"a_{type_}[{self.generate_index(f'len(a_{type_})', depth)}]"]
        options.append(f"vyre.{type_}({source if type_ in FLOAT_TYPES else integer})")
        if type_ == "f64":
            options += [f"(vyre.i32({integer}) / {divisor})", f"np.sqrt(abs(float({source})))"]
        return self.rng.choice(options)

    def generate_selection(self, type_, depth):
        first, second = self.generate_operands((type_, type_), depth)
        third = self.generate_expression(type_, depth)
        return self.rng.choice(
            [
                f"({first} if {self.generate_condition(depth)} else {second})",
                f"{self.rng.choice(['min', 'max'])}({first}, {second})",
                f"({third} {self.rng.choice(['and', 'or'])} {second})",
                f"({first}, {second}, {third})[{self.generate_index(3, depth)}]",
            ]
        )

    def generate_call(self, type_, depth):
        first, second = (self.generate_expression(type_, depth) for _ in range(2))
        field = self.rng.choice(["first", "y"])
        options = [
            f"(lambda p, q: p - q)({first}, {second})",
            f"((Pair({first}, {second}) + Pair({second}, {first})) % 3).{field}",
            f"sum(({first} for _ in range(i % 3)), {second})",
            f"abs({first})",
            f"(-{first})",
            f"(~{first})" if type_ in INTEGER_TYPES else f"(+{first})",
            f"({first} ** 2)" if type_ in INTEGER_TYPES else f"divmod({first}, 0.75)[1]",
        ]
        options += [
            f"{name}({first}, {second}, i, n, t)"
            for name, result in self.helpers
            if result == type_
        ] * 4
        return self.rng.choice(options)

    def generate_expression(self, type_, depth):
        if depth <= 0 or self.rng.random() < 0.15:
            return self.generate_leaf(type_)
        generators = [self.generate_binary] * 4
        generators += [self.generate_conversion] * 2 + [self.generate_selection, self.generate_call]
        generators += [self.generate_shift] * (type_ in INTEGER_TYPES)
        return self.rng.choice(generators)(type_, depth - 1)

    def generate_condition(self, depth):
        weights = [{"int": 12, "float": 2}.get(type_, 1) for type_ in ALL_TYPES]
        types = self.rng.choices(ALL_TYPES, weights, k=2)
        left, right = self.generate_operands(types, depth)
        comparison = f"{left} {self.rng.choice(['<', '<=', '==', '!=', '>', '>='])} {right}"
        if depth <= 0 or self.rng.random() < 0.6:
            return f"({comparison})"
        other = self.generate_condition(depth - 1)
        chained = f"({comparison} < {self.generate_expression('int', 0)})"
        return self.rng.choice(
            [f"({comparison} and {other})", f"({comparison} or {other})", f"(not {other})", chained]
        )

    def generate_assignment(self):
        name = self.rng.choice(self.assignable)
        type_ = self.variables[name]
        if self.rng.random() < 0.5:
            return [f"{name} = {self.generate_expression(type_, self.depth)}"]
        operand = self.generate_expression(type_, self.depth - 1)
        if type_ in ("int", "float") and self.rng.random() < 0.4:
            operand = self.generate_literal(type_)
        return [f"{name} {self.rng.choice(['+', '+', '-', '*'])}= {operand}"]

    def generate_guarded_load(self):
        """Return a load under a range check, which is sometimes off by one."""
        name = self.rng.choice(self.assignable)
        index = f"{self.generate_leaf('int')} + {self.rng.randint(-2, 2)}"
        start, stop = self.rng.choices([(0, 0), (-1, 0), (0, 1)], (10, 1, 1))[0]
        type_ = self.variables[name]
        load = f"{type_}(a_i32[{index}])" if type_ in RESULT_TYPES else f"a_{type_}[{index}]"
        condition = f"{start} <= {index} < len(a_i32) + {stop}"
        return [f"if {condition}:", f"    {name} += {load}"]

    def generate_loop(self, nesting):
        counter = f"k{next(self.serial_numbers)}"
        bound = f"{self.generate_expression(self.rng.choice(INTEGER_TYPES), 1)} % 5"
        integer = self.generate_leaf("int")
        headers = [
            "range(3)",
            f"range({bound})",
            f"range(int({bound}), -3, -2)",
            f"range(-2, {bound})",
            f"reversed(range(1, {bound}, 2))",
            f"range({integer}, {integer} + int({bound}) - 2, n % 3 * 2 - 1)",
            "range(max(i - 2, 0), min(i + 3, len(a_i32)))",
            "range(len(a_f64))",
        ]
        lines = self.rng.choice(
            [
                *[[f"for {counter} in {header}:"] for header in headers],
                [f"for {counter}, _ in enumerate(a_u32):"],
                [f"{counter} = 4", f"while {counter} > int({bound}) - 2:", f"    {counter} -= 2"],
                [f"{counter} = 0", f"while {counter} < {bound}:", f"    {counter} += 1"],
            ]
        )
        self.variables[counter] = "int"
        lines += self.generate_block(nesting + 1, ("break", "continue"))
        del self.variables[counter]
        return lines

    def generate_branch(self, nesting, jumps):
        lines = []
        for keyword in self.rng.choice([["if"], ["if", "else"], ["if", "elif", "else"]]):
            condition = "" if keyword == "else" else f" {self.generate_condition(self.depth - 1)}"
            lines += [f"{keyword}{condition}:", *self.generate_block(nesting + 1, jumps)]
        return lines

    def generate_block(self, nesting, jumps=()):
        lines = []
        for _ in range(self.rng.randint(1, 3 - bool(nesting))):
            kind = self.rng.choice(
                ["assign"] * 3 + ["load", "jump"] + ["if", "loop"] * 2 * (nesting < 2)
            )
            if kind == "jump":
                jump = self.rng.choice([self.return_statement, *jumps, *jumps])
                lines += [f"if {self.generate_condition(1)}:", f"    {jump}"]
            elif kind == "if":
                lines += self.generate_branch(nesting, jumps)
            elif kind == "loop":
                lines += self.generate_loop(nesting)
            else:
                lines += (
                    self.generate_assignment() if kind == "assign" else self.generate_guarded_load()
                )
        return [f"    {line}" for line in lines]

    def generate_helper(self):
        """Return the lines of a function that is nested in the kernel and reads its arrays."""
        name = f"helper{len(self.helpers)}"
        type_ = self.rng.choice(("int", *ALL_TYPES))
        outer = self.variables
        self.variables = {**outer, "p": type_, "q": type_}
        self.assignable = ["p", "q"]
        self.return_statement = "return q"
        lines = [f"def {name}(p, q, i, n, t):", *self.generate_block(1), "    return p"]
        self.variables = outer
        self.helpers.append((name, type_))
        return lines

    def generate_source(self):
        """Return the text of a function `kernel`, and the types of its output arrays."""
        lines = ["i = vyre.invocation_id()"]
        for _ in range(self.rng.randrange(2)):
            lines += self.generate_helper()
        types = [self.rng.choice(("int", "int", *ALL_TYPES)) for _ in range(VARIABLE_COUNT)]
        self.assignable = [f"v{k}" for k in range(VARIABLE_COUNT)]
        for name, type_ in zip(self.assignable, types, strict=True):
            lines.append(f"{name} = {self.generate_expression(type_, self.depth - 1)}")
            self.variables[name] = type_
        if types[0] == "int":  # an accumulator that starts as a literal
            lines += [
                "v0 = 1",
                "for k in range(len(a_i32)):",
                f"    v0 += k * {self.generate_leaf('int')}",
            ]
        self.return_statement = "return"
        lines += [line[4:] for line in self.generate_block(0)]
        for k, type_ in enumerate(types):
            python_class = type_ if type_ in RESULT_TYPES else f"np.{DTYPES[type_].__name__}"
            lines.append(f"assert isinstance(v{k}, {python_class})")
            lines.append(f"out{k}[i] = v{k}")
        output_types = [RESULT_TYPES.get(type_, type_) for type_ in types]
        parameters = ["n: int", "t: float", *[f"a_{name}: vyre.In[vyre.{name}]" for name in DTYPES]]
        parameters += [f"out{k}: vyre.Out[vyre.{name}]" for k, name in enumerate(output_types)]
        body = "".join(f"    {line}\n" for line in lines)
        return f"def kernel({', '.join(parameters)}):\n{body}", output_types

    def generate_inputs(self):
        """Return the arguments `n`, `t` and one array of each type, of one length."""

        def generate_number(type_):
            is_large = self.rng.random() < self.large_share
            if type_ in FLOAT_TYPES:
                return self.rng.choice(EXTREME_FLOATS if is_large else FLOATS)
            limits = np.iinfo(DTYPES.get(type_, np.int64))
            if is_large:
                return self.rng.choice(
                    [limits.min, limits.max, self.rng.randint(limits.min, limits.max)]
                )
            return self.rng.randint(max(limits.min, -9), 20)

        length = self.rng.randint(3, 6)
        with np.errstate(over="ignore"):
            arrays = [
                np.array([generate_number(name) for _ in range(length)], dtype)
                for name, dtype in DTYPES.items()
            ]
        return generate_number("int"), generate_number("float"), *arrays


class Oracle(ast.NodeTransformer):
    """Runs a kernel's source in CPython, with the documented exceptions to its semantics."""

    def __init__(self, source):
        self.has_overflowed = False
        self.invocation = 0
        casts = {name: self.create_cast(dtype) for name, dtype in DTYPES.items()}
        self.names = {
            **get_globals(),
            "vyre": SimpleNamespace(invocation_id=lambda: self.invocation, **casts),
            "min": lambda x, y: y if y != y else min(x, y),
            "max": lambda x, y: y if y != y else max(x, y),
            "sum": lambda items, start: reduce(operator.add, items, start),  # no compensation
            "check_value": self.check_value,
            "check_index": self.check_index,
        }
        tree = ast.parse(source)
        for argument in tree.body[0].args.args:
            argument.annotation = None
        exec(compile(ast.fix_missing_locations(self.visit(tree)), "<oracle>", "exec"), self.names)

    @staticmethod
    def create_cast(dtype):
        if np.dtype(dtype).kind == "f":
            return dtype
        return lambda value: np.uint64(int(value) % 2**64).astype(dtype)

    def check_value(self, value):
        for item in value if isinstance(value, tuple) else (value,):
            if type(item) is int and not -(2**63) <= item < 2**63:
                self.has_overflowed = True
                if item.bit_length() > 4096:
                    raise OverflowError
        return value

    @staticmethod
    def check_index(index):
        if index < 0:
            raise IndexError(index)
        return index

    def wrap_in_call(self, function, node):
        return ast.Call(ast.Name(function, ast.Load()), [node], [])

    def visit_BinOp(self, node):
        return self.wrap_in_call("check_value", self.generic_visit(node))

    visit_UnaryOp = visit_Call = visit_BinOp  # noqa: N815

    def visit_AugAssign(self, node):
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return ast.Assign([node.target], self.visit(value))

    def visit_Subscript(self, node):
        self.generic_visit(node)
        node.slice = self.wrap_in_call("check_index", node.slice)
        return node

    def run_kernel(self, invocation_count, arguments):
        """Call the kernel on `arguments` for `invocation_count` invocations.

        Return whether no invocation raised.
        """
        self.has_overflowed = False
        try:
            with np.errstate(all="ignore"):
                for self.invocation in range(invocation_count):
                    self.names["kernel"](*arguments)
        except (ArithmeticError, IndexError, ValueError):
            return False
        return True


def get_globals():
    tables = {"INTEGER_TABLE": INTEGER_TABLE, "FLOAT_TABLE": FLOAT_TABLE}
    return {"vyre": vyre, "np": np, "math": math, "Pair": Pair, **tables}


def compile_kernel(source):
    path = f"<generated {hash(source)}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    names = get_globals()
    exec(compile(source, path, "exec"), names)
    return vyre.kernel(names["kernel"])


def run_unspecialized(kernel, invocation_count, arguments):
    """Run the unspecialized program of `kernel` on `arguments`, as `vyre run` would.

    It runs `invocation_count` invocations, and copies the results into `arguments`.
    """
    inputs = dict(zip(kernel.signature.parameters, arguments, strict=True))
    tables = kernel.get_specialization(
        [(parameter, None) for parameter in kernel.parameters]
    ).translation.tables
    inputs |= {**tables, "invocations x": invocation_count}
    results = vyre.run(kernel.program, inputs, workgroups=1, backend="reference")
    for name, result in results.items():
        inputs[name][:] = result


def get_bits(array):
    """Return the bit pattern of each element of `array`, with `None` for every NaN."""
    return [None if item != item else item.tobytes() for item in array]


@pytest.mark.parametrize("shard", range(SHARD_COUNT))
@pytest.mark.sample(4)
def test_generated_kernel_matches_cpython(shard):
    @seed(shard)
    @settings(max_examples=settings().max_examples // 5)
    @given(st.randoms(use_true_random=True), st.integers(1, 3))
    def compare_with_cpython(rng, depth):
        generator = FunctionGenerator(rng, depth)
        source, output_types = generator.generate_source()
        outcomes["functions"] += 1
        kernel = compile_kernel(source)
        oracle = Oracle(source)
        route = rng.choices(["reference", "unspecialized", "cpu", "wgpu"], (36, 10, 5, 1))[0]
        for _ in range(2):  # the second launch must not reuse a variant whose guards it breaks
            inputs = generator.generate_inputs()
            invocation_count = rng.randint(1, len(inputs[-1]))
            expected, actual = (
                [np.zeros(invocation_count, DTYPES[name]) for name in output_types]
                for _ in range(2)
            )
            has_result = oracle.run_kernel(invocation_count, (*inputs, *expected))
            context = f"{source}\n{route}, {invocation_count} invocations of {inputs}"
            try:
                if route == "unspecialized":
                    run_unspecialized(kernel, invocation_count, (*inputs, *actual))
                else:
                    kernel[invocation_count](*inputs, *actual, backend=route)
            except vyre.VyreError as error:
                is_justified = not has_result or oracle.has_overflowed
                if not (isinstance(error, vyre.TrapError) and is_justified):
                    pytest.fail(f"{error}\n{context}")
                outcomes["raised"] += 1
            else:
                assert has_result, f"only CPython raises\n{context}"
                assert list(map(get_bits, actual)) == list(map(get_bits, expected)), context
                outcomes["equal"] += 1

    outcomes = Counter()
    compare_with_cpython()
    print(dict(outcomes))
    assert outcomes["equal"] > outcomes["raised"] / 2, "too few launches give results to compare"

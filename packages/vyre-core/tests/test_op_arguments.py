"""Arguments, results and errors of ops. Most cases use the reference, which needs no compile."""

import json
from functools import partial

import numpy as np
import pytest

import vyre
import vyre_spec
from vyre import Out, ops, u32
from vyre.ops import compiler_primitives as compilers
from vyre.ops import data_movement, graph, workgroup
from vyre.ops.primitive import bitwise, compare, math
from vyre_conform import reference
from vyre_spec import ArgumentError, LimitError
from vyre_spec.ops import load_installed_ops

WORDS = np.uint32([3, 1, 2])
ADD = lambda x, y: x + y  # noqa: E731

# Each table maps part of the expected message to an op and its arguments.
ARGUMENT_ERRORS = {
    "complex64": (ops.reduce.sum, np.complex64([1])),
    "dtype='complex64' is not supported": (ops.reduce.sum, WORDS, None, "complex64"),
    "dtype='text' is not supported": (ops.scan.prefix_sum, WORDS, False, "text"),
    "for a sum of float64": (ops.reduce.sum, [0.5], None, np.int64),
    "initial must be a scalar, but has shape (2,)": (ops.reduce.min, WORDS, None, [1, 2]),
    "the input for 'initial'": (ops.reduce.max, WORDS, None, -1),
    "masked array": (ops.reduce.max, np.ma.array([1, 2], mask=[0, 1])),
    "cannot be converted to an array": (ops.reduce.max, [[1], [2, 3]]),
    "must be 1-dimensional": (ops.sort.sort, np.zeros((2, 2))),
    "encode": (ops.string.prefix_brace, "{}"),
    "lengths differ": (data_movement.compact, WORDS, [True]),
    "operand dtypes differ": (math.add, WORDS, np.int32(1)),
    "does not fit": (math.add, WORDS, -1),
    "shapes of the arguments differ": (math.add, WORDS, WORDS[:2]),
    "float32. Fix": (math.gcd, np.float32([1]), 2),
    "missing a required argument": (math.clamp, WORDS, 1),
    "@vyre.function": (ops.scan.scan, WORDS, max, 0),
    "a number for each array": (ops.scan.scan, (WORDS, WORDS), ADD, 0),
    "cannot broadcast": (data_movement.broadcast, WORDS, (3, 2)),
    "the size of the result": (data_movement.broadcast, 1, (1 << 16, 1 << 16)),
    "from 0 to 255": (ops.buffer.memchr, b"", 256),
    "count is 3": (ops.buffer.memcpy, b"ab", b"abc"),
    "16,384": (ops.stats.sliding_entropy, b"", 1 << 20),
    "invalid bins or range": (ops.stats.histogram, WORDS, [2, 1]),
    "bins cannot be converted to an array": (ops.stats.histogram, WORDS, [[0, 1], [2]]),
    "number of axes": (data_movement.broadcast, 1, (1,) * 70),
    "list of lists": (compilers.recursive_descent, [], [[0]], None),
    "invalid bin edges": (ops.stats.histogram, WORDS, 3, (np.zeros(1), np.ones(1))),
    "not finite": (ops.stats.histogram, [np.nan]),
    "offsets is empty": (graph.bfs, [], [], []),
    "for each of the 1 nodes": (compilers.dataflow_fixpoint, WORDS, WORDS, [0, 0], []),
    "pass a list or a vyre.Ragged": (compilers.string_interner, b"abc"),
    "stream 1 does not parse at token 2": (
        compilers.recursive_descent,
        [[], [0, 0, 7]],
        [[0, 1]],
        [[0, ~0], []],
    ),
    "left-recursive": (compilers.recursive_descent, [], [[0, 0], [1, 1]], [[~1, ~0], []]),
    "raise max_depth": (
        compilers.recursive_descent,
        [[0] * 9],
        [[0, 1]],
        [[0, ~0, 0], []],
        0,
        4,
    ),
}
KERNEL_ERRORS = {
    "must be u32, not f32": (ops.reduce.fold, WORDS, lambda x, y: vyre.f32(x), 0),
}
TRAP_ERRORS = {
    "out of range (value 1)": (data_movement.gather, WORDS, [0, 3]),
    "out of range (value 0)": (data_movement.gather, WORDS, [-1]),
    "out of range (value 2)": (data_movement.scatter, WORDS, [0, 0, 1 << 32], [1, 2, 3]),
    "the index at this position": (data_movement.scatter, WORDS[:0], [0], [1]),
    "first offset is not 0": (graph.bfs, [1, 1], [0], [0]),
    "decreases, or is out of range (value 2)": (graph.dfs, [0, 2, 1, 2], [0, 0], 0),
    "last offset": (ops.reduce.sum, WORDS, [0, 2]),
    "edge at this index is not a valid node index (value 1)": (
        graph.connected_components,
        [0, 2],
        [0, -1],
    ),
    "source at this index is not a valid node index (value 1)": (graph.bfs, [0, 0], [], [0, 1]),
    "is not a valid node index (value 0)": (graph.reachability, [0, 0], [], [-1]),
    "two parents (value 2)": (compilers.visitor_walk, [0, 2, 3, 3], [1, 2, 2]),
    "its own ancestor": (compilers.visitor_walk, [0, 1, 2], [1, 0]),
    "not a power of two": (compilers.typed_arena, [0], [4], [3]),
    "out of range for sizes (value 1)": (compilers.typed_arena, [0, 1], [4], [4]),
    "exceeds the capacity (value 2)": (compilers.typed_arena, [0, 0, 0], [3], [4], 10),
}
INVALID_CALLS = [
    pytest.param(error_type, message, call, id=message)
    for error_type, table in (
        (ArgumentError, ARGUMENT_ERRORS),
        (vyre.KernelError, KERNEL_ERRORS),
        (vyre.TrapError, TRAP_ERRORS),
    )
    for message, call in table.items()
]


@pytest.mark.parametrize(("error_type", "message", "call"), INVALID_CALLS)
def test_invalid_input_raises_descriptive_error(error_type, message, call):
    op, *arguments = call
    with pytest.raises(error_type) as raised:
        op(*arguments, backend="reference")
    assert message in str(raised.value)


def test_invalid_device_input_traps_at_next_read():
    result = data_movement.gather(vyre.to_device(WORDS), [9])
    with pytest.raises(vyre.TrapError, match="out of range"):
        result.numpy()
    with pytest.raises(vyre.TrapError, match="decreases"):
        graph.bfs(vyre.to_device(np.int32([0, 1 << 30, 1])), [0], [0])


def test_ops_accept_any_strides_and_byte_order():
    strided = np.arange(12, dtype=">u4")[::-2]
    strided.flags.writeable = False
    assert ops.scan.prefix_sum(strided).tolist() == np.cumsum(strided).tolist()
    matrix = np.arange(6, dtype=np.uint32).reshape(2, 3).T
    assert data_movement.transpose(matrix).tolist() == matrix.T.tolist()
    assert ops.reduce.argmax(matrix[::-1], backend="reference") == 1
    assert data_movement.gather(WORDS, np.int8([[2], [0]])).tolist() == [[2], [3]]
    assert ops.buffer.memchr(memoryview(b"a-b-c")[::2], b"c", backend="reference") == 2
    batch = vyre.Ragged(b"abab", [0, 2, 2, 4])
    assert compilers.string_interner(batch, backend="reference").tolist() == [0, 1, 0]
    assert [bytes(item) for item in batch] == [b"ab", b"", b"ab"]


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_histogram_default_range_matches_numpy(dtype):
    a = (np.random.default_rng(0).integers(70, size=999) * 0.3).astype(dtype)
    assert (
        ops.stats.histogram(a, 23, backend="reference").tolist() == np.histogram(a, 23)[0].tolist()
    )


def test_histogram_with_integer_edges_is_exact():
    times, edges = (1_700_000_000_000_000_000 + np.arange(0, 1001, step) for step in (10, 250))
    assert ops.stats.histogram(times, edges, backend="reference").tolist() == [25, 25, 25, 26]
    assert ops.stats.histogram(WORDS, [-5, 2, 9], backend="reference").tolist() == [1, 2]


@pytest.mark.parametrize("dtype", ["u8", "i8", "f8", "f4"])
def test_histogram_accepts_bf16_edges(dtype):
    edges = np.array([0.5, 2, 3], "bfloat16")
    assert ops.stats.histogram(WORDS.astype(dtype), edges, backend="reference").tolist() == [1, 2]


def test_rule_set_cache_distinguishes_literal_types():
    def evaluate_rule(literal):
        tables = {"literals": {"it": literal}, "rules": {"found": "pattern_exists(it)"}}
        return ops.rule.evaluate(b"an abc", tables, backend="reference").item()

    assert [evaluate_rule(literal) for literal in (np.str_("abc"), b"abc", "abd")] == [
        True,
        True,
        False,
    ]
    for invalid_literal in (np.uint8(97), ["abc"]):
        with pytest.raises(ops.rule.RuleError, match="make it a string"):
            evaluate_rule(invalid_literal)


def test_scalar_result_stays_on_device_and_converts_to_number():
    device_array = vyre.to_device(WORDS)
    total = ops.reduce.sum(device_array, dtype=np.uint32)
    assert (type(total), total.shape, int(total), total.item()) == (vyre.DeviceArray, (), 6, 6)
    assert math.sub(total, device_array).numpy().tolist() == [3, 5, 4]
    assert ops.buffer.memset(bytes(7), 1, total).tolist() == [0] * 6 + [1]
    assert not ops.reduce.sum(vyre.to_device(WORDS * 0))
    assert type(ops.reduce.sum(WORDS)) is np.uint64
    with pytest.raises(vyre.VyreError, match="not one number"):
        bool(device_array)


def test_scalar_ops_broadcast_and_accept_python_numbers():
    on_reference = partial(partial, backend="reference")
    assert on_reference(math.add)(WORDS[:, None], [10, 20]).tolist() == [
        [13, 23],
        [11, 21],
        [12, 22],
    ]
    assert on_reference(bitwise.rotl)(WORDS, count=np.int64([31, 0, -1])).tolist() == [
        2**31 + 1,
        1,
        1,
    ]
    assert on_reference(compare.select)([True, False], 0.5, np.float16(2)).dtype == np.float16
    assert (math.gcd(12, -18), ops.primitive.float.sqrt(9)) == (6, 3)


def test_scalar_ops_are_callable_in_kernels():
    @vyre.kernel
    def call_scalar_ops(out: Out[u32]):
        i = vyre.invocation_id()
        out[i] = math.sub_sat(math.lcm(u32(i), 4), 5) + u32(ops.primitive.float.lerp(0, 10, 0.5))

    call_scalar_ops[4](out := np.zeros(4, np.uint32), backend="reference")
    assert out.tolist() == [5, 5, 5, 12]


def test_scalar_ops_on_python_numbers_match_between_kernel_and_host():
    @vyre.kernel
    def fill_results(out: Out[vyre.i64, 2]):
        i = vyre.invocation_id()
        out[i, 0] = math.clamp(i - 1, -5, 5)
        out[i, 1] = bitwise.clz(i)
        out[i, 2] = bitwise.rotl(u32(1), i - 1)

    fill_results[2](out := np.zeros((2, 3), np.int64), backend="reference")
    assert out.tolist() == [[-1, 64, 2**31], [0, 63, 1]]
    assert math.clamp(-1, -5, 5, backend="reference") == -1
    assert bitwise.clz(0, backend="reference") == 64
    assert bitwise.rotl(np.uint32(1), -1, backend="reference") == 2**31


def test_scalar_ops_in_kernels_reject_mixed_types_and_integers_that_do_not_fit():
    add = vyre.elementwise(lambda x, y: math.add(x, y))
    with pytest.raises(vyre.KernelError, match=r"does not take \(u32, i32\)"):
        add(WORDS, WORDS.astype(np.int32), backend="reference")
    add_previous = vyre.elementwise(lambda x: math.add_sat(x, int(x) - 2))
    with pytest.raises(vyre.TrapError, match=r"-1 does not fit u32.*argument 'b' of"):
        add_previous(WORDS, backend="reference")


def make_program_json(value):
    entry = [{"kind": "store", "buffer": "out", "index": make_literal("u32", 0), "value": value}]
    buffers = [{"name": "out", "access": "read_write", "element": "u32"}]
    return json.dumps({"vyre": 1, "workgroup_size": [1, 1, 1], "buffers": buffers, "entry": entry})


def make_literal(type_, value):
    return {"kind": "lit", "type": type_, "value": value}


def make_call(name, *arguments):
    return {"kind": "call", "op_id": f"primitive.math.{name}", "args": arguments}


def test_linker_resolves_calls_by_argument_types():
    signed = make_call(
        "abs_diff",
        make_call("gcd", make_literal("i32", -12), make_literal("i32", 18)),
        make_literal("i32", -3),
    )
    program = vyre_spec.loads(
        make_program_json(make_call("gcd", signed, make_literal("u32", 6))), load_installed_ops()
    )
    assert len(program.functions) == 3
    reloaded = vyre_spec.loads(vyre_spec.dumps(program))
    assert reference.run(reloaded, sizes={"out": 1}, workgroups=1)["out"].tolist() == [3]
    with pytest.raises(vyre_spec.ValidationError) as raised:
        vyre_spec.loads(
            make_program_json(make_call("gcd", make_literal("f32", 1), make_literal("u32", 6))),
            load_installed_ops(),
        )
    (diagnostic,) = raised.value.diagnostics
    assert (diagnostic.code, diagnostic.path) == ("type", "/entry/0/value/args")
    assert "does not take (f32, u32)" in diagnostic.message


def test_structure_rejects_zero_capacity():
    @vyre.kernel(workgroup_size=1)
    def create_hashmap():
        workgroup.hashmap(0)

    with pytest.raises(vyre.KernelError, match="capacity of 1 or more"):
        create_hashmap[1]()


OVERFLOWS = {
    "stack": lambda i, table: workgroup.stack(u32, 7).push(i),
    "queue": lambda i, table: workgroup.queue_fifo(vyre.f32, 7).push(0.5),
    "priority queue": lambda i, table: workgroup.queue_priority(7).push(i, i),
    "hash map": lambda i, table: workgroup.hashmap(7).update(i, 1),
    "union-find": lambda i, table: workgroup.union_find(7).union(i, 0),
    "arena": lambda i, table: workgroup.typed_arena(u32, 7).allocate(1 << 31),
    "string interner": lambda i, table: workgroup.string_interner(table, 7).intern(0, i),
    "state machine": lambda i, table: workgroup.state_machine(table, 2).feed(i),
    "max_depth": lambda i, table: workgroup.visitor(table, table, 0, 4).next(),
}


@pytest.mark.parametrize("name", OVERFLOWS)
def test_structure_traps_on_overflow(name):
    @vyre.kernel(workgroup_size=8)
    def trigger_overflow(operation: vyre.Const, table: vyre.In[u32]):
        operation(vyre.local_id(), table)

    for backend in ("reference", None):
        with pytest.raises(vyre.TrapError, match=name):
            trigger_overflow[8](OVERFLOWS[name], np.arange(9, dtype=np.uint32), backend=backend)


@vyre.kernel(workgroup_size=2)
def use_structures_from(first_id: int, data: vyre.In[u32], out: Out[u32, 2]):
    i = vyre.local_id()
    is_active = i >= first_id
    heap = workgroup.queue_priority(2)
    heap.push(i - 1, i + 6, when=is_active)
    out[i, 0] = heap.pop()[1]
    out[i, 1] = workgroup.state_machine(data, 1).feed(i - 1, when=is_active)
    out[i, 2] = workgroup.string_interner(data, 2).intern(i - 1, 2, when=is_active)


def test_structures_convert_only_the_arguments_of_active_invocations():
    out = np.zeros((2, 3), np.uint32)
    use_structures_from[2](1, np.uint32([1, 0]), out, backend="reference")
    assert out.tolist() == [[7, 0, 2**32 - 1], [0, 1, 0]]
    with pytest.raises(vyre.TrapError, match="-1 does not fit u32"):
        use_structures_from[2](0, np.uint32([1, 0]), out, backend="reference")


@pytest.mark.parametrize(
    "read",
    [
        lambda table: workgroup.string_interner(table, 1).intern(1, 2),
        lambda table: workgroup.visitor((2, 2, 3), table, 1, 4).next(),
    ],
    ids=["string_interner", "visitor"],
)
def test_structures_bounds_check_caller_arrays(read):
    @vyre.kernel(workgroup_size=1)
    def read_table(table: vyre.In[u32]):
        read(table)

    with pytest.raises(vyre.TrapError, match="index 2 is out of range for table"):
        read_table[1](np.uint32([0, 0]), backend="reference")


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int32, np.uint32, np.uint8, bool])
def test_histogram_accepts_edges_unrepresentable_in_element_type(dtype):
    a = np.array([0, 0.1, 0.1, 0.3, 0.7, 1, 1, 2, 3, 100, 200]).astype(dtype)
    for edges in ([0.1, 0.3, 0.7], [-np.inf, 0.5, 0.6, 1, 1e300], [0.2, 0.25], [-3, 2, 1 << 50]):
        expected = np.histogram(a.astype(np.float64), edges)[0]
        assert ops.stats.histogram(a, edges, backend="reference").tolist() == expected.tolist()


@pytest.mark.parametrize(
    "a",
    [
        1e9 + np.arange(999.0) % 7,
        np.r_[np.full(63, 1e6), np.arange(937.0)],  # a sample that is far from the rest
        np.float64([0, 1e200, -3e200]),
        np.float64([0, 1, np.inf]),
        np.float64([-9e153, 9e153]),
        np.float64([-1e308, 1e308]),
        np.float64([1e-150, 3e-150]),
        np.full(99, 0.5, np.float32),
    ],
)
def test_variance_avoids_catastrophic_cancellation(a):
    with np.errstate(all="ignore"):
        expected = a.var(dtype=np.float64)
    assert ops.stats.variance(a) == pytest.approx(expected, rel=1e-13, abs=0, nan_ok=True)


def test_oversized_batch_is_rejected_before_concatenation():
    with pytest.raises(LimitError, match="exceeds the u32 maximum"):
        ops.hash.crc32([bytes(1 << 20)] * (1 << 20))

"""Graph ops on shapes that are worst cases for parallel algorithms."""

import numpy as np
import pytest

import vyre
from vyre.ops import compiler_primitives, graph
from vyre.runtime.plan_executor import DevicePlanExecutor
from vyre_conform.oracles import disagreement
from vyre_conform.oracles.graphs import to_csr
from vyre_conform.suites.ops import get_oracle
from vyre_spec import PlanError

dataflow_fixpoint = compiler_primitives.dataflow_fixpoint


def build_reversed_chain(node_count):
    return to_csr(node_count, np.arange(1, node_count), np.arange(node_count - 1))


def assert_matches_oracle(op_id, *arguments):
    family, name = op_id.split(".")
    actual = getattr(getattr(vyre.ops, family), name)(*arguments)
    assert disagreement(actual, get_oracle(op_id).expected(*arguments)) is None


@pytest.fixture
def workgroup_counts(monkeypatch):
    """Return a list that receives the workgroup count of each dispatch."""
    counts = []
    launch = DevicePlanExecutor.launch_kernel

    def record_launch(self, pipeline, arrays, grid, scalars):
        counts.append(grid[0])
        launch(self, pipeline, arrays, grid, scalars)

    monkeypatch.setattr(DevicePlanExecutor, "launch_kernel", record_launch)
    return counts


@pytest.mark.parametrize(("node_count", "backend"), [(10_000, None), (60, "reference")])
def test_bfs_and_dataflow_on_reversed_chain(node_count, backend):
    csr = build_reversed_chain(node_count)
    state, transfer = np.zeros((2, node_count), np.uint32)
    assert (
        graph.bfs(*csr, [node_count - 1], backend=backend).tolist() == list(range(node_count))[::-1]
    )
    transfer[-1] = 5
    result, iterations = dataflow_fixpoint(state, transfer, *csr, backend=backend)
    assert (result.tolist(), iterations) == ([5] * (node_count - 1) + [0], node_count)


@pytest.mark.parametrize("width", [1, 300])
def test_work_is_proportional_to_frontier_size(width, workgroup_counts):
    """Run many rounds with frontiers of `width` nodes, beside a million unreachable edges."""
    rounds = 10_000 if width == 1 else 100
    node_count = rounds * width
    unreachable_nodes = np.full(1_000_000, rounds * width)
    chain_targets = np.arange(node_count - width)
    csr = to_csr(
        node_count + 1,
        np.append(chain_targets + width, unreachable_nodes),
        np.append(chain_targets, unreachable_nodes),
    )
    state = np.zeros(node_count + 1, np.uint32)
    state[node_count - width : node_count] = 1
    assert graph.bfs(*csr, np.flatnonzero(state)).max() == rounds - 1
    assert dataflow_fixpoint(state, state, *csr).iterations == rounds
    workgroups_per_edge_pass = len(csr[1]) // 256
    assert sum(workgroup_counts) < 3 * workgroups_per_edge_pass
    assert len(workgroup_counts) < (60 if width == 1 else 10 * rounds)


@pytest.mark.parametrize("outwards", [True, False])
def test_star_graph_matches_oracle(outwards):
    hub = np.zeros(2_000_000, int)
    leaves = np.arange(1, 2_000_001)
    csr = to_csr(len(hub) + 1, *((hub, leaves) if outwards else (leaves, hub)))
    bits = np.uint32(1) << (np.arange(len(hub) + 1, dtype=np.uint32) % 32)
    assert_matches_oracle("graph.bfs", *csr, [0] if outwards else leaves)
    assert_matches_oracle("compiler_primitives.dataflow_fixpoint", bits, bits * 0, *csr)
    assert_matches_oracle("graph.connected_components", *csr)


def test_bfs_and_dataflow_on_ten_million_random_edges():
    node_count = 1_000_000
    rng = np.random.default_rng(0)
    offsets = np.cumsum(
        np.insert(rng.multinomial(10 * node_count, np.full(node_count, 1 / node_count)), 0, 0)
    )
    csr = offsets.astype(np.uint32), rng.integers(node_count, size=10 * node_count, dtype=np.uint32)
    depths = get_oracle("graph.bfs").expected(*csr, [7])
    assert np.array_equal(graph.bfs(*csr, [7]), depths)
    state = np.zeros(node_count, np.uint32)
    state[7] = 9
    result, iterations = dataflow_fixpoint(state, state * 0, *csr)
    assert np.array_equal(result, (depths >= 0) * 9)
    assert iterations == depths.max() + 1


def test_max_iterations_includes_convergence_iteration():
    arguments = [0] * 200, [0] * 199 + [1], *build_reversed_chain(200)
    assert dataflow_fixpoint(*arguments, max_iterations=200).iterations == 200
    with pytest.raises(PlanError, match="did not converge within max_iterations=199"):
        dataflow_fixpoint(*arguments, max_iterations=199)


def test_deep_inputs_stay_below_loop_iteration_limit():
    node_count = 150_000
    csr = build_reversed_chain(node_count)
    assert graph.dfs(*csr, node_count - 1).tolist() == list(range(node_count))[::-1]
    assert compiler_primitives.visitor_walk(*csr, node_count - 1).tolist() == list(
        range(node_count)
    )
    assert not graph.connected_components(*csr).any()
    tokens = [[0] * node_count]
    productions = [[0, ~0], []]
    (derivation,) = compiler_primitives.recursive_descent(tokens, [[0, 1]], productions)
    assert derivation.tolist() == [0] * node_count + [1]
    strings = [bytes(node_count), bytes(node_count - 1) + b"x", b"", bytes(node_count)]
    assert compiler_primitives.string_interner(strings).tolist() == [0, 1, 2, 0]


def test_dominator_tree_of_long_chain_with_skip_back_and_exit_edges():
    node_count = 3000
    k = np.arange(node_count - 3)
    sources = np.concatenate([k, k[::7], k, k[5:]])
    targets = np.concatenate([k + 1, k[::7] + 2, k * 0 + node_count - 1, k[5:] - 5])
    assert_matches_oracle(
        "compiler_primitives.dominator_tree", *to_csr(node_count, sources, targets), 3
    )


def test_graph_ops_accept_empty_graph():
    csr = [0], []
    assert graph.bfs(*csr, []).shape == graph.connected_components(*csr).shape == (0,)
    assert graph.dfs(*csr, 0).shape == (0,)
    assert graph.reachability(*csr, []).shape == (0, 0)
    assert compiler_primitives.dominator_tree(*csr).shape == (0,)
    assert compiler_primitives.visitor_walk(*csr).shape == (0,)
    assert dataflow_fixpoint([], [], *csr).iterations == 1


def test_dominator_tree_of_irreducible_chain_needs_few_dispatches(workgroup_counts):
    k = np.arange(1, 8000)
    csr = to_csr(8001, np.concatenate([[0, 0], k, k + 1]), np.concatenate([[1, 8000], k + 1, k]))
    assert not compiler_primitives.dominator_tree(*csr).any()
    assert len(workgroup_counts) < 200


def test_dominator_tree_of_random_subgraphs_matches_oracle():
    """Attach all subgraphs to one entry node, so that one call tests them all."""
    rng = np.random.default_rng(0)
    sizes = np.repeat(np.arange(2, 40), 30)
    first_nodes = np.cumsum(sizes) - sizes + 1
    edges = [
        first + rng.integers(n, size=(2, n + rng.integers(2 * n)))
        for first, n in zip(first_nodes, sizes, strict=True)
    ]
    sources, targets = np.concatenate([[first_nodes * 0, first_nodes], *edges], axis=1)
    assert_matches_oracle(
        "compiler_primitives.dominator_tree", *to_csr(sizes.sum() + 1, sources, targets), 0
    )


def test_recursive_descent_reports_stack_overflow_across_stream_groups():
    tokens = vyre.Ragged(np.zeros(40_000, np.uint32), [*range(30_001), 40_000])
    productions = [[0, ~0, ~1], [], []]
    derivations, errors = compiler_primitives.recursive_descent(
        tokens, [[0, 1], [-1, 2]], productions, max_depth=2000, status=True
    )
    assert errors.tolist() == [-1] * 30_000 + [1998]
    assert derivations.data[:90_000].tolist() == [0, 1, 2] * 30_000

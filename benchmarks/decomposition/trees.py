"""Principal trees beside ElPiGraph, which has 50 nodes and otherwise its default settings.

The order is the rank correlation of the distance from the root with the true one.
"""

import time
import warnings

import numpy as np
from scipy.stats import spearmanr

from benchmarks.decomposition import tree_problems as problems
from benchmarks.harness import benchmark, optional, row, shared_file
from lowfold import PrincipalTree
from lowfold.decomposition import StraightLineWarning
from lowfold.decomposition.manifolds.skeleton import Skeleton

SEED = 9000
DESIGNS = {
    "curved arms": problems.varied_tree,
    "expression": problems.expression_tree,
    "star": problems.star,
}


def ours(X, root):
    tree = PrincipalTree(root=root).fit(X)
    return tree.n_ends_, tree.transform(X)[:, 0]


def elpigraph(X, root):
    """Its tree is rooted at the node nearest to the root. A twig of one edge there is no end."""
    fit = optional("elpigraph").computeElasticPrincipalTree(X, NumNodes=50)[0]
    nodes = fit["NodePositions"]
    tree = Skeleton.of(nodes, fit["Edges"][0].T, np.linalg.norm(nodes - root, axis=1).argmin())
    return np.count_nonzero(tree.parents[tree.tips]), tree.nearest(X)[0][:, 0]


def scored(method, problem):
    """The number of ends, the order and the seconds of processor time."""
    start = time.process_time()
    n_ends, distances = method(problem.X, problem.root)
    return n_ends, spearmanr(distances, problem.time).statistic, time.process_time() - start


@benchmark("decomposition-accuracy-tree")
def accuracy():
    """Trees with 1 to 6 ends. Goal: the right number in 90%, and an order above 0.97."""
    row("design", "right ends", "order > 0.97", "median order", "least order")
    for name, design in DESIGNS.items():
        drawn = [design(np.random.default_rng(SEED + i), i % 6 + 1) for i in range(36)]
        n_ends, orders, _ = np.transpose([scored(ours, problem) for problem in drawn])
        n_right = np.sum(n_ends == [problem.n_ends for problem in drawn])
        row(name, f"{n_right} of 36", np.sum(orders > 0.97), np.median(orders), orders.min())


@benchmark("decomposition-accuracy-tree-unbranched")
def unbranched():
    """Shapes with no fork, of 150 to 2,000 rows and 2 to 50 columns. Goal: no branch."""
    sizes = [(n_rows, n_columns) for n_rows in (150, 500, 2000) for n_columns in (2, 5, 50)]
    row("shape", "branched")
    for name in problems.UNBRANCHED:
        rng = np.random.default_rng(SEED)
        with warnings.catch_warnings(action="ignore", category=StraightLineWarning):
            trees = [PrincipalTree().fit(problems.unbranched(rng, name, *size)) for size in sizes]
        row(name, f"{sum(tree.n_ends_ > 1 for tree in trees)} of {len(sizes)}")


@benchmark("decomposition-speed-tree")
def speed():
    """Goal: ElPiGraph's accuracy at five times its speed, and time linear in the rows."""
    rng = np.random.default_rng(SEED)
    for n_rows in (1000, 10_000, 100_000):
        problem = problems.random_tree(np.random.default_rng(SEED), 4, n_rows, 20, 0.04)
        row(f"{n_rows} × 20", *scored(ours, problem))
    cases = [(2, 300, 3), (4, 1000, 10), (6, 1000, 50), (3, 3000, 20)]
    tables = {f"{k} ends, {n}×{p}": problems.random_tree(rng, k, n, p, 0.04) for k, n, p in cases}
    cells = np.load(shared_file("data/guo_embryo.npz"))
    X, stage = cells["X"], cells["stage"]
    tables["embryo"] = problems.Problem(X, stage, stage, X[stage == 2].mean(axis=0), 3)
    elpigraph(X[:100], X[0])  # compiles it
    row("table", "ends", "order", "seconds", "its ends", "its order", "its seconds", "ratio")
    for name, problem in tables.items():
        mine, theirs = scored(ours, problem), scored(elpigraph, problem)
        row(name, *mine, *theirs, theirs[2] / mine[2])

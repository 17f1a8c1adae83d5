"""Choose a tree's branches on a sample of the rows, and refine the best tree on all of them."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.decomposition.manifolds import search
from lowfold.decomposition.manifolds.isolated import within_reach, without_isolated
from lowfold.decomposition.manifolds.model import SplineModel, WeightedPoints
from lowfold.decomposition.manifolds.search import MARGIN, Manifold
from lowfold.decomposition.manifolds.skeleton import Skeleton
from lowfold.decomposition.manifolds.tree_grid import TreeGrid
from lowfold.decomposition.manifolds.tree_model import TreeModel
from lowfold.decomposition.manifolds.tree_starts import MIN_TWIG_ROWS, respanned, starting_trees
from lowfold.messages import RAISE_LIMITS
from lowfold.numerics.iteration import warn_unconverged

_SEARCH_ROWS = 1200
_MIN_ROWS = 30
_ANNEALED_STEPS, _PLAIN_STEPS = 4, 2
_CELLS = 40
_HALVINGS = 1
_EDGES_PER_CELL = 4
# A twig stands this many deviations of the noise clear of the rest. The two halves of an evenly
# filled band, which the likelihood would take for two branches, stand √12 apart.
_CLEARANCE = 4.5
# Rows on two branches may be this much further apart along the tree than on a curve, which allows
# for a fork of 40° where a curve may bend to 60°.
_FORK_DETOUR = 1.5


@dataclass(frozen=True)
class Tree:
    """A model and its splines as straight edges.

    The `annealed_evidence` is from before the last, plain steps. A fit that winds through the
    noise regains its evidence in those, so this is the one that tells a tree from a winding curve.
    """

    model: TreeModel
    skeleton: Skeleton
    annealed_evidence: float


def fit_tree(
    rows: WeightedPoints,
    spread: np.ndarray,
    *,
    bandwidth: float | None,
    tol: float,
    max_iter: int,
    name: str,
) -> Manifold[Skeleton]:
    """Fit a tree to `rows`, or the principal curve if they support no fork."""
    sample = rows.sample(_SEARCH_ROWS).inliers()
    if len(spread) > 1 and len(sample.points) >= _MIN_ROWS:
        trials = _Search(without_isolated(sample), spread, bandwidth, tol)
        best = trials.best()
        rows = within_reach(rows, best.skeleton, trials.rows)
        if trials.supports_forks(best):
            run = search.refined(best.model, rows, _SEARCH_ROWS, _HALVINGS, tol, max_iter)
            if not run.converged:
                warn_unconverged(name, run.n_iter, RAISE_LIMITS)
            skeleton = run.state.skeleton(_EDGES_PER_CELL).covering(rows.points)
            return Manifold(skeleton, run.state, run.n_iter, run.converged)
    curve = search.fit_manifold(
        rows, spread, 1, closed=False, bandwidth=bandwidth, tol=tol, max_iter=max_iter, name=name
    )
    skeleton = Skeleton.along(curve.mesh.vertices)
    return Manifold(skeleton, curve.model, curve.n_iter, curve.converged, curve.fallback)


@dataclass(frozen=True)
class _Search:
    """Short fits of trees to the same rows, on grids of one size, so that evidence compares."""

    rows: WeightedPoints
    spread: np.ndarray
    bandwidth: float | None
    tol: float

    def best(self) -> Tree:
        """The tree with most evidence, less the twigs and forks that it does not need."""
        trees = [self._cleared(self._trial(start)) for start in starting_trees(self.rows.points)]
        best = trees[search.most_evident([tree.model for tree in trees])]
        # EM cannot move a fork past another, so two branches may run side by side for a stretch.
        best = self._cleared(self._trial(respanned(best.model.skeleton(2))))
        return self._merged(self._simplified(best))

    def supports_forks(self, tree: Tree) -> bool:
        """Whether a tree has forks, follows the rows, and beats both a cloud and a curve."""
        if not tree.skeleton.twigs or self._is_tour(tree.skeleton):
            return False
        curves = search.trial_fits(self.rows, self.spread, 1, False, self.bandwidth, self.tol)
        path = search.mesh_of(curves[search.most_evident(curves)]).vertices
        curve = self._trial(Skeleton.along(path))
        rival = 0 if self._is_tour(curve.skeleton) else max(curve.annealed_evidence, 0)
        return self._is_decisive(tree.annealed_evidence - rival)

    def _trial(self, skeleton: Skeleton) -> Tree:
        grid = TreeGrid.like(skeleton, _CELLS)
        nodes = grid.nodes_at(grid.positions_of(skeleton.locate(self.rows.points), skeleton))
        model = TreeModel.started_at(self.rows, nodes, grid, self.spread, self.bandwidth)
        for _ in range(_ANNEALED_STEPS):
            model = model.step(self.rows)[0]
        annealed_evidence = model.evidence
        for _ in range(_PLAIN_STEPS):
            model = SplineModel.step(model, self.rows)[0]
        return Tree(model, model.skeleton(), annealed_evidence)

    def _is_decisive(self, gain: float) -> bool:
        return bool(gain * self.rows.weights.sum() > MARGIN)

    def _cleared(self, tree: Tree) -> Tree:
        """The tree refitted without the twigs that lie within the noise of the rest."""
        skeleton = tree.skeleton
        while skeleton.twigs:
            clearances = _clearances(skeleton, self.rows.points, tree.model.noise)
            if clearances.min() >= _CLEARANCE:
                break
            skeleton = skeleton.without(skeleton.twigs[clearances.argmin()])
        return tree if skeleton is tree.skeleton else self._cleared(self._trial(skeleton))

    def _simplified(self, tree: Tree) -> Tree:
        """Backward elimination of the least clear twig, until the evidence needs it."""
        while twigs := tree.skeleton.twigs:
            weakest = _clearances(tree.skeleton, self.rows.points, tree.model.noise).argmin()
            simpler = self._trial(tree.skeleton.without(twigs[weakest]))
            if self._is_decisive(tree.model.evidence - simpler.model.evidence):
                break
            tree = self._cleared(simpler)
        return tree

    def _merged(self, tree: Tree) -> Tree:
        """Join the nearest two forks, until the evidence needs them apart.

        Starts fork only in two, and a chain of forks that zigzags through a hub adds false length.
        """
        while links := tree.skeleton.links:
            shortest = min(links, key=lambda link: tree.skeleton.lengths[link[1:]].sum())
            simpler = self._trial(tree.skeleton.contracted(shortest))
            if self._is_decisive(tree.model.evidence - simpler.model.evidence):
                break
            tree = simpler
        return tree

    def _is_tour(self, skeleton: Skeleton) -> bool:
        places = skeleton.locate(self.rows.points)
        labels = skeleton.labels[places.edges]

        def separations(neighbours: np.ndarray) -> np.ndarray:
            detours = np.where(labels[neighbours] == labels[:, None], 1, _FORK_DETOUR)
            return skeleton.separations(places, neighbours) / detours

        return search.parts_neighbours(self.rows.points, places.squared_errors.mean(), separations)


def _clearances(skeleton: Skeleton, points: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """How far the outer tenth of each twig's rows stand from the rest, in deviations of the noise.

    Where a twig's own rows are noisier than the model's, theirs is the noise that counts.
    """
    white = replace(skeleton, vertices=skeleton.vertices / np.sqrt(noise))
    places = white.locate(points / np.sqrt(noise))
    nearest, labels = white.interpolate(white.vertices, places), white.labels[places.edges]
    clearances = np.zeros(len(white.twigs))
    for index, twig in enumerate(white.twigs):
        branch = white.labels[twig.max()]
        own = np.flatnonzero(labels == branch)
        if len(own) >= MIN_TWIG_ROWS:
            gaps = white.locate(nearest[own], except_branch=branch).squared_errors
            outer = np.sort(gaps)[-max(MIN_TWIG_ROWS, len(own) // 10)]
            variance = max(places.squared_errors[own].mean() / (len(noise) - 1), 1)
            clearances[index] = np.sqrt(outer / variance)
    return clearances

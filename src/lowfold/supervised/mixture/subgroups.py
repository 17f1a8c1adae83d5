"""Projection pursuit for a wider subspace with clusters, and the clusters in each class."""

from itertools import combinations

import numpy as np
from scipy.special import bdtr

from lowfold.numerics.parallel import row_chunks
from lowfold.supervised.mixture.model import Mixture, Rows
from lowfold.supervised.mixture.pilots import PILOT_ROWS, Starts, leading_frame, mean_frame
from lowfold.supervised.mixture.sampler import Chain

_BURN_IN, _DRAWS, _THIN = 80, 12, 8
_VALLEY_LEVEL, _SEARCH_COST = 0.01, 0.2


def clustered_directions(
    starts: Starts, frame: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` further directions, in rows, along which the rows cluster when `frame` is given.

    These chains are unguarded: a direction is welcome whether or not it bears on y.
    """
    rows, d = starts.rows, len(frame)
    if count == 0:
        return frame[:0]
    outside = np.linalg.svd(frame)[2][d:]
    rest, columns = rows.z @ outside.T, starts.columns @ outside.T
    # Subgroups show as principal components, or as directions of low kurtosis (FOBI).
    spread, low_kurtosis = columns.T @ columns, -(rest.T * np.vecdot(rest, rest)) @ rest
    extras = [leading_frame(candidate, count) @ outside for candidate in (spread, low_kurtosis)]
    runs = [_draws(rows, np.vstack([frame, extra]), rng) for extra in extras]
    wide = mean_frame(max(runs, key=lambda run: sum(draw.log_likelihood(rows) for draw in run)))
    return np.linalg.svd(frame @ wide.T)[2][d:] @ wide


def find_clusters(
    rows: Rows, fitted: np.ndarray, n_searched: int, rng: np.random.Generator
) -> np.ndarray:
    """Each row's cluster, from the most typical draw of a mixture of the `fitted` rows.

    The more dimensions were searched for one in which the rows cluster, the clearer a gap must be.
    """
    level = _VALLEY_LEVEL * np.exp(-_SEARCH_COST * n_searched)
    sample = rows.take(fitted[:PILOT_ROWS])
    mixture = _most_typical(_draws(sample, np.eye(rows.z.shape[1]), rng), sample)
    labels, groups = _cluster_labels(mixture, rows), rows.target.groups
    is_fitted = np.isin(np.arange(len(labels)), fitted)
    for group in np.unique(groups):
        members = groups == group
        labels[members] = _joined(rows.z[members], labels[members], is_fitted[members], level)
    return np.unique(labels, return_inverse=True)[1]


def _joined(z: np.ndarray, labels: np.ndarray, is_fitted: np.ndarray, level: float) -> np.ndarray:
    """Join clusters, the nearest first, until the fitted rows show a valley between every two.

    One draw of a mixture can cover a cluster, or a curved relation to y, with many components.
    """
    names, codes = np.unique(labels, return_inverse=True)
    means = np.array([z[labels == name].mean(axis=0) for name in names])
    residuals = z - means[codes]
    # The rows are white overall, so the identity is the weight of one more row.
    z = z @ np.linalg.cholesky(np.linalg.inv(residuals.T @ residuals + np.eye(z.shape[1])))
    while True:
        centres = {name: z[labels == name].mean(axis=0) for name in np.unique(labels)}
        pairs = sorted(
            (np.linalg.norm(centres[a] - centres[b]), a, b) for a, b in combinations(centres, 2)
        )
        for _, a, b in pairs:
            pair = z[is_fitted & np.isin(labels, [a, b])]
            if _valley_pvalue(pair, centres[a], centres[b]) > level:
                labels = np.where(labels == b, a, labels)
                break
        else:
            return labels


def _valley_pvalue(z: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """The p-value for fewer rows lying midway between two centres than round either of them."""
    step = end - start
    places = (z - start) @ step / max(step @ step, 1e-300)
    first, middle, last = np.histogram(places, [-0.25, 0.25, 0.75, 1.25])[0]
    return float(bdtr(middle, middle + min(first, last), 0.5))


def _draws(rows: Rows, frame: np.ndarray, rng: np.random.Generator) -> list[Mixture]:
    chain = Chain(rows, frame, frame[:0], rng)
    chain.run(1, _BURN_IN)
    return chain.run(_DRAWS, _THIN)


def _cluster_labels(mixture: Mixture, rows: Rows) -> np.ndarray:
    """Each row's likeliest component, numbered by group and by falling weight."""
    chunks = row_chunks(len(rows.z), len(mixture.atoms))
    best = np.concatenate([mixture.log_joint(rows.take(chunk)).argmax(axis=1) for chunk in chunks])
    groups, ranks = rows.target.groups, np.argsort(np.argsort(-mixture.log_weights))
    return np.unique(groups * ranks.shape[1] + ranks[groups, best], return_inverse=True)[1]


def _most_typical(draws: list[Mixture], rows: Rows) -> Mixture:
    """The draw whose clusters disagree least with the others', over pairs of rows (Dahl 2006)."""
    labels = [_cluster_labels(draw, rows) for draw in draws]
    pairs = np.array(
        [[np.sum(np.bincount(a * (b.max() + 1) + b) ** 2) for b in labels] for a in labels]
    )
    return draws[int(np.argmin(pairs.diagonal() - 2 * pairs.mean(axis=1)))]

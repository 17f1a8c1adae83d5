"""The wider subspace in which the rows form clusters, and the clusters within each class."""

import numpy as np

from lowfold.numerics.parallel import row_chunks
from lowfold.supervised.mixture.model import Mixture, Rows
from lowfold.supervised.mixture.pilots import Starts, leading_frame, mean_frame
from lowfold.supervised.mixture.sampler import Chain

_BURN_IN, _DRAWS, _THIN = 50, 30, 5


def find_subgroups(
    starts: Starts, frame: np.ndarray, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, Mixture]:
    """`width` directions, led by those nearest to `frame`, and the draw of most typical clusters.

    These chains are unguarded: any direction along which the rows clump is welcome.
    """
    rows, (d, q) = starts.rows, frame.shape
    outside = np.linalg.svd(frame)[2][d:]
    rest, columns = rows.z @ outside.T, starts.columns @ outside.T
    # Subgroups show as directions that many columns share, or as ones with light tails.
    spread, lightness = columns.T @ columns, -(rest.T * np.vecdot(rest, rest)) @ rest
    runs = []
    for candidate in (spread, lightness) if width > d else (None,):
        extra = outside[:0] if candidate is None else leading_frame(candidate, width - d) @ outside
        chain = Chain(rows, np.vstack([frame, extra]), np.empty((0, q)), rng)
        chain.run(1, _BURN_IN)
        runs.append(chain.run(_DRAWS, _THIN))
    draws = max(runs, key=lambda run: sum(draw.log_likelihood(rows) for draw in run[::3]))
    wide = mean_frame(draws)
    left, _, right = np.linalg.svd(frame @ wide.T)
    wide = np.vstack([left @ right[:d], right[d:]]) @ wide
    return wide, _most_typical(draws[::2], rows)


def cluster_labels(mixture: Mixture, rows: Rows) -> np.ndarray:
    """Each row's likeliest component in its group, numbered by group and then by falling weight."""
    chunks = row_chunks(len(rows.z), len(mixture.atoms))
    best = np.concatenate([mixture.log_joint(rows.take(chunk)).argmax(axis=1) for chunk in chunks])
    ranks = np.argsort(np.argsort(-mixture.log_weights, axis=1), axis=1)
    groups = rows.target.groups
    return np.unique(groups * ranks.shape[1] + ranks[groups, best], return_inverse=True)[1]


def _most_typical(draws: list[Mixture], rows: Rows) -> Mixture:
    """The draw whose clusters disagree least with the others', over pairs of rows (Dahl 2006)."""
    labels = [cluster_labels(draw, rows) for draw in draws]
    pairs = np.array(
        [[np.sum(np.bincount(a * (b.max() + 1) + b) ** 2) for b in labels] for a in labels]
    )
    return draws[int(np.argmin(pairs.diagonal() - 2 * pairs.mean(axis=1)))]

"""One joint draw of the effects from their posterior, given the estimated parameters.

The fit's Gaussian posterior misses the skewness in groups of a few rows. That matters little for
one group, but a check of a thousand would blame it on the model.
"""

import numpy as np

from lowfold.variational.mixed.analysis.record import family_of
from lowfold.variational.mixed.analysis.rows import Rows
from lowfold.variational.mixed.problem import Term
from lowfold.variational.mixed.response import Response

# A random walk in k dimensions, with steps of 2.4 / √k SDs, forgets its start in about 4 k steps.
_STEP = 2.4
_SWEEPS_PER_EFFECT = 20


def posterior_link(rows: Rows, response: Response, rng: np.random.Generator) -> np.ndarray:
    """η after a random walk of each level's effects, from their estimates."""
    family, eta = family_of(rows.model), rows.link
    copies = np.ones(len(eta)) if response.frequencies is None else response.frequencies
    linear, scale, _, observed = family.form(response.y, response.trials, copies)

    def log_density(eta: np.ndarray) -> np.ndarray:
        return linear * eta - scale * family.cumulant(eta, observed, order=0)[0]

    information = copies * response.sizes * family.information(eta)
    walks = [_start(rows, place, information) for place in range(len(rows.members))]
    density, widest = log_density(eta), max((term.Z.shape[1] for term, _, _ in walks), default=0)
    for _ in range(_SWEEPS_PER_EFFECT * widest):
        for term, effects, steps in walks:
            moves = np.einsum("mij,mj->mi", steps, rng.normal(size=effects.shape))
            moved = eta + term.at_rows(moves)
            proposed = log_density(moved)
            gains = np.bincount(term.codes, proposed - density)
            gains -= np.sum(moves * (effects + moves / 2), axis=1)
            is_taken = gains > -rng.exponential(size=len(gains))
            effects[is_taken] += moves[is_taken]
            eta, density = np.where(is_taken[term.codes], [moved, proposed], [eta, density])
    return eta


def _start(rows: Rows, place: int, information: np.ndarray) -> tuple[Term, np.ndarray, np.ndarray]:
    """A grouping whose effects have a standard normal prior, their estimates, and steps' roots."""
    name, (positions, Z) = list(rows.model.group_effects_)[place], rows.members[place]
    root, (codes, levels) = rows.model.estimates_.roots[name], rows.design.groups(name)
    term = Term(codes, Z @ root, len(levels), (len(root),))
    estimates = np.zeros((len(levels), len(root)))
    is_known = positions >= 0
    estimates[codes[is_known]] = rows.model.group_effects_[name].to_numpy()[positions[is_known]]
    sds = np.linalg.norm(root, axis=1).clip(1e-300)  # the effects may have very different units
    effects = estimates / sds @ np.linalg.pinv(root / sds[:, None], rtol=1e-8).T
    precisions, axes = np.linalg.eigh(term.level_sums(term.Z * information[:, None]))
    return term, effects, _STEP * axes / np.sqrt(len(root) * (1 + precisions.clip(0)))[:, None]

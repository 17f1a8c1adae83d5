"""The whole analysis, from checked rows to a posterior."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.memory import require_room
from lowfold.model_selection.clustering import of_rows
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.supervised.mixture.grouped import Grouped
from lowfold.supervised.mixture.markers import marked_split
from lowfold.supervised.mixture.model import Rows
from lowfold.supervised.mixture.pilots import Starts, good_pilots
from lowfold.supervised.mixture.posterior import Posterior, sample_posterior
from lowfold.supervised.mixture.selection import CrossValidation, fits_beyond_chance
from lowfold.supervised.mixture.subgroups import clustered_directions, find_clusters
from lowfold.supervised.mixture.target import MixtureTarget
from lowfold.supervised.mixture.workspace import Workspace, without_outliers


@dataclass(frozen=True)
class Settings:
    """The estimator's checked arguments, with None for "auto"."""

    dimension: int | None
    width: int | None
    n_chains: int
    n_draws: int
    max_r_hat: float
    n_jobs: int | None


@dataclass(frozen=True)
class Analysis:
    """A posterior, and what was learned on the way to it."""

    space: Workspace
    posterior: Posterior
    structure_found: bool
    n_guarded: int
    narrowing_variance: float
    structure_components: np.ndarray
    clusters: np.ndarray
    outliers: np.ndarray


def analyse(
    X: np.ndarray,
    target: MixtureTarget,
    shuffle: Shuffle,
    settings: Settings,
    rng: np.random.Generator,
    grouped: Grouped | None,
) -> Analysis:
    """Whiten the distinct rows, choose the dimension and the starts, and run the chains."""
    distinct = shuffle.distinct if grouped is None else grouped.rows
    at_least = max(settings.dimension or 1, settings.width or 1)
    kept, space = without_outliers(X[distinct], target.take(distinct), at_least)
    used = distinct[kept]
    rows, q = Rows(space(X), target).take(used), space.whitening.shape[1]
    _require_room_for_draws(settings, target, q)
    judging, piloting, sampling, splitting = rng.spawn(4)

    clustering = of_rows(grouped.clustering, kept) if grouped else None
    validation = CrossValidation(X, target, used, judging, settings.n_jobs, clustering)
    d = settings.dimension or validation.dimension(q)
    starts = Starts(rows, space.correlations)
    pilots = good_pilots(starts, d, piloting, settings.n_jobs)
    # Directions that were chosen with y fit its own rows whether or not it is related to them.
    if grouped is None:
        is_plain = not space.is_narrowed and fits_beyond_chance(pilots[0], starts.rows)
    else:
        is_plain = grouped.structure_found
    found = is_plain or validation.finds_structure(d)
    if not found:
        pilots = [replace(pilot, guarded=np.eye(q)) for pilot in pilots]
    max_r_hat = settings.max_r_hat if found else np.inf
    posterior = sample_posterior(
        rows, pilots, settings.n_chains, settings.n_draws, max_r_hat, sampling, settings.n_jobs
    )

    # The chains take the narrowing as given. Folds that each narrow anew show what that hides.
    # Folds of whole groups likewise show what dependence the thinning has left.
    hidden = 0.0
    if space.is_narrowed or grouped:
        total = validation.jackknife_variance(space.whitening @ posterior.mean, space.root)
        hidden = max(total - float(np.mean(posterior.distances**2)), 0)

    extra = max((settings.width or min(d + 1, q)) - d, 0)
    further = clustered_directions(starts, posterior.mean.T, extra, splitting)
    wide = space.whitening @ np.hstack([posterior.mean, further.T])
    is_wide = X.shape[1] > len(used)
    split = marked_split(X[used], rows.target.groups, splitting) if extra and is_wide else None
    if split:
        wide = np.insert(wide, d, split.direction, axis=1)[:, :-1]
    wide_space = space.within(wide)
    clusters = find_clusters(Rows(wide_space(X), target), used, q - d if extra else 0, splitting)
    if split:
        clusters = split.refine(clusters, X, target.groups)
    outliers = np.flatnonzero(np.isin(shuffle.originals, np.delete(distinct, kept)))
    return Analysis(
        space,
        posterior,
        found,
        len(pilots[0].guarded),
        hidden,
        wide_space.whitening.T,
        clusters,
        outliers,
    )


def _require_room_for_draws(settings: Settings, target: MixtureTarget, q: int) -> None:
    """Each draw holds its components, and a few copies of its frame."""
    count, d = settings.n_chains * settings.n_draws, settings.dimension or 1
    entries = target.n_groups * target.n_atoms * (d + 2) + 4 * d * q + d * d
    require_room(8 * count * entries, f"{count:,} draws", "Lower n_draws or n_chains.")

"""Run the chains, and summarise their draws on the Grassmann manifold."""

from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np

from lowfold.numerics.diagnostics import effective_sample_size, r_hat
from lowfold.numerics.jobs import job_map
from lowfold.numerics.parallel import thread_map
from lowfold.spaces.grassmann import Grassmann
from lowfold.spaces.procrustes import align
from lowfold.supervised.inverse.candidates import SliceMoments, save_candidate, sir_candidate
from lowfold.supervised.mixture.model import Mixture, Rows
from lowfold.supervised.mixture.pilots import PILOT_ROWS, Pilot, leading_frame
from lowfold.supervised.mixture.sampler import Chain

_THINNINGS = (3, 6, 12, 24, 48)
# Any chains may go this far. Exact ones that still disagree go on while sweeps are cheap.
_USUAL_THINNING = 12
# A sweep costs as much as its rows and this many more. The budget is that cost times the thinning.
_OVERHEAD_ROWS, _BUDGET = 400, 36_000
# At the defaults, the 400 effective draws that make R-hat and a 95% quantile reliable.
_EFFECTIVE_SHARE = 0.4
# Guarded chains this far apart are in different modes, which more sweeps will not join.
_HOPELESS_R_HAT = 1.5
# In more directions than this the modes are many, and each sweep is dear.
_MAX_JOINABLE = 5
_PREDICTIVE_DRAWS = 200
# With fewer rows than this a sweep is mostly Python, and threads would only queue for it.
_THREADED_ROWS = 1000


@dataclass(frozen=True)
class Posterior:
    """Draws of a subspace of the whitened rows.

    Attributes
    ----------
    mean : ndarray of shape (q, d)
        An orthonormal basis of the Karcher mean, led by the direction most related to y.
    bases : ndarray of shape (n_chains, n_draws, q, d)
        Each draw's orthonormal basis that is nearest to `mean`.
    distances : ndarray of shape (n_chains, n_draws)
        From each draw to the mean.
    mixtures : list of Mixture
        Some of the draws in full, for prediction.
    """

    mean: np.ndarray
    bases: np.ndarray
    distances: np.ndarray
    r_hat: float
    effective_sample_size: float
    mixtures: list[Mixture]
    n_sweeps: int

    @classmethod
    def of(cls, chains: list[list[Mixture]], rows: Rows, n_sweeps: int) -> "Posterior":
        draws, space = [draw for chain in chains for draw in chain], Grassmann()
        bases, shape = np.array([draw.frame.T for draw in draws]), (len(chains), -1)
        d = bases.shape[2]
        if d == bases.shape[1]:  # every draw is the whole space
            mean, traces = np.eye(d), np.zeros((1, len(draws)))
        else:
            # The averager does not warn that a diffuse posterior has no one mean.
            mean = space.averager(bases)(np.full((1, len(bases)), 1 / len(bases))).points[0]
            # Chains in different modes can be equally far from the mean, but not from one draw.
            traces = np.array([space.distance(bases, base) for base in (mean, bases[0])])
        mean = _ordered(mean, rows)
        kept = np.linspace(0, len(draws) - 1, min(len(draws), _PREDICTIVE_DRAWS)).astype(int)
        return cls(
            mean,
            align(bases, mean, reflect=True).aligned.reshape(*shape, *mean.shape),
            traces[0].reshape(shape),
            max(r_hat(trace.reshape(shape)) for trace in traces),
            min(effective_sample_size(trace.reshape(shape)) for trace in traces),
            [draws[index] for index in kept],
            n_sweeps,
        )


def sample_posterior(
    rows: Rows,
    pilots: list[Pilot],
    n_chains: int,
    n_draws: int,
    max_r_hat: float,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> Posterior:
    """Start the chains at the pilots in turn. Double their length until they agree and mix."""
    chains = [
        Chain(rows, pilot.draws[-1].frame, pilot.guarded, own, learns_base=not pilot.guarded.size)
        for pilot, own in zip(cycle(pilots), rng.spawn(n_chains))
    ]
    each = thread_map if len(rows.z) >= _THREADED_ROWS else map

    def advance(count: int, thin: int) -> tuple[list[Mixture], ...]:
        resume = partial(Chain.resume, rows=rows, n_draws=count, thin=thin)
        chains[:], fresh = zip(*job_map(resume, chains, n_jobs, each), strict=True)
        return fresh

    n_sweeps = n_draws // 2
    advance(1, n_sweeps)
    sound: list[list[Mixture]] = [[] for _ in chains]
    is_exact = not pilots[0].guarded.size
    for thin in _THINNINGS:
        count = n_draws - len(sound[0])
        draws = [old + new for old, new in zip(sound, advance(count, thin), strict=True)]
        n_sweeps += count * thin
        posterior = Posterior.of(draws, rows, n_sweeps)
        agree = posterior.r_hat <= max_r_hat
        mix = posterior.effective_sample_size >= _EFFECTIVE_SHARE * n_chains * n_draws
        if thin < _USUAL_THINNING:
            may_help = not (agree and mix) and (is_exact or posterior.r_hat < _HOPELESS_R_HAT)
        else:
            is_cheap = 2 * thin * (len(rows.z) + _OVERHEAD_ROWS) <= _BUDGET
            may_help = not agree and is_exact and is_cheap and posterior.r_hat < _HOPELESS_R_HAT
        if not may_help or max_r_hat == np.inf or posterior.mean.shape[1] > _MAX_JOINABLE:
            break
        # Chains that disagree may still have been settling, so their draws count as burn-in.
        sound = [chain[1::2] if agree else [] for chain in draws]
    return posterior


def _ordered(basis: np.ndarray, rows: Rows) -> np.ndarray:
    """Rotate a basis so that its first scores differ most between the slices of y."""
    rows = rows.take(slice(10 * PILOT_ROWS))
    slices = SliceMoments.of(rows.z @ basis, rows.target.slices())
    candidate = 2 * sir_candidate(slices) + save_candidate(slices)
    return basis @ leading_frame(candidate, basis.shape[1]).T

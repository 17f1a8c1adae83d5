"""Short pilot chains from several starts. The best predictor of y starts the main chains."""

from dataclasses import dataclass

import numpy as np

from lowfold.numerics.jobs import job_map
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.parallel import thread_map
from lowfold.supervised.index_model.opg import refined_directions
from lowfold.supervised.inverse.candidates import (
    SliceMoments,
    localized_candidate,
    save_candidate,
    sir_candidate,
)
from lowfold.supervised.mixture.guard import directions_to_guard
from lowfold.supervised.mixture.model import Mixture, Rows, log_gains
from lowfold.supervised.mixture.sampler import Chain

PILOT_ROWS = 2000
_DRAWS, _THIN = 8, 5
# Pilots this many nats behind the best start chains too, so that R-hat sees their modes.
_TIE = 8.0


@dataclass(frozen=True)
class Pilot:
    """A short chain's later draws, guarded directions, gain at each row, and kind of start."""

    draws: list[Mixture]
    guarded: np.ndarray
    scores: np.ndarray
    start: int

    @classmethod
    def run(
        cls,
        rows: Rows,
        start: int,
        frame: np.ndarray,
        guarded: np.ndarray,
        rng: np.random.Generator,
    ) -> "Pilot":
        chain = Chain(rows, frame, guarded, rng)
        chain.run(1, _DRAWS * _THIN)
        draws = chain.run(_DRAWS, _THIN)
        return cls(draws, guarded, log_gains(draws, rows), start)

    @property
    def frame(self) -> np.ndarray:
        return mean_frame(self.draws)

    def trails(self, other: "Pilot") -> bool:
        """Whether `other` predicts y better, by more than two short chains differ by chance."""
        differences = other.scores - self.scores
        return differences.sum() > 3 + 2 * np.sqrt(len(differences)) * differences.std()


class Starts:
    """The directions as ordered by SIR, SAVE, localized SIR and refined OPG."""

    def __init__(self, rows: Rows, columns: np.ndarray) -> None:
        self.rows = rows = rows.head(PILOT_ROWS)
        self.columns, z = columns, rows.z
        codes = rows.target.slices()
        slices = SliceMoments.of(z, codes)
        # The rows of `columns` take whitened rows back to standardised ones.
        standardised = z @ np.linalg.qr(columns).R.T
        self.candidates = [
            sir_candidate(slices) + save_candidate(slices) / 100,
            save_candidate(slices),
            localized_candidate(z, codes, 6),
            localized_candidate(z, codes, 10, standardised),
        ]
        outputs = rows.target.contrasts()
        self.by_gradients = (
            refined_directions(z, outputs, np.ones(z.shape[1])) if outputs.any() else None
        )

    def frames(self, d: int) -> list[np.ndarray]:
        frames = [leading_frame(candidate, d) for candidate in self.candidates]
        if self.by_gradients is not None and d < len(self.by_gradients):
            frames.append(_signed(np.linalg.qr(self.by_gradients[:, :d])[0].T))
        return frames


def good_pilots(
    starts: Starts,
    d: int,
    rng: np.random.Generator,
    n_jobs: int | None = None,
    only: int | None = None,
) -> list[Pilot]:
    """Pilots that guard as little as they can and predict y as well as any, from the best down.

    They come from every kind of start, or `only` from one.
    """
    rows, frames = starts.rows, dict(enumerate(starts.frames(d)))
    if only is not None and only in frames:
        frames = {only: frames[only]}
    everything = np.eye(rows.z.shape[1])
    tasks = [(*start, guard) for guard in (everything[:0], everything) for start in frames.items()]
    jobs = list(zip(tasks, rng.spawn(len(tasks)), strict=True))
    pilots = list(job_map(lambda job: Pilot.run(rows, *job[0], job[1]), jobs, n_jobs, thread_map))
    free, conditional = _contenders(pilots[: len(frames)]), _contenders(pilots[len(frames) :])
    leaders = conditional if free[0].trails(conditional[0]) else free
    frame = leaders[0].frame
    attractors = np.vstack([_farthest(pilot.frame, frame) for pilot in pilots[: len(frames)]])
    guarded = directions_to_guard(rows.z, frame, starts.columns, attractors)
    if leaders is free and not len(guarded):
        return free
    partial = Pilot.run(rows, leaders[0].start, frame, guarded, rng)
    return conditional if partial.trails(conditional[0]) else [partial]


def mean_frame(draws: list[Mixture]) -> np.ndarray:
    """The leading eigenvectors of the draws' mean projector, in rows."""
    stacked = np.vstack([draw.frame for draw in draws])
    return leading_frame(stacked.T @ stacked, len(draws[0].frame))


def leading_frame(matrix: np.ndarray, d: int) -> np.ndarray:
    """The `d` leading eigenvectors, in rows."""
    return _signed(leading_eigenpairs(matrix)[1][:, :d].T)


def _signed(frame: np.ndarray) -> np.ndarray:
    return frame * np.where(frame.sum(axis=1, keepdims=True) < 0, -1, 1)


def _contenders(pilots: list[Pilot]) -> list[Pilot]:
    ranked = sorted(pilots, key=lambda pilot: -pilot.scores.sum())
    return [pilot for pilot in ranked if pilot.scores.sum() >= ranked[0].scores.sum() - _TIE]


def _farthest(frame: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The directions of `frame` that lie more than 30° from the span of `reference`."""
    _, sines, directions = np.linalg.svd(frame - frame @ reference.T @ reference)
    return directions[: len(sines)][sines > 0.5]

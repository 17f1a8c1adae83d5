"""The independent units of a study, and resamples of them that depend only on a seed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowfold.memory import require_room
from lowfold.numerics.iteration import progress
from lowfold.numerics.jobs import job_map
from lowfold.numerics.moments import group_sums
from lowfold.numerics.parallel import threads
from lowfold.numerics.sampling import generator
from lowfold.validation import check_groups, check_positive

# A batch's generator takes as much memory as this many numbers.
_GENERATOR_NUMBERS = 128


@dataclass(frozen=True)
class Units:
    """The unit that each row belongs to: its group, or itself where there are no groups.

    Units are numbered by their rows' values, so that a draw for unit 0, 1, … means the same
    whatever the order of the rows and the names of the groups.
    """

    codes: np.ndarray
    count: int

    @classmethod
    def of(cls, groups: Any, *tables: np.ndarray) -> "Units":
        """Read `groups`, for rows that `tables` describe: the responses, then the predictors."""
        codes = check_groups(groups, len(tables[0]))
        ranks = _ranks(tables)
        # Sums of whole numbers are exact, and so are the same in any order.
        keys = np.bincount(codes, np.random.default_rng(0).integers(2**32, size=len(codes))[ranks])
        return cls(np.argsort(np.argsort(keys, kind="stable"))[codes], len(keys))

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def totals(self, table: np.ndarray) -> np.ndarray:
        """The sum of each unit's rows."""
        return group_sums(table, self.codes, self.count)

    def signs(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """`size` rows of a random sign for each unit, as in the wild bootstrap."""
        return random_signs(rng, size, self.count)


def random_signs(rng: np.random.Generator, size: int, count: int) -> np.ndarray:
    """`size` rows of `count` numbers, each −1 or 1."""
    octets = rng.integers(256, size=(size, -(-count // 8)), dtype=np.uint8)
    return 2.0 * np.unpackbits(octets, axis=1, count=count) - 1


def resample(
    draw: Callable[[np.random.Generator, int], np.ndarray],
    n_resamples: int,
    random_state: Any,
    n_jobs: int | None,
    batch_size: int = 128,
    width: int = 1,
) -> np.ndarray:
    """Stack the results of ``draw(rng, size)`` for batches that add up to `n_resamples`.

    Each batch has a generator of its own, so `n_jobs` never changes the result. They run on
    threads, unless ``joblib.parallel_config`` names another backend. A resample's result holds
    `width` numbers.
    """
    require_resamples(n_resamples, width + _GENERATOR_NUMBERS / batch_size)
    sizes = np.diff([*range(0, n_resamples, batch_size), n_resamples]).tolist()
    children = np.random.default_rng(generator(random_state).integers(2**63)).spawn(len(sizes))
    tasks, batches = list(zip(children, sizes, strict=True)), []
    with threads(1), progress("Resampling") as tick:
        for batch in job_map(lambda task: draw(*task), tasks, n_jobs):
            batches.append(batch)
            tick()
    return np.concatenate(batches)


def require_resamples(n_resamples: int, width: float) -> None:
    """Refuse a count that is not one, or whose results, of `width` numbers each, cannot be held."""
    check_positive("n_resamples", n_resamples, whole=True)
    # They are joined, and then sorted or transformed, which makes three copies.
    require_room(24 * width * n_resamples, f"{n_resamples:,} resamples", "Lower n_resamples.")


def monte_carlo_pvalue(observed: Any, resampled: np.ndarray) -> Any:
    """The share of the statistics, the observed one included, that are at least as large."""
    # A resample that repeats the data must count, however it was rounded.
    smaller = np.searchsorted(np.sort(resampled), observed - 1e-9 * np.abs(observed))
    return (len(resampled) + 1 - smaller) / (len(resampled) + 1)


def _ranks(tables: tuple[np.ndarray, ...]) -> np.ndarray:
    """Each row's place in dictionary order, which equal rows share."""
    n = len(tables[0])
    ranks = np.zeros(n, int)
    for table in tables:
        for column in table.reshape(n, -1).T:
            values = [_text(item) for item in column] if column.dtype == object else column
            places = np.unique(values, return_inverse=True)[1]
            ranks = np.unique(ranks * n + places, return_inverse=True)[1]
            if ranks.max() == n - 1:
                return ranks
    return ranks


def _text(item: Any) -> str:
    """An object's `repr`, unless that is only its address, which changes from run to run."""
    return "" if type(item).__repr__ is object.__repr__ else repr(item)

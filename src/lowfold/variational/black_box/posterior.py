"""The result of `approximate_posterior`."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lowfold.numerics.sampling import generator
from lowfold.state import saved
from lowfold.validation import check_level, check_positive


@saved("ApproximatePosterior")
@dataclass(frozen=True, repr=False, eq=False)
class ApproximatePosterior:
    """The Gaussian N(`mean`, `covariance`), and how far to trust it.

    Attributes
    ----------
    mean : ndarray of shape (d,)
    covariance : ndarray of shape (d, d)
        The linear response, widened for mildly heavy tails. Intervals and samples use it.
    variational_covariance : ndarray of shape (d, d)
        The covariance of the q that maximises the ELBO.
    mean_field_covariance : ndarray of shape (d, d)
        That of the diagonal Gaussian nearest to q, which in the diagonal family is q itself.
    elbo_history : ndarray
        The ELBO at the start and after each step.
    log_evidence, log_evidence_error : float
        The log of the density's integral by importance sampling, and its standard error.
    tail_shape : float
        The Pareto shape of the importance weights. Above 0.7, `log_evidence` is unreliable.
    problems : list of str
        The reasons not to trust the fit, in words.
    names : list of str
    family : {"full", "diagonal"}
    converged : bool
    n_calls : int
        How often the log density was called.
    """

    mean: np.ndarray
    covariance: np.ndarray
    variational_covariance: np.ndarray
    mean_field_covariance: np.ndarray
    elbo_history: np.ndarray
    log_evidence: float
    log_evidence_error: float
    tail_shape: float
    problems: list[str]
    names: list[str]
    family: str
    converged: bool
    n_calls: int

    @property
    def elbo(self) -> float:
        """The evidence lower bound, with its expectation taken over the fixed draws."""
        return float(self.elbo_history[-1])

    @property
    def n_iter(self) -> int:
        return len(self.elbo_history) - 1

    @property
    def sd(self) -> np.ndarray:
        """The corrected standard deviations."""
        return np.sqrt(self.covariance.diagonal())

    @property
    def trustworthy(self) -> bool:
        """Whether the checks found no problem."""
        return not self.problems

    @property
    def diagnostic(self) -> str:
        """The verdict of the checks, in words."""
        if self.problems:
            return " ".join(["Do not trust this approximation.", *self.problems])
        if self.tail_shape > 0.7:
            return (
                "No problem found with the means and SDs, but the importance weights are too "
                "uneven to check them closely, or to rely on the log evidence."
            )
        return "No problem found."

    def interval(self, level: float = 0.95) -> np.ndarray:
        """Central credible intervals, of shape (d, 2)."""
        check_level(level)
        return self.mean[:, None] + np.outer(self.sd, [-1, 1]) * ndtri((1 + level) / 2)

    def sample(self, n_samples: int = 1000, random_state: Any = None) -> np.ndarray:
        """Draws of shape (n_samples, d)."""
        check_positive("n_samples", n_samples, whole=True)
        # The correlations are factorised, so that small scales are not lost beside large ones.
        variances, axes = np.linalg.eigh(self.covariance / np.outer(self.sd, self.sd))
        z = generator(random_state).standard_normal((n_samples, len(self.mean)))
        return self.mean + (z * np.sqrt(variances.clip(0))) @ axes.T * self.sd

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each parameter: its mean, SD and interval."""
        low, high = self.interval(level).T
        columns = {f"{50 * (1 - level):g}%": low, f"{50 * (1 + level):g}%": high}
        return pd.DataFrame({"mean": self.mean, "sd": self.sd, **columns}, index=self.names)

    def __repr__(self) -> str:
        lines = [
            f"Gaussian approximation ({self.family}), {self.n_iter} steps, {self.n_calls:,} calls",
            self.summary().to_string(max_rows=20, float_format="{:.5g}".format),
            f"Bound {self.elbo:.3f}, log evidence {self.log_evidence:.3f} "
            f"± {self.log_evidence_error:.3f}, tail shape {self.tail_shape:.2f}",
            textwrap.fill(self.diagnostic, 88),
        ]
        return "\n".join(lines)

"""The time of means and distances in curved spaces."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import eigh

from benchmarks.harness import SelfTimed, Unavailable, benchmark, compare, optional, shared_file
from lowfold.spaces import AffineInvariant, Grassmann

_NOT_INSTALLED = 3
_GEOMSTATS = f"""
import sys, time
import numpy as np
try:
    from geomstats.geometry.grassmannian import Grassmannian
    from geomstats.learning.frechet_mean import FrechetMean
except ImportError:
    sys.exit({_NOT_INSTALLED})
bases = np.load("bases.npy")
projectors = bases @ bases.transpose(0, 2, 1)
estimator = FrechetMean(Grassmannian(*bases.shape[1:]))
estimator.fit(projectors[:5])
start = time.perf_counter()
mean = estimator.fit(projectors).estimate_
seconds = time.perf_counter() - start
np.savez("answer.npz", basis=np.linalg.eigh(mean)[1][:, -bases.shape[2]:], seconds=seconds)
"""


def geomstats_mean(bases):
    """Geomstats needs NumPy 1.26, so it runs in the interpreter that GEOMSTATS_PYTHON names."""
    python = os.environ.get("GEOMSTATS_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "bases.npy"), bases)
        run = subprocess.run([python, "-c", _GEOMSTATS], cwd=folder, capture_output=True, text=True)
        if run.returncode == _NOT_INSTALLED:
            raise Unavailable("geomstats is not installed; set GEOMSTATS_PYTHON")
        if run.returncode:
            raise RuntimeError(f"geomstats failed:\n{run.stderr}")
        with np.load(Path(folder, "answer.npz")) as answer:
            return SelfTimed(answer["basis"], float(answer["seconds"]))


def pyriemann_means(matrices, weights):
    mean = optional("pyriemann.geometry.mean").mean_riemann
    return np.array([mean(matrices, sample_weight=row) for row in weights])


@benchmark("spaces-speed-affine-invariant")
def affine_invariant():
    """Means of sample covariances. The error is the largest gradient left at the first five."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(500, 30, 10)) @ rng.normal(size=(10, 10))
    matrices, weights = samples.mT @ samples / 30, rng.dirichlet(np.ones(500), size=100)

    def gradient(mean, row):
        spectra = (eigh(matrix, mean) for matrix in matrices)
        logs = [(vectors * np.log(values)) @ vectors.T for values, vectors in spectra]
        factor = np.linalg.cholesky(mean)
        return np.linalg.norm(factor.T @ np.tensordot(row, logs, axes=1) @ factor)

    compare(
        "100 weighted means of 500 matrices, 10 × 10",
        lambda: AffineInvariant().mean(matrices, weights),
        {"pyRiemann": lambda: pyriemann_means(matrices, weights)},
        lambda means: max(map(gradient, means[:5], weights)),
        "3× pyRiemann",
    )


@benchmark("spaces-speed-pairwise")
def pairwise():
    """All affine-invariant distances. The error is the largest among those to the last matrix."""
    peer = optional("pyriemann.geometry.distance").pairwise_distance
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=(n, 3 * k, k)) for n, k in [(500, 3), (300, 10)]]
    with np.load(shared_file("data/erp_covariances.npz")) as file:
        stacks = [file["covariances"], *(sample.mT @ sample for sample in samples)]
    for matrices in stacks:
        spectra = [eigh(matrix, matrices[-1], eigvals_only=True) for matrix in matrices]
        expected = np.linalg.norm(np.log(spectra), axis=1)
        compare(
            "Distances among {} matrices, {} × {}".format(*matrices.shape),
            partial(AffineInvariant().pairwise, matrices),
            {"pyRiemann": partial(peer, matrices, metric="riemann")},
            lambda distances, expected=expected: np.abs(distances[-1] - expected).max(),
            "2× pyRiemann",
        )


@benchmark("spaces-speed-grassmann")
def grassmann():
    """The mean of noisy copies of a subspace. The error is the gradient left at the answer."""
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(np.eye(50, 3) + 0.05 * rng.normal(size=(1000, 50, 3)))[0]

    def gradient(mean):
        slopes = bases @ np.linalg.inv(mean.T @ bases) - mean
        left, tangents, right = np.linalg.svd(slopes, full_matrices=False)
        return np.linalg.norm(np.mean(left * np.arctan(tangents)[:, None] @ right, axis=0))

    compare(
        "The mean of 1,000 subspaces, p = 50, d = 3",
        lambda: Grassmann().mean(bases),
        {"geomstats": lambda: geomstats_mean(bases)},
        gradient,
        "300× geomstats",
    )

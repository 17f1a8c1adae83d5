"""The peers of gradient learning. Each returns a p × d basis."""

import contextlib
import io

import numpy as np

from benchmarks.harness import optional
from benchmarks.r_peers import run_r


def mave(X, y, d, repeats=3):
    call = 'mave.compute(x, y, method = "meanMAVE")'
    return run_r("MAVE", call, f"fit$dir[[{d}]]", repeats, x=X, y=y)


def xrfm(X, y, d):
    """Defaults, standardised input, an 80/20 split, and the eigenvectors of its outer product."""
    model, torch = optional("xrfm").xRFM(device="cpu", verbose=False), optional("torch")
    scale, cut = X.std(axis=0), len(X) * 4 // 5
    Z = torch.tensor((X - X.mean(axis=0)) / scale, dtype=torch.float32)
    target = torch.tensor((y - y.mean()) / y.std(), dtype=torch.float32)[:, None]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model.fit(Z[:cut], target[:cut], Z[cut:], target[cut:])
    product = sum(matrix.numpy() for matrix in model.collect_best_agops())
    return np.linalg.eigh(product)[1][:, -d:] / scale[:, None]

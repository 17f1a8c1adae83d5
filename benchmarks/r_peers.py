"""Run a peer from R, which times itself so that starting R and passing data are not counted."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import SelfTimed, Unavailable

_NOT_INSTALLED = 3
_SCRIPT = """
if (!suppressMessages(require({package}, quietly = TRUE))) quit(status = {not_installed})
load_array <- function(name, shape) {{
  values <- readBin(name, "double", prod(shape))
  if (length(shape) > 1) array(values, shape) else values
}}
{inputs}
work <- function() {{ {call} }}
fit <- work()
seconds <- 0
if ({repeats} > 0) seconds <- median(replicate({repeats}, {{
  start <- Sys.time(); work(); as.numeric(Sys.time() - start, units = "secs")
}}))
answer <- as.array({answer})
writeBin(as.double(c(seconds, length(dim(answer)), dim(answer), answer)), "answer")
"""


def run_r(package, call, answer="fit", repeats=3, **arrays):
    """Evaluate ``fit <- call`` on the named `arrays`, and return the array `answer`.

    R is the ``Rscript`` on the path, or the one that the variable RSCRIPT names.
    """
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript is None:
        raise Unavailable("R is not installed")
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for name, array in arrays.items():
            np.asarray(array, float).T.tofile(Path(folder, name))
            inputs.append(f'{name} <- load_array("{name}", c{list(np.shape(array))})')
        script = _SCRIPT.format(
            package=package,
            not_installed=_NOT_INSTALLED,
            inputs="\n".join(inputs).replace("[", "(").replace("]", ")"),
            call=call,
            repeats=repeats,
            answer=answer,
        )
        Path(folder, "peer.R").write_text(script)
        run = subprocess.run([rscript, "peer.R"], cwd=folder, capture_output=True, text=True)
        if run.returncode == _NOT_INSTALLED:
            raise Unavailable(f"the R package {package} is not installed")
        if run.returncode:
            raise RuntimeError(f"{package} failed:\n{run.stderr}")
        seconds, n_axes, *rest = np.fromfile(Path(folder, "answer"))
    shape, values = np.array(rest[: int(n_axes)], int), np.array(rest[int(n_axes) :])
    return SelfTimed(values.reshape(shape, order="F"), seconds)

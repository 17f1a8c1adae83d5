"""The plain estimator: a shared gradient field plus one for each task, in a kernel's space."""

import numpy as np

from lowfold.model_selection.clustering import Clustering
from lowfold.numerics.gradient_field import evaluate_field
from lowfold.numerics.iteration import Run
from lowfold.numerics.kernels import Kernel, KernelFeatures
from lowfold.supervised.gradient.rkhs_gradients import GradientField, Settings, learn_gradients


def learn_task_gradients(
    X: np.ndarray,
    Y: np.ndarray,
    tasks: np.ndarray,
    settings: Settings,
    clustering: Clustering | None,
) -> tuple[GradientField, list[GradientField], Run, tuple[float, ...]]:
    """The shared field, each task's own, the solver's run, and the bandwidths and penalties.

    The sum f₀ + fₜ is one field under a kernel on rows and tasks, so one solve gives all of them.
    """
    joint, run, used = learn_gradients(X, Y, settings, len(X), tasks, clustering)
    _, kernel_bandwidth, penalty, task_penalty = used
    kernel = Kernel(settings.kernel, kernel_bandwidth, settings.degree)
    inducing, owners = joint.features.inducing[:, :-1], joint.features.inducing[:, -1]
    heights = evaluate_field(joint.features.whitening, joint.kernel_coefficients)

    def field(rows: np.ndarray, factor: float) -> GradientField:
        if not rows.any():  # more tasks than inducing points
            return field(np.arange(len(rows)) == 0, 0)
        features = KernelFeatures.at(inducing[rows], kernel)
        coefficients = evaluate_field(features(inducing[rows]).T, factor * heights[rows])
        return GradientField(features, coefficients)

    own = [field(owners == t, penalty / task_penalty) for t in range(tasks.max() + 1)]
    return field(owners >= 0, 1), own, run, used

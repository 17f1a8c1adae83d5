"""The scalar loops of one sweep. Their random numbers are drawn by the caller."""

import math

import numpy as np

from lowfold.numerics.compiled import compiled

# A component this many nats behind the best has under 1e-7 of its weight.
_NEGLIGIBLE = 17.0


@compiled
def _weigh(
    point: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, out: np.ndarray, near: np.ndarray
) -> tuple[int, float]:
    """List in `near` the components whose exp(offsets + point · slopes) is not negligible.

    `out` gets their weights, in the same order. Returns their number and their total weight.
    """
    size = len(out)
    for k in range(size):
        out[k] = offsets[k]
    for j in range(len(point)):
        value = point[j]
        for k in range(size):
            out[k] += value * slopes[j, k]
    # Two running maxima halve the chain of steps that wait for each other.
    best, other = out[0], out[size - 1]
    for k in range(size // 2):
        best, other = max(best, out[2 * k]), max(other, out[2 * k + 1])
    best, count, total = max(best, other), 0, 0.0
    # A branch here would be mispredicted so often that it would cost more than the exponentials.
    for k in range(size):
        near[count] = k
        count += out[k] > best - _NEGLIGIBLE
    for k in range(count):
        out[k] = math.exp(out[near[k]] - best)
        total += out[k]
    return count, total


@compiled
def draw_labels(
    points: np.ndarray,
    groups: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    uniforms: np.ndarray,
    weights: np.ndarray,
    near: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Draw each point's component among those of its group. `weights` and `near` are scratch."""
    for i in range(len(points)):
        group = groups[i]
        count, total = _weigh(points[i], slopes[group], offsets[group], weights, near)
        left, chosen = total * uniforms[i], 0
        for k in range(count - 1):
            left -= weights[k]
            chosen += left >= 0
        labels[i] = group * len(weights) + near[chosen]


@compiled
def add_mean_slopes(
    points: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    near: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the components' slopes, averaged by their shares in each point."""
    for i in range(len(points)):
        count, total = _weigh(points[i], slopes, offsets, weights, near)
        for k in range(count):
            for j in range(len(slopes)):
                out[i, j] += weights[k] / total * slopes[j, near[k]]


@compiled
def add_by_label(points: np.ndarray, labels: np.ndarray, sums: np.ndarray) -> None:
    """Add each point to its label's row of `sums`."""
    for i in range(len(points)):
        for j in range(points.shape[1]):
            sums[labels[i], j] += points[i, j]


@compiled
def _project_off(vector: np.ndarray, frame: np.ndarray, spared: int) -> float:
    """Make `vector` a unit vector orthogonal to `frame`'s rows but one. Return what it measured."""
    for j in range(len(frame)):
        if j != spared:
            overlap = 0.0
            for a in range(len(vector)):
                overlap += vector[a] * frame[j, a]
            for a in range(len(vector)):
                vector[a] -= overlap * frame[j, a]
    square = 0.0
    for a in range(len(vector)):
        square += vector[a] * vector[a]
    length = math.sqrt(square)
    for a in range(len(vector)):
        vector[a] /= length
    return length


@compiled
def turn_frame(
    frame: np.ndarray,
    gradients: np.ndarray,
    normals: np.ndarray,
    betas: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Redraw each row of an orthonormal `frame` under the density ∝ exp Σⱼ gradientsⱼ · frameⱼ.

    Given the others, a row is von Mises–Fisher on a sphere of m = q − d dimensions, and is drawn
    by Wood's (1994) rejection method from `betas`, which are Beta(m/2, m/2). A row whose proposals
    all fail stays, which leaves the law intact. `gradients` and `normals` are overwritten.
    """
    d, q = frame.shape
    m = q - d
    for j in range(d):
        strength = _project_off(gradients[j], frame, j)
        b = m / (2 * strength + math.sqrt(4 * strength * strength + m * m))
        peak = (1 - b) / (1 + b)
        for t in range(betas.shape[1]):
            cosine = (1 - (1 + b) * betas[j, t]) / (1 - (1 - b) * betas[j, t])
            ratio = (1 - peak * cosine) / (1 - peak * peak)
            if strength * (cosine - peak) + m * math.log(ratio) >= math.log(uniforms[j, t]):
                for a in range(q):
                    frame[j, a] = gradients[j, a]
                _project_off(normals[j], frame, d)
                sine = math.sqrt(1 - cosine * cosine)
                for a in range(q):
                    frame[j, a] = cosine * gradients[j, a] + sine * normals[j, a]
                break


@compiled
def reflect_frame(frame: np.ndarray, gradients: np.ndarray) -> None:
    """Mirror each row in the mode of its law in `turn_frame`, which keeps its density."""
    for j in range(len(frame)):
        _project_off(gradients[j], frame, j)
        cosine = 0.0
        for a in range(frame.shape[1]):
            cosine += gradients[j, a] * frame[j, a]
        for a in range(frame.shape[1]):
            frame[j, a] = 2 * cosine * gradients[j, a] - frame[j, a]

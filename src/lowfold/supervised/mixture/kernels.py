"""The scalar loops of one sweep. Their random numbers are drawn by the caller."""

import math

import numpy as np

from lowfold.numerics.compiled import compiled

# A component this many nats behind the best has under 1e-7 of its weight.
_NEGLIGIBLE = 17.0


@compiled
def _weigh(point: np.ndarray, slopes: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> float:
    """Fill `out` in proportion to exp(offsets + point · slopes), and return its sum."""
    count = len(out)
    for k in range(count):
        out[k] = offsets[k]
    for j in range(len(point)):
        value = point[j]
        for k in range(count):
            out[k] += value * slopes[j, k]
    best = -math.inf
    for k in range(count):
        if out[k] > best:
            best = out[k]
    total = 0.0
    for k in range(count):
        gap = out[k] - best
        out[k] = math.exp(gap) if gap > -_NEGLIGIBLE else 0.0
        total += out[k]
    return total


@compiled
def draw_labels(
    points: np.ndarray,
    groups: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    uniforms: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Draw each point's component among those of its group. `weights` is scratch space."""
    count = len(weights)
    for i in range(len(points)):
        group = groups[i]
        left = _weigh(points[i], slopes[group], offsets[group], weights) * uniforms[i]
        k = 0
        while k < count - 1 and left >= weights[k]:
            left -= weights[k]
            k += 1
        labels[i] = group * count + k


@compiled
def add_mean_slopes(
    points: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add to `out` the components' slopes, averaged by their shares in each point."""
    for i in range(len(points)):
        total = _weigh(points[i], slopes, offsets, weights)
        for k in range(len(weights)):
            if weights[k] > 0:
                share = weights[k] / total
                for j in range(len(slopes)):
                    out[i, j] += share * slopes[j, k]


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
    pulls: np.ndarray,
    normals: np.ndarray,
    betas: np.ndarray,
    uniforms: np.ndarray,
) -> None:
    """Redraw each row of an orthonormal `frame` under the density ∝ exp Σⱼ pullsⱼ · frameⱼ.

    Given the others, a row is von Mises–Fisher on a sphere of m = q − d dimensions, and is drawn
    by Wood's (1994) rejection method from `betas`, which are Beta(m/2, m/2). A row whose proposals
    all fail stays, which leaves the law intact. `pulls` and `normals` are overwritten.
    """
    d, q = frame.shape
    m = q - d
    for j in range(d):
        strength = _project_off(pulls[j], frame, j)
        b = m / (2 * strength + math.sqrt(4 * strength * strength + m * m))
        peak = (1 - b) / (1 + b)
        for t in range(betas.shape[1]):
            cosine = (1 - (1 + b) * betas[j, t]) / (1 - (1 - b) * betas[j, t])
            ratio = (1 - peak * cosine) / (1 - peak * peak)
            if strength * (cosine - peak) + m * math.log(ratio) >= math.log(uniforms[j, t]):
                for a in range(q):
                    frame[j, a] = pulls[j, a]
                _project_off(normals[j], frame, d)
                sine = math.sqrt(1 - cosine * cosine)
                for a in range(q):
                    frame[j, a] = cosine * pulls[j, a] + sine * normals[j, a]
                break


@compiled
def reflect_frame(frame: np.ndarray, pulls: np.ndarray) -> None:
    """Mirror each row in the mode of its law in `turn_frame`, which keeps its density."""
    for j in range(len(frame)):
        _project_off(pulls[j], frame, j)
        cosine = 0.0
        for a in range(frame.shape[1]):
            cosine += pulls[j, a] * frame[j, a]
        for a in range(frame.shape[1]):
            frame[j, a] = 2 * cosine * pulls[j, a] - frame[j, a]

"""The free entries of a covariance's lower triangular root, in the order of `Solution`."""

import numpy as np


def free_entries(blocks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of each diagonal block's lower triangle, row by row."""
    block = np.repeat(np.arange(len(blocks)), blocks)
    rows, columns = np.nonzero(np.tril(block[:, None] == block))
    return rows, columns


def unpack_root(entries: np.ndarray, blocks: tuple[int, ...]) -> np.ndarray:
    """The root that has these free entries. Its inverse is ``root[free_entries(blocks)]``."""
    root = np.zeros((sum(blocks), sum(blocks)))
    root[free_entries(blocks)] = entries
    return root

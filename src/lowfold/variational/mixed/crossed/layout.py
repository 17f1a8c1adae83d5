"""Which covariances among the random effects are kept, and the order in which they are eliminated.

The terms fall into three classes, in this order:

1. A *chain*: usually the largest term, and each further term in which the one before is nested.
   It is eliminated exactly and without fill, whatever its size.
2. Terms too large to factor. Once the chain is integrated out, their levels are taken to be
   independent of all others. This is the partially factorised family of Goplerud,
   Papaspiliopoulos and Zanella.
3. The smallest terms, which share one dense block.

Without the second class nothing is approximated.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lowfold.variational.mixed.problem import Term

# Factoring costs the effects times a cluster's size squared. Small clusters are always afforded.
_CLUSTER_WORK = 50_000_000
_SMALL_CLUSTER = 40


@dataclass(frozen=True)
class Layout:
    """The upper triangle of the effects' precision matrix, as compressed sparse rows.

    Attributes
    ----------
    columns : ndarray of shape (n, K)
        The effects that each data row touches, with the terms side by side in their given order.
    effects : tuple of ndarray of shape (n_levels, k)
        For each term, the index of each level's effects.
    slots : ndarray of shape (n, K (K + 1) / 2)
        Where each pair of a data row's effects is stored, or -1 if it is not.
    n_sparse : int
        The effects from here on form the dense block.
    """

    columns: np.ndarray
    effects: tuple[np.ndarray, ...]
    starts: np.ndarray
    indices: np.ndarray
    slots: np.ndarray
    n_sparse: int
    is_exact: bool
    is_nested: bool

    @property
    def size(self) -> int:
        return len(self.starts) - 1


def arrange(terms: tuple[Term, ...], dense_limit: int) -> Layout:
    """Lay out the effects so that the dense block holds at most `dense_limit` of them."""
    from lowfold.variational.mixed.crossed import loops

    chain, large, small = _classify(terms, dense_limit)
    effects: list[np.ndarray] = [np.empty(0)] * len(terms)
    size = 0
    for t in chain + large + small:
        effects[t] = size + np.arange(_size(terms[t])).reshape(terms[t].n_levels, -1)
        size += effects[t].size
    columns = np.hstack([own[term.codes] for own, term in zip(effects, terms, strict=True)])
    n_chain = sum(effects[t].size for t in chain)
    n_sparse = size - sum(effects[t].size for t in small)

    # Past the chain, two effects covary if they share a cluster. The dense block is cluster 0.
    clusters = np.zeros(size, int)
    for t, labels in _clusters(terms, large).items():
        clusters[effects[t]] = 1 + labels[:, None]
    touched, members = _incidence(columns, size), _incidence(clusters[n_chain:, None], size + 1)
    outside = sparse.csr_array((size - n_chain, n_chain), dtype=bool)
    rows = [touched[:, :n_chain].T @ touched, sparse.hstack([outside, members @ members.T])]
    pattern = sparse.triu(sparse.vstack(rows), format="csr")
    pattern.sort_indices()
    starts, indices = pattern.indptr.astype(np.int64), pattern.indices.astype(np.int64)
    slots = loops.locate_pairs(starts, indices, columns)
    return Layout(
        columns,
        tuple(effects),
        starts,
        indices,
        slots,
        n_sparse,
        is_exact=not large,
        is_nested=n_chain == size,
    )


def _classify(terms: tuple[Term, ...], dense_limit: int) -> tuple[list[int], list[int], list[int]]:
    """The chain, the large terms and the small ones.

    A term that holds a large one loses variance to it if their covariance is dropped. So the chain
    is the one that leaves fewest such pairs, and then fewest effects, and a holder that is still
    left over counts as large, so that it can share clusters with its levels.
    """
    order = sorted(range(len(terms)), key=lambda t: (-terms[t].n_levels, -_size(terms[t])))
    ancestors = {
        t: [s for s in order[place + 1 :] if terms[t].per_level(terms[s].codes) is not None]
        for place, t in enumerate(order)
    }

    def split(chain: list[int]) -> tuple[list[int], list[int], list[int]]:
        while ancestors[chain[-1]]:
            chain = [*chain, ancestors[chain[-1]][0]]
        rest = [t for t in order if t not in chain]
        large = []
        while sum(_size(terms[t]) for t in rest) > dense_limit:
            large.append(rest.pop(0))
        large += [s for s in rest if any(s in ancestors[t] for t in large)]
        return chain, large, [t for t in rest if t not in large]

    def cost(classes: tuple[list[int], list[int], list[int]]) -> tuple[int, int]:
        _, large, small = classes
        return sum(len(ancestors[t]) for t in large), sum(_size(terms[t]) for t in large + small)

    heads = [[t] for t in order] + [[t, s] for t in order for s in ancestors[t]]
    return min(map(split, heads), key=cost)


def _clusters(terms: tuple[Term, ...], large: list[int]) -> dict[int, np.ndarray]:
    """A label for each level of the large terms. Few levels under one parent take its label.

    The data can hardly tell such levels from their parent, so they are far from independent.
    """
    labels: dict[int, np.ndarray] = {}
    n_labels, n_effects = 0, sum(_size(terms[t]) for t in large)
    for t in reversed(large):
        own = n_labels + np.arange(terms[t].n_levels)
        n_labels += len(own)
        for above in reversed(labels):
            ancestors = terms[t].per_level(terms[above].codes)
            if ancestors is not None:
                inherited = labels[above][ancestors]
                sizes = np.bincount(inherited)[inherited] * terms[t].Z.shape[1]
                most = max(_SMALL_CLUSTER, (_CLUSTER_WORK / n_effects) ** 0.5)
                own = np.where(sizes <= most, inherited, own)
                break
        labels[t] = own
    return labels


def _size(term: Term) -> int:
    return term.n_levels * term.Z.shape[1]


def _incidence(columns: np.ndarray, width: int) -> sparse.csr_array:
    starts = np.arange(len(columns) + 1) * columns.shape[1]
    entries = np.ones(columns.size, bool), columns.ravel(), starts
    return sparse.csr_array(entries, shape=(len(columns), width), copy=True)

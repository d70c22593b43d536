"""The hidden part of a label tree: groups of tags with similar words, and contexts of rows."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Floats, Indices, Matrix

_MOST_CHILDREN = 64
"""Siblings share every pass over their parent's rows, so wide families are cheap."""
_LEAST_PROFILE_CELL = 0.03
"""Smaller cells of a tag's unit profile are most of its size, and change no group."""
_MOST_ROUNDS = 8
_COMMON_SHARE = 0.02
"""Only tags on this share of the rows are seen together often enough to define contexts."""
_PAIRED_SHARE = 0.1
_MOST_CONTEXTS, _ROWS_PER_CONTEXT = 24, 30


def tag_profiles(sums: Matrix) -> Matrix:
    """Turn the sum of each tag's rows into a short vector of unit length."""
    from sklearn.preprocessing import normalize

    profiles = normalize(sparse.csr_array(sums), copy=False)
    profiles.data[np.abs(profiles.data) < _LEAST_PROFILE_CELL] = 0
    profiles.eliminate_zeros()
    return sparse.csr_array(normalize(profiles))


def with_groups(parents: Indices, profiles: Matrix, random: np.random.Generator) -> Indices:
    """Split each wide family of tags into levels of hidden groups, which are numbered after them.

    The root is ``len(parents)``, before and after. The number of groups is the same for any seed.
    """
    tree = np.where(parents == len(parents), -1, parents).tolist()

    def hang(tags: Indices, parent: int) -> None:
        if len(tags) <= _MOST_CHILDREN:
            for tag in tags:
                tree[tag] = parent
            return
        n_levels = math.ceil(math.log(len(tags), _MOST_CHILDREN))
        for own in _split(profiles[tags], math.ceil(len(tags) ** (1 / n_levels)), random):
            tree.append(parent)
            hang(tags[own], len(tree) - 1)

    for parent in np.flatnonzero(np.bincount(parents) > _MOST_CHILDREN).tolist():
        hang(np.flatnonzero(parents == parent), -1 if parent == len(parents) else parent)
    return np.array(tree) % (len(tree) + 1)


def _split(profiles: Matrix, n_groups: int, random: np.random.Generator) -> list[Indices]:
    """Part the rows into groups of equal size, by spherical 2-means again and again."""
    n_rows, n_left = profiles.shape[0], n_groups // 2
    if n_groups == 1:
        return [np.arange(n_rows)]
    columns, used = pd.factorize(profiles.indices)
    profiles = sparse.csr_array((profiles.data, columns, profiles.indptr), (n_rows, len(used)))
    sides = random.choice(n_rows, 2, replace=False)[:, None] == range(n_rows)
    transposed = profiles.T
    for _ in range(_MOST_ROUNDS):
        left, right = (_unit(transposed @ side.astype(np.float32)) for side in sides)
        ranks = np.argsort(np.argsort(profiles @ (right - left), kind="stable"))
        if ((is_left := ranks < n_rows * n_left // n_groups) == sides[0]).all():
            break
        sides = np.array([is_left, ~is_left])
    halves = np.flatnonzero(is_left), np.flatnonzero(~is_left)
    return [
        half[group]
        for half, count in zip(halves, (n_left, n_groups - n_left), strict=True)
        for group in _split(profiles[half], count, random)
    ]


def _unit(vector: Floats) -> Floats:
    return vector / max(math.sqrt(np.square(vector).sum()), 1e-30)


class Contexts(NamedTuple):
    """Clusters of rows by their common tags. A training row's tags say which it is in."""

    tags: Indices
    centres: Floats

    @classmethod
    def learn(cls, sample: Matrix, seed: int) -> "Contexts":
        """Cluster some rows × tags. The number of contexts is the same for any seed."""
        from sklearn.cluster import KMeans

        shares = sample.mean(axis=0)
        tags = np.flatnonzero((shares >= _COMMON_SHARE) & (shares < 1))
        patterns, counts = np.unique(sample[:, tags].toarray(), axis=0, return_counts=True)
        n_contexts = min(_MOST_CONTEXTS, sample.shape[0] // _ROWS_PER_CONTEXT, len(patterns))
        # Where a row seldom has two common tags, contexts would only repeat the groups.
        are_apart = counts @ (patterns.sum(axis=1) > 1) < _PAIRED_SHARE * counts.sum()
        if n_contexts < 2 or (are_apart and sample.shape[1] > _MOST_CHILDREN):
            return cls(tags[:0], np.zeros((1, 0)))
        clusters = KMeans(n_contexts, n_init=1, max_iter=20, random_state=seed)
        return cls(tags, clusters.fit(patterns, sample_weight=counts).cluster_centers_.round(4))

    def of(self, tags: Matrix) -> Indices:
        """Give the context of each row."""
        return (tags[:, self.tags] @ self.centres.T - (self.centres**2).sum(axis=1) / 2).argmax(1)

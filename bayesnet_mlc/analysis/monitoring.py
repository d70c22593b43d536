"""Whether new rows are like the training rows: column by column, and row by row."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, stats

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.analysis.contributions import blocks
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.profile import GAP, LEVELS, Profile, number_bins
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.partitions import Partitions
from bayesnet_mlc.models.base import NetworkClassifier, checked_model, is_dask_frame
from bayesnet_mlc.network.input import dense
from bayesnet_mlc.network.variable import UNKNOWN, Variable

_HALF_ROW = 0.5
"""What an empty bin is taken to hold."""
_TAIL_POWER = 6
"""Past its usual range, a number's chance falls as this power. Real tails are heavy."""
_SPILL = 0.1
"""The share of a number's rows that might as well have fallen in the next bin."""


def drift(model: NetworkClassifier, X: Any) -> pd.DataFrame:
    """Compare each feature's distribution in X with that in the training rows.

    Numbers are cut at the training deciles and outer percentiles, and missing cells have a bin.
    A Dask DataFrame is counted by partition.

    Returns
    -------
    DataFrame
        For each feature, the most changed first: the population stability index ``psi``, the
        ``p_value`` of a chi-square test, and the share of cells ``missing`` here and in training.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"age": [30, 50] * 25, "height": np.linspace(1.5, 2, 50) ** 0.9})
    >>> model = AugmentedNaiveBayes(bins=2).fit(X, [0, 1] * 25)
    >>> drift(model, X.assign(height=100 * X["height"]))["p_value"].round(3).to_dict()
    {'height': 0.0, 'age': 1.0}
    """
    if not is_dask_frame(X):
        return drift_of_batches(model, [X])
    profile = _profile_of(model)
    return _compared(profile, Partitions(X.to_delayed(), True).sum(_count, model))


def drift_of_batches(model: NetworkClassifier, batches: Iterable[Any]) -> pd.DataFrame:
    """Give the `drift` of rows that come a batch at a time."""
    profile = _profile_of(model)
    return _compared(profile, sum((_count(X, model) for X in batches), 0 * profile.counts))


def _compared(profile: Profile, new: Floats) -> pd.DataFrame:
    if not new.any():
        raise BayesNetError("X has no rows or no features, so there is nothing to compare.")
    old, n_old, n_new = profile.counts, profile.counts[0].sum(), new[0].sum()
    both, n = old + new, n_old + n_new
    n_bins = (both > 0).sum(axis=1)
    # Both sides lean on the pooled shares, so a bin that neither has adds nothing.
    prior = _HALF_ROW * n_bins[:, None] * both / n
    before, now = ((own + prior) / (own + prior).sum(axis=1, keepdims=True) for own in (old, new))
    psi = ((now - before) * np.log(now.clip(min=1e-300) / before.clip(min=1e-300))).sum(axis=1)
    statistic = ((new * n_old - old * n_new) ** 2 / both.clip(min=1)).sum(axis=1) / (n_old * n_new)
    # Bins of a few rows widen the statistic (Haldane, 1937), so the chi-square is stretched.
    freedom = (n_bins - 1).clip(min=1)
    sparsity = (1 / np.where(both > 0, both, np.inf)).sum(axis=1) - (n_bins**2 + 2 * freedom) / n
    stretch = (1 + sparsity * (n**2 / (n_old * n_new) - 6) / (2 * freedom)).clip(min=1)
    columns = {"psi": psi, "p_value": stats.chi2.sf(statistic / stretch, freedom / stretch)}
    columns |= {"missing": new[:, GAP] / n_new, "missing_in_training": old[:, GAP] / n_old}
    table = pd.DataFrame(columns, pd.Index(profile.names, name="feature"))
    return table.sort_values("psi", ascending=False, kind="stable")


def unusual(model: NetworkClassifier, X: Any) -> pd.DataFrame:
    """Find each row's cell that is hardest to believe, alone or beside a related cell.

    Returns
    -------
    DataFrame
        X's index, with that cell's ``feature``, and the other feature that it is odd ``given``,
        if any. A ``score`` of 3 means that about one training row in 10³ is as odd there. A Dask
        DataFrame gives one too.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"age": np.geomspace(18, 80, 200), "town": ["a", "b"] * 100})
    >>> model = AugmentedNaiveBayes().fit(X, [0] * 100 + [1] * 100)
    >>> unusual(model, pd.DataFrame({"age": [250, 40], "town": ["a", "c"]}))["feature"].tolist()
    ['age', 'town']
    """
    profile = _profile_of(model)
    if is_dask_frame(X):
        meta = {"score": float, "feature": object, "given": object}
        return X.map_partitions(partial(unusual, model), meta=meta)
    frame, oddities = _read(model, X), _Oddities(profile, model.schema_.states)
    scores, places = np.zeros(len(frame)), np.full((2, len(frame)), -1)
    is_matrix = sparse.issparse(frame.data)
    find = oddities.among_stored if is_matrix else oddities.find
    for rows in blocks(len(frame), 1 if is_matrix else 4 * len(profile.names)):
        scores[rows], places[0, rows], places[1, rows] = find(frame.rows(rows))
    names = np.array([*profile.names, None], object)
    table = pd.DataFrame(names[places.T], frame.index, ["feature", "given"], object)
    table.insert(0, "score", scores)
    return table


class _Oddities:
    """Scores cells by -log10 of the share of training rows whose own are as rare."""

    def __init__(self, profile: Profile, states: dict[str, tuple[Any, ...]]) -> None:
        self.profile, self.n_numbers = profile, len(profile.numbers)
        self.wide = {n: Variable(n, states[n]) for n in profile.rare_shares if n in states}
        counts, n = profile.counts, profile.counts.sum(axis=1, keepdims=True) + _HALF_ROW
        tails = _as_rare(counts)
        known = counts[: self.n_numbers, 1:]
        sides = known.cumsum(axis=1), known[:, ::-1].cumsum(axis=1)[:, ::-1]
        tails[: self.n_numbers, 1:] = 2 * np.minimum(*sides) + counts[: self.n_numbers, :1]
        for at, own in enumerate(profile.categories.values(), self.n_numbers):
            tails[at, 1:] = n[at] if own is None else tails[at, 1:]  # Hashed bins mean nothing.
        self.alone = _scores(tails, n)
        self.beside: list[tuple[int, int, Floats]] = []
        for (first, second), joint in zip(profile.pairs, profile.pair_counts, strict=True):
            self.beside.append((first, second, self._given(joint, first, second)))
            self.beside.append((second, first, self._given(joint.T, second, first)))

    def find(self, frame: Frame) -> tuple[Floats, Indices, Indices]:
        """Give each row's highest score, its feature, and the other feature or -1."""
        profile, bins = self.profile, self.profile.bins(frame)
        scores, partners = np.take_along_axis(self.alone, bins, axis=1), np.full(bins.shape, -1)
        if profile.edges.shape[1] == len(LEVELS):
            scores[: self.n_numbers] += self._beyond(dense(frame.numbers(profile.numbers)).T)
        for name, variable in self.wide.items():
            is_new = variable.encode(frame.column(name)) == UNKNOWN
            n = profile.counts[0].sum() + _HALF_ROW
            scores[profile.names.index(name), is_new] = _scores(profile.rare_shares[name] * n, n)
        for own, other, table in self.beside:
            found = table[bins[own], bins[other]]
            partners[own, found > scores[own]] = other
            scores[own] = np.maximum(scores[own], found)
        oddest, rows = scores.argmax(axis=0), np.arange(len(frame))
        return scores[oddest, rows], oddest, partners[oddest, rows]

    def among_stored(self, frame: Frame) -> tuple[Floats, Indices, Indices]:
        """Do as `find` does, for the cells of a sparse matrix that are not zero."""
        cells = frame.numbers(self.profile.numbers)
        bins = number_bins(cells.data, self.profile.edges[cells.indices])
        scores = sparse.csr_array(
            (self.alone[cells.indices, bins], cells.indices, cells.indptr), cells.shape
        )
        return scores.max(axis=1).toarray(), scores.argmax(axis=1), np.full(len(frame), -1)

    def _beyond(self, values: Floats) -> Floats:
        """Give what a number's distance from its usual range adds, on the scale of that tail."""
        edges = np.nan_to_num(self.profile.edges.T[..., None], posinf=0)
        low, next_low, *_, next_high, high = edges
        least = np.where(high > low, (high - low) / 20, np.inf)
        with np.errstate(invalid="ignore"):
            below = (low - values) / np.maximum(next_low - low, least)
            above = (values - high) / np.maximum(high - next_high, least)
        tenfolds = np.nan_to_num(np.maximum(below, above), posinf=1e300).clip(min=0)
        return _TAIL_POWER * np.log10(1 + tenfolds * np.log(10) / _TAIL_POWER)

    def _given(self, joint: Floats, own: int, other: int) -> Floats:
        """Score one feature's bins, given each bin of another."""
        steps = np.arange(len(joint))
        spill = _SPILL ** abs(steps - steps[:, None]) * (steps > GAP) * (steps[:, None] > GAP)
        spill[GAP, GAP] = 1
        spread = spill @ joint if own < self.n_numbers else joint
        spread = spread @ spill if other < self.n_numbers else spread
        # A bin is as likely as its neighbours suggest, and a little as if nothing were given.
        shares = joint.sum(axis=1, keepdims=True) / joint.sum()
        spread = spread + _SPILL * shares
        scores = -np.log10((_as_rare(spread.T).T / spread.sum(axis=0)).clip(min=1e-300))
        return np.where(shares > 0, scores, 0).clip(max=np.log10(joint.sum() / _HALF_ROW))


def _as_rare(counts: Floats) -> Floats:
    """Add up, for each bin along the last axis, all the bins that hold no more than it does."""
    return np.einsum("...ij,...j->...i", counts[..., None, :] <= counts[..., None], counts)


def _scores(tails: Any, n_rows: Any) -> Floats:
    return 0.0 - np.log10(np.minimum((tails + _HALF_ROW) / n_rows, 1))


def _profile_of(model: NetworkClassifier) -> Profile:
    if not hasattr(checked_model(model), "profile_"):
        raise BayesNetError(
            "This model was saved by a version that kept no summary of its training rows, so "
            "there is nothing to compare with. Fit it again."
        )
    return model.profile_


def _read(model: NetworkClassifier, X: Any) -> Frame:
    frame = model.schema_.read(X, type(model).__name__)
    frame.require(model.profile_.names)
    return frame


def _count(X: Any, model: NetworkClassifier) -> Floats:
    frame, profile = _read(model, X), model.profile_
    steps = blocks(len(frame), 1 if frame.is_sparse else len(profile.names))
    return sum((profile.count(frame.rows(rows)) for rows in steps), 0 * profile.counts)

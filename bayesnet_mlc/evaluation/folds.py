"""Seeded splits into training and test rows."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator, KFold

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.encoding.training import Targets, encode_targets
from bayesnet_mlc.errors import BayesNetError, check_count, option
from bayesnet_mlc.learning.folds import deal_folds

Split = tuple[Indices, Indices]


class IterativeStratifiedKFold(BaseCrossValidator):
    """Folds of equal size that share out every label's positive rows, rarest label first.

    The method is that of Sechidis, Tsoumakas and Vlahavas (2011). It also takes a class column,
    targets with more than two states, and missing labels.

    Examples
    --------
    >>> Y = np.array([[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> [Y[test].sum(axis=0).tolist() for _, test in IterativeStratifiedKFold(2).split(Y, Y)]
    [[1, 1], [1, 1]]
    """

    def __init__(self, n_splits: int = 3, *, random_state: int | None = 0) -> None:
        check_count("n_splits", n_splits, least=2)
        self.n_splits, self.random_state = n_splits, random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Give the number of folds."""
        return self.n_splits

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Give the training and the test positions of each fold. Only ``y`` is looked at."""
        strata = _strata(encode_targets(y))
        _check_enough(len(strata), "rows", self.n_splits)
        order = np.random.default_rng(self.random_state).permutation(len(strata))
        fold_of = np.empty(len(strata), dtype=np.intp)
        fold_of[order] = _share_out(strata[order], self.n_splits)
        for fold in range(self.n_splits):
            yield np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)


def make_splits(
    X: Any,
    y: Any,
    n_rows: int,
    cv: Any,
    stratify: bool | str,
    random_state: int | None,
    groups: Indices | None = None,
    times: Floats | None = None,
) -> list[Split]:
    """Turn a number of folds, a splitter or a list of splits into positions."""
    if stratify not in ("auto", True, False):
        raise BayesNetError(f"stratify must be 'auto', True or False, not {stratify!r}.")
    if isinstance(cv, Integral | str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        check_count("cv", cv, least=2)
        _check_enough(n_rows, "rows", int(cv))
        is_stratified = stratify is True or (stratify == "auto" and np.ndim(y) == 1)
        if times is not None:
            cv = _splits_by_time(times, groups, int(cv))
        elif groups is not None:
            _check_enough(groups.max() + 1, "groups", int(cv))
            strata = encode_targets(y).codes if is_stratified else None
            seed = int(np.random.default_rng(random_state).integers(2**32))
            cv = deal_folds(n_rows, seed, n_folds=int(cv), strata=strata, groups=groups)
        elif is_stratified:
            cv = IterativeStratifiedKFold(int(cv), random_state=random_state)
        else:
            cv = KFold(int(cv), shuffle=True, random_state=random_state)
    elif times is not None:
        raise BayesNetError("With time, cv must be a number of folds. Leave one of the two out.")
    grouped = {} if groups is None else {"groups": groups}
    rows, pairs = np.arange(n_rows), cv.split(X, y, **grouped) if hasattr(cv, "split") else cv
    try:
        splits = [(rows[train], rows[test]) for train, test in pairs]
    except IndexError as error:
        raise BayesNetError(f"cv must give positions among the {n_rows} rows: {error}.") from None
    if not splits or not all(train.size and test.size for train, test in splits):
        raise BayesNetError("cv must give one or more splits, each with training and test rows.")
    if groups is not None and any(np.isin(groups[b], groups[a]).any() for a, b in splits):
        raise BayesNetError("cv puts a group on both sides of a split. Pass a number of folds.")
    return splits


def _splits_by_time(times: Floats, groups: Indices | None, n_folds: int) -> list[Split]:
    """Test each period but the first on the earlier ones. Rows of one moment stay together."""
    _, moments, n_rows = np.unique(times, return_inverse=True, return_counts=True)
    periods = np.arange(len(n_rows))
    if len(n_rows) > n_folds + 1:
        periods = (n_rows.cumsum() - n_rows / 2) * (n_folds + 1) // len(times)
    periods, splits = periods[moments], []
    for period in np.unique(periods)[1:]:
        train, test = np.flatnonzero(periods < period), np.flatnonzero(periods == period)
        if groups is not None:
            test = test[~np.isin(groups[test], groups[train])]
        splits += [(train, test)] * bool(test.size)
    if not splits:
        raise BayesNetError(
            "No row is later than another"
            + " and in a new group" * (groups is not None)
            + f", so there is none to test. Name another column in {option('time')}."
        )
    return splits


def _check_enough(count: int, things: str, n_folds: int) -> None:
    if count < n_folds:
        raise BayesNetError(f"Cannot make {n_folds} folds of {count} {things}. Ask for fewer.")


def _strata(targets: Targets) -> Flags:
    """Flag, as rows × strata, each binary label's positive state and each state of the rest."""
    columns = []
    for variable, codes in zip(targets.variables, targets.codes, strict=True):
        is_label = variable.size == 2 and not targets.single
        states = [variable.positive] if is_label else range(variable.size)
        columns.append(codes[:, None] == states)
    return np.hstack(columns)


def _share_out(strata: Flags, n_folds: int) -> Indices:
    """Give each row to the fold that most lacks its rarest stratum, and then most lacks rows."""
    n_rows = len(strata)
    strata = np.column_stack([strata, np.ones(n_rows, dtype=bool)])
    fold_of = np.full(n_rows, -1)
    waiting, held = strata.sum(axis=0), np.zeros((n_folds, strata.shape[1]), dtype=np.intp)
    room = np.bincount(np.arange(n_rows) % n_folds)
    while waiting.any():
        rarest = np.where(waiting > 0, waiting, n_rows + 1).argmin()
        for row in np.flatnonzero(strata[:, rarest] & (fold_of < 0)):
            fold = fold_of[row] = np.lexsort((-room, held[:, rarest], room == 0))[0]
            held[fold] += strata[row]
            waiting -= strata[row]
            room[fold] -= 1
    return fold_of

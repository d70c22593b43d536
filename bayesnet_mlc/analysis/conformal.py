"""Split conformal prediction: sets of classes or label vectors that hold the truth often enough.

A vector's score is its log probability, and a row's set holds the vectors whose score reaches a
threshold. That gives the smallest sets on average where the model is right, and the stated
coverage where it is not (Sadinle, Lei and Wasserman, JASA 114, 2019).
"""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import beta

from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.decisions.vectors import true_codes
from bayesnet_mlc.encoding.alignment import in_rows_of
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import (
    BayesNetError,
    ImpossibleEvidenceError,
    check_count,
    check_share,
    counted,
    listing,
    option,
    warn,
)
from bayesnet_mlc.models.base import NetworkClassifier, checked_model
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.variable import MISSING, UNKNOWN, Variable

# Equal scores would enter a set together, and so raise its coverage. Noise of this size, which
# depends only on the row and the vector, parts them. It is far above rounding error.
_NOISE = 1e-7
_LOG_ZERO = -1000.0  # The score of an impossible vector: below the logarithm of any float.
_SMALL_JOINT = 1024  # Up to this many vectors, all are scored and none is searched for.
_LISTED_TAGS = 10  # A label tree with more finds its sure labels from the marginals alone.
_FIRST_LIST = 16  # Most sets end within this many vectors. Longer lists grow eightfold.
_LISTED_BYTES = 2**27  # Lists for more rows at a time than fit in this would be no quicker.
_GRID_STEP = 1.5  # A finer grid of thresholds gains less recall than its extra tests cost.


def conformal(
    model: NetworkClassifier, X: Any, y: Any, coverage: float = 0.9, *, by_class: bool = False
) -> "Conformal":
    """Calibrate sets that hold the true class, or the whole true label vector, at a stated rate.

    The rate holds on average over rows that are drawn like these, whether or not the model is
    right. It does not hold for each row by itself.

    Parameters
    ----------
    model : fitted estimator
    X, y
        Rows that the model has not seen. Those with an unknown target are left out.
    coverage : float
    by_class : bool
        For one class column, reach the coverage within every class, however rare.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> X, Y = bm.make_artificial("dependent", 3000)
    >>> chain = bm.ProbabilisticClassifierChain().fit(X[:1000], Y[:1000])
    >>> sure = conformal(chain, X[1000:2000], Y[1000:2000], coverage=0.9)
    >>> round(float(sure.contains(X[2000:], Y[2000:]).mean()), 1)
    0.9
    """
    check_share("coverage", coverage)
    # A shallow copy keeps the sets valid if the model is fitted again.
    model = copy.copy(checked_model(model))
    if model.method in ("greedy", "beam"):  # These give most vectors no probability at all.
        model.method = "auto"
    if by_class and len(model.network_.targets) > 1:
        raise BayesNetError(
            f"{option('by_class')} needs one class column, as a label vector is in no one "
            "class. For a guarantee on each label, see precision_thresholds."
        )
    rows, codes = _labelled_rows(model, X, y)
    scores = _scores(model, rows, codes)
    classes = _outcomes(model, codes).items() if by_class else ()
    parts = [(scores[own], f" of {name!r}") for name, own in classes] or [(scores, "")]
    least = [_least_score(own, coverage, which) for own, which in parts]
    return Conformal(model, coverage, bool(by_class), np.array(least))


class Conformal:
    """Prediction sets, as calibrated by `conformal`. `save` keeps them with their model.

    Attributes
    ----------
    model : fitted estimator
    coverage : float
    by_class : bool
    threshold : float, or a Series by class
        The probability that a vector needs to be in a set.
    """

    def __init__(
        self, model: NetworkClassifier, coverage: float, by_class: bool, least_scores: np.ndarray
    ) -> None:
        self.model, self.coverage, self.by_class = checked_model(model), coverage, by_class
        self.least_scores = least_scores
        self._variables = tuple(map(model.network_.variable, model.network_.targets))
        n_scores = self._variables[0].size if by_class else 1
        if least_scores.shape != (n_scores,) or not np.isfinite(least_scores).all():
            raise BayesNetError(f"These sets need {counted(n_scores, 'finite score')}.")
        cuts, classes = np.exp(least_scores), self._variables[0].values
        self.threshold: Any = pd.Series(cuts, classes) if by_class else cuts.item()

    def contains(self, X: Any, y: Any) -> pd.Series:
        """Say for each row whether its set holds ``y``. No set is listed, so any size will do."""
        rows, codes = rows_and_codes(self.model, X, y)
        if (codes == MISSING).any():
            raise BayesNetError("y has missing cells. Fill them, or leave such rows out.")
        is_held = _scores(self.model, rows, codes) >= self._cut(codes)
        return pd.Series(is_held, rows.index, name="contains")

    def sets(self, X: Any, *, max_size: int = 10_000) -> pd.DataFrame:
        """Give each row's vectors and their ``probability``, indexed by (row, rank) like `top_k`.

        A row's set can be empty, if no vector is probable enough. One of more than ``max_size``
        vectors is cut off with a warning, and ``attrs["cut_off"]`` counts such rows.
        """
        check_count("max_size", max_size)
        rows = self.model.schema_.read(X)
        posterior, (whole, exact) = self.model.posterior(rows), np.zeros((2, len(rows)), dtype=bool)
        frame = posterior.ranked_table(self._lists(posterior.answers, rows, max_size, whole, exact))
        n_cut = int((~whole).sum())
        frame.attrs = {"exact": bool((whole & exact).all()), "cut_off": n_cut}
        if n_cut:
            warn(
                f"The set is cut off at {max_size:,} vectors in {counted(n_cut, 'row')}, where the "
                f"list no longer has its coverage. Raise {option('max_size')}, or ask which "
                "labels are sure."
            )
        return frame

    def labels(self, X: Any) -> pd.DataFrame:
        """Say which labels are sure: 1 or 0 if the whole set agrees, and NaN if it does not.

        All of a row's sure labels are right together in at least ``coverage`` of the rows. One
        class column gives a column for each class, and a label with several states gives its
        state. Nothing is sure in a row whose set is empty.
        """
        rows = self.model.schema_.read(X)
        space = LabelSpace(self._variables)
        held = self._states_in_sets(rows, space)
        n_held = np.add.reduceat(held, space.starts, axis=1, dtype=np.int16)
        if self.model.single_target_:
            sure = np.where((n_held == 1) | (~held & (n_held > 0)), held, np.nan)
            return pd.DataFrame(sure, rows.index, self._variables[0].values)
        sure = np.where(n_held == 1, space.p_positive(held), np.nan)
        table = pd.DataFrame(sure, rows.index, list(space.names))
        for at in np.flatnonzero(space.sizes != 2):
            codes = held[:, space.starts[at] :][:, : space.sizes[at]].argmax(axis=1)
            states = pd.Series(space.variables[at].values[codes], rows.index)
            table[space.names[at]] = states.where(n_held[:, at] == 1)
        return table

    def report(self, X: Any, y: Any) -> pd.DataFrame:
        """Give the ``coverage`` on new rows: of all, and of those with each class or label."""
        rows, codes = _labelled_rows(self.model, X, y)
        covered = _scores(self.model, rows, codes) >= self._cut(codes)
        groups = pd.DataFrame(_outcomes(self.model, codes))
        groups.insert(0, "(all)", True, allow_duplicates=True)
        sizes = groups.sum()
        return pd.DataFrame({"rows": sizes, "coverage": groups[covered].sum() / sizes})

    def __repr__(self) -> str:
        scope = " in each class" * self.by_class
        return f"<Conformal sets of {type(self.model).__name__}, coverage {self.coverage}{scope}>"

    def _cut(self, codes: Codes) -> Any:
        return self.least_scores[codes[..., 0].clip(0)] if self.by_class else self.least_scores[0]

    def _lists(
        self, answers: Any, frame: Frame, most: int, whole: Flags, exact: Flags
    ) -> Iterator[tuple[Indices, Codes, Floats, Flags]]:
        """Yield some rows at a time with their best vectors, and flag up to ``most`` of each set.

        ``whole`` and ``exact`` are filled in: whether that is all of a row's set, and is proved.
        """
        keys, least = _row_keys(self.model, frame), self.least_scores.min()
        n_vectors, rows = answers.n_vectors, np.arange(len(frame))
        lists_all = n_vectors <= max(_SMALL_JOINT, most * (least <= _LOG_ZERO + 1))
        k = n_vectors if lists_all or len(self._variables) == 1 else min(_FIRST_LIST, most + 1)
        room = min(_LISTED_BYTES, self.model.memory_limit / 4)
        while True:
            # A list has a few copies of its codes, and of its scores, while it is being made.
            step, unfinished = max(1, int(room // (k * (8 * len(self._variables) + 64)))), []
            for part in np.split(rows, range(step, len(rows), step)):
                codes, logs, exact[part] = _best_vectors(answers.take(part), k)
                inside = _parted(logs, keys[part, None], codes) >= self._cut(codes)
                inside &= (logs > -np.inf) | (k >= n_vectors)  # The others only pad the list.
                ends = (np.maximum(logs[:, -1], _LOG_ZERO) + _NOISE < least) | (k >= n_vectors)
                fits, done = inside.cumsum(axis=1) <= most, ends | (k > most)
                whole[part] = ends & fits[:, -1]
                unfinished.append(part[~done])
                yield part[done], codes[done], logs[done], (inside & fits)[done]
            if not len(rows := np.concatenate(unfinished)):
                return
            k = min(8 * k, most + 1, n_vectors)

    def _states_in_sets(self, rows: Frame, space: LabelSpace) -> Flags:
        """Say, as rows × all states, whether some vector of the set has each. In doubt, it has."""
        # No vector is more probable than one of its states.
        posterior, least = self.model.posterior(rows), np.exp(self.least_scores[0] - 2 * _NOISE)
        if isinstance(self.model.network_, LabelForest) and len(space) > _LISTED_TAGS:
            return posterior.answers.marginals().values >= least
        held = np.zeros((len(rows), space.sizes.sum()), dtype=bool)
        whole, exact = np.zeros((2, len(rows)), dtype=bool)
        is_small = len(space) == 1 or space.n_vectors <= _SMALL_JOINT
        most = space.n_vectors if is_small else _FIRST_LIST
        for at, codes, _, inside in self._lists(posterior.answers, rows, most, whole, exact):
            held[at[np.nonzero(inside)[0], None], codes[inside] + space.starts] = True
        if not len(open_rows := np.flatnonzero(~(whole & exact))):
            return held
        # Where the list is not whole, a state is in the set if the best vector that has it is.
        rest, unsettled = posterior.rows(open_rows.tolist()), ~held[open_rows]
        unsettled &= rest.marginals().to_numpy() >= least if rest.exact else True
        for column, pair in enumerate((v, state) for v in self._variables for state in v.states):
            if len(asked := open_rows[unsettled[:, column]]):
                held[asked, column] = self._may_hold(rows.rows(asked), *pair)
        return held

    def _may_hold(self, rows: Frame, variable: Variable, state: Any) -> Flags:
        least, possible = self.least_scores[0], np.arange(len(rows))
        holds = np.full(len(rows), least <= _LOG_ZERO + 1)
        try:
            best = self.model.posterior(rows, {variable.name: state}).answers.mode()
        except ImpossibleEvidenceError:  # Marking costs a sum over all vectors, so it comes second.
            given = self.model.posterior(rows, {variable.name: state}, on_impossible="mark")
            best, possible = given.answers.mode(), np.flatnonzero(~given.impossible)
        logs = self.model.posterior(rows.rows(possible)).answers.log_prob(best.values).values
        holds[possible] |= (logs + _NOISE >= least) | ~best.exact
        return holds


def precision_thresholds(
    model: NetworkClassifier, X: Any, y: Any, precision: float = 0.9, *, confidence: float = 0.9
) -> pd.DataFrame:
    """Find for each class or label the probability above which its precision is as high as wanted.

    Each threshold is the lowest of a grid at which an exact binomial test, corrected for the size
    of the grid, shows the precision. So it holds on new rows with the stated ``confidence``.

    Parameters
    ----------
    model : fitted estimator
    X, y
        Rows that the model has not seen.
    precision, confidence : float

    Returns
    -------
    DataFrame
        For each class or label, the ``threshold`` that its probability must exceed, and on these
        rows the number ``predicted``, their ``precision`` and the ``recall``. The threshold is NaN
        where the rows show no such precision.
    """
    check_share("precision", precision)
    check_share("confidence", confidence)
    rows, codes = _labelled_rows(checked_model(model), X, y, whole=False)
    fewest = math.ceil(math.log(1 - confidence) / math.log(precision))
    if len(rows) < fewest:
        raise BayesNetError(
            f"A precision of {precision} at a confidence of {confidence} needs at least {fewest} "
            f"rows, and there are {len(rows)}. Add rows, or ask for less."
        )
    proba, found = model.predict_proba(rows), {}
    if isinstance(proba, list):
        raise BayesNetError("Precision is for one class column or for binary labels.")
    known = np.broadcast_to(codes != MISSING, proba.shape)
    for at, (name, truth) in enumerate(_outcomes(model, codes).items()):
        own = proba[known[:, at], at], truth[known[:, at]]
        found[name] = _precise_cut(*own, precision, confidence, fewest)
    columns = ["threshold", "predicted", "precision", "recall"]
    return pd.DataFrame.from_dict(found, "index", columns=columns).rename_axis("label")


def _precise_cut(
    proba: Floats, truth: Flags, precision: float, confidence: float, fewest: int
) -> tuple[float, int, float, float]:
    order = np.argsort(-proba, kind="stable")
    falling, hits = np.append(proba[order], -1.0), np.append(0, truth[order].cumsum())
    n_tests = 1 + int(math.log(max(len(proba) / fewest, 1), _GRID_STEP))
    cuts = falling[(len(proba) / _GRID_STEP ** np.arange(n_tests)).astype(int)]
    counts = np.searchsorted(-falling, -cuts)  # The rows above each cut.
    bounds = beta.ppf((1 - confidence) / n_tests, hits[counts], counts - hits[counts] + 1)
    for cut, count in zip(cuts[bounds >= precision], counts[bounds >= precision], strict=True):
        return max(cut, 0.0), int(count), hits[count] / count, hits[count] / hits[-1]
    return np.nan, 0, np.nan, 0.0


def _scores(model: NetworkClassifier, rows: Frame, codes: Codes) -> Floats:
    """Score one vector a row. One with a state that the model lacks is in no set."""
    logs = model.posterior(rows).answers.log_prob(codes.clip(0)).values
    scores = _parted(logs, _row_keys(model, rows), codes)
    return np.where((codes == UNKNOWN).any(axis=1), -np.inf, scores)


def _least_score(scores: Floats, coverage: float, which: str = "") -> float:
    """Give the score that a new row's truth reaches with a chance of at least ``coverage``."""
    n_missed = math.floor(round((len(scores) + 1) * (1 - coverage), 9))
    if not n_missed:
        needed = math.ceil(round(coverage / (1 - coverage), 9))
        raise BayesNetError(
            f"A coverage of {coverage} needs at least {needed:,} calibration rows{which}, and "
            f"there are {len(scores):,}. Add rows that the model has not seen, or ask for less."
        )
    if (least := np.sort(scores)[n_missed - 1]) == -np.inf:
        raise BayesNetError(
            f"No set can have a coverage of {coverage}: {np.isinf(scores).sum():,} of the "
            f"{len(scores):,} rows have a class that the model lacks. Fit it on all the classes."
        )
    return float(least)


def _best_vectors(answers: Any, k: int) -> tuple[Codes, Floats, Flags]:
    """Give `top_k`. A list of all the vectors has the impossible ones too."""
    if k < answers.n_vectors:
        return answers.top_k(k)
    joint, sizes = answers.joint(), [variable.size for variable in answers.variables]
    order = np.argsort(-joint.values, axis=1, kind="stable")
    vectors = np.indices(sizes, dtype=np.int16).reshape(len(sizes), -1).T
    with np.errstate(divide="ignore"):
        return vectors[order], np.log(np.take_along_axis(joint.values, order, 1)), joint.exact


def _parted(logs: Floats, keys: Array, codes: Codes) -> Floats:
    """Turn log probabilities into scores, of which no two are equal."""
    for column in np.moveaxis(codes, -1, 0):
        keys = keys * np.uint64(1_000_003) + column.astype(np.uint64)
    noise = pd.util.hash_array(keys.ravel()).reshape(keys.shape) / 2**64
    # A probability that underflows in a joint must score as it does by its logarithm.
    return np.where(logs > math.log(np.finfo(float).tiny), logs, _LOG_ZERO) + _NOISE * noise


def _row_keys(model: NetworkClassifier, rows: Frame) -> Array:
    """Hash each row's values, however they are stored."""
    kinds = {n: kind for n, kind in model.schema_.kinds.items() if n not in model.ignored_features_}
    numeric = [name for name in kinds if kinds[name] == "number" and name in rows]
    numbers = rows.numbers(numeric).copy()
    cells = numbers.data if sparse.issparse(numbers) else numbers
    cells[:] = np.sin(np.nan_to_num(cells, nan=0.5))  # No column's scale may hide the others.
    sums = numbers @ np.random.default_rng(0).random(len(numeric))
    keys = pd.util.hash_array(sums.astype(np.float32))  # This rounds away the order of summing.
    for cells in rows.texts([name for name in kinds if kinds[name] == "text" and name in rows]):
        keys = pd.util.hash_array(keys ^ pd.util.hash_array(np.array(cells, dtype=object)))
    return keys


def rows_and_codes(model: NetworkClassifier, X: Any, y: Any) -> tuple[Frame, Codes]:
    """Read rows by the schema, and their targets as rows × targets."""
    rows, network = model.schema_.read(X), model.network_
    (y,) = in_rows_of(X, y=y)
    y = model.label_table(rows, y) if getattr(model, "hierarchy", None) is not None else y
    return rows, true_codes(list(map(network.variable, network.targets)), y, len(rows))


def _labelled_rows(
    model: NetworkClassifier, X: Any, y: Any, whole: bool = True
) -> tuple[Frame, Codes]:
    """Keep the rows in which all targets are known, or any if they need not be ``whole``."""
    rows, codes = rows_and_codes(model, X, y)
    kept = (np.all if whole else np.any)(codes != MISSING, axis=1)
    if not kept.all():
        n_rows, where = counted(int((~kept).sum()), "row"), listing(rows.index[~kept], most=5)
        warn(f"Left out {n_rows} with an unknown target: {where}.", stacklevel=4)
    return rows.rows(np.flatnonzero(kept)), codes[kept]


def _outcomes(model: NetworkClassifier, codes: Codes) -> dict[Any, Flags]:
    """Say which rows have each class, each binary label, or each state of another label."""
    outcomes = {}
    for name, column in zip(model.network_.targets, codes.T, strict=True):
        variable = model.network_.variable(name)
        if variable.size == 2 and not model.single_target_:
            outcomes[name] = column == variable.positive
            continue
        for code, state in enumerate(variable.states):
            outcomes[state if model.single_target_ else f"{name}={state}"] = column == code
    return outcomes

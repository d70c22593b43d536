"""A training set, checked once for every model: features, encoded targets and weights."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.derived import with_values
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas, labels_of
from bayesnet_mlc.encoding.identifiers import COUNTER, NO_SIGNAL, find_identifiers
from bayesnet_mlc.encoding.positive import with_positive_states
from bayesnet_mlc.encoding.prose import find_prose
from bayesnet_mlc.encoding.rare import copies
from bayesnet_mlc.encoding.tags import tags_as_labels, warn_if_like_tags
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.network.variable import (
    Variable,
    categories_of,
    factorize,
    state_order,
    with_both_states,
)
from bayesnet_mlc.values.words import spelling_key

_MOST_USUAL_WEIGHT, _LEAST_CASES, _OWN_SHARE = 20, 100, 0.75
"""No oversampling explains heavier rows. A table of counts lists a value once for each class."""
_LEAST_MEAN_WEIGHT = 0.25
"""Weights that are lighter than this on average are relative, and no counts of rows."""


@dataclass(frozen=True)
class Targets:
    """Encoded training targets."""

    variables: tuple[Variable, ...]
    codes: Codes
    """Targets × rows, with -1 where a label is not known."""
    single: bool
    """Whether they came as one class column rather than a table of labels."""
    are_tags: bool = False
    """Whether they came as lists of tags, or as a sparse table."""

    @property
    def names(self) -> tuple[str, ...]:
        """The targets' names, in the caller's order."""
        return tuple(variable.name for variable in self.variables)


def target_frame(y: Any) -> tuple[Frame, bool]:
    """View targets as a frame, and say whether they came as one class column."""
    if y is None:
        raise BayesNetError("This model requires y to be passed, but the target y is None.")
    if isinstance(y := tags_as_labels(y), Frame):
        return y, False
    if sparse.issparse(y := as_pandas(y)):
        y = y.toarray()
    if isinstance(y, pd.Categorical):
        y = pd.Series(y)
    if isinstance(y, pd.Series):
        return Frame(y.to_frame(y.name if isinstance(y.name, str) else "class")), True
    if not isinstance(y, pd.DataFrame) and (y := as_array(y)).ndim == 1:
        return Frame(y[:, None], names=["class"]), True
    return Frame(y, prefix="y"), False


def encode_targets(y: Any, one_class: bool = False, positive: Any = None) -> Targets:
    """Find the targets' states, sorted, and encode the rows.

    A constant label still gets both states; see `with_both_states`. With ``one_class``,
    a table of one column counts as a class column and a wider one is refused. ``positive`` is
    the estimators' option.
    """
    frame, single = target_frame(y)
    if not frame.names:
        raise BayesNetError("y has no columns. Pass a class column or a table of labels.")
    if one_class and not single:
        frame, single = _as_one_class(frame), True
    seen = []
    codes = np.empty((len(frame.names), len(frame)), dtype=np.int16)
    for row, name in zip(codes, frame.names, strict=True):
        positions, states = observed_states(_own_values(frame, name), name, sort=True)
        seen.append(_checked_states(name, states, had_gaps=bool((positions < 0).any())))
        row[:] = positions
    variables = list(map(Variable, frame.names, seen if single else with_both_states(seen)))
    for row, variable, states in zip(codes, variables, seen, strict=True):
        if states[0] != variable.states[0]:  # The state that was added comes first.
            row[row == 0] = 1
    return Targets(with_positive_states(variables, codes, positive), codes, single)


def _own_values(frame: Frame, name: str) -> Any:
    """Give a column whose dates, as classes, stay dates rather than seconds."""
    if isinstance(frame.data, pd.DataFrame) and frame.dtype(name).kind in "Mm":
        return frame.data.iloc[:, frame.names.index(name)].to_numpy(dtype=object)
    return frame.column(name)


def _as_one_class(frame: Frame) -> Frame:
    from sklearn.exceptions import DataConversionWarning

    if len(frame.names) > 1:
        raise BayesNetError(
            f"This model takes one class column, and y has {len(frame.names)}: "
            f"{listing(frame.names)}. Pick one, or use MultiLabelBayesNet or a chain."
        )
    if frame.is_named:
        return frame
    warnings.warn(
        "A column-vector y was passed when a 1d array was expected. It counts as the class.",
        DataConversionWarning,
        stacklevel=2,
    )
    return Frame(frame.data, names=["class"])


def _checked_states(name: str, states: tuple[Any, ...], had_gaps: bool) -> tuple[Any, ...]:
    if not states:
        raise BayesNetError(f"The target {name!r} is missing (NaN) in every row. Leave it out.")
    floats = [state for state in states if isinstance(state, float)]
    if odd := [state for state in floats if not state.is_integer()]:
        raise BayesNetError(
            f"Unknown label type: the target {name!r} holds continuous values such as {odd[0]}. "
            "Bin it into classes, or pass its values as strings."
        )
    # NaN forces whole numbers into floats, which is no choice of the caller's.
    return tuple(map(int, states)) if had_gaps and len(floats) == len(states) else states


def observed_states(values: Any, name: str, sort: bool = False) -> tuple[Array, tuple[Any, ...]]:
    """Give each cell's code (-1 if missing) and the values seen.

    The values are sorted, except that a pandas category keeps its own order unless ``sort``.
    """
    if isinstance(values, pd.Categorical):
        positions, distinct = values.codes, categories_of(values)
        _mark_codes_in_use(positions, in_use := np.zeros(len(distinct), bool))
        order = in_use.nonzero()[0].tolist()
    else:
        positions, uniques = factorize(values, name)
        distinct, order, sort = tuple(uniques.tolist()), list(range(len(uniques))), True
    if sort:
        order.sort(key=lambda at: state_order(distinct[at]))
    if order != list(range(len(distinct))):
        ranks = np.full(len(distinct) + 1, -1, dtype=np.int32)
        ranks[order] = np.arange(len(order))
        positions = ranks.take(positions)
    return positions, tuple(distinct[at] for at in order)


@compiled
def _mark_codes_in_use(codes: Array, in_use: Array) -> None:
    n_unused = len(in_use)
    for code in codes:
        if 0 <= code < len(in_use) and not in_use[code]:
            in_use[code], n_unused = True, n_unused - 1
            if n_unused == 0:
                break


@dataclass(frozen=True)
class TrainingSet:
    """Features, encoded targets and row weights, less any rows of weight zero."""

    features: Frame
    targets: Targets
    weights: Floats | None
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns that are no features, each with the reason."""
    prose: tuple[str, ...] = ()
    """The columns that are read as prose."""
    is_resample: bool = False
    """Whether a weight counts copies of one row, so that validation must hold all of it out."""

    @property
    def usable(self) -> Frame:
        """The columns to learn from."""
        return self.features.without(self.left_out)

    @property
    def copies(self) -> Floats:
        """How many different rows each row stands for."""
        return copies(None if self.is_resample else self.weights, len(self.features))

    @property
    def always_tagged(self) -> bool:
        """Whether some label is 1 in every row in which any is known."""
        return bool(self.targets.codes.max(axis=0).all())

    def rows(self, rows: Array) -> Self:
        """Select rows by position."""
        targets = replace(self.targets, codes=self.targets.codes.take(rows, axis=1))
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, features=self.features.rows(rows), targets=targets, weights=weights)

    def named_in(self, options: Mapping[str, Any]) -> set[str]:
        """Give the columns that a model's options mention, by name or by position."""
        names = self.features.names

        def mentioned(value: Any) -> set[str]:
            if isinstance(value, Integral):
                return set(names[int(value) : int(value) + 1])
            value = getattr(value, "edges", value)
            if isinstance(value, str) or not isinstance(value, Collection):
                return {value} if isinstance(value, str) else set()
            return {name for part in value for name in mentioned(part)}

        found = {name: mentioned(value) for name, value in options.items()}
        if not isinstance(options.get("bins"), Mapping):  # Its numbers are then no positions.
            found.pop("bins", None)
        is_all = isinstance(options.get("categorical"), str) and options["categorical"] == "all"
        return set(names) if is_all else set().union(*found.values())

    def with_prose(self, text: Any, categorical: Any) -> "TrainingSet":
        """Note which columns are prose, under the options of these names."""
        categories = self.named_in({"categorical": categorical})
        return replace(self, prose=find_prose(self.features, text, categories))

    def screened(self, keep: Collection[str] = (), complete: bool = True) -> "TrainingSet":
        """Set aside the columns that are no features, and make sure that weights count rows.

        The columns in ``keep`` were asked for by name. If the rows are not ``complete`` but a
        first batch, no column is tested on the targets. See `weight_scale` for the weights.
        """
        others = self.features.without(self.prose)
        if self.weights is not None and not others.is_sparse and _are_counts(self.copies, others):
            # What a category predicts then lies in the weights, which its test does not see.
            keep = {*keep, *(name for name in others.names if others.dtype(name).kind == "O")}
        left_out = find_identifiers(others, self.targets.codes if complete else None, keep)
        if left_out:
            prose = [name for name in find_prose(others, "auto") if name in left_out]
            advice = f" The chains can read {listing(prose)} as prose, under {option('text')}."
            warn(_why_left_out(left_out) + advice * bool(prose))
        scale = (
            1.0
            if self.weights is None
            else weight_scale(self.weights, self.features.without(left_out))
        )
        if not complete and scale * _LEAST_MEAN_WEIGHT > 1:
            raise BayesNetError(
                f"sample_weight counts rows, and these {len(self.features):,} rows would count as "
                f"{len(self.features) / scale:.3g}. Multiply the weights of every batch by one "
                f"factor, such as {scale:.3g}."
            )
        weights = self.weights * scale if self.weights is not None and complete else self.weights
        return replace(self, weights=weights, left_out=left_out)

    @classmethod
    def checked(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        one_class: bool = False,
        positive: Any = None,
    ) -> "TrainingSet":
        """Check what a user passed to ``fit``."""
        features = with_values(Frame.of(X))
        for count, kind in zip(features.data.shape, ("sample", "feature"), strict=True):
            if count == 0:
                raise BayesNetError(
                    f"Found array with 0 {kind}(s) (shape={features.data.shape}) while a minimum "
                    "of 1 is required."
                )
        labels = labels_of(y) if features.labels is None else features.labels
        given = in_row_order(y, labels, "y")
        y = tags_as_labels(given, features=features)
        if not one_class:
            warn_if_like_tags(y)
        targets = encode_targets(y, one_class, positive)
        if targets.single:
            _warn_of_respelt_classes(targets.variables[0])
        targets = replace(targets, are_tags=y is not given or sparse.issparse(y))
        if targets.codes.shape[1] != len(features):
            raise BayesNetError(
                f"X has {len(features)} rows and y has {targets.codes.shape[1]}. They must match."
            )
        if shared := [name for name in targets.names if name in features]:
            is_unnamed = getattr(y, "name", None) is None and not hasattr(y, "columns")
            raise BayesNetError(
                f"{listing(shared)} is both a feature and a target. Drop it from X, or rename it."
                + (" A y without names gets 'class', or 'y0', 'y1' and so on." * is_unnamed)
            )
        weights = checked_weights(
            in_row_order(sample_weight, labels, "sample_weight"), len(features)
        )
        training = cls(features, targets, weights)
        return (
            training if weights is None or weights.all() else training.rows(np.flatnonzero(weights))
        )


def _warn_of_respelt_classes(target: Variable) -> None:
    first: dict[str, str] = {}
    for state in (state for state in target.states if isinstance(state, str)):
        if (other := first.setdefault(spelling_key(state), state)) != state:
            warn(
                f"{other!r} and {state!r} count as two classes of {target.name!r}. If they are "
                "one, spell them alike, as y.str.strip().str.lower() does."
            )
            return


def _why_left_out(left_out: Mapping[str, str]) -> str:
    remedies = {
        COUNTER: " If it is a measurement, put a word such as 'day' or 'value' in its name.",
        NO_SIGNAL: f" To keep it, name it in {option('categorical')}.",
    }
    return " ".join(
        f"Left out {listing(name for name in left_out if left_out[name] == why)}: {why}."
        + remedies.get(why, "")
        for why in dict.fromkeys(left_out.values())
    )


def weight_scale(weights: Floats, features: Frame) -> float:
    """Give the factor that makes weights count rows.

    Weights that are all under 1, or light on average, are relative, and get a mean of 1. So do
    heavy ones on single cases, such as a survey's, which as counts would make noise look certain.
    """
    are_light = weights.max() < 1 or weights.mean() < _LEAST_MEAN_WEIGHT
    are_heavy = len(weights) >= _LEAST_CASES and np.median(weights) > _MOST_USUAL_WEIGHT
    if are_light or (are_heavy and _are_single_cases(features)):
        return float(1 / weights.mean())
    return 1.0


def _are_counts(row_copies: Floats, frame: Frame) -> bool:
    return bool(np.median(row_copies) > 1) and not _are_single_cases(frame)


def _are_single_cases(frame: Frame) -> bool:
    """Say whether some column differs in most rows, as none does in a table of counts."""
    names = () if frame.is_sparse else frame.names
    return any(len(factorize(frame.column(n), n)[1]) > _OWN_SHARE * len(frame) for n in names)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Give one weight a row as floats, or None for none."""
    if sample_weight is None:
        return None
    weights = np.array(np.asarray(sample_weight), dtype=np.float64)
    if weights.shape != (n_rows,):
        raise BayesNetError(
            f"sample_weight has shape {weights.shape}, and needs one weight a row: ({n_rows},)."
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
        raise BayesNetError("sample_weight must be finite, not negative, and not all zero.")
    return weights

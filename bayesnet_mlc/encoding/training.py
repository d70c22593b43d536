"""A training set, checked once for every model: features, encoded targets and weights."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.derived import with_values
from bayesnet_mlc.encoding.frame import Frame, as_array, as_pandas, labels_of
from bayesnet_mlc.encoding.identifiers import COUNTER, NO_SIGNAL, find_empty, find_identifiers
from bayesnet_mlc.encoding.positive import with_positive_states
from bayesnet_mlc.encoding.prose import find_prose
from bayesnet_mlc.encoding.rare import Observed, copies
from bayesnet_mlc.encoding.tags import tags_as_labels, warn_if_like_tags
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.network.variable import Variable, distinct_values, is_blank, with_both_states
from bayesnet_mlc.values.words import spelling_key

_MOST_USUAL_WEIGHT = 20
"""No oversampling explains heavier rows. They are a survey's, or those of a table of counts."""
_LEAST_CASES, _OWN_SHARE = 20, 0.75
"""Fewer whole weights are counts. A table of counts lists a value once for each class."""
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
    y = y.toarray() if sparse.issparse(y) else as_pandas(y)
    y = pd.Series(y) if isinstance(y, pd.Categorical) else y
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
    seen = [_observed_target(frame, name) for name in frame.names]
    codes = np.array([own.codes for own in seen], dtype=np.int16)
    states = [own.states for own in seen]
    variables = list(map(Variable, frame.names, states if single else with_both_states(states)))
    for row, variable, own in zip(codes, variables, states, strict=True):
        if own[0] != variable.states[0]:  # The state that was added comes first.
            row[row == 0] = 1
    return Targets(with_positive_states(variables, codes, positive), codes, single)


def _observed_target(frame: Frame, name: str) -> Observed:
    is_time = isinstance(frame.data, pd.DataFrame) and frame.dtype(name).kind in "Mm"
    # Dates, as classes, stay dates rather than seconds.
    cells = pd.Series(frame.stored(name)).to_numpy(object) if is_time else frame.column(name)
    seen = Observed.of(*distinct_values(cells, name), sort=True)
    blanks = [at for at, state in enumerate(seen.states) if is_blank(state)]
    # An empty text is unknown, as in a file. Beside one other value, it is a box left unticked.
    if blanks and len(seen.states) - len(blanks) > 1:
        codes = np.where(np.isin(seen.codes, blanks), -1, seen.codes)
        seen = Observed.of(codes, seen.states, sort=False)
    if not seen.states:
        raise BayesNetError(f"The target {name!r} is missing (NaN) in every row. Leave it out.")
    floats = [state for state in seen.states if isinstance(state, float)]
    if odd := [state for state in floats if not state.is_integer()]:
        raise BayesNetError(
            f"Unknown label type: the target {name!r} holds continuous values such as {odd[0]}. "
            "Bin it into classes, or pass its values as strings."
        )
    # NaN forces whole numbers into floats, which is no choice of the caller's.
    were_whole = len(floats) == len(seen.states) and seen.codes.min() < 0
    return seen._replace(states=tuple(map(int, floats))) if were_whole else seen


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
        first batch, no category is tested on the targets. See `weight_scale` for the weights.
        """
        others = self.features.without(self.prose)
        empty = find_empty(others.without(keep)) if complete else {}
        are_counted = self.weights is not None and np.median(self.copies) > 1
        # What a category predicts may lie in later rows or in the weights, which no test sees.
        if not complete or (are_counted and not _are_single_cases(others, self.targets.codes)):
            keep = {*keep, *(() if others.is_sparse else filter(others.is_category, others.names))}
        if left_out := find_identifiers(others, self.targets.codes, keep, bool(self.prose)) | empty:
            prose = [name for name in find_prose(others, "auto") if name in left_out]
            advice = f" The chains can read {listing(prose)} as prose, under {option('text')}."
            warn(_why_left_out(left_out) + advice * bool(prose))
        training = replace(self, left_out=left_out)
        if self.weights is None:
            return training
        scale = weight_scale(self.weights, training.usable, self.targets.codes)
        if not complete and scale * _LEAST_MEAN_WEIGHT > 1:
            raise BayesNetError(
                f"sample_weight counts rows, and these {len(self.features):,} rows would count as "
                f"{len(self.features) / scale:.3g}. Multiply the weights of every batch by one "
                f"factor, such as {scale:.3g}."
            )
        return replace(training, weights=self.weights * scale) if complete else training

    @classmethod
    def checked(
        cls, X: Any, y: Any, weights: Any = None, one_class: bool = False, positive: Any = None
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
        if (n_rows := targets.codes.shape[1]) != len(features):
            raise BayesNetError(f"X has {len(features)} rows and y has {n_rows}. They must match.")
        if shared := [name for name in targets.names if name in features]:
            is_unnamed = getattr(y, "name", None) is None and not hasattr(y, "columns")
            raise BayesNetError(
                f"{listing(shared)} is both a feature and a target. Drop it from X, or rename it."
                + (" A y without names gets 'class', or 'y0', 'y1' and so on." * is_unnamed)
            )
        weights = checked_weights(in_row_order(weights, labels, "sample_weight"), len(features))
        whole = cls(features, targets, weights)
        return whole if weights is None or weights.all() else whole.rows(np.flatnonzero(weights))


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
        COUNTER: f" If it is a measurement, standardise it, or name it in {option('bins')}.",
        NO_SIGNAL: f" To keep it, name it in {option('categorical')}.",
    }
    return " ".join(
        f"Left out {listing(name for name in left_out if left_out[name] == why)}: {why}."
        + remedies.get(why, "")
        for why in dict.fromkeys(left_out.values())
    )


def weight_scale(weights: Floats, features: Frame, targets: Codes) -> float:
    """Give the factor that makes weights count rows.

    Weights that are all under 1, or light on average, are relative, and get a mean of 1. So do
    heavy ones on single cases, such as a survey's, which as counts would make noise look certain.
    """
    are_light = weights.max() < 1 or weights.mean() < _LEAST_MEAN_WEIGHT
    may_be_survey = len(weights) >= _LEAST_CASES or (weights % 1).any()
    are_heavy = may_be_survey and np.median(weights) > _MOST_USUAL_WEIGHT
    are_relative = are_light or (are_heavy and _are_single_cases(features, targets))
    return float(1 / weights.mean()) if are_relative else 1.0


def _are_single_cases(frame: Frame, targets: Codes) -> bool:
    """Tell rows that were drawn one by one from a table of counts.

    A table lists each combination of values once for each class, or equally often if it has lost
    a column. Drawn rows differ from all others, or else repeat unevenly.
    """
    if sparse.issparse(frame.data):  # A random sum of its cells tells a row from any other.
        frame = Frame(frame.data @ np.random.default_rng(0).random((len(frame.names), 1)))
    n_rows = len(frame)
    patterns, n_possible = np.zeros(n_rows, np.intp), 1.0
    for codes, _ in map(frame.factorized, frame.names):
        codes, values = pd.factorize(codes)
        patterns = pd.factorize(patterns * len(values) + codes)[0]
        n_possible *= len(values)
        # With few possible rows, a table whose classes never overlap may list them all.
        n_distinct = patterns.max() + 1 if n_possible > 2 * n_rows else len(values)
        if n_distinct > _OWN_SHARE * n_rows:
            return True
    repeats = np.unique(np.vstack([patterns, targets]), axis=1, return_counts=True)[1]
    return bool(np.median(repeats) < repeats.max())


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

"""What the learners of table models are told, and what they give back.

The estimators inherit these options, and document them.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from bayesnet_mlc import _options as legal
from bayesnet_mlc._options import NONE, NOT_NEGATIVE, checked, one_of, whole_number
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.encoding.discretise import Bins, Cuts
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.learning.arcs import ARCS
from bayesnet_mlc.learning.em import EM_OPTIONS
from bayesnet_mlc.learning.fitted import Fitted, ModelOptions
from bayesnet_mlc.learning.tables.tally import SMOOTHINGS
from bayesnet_mlc.limits import EM_STEPS

SEARCHES = ("hcs", "superparent")
CATEGORICAL = one_of("auto", "all") | legal.collection("a list of column names")
_BINS = (
    one_of("mdl")
    | legal.satisfying("a number of quantile bins", whole_number(1).accepts)
    | legal.satisfying("Cuts", lambda value: isinstance(value, Cuts))
    | legal.collection("a list of edges, or a dict of those by column")
)


@dataclass(eq=False, repr=False)
class TableOptions(ModelOptions):
    """The options of every table model."""

    structure: Any = "tan"
    _: KW_ONLY
    smoothing: str = checked("backoff", SMOOTHINGS)
    alpha: float = checked(1.0, NOT_NEGATIVE)
    backoff: float = checked(5.0, NOT_NEGATIVE)
    categorical: str | Sequence[str] = checked("auto", CATEGORICAL)
    bins: Bins = checked("mdl", _BINS)
    missing: str = checked("auto", one_of("auto", "skip", "state", "em"))
    em_steps: int = checked(EM_STEPS, EM_OPTIONS["em_steps"])
    em_tol: float | None = checked(None, NOT_NEGATIVE | NONE)
    required_arcs: Sequence[tuple[str, str]] | None = checked(None, ARCS | NONE)
    forbidden_arcs: Sequence[tuple[str, str]] | None = checked(None, ARCS | NONE)
    loss: LossLike = "subset"


@dataclass(eq=False, repr=False, kw_only=True)
class SearchOptions(TableOptions):
    """Those of a model that can search for arcs between its features."""

    scoring: Any = "accuracy"
    superparent_by: str = checked("score", one_of("score", "change"))
    min_gain: float = checked(0.0, NOT_NEGATIVE)
    max_arcs: int | None = checked(None, whole_number(0) | NONE)
    progress: bool = checked(True, legal.FLAG | NONE)


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFit(Fitted):
    """A learned table model. The estimators describe these fields."""

    cmi: pd.DataFrame | None = None
    history: pd.DataFrame | None = None
    naive_accuracy: float | None = None
    naive_score: float | None = None
    structure_score: float | None = None
    penalty: float | None = None
    n_components: int | None = None
    shrinkage: tuple[float, ...] | None = None
    log_likelihoods: Floats | None = None
    n_iter: int | None = None
    converged: bool | None = None
    tally: dict[str, Any] | None = None


def has_structure(options: TableOptions, *names: str) -> bool:
    """Say whether ``structure`` is one of these names, and not arcs or a function."""
    return isinstance(options.structure, str) and options.structure in names


def encoding_of(options: TableOptions) -> Encoding:
    """Give the way from columns to variables."""
    return Encoding(options.categorical, options.bins, options.missing, options.memory_limit)


def seed_of(options: ModelOptions) -> int:
    """Give ``random_state`` if it is a number, and otherwise 0."""
    return int(options.random_state) if isinstance(options.random_state, Integral) else 0

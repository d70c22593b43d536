"""What the learners of table models are told, and what they give back.

The estimators inherit these options, and document and check them.
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.encoding.discretise import Bins
from bayesnet_mlc.encoding.features import Encoding
from bayesnet_mlc.learning.em import EM
from bayesnet_mlc.learning.fitted import Fitted, ModelOptions
from bayesnet_mlc.learning.tables.smoothing import Smoothing
from bayesnet_mlc.limits import EM_STEPS, EM_TOLERANCE

SEARCHES = ("hcs", "superparent")


@dataclass(eq=False, repr=False)
class TableOptions(ModelOptions):
    """The options of every table model."""

    structure: Any = "tan"
    _: KW_ONLY
    smoothing: str = "backoff"
    alpha: float = 1.0
    backoff: float = 5.0
    categorical: str | Sequence[str] = "auto"
    bins: Bins = "mdl"
    missing: str = "auto"
    em_steps: int = EM_STEPS
    em_tol: float | None = None
    required_arcs: Sequence[tuple[str, str]] | None = None
    forbidden_arcs: Sequence[tuple[str, str]] | None = None
    loss: LossLike = "subset"


@dataclass(eq=False, repr=False, kw_only=True)
class SearchOptions(TableOptions):
    """Those of a model that can search for arcs between its features."""

    scoring: Any = "accuracy"
    superparent_by: str = "score"
    min_gain: float = 0.0
    max_arcs: int | None = None
    progress: bool = True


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


def smoothing_of(options: TableOptions) -> Smoothing:
    """Give the way from counts to probabilities."""
    return Smoothing(options.smoothing, options.alpha, options.backoff)


def encoding_of(options: TableOptions) -> Encoding:
    """Give the way from columns to variables."""
    return Encoding(options.categorical, options.bins, options.missing, options.memory_limit)


def em_of(options: TableOptions, tolerance: float = EM_TOLERANCE) -> EM:
    """Give the stopping rule. ``tolerance`` is the learner's own, in case the user gave none."""
    return EM(options.em_steps, tolerance if options.em_tol is None else options.em_tol)


def seed_of(options: Any) -> int:
    """Give ``random_state`` if it is a number, and otherwise 0."""
    return int(options.random_state) if isinstance(options.random_state, Integral) else 0


def most_cells(max_width: int | None) -> float:
    """Give the largest factor that ``max_width`` allows. No factor could have 2⁶⁴ cells."""
    return math.inf if max_width is None or max_width > 63 else 2 ** (int(max_width) + 1)

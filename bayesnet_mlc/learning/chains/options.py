"""The options of the chain estimators, with their legal values. The manual is in their class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from bayesnet_mlc._options import (
    NONE,
    POSITIVE,
    checked,
    collection,
    one_of,
    satisfying,
    whole_number,
)
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.learning.arcs import ARCS
from bayesnet_mlc.learning.fitted import ModelOptions

LINEAR_KINDS = ("logistic", "ridge")
_KIND = one_of(*LINEAR_KINDS, "kernel", "trees")
_KINDS = satisfying(
    "a list of some of the first four",
    lambda value: (
        isinstance(value, list | tuple) and bool(value) and all(map(_KIND.accepts, value))
    ),
)
_CLASSIFIER = satisfying(
    "an instance of a scikit-learn classifier",
    lambda value: hasattr(value, "fit") and not isinstance(value, type),
)
TEXT = one_of("auto") | collection("a list of column names")
TEXT_ENCODER = NONE | satisfying(
    "an instance of a scikit-learn transformer",
    lambda value: hasattr(value, "fit_transform") and not isinstance(value, type),
)
_INFINITY = satisfying("numpy.inf", lambda value: np.isscalar(value) and value == math.inf)
ESTIMATOR = _KIND | one_of("auto") | _KINDS | _CLASSIFIER
INVERSE_PENALTY = one_of("auto") | POSITIVE | _INFINITY
STRUCTURE = one_of("full", "tree", "greedy", "auto") | ARCS
ORDER = satisfying(
    "None, 'random', 'learned' or a list of the labels' names or positions",
    lambda value: (
        value in ("random", "learned")
        if isinstance(value, str)
        else value is None or (np.iterable(value) and not isinstance(value, set | frozenset))
    ),
)


@dataclass(eq=False, repr=False, kw_only=True)
class InputOptions(ModelOptions):
    """How the features become an `Input`."""

    categorical: Any = "auto"
    text: Any = checked("auto", TEXT)
    text_encoder: Any = checked(None, TEXT_ENCODER)


@dataclass(eq=False, repr=False, kw_only=True)
class NodeOptions(InputOptions):
    """The options that every chain has."""

    estimator: Any = checked("logistic", ESTIMATOR)
    C: Any = checked("auto", INVERSE_PENALTY)
    max_landmarks: int = checked(2000, whole_number(1))
    calibration: str | None = checked(None, one_of("sigmoid", "isotonic") | NONE)


@dataclass(eq=False, repr=False, kw_only=True)
class GraphOptions:
    """The bounds on the arcs between labels."""

    max_parents: int = checked(3, whole_number(1))
    max_width: int = checked(8, whole_number(1))
    required_arcs: Any = checked(None, ARCS | NONE)
    forbidden_arcs: Any = checked(None, ARCS | NONE)


@dataclass(eq=False, repr=False, kw_only=True)
class ChainOptions(NodeOptions, GraphOptions):
    """All that a fit is told."""

    structure: Any = ()
    loss: LossLike = "subset"
    coded: bool = False
    """Whether ``estimator`` takes categories and missing cells as they are. See `Input`."""
    max_members: int = 4
    """The most kinds of node that a mixture keeps."""
    preferred: Sequence[str] = ()
    """Kinds of node of which one is kept alone if it is about as good as the mixture."""
    on_step: Callable[[str], None] = lambda step: None
    """Is told of each kind of node, and of the ``"final fit"``, before that work starts."""


def as_seed(random_state: Any) -> int:
    """Give one seed for a whole fit, drawing it unless ``random_state`` is a number."""
    if isinstance(random_state, Integral):
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31))


def node_kinds(estimator: Any) -> list[str]:
    """Give the built-in kinds of node that ``estimator`` names: none if it is a classifier."""
    if isinstance(estimator, str):
        return ["logistic", "kernel", "trees"] if estimator == "auto" else [estimator]
    return list(estimator) if isinstance(estimator, list | tuple) else []

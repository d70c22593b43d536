"""What the models made of probability tables share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np

from bayesnet_mlc._options import (
    FLAG,
    NONE,
    NOT_NEGATIVE,
    collection,
    one_of,
    satisfying,
    warn_of_unused,
    whole_number,
)
from bayesnet_mlc.encoding.discretise import Cuts
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.arcs import ARCS
from bayesnet_mlc.learning.em import EM_OPTIONS
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.tables.class_prior import (
    CLASS_PRIOR,
    read_prior,
    weights_under_prior,
    with_prior,
)
from bayesnet_mlc.learning.tables.em import fit_tables
from bayesnet_mlc.learning.tables.options import (
    SEARCHES,
    SearchOptions,
    TableOptions,
    has_structure,
    smoothing_of,
)
from bayesnet_mlc.learning.tables.refit import blueprints_of
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.smoothing import SMOOTHING_OPTIONS
from bayesnet_mlc.learning.tables.tally import Blueprint
from bayesnet_mlc.models.base import NetworkClassifier

TABLE_OPTIONS = SMOOTHING_OPTIONS | {
    "categorical": one_of("auto", "all") | collection("a list of column names"),
    "bins": one_of("mdl")
    | satisfying("a number of quantile bins", whole_number(1).accepts)
    | satisfying("Cuts", lambda v: isinstance(v, Cuts))
    | collection("a list of edges, or a dict of those by column"),
    "missing": one_of("auto", "skip", "state", "em"),
    "em_steps": EM_OPTIONS["em_steps"],
    "em_tol": EM_OPTIONS["em_tol"] | NONE,
    "required_arcs": ARCS | NONE,
    "forbidden_arcs": ARCS | NONE,
    "class_prior": CLASS_PRIOR,
}
AUGMENTED_OPTIONS = TABLE_OPTIONS | {
    "superparent_by": one_of("score", "change"),
    "min_gain": NOT_NEGATIVE,
    "max_arcs": whole_number(0) | NONE,
    "progress": FLAG | NONE,
}

# The structures under which an option has any effect.
_APPLIES_TO = {
    "scoring": SEARCHES,
    "min_gain": SEARCHES,
    "superparent_by": ("superparent",),
    "root": ("tan", "forest"),
    "k": ("kdb",),
    "max_members": ("aode",),
}


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(TableOptions, NetworkClassifier):
    """A generative classifier whose features are variables of its network."""

    class_prior: Any = None
    method: str = "auto"

    def _fit_checked(
        self, training: TrainingSet, learn: Callable[[TrainingSet], Fitted] | None = None
    ) -> Self:
        read_prior(self.class_prior, training.targets.variables)  # Refuse it before the work.
        if self.class_prior is None:
            return super()._fit_checked(training, learn)
        learner = learn or self._learn  # Its thresholds would be for the training rows' shares.
        return super()._fit_checked(training, lambda rows: replace(learner(rows), thresholds=None))

    def _find_thresholds(self, training: TrainingSet) -> Any:
        targets, weights = training.targets, training.weights
        if prior := read_prior(self.class_prior, targets.variables):
            weights = np.ones(len(training.features)) if weights is None else weights
            weights = weights_under_prior(prior, targets.variables, targets.codes, weights)
        return super()._find_thresholds(replace(training, weights=weights))

    def _adopt(self, fitted: Fitted, training: TrainingSet, warn: bool = True) -> Self:
        network = with_prior(fitted.network, self.class_prior)
        return super()._adopt(replace(fitted, network=network), training, warn)

    def _relearn(self, training: TrainingSet) -> Fitted:
        """Keep the graph, the states and the bins."""
        sample = Sample.like(self.network_.variables, training, self, self.on_unknown)
        blueprints = blueprints_of(
            self.network_, smoothing_of(self), isinstance(self, SearchOptions)
        )
        return self._estimate(blueprints, sample)

    def _estimate(self, blueprints: Sequence[Blueprint], sample: Sample) -> Fitted:
        return fit_tables(blueprints, sample, self)

    def _check_options(self) -> None:
        super()._check_options()
        if not self._runs_em():
            warn_of_unused(self, EM_OPTIONS, f"missing={self.missing!r}")

    def _runs_em(self) -> bool:
        return self.missing == "em"


def check_search_options(model: SearchOptions) -> None:
    """Warn of options that the model's structure does not read."""
    unused = [name for name, kinds in _APPLIES_TO.items() if not has_structure(model, *kinds)]
    named = isinstance(model.structure, str)
    warn_of_unused(model, unused, f"structure={model.structure!r}" if named else "given arcs")
    # Unlike those, a limit on arcs that went unheeded would give a wrong graph.
    if isinstance(model.max_arcs, Integral) and not has_structure(model, *SEARCHES):
        raise BayesNetError(
            "'max_arcs' only applies to a search. Leave it out, or set structure to 'hcs' or "
            "'superparent'."
        )

"""What the models made of probability tables share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import starmap, takewhile
from typing import Any, Self

from bayesnet_mlc._options import checked, warn_of_unused
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.em import EM_OPTIONS
from bayesnet_mlc.learning.fitted import Fitted
from bayesnet_mlc.learning.tables import class_prior as priors
from bayesnet_mlc.learning.tables.em import fit_tables
from bayesnet_mlc.learning.tables.options import (
    SEARCHES,
    SearchOptions,
    TableOptions,
    has_structure,
)
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing
from bayesnet_mlc.models.base import NetworkClassifier

# The structures under which an option has any effect.
_APPLIES_TO = {"scoring": SEARCHES, "min_gain": SEARCHES, "superparent_by": ("superparent",)}
_APPLIES_TO |= {"root": ("tan", "forest"), "k": ("kdb",), "max_members": ("aode",)}


@dataclass(eq=False, repr=False, kw_only=True)
class TableClassifier(TableOptions, NetworkClassifier):
    """A generative classifier whose features are variables of its network."""

    class_prior: Any = checked(None, priors.CLASS_PRIOR)
    method: str = "auto"

    def _fit_checked(
        self, training: TrainingSet, learn: Callable[[TrainingSet], Fitted] | None = None
    ) -> Self:
        priors.read_prior(
            self.class_prior, training.targets.variables
        )  # Refuse it before the work.
        return super()._fit_checked(training, learn)

    def _find_thresholds(self, training: TrainingSet) -> Any:
        return super()._find_thresholds(priors.under_prior(training, self.class_prior))

    def _adopt(self, fitted: Fitted, training: TrainingSet, warn: bool = True) -> Self:
        if self.class_prior is not None:  # A learner's thresholds are for the training shares.
            network = priors.with_prior(fitted.network, self.class_prior)
            fitted = replace(fitted, network=network, thresholds=None)
        return super()._adopt(fitted, training, warn)

    def _relearn(self, training: TrainingSet) -> Fitted:
        """Keep the graph, the states and the bins."""
        sample = Sample.like(self.network_.variables, training, self, self.on_unknown)
        n_targets, is_augmented = sample.n_targets, isinstance(self, SearchOptions)

        def family(child: int, parents: tuple[int, ...]) -> Family:
            has_given = is_augmented and child >= n_targets
            given = tuple(takewhile(lambda at: at < n_targets, parents)) if has_given else ()
            return Family(child, given, parents[len(given) :])

        blueprints = []
        for member, weight in self.network_.weighted_members():
            families = list(starmap(family, enumerate(member.parent_positions)))
            blueprints.append(Blueprint(families, Smoothing.of(self), weight))
        return self._estimate(blueprints, sample)

    def _estimate(self, blueprints: Sequence[Blueprint], sample: Sample) -> Fitted:
        return fit_tables(blueprints, sample, self)

    def _check_options(self) -> None:
        if isinstance(self, SearchOptions):
            _warn_of_unused_search_options(self)
        super()._check_options()
        if not self._runs_em():
            warn_of_unused(self, EM_OPTIONS, f"missing={self.missing!r}")
        # Unlike the other options, a limit on arcs that went unheeded would give a wrong graph.
        is_limited = isinstance(self, SearchOptions) and self.max_arcs is not None
        if is_limited and not has_structure(self, *SEARCHES):
            raise BayesNetError(
                "'max_arcs' only applies to a search. Leave it out, or set structure to 'hcs' or "
                "'superparent'."
            )

    def _runs_em(self) -> bool:
        return self.missing == "em"


def _warn_of_unused_search_options(model: SearchOptions) -> None:
    unused = [name for name, kinds in _APPLIES_TO.items() if not has_structure(model, *kinds)]
    named = isinstance(model.structure, str)
    warn_of_unused(model, unused, f"structure={model.structure!r}" if named else "given arcs")

"""The one loop behind hill-climbing search (HCS) and SuperParent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from numbers import Real

import numpy as np
import pandas as pd
from tqdm import tqdm

from bayesnet_mlc._typing import Flags
from bayesnet_mlc.errors import BayesNetError, check_choice, check_count
from bayesnet_mlc.learning.tables.climb import Climb, Proposal
from bayesnet_mlc.learning.tables.held_out import HeldOut
from bayesnet_mlc.learning.tables.proposers import hill_climbing, superparent
from bayesnet_mlc.learning.tables.sample import Sample, check_memory
from bayesnet_mlc.learning.tables.scoring import Scoring
from bayesnet_mlc.learning.tables.smoothing import Family, Smoothing
from bayesnet_mlc.learning.tables.threads import SERIAL, Map

SEARCHES = ("hcs", "superparent")

_HISTORY = {
    "parent": str,
    "child": str,
    "accuracy": float,
    "score": float,
    "gain": float,
    "candidates": int,
    "superparent_score": float,
}


@dataclass(frozen=True)
class Found:
    """The outcome of a search. All its scores are leave-one-out, and optimistic."""

    families: list[Family]
    history: pd.DataFrame
    start_accuracy: float
    start_score: float


@dataclass(frozen=True, kw_only=True)
class Search:
    """Add one arc at a time, while the leave-one-out score improves by more than ``min_gain``."""

    method: str = "hcs"
    smoothing: Smoothing = field(default_factory=Smoothing)
    scoring: Scoring = field(default_factory=Scoring)
    superparent_by: str = "score"
    min_gain: float = 0.0
    max_arcs: int | None = None
    required: Sequence[tuple[int, int]] = ()
    """Arcs to add first. They must form a forest."""
    progress: bool = False

    def __post_init__(self) -> None:
        check_choice("superparent_by", self.superparent_by, ("score", "change"))
        if not (isinstance(self.min_gain, Real) and 0 <= self.min_gain < math.inf):
            raise BayesNetError(f"min_gain must be a number of 0 or more, not {self.min_gain!r}.")
        if self.max_arcs is not None:
            check_count("max_arcs", self.max_arcs, least=len(self.required))

    def run(
        self, held: HeldOut, families: Sequence[Family], allowed: Flags, spread: Map = SERIAL
    ) -> Found:
        """Climb from ``families``, which have no arcs between features."""
        climb = Climb(held, families, self.smoothing, self.scoring, allowed, spread)
        names = [variable.name for variable in held.sample.variables]
        start_accuracy, start_loss = _measure(climb)
        steps, loss = [], start_loss
        # A search that ends within seconds, or whose output is not a terminal, shows nothing.
        hidden = None if self.progress else True
        with tqdm(desc=self.method, unit=" arcs", delay=3, leave=False, disable=hidden) as bar:
            for arc in islice(self._proposals(climb), self.max_arcs):
                climb.accept(arc.parent, arc.child)
                previous, (accuracy, loss) = loss, _measure(climb)
                scores = accuracy, self.scoring.reported(loss), previous - loss
                ends = names[arc.parent], names[arc.child]
                steps.append((*ends, *scores, arc.candidates, arc.superparent_score))
                bar.update()
        history = pd.DataFrame(steps, columns=list(_HISTORY)).astype(_HISTORY)
        if self.method == "hcs":
            del history["superparent_score"]
        return Found(climb.families, history, start_accuracy, self.scoring.reported(start_loss))

    def _proposals(self, climb: Climb) -> Iterator[Proposal]:
        yield from (Proposal(parent, child, candidates=0) for parent, child in self.required)
        if self.method == "hcs":
            yield from hill_climbing(climb, self.min_gain)
        else:
            yield from superparent(climb, self.min_gain, self.superparent_by == "change")


def allowed_arcs(sample: Sample, forbidden: Sequence[tuple[int, int]] = ()) -> Flags:
    """Allow every arc between two features, but for those forbidden."""
    check_memory("The list of candidate arcs", 4 * len(sample.sizes) ** 2, sample.memory_limit)
    allowed = ~np.eye(len(sample.sizes), dtype=bool)
    allowed[: sample.n_targets] = allowed[:, : sample.n_targets] = False
    for arc in forbidden:
        allowed[arc] = False
    return allowed


def _measure(climb: Climb) -> tuple[float, float]:
    return 1 - climb.loss(climb.log_scores, Scoring()), climb.loss(climb.log_scores)

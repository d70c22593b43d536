"""Hill-climbing search (HCS) and SuperParent (Keogh and Pazzani, 2002).

One loop adds arcs while a leave-one-out score improves. The two differ in how they propose an arc.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.errors import check_count
from bayesnet_mlc.learning.arcs import Arc, ArcLimits, ArcReader
from bayesnet_mlc.learning.tables.arc_kernels import Arcs, ScoredRows, add_arcs, try_arcs
from bayesnet_mlc.learning.tables.held_out import TIE, HeldOut, Scoring
from bayesnet_mlc.learning.tables.options import SearchOptions
from bayesnet_mlc.learning.tables.sample import MOST_ARC_CELLS, Sample, check_memory, joint_codes
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Family, Smoothing

# A compiled call cannot be interrupted, and this many cells take well under a second.
_CELLS_PER_CALL = 2**27
# A group of SuperParents is one thread's work. More groups feed more threads, at more calls each.
_N_GROUPS, _LEAST_GROUP_SIZE = 8, 8

_HISTORY = {"parent": str, "child": str, "accuracy": float, "score": float, "gain": float}
_HISTORY |= {"candidates": int, "superparent_score": float}


def run_search(climb: "Climb", options: SearchOptions, required: Sequence[Arc]) -> dict[str, Any]:
    """Add the required arcs, then the best ones. Give the fields of a `TableFit` that record it."""
    from tqdm import tqdm

    if options.max_arcs is not None:
        check_count("max_arcs", options.max_arcs, least=len(required))
    names, reported = [v.name for v in climb.held.sample.variables], climb.scoring.reported

    def measure() -> tuple[float, float]:
        return 1 - climb.held.mean_loss(climb.log_scores, Scoring()), climb.loss(climb.log_scores)

    steps, (accuracy, loss) = [], measure()
    start = {"naive_accuracy": accuracy, "naive_score": reported(loss)}
    if is_hcs := options.structure == "hcs":
        found = hill_climbing(climb, options.min_gain)
    else:
        found = superparent(climb, options.min_gain, options.superparent_by == "change")
    proposals = chain((BetterArc(*arc, candidates=0) for arc in required), found)
    # A search that ends within seconds, or whose output is not a terminal, shows nothing.
    hidden = None if options.progress else True
    with tqdm(desc=options.structure, unit=" arcs", delay=3, leave=False, disable=hidden) as bar:
        for arc in islice(proposals, options.max_arcs):
            climb.accept(arc.parent, arc.child)
            previous, (accuracy, loss) = loss, measure()
            scores = accuracy, reported(loss), previous - loss, arc.candidates
            steps.append((names[arc.parent], names[arc.child], *scores, arc.superparent_score))
            bar.update()
    history = pd.DataFrame(steps, columns=list(_HISTORY)).astype(_HISTORY)
    return {"history": history.iloc[:, :-1] if is_hcs else history} | start


def candidate_arcs(sample: Sample, limits: ArcLimits) -> Flags:
    """Flag the arcs that a search may add, as parents × children."""
    check_memory("The list of candidate arcs", 4 * len(sample.sizes) ** 2, sample.memory_limit)
    allowed = limits.allowed(len(sample.sizes))
    allowed[: sample.n_targets] = allowed[:, : sample.n_targets] = False
    return allowed & (sample.sizes[:, None] <= MOST_ARC_CELLS // sample.sizes[0] // sample.sizes)


class ArcScorer:
    """What a user's own search is given: the features, and a score for any arcs between them."""

    def __init__(
        self, structures: Structures, reader: ArcReader, score: Callable[[list[Family]], float]
    ) -> None:
        self._structures, self._reader, self._score = structures, reader, score
        self.features = list(reader.names[1:])

    def cmi(self) -> pd.DataFrame:
        """Give I(A; B | class) in nats for each pair of features."""
        return self._structures.cmi_frame()

    def log_loss(self, arcs: Any = ()) -> float:
        """Give the held-out log loss of naive Bayes with these (parent, child) arcs."""
        return self._score(self._structures.naive(self._reader.acyclic("arcs", arcs)))


class BetterArc(NamedTuple):
    """An arc that would improve the score."""

    parent: int
    child: int
    candidates: int
    superparent_score: float | None = None


class Climb:
    """The state of a search: each feature has at most one other feature as a parent.

    It starts from ``families``, which have no arcs between features. ``allowed`` says, as
    variables × variables, whether the arc from a row to a column may be added.
    """

    def __init__(
        self,
        held: HeldOut,
        families: Sequence[Family],
        smoothing: Smoothing,
        scoring: Scoring,
        allowed: Flags,
    ) -> None:
        self.held, self.smoothing, self.scoring = held, smoothing, scoring
        self.families, self.allowed, self.map = list(families), allowed, held.sample.map
        self.log_scores = held.log_joint(families, smoothing)
        self.roots = np.arange(len(families))
        """The orphan at the top of each variable's tree."""
        self.rows = ScoredRows(held.scored.codes, held.truth, held.scored.weights, held.removed)
        self.spare_bytes = max(0.0, held.sample.memory_limit - held.working_bytes) / 2
        """For counts or matrices that are kept between steps."""
        self._kept: dict[int, Arcs] = {}
        self._settings: dict[Any, tuple[Indices, float, Floats, bool]] = {}

    @property
    def orphans(self) -> Indices:
        """The features that have no feature as a parent."""
        features = self.held.sample.features
        return features[self.roots[features] == features]

    def legal_parents(self, orphan: int) -> Indices:
        """Give the features whose arc into an orphan is allowed and makes no cycle."""
        return np.flatnonzero(self.allowed[:, orphan] & (self.roots != orphan))

    def legal_children(self, parent: int) -> Indices:
        """Give the orphans to which a feature's arc is allowed and makes no cycle."""
        orphans = self.orphans
        return orphans[self.allowed[parent, orphans] & (orphans != self.roots[parent])]

    def loss(self, log_scores: Floats) -> float:
        """Give the mean loss of a score matrix."""
        return self.held.mean_loss(log_scores, self.scoring)

    def accept(self, parent: int, child: int) -> None:
        """Add a legal arc."""
        self.apply(self.log_scores[None], np.zeros(1, np.intp), np.array([parent]), child)
        self.families[child] = self.families[child]._replace(parents=(parent,))
        self.roots[self.roots == child] = self.roots[parent]

    def apply(
        self, matrices: Floats, places: Indices, parents: Indices, child: int, sign: float = 1.0
    ) -> None:
        """Add the arc from ``parents[j]`` to ``matrices[places[j]]``, or with -1 take it out."""
        for part in self._batches(len(parents)):
            add_arcs(matrices, places[part], sign, self._arcs(parents[part], child), self.rows)

    def best(self, candidates: Sequence[tuple[Indices, int]], min_gain: float) -> BetterArc | None:
        """Find the best arc among (parents, child) groups, if it gains more than ``min_gain``.

        Of equally good arcs, the one from the first parent wins, then the one to the first child.
        """
        logs, own = log_softmax(self.log_scores, axis=1), self.rows.truth[:, None]
        hardest = np.argsort(log_own := np.take_along_axis(logs, own, axis=1)[:, 0])
        proba = np.exp(logs.take(hardest, axis=0))
        np.put_along_axis(logs, own, -np.inf, axis=1)
        verdicts = proba, log_own[hardest], logs.argmax(axis=1)[hardest]
        rows = ScoredRows._make([np.take(part, hardest, axis=-1) for part in self.rows])
        slack = TIE * self.scoring.scale * (total := rows.weights.sum())
        bound = np.array([(self.loss(self.log_scores) - min_gain) * total - slack])

        def survivors(group: tuple[Indices, int]) -> list[tuple[float, int, int]]:
            (parents, child), found = group, []
            for part in self._batches(len(parents)):
                arcs = self._arcs(parents[part], child)
                losses = try_arcs(arcs, rows, verdicts, self.scoring, bound, slack)
                finished = np.flatnonzero(losses < np.inf)
                found += [(losses[at], int(arcs.parents[at]), child) for at in finished]
            return found

        tried = [arc for found in self.map(survivors, candidates) for arc in found]
        if not tried:
            return None
        least = min(tried)[0]
        parent, child = min((p, c) for loss, p, c in tried if loss <= least + slack)
        return BetterArc(parent, child, sum(len(parents) for parents, _ in candidates))

    def keep_counts(self, children: Iterable[int]) -> None:
        """Count all the arcs into these children once, as far as the spare memory goes."""
        sizes, kept = self.held.sample.sizes, []
        for child in children:
            n_cells = (sizes[self.allowed[:, child]] + 1).sum() * (sizes[child] + 1)
            n_bytes = 8 * n_cells * sizes[list(self.families[child].given)].prod()
            if n_bytes <= self.spare_bytes:
                self.spare_bytes -= n_bytes
                kept.append(child)
        counted = self.map(lambda child: self._arcs(self.legal_parents(child), child), kept)
        self._kept = dict(zip(kept, counted, strict=True))

    def _arcs(self, parents: Indices, child: int) -> Arcs:
        if kept := self._kept.get(child):
            at = np.searchsorted(kept.parents, parents)
            return Arcs(kept.child, parents, kept.starts[at], kept.stops[at], *kept[4:])
        counts, starts = self.held.sample.pairs(child, parents, self.families[child].given)
        counts[:, 0] = np.einsum("bac->bc", counts[:, 1:])
        counts[starts[:-1]] = np.add.reduceat(counts, starts[:-1])
        return Arcs(int(child), parents, starts[:-1], starts[1:], counts, *self._setting(child))

    def _setting(self, child: int) -> tuple[Indices, float, Floats, bool]:
        """Give the last fields of `Arcs`, which many children share."""
        sizes, smoothing = self.held.sample.sizes, self.smoothing
        given, size = key = self.families[child].given, int(sizes[child])
        if key not in self._settings:
            context, n_contexts = joint_codes(self.held.outcomes, sizes, given)
            backs_off, pull = smoothing.kind == "backoff", smoothing.pull((n_contexts, size))
            pulls = np.full(len(sizes), smoothing.pull((n_contexts, sizes, size), backs_off))
            self._settings[key] = context.astype(np.intp), pull, pulls, backs_off
        return self._settings[key]

    def _batches(self, n_arcs: int) -> list[slice]:
        """Split arcs so that no compiled call runs for long."""
        n_options = max(1, self.scoring.costs.shape[1])
        step = max(1, _CELLS_PER_CALL // (self.log_scores.size * n_options))
        return [slice(first, first + step) for first in range(0, n_arcs, step)]


def hill_climbing(climb: Climb, min_gain: float) -> Iterator[BetterArc]:
    """Propose the best of all legal arcs. The caller accepts each before asking for the next."""
    climb.keep_counts(climb.orphans)
    while proposal := climb.best([(climb.legal_parents(c), c) for c in climb.orphans], min_gain):
        yield proposal


def superparent(climb: Climb, min_gain: float, by_change: bool) -> Iterator[BetterArc]:
    """Propose the best parent of all orphans, with the one child that it serves best."""
    groups = _groups(climb)
    while True:
        rated = climb.map(lambda group: group.rate(by_change), groups)
        ratings = np.concatenate([np.empty(0), *rated])
        if not np.isfinite(ratings).any():
            return
        at = int((ratings <= ratings.min() + TIE * climb.scoring.scale).argmax())
        parent = int(climb.held.sample.features[at])
        candidates = [(np.array([parent]), child) for child in climb.legal_children(parent)]
        if not (proposal := climb.best(candidates, min_gain)):
            return
        n_tried = proposal.candidates + int(np.isfinite(ratings).sum())
        score = -ratings[at] if by_change else climb.scoring.reported(ratings[at])
        yield BetterArc(parent, proposal.child, n_tried, score)


class _Group:
    """Candidate SuperParents, each with the sum of its arcs' log factors to all legal orphans.

    An accepted arc costs each candidate one orphan at most, so sums that are kept take a step
    linear in the features. Those for which memory is short are rebuilt at every step.
    """

    def __init__(self, climb: Climb, parents: Indices, keep: bool) -> None:
        self.climb, self.parents, self.keep = climb, parents, keep
        self.sums: Floats | None = None
        self.included = np.zeros((len(parents), len(climb.roots)), dtype=bool)

    def rate(self, by_change: bool) -> Floats:
        """Give each candidate's rating: lower is better, and inf has no legal child."""
        climb, sums, legal = self.climb, self.sums, np.zeros_like(self.included)
        if sums is None:
            sums, self.included = np.zeros((len(legal), *climb.log_scores.shape)), legal.copy()
        for row, parent in zip(legal, self.parents, strict=True):
            row[climb.legal_children(parent)] = True
        for sign, changed in ((1.0, legal & ~self.included), (-1.0, self.included & ~legal)):
            for child in np.flatnonzero(changed.any(axis=0)).tolist():
                places = np.flatnonzero(changed[:, child])
                climb.apply(sums, places, self.parents[places], child, sign)
        self.included, self.sums = legal, sums if self.keep else None
        ratings, rows = np.full(len(legal), np.inf), climb.rows
        for at in np.flatnonzero(legal.any(axis=1)):
            if by_change:
                change = np.abs(np.take_along_axis(sums[at], rows.truth[:, None], axis=1))
                ratings[at] = -np.average(change[:, 0], weights=rows.weights)
            else:
                ratings[at] = climb.loss(climb.log_scores + sums[at])
        return ratings


def _groups(climb: Climb) -> list[_Group]:
    features = climb.held.sample.features
    n_matrices = int(climb.spare_bytes // climb.log_scores.nbytes)
    if n_matrices >= len(features):
        n_kept, size = len(features), max(_LEAST_GROUP_SIZE, math.ceil(len(features) / _N_GROUPS))
    else:  # Half the room goes to the groups that are being rebuilt.
        n_kept, size = n_matrices // 2, max(1, n_matrices // (2 * _N_GROUPS))
    return [
        _Group(climb, features[first : first + size], min(first + size, len(features)) <= n_kept)
        for first in range(0, len(features), size)
    ]

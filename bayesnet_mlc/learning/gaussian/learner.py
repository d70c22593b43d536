"""The fit as a whole: shrinkage, components and structure are chosen on held-out rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc.learning.em import EM
from bayesnet_mlc.learning.gaussian.components import ComponentEM
from bayesnet_mlc.learning.gaussian.mixed_structures import check_arcs
from bayesnet_mlc.learning.gaussian.moments import Moments, Shrinkage, all_links
from bayesnet_mlc.learning.gaussian.nodes import Estimates
from bayesnet_mlc.learning.gaussian.rows import MixedRows
from bayesnet_mlc.learning.selection import climb, selection_table, simplest, verdict
from bayesnet_mlc.learning.tables.options import TableFit
from bayesnet_mlc.learning.tables.tally import Family, Smoothing, mixture_of
from bayesnet_mlc.network.gaussian_block import GaussianBlock

# The shrinkages to choose from.
_POOLINGS, _RIDGES = (0.0, 0.1, 0.3, 0.6, 0.9, 1.0), (1e-6, 0.003, 0.03, 0.1, 0.3)
# Unless every class has this many rows a component, pooling counts for at least one row. Held-out
# rows cannot speak for a class that has hardly any.
_ROWS_TO_STAND_ALONE = 49.5
# Shrinkage distorts the answers about the numbers themselves, so it must save some log loss.
_PRICES = Shrinkage(pooling=0.005, ridge=0.02)
# A floor in the log loss. Gaussians are far too sure of outliers, which would decide every choice.
_LEAST_PROBABILITY = 0.02
# The numbers of components to try, until so many in a row have not helped.
_COMPONENTS, _PATIENCE = (1, 2, 3, 4, 6, 8, 12), 2
FINE_TOLERANCE = 2e-4
"""Where EM stops by default, in nats a row."""
# Comparing models needs far less. With gaps, EM on shrunk covariances can circle for ever.
_ROUGH = EM(steps=30, tolerance=5e-3)
# EM steps that learn the correlations by which missing numbers are filled, and their most work.
_FILLING_STEPS, _MOST_FILLING_WORK = 8, 2e9
# Enough to keep the matrices of small classes regular while missing numbers are filled.
_WHILE_FILLING = Shrinkage(0.05, 0.003)


class TriedModel(NamedTuple):
    """A model that was tried."""

    n_components: int
    shrinkage: Shrinkage
    log_loss: float


@dataclass(frozen=True)
class Learner:
    """Fits given arcs to the rows. ``shrinkage`` and ``n_components`` may be "auto"."""

    rows: MixedRows
    linked: bool
    """Whether any arc may join two numbers, so that their covariances are needed."""
    smoothing: Smoothing
    shrinkage: Any
    n_components: Any
    em: EM
    seed: int

    @cached_property
    def moments(self) -> Moments:
        """The moments of each class."""
        return Moments.of(self.rows, self.rows.sample.weights[None], self.linked, self._filler)

    def select(self, candidates: Mapping[str, Sequence[Family]]) -> TableFit:
        """Fit the best of some structures, which are listed simplest first."""
        sizes = _COMPONENTS if self.n_components == "auto" else [self.n_components]
        n_held, bests, tried = self._held_weight, [], []
        for name, families in candidates.items():
            trials = (self.trial(families, k) for k in sizes)
            best, own = climb(trials, lambda trial: trial.log_loss, n_held, _PATIENCE)
            bests.append((name, best))
            tried += [(name, trial) for trial in own]
        name, best = bests[simplest([own.log_loss for _, own in bests], n_held).weights.argmax()]
        weights = np.array([float(trial is best) for _, trial in tried])
        table = pd.DataFrame([(own, trial.n_components, *trial.shrinkage) for own, trial in tried])
        columns = ["structure", "n_components", "pooling", "ridge"][: 4 if self.rows.slots else 2]
        settings: Any = {column: table[at].tolist() for at, column in enumerate(columns)}
        names = [f"{own} × {t.n_components}" if len(sizes) > 1 else own for own, t in tried]
        outcome = verdict(np.array([trial.log_loss for _, trial in tried]), weights)
        table = selection_table(
            names, outcome, rows=len(self.rows.sample), **settings, share=weights
        )
        return replace(self._fitted([candidates[name]], best), selection=table)

    def fit(self, name: str, members: Sequence[Sequence[Family]]) -> TableFit:
        """Fit one structure, or an even mixture of several."""
        for families in members:
            check_arcs(self.rows, ((p, f.child) for f in families for p in f.parents))
        if self.n_components == "auto":
            return self.select({name: members[0]})
        if self.rows.slots and isinstance(self.shrinkage, str):
            return self._fitted(members, self.trial(members[0], self.n_components))
        given = Shrinkage(*self.shrinkage) if self.rows.slots else Shrinkage(0.0, 0.0)
        return self._fitted(members, TriedModel(self.n_components, given, math.nan))

    def _fitted(self, members: Sequence[Sequence[Family]], choice: TriedModel) -> TableFit:
        k, moments, shares, record = choice[0], self.moments, self.rows.sample.weights[None], {}
        if k > 1:
            few, last = (ComponentEM(r, members[0], self.smoothing) for r in (self._few, self.rows))
            record = (run := few.fit(k, self._filler, self.seed, self.em)).report()
            shares, gaussians = last.expect(run.parameters.without_strays(k))[1]
            moments = last.estimate(shares, gaussians).moments
        estimates = Estimates(self.rows, shares, moments, choice.shrinkage)
        networks = [estimates.network(families, self.smoothing) for families in members]
        shrinkage = tuple(map(float, choice.shrinkage)) if self.rows.slots else None
        return TableFit(mixture_of(networks), n_components=int(k), shrinkage=shrinkage, **record)

    def trial(self, families: Sequence[Family], k: int = 1) -> TriedModel:
        """Fit each fold once, and search for the shrinkage one coordinate at a time."""
        em = EM(min(self.em.steps, _ROUGH.steps), max(self.em.tolerance, _ROUGH.tolerance))

        def scorer(fold: tuple[MixedRows, MixedRows]) -> Callable[[Shrinkage], float]:
            components, held = ComponentEM(fold[0], families, self.smoothing), fold[1]
            found = components.fit(k, self._filler, self.seed, em).parameters
            log_tables, classes = components.log_tables(found, held), held.sample.codes[0]

            def summed_loss(shrinkage: Shrinkage) -> float:
                gaussians = found.moments.gaussians(components.links, shrinkage)
                logs = log_tables + (gaussians.log_density(held.values) if held.slots else 0)
                joint = np.exp(logs - logs.max(axis=0)).reshape(-1, k, len(classes)).sum(axis=1)
                own = joint[classes, np.arange(len(classes))] / joint.sum(axis=0)
                return -float(held.sample.weights @ np.log(own.clip(min=_LEAST_PROBABILITY)))

            return summed_loss

        scorers = self.rows.sample.map(scorer, self._folds)

        @cache
        def loss(shrinkage: Shrinkage) -> float:
            return sum(scorer(shrinkage) for scorer in scorers) / self._held_weight

        def cost(shrinkage: Shrinkage) -> float:
            return loss(shrinkage) + float(np.dot(_PRICES, shrinkage))

        if not isinstance(self.shrinkage, str):
            return TriedModel(k, given := Shrinkage(*self.shrinkage), loss(given))
        one_row, counts = 1 / (1 + self.moments.mean_count / k), self.moments.counts
        poolings = sorted({max(pooling, one_row) for pooling in _POOLINGS})
        if counts[counts > 0].min() > _ROWS_TO_STAND_ALONE * k:
            poolings.insert(0, 0.0)
        best, slots = Shrinkage(poolings[0], _RIDGES[0]), self.rows.slots
        for _ in range(2 if slots else 0):
            best = min((best._replace(pooling=pooling) for pooling in poolings), key=cost)
            if any(p in slots for at in slots for p in families[at].parents):
                best = min((best._replace(ridge=ridge) for ridge in _RIDGES), key=cost)
        return TriedModel(k, best, loss(best))

    @cached_property
    def _few(self) -> MixedRows:
        return self.rows.for_choices(self.seed)

    @cached_property
    def _folds(self) -> list[tuple[MixedRows, MixedRows]]:
        return self._few.folds(self.seed)

    @cached_property
    def _held_weight(self) -> float:
        return sum(held.sample.weights.sum() for _, held in self._folds)

    @cached_property
    def _filler(self) -> GaussianBlock | None:
        """What to expect of a missing number, given its row's class and other numbers."""
        if not any(np.isnan(own).any() for own in self.rows.values):
            return None
        rows, n_numbers, shares = self._few, len(self.rows.values), self._few.sample.weights[None]
        alone = Moments.of(rows, shares, False).gaussians(
            all_links(n_numbers, False), _WHILE_FILLING
        )
        n_gaps = np.isnan(self.rows.values).sum(axis=0)
        work = n_numbers * np.mean((n_gaps > 0) * (n_numbers + n_gaps**2)) * len(rows.sample)
        # Where even one step is too much work, correlations come out too weak, which is safe.
        n_steps = min(_FILLING_STEPS, self.em.steps, int(_MOST_FILLING_WORK / work))
        if not (self.linked and n_steps):
            return alone

        def expect(filler: GaussianBlock) -> tuple[float, Moments]:
            moments = Moments.of(rows, shares, True, filler)
            # But for a constant, this is the log likelihood of the rows as they were last filled.
            return -float(moments.counts @ np.log(filler.sds).sum(axis=1)), moments

        maximise = methodcaller("gaussians", all_links(n_numbers), _WHILE_FILLING)
        return (
            replace(self.em, steps=n_steps).run([alone], expect, maximise, shares.sum()).parameters
        )

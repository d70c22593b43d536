"""From a log-linear model of P(class | x) to the probability tables of a network.

A *potential* is an array over a family's scope: the class, the other parents, then the child. If
the parents of every feature are linked to each other, as in a tree, any product of potentials is a
network with the same graph (Roos and others, Machine Learning 59, 2005).
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.optimize import minimize

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.tables.tally import Family

Misfit = Callable[[dict[int, Floats]], tuple[float, dict[int, Floats]]]
"""From the families' joints to a loss, and how fast that falls as each of their cells rises."""

_SWEEPS = 2
"""Rounds of proportional fitting. Forty gave the same accuracy with missing cells as a few."""
_STEPS = 20
"""Of L-BFGS, toward the families' joint distributions with the class."""
_SINGLE_WEIGHT = 8.0
"""How much more the class with one feature counts in that fit, as what-if answers rest on it."""
_LEAST_SHARE = 1e-6
"""A cell that is rarer than this has little say in that fit, however wrong it is."""
_TINY = 1e-300
"""Keeps a ratio finite where a probability has underflowed."""


class FamilyTree:
    """The families as a junction tree: each hangs from a *host* that holds all its parents."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.scopes = [family.levels[-1] for family in families]
        self.graph = nx.DiGraph()
        self.graph.add_node(0)
        for child, given, parents in families[1:]:
            hosts = (at for at in parents or given if set(parents) <= set(self.scopes[at]))
            self.graph.add_edges_from((host, child) for host in hosts)
        self.arcs = list(nx.dfs_edges(self.graph, 0))
        self.is_complete = len(self.arcs) == len(families) - 1
        """Whether every family has a host. If not, the methods do not apply."""
        self._axes, self._layouts = {}, {}
        for host, child in self.arcs:
            axes = self._axes[child] = [*map(self.scopes[host].index, self.scopes[child][:-1])]
            places = (slice(None) if at in axes else None for at in range(len(self.scopes[host])))
            self._layouts[child] = np.argsort(axes).tolist(), tuple(places)

    def tables(self, log_potentials: Sequence[Floats]) -> list[Floats]:
        """Give the tables whose product is proportional to that of the potentials."""
        found = list(log_potentials)
        for host, child in reversed(self.arcs):
            found[child], log_totals = normalised(found[child])
            found[host] = found[host] + self._spread(log_totals, child)
        found[0], _ = normalised(found[0])
        return found

    def matched(
        self,
        log_potentials: Sequence[Floats],
        like: Sequence[Floats],
        misfit: Misfit | None = None,
        n_steps: int = _STEPS,
    ) -> list[Floats]:
        """Give tables with the potentials' P(class | x), and features distributed as in ``like``.

        A factor without the class leaves P(class | x) as it is. Iterative proportional fitting
        chooses such a factor for each family, so that the family's features have the same joint
        distribution as under the tables ``like``. Missing cells are summed out with it.
        """
        goals = self._joints(like)
        wanted = {child: goals[child].sum(axis=0) + _TINY for _, child in self.arcs}
        found = list(log_potentials)
        for child, joint in wanted.items():
            found[child] = found[child] + np.log(joint / joint.sum(axis=-1, keepdims=True))
        tour = [step for step in nx.dfs_labeled_edges(self.graph, 0) if step[0] != step[1]]
        for _ in range(_SWEEPS):
            tables = self.tables(found)
            joints, on_entry = {0: tables[0]}, {}
            for host, child, direction in tour:
                if direction == "forward":
                    on_entry[child] = self._margin(joints[host], child)
                    joint = on_entry[child] * tables[child]
                    factor = wanted[child] / (joint.sum(axis=0) + _TINY)
                    joints[child], found[child] = joint * factor, found[child] + np.log(factor)
                else:  # Tell the host what has changed below it.
                    change = _totals(joints.pop(child)) / (on_entry.pop(child) + _TINY)
                    joints[host] = joints[host] * self._spread(change, child)
        return self._nearest(found, goals, misfit or _divergence_from(goals), n_steps)

    def _nearest(
        self, log_potentials: list[Floats], goals: dict[int, Floats], misfit: Misfit, n_steps: int
    ) -> list[Floats]:
        """Adjust the factors until each family, with the class, is as near its goal as can be.

        One tree cannot hold all dependence between features. Matching them alone would then give
        the class wrong shares, overall and given any one feature.
        """
        scales = [(goals[at].sum(axis=0) + _LEAST_SHARE) ** -0.5 for at in range(len(goals))]
        stops = list(accumulate(scale.size for scale in scales))

        def tables(point: Floats) -> list[Floats]:
            shifts = zip(log_potentials, scales, np.split(point, stops[:-1]), strict=True)
            return self.tables([own + scale * x.reshape(scale.shape) for own, scale, x in shifts])

        def objective(point: Floats) -> tuple[float, Floats]:
            loss, ratios = misfit(joints := self._joints(found := tables(point)))
            moved = self._covariances(found, joints, ratios)
            slopes = [-scale * moved[at].sum(axis=0) for at, scale in enumerate(scales)]
            return loss, np.concatenate(slopes, axis=None)

        options = {"maxfun": n_steps, "maxiter": n_steps, "maxcor": 6, "ftol": 1e-3}
        start = np.zeros(stops[-1])
        return tables(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)

    def _covariances(
        self, tables: Sequence[Floats], joints: dict[int, Floats], terms: dict[int, Floats]
    ) -> dict[int, Floats]:
        """Give the covariance of each cell of each family with the sum of the families' terms."""
        below = dict(terms)  # Becomes the expected sum from a family down, about its mean.
        for host, child in reversed(self.arcs):
            mean = _totals(tables[child] * below[child])
            below[child], below[host] = below[child] - mean, below[host] + self._spread(mean, child)
        found = {0: joints[0] * (below[0] - joints[0] @ below[0])}
        for host, child in self.arcs:
            above = self._margin(found[host], child)
            found[child] = above * tables[child] + joints[child] * below[child]
        return found

    def _joints(self, tables: Sequence[Floats]) -> dict[int, Floats]:
        """Give the joint distribution of each family."""
        joints = {0: tables[0]}
        for host, child in self.arcs:
            joints[child] = self._margin(joints[host], child) * tables[child]
        return joints

    def _margin(self, joint: Floats, child: int) -> Floats:
        """Sum a host's joint down to a child's parents, with a last axis of length 1."""
        operands: list[Any] = [joint, range(joint.ndim), self._axes[child]]
        return np.einsum(*operands)[..., None]

    def _spread(self, by_parents: Floats, child: int) -> Floats:
        """Lay out what `_margin` gives so that it broadcasts over the host."""
        order, places = self._layouts[child]
        return by_parents[..., 0].transpose(order)[places]


def _divergence_from(goals: dict[int, Floats]) -> Misfit:
    """Compare each family as a whole, the class with each feature alone, and the class alone."""
    terms: list[tuple[int, tuple[int, ...], float]] = [(0, (), _SINGLE_WEIGHT)]
    for at in range(1, n := len(goals)):
        terms += [(at, (), 1 / n), (at, tuple(range(1, goals[at].ndim - 1)), _SINGLE_WEIGHT / n)]

    def margins(joints: dict[int, Floats]) -> list[Floats]:
        sums = (joints[at].sum(axes, keepdims=True) for at, axes, _ in terms)
        return [own + _LEAST_SHARE / own.size for own in sums]

    def misfit(joints: dict[int, Floats]) -> tuple[float, dict[int, Any]]:
        loss = 0.0
        falls: dict[int, Any] = dict.fromkeys(joints, 0.0)
        for (at, _, weight), goal, own in zip(terms, wanted, margins(joints), strict=True):
            falls[at] = falls[at] + weight * (ratio := goal / own)
            loss += weight * np.vdot(goal, np.log(ratio))
        return loss, falls

    wanted = margins(goals)
    return misfit


def normalised(log_potential: Floats) -> tuple[Floats, Floats]:
    """Give probabilities along the last axis, and the logarithms of what they were divided by."""
    top = log_potential.max(axis=-1, keepdims=True)
    potential = np.exp(log_potential - top)
    totals = _totals(potential)
    return potential / totals, top + np.log(totals)


def _totals(table: Floats) -> Floats:
    return np.einsum("...i->...", table)[..., None]  # Much quicker than sum on short rows.

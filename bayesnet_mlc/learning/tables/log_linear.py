"""From a log-linear model of P(class | x) to the probability tables of a network.

A *potential* is an array over a family's scope: the class, the other parents, then the child. If
the parents of every feature are linked to each other, as in a tree, any product of potentials is a
network with the same graph (Roos and others, Machine Learning 59, 2005).
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.optimize import minimize

from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.tables.smoothing import Family

_SWEEPS = 2
"""Rounds of proportional fitting. Forty gave the same accuracy with missing cells as a few."""
_STEPS = 10
"""Of L-BFGS, toward the families' joint distributions with the class."""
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

    def tables(self, log_potentials: Sequence[Floats]) -> list[Floats]:
        """Give the tables whose product is proportional to that of the potentials."""
        found = list(log_potentials)
        for host, child in reversed(self.arcs):
            found[child], log_totals = normalised(found[child])
            found[host] = found[host] + self._spread(log_totals, host, child)
        found[0], _ = normalised(found[0])
        return found

    def matched(self, log_potentials: Sequence[Floats], like: Sequence[Floats]) -> list[Floats]:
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
                    on_entry[child] = self._margin(joints[host], host, child)
                    joint = on_entry[child] * tables[child]
                    factor = wanted[child] / (joint.sum(axis=0) + _TINY)
                    joints[child], found[child] = joint * factor, found[child] + np.log(factor)
                else:  # Tell the host what has changed below it.
                    change = _totals(joints.pop(child)) / (on_entry.pop(child) + _TINY)
                    joints[host] = joints[host] * self._spread(change, host, child)
        return self._nearest(found, goals)

    def _nearest(self, log_potentials: list[Floats], goals: dict[int, Floats]) -> list[Floats]:
        """Adjust the factors until each family, with the class, is as near its goal as can be.

        One tree cannot hold all dependence between features. Matching them alone would then give
        the class wrong shares, overall and given any one feature.
        """
        scales = [(goals[at].sum(axis=0) + _LEAST_SHARE) ** -0.5 for at in range(len(goals))]
        stops = list(accumulate(scale.size for scale in scales))

        def tables(point: Floats) -> list[Floats]:
            parts = zip(log_potentials, scales, np.split(point, stops[:-1]), strict=True)
            return self.tables([own + scale * x.reshape(scale.shape) for own, scale, x in parts])

        def objective(point: Floats) -> tuple[float, Floats]:
            joints, loss, ratios = self._joints(found := tables(point)), 0.0, {}
            for at, joint in joints.items():
                floor = _LEAST_SHARE / joint.size
                ratios[at] = (goals[at] + floor) / (joint + floor)
                loss += np.vdot(goals[at] + floor, np.log(ratios[at]))
            moved = self._covariances(found, joints, ratios)
            slopes = [-scale * moved[at].sum(axis=0) for at, scale in enumerate(scales)]
            return loss, np.concatenate(slopes, axis=None)

        options = {"maxfun": _STEPS, "maxiter": _STEPS, "maxcor": 6, "ftol": 1e-4}
        start = np.zeros(stops[-1])
        return tables(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)

    def _covariances(
        self, tables: Sequence[Floats], joints: dict[int, Floats], terms: dict[int, Floats]
    ) -> dict[int, Floats]:
        """Give the covariance of each cell of each family with the sum of the families' terms."""
        below = dict(terms)  # Becomes the expected sum from a family down, about its mean.
        for host, child in reversed(self.arcs):
            mean = _totals(tables[child] * below[child])
            below[child], below[host] = (
                below[child] - mean,
                below[host] + self._spread(mean, host, child),
            )
        found = {0: joints[0] * (below[0] - joints[0] @ below[0])}
        for host, child in self.arcs:
            above = self._margin(found[host], host, child)
            found[child] = above * tables[child] + joints[child] * below[child]
        return found

    def _joints(self, tables: Sequence[Floats]) -> dict[int, Floats]:
        """Give the joint distribution of each family."""
        joints = {0: tables[0]}
        for host, child in self.arcs:
            joints[child] = self._margin(joints[host], host, child) * tables[child]
        return joints

    def _axes(self, host: int, child: int) -> list[int]:
        return [self.scopes[host].index(parent) for parent in self.scopes[child][:-1]]

    def _margin(self, joint: Floats, host: int, child: int) -> Floats:
        """Sum a host's joint down to a child's parents, with a last axis of length 1."""
        operands: list[Any] = [joint, range(joint.ndim), self._axes(host, child)]
        return np.einsum(*operands)[..., None]

    def _spread(self, by_parents: Floats, host: int, child: int) -> Floats:
        """Lay out what `_margin` gives so that it broadcasts over the host."""
        axes, n_axes = self._axes(host, child), len(self.scopes[host])
        ordered = by_parents[..., 0].transpose(np.argsort(axes))
        return ordered[tuple(slice(None) if at in axes else None for at in range(n_axes))]


def normalised(log_potential: Floats) -> tuple[Floats, Floats]:
    """Give probabilities along the last axis, and the logarithms of what they were divided by."""
    top = log_potential.max(axis=-1, keepdims=True)
    potential = np.exp(log_potential - top)
    totals = _totals(potential)
    return potential / totals, top + np.log(totals)


def _totals(table: Floats) -> Floats:
    return np.einsum("...i->...", table)[..., None]  # Much quicker than sum on short rows.

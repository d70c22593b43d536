"""Shapley values of one network's log odds, in closed form: for tables, and for linear nodes.

The value of a set of features is the mean log odds when they are held at the row's values and the
others are drawn from the training distribution. Log odds that are a sum of terms have the sum of
the terms' Shapley values, so each table is split alone.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import exprel, log_softmax, logsumexp

from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.profile import Scope
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.network.forms import AdditiveForm, TableForm
from bayesnet_mlc.network.input import Input, dense
from bayesnet_mlc.network.logistic import LogisticCPD
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

TINY = 1e-300
"""Stands in for a probability of 0, whose logarithm could not be averaged."""
_MOST_FOLLOWED = 12
"""A label's features also count through this many of its strongest parents, at two queries each."""
_LEAST_STEP = 0.5
"""A slope is taken over at least this much of a logit, so that sampling noise stays small."""


class Event(NamedTuple):
    """The state of a target whose odds are asked for, against all its other states."""

    variable: Variable
    code: int

    def log_odds(self, posterior: Posterior) -> Floats:
        """Give each row's log odds, which are infinite where a side is ruled out."""
        p = posterior.marginals()[self.variable.name].to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(p[:, self.code]) - np.log(np.delete(p, self.code, axis=1).sum(axis=1))

    @property
    def state(self) -> Any:
        """The state itself."""
        return self.variable.states[self.code]

    @property
    def subject(self) -> str:
        """The event in words: a label that applies is just its name."""
        is_flag = self.variable.size == 2 and self.state in (True, 1)
        return self.variable.name if is_flag else f"{self.variable.name} = {self.state}"


class Split(NamedTuple):
    """Log odds as a base, plus a part for each feature."""

    base: float
    parts: Floats
    """Features × rows."""
    exact: Flags
    """The rows whose parts are exact Shapley values, and so already add up."""


class TableSplitter:
    """Splits the log odds of a network of tables that has one target, and nothing to sum over."""

    def __init__(self, network: Network, event: Event, counts: Mapping[Scope, Floats]) -> None:
        self.names, self.variables = network.features, [*map(network.variable, network.features)]
        shares = [counts.get((variable,), np.zeros(1)) for variable in self.variables]
        if not all(own.any() for own in shares):  # An earlier format kept no counts.
            marginals = query(network, self.names).marginals()
            shares = [marginals[name].to_numpy()[0] for name in self.names]
        shares = [own / own.sum() for own in shares]
        target, self.terms = event.variable.name, []
        for cpd, form in zip(network.cpds, network.forms, strict=True):
            if target in (family := [*cpd.parents, cpd.name]) and isinstance(form, TableForm):
                table = np.moveaxis(form.table, family.index(target), 0)
                axes = [_axis(network, name) for name in family if name != target]
                self.terms.append(_Term(table, event.code, axes, shares))
        self.bases: Floats = np.sum([term.mean for term in self.terms], axis=0)
        self.shifts = np.zeros((len(self.bases), len(self.names), 1))
        self.is_exact = event.variable.size == 2 and not any(t.has_zeros for t in self.terms)
        self._allow_for_pairs(counts)

    @staticmethod
    def serves(network: Network) -> bool:
        """Say whether this is such a network."""
        is_known = len(network.targets) == 1 and set(network.hidden) <= set(network.groupings)
        return is_known and all(isinstance(form, TableForm) for form in network.forms)

    @property
    def linked(self) -> list[list[str]]:
        """The sets of features that may interact."""
        return [[self.names[at] for at, _ in term.axes] for term in self.terms]

    def split(self, frame: Frame, on_unknown: str) -> Split:
        """Split some rows. A missing cell has no part, and the others' are averaged over it."""
        codes = frame.codes(self.variables, on_unknown).astype(np.intp)
        parts = self.shifts * (codes >= 0)
        for term in self.terms:
            term.add_parts(codes, parts)
        is_exact = np.asarray((codes >= 0).all(axis=0) & self.is_exact)
        if len(self.bases) == 1:
            return Split(-self.bases[0], np.negative(parts[0], out=parts[0]), is_exact)
        slopes = _log_sum_slopes(self.bases[:, None] + parts.sum(axis=1), self.bases)
        return Split(-logsumexp(self.bases), -np.einsum("cr,cfr->fr", slopes, parts), is_exact)

    def _allow_for_pairs(self, counts: Mapping[Scope, Floats]) -> None:
        """Draw whole training rows, if no term has more than two features.

        That changes only the value of the empty set, and the pair shares the difference.
        """
        linked = [term for term in self.terms if len(term.axes) > 1]
        found: Any = [counts.get(tuple(self.variables[at] for at, _ in t.axes), ()) for t in linked]
        pairs = list(zip(linked, found, strict=True))
        if all(np.shape(j) == t.logs.shape[1:] and len(t.axes) == 2 for t, j in pairs):
            for term, joint in (pair for pair in pairs if np.any(pair[1])):
                change = np.tensordot(term.logs, joint / np.sum(joint)) - term.mean
                self.bases = self.bases + change
                self.shifts[:, [at for at, _ in term.axes]] -= change[:, None, None] / 2


Axis = tuple[int, Array | None]
"""A feature's position, and if the axis is a grouping of its states, each state's group."""


def _axis(network: Network, name: str) -> Axis:
    feature, groups = network.groupings.get(name, (name, None))
    return network.features.index(feature), groups


class _Term:
    """One table's log ratios of each other class to the chosen one, as classes × features' axes.

    Where features are drawn independently, a feature's Shapley value is G less the mean of G over
    that feature, for one table G (the potential of Hart and Mas-Colell, 1989). G is an integral
    over the chance t that a feature is held, of a polynomial, which Gauss's rule gives exactly.
    """

    def __init__(
        self, table: Floats, code: int, axes: list[Axis], shares: Sequence[Floats]
    ) -> None:
        features = list(dict.fromkeys(at for at, _ in axes))
        if len(features) < len(axes):
            # A feature stands beside its own group, so keep the cells in which they agree.
            grid = np.ix_(*(range(len(shares[at])) for at in features))
            states = [grid[features.index(at)] for at, _ in axes]
            cells = [s if g is None else g[s] for s, (_, g) in zip(states, axes, strict=True)]
            table, axes = table[:, *cells], [(at, None) for at in features]
        self.axes, self.has_zeros, logs = axes, not table.all(), np.log(table.clip(min=TINY))
        self.logs = np.ascontiguousarray(np.delete(logs, code, axis=0) - logs[code])
        self.shares = [
            shares[at] if groups is None else np.bincount(groups, shares[at], size)
            for (at, groups), size in zip(axes, table.shape[1:], strict=True)
        ]
        potential = np.zeros_like(self.logs)
        points, weights = np.polynomial.legendre.leggauss((len(axes) + 1) // 2 or 1)
        for held, weight in zip((points + 1) / 2, weights / 2, strict=True):
            blurred = self.logs * (weight * held ** (len(axes) - 1))
            for axis in range(len(axes)):
                blurred += (1 / held - 1) * self._mean(blurred, axis)
            potential += blurred
        self._potentials = {frozenset[int](): potential}
        self.mean = reduce(self._mean, range(len(axes)), self.logs).ravel()

    def add_parts(self, codes: Array, parts: Floats) -> None:
        """Add this term's Shapley values to classes × features × rows."""
        own = [codes[at] if g is None else np.append(g, -1)[codes[at]] for at, g in self.axes]
        gaps = [axis for axis, column in enumerate(own) if column.min(initial=0) < 0]
        if not gaps:
            self._add(own, frozenset(), slice(None), parts)
            return
        patterns = sum((own[axis] < 0).astype(np.intp) << axis for axis in gaps)
        for pattern, rows in pd.Series(patterns).groupby(patterns).indices.items():
            absent = frozenset(axis for axis in gaps if pattern >> axis & 1)
            self._add([column[rows] for column in own], absent, rows, parts)

    def _add(
        self, own: list[Array], absent: frozenset[int], rows: Array | slice, parts: Floats
    ) -> None:
        table = self._potential(absent)
        strides = {a: math.prod(table.shape[a + 2 :]) for a in range(len(own)) if a not in absent}
        cells = sum(own[axis] * stride for axis, stride in strides.items())
        whole = table.reshape(len(table), -1).take(cells, axis=1)
        for axis, stride in strides.items():
            size, rest = table.shape[axis + 1], self._potential(absent | {axis})
            places = cells - (cells // (stride * size) * (size - 1) + own[axis]) * stride
            others = rest.reshape(len(rest), -1).take(places, axis=1)
            parts[:, self.axes[axis][0], rows] += whole - others

    def _potential(self, absent: frozenset[int]) -> Floats:
        if absent not in self._potentials:
            last = max(absent)
            self._potentials[absent] = self._mean(self._potential(absent - {last}), last)
        return self._potentials[absent]

    def _mean(self, table: Floats, axis: int) -> Floats:
        shares, before, after = self.shares[axis], table.shape[: axis + 1], table.shape[axis + 2 :]
        flat = table.reshape(math.prod(before), len(shares), -1)
        mean = flat[..., 0] @ shares if flat.shape[2] == 1 else shares @ flat
        return mean.reshape(*before, 1, *after)


class LinearSplitter:
    """Splits the log odds of a chain of linear nodes: a weight times a distance from the mean."""

    linked: Sequence[list[str]] = ()

    def __init__(self, network: Network, event: Event) -> None:
        assert network.input is not None
        self.input, self.event, self.names = network.input, event, network.input.features
        cpd, self.network = network.cpd(event.variable.name), network
        self.forms = [form for form in network.forms if isinstance(form, AdditiveForm)]
        means, width = self.input.means, self.input.width
        self.weights = np.hstack(
            [f.weights if len(f.weights) else np.zeros((width, f.n_logits)) for f in self.forms]
        )
        self.intercepts = np.hstack([form.intercept for form in self.forms])
        self.bases = self.intercepts + means @ self.weights[: len(means)]
        strongest = sorted(cpd.arc_strengths() or (), key=lambda arc: -abs(arc[1]))
        parents = [name for name, *_ in strongest if name in cpd.parents][:_MOST_FOLLOWED]
        parents = parents if self.names[1:] else []  # A lone feature has the whole difference.
        starts = network.logit_starts
        nodes = map(network.position, (cpd.name, *parents))
        self.followed = np.hstack([np.arange(starts[at], starts[at + 1]) for at in nodes])
        self.by_logits = self._on_logits() if cpd.parents else None

    @staticmethod
    def serves(network: Network) -> bool:
        """Say whether this is such a network."""
        if network.input is None or network.input.coded or not network.input.is_linear:
            return False
        return all(isinstance(form, AdditiveForm) and not form.function for form in network.forms)

    def split(self, frame: Frame, on_unknown: str) -> Split:
        """Split some rows. Prose counts against an empty text."""
        design, gaps = self.input.split(self.input.design(frame, on_unknown))
        base, slopes = self._slopes((design @ self.weights + self.intercepts).T)
        weights, means, text = self.weights[:, self.followed], self.input.means, self.input.text
        places = {name: at for at, name in enumerate(self.names)}
        owners = [places[name] for name, _ in self.input.design_columns[: len(means)]]
        parts, plain = np.zeros((len(places), len(frame))), design[:, : len(means)].T
        for own, slope in zip(weights[: len(means)].T, slopes, strict=True):
            summing = sparse.csr_array((own, (owners, range(len(own)))), (len(places), len(own)))
            parts += slope * (dense(summing @ plain) - (summing @ means)[:, None])
        for name in text.columns if text else ():
            encoded = design[:, len(means) :]
            if text and len(text.columns) > 1:  # Columns share their words, so each is read alone.
                texts = [
                    frame.texts([n])[0] if n == name else [""] * len(frame) for n in text.columns
                ]
                encoded = text.encode(texts)
            parts[places[name]] += (slopes * (encoded @ weights[len(means) :]).T).sum(axis=0)
        is_exact = self.by_logits is None and len(slopes) == 1 and not (text and text.columns[1:])
        is_complete = np.ones(len(frame), bool) if gaps is None else gaps.sum(axis=1) == 0
        return Split(base, parts, is_complete & is_exact)

    def _slopes(self, logits: Floats) -> tuple[float, Floats]:
        """Give the base, and each row's mean slope of the log odds by each followed logit."""
        if self.by_logits is None:
            contrasts = np.eye(self.event.variable.size)[:, 1:]
            contrasts = np.delete(contrasts, self.event.code, axis=0) - contrasts[self.event.code]
            bases = contrasts @ self.bases[self.followed]
            slopes = _log_sum_slopes(contrasts @ logits[self.followed], bases)
            return -logsumexp(bases), -contrasts.T @ slopes
        middle, found = (logits + self.bases[:, None]) / 2, []
        for at in self.followed:
            step = np.zeros_like(middle)
            step[at] = abs(middle[at] - self.bases[at]).clip(min=_LEAST_STEP)
            found.append((self._odds(middle + step) - self._odds(middle - step)) / (2 * step[at]))
        return self._odds(self.bases[:, None])[0], np.array(found)

    def _odds(self, logits: Floats) -> Floats:
        assert self.by_logits is not None and self.by_logits.input is not None
        rows = pd.DataFrame(logits.T, columns=self.by_logits.input.numeric)
        return bounded(self.event.log_odds(query(self.by_logits, self.event.variable.name, rows)))

    def _on_logits(self) -> Network:
        """Give the same chain, with each node's input logits as its features."""
        starts, name = self.network.logit_starts, self.input.name
        logits = Input([f"{name} {at}" for at in range(starts[-1])], name=name)
        picks = np.hsplit(np.eye(starts[-1]), starts[1:-1])
        return Network(
            LogisticCPD(
                cpd.name, cpd.variable, cpd.parents, form.parent_weights, input=logits, weights=own
            )
            for cpd, form, own in zip(self.network.cpds, self.forms, picks, strict=True)
        )


def bounded(log_odds: Floats) -> Floats:
    """Give finite log odds, which can be subtracted."""
    return np.nan_to_num(log_odds).clip(math.log(TINY), -math.log(TINY))


def _log_sum_slopes(scores: Floats, bases: Floats) -> Floats:
    """Give weights under which the scores' changes average to that of their log-sum-exp.

    They are the logarithmic means of each class's two shares (Sato, 1976; Vartia, 1976).
    """
    now, before = log_softmax(scores, axis=0), log_softmax(bases)[:, None]
    means = np.exp(np.maximum(now, before)) * exprel(-abs(now - before))
    return means / means.sum(axis=0)

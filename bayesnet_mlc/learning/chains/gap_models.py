"""Fitting each node's `GapModel`, from how its logits vary with each feature on some rows."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count, repeat
from typing import Any

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import logits_of, probabilities
from bayesnet_mlc.learning.chains.scaling import compact, extremes
from bayesnet_mlc.network.classifier import ClassifierCPD, finite_log_odds
from bayesnet_mlc.network.gaps import PROBIT_SCALE, GapModel, columns_of
from bayesnet_mlc.network.input import Input, by_cell, cells_of, dense
from bayesnet_mlc.network.logistic import LogisticCPD

_MOST_ROWS, _MOST_CELLS = 1000, 2**18
"""Rows that give a variance to a few percent, and rows × logits that take milliseconds."""
_PROBED_ROWS, _MOST_PROBES, _FEWEST_ROWS = 4096, 128, 32
"""Where a feature's part can only be found by blanking it, that is done for about this many rows
in all, and for the features that go best with the logits."""
_LEAST_PROBED_NOISE = 0.25
"""Parts that are found one by one need not add up, so they never quite stand in for each other."""
_MOST_STEPS, _CLOSE_ENOUGH = 20, 1e-3
"""Of the search for the logits that give the base rates."""

Node = LogisticCPD | ClassifierCPD


def add_gap_models(nodes: Sequence[Node], design: Matrix, labels: Labels, seed: int) -> None:
    """Give a model of gaps to nodes on one input, from the training rows' assembled design."""
    input, nodes = nodes[0].input, [node for node in nodes if node.variable.size > 1]
    if not (nodes and input and input.marks_gaps and input.n_parts):
        return
    is_linear = input.is_linear and isinstance(nodes[0], LogisticCPD)
    n_rows = min(_MOST_ROWS, _MOST_CELLS // sum(node.variable.size - 1 for node in nodes))
    n_rows = n_rows if is_linear else min(n_rows, _PROBED_ROWS // input.n_parts, _PROBED_ROWS // 8)
    rows = np.random.default_rng(seed).permutation(design.shape[0])[: max(n_rows, _FEWEST_ROWS)]
    shares = labels.weights[rows] / labels.weights[rows].sum()
    sample, joined = _Sample(input, compact(design[rows]), shares), _Logits(nodes, labels, rows)
    logits = joined(sample.design)
    mean = shares @ logits
    variance = shares @ np.square(logits - mean)
    if is_linear:
        offset, covariance, spread = sample.linear_parts(joined.weights, logits - mean)
    else:
        offset, covariance, spread = sample.probed_parts(joined, logits)
    share = covariance / (variance + 1e-30)
    # This undoes the shrinking of each noise by the rule that all of them sum to zero.
    others = np.maximum(1 - spread / (spread.sum(axis=0) + 1e-30), 1e-6)
    noise = np.maximum(spread - share * covariance, 0) / others
    if not is_linear:
        noise = np.maximum(noise, _LEAST_PROBED_NOISE * covariance)
    parts = np.stack([offset, share, noise], axis=1)[: input.n_parts].clip(-1e30, 1e30)
    pivot, base = np.empty((2, len(mean)))
    for size in {node.variable.size for node in nodes}:
        alike = [at for at, node in enumerate(nodes) if node.variable.size == size]
        places = np.array([joined.spans[at] for at in alike])
        rates = np.array([joined.rates[at] for at in alike])
        terms = joined.parent_terms[:, places]
        pivot[places], base[places] = _base_logits(logits[:, places], terms, rates, shares)
    shift = (base + pivot) * np.sqrt(1 + PROBIT_SCALE * variance) - pivot - mean
    wholes = np.array([mean, variance, noise.sum(axis=0), pivot, shift])
    for node, rates, span in zip(nodes, joined.rates, joined.spans, strict=True):
        node.gaps = GapModel(rates, parts[..., span].astype(np.float32), wholes[:, span])


class _Logits:
    """The logits of some nodes side by side, for designs that are variants of the same rows.

    They are a(x) for logistic nodes. For classifiers, they are given the rows' own parents.
    """

    def __init__(self, nodes: Sequence[Any], labels: Labels, rows: Indices) -> None:
        places, indicators = dict(zip(labels.names, count())), labels.rows(rows).indicators()
        families = [[places[name] for name in node.parents] for node in nodes]
        self.nodes, self.rates = nodes, [labels.shares(places[node.name]) for node in nodes]
        stops = np.cumsum([len(logits_of(own)) for own in self.rates])
        self.spans = np.split(np.arange(stops[-1]), stops[:-1])
        self._parents = [[labels.variables[at] for at in family] for family in families]
        self._given = [indicators[:, labels.columns(family)] for family in families]
        self.parent_terms = np.zeros((len(rows), stops[-1]))
        if isinstance(nodes[0], LogisticCPD):
            self.weights = self._joined(node.weights for node in nodes)
            pairs = zip(self._given, nodes, strict=True)
            self.parent_terms = self._joined(given @ node.parent_weights for given, node in pairs)

    def __call__(self, design: Matrix) -> Floats:
        if isinstance(first := self.nodes[0], LogisticCPD) and first.input:
            intercepts = self._joined(node.intercept[None] for node in self.nodes)
            return first.input.transformed(design) @ self.weights + intercepts
        given = (np.tile(own, (design.shape[0] // len(own), 1)) for own in self._given)
        proba = map(ClassifierCPD.proba, self.nodes, repeat(design), self._parents, given)
        return self._joined(map(finite_log_odds, proba, self.rates))

    def _joined(self, log_odds: Iterable[Floats]) -> Floats:
        return np.hstack(list(map(columns_of, log_odds, self.rates)))


def _base_logits(
    logits: Floats, terms: Floats, rates: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """Give the parents' term where a node is in doubt, and the a(x) that gives its base rates.

    ``logits`` and the parents' ``terms`` are rows × nodes × columns.
    """
    proba = probabilities(logits + terms)
    doubt = shares[:, None, None] * (proba * (1 - proba) + 1e-12)
    pivot, wanted = (doubt * terms).sum(axis=0) / doubt.sum(axis=0), logits_of(rates)
    base = wanted - np.tensordot(shares, terms, 1)
    for _ in range(_MOST_STEPS):
        found = np.tensordot(shares, probabilities(base + terms), 1).clip(1e-12, 1 - 1e-12)
        errors = wanted - logits_of(np.hstack([1 - found, found]) if rates.shape[1] == 2 else found)
        base += errors
        if abs(errors).max() < _CLOSE_ENOUGH:
            break
    return pivot, base if rates.shape[1] == 2 else base - (base * rates).sum(axis=1, keepdims=True)


class _Sample:
    """Gives each part's mean, covariance with the whole logit, and variance, as parts × columns.

    A part is what a feature adds to a logit, against what its gap would.
    """

    def __init__(self, input: Input, design: Matrix, shares: Floats) -> None:
        self.input, self.design, self.shares, self.n_plain = input, design, shares, len(input.means)
        sizes = [1] * len(input.numeric) + [variable.size for variable in input.categories]
        flags = input.n_parts + np.arange(len(input.flagged))
        words = np.full(design.shape[1] - self.n_plain, input.n_parts - 1)
        owners = np.concatenate([np.arange(len(sizes)).repeat(sizes), flags, words])
        cells = np.ones(len(owners)), (owners, np.arange(len(owners)))
        self._groups = sparse.csr_array(cells, (input.n_parts + len(flags), len(owners)))
        """Parts × design columns. Each flag is a further part, which is never missing."""

    def linear_parts(self, weights: Floats, centred: Floats) -> Floats:
        """Work the parts out from the weights."""
        plain, n_plain = self.design[:, : self.n_plain].copy(), self.n_plain
        peaks = np.maximum(abs(extremes(plain)).max(axis=0), abs(self.input.means)) + 1e-290
        cells_of(plain)[...] /= by_cell(plain, peaks)
        scaled, groups = weights[:n_plain] * peaks[:, None], self._groups[:, :n_plain]
        means = groups @ ((self.shares @ plain)[:, None] * scaled)
        squares = groups @ ((self.shares @ (plain * plain))[:, None] * scaled**2)
        offsets = means - groups @ (self.input.means[:, None] * weights[:n_plain])
        covariances = groups @ (plain.T @ (self.shares[:, None] * centred) * scaled)
        moments = np.array([offsets, covariances, np.maximum(squares - means**2, 0)])
        if self.input.text:
            by_words = self.design[:, n_plain:] @ weights[n_plain:]
            moments[:, self.input.n_parts - 1] = self._moments(by_words, centred)
        return moments

    def probed_parts(self, logits_at: Callable[[Matrix], Floats], logits: Floats) -> Floats:
        """Find the parts by blanking one feature after another, and at last all of them."""
        centred, groups = logits - self.shares @ logits, self._groups[: self.input.n_parts]
        chosen = np.arange(self.input.n_parts)
        if len(chosen) > _MOST_PROBES:
            scaled = self.design / (np.ptp(extremes(self.design), axis=0) + 1e-290)
            strengths = groups @ np.square(scaled.T @ centred).sum(axis=1)
            chosen = np.argsort(-strengths)[:_MOST_PROBES]
        masks = [*(dense(groups[[part]]) for part in chosen), groups.sum(axis=0)[None]]
        stack = sparse.vstack if sparse.issparse(self.design) else np.vstack
        blanked = logits_at(compact(stack([self._blanked(mask) for mask in masks])))
        parts = logits - blanked.reshape(len(masks), *logits.shape)
        *own, whole = (self._moments(part, centred) for part in parts)
        moments = np.zeros((3, self.input.n_parts, logits.shape[1]))
        if len(chosen) < self.input.n_parts:  # The others are taken to be like the weaker ones.
            moments[:] = np.mean(own[len(own) // 2 :], axis=0)[:, None]
        moments[:, chosen] = np.stack(own, axis=1)
        offset, covariance, spread = moments
        # Features that stand in for each other must still make up the whole together.
        np.maximum(covariance, 0, out=covariance)
        covariance *= np.maximum(whole[1] / (covariance.sum(axis=0) + 1e-30), 1)
        offset += (whole[0] - offset.sum(axis=0)) * spread / (spread.sum(axis=0) + 1e-30)
        return moments

    def _moments(self, part: Floats, centred: Floats) -> Floats:
        mean = self.shares @ part
        return np.array([mean, self.shares @ (part * centred), self.shares @ (part - mean) ** 2])

    def _blanked(self, mask: Floats) -> Matrix:
        filler = np.pad(self.input.means, (0, self.design.shape[1] - self.n_plain)) * mask
        if not sparse.issparse(self.design):
            return np.where(mask, filler, self.design)
        return self.design * (1 - mask) + sparse.csr_array(filler)[np.zeros(len(self.shares), int)]

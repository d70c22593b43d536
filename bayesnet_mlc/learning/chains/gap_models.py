"""Fitting each node's `GapModel`, from how its logits vary with each feature on some rows."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.newton import logits_of, probabilities
from bayesnet_mlc.learning.chains.scaling import by_cell, compact, extremes
from bayesnet_mlc.network.classifier import ClassifierCPD, finite_log_odds
from bayesnet_mlc.network.gaps import PROBIT_SCALE, GapModel, columns_of
from bayesnet_mlc.network.input import Input, cells_of, dense
from bayesnet_mlc.network.logistic import LogisticCPD

_MOST_ROWS, _MOST_CELLS = 1000, 2**18
"""Rows that give a variance to a few percent, and rows × logits that take milliseconds."""
_PROBED_ROWS, _MOST_PROBES, _FEWEST_ROWS = 4096, 128, 32
"""Where a feature's part can only be found by blanking it, that is done for about this many rows
in all, and for the features that go best with the logits."""
_MOST_STEPS, _CLOSE_ENOUGH = 20, 1e-3
"""Of the search for the logits that give the base rates."""

Node = LogisticCPD | ClassifierCPD


def add_gap_models(nodes: Sequence[Node], design: Matrix, labels: Labels, seed: int) -> None:
    """Give a model of gaps to nodes on one input, from the training rows' assembled design."""
    input, positions = nodes[0].input, {name: at for at, name in enumerate(labels.names)}
    nodes = [node for node in nodes if node.variable.size > 1]
    if not (nodes and input and input.marks_gaps and input.n_parts):
        return
    is_linear = input.is_linear and isinstance(nodes[0], LogisticCPD)
    n_rows = min(_MOST_ROWS, _MOST_CELLS // sum(node.variable.size - 1 for node in nodes))
    n_rows = max(
        _FEWEST_ROWS, n_rows if is_linear else min(n_rows, _PROBED_ROWS // (input.n_parts + 8))
    )
    rows = np.sort(np.random.default_rng(seed).permutation(design.shape[0])[:n_rows])
    sample = _Sample(
        input, compact(design[rows]), labels.weights[rows] / labels.weights[rows].sum()
    )
    rates = [labels.shares(positions[node.name]) for node in nodes]
    indicators = labels.rows(rows).indicators()
    parents = [indicators[:, labels.columns(map(positions.__getitem__, n.parents))] for n in nodes]

    def in_columns(log_odds: Sequence[Floats]) -> Floats:
        return np.hstack(list(map(columns_of, log_odds, rates)))

    if additive := [node for node in nodes if isinstance(node, LogisticCPD)]:
        weights = in_columns([node.weights for node in additive])
        intercepts = in_columns([node.intercept[None] for node in additive])
        terms = in_columns(
            [own @ n.parent_weights for n, own in zip(additive, parents, strict=True)]
        )

        def logits_at(design: Matrix) -> Floats:
            return input.transformed(design) @ weights + intercepts
    else:
        terms = np.zeros((len(rows), sum(len(logits_of(own)) for own in rates)))

        def logits_at(design: Matrix) -> Floats:
            repeated = (np.tile(own, (design.shape[0] // len(rows), 1)) for own in parents)
            known = [[labels.variables[positions[name]] for name in node.parents] for node in nodes]
            proba = map(ClassifierCPD.proba, nodes, [design] * len(nodes), known, repeated)  # type: ignore[arg-type]
            return in_columns(list(map(finite_log_odds, proba, rates)))

    logits = logits_at(sample.design)
    mean = sample.shares @ logits
    variance = sample.shares @ np.square(centred := logits - mean)
    offset, covariance, spread = (
        sample.linear_parts(weights, centred)
        if is_linear
        else sample.probed_parts(logits_at, logits)
    )
    share = covariance / (variance + 1e-30)
    # This undoes the shrinking of each noise by the rule that all of them sum to zero.
    others = np.maximum(1 - spread / (spread.sum(axis=0) + 1e-30), 1e-6)
    noise = np.maximum(spread - share * covariance, 0) / others
    parts = np.stack([offset, share, noise], axis=1)[: input.n_parts].clip(-1e30, 1e30)
    wholes = np.array([mean, variance, noise.sum(axis=0), mean, mean])
    stops = np.cumsum([len(logits_of(own)) for own in rates])
    spans = np.split(np.arange(stops[-1]), stops[:-1])
    for batch in _alike(rates):
        places = np.array([spans[at] for at in batch])
        own = np.array([rates[at] for at in batch])
        pivot, base = _base_logits(logits[:, places], terms[:, places], own, sample.shares)
        flattening = np.sqrt(1 + PROBIT_SCALE * variance[places])
        wholes[3:, places] = pivot, (base + pivot) * flattening - pivot - mean[places]
    for node, own, span in zip(nodes, rates, spans, strict=True):
        node.gaps = GapModel(own, parts[..., span].astype(np.float32), wholes[:, span])


def _alike(rates: Sequence[Floats]) -> list[Indices]:
    sizes = np.array(list(map(len, rates)))
    return [np.flatnonzero(sizes == size) for size in np.unique(sizes)]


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
        self.input, self.design, self.shares = input, design, shares
        self.n_plain = len(input.means)

    def linear_parts(self, weights: Floats, centred: Floats) -> Floats:
        """Work the parts out from the weights."""
        plain, n_plain = self.design[:, : self.n_plain].copy(), self.n_plain
        peaks = np.maximum(abs(extremes(plain)).max(axis=0), abs(self.input.means)) + 1e-290
        cells_of(plain)[...] /= by_cell(plain, peaks)
        scaled, groups = weights[:n_plain] * peaks[:, None], self._groups[:, :n_plain]
        means = groups @ ((self.shares @ plain)[:, None] * scaled)
        squares = groups @ ((self.shares @ (plain * plain))[:, None] * scaled**2)
        moments = np.array([
            means - groups @ (self.input.means[:, None] * weights[:n_plain]),
            groups @ (plain.T @ (self.shares[:, None] * centred) * scaled),
            np.maximum(squares - means**2, 0),
        ])  # fmt: skip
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
            chosen = np.argsort(-(groups @ np.square(scaled.T @ centred).sum(axis=1)))[
                :_MOST_PROBES
            ]
        masks = [*(dense(groups[[part]]) for part in chosen), groups.sum(axis=0)[None]]
        stack = sparse.vstack if sparse.issparse(self.design) else np.vstack
        blanked = logits_at(compact(stack([self._blanked(mask) for mask in masks])))
        *own, whole = (
            self._moments(logits - each, centred) for each in np.split(blanked, len(masks))
        )
        moments = np.zeros((3, self.input.n_parts, logits.shape[1]))
        moments[:, chosen] = np.stack(own, axis=1)
        # Features that stand in for each other, or were passed over, make up the whole together.
        moments[1] = np.maximum(moments[1], 0)
        moments[1] *= np.maximum(whole[1] / (moments[1].sum(axis=0) + 1e-30), 1)
        return moments

    def _moments(self, part: Floats, centred: Floats) -> Floats:
        mean = self.shares @ part
        return np.array([mean, self.shares @ (part * centred), self.shares @ (part - mean) ** 2])

    def _blanked(self, mask: Floats) -> Matrix:
        words = np.zeros(self.design.shape[1] - self.n_plain)
        filler = np.append(self.input.means, words) * mask
        if not sparse.issparse(self.design):
            return np.where(mask, filler, self.design)
        return self.design * (1 - mask) + sparse.csr_array(filler)[np.zeros(len(self.shares), int)]

    @cached_property
    def _groups(self) -> Matrix:
        """Parts × design columns. Each flag is a further part, which is never missing."""
        input = self.input
        sizes = [1] * len(input.numeric) + [variable.size for variable in input.categories]
        flags = input.n_parts + np.arange(len(input.flagged))
        words = np.full(self.design.shape[1] - self.n_plain, input.n_parts - 1)
        owners = np.concatenate([np.arange(len(sizes)).repeat(sizes), flags, words])
        shape = input.n_parts + len(flags), len(owners)
        return sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))), shape)

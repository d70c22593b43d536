"""BIC and BDeu, which score a graph as a sum over its families. Higher is better, in nats.

A search asks what each arc into a child would add or take away. One pass over the rows answers
that for all arcs at once, and it visits only the cells that differ from their column's commonest.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices
from bayesnet_mlc.learning.tables.sample import Sample, Scope, check_memory
from bayesnet_mlc.network.information import mutual_information

# Most counts are small whole numbers, whose logarithms are quicker to look up.
_SMALL_XLOGX = xlogy(np.arange(2**13), np.arange(2**13))
_ROUNDING = 1e-12
# Two variables with more states each would make too large a table for any search.
_MANY_STATES = 2**10


@dataclass(frozen=True)
class Score:
    """``"bic"`` (Schwarz, 1978), or ``"bdeu"`` (Buntine, 1991) with an equivalent sample size."""

    kind: str = "bic"
    prior_rows: float = 1.0

    def constants(self, n_rows: float) -> tuple[float, float]:
        """Give the penalty for a free parameter, and the prior's rows. One of them is 0."""
        if self.kind == "bic":
            return _price(n_rows), 0.0
        return 0.0, float(self.prior_rows)

    def of(self, counts: Floats) -> float:
        """Score one family from its counts, with the child's axis last."""
        table = counts.reshape(-1, counts.shape[-1])
        return _table_score(table, *self.constants(table.sum()), _SMALL_XLOGX)


def _price(n_rows: float) -> float:
    """Give what the BIC charges for a free parameter."""
    return math.log(max(n_rows, 1.0)) / 2


def bic_gains(cmi: Floats, sizes: Indices, n_contexts: int | Floats, n_rows: float) -> Floats:
    """Give what each arc adds to the BIC per training row, with -inf where it adds nothing."""
    gains = cmi - n_contexts * _price(n_rows) / n_rows * np.outer(sizes - 1, sizes - 1)
    return np.where(gains > _ROUNDING, gains, -np.inf)


def bic_gain(counts: Floats) -> float:
    """Give the last parent's gain in BIC. Only parent states that occur count as parameters."""
    n_rows, occurs = float(counts.sum()), counts.any(axis=-1)
    n_free = (occurs.sum() - occurs.any(axis=-1).sum()) * (counts.shape[-1] - 1)
    return n_rows * mutual_information(counts) - n_free * _price(n_rows)


class FamilyScorer:
    """Scores families on rows that have no missing cell."""

    def __init__(self, sample: Sample, score: Score) -> None:
        self._sample, self._score = sample, score
        # The pass over all variables sees one state of those with many, which are counted apart.
        self._wide = (sizes := sample.sizes) > _MANY_STATES
        narrow = np.where(self._wide[:, None], np.int16(0), sample.codes)
        starts = np.cumsum([0, *np.where(self._wide, 1, sizes)])
        n_bytes = 8 * int(sizes.max()) * int(starts[-1])
        check_memory("Counting a variable against all the others", n_bytes, sample.memory_limit)
        commonest = np.array([np.bincount(c, sample.weights).argmax() for c in narrow])
        # With rows of one length together, the processor foresees where each loop ends.
        lengths = (narrow != commonest[:, None]).sum(axis=0)
        order = np.argsort(lengths, kind="stable")
        codes, weights = sample.codes.take(order, axis=1), sample.weights[order]
        by_row = narrow.T[order]
        rarer = (by_row + starts[:-1].astype(np.int32))[commonest != by_row].view(np.uint32)
        bounds = np.append(0, lengths[order].cumsum()).astype(np.uintp)
        self._rows = codes, weights, sizes, starts, commonest, rarer, bounds
        self._constants = *score.constants(weights.sum()), _SMALL_XLOGX

    def neighbours(self, child: int, parents: Scope, wanted: Flags | bool = True) -> Floats:
        """Score the family with each ``wanted`` variable added or taken out, and as it is."""
        scores = _neighbours(*self._rows, child, np.array(parents, np.intp), *self._constants)
        for other in set(np.flatnonzero(self._wide & wanted).tolist()) - {child, *parents}:
            scores[other] = self._score.of(*self._sample.count([(*parents, other, child)]).values())
        return scores


@compiled
def _neighbours(
    codes: Codes,
    weights: Floats,
    sizes: Indices,
    starts: Indices,
    commonest: Indices,
    rarer: Array,
    bounds: Array,
    child: int,
    parents: Indices,
    penalty: float,
    prior_rows: float,
    small: Floats,
) -> Floats:
    """``rarer[bounds[row] : bounds[row + 1]]`` are a row's states, numbered from ``starts``."""
    n_own, n_settings = sizes[child], 1
    settings = np.zeros(len(weights), dtype=np.int32)
    for parent in parents:
        size = sizes[parent]
        n_settings *= size
        for row in range(len(weights)):
            settings[row] = settings[row] * size + codes[parent, row]
    # The rows of each setting of the parents form a linked list, and are counted together.
    heads = np.full(n_settings, -1, dtype=np.int32)
    links = np.empty(len(weights), dtype=np.int32)
    for row in range(len(weights)):
        head = np.uintp(settings[row])
        links[row] = heads[head]
        heads[head] = row

    family, counts = np.zeros((n_settings, n_own)), np.zeros((n_own, starts[-1]))
    totals, terms, priors = np.zeros(starts[-1]), np.zeros(starts[-1]), np.zeros(starts[-1])
    for other in range(len(sizes)):
        for column in range(starts[other], starts[other + 1]):
            priors[column] = prior_rows / (n_settings * sizes[other] * n_own)
    for setting in range(n_settings):
        link = heads[setting]
        if link < 0:
            continue
        while link >= 0:
            at = np.uintp(link)
            own, weight = np.uintp(codes[child, at]), weights[at]
            family[setting, own] += weight
            for entry in range(bounds[at], bounds[at + np.uintp(1)]):
                counts[own, rarer[entry]] += weight
            link = links[at]
        for state in range(n_own):
            if family[setting, state] > 0:
                _fill_commonest(counts[state], family[setting, state], starts, commonest)
                for column in range(len(terms)):
                    totals[column] += counts[state, column]
                    terms[column] += _term(counts[state, column], priors[column], small)
                    counts[state, column] = 0.0
        for column in range(len(terms)):
            terms[column] -= _term(totals[column], priors[column] * n_own, small)
            totals[column] = 0.0

    scores = np.zeros(len(sizes))
    for other in range(len(sizes)):
        for column in range(starts[other], starts[other + 1]):
            scores[other] += terms[column] - penalty * n_settings * (n_own - 1)
    scores[child] = _table_score(family, penalty, prior_rows, small)
    outer = n_settings
    for parent in parents:
        inner = outer // sizes[parent]
        without = np.zeros((n_settings // sizes[parent], n_own))
        for setting in range(n_settings):
            for state in range(n_own):
                without[setting // outer * inner + setting % inner, state] += family[setting, state]
        scores[parent], outer = _table_score(without, penalty, prior_rows, small), inner
    return scores


@compiled
def _table_score(table: Floats, penalty: float, prior_rows: float, small: Floats) -> float:
    n_settings, n_own = table.shape
    score, prior = -penalty * n_settings * (n_own - 1), prior_rows / n_settings
    for setting in range(n_settings):
        total = 0.0
        for state in range(n_own):
            total += table[setting, state]
            score += _term(table[setting, state], prior / n_own, small)
        score -= _term(total, prior, small)
    return score


@inlined
def _fill_commonest(counts: Floats, total: float, starts: Indices, commonest: Indices) -> None:
    """Give each variable's commonest state what its other states leave over."""
    for other in range(len(commonest)):
        rest = total
        for column in range(np.uintp(starts[other]), np.uintp(starts[other + 1])):
            rest -= counts[column]
        counts[np.uintp(starts[other] + commonest[other])] = rest


@inlined
def _term(count: float, prior: float, small: Floats) -> float:
    """Both scores are a sum of this over the cells, less its sum over the parents' settings."""
    if prior == 0 and 0 <= count < len(small) and count == int(count):
        return small[np.uintp(int(count))]
    if count <= 0:
        return 0.0
    return math.lgamma(count + prior) - math.lgamma(prior) if prior else count * math.log(count)

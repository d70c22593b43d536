"""Bin edges for numeric columns: by minimum description length (MDL), quantiles, or as given."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.encoding.rare import are_few, copies
from bayesnet_mlc.errors import BayesNetError, check_count, listing
from bayesnet_mlc.network.variable import MISSING_STATE, Variable, match_key, range_names


@dataclass(frozen=True)
class Cuts:
    """Bins with your own cut points and names, as a value of ``bins``.

    Parameters
    ----------
    points : sequence of float
        Rising, in the column's own unit.
    labels : sequence of str, optional
        The states: one more than there are points. By default they say the ranges in words.
    closed : {"right", "left"}, or a sequence with one for each point
        Under ``"right"``, a value equal to a point is in the bin below it, as in ``pandas.cut``.

    Examples
    --------
    >>> age = Cuts([18, 65], closed=["left", "right"]).variable("age")
    >>> age.values[age.encode(np.array([17.9, 18, 65, 66]))].tolist()
    ['under 18', '18 to 65', '18 to 65', 'over 65']
    """

    points: Sequence[float]
    labels: Sequence[str] | None = None
    closed: str | Sequence[str] = "right"

    def __post_init__(self) -> None:
        is_numbers = np.ndim(self.points) == 1 and np.asarray(self.points).dtype.kind in "iuf"
        if not is_numbers or not all(a < b for a, b in pairwise([-np.inf, *self.points, np.inf])):
            raise BayesNetError(f"Cuts needs a list of finite, rising points, not {self.points!r}.")
        object.__setattr__(self, "points", tuple(map(float, self.points)))
        if np.ndim(self.closed) == 1:
            object.__setattr__(self, "closed", tuple(self.closed))
        if len(self._sides) != len(self.points) or not set(self._sides) <= {"left", "right"}:
            wanted = "'right', 'left' or one of those a point"
            raise BayesNetError(f"closed must be {wanted}, not {self.closed!r}.")
        if self.labels is None:
            return
        labels = tuple(self.labels) if np.ndim(self.labels) == 1 else ()
        words = {label for label in labels if _is_word(label)}
        if not len(words) == len(labels) == len(self.points) + 1:
            raise BayesNetError(
                f"These cuts need {len(self.points) + 1} distinct labels, none of which could be "
                f"taken for a number, not {self.labels!r}."
            )
        object.__setattr__(self, "labels", tuple(map(str, labels)))

    def variable(self, name: str) -> Variable:
        """Give the variable that these cuts make of a column."""
        goes_below = [side == "right" for side in self._sides]
        # A bin holds its upper edge, so a point that goes above has the float before it as edge.
        edges = np.where(goes_below, self.points, np.nextafter(self.points, -np.inf))
        states = self.labels or range_names(self.points, goes_below, least_digits=12)
        return Variable(name, tuple(states), tuple(edges))

    @property
    def _sides(self) -> tuple[str, ...]:
        closed = self.closed
        return closed if isinstance(closed, tuple) else (str(closed),) * len(self.points)


def _is_word(label: Any) -> bool:
    if not isinstance(label, str) or label.strip() in ("", MISSING_STATE):
        return False
    return label.isalpha() or isinstance(match_key(label), str)


Rule: TypeAlias = str | int | Sequence[float] | Cuts
Bins: TypeAlias = Rule | Mapping[str, Rule]


def rules_by_column(bins: Bins, names: Sequence[str]) -> tuple[Rule, dict[str, Rule]]:
    """Check ``bins``, and give the rule for all numeric columns and those for named ones."""
    if not isinstance(bins, Mapping):
        return _checked(bins), {}
    if unknown := [name for name in bins if name not in names]:
        raise BayesNetError(f"bins names {listing(unknown)}, but X has {listing(names)}.")
    return "mdl", {name: _checked(rule) for name, rule in bins.items()}


def binned(
    name: str, values: Floats, rule: Rule, targets: Codes, weights: Floats | None
) -> Variable:
    """Give the variable that a rule makes of a column."""
    if isinstance(rule, Cuts):
        return rule.variable(name)
    return Variable.binned(name, bin_edges(values, rule, targets, weights))


def bin_edges(
    values: Floats, rule: str | int | Sequence[float], targets: Codes, weights: Floats | None
) -> list[float]:
    """Give rising cut points. Missing values are left out, and infinities join the end bins.

    ``targets`` has a row of codes for the class, or one for each label.
    """
    if not isinstance(rule, str | int):
        return list(rule)
    finite = values[np.isfinite(values)]
    if not finite.size:
        return []
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    values = values[order].clip(finite.min(), finite.max())
    weights = np.ones(len(order)) if weights is None else weights[order]
    if isinstance(rule, int):
        cuts = _quantile_cuts(values, weights, rule)
    else:
        cuts = _mdl_cuts(values, targets.take(order, axis=1), weights)
    return _safe_edges(values, cuts, copies(weights, len(order)))


def _safe_edges(values: Floats, cuts: Indices, row_copies: Floats) -> list[float]:
    """Put an edge halfway across each cut of sorted values, without giving a row's number away.

    A bin of a row or two joins its neighbour. An edge is rounded to a hundredth of the gap or so,
    since from the exact middle and one side, the other could be worked out.
    """
    before, kept = np.append(0.0, row_copies.cumsum()), [0]
    total = before[-1]
    for cut in cuts.tolist():
        if not are_few(min(before[cut] - before[kept[-1]], total - before[cut]), total):
            kept.append(cut)
    edges = []
    for below, above in (values[cut - 1 : cut + 1].tolist() for cut in kept[1:]):
        middle, half_gap = below / 2 + above / 2, above / 2 - below / 2
        if half_gap > 0:
            middle = round(middle, 2 - math.floor(math.log10(half_gap) + math.log10(2) + 1e-6))
        edges.append(middle if below <= middle < above else below)
    return edges


def _checked(rule: Any) -> Rule:
    if isinstance(rule, Integral):
        check_count("bins", rule)
        return int(rule)
    if isinstance(rule, Cuts) or (isinstance(rule, str) and rule == "mdl"):
        return rule
    if np.ndim(rule) != 1 or np.asarray(rule).dtype.kind not in "iuf":
        raise BayesNetError(
            "bins must be 'mdl', a number of quantile bins, a list of edges, Cuts, or a dict of "
            f"those by column, not {rule!r}."
        )
    return [float(edge) for edge in rule]


def _quantile_cuts(values: Floats, weights: Floats, n_bins: int) -> Indices:
    """Cut sorted values at the gap nearest to each quantile, so that ties share a bin."""
    gaps = np.flatnonzero(values[1:] > values[:-1]) + 1
    if len(gaps) < n_bins:
        return gaps
    before = np.cumsum(weights)[gaps - 1] / weights.sum()
    halfway = (before[1:] + before[:-1]) / 2
    return gaps[np.unique(np.searchsorted(halfway + 1e-12, np.arange(1, n_bins) / n_bins))]


def _mdl_cuts(values: Floats, targets: Codes, weights: Floats) -> Indices:
    """Split sorted values recursively while a split pays for itself (Fayyad and Irani, 1993).

    Of several labels, the one that profits most places each cut, and one that does not profit
    has no say in the parts.
    """
    cuts, spans = [], [(0, len(values), list(targets))]
    while spans:
        start, stop, labels = spans.pop()
        span = slice(start, stop)
        offers = [_best_cut(values[span], label[span], weights[span]) for label in labels]
        labels = [label for label, (profit, _) in zip(labels, offers, strict=True) if profit > 0]
        if labels:
            cuts.append(cut := start + max(offers)[1])
            spans += [(start, cut, labels), (cut, stop, labels)]
    return np.array(sorted(cuts), dtype=np.intp)


def _best_cut(values: Floats, label: Codes, weights: Floats) -> tuple[float, int]:
    """Give the nats that the best cut saves, less those that describe it, and its position."""
    classes, weights = label.clip(min=0).astype(np.intp), weights * (label >= 0)
    whole = np.bincount(classes, weights)
    cut = _purest_cut(values, classes, weights, whole) if np.count_nonzero(whole) > 1 else 0
    if not cut:
        return 0.0, 0
    n, k, entropy = _summary(whole)
    sides = [_summary(np.bincount(classes[s], weights[s])) for s in (slice(cut), slice(cut, None))]
    gain = n * entropy - sum(rows * h for rows, _, h in sides)
    tables = math.log(3**k - 2) - k * entropy + sum(present * h for _, present, h in sides)
    return gain - max(math.log(max(n - 1, 1)) + tables, 1e-9 * n), cut


def _summary(counts: Array) -> tuple[float, int, float]:
    """Give the rows, the classes present and the entropy."""
    total = float(counts.sum())
    shares = counts[counts > 0] / total
    return total, len(shares), -float(shares @ np.log(shares))


@inlined
def _xlogx(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@compiled
def _purest_cut(values: Floats, classes: Indices, weights: Floats, whole: Floats) -> int:
    """Give the first position whose split leaves the least entropy, or 0 if all values tie."""
    left, terms, total = np.zeros(len(whole)), np.zeros(len(whole)), 0.0
    changed, n_changed = np.empty(len(values), dtype=np.intp), 0
    for c in range(len(whole)):
        terms[c] = _xlogx(whole[c])
        total += whole[c]
    best, least, on_left, change = 0, np.inf, 0.0, 0.0
    for i in range(len(values) - 1):
        left[classes[i]] += weights[i]
        on_left += weights[i]
        changed[n_changed] = classes[i]
        n_changed += 1
        if values[i] == values[i + 1]:
            continue
        for at in range(min(n_changed, len(whole))):
            c = changed[at] if n_changed < len(whole) else at
            term = _xlogx(left[c]) + _xlogx(whole[c] - left[c])
            change += term - terms[c]
            terms[c] = term
        n_changed = 0
        entropy = _xlogx(on_left) + _xlogx(total - on_left) - change
        if entropy < least - 1e-10 * total:
            best, least = i + 1, entropy
    return best

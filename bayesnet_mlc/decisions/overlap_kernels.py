"""Compiled searches for the label set with the best expected F-measure or Jaccard index.

Both take the arrays of `Outcomes.arrays`, and fill or improve ``chosen``, rows × labels, in place.
"""

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.decisions.space import TIE


@compiled
def maximise_f(
    starts: Indices,
    vector_of: Indices,
    weights: Floats,
    offsets: Indices,
    labels: Indices,
    beta_squared: float,
    chosen: Flags,
) -> None:
    """Run the general F-measure maximiser (Dembczyński et al., 2011) on each row."""
    n_labels = chosen.shape[1]
    p_size = np.zeros(n_labels + 1)
    p_size_and_label = np.zeros((n_labels + 1, n_labels))
    for row in range(len(chosen)):
        for outcome in range(starts[row], starts[row + 1]):
            vector, weight = vector_of[outcome], weights[outcome]
            size = offsets[vector + 1] - offsets[vector]
            p_size[size] += weight
            for at in range(offsets[vector], offsets[vector + 1]):
                p_size_and_label[size, labels[at]] += weight
        _choose_best_size(p_size, p_size_and_label, beta_squared, chosen[row])
        for size in range(n_labels + 1):
            if p_size[size] > 0:
                p_size[size] = 0.0
                for label in range(n_labels):
                    p_size_and_label[size, label] = 0.0


@compiled
def _choose_best_size(
    p_size: Floats, p_size_and_label: Floats, beta_squared: float, chosen: Flags
) -> None:
    n_labels = len(chosen)
    order, gains = np.arange(n_labels), np.zeros(n_labels)
    best = p_size[0]
    for k in range(1, n_labels + 1):
        for label in range(n_labels):
            gains[label] = 0.0
        ceiling = 0.0  # No prediction of k labels or more can score above this.
        for size in range(1, n_labels + 1):
            if p_size[size] > 0:
                per_hit = (1 + beta_squared) / (beta_squared * size + k)
                ceiling += p_size[size] * min(1.0, per_hit * size)
                for label in range(n_labels):
                    gains[label] += per_hit * p_size_and_label[size, label]
        if ceiling <= best + TIE:
            return
        _lift_largest(order, gains, k)
        total = 0.0
        for place in range(k):
            total += gains[order[place]]
        if total > best + TIE:
            best = total
            for place in range(n_labels):
                chosen[order[place]] = place < k


@compiled
def _lift_largest(order: Indices, gains: Floats, k: int) -> None:
    """Sort the k best labels to the front by insertion: the last k's order is nearly right."""
    for start in range(1, len(order)):
        label, place = order[start], min(start, k)
        displaced = order[place]
        while place > 0:
            rival = order[place - 1]
            if gains[label] < gains[rival] or (gains[label] == gains[rival] and label > rival):
                break
            order[place] = rival
            place -= 1
        if place < k:
            order[place] = label
            if start > k:
                order[start], order[k] = order[k], displaced


@compiled
def climb_jaccard(
    starts: Indices,
    vector_of: Indices,
    weights: Floats,
    offsets: Indices,
    labels: Indices,
    chosen: Flags,
) -> None:
    """Flip the label that raises the expected Jaccard index most, until none raises it."""
    n_labels = chosen.shape[1]
    for row in range(len(chosen)):
        own = slice(starts[row], starts[row + 1])
        for _ in range(n_labels):
            label = _best_flip(vector_of[own], weights[own], offsets, labels, chosen[row])
            if label < 0:
                break
            chosen[row, label] = not chosen[row, label]


@compiled
def _best_flip(
    vector_of: Indices, weights: Floats, offsets: Indices, labels: Indices, chosen: Flags
) -> int:
    n_chosen = 0
    for flag in chosen:
        n_chosen += flag
    # A flip's gain is what it would be for a label that is never true, plus a correction.
    if_added, if_dropped, corrections = 0.0, 0.0, np.zeros(len(chosen))
    for outcome in range(len(weights)):
        first, stop = offsets[vector_of[outcome]], offsets[vector_of[outcome] + 1]
        hits = 0
        for at in range(first, stop):
            hits += chosen[labels[at]]
        weight, union = weights[outcome], stop - first + n_chosen - hits
        now = hits / union if union > 0 else 1.0
        wrongly_added = hits / (union + 1)
        rightly_dropped = hits / (union - 1) if union > 1 else 1.0
        if_added += weight * (wrongly_added - now)
        if_dropped += weight * (rightly_dropped - now)
        on_drop = weight * ((hits - 1) / max(union, 1) - rightly_dropped)
        on_add = weight * ((hits + 1) / max(union, 1) - wrongly_added)
        for at in range(first, stop):
            corrections[labels[at]] += on_drop if chosen[labels[at]] else on_add
    best, best_gain = -1, 0.0
    for label in range(len(chosen)):
        gain = corrections[label] + (if_dropped if chosen[label] else if_added)
        if gain > best_gain + TIE:
            best, best_gain = label, gain
    return best

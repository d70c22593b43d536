"""The strength and the significance of dependence between labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.learning.chains.labels import Labels
from bayesnet_mlc.learning.chains.pairs import PairScorer, recalibrated
from bayesnet_mlc.learning.chains.parallel import run_all


def pair_dependence(
    labels: Labels, logits: Sequence[Floats], seed: int, n_jobs: int | None
) -> tuple[Floats, Floats]:
    """Give each pair's KL divergence from independence given ``logits``, and its p-value.

    Pairs run as in `numpy.triu_indices`. The divergence is the held-out gain for each row in
    which both labels are known, averaged over the two directions. The p-values are those of a
    likelihood-ratio test, adjusted by Holm's method for the number of pairs.
    """
    everyone = range(len(labels))
    logits = [recalibrated(labels, label, own) for label, own in enumerate(logits)]
    others = [[parent for parent in everyone if parent != child] for child in everyone]
    tasks = zip(everyone, logits, others, strict=True)
    gains = np.zeros((2, len(labels), len(labels)))
    for child, found in enumerate(run_all(PairScorer(labels, logits, seed).gains, tasks, n_jobs)):
        gains[:, child, others[child]] = found.held_out, found.in_sample
    first, second = np.triu_indices(len(labels), 1)
    held_out, in_sample = (gains[:, first, second] + gains[:, second, first]) / 2
    n_rows = ((labels.known * labels.weights) @ labels.known.T)[first, second]
    freedoms = np.array([np.count_nonzero(counts) - 1 for counts in labels.counts])
    degrees = freedoms[first] * freedoms[second]
    testable = (degrees > 0) & (n_rows > 0)
    p_values = np.where(testable, stats.chi2.sf(2 * in_sample, np.maximum(degrees, 1)), 1)
    return np.where(testable, held_out / np.where(testable, n_rows, 1), 0), holm(p_values)


def mean_gain(gains: Floats) -> pd.Series:
    """Give the rows' mean gain, its standard error, and the p-value against no gain or a loss."""
    mean, error = gains.mean(), stats.sem(gains)
    p_value = stats.t.sf(mean / error, len(gains) - 1) if error > 1e-12 else float(mean <= 1e-9)
    return pd.Series({"gain": mean, "standard_error": error, "p_value": p_value})


def holm(p_values: Floats) -> Floats:
    """Adjust p-values so that a level bounds the chance of any false finding among them."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)

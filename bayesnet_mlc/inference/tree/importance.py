"""Importance sampling that knows when plain likelihood weighting is not enough.

No weight exceeds 1, so the paths that n samples miss can hold about 1 / (n P(evidence)) of the
posterior. Where the evidence is common, that is small and is added to the standard errors. Where
it is rare, a rare cause may hold nearly all of the posterior, and the row is sampled again: from
the posterior itself if elimination is cheap, and else from a proposal that is fitted to the row.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.inference.engine import DISTRUSTED, METHOD_BITS, Cases, Draws, Estimate, overwrite
from bayesnet_mlc.inference.tree.particles import Particles
from bayesnet_mlc.inference.tree.paths import Paths
from bayesnet_mlc.inference.tree.sampling import Proposal, Samples, sample_marginals, sample_paths
from bayesnet_mlc.inference.tree.walk import Walk, branch_and_bound

# Below this probability, what 1,024 plain samples miss could be a hundredth of the posterior.
_RARE_EVIDENCE = 0.1
# With fewer effective samples than this, the standard errors are themselves mostly noise.
_LEAST_SAMPLE_SIZE = 50
# Trial runs fit the proposal until it keeps this share of its samples as effective ones.
_TRIAL_SAMPLES, _MOST_TRIALS, _WANTED_EFFICIENCY = 1024, 10, 0.3
# Uneven weights are made up for by more samples, up to this many or the budget if that is larger.
_MOST_SAMPLES = 2**15
# A trial moves the proposal only this part of the way, so that one heavy sample cannot capture it.
_STEP = 0.7
# A proposal gives each state a least probability, its floor. A stray is an unlikely state that a
# sample takes because of that floor. The first trial has about one stray a sample for each factor
# of 20 by which the evidence is rare. With more than six, no sample resembles a cause.
_STRAYS_PER_NAT, _MOST_STRAYS = 1 / 3, 6
# Each trial strays less than the last, down to a level that costs the weights little.
_COOLING, _LEAST_STRAYS = 0.6, 0.5
# The floors of rival explanations may add this many strays, which leaves an eighth of the samples.
_KEPT_STRAYS = 2
# With this chance each, three rare causes still meet in 8 samples of a trial.
_HIGHEST_FLOOR = 0.2
# The search for the likeliest path costs less than one trial.
_SEARCHED_PREFIXES = 2**14


@dataclass(frozen=True)
class Sampler(Paths):
    """Takes ``width`` samples for each row, and more where the row's evidence calls for it."""

    method = "sampling"
    exact_draws: Callable[[int, Cases], Draws | None] = field(compare=False)
    """Takes a number of draws and one row. It gives None if they are too costly."""

    def marginals(self, cases: Cases) -> Estimate:
        estimate = sample_marginals(self.walk, cases, self.width, self.seed)
        log_evidence = np.maximum(estimate.log_evidence, math.log(_RARE_EVIDENCE))
        unseen = self._is_weighted(cases) / (self.width * np.exp(log_evidence))
        estimate = _with_unseen(estimate, unseen[:, None])._replace(
            methods=np.zeros(len(cases), np.uint8)
        )
        for rows, samples in self._rare_rows(cases, estimate.log_evidence):
            own = samples.marginals(self.walk.target_sizes)
            overwrite(estimate, rows, _with_unseen(own, _unseen(samples)))
        return estimate

    def particles(self, cases: Cases) -> Particles:
        plain = sample_paths(self.walk, cases, self.width, self.seed)
        parts, log_kept = [], np.zeros(len(cases))
        for rows, samples in self._rare_rows(cases, plain.log_evidence):
            parts.append((rows, samples.thinned(self.width)))
            log_kept[rows] = -np.inf
        return Particles.joined(
            [(np.arange(len(cases)), plain.scaled(log_kept)), *parts], len(cases)
        )

    def _is_weighted(self, cases: Cases) -> Flags:
        """Say which rows have evidence on a level that is not settled by the evidence before it."""
        observed = cases.codes[list(self.walk.nodes)] >= 0
        return np.any(observed[1:] > observed[:-1], axis=0) | bool(cases.likelihoods)

    def _rare_rows(self, cases: Cases, log_evidence: Floats) -> Iterator[tuple[Indices, Samples]]:
        """Sample each row with rare evidence on its own."""
        is_rare = self._is_weighted(cases) & (log_evidence < math.log(_RARE_EVIDENCE))
        n_samples = max(self.width, 4 * _LEAST_SAMPLE_SIZE)
        for rows in np.argwhere(is_rare):
            if draws := self.exact_draws(n_samples, case := cases.take(rows)):
                yield rows, _equally_weighted(draws)
            else:
                yield rows, self._adapted(case, n_samples, log_evidence[rows].item())

    def _adapted(self, case: Cases, n_samples: int, log_evidence: float) -> Samples:
        """Fit a proposal in trial runs, then sample afresh, so that the fitting adds no bias.

        The rarer the evidence, the more rare causes may have to meet in one sample to explain it.
        So the more often the first trials stray, and the more samples the last run takes.
        """
        strays = min(_MOST_STRAYS, -_STRAYS_PER_NAT * log_evidence)
        proposal, efficiency, log_found = self._fitted(case, strays)
        shortfall = _WANTED_EFFICIENCY / min(efficiency, _WANTED_EFFICIENCY)
        n_samples = max(n_samples, min(int(n_samples * max(strays, 1) * shortfall), _MOST_SAMPLES))
        samples = sample_paths(self.walk, case, n_samples, self.seed, proposal)
        # An unbiased estimate is ten times too large in at most one run of ten (Markov), so a
        # trial that found that much more has met a cause that this run missed.
        is_short = samples.log_evidence[0] < log_found - math.log(10)
        if is_short or samples.sample_size < _LEAST_SAMPLE_SIZE:
            return replace(samples, methods=samples.methods | DISTRUSTED)
        return samples

    def _fitted(self, case: Cases, strays: float) -> tuple[Proposal, float, float]:
        """Give a proposal, its share of effective samples, and the most evidence in any trial.

        ``strays`` is about how many unlikely states each sample of the first trial takes.
        """
        walk, log_found = Walk.of(self.walk.network, self.walk.nodes, self.walk.nodes), -np.inf
        sizes = np.repeat(walk.sizes, walk.sizes)
        one_stray = 1 / (len(walk.nodes) * np.maximum(sizes - 1, 1))
        least = np.maximum(_LEAST_STRAYS * one_stray, _HIGHEST_FLOOR * _likeliest(walk, case))
        proposal, peaks = Proposal(np.ones(len(sizes)), least), np.zeros(len(sizes))
        for trial in range(1, _MOST_TRIALS + 1):
            floors = np.maximum(proposal.floors, np.minimum(strays * one_stray, 0.5 / sizes))
            seed, wider = self.seed + (trial << 48), Proposal(proposal.tilts, floors, is_trial=True)
            paths = sample_paths(walk, case, _TRIAL_SAMPLES, seed, wider)
            efficiency = max(paths.sample_size, 1.0) / _TRIAL_SAMPLES
            log_found = max(log_found, paths.log_evidence[0])
            paths = _tempered(paths)
            # A state that was once likely keeps a floor, in case it is part of a rival explanation.
            expected = paths.shares @ paths.chances
            peaks = np.maximum(peaks, expected.clip(max=_HIGHEST_FLOOR))
            scale = _KEPT_STRAYS / max((peaks - expected).clip(0).sum(), _KEPT_STRAYS)
            tilts = proposal.tilts * _corrections(walk, paths)
            proposal = Proposal(tilts.clip(1e-100, 1e100), np.maximum(least, scale * peaks))
            if efficiency >= _WANTED_EFFICIENCY and strays <= _LEAST_STRAYS:
                break
            strays *= _COOLING
        return proposal, efficiency, log_found


def _equally_weighted(draws: Draws) -> Samples:
    """Take one row's draws from its posterior as samples. An impossible row has none."""
    log_evidence = draws.log_evidence.item()
    vectors = draws.codes[0] if log_evidence > -np.inf else draws.codes[0, :0]
    counts, log_dropped = np.ones(len(vectors)), np.array([0.0 if len(vectors) else -np.inf])
    weighted = vectors, np.zeros(len(vectors), np.intp), log_evidence - np.log(counts * len(counts))
    return Samples(*weighted, log_dropped, METHOD_BITS["sampling"], counts, np.empty(0))


def _likeliest(walk: Walk, case: Cases) -> Flags:
    """Flag the states on the likeliest path that a short search finds."""
    flags = np.zeros(walk.state_starts[-1], dtype=bool)
    if walk.is_compiled:
        best = branch_and_bound(walk, 1, _SEARCHED_PREFIXES, case)
        flags[walk.state_starts[:-1] + best.codes[0, 0]] = best.log_joint[0, 0] > -np.inf
    return flags


def _tempered(paths: Samples) -> Samples:
    """Take square roots of a trial's weights until enough samples count to keep lesser causes."""
    while paths.sample_size < min(_LEAST_SAMPLE_SIZE, paths.counts.sum() / 2):
        paths = replace(paths, log_weights=(np.log(paths.counts) + paths.log_weights) / 2)
    return paths


def _corrections(walk: Walk, paths: Samples) -> Floats:
    """Give factors that tilt each state towards its weighted share (the cross-entropy method)."""
    chances, taken = paths.chances, paths.vectors + walk.state_starts[:-1]
    seen = np.bincount(taken.ravel(), paths.shares.repeat(taken.shape[1]), chances.shape[1])
    expected = paths.shares @ chances
    # Only the part of a gap that chance does not explain is closed.
    noise = np.sqrt(paths.squares @ (chances * (1 - chances)).clip(0))
    wanted = expected + _STEP * (seen - expected - np.clip(seen - expected, -noise, noise))
    return np.divide(wanted, expected, out=np.ones(len(seen)), where=expected > 0)


def _unseen(samples: Samples) -> float:
    """Give the error to allow for the paths that a rare row's samples did not take.

    With even weights, that is two samples' worth. Uneven weights hint at heavier ones that were
    never drawn, so they add up to half the standard error of a marginal of one half.
    """
    size = max(samples.sample_size, 1.0)
    unevenness = 1 - size / max(samples.counts.sum(), size)
    return 2 / size + 0.25 * unevenness / math.sqrt(size)


def _with_unseen(estimate: Estimate, unseen: Floats | float) -> Estimate:
    """Add to each row's standard errors the probability that its samples may have missed."""
    assert estimate.errors is not None
    return estimate._replace(errors=np.hypot(estimate.errors, unseen).clip(max=0.5))

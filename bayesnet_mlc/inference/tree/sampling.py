"""Stratified likelihood weighting.

The samples of a row go down the probability tree together. At each node they are shared among
the branches in proportion, with one random number to settle the rounding, so a prefix is
evaluated once however many samples take it. That number depends on the seed and the place in the
tree alone, and so is the same for every row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesnet_mlc._compiled import compiled, inlined
from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.engine import METHOD_BITS, Cases, Draws, Estimate
from bayesnet_mlc.inference.tree.particles import Particles
from bayesnet_mlc.inference.tree.walk import (
    CLOSES,
    CLOSES_END,
    FIRST_LOGIT,
    FIRST_SLOT,
    FIRST_STATE,
    SIZE,
    TABLE,
    Prefix,
    Program,
    Rows,
    Walk,
    log_branches,
    log_likelihood,
    logit,
    new_prefix,
    table_row,
)

# The sampler returns to Python after about this many additions, under a second, to let Ctrl-C in.
_STEPS_PER_CALL = 2**28

Sums = tuple[Floats, Floats]
"""For each row, (Σwv, Σw²v, Σw²v²) by slot and (log scale, Σw, Σw²), where w is a weight."""
Kept = tuple[Codes, Floats, Floats]
"""For each path, the targets' states, its (row, log weight, count), and any tilted chances."""


class Proposal(NamedTuple):
    """A change to the chances of the branches, with an entry for each state of each level.

    The network's probabilities are multiplied by ``tilts``. Then each state that is possible is
    raised to its entry in ``floors``, which bounds what one level can add to a weight.
    """

    tilts: Floats
    floors: Floats
    is_trial: bool = False
    """Whether each path keeps the tilted probabilities of all states along it."""


_UNCHANGED = Proposal(np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Samples(Particles):
    """Particles that were drawn."""

    counts: Floats
    """How many samples took each path."""
    chances: Floats
    """In a trial, paths × the tilted probability of each state of each level."""

    @property
    def squares(self) -> Floats:
        """For each path, the sum of its samples' squared shares."""
        return self.shares**2 / self.counts

    @property
    def sample_size(self) -> float:
        """The effective sample size of a single row."""
        return 1 / self.squares.sum() if len(self.rows) else 0.0

    def marginals(self, sizes: list[int]) -> Estimate:
        """Give the marginals with their standard errors."""
        values, moment = self.by_state(self.shares, sizes), self.by_state(self.squares, sizes)
        squares: Any = np.bincount(self.rows, self.squares, len(values))
        found = _with_errors(self.log_evidence, values, moment, moment, squares)
        return found._replace(exact=self.exact, methods=self.methods)


def sample_marginals(walk: Walk, cases: Cases, n_samples: int, seed: int) -> Estimate:
    """Estimate the marginals. Past the last evidence, a prefix adds its branches' probabilities
    rather than the branch that it drew (Rao-Blackwellisation)."""
    if not walk.is_compiled:
        return sample_paths(walk, cases, n_samples, seed).marginals(walk.target_sizes)
    (moments, totals), _ = _run(walk, cases, n_samples, seed, _UNCHANGED, room=0)
    starts = walk.state_starts.tolist()
    slots = [slot for at in walk.target_levels for slot in range(starts[at], starts[at + 1])]
    log_scale, weight, squares = totals.T
    with np.errstate(divide="ignore"):
        log_evidence = log_scale + np.log(weight / n_samples)
    weight = np.where(weight > 0, weight, 1.0)
    values, first, second = (moments[:, slots] / weight[:, None, None] ** [1, 2, 2]).transpose(
        2, 0, 1
    )
    return _with_errors(log_evidence, values, first, second, squares / weight**2)


def sample_paths(
    walk: Walk, cases: Cases, n_samples: int, seed: int, proposal: Proposal = _UNCHANGED
) -> Samples:
    """Give the targets' states on the distinct paths that the samples took."""
    arguments = walk, cases, n_samples, seed, proposal
    kept = (
        _run(*arguments, len(cases) * n_samples)[1] if walk.is_compiled else _by_levels(*arguments)
    )
    vectors, (rows, logs, counts), chances = kept[0], kept[1].T, kept[2]
    weighted = vectors, rows.astype(np.intp), logs + np.log(counts / n_samples)
    return Samples(*weighted, np.zeros(len(cases)), METHOD_BITS["sampling"], counts, chances)


def independent_draws(walk: Walk, n_draws: int, seed: int, cases: Cases) -> Draws:
    """Draw each variable given its parents, which is exact where there is no evidence."""
    vectors, *_ = _by_levels(walk, cases, n_draws, seed, _UNCHANGED, n_roots=n_draws)
    codes = vectors.reshape(len(cases), n_draws, -1)
    return Draws(np.zeros(len(cases)), codes, np.ones(len(cases), dtype=bool))


def _with_errors(
    log_evidence: Floats, means: Floats, first: Floats, second: Floats, total: Floats
) -> Estimate:
    """Give weighted means with their standard errors and effective sample sizes.

    ``total``, ``first`` and ``second`` are Σw², Σw²v and Σw²v² for weights that sum to 1. The
    formula is that of independent samples, so stratification makes it cautious. One sample's
    weight is added in quadrature, for the paths that no sample took.
    """
    size = np.divide(1.0, total, out=np.zeros(len(total)), where=total > 0)
    means, total = np.minimum(means, 1.0, order="C"), total[:, None]
    variance = np.maximum(second - 2 * means * first + means**2 * total, 0.0)
    errors = np.minimum(np.sqrt(variance + total**2), 0.5)
    return Estimate(log_evidence, means, np.zeros(len(size), bool), errors=errors, sample_size=size)


def _run(
    walk: Walk, cases: Cases, n_samples: int, seed: int, proposal: Proposal, room: int
) -> tuple[Sums, Any]:
    """Run `_sample` on a few rows, or a part of one row's samples, with ``room`` for some paths."""
    n_states, n_paths = int(walk.state_starts[-1]), 0
    sums = np.zeros((len(cases), n_states, 3)), np.tile([-np.inf, 0.0, 0.0], (len(cases), 1))
    vectors = np.empty((room, len(walk.targets)), dtype=np.int16)
    kept = vectors, np.empty((room, 3)), np.empty((room, n_states * proposal.is_trial))
    inputs = walk.program, walk.rows(cases), proposal, walk.target_levels
    # A state takes an exponential, and a weight from each earlier level that is not in state 0.
    most = max(1, _STEPS_PER_CALL // (n_states * (16 + len(walk.nodes) // 8)))
    n_rows = max(1, most // n_samples)
    for row in range(0, len(cases), n_rows):
        for first in range(0, n_samples, most):
            part = row, min(row + n_rows, len(cases)), first, min(most, n_samples - first)
            n_paths = _sample(*inputs, (*part, seed, n_paths), sums, kept)
    return sums, [array[:n_paths] for array in kept]


def _by_levels(
    walk: Walk, cases: Cases, n_samples: int, seed: int, proposal: Proposal, n_roots: int = 1
) -> Kept:
    """The same walk as `_sample`, breadth first, with one call to a CPD for each level."""
    rows, firsts = np.divmod(np.arange(len(cases) * n_roots), n_roots)
    counts, logs = np.full(len(rows), n_samples // n_roots), np.zeros(len(rows))
    paths = np.zeros((len(rows), len(walk.nodes)), dtype=np.int16)
    chances = np.empty((len(rows), 0))
    for level in range(len(walk.nodes)):
        own, guided = walk.branches(cases, level, rows, paths)
        if len(proposal.tilts):
            states = slice(*walk.state_starts[level : level + 2])
            guided = guided + np.log(proposal.tilts[states])
            tilted = normalise(guided, log_sum(guided, 1)[:, None])
            chances = np.hstack([chances, tilted]) if proposal.is_trial else chances
            raised = np.log(np.maximum(tilted, proposal.floors[states]))
            guided = np.where(guided > -np.inf, raised, -np.inf)
        log_totals = log_sum(guided, 1)
        shares = normalise(guided, log_totals[:, None]).cumsum(axis=1)
        shares /= np.maximum(shares[:, -1:], 0.5)
        uniforms = _uniform.py_func(seed, level, firsts[:, None])
        ends = (counts[:, None] * shares + uniforms).astype(np.intp)
        taken = np.diff(ends, axis=1, prepend=0)
        prefixes, taken_states = branch = np.nonzero(taken)
        logs = logs[prefixes] + own[branch] - guided[branch] + log_totals[prefixes]
        rows, counts, paths = rows[prefixes], taken[branch], paths[prefixes]
        firsts, chances = firsts[prefixes] + ends[branch] - counts, chances[prefixes]
        paths[:, level] = taken_states
    return paths.take(walk.target_levels, axis=1), np.column_stack([rows, logs, counts]), chances


@inlined
def _uniform(seed: int, level: int, first: Any) -> Any:
    """Hash a place in the tree, or an array of them, to [0, 1), with the SplitMix64 constants."""
    bits = np.uint64(seed) + np.uint64((level << 40) + first + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    # 24 bits: few enough that adding a count never rounds up to the next whole number.
    return (np.int64(bits >> np.uint64(40)) + 0.5) / 2.0**24


@compiled
def _propose(
    program: Program, rows: Rows, prefix: Prefix, row: int, level: int, gains: Floats
) -> None:
    """Write each branch's chance of being drawn, and the log weight that a sample gains on it."""
    (levels, links, log_tables, _), (logits, codes, columns, log_soft) = program, rows
    path, _, _, shares = prefix
    size, largest, total = levels[level, SIZE], -np.inf, 0.0
    log_branches(program, logits, prefix, row, level)
    for state in range(size):
        path[level], ahead = state, 0.0
        for link in range(levels[level, CLOSES], levels[level, CLOSES_END]):
            child = links[link, 0]
            if codes[row, child] >= 0 or columns[child] >= 0:
                start, agreeing = table_row(levels, links, child, path), -np.inf
                for other in range(levels[child, SIZE]):
                    verdict = log_likelihood(codes, columns, log_soft, row, child, other)
                    agreeing = np.logaddexp(agreeing, log_tables[start + other] + verdict)
                ahead += agreeing
        gains[state] = -ahead
        shares[level, state] += ahead + log_likelihood(codes, columns, log_soft, row, level, state)
        largest = max(largest, shares[level, state])
    for state in range(size):
        shares[level, state] = np.exp(shares[level, state] - largest) if largest > -np.inf else 0.0
        total += shares[level, state]
    log_total = largest + np.log(total)
    for state in range(size if total > 0 else 0):
        shares[level, state] /= total
        gains[state] += log_total


@compiled
def _steer(proposal: Proposal, first: int, shares: Floats, gains: Floats, chances: Floats) -> None:
    """Change the ``shares`` and ``gains`` of the level whose slots start at ``first``."""
    (tilts, floors, _), tilted, raised = proposal, 0.0, 0.0
    for state in range(len(shares)):
        tilted += shares[state] * tilts[first + state]
    for state in range(len(shares)):
        slot, is_possible = first + state, shares[state] > 0
        chances[slot] = shares[state] * tilts[slot] / tilted if is_possible else 0.0
        raised += max(chances[slot], floors[slot]) * is_possible
    for state in range(len(shares)):
        if shares[state] > 0:
            share = max(chances[first + state], floors[first + state]) / raised
            gains[state] += np.log(shares[state] / share)
            shares[state] = share


@compiled
def _sample(
    program: Program,
    rows: Rows,
    proposal: Proposal,
    target_levels: Indices,
    part: tuple[int, int, int, int, int, int],
    sums: Sums,
    kept: Kept,
) -> int:
    """Keep the paths if there is room, or else add to the ``sums``. Give how many are kept."""
    (levels, _, _, weights), (logits, codes, soft_columns, _) = program, rows
    (moments, totals), (vectors, notes, path_chances) = sums, kept
    first_row, end_row, first_sample, n_samples, seed, n_paths = part
    path, active, n_active, shares = prefix = new_prefix(levels)
    n_levels, gains = len(levels), np.zeros(shares.shape[1])
    # Branches put aside: level, state, count and first sample, then the log weight.
    waiting, waiting_logs = np.empty((shares.size, 4), np.intp), np.empty(shares.size)
    chances = np.zeros(moments.shape[1])  # Past the last evidence they stay 0: nothing is tilted.
    root: Any = np.intp(0)  # A literal 0 would have the callees compiled twice.
    for row in range(first_row, end_row):
        settled = 0  # From this level on there is no evidence, and weights are final.
        for level in range(n_levels):
            if codes[row, level] >= 0 or soft_columns[level] >= 0:
                settled = level + 1
        level, first, count, depth = root, first_sample, n_samples, root
        own, log_weight, weight, n_waiting = moments[row], 0.0, 0.0, 0
        while True:
            if level == settled:
                weight = _settle(levels, path[:level], count, log_weight, own, totals[row])
            going = -1  # The branch that is followed at once.
            if level < n_levels:
                size, slot = levels[level, SIZE], levels[level, FIRST_SLOT]
                is_plain = codes[row, level] < 0 and soft_columns[level] < 0
                is_plain &= level >= settled or levels[level, CLOSES] == levels[level, CLOSES_END]
                if is_plain and size == 2 and levels[level, TABLE] < 0:
                    column, gains[0], gains[1] = levels[level, FIRST_LOGIT], 0.0, 0.0
                    odds = np.exp(min(logit(weights, logits, row, column, active, depth), 700.0))
                    shares[level, 0] = 1.0 / (1.0 + odds)
                    shares[level, 1] = odds * shares[level, 0]
                else:
                    _propose(program, rows, prefix, row, level, gains)
                if level < settled and len(proposal.tilts):
                    _steer(proposal, slot, shares[level, :size], gains, chances)
                reach, start, going_count = _uniform(seed, level, first), 0, 0
                for state in range(size):
                    share = shares[level, state]
                    if level >= settled and not len(vectors):
                        place, mass = np.uintp(slot + state), count * weight * share
                        own[place, 0] += mass
                        own[place, 1] += mass * weight
                        own[place, 2] += mass * weight * share
                    reach += count * share
                    end = min(int(reach), count)
                    if end > start and going < 0:
                        going, going_count = state, end
                    elif end > start:
                        waiting[n_waiting, 0], waiting[n_waiting, 1] = level, state
                        waiting[n_waiting, 2], waiting[n_waiting, 3] = end - start, first + start
                        gain = gains[state] if level < settled else 0.0
                        waiting_logs[n_waiting], n_waiting = log_weight + gain, n_waiting + 1
                    start = end
                count = going_count
                if level < settled:
                    log_weight += gains[going]
            elif n_paths < len(vectors):
                for at in range(len(target_levels)):
                    vectors[n_paths, at] = path[target_levels[at]]
                for at in range(path_chances.shape[1]):
                    path_chances[n_paths, at] = chances[at]
                notes[n_paths, 0], notes[n_paths, 1], notes[n_paths, 2] = row, log_weight, count
                n_paths += 1
            if going < 0:
                if (n_waiting := n_waiting - 1) < 0:
                    break
                level, going = waiting[n_waiting, 0], waiting[n_waiting, 1]
                count, first = waiting[n_waiting, 2], waiting[n_waiting, 3]
                log_weight, depth = waiting_logs[n_waiting], n_active[level]
                weight = np.exp(log_weight - totals[row, 0])
            path[level], active[depth] = going, levels[level, FIRST_STATE] + going
            level, depth = level + 1, depth + (going > 0)
            n_active[level] = depth
    return n_paths


@compiled
def _settle(
    levels: Indices, path: Codes, count: int, log_weight: float, moments: Floats, totals: Floats
) -> float:
    """Count a prefix whose weight is final, and give that weight on the row's running scale."""
    if log_weight > totals[0]:
        shrink = np.exp(totals[0] - log_weight)
        totals[0], totals[1], totals[2] = (
            log_weight,
            totals[1] * shrink,
            totals[2] * shrink * shrink,
        )
        for slot in range(len(moments)):
            for power in range(3):
                moments[slot, power] *= shrink * shrink if power else shrink
    weight = np.exp(log_weight - totals[0])
    totals[1] += count * weight
    totals[2] += count * weight * weight
    for level in range(len(path)):
        slot = levels[level, FIRST_SLOT] + path[level]
        for power in range(3):
            moments[slot, power] += count * weight * (weight if power else 1.0)
    return weight

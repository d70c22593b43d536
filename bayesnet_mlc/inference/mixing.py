"""One answer from several: those of a mixture's members, or several lists of candidate vectors."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.engine import Draws, Estimate, Ranking, merged_methods, overwrite
from bayesnet_mlc.inference.tree.particles import vector_hashes
from bayesnet_mlc.network.variable import Variable

if TYPE_CHECKING:
    from bayesnet_mlc.inference.answers import Answers

# Stands for infinity in ratios, where inf / inf would give NaN.
_UNBOUNDED = 1e12
# Multiples of k to which the members' lists are lengthened for a proof. Scoring them costs a query
# for each vector and member, so past these it is cheaper to list the joint.
_LONGER_LISTS = (4, 16)
# Each candidate is scored on a copy of its row. This many keep those copies small.
_CANDIDATES_PER_CALL = 2**13

Scorer = Callable[[Indices, Codes], Estimate]
"""Gives P(vector, evidence) for some rows, each with one vector."""


def mixed_estimate(answers: "Answers", parts: list[Estimate]) -> Estimate:
    """Average the members' answers by P(member, evidence), and say how far that may be off."""
    logs = answers.weighted([part.log_evidence for part in parts])
    log_evidence = log_sum(logs, 0)
    shares = normalise(logs, log_evidence)[..., None]
    values = np.zeros(parts[0].values.shape)
    for share, part in zip(shares, parts, strict=True):
        values += share * part.values
    if answers.settings.method == "greedy":  # Rounding must not break a tied vote.
        values = values.round(12)
    mixed = Estimate(log_evidence, values.clip(max=1.0), all_exact(parts), merged_methods(parts))
    if not values.size or all(part.errors is None for part in parts):
        return mixed
    if answers.settings.beam_width:
        # A pool's members may each be wrong in their own direction.
        reach = 1.0 if answers.pooled else np.maximum(values, 1 - values)
        return mixed._replace(errors=reach * _dropped_share(parts, shares))
    errors, sample_size = _standard_errors(parts, shares, values)
    return mixed._replace(errors=errors, sample_size=sample_size)


def mixed_draws(answers: "Answers", parts: list[Draws]) -> Draws:
    """Draw a member for each draw, and take that member's vector."""
    logs = answers.weighted([part.log_evidence for part in parts])
    log_evidence = log_sum(logs, 0)
    codes, totals = np.zeros_like(parts[0].codes), normalise(logs, log_evidence).cumsum(axis=0)
    uniforms = np.random.default_rng(answers.settings.seed).spawn(1)[0].random(codes.shape[1])
    picks = (totals[:-1, :, None] <= uniforms * totals[-1, :, None]).sum(axis=0)
    for number, part in enumerate(parts):
        codes[picks == number] = part.codes[picks == number]
    return Draws(log_evidence, codes, all_exact(parts), merged_methods(parts))


def mixed_top_k(answers: "Answers", k: int) -> Ranking:
    """Rank a mixture's vectors by way of its members' own best.

    A vector on no member's list is at most the weighted sum of the lists' ceilings.
    """
    ranking, all_proved = _merged_lists(answers, k, k)
    for multiple in _LONGER_LISTS:
        if len(rows := np.flatnonzero(all_proved & ~ranking.proved)):
            longer, all_proved[rows] = _merged_lists(answers.take(rows), k, k * multiple)
            improve(ranking, rows, longer)
    if answers.settings.method == "auto" and len(rows := np.flatnonzero(~ranking.proved)):
        # An answer without a proof must be no worse than what the cheaper methods give.
        rest = answers.take(rows)
        votes = rest.using(method="greedy").estimate("marginals")
        beams = mixed_top_k(rest.using(method="beam"), k)
        codes = np.hstack([majority(votes.values, rest.variables)[:, None], beams.codes])
        best = rescored(rest.log_joint, codes, np.zeros(codes.shape[:2]), k)
        improve(ranking, rows, best._replace(methods=votes.methods | beams.methods))
    return ranking


def improve(ranking: Ranking, rows: Indices, other: Ranking) -> None:
    """Merge a second attempt at some rows into the first."""
    codes = np.hstack([ranking.codes[rows], other.codes])
    best = _best_distinct(codes, np.hstack([ranking.log_joint[rows], other.log_joint]))
    ceiling = np.minimum(ranking.log_ceiling[rows], other.log_ceiling)
    methods = ranking.methods[rows] | other.methods
    overwrite(ranking, rows, Ranking.of(*best, ranking.codes.shape[1], ceiling, methods))


def rescored(score: Scorer, codes: Codes, logs: Floats, k: int, ceiling: Any = np.inf) -> Ranking:
    """Keep the ``k`` best candidates by their true probability. One at -inf is no candidate."""
    codes, logs = _best_distinct(codes, logs)
    rows, ranks = np.nonzero(logs > -np.inf)
    for start in range(0, len(rows), _CANDIDATES_PER_CALL):
        at = rows[start : start + _CANDIDATES_PER_CALL], ranks[start : start + _CANDIDATES_PER_CALL]
        logs[at] = score(at[0], codes[at]).log_evidence
    return Ranking.of(*_best_distinct(codes, logs), k, ceiling)


def majority(votes: Floats, variables: Sequence[Variable]) -> Codes:
    """Give each target's likeliest state. A binary label is positive only above one half."""
    codes, start = np.empty((len(votes), len(variables)), dtype=np.int16), 0
    for column, variable in enumerate(variables):
        own = votes[:, start : start + variable.size]
        start += variable.size
        is_reversed = variable.size == 2 and variable.positive == 0
        codes[:, column] = own[:, 1] >= own[:, 0] if is_reversed else own.argmax(axis=1)
    return codes


def all_exact(parts: Sequence[Estimate | Draws]) -> Flags:
    """Flag the rows in which every part is exact."""
    return np.logical_and.reduce([part.exact for part in parts])


def _merged_lists(answers: "Answers", k: int, length: int) -> tuple[Ranking, Flags]:
    """Rank the members' lists together, and say in which rows every list was proved."""
    lists = answers.of_members("top_k", length)
    ceiling = np.logaddexp.reduce(answers.log_weights() + [each.log_ceiling for each in lists])
    if answers.pooled:  # Weights that rest on a sampled P(evidence) prove nothing.
        ceiling[~answers.log_evidence().exact] = np.inf
    codes, logs = np.hstack([each.codes for each in lists]), [each.log_joint for each in lists]
    # Members that agree reach the ceiling exactly, up to rounding.
    ranking = rescored(answers.log_joint, codes, np.hstack(logs), k, ceiling - 1e-12)
    all_proved = np.logical_and.reduce([each.proved for each in lists])
    return ranking._replace(methods=merged_methods(lists)), all_proved


def _best_distinct(codes: Codes, logs: Floats) -> tuple[Codes, Floats]:
    """Sort each row's candidates, with repeats at -inf. Of equals, the earlier one wins."""
    rows, by_vector = np.arange(len(codes))[:, None], np.lexsort((-logs, vector_hashes(codes)))
    neighbours, later, logs = codes[rows, by_vector], by_vector[:, 1:], logs.copy()
    repeated = (neighbours[:, 1:] == neighbours[:, :-1]).all(axis=-1)
    logs[rows, later] = np.where(repeated, -np.inf, logs[rows, later])
    best = np.argsort(-logs, axis=1, kind="stable")
    return codes[rows, best], logs[rows, best]


def _dropped_share(parts: list[Estimate], shares: Floats) -> Floats:
    """Bound the share of all mass that the members' beams dropped."""
    missed = np.zeros(parts[0].values.shape)
    for share, part in zip(shares, parts, strict=True):
        assert part.errors is not None
        lost = part.errors / np.maximum(part.values, 1 - part.values)
        missed += share * lost / np.maximum(1 - lost, 1 / _UNBOUNDED)
        missed[np.isinf(part.log_evidence) & ~part.exact] = _UNBOUNDED
    return missed / (1 + missed)


def _standard_errors(parts: list[Estimate], shares: Floats, values: Floats) -> tuple[Floats, ...]:
    """Give the errors and the effective sample size. The members' weights are estimates too."""
    variance, squares = np.zeros(values.shape), np.zeros((len(values), 1))
    bounds = np.zeros(values.shape)  # A pruned member's error is no accident, so it adds in full.
    for share, part in zip(shares, parts, strict=True):
        if part.errors is not None and part.sample_size is not None:
            inverse = np.where(part.exact, 0.0, 1 / np.maximum(part.sample_size, 1.0))[:, None]
            is_pruned = np.isinf(part.sample_size)[:, None]
            bounds += share * part.errors * is_pruned
            own = part.errors**2 * ~is_pruned + (part.values - values) ** 2 * inverse
            variance += share**2 * own
            squares += share**2 * inverse
    with np.errstate(divide="ignore"):
        return np.sqrt(variance) + bounds, 1 / squares[:, 0]

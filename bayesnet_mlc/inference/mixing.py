"""A mixture's answers from those of its members, which weigh P(member, evidence) in each row."""

from typing import TYPE_CHECKING

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.engine import Draws, Estimate, Ranking, any_unreliable, merged_methods
from bayesnet_mlc.inference.ranking import improve, majority, rescored

if TYPE_CHECKING:
    from bayesnet_mlc.inference.answers import Answers

# Stands for infinity in ratios, where inf / inf would give NaN.
_UNBOUNDED = 1e12
# Multiples of k to which the members' lists are lengthened for a proof. Scoring them costs a query
# for each vector and member, so past these it is cheaper to list the joint.
_LONGER_LISTS = (4, 16)


def mixed_estimate(
    answers: "Answers", parts: list[Estimate], log_weights: Floats | None = None
) -> Estimate:
    """Average the members' probabilities, and say how far that may be off.

    Parts that hold P(vector, evidence) in place of P(evidence) need their ``log_weights``.
    """
    totals = [part.log_evidence for part in parts]
    logs = answers.weighted(totals) if log_weights is None else log_weights + totals
    log_evidence = log_sum(logs, 0)
    shares = normalise(logs, log_evidence)[..., None]
    values = np.zeros(parts[0].values.shape)
    for share, part in zip(shares, parts, strict=True):
        values += share * part.values
    if answers.settings.method == "greedy":  # Rounding must not break a tied vote.
        values = values.round(12)
    np.minimum(values, 1.0, out=values)
    exact = np.logical_and.reduce([part.exact for part in parts])
    mixed = Estimate(
        log_evidence, values, exact, methods=merged_methods(parts), unreliable=any_unreliable(parts)
    )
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
    exact = np.logical_and.reduce([part.exact for part in parts])
    return Draws(log_evidence, codes, exact, unreliable=any_unreliable(parts))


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
        best, logs = _rescored(rest, codes, np.zeros(codes.shape[:2]), k)
        unproved = np.full(len(rows), np.inf)
        improve(ranking, rows, Ranking(best, logs, unproved, merged_methods([votes, beams])))
    return ranking


def _merged_lists(answers: "Answers", k: int, length: int) -> tuple[Ranking, Flags]:
    """Rank the members' lists together, and say in which rows every list was proved."""
    lists = [planner.answer("top_k", cases, length) for planner, cases, _ in answers.members]
    codes, scores = np.hstack([each.codes for each in lists]), [each.log_joint for each in lists]
    best, logs = _rescored(answers, codes, np.hstack(scores), k)
    ceiling = np.logaddexp.reduce(answers.log_weights() + [each.log_ceiling for each in lists])
    if answers.pooled:  # Weights that rest on a sampled P(evidence) prove nothing.
        ceiling[~answers.log_evidence().exact] = np.inf
    # Members that agree reach the ceiling exactly, up to rounding.
    ceiling = np.maximum(ceiling - 1e-12, logs[:, -1])
    ranking = Ranking(best, logs, ceiling, merged_methods(lists), any_unreliable(lists))
    return ranking, np.logical_and.reduce([each.proved for each in lists])


def _rescored(answers: "Answers", codes: Codes, scores: Floats, k: int) -> tuple[Codes, Floats]:
    return rescored(lambda rows, each: answers.take(rows).log_joint(each), codes, scores, k)


def _dropped_share(parts: list[Estimate], shares: Floats) -> Floats:
    """Bound the share of all mass that the members' beams dropped."""
    missed = np.zeros(parts[0].values.shape)
    for share, part in zip(shares, parts, strict=True):
        assert part.errors is not None
        lost = part.errors / np.maximum(part.values, 1 - part.values)
        missed += share * lost / np.maximum(1 - lost, 1 / _UNBOUNDED)
        missed[np.isinf(part.log_evidence) & ~part.exact] = _UNBOUNDED
    return missed / (1 + missed)


def _standard_errors(
    parts: list[Estimate], shares: Floats, values: Floats
) -> tuple[Floats, Floats]:
    """Give the errors and the effective sample size. The members' weights are estimates too."""
    variance, squares = np.zeros(values.shape), np.zeros((len(values), 1))
    bounds = np.zeros(values.shape)  # A pruned member's error is no accident, so it adds in full.
    for share, part in zip(shares, parts, strict=True):
        if part.errors is not None and part.sample_size is not None:
            inverse = np.where(part.exact, 0.0, 1 / np.maximum(part.sample_size, 1.0))[:, None]
            is_pruned = np.isinf(part.sample_size)[:, None]
            bounds += share * part.errors * is_pruned
            variance += share**2 * (
                part.errors**2 * ~is_pruned + (part.values - values) ** 2 * inverse
            )
            squares += share**2 * inverse
    with np.errstate(divide="ignore"):
        return np.sqrt(variance) + bounds, 1 / squares[:, 0]

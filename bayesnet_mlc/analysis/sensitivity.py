"""How much an answer depends on each cell of a network's tables.

With the rest of its row scaled in proportion, P(state, evidence) is linear in any one cell. So the
derivatives from one backward pass give the answer exactly for every value of that cell.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, Model
from bayesnet_mlc.decisions.decision import LossLike, as_loss
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.engine import Cases
from bayesnet_mlc.inference.exact.elimination import Elimination
from bayesnet_mlc.inference.exact.schedule import Schedule, TooWide
from bayesnet_mlc.inference.refusals import too_large
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import Pool, pooled_members
from bayesnet_mlc.network.variable import Variable

_ROUNDING = 1e-12
"""A slope this small beside the derivatives that it is the difference of is really zero."""


def sensitivity(
    network: Model,
    target: str | None = None,
    evidence: Any = None,
    state: Any = None,
    *,
    loss: LossLike = "subset",
) -> pd.DataFrame:
    """Give the exact derivative of P(target = state | evidence) by every table cell.

    When a cell moves, the rest of its row is scaled in proportion, or shares equally if it was all
    zero (Coupé and van der Gaag, 2002). All cells together cost about as much as a few queries.
    Gaussian nodes count as evidence, but have no cells, so their parameters are not listed.

    Parameters
    ----------
    network : Network, Mixture or fitted estimator
    target : str, optional
        Needed unless there is exactly one target.
    evidence : dict, Series, or a table of one row, optional
    state : optional
        By default the positive state of a binary target, or else the most probable one.
    loss : str, loss object or callable
        Defines the decision on the target.

    Returns
    -------
    DataFrame
        A row for each cell, in the tables' order. ``variable``, ``parents`` (a tuple of their
        states) and ``state`` name it, as does ``member`` in a mixture. Then come its ``value``, the
        ``derivative``, and the answer if the cell's odds were ``halved`` or ``doubled``.
        ``turning_point`` is the nearest value at which the decision changes, to ``turns_to``, or
        NaN if there is none. ``attrs`` has ``target``, ``state``, ``probability``, ``decision``,
        and in ``parents`` the names of each variable's parents, as a dict for each member.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("rain", ["no", "yes"], [], [0.9, 0.1]),
    ...     bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.75, 0.25], [0.0, 1.0]]),
    ... ])
    >>> cells = sensitivity(network, "rain", {"wet": "yes"})
    >>> cells.loc[1, ["variable", "state", "turns_to"]].tolist()
    ['rain', 'yes', 'yes']
    >>> cells.loc[1, ["derivative", "turning_point"]].astype(float).round(2).tolist()
    [2.37, 0.2]
    """
    inquiry = Inquiry.of(network, evidence)
    variable = inquiry.target(target)
    members = inquiry.network.weighted_members()
    if not any(len(member.flat_tables.values) for member, _ in members):
        raise BayesNetError(
            "sensitivity is about table cells, and this model has weights instead. Use explain, "
            "or bootstrap for how far its answers could move."
        )
    joint, slopes = _joint_and_slopes(inquiry, variable)
    code = _chosen_code(variable, state, joint)
    cells = [member.memo("cells", lambda m=member: _cell_labels(m)) for member, _ in members]  # type: ignore[misc]
    frame = pd.concat(cells, keys=range(len(cells))) if len(cells) > 1 else cells[0]
    values, total_slopes = frame["value"].to_numpy(), slopes.sum(axis=0)

    def answer_at(odds_factor: float) -> Floats:
        move = values * odds_factor / (1 + values * (odds_factor - 1)) - values
        return (joint[code] + slopes[code] * move) / (1 + total_slopes * move)

    actions, costs = _costs(loss, variable)
    best, points, turns_to = _turning_points(joint @ costs, costs.T @ slopes, values)
    frame = frame.assign(
        derivative=slopes[code] - joint[code] * total_slopes,
        halved=answer_at(0.5),
        doubled=answer_at(2.0),
        turning_point=points,
        turns_to=np.array([*actions.tolist(), None], dtype=object)[turns_to],
    )
    if len(cells) > 1:
        frame = frame.rename_axis(["member", None]).reset_index(0).reset_index(drop=True)
    frame.attrs = {
        "target": variable.name,
        "state": variable.states[code],
        "probability": float(joint[code]),
        "decision": actions.tolist()[best],
        "parents": [{cpd.name: cpd.parents for cpd in member.cpds} for member, _ in members],
    }
    return frame


def _joint_and_slopes(inquiry: Inquiry, variable: Variable) -> tuple[Floats, Floats]:
    """Give P(state, evidence), and its slope in each cell as states × cells, over P(evidence)."""
    if isinstance(inquiry.network, Pool):
        return _pooled_joint_and_slopes(inquiry, inquiry.network, variable)
    # Each state of the target is one case, which a likelihood picks out.
    posterior = inquiry.ask([variable.name], likelihoods={variable.name: np.eye(variable.size)})
    parts = []
    for (member, _), (_, cases, log_weight) in zip(
        inquiry.network.weighted_members(), posterior.answers.members, strict=True
    ):
        totals, derivatives, log_unit = _elimination(cases).derivatives(cases)
        slopes = _in_proportion(cases.network, derivatives)[:, _own_cells(member, cases.network)]
        parts.append((totals, slopes, log_unit + log_weight))
    largest = max((log for totals, _, log in parts if totals.any()), default=-np.inf)
    if largest == -np.inf:
        inquiry.ask([variable.name]).marginals()  # Raises the error that names the evidence.
    joint = np.sum([totals * np.exp(log - largest) for totals, _, log in parts], axis=0)
    slopes = np.hstack([slopes * np.exp(log - largest) for _, slopes, log in parts])
    return joint / joint.sum(), slopes / joint.sum()


def _pooled_joint_and_slopes(
    inquiry: Inquiry, pool: Pool, variable: Variable
) -> tuple[Floats, Floats]:
    """Write the pool's posterior as a ratio whose denominator is that of the cell's own member."""
    posterior = inquiry.ask([variable.name]).marginals().to_numpy()[0]
    parts = []
    for member, weight in pooled_members(pool):
        joint, slopes = _joint_and_slopes(inquiry.of_member(member), variable)
        parts.append(weight * slopes + np.outer(posterior - weight * joint, slopes.sum(axis=0)))
    return posterior, np.hstack(parts)


def _own_cells(network: Network, bound: Network) -> Array | slice:
    """Find a network's cells among those of the one that is run, with the constraints' tables."""
    if bound is network:
        return slice(None)
    starts = bound.flat_tables.starts
    nodes = [bound.positions[name] for name in network.positions if name in bound.positions]
    return np.concatenate([np.arange(starts[node], starts[node + 1]) for node in nodes])


def _elimination(cases: Cases) -> Elimination:
    def plan() -> Elimination:
        return Elimination(Schedule(cases.network, "derivatives", (), (), cases.pattern))

    try:
        elimination = cases.network.memo(("derivatives", cases.pattern), plan)
    except TooWide as error:
        raise too_large("sensitivity", error.cells, 8 * error.cells, MEMORY_LIMIT) from None
    cost = replace(own := elimination.schedule.plan, memory=own.memory * len(cases))
    if cost.memory > MEMORY_LIMIT:
        raise too_large("sensitivity", cost.largest_factor, cost.memory, MEMORY_LIMIT)
    return elimination


def _in_proportion(network: Network, derivatives: Floats) -> Floats:
    """Turn partial derivatives into slopes along which each table's rows still sum to 1."""
    slopes = np.zeros_like(derivatives)
    for cells in network.memo("table rows", lambda: _table_rows(network)):
        values, own = network.flat_tables.values[cells], derivatives[:, cells]
        rest = _sum_of_others(values)
        by_share = _sum_of_others(values * own) / np.where(rest > 0, rest, 1)
        others = np.where(rest > 0, by_share, _sum_of_others(own) / (cells.shape[1] - 1))
        slopes[:, cells] = np.where(abs(own - others) > _ROUNDING * own, own - others, 0)
    return slopes


def _table_rows(network: Network) -> list[Array]:
    """Give the cells of all tables as rows × states, in an array for each number of states."""
    lengths = [form.table.size if isinstance(form, TableForm) else 0 for form in network.forms]
    sizes = np.repeat(network.sizes, lengths)
    return [np.flatnonzero(sizes == size).reshape(-1, size) for size in np.unique(sizes[sizes > 1])]


def _sum_of_others(values: Floats) -> Floats:
    """Sum along the last axis without each cell in turn. Subtracting it would lose precision."""
    sums = np.zeros_like(values)
    sums[..., 1:] += values[..., :-1].cumsum(axis=-1)
    sums[..., :-1] += values[..., :0:-1].cumsum(axis=-1)[..., ::-1]
    return sums


def _cell_labels(network: Network) -> pd.DataFrame:
    cells = [
        (cpd.name, parents, state)
        for cpd, form in zip(network.cpds, network.forms, strict=True)
        if isinstance(form, TableForm)
        for parents in product(*(parent.states for parent in cpd.parent_variables))
        for state in cpd.variable.states
    ]
    frame = pd.DataFrame(cells, columns=["variable", "parents", "state"], dtype=object)
    return frame.assign(value=network.flat_tables.values)


def _chosen_code(variable: Variable, state: Any, posterior: Floats) -> int:
    if state is None:
        return variable.positive if variable.size == 2 else int(posterior.argmax())
    if (code := variable.code(state)) < 0:
        raise BayesNetError(
            f"Unknown state {state!r} of {variable.name!r}, which has {listing(variable.states)}."
        )
    return code


def _costs(loss: LossLike, variable: Variable) -> tuple[Array, Floats]:
    """Give the possible decisions, and the loss of each as true states × decisions."""
    if loss == "subset":
        return variable.values, 1 - np.eye(variable.size)
    chosen = as_loss(loss)
    actions = variable.values if chosen.actions is None else np.array(chosen.actions, dtype=object)
    truth, decided = np.repeat(variable.values, len(actions)), np.tile(actions, variable.size)
    losses = chosen.score_rows(truth, decided, classes=list(variable.states))
    return actions, losses.reshape(variable.size, len(actions))


class _Turns(NamedTuple):
    decision: int
    points: Floats
    turns_to: Array
    """-1 where no value of the cell changes the decision."""


def _turning_points(risks: Floats, slopes: Floats, values: Floats) -> _Turns:
    """Find where each cell makes another decision's risk, a line too, meet the least one."""
    best = int(risks.argmin())
    with np.errstate(divide="ignore", invalid="ignore"):
        points = values + (risks - risks[best])[:, None] / (slopes[best] - slopes)
    # At 0 or 1 the lines can only touch, as they do where the evidence becomes impossible.
    distances = np.where(
        (points > _ROUNDING) & (points < 1 - _ROUNDING), abs(points - values), np.inf
    )
    nearest, turns = distances.argmin(axis=0), np.isfinite(distances).any(axis=0)
    points = np.where(turns, points[nearest, np.arange(len(values))], np.nan)
    return _Turns(best, points, np.where(turns, nearest, -1))

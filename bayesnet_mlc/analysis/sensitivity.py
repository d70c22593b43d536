"""How much an answer depends on each cell of a network's tables.

With the rest of its row scaled in proportion, P(state, evidence) is linear in any one cell. So the
derivatives from one backward pass give the answer exactly for every value of that cell.
"""

from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, Model
from bayesnet_mlc.decisions.decision import LossLike, as_loss
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.engine import Cases
from bayesnet_mlc.inference.exact.elimination import Elimination, Run
from bayesnet_mlc.inference.exact.schedule import Schedule, TooWide
from bayesnet_mlc.inference.refusals import too_large
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.forms import TableForm, log_of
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
    cells = [member.memo("cells", partial(_cell_labels, member)) for member, _ in members]
    labels = cells[0]
    if len(cells) > 1:
        labels = pd.concat(cells, keys=range(len(cells)), names=["member", None])
        labels = labels.reset_index(0).reset_index(drop=True)
    values, total_slopes = labels["value"].to_numpy(), slopes.sum(axis=0)

    def answer_at(odds_factor: float) -> Floats:
        move = values * odds_factor / (1 + values * (odds_factor - 1)) - values
        return (joint[code] + slopes[code] * move) / (1 + total_slopes * move)

    actions, costs = _costs(loss, variable)
    best, points, turns_to = _turning_points(joint @ costs, costs.T @ slopes, values)
    found = {
        "derivative": slopes[code] - joint[code] * total_slopes,
        "halved": answer_at(0.5),
        "doubled": answer_at(2.0),
        "turning_point": points,
        "turns_to": np.array([*actions.tolist(), None], dtype=object)[turns_to],
    }
    frame = pd.DataFrame(dict(labels.items()) | found)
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
        # The posterior is written as a ratio whose denominator is that of the cell's own member.
        pooled, blocks = inquiry.ask([variable.name]).marginals().to_numpy()[0], []
        for member, weight in pooled_members(inquiry.network):
            joint, slopes = _joint_and_slopes(inquiry.of_member(member), variable)
            blocks.append(weight * slopes + np.outer(pooled - weight * joint, slopes.sum(axis=0)))
        return pooled, np.hstack(blocks)
    # Each state of the target is one case, which a likelihood picks out.
    posterior = inquiry.ask([variable.name], likelihoods={variable.name: np.eye(variable.size)})
    members, parts = inquiry.network.weighted_members(), []
    for (member, _), (_, cases, log_weight) in zip(members, posterior.answers.members, strict=True):
        totals, derivatives, log_unit = _derivatives(cases)
        slopes = _in_proportion(cases.network, derivatives)[:, _own_cells(member, cases.network)]
        parts.append((totals, slopes, log_unit + log_weight))
    largest = max((log for totals, _, log in parts if totals.any()), default=-np.inf)
    if largest == -np.inf:
        inquiry.ask([variable.name]).marginals()  # Raises the error that names the evidence.
    joint = np.sum([totals * np.exp(log - largest) for totals, _, log in parts], axis=0)
    slopes = np.hstack([slopes * np.exp(log - largest) for _, slopes, log in parts])
    return joint / joint.sum(), slopes / joint.sum()


def _own_cells(network: Network, bound: Network) -> Array | slice:
    """Find a network's cells among those of the one that is run, with the constraints' tables."""
    if bound is network:
        return slice(None)
    starts = bound.flat_tables.starts
    nodes = [bound.positions[name] for name in network.positions if name in bound.positions]
    return np.concatenate([np.arange(starts[node], starts[node + 1]) for node in nodes])


def _derivatives(cases: Cases) -> tuple[Floats, Floats, float]:
    """Give each row's P(evidence), and its derivative by each cell of `Network.flat_tables`.

    The second has the shape rows × cells. Both are divided by one number, whose log is last.
    """
    elimination = cases.network.memo(("derivatives", cases.pattern), partial(_planned, cases))
    if (memory := (plan := elimination.schedule.plan).memory * len(cases)) > MEMORY_LIMIT:
        raise too_large("sensitivity", plan.largest_factor, memory, MEMORY_LIMIT)
    if not (run := Run(elimination, cases, in_logs=False)).is_safe.any():
        run = Run(elimination, cases, in_logs=True)
    logs = run.log_scale + (run.root[0] if run.in_logs else log_of(run.root[0]))
    log_unit = float(logs.max()) if logs.max() > -np.inf else 0.0
    shift, rows = run.log_scale - log_unit, np.arange(len(cases))
    found = np.zeros((len(cases), len(cases.network.flat_tables.values)))
    for at, derivative in run.derivatives():
        own = np.exp(derivative + shift) if run.in_logs else derivative * np.exp(shift)
        cells = elimination.leaves[at].cells(cases)
        found[rows, cells] = own.reshape(len(cells), -1)
    return np.exp(np.broadcast_to(logs, len(cases)) - log_unit), found, log_unit


def _planned(cases: Cases) -> Elimination:
    try:
        return Elimination(Schedule(cases.network, "derivatives", (), (), cases.pattern))
    except TooWide as error:
        raise too_large("sensitivity", error.cells, 8 * error.cells, MEMORY_LIMIT) from None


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


def _turning_points(risks: Floats, slopes: Floats, values: Floats) -> tuple[int, Floats, Array]:
    """Give the decision, where each cell makes another's risk meet it, and that other, or -1."""
    best = int(risks.argmin())
    with np.errstate(divide="ignore", invalid="ignore"):
        points = values + (risks - risks[best])[:, None] / (slopes[best] - slopes)
    # At 0 or 1 the lines can only touch, as they do where the evidence becomes impossible.
    is_inside = (points > _ROUNDING) & (points < 1 - _ROUNDING)
    distances = np.where(is_inside, abs(points - values), np.inf)
    nearest, turns = distances.argmin(axis=0), np.isfinite(distances).any(axis=0)
    points = np.where(turns, points[nearest, np.arange(len(values))], np.nan)
    return best, points, np.where(turns, nearest, -1)

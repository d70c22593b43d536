"""From arguments to a loss: its name, costs or a threshold, bounds and the option to abstain."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc.cli.arguments import COSTS, flag, given
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.errors import BayesNetError, check_share, listing
from bayesnet_mlc.network.variable import Variable


def loss_of(
    arguments: Namespace, usual: Any, targets: Sequence[Variable], rows: Any = None
) -> Loss:
    """Give the loss that is stated, else the usual one, with any bounds and option to abstain.

    ``rows`` has the columns that costs may name.
    """
    if arguments.per_label and arguments.abstain is None:
        raise BayesNetError("--per-label says how to abstain. Give its cost with --abstain.")
    stated = cost_loss(arguments, targets, rows) or arguments.loss
    loss = bm.as_loss(stated or ("hamming" if arguments.per_label else usual))
    if arguments.abstain is not None and not (stated or loss.by_row):
        loss = bm.as_loss("f1")  # To abstain, a row needs a risk of its own.
        tell("Abstaining where a row's expected f1 loss is above the cost.")
    if bounds := given(at_least=arguments.min_tags, at_most=arguments.max_tags):
        loss = replace(loss if isinstance(loss, bm.LabelCount) else bm.LabelCount(loss), **bounds)
    if arguments.abstain is None:
        return loss
    return bm.Abstain(arguments.abstain, loss=loss, per_label=arguments.per_label)


def states_a_loss(arguments: Namespace) -> bool:
    """Say whether a loss is named, or costs or a threshold are given."""
    return any(getattr(arguments, name) for name in ("loss", *COSTS))


def refuse_decision_options(arguments: Namespace, remedy: str) -> None:
    """Refuse the options that mean nothing unless a decision is asked for."""
    for name in ("risk", "abstain", "min_tags", "max_tags", *COSTS):
        if (value := getattr(arguments, name)) not in (None, []) and value is not False:
            raise BayesNetError(f"{flag(name)} belongs to a decision. {remedy}")


def cost_loss(arguments: Namespace, targets: Sequence[Variable], rows: Any = None) -> Loss | None:
    """Give the loss of ``--cost``, ``--threshold`` or the costs of the two errors, if any."""
    stated = [name for name in ("loss", *COSTS) if getattr(arguments, name)]
    if len(stated) > 1 and stated != ["false_positive", "false_negative"]:
        raise BayesNetError(f"{flag(stated[0])} and {flag(stated[1])} each state a loss. Keep one.")
    if arguments.cost:
        return _cost_matrix(arguments.cost, targets, rows)
    names = [target.name for target in targets]
    if arguments.threshold:
        cuts = dict.fromkeys(names, 0.5) | _by_label(arguments.threshold, names, None)
        for cut in cuts.values():
            check_share("--threshold", cut)
        rest = {name: 1 - cut for name, cut in cuts.items()}
        return bm.HammingLoss(false_positive=cuts, false_negative=rest)
    costs = {
        name: _by_label(getattr(arguments, name), names, rows) for name in stated if name != "loss"
    }
    return bm.HammingLoss(**costs) if costs else None


def _cost_matrix(cells: list[tuple[Any, ...]], targets: Sequence[Variable], rows: Any) -> Loss:
    """Fill in the cells that are stated. Any other mistake costs 1, and any other answer 0."""
    target = targets[0]
    if len(targets) > 1:
        raise BayesNetError("--cost is for one class column. For labels, use --false-negative.")
    costs = {true: {s: float(s != true) for s in target.states} for true in target.states}
    for true, answer, text in cells:
        if target.code(true) < 0:
            raise BayesNetError(
                f"--cost names {true!r}, and {target.name!r} has {listing(target.states)}."
            )
        action = target.states[code] if (code := target.code(answer)) >= 0 else answer
        costs[target.states[target.code(true)]][action] = _amount(text, rows)
    actions = {action: None for row in costs.values() for action in row}
    if unpriced := [(t, a) for t, row in costs.items() for a in actions if a not in row]:
        true, action = unpriced[0]
        raise BayesNetError(
            f"{action!r} is no class, so it is an action, which needs a cost for every class. Add "
            f"--cost {true},{action}=COST, or spell it as one of {listing(target.states)}."
        )
    return bm.CostMatrix(costs)


def _by_label(texts: list[str], names: Sequence[str], rows: Any) -> dict[str, Any]:
    """Read COST for all labels, and LABEL=COST for one."""
    pairs = sorted((text.rpartition("=") for text in texts), key=lambda pair: bool(pair[0]))
    return {
        name: _amount(text, rows)
        for label, _, text in pairs
        for name in ([label.strip()] if label else names)
    }


def _amount(text: str, rows: Any) -> Any:
    """Read a number, a column, or a product of those such as 0.1*amount."""
    amount: Any = 1.0
    for factor in [text] if rows is not None and text in rows else map(str.strip, text.split("*")):
        if not pd.isna(number := pd.to_numeric(factor, errors="coerce")):
            amount = amount * float(number)
        elif rows is not None and factor in rows:
            amount = amount * pd.to_numeric(rows[factor], errors="coerce")
        else:
            found = ". A column's costs are for predict, query --data and evaluate."
            if rows is not None:
                found = f" or column. The data has the columns {listing(rows)}."
            raise BayesNetError(f"{factor!r} is no number{found}")
    return amount

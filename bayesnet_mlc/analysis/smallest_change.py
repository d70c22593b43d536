"""The fewest changes to a case that would change the decision on it."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._options import whole_number
from bayesnet_mlc._typing import Array, Flags, Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, Model
from bayesnet_mlc.decisions.decision import LossLike, own_loss
from bayesnet_mlc.errors import BayesNetError, listing, option
from bayesnet_mlc.inference.density import Density
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.text import TOKEN, tokens_of
from bayesnet_mlc.network.variable import ContinuousVariable

_MOST_CELLS = 2**22
"""Variants × columns × members that one round may try. Past that, only the most promising go on."""
_STEPS = np.arange(1, 9) / 4
"""A plain number moves towards its training mean in quarters, and then as far beyond it."""
_LEVELS = np.array([0.001, 0.01, *np.arange(1, 20) / 20, 0.99, 0.999])
"""A Gaussian number moves to these quantiles, which reach the tails where a rare class may lie."""
_MOST_WORDS = 100
"""Each word that is left out means reading the whole text again, so only the weightiest are."""


def smallest_change(
    model: Model,
    row: Any,
    loss: LossLike | None = None,
    *,
    targets: Sequence[str] | None = None,
    fixed: Collection[str] = (),
    choices: Mapping[str, Sequence[Any]] | None = None,
    max_changes: int = 3,
) -> pd.DataFrame:
    """Find the fewest changes of evidence that lead to another decision.

    Among equally few, it prefers short moves between bins or numbers, and then the strongest turn.
    This says what the model would answer for another case, not what an action would cause.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture
    row : dict, Series, or a table of one row
    loss : str, loss object or callable, optional
        By default the model's own, or else "subset".
    targets : sequence of str, optional
        What is being decided. The network's own targets by default.
    fixed : collection of str
        Findings that may not change, such as age.
    choices : dict, optional
        The values to try for some findings. Otherwise a category or a binned number tries all its
        states, a Gaussian number tries 23 quantiles, and a chain's number tries eight steps to its
        training mean and as far beyond. Prose tries leaving out each of its 100 weightiest
        words. Other numbers stay as they are.
    max_changes : int

    Returns
    -------
    DataFrame
        For each finding that changes, its ``value`` and what it is ``changed_to``. It is empty if
        nothing was found. ``attrs`` has ``decision`` and ``new_decision``, by target, and
        ``exact``: whether it is proved that no fewer changes among those choices would do.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("rain", ["no", "yes"], [], [0.7, 0.3]),
    ...     bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.75, 0.25], [0.0, 1.0]]),
    ... ], targets=["rain"])
    >>> found = smallest_change(network, {"wet": "yes"})
    >>> found["changed_to"].to_dict(), found.attrs["new_decision"]
    ({'wet': 'no'}, {'rain': 'no'})
    """
    whole_number(1).check("max_changes", max_changes)
    inquiry = Inquiry.of(model, row)
    decided, loss = inquiry.targets(targets), loss or own_loss(model)
    fixed = [fixed] if isinstance(fixed, str) else fixed
    if unknown := [name for name in (*fixed, *(choices or ())) if name not in inquiry.case]:
        raise BayesNetError(
            f"{option('fixed')} and {option('choices')} take findings of the case, and "
            f"{listing(unknown)} is not among {listing(inquiry.case)}."
        )
    free = [name for name in inquiry.seen if name not in fixed and name not in decided]
    options = {name: _moves(inquiry, name, (choices or {}).get(name)) for name in free}
    moves = {name: values for name, (values, _) in options.items() if len(values)}
    singles = [(name, value) for name, values in moves.items() for value in values]
    owners = np.arange(len(moves)).repeat([len(values) for values in moves.values()])
    lengths = np.concatenate([np.empty(0), *(own for _, own in options.values())])
    now = (before := inquiry.ask(decided)).decide(loss)
    found: dict[str, list[Any]] = {}
    attrs = {"decision": now.prediction.iloc[0].to_dict(), "new_decision": None}
    n_members = len(inquiry.network.weighted_members())
    exact, kept = bool(now.exact.all()), np.empty((1, 0), dtype=np.intp)
    for n_changes in range(1, max_changes + 1):
        # A change is a sorted row of singles, each of another finding.
        shorter, added = np.nonzero((owners[kept][..., None] != owners).all(axis=1))
        if not len(added):
            break
        changes = pd.DataFrame(np.sort(np.c_[kept[shorter], added])).drop_duplicates().to_numpy()
        posterior = inquiry.ask(decided, inquiry.variants(moves, changes))
        then, possible = posterior.decide(loss), ~posterior.impossible.to_numpy()
        exact &= bool(then.exact[possible].all())
        turned = possible & _differs(then.prediction, now.prediction)
        doubt = _doubt(posterior.marginals(), before.marginals(), now.prediction)
        if turned.any():
            best = np.lexsort((-doubt, lengths[changes].sum(axis=1).round(9), ~turned))[0]
            for name, value in map(singles.__getitem__, changes[best]):
                found[name] = [inquiry.case[name], value]
            attrs["new_decision"] = then.prediction.iloc[best].to_dict()
            break
        room = max(1, _MOST_CELLS // (len(singles) * len(inquiry.case) * n_members))
        exact &= len(changes) <= room or n_changes == max_changes
        kept = changes[np.argsort(-doubt, kind="stable")[:room]]
    result = pd.DataFrame.from_dict(found, "index", object, ["value", "changed_to"])
    result = result.rename_axis("finding")
    result.attrs = attrs | {"exact": exact}
    return result


def _moves(inquiry: Inquiry, name: str, given: Sequence[Any] | None) -> tuple[list[Any], Floats]:
    """Give the other values that a finding may take, and how far each is, from 0 to 1."""
    value, variable = inquiry.case[name], inquiry.variables.get(name)
    if given is not None:
        values = [other for other in given if other != value]
        is_numeric = all(isinstance(each, int | float | np.number) for each in (value, *values))
        gaps = np.abs(np.subtract(values, value)) if is_numeric else np.ones(len(values))
        return values, gaps / gaps.max(initial=1e-300)
    if isinstance(variable, ContinuousVariable):
        prior = Density.by_setting(inquiry.network_for(name), name)
        level = prior.cdf(variable.transformed(variable.numbers(np.array([value])))).item()
        steps = np.nan_to_num(np.abs(_LEVELS - level), nan=1.0)  # A range has no one place.
        return variable.restored(prior.quantiles(_LEVELS)[0]).tolist(), steps
    if variable is not None:
        own = variable.code(value)
        codes = [c for c in range(variable.size - variable.missing_state) if c != own]
        steps = np.abs(np.subtract(codes, own)) / max(variable.size - 1, 1)
        # A range, a set or a blank has no one place to move from.
        is_ordered = variable.edges and 0 <= own < variable.size - variable.missing_state
        findings = inquiry.findings(variable)
        return [findings[c] for c in codes], steps if is_ordered else np.ones(len(codes))
    for node in inquiry.network.inputs:
        if node.text and name in node.text.columns:
            texts = _shorter_texts(inquiry, node, name)
            return texts, np.ones(len(texts))
        if name in node.numeric and (gap := node.means[node.numeric.index(name)] - float(value)):
            return (float(value) + _STEPS * gap).tolist(), _STEPS / _STEPS[-1]
    return [], np.empty(0)


def _shorter_texts(inquiry: Inquiry, node: Input, name: str) -> list[str]:
    """Give a text without each of its words in turn, or of those that have the largest weights."""
    text, features = str(inquiry.case[name]), node.text
    spans: dict[str, list[int]] = {}
    for word in TOKEN.finditer(text):
        spans.setdefault(word[0].casefold(), []).extend(word.span())
    words, member = list(spans), inquiry.network.weighted_members()[0][0]
    weights = [
        abs(form.weights[-len(features.names) :]).max(axis=1, initial=0.0)
        for form in member.forms
        if isinstance(form, AdditiveForm) and features and form.input is node and not node.kernel
    ]
    if len(words) > _MOST_WORDS and weights and features:
        row = [text * (column == name) for column in features.columns]
        parts = features.contributions(row, reduce(np.maximum, weights))
        words.sort(key=lambda word: -parts.get((name, "".join(tokens_of(word))), 0.0))
    cuts = ([0, *spans[word], len(text)] for word in words[:_MOST_WORDS])
    shorter = ("".join(map(text.__getitem__, map(slice, own[::2], own[1::2]))) for own in cuts)
    return [" ".join(each.split()) for each in shorter]


def _differs(predictions: pd.DataFrame, first: pd.DataFrame) -> Flags:
    """Compare decisions, in which an abstention is a value like any other."""
    cells: list[Array] = [p.to_numpy(dtype=object, na_value=None) for p in (predictions, first)]
    return (cells[0] != cells[1]).any(axis=1)


def _doubt(marginals: pd.DataFrame, before: pd.DataFrame, decision: pd.DataFrame) -> Floats:
    """Say how far each variant has moved from the decision, by its least supported target."""
    chosen = [pair for pair in decision.iloc[0].items() if pair in marginals.columns]
    if not chosen:  # An action or an abstention is no state, so any large shift is promising.
        return np.nan_to_num(np.abs(marginals.to_numpy() - before.to_numpy()).max(axis=1))
    return np.nan_to_num(1 - marginals[chosen].to_numpy().min(axis=1))

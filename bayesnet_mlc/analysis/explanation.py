"""Why a model gives one case its answer: the log odds, split into terms that add up."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.analysis.inquiry import Inquiry, Model
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.network.forms import AdditiveForm, TableForm
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.ranges import COARSE
from bayesnet_mlc.network.text import TOKEN
from bayesnet_mlc.network.variable import Variable

BASELINE, OTHER_LABELS = "(baseline)", "(other labels)"
MISSING_CELLS = "(missing cells)"
# A smaller probability has lost digits to underflow, so its logarithm is asked for instead.
_TINY = 1e-300
# A remainder this small is rounding, and is not worth a row.
_ROUNDING = 1e-10
# Each step reads the text again, so the words of a longer one are revealed several at a time.
_MOST_STEPS = 300

Term = tuple[str, Any, float]


class Odds(NamedTuple):
    """One state against another, for each of some cases."""

    log_odds: Floats
    probability: Floats
    error: Floats
    exact: bool


def explain(
    model: Model, row: Any, target: str | None = None, *, state: Any = None, against: Any = None
) -> pd.DataFrame:
    """Split the log odds of ``state`` against ``against`` into one term for each feature.

    The terms add up to the log odds of what ``predict_proba`` gives. For a label with a linear
    node, a term is a weight times the feature's distance from its training mean. Parent labels
    count as they stand in the most probable vector, and ``(other labels)`` is what their
    uncertainty adds, as ``(missing cells)`` is for gaps.
    Otherwise a term is the change when that feature is revealed, parents first,
    and prose is revealed word by word.
    For naive Bayes and its augmented forms, that is the feature's log likelihood ratio.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture
    row : dict, Series, or a table of one row
    target : str, optional
        Needed if there are several.
    state, against : optional
        By default the positive and negative states of a binary target, or else the most probable
        state and the runner-up.

    Returns
    -------
    DataFrame
        ``value`` and ``contribution`` for the baseline, then for each term by size. They add up
        to ``attrs["log_odds"]``. ``attrs`` also has ``target``, ``state``, ``against``, the
        state's ``probability``, ``exact``, the ``error`` of approximate log odds, and in
        ``bins`` the bin of each binned number.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("rain", ["no", "yes"], [], [0.8, 0.2]),
    ...     bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.875, 0.125], [0.0, 1.0]]),
    ... ])
    >>> np.exp(explain(network, {"wet": "yes"}, "rain")["contribution"]).round(2).tolist()
    [0.25, 8.0]
    """
    inquiry = Inquiry.of(model, row)
    variable = inquiry.target(target)
    inquiry.case.pop(variable.name, None)
    codes = _contrast(inquiry, variable, state, against)
    answer = _odds(inquiry, variable, codes)
    total, network = answer.log_odds.item(), inquiry.network
    if isinstance(network, Network) and _is_linear(network, variable.name):
        baseline, *terms = _weighted_terms(inquiry, network, variable, codes)
        remainder = total - sum(term[2] for term in (baseline, *terms))
        if network.cpd(variable.name).parents or abs(remainder) > _ROUNDING:
            terms.append((OTHER_LABELS, None, remainder))
    else:
        baseline, *terms = _revealed_terms(inquiry, variable, codes, answer)
    terms.sort(key=lambda term: -abs(term[2]))
    columns = ["term", "value", "contribution"]
    frame = pd.DataFrame([baseline, *terms], columns=columns, dtype=object)
    frame = frame.astype({"contribution": float}).set_index("term")
    state, against = (variable.states[code] for code in codes)
    frame.columns.name = f"{variable.name} = {state} against {against}"
    frame.attrs = {
        "target": variable.name,
        "state": state,
        "against": against,
        "log_odds": total,
        "probability": answer.probability.item(),
        "exact": answer.exact,
        "error": answer.error.item(),
        "bins": {
            name: v.states[code]
            for name in inquiry.seen
            if name in network.positions
            and (v := network.variable(name)).edges
            and (code := v.code(inquiry.case[name])) >= 0
        },
    }
    return frame


def _contrast(inquiry: Inquiry, variable: Variable, state: Any, against: Any) -> list[int]:
    if variable.size == 1:
        raise BayesNetError(
            f"{variable.name!r} has only the state {listing(variable.states)}, so there are no "
            "odds to explain. Fit the model on rows of at least two classes."
        )
    if variable.size == 2:
        defaults = [variable.positive, 1 - variable.positive]
    else:
        marginals = inquiry.ask([variable.name]).marginals().to_numpy()[0]
        defaults = np.argsort(-marginals, kind="stable").tolist()
    given = [None if value is None else variable.code(value) for value in (state, against)]
    spare = (code for code in defaults if code not in given)
    codes = [next(spare, -1) if code is None else code for code in given]
    if min(codes) < 0 or codes[0] == codes[1]:
        raise BayesNetError(
            f"state and against must be two different states of {variable.name!r}, "
            f"which has {listing(variable.states)}."
        )
    return codes


def _odds(inquiry: Inquiry, variable: Variable, codes: list[int], cases: Any = None) -> Odds:
    """Ask what ``predict_proba`` asks, so that its constraints and its samples are the same."""
    name, targets = variable.name, inquiry.network.targets
    posterior = inquiry.ask(targets if inquiry.model and name in targets else [name], cases)
    pair, errors = (
        table[name].to_numpy()[:, codes]
        for table in (posterior.marginals(), posterior.marginal_error())
    )
    exact, logs = posterior.exact, np.log(np.maximum(pair, _TINY))
    if (is_tiny := pair < _TINY).any():
        alone = inquiry.ask([name], cases)
        found = [alone.log_prob({name: variable.states[code]}) for code in codes]
        logs, is_tiny = np.where(is_tiny, np.transpose(found), logs), np.isneginf(found)
        exact &= all(log.attrs["exact"] for log in found)
    if is_tiny.any():
        raise BayesNetError(
            f"The evidence rules out a state of {name!r}, so the log odds are infinite. "
            "Compare two states that are both possible."
        )
    error = (errors / np.maximum(pair, _TINY)).sum(axis=1)
    return Odds(logs[:, 0] - logs[:, 1], pair[:, 0], error, exact)


def _is_linear(network: Network, name: str) -> bool:
    form, input = network.forms[network.position(name)], network.cpd(name).input
    return isinstance(form, AdditiveForm) and not form.function and bool(input and input.is_linear)


def _weighted_terms(
    inquiry: Inquiry, network: Network, variable: Variable, codes: list[int]
) -> list[Term]:
    cpd, case = network.cpd(variable.name), inquiry.case
    form = cpd.form()
    assert cpd.input is not None and isinstance(form, AdditiveForm)
    contrast = np.eye(variable.size)[codes[0], 1:] - np.eye(variable.size)[codes[1], 1:]
    weights, means = form.weights @ contrast, cpd.input.means
    row, text = Frame(case), cpd.input.text
    design = cpd.input.design(row)[:, : len(means)]
    design = design.toarray() if sparse.issparse(design) else design
    weights, text_weights = np.split(weights, [len(means)])
    totals: dict[str, float] = defaultdict(float)
    for (name, _), term in zip(
        cpd.input.design_columns, weights * (design[0] - means), strict=False
    ):
        totals[name] += term
    terms: list[Term] = [(BASELINE, None, form.intercept @ contrast + weights @ means)]
    terms += [(name, case[name], total) for name, total in totals.items()]
    if text:
        words = text.contributions([own for (own,) in row.texts(text.columns)], text_weights)
        for (column, word), total in words.items():
            terms.append((_word_term(word, column) if word else column, word or None, total))
    if form.gaps and cpd.input.split(whole := cpd.input.design(row))[1] is not None:
        change = form.bind(whole) - form.bind(cpd.input.split(whole)[0])
        terms.append((MISSING_CELLS, None, float(change[0] @ contrast)))
    if cpd.parents:
        mode = inquiry.ask(list(dict.fromkeys([*network.targets, *cpd.parents]))).mode()
    for at, parent in enumerate(cpd.parent_variables):
        value = mode[parent.name].iloc[0]
        alone = np.zeros(len(cpd.parents), dtype=np.int16)
        alone[at] = parent.code(value)
        terms.append((parent.name, value, float(form.parent_logits(alone) @ contrast)))
    return terms


def _revealed_terms(
    inquiry: Inquiry, variable: Variable, codes: list[int], answer: Odds
) -> list[Term]:
    """Reveal the findings in turn. Only the steps that are no plain look-up need a query."""
    case, ranks = inquiry.case, dict[str, int]()
    if not inquiry.network.positions.keys().isdisjoint(inquiry.seen):  # Inputs have no order.
        first = inquiry.network.weighted_members()[0][0]
        ranks = {first.variables[node].name: at for at, node in enumerate(first.topological_order)}
        for group, (name, _) in first.groupings.items():
            ranks[name] = min(ranks[name], ranks[group])
    seen = sorted(inquiry.seen, key=lambda name: ranks.get(name, -1))
    texts = {name for node in inquiry.network.inputs if node.text for name in node.text.columns}
    names: list[tuple[str, Any]] = []
    growth: dict[str, tuple[int, list[Any]]] = {}
    for name in seen:
        steps = list(_growing(str(case[name]))) if name in texts else [("", case[name])]
        growth[name] = len(names), [inquiry.unknown(name), *(value for _, value in steps)]
        names += [(_word_term(word, name), word) if word else (name, v) for word, v in steps]
    ratios = _likelihood_ratios(inquiry, variable, codes, seen) if answer.exact else {}
    changes = np.array([ratios.get(name, np.nan) for name, _ in names])
    # The log odds before any step, and on both sides of each step that is still open.
    is_open = np.isnan(changes)
    asked = np.flatnonzero(np.append(is_open, False) | np.append(True, is_open))
    asked, log_odds = asked[asked < len(names)], np.full(len(names) + 1, answer.log_odds)
    if len(asked):
        columns = {
            name: (values, (asked - start).clip(0, len(values) - 1))
            for name, (start, values) in growth.items()
        }
        log_odds[asked] = _odds(
            inquiry, variable, codes, inquiry.table(columns, len(asked))
        ).log_odds
    totals: dict[str, Term] = {BASELINE: (BASELINE, None, log_odds[0])}
    for (name, value), change in zip(
        names, np.where(is_open, np.diff(log_odds), changes), strict=True
    ):
        totals[name] = name, value, change + (totals[name][2] if name in totals else 0)
    return list(totals.values())


def _likelihood_ratios(
    inquiry: Inquiry, target: Variable, contrast: list[int], order: list[str]
) -> dict[str, float]:
    """Read off the tables the terms of findings with known parents and nothing known below them."""
    network = inquiry.network
    if not isinstance(network, Network) or network.inputs:
        return {}
    groups = {name: (group, codes) for group, (name, codes) in network.groupings.items()}
    known: dict[str, Any] = {target.name: contrast}
    above: set[str] = set()

    def climb(names: list[str]) -> None:
        while names:
            if (name := names.pop()) not in above:
                above.add(name)
                names += network.cpd(name).parents

    climb([target.name, *(network.targets if getattr(inquiry.model, "constraints", ()) else ())])
    ratios = {}
    for name in order:
        cell, new = inquiry.case[name], [name]
        if not isinstance(cell, COARSE) and (code := network.variable(name).code(cell)) >= 0:
            known[name] = code
            if name in groups and groups[name][0] not in known:
                new.append(groups[name][0])
                known[new[1]] = groups[name][1][code]
        families = [(*network.cpd(each).parents, each) for each in new]
        forms: list[Any] = [network.forms[network.positions[each]] for each in new]
        are_plain = all(isinstance(form, TableForm) for form in forms) and above.isdisjoint(new)
        if are_plain and all(member in known for family in families for member in family):
            cells = [
                f.table[tuple(map(known.get, own))] for f, own in zip(forms, families, strict=True)
            ]
            logs = np.log([np.broadcast_to(each, 2) for each in cells]).sum(axis=0)
            ratios[name] = logs[0] - logs[1]
        climb(new)
    return ratios


def _growing(text: str) -> Iterator[tuple[str, str]]:
    """Yield each word, or each run of words in a long text, with the text up to its end."""
    ends = [word.end() for word in TOKEN.finditer(text)]
    ends = [*ends[:-1][(step := len(ends) // _MOST_STEPS + 1) - 1 :: step], len(text)]
    for start, end in pairwise([0, *ends]):
        yield " ".join(text[start:end].lower().split()), text[:end]


def _word_term(word: str, column: str) -> str:
    return f'"{word}" in {column}'

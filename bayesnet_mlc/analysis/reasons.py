"""The strongest reasons for each row's answer, in words."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array
from bayesnet_mlc.analysis.contributions import (
    Prober,
    Splitter,
    event_of,
    events_of,
    prose_of,
    read_rows,
    words_of,
)
from bayesnet_mlc.analysis.levels import in_words
from bayesnet_mlc.analysis.shapley import Event
from bayesnet_mlc.encoding.frame import Frame, one_warning
from bayesnet_mlc.errors import check_count
from bayesnet_mlc.models.base import NetworkClassifier
from bayesnet_mlc.network.pool import pooled_members
from bayesnet_mlc.network.variable import MISSING_STATE

_LEAST_PART = 0.005
"""A smaller part would read as odds × 1.00."""
_N_WORDS = 3


@one_warning()
def reasons(model: NetworkClassifier, X: Any, k: int = 3, answers: Any = None) -> pd.DataFrame:
    """Put each row's ``k`` strongest `contributions` into words, with the row's own values.

    Those that favour the row's answer come first. A row with fewer reasons has empty cells.

    Parameters
    ----------
    answers : a class or label, or one for each row, optional
        What to give reasons for. By default, or where one is missing or no class, it is the row's
        likeliest class or label.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X, y = pd.DataFrame({"sky": ["grey", "blue"] * 2}), ["wet", "dry"] * 2
    >>> reasons(AugmentedNaiveBayes(smoothing="laplace").fit(X, y), X[:1], 1).iloc[0, 0]
    'sky is grey (odds of wet × 3)'
    """
    check_count("k", k)
    frame = read_rows(model, X)
    wanted = np.full(len(frame), None)
    wanted[:] = answers
    if model.single_target_:  # An action or an abstention is no class.
        wanted[model.network_.variable(*model.network_.targets).encode(wanted) < 0] = None
    if len(rows := np.flatnonzero(pd.isna(wanted))):
        wanted[rows] = _likeliest(model, frame.rows(rows))
    places, distinct = pd.factorize(wanted)
    k = min(k, len(frame.names))
    texts = np.full((len(frame), k), None, dtype=object)
    for at, answer in enumerate(distinct):
        rows = np.flatnonzero(places == at)
        texts[rows] = _reasons(model, frame.rows(rows), event_of(model, answer), k)
    return pd.DataFrame(texts, frame.index, [f"reason_{rank + 1}" for rank in range(k)])


def _likeliest(model: NetworkClassifier, frame: Frame) -> Array:
    events = events_of(model)
    p = model.posterior(frame, on_impossible="mark").marginals().to_numpy()[:, list(events)]
    names = (own[1] if model.single_target_ else own for own in events.values())
    return np.fromiter(names, object)[p.argmax(axis=1)]


def _reasons(model: NetworkClassifier, frame: Frame, event: Event, k: int) -> Array:
    splitter = Splitter(model, event)
    parts = splitter.table(frame)[0][:-1]
    # A gap that is summed out only takes the odds back towards the base rate, which is no reason.
    telling = _telling_blanks(model)
    for at in np.flatnonzero(parts.any(axis=1)):
        if (name := splitter.names[at]) not in telling and not frame.is_sparse:
            parts[at, pd.isna(frame.column(name))] = 0
    # Parts in favour go first, then those against, each by size.
    keys = np.where(parts >= _LEAST_PART, -parts, 1 / (1 + abs(parts)))
    order = np.argsort(keys, axis=0, kind="stable")[:k]
    texts = np.full((len(frame), k), None, dtype=object)
    subject = (
        event.state if model.single_target_ and isinstance(event.state, str) else event.subject
    )
    for at in np.unique(order):
        ranks, rows = np.nonzero((order == at) & (abs(parts[at]) >= _LEAST_PART))
        if len(rows):
            name, own = splitter.names[at], parts[at, rows]
            cells = _statements(model, frame.rows(rows), event, name, np.sign(own))
            factors = (
                f"× {f:.3g}" if f < 1000 else "× over 1,000" for f in np.exp(own.clip(max=9))
            )
            texts[rows, ranks] = [
                f"{c} (odds of {subject} {f})" for c, f in zip(cells, factors, strict=True)
            ]
    return texts


def _telling_blanks(model: NetworkClassifier) -> set[str]:
    """Name the columns in which the model takes a blank as evidence."""
    members, inputs = pooled_members(model.network_), model.network_.inputs
    variables = [member.variable(name) for member, _ in members for name in member.features]
    variables += [variable for node in inputs for variable in node.categories]
    flagged = {name for node in inputs for name in node.flagged}
    return flagged | {variable.name for variable in variables if variable.missing_state}


def _statements(
    model: NetworkClassifier, frame: Frame, event: Event, name: str, signs: Array
) -> list[str]:
    """Say what each row holds in a column. Of prose, name the words that count most."""
    if name not in prose_of(model):
        kind = model.schema_.kinds.get(name, "number")
        cells = (in_words(cell, kind) for cell in frame.column(name).tolist())
        return [f"{name} is {'missing' if cell == MISSING_STATE else cell}" for cell in cells]
    rows = list(map(words_of, frame.texts([name])[0]))
    words = list({word: None for row in rows for word in row})
    parts = dict(
        zip(words, Prober(model, model.network_, event).word_parts(name, words), strict=True)
    )
    statements = []
    for row, sign in zip(rows, signs, strict=True):
        ranked = sorted(row, key=lambda word: -sign * parts[word])[:_N_WORDS]
        strong = [w for w in ranked if sign * parts[w] >= sign * parts[ranked[0]] / _N_WORDS > 0]
        quoted = ", ".join(f'"{word}"' for word in strong)
        statements.append(f"{name} has {quoted or ('no telling word' if row else 'no words')}")
    return statements

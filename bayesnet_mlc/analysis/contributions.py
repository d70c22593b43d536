"""Each feature's part in the log odds of many rows, for any model: as numbers, or in words."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import exprel, log_expit, logsumexp

from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.analysis.levels import in_words
from bayesnet_mlc.analysis.shapley import Event, LinearSplitter, Split, TableSplitter, bounded
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.frame import Frame, one_warning
from bayesnet_mlc.encoding.profile import Profile, Scope
from bayesnet_mlc.errors import (
    BayesNetError,
    TooLargeError,
    byte_size,
    check_count,
    listing,
    option,
)
from bayesnet_mlc.inference.engine import Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.learning.tables.batches import seen_only
from bayesnet_mlc.learning.tables.tally import Tally
from bayesnet_mlc.models.base import NetworkClassifier, checked_model, is_dask_frame
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, pooled_members
from bayesnet_mlc.network.text import tokens_of
from bayesnet_mlc.network.variable import MISSING_STATE

BASE = "(base)"
BLOCK_CELLS = 2**22
"""Rows are taken in blocks of about this many numbers."""
_MOST_RESULT_BYTES = 2**32
_NONSENSE = "qzxjqzx"
_LEAST_PART = 0.005
"""A smaller part would read as odds × 1.00."""
_N_WORDS = 3


def contributions(model: NetworkClassifier, X: Any, state: Any = None) -> pd.DataFrame:
    """Split each row's log odds into a part for each feature.

    For two classes and a complete row, in one network of tables or a linear chain, the parts are
    exact Shapley values. The value of a set of features is the mean log odds when they keep the
    row's values, and the rest are those of a training row. If a table joins over two features,
    each of the rest is drawn on its own. Other parts are estimates, which add up just the same.

    Parameters
    ----------
    model : fitted estimator
    X : rows, as for ``predict``
        A Dask DataFrame gives one too.
    state : optional
        The class whose odds against all others are split: by default the positive one. For labels,
        name one, or give a pair (label, state).

    Returns
    -------
    DataFrame
        X's index, with a column for each feature and ``"(base)"``. Each row sums to the log odds
        of ``predict_proba``. ``attrs`` has the ``target``, the ``state``, and whether all the rows
        are ``exact``.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X, y = pd.DataFrame({"a": list("xxxyxyyy" * 5)}), [1, 1, 1, 1, 0, 0, 0, 0] * 5
    >>> contributions(AugmentedNaiveBayes().fit(X, y), X[2:4]).round().abs().values.tolist()
    [[1.0, 0.0], [1.0, 0.0]]
    """
    event, schema = event_of(model, state), model.schema_
    columns = [*schema.names, BASE]
    if is_dask_frame(X):
        meta = dict.fromkeys(columns, float)
        return X.map_partitions(partial(contributions, model, state=state), meta=meta)
    frame = read_rows(model, X)
    if (n_bytes := 8 * len(frame) * len(columns)) > max(model.memory_limit, _MOST_RESULT_BYTES):
        raise TooLargeError(
            f"The parts of {len(schema.names):,} features in {len(frame):,} rows would take "
            f"{byte_size(n_bytes)}. Pass fewer rows at a time, or ask for their importance."
        )
    splitter = Splitter(model, event)
    table, exact = splitter.table(frame)
    for at, (source, _) in enumerate(schema.derived.values(), start=len(schema.names)):
        table[schema.names.index(source)] += table[at]
    table[len(schema.names)] = table[-1]
    parts = pd.DataFrame(table[: len(columns)].T, frame.index, columns, copy=False)
    parts.attrs = {"target": event.variable.name, "state": event.state, "exact": exact}
    return parts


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


def event_of(model: NetworkClassifier, state: Any) -> Event:
    """Find the class, label or (label, state) that the caller means."""
    network = checked_model(model).network_
    name = network.targets[0]
    if isinstance(state, tuple) and len(state) == 2 and state[0] in network.targets:
        name, state = state
    elif not model.single_target_ and isinstance(state, str) and state in network.targets:
        name, state = state, None
    elif len(network.targets) > 1:
        raise BayesNetError(
            f"Name the label that is meant in {option('state')}: one of {listing(network.targets)}."
        )
    variable = network.variable(name)
    code = variable.positive if state is None else variable.code(state)
    if code < 0 or variable.size == 1:
        raise BayesNetError(
            f"Odds need one of two or more states of {name!r}, which has "
            f"{listing(variable.states)}" + f", not {state!r}" * (code < 0) + "."
        )
    return Event(variable, code)


def events_of(model: NetworkClassifier) -> dict[int, tuple[str, Any]]:
    """Give each class, or each label's positive state, by its column among the marginals."""
    variables = list(map(model.network_.variable, model.network_.targets))
    states = enumerate((v, code) for v in variables for code in range(v.size))
    return {
        at: (v.name, v.states[code])
        for at, (v, code) in states
        if model.single_target_ or v.size > 2 or code == v.positive
    }


def read_rows(model: NetworkClassifier, X: Any) -> Frame:
    """Read rows as ``predict`` does, and refuse any that lack a feature."""
    if is_dask_frame(X):
        raise BayesNetError(
            "This needs rows in memory. Pass a sample: X.sample(frac=...).compute()."
        )
    frame = checked_model(model).schema_.read(X, type(model).__name__)
    frame.require(_features(model.network_))
    return frame.view(is_case=False)


def blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Cut rows into blocks, for work that holds ``width`` numbers a row."""
    step = max(BLOCK_CELLS // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, n_rows, step))


class Splitter:
    """Splits a model's log odds: each member's in its own way, and then those of their average."""

    def __init__(self, model: NetworkClassifier, event: Event) -> None:
        self.model, self.event = model, event
        self.names = (*model.schema_.names, *model.schema_.derived)
        self.members: list[TableSplitter | LinearSplitter | Prober] = []
        self.weights: list[float] = []
        for member, share in pooled_members(model.network_):
            networks = member.weighted_members() if type(member) in (Network, Mixture) else []
            found = [self._closed_form(network) for network, _ in networks]
            if found and all(found):
                self.members += filter(None, found)
                self.weights += [share * weight for _, weight in networks]
            else:
                self.members.append(Prober(model, member, event))
                self.weights.append(share)

    @property
    def is_slow(self) -> bool:
        """Whether a row takes many predictions."""
        return len(self.model.network_.targets) > 1 or Prober in map(type, self.members)

    @one_warning()
    def table(self, frame: Frame) -> tuple[Floats, bool]:
        """Give (features, then the base) × rows, and whether all of it is exact."""
        table, exact = np.empty((len(self.names) + 1, len(frame))), True
        n_states = sum(self.model.network_.variable(n).size for n in self.model.network_.targets)
        for rows in blocks(len(frame), len(self.names) * self.event.variable.size + n_states):
            block = frame if rows.stop >= len(frame) and not rows.start else frame.rows(rows)
            base, parts, is_exact = self._split(block)
            table[-1, rows] = base
            if len(rough := np.flatnonzero(~is_exact | bool(self.model.constraints))):
                exact = False
                rest = self._log_odds(block.rows(rough)) - base - parts[:, rough].sum(axis=0)
                rest[~np.isfinite(rest)] = 0
                # What the parts leave over is shared out by their sizes, or else joins the base.
                sizes = abs(parts[:, rough])
                totals = sizes.sum(axis=0)
                parts[:, rough] += rest * sizes / np.where(totals > 0, totals, 1)
                table[-1, rows.start + rough] += rest * (totals == 0)
            table[:-1, rows] = parts
        return table, exact

    def _log_odds(self, frame: Frame) -> Floats:
        method = "auto" if self.model.method == "greedy" else None  # One path has no odds.
        return self.event.log_odds(self.model.posterior(frame, method=method))

    def _split(self, frame: Frame) -> Split:
        places = {name: at for at, name in enumerate(self.names)}
        parts, log_weights = np.zeros((len(places), len(frame))), np.log(self.weights)[:, None]
        ends = np.empty((len(self.members), len(frame) + 1))  # Each member's base comes last.
        for member, weight, own in zip(self.members, self.weights, ends, strict=True):
            split = member.split(frame, self.model.on_unknown)
            at = [places[name] for name in member.names]
            if len(self.members) == 1:
                parts[at] = split.parts
                return split._replace(parts=parts)
            own[:] = split.base + np.append(split.parts.sum(axis=0), 0)
            parts[at] += split.parts * weight * _sigmoid_slopes(own)
        # Probabilities are averaged, so a member's parts count by the slope of its probability.
        pro, con = (logsumexp(log_weights + log_expit(z), axis=0) for z in (ends, -ends))
        pooled = pro - con
        return Split(pooled[-1], parts / _sigmoid_slopes(pooled), np.zeros(len(frame), bool))

    @cached_property
    def _counts(self) -> dict[Scope, Floats]:
        """The training rows in the states of features, and of pairs of them."""
        if not hasattr(model := self.model, "tally_"):
            return model.profile_.state_counts if hasattr(model, "profile_") else {}
        tally = seen_only(Tally.from_plain(model.tally_))
        scopes = {s[1:]: own.sum(axis=0) for s, own in tally.counts.items() if s[:1] == (0,)}
        return {tuple(tally.variables[at] for at in scope): own for scope, own in scopes.items()}

    def _closed_form(self, network: Network) -> TableSplitter | LinearSplitter | None:
        if TableSplitter.serves(network):
            key = "shapley", self.event.code
            return network.memo(key, lambda: TableSplitter(network, self.event, self._counts))
        return LinearSplitter(network, self.event) if LinearSplitter.serves(network) else None


class Prober:
    """Splits any network's log odds against a typical row, by asking about altered rows.

    A part is the mean of what the cell adds to the typical row, and of what its own row loses
    without it. That is the Shapley value wherever no three features interact.
    """

    def __init__(self, model: NetworkClassifier, network: AnyNetwork, event: Event) -> None:
        self.network, self.event, self.names = network, event, _features(network)
        typical = _typical_cells(model.profile_) if hasattr(model, "profile_") else {}
        self.typical = {name: typical.get(name, np.nan) for name in self.names}
        self.linked = [list(self.names)]

    def split(self, frame: Frame, on_unknown: str) -> Split:
        """Split some rows. Only cells that differ from the typical row's cost any time."""
        own = self._log_odds(frame, on_unknown)
        cells = {name: _with_room(frame.column(name), cell) for name, cell in self.typical.items()}
        differs = [
            ~np.where(pd.isna(c[:-1]), pd.isna(c[-1]), c[:-1] == c[-1]) for c in cells.values()
        ]
        features, rows = np.nonzero(np.reshape(differs, (len(cells), len(frame))))
        parts = np.zeros((len(cells), len(frame)))

        def probe(rows: Array, features: Array, is_alone: bool) -> Floats:
            picks = (np.where((features == at) == is_alone, rows, -1) for at in range(len(cells)))
            columns = {name: c[pick] for (name, c), pick in zip(cells.items(), picks, strict=True)}
            return self._log_odds(Frame(pd.DataFrame(columns, range(len(rows)), copy=False)))

        (base,) = probe(np.array([-1]), np.array([0]), True)
        for block in blocks(len(rows), len(cells) + len(self.network.targets)):
            at = rows[block], features[block]
            parts[at[::-1]] = (probe(*at, True) - base + own[at[0]] - probe(*at, False)) / 2
        return Split(base, parts, np.zeros(len(frame), bool))

    def word_parts(self, name: str, words: Sequence[str], context: str = "") -> Floats:
        """Give what each word adds to a text in the typical row, beyond what nonsense adds."""
        texts = pd.Series([f"{context} {word}" for word in (_NONSENSE, *words)], dtype=object)
        steps = blocks(len(texts), len(self.names) + len(self.network.targets))
        rows = (Frame(pd.DataFrame(self.typical | {name: texts[block]})) for block in steps)
        found = np.concatenate(list(map(self._log_odds, rows)))
        return found[1:] - found[0]

    def _log_odds(self, frame: Frame, on_unknown: str = "ignore") -> Floats:
        network, name = self.network, self.event.variable.name
        targets = [name] if isinstance(network, Network) else network.targets
        cases = Evidence.gather(network, None, None, frame, on_unknown)
        posterior = Posterior(network, targets, cases, Settings(on_impossible="mark"))
        return bounded(self.event.log_odds(posterior))


def prose_of(model: NetworkClassifier) -> list[str]:
    """Name the columns that a model reads as prose."""
    texts = (node.text for node in model.network_.inputs if node.text)
    return list({name: None for text in texts for name in text.columns})


def words_of(text: str) -> list[str]:
    """Give a text's distinct words, without its punctuation."""
    return [word for word in dict.fromkeys(tokens_of(text)) if word[0].isalnum()]


def _typical_cells(profile: Profile) -> dict[str, Any]:
    """Give each number's median, and the commonest state of each category that has few."""
    medians = profile.edges[:, profile.edges.shape[1] // 2]
    row = {n: own for n, own in zip(profile.numbers, medians, strict=True) if np.isfinite(own)}
    pairs = zip(profile.categories.items(), profile.counts[len(medians) :, 2:], strict=True)
    return row | {name: states[counts.argmax()] for (name, states), counts in pairs if states}


def _with_room(column: Any, last: Any) -> Array:
    """Give a column's cells and then one more, as floats if they all are."""
    if column.dtype.kind == "f" and isinstance(last, float):
        return np.append(np.asarray(column, float), last)
    cells = np.append(np.asarray(column, object), np.array([last], object))
    return np.where(pd.isna(cells), np.nan, cells)


def _features(network: AnyNetwork) -> Sequence[str]:
    given = (name for node in network.inputs for name in node.features)
    return tuple(dict.fromkeys((*given, *network.features)))


def _sigmoid_slopes(log_odds: Floats) -> Floats:
    """Give the probability's mean slope between each of some log odds and the last of them."""
    low, high = np.minimum(log_odds[:-1], log_odds[-1]), np.maximum(log_odds[:-1], log_odds[-1])
    return np.exp(log_expit(high) + log_expit(-low)) * exprel(low - high) + 1e-300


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
    is_named = model.single_target_ and isinstance(event.state, str)
    subject = event.state if is_named else event.subject
    for at in np.unique(order):
        ranks, rows = np.nonzero((order == at) & (abs(parts[at]) >= _LEAST_PART))
        if len(rows):
            name, own = splitter.names[at], parts[at, rows]
            cells = _statements(model, frame.rows(rows), event, name, np.sign(own))
            factors = np.exp(own.clip(max=9)).tolist()
            for row, rank, cell, odds in zip(rows, ranks, cells, factors, strict=True):
                factor = f"{odds:.3g}" if odds < 1000 else "over 1,000"
                texts[row, rank] = f"{cell} (odds of {subject} × {factor})"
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
    found = Prober(model, model.network_, event).word_parts(name, words)
    parts = dict(zip(words, found, strict=True))
    statements = []
    for row, sign in zip(rows, signs, strict=True):
        ranked = sorted(row, key=lambda word: -sign * parts[word])[:_N_WORDS]
        strong = [w for w in ranked if sign * parts[w] >= sign * parts[ranked[0]] / _N_WORDS > 0]
        quoted = ", ".join(f'"{word}"' for word in strong)
        statements.append(f"{name} has {quoted or ('no telling word' if row else 'no words')}")
    return statements

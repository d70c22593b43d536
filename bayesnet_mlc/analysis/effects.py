"""A model as a whole: which features and pairs matter, and what each does at each value."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats, Indices
from bayesnet_mlc.analysis.bootstrap import Bootstrap
from bayesnet_mlc.analysis.contributions import (
    Prober,
    Splitter,
    event_of,
    events_of,
    prose_of,
    read_rows,
    words_of,
)
from bayesnet_mlc.analysis.levels import NUMERIC_KINDS, Levels
from bayesnet_mlc.errors import BayesNetError, check_share, listing
from bayesnet_mlc.models.base import NetworkClassifier, checked_model

PAIR_SIGN = " × "
_MOST_CELLS, _MOST_PROBED_CELLS, _LEAST_ROWS = 2**23, 2**16, 200
"""More rows than this many cells allow are sampled. A probed cell costs two predictions."""
_MOST_LEVELS, _MOST_PAIR_LEVELS, _ROWS_PER_CELL = 32, 12, 25
_MOST_PAIRED = 20
"""Pairs are sought among the features whose parts depend most on the rest of the row."""
_MOST_AVERAGED = 8
_MOST_WORDS, _LEAST_WORD_ROWS, _LISTED_WORDS = 2000, 5, 20
_N_CONTEXTS, _CONTEXT_CHARACTERS = 3, 200


def importance(model: NetworkClassifier, X: Any, state: Any = None) -> pd.DataFrame:
    """Rank features, pairs and words by their mean absolute part in the log odds of some rows.

    A feature's part is that of `contributions`. A pair's is what the two do together beyond what
    each does alone, and so is already shared out in their own.

    Parameters
    ----------
    state : optional
        As in `contributions`. By default, over two classes or labels give the mean of their
        importances, or of those of the eight likeliest.

    Returns
    -------
    DataFrame
        ``importance``, greatest first, and ``kind``: "feature", "pair" or "word".

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1] * 25, "b": [0, 1, 0, 1] * 25})
    >>> importance(AugmentedNaiveBayes("tan").fit(X, X["a"] ^ X["b"]), X).index[0]
    'a × b'
    """
    states = [state] if state is not None else main_states(model, X, _MOST_AVERAGED)
    tables = [Effects(model, X, own).importance() for own in states]
    joined = pd.concat(tables).groupby("term", sort=False)
    table = joined.agg(importance=("importance", "sum"), kind=("kind", "first"))
    table["importance"] /= len(states)
    return table.sort_values("importance", ascending=False, kind="stable")


def effect(
    model: NetworkClassifier,
    X: Any,
    feature: str | Sequence[str],
    state: Any = None,
    *,
    bootstrap: Bootstrap | None = None,
    level: float = 0.9,
) -> pd.DataFrame:
    """Give a feature's or a pair's mean part in the log odds at each value, with the rows there.

    Parameters
    ----------
    feature : str, or a pair of them
        A number is cut at the model's own bins, or at quantiles. Prose gives its words.
    state : optional
        As in `contributions`.
    bootstrap : Bootstrap, optional
        Its fits give a band from ``low`` to ``high``, which holds ``level`` of them.

    Returns
    -------
    DataFrame
        ``effect`` and ``rows``. A number's index is the mean value in each ``range``, in the
        column's own units, and NaN for missing cells. A pair's index has two levels.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X, y = pd.DataFrame({"a": list("xxxyxyyy" * 5)}), [1, 1, 1, 1, 0, 0, 0, 0] * 5
    >>> effect(AugmentedNaiveBayes().fit(X, y), X, "a").round()
       effect  rows
    a
    x     1.0    20
    y    -1.0    20
    """
    return Effects(model, X, state, bootstrap, level).effect(feature)


def main_states(model: NetworkClassifier, X: Any, most: int) -> list[Any]:
    """Give the positive one of two classes, or else the likeliest classes or labels in X."""
    network = checked_model(model).network_
    if len(network.targets) == 1 and network.variable(network.targets[0]).size <= 2:
        return [None]
    p = model.posterior(read_rows(model, X).rows(slice(_LEAST_ROWS))).marginals().mean().to_numpy()
    events = events_of(model)
    return [events[at] for at in sorted(events, key=lambda at: -p[at])[:most]]


class Effects:
    """The parts of one model's log odds in some rows, and their means by value."""

    def __init__(
        self,
        model: NetworkClassifier,
        X: Any,
        state: Any = None,
        bootstrap: Bootstrap | None = None,
        level: float = 0.9,
    ) -> None:
        check_share("level", level)
        if bootstrap is not None and not isinstance(bootstrap, Bootstrap):
            raise BayesNetError("bootstrap must be the result of bootstrap(model, X, y).")
        self.model, self.event, frame = model, event_of(model, state), read_rows(model, X)
        if not len(frame):
            raise BayesNetError("X has no rows, so there are no effects to average.")
        self._splitter, self._bootstrap, self._level = Splitter(model, self.event), bootstrap, level
        n_cells = _MOST_PROBED_CELLS if self._splitter.is_slow else _MOST_CELLS
        self._all_rows, width = frame, len(frame.names) + len(model.network_.targets)
        if len(frame) > (most := max(n_cells // width, _LEAST_ROWS)):
            frame = frame.rows(np.sort(np.random.default_rng(0).permutation(len(frame))[:most]))
        self._known_levels: dict[tuple[str, bool], Levels] = {}
        self.frame, self._parts = frame, self._parts_of(self._splitter, frame)

    def importance(self, with_words: bool = True) -> pd.DataFrame:
        """Give the table of `importance` for one state."""
        rows = [(name, abs(part).mean(), "feature") for name, part in self._parts.items()]
        for pair in self._pairs():
            means, counts = self._means(self._parts, pair)
            rows.append((PAIR_SIGN.join(pair), abs(means) @ counts / len(self.frame), "pair"))
        for name in prose_of(self.model) if with_words else ():
            words = self.effect(name)
            sizes = words["effect"].abs() * words["rows"] / len(self._all_rows)
            rows += [
                (f'"{word}" in {name}', size, "word")
                for word, size in sizes.nlargest(_LISTED_WORDS).items()
            ]
        rows.sort(key=lambda row: -row[1])
        return pd.DataFrame(rows, columns=["term", "importance", "kind"]).set_index("term")

    def effect(self, feature: str | Sequence[str]) -> pd.DataFrame:
        """Give the table of `effect`."""
        names = self.names_in(feature)
        if names[0] in prose_of(self.model):
            return self._words(names[0])
        means, counts = self._means(self._parts, names)
        table = pd.DataFrame({"effect": means, "rows": counts})
        if self._resampled:
            curves = np.array([self._means(parts, names)[0] for parts in self._resampled])
            curves += ((means - curves) @ counts / counts.sum())[:, None]  # Their bases differ.
            ends = (1 - self._level) / 2, (1 + self._level) / 2
            table["low"], table["high"] = np.quantile(curves, ends, axis=0)
        levels = self.levels(names)
        if len(names) == 2:
            table.index = pd.MultiIndex.from_product([own.names for own in levels], names=names)
        elif (values := levels[0].values) is None:
            table.index = pd.Index(levels[0].names, name=names[0])
        else:
            kind = self.model.schema_.kinds.get(names[0])
            convert = {"date": pd.to_datetime, "duration": pd.to_timedelta}.get(kind or "")
            values = convert(values.round(), unit="s") if convert else values
            table.index = pd.Index(values, name=names[0])
            table.insert(0, "range", levels[0].names)
        return table[counts > 0]

    def names_in(self, feature: Any) -> list[str]:
        """Read a name or a pair of names, also as `importance` writes it."""
        is_one = isinstance(feature, str) and feature in self._parts
        names = feature.split(PAIR_SIGN) if isinstance(feature, str) else feature
        names = [feature] if is_one or not np.iterable(names) else list(names)
        if not 0 < len(set(names)) == len(names) <= 2 or not set(names) <= self._parts.keys():
            raise BayesNetError(
                f"feature must be one of {listing(self._parts)}, or a pair, not {feature!r}."
            )
        if len(names) == 2 and set(names) & set(prose_of(self.model)):
            raise BayesNetError("Prose has no values to pair. Ask for its column alone.")
        return names

    def edges(self, name: str) -> tuple[float, ...] | None:
        """Give the model's own cuts of a number, if its effect changes nowhere else."""
        network = self.model.network_
        differing = getattr(network, "differing", ())
        if network.inputs or name not in network.positions or name in differing:
            return None
        return network.variable(name).edges or None

    def _parts_of(self, splitter: Splitter, frame: Any) -> dict[str, Floats]:
        parts = zip(splitter.names, splitter.table(frame)[0], strict=False)
        ignored = self.model.ignored_features_
        return {name: part for name, part in parts if name in frame and name not in ignored}

    @cached_property
    def _resampled(self) -> list[dict[str, Floats]]:
        found = []
        for model in self._bootstrap.models if self._bootstrap else ():
            event = event_of(model, (self.event.variable.name, self.event.state))
            frame = model.schema_.convert(self.frame.view(schema=None))
            found.append(self._parts_of(Splitter(model, event), frame))
        return found

    def levels(self, names: Sequence[str]) -> list[Levels]:
        """Give the levels of one feature, or the coarser ones of a pair."""
        most = _MOST_LEVELS
        if len(names) == 2:
            most = min(max(int(math.sqrt(len(self.frame) / _ROWS_PER_CELL)), 2), _MOST_PAIR_LEVELS)
        return [self._levels_of(name, most, len(names) == 1) for name in names]

    def _levels_of(self, name: str, most: int, is_fine: bool) -> Levels:
        if (name, is_fine) not in self._known_levels:
            schema, edges = self.model.schema_, self.edges(name)
            kind = schema.kinds.get(name, "number")
            if kind in NUMERIC_KINDS and len(schema.states.get(name, ())) <= _MOST_LEVELS:
                edges = edges if is_fine or len(edges or ()) < most else None
                found = Levels.of_numbers(self.frame.floats(name), kind, most, edges)
            else:
                n_states = math.inf if is_fine else _MOST_PAIR_LEVELS
                found = Levels.of_states(self.frame.column(name), n_states)
            self._known_levels[name, is_fine] = found
        return self._known_levels[name, is_fine]

    def _means(self, parts: dict[str, Floats], names: Sequence[str]) -> tuple[Floats, Indices]:
        """Average a feature's part by its level, or what its level leaves open by a pair's."""
        levels = self.levels(names)
        shape = [len(own.names) for own in levels]
        cells = np.ravel_multi_index([own.codes for own in levels], shape)
        values = parts.get(names[0], 0.0 * cells)
        if len(names) == 2:
            values = self._interactions(parts, names[0]) + self._interactions(parts, names[1])
        counts = np.bincount(cells, minlength=math.prod(shape))
        return np.bincount(cells, values, len(counts)) / counts.clip(min=1), counts

    def _interactions(self, parts: dict[str, Floats], name: str) -> Floats:
        """Give what a feature's part owes to the rest of the row: half of each of its pairs'."""
        return parts.get(name, 0.0) - self._means(parts, [name])[0][self.levels([name])[0].codes]

    def _pairs(self) -> list[tuple[str, ...]]:
        linked = [set(names) for member in self._splitter.members for names in member.linked]
        names = set().union(*(own for own in linked if len(own) > 1)) - set(prose_of(self.model))
        sizes = {
            n: abs(self._interactions(self._parts, n)).mean() for n in self._parts if n in names
        }
        kept = set(sorted(sizes, key=lambda name: -sizes[name])[:_MOST_PAIRED])
        pairs = combinations((name for name in sizes if name in kept and sizes[name] > 1e-9), 2)
        return [pair for pair in pairs if any(own.issuperset(pair) for own in linked)]

    def _words(self, name: str) -> pd.DataFrame:
        """Give what each common word adds when it is put at the end of some of the texts."""
        (texts,) = self._all_rows.texts([name])
        counts = Counter(word for text in texts for word in words_of(text))
        rows = {w: n for w, n in counts.most_common(_MOST_WORDS) if n >= _LEAST_WORD_ROWS}
        middling = sorted(texts, key=len)[len(texts) // 2 :][:_N_CONTEXTS]
        prober = Prober(self.model, self.model.network_, self.event)
        found = [prober.word_parts(name, [*rows], text[:_CONTEXT_CHARACTERS]) for text in middling]
        table = pd.DataFrame({"effect": np.mean(found, axis=0), "rows": rows.values()}, [*rows])
        return table.rename_axis(name).sort_values("effect", ascending=False, kind="stable")

"""The bootstrap: how far a model's arcs and probabilities depend on the rows that it was given."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnet_mlc._options import whole_number
from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array
from bayesnet_mlc.encoding.identifiers import EMPTY
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError, check_share, listing, warn
from bayesnet_mlc.learning.chains.chain_fit import as_seed
from bayesnet_mlc.models.base import NetworkClassifier, checked_model, fit_for_queries, training_set
from bayesnet_mlc.models.table_model import TableClassifier
from bayesnet_mlc.network.variable import Variable

# The probabilities of all resamples are held at once, for as many rows as fit in this size.
_BLOCK_BYTES = 2**28
_MOST_RESAMPLES = 100_000  # Every fitted model is kept.
_QUIET_SECONDS = 3  # Nobody wonders whether a shorter run is stuck.


def bootstrap(
    model: NetworkClassifier,
    X: Any,
    y: Any,
    n: int = 200,
    random_state: Any = 0,
    *,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> "Bootstrap":
    """Fit a model to ``n`` resamples of the rows, learning its bins and its structure each time.

    See Friedman, Goldszmidt and Wyner, "Data Analysis with Bayesian Networks: A Bootstrap
    Approach", UAI 1999. A row that is drawn twice gets twice the weight, and any validation
    inside the fit holds out both copies together. A foreign classifier cannot be told to do so,
    so a chain of those gets half of the rows without replacement, which varies about as much.

    Parameters
    ----------
    model : estimator
        Fitted or not. It is left as it is.
    X, y, sample_weight
        As in ``fit``.
    n : int
    random_state : int, RandomState or None
    n_jobs : int, optional
        Processes, through joblib. The result is the same for any number.
    progress : bool
        Whether a run of over three seconds shows a progress bar.

    Examples
    --------
    >>> from bayesnet_mlc import AugmentedNaiveBayes
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1] * 20, "b": [0, 1, 0, 1] * 20})
    >>> resampled = bootstrap(AugmentedNaiveBayes("forest"), X, X["a"] ^ X["b"], n=20)
    >>> resampled.arcs()["support"].tolist()
    [1.0, 1.0, 1.0]
    """
    whole_number(2, most=_MOST_RESAMPLES).check("n", n)
    template = clone(checked_model(model, fitted=False))
    training = training_set(template, X, y, sample_weight)
    seeds = np.random.SeedSequence(as_seed(random_state)).spawn(n)
    if not isinstance(template.random_state, int):
        template.set_params(random_state=as_seed(template.random_state or random_state))
    work, unit = partial(_fit_resample, template, training), "fit" if progress else None
    models = parallel_map(
        work, seeds, n_jobs=n_jobs, workers="processes", progress=unit, delay=_QUIET_SECONDS
    )
    return Bootstrap(models, template.on_unknown)


def _fit_resample(
    template: NetworkClassifier, training: TrainingSet, seed: np.random.SeedSequence
) -> NetworkClassifier:
    random, n_rows = np.random.default_rng(seed), len(training.features)
    if isinstance(getattr(template, "estimator", ""), str):
        copies = np.bincount(random.integers(n_rows, size=n_rows), minlength=n_rows)
        weights = copies.astype(np.float64) * (1 if training.weights is None else training.weights)
        resample = replace(training, weights=weights, is_resample=True).rows(np.flatnonzero(copies))
    else:
        resample = training.rows(np.sort(random.permutation(n_rows)[: (n_rows + 1) // 2]))
    # Words that this resample happens to lack must not make their column one of numbers.
    words = [name for name, kind in training.usable.kinds.items() if kind == "text"]
    empty = [name for name in words if pd.isna(resample.features.column(name)).all()]
    if not isinstance(template, TableClassifier):
        left_out = {**training.left_out, **dict.fromkeys(empty, EMPTY)}
        prose = tuple(name for name in training.prose if name not in empty)
        resample = replace(resample, left_out=left_out, prose=prose)
    return fit_for_queries(template, resample)


class Bootstrap:
    """The models that `bootstrap` fitted, and what they agree on.

    Attributes
    ----------
    models : tuple of fitted estimators
    """

    def __init__(self, models: Sequence[NetworkClassifier], on_unknown: str = "warn") -> None:
        self.models, self._on_unknown = tuple(models), on_unknown

    def arcs(self) -> pd.DataFrame:
        """Give a row for each pair that any resample links, the best supported first.

        Returns
        -------
        DataFrame
            ``parent`` and ``child`` in the commoner direction; ``support``, the share of resamples
            that link them either way; and ``direction``, the share of those that link them this
            way. In a mixture, an arc counts by the weight of the members that have it.
        """
        counts: dict[tuple[str, str], float] = defaultdict(float)
        for model in self.models:
            for member, weight in model.network_.weighted_members():
                for arc in member.graph.edges:
                    counts[arc] += weight
        rows = []
        for parent, child in list(counts):
            forward, backward = counts[parent, child], counts[child, parent]
            if (forward, child) > (backward, parent):  # The names settle a tie.
                both = forward + backward
                rows.append((parent, child, round(both / len(self.models), 12), forward / both))
        frame = pd.DataFrame(rows, columns=["parent", "child", "support", "direction"])
        return frame.sort_values("support", ascending=False, kind="stable", ignore_index=True)

    def consensus(self, threshold: float = 0.5) -> list[tuple[str, str]]:
        """Give the arcs whose support is at least ``threshold``, as a ``structure`` to fit.

        They form no cycle. An arc that would close one, after those of more support, is turned
        round if some resample has it that way, and is otherwise left out with a warning.
        """
        check_share("threshold", threshold, closed=True)
        graph, kept, left_out = nx.DiGraph(), [], []
        for parent, child, support, direction in self.arcs().itertuples(index=False):
            if support < threshold:
                break
            graph.add_nodes_from((parent, child))
            if not (is_cycle := nx.has_path(graph, child, parent)) or direction < 1:
                kept.append((child, parent) if is_cycle else (parent, child))
                graph.add_edge(*kept[-1])
            else:
                left_out.append(f"{parent} -> {child}")
        if left_out:
            warn(f"Left out {listing(left_out)}, to avoid a cycle. Raise the threshold.")
        return kept

    def interval(self, X: Any, level: float = 0.95) -> tuple[Any, Any]:
        """Give the lower and the upper ends of percentile intervals for ``predict_proba(X)``.

        They show how far a probability moves with the training rows. They do not show the error
        of a model whose form is wrong.

        Returns
        -------
        low, high
            Each is shaped like the result of ``predict_proba``.
        """
        check_share("level", level)
        if len(self.models) + 1 < (needed := round(2 / (1 - level), 6)):
            warn(
                f"{len(self.models)} resamples are too few for a level of {level}, so the interval "
                f"is their whole range, and is too narrow. Raise n to {np.ceil(needed) - 1:.0f}."
            )
        first = self.models[0]
        rows = first.schema_.read(X)
        self._check_categories(rows)
        sizes = [first.network_.variable(name).size for name in first.network_.targets]
        step = max(1, _BLOCK_BYTES // (8 * len(self.models) * sum(sizes)))
        blocks = (rows.rows(slice(at, at + step)) for at in range(0, max(len(rows), 1), step))
        low, high = np.concatenate([self._ends(block, level) for block in blocks], axis=1)
        if first.single_target_ or set(sizes) == {2}:
            return low, high
        return np.hsplit(low, np.cumsum(sizes)[:-1]), np.hsplit(high, np.cumsum(sizes)[:-1])

    def __repr__(self) -> str:
        return f"<Bootstrap of {len(self.models)} fits of {type(self.models[0]).__name__}>"

    def _ends(self, rows: Any, level: float) -> Array:
        answers = (model.predict_proba(rows) for model in self.models)
        proba = np.array([np.hstack(each) if isinstance(each, list) else each for each in answers])
        # Under Weibull's rule, one more resample falls inside with just the stated chance.
        return np.quantile(proba, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")

    def _check_categories(self, rows: Any) -> None:
        """Warn of categories that no resample has seen, or refuse them, as the model would."""
        seen: dict[str, dict[Any, None]] = defaultdict(dict)
        pooled = set()  # Such a column takes any value.
        for model in self.models:
            network = model.network_
            variables = [own for node in network.inputs for own in node.categories]
            for variable in (*variables, *map(network.variable, network.features)):
                if variable.pooled:
                    pooled.add(variable.name)
                elif variable.edges is None and model.schema_.kinds.get(variable.name) == "text":
                    seen[variable.name] |= dict.fromkeys(variable.own_states)
        closed = [name for name in seen if name in rows and name not in pooled]
        rows.codes([Variable(name, tuple(seen[name])) for name in closed], self._on_unknown)


def support_by_pair(support: Any, nodes: Collection[str]) -> dict[frozenset[str], float]:
    """Read a `Bootstrap`, or the table of its arcs, for a network with these nodes."""
    arcs = support.arcs() if isinstance(support, Bootstrap) else support
    if not isinstance(arcs, pd.DataFrame) or not {"parent", "child", "support"} <= set(arcs):
        raise BayesNetError(
            "support must be what bootstrap gives, or a table with parent, child and support."
        )
    pairs = list(map(frozenset, arcs[["parent", "child"]].astype(str).to_numpy()))
    if pairs and not any(name in nodes for pair in pairs for name in pair):
        raise BayesNetError(
            f"support is for other variables: {listing(sorted(set().union(*pairs)), most=5)}. "
            "Resample the data on which this model was fitted."
        )
    known = zip(pairs, arcs["support"].astype(float), strict=True)
    return {pair: share for pair, share in known if all(name in nodes for name in pair)}

"""Cross-validated losses of any models on any data sets."""

import json
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, islice, product
from pathlib import Path
from time import perf_counter
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnet_mlc import __version__
from bayesnet_mlc._files import atomic_write
from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import FilePath, Floats, Indices
from bayesnet_mlc.datasets.catalogue import load_benchmark
from bayesnet_mlc.decisions.loss import Loss
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.evaluation.folds import Split
from bayesnet_mlc.evaluation.model_names import as_model
from bayesnet_mlc.evaluation.predictions import Predictions
from bayesnet_mlc.evaluation.problem import PROBABILITY_MEASURES, Problem

Record = dict[str, Any]
Plan = tuple[Problem, list[Split]]
Fit = tuple[Any, dict[str, dict[str, Any]]]
"""A model to fit, and the prediction settings of each name under which it is reported."""


def compare(
    models: Any,
    datasets: Any,
    losses: Any = None,
    *,
    cv: Any = 3,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    stratify: bool | str = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    cache: FilePath | None = None,
) -> pd.DataFrame:
    """Cross-validate models on data sets. One fit a fold serves every loss.

    A model of this package decides anew under each loss. Any other classifier is scored on its
    ``predict``, or on its ``predict_proba`` under a rank loss.

    Parameters
    ----------
    models : dict or list
        Estimators, or names for `make_model`. Those that differ only in ``method`` share a fit.
    datasets : dict or list
        Pairs ``(X, y)`` by name, or names of benchmark sets.
    losses : list or dict, optional
        By default Hamming, subset, rank and F1 loss for labels, and ``error`` for a class column.
        ``log_loss`` and ``calibration_error`` are added wherever a model gives probabilities.
    cv : int, splitter, or list of (train, test) positions
    groups, time, sample_weight : column name or array, optional
        The rows of a group are never on both sides of a split. With ``time``, the rows are cut
        into ``cv + 1`` periods, and each is tested on a fit to the earlier ones. Weights count in
        the fits and the scores, and a column that holds them is no feature.
    stratify : "auto" or bool
        Whether ``cv`` folds are iteratively stratified, or just shuffled. ``"auto"`` stratifies a
        class column only.
    n_jobs : int, optional
        Fits to run at once, through joblib.
    cache : path, optional
        A folder in which each fold's result is kept, so that an interrupted run resumes.

    Returns
    -------
    DataFrame
        A row for each ``dataset``, ``model`` and ``loss``: the ``mean`` over test rows and its
        ``standard_error``, the mean of the best ``constant`` answer, the share of decisions
        ``proved`` optimal, and for an average fold the learned ``arcs``, ``fit_seconds`` and
        ``predict_seconds``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> compare(["naive"], {"iris": load_iris(return_X_y=True)}, progress=False)["loss"].tolist()
    ['error', 'log_loss', 'calibration_error']
    """
    named = _named_models(models)
    fits = _shared_fits(named)
    cv = list(cv) if isinstance(cv, Iterator) else cv
    plans = {}
    for name, (X, y) in _named_datasets(datasets).items():
        problem = Problem(X, y, losses, fits[0][0], groups, time, sample_weight)
        plans[name] = problem, problem.splits(cv, stratify, random_state)
    tables = _summaries(fits, list(plans.values()), False, n_jobs, progress, cache)
    places = {name: at for at, name in enumerate(named)}
    tables = [own.iloc[own["model"].map(places).argsort(kind="stable")] for own in tables]
    table = pd.concat(tables, keys=list(plans), names=["dataset"]).reset_index("dataset")
    return table.drop(columns="decision").reset_index(drop=True)


def loss_table(
    model: Any,
    X: Any,
    y: Any,
    losses: Any = None,
    *,
    cv: Any = 3,
    groups: Any = None,
    time: Any = None,
    sample_weight: Any = None,
    stratify: bool | str = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Cross-validate one model, and score the decision for each loss under every loss.

    The arguments are those of `compare`.

    Returns
    -------
    DataFrame
        A row for each decision and a column for each loss; then the model's ``log_loss`` and
        ``calibration_error``, and the share of rows ``proved`` optimal. A ranking is no label
        vector, so its row is NaN under the losses that need one. The last row, ``(constant)``,
        is the best answer under each loss that ignores the features.

    Examples
    --------
    >>> from bayesnet_mlc import make_artificial
    >>> table = loss_table("pcc", *make_artificial("dependent", 3000), ["hamming", "subset"])
    >>> table[["hamming", "subset"]].idxmin().tolist()
    ['hamming', 'subset']
    """
    fits = _shared_fits(_named_models([model]))
    problem = Problem(X, y, losses, fits[0][0], groups, time, sample_weight)
    plan = problem, problem.splits(cv, stratify, random_state)
    (summary,) = _summaries(fits, [plan], True, n_jobs, progress, None)
    means = summary.pivot(index="decision", columns="loss", values="mean")
    table = means.loc[list(problem.losses), list(problem.losses)].rename_axis(columns=None)
    for measure in PROBABILITY_MEASURES:
        if measure in means:
            table[measure] = means.at[measure, measure]
    table.loc["(constant)"] = summary.groupby("loss")["constant"].first()
    if losses is None and "error" in table:
        table.insert(1, "accuracy", 1 - table["error"])
    table["proved"] = summary.groupby("decision")["proved"].first()
    return table.dropna(axis=1, how="all")


def _summaries(
    fits: list[Fit], plans: list[Plan], crossed: bool, n_jobs: Any, progress: bool, cache: Any
) -> list[pd.DataFrame]:
    """Run each fit on each split, and pool each plan's folds.

    If ``crossed``, each decision is scored under every loss. With ``cache``, each trial's records
    are stored as soon as they are there.
    """
    trials, paths = [], []
    for problem, splits in plans:
        parts = problem.X, problem.y, problem.losses, problem.space.positive, problem.weights
        data = None if cache is None else _fingerprint((*parts, problem.groups))
        for fit, split in product(fits, splits):
            trials.append((problem, fit, split))
            paths.append(None if cache is None else _cache_path(cache, data, fit, split))
    records: list[Any] = [path and _stored(path) for path in paths]
    waiting = [at for at, own in enumerate(records) if not own]
    work, unit = partial(_trial, crossed), "fit" if progress else None
    jobs = zip(*(trials[at] for at in waiting), strict=True)
    for job, found in as_finished(work, *jobs, n_jobs=n_jobs, workers="processes", progress=unit):
        records[waiting[job]] = found
        if path := paths[waiting[job]]:
            with atomic_write(path) as file:
                file.write(json.dumps(found).encode())
    results = iter(records)
    return [_pooled(islice(results, len(fits) * len(plan[1])), *plan) for plan in plans]


def _trial(crossed: bool, problem: Problem, fit: Fit, split: Split) -> list[Record]:
    """Fit once, and give a record for each name, decision and measure."""
    start, records = perf_counter(), []
    model, X = problem.fit(fit[0], *split)
    shared = {"fit_seconds": perf_counter() - start, "arcs": _n_arcs(model)}
    for name, settings in fit[1].items():
        predict = partial(Predictions, model.set_params(**settings), X, problem.space)
        found = _measured(problem, predict, split[1], crossed)
        records += [{"model": name} | record | shared for record in found]
    return records


def _measured(
    problem: Problem, predict: Callable[[], Predictions], test: Indices, crossed: bool = False
) -> Iterator[Record]:
    """Score each loss's decision under that loss, or if ``crossed`` under every loss."""
    truth, weights, said = problem.codes[test], problem.weights[test], predict()

    def record(decision: str, loss: str, terms: Floats) -> Record:
        mean, error = problem.mean_and_error(terms, test)
        spread = {"variance": len(test) * error**2, "weight": float(weights.sum())}
        return {"decision": decision, "loss": loss, "mean": mean, **spread}

    losses = {name: problem.for_rows(loss, test) for name, loss in problem.losses.items()}
    for decision, made_for in losses.items():
        start = perf_counter()
        # A comparison reports each loss's time, so its losses share no posterior.
        prediction, proved = (said if crossed else predict()).decide(made_for)
        facts = {"proved": proved, "predict_seconds": perf_counter() - start}
        for name, loss in losses.items():
            if name == decision or (crossed and _can_score(loss, made_for)):
                encoded = problem.encoded(prediction, loss)
                terms = loss.row_terms(problem.space, truth, encoded, weights)
                yield record(decision, name, terms) | facts
    if said.has_probabilities:
        start = perf_counter()
        found = said.log_losses(truth), said.calibration_terms(truth, weights)
        facts = {"proved": np.nan, "predict_seconds": perf_counter() - start}
        for name, terms in zip(PROBABILITY_MEASURES, found, strict=True):
            yield record(name, name, terms) | facts


def _pooled(results: Iterable[Any], problem: Problem, splits: list[Split]) -> pd.DataFrame:
    """Pool the folds. A row that is tested more than once counts once in the standard error."""
    n_tested = len(np.unique(np.concatenate([test for _, test in splits])))
    folds = pd.DataFrame(chain.from_iterable(results))
    found = (_measured(problem, partial(problem.constant, *split), split[1]) for split in splits)
    constants = pd.DataFrame(chain.from_iterable(found)).groupby("loss")
    rows, keys = [], ["model", "decision", "loss"]
    for names, own in folds.groupby(keys, sort=False):
        average = partial(np.average, weights=own["weight"])
        row = dict(zip(keys, names, strict=True), mean=average(own["mean"]))
        variance = average(own["variance"] + (own["mean"] - row["mean"]) ** 2)
        row["standard_error"] = np.sqrt(variance / max(n_tested - 1, 1))
        row["constant"] = average(constants.get_group(row["loss"])["mean"])
        row["proved"] = average(own["proved"])
        rows.append(row | dict(own[["arcs", "fit_seconds", "predict_seconds"]].mean()))
    return pd.DataFrame(rows)


def _can_score(loss: Loss, made_for: Loss) -> bool:
    """Say whether the prediction made for one loss has a form that another can score."""
    if made_for.may_abstain or made_for.actions != loss.actions:
        return False
    return loss.gives_scores or not made_for.gives_scores


def _n_arcs(model: Any) -> float:
    """Count the learned arcs: those between two targets, or between two features."""
    if not hasattr(model, "network_"):
        return np.nan
    graph = model.network_.graph
    return sum(graph.nodes[tail]["kind"] == graph.nodes[head]["kind"] for tail, head in graph.edges)


def _fingerprint(value: Any) -> str | None:
    """Give a hash of a value's content, or None if it holds something like a lambda."""
    try:
        return joblib.hash(value, hash_name="sha1")
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _cache_path(folder: FilePath, data: Any, fit: Fit, split: Split) -> Path:
    """Name a trial's file by all that its result depends on."""
    if None in (parts := (data, _fingerprint((__version__, fit, split)))):
        raise BayesNetError(
            "With cache=, models and losses must be picklable. Replace a lambda or a local "
            "function by one at the top level of a module."
        )
    Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder, f"{_fingerprint(parts)}.json")


def _stored(path: Path) -> list[Record] | None:
    try:
        records = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # A damaged result is worked out again.
        return None
    return records if isinstance(records, list) else None


def _shared_fits(models: dict[str, Any]) -> list[Fit]:
    """Group the models that differ only in how they decode, such as CC and PCC."""
    fits: dict[object, Fit] = {}
    for name, model in models.items():
        model, settings = clone(model), {}
        if hasattr(model, "posterior"):
            settings = {"method": model.method}
            model.set_params(method="auto")
        key = (_fingerprint(model) if settings else None) or (name,)
        fits.setdefault(key, (model, {}))[1][name] = settings
    return list(fits.values())


def _named_models(models: Any) -> dict[str, Any]:
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        pairs = [(m if isinstance(m, str) else type(m).__name__, m) for m in listed]
    named = {name: as_model(model) for name, model in pairs}
    if not named or len(named) < len(pairs):
        raise BayesNetError(
            "models needs one or more models with distinct names, not "
            f"[{listing(name for name, _ in pairs)}]. Name them in a dict."
        )
    return named


def _named_datasets(datasets: Any) -> dict[str, tuple[Any, Any]]:
    if isinstance(datasets, str):
        datasets = [datasets]
    if isinstance(datasets, list | tuple) and all(isinstance(name, str) for name in datasets):
        datasets = {name: name for name in datasets}
    if isinstance(datasets, Mapping) and datasets:
        pairs = {n: load_benchmark(d) if isinstance(d, str) else d for n, d in datasets.items()}
        if all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs.values()):
            return pairs
    raise BayesNetError(
        "datasets must be a dict such as {'mine': (X, y)}, or a list of benchmark names."
    )

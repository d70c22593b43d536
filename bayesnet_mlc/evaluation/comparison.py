"""Cross-validated losses of any models on any data sets."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.catalogue import load_benchmark
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.evaluation.folds import Split
from bayesnet_mlc.evaluation.model_names import as_model
from bayesnet_mlc.evaluation.runner import fingerprint, run_trials
from bayesnet_mlc.evaluation.trial import CONSTANT, PROBABILITY_MEASURES, Problem, Record, Trial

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
    plans, sampling = {}, {"groups": groups, "time": time, "sample_weight": sample_weight}
    for name, (X, y) in _named_datasets(datasets).items():
        problem = Problem.checked(X, y, losses, fits[0][0], **sampling)
        plans[name] = problem, problem.splits(cv, stratify, random_state)
    trials = {
        name: [Trial(*fit, problem, *split, crossed=False) for fit in fits for split in splits]
        for name, (problem, splits) in plans.items()
    }
    results = iter(run_trials([t for own in trials.values() for t in own], n_jobs, progress, cache))
    places = {name: at for at, name in enumerate(named)}
    tables = {
        name: _summary([next(results) for _ in own], *plans[name]).sort_values(
            "model", key=lambda column: column.map(places), kind="stable"
        )
        for name, own in trials.items()
    }
    table = pd.concat(tables, names=["dataset"]).reset_index("dataset")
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
    (fit,) = _shared_fits(_named_models([model]))
    sampling = {"groups": groups, "time": time, "sample_weight": sample_weight}
    problem = Problem.checked(X, y, losses, fit[0], **sampling)
    splits = problem.splits(cv, stratify, random_state)
    trials = [Trial(*fit, problem, *split, crossed=True) for split in splits]
    summary = _summary(run_trials(trials, n_jobs, progress, None), problem, splits)
    means = summary.pivot(index="decision", columns="loss", values="mean")
    table = means.loc[list(problem.losses), list(problem.losses)].rename_axis(columns=None)
    for measure in PROBABILITY_MEASURES:
        if measure in means:
            table[measure] = means.at[measure, measure]
    table.loc[CONSTANT] = summary.groupby("loss")["constant"].first()
    if losses is None and "error" in table:
        table.insert(1, "accuracy", 1 - table["error"])
    table["proved"] = summary.groupby("decision")["proved"].first()
    return table.dropna(axis=1, how="all")


def _summary(
    results: Sequence[list[Record]], problem: Problem, splits: Sequence[Split]
) -> pd.DataFrame:
    """Pool the folds. A row that is tested more than once counts once in the standard error."""
    n_tested = len(np.unique(np.concatenate([test for _, test in splits])))
    folds = pd.DataFrame([record for records in results for record in records])
    constants = pd.DataFrame(
        record
        for train, test in splits
        for record in problem.measured(partial(problem.constant, train, test), test, crossed=False)
    ).groupby("loss")
    rows = []
    for (model, decision, loss), own in folds.groupby(["model", "decision", "loss"], sort=False):
        average = partial(np.average, weights=own["weight"])
        mean = average(own["mean"])
        variance = average(own["variance"] + (own["mean"] - mean) ** 2)
        rows.append(
            {
                "model": model,
                "decision": decision,
                "loss": loss,
                "mean": mean,
                "standard_error": np.sqrt(variance / max(n_tested - 1, 1)),
                "constant": average(constants.get_group(loss)["mean"]),
                "proved": average(own["proved"]),
                **own[["arcs", "fit_seconds", "predict_seconds"]].mean(),
            }
        )
    return pd.DataFrame(rows)


def _shared_fits(models: dict[str, Any]) -> list[Fit]:
    """Group the models that differ only in how they decode, such as CC and PCC."""
    fits: dict[object, Fit] = {}
    for name, model in models.items():
        model, settings = clone(model), {}
        if hasattr(model, "posterior"):
            settings = {"method": model.method}
            model.set_params(method="auto")
        key = (fingerprint(model) if settings else None) or (name,)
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

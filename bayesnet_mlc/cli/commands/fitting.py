"""The commands that learn from a data file: fit, evaluate and bootstrap."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc import evaluation
from bayesnet_mlc.cli import cluster, inputs
from bayesnet_mlc.cli.arguments import given
from bayesnet_mlc.cli.commands.answers import AnswerTables, labels_of
from bayesnet_mlc.cli.losses import cost_loss, loss_of, states_a_loss
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import Tables, side_by_side, write_plot
from bayesnet_mlc.cli.training import model_name, new_model, tell_of_em, training_data
from bayesnet_mlc.decisions.decision import own_loss
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.encoding.training import encode_targets
from bayesnet_mlc.errors import BayesNetError, check_share, counted
from bayesnet_mlc.evaluation.model_names import N_FOLDS

# The method of `OutOfFold` behind each value of --report that is not its name.
_REPORTS = {"labels": "label_report", "confusion": "confusion_matrix"}
_CURVES = "roc", "precision_recall", "reliability", "risk_coverage"


def fit(arguments: Namespace) -> None:
    """Fit the model that is named, or the usual one."""
    if cluster.needs_cluster(arguments):
        with cluster.on_cluster(arguments) as data:
            name, model = _unfitted(arguments, data.first_targets)
            model.fit(data.X, data.y, data.weights)
        model.schema_.read_options.update(data.read_options)
        rows = counted(data.X.npartitions, "part")
    else:
        X, Y = training_data(arguments)
        weights = inputs.weights_of(arguments, X)
        name, model = _unfitted(arguments, Y)
        model.fit(X, Y, weights)
        rows = counted(len(X), "row")
    if arguments.min_tags is not None or arguments.max_tags:
        # The bounds go on the model's loss, which only its fit may have settled.
        model.set_params(loss=loss_of(arguments, own_loss(model), inputs.targets_of(model)))
    bm.save(model, arguments.output)
    tell(f"fitted {name} to {rows}, and saved {model.network_} in {arguments.output}")
    tell_of_em(model)


def _unfitted(arguments: Namespace, Y: Any) -> tuple[str, Any]:
    name = arguments.model or model_name(arguments, Y)
    model = new_model(name, arguments, Y)
    model.set_params(**given(memory_limit=arguments.memory_limit, n_jobs=arguments.jobs))
    if states_a_loss(arguments):
        targets = () if arguments.loss else encode_targets(Y).variables
        model.set_params(loss=loss_of(arguments, model.loss, targets))
        if targets:
            model.loss.check(LabelSpace(targets))
    if rules := inputs.constraints_of(arguments, list(Y) if Y.ndim == 2 else []):
        if "constraints" not in model.get_params():
            raise BayesNetError(f"Constraints are for labels, and {name} has one class column.")
        model.set_params(constraints=rules)
    return name, model


def evaluate(arguments: Namespace) -> Tables:
    """Cross-validate: one model under every decision and loss, or several side by side."""
    from bayesnet_mlc.evaluation.problem import MOST_SCORED_CELLS

    X, Y = training_data(arguments)
    options, n_folds = inputs.validation_options(arguments, X), arguments.folds or N_FOLDS
    names = arguments.model or [model_name(arguments, Y)]
    models = {name: new_model(name, arguments, Y) for name in names}
    first, is_report = models[names[0]], arguments.report or arguments.plot or arguments.by
    is_sampled = arguments.groups or arguments.time or arguments.weight
    is_plain = not (is_report or is_sampled or arguments.loss)
    if is_plain and Y.ndim == 2 and Y.size > MOST_SCORED_CELLS:
        tell(f"Ranking {Y.shape[1]:,} tags in {len(X):,} rows, {n_folds} folds")
        scores = {name: evaluation.ranking_report(m, X, Y, n_folds) for name, m in models.items()}
        return [pd.DataFrame(scores).reset_index()]
    targets = encode_targets(Y, positive=getattr(first, "positive", None)).variables
    costs = cost_loss(arguments, targets, X)
    losses = [costs] if costs else arguments.loss
    if is_report:
        if len(models) > 1 or len(losses) > 1:
            raise BayesNetError(
                "--report, --by and --plot are for one model and one loss. Name one of each."
            )
        if losses:  # A model that knows its loss finds its thresholds on held-out rows.
            first.set_params(loss=losses[0])
        table = _report(first, X, Y, arguments, options)
    elif len(models) == 1:
        table = evaluation.loss_table(first, X, Y, losses or None, **options).reset_index()
    else:
        data = {Path(arguments.data).name: (X, Y)}
        table = evaluation.compare(models, data, losses or None, **options).drop(columns="dataset")
    kept = " and ".join(filter(None, [arguments.time, arguments.groups]))
    folds = f"{n_folds}-fold cross-validation" + f" by {kept}" * bool(kept)
    tell(f"{', '.join(models)} on {len(X):,} rows, {folds}")
    return [table]


def _report(model: Any, X: Any, Y: Any, arguments: Namespace, options: dict[str, Any]) -> Any:
    """Give the table that ``--report`` names, and draw ``--plot``."""
    from bayesnet_mlc.evaluation.problem import column_of

    if arguments.by and arguments.report:
        raise BayesNetError("--by gives a table of its own. Leave --report out.")
    for name in arguments.by:  # A misspelt name is refused before the work.
        column_of(X, name, "by")
    held = evaluation.out_of_fold(model, X, Y, **options)
    own, constant = held.summary().loc["log_loss", ["value", "constant"]]
    tell(f"Decisions under {held.loss} loss. Log loss {own:.4g}; a constant has {constant:.4g}.")
    if arguments.plot:
        from bayesnet_mlc.plots.performance import draw_overview

        write_plot(arguments.plot, draw_overview, held.plot, _CURVES)
    if arguments.by:
        return held.subgroups(arguments.by).reset_index()
    kind = arguments.report or "labels"
    make = getattr(held, _REPORTS.get(kind, kind))
    table = make(arguments.state) if kind == "gains" else make()
    return table.reset_index(drop=table.index.name is None, allow_duplicates=True)


def bootstrap(arguments: Namespace) -> Tables:
    """Resample, and give the arcs or the intervals."""
    level = given(level=arguments.level)
    if level:
        check_share("--level", arguments.level)
    check_share("--consensus", arguments.consensus or 0, closed=True)
    X, Y = training_data(arguments)
    weights, name = inputs.weights_of(arguments, X), arguments.model or model_name(arguments, Y)
    if name == "best" and not arguments.model:  # Its graphs could not be compared between fits.
        name = "tan" if Y.ndim == 1 else "pcc"
    model = new_model(name, arguments, Y).fit(X, Y, weights)
    options = given(n=arguments.resamples, random_state=arguments.seed, n_jobs=arguments.jobs)
    fits = bm.bootstrap(model, X, Y, sample_weight=weights, progress=sys.stderr.isatty(), **options)
    tell(f"fitted {name} to {len(fits.models):,} resamples of {len(X):,} rows")
    if arguments.plot:
        write_plot(arguments.plot, bm.plot_network, model, support=fits)
    if arguments.interval:
        chunks = inputs.new_rows(arguments, model, path=arguments.interval)
        return (_intervals(model, partial(fits.interval, **level), *chunk) for chunk in chunks)
    if arguments.consensus is None:
        return [fits.arcs()]
    return [pd.DataFrame(fits.consensus(arguments.consensus), columns=["parent", "child"])]


def _intervals(model: Any, interval: Callable[[Any], Any], rows: Any, kept: Any) -> pd.DataFrame:
    """Give each probability of the model, followed by its interval's two ends."""
    rows = inputs.features_of(rows, model)
    proba = AnswerTables().probabilities(model.posterior(rows), labels_of(model))
    ends = [np.hstack(end) if isinstance(end, list) else end for end in interval(rows)]
    names = [name + part for name in proba for part in ("", " low", " high")]
    cells = np.stack([proba, *ends], axis=-1).reshape(len(rows), len(names))
    return side_by_side(kept, pd.DataFrame(cells, columns=names))

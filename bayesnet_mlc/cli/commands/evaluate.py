"""Cross-validate models, and tabulate decision against loss or report on each label."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import Any

from bayesnet_mlc import cli, evaluation
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.evaluation.model_names import MODEL_NAMES

# The method of `OutOfFold` behind each value of --report.
_REPORTS = {
    "labels": "label_report",
    "summary": "summary",
    "confusion": "confusion_matrix",
    "risk_coverage": "risk_coverage",
    "gains": "gains",
}
_CURVES = "roc", "precision_recall", "reliability", "risk_coverage"


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "--model",
        action="append",
        choices=MODEL_NAMES,
        metavar="NAME",
        help=f"{shared.MODELS}; repeat to compare",
    )
    add("--loss", action="append", metavar="NAME", help=f"{shared.LOSSES}; may be repeated")
    add(
        "--report",
        nargs="?",
        const="labels",
        choices=_REPORTS,
        help="report on one model's out-of-fold predictions (labels, if none is named)",
    )
    add("--plot", metavar="FILE", help="draw their ROC, precision-recall, reliability and risk")
    add("--state", metavar="NAME", help="the class or label of --report gains (the positive one)")
    add_validation(parser)
    shared.add_costs(parser)
    shared.add_table_output(parser, "text")
    shared.add_training(parser)


def add_validation(parser: ArgumentParser) -> None:
    """Add how rows are split, weighed and grouped for scoring."""
    group = parser.add_argument_group("validation")
    add = group.add_argument
    from_0, from_2 = (partial(shared.whole_number, least=least) for least in (0, 2))
    add("--folds", type=from_2, default=3, metavar="N", help="folds of cross-validation (3)")
    add("--seed", type=from_0, default=0, metavar="N", help="for the folds (0)")
    add("--groups", metavar="COLUMN", help="keep the rows that share its value in one fold")
    add("--time", metavar="COLUMN", help="test each period on a fit to the earlier ones")
    add("--by", action="append", metavar="COLUMN", help="score its subgroups; may be repeated")
    shared.add_jobs(group)


def validation_options(arguments: Namespace, X: Any) -> dict[str, Any]:
    """Give the options of `add_validation` as the library takes them. X loses its weights."""
    return {
        "cv": arguments.folds,
        "random_state": arguments.seed,
        "groups": arguments.groups,
        "time": arguments.time,
        "sample_weight": cli.inputs.weights_of(arguments, X),
        "n_jobs": arguments.jobs,
        "progress": sys.stderr.isatty(),
    }


def run(arguments: Namespace) -> None:
    """Cross-validate: one model under every decision and loss, or several side by side."""
    import pandas as pd

    from bayesnet_mlc.encoding.training import encode_targets
    from bayesnet_mlc.evaluation.trial import MOST_SCORED_CELLS

    cli.output.check_table_output(arguments)
    X, Y = cli.inputs.training_data(arguments)
    options = validation_options(arguments, X)
    names = arguments.model or [cli.inputs.usual_model_name(arguments, Y)]
    models = {name: cli.inputs.new_model(name, arguments, Y) for name in names}
    first = models[names[0]]
    is_plain = not (arguments.report or arguments.plot or arguments.by or arguments.loss)
    is_plain &= not (arguments.groups or arguments.time or arguments.weight)
    if is_plain and Y.ndim == 2 and Y.size > MOST_SCORED_CELLS:
        tell(f"Ranking {Y.shape[1]:,} tags in {len(X):,} rows, {arguments.folds} folds")
        scores = {n: evaluation.ranking_report(m, X, Y, arguments.folds) for n, m in models.items()}
        cli.output.write_tables([pd.DataFrame(scores).reset_index()], arguments)
        return
    targets = encode_targets(Y, positive=getattr(first, "positive", None)).variables
    if costs := cli.losses.cost_loss(arguments, targets, X):
        arguments.loss = [costs]
    if arguments.by and arguments.report:
        raise BayesNetError("--by gives a table of its own. Leave --report out.")
    if arguments.report or arguments.plot or arguments.by:
        table = _report(models, X, Y, arguments, options)
    elif len(models) == 1:
        table = evaluation.loss_table(first, X, Y, arguments.loss, **options).reset_index()
    else:
        data = {Path(arguments.data).name: (X, Y)}
        table = evaluation.compare(models, data, arguments.loss, **options).drop(columns="dataset")
    kept = " and ".join(filter(None, [arguments.time, arguments.groups]))
    folds = f"{arguments.folds}-fold cross-validation" + f" by {kept}" * bool(kept)
    tell(f"{', '.join(models)} on {len(X):,} rows, {folds}")
    cli.output.write_tables([table], arguments)


def _report(
    models: dict[str, Any], X: Any, Y: Any, arguments: Namespace, options: dict[str, Any]
) -> Any:
    """Give the table that ``--report`` names, and draw ``--plot``."""
    from bayesnet_mlc.evaluation.trial import column_of

    (model, *other_models), (loss, *other_losses) = models.values(), arguments.loss or [None]
    if other_models or other_losses:
        raise BayesNetError(
            "--report, --by and --plot are for one model and one loss. Name one of each."
        )
    if loss is not None:  # A model that knows its loss finds its thresholds on held-out rows.
        model.set_params(loss=loss)
    for name in arguments.by or ():  # A misspelt name is refused before the work.
        column_of(X, name, "by")
    held = evaluation.out_of_fold(model, X, Y, **options)
    own, constant = held.summary().loc["log_loss", ["value", "constant"]]
    tell(f"Decisions under {held.loss} loss. Log loss {own:.4g}; a constant has {constant:.4g}.")
    if arguments.plot:
        from bayesnet_mlc.plots.performance import draw_overview

        cli.output.write_plot(partial(draw_overview, held.plot, _CURVES), arguments.plot)
    if arguments.by:
        return held.subgroups(arguments.by).reset_index()
    state = {"state": arguments.state} if arguments.report == "gains" else {}
    table = getattr(held, _REPORTS[arguments.report or "labels"])(**state)
    return table.reset_index(drop=table.index.name is None, allow_duplicates=True)

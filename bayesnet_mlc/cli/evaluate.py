"""``bayesnet-mlc evaluate``."""

import sys
from argparse import Namespace
from pathlib import Path

from bayesnet_mlc import evaluation
from bayesnet_mlc.cli.inputs import check_output, training_data
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import write_tables
from bayesnet_mlc.evaluation.catalogue import default_model_name, make_model


def run(arguments: Namespace) -> None:
    """Cross-validate: one model under every decision and loss, or several side by side."""
    check_output(arguments.output, arguments.data)
    X, Y = training_data(arguments)
    names = arguments.model or [default_model_name(Y)]
    models = {name: make_model(name, **dict(arguments.set)) for name in names}
    options = {
        "cv": arguments.folds,
        "random_state": arguments.seed,
        "n_jobs": arguments.jobs,
        "progress": sys.stderr.isatty(),
    }
    if len(models) == 1:
        table = evaluation.loss_table(models[names[0]], X, Y, arguments.loss, **options)
        table = table.reset_index()
    else:
        data = {Path(arguments.data).name: (X, Y)}
        table = evaluation.compare(models, data, arguments.loss, **options).drop(columns="dataset")
    tell(f"{', '.join(models)} on {len(X):,} rows, {arguments.folds}-fold cross-validation")
    write_tables([table], arguments)

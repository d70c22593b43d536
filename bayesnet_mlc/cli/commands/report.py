"""Write one HTML file for a reviewer: scores, calibration, subgroups, effects and data."""

from argparse import ArgumentParser, Namespace

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.commands.effects import add_bootstrap
from bayesnet_mlc.cli.commands.evaluate import add_validation, validation_options
from bayesnet_mlc.cli.messages import tell


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("source", metavar="MODEL", help="a saved model")
    add("data", metavar="DATA", help="labelled rows, on which its settings are cross-validated")
    add("-o", "--output", required=True, metavar="FILE", help="an .html file")
    add("--unseen", action="store_true", help="the model was not fitted on DATA: score it as it is")
    add("--title", metavar="TEXT", help="the heading")
    add("--note", default="", metavar="TEXT", help="plain text to show under it")
    add("--weight", metavar="COLUMN", help="each row's weight")
    add_bootstrap(parser)
    add_validation(parser)
    shared.add_trust(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Score a saved model on labelled rows, and write the report."""
    model = cli.inputs.saved_model(arguments)
    X, y = cli.inputs.labelled_rows(arguments, model, arguments.data)
    options = validation_options(arguments, X)
    options |= {name: getattr(arguments, name) for name in ("unseen", "by", "title", "note")}
    if n := arguments.bootstrap:
        rows, weights = X[list(model.feature_names_)], options["sample_weight"]
        options["bootstrap"] = bm.bootstrap(model, rows, y, n, sample_weight=weights)
    bm.write_report(model, X, y, arguments.output, **options)
    tell(f"wrote {arguments.output}")

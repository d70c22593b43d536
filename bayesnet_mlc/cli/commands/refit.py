"""Fit a model or a network anew to a data file, in the way that it was fitted."""

from argparse import ArgumentParser, Namespace
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError, counted


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    shared.add_network_change(parser)
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    add = parser.add_argument
    add("--prior-strength", type=float, metavar="ROWS", help="what the present tables count as (0)")
    add("--hidden", action="append", default=[], metavar="NAME", help="a variable with no column")
    add("--weight", metavar="COLUMN", help="each row's weight (the column of the model's own fit)")
    add("--no-em", action="store_true", help="count only complete families, in place of EM")
    add("--em-steps", type=shared.whole_number, metavar="N", help="the most steps of EM")
    add("--em-tol", type=float, metavar="GAIN", help="stop at this gain in log likelihood a row")
    add("--memory-limit", type=shared.whole_number, metavar="BYTES", help="working memory")
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Refit, write the result, and say how EM went."""
    source = cli.inputs.model_or_network(arguments)
    reading = cli.inputs.reading_options(arguments)
    rows = bm.read_table(arguments.data, like=source, **reading)
    names = "em_steps", "em_tol", "memory_limit"
    options = cli.inputs.given(**{name: getattr(arguments, name) for name in names})
    options |= {"missing": "skip"} if arguments.no_em else {}
    if is_model := hasattr(source, "network_"):
        arguments.weight = arguments.weight or source.schema_.read_options.get("weight")
    # Read like the source, a column that it doesn't know would stay text.
    weights = arguments.weight and cli.inputs.weights_of(
        arguments, bm.read_table(arguments.data, **reading)
    )
    if is_model and not arguments.prior_strength and not arguments.hidden:
        fitted = _refitted_model(source, rows, weights, options, arguments)
    elif is_model and not _is_counted(source):
        raise BayesNetError(
            "--prior-strength and --hidden count rows into tables, and this model was fitted in "
            "another way. Leave them out, and put the old rows in the file beside the new ones."
        )
    else:
        network = cli.networks.single_network(source, hidden=arguments.hidden)
        fitted = network.fit(rows, arguments.prior_strength or 0, sample_weight=weights, **options)
        cli.networks.write_changed(source, fitted, arguments.output)
    network = getattr(fitted, "network_", fitted)
    tell(f"refitted {network} to {counted(len(rows), 'row')}, and wrote {arguments.output}")
    cli.networks.tell_of_em(fitted)


def _refitted_model(
    model: Any, rows: Any, weights: Any, options: dict[str, Any], arguments: Namespace
) -> Any:
    from bayesnet_mlc.datasets.file_targets import targets_like
    from bayesnet_mlc.models.base import refitted

    if options.keys() - model.get_params():
        raise BayesNetError(f"{type(model).__name__} runs no EM. Leave out the options of EM.")
    targets = targets_like(rows, model, arguments.data)
    X = rows[[name for name in model.schema_.names if name in rows]]
    y = targets.iloc[:, 0] if model.single_target_ else targets
    model = refitted(model.set_params(**options), X, y, weights)
    if arguments.output.lower().endswith(".bnm"):
        bm.save(model, arguments.output)
    else:
        bm.write_network(model.network_, arguments.output)
    return model


def _is_counted(model: Any) -> bool:
    options = model.get_params()
    is_boosted = isinstance(options.get("structure"), str) and options["structure"] == "boosted"
    return (
        "smoothing" in options and options.get("parameters") != "discriminative" and not is_boosted
    )

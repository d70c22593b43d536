"""Rank a model's features, and give their effects or each row's contributions."""

from argparse import ArgumentParser, Namespace
from functools import partial

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.errors import BayesNetError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("source", metavar="MODEL", help="a saved model")
    add("data", metavar="DATA", help=shared.DATA)
    table = parser.add_mutually_exclusive_group().add_argument
    table("--feature", action="append", metavar="NAME", help="its effect; twice for a pair's")
    table("--contributions", action="store_true", help="each feature's part in each row")
    add("--state", metavar="NAME", help="the class or label whose odds are split (the positive)")
    add("--plot", metavar="FILE", help="draw the effects")
    add_bootstrap(parser)
    shared.add_keep(parser)
    shared.add_table_output(parser, "text")
    shared.add_trust(parser)
    shared.add_reading(parser)


def add_bootstrap(parser: ArgumentParser) -> None:
    """Add the number of resamples behind the effects' bands."""
    parser.add_argument(
        "--bootstrap", type=shared.whole_number, metavar="N", help="bands from N fits to DATA"
    )


def run(arguments: Namespace) -> None:
    """Give the importance of all features, unless another table is asked for."""
    cli.output.check_table_output(arguments)
    model, state, resampled = cli.inputs.saved_model(arguments), arguments.state, None
    if arguments.contributions:
        if arguments.plot or arguments.bootstrap:
            raise BayesNetError("--plot and --bootstrap are for effects, not for --contributions.")
        chunks = cli.inputs.new_rows(arguments, model, shared.CHUNK_ROWS)
        parts = ((kept, bm.contributions(model, chunk, state)) for chunk, kept in chunks)
        cli.output.write_tables((cli.output.side_by_side(*own) for own in parts), arguments)
        return
    if arguments.bootstrap:
        X, y = cli.inputs.labelled_rows(arguments, model, arguments.data)
        resampled = bm.bootstrap(model, X[list(model.feature_names_)], y, arguments.bootstrap)
    else:
        X = bm.read_table(arguments.data, like=model, **cli.inputs.reading_options(arguments))
    if feature := arguments.feature and tuple(arguments.feature):
        table = bm.effect(model, X, feature, state, bootstrap=resampled)
    else:
        table = bm.importance(model, X, state)
    if arguments.plot:
        draw = partial(bm.plot_effects, model, X, feature, state, bootstrap=resampled)
        cli.output.write_plot(draw, arguments.plot)
    cli.output.write_tables([table.reset_index(allow_duplicates=True)], arguments)

"""Compare new rows with a model's training rows: which columns changed, and which rows are odd."""

from argparse import ArgumentParser, Namespace

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("source", metavar="MODEL", help="a saved model")
    parser.add_argument("data", metavar="DATA", help=shared.DATA)
    parser.add_argument("--unusual", action="store_true", help="each row's oddest cell instead")
    shared.add_keep(parser)
    shared.add_table_output(parser, "text")
    shared.add_trust(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Read the file a chunk at a time, so that it may be of any size."""
    from bayesnet_mlc.analysis.monitoring import drift_of_batches

    cli.output.check_table_output(arguments)
    model = cli.inputs.saved_model(arguments)
    chunks = cli.inputs.new_rows(arguments, model, shared.CHUNK_ROWS)
    if arguments.unusual:
        tables = (cli.output.side_by_side(kept, bm.unusual(model, rows)) for rows, kept in chunks)
        cli.output.write_tables(tables, arguments)
    else:
        table = drift_of_batches(model, (rows for rows, _ in chunks))
        cli.output.write_tables([table.reset_index()], arguments)

"""Give sets of classes or labels that hold the truth at a stated rate."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("source", metavar="MODEL", help="a saved model")
    add("calibration", metavar="CALIBRATION", help="labelled rows that the model has not seen")
    add("data", nargs="?", metavar="DATA", help="the rows to answer")
    add("--coverage", type=float, default=0.9, metavar="SHARE", help="(0.9)")
    add("--by-class", action="store_true", help="reach the coverage within every class")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--labels", action="store_true", help="1 or 0 where sure, else empty")
    answer.add_argument("--report", action="store_true", help="the coverage on labelled DATA")
    answer.add_argument(
        "--precision", type=float, metavar="SHARE", help="give thresholds that reach this instead"
    )
    add("--max-size", type=shared.whole_number, default=10_000, metavar="N", help="of a set")
    shared.add_keep(parser)
    shared.add_table_output(parser, "csv")
    shared.add_trust(parser)
    shared.add_reading(parser)


def run(arguments: Namespace) -> None:
    """Calibrate on one file, and answer for another."""
    if (arguments.precision is None) == (arguments.data is None):
        raise BayesNetError("Name either a file of rows to answer, or a --precision to reach.")
    cli.output.check_table_output(arguments)
    model = cli.inputs.saved_model(arguments)
    X, y = cli.inputs.labelled_rows(arguments, model, arguments.calibration)
    if arguments.precision is not None:
        tables: Any = [bm.precision_thresholds(model, X, y, arguments.precision).reset_index()]
    else:
        sure = bm.conformal(model, X, y, arguments.coverage, by_class=arguments.by_class)
        tell(f"calibrated on {len(X):,} rows for a coverage of {arguments.coverage}")
        tables = _tables(model, sure, arguments)
    cli.output.write_tables(tables, arguments)


def _tables(model: Any, sure: Any, arguments: Namespace) -> Iterator[Any]:
    if arguments.report:
        report = sure.report(*cli.inputs.labelled_rows(arguments, model, arguments.data))
        yield report.reset_index(names="label")
        return
    for chunk, kept in cli.inputs.new_rows(arguments, model, shared.CHUNK_ROWS):
        rows = chunk.drop(columns=list(model.network_.targets), errors="ignore")
        if arguments.labels:
            yield cli.output.side_by_side(kept, sure.labels(rows).convert_dtypes())
            continue
        sets = sure.sets(rows, max_size=arguments.max_size)
        if n_empty := len(rows) - sets.index.get_level_values(0).nunique():
            tell(f"{n_empty:,} rows have an empty set, and so no line")
        yield cli.answer_tables.numbered(cli.answer_tables.ranked_lines(sets), kept)

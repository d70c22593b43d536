"""Refit a model to resamples, for each arc's support or an interval for each probability."""

import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import check_share


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add, from_zero = parser.add_argument, partial(shared.whole_number, least=0)
    shared.add_model(parser, "as for fit (default: tan for one class column, pcc for labels)")
    add("-n", "--resamples", type=shared.whole_number, default=200, metavar="N", help="(200)")
    add("--seed", type=from_zero, default=0, metavar="N", help="for the resamples (0)")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument(
        "--consensus", type=float, metavar="SHARE", help="only the arcs with this much support"
    )
    answer.add_argument("--interval", metavar="FILE", help="give intervals for these rows instead")
    add("--level", type=float, default=0.95, metavar="SHARE", help="of the intervals (0.95)")
    add("--plot", metavar="FILE", help="also draw the fit to all rows, with each arc's support")
    shared.add_keep(parser)
    shared.add_jobs(parser)
    shared.add_table_output(parser, "text")
    shared.add_training(parser)


def run(arguments: Namespace) -> None:
    """Resample, and write the arcs or the intervals."""
    check_share("--level", arguments.level)
    check_share("--consensus", arguments.consensus or 0, closed=True)
    cli.output.check_table_output(arguments)
    X, Y = cli.inputs.training_data(arguments)
    weights = cli.inputs.weights_of(arguments, X)
    name, model = cli.inputs.chosen_model(arguments, Y, graphs_only=True)
    model.fit(X, Y, weights)
    options = {"n_jobs": arguments.jobs, "progress": sys.stderr.isatty(), "sample_weight": weights}
    resampled = bm.bootstrap(model, X, Y, arguments.resamples, arguments.seed, **options)
    tell(f"fitted {name} to {arguments.resamples:,} resamples of {len(X):,} rows")
    if arguments.plot:
        cli.output.write_plot(lambda: bm.plot_network(model, support=resampled), arguments.plot)
    if arguments.interval:
        chunks = cli.inputs.new_rows(arguments, model, shared.CHUNK_ROWS, arguments.interval)
        tables: Any = (_intervals(model, resampled, arguments.level, *chunk) for chunk in chunks)
    elif arguments.consensus is None:
        tables = [resampled.arcs()]
    else:
        import pandas as pd

        arcs = resampled.consensus(arguments.consensus)
        tables = [pd.DataFrame(arcs, columns=["parent", "child"])]
    cli.output.write_tables(tables, arguments)


def _intervals(model: Any, resampled: Any, level: float, rows: Any, kept: Any) -> Any:
    """Give each probability of the model, followed by its interval's two ends."""
    import numpy as np
    import pandas as pd

    rows = rows.drop(columns=list(model.network_.targets), errors="ignore")
    proba = cli.answer_tables.AnswerTables().probabilities(
        model.posterior(rows), cli.answer_tables.labels_of(model)
    )
    ends = [
        np.hstack(end) if isinstance(end, list) else end for end in resampled.interval(rows, level)
    ]
    names = [name + part for name in proba for part in ("", " low", " high")]
    cells = np.stack([proba, *ends], axis=-1).reshape(len(rows), len(names))
    return cli.output.side_by_side(kept, pd.DataFrame(cells, columns=names))

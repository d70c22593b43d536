"""Print a model's or a network's variables, arcs and tables."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import printable
from bayesnet_mlc.errors import BayesNetError, listing

_ROWS_IN_SUMMARY = 50  # About one screen.
_STATES_IN_SUMMARY = 6  # About one line.


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("source", metavar="SOURCE", help=shared.SOURCE)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--arcs", action="store_true", help="every arc and its strength")
    part.add_argument("--variables", action="store_true", help="every variable and its states")
    part.add_argument("--cpd", metavar="VARIABLE", help="one variable's table or weights")
    part.add_argument("--history", action="store_true", help="the arcs as a search found them")
    part.add_argument(
        "--export",
        metavar="FILE",
        help="write a .bif, .xmlbif, .net, .xdsl, .onnx, .dot or .graphml file",
    )
    parser.add_argument(
        "--bins", type=int, metavar="N", help="with --export, cut each Gaussian number into N bins"
    )
    shared.add_table_output(parser, "text")
    shared.add_trust(parser)


def run(arguments: Namespace) -> None:
    """Print a model or a network, or one part of it, or write it for another tool."""
    if arguments.export and (arguments.output or arguments.format):
        raise BayesNetError("--export names its own file and format. Leave out -o and --format.")
    if arguments.bins is not None and not arguments.export:
        raise BayesNetError("--bins belongs to an export. Name its file with --export.")
    cli.output.check_table_output(arguments)
    source = cli.inputs.model_or_network(arguments)
    network = getattr(source, "network_", source)
    if arguments.export:
        _export(source, network, arguments.export, arguments.bins)
    elif arguments.cpd:
        node = network.cpd(arguments.cpd)
        cli.output.write_tables([_cpd(node)], arguments)
    elif arguments.history:
        cli.output.write_tables([_history(source)], arguments)
    elif arguments.variables:
        cli.output.write_tables([_variables(network)], arguments)
    elif arguments.arcs or cli.output.format_of(arguments) != "text":
        cli.output.write_tables([network.arcs()], arguments)
    else:
        cli.output.write_text(map(printable, _summary(source, network)), arguments.output)


def _export(source: Any, network: Any, path: str, bins: int | None) -> None:
    if path.lower().endswith(".onnx"):
        from bayesnet_mlc._files import atomic_write

        exported = bm.to_onnx(source)
        with atomic_write(path) as file:
            file.write(exported.SerializeToString())
        return
    is_chain = network.inputs and not isinstance(network, bm.Pool)
    if is_chain and not path.lower().endswith((".dot", ".gv", ".graphml")):
        raise BayesNetError(
            "A chain's tables depend on its features. Export its graph instead: .dot or .graphml."
        )
    bm.write_network(network, path, bins=bins)


def _summary(source: Any, network: Any) -> Iterator[str]:
    if source is not network:
        yield f"{source}\n"
    yield f"{network}\n"
    if ignored := getattr(source, "ignored_features_", None):
        yield f"Left out: {listing(ignored)}\n"
    if (selection := getattr(source, "selection_", None)) is not None:
        tried = selection.reset_index(drop=selection.index.name is None).dropna(axis=1, how="all")
        yield f"\nWhat was tried, on held-out rows\n{cli.output.aligned(tried)}"
    arcs = network.arcs().sort_values("strength", key=abs, ascending=False, kind="stable")
    for title, option, table in (
        ("Variables", "--variables", _variables(network, _STATES_IN_SUMMARY)),
        ("Arcs, strongest first", "--arcs", arcs),
    ):
        yield f"\n{title}\n{cli.output.aligned(table.head(_ROWS_IN_SUMMARY))}"
        if len(table) > _ROWS_IN_SUMMARY:
            yield f"... and {len(table) - _ROWS_IN_SUMMARY:,} more, which {option} lists.\n"


def _variables(network: Any, most_states: int | None = None) -> Any:
    import pandas as pd

    kinds = dict.fromkeys(network.targets, "target") | dict.fromkeys(network.hidden, "hidden")
    rows = [
        (
            variable.name,
            kinds.get(variable.name, "feature"),
            "a Gaussian number"
            if variable.is_continuous
            else listing(variable.states, most_states or variable.size),
        )
        for variable in network.variables
    ]
    rows += [(name, "input", "a number") for node in network.inputs for name in node.numeric]
    rows += [
        (variable.name, "input", listing(variable.states, most_states or variable.size))
        for node in network.inputs
        for variable in node.categories
    ]
    return pd.DataFrame(rows, columns=["variable", "kind", "states"]).drop_duplicates()


def _cpd(node: Any) -> Any:
    frame = node.to_frame()
    prefix = f"{frame.columns.name}: " if node.variable.is_continuous else f"{node.name}="
    cells = frame.set_axis([f"{prefix}{column}" for column in frame.columns], axis=1)
    if frame.index.names == [None]:
        return cells
    return cli.output.side_by_side(frame.index.to_frame(), cells)


def _history(source: Any) -> Any:
    if not hasattr(source, "history_"):
        raise BayesNetError("Only a search has a history. Fit with --model hcs or superparent.")
    return source.history_

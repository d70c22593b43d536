"""Put corrected tables into a network or a saved model."""

from argparse import ArgumentParser, Namespace

from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import listing


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    shared.add_network_change(parser)
    parser.add_argument(
        "tables", nargs="+", metavar="TABLE", help="a file laid out as by show --cpd VARIABLE -o"
    )


def run(arguments: Namespace) -> None:
    """Exchange or add the nodes whose tables are given."""
    source = cli.inputs.model_or_network(arguments)
    network = cli.networks.single_network(source)
    nodes = [cli.networks.read_node(path, network) for path in arguments.tables]
    cli.networks.write_changed(source, network.replace(*nodes), arguments.output)
    tell(f"replaced {listing(node.name for node in nodes)}, and wrote {arguments.output}")

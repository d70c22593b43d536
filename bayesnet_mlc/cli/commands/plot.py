"""Draw a model or a network."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.errors import BayesNetError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("source", metavar="SOURCE", help=shared.SOURCE)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--posterior", action="store_true", help="prior and posterior bars in nodes")
    kind.add_argument("--cpd", metavar="VARIABLE", help="one variable's table or weights")
    kind.add_argument("--cmi", action="store_true", help="conditional mutual information")
    kind.add_argument("--history", action="store_true", help="a search's score, arc by arc")
    kind.add_argument(
        "--strongest", type=shared.whole_number, metavar="N", help="only the strongest arcs"
    )
    parser.add_argument("--support", metavar="FILE", help="arcs' support, from bootstrap -o FILE")
    parser.add_argument(
        "--focus", action="append", metavar="VARIABLE", help="only this node's neighbourhood"
    )
    parser.add_argument(
        "--radius",
        type=shared.whole_number,
        default=1,
        metavar="N",
        help="arcs out from --focus (1)",
    )
    parser.add_argument(
        "--max-nodes", type=shared.whole_number, metavar="N", help="the most nodes to draw"
    )
    placing = parser.add_mutually_exclusive_group()
    placing.add_argument(
        "--layout",
        choices=("auto", "arcs", "layers", "list"),
        help="auto uses the file's own positions; list ranks the posterior's bars",
    )
    for group, flag, kind_of_value, value, meaning in (
        (placing, "--position", _position, "X,Y", "where to draw a node, with Y growing downwards"),
        (parser, "--name", shared.name_and_value, "TEXT", "what to show in place of a name"),
        (parser, "--color", shared.name_and_value, "COLOUR", "a node's colour, such as gold"),
    ):
        group.add_argument(
            flag,
            action="append",
            type=kind_of_value,
            default=[],
            metavar=f"VARIABLE={value}",
            help=f"{meaning}; may be repeated",
        )
    shared.add_evidence(parser)
    shared.add_trust(parser)


def run(arguments: Namespace) -> None:
    """Draw a model or a network into a file."""
    source = cli.inputs.model_or_network(arguments)
    cli.output.write_plot(lambda: _draw(source, arguments), arguments.output)


def _position(text: str) -> tuple[str, tuple[float, float]]:
    name, point = shared.name_and_value(text)
    try:
        x, y = map(float, point.split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected VARIABLE=X,Y, not {text!r}") from None
    return name, (x, y)


def _draw(source: Any, arguments: Namespace) -> Any:
    evidence, names = cli.inputs.evidence_of(arguments.evidence, source), dict(arguments.name)
    given = {
        "focus": arguments.focus,
        "max_nodes": arguments.max_nodes,
        "layout": arguments.layout or dict(arguments.position),
        "colors": dict(arguments.color),
    }
    is_posterior = arguments.posterior or evidence or arguments.layout == "list"
    if arguments.support and (is_posterior or arguments.cpd or arguments.cmi or arguments.history):
        raise BayesNetError("--support applies only to a plain picture of the network.")
    options = {name: value for name, value in given.items() if value}
    if arguments.cpd or arguments.cmi or arguments.history:
        if evidence or options:
            raise BayesNetError(
                "--evidence, --focus, --max-nodes, --layout, --position and --color apply only to "
                "a picture of the network."
            )
        if arguments.cpd:
            return bm.plot_cpd(source, arguments.cpd, display_names=names)
        return (bm.plot_cmi if arguments.cmi else bm.plot_history)(source, display_names=names)
    options |= {"radius": arguments.radius, "display_names": names}
    if not is_posterior:
        support = arguments.support and cli.inputs.arc_support(arguments.support)
        return bm.plot_network(source, strongest=arguments.strongest, support=support, **options)
    if arguments.strongest:
        raise BayesNetError("--strongest does not go with --evidence. Use --focus instead.")
    return bm.plot_posterior(source, evidence or None, **options)

"""Write one HTML file in which anyone can query a model or a network."""

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("source", metavar="SOURCE", help=shared.SOURCE)
    add("-o", "--output", required=True, metavar="FILE", help="an .html file")
    add("--title", metavar="TEXT", help="default: the name of SOURCE")
    add("--note", default="", metavar="TEXT", help="to show under the title")
    add("--fitted-on", metavar="TEXT", help="what the data were, such as 'the 2024 intake'")
    add("--target", metavar="VARIABLE", help="what to decide at first (default: the model's own)")
    add("--loss", metavar="NAME", help="in place of the model's own")
    add("--support", metavar="FILE", help="arcs' support, from bootstrap -o FILE")
    words = partial(add, action="append", default=[], metavar="VARIABLE=TEXT")
    words("--name", type=shared.name_and_value, help="to show in place of a name; may be repeated")
    words("--unit", type=shared.name_and_value, help="a number's unit; may be repeated")
    words(
        "--state-name",
        nargs=3,
        metavar=("VARIABLE", "STATE", "TEXT"),
        help="to show in place of a state; may be repeated",
    )
    add(
        "--allow-training-rows",
        action="store_true",
        help="take an earlier release's kernel or tree nodes, which give training rows away",
    )
    shared.add_trust(parser)


def run(arguments: Namespace) -> None:
    """Write the page of a saved model or a network file."""
    state_names: dict[str, dict[str, str]] = {}
    for name, state, text in arguments.state_name:
        state_names.setdefault(name, {})[state] = text
    bm.write_page(
        cli.inputs.model_or_network(arguments),
        arguments.output,
        title=arguments.title or Path(arguments.source.removesuffix(".gz")).stem,
        note=arguments.note,
        fitted_on=arguments.fitted_on,
        target=arguments.target,
        loss=arguments.loss,
        support=arguments.support and cli.inputs.arc_support(arguments.support),
        display_names=dict(arguments.name),
        state_names=state_names,
        units=dict(arguments.unit),
        allow_training_rows=arguments.allow_training_rows,
    )

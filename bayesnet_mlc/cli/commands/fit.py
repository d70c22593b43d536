"""Fit a model to a data file, and save it."""

from argparse import ArgumentParser, Namespace

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    shared.add_model(parser)
    parser.add_argument("--loss", metavar="NAME", help=f"what predict minimises: {shared.LOSSES}")
    shared.add_label_rules(parser)
    parser.set_defaults(abstain=None, per_label=False)
    shared.add_training(parser)


def run(arguments: Namespace) -> None:
    """Fit the model that is named, or the usual one for these targets."""
    from bayesnet_mlc.decisions.usual import own_loss
    from bayesnet_mlc.encoding.training import encode_targets

    X, Y = cli.inputs.training_data(arguments)
    weights = cli.inputs.weights_of(arguments, X)
    name, model = cli.inputs.chosen_model(arguments, X, Y)
    if cli.losses.states_a_loss(arguments):
        targets = encode_targets(Y).variables
        model.set_params(loss=cli.losses.loss_of(arguments, model.loss, targets))
    if rules := cli.inputs.constraints_of(arguments, list(Y) if Y.ndim == 2 else []):
        if "constraints" not in model.get_params():
            raise BayesNetError(f"Constraints are for labels, and {name} has one class column.")
        model.set_params(constraints=rules)
    model.fit(X, Y, weights)
    if (
        arguments.min_tags is not None or arguments.max_tags
    ):  # They may bound a loss that fit chose.
        targets = tuple(map(model.network_.variable, model.network_.targets))
        model.set_params(loss=cli.losses.loss_of(arguments, own_loss(model), targets))
    bm.save(model, arguments.output)
    tell(f"fitted {name} to {len(X):,} rows, and saved {model.network_} in {arguments.output}")
    cli.networks.tell_of_em(model)

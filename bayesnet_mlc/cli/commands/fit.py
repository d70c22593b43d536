"""Fit a model to a data file, and save it."""

from argparse import ArgumentParser, Namespace
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.errors import BayesNetError, counted


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    shared.add_model(parser)
    parser.add_argument("--loss", metavar="NAME", help=f"what predict minimises: {shared.LOSSES}")
    shared.add_label_rules(parser)
    parser.set_defaults(abstain=None, per_label=False)
    shared.add_training(parser)
    group = parser.add_argument_group("large data")
    group.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler, or 'local'")
    meaning = "working memory; larger data is read in parts, on a local cluster"
    group.add_argument("--memory-limit", type=shared.whole_number, metavar="BYTES", help=meaning)
    shared.add_jobs(group)


def run(arguments: Namespace) -> None:
    """Fit the model that is named, or the usual one."""
    if cli.cluster.needs_cluster(arguments):
        with cli.cluster.on_cluster(arguments) as data:
            name, model = _unfitted(arguments, data.first_targets)
            model.fit(data.X, data.y, data.weights)
        model.schema_.read_options.update(data.read_options)
        rows = counted(data.X.npartitions, "part")
    else:
        X, Y = cli.inputs.training_data(arguments)
        weights = cli.inputs.weights_of(arguments, X)
        name, model = _unfitted(arguments, Y)
        model.fit(X, Y, weights)
        rows = counted(len(X), "row")
    if arguments.min_tags is not None or arguments.max_tags:
        _bound_labels(model, arguments)
    bm.save(model, arguments.output)
    tell(f"fitted {name} to {rows}, and saved {model.network_} in {arguments.output}")
    cli.networks.tell_of_em(model)


def _unfitted(arguments: Namespace, Y: Any) -> tuple[str, Any]:
    from bayesnet_mlc.decisions.loss import LabelSpace
    from bayesnet_mlc.encoding.training import encode_targets

    name, model = cli.inputs.chosen_model(arguments, Y)
    model.set_params(**cli.inputs.given(memory_limit=arguments.memory_limit, n_jobs=arguments.jobs))
    if cli.losses.states_a_loss(arguments):
        targets = () if arguments.loss else encode_targets(Y).variables
        model.set_params(loss=cli.losses.loss_of(arguments, model.loss, targets))
        if targets:
            model.loss.check(LabelSpace(targets))
    if rules := cli.inputs.constraints_of(arguments, list(Y) if Y.ndim == 2 else []):
        if "constraints" not in model.get_params():
            raise BayesNetError(f"Constraints are for labels, and {name} has one class column.")
        model.set_params(constraints=rules)
    return name, model


def _bound_labels(model: Any, arguments: Namespace) -> None:
    """Put the bounds on the model's loss, which only its fit may have settled."""
    from bayesnet_mlc.decisions.usual import own_loss

    targets = [model.network_.variable(name) for name in model.network_.targets]
    model.set_params(loss=cli.losses.loss_of(arguments, own_loss(model), targets))

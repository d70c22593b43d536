"""``bayesnet-mlc fit``."""

from argparse import Namespace

from bayesnet_mlc.cli.inputs import check_output, training_data
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.evaluation.catalogue import default_model_name, make_model
from bayesnet_mlc.exchange.saving import save


def run(arguments: Namespace) -> None:
    """Fit a model to a data file, and save it."""
    check_output(arguments.output, arguments.data)
    X, Y = training_data(arguments)
    name = arguments.model or default_model_name(Y)
    model = make_model(name, **dict(arguments.set)).fit(X, Y)
    save(model, arguments.output)
    tell(f"fitted {name} to {len(X):,} rows, and saved {model.network_} in {arguments.output}")

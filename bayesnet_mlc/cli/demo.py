"""``bayesnet-mlc demo``."""

from argparse import Namespace

from bayesnet_mlc.evaluation.demo import run_demo


def run(arguments: Namespace) -> None:
    """Fit, query and draw two models on bundled data."""
    run_demo(arguments.output)

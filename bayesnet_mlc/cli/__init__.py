"""The command line: arguments and printing, with no logic of its own."""

from bayesnet_mlc.cli.run import main

__all__ = ["main"]

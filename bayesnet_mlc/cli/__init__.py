"""The command line: arguments and printing, with no logic of its own."""

from typing import TYPE_CHECKING

import lazy_loader

from bayesnet_mlc.cli.run import main

# These load the numerical stack, so commands reach them as ``cli.inputs`` and so on, on first use.
if TYPE_CHECKING:
    from bayesnet_mlc.cli import answer_tables, cluster, inputs, losses, networks, output, paths
_LAZY = ["answer_tables", "cluster", "inputs", "losses", "networks", "output", "paths"]
__getattr__, _, _ = lazy_loader.attach(__name__, submodules=_LAZY)

__all__ = ["answer_tables", "cluster", "inputs", "losses", "main", "networks", "output", "paths"]

"""Classification with explicit Bayesian networks.

Every model is a Bayesian network. Every prediction is a query on it, then a decision under a loss.
The public names load on first use, so that importing the package costs nothing.
"""

from typing import Any

import lazy_loader

from bayesnet_mlc import _hooks
from bayesnet_mlc._version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _fit_network(*arguments: Any, **options: Any) -> Any:
    from bayesnet_mlc.learning.tables.refit import refit

    return refit(*arguments, **options)


def _draw_network(network: Any) -> str:
    from bayesnet_mlc.plots.structure import graph_html

    return graph_html(network)


_hooks.fit_network, _hooks.draw_network = _fit_network, _draw_network

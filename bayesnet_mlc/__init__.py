"""Classification with explicit Bayesian networks.

Every model is a Bayesian network. Every prediction is a query on it, then a decision under a loss.
The public names load on first use, so that importing the package costs nothing.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

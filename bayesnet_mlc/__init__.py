"""Classification with explicit Bayesian networks.

Every model is a Bayesian network. Every prediction is a query on it, then a decision under a loss.
"""

__version__ = "0.1.0"

"""Moved to `chain_fit`."""

from bayesnet_mlc.learning.chains.chain_fit import partitioned_fit

__all__ = ["partitioned_fit"]

"""These have moved."""

from bayesnet_mlc.learning.tables.tally import Family, Smoothing

__all__ = ["Family", "Smoothing"]

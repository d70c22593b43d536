"""These have moved."""

from bayesnet_mlc.learning.tables.held_out import TIE, Scoring

__all__ = ["TIE", "Scoring"]

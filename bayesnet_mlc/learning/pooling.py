"""The earlier names of what is now in `selection`."""

import numpy as np

from bayesnet_mlc._typing import Flags, Floats
from bayesnet_mlc.learning.selection import Verdict, about_as_good, pool_weights, select

__all__ = ["about_as_good", "choose", "pool_weights"]


def choose(
    likelihoods: Floats, row_weights: Floats, generative: Flags, readable: Flags, max_members: int
) -> Verdict:
    """Call `select` on probabilities."""
    losses = -np.log(np.maximum(likelihoods, 1e-300))
    return select(
        losses, row_weights, max_members=max_members, readable=readable, generative=generative
    )

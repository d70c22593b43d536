"""Moved."""

from bayesnet_mlc.decisions.decision import own_loss as own_loss
from bayesnet_mlc.decisions.wrappers import usual_loss as usual_loss

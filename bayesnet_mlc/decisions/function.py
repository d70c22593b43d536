"""Moved."""

from bayesnet_mlc.decisions.joint import FunctionLoss as FunctionLoss

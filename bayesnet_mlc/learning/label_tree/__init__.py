"""Probabilistic label trees: their shape, the weights of their nodes, and their calibration."""

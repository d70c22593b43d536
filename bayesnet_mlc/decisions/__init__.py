"""Losses: how each one scores a prediction, and the prediction that minimises its expectation."""

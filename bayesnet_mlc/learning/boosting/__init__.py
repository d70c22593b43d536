"""Gradient boosting, and the network of tables that is learned by it."""

"""Exact answers from a `LabelForest`, without a Python object for each node."""

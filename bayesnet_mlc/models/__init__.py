"""The estimators: each validates, encodes, calls a learner and holds a network."""

"""Networks of probability tables: counts, smoothing, and the ways to choose their arcs."""

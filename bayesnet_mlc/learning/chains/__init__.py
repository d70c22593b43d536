"""Learning classifier chains: their graphs, their nodes, and the dependence between labels."""

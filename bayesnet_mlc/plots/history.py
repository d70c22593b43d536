from bayesnet_mlc.plots.performance import plot_history as plot_history

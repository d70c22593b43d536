from bayesnet_mlc.analysis.contributions import reasons as reasons

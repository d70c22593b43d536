from bayesnet_mlc.plots.structure import graph_html as graph_html

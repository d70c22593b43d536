"""Inspect a learned graph, and save pictures of it in the current folder."""

from sklearn.datasets import load_wine

import bayesnet_mlc as bm

X, y = load_wine(return_X_y=True, as_frame=True)
model = bm.AugmentedNaiveBayes("tan").fit(X, y.rename("cultivar"))
network = model.network_

arcs = network.arcs().query("parent != 'cultivar'").nlargest(3, "strength")
print("The strongest arcs between features:")
print(arcs.to_string(index=False, float_format="{:.3f}".format))

child = arcs["child"].iloc[0]
print(f"\nThe Markov blanket of {child}: {', '.join(network.markov_blanket(child))}")

pictures = {
    "network.png": bm.plot_network(model),
    "posterior.png": bm.plot_posterior(model, {"alcohol": 13.9}, focus="alcohol", radius=2),
    "table.png": bm.plot_cpd(model, child),
    "information.png": bm.plot_cmi(model),
}
for name, ax in pictures.items():
    ax.figure.savefig(name)
print(f"\nSaved {', '.join(pictures)}")

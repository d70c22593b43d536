"""Made-up label data whose truth is known."""

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse


def linked(n_rows=300, n_features=4, n_labels=3, seed=0):
    """Each label depends on the features and on the label before it."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_features))
    Y = np.zeros((n_rows, n_labels), dtype=int)
    for label in range(n_labels):
        logits = X @ random.normal(size=n_features) * 0.7 + (3 * Y[:, label - 1] - 1.5) * (
            label > 0
        )
        Y[:, label] = random.logistic(size=n_rows) < logits
    return X, Y


def planted(parents, n_rows, seed=0):
    """Labels with the given parents (earlier labels), all driven by the same features."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 5))
    Y = np.zeros((n_rows, len(parents)), dtype=int)
    for label, own in enumerate(parents):
        weights = random.choice([-2.0, 2.0], len(own))
        logits = X @ random.normal(size=5) * 0.5 + (Y[:, own] - 0.5) @ weights
        Y[:, label] = random.logistic(size=n_rows) < logits
    return X, Y


def words(n_rows=300, n_words=60, seed=0):
    random = np.random.default_rng(seed)
    X = (random.random((n_rows, n_words)) < 0.08).astype(float)
    Y = random.logistic(size=(n_rows, 3)) < X @ random.normal(size=(n_words, 3)) * 3
    return sparse.csr_array(X), Y.astype(int)


def raw_table(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.normal(40, 10, n_rows),
            "town": random.choice(["Ayr", "Bude", "Cork"], n_rows),
            "member": random.random(n_rows) < 0.5,
            "rooms": random.integers(1, 5, n_rows),
        }
    )
    Y = pd.DataFrame(
        {
            "buys": np.where(X.age + random.normal(0, 5, n_rows) > 40, "yes", "no"),
            "moves": (X.town == "Ayr") ^ (random.random(n_rows) < 0.1),
            "plan": np.where(X.member, "gold", random.choice(["basic", "plus"], n_rows)),
        }
    )
    X.loc[::9, "age"] = X.loc[::11, "town"] = np.nan
    return X, Y


def label_graph(model):
    graph = nx.DiGraph(model.network_.graph)
    graph.remove_node("x")
    return graph


def weights_of(model):
    networks = getattr(model.network_, "members", [model.network_])
    return np.concatenate([c.to_frame().to_numpy().ravel() for n in networks for c in n.cpds])

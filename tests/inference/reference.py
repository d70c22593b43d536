"""Random networks, and slow, plain answers to check the fast ones against."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import softmax

import bayesnet_mlc as bm


def random_network(seed, n=6, most_states=3, density=0.5, zeros=0.0, sizes=None):
    rng = np.random.default_rng(seed)
    if sizes is None:
        sizes = np.where(rng.random(n) < 0.1, 1, rng.integers(2, most_states + 1, n))
    cpds = []
    for child in range(n):
        parents = [int(p) for p in rng.permutation(child) if rng.random() < density]
        table = rng.dirichlet(np.full(sizes[child], 0.7), [sizes[p] for p in parents])
        table[(rng.random(table.shape) < zeros) & (table < table.max(-1, keepdims=True))] = 0
        table /= table.sum(-1, keepdims=True)
        states = [f"s{state}" for state in range(sizes[child])]
        cpds.append(bm.TableCPD(f"v{child}", states, [f"v{p}" for p in parents], table))
    return bm.Network([cpds[at] for at in rng.permutation(n)])


def grouped_network(rng):
    """A class, and features below hidden groups that are linked to one another."""
    cpds = [bm.TableCPD("c", range(2), [], [0.4, 0.6])]
    for at in range(3):
        parents = ["c", *(f"g{earlier}" for earlier in range(at))]
        table = rng.random((2, 2, 4)) * [[1, 0, 0, 1], [0, 1, 1, 0]]
        cpds += [
            bm.TableCPD(f"g{at}", range(2), parents, rng.dirichlet([1, 1], [2] * len(parents))),
            bm.TableCPD(f"x{at}", range(4), ["c", f"g{at}"], table / table.sum(-1, keepdims=True)),
        ]
    return bm.Network(cpds, ["c"], hidden=["g0", "g1", "g2"])


def random_chain(seed, sizes, scale=1.5, bias=0.0, density=1.0, shuffle=False):
    """Labels y0, y1... with states 0, 1..., given the features f0 and f1."""
    rng = np.random.default_rng(seed)
    x = bm.Input(["f0", "f1"])
    order = rng.permutation(len(sizes)) if shuffle else range(len(sizes))
    cpds, earlier = [], []
    for label in order:
        parents = [p for p in earlier if rng.random() < density]
        later = sizes[label] - 1
        cpds.append(
            bm.LogisticCPD(
                f"y{label}",
                range(sizes[label]),
                [f"y{p}" for p in parents],
                rng.normal(0, scale, (sum(sizes[p] - 1 for p in parents), later)),
                rng.normal(bias, 1, later),
                input=x,
                weights=rng.normal(0, 1, (2, later)),
            )
        )
        earlier.append(label)
    return bm.Network(cpds, [f"y{label}" for label in range(len(sizes))])


def random_features(seed, n_rows):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 2)), columns=["f0", "f1"])


def random_evidence(network, seed, n_rows, names, share=0.6):
    rng = np.random.default_rng(seed)
    columns = {}
    for at, name in enumerate(names):
        values = rng.choice(np.array(network.variable(name).states, dtype=object), n_rows)
        columns[name] = np.where(rng.random(n_rows) < (share if at else 1), values, None)
    return pd.DataFrame(columns, index=range(n_rows))


def conditional(cpd, case, codes):
    given = [codes[parent] for parent in cpd.parents]
    if isinstance(cpd, bm.TableCPD):
        return cpd.table[tuple(given)]
    x = np.array([case[name] for name in cpd.input.features]) if cpd.input else np.empty(0)
    indicators = [
        code == state
        for code, parent in zip(given, cpd.parent_variables, strict=True)
        for state in range(1, parent.size)
    ]
    indicators = np.array(indicators, dtype=float)
    if isinstance(cpd, bm.LogisticCPD):
        return softmax([0, *(cpd.intercept + x @ cpd.weights + indicators @ cpd.parent_weights)])
    return cpd.classifier.predict_proba([[*x, *indicators]])[0]


def brute_force(network, targets, case, likelihoods=None):
    """P(targets, evidence) for one case, by visiting every state of every variable."""
    if isinstance(network, bm.Mixture):
        parts = [brute_force(member, targets, case, likelihoods) for member in network.members]
        return np.tensordot(network.weights, parts, 1)
    joint = np.zeros([network.variable(name).size for name in targets])
    allowed = [
        range(v.size) if pd.isna(case.get(v.name)) else [v.states.index(case[v.name])]
        for v in network.variables
    ]
    for setting in itertools.product(*allowed):
        codes = dict(zip(network.positions, setting, strict=True))
        mass = np.prod([conditional(cpd, case, codes)[codes[cpd.name]] for cpd in network.cpds])
        for name, values in (likelihoods or {}).items():
            mass *= values[codes[name]]
        joint[tuple(codes[name] for name in targets)] += mass
    return joint


def marginals_of(joint):
    axes = set(range(joint.ndim))
    sums = [joint.sum(axis=tuple(axes - {axis})) for axis in range(joint.ndim)]
    return np.concatenate(sums) / joint.sum()


def codes_of(network, frame):
    names = [name for name in frame.columns if name in network.positions]
    return [
        tuple(network.variable(name).states.index(row[name]) for name in names)
        for row in frame[names].to_dict("records")
    ]

"""Small networks and tables for the tests of exchange, and joints by brute force."""

import numpy as np

import bayesnet_mlc as bm


def random_network(states, parents, seed=0, targets=None):
    """Give random tables to variables with these states and parents."""
    random = np.random.default_rng(seed)
    cpds = []
    for name, own in states.items():
        given = parents.get(name, [])
        sizes = [len(getattr(states[n], "states", states[n])) for n in (*given, name)]
        cpds.append(bm.TableCPD(name, own, given, random.dirichlet(np.ones(sizes[-1]), sizes[:-1])))
    return bm.Network(cpds, targets)


def joint(network, names):
    """Multiply all the tables, and sum out all but ``names``."""
    axes = {name: at for at, name in enumerate(network.positions)}
    operands = []
    for cpd in network.cpds:
        operands += [cpd.table, [axes[name] for name in (*cpd.parents, cpd.name)]]
    return np.einsum(*operands, [axes[name] for name in names])


def assert_same_network(found, expected, tolerance=0.0):
    assert found.variables == expected.variables
    assert found.targets == expected.targets
    for cpd, twin in zip(found.cpds, expected.cpds, strict=True):
        assert cpd.parents == twin.parents
        assert list(map(type, cpd.states)) == list(map(type, twin.states))
        np.testing.assert_allclose(cpd.table, twin.table, rtol=0, atol=tolerance)

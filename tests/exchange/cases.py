"""Small networks and tables for the tests of exchange, and joints by brute force."""

import numpy as np
import pandas as pd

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


def made_up_rows(n_rows=120, seed=0):
    """Give features of every kind, three labels of different types, and a class."""
    random = np.random.default_rng(seed)
    size = random.normal(size=n_rows).round(2)
    colour = random.choice(["red", "green", "dark blue"], n_rows)
    wet = (colour == "red") ^ (random.random(n_rows) < 0.2)
    legs = np.where(wet ^ (size > 0), 2, random.choice([4, 6], n_rows))
    X = pd.DataFrame({"size": size, "colour": colour, "wet": wet, "legs": legs})
    X.loc[::17, "size"] = X.loc[5::23, "colour"] = None
    big = size + random.normal(scale=0.5, size=n_rows) > 0
    rare = big ^ wet ^ (random.random(n_rows) < 0.1)
    kind = np.where(big & rare, "bird", np.where(rare, "fish", "newt"))
    Y = pd.DataFrame(
        {"big": big.astype(int), "rare": rare, "tame": np.where(big | wet, "yes", "no")}
    )
    return X, Y, pd.Series(kind, name="kind")


def visits(n_rows, seed, zone="America/St_Johns"):
    """Add a date whose parts matter, a wide category and a telling blank."""
    X, _, y = made_up_rows(n_rows, seed)
    rng = np.random.default_rng(seed)
    seconds = rng.integers(15 * 10**8, 17 * 10**8, n_rows)
    when = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert(zone)
    y = y.mask(when.dt.hour < 5, "owl").mask(when.dt.day_of_week > 4, "fish")
    y = y.mask(when.dt.month == 2, "bird")
    shop = [f"shop {at}" for at in rng.zipf(1.3, n_rows) % 300]
    note = np.where((y == "owl") & (rng.random(n_rows) < 0.9), "yes", None)
    return X.assign(when=when, shop=shop, note=note, t0=1, t1=X["legs"] * 2.5), y

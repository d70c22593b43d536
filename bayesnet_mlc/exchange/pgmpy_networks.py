"""Networks to and from pgmpy, whose tables have the child's axis first where ours have it last."""

from typing import Any

import numpy as np

from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.exchange.declarations import Declaration, table_of
from bayesnet_mlc.exchange.tabulate import table_network
from bayesnet_mlc.network.network import Network


def to_pgmpy(network: Any, x: Any = None, *, bins: int | None = None) -> Any:
    """Convert to a pgmpy ``DiscreteBayesianNetwork`` with the same joint distribution.

    Parameters
    ----------
    network : Network, Mixture or fitted model
        A mixture gains a root variable, ``member``, that pgmpy sums out like any other.
    x : table of one row, optional
        The features, which a chain needs: the result is then P(labels | x). A label with k
        binary parents gets a table of 2^k rows.
    bins : int, optional
        Needed for Gaussian nodes. Each is cut into this many bins of equal probability, so the
        result is then approximate.

    Examples
    --------
    >>> from bayesnet_mlc import TableCPD
    >>> coin = Network([TableCPD("coin", ["heads", "tails"], [], [0.25, 0.75])])
    >>> to_pgmpy(coin).get_cpds("coin").values.tolist()
    [0.25, 0.75]
    """
    tables = table_network(network, x, bins)

    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork()
    model.add_nodes_from(list(tables.positions))
    model.latents = set(tables.hidden)
    model.add_edges_from([(parent, cpd.name) for cpd in tables.cpds for parent in cpd.parents])
    for cpd in tables.cpds:
        table = table_of(cpd)
        model.add_cpds(
            TabularCPD(
                cpd.name,
                cpd.variable.size,
                table.reshape(-1, cpd.variable.size).T.copy(),
                evidence=list(cpd.parents),
                evidence_card=list(table.shape[:-1]),
                state_names={v.name: list(v.states) for v in (cpd.variable, *cpd.parent_variables)},
            )
        )
    return model


def from_pgmpy(model: Any) -> Network:
    """Convert a pgmpy ``DiscreteBayesianNetwork`` that has a table for every node.

    States keep their values and types, and names become strings. Latent variables become hidden
    ones. Rounded rows are scaled to sum to 1.
    """
    from pgmpy.models import DiscreteBayesianNetwork

    if not isinstance(model, DiscreteBayesianNetwork):
        raise BayesNetError(
            f"from_pgmpy takes a pgmpy DiscreteBayesianNetwork, not a {type(model).__name__}."
        )
    cpds = {cpd.variable: cpd for cpd in model.get_cpds()}
    if bare := [node for node in model.nodes if node not in cpds]:
        raise BayesNetError(
            f"The pgmpy model has no CPD for {listing(bare)}. Fit it, or call add_cpds."
        )
    states = {node: list(cpd.state_names[node]) for node, cpd in cpds.items()}
    nodes = [_declaration(model, cpds[node], states).to_cpd() for node in model.nodes]
    return Network(nodes, hidden=[str(node) for node in model.nodes if node in model.latents])


def _declaration(model: Any, cpd: Any, states: dict[Any, list[Any]]) -> Declaration:
    name, *parents = cpd.variables
    if set(parents) != set(model.predecessors(name)):
        raise BayesNetError(
            f"The CPD of {name!r} is conditioned on [{listing(parents)}], but the graph gives it "
            f"the parents [{listing(model.predecessors(name))}]. Make them agree."
        )
    table = np.moveaxis(np.asarray(cpd.values, dtype=np.float64), 0, -1)
    for axis, parent in enumerate(parents):
        listed = list(cpd.state_names[parent])
        if set(listed) != set(states[parent]):
            raise BayesNetError(
                f"The CPD of {name!r} gives {parent!r} the states {listing(listed)}, but its own "
                f"CPD gives it {listing(states[parent])}. Make their state_names agree."
            )
        table = table.take([listed.index(state) for state in states[parent]], axis=axis)
    return Declaration(str(name), states[name], [str(parent) for parent in parents], table)

"""All marginals of a sparse graph of binary additive nodes with no evidence, in one pass.

Parents with no ancestor in common are independent, so their child's marginal follows from theirs.
That holds for every node of a forest. Only the other nodes need a schedule, and it covers just
their ancestors, which keeps its factors far smaller than those of the whole graph.
"""

from typing import cast

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Floats
from bayesnet_mlc.inference.engine import Cases, Engine, Estimate, Plan, Scope
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.network import Network

# The pass takes an exponential for each setting of a node's parents. Enumeration does not.
_MOST_PARENTS = 6


def entangled_nodes(network: Network, nodes: Scope) -> Scope:
    """Give those of ``nodes``, which come parents first, that the pass cannot answer."""
    lineages: dict[int, int] = {}  # A node and its ancestors, as the bits of a number.
    entangled = []
    for node in nodes:
        parents, lineage, shared = network.parent_positions[node], 1 << node, 0
        for parent in parents:
            shared |= lineage & lineages[parent]
            lineage |= lineages[parent]
        lineages[node] = lineage
        if shared or len(parents) > _MOST_PARENTS:
            entangled.append(node)
    return tuple(entangled)


def forward_pass(network: Network, targets: Scope, nodes: Scope, rest: Engine | None) -> Engine:
    """Plan the marginals of ``targets``, with those of any entangled nodes from ``rest``."""
    entangled = list(entangled_nodes(network, nodes))
    own = np.array(nodes)[~np.isin(nodes, entangled)]
    families = [network.parent_positions[node] for node in own]
    parents = np.array([parent for family in families for parent in family], dtype=np.intp)
    forms = [cast(AdditiveForm, network.forms[node]) for node in own]
    weights = np.concatenate([form.parent_weights[:, 0] for form in forms])
    arrays = own, network.logit_starts[own], np.cumsum([0, *map(len, families)]), parents, weights

    def marginals(cases: Cases) -> Estimate:
        values = np.empty((len(cases), len(network.cpds), 2))
        if rest:
            values[:, entangled] = rest.run(cases).values.reshape(len(cases), -1, 2)
        _pass_forward(arrays, np.ascontiguousarray(cases.logits), values)
        found = values.take(targets, axis=1).reshape(len(cases), -1)
        return Estimate.certain(np.zeros(len(cases)), found)

    other = rest.plan if rest else Plan("elimination", True, 0, 0, 0)
    cost = other.cost + sum(2 ** len(family) for family in families)
    largest = max(other.largest_factor, 2 << max(map(len, families)))
    memory = other.memory + 40 * len(network.cpds)  # Two copies of the marginals, and a(x).
    return Engine(
        Plan("elimination", True, cost, largest, memory, network.names_at(nodes)), marginals
    )


@compiled
def _pass_forward(arrays: tuple[Array, ...], logits: Floats, values: Floats) -> None:
    """Fill ``values``, rows × variables × states, for the nodes that are not entangled."""
    nodes, columns, bounds, parents, weights = arrays
    for row in range(len(logits)):
        for at, node in enumerate(nodes):
            first = second = 0.0
            for setting in range(1 << (bounds[at + 1] - bounds[at])):
                mass, logit = 1.0, logits[row, columns[at]]
                for arc in range(bounds[at], bounds[at + 1]):
                    state = setting >> (arc - bounds[at]) & 1
                    mass *= values[row, parents[arc], state]
                    logit += state * weights[arc]
                odds = np.exp(min(logit, 700.0))  # Any more would overflow.
                first += mass / (1.0 + odds)
                second += mass / (1.0 + odds) * odds
            values[row, node, 0], values[row, node, 1] = min(first, 1.0), min(second, 1.0)

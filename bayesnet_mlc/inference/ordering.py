"""Which variables matter to a query, and the order in which to eliminate them."""

import heapq
import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from bayesnet_mlc.network.network import Network

HOPELESS_CELLS = 2**40
_MOST_SCORED_NEIGHBOURS = 30
_WORTH_A_SECOND_TRY = 2_000

Neighbours = dict[int, set[int]]
Heuristic = Callable[[int, Neighbours, Sequence[int]], tuple[int, int]]


class TooWide(Exception):
    """Planning met a table so large that there is no point in going on."""

    def __init__(self, cells: int) -> None:
        self.cells = cells


def relevant_nodes(network: Network, nodes: Iterable[int]) -> tuple[int, ...]:
    """Give the nodes and their ancestors, parents first. The rest are barren: they sum to 1."""
    found = set(nodes) or {network.topological_order[0]}  # Even no question needs a factor.
    for node in reversed(network.topological_order):
        if len(found) == len(network.cpds):
            break
        if node in found:
            found.update(network.parent_positions[node])
    return tuple(node for node in network.topological_order if node in found)


def elimination_order(
    scopes: Iterable[Sequence[int]], sizes: Sequence[int], stages: Sequence[Iterable[int]]
) -> list[int]:
    """Order the variables of each stage in turn, by min-fill or min-size, whichever is cheaper."""
    neighbours: Neighbours = {}
    for scope in scopes:
        for node in scope:
            neighbours.setdefault(node, set()).update(other for other in scope if other != node)
    cost, order = _greedy_order(neighbours, sizes, stages, _by_fill)
    if cost < _WORTH_A_SECOND_TRY:
        return order
    try:
        return min((cost, order), _greedy_order(neighbours, sizes, stages, _by_size))[1]
    except TooWide:
        return order


def _greedy_order(
    graph: Neighbours, sizes: Sequence[int], stages: Sequence[Iterable[int]], heuristic: Heuristic
) -> tuple[int, list[int]]:
    neighbours = {node: set(others) for node, others in graph.items()}

    def score(node: int) -> tuple[int, int]:
        # A hub, such as the class of 2,000 features, is costly to score and goes last anyway.
        if len(neighbours[node]) > _MOST_SCORED_NEIGHBOURS:
            return HOPELESS_CELLS**2, len(neighbours[node])
        return heuristic(node, neighbours, sizes)

    cost, order = 0, []
    for stage in stages:
        scores = {node: score(node) for node in stage}
        heap = sorted((value, node) for node, value in scores.items())
        while heap:
            value, node = heapq.heappop(heap)
            if scores.get(node) != value:
                continue
            del scores[node]
            clique = neighbours.pop(node)
            cells = sizes[node] * math.prod(sizes[other] for other in clique)
            if cells > HOPELESS_CELLS:
                raise TooWide(cells)
            cost += cells
            order.append(node)
            for other in clique:
                neighbours[other] |= clique
                neighbours[other] -= {node, other}
            for other in clique & scores.keys():
                scores[other] = score(other)
                heapq.heappush(heap, (scores[other], other))
    return cost, order


def _by_size(node: int, neighbours: Neighbours, sizes: Sequence[int]) -> tuple[int, int]:
    return math.prod(sizes[other] for other in neighbours[node]), -sizes[node]


def _by_fill(node: int, neighbours: Neighbours, sizes: Sequence[int]) -> tuple[int, int]:
    pairs = combinations(neighbours[node], 2)
    fill = sum(sizes[a] * sizes[b] for a, b in pairs if b not in neighbours[a])
    return fill, _by_size(node, neighbours, sizes)[0]

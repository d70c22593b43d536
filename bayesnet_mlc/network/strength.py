"""Arc strengths for tables that came without training data."""

import math
from collections.abc import Sequence

import numpy as np
import opt_einsum
from scipy.special import entr

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.network.cpd import CPD, TableCPD

_MOST_CELLS = 2**24


def table_strengths(
    cpds: Sequence[CPD], position: int, targets: Sequence[str]
) -> list[tuple[str, float, str]]:
    """Give each parent's mutual information with a child, under the network's distribution.

    Between two features it is conditional on the child's target parents. Where the parents'
    distribution depends on an input or is too costly, they are taken as uniform, and the
    measure says so.
    """
    child = cpds[position]
    assert isinstance(child, TableCPD)
    parents = _parent_joint({cpd.name: cpd for cpd in cpds}, child)
    caveat = ", uniform parents" if parents is None else ""
    if parents is None:
        parents = np.full(child.table.shape[:-1], 1 / math.prod(child.table.shape[:-1]))
    family = parents[..., None] * child.table
    classes = [axis for axis, name in enumerate(child.parents) if name in targets]
    strengths = []
    for axis, name in enumerate(child.parents):
        given = [] if name in targets or child.name in targets else classes
        measure = "conditional mutual information" if given else "mutual information"
        strengths.append((name, _information(family, axis, given), measure + caveat))
    return strengths


def _parent_joint(cpds: dict[str, CPD], child: CPD) -> Floats | None:
    ancestors = list(child.parents)
    operands: list[object] = []
    for name in ancestors:
        cpd = cpds[name]
        if not isinstance(cpd, TableCPD):
            return None
        ancestors += [parent for parent in cpd.parents if parent not in ancestors]
        operands += [cpd.table, [*cpd.parents, name]]
    operands.append(list(child.parents))
    path, info = opt_einsum.contract_path(*operands, optimize="greedy")
    if info.largest_intermediate > _MOST_CELLS:
        return None
    return opt_einsum.contract(*operands, optimize=path)


def _information(family: Floats, parent: int, given: list[int]) -> float:
    def entropy(*axes: int) -> float:
        others = set(range(family.ndim)) - {*axes, *given}
        return float(entr(family.sum(axis=tuple(others))).sum())

    child = family.ndim - 1
    return max(0.0, entropy(parent) + entropy(child) - entropy(parent, child) - entropy())

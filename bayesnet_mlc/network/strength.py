"""Arc strengths for tables that came without training data."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.network.cpd import CPD, NOT_MEASURED
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.information import mutual_information

if TYPE_CHECKING:
    from bayesnet_mlc.network.network import Network

_MOST_CELLS = 2**24
"""Keeps the largest factor in the parents' joint distribution at 128 MB."""


def implied_strengths(network: "Network", child: CPD) -> list[tuple[str, float, str]]:
    """Give each parent's mutual information with a child, under the network's distribution.

    Between two features it is conditional on the child's target parents. Where the parents'
    distribution depends on an input or is too costly, they are taken as uniform, and the
    measure says so.
    """
    form, targets = network.forms[network.positions[child.name]], network.targets
    if not isinstance(form, TableForm):
        sources = (child.input.name, *child.parents) if child.input else child.parents
        return [(name, *NOT_MEASURED) for name in sources]
    if not child.parents:
        return []
    parents = _joint_of(network, child.parents)
    caveat = ", uniform parents" if parents is None else ""
    if parents is None:
        parents = np.full(form.parent_sizes, 1 / math.prod(form.parent_sizes))
    family = parents[..., None] * form.table
    classes = [axis for axis, name in enumerate(child.parents) if name in targets]
    strengths = []
    for axis, name in enumerate(child.parents):
        given = [] if name in targets or child.name in targets else classes
        measure = "conditional mutual information" if given else "mutual information"
        operands: list[Any] = [family, range(family.ndim), [*given, axis, family.ndim - 1]]
        pair = np.einsum(*operands)
        strengths.append((name, mutual_information(pair), measure + caveat))
    return strengths


def _joint_of(network: "Network", names: tuple[str, ...]) -> Floats | None:
    ancestors, operands = list(names), list[object]()
    for name in ancestors:
        parents, form = network.cpd(name).parents, network.forms[network.positions[name]]
        if not isinstance(form, TableForm):
            return None
        ancestors += [parent for parent in parents if parent not in ancestors]
        operands += [form.table, [*parents, name]]
    import opt_einsum

    path, info = opt_einsum.contract_path(*operands, names, optimize="greedy")
    fits = info.largest_intermediate <= _MOST_CELLS
    return opt_einsum.contract(*operands, names, optimize=path) if fits else None

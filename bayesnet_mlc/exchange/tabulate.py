"""Any model, network or mixture as one network of tables, which is all that other tools take."""

from typing import Any

import numpy as np

from bayesnet_mlc._typing import Matrix
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.binning import with_bins
from bayesnet_mlc.exchange.declarations import check_shape
from bayesnet_mlc.exchange.selector import with_selector
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.cpd import CPD, TableCPD
from bayesnet_mlc.network.forms import Form, TableForm
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import Pool

_SETTINGS_PER_CALL = 2**16  # Keeps the parents' codes for one call to a few megabytes.


def table_network(source: Any, x: Any = None, bins: int | None = None) -> Network:
    """Give the same distribution as tables alone: for a chain, that given the one row ``x``.

    Gaussian nodes can only be approximated, with ``bins`` bins each.
    """
    network = network_of(source)
    if isinstance(network, Pool):
        raise BayesNetError(
            "A pool averages its members' answers, which no single network of tables does. Export "
            "each of its .members and average their answers by its .weights, export its graph as "
            ".dot or .graphml, or fit one network of tables, as "
            "AutoClassifier(candidates=['boosted']) does."
        )
    row, network = _checked_row(source, network, x), with_bins(network, bins)
    if isinstance(network, Network):
        return _tabulated(network, row)
    return with_selector([_tabulated(member, row) for member in network.members], network.weights)


def _checked_row(source: Any, network: Network | Mixture, x: Any) -> Frame | None:
    if not network.inputs:
        if x is not None:
            raise BayesNetError(
                "x= is for a chain, whose tables depend on its features. This network's features "
                "are variables: leave x out, and give them as evidence."
            )
        return None
    if x is None:
        raise BayesNetError(
            "A chain's tables depend on its features. Pass them for one row, as x=X.iloc[[0]]."
        )
    if hasattr(x, "to_dict") and x.ndim == 1:
        x = x.to_dict()
    row = Frame.of(x) if source is network else source.schema_.read(x)
    if len(row) != 1:
        raise BayesNetError(f"x must be a table of one row, and has {len(row)}. Try X.iloc[[0]].")
    return row


def _tabulated(network: Network, row: Frame | None) -> Network:
    if all(isinstance(form, TableForm) for form in network.forms):
        return network
    for cpd in network.cpds:
        check_shape(cpd.name, _shape(cpd))
    design = network.input.design(row, "warn") if network.input and row else np.zeros((1, 0))
    nodes = zip(network.cpds, network.forms, strict=True)
    return network.replace(*(_as_table(cpd, form, design) for cpd, form in nodes))


def _as_table(cpd: CPD, form: Form, design: Matrix) -> CPD:
    if isinstance(form, TableForm):
        return cpd
    bound = form.bind(design)
    shape = _shape(cpd)
    table = np.empty(shape)
    rows = table.reshape(-1, shape[-1])
    for start in range(0, len(rows), _SETTINGS_PER_CALL):
        settings = np.arange(start, min(start + _SETTINGS_PER_CALL, len(rows)))
        codes = np.stack(np.unravel_index(settings, (*shape[:-1], 1)), axis=-1)[:, :-1]
        only_row = np.zeros(len(settings), dtype=np.intp)
        rows[settings] = np.exp(form.log_proba(bound, only_row, codes.astype(np.int16)))
    return TableCPD(cpd.name, cpd.variable, cpd.parents, table)


def _shape(cpd: CPD) -> tuple[int, ...]:
    return (*(parent.size for parent in cpd.parent_variables), cpd.variable.size)

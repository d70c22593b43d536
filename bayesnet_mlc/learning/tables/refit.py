"""New tables for a network that was written or read from a file: the work of `Network.fit`."""

from collections.abc import Collection
from typing import Any

import numpy as np

from bayesnet_mlc._options import NOT_NEGATIVE, one_of
from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import checked_weights
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.inference.query import query
from bayesnet_mlc.learning.em import EM, EM_OPTIONS
from bayesnet_mlc.learning.tables import em
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import MISSING

_OPTIONS = EM_OPTIONS | {"prior_strength": NOT_NEGATIVE, "missing": one_of("em", "skip")}


def refit(
    network: Network, data: Any, sample_weight: Any, memory_limit: float, **options: Any
) -> Network:
    """Give the network with tables from ``data``. `Network.fit` describes the options."""
    for name, legal in _OPTIONS.items():
        legal.check(name, options[name])
    if others := other_than_tables(network):
        raise BayesNetError(
            f"Network.fit estimates tables, and {listing(others)} are nodes of another kind. Fit "
            "the model that made them again, or replace them with TableCPDs."
        )
    sample = _encoded(network, data, sample_weight, memory_limit)
    present, strength = em.tables_of(network), options["prior_strength"]
    priors = [
        strength * _parents_joint(network, at)[..., None] * table if strength else 0.0
        for at, table in enumerate(present)
    ]

    def estimate(counts: em.Tables) -> em.Tables:
        return list(map(em.shares, map(np.add, counts, priors), present))

    if options["missing"] == "skip":
        return em.with_tables(network, estimate(em.family_counts(network, sample)))
    run = em.climb_tables(EM(options["em_steps"], options["em_tol"]), network, sample, estimate)
    vars(run.parameters).update({f"{name}_": value for name, value in run.report().items()})
    return run.parameters


def other_than_tables(network: Network) -> list[str]:
    """Name the nodes that are no tables."""
    return [cpd.name for cpd in network.cpds if not isinstance(cpd.form_for_queries(), TableForm)]


def warn_of_absent(absent: Collection[str]) -> None:
    """Say that variables count as hidden, since a misspelt column looks just the same."""
    if absent:
        warn(
            f"The data has no column for {listing(absent)}, which will count as hidden. If that "
            f"is meant, say so with {option('hidden')}."
        )


def _encoded(network: Network, data: Any, sample_weight: Any, memory_limit: float) -> Sample:
    frame = Frame.of(data).respelt(list(network.positions))
    present = [at for name, at in network.positions.items() if name in frame]
    if not present:
        raise BayesNetError(
            f"None of the columns {listing(frame.names)} is a variable. "
            f"The network has {listing(network.positions)}."
        )
    if not len(frame):
        raise BayesNetError("The data has no rows to learn from.")
    codes = np.full((len(network.variables), len(frame)), MISSING, dtype=np.int16)
    codes[present] = frame.codes([network.variables[at] for at in present])
    warn_of_absent([n for n in network.positions if n not in frame and n not in network.hidden])
    weights = in_row_order(sample_weight, frame.labels, "sample_weight")
    sample = Sample(network.variables, codes, checked_weights(weights, len(frame)), 0, memory_limit)
    return sample.rows(np.flatnonzero(sample.weights))


def _parents_joint(network: Network, node: int) -> Floats:
    """Give the share of the network's own rows that have each setting of a node's parents."""
    cpd = network.cpds[node]
    if not cpd.parents:
        return np.ones(())
    joint = query(network, cpd.parents).joint().to_numpy()
    return joint.reshape([parent.size for parent in cpd.parent_variables])

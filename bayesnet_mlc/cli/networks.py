"""Graphs and tables from files, and a changed network back to one."""

import copy
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.encoding.hierarchy import hierarchy_pairs
from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.learning.arcs import as_pairs

_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".jsonl")
# What a fit recorded about tables that a model no longer has.
_OUTDATED = ("tally_", "structure_score_", "log_likelihoods_", "n_iter_", "converged_")


def read_graph(path: str) -> Any:
    """Read a table with an arc a row, or else the network of a network file or a saved model."""
    if not path.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS):
        return single_network(cli.inputs.model_or_network(Namespace(source=path, trust=[])))
    return as_pairs(_read_texts(path))


def read_pairs(path: str) -> list[tuple[Any, Any]]:
    """Read a hierarchy, so that a model holds its pairs and not the name of its file."""
    return list(hierarchy_pairs(_read_texts(path)))


def single_network(source: Any, hidden: Sequence[str] = ()) -> Any:
    """Give the one network of a model or a file, with further variables marked as hidden."""
    network = getattr(source, "network_", source)
    if not isinstance(network, bm.Network):
        raise BayesNetError(
            f"{network} has no single graph or tables. Fit a model of one network, such as tan."
        )
    hidden = list(dict.fromkeys((*network.hidden, *hidden)))
    return bm.Network(network.cpds, network.targets, hidden=hidden, layout=network.layout)


def read_node(path: str, network: Any) -> Any:
    """Read a table that has a column for each parent, and one called NAME=STATE for each state."""
    cells = _read_texts(path)
    parents = [column for column in cells if column in network.positions or "=" not in column]
    states = [column for column in cells if column not in parents]
    known = [name for name in network.positions if states and states[0].startswith(f"{name}=")]
    name = max(known, key=len, default="".join(states[:1]).partition("=")[0])
    if not states or not all(column.startswith(f"{name}=") for column in states):
        raise BayesNetError(
            f"{path} needs a column for each parent, and one called NAME=STATE for each state of "
            f"one variable. It has {listing(cells)}. Start from the output of show --cpd."
        )
    labels: list[Any] = [column.removeprefix(f"{name}=") for column in states]
    if known:  # The file has only text, and the states may be numbers or truth values.
        variable = network.variable(name)
        codes = map(variable.code, labels)
        labels = [variable.states[c] if c >= 0 else s for c, s in zip(codes, labels, strict=True)]
    numbers = bm.read_table(path, missing=(), text_columns=parents)[states]
    index = pd.MultiIndex.from_frame(cells[parents]) if parents else numbers.index
    columns = pd.Index(labels, dtype=object, name=name)
    return bm.TableCPD.from_frame(numbers.set_axis(index).set_axis(columns, axis=1))


def write_changed(source: Any, network: Any, path: str) -> None:
    """Write a network file, or under the ending .bnm save what was read, with its new network."""
    if not path.lower().endswith(".bnm"):
        bm.write_network(network, path)
    elif isinstance(source, bm.Network):
        bm.save(network, path)
    elif set(network.features) != set(source.network_.features):
        raise BayesNetError("A model cannot gain or lose a feature. Write a network file instead.")
    elif changed := [v.name for v in source.network_.variables if v != network.variable(v.name)]:
        raise BayesNetError(
            f"A model must keep the states of {listing(changed)}. Write a network file instead."
        )
    else:
        model = copy.copy(source)
        kept = {name: value for name, value in vars(model).items() if name not in _OUTDATED}
        model.__dict__ = kept | {"network_": network}
        bm.save(model, path)


def tell_of_em(fitted: Any) -> None:
    """Say where EM took the likelihood, if it had anything to fill in."""
    if getattr(fitted, "n_iter_", 0) > 1:
        first, last = fitted.log_likelihoods_[[0, -1]]
        outcome = "converged in" if fitted.converged_ else "stopped after"
        steps = counted(fitted.n_iter_, "step")
        tell(f"EM {outcome} {steps}: log likelihood {first:,.2f} to {last:,.2f}")


def _read_texts(path: str) -> pd.DataFrame:
    """Read cells as they are written."""
    columns = list(bm.read_table(path, missing=()))
    return bm.read_table(path, missing=(), text_columns=columns).astype(object)

"""From arguments to the library's objects: models, networks, rows and evidence."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc.cli.arguments import CHUNK_ROWS, given
from bayesnet_mlc.datasets.file_targets import targets_like
from bayesnet_mlc.datasets.read import iter_with_kept
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.exchange.archive import is_archive
from bayesnet_mlc.network.variable import UNOBSERVED, Variable


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """Give the options for the file readers."""
    names = [field.name for field in fields(TableOptions) if field.name in arguments]
    return given(**{name: getattr(arguments, name) for name in names})


def new_rows(
    arguments: Namespace, source: Any, chunk_rows: int = CHUNK_ROWS, path: str | None = None
) -> Iterator[tuple[Any, Any]]:
    """Read a data file as a model or a network knows it: chunks, each with its kept columns."""
    options = TableOptions(**reading_options(arguments)).like(source)
    keep = getattr(arguments, "keep", ())
    return iter_with_kept(path or arguments.data, chunk_rows, keep, options)


def labelled_rows(arguments: Namespace, model: Any, path: str) -> tuple[Any, Any]:
    """Read a whole file as a model knows it, and split it into features and targets."""
    table = bm.read_table(path, like=model, **reading_options(arguments))
    return features_of(table, model), targets_like(table, model, path)


def features_of(rows: Any, model: Any) -> Any:
    """Leave out any of the model's targets."""
    return rows.drop(columns=list(model.network_.targets), errors="ignore")


def read_texts(path: str) -> pd.DataFrame:
    """Read cells as they are written."""
    columns = list(bm.read_table(path, missing=()))
    return bm.read_table(path, missing=(), text_columns=columns).astype(object)


def weights_of(arguments: Namespace, X: Any) -> Any:
    """Take the column of ``--weight`` out of the features."""
    if arguments.weight is None:
        return None
    if arguments.weight not in X or X[arguments.weight].dtype.kind not in "iuf":
        raise BayesNetError(
            f"--weight needs a column of numbers among {listing(X)}, not {arguments.weight!r}."
        )
    X.attrs["read_options"] = X.attrs.get("read_options", {}) | {"weight": arguments.weight}
    return X.pop(arguments.weight)


def validation_options(arguments: Namespace, X: Any) -> dict[str, Any]:
    """Give the options of `add_validation` as the library takes them. X loses its weights."""
    splits = {"cv": arguments.folds, "groups": arguments.groups, "time": arguments.time}
    running = {"n_jobs": arguments.jobs, "progress": sys.stderr.isatty()}
    weights = weights_of(arguments, X)
    return given(**splits, random_state=arguments.seed, sample_weight=weights, **running)


def model_or_network(path: str, trusted: Sequence[str] = ()) -> Any:
    """Read a saved model or a network file, whichever it is."""
    if is_archive(path) or path.lower().endswith(".bnm"):
        return _saved(path, trusted)
    return bm.read_network(path)


def saved_model(arguments: Namespace) -> Any:
    """Read a saved model, and refuse a bare network."""
    model = _saved(arguments.source, arguments.trust)
    if not hasattr(model, "network_"):
        raise BayesNetError(f"{arguments.source} holds a network, not a model. Use query --data.")
    return model


def _saved(path: str, trusted: Sequence[str]) -> Any:
    saved = bm.load(path, trusted=trusted)
    if hasattr(saved, "steps"):
        raise BayesNetError(
            f"{path} holds a scikit-learn Pipeline, whose steps the command line does "
            "not run. Open it in Python with bayesnet_mlc.load, or save its last step alone."
        )
    return saved


def single_network(source: Any, hidden: Sequence[str] = ()) -> Any:
    """Give the one network of a model or a file, with further variables marked as hidden."""
    network = getattr(source, "network_", source)
    if not isinstance(network, bm.Network):
        raise BayesNetError(
            f"{network} has no single graph or tables. Fit a model of one network, such as tan."
        )
    hidden = list(dict.fromkeys((*network.hidden, *hidden)))
    return bm.Network(network.cpds, network.targets, hidden=hidden, layout=network.layout)


def targets_of(model: Any) -> list[Variable]:
    """Give a model's target variables."""
    return [model.network_.variable(name) for name in model.network_.targets]


def evidence_of(pairs: Sequence[tuple[str, str]], source: Any) -> dict[str, Any]:
    """Collect ``--evidence``. An empty value is unobserved."""
    network = getattr(source, "network_", source)
    texts = _by_name("--evidence", pairs)
    return texts | {
        name: _finding(text, network.variable(name))
        for name, text in texts.items()
        if name in network.positions
    }


def interventions_of(arguments: Namespace, rows: Any = None) -> dict[str, Any] | None:
    """Collect ``--do``. A name with no value takes each row's own from the data file."""
    actions: dict[str, Any] = _by_name("--do", arguments.do)
    for name in [name for name, value in actions.items() if value is None]:
        if rows is None or name not in rows:
            raise BayesNetError(
                f"--do {name} needs a value, as in --do {name}=VALUE, or that column in the data."
            )
        actions[name] = rows[name]
    return actions or None


def _by_name(flag: str, pairs: Sequence[tuple[str, str]]) -> dict[str, str | None]:
    values: dict[str, str | None] = {}
    for name, value in pairs:
        if name in values:
            raise BayesNetError(f"{flag} names {name!r} twice. Give it one value.")
        values[name] = value or None
    return values


def _finding(text: str | None, variable: Any) -> Any:
    """Read LOW..HIGH as a range and A,B as a set, unless the text is itself a state."""
    if text is None:
        return UNOBSERVED if variable.missing_state else None
    if variable.code(text) >= 0:
        return text
    if ".." in text:
        return bm.Between(*(end.strip() or None for end in text.split("..", 1)))
    # In a number, a comma may be a decimal mark, so it makes no set there.
    return set(map(str.strip, text.split(","))) if "," in text and variable.edges is None else text


def constraints_of(arguments: Namespace, labels: Sequence[str]) -> list[Any]:
    """Collect the constraints. The word ``all`` stands for every label, unless it is one."""
    if any(len(pair) != 2 for pair in arguments.implies):
        raise BayesNetError("--implies takes two labels, as in --implies tennis,sport.")
    stated = {
        bm.ExactlyOne: arguments.exactly_one,
        bm.AtMostOne: arguments.at_most_one,
        bm.AtLeastOne: arguments.at_least_one,
        bm.Implies: arguments.implies,
    }
    return [
        kind(*(labels if names == ["all"] and "all" not in labels else names))
        for kind, groups in stated.items()
        for names in groups
    ]

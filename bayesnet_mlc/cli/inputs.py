"""From arguments to the library's objects."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc import cli
from bayesnet_mlc.cli.arguments import CONSTRAINTS, MODEL_OPTIONS
from bayesnet_mlc.datasets.file_targets import targets_like
from bayesnet_mlc.datasets.read import iter_with_kept
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.encoding.discretise import Cuts
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.evaluation.model_names import default_model_name, make_model
from bayesnet_mlc.exchange.archive import is_archive
from bayesnet_mlc.network.variable import UNOBSERVED


def reading_options(arguments: Namespace) -> dict[str, Any]:
    """Give the options for the file readers."""
    names = [field.name for field in fields(TableOptions) if field.name in arguments]
    return given(**{name: getattr(arguments, name) for name in names})


def new_rows(
    arguments: Namespace, source: Any, chunk_rows: int, path: str | None = None
) -> Iterator[tuple[Any, Any]]:
    """Read a data file as a model or a network knows it: chunks, each with its kept columns."""
    options = TableOptions(**reading_options(arguments)).like(source)
    keep = getattr(arguments, "keep", ())
    return iter_with_kept(path or arguments.data, chunk_rows, keep, options)


def labelled_rows(arguments: Namespace, model: Any, path: str) -> tuple[Any, Any]:
    """Read a whole file as a model knows it, and split it into features and targets."""
    table = bm.read_table(path, like=model, **reading_options(arguments))
    Y = targets_like(table, model, path)
    return table.drop(columns=list(model.network_.targets), errors="ignore"), Y


def arc_support(path: str) -> Any:
    """Read the table of arcs that the bootstrap command wrote."""
    return bm.read_table(path, text_columns=["parent", "child"])


def new_model(name: str, arguments: Namespace, Y: Any) -> Any:
    """Give an unfitted model with the parameters on the command line."""
    return make_model(name, **_graph_options(name, arguments) | _parameters(arguments, Y))


def usual_model_name(arguments: Namespace, Y: Any) -> str:
    """Give the default model, or the usual one that has the options on the command line."""
    if arguments.graph or arguments.hidden or arguments.tier:
        return "bn"
    return default_model_name(Y, _parameters(arguments, Y))


def _parameters(arguments: Namespace, Y: Any) -> dict[str, Any]:
    chosen = {parameter: getattr(arguments, parameter) for parameter in MODEL_OPTIONS}
    chosen |= {name: dict(chosen[name]) for name in ("class_prior", "monotone") if chosen[name]}
    chosen |= {"missing": "em" if arguments.em else None, "text": arguments.prose or None}
    chosen["hierarchy"] = arguments.hierarchy and cli.networks.read_pairs(arguments.hierarchy)
    chosen = given(**chosen, positive=positive_of(arguments, Y)) | dict(arguments.set)
    if arguments.cuts:
        if not isinstance(others := chosen.get("bins", {}), dict):
            raise BayesNetError("With --cuts, --set bins= must be a dict by column.")
        chosen["bins"] = others | {name: _cuts(text) for name, text in arguments.cuts}
    return chosen


def positive_of(arguments: Namespace, Y: Any) -> Any:
    """Read ``--positive``: one state, or LABEL=STATE for each of some labels."""
    texts, names = arguments.positive, list(Y) if Y.ndim == 2 else [Y.name]
    pairs = [text.partition("=")[::2] for text in texts]  # A class such as <=50K has the sign too.
    if len(texts) == 1 and not (pairs[0][0] in names and pairs[0][1]):
        return texts[0]
    return dict(pairs) or None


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


def _graph_options(name: str, arguments: Namespace) -> dict[str, Any]:
    """Give the options of any graph. Other models go without, if they are compared with it."""
    names = arguments.model if isinstance(arguments.model, list) else [name]
    if name == "bn":
        graph = arguments.graph and cli.networks.read_graph(arguments.graph)
        hidden, tiers = dict(arguments.hidden) or None, arguments.tier or None
        return given(structure=graph, hidden=hidden, tiers=tiers)
    if "bn" not in names and (arguments.graph or arguments.hidden or arguments.tier):
        raise BayesNetError(f"--graph, --hidden and --tier are for --model bn, not for {name}.")
    return {}


def _cuts(text: str) -> Cuts:
    """Read points, as in ``18,65``, or labels and points in turn, as in ``child<18<=adult``."""
    parts = [part.strip() for part in re.split("(<=?)", text)]
    signs = list(zip(parts[1::4], parts[3::4], strict=False))
    points = pd.to_numeric(parts[2::4] if parts[1:] else text.split(","), errors="coerce")
    if len(parts) % 4 != 1 or pd.isna(points).any() or any(a == b for a, b in signs):
        raise BayesNetError(
            f"--cuts cannot read {text!r}. Write 18,65, or child<18<=adult<=65<senior, where each "
            "point has <= on the side of the bin that holds it and < on the other."
        )
    if not signs:
        return Cuts(points.tolist())
    closed = ["right" if before == "<=" else "left" for before, _ in signs]
    return Cuts(points.tolist(), parts[::4], closed)


def chosen_model(arguments: Namespace, Y: Any, graphs_only: bool = False) -> tuple[str, Any]:
    """Give the model that is named, or else the usual one, with its name.

    With ``graphs_only``, the usual one is a model whose graph can be compared between fits.
    """
    name = arguments.model or usual_model_name(arguments, Y)
    if graphs_only and name == "best" and not arguments.model:
        name = "tan" if Y.ndim == 1 else "pcc"
    return name, new_model(name, arguments, Y)


def target_options(arguments: Namespace) -> tuple[Any, str | None]:
    """Give the targets and their tags' separator. One ``--target`` is a class column."""
    targets, separator = arguments.target, arguments.tag_separator or "auto"
    targets = targets[0] if len(targets) == 1 else targets or None
    return targets, None if separator.lower() == "none" else separator


def training_data(arguments: Namespace) -> tuple[Any, Any]:
    """Read features and targets."""
    (targets, separator), options = target_options(arguments), reading_options(arguments)
    X, Y = bm.read_dataset(arguments.data, targets, tag_separator=separator, **options)
    if not len(X):
        raise BayesNetError(f"{arguments.data} has column names, but no rows to learn from.")
    if arguments.commonest is None:
        return X, Y
    if Y.ndim == 1:
        raise BayesNetError(
            f"--commonest chooses among labels, but {Y.name!r} is one class column."
        )
    return bm.commonest_labels(X, Y, arguments.commonest)


def model_or_network(arguments: Namespace) -> Any:
    """Read a saved model or a network file, whichever it is."""
    path = arguments.source
    if is_archive(path) or path.lower().endswith(".bnm"):
        return _saved(arguments)
    return bm.read_network(path)


def saved_model(arguments: Namespace) -> Any:
    """Read a saved model, and refuse a bare network."""
    model = _saved(arguments)
    if not hasattr(model, "network_"):
        raise BayesNetError(f"{arguments.source} holds a network, not a model. Use query --data.")
    return model


def _saved(arguments: Namespace) -> Any:
    saved = bm.load(arguments.source, trusted=arguments.trust)
    if hasattr(saved, "steps"):
        raise BayesNetError(
            f"{arguments.source} holds a scikit-learn Pipeline, whose steps the command line does "
            "not run. Open it in Python with bayesnet_mlc.load, or save its last step alone."
        )
    return saved


def inference_options(arguments: Namespace, model: Any) -> dict[str, Any]:
    """Give the settings of a query: those on the command line, else a model's own."""
    budget = given(
        n_samples=arguments.samples, max_nodes=arguments.max_nodes, beam_width=arguments.beam_width
    )
    own = given(
        **{name: getattr(model, name, None) for name in ("method", "memory_limit", "n_jobs")}
    )
    return own | given(
        method=arguments.method,
        budget=replace(getattr(model, "budget", None) or bm.Budget(), **budget),
        memory_limit=arguments.memory_limit,
        n_jobs=arguments.jobs,
    )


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
    if any(len(pair) != 2 for pair in arguments.implies or ()):
        raise BayesNetError("--implies takes two labels, as in --implies tennis,sport.")
    return [
        getattr(bm, class_name)(*(labels if names == ["all"] and "all" not in labels else names))
        for name, (class_name, _) in CONSTRAINTS.items()
        for names in getattr(arguments, name) or ()
    ]


def given(**options: Any) -> dict[str, Any]:
    """Keep the options that have a value."""
    return {name: value for name, value in options.items() if value is not None}

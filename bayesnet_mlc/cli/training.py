"""From arguments to an unfitted model, and to the rows that it learns from."""

import re
from argparse import Namespace
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc.cli.arguments import given
from bayesnet_mlc.cli.inputs import model_or_network, read_texts, reading_options, single_network
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.encoding.discretise import Cuts
from bayesnet_mlc.encoding.hierarchy import hierarchy_pairs
from bayesnet_mlc.errors import BayesNetError, counted
from bayesnet_mlc.evaluation.model_names import make_model
from bayesnet_mlc.learning.arcs import as_pairs

# The parameters of a model that have a flag of their own name, besides --set.
_PARAMETERS = "categorical", "on_unknown", "parameters", "numeric", "n_components", "smoothing"
_TABLE_ENDINGS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".jsonl")


def model_name(arguments: Namespace, Y: Any) -> str:
    """Give the default model, or the usual one that has the options on the command line."""
    if arguments.graph or arguments.hidden or arguments.tier:
        return "bn"
    usual = ("tan", "pcc") if Y.ndim == 1 else ("pcc", "mlbn")
    names, wanted = ("best", *usual, "labeltree", "bn"), _parameters(arguments, Y).keys()
    return next((name for name in names if make_model(name).get_params().keys() >= wanted), "best")


def new_model(name: str, arguments: Namespace, Y: Any) -> Any:
    """Give an unfitted model with the parameters on the command line."""
    options = {}
    names = arguments.model if isinstance(arguments.model, list) else [name]
    if name == "bn":
        options = given(hidden=dict(arguments.hidden), tiers=arguments.tier)
        options |= {"structure": _read_graph(arguments.graph)} if arguments.graph else {}
    elif "bn" not in names and (arguments.graph or arguments.hidden or arguments.tier):
        raise BayesNetError(f"--graph, --hidden and --tier are for --model bn, not for {name}.")
    return make_model(name, **options | _parameters(arguments, Y))


def _parameters(arguments: Namespace, Y: Any) -> dict[str, Any]:
    chosen = given(
        **{name: getattr(arguments, name) for name in _PARAMETERS},
        required_arcs=arguments.required_arcs,
        forbidden_arcs=arguments.forbidden_arcs,
        class_prior=dict(arguments.class_prior),
        monotone=dict(arguments.monotone),
        missing="em" if arguments.em else None,
        text=arguments.prose,
        positive=_positive(arguments.positive, Y),
    )
    if arguments.hierarchy:  # A model holds the pairs, and not the name of their file.
        chosen["hierarchy"] = list(hierarchy_pairs(read_texts(arguments.hierarchy)))
    chosen |= dict(arguments.set)
    if arguments.cuts:
        if not isinstance(others := chosen.get("bins", {}), dict):
            raise BayesNetError("With --cuts, --set bins= must be a dict by column.")
        chosen["bins"] = others | {name: _cuts(text) for name, text in arguments.cuts}
    return chosen


def _positive(texts: list[str], Y: Any) -> Any:
    """Read one state, or LABEL=STATE for each of some labels."""
    names = list(Y) if Y.ndim == 2 else [Y.name]
    pairs = [text.partition("=")[::2] for text in texts]  # A class such as <=50K has the sign too.
    if len(texts) == 1 and not (pairs[0][0] in names and pairs[0][1]):
        return texts[0]
    return dict(pairs)


def _read_graph(path: str) -> Any:
    """Read a table with an arc a row, or else the network of a network file or a saved model."""
    if path.lower().removesuffix(".gz").endswith(_TABLE_ENDINGS):
        return as_pairs(read_texts(path))
    return single_network(model_or_network(path))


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


def tell_of_em(fitted: Any) -> None:
    """Say where EM took the likelihood, if it had anything to fill in."""
    if getattr(fitted, "n_iter_", 0) > 1:
        first, last = fitted.log_likelihoods_[[0, -1]]
        outcome = "converged in" if fitted.converged_ else "stopped after"
        steps = counted(fitted.n_iter_, "step")
        tell(f"EM {outcome} {steps}: log likelihood {first:,.2f} to {last:,.2f}")

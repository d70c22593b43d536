"""The commands that change, print or draw a network: refit, replace, show, plot and page."""

import copy
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

import bayesnet_mlc as bm
from bayesnet_mlc._files import atomic_write
from bayesnet_mlc.cli import inputs
from bayesnet_mlc.cli.arguments import given
from bayesnet_mlc.cli.messages import printable, tell
from bayesnet_mlc.cli.output import Tables, aligned, format_of, side_by_side, write_plot, write_text
from bayesnet_mlc.cli.training import tell_of_em
from bayesnet_mlc.datasets.file_targets import targets_like
from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.models.base import refitted

_ROWS_IN_SUMMARY = 50  # About one screen.
_STATES_IN_SUMMARY = 6  # About one line.
# What a fit recorded about tables that a model no longer has.
_OUTDATED = ("tally_", "structure_score_", "log_likelihoods_", "n_iter_", "converged_")


def refit(arguments: Namespace) -> None:
    """Refit, write the result, and say how EM went."""
    source = inputs.model_or_network(arguments.source, arguments.trust)
    reading = inputs.reading_options(arguments)
    rows = bm.read_table(arguments.data, like=source, **reading)
    options = given(em_steps=arguments.em_steps, em_tol=arguments.em_tol)
    options |= given(memory_limit=arguments.memory_limit)
    options |= {"missing": "skip"} if arguments.no_em else {}
    if is_model := hasattr(source, "network_"):
        arguments.weight = arguments.weight or source.schema_.read_options.get("weight")
    # Read like the source, a column that it doesn't know would stay text.
    table = arguments.weight and bm.read_table(arguments.data, **reading)
    weights = inputs.weights_of(arguments, table)
    if is_model and not arguments.prior_strength and not arguments.hidden:
        if options.keys() - source.get_params():
            raise BayesNetError(f"{type(source).__name__} runs no EM. Leave out the options of EM.")
        Y = targets_like(rows, source, arguments.data)
        X = rows[[name for name in source.schema_.names if name in rows]]
        y = Y.iloc[:, 0] if source.single_target_ else Y
        fitted = refitted(source.set_params(**options), X, y, weights)
        _write(fitted, arguments.output)
    elif is_model and not _is_counted(source):
        raise BayesNetError(
            "--prior-strength and --hidden count rows into tables, and this model was fitted in "
            "another way. Leave them out, and put the old rows in the file beside the new ones."
        )
    else:
        network = inputs.single_network(source, hidden=arguments.hidden)
        fitted = network.fit(rows, arguments.prior_strength or 0, sample_weight=weights, **options)
        _write(_changed(source, fitted, arguments.output), arguments.output)
    network = getattr(fitted, "network_", fitted)
    tell(f"refitted {network} to {counted(len(rows), 'row')}, and wrote {arguments.output}")
    tell_of_em(fitted)


def _is_counted(model: Any) -> bool:
    options = model.get_params()
    choices = (options.get(name) for name in ("structure", "parameters"))
    named = {choice for choice in choices if isinstance(choice, str)}
    return "smoothing" in options and named.isdisjoint({"boosted", "discriminative"})


def replace(arguments: Namespace) -> None:
    """Exchange or add the nodes whose tables are given."""
    source = inputs.model_or_network(arguments.source, arguments.trust)
    network = inputs.single_network(source)
    nodes = [_read_node(path, network) for path in arguments.tables]
    _write(_changed(source, network.replace(*nodes), arguments.output), arguments.output)
    tell(f"replaced {listing(node.name for node in nodes)}, and wrote {arguments.output}")


def _read_node(path: str, network: Any) -> Any:
    """Read a table that has a column for each parent, and one called NAME=STATE for each state."""
    cells = inputs.read_texts(path)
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


def _changed(source: Any, network: Any, path: str) -> Any:
    """Give the new network or, where a model is to be saved, a copy of that with the network."""
    if isinstance(source, bm.Network) or not path.lower().endswith(".bnm"):
        return network
    if set(network.features) != set(source.network_.features):
        raise BayesNetError("A model cannot gain or lose a feature. Write a network file instead.")
    if changed := [v.name for v in source.network_.variables if v != network.variable(v.name)]:
        raise BayesNetError(
            f"A model must keep the states of {listing(changed)}. Write a network file instead."
        )
    model = copy.copy(source)
    kept = {name: value for name, value in vars(model).items() if name not in _OUTDATED}
    model.__dict__ = kept | {"network_": network}
    return model


def _write(source: Any, path: str) -> None:
    (bm.save if path.lower().endswith(".bnm") else bm.write_network)(source, path)


def show(arguments: Namespace) -> Tables | None:
    """Print a model or a network, or one part of it, or write it for another tool."""
    if arguments.export and (arguments.output or arguments.format):
        raise BayesNetError("--export names its own file and format. Leave out -o and --format.")
    if arguments.bins is not None and not arguments.export:
        raise BayesNetError("--bins belongs to an export. Name its file with --export.")
    source = inputs.model_or_network(arguments.source, arguments.trust)
    network = getattr(source, "network_", source)
    if arguments.export:
        _export(source, network, arguments.export, arguments.bins)
    elif arguments.cpd:
        return [_cpd(network.cpd(arguments.cpd))]
    elif arguments.history:
        if not hasattr(source, "history_"):
            raise BayesNetError("Only a search has a history. Fit with --model hcs or superparent.")
        return [source.history_]
    elif arguments.variables:
        return [_variables(network)]
    elif arguments.arcs or format_of(arguments) != "text":
        return [network.arcs()]
    else:
        write_text(map(printable, _summary(source, network)), arguments.output)
    return None


def _export(source: Any, network: Any, path: str, bins: int | None) -> None:
    if path.lower().endswith(".onnx"):
        exported = bm.to_onnx(source)
        with atomic_write(path) as file:
            file.write(exported.SerializeToString())
        return
    is_chain = network.inputs and not isinstance(network, bm.Pool)
    if is_chain and not path.lower().endswith((".dot", ".gv", ".graphml")):
        raise BayesNetError(
            "A chain's tables depend on its features. Export its graph instead: .dot or .graphml."
        )
    bm.write_network(network, path, bins=bins)


def _summary(source: Any, network: Any) -> Iterator[str]:
    if source is not network:
        yield f"{source}\n"
    yield f"{network}\n"
    if ignored := getattr(source, "ignored_features_", None):
        yield f"Left out: {listing(ignored)}\n"
    if (selection := getattr(source, "selection_", None)) is not None:
        tried = selection.reset_index(drop=selection.index.name is None).dropna(axis=1, how="all")
        yield f"\nWhat was tried, on held-out rows\n{aligned(tried)}"
    arcs = network.arcs().sort_values("strength", key=abs, ascending=False, kind="stable")
    for title, option, table in (
        ("Variables", "--variables", _variables(network, _STATES_IN_SUMMARY)),
        ("Arcs, strongest first", "--arcs", arcs),
    ):
        yield f"\n{title}\n{aligned(table.head(_ROWS_IN_SUMMARY))}"
        if len(table) > _ROWS_IN_SUMMARY:
            yield f"... and {len(table) - _ROWS_IN_SUMMARY:,} more, which {option} lists.\n"


def _variables(network: Any, most_states: int | None = None) -> pd.DataFrame:
    def states(variable: Any) -> str:
        if variable.is_continuous:
            return "a Gaussian number"
        return listing(variable.states, most_states or variable.size)

    kinds = dict.fromkeys(network.targets, "target") | dict.fromkeys(network.hidden, "hidden")
    rows = [(v.name, kinds.get(v.name, "feature"), states(v)) for v in network.variables]
    rows += [(name, "input", "a number") for node in network.inputs for name in node.numeric]
    rows += [(v.name, "input", states(v)) for node in network.inputs for v in node.categories]
    return pd.DataFrame(rows, columns=["variable", "kind", "states"]).drop_duplicates()


def _cpd(node: Any) -> Any:
    frame = node.to_frame()
    prefix = f"{frame.columns.name}: " if node.variable.is_continuous else f"{node.name}="
    cells = frame.set_axis([f"{prefix}{column}" for column in frame.columns], axis=1)
    if frame.index.names == [None]:
        return cells
    return side_by_side(frame.index.to_frame(), cells)


def plot(arguments: Namespace) -> None:
    """Draw a model or a network into a file."""
    source = inputs.model_or_network(arguments.source, arguments.trust)
    evidence, layout = inputs.evidence_of(arguments.evidence, source), arguments.layout
    options = given(focus=arguments.focus, max_nodes=arguments.max_nodes)
    options |= given(layout=layout or dict(arguments.position), colors=dict(arguments.color))
    is_posterior = arguments.posterior or evidence or layout == "list"
    is_graph = not (arguments.cpd or arguments.cmi or arguments.history)
    if arguments.support and (is_posterior or not is_graph):
        raise BayesNetError("--support applies only to a plain picture of the network.")
    if not is_graph and (evidence or options):
        raise BayesNetError(
            "--evidence, --focus, --max-nodes, --layout, --position and --color apply only to "
            "a picture of the network."
        )
    if is_posterior and arguments.strongest:
        raise BayesNetError("--strongest does not go with --evidence. Use --focus instead.")
    options |= given(radius=arguments.radius)
    write = partial(write_plot, arguments.output, display_names=dict(arguments.name))
    if arguments.cpd:
        write(bm.plot_cpd, source, arguments.cpd)
    elif not is_graph:
        write(bm.plot_cmi if arguments.cmi else bm.plot_history, source)
    elif is_posterior:
        write(bm.plot_posterior, source, evidence or None, **options)
    else:
        support = _support(arguments.support)
        write(bm.plot_network, source, strongest=arguments.strongest, support=support, **options)


def page(arguments: Namespace) -> None:
    """Write the page of a saved model or a network file."""
    state_names: dict[str, dict[str, str]] = {}
    for name, state, text in arguments.state_name:
        state_names.setdefault(name, {})[state] = text
    as_stated = "note", "fitted_on", "target", "loss", "allow_training_rows"
    bm.write_page(
        inputs.model_or_network(arguments.source, arguments.trust),
        arguments.output,
        title=arguments.title or Path(arguments.source.removesuffix(".gz")).stem,
        support=_support(arguments.support),
        display_names=dict(arguments.name),
        state_names=state_names,
        units=dict(arguments.unit),
        **given(**{name: getattr(arguments, name) for name in as_stated}),
    )


def _support(path: str | None) -> Any:
    """Read the table of arcs that the bootstrap command wrote."""
    return path and bm.read_table(path, text_columns=["parent", "child"])

"""The commands that question a fitted model: explain, effects, drift and report."""

from argparse import Namespace
from typing import Any

import bayesnet_mlc as bm
from bayesnet_mlc.analysis.monitoring import drift_of_batches
from bayesnet_mlc.cli.arguments import given
from bayesnet_mlc.cli.inputs import (
    evidence_of,
    labelled_rows,
    model_or_network,
    new_rows,
    reading_options,
    saved_model,
    validation_options,
)
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import Tables, side_by_side, write_plot
from bayesnet_mlc.decisions.decision import own_loss
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.network.variable import UNOBSERVED


def explain(arguments: Namespace) -> Tables:
    """Answer one question about one case."""
    for option, needed in (("cost", "next"), ("fixed", "change")):
        if getattr(arguments, option) and not getattr(arguments, needed):
            raise BayesNetError(
                f"--{option} applies only to --{needed}. Add that, or leave it out."
            )
    if arguments.plot and (arguments.next or arguments.change):
        raise BayesNetError("--plot draws an explanation or --sensitivity. Leave it out here.")
    source = model_or_network(arguments.source, arguments.trust)
    table, summary = _answer(source, _case(source, arguments), arguments)
    tell(summary + ("" if table.attrs.get("exact", True) else " (approximate)"))
    if arguments.plot:
        plot = bm.plot_sensitivity if arguments.sensitivity else bm.plot_explanation
        write_plot(arguments.plot, plot, table)
    if arguments.sensitivity:
        table = table.assign(parents=[", ".join(map(str, states)) for states in table["parents"]])
        table = table.sort_values("derivative", key=abs, ascending=False, kind="stable")
    return [table.reset_index(drop=arguments.sensitivity)]


def _case(source: Any, arguments: Namespace) -> dict[str, Any]:
    """Give the chosen row of the file, if any, with the evidence laid over it."""
    case: dict[str, Any] = dict.fromkeys(getattr(source, "feature_names_", ()), UNOBSERVED)
    if arguments.data is not None:
        rows, _ = next(new_rows(arguments, source, arguments.row))
        if len(rows) < arguments.row:
            raise BayesNetError(f"--row is {arguments.row}, and the file has {len(rows)} rows.")
        row = rows.astype(object).iloc[arguments.row - 1].to_dict()
        if not case:  # A network takes only its own variables, and not what is being asked about.
            asked = [arguments.target] if arguments.target else source.targets
            known = {*source.positions, *(n for node in source.inputs for n in node.features)}
            row = {name: row[name] for name in row if name in known and name not in asked}
        case = row
    evidence = evidence_of(arguments.evidence, source)
    if hasattr(source, "network_") and (odd := [name for name in evidence if name not in case]):
        raise BayesNetError(f"{odd[0]!r} is not a feature of the model. See 'bayesnet-mlc show'.")
    return case | evidence


def _answer(source: Any, case: dict[str, Any], arguments: Namespace) -> tuple[Any, str]:
    """Give the table, and a line that says what it is about."""
    loss, target = arguments.loss or own_loss(source), arguments.target
    if arguments.next:
        costs = dict(arguments.cost) or None
        table = bm.value_of_information(source, case, loss, targets=target, costs=costs)
        return table, f"the expected loss now is {table.attrs['risk']:.4g}"
    if arguments.change:
        table = bm.smallest_change(source, case, loss, targets=target, fixed=arguments.fixed)
        after = table.attrs["new_decision"]
        outcome = f"becomes {after}" if after else "stands under every change that was tried"
        return table, f"the decision {table.attrs['decision']} {outcome}"
    if arguments.sensitivity:
        table = bm.sensitivity(source, target, case, arguments.state, loss=loss)
    else:
        table = bm.explain(source, case, target, state=arguments.state)
        if bins := table.attrs["bins"]:
            table.insert(1, "bin", [bins.get(term) for term in table.index])
    return table, "P({target} = {state}) is {probability:.4g}".format(**table.attrs)


def effects(arguments: Namespace) -> Tables:
    """Give the importance of all features, unless another table is asked for."""
    model, state, fits = saved_model(arguments), arguments.state, None
    if arguments.contributions:
        if arguments.plot or arguments.bootstrap:
            raise BayesNetError("--plot and --bootstrap are for effects, not for --contributions.")
        chunks = new_rows(arguments, model)
        return (side_by_side(kept, bm.contributions(model, rows, state)) for rows, kept in chunks)
    if arguments.bootstrap:
        X, y = labelled_rows(arguments, model, arguments.data)
        fits = bm.bootstrap(model, X[list(model.feature_names_)], y, arguments.bootstrap)
    else:
        X = bm.read_table(arguments.data, like=model, **reading_options(arguments))
    if feature := tuple(arguments.feature) or None:
        table = bm.effect(model, X, feature, state, bootstrap=fits)
    else:
        table = bm.importance(model, X, state)
    if arguments.plot:
        write_plot(arguments.plot, bm.plot_effects, model, X, feature, state, bootstrap=fits)
    return [table.reset_index(allow_duplicates=True)]


def drift(arguments: Namespace) -> Tables:
    """Read the file a chunk at a time, so that it may be of any size."""
    model = saved_model(arguments)
    chunks = new_rows(arguments, model)
    if arguments.unusual:
        return (side_by_side(kept, bm.unusual(model, rows)) for rows, kept in chunks)
    return [drift_of_batches(model, (rows for rows, _ in chunks)).reset_index()]


def report(arguments: Namespace) -> None:
    """Score a saved model on labelled rows, and write the report."""
    model = saved_model(arguments)
    X, y = labelled_rows(arguments, model, arguments.data)
    options = validation_options(arguments, X)
    options |= given(by=arguments.by, title=arguments.title, note=arguments.note)
    if n := arguments.bootstrap:
        rows, weights = X[list(model.feature_names_)], options.get("sample_weight")
        options["bootstrap"] = bm.bootstrap(model, rows, y, n, sample_weight=weights)
    bm.write_report(model, X, y, arguments.output, unseen=arguments.unseen, **options)
    tell(f"wrote {arguments.output}")

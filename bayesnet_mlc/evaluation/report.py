"""One HTML file about a fitted model, for someone who must decide whether to trust it."""

import base64
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc import __version__
from bayesnet_mlc._file_kinds import spare_table
from bayesnet_mlc._files import atomic_write
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.analysis.bootstrap import Bootstrap
from bayesnet_mlc.analysis.contributions import prose_of, read_rows
from bayesnet_mlc.analysis.effects import Effects, main_states
from bayesnet_mlc.analysis.levels import in_words, rounded
from bayesnet_mlc.analysis.monitoring import drift
from bayesnet_mlc.encoding.frame import Frame, as_pandas, one_warning
from bayesnet_mlc.encoding.tags import tags_as_labels
from bayesnet_mlc.encoding.training import target_frame
from bayesnet_mlc.errors import BayesNetError, counted
from bayesnet_mlc.evaluation.problem import column_of
from bayesnet_mlc.evaluation.scores import LEAST_SUBGROUP, OutOfFold, as_fitted, out_of_fold
from bayesnet_mlc.models.base import NetworkClassifier, checked_model
from bayesnet_mlc.page.document import Page
from bayesnet_mlc.plots.effects import draw_effects, draw_labels
from bayesnet_mlc.plots.performance import draw_overview
from bayesnet_mlc.plots.structure import plot_network
from bayesnet_mlc.plots.style import as_svg

_MOST_TABLE_ROWS, _MOST_CONFUSED_CLASSES, _MOST_CLASSES_DRAWN, _N_SUBGROUPINGS = 100, 10, 3, 3
_N_PANELS = 8
"""In two columns, they fill a printed page."""
_RULES = "constraints", "monotone", "required_arcs", "forbidden_arcs", "tiers", "class_prior"
_NAMES = {name.lower(): name for name in ("AUC", "KS", "PSI", "F1", "nDCG")}
_NAMES["brier"] = "Brier score"


@one_warning()
def write_report(
    model: NetworkClassifier,
    X: Any,
    y: Any,
    path: FilePath | None = None,
    *,
    unseen: bool = False,
    by: Any = None,
    title: str | None = None,
    note: str = "",
    bootstrap: Bootstrap | None = None,
    **validation: Any,
) -> Page:
    """Write one offline HTML file: scores, calibration, subgroups, effects, graph, rules and data.

    A model cannot tell which rows it has learned from. So the scores come from cross-validating
    its settings on X and y, unless you state that these rows are ``unseen``.

    Parameters
    ----------
    model : fitted estimator
    path : str or Path, optional
        Without one, nothing is written.
    unseen : bool
        Whether the model was fitted on none of these rows. It is then scored as it is.
    by : column name, list of names, or a value for each row, optional
        The subgroups to score. By default, those of the three most important features.
    title, note : str, optional
    bootstrap : Bootstrap, optional
        Gives bands to the effects, and support to the arcs.
    **validation
        ``cv``, ``groups``, ``time``, ``sample_weight`` and the other options of `out_of_fold`.

    Returns
    -------
    Page
        It shows itself in a notebook, and its ``html`` is the file's text.
    """
    frame = read_rows(checked_model(model), X)
    changes = drift(model, frame) if hasattr(model, "profile_") else None
    is_training = changes is not None and model.profile_.was_made_of(frame)
    if unseen and is_training:
        raise BayesNetError(
            "These are the rows on which the model was fitted, so they are not unseen."
        )
    # The fits must not see the other columns, though those may give groups, weights or subgroups.
    X = as_pandas(X)
    for name in validation.keys() & {"groups", "time", "sample_weight"}:
        validation[name] = _named_column(X, validation[name], name)
    if by is not None:
        listed = by if isinstance(by, list) and len(by) != len(frame) else [by]
        by = [_named_column(X, own, "by") for own in listed]
    used = set(model.schema_.kinds) - set(model.ignored_features_ if frame.is_named else ())
    X = frame.without(set(frame.names) - used).data
    template, y = _on_own_targets(model, y)
    own = as_fitted(template, X, y, validation.get("groups"), validation.get("sample_weight"))
    held = own if unseen else out_of_fold(template, X, y, **validation)
    n_events = _MOST_CLASSES_DRAWN if model.single_target_ else 1
    effects = [Effects(model, frame, s, bootstrap) for s in main_states(model, frame, n_events)]
    if by is None:
        columns = set(getattr(X, "columns", ())) - set(prose_of(model))
        by = [name for name in effects[0].importance(with_words=False).index if name in columns]
        by = by[:_N_SUBGROUPINGS]
    source = _source(held, unseen, validation)
    other = None if unseen else (own, "On its training rows" if is_training else "As fitted")
    sections = {
        "Scores": [source, *_scores(held, other)],
        "Calibration and ranking": [source, *_calibration(held, model)],
        "Subgroups": [source, _subgroups(held, by)],
        "Effects": _effects(effects, frame),
        "Graph": _graph(model, bootstrap),
        "Constraints and settings": _settings(model),
        "Data": _data(model, changes, is_training),
    }
    targets, n_rows = model.network_.targets, getattr(model, "n_samples_seen_", None)
    subject = targets[0] if len(targets) == 1 else counted(len(targets), "label")
    size = counted(model.n_features_in_, "column")
    size = f"{counted(n_rows, 'row')} of {size}" if n_rows else size
    sources = files("bayesnet_mlc")
    html = Template(sources.joinpath("evaluation/report.html").read_text("utf-8")).substitute(
        title=escape(f"Review of a model of {subject}" if title is None else str(title)),
        note=escape(str(note)),
        origin=f"{type(model).__name__}, fitted on {size}.",
        variables=sources.joinpath("page/page.css").read_text("utf-8").partition("\n\n")[0],
        sections="\n".join(
            f"<section><h2>{name}</h2>{''.join(parts)}</section>"
            for name, parts in sections.items()
        ),
        version=__version__,
    )
    if path is not None:
        spare_table(path)
        with atomic_write(path) as file:
            file.write(html.encode(errors="replace"))
    return Page(html)


def _named_column(X: Any, given: Any, argument: str) -> Any:
    return column_of(X, given, argument) if isinstance(given, str) else given


def _on_own_targets(model: NetworkClassifier, y: Any) -> tuple[NetworkClassifier, Any]:
    """Give a model that names its positive class, or y with the model's labels in their order."""
    targets = model.network_.targets
    if model.single_target_:
        variable = model.network_.variable(*targets)
        is_there = variable.positive in variable.encode(np.asarray(y).ravel())
        positive = variable.states[variable.positive] if is_there else None
        return copy(model).set_params(positive=positive), y
    labels, _ = target_frame(tags_as_labels(as_pandas(y), targets))
    if labels.is_named:
        labels.require(targets)
        y = pd.DataFrame({name: labels.column(name) for name in targets}, labels.labels)
    return model, y


def _source(held: OutOfFold, unseen: bool, validation: dict[str, Any]) -> str:
    """Say which rows the scores come from."""
    rows = counted(len(held.truth), "row")
    text = f"Held out: {rows} on which the author states that the model was not fitted."
    if not unseen:
        text = f"Cross-validated: each of {rows} was scored by a fit that had not seen it"
        text += ", or any row of its group" * (validation.get("groups") is not None)
        text += ", or any later row" * (validation.get("time") is not None)
        text += ". The fits have this model's settings, and fewer rows."
    text += " The rows are weighted." * (validation.get("sample_weight") is not None)
    return _paragraph(text, "source unseen")


def _scores(held: OutOfFold, other: tuple[OutOfFold, str] | None) -> Iterator[str]:
    summary = held.summary()
    interval = [f"{_number(a)} to {_number(b)}" for a, b in summary[["low", "high"]].to_numpy()]
    table = summary[["value"]].assign(**{"95% interval": interval}, a_constant=summary["constant"])
    text = "A constant ignores the features. Lower is better for the log loss and the Brier score."
    if other:
        table[other[1]] = other[0].summary()["value"]
        text += " The last column is the model itself, and flatters it on rows that it has seen."
    yield _table(table.rename(index=_heading), text)
    events = held.label_report().iloc[: held.truth.shape[1]].sort_values("support", ascending=False)
    yield _table(events, f"Each {events.index.name}, decided under the {held.loss} loss.")
    counts = held.confusion_matrix()
    if counts.index.name == "true" and len(counts) <= _MOST_CONFUSED_CLASSES:
        yield _table(counts.round().astype(int), "True against predicted classes.", own_names=True)


def _calibration(held: OutOfFold, model: NetworkClassifier) -> Iterator[str]:
    draw = partial(draw_overview, held.plot, ["reliability", "roc", "precision_recall", "gains"])
    yield _picture(draw, "Reliability, ROC, precision and gains")
    if model.single_target_ and held.truth.shape[1] == 2:
        yield _table(held.gains(), f"Tenths of the rows, by the chance of class {held.positive}.")


def _subgroups(held: OutOfFold, by: Any) -> str:
    if not by:
        return _paragraph("No subgroups were named.")
    table = held.subgroups(by)
    text = f"Subgroups of under {LEAST_SUBGROUP} rows are left out."
    text += f" The shares and rates are those of class {held.positive}." * ("observed" in table)
    return _table(table[table["rows"] >= LEAST_SUBGROUP], text)


def _effects(effects: list[Effects], frame: Frame) -> Iterator[str]:
    yield _paragraph(
        f"The model itself, on {counted(len(effects[0].frame), 'row')} that it may have seen. An "
        "effect is a feature's mean part in the log odds. It describes the model, and no cause.",
        "source",
    )
    model = effects[0].model
    if not model.single_target_:
        draw = partial(draw_labels, model, frame, _N_PANELS, LEAST_SUBGROUP, {}, n_columns=2)
        yield _picture(draw, "What counts most for each label")
    for own in effects if model.single_target_ or len(frame.names) > len(prose_of(model)) else ():
        draw = partial(draw_effects, own, None, _N_PANELS - 1, LEAST_SUBGROUP, {}, n_columns=2)
        yield _picture(draw, f"Effects on the log odds of {own.event.subject}")


def _graph(model: NetworkClassifier, bootstrap: Bootstrap | None) -> Iterator[str]:
    try:
        yield _picture(partial(plot_network, model, support=bootstrap), "The network")
    except BayesNetError as error:
        yield _paragraph(str(error))
    if (selection := getattr(model, "selection_", None)) is not None:
        text = "The candidates of the fit, scored on its own held-out rows."
        yield _table(selection.dropna(axis=1, how="all"), text)


def _settings(model: NetworkClassifier) -> Iterator[str]:
    given, usual = model.get_params(deep=False), type(model)().get_params(deep=False)
    texts = {n: repr(own) for n, own in given.items() if repr(own) != repr(usual[n])}
    if not texts.keys() & set(_RULES):
        yield _paragraph("The model has no constraints.")
    if texts:
        table = pd.DataFrame({"value": texts}, sorted(texts, key=lambda name: name not in _RULES))
        yield _table(table.rename_axis("option"), "The options that differ from their defaults.")


def _data(
    model: NetworkClassifier, changes: pd.DataFrame | None, is_training: bool
) -> Iterator[str]:
    schema, prose = model.schema_, prose_of(model)
    values = {name: counted(len(states), "state") for name, states in schema.states.items()}
    for name, ends in model.profile_.usual_ranges.items() if changes is not None else ():
        kind = schema.kinds[name]
        low, high = (in_words(end, kind) for end in rounded(np.array(ends), kind))
        values[name] = f"{low} to {high} {schema.units.get(name, '') if kind == 'number' else ''}"
    kinds = schema.kinds | dict.fromkeys(prose, "prose")
    table = pd.DataFrame({"kind": kinds, "usual values": values}, list(kinds)).rename_axis("column")
    text = "The features in training. A number's usual values are its 1st to 99th percentile."
    if changes is not None and is_training:
        table = table.join(changes["missing"])
    elif changes is not None:
        table = table.join(changes.drop(columns="p_value"))
        text += " A PSI over 0.25 means that the rows of this report are unlike the training rows."
    yield _table(table.drop(index=model.ignored_features_), text)
    reasons = pd.DataFrame({"reason": schema.left_out}).rename_axis("column")
    text = "Left out of the model." if len(reasons) else "No column was left out."
    yield _table(reasons, text) if len(reasons) else _paragraph(text)


def _paragraph(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>'


def _picture(draw: Callable[[], Any], description: str) -> str:
    data = base64.b64encode(as_svg(draw).encode(errors="replace")).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def _table(table: pd.DataFrame, caption: str, own_names: bool = False) -> str:
    """Write a table, in which every name and cell is plain text."""
    if len(table) > _MOST_TABLE_ROWS:
        caption += f" These are the first {_MOST_TABLE_ROWS} of {len(table):,}."
    shown = table[:_MOST_TABLE_ROWS].map(_number).rename(columns=str if own_names else _heading)
    shown = shown.rename(index=str).rename_axis(index=_heading, columns=lambda _: None)
    html = shown.reset_index(allow_duplicates=True).to_html(index=False, border=0, justify="left")
    return f'<div class="table{" short" * (len(table) < 20)}">{_paragraph(caption)}{html}</div>'


def _heading(name: Any) -> str:
    first, *rest = str(name).replace("@", " at ").replace("_", " ").split()
    return " ".join([_NAMES.get(first, first.capitalize()), *(_NAMES.get(w, w) for w in rest)])


def _number(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3f}"
    return f"{cell:,}" if type(cell) is int else "" if cell is None else str(cell)

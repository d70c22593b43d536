"""Why a model answers as it does for one case, and which table cells that answer rests on."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesnet_mlc.analysis.explanation import BASELINE, explain
from bayesnet_mlc.analysis.sensitivity import sensitivity
from bayesnet_mlc.errors import BayesNetError, check_count
from bayesnet_mlc.network.ranges import described
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Bars, box_key

_LINE_LETTERS = 60  # A cell's name that is longer goes on with its parents on further lines.


def plot_explanation(
    model: Any,
    row: Any = None,
    target: str | None = None,
    *,
    max_rows: int = 15,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw an explanation as a waterfall, from the baseline to the log odds of the answer.

    Parameters
    ----------
    model : fitted estimator, Network or Mixture, or the result of `explain`
    row, target, **options
        As in `explain`.
    max_rows : int
        The largest terms to show. The rest are added up in one more row.
    ax : Axes, optional
    """
    check_count("max_rows", max_rows)
    terms = model if isinstance(model, pd.DataFrame) else explain(model, row, target, **options)
    about = _attrs(terms, "against", "explain")
    shown, rest = terms.iloc[: max_rows + 1], terms["contribution"].iloc[max_rows + 1 :]
    bins = about.get("bins", {})
    names = [_term_name(str(term), value, bins.get(term)) for term, value in shown["value"].items()]
    steps = shown["contribution"].tolist()
    if len(rest):
        names, steps = [*names, f"{len(rest):,} smaller terms"], [*steps, rest.sum()]
    ends = np.cumsum([0, *steps])
    state, against = (style.fitted_name(about[key], 20, 1) for key in ("state", "against"))
    target, proba = style.fitted_name(about["target"], 30, 1), about["probability"]
    title = f"{target} = {state} against {against}"
    note = f"The bars are log odds. P({target} = {state}) is {style.percent(proba)}."
    note += "" if about["exact"] else " The answer is approximate."
    keys = [(box_key(style.BLUE), f"for {state}"), (box_key(style.VERMILION), f"for {against}")]
    bars = Bars(ax, [*names, "total"], ends, 0.0, keys, note, title)
    for at, step in enumerate(steps):
        colour = style.BLUE if step > 0 else style.VERMILION
        bars.bar(at, ends[at], ends[at + 1], style.GREY if at == 0 else colour)
        bars.number(at, max(ends[at : at + 2]), style.signed(step), "left")
    bars.bar(len(steps), 0, ends[-1], style.INK)
    bars.number(len(steps), max(0, ends[-1]), style.signed(ends[-1]), "left")
    return bars.ax


def plot_sensitivity(
    network: Any,
    target: str | None = None,
    evidence: Any = None,
    state: Any = None,
    *,
    max_rows: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tornado: the answer when each cell's odds are halved and doubled, widest first.

    Parameters
    ----------
    network : Network, Mixture or fitted estimator, or the result of `sensitivity`
    target, evidence, state
        As in `sensitivity`.
    max_rows : int
    ax : Axes, optional
    """
    check_count("max_rows", max_rows)
    is_result = isinstance(network, pd.DataFrame)
    cells = network if is_result else sensitivity(network, target, evidence, state)
    about = _attrs(cells, "decision", "sensitivity")
    cells = pd.DataFrame(cells)  # Without its attrs, which pandas would copy at every step.
    now, widths = about["probability"], (cells["doubled"] - cells["halved"]).abs()
    # The two cells of a binary row move as one, so only the second is drawn.
    row = [name for name in ("member", "variable", "parents") if name in cells]
    rows = cells.groupby(row, sort=False)["value"]
    is_mirror = (rows.transform("size") == 2) & (rows.cumcount() == 0)
    shown = cells.loc[widths[~is_mirror & (widths > 0)].nlargest(max_rows).index]
    if shown.empty:
        raise BayesNetError(f"No table cell has any effect on {about['target']!r} in this case.")
    answers = shown[["halved", "doubled"]].to_numpy()
    title = f"P({_statement(about['target'], about['state'])})"
    keys = [(box_key(style.ORANGE), "the cell's odds halved"), (box_key(style.BLUE), "doubled")]
    note = f"The {len(shown)} cells that matter most, of {len(cells):,}."
    names = [_cell_name(cell, about["parents"]) for _, cell in shown.iterrows()]
    limits = min(answers.min(), now), max(answers.max(), now)
    # Near 100%, three digits would make all the ends read the same.
    digits = int(np.clip(np.ceil(np.log10(limits[1] / (limits[1] - limits[0]))) + 1, 3, 6))
    bars = Bars(ax, names, limits, now, keys, note, f"{title} is {style.percent(now)}")
    for at, (halved, doubled) in enumerate(answers):
        bars.bar(at, now, halved, style.ORANGE)
        bars.bar(at, now, doubled, style.BLUE)
        for end, side in (min(halved, doubled), "right"), (max(halved, doubled), "left"):
            bars.number(at, end, f"{100 * end:.{digits}g}%", side)
    return bars.ax


def _attrs(table: pd.DataFrame, needed: str, maker: str) -> dict[Any, Any]:
    if needed not in table.attrs:
        raise BayesNetError(f"Pass a model or a network, or the table that {maker} returned.")
    return table.attrs


def _term_name(term: str, value: Any, own_bin: str | None) -> str:
    if term == BASELINE or value is None or term.startswith(f'"{value}"'):
        return style.fitted_name(term, 48, 1)
    text = f"{value:.6g}" if isinstance(value, float) else described(value)
    note = f" ({style.fitted_name(own_bin, 24, 1)})" if own_bin not in (None, value) else ""
    return f"{style.fitted_name(term, 30, 1)} = {style.fitted_name(text, 18, 1)}{note}"


def _statement(name: str, state: Any) -> str:
    return f"{style.fitted_name(name, 30, 1)} = {style.fitted_name(state, 26, 1)}"


def _cell_name(cell: pd.Series, parents: list[dict[str, tuple[str, ...]]]) -> str:
    member = f"member {cell['member']}: " if "member" in cell else ""
    lines = [f"{member}P({_statement(cell['variable'], cell['state'])}"]
    names = parents[cell.get("member", 0)][cell["variable"]]
    for at, given in enumerate(map(_statement, names, cell["parents"])):
        lines[-1] += "," if at else " |"
        if len(lines[-1] + given) < _LINE_LETTERS:
            lines[-1] += f" {given}"
        else:
            lines.append(given)
    return "\n".join(lines) + f") = {cell['value']:.3g}"

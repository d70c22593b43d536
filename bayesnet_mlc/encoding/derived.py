"""Training columns that are worked out from others: values from text, and the parts of dates."""

from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.network.variable import factorize
from bayesnet_mlc.values.numbers import unit_of
from bayesnet_mlc.values.reading import FEW, Survey, Texts
from bayesnet_mlc.values.times import DATE_PARTS, ORDERS, date_part, to_clock, to_date, to_duration
from bayesnet_mlc.values.words import MISSING, tidy


def with_values(frame: Frame) -> Frame:
    """Read the columns of text that hold dates, times or amounts, as those of a file are read.

    Plain digits in text are codes. So is a pandas category, and a column of few values.
    """
    if frame.schema is not None or frame.is_sparse:
        return frame
    columns, units, options = {}, dict[str, Any](), dict[str, Any]()
    for name, dtype in zip(frame.names, frame.dtypes, strict=True):
        may_be_text = dtype.kind in "OU" and not isinstance(dtype, pd.CategoricalDtype)
        if not may_be_text or (texts := _possible_values(frame, name)) is None:
            continue
        (survey := Survey()).add(texts)
        tally, *rivals = survey.best()
        reading = tally.reading
        is_in_doubt = bool(tally.n_strays or (rivals and reading.kind in survey.doubts))
        is_in_doubt |= reading.kind == "duration" and {1, 2} <= survey.clock_forms.keys()
        if is_in_doubt or (reading.kind == "number" and not survey.unit):
            continue
        columns[name] = reading.typed(texts.spread(reading.texts(texts.distinct)))
        units |= {name: survey.unit} if reading.kind == "number" else {}
        options |= {} if rivals else reading.options
    if not columns:
        return frame
    typed = frame.with_columns(columns)
    for key, found in {"units": units, "read_options": options}.items():
        typed.data.attrs[key] = found | frame.attrs.get(key, {})
    return typed


def with_date_parts(frame: Frame) -> Frame:
    """Add the hour, weekday and month of each column of dates, in that column's own zone.

    They are numbers, with names such as "when (hour)", and the result's ``derived`` lists them. A
    part is left out unless it varies and comes round again. A model's schema derives those that
    its network uses from all later rows.

    Examples
    --------
    >>> days = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=30)})
    >>> with_date_parts(Frame(days)).derived
    {'when (weekday)': ('when', 'weekday')}
    """
    columns, derived = {}, {}
    for name, (source, part) in possible_parts(frame).items():
        seconds = frame.floats(source)
        values = date_part(seconds, part, frame.zone(source))
        known = ~np.isnan(seconds)
        if known.any() and np.ptp(seconds[known]) > DATE_PARTS[part] and np.ptp(values[known]):
            columns[name], derived[name] = values, (source, part)
    return frame.with_columns(columns).view(derived=frame.derived | derived)


def possible_parts(frame: Frame) -> dict[str, tuple[str, str]]:
    """Name each column that could be derived, with its source and its part."""
    dates = [name for name, kind in frame.kinds.items() if kind == "date"]
    parts = {f"{name} ({part})": (name, part) for name in dates for part in DATE_PARTS}
    return {name: origin for name, origin in parts.items() if name not in frame}


def _possible_values(frame: Frame, name: str) -> Texts | None:
    """Give a column's texts, unless they are few or the first is no time and no amount."""
    column = frame.column(name)
    firsts = (tidy(cell) for cell in column[:FEW].tolist() if isinstance(cell, str))
    if first := next((text for text in firsts if text and text not in MISSING), ""):
        is_time = any(to_date(first, order) for order in ORDERS) or to_clock(first) >= 0
        if not (is_time or unit_of(first) or not np.isnan(to_duration(first))):
            return None
    if frame.kinds[name] != "text" or name in frame.coarse_columns:
        return None
    codes, distinct = factorize(column, name)
    lines = np.arange(1, len(codes) + 1)
    texts = Texts.of([tidy(str(cell)) for cell in distinct], codes, lines, {"", *MISSING})
    return texts if len(texts.distinct) > FEW else None

"""Training columns that are worked out from others: values from text, and the parts of dates."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.values.reading import FEW, PLURALS, Survey, Tally, Texts
from bayesnet_mlc.values.times import DATE_PARTS, date_part
from bayesnet_mlc.values.words import MISSING, tidy

_ROWS_PER_CODE = 2  # Texts with fewer rows each would be of no use as categories.
_ROWS_PER_OUTLIER = 50
_PADDED = re.compile(r"0\d")


def with_values(frame: Frame) -> Frame:
    """Read the columns of text that hold dates, times or amounts, as those of a file are read.

    Plain digits in text are usually codes. So is a pandas category, and a column of few values.
    """
    if frame.schema is not None or frame.is_sparse:
        return frame
    columns, units, options = {}, dict[str, Any](), dict[str, Any]()
    for name, dtype in frame.types.items():
        may_be_text = dtype.kind in "OU" and not isinstance(dtype, pd.CategoricalDtype)
        if not may_be_text or (texts := _possible_values(frame, name)) is None:
            continue
        (survey := Survey()).add(texts)
        tally, *rivals = survey.best()
        reading = tally.reading
        _refuse_slips(name, tally, texts)
        is_in_doubt = bool(tally.n_strays or (rivals and reading.kind in survey.doubts))
        is_in_doubt |= reading.kind == "duration" and {1, 2} <= survey.clock_forms.keys()
        are_codes = reading.kind == "number" and _are_codes(survey, texts, frame.column(name))
        if is_in_doubt or are_codes:
            continue
        columns[name] = reading.typed(texts.spread(reading.texts(texts.distinct)))
        units |= {name: survey.unit} if reading.kind == "number" and survey.unit else {}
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
        if known.any() and _usual_span(seconds[known]) > DATE_PARTS[part] and np.ptp(values[known]):
            columns[name], derived[name] = values, (source, part)
    return frame.with_columns(columns).view(derived=frame.derived | derived)


def _usual_span(seconds: Floats) -> float:
    """Leave out the earliest and latest few, or a month could merely stand in for the date."""
    ordered, n_out = np.sort(seconds), len(seconds) // _ROWS_PER_OUTLIER
    return float(ordered[-1 - n_out] - ordered[n_out])


def possible_parts(frame: Frame) -> dict[str, tuple[str, str]]:
    """Name each column that could be derived, with its source and its part."""
    dates = [name for name, kind in frame.kinds.items() if kind == "date"]
    parts = {f"{name} ({part})": (name, part) for name in dates for part in DATE_PARTS}
    return {name: origin for name, origin in parts.items() if name not in frame}


def _refuse_slips(name: str, tally: Tally, texts: Texts) -> None:
    """Refuse values with a stray word or unit, which as text would pass for identifiers."""
    may_be_codes = tally.is_whole and any(map(str.isdigit, "".join(tally.some_strays)))
    if _are_varied(texts) and (tally.mixes_units or (tally.has_slips(0) and not may_be_codes)):
        raise BayesNetError(
            f"{name!r} holds {PLURALS[tally.reading.kind]}, but {tally.first_stray[1][:40]!r} is "
            "not one like the others. Correct such cells, or make them NaN. If the column holds "
            "codes, make it a pandas category."
        )


def _are_codes(survey: Survey, texts: Texts, column: Any) -> bool:
    """Tell codes from amounts, which have a unit or marks, or are text only for a word like NA."""
    if survey.unit or not survey.are_exact or any(map(_PADDED.match, texts.distinct)):
        return not survey.unit
    gaps = {cell.strip() for cell in column[texts.codes < 0] if isinstance(cell, str)}
    if "".join(texts.distinct).isdigit():
        return not (_are_varied(texts) and any(gaps))
    return not (_are_varied(texts) or gaps)


def _are_varied(texts: Texts) -> bool:
    return bool(_ROWS_PER_CODE * len(texts.distinct) > texts.counts.sum())


def _possible_values(frame: Frame, name: str) -> Texts | None:
    """Give a column's texts, unless they are few or the first with digits is no value."""
    column = frame.column(name)
    cells = (tidy(cell) for cell in column[:FEW].tolist() if isinstance(cell, str))
    firsts = [text for text in dict.fromkeys(cells) if text and text not in MISSING]
    with_digits = [text for text in firsts if any(map(str.isdigit, text[:40]))][:1]
    if with_digits:
        (survey := Survey()).add(Texts.of(with_digits, np.array([0]), np.array([1]), ()))
    if firsts and not (with_digits and survey.best()[0].n_fits):
        return None
    if frame.kinds[name] != "text" or name in frame.coarse_columns:
        return None
    (codes, distinct), lines = frame.factorized(name), np.arange(1, len(frame) + 1)
    texts = Texts.of([tidy(str(cell)) for cell in distinct], codes, lines, {"", *MISSING})
    return texts if len(texts.distinct) > FEW else None

"""Decide whether a file's column holds numbers, times, tick boxes or text, and convert it."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc import limits
from bayesnet_mlc._typing import Array, FilePath
from bayesnet_mlc.datasets.cells import Cells, as_shown
from bayesnet_mlc.datasets.file_errors import excerpt, line_error, notify, oversized_cell
from bayesnet_mlc.datasets.spellings import Spellings
from bayesnet_mlc.datasets.table_options import TableOptions
from bayesnet_mlc.errors import FileFormatError, option
from bayesnet_mlc.values.numbers import PERCENT, to_number
from bayesnet_mlc.values.reading import PLURALS, UNITS, Reading, Survey, Tally, Texts
from bayesnet_mlc.values.times import ORDER_IF_DAY_FIRST
from bayesnet_mlc.values.words import MISSING, TICKS, Respeller, fold

_SERIAL_DATES = 36_526, 51_136  # The years 2000 to 2039. Few other columns stay within this range.


class ColumnType:
    """Surveys the blocks of a column, settles its kind, then converts any of its blocks.

    ``role`` is what is known beforehand. A "feature" or a "target" is to be learnt from, so doubt
    about it is an error. "any" may be of no use to the caller, so doubt only warns. "verbatim"
    stays text. A model's ``feature``, which is named as in the model, has its kind in training.
    A column that ``starts_with_floats`` holds no codes.
    """

    def __init__(
        self,
        name: str,
        role: str,
        options: TableOptions,
        source: FilePath,
        feature: str,
        starts_with_floats: bool,
    ) -> None:
        self.name, self.role, self.kind = name, role, "text"
        self.reading: Reading | None = None
        self.read_options: dict[str, Any] = {}
        """What this column shows of the file's habits."""
        self.may_hold_numbers = True
        """False where the file itself says that the cells are strings."""
        self.has_nulls = False
        """Whether the format has a null of its own, so that NA among texts is a text."""
        self._options, self._source, self._starts_with_floats = options, source, starts_with_floats
        self._states = options.precedent.states.get(feature, ())
        self._trained_unit = options.precedent.units.get(feature)
        self._spellings, self._respellings = Spellings(), dict[str, str]()
        self._missing = frozenset({"", *options.missing})
        if role == "text":  # NA may have been a state, such as Namibia, in a training DataFrame.
            self._missing -= set(self._states) - {""}
        self._missing_numbers = _numbers_among(self._missing)
        self._is_whole, self._has_na = True, False

    @cached_property
    def survey(self) -> Survey:
        """The readings that fit the cells so far."""
        return Survey(self._options.decimal, ORDER_IF_DAY_FIRST[self._options.day_first])

    @property
    def decimal_marks(self) -> list[str]:
        """The marks under which every cell is a number."""
        return [t.reading.style or "" for t in self._fitting if t.reading.kind == "number"]

    def add(self, cells: Cells | Array) -> None:
        """Take note of one more block."""
        if not isinstance(cells, Cells):
            self.kind = "parsed"
            # Whole floats are integers, as they would be from text, unless the file types them.
            if self._is_whole and self._starts_with_floats:
                numbers = self._without_missing_numbers(cells)
                # The first cell usually settles it.
                self._is_whole = numbers[0].is_integer() and (numbers == numbers.round()).all()
            return
        texts = cells.texts(self._missing)
        if len(cells.packed) > limits.MAX_CELL_CHARACTERS and len(texts.distinct):
            line, text = texts.example(int(np.argmax(list(map(len, texts.distinct)))))
            if len(text) > limits.MAX_CELL_CHARACTERS:
                raise oversized_cell(self._source, line)
        self._is_whole &= texts.codes.min(initial=0) >= 0
        if self.role == "target" and "NA" in self._missing:
            self._has_na |= "NA" in cells.packed.split("\0")
        if self.role != "verbatim":
            self._spellings.add(texts)
        if self.role not in ("verbatim", "text"):
            self.survey.add(texts)

    @cached_property
    def _fitting(self) -> list[Tally]:
        """The readings of one kind under which every cell is a value, as in an empty column."""
        if self.role in ("verbatim", "text") or self.kind == "parsed":
            return []
        options = (self.survey.best(kind) for kind in (self.role, None))
        tallies = next((found for found in options if found and not found[0].n_strays), [])
        if self.role == "target" and self.survey.unit != "":
            return []  # Classes such as 10% and 2024-01 are given back as they were written.
        if not tallies or (reading := tallies[0].reading).kind == "date":
            return tallies if self.role not in ("number", "target") else []
        if reading.kind != "number":
            return tallies if self.role in ("feature", "any", reading.kind) else []
        if not reading.unit:
            fits = self.may_hold_numbers and self.survey.are_exact and not self._holds_codes()
        elif self.role == "number":
            fits = reading.unit == self._trained_unit
        else:  # Without many values, 2A and 3A are more likely codes than currents.
            fits = tallies[0].are_measures
        return tallies if fits else []

    def settle(self, decimal: str | None, usual: str | None) -> None:
        """Choose the kind, given the file's own decimal mark and that which its format favours."""
        if self.kind == "parsed" or self.role == "verbatim":
            return
        if self.role == "text":
            respell = Respeller(self._states)
            self._respellings = {text: respell(text) for text in self._spellings}
        elif self._holds_ticks():
            self.kind = "ticks"
        elif self._fitting:
            self._settle_values(self._fitting, decimal, usual)
        elif self.role in PLURALS and not self._spellings.is_truth:
            self._settle_misfit(decimal, usual)
        else:
            self._settle_text()

    def convert(self, blocks: Sequence[Any]) -> Any:
        """Return the values of some blocks, joined."""
        if not blocks:
            return np.empty(0)
        if self.kind == "parsed":
            joined = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
            if self._starts_with_floats:
                joined = joined.astype(np.int64 if self._is_whole else float, copy=False)
            return self._without_missing_numbers(joined) if joined.dtype.kind in "if" else joined
        missing = self._missing - {""} if self.kind == "ticks" else self._missing
        if self.kind == "text" and self.has_nulls and self._options.missing == MISSING:
            missing = missing if self._spellings and self._spellings.is_truth else frozenset({""})
        parts = [cells.texts(missing) for cells in blocks]
        if self.kind == "ticks":
            ticks = _spread(parts, ([TICKS.get(fold(t), 0) for t in p.distinct] for p in parts))
            return ticks if np.isnan(ticks).any() else ticks.astype(np.int64)
        if self.reading is None:
            texts = [[as_shown(self._respellings.get(t, t)) for t in p.distinct] for p in parts]
            code_of = {text: code for code, text in enumerate(sorted(set().union(*texts)))}
            codes = (np.array([code_of[text] for text in own], dtype=int) for own in texts)
            return pd.Categorical.from_codes(_spread(parts, codes, -1), list(code_of))
        values = _spread(parts, (self.reading.texts(part.distinct) for part in parts))
        if self.kind in UNITS:
            return self.reading.typed(values)
        numbers = self._without_missing_numbers(values)
        if self.kind == "mixed":
            return np.where(np.isnan(values), _spread(parts, (p.distinct for p in parts)), numbers)
        return numbers.astype(np.int64) if self._is_whole else numbers

    def _without_missing_numbers(self, numbers: Any) -> Any:
        """Blank a code such as -999 also where it is written -999.0."""
        if self._missing_numbers and (gaps := np.isin(numbers, self._missing_numbers)).any():
            return np.where(gaps, np.nan, numbers)
        return numbers

    def _holds_codes(self) -> bool:
        may_be_codes = self.role in ("feature", "any") and not self._starts_with_floats
        is_target = self.role == "target"
        return (is_target or may_be_codes) and self._spellings.are_codes(as_classes=is_target)

    def _holds_ticks(self) -> bool:
        ticks = {TICKS.get(fold(text)) for text in self._spellings}
        if self.role == "ticks":
            return None not in ticks
        is_box = ticks == {0, 1} or (ticks == {1} and not self._is_whole)
        return is_box and self.role in ("feature", "target")

    def _settle_values(self, tallies: list[Tally], decimal: str | None, usual: str | None) -> None:
        """Choose one reading. Where the column leaves that open, follow the file or the model."""
        tally, kind = tallies[0], tallies[0].reading.kind
        if len(tallies) > 1 and kind in self.survey.doubts:
            line, text = self.survey.doubts[kind]
            order = ORDER_IF_DAY_FIRST[self._options.precedent.options.get("day_first")]
            style = order if kind == "date" else decimal or (usual if "." in text else None)
            if not (chosen := [each for each in tallies if each.reading.style == style]):
                return self._doubt(kind, line, text)
            tally = chosen[0]
        elif len(tallies) == 1:
            self.read_options = tally.reading.options
        self.kind, self.reading = kind, tally.reading
        has_gaps = any(tally.low <= code <= tally.high for code in self._missing_numbers)
        self._is_whole &= tally.is_whole and not has_gaps
        if kind == "number" and self.survey.unit == PERCENT and (bare := self.survey.first_bare):
            self._refuse(bare[0], f"holds percentages, but {bare[1]!r} has no % sign. Add it.")
        if kind == "duration" and {1, 2} <= (forms := self.survey.clock_forms).keys():
            line, text = forms[1]
            self._refuse(line, f"has {text!r} beside {forms[2][1]!r}. Write all as H:MM:SS.")
        low, high = _SERIAL_DATES
        is_serial = low <= tally.low and tally.high < high and len(tally.some_values) > 2
        if kind == "number" and is_serial and self.role == "feature" and not self.survey.unit:
            self._notify(
                "was read as numbers, but they look like a spreadsheet's serial dates. If they "
                "are, format the column as dates."
            )
        return None

    def _doubt(self, kind: str, line: int, text: str) -> None:
        if kind == "number":
            point, comma = (each.reading.text(text) for each in self.survey.best(kind))
            raise FileFormatError(
                f"{self._source}, line {line}: {text!r} in column {self.name!r} is {point:g} with "
                f"a decimal point and {comma:g} with a decimal comma. Pass "
                f"{option('decimal', '.')} or {option('decimal', ',')}."
            )
        problem = f"has the date {text!r}, in which the day could be either of two parts."
        orders = f"{option('day_first', True)} or {option('day_first', False)}"
        self._refuse(line, f"{problem} Pass {orders}, or {_keep_as_text()}.")

    def _settle_text(self) -> None:
        """Refuse, or warn of, values that fall back on text. Unify other spellings."""
        tally, spellings = self.survey.best()[0], self._spellings
        kind, line, stray = tally.reading.kind, tally.first_stray[0], excerpt(tally.first_stray[1])
        is_measure = self.may_hold_numbers if kind == "number" else kind == "date"
        is_measure = (is_measure and not tally.reading.unit) or tally.are_many
        if spellings.is_truth:
            self._respellings = spellings.respellings()
        elif self._holds_codes():
            if self.role != "target":
                self._notify("was read as text, since it has codes that differ in leading zeros.")
        elif is_measure and tally.has_slips(self.survey.first_line):
            style = option("day_first" if kind == "date" else "decimal")
            self._refuse(
                line,
                f"holds {PLURALS[kind]}, but {stray} is not one. Correct it, or remove the line if "
                f"it holds units or notes. Or list the value in {option('missing')}, pass "
                f"{option('header_row')} or {style}, or {_keep_as_text()}.",
            )
        elif tally.mixes_units:
            problem = f"is in {tally.reading.unit!r}, but {stray} is not."
            self._refuse(line, f"{problem} Write it all in one unit, or {_keep_as_text()}.")
        elif kind == "date" and tally.n_strays:
            self._fall_back(line, f"starts with dates, but {stray} is not one.")
        elif respellings := spellings.respellings():
            self._respellings = respellings
            changes = [f"{excerpt(old)} as {excerpt(new)}" for old, new in respellings.items()]
            self._notify(
                f"spells values in several ways, so it was read with {', '.join(changes[:5])}. "
                f"Name it in {option('text_columns')} to keep them apart."
            )
        # Among classes such as EU and APAC, NA may be one more. Beside a lone class, it is.
        if self._has_na and spellings.are_initials and self._options.missing == MISSING:
            if len(spellings) == 1:
                self._missing -= {"NA"}
            elif not self.has_nulls:
                notify(
                    f"{self._source}: 'NA' in column {self.name!r} was read as an unknown class. "
                    f"If it is a class like the others, pass {option('missing')} without it."
                )
        slips = spellings.case_slips().items()
        for rare, usual in [pair for pair in slips if pair[0] not in self._respellings][:1]:
            self._notify(
                f"has {excerpt(rare)} beside the usual {excerpt(usual)}, and they were kept apart, "
                f"as codes would be. Correct it if they are one value, or {_keep_as_text()}."
            )

    def _settle_misfit(self, decimal: str | None, usual: str | None) -> None:
        """Deal with cells that are not of the kind that the model was trained on."""
        tallies = self.survey.best(self.role) or self.survey.best("number")
        if not (tallies[0].n_strays or tallies[0].reading.unit):
            return  # Long integers or mixed currencies: the model matches their text.
        line, text = tallies[0].first_stray if tallies[0].n_strays else self.survey.first
        problem = f"held {PLURALS[self.role]} in training, but has {excerpt(text)}."
        error = self._error(line, f"{problem} Correct it, or list it in {option('missing')}.")
        if self.role != "number" or tallies[0].reading.unit or self.survey.best("date"):
            raise error
        # The model's on_unknown decides what becomes of such a word. The numbers are still read.
        self._settle_values(tallies, decimal, usual)
        self.kind = "mixed"
        notify(str(error))

    def _refuse(self, line: int, problem: str) -> None:
        if self.role != "any":
            raise self._error(line, problem)
        self._fall_back(line, problem)

    def _fall_back(self, line: int, problem: str) -> None:
        self.kind, self.reading = "text", None
        notify(f"{self._error(line, problem)} The column was read as text.")

    def _notify(self, problem: str) -> None:
        notify(f"{self._source}: column {self.name!r} {problem}")

    def _error(self, line: int, problem: str) -> FileFormatError:
        return line_error(self._source, line, f"column {self.name!r} {problem}")


def _keep_as_text() -> str:
    return f"name the column in {option('text_columns')}"


@lru_cache(maxsize=1)  # Every column of a file asks the same.
def _numbers_among(texts: frozenset[str]) -> list[float]:
    numbers = (to_number(text, "," if "," in text else ".") for text in texts)
    return [number for number in numbers if not np.isnan(number)]


def _spread(parts: list[Texts], values: Iterable[Any], missing: Any = np.nan) -> Array:
    pairs = zip(parts, values, strict=True)
    return np.concatenate([part.spread(own, missing) for part, own in pairs])

"""What a caller may say about a table file, and what a model knows of its own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetError, check_choice, check_count, listing, option
from bayesnet_mlc.values.reading import UNITS
from bayesnet_mlc.values.words import MISSING, name_key


@dataclass(frozen=True)
class Precedent:
    """What a model knows of its training data, by which new rows are read."""

    kinds: Mapping[str, str] = field(default_factory=dict)
    """Each feature's kind: "number", "text", a kind of time, or one that a file cannot spell."""
    states: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    """How the training file was read. A new file's own evidence goes before its layout."""
    units: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, source: Any) -> "Precedent":
        """Ask a fitted model or a network what it knows."""
        network, schema = getattr(source, "network_", source), getattr(source, "schema_", None)
        if not hasattr(network, "variables"):
            raise BayesNetError(f"like must be a fitted model or a network, not {source!r}.")
        if schema is not None:
            return cls(schema.kinds, schema.states, schema.read_options, schema.units)
        variables = [*network.variables, *(v for node in network.inputs for v in node.categories)]
        states = {
            variable.name: variable.states for variable in variables if variable.edges is None
        }
        texts = [name for name in states if all(isinstance(s, str) for s in states[name])]
        others = [v.name for v in variables] + [n for node in network.inputs for n in node.numeric]
        return cls(dict.fromkeys(others, "other") | dict.fromkeys(texts, "text"), states)

    def role(self, feature: str) -> str:
        """Say how a feature's column is read, as a role of ``ColumnType``."""
        if feature in self.options.get("tick_boxes", ()):
            return "ticks"
        return kind if (kind := self.kinds[feature]) in ("number", "text", *UNITS) else "any"

    def features_among(self, names: Iterable[str]) -> dict[str, str]:
        """Map a file's column names to the features that they stand for."""
        loose, names = self._by_key, names if self.kinds else ()
        found = {name: name if name in self.kinds else loose.get(name_key(name)) for name in names}
        return {name: feature for name, feature in found.items() if feature is not None}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {name_key(feature): feature for feature in self.kinds}


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """The options of ``read_dataset`` that say how to read the file."""

    sparse: bool = False
    bags: str | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    encoding: str | None = None
    header_row: int | None = None
    sheet: str | None = None
    missing: Collection[str] = MISSING
    text_columns: Collection[str] = ()
    names: Sequence[str] = ()
    drop: Collection[str] = ()
    for_learning: bool = False
    precedent: Precedent = field(default_factory=Precedent)

    def __post_init__(self) -> None:
        if self.bags is not None:
            check_choice("bags", self.bags, ("concat", "rows"))
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.day_first not in (None, False, True):
            raise BayesNetError(f"day_first must be True, False or None, not {self.day_first!r}.")
        if self.header_row is not None:
            check_count("header_row", self.header_row, least=0)
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            wanted = "one character, such as ';' or a tab"
            raise BayesNetError(f"separator must be {wanted}, not {self.separator!r}.")
        for name in ("missing", "text_columns", "names", "drop"):
            given = getattr(self, name)
            texts = [given] if isinstance(given, str) else map(str, given)
            object.__setattr__(self, name, tuple(texts))

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "TableOptions":
        """Take the options from among a caller's other arguments."""
        return cls(**{n: own for n, own in arguments.items() if n in cls.__annotations__})

    def like(self, source: Any) -> "TableOptions":
        """Add what a model or a network knows of its data. Options that were given still hold."""
        if source is None:
            return self
        precedent = Precedent.of(source)
        before = precedent.options
        missing = before.get("missing", self.missing)
        return replace(
            self,
            precedent=precedent,
            missing=missing if self.missing == MISSING else (*missing, *self.missing),
            bags=self.bags or before.get("bags"),
            sparse=self.sparse or before.get("sparse", False),
        )


def find_columns(
    wanted: Iterable[str], names: Iterable[str], argument: str, source: FilePath
) -> list[str]:
    """Return the columns that are meant, forgiving case and spaces where only one column fits."""
    columns = dict.fromkeys(names)
    found = []
    for name in map(str, wanted):
        key = name_key(name)
        fits = [name] if name in columns else [c for c in columns if name_key(c) == key]
        if len(fits) != 1:
            close = fits or get_close_matches(name, list(columns))
            raise BayesNetError(
                f"{option(argument).removesuffix('=')} names {name!r}, "
                f"which is not a column of {source}. "
                + (f"Did you mean {listing(close)}? " if close else "")
                + f"Its columns are {listing(columns)}."
            )
        found += fits
    return found

"""One row put to a model or a network: what every question about a single case starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Indices
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.frame import Frame, as_pandas
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing, option
from bayesnet_mlc.inference.engine import Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.models.base import NetworkClassifier, network_of
from bayesnet_mlc.models.predictions import query_settings
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool, pooled_members
from bayesnet_mlc.network.ranges import Between
from bayesnet_mlc.network.variable import UNKNOWN, UNOBSERVED, Variable

Model = NetworkClassifier | AnyNetwork
Case = dict[str, Any]

_MOST_CELLS = 2**28  # Variants of a row with more would take gigabytes.


@dataclass(frozen=True)
class Inquiry:
    """A network, one case as its evidence, and the fitted model that it came from, if any."""

    network: AnyNetwork
    case: Case
    model: NetworkClassifier | None

    @classmethod
    def of(cls, source: Model, row: Any) -> "Inquiry":
        """Read a dict, a Series or a table of one row. A model reads it as `predict` would."""
        network, frame = network_of(source), _one_row(row)
        if not isinstance(model := source, NetworkClassifier):
            return cls(network, _cells(frame), None)
        frame = model.schema_.read(frame)
        Evidence.gather(network, None, None, frame, model.on_unknown)  # Warns as predict does.
        names = [*(name for node in network.inputs for name in node.features), *network.features]
        inquiry = cls(network, {}, model)
        for name in names:
            known, variable = name in frame, inquiry.variables.get(name)
            cell = frame.column(name)[0] if known else UNOBSERVED
            cell = _as_read(variable, frame, cell) if known and variable else cell
            inquiry.case[name] = inquiry.unknown(name) if cell is UNOBSERVED else cell
        return inquiry

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The network's variables and its inputs' categories, by name."""
        categories = (variable for node in self.network.inputs for variable in node.categories)
        return {variable.name: variable for variable in (*self.network.variables, *categories)}

    @cached_property
    def telling_blanks(self) -> set[str]:
        """The names whose empty cell is a state, and so a finding."""
        return _telling_blanks(self.network)

    @property
    def seen(self) -> list[str]:
        """The names that have a value, or a blank that is a state."""
        return [
            name
            for name, value in self.case.items()
            if not (isinstance(value, str) and value == UNOBSERVED)
            and (pd.isna(value) is not True or name in self.telling_blanks)
        ]

    def unknown(self, name: str) -> Any:
        """Give the cell that says nothing of this name."""
        return UNOBSERVED if name in self.telling_blanks else None

    def target(self, name: str | None) -> Variable:
        """Give the variable of this name, or else the only target."""
        network = self.network
        if name is None and len(network.targets) != 1:
            choices = listing(network.targets or network.positions)
            raise BayesNetError(f"Say which target is meant: one of {choices}.")
        return network.variable(*self.targets(name))

    def targets(self, names: str | Sequence[str] | None) -> list[str]:
        """Give the variables that are being decided: those named, or else the network's targets."""
        found = [names] if isinstance(names, str) else list(names or self.network.targets)
        if not found:
            choices = listing(self.network.positions)
            raise BayesNetError(f"Say what is being decided: targets= from {choices}.")
        if numbers := [name for name in found if name in self.network.continuous]:
            raise BayesNetError(
                f"{listing(numbers)} is continuous, and this question is about a choice among "
                "states. Ask about a discrete variable, or use query(...).moments()."
            )
        return found

    def ask(self, targets: Sequence[str], cases: Any = None, likelihoods: Any = None) -> Posterior:
        """Query this case, or variants of it, with any settings and constraints of the model."""
        model, network = self.model, self.network
        on_impossible = "raise" if cases is None else "mark"
        evidence = Evidence.gather(network, self.case if cases is None else cases, likelihoods)
        if model is None:
            return Posterior(network, targets, evidence, Settings(on_impossible=on_impossible))
        method = "auto" if model.method == "greedy" else None  # One path has no probabilities.
        settings = query_settings(model, method, None, on_impossible)
        options = {"thresholds": self.thresholds(targets)}
        return Posterior(network, targets, evidence, settings, model.constraints, **options)

    def thresholds(self, targets: Sequence[str]) -> pd.DataFrame | None:
        """Give the model's thresholds, if they cover these targets."""
        are_labels = set(targets).issubset(self.network.targets)
        return getattr(self.model, "thresholds_", None) if are_labels else None

    def of_member(self, member: Network | Mixture) -> "Inquiry":
        """Put this case to a member of the pool, less the findings that it has no place for."""
        inputs = {name: None for node in member.inputs for name in node.features}
        own = {n: value for n, value in self.case.items() if n in member.positions or n in inputs}
        return Inquiry(member, inputs | own, self.model)

    def network_for(self, name: str) -> Any:
        """Give the network that can be asked for a variable: a member, if a pool disagrees."""
        pool = self.network
        return pool.member_for(name) if isinstance(pool, Pool) and name in pool.differing else pool

    def findings(self, variable: Variable) -> Sequence[Any]:
        """Give a value for each state. Members that bin differently all understand a number."""
        if not variable.edges or variable.name not in getattr(self.network, "differing", ()):
            return variable.states
        edges = np.array(variable.edges)
        margin = np.ptp(edges) / len(edges) or abs(edges[0]) or 1.0
        ends = np.concatenate([[edges[0] - margin], edges, [edges[-1] + margin]])
        return [*((ends[:-1] + ends[1:]) / 2).tolist(), *[None] * variable.missing_state]

    def variants(self, moves: Mapping[str, Sequence[Any]], changes: Indices) -> pd.DataFrame:
        """Give this case once for each row of ``changes``, which number all the values in turn."""
        _check_size(len(changes), len({*self.case, *moves}))
        counts = [len(values) for values in moves.values()]
        owners = np.arange(len(moves)).repeat(counts)[changes]
        picks = np.zeros((len(moves), len(changes)), dtype=np.int32)
        picks[owners, np.c_[: len(changes)]] = 1 + changes - np.cumsum([0, *counts])[owners]
        columns: dict[str, Any] = {
            name: ([self.case.get(name, self.unknown(name)), *values], own)
            for (name, values), own in zip(moves.items(), picks, strict=True)
        }
        return self.table(columns, len(changes))

    def table(self, columns: Mapping[str, tuple[Sequence[Any], Indices]], n_rows: int) -> Any:
        """Repeat this case. Each of ``columns`` has values, and the one that each row takes."""
        _check_size(n_rows, len(self.case))
        first = np.zeros(n_rows, dtype=np.int8)
        given = {name: ([value], first) for name, value in self.case.items()} | dict(columns)
        cells = {name: _column(*pair) for name, pair in given.items()}
        return pd.DataFrame(cells, pd.RangeIndex(n_rows), copy=False)


def as_evidence(source: Model, row: Any) -> Case:
    """Give a row as the evidence of a query, which may hold targets as well as features.

    Training columns of which the network makes no use are dropped, and so are empty cells
    that say nothing.
    """
    frame, trained_on = _one_row(row), getattr(source, "feature_names_", ())
    if frame.names and trained_on and not frame.is_named:
        if len(frame.names) != len(trained_on):
            raise BayesNetError(
                f"The row has {len(frame.names)} values, and the model {len(trained_on)} features."
            )
        frame = frame.renamed(trained_on)
    if isinstance(source, NetworkClassifier):  # Times need their zone, and dates their parts.
        frame = source.schema_.convert(frame)
    network = network_of(source)
    features = {name for node in network.inputs for name in node.features}
    features |= _telling_blanks(network)
    unused = set(trained_on) - features - set(network.positions)
    return {
        name: value
        for name, value in _cells(frame).items()
        if name in features or (name not in unused and pd.isna(value) is not True)
    }


def _one_row(row: Any) -> Frame:
    """Read a dict, a Series, a list of values or a table of one row."""
    row = as_pandas({} if row is None else row)
    if isinstance(row, pd.Series):
        row = row.to_dict()
    elif sparse.issparse(row):
        row = row.reshape(1, -1) if row.ndim == 1 else row
    elif not isinstance(row, Mapping) and np.ndim(row) == 1:
        row = [row]
    if len(frame := Frame.of(row, allow_texts=False)) != 1:
        raise BayesNetError(f"Expected one row, got {len(frame)}. Pass X.iloc[[i]].")
    return frame


def _cells(frame: Frame) -> Case:
    return {name: frame.column(name)[0] for name in frame.names}


def _check_size(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > _MOST_CELLS:
        raise TooLargeError(
            f"This takes {n_rows:,} variants of a row of {n_columns:,} cells, and the limit is "
            f"{_MOST_CELLS:,} cells in all. Ask about fewer, as {option('costs')} or "
            f"{option('fixed')} can, or use contributions."
        )


def _column(values: Sequence[Any], picks: Indices) -> Any:
    """Store a column so that each of its values is encoded once, however many rows have it."""
    if all(value is None or isinstance(value, float) for value in values):
        return np.array(values, dtype=float)[picks]
    cells = (frozenset(value) if isinstance(value, set) else value for value in values)
    codes, distinct = pd.factorize(np.fromiter(cells, object, len(values)))
    kind = pd.CategoricalDtype(pd.Index(distinct, dtype=object, tupleize_cols=False))
    return pd.Categorical.from_codes(codes[picks], dtype=kind, validate=False)


def _telling_blanks(network: AnyNetwork) -> set[str]:
    members = [member for member, _ in pooled_members(network)]
    variables = [v for each in members for v in each.variables]
    variables += [v for node in network.inputs for v in node.categories]
    return {variable.name for variable in variables if variable.missing_state}


def _as_read(variable: Variable, frame: Frame, cell: Any) -> Any:
    """Spell a cell as the model reads it, without the categories that it has never seen."""
    if isinstance(cell, set | frozenset) and cell not in variable.states:
        return {member for member in cell if variable.code(member) != UNKNOWN} or UNOBSERVED
    is_odd = (own := variable.code(cell)) == UNKNOWN or variable.pooled
    if isinstance(cell, Between) or not is_odd:
        return cell
    code = frame.codes([variable], "ignore").item()
    return cell if code == own else UNOBSERVED if code < 0 else variable.states[code]

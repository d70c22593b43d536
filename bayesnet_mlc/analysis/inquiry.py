"""One row put to a model or a network: what every question about a single case starts from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.frame import Frame, as_pandas
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.inference.planner import Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.models.base import NetworkClassifier, network_of
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.ranges import Between
from bayesnet_mlc.network.variable import UNKNOWN, Variable

Model = NetworkClassifier | AnyNetwork
Case = dict[str, Any]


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
        frame = model._features(frame)
        Evidence.gather(network, None, None, frame, model.on_unknown)  # Warns as predict does.
        names = [*(name for node in network.inputs for name in node.features), *network.features]
        inquiry = cls(
            network, {n: frame.column(n)[0] if n in frame else None for n in names}, model
        )
        for name, variable in inquiry.variables.items():
            if name in inquiry.case:
                inquiry.case[name] = _without_unseen(variable, inquiry.case[name])
        return inquiry

    @property
    def variables(self) -> dict[str, Variable]:
        """The network's variables and its inputs' categories, by name."""
        categories = (variable for node in self.network.inputs for variable in node.categories)
        return {variable.name: variable for variable in (*self.network.variables, *categories)}

    @property
    def seen(self) -> list[str]:
        """The names that have a value."""
        return [name for name, value in self.case.items() if pd.isna(value) is not True]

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
        # One greedy path has no probabilities to reason about.
        settings = model._settings(
            "auto" if model.method == "greedy" else None, None, on_impossible
        )
        are_labels = set(targets).issubset(network.targets)
        thresholds = getattr(model, "thresholds_", None) if are_labels else None
        return Posterior(
            network, targets, evidence, settings, model.constraints, thresholds=thresholds
        )

    def of_member(self, member: Network | Mixture) -> "Inquiry":
        """Put this case to a member of the pool, less the findings that it has no place for."""
        inputs = {name: None for node in member.inputs for name in node.features}
        own = {n: value for n, value in self.case.items() if n in member.positions or n in inputs}
        return Inquiry(member, inputs | own, self.model)

    def about(self, name: str) -> "Inquiry":
        """Give the inquiry that can be asked for a variable: a member's, if a pool disagrees."""
        pool = self.network
        if isinstance(pool, Pool) and name in pool.differing:
            return self.of_member(pool.member_for(name))
        return self

    def findings(self, variable: Variable) -> Sequence[Any]:
        """Give a value for each state. Members that bin differently all understand a number."""
        if not variable.edges or self.about(variable.name) is self:
            return variable.labels
        edges = np.array(variable.edges)
        margin = np.ptp(edges) / len(edges) or abs(edges[0]) or 1.0
        ends = np.concatenate([[edges[0] - margin], edges, [edges[-1] + margin]])
        return [*((ends[:-1] + ends[1:]) / 2).tolist(), *[None] * variable.missing_state]

    def variants(self, changes: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
        """Give a row for each of the ``changes``: this case, with those values in place."""
        names = list(dict.fromkeys([*self.case, *(name for change in changes for name in change)]))
        cells = np.empty((len(changes), len(names)), dtype=object)
        cells[:] = np.fromiter(map(self.case.get, names), object, len(names))
        places = {name: at for at, name in enumerate(names)}
        for row, change in zip(cells, changes, strict=True):
            for name, value in change.items():
                row[places[name]] = value
        return pd.DataFrame(cells, columns=names, dtype=object)


def as_evidence(source: Model, row: Any) -> Case:
    """Give a row as the evidence of a query, which may hold targets as well as features.

    Training columns of which the network makes no use are dropped, and so are empty cells.
    """
    frame, trained_on = _one_row(row), getattr(source, "feature_names_", ())
    if frame.names and trained_on and not frame.is_named:
        if len(frame.names) != len(trained_on):
            raise BayesNetError(
                f"The row has {len(frame.names)} values, and the model {len(trained_on)} features."
            )
        frame = frame.renamed(trained_on)
    network = network_of(source)
    features = {name for node in network.inputs for name in node.features}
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


def _without_unseen(variable: Variable, cell: Any) -> Any:
    """Leave out the categories that a model did not see in training."""
    if isinstance(cell, set | frozenset) and cell not in variable.states:
        return {member for member in cell if variable.code(member) != UNKNOWN} or None
    return cell if isinstance(cell, Between) or variable.code(cell) != UNKNOWN else None

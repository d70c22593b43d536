"""A Bayesian network: one CPD a variable, on a graph without cycles."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from html import escape
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from bayesnet_mlc import _hooks
from bayesnet_mlc._lazy import nx
from bayesnet_mlc._typing import Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError, counted, listing
from bayesnet_mlc.limits import EM_STEPS, EM_TOLERANCE, MEMORY_LIMIT
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import AdditiveForm, InputLogits, TableForm
from bayesnet_mlc.network.groupings import Groupings
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.strength import implied_strengths
from bayesnet_mlc.network.variable import Variable

T = TypeVar("T")
Names = str | Iterable[str]

_MOST_MEMOS = 128
"""Bounds the memory of kept plans when every batch brings a new pattern of missing cells."""


class FlatTables(NamedTuple):
    """A network's tables in one array. A node of another form takes no room."""

    starts: Indices
    strides: list[list[int]]
    """For each table, the step for each parent's state, then for the node's own."""
    values: Floats
    log_values: Floats


class GraphView(ABC):
    """What a network and a mixture share: variables with roles, and a graph to inspect."""

    variables: tuple[Variable, ...]
    targets: tuple[str, ...]
    features: tuple[str, ...]
    hidden: tuple[str, ...]
    continuous: tuple[str, ...]
    inputs: tuple[Input, ...]
    positions: dict[str, int]
    layout: dict[str, tuple[float, float]]

    @property
    @abstractmethod
    def graph(self) -> "nx.DiGraph":
        """A new graph whose nodes have a ``kind``: "target", "feature", "hidden" or "input"."""

    @abstractmethod
    def arcs(self) -> pd.DataFrame:
        """Give the arcs with their strengths."""

    @abstractmethod
    def weighted_members(self) -> list[tuple["Network", float]]:
        """Give the networks of a mixture with their weights. A network is a mixture of one."""

    def position(self, name: str) -> int:
        """Give a variable's place in ``variables``."""
        if not isinstance(name, str) or name not in self.positions:
            raise BayesNetError(
                f"Unknown variable {name!r}. The network has {listing(self.positions, most=50)}."
            )
        return self.positions[name]

    def variable(self, name: str) -> Variable:
        """Give a variable with its states and bin edges."""
        return self.variables[self.position(name)]

    def markov_blanket(self, name: str) -> list[str]:
        """Give the node's parents, its children and their other parents, in graph order."""
        graph = self.graph
        (node,) = self._nodes(name, graph)
        blanket = set(graph.pred[node]).union(*({c, *graph.pred[c]} for c in graph.succ[node]))
        return [other for other in graph if other in blanket and other != node]

    def d_separated(self, first: Names, second: Names, given: Names = ()) -> bool:
        """Say whether the graph makes ``first`` independent of ``second``, given ``given``.

        An input is always observed, so it counts as given unless it is asked about.
        """
        graph = self.graph
        left, right, known = (self._nodes(names, graph) for names in (first, second, given))
        if shared := (left & right) | (known & (left | right)):
            raise BayesNetError(f"{listing(sorted(shared))} may stand in only one of the sets.")
        known |= {node.name for node in self.inputs} - left - right
        return bool(nx.is_d_separator(graph, left, right, known))

    def difference(self, other: "GraphView") -> pd.DataFrame:
        """Compare arcs with another network's.

        Returns
        -------
        DataFrame
            ``parent``, ``child`` and ``status``: "shared", "reversed" (shown in this network's
            direction), "only here" or "only there".
        """
        here, there = self.graph, other.graph
        rows = []
        for parent, child in here.edges:
            status = "reversed" if there.has_edge(child, parent) else "only here"
            rows.append((parent, child, "shared" if there.has_edge(parent, child) else status))
        linked = here.to_undirected(as_view=True)
        rows += [(a, b, "only there") for a, b in there.edges if not linked.has_edge(a, b)]
        return pd.DataFrame(rows, columns=["parent", "child", "status"])

    def _repr_html_(self) -> str:
        arcs = self.arcs()
        strongest = arcs.loc[arcs["strength"].abs().nlargest(15).index]
        table = strongest.to_html(index=False, float_format="{:.3g}".format)
        return (
            f"<p>{escape(repr(self))}</p>{_hooks.draw_network(self)}"
            f"<details><summary>Strongest arcs</summary>{table}</details>"
        )

    @staticmethod
    def _nodes(names: Names, graph: "nx.DiGraph") -> set[str]:
        nodes = {names} if isinstance(names, str) else set(names)
        if unknown := [node for node in nodes if node not in graph]:
            raise BayesNetError(
                f"Unknown variable {listing(unknown)}. The network has {listing(graph, most=50)}."
            )
        return nodes


class Network(GraphView):
    """A Bayesian network over named variables. It does not change once built.

    Parameters
    ----------
    cpds : iterable of CPD
        One for each variable, in any order.
    targets : sequence of str, optional
        The class or labels. By default they are the variables that depend on an input.
    hidden : sequence of str, optional
        Variables that no column of the data holds. The rest are features.
    layout : dict, optional
        Where to draw nodes, as ``{name: (x, y)}`` with y growing downwards.

    Attributes
    ----------
    cpds, variables : tuple
        In the order given.
    forms : tuple
        Each CPD in the form that the engines use.
    targets, features, hidden : tuple of str
        The variables of each role.
    continuous : tuple of str
        The variables that are numbers without bins. No discrete variable depends on them.
    input : Input or None
        The features on which a chain is conditioned.

    Examples
    --------
    >>> from bayesnet_mlc import TableCPD
    >>> network = Network([
    ...     TableCPD("rain", ["no", "yes"], [], [0.5, 0.5]),
    ...     TableCPD("wet", ["no", "yes"], ["rain"], [[1.0, 0.0], [0.0, 1.0]]),
    ... ])
    >>> network.arcs().round(3)
      parent child  strength             measure
    0   rain   wet     0.693  mutual information
    """

    def __init__(
        self,
        cpds: Iterable[CPD],
        targets: Sequence[str] | None = None,
        *,
        hidden: Sequence[str] = (),
        layout: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        given = list(cpds)
        _check_names(given)
        self.variables = tuple(cpd.variable for cpd in given)
        self.positions = {cpd.name: position for position, cpd in enumerate(given)}
        self.parent_positions = tuple(self._find_parents(cpd) for cpd in given)
        self.topological_order = self._sort()
        self.continuous = _continuous_names(given)
        self.cpds = tuple(
            cpd.attached([self.variables[parent] for parent in parents])
            for cpd, parents in zip(given, self.parent_positions, strict=True)
        )
        self.forms = tuple(cpd.form_for_queries() for cpd in self.cpds)
        self.sizes = tuple(variable.size for variable in self.variables)
        self.inputs = tuple({id(cpd.input): cpd.input for cpd in given if cpd.input}.values())
        self.input = self.inputs[0] if self.inputs else None
        self._check_input()
        self.hidden = self._variable_names(hidden)
        if targets is None:
            targets = [cpd.name for cpd in given if cpd.input and cpd.name not in self.hidden]
        self.targets = self._variable_names(targets)
        if both := [name for name in self.hidden if name in self.targets]:
            raise BayesNetError(f"{listing(both)} is both a target and hidden. Give it one role.")
        others = {*self.targets, *self.hidden}
        self.features = tuple(name for name in self.positions if name not in others)
        self.layout = checked_layout(layout or {})
        if layout:
            self._nodes(layout, self.graph)
        self._memos: dict[Hashable, Any] = {}

    @property
    def graph(self) -> "nx.DiGraph":
        """A new graph whose nodes have a ``kind``: "target", "feature", "hidden" or "input"."""
        graph = nx.DiGraph()
        graph.add_nodes_from([node.name for node in self.inputs], kind="input")
        graph.add_nodes_from(self.positions, kind="feature")
        graph.add_nodes_from(self.targets, kind="target")
        graph.add_nodes_from(self.hidden, kind="hidden")
        for cpd in self.cpds:
            sources = (cpd.input.name, *cpd.parents) if cpd.input else cpd.parents
            graph.add_edges_from((source, cpd.name) for source in sources)
        return graph

    def cpd(self, name: str) -> CPD:
        """Give a variable's conditional distribution."""
        return self.cpds[self.position(name)]

    def replace(self, *cpds: CPD) -> "Network":
        """Give a new network in which these nodes take the place of their namesakes, or are added.

        A variable that keeps its states also keeps their order and its bins. If its states change,
        its children must be replaced with it.
        """
        _check_names(cpds or self.cpds)
        merged, given = {cpd.name: cpd for cpd in self.cpds}, {cpd.name for cpd in cpds}
        for cpd in cpds:
            old = merged.get(cpd.name, cpd).variable
            if set(old.states) == set(cpd.states):
                cpd = cpd if old == cpd.variable else cpd.with_variable(old)
            elif stale := [
                c.name for c in self.cpds if cpd.name in c.parents and c.name not in given
            ]:
                raise BayesNetError(
                    f"{cpd.name!r} has new states, so replace its children too: {listing(stale)}."
                )
            merged[cpd.name] = cpd
        return Network(merged.values(), self.targets, hidden=self.hidden, layout=self.layout)

    def fit(
        self,
        data: Any,
        prior_strength: float = 0,
        missing: str = "em",
        *,
        sample_weight: Any = None,
        em_steps: int = EM_STEPS,
        em_tol: float = EM_TOLERANCE,
        memory_limit: int = MEMORY_LIMIT,
    ) -> "Network":
        """Give a new network with the same graph and states, and tables from the data.

        Parameters
        ----------
        data : DataFrame
            A column for each variable, with NaN where missing. A variable without one is hidden,
            and other columns are ignored.
        prior_strength : float
            The present tables count as this many rows, drawn from the network itself. A setting
            of the parents that neither they nor the data have keeps its present probabilities.
        missing : {"em", "skip"}
            ``"em"`` runs expectation maximisation from the present tables. ``"skip"`` counts each
            table over the rows in which its variable and its parents are all observed.
        sample_weight : array, optional
            A row of weight 2 counts as two rows.
        em_steps, em_tol
            EM stops after ``em_steps`` steps, with a warning, or once a step changes the log
            likelihood by at most ``em_tol`` a row.
        memory_limit : int
            Bytes of working memory.

        Returns
        -------
        Network
            After EM it has ``log_likelihoods_`` (at the start, then after each step), ``n_iter_``
            and ``converged_``. These three are not saved with it.

        Examples
        --------
        >>> from bayesnet_mlc import TableCPD
        >>> coin = Network([TableCPD("coin", ["heads", "tails"], [], [0.5, 0.5])])
        >>> tosses = pd.DataFrame({"coin": ["heads"] * 6})
        >>> coin.fit(tosses, prior_strength=4).cpd("coin").table.tolist()
        [0.8, 0.2]
        """
        options = {"prior_strength": prior_strength, "missing": missing}
        options |= {"em_steps": em_steps, "em_tol": em_tol}
        return _hooks.fit_network(self, data, sample_weight, memory_limit, **options)

    def weighted_members(self) -> list[tuple["Network", float]]:
        return [(self, 1.0)]

    def arcs(self) -> pd.DataFrame:
        """Give the arcs: ``parent``, ``child``, ``strength`` and ``measure``.

        A table arc's strength is mutual information in nats, given the class between features.
        A logistic arc's is its signed weight, or the norm of its weights if it has several.
        """
        frame = pd.DataFrame(self._arcs, columns=["parent", "child", "strength", "measure"])
        return frame.astype({"strength": float})

    @cached_property
    def logit_starts(self) -> Indices:
        """Where each node's columns start in the matrix of input logits, and where all end."""
        widths = [form.n_logits if isinstance(form, AdditiveForm) else 0 for form in self.forms]
        return np.cumsum([0, *widths])

    @cached_property
    def state_starts(self) -> Indices:
        """Where each variable's states start when all stand side by side, and where all end."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def has_general_nodes(self) -> bool:
        """Whether any node is out of reach of the compiled loops."""
        return not all(isinstance(form, TableForm | AdditiveForm) for form in self.forms)

    @cached_property
    def groupings(self) -> Groupings:
        """The hidden variables that a feature fixes: for each, that feature and a code by state."""
        return Groupings(self)

    @cached_property
    def flat_tables(self) -> FlatTables:
        """Every table, end to end, for the compiled loops."""
        tables = [f.table if isinstance(f, TableForm) else np.empty(0) for f in self.forms]
        starts = np.cumsum([0, *(table.size for table in tables)])
        strides = [[step // table.itemsize for step in table.strides] for table in tables]
        values = np.concatenate(tables, axis=None)
        with np.errstate(divide="ignore"):
            return FlatTables(starts, strides, values, np.log(values))

    @cached_property
    def parent_weights(self) -> Floats:
        """b(parents) of every additive node, as logit columns × every state of every variable."""
        starts, rows = self.state_starts, self.logit_starts
        indicators = list(map(np.arange, starts[:-1] + 1, starts[1:]))
        matrix = np.zeros((rows[-1], starts[-1]))
        for node, form in enumerate(self.forms):
            if isinstance(form, AdditiveForm) and form.parent_sizes:
                columns = np.concatenate([indicators[p] for p in self.parent_positions[node]])
                matrix[rows[node] : rows[node + 1], columns] = form.parent_weights.T
        return matrix

    def bind(self, design: Matrix) -> Floats:
        """Give a(x) of every additive node for the rows of ``design``."""
        return self._input_logits(design)

    @cached_property
    def _input_logits(self) -> InputLogits:
        """The additive nodes' weights on the input, side by side."""
        return InputLogits([f for f in self.forms if isinstance(f, AdditiveForm)], self.input)

    def names_at(self, positions: Iterable[int]) -> tuple[str, ...]:
        """Give the names of the variables at some places."""
        return tuple(self.variables[at].name for at in positions)

    def memo(self, key: Hashable, build: Callable[[], T]) -> T:
        """Keep something derived from this network, such as a plan, for the next time."""
        found = self._memos.get(key)
        if found is None:
            if len(self._memos) >= _MOST_MEMOS:
                self._memos = {}
            found = self._memos[key] = build()
        return found

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = "flat_tables", "parent_weights"  # They are large, and quick to make again.
        state = {name: kept for name, kept in vars(self).items() if name not in rebuilt}
        return state | {"_memos": {}}

    def __repr__(self) -> str:
        n_arcs = sum(len(cpd.parents) + bool(cpd.input) for cpd in self.cpds)
        parts = [counted(len(self.variables), "variable"), counted(n_arcs, "arc")]
        if self.input:
            parts.append(f"given {counted(len(self.input.features), 'feature')}")
        if self.targets:
            parts.append(f"targets {listing(self.targets, most=4)}")
        return f"<Network: {', '.join(parts)}>"

    @cached_property
    def _arcs(self) -> list[tuple[str, str, float, str]]:
        found = ((cpd, cpd.arc_strengths()) for cpd in self.cpds)
        return [
            (parent, cpd.name, value, measure)
            for cpd, own in found
            for parent, value, measure in (implied_strengths(self, cpd) if own is None else own)
        ]

    def _variable_names(self, names: Names) -> tuple[str, ...]:
        return tuple(self.variable(n).name for n in ([names] if isinstance(names, str) else names))

    def _find_parents(self, cpd: CPD) -> tuple[int, ...]:
        if unknown := [name for name in cpd.parents if name not in self.positions]:
            raise BayesNetError(
                f"{cpd.name!r} has the parent {listing(unknown)}, which has no CPD. "
                f"The network has {listing(self.positions)}."
            )
        return tuple(self.positions[name] for name in cpd.parents)

    def _sort(self) -> tuple[int, ...]:
        families = list(enumerate(self.parent_positions))
        if all(max(parents, default=-1) < child for child, parents in families):
            return tuple(range(len(families)))
        # Of the nodes that are ready, the earliest goes first. networkx takes ten times as long.
        sorter, order, ready = TopologicalSorter(dict(families)), [], list[int]()
        try:
            sorter.prepare()
        except CycleError as error:
            path = " -> ".join(map(repr, self.names_at(error.args[1])))
            raise BayesNetError(f"The arcs form a cycle: {path}. Remove one of them.") from None
        while sorter.is_active():
            for node in sorter.get_ready():
                heappush(ready, node)
            order.append(heappop(ready))
            sorter.done(order[-1])
        return tuple(order)

    def _check_input(self) -> None:
        if len(self.inputs) > 1:
            raise BayesNetError("All CPDs of a network must share one Input object.")
        for node in self.inputs:
            if clashes := [n for n in (node.name, *node.features) if n in self.positions]:
                raise BayesNetError(
                    f"{listing(clashes)} is both an input and a variable. Rename one of them."
                )


def checked_layout(layout: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """Give each node's position as two floats."""
    for name, point in layout.items():
        point = np.asarray(point)
        if point.shape != (2,) or point.dtype.kind not in "iuf" or not np.isfinite(point).all():
            raise BayesNetError(f"The layout must give {name!r} two finite numbers, (x, y).")
    return {name: (float(x), float(y)) for name, (x, y) in layout.items()}


def _continuous_names(cpds: Sequence[CPD]) -> tuple[str, ...]:
    names = {cpd.name: None for cpd in cpds if cpd.variable.is_continuous}
    for cpd in cpds if names else ():
        if cpd.name not in names and (numbers := [name for name in cpd.parents if name in names]):
            raise BayesNetError(
                f"{cpd.name!r} is discrete, so it cannot have the continuous parent "
                f"{listing(numbers)}. Turn the arc round, or bin the number."
            )
    return tuple(names)


def _check_names(cpds: Sequence[CPD]) -> None:
    if not cpds or not all(isinstance(cpd, CPD) for cpd in cpds):
        raise BayesNetError("A network takes a list of one or more CPDs, such as TableCPD.")
    if repeated := [name for name, n in Counter(cpd.name for cpd in cpds).items() if n > 1]:
        raise BayesNetError(f"{listing(repeated)} has more than one CPD. Keep one.")

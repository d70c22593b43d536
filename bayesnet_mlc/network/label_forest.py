"""A mixture of label trees, held as arrays so that it can have many thousands of nodes."""

from collections.abc import Sequence
from functools import cached_property
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Array, Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError, TooLargeError, counted
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import Form
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

CONTEXT = "(context)"
MOST_SEPARATE_NODES = 2048
"""The other engines, the plots and the page work node by node, which takes minutes past this."""


class ForestArrays(NamedTuple):
    """A forest for compiled loops. Nodes are numbered tags first, then groups, then the root."""

    n_tags: int
    parents: Indices
    order: Indices
    """Trees × nodes, each after its parent."""
    children: Indices
    first_child: Indices
    """Node ``v`` has the children ``children[t, first_child[t, v]:first_child[t, v + 1]]``."""
    precedence: Indices
    """Of two tags that are equally likely, the one with the lower number here ranks first."""
    intercepts: Floats
    offsets: Floats
    odds_against: Floats
    """exp(-offsets)."""
    starts: Array
    columns: Array
    weights: Array


class LabelForest(Mixture):
    """An equal mixture of probabilistic label trees over the same tags.

    A node is a tag, or a hidden group of tags. It is false if its parent is, and otherwise true
    with log odds ``intercept + design @ weights + offsets[context]``. The context is a hidden
    class of row, a softmax of the input, through which tags in different branches depend on each
    other. ``members`` gives each tree as an ordinary `Network`.

    Parameters
    ----------
    labels : sequence of Variable
        The tags, each with two states.
    input : Input
    parents : array of shape (n_trees, n_nodes)
        Tags come first, then groups. A node at the top has the parent ``n_nodes``. A tag's nearest
        ancestor among the tags must be the same in every tree.
    coefficients : CSR matrix of shape (input.width, n_trees * (n_nodes + n_contexts))
        The weights of each tree's nodes, and then those of its contexts.
    intercepts : array of shape (n_trees, n_nodes + n_contexts)
    offsets : array of shape (n_trees, n_nodes, n_contexts)
    always_tagged : bool
        Whether every training row had a tag. Siblings are independent, so the trees cannot say so.
    """

    def __init__(
        self,
        labels: Sequence[Variable],
        input: Input,
        parents: Array,
        coefficients: Matrix,
        intercepts: Floats,
        offsets: Floats,
        always_tagged: bool = False,
    ) -> None:
        self.always_tagged = always_tagged
        self.labels, self.input, self.coefficients = tuple(labels), input, coefficients
        self.parents = np.ascontiguousarray(parents, dtype=np.intp)
        self.intercepts, self.offsets = np.array(intercepts, float), np.array(offsets, float)
        n_trees, n_nodes, n_contexts = self.offsets.shape
        self._check()
        hidden = [Variable(f"(group {at + 1})", (0, 1)) for at in range(n_nodes - len(labels))]
        hidden += [Variable(CONTEXT, tuple(range(n_contexts)))] * (n_contexts > 1)
        self.variables, self.inputs = (*self.labels, *hidden), (input,)
        self.positions = {variable.name: at for at, variable in enumerate(self.variables)}
        if len(self.positions) < len(self.variables):
            raise BayesNetError(f"A tag is named like a group, or {CONTEXT!r}. Rename it.")
        self.targets = tuple(label.name for label in self.labels)
        self.hidden = tuple(variable.name for variable in hidden)
        self.features, self.continuous, self.layout = (), (), {}
        self.weights = np.full(n_trees, 1 / n_trees)
        self.positive = np.array([label.positive for label in self.labels], dtype=np.int16)
        lineages = [lineage(tree) for tree in self.parents]
        self.implied: Matrix = lineages[0][: len(labels), : len(labels)]
        """Tags × tags: each tag with its ancestors."""
        self.has_hierarchy = self.implied.nnz > len(labels)
        self._depths = np.array([np.diff(each.indptr) for each in lineages])

    @property
    def is_large(self) -> bool:
        """Whether there are too many nodes to take one by one."""
        return len(self.variables) > MOST_SEPARATE_NODES

    @cached_property
    def arrays(self) -> ForestArrays:
        """The forest for compiled loops."""
        n_nodes, weights = self.parents.shape[1], self.coefficients
        counts = [np.bincount(tree + 1, minlength=n_nodes + 2) for tree in self.parents]
        return ForestArrays(
            len(self.labels),
            self.parents,
            np.argsort(self._depths, axis=1, kind="stable"),
            np.argsort(self.parents, axis=1, kind="stable"),
            np.cumsum(counts, axis=1),
            np.diff(self.implied.indptr) * np.intp(n_nodes) + np.arange(len(self.labels)),
            self.intercepts.ravel(),
            self.offsets,
            np.exp(-self.offsets),
            weights.indptr.astype(np.intp),
            np.require(weights.indices, np.int32, ["W"]),
            np.require(weights.data, np.float32, ["W"]),
        )

    @cached_property
    def members(self) -> tuple[Network, ...]:  # type: ignore[override]
        """Each tree as a network of separate nodes."""
        self.refuse_if_large()
        by_node = sparse.csr_array(self.coefficients.T, dtype=np.float64)
        ends = pairwise(range(0, by_node.shape[0] + 1, self.intercepts.shape[1]))
        return tuple(self._member(at, by_node[slice(*own)]) for at, own in enumerate(ends))

    def refuse_if_large(self, is_by_node: bool = True) -> None:
        """Refuse work that goes node by node, and say what would work."""
        if is_by_node and self.is_large:
            raise TooLargeError(
                f"This takes a label tree node by node, for at most {MOST_SEPARATE_NODES:,} nodes, "
                f"and the tree has {len(self.variables):,}. At this size, use top_labels, "
                "marginals, mode, log_prob and known tags as evidence, and LabelCount in place of "
                "constraints. network_.arcs() lists the trees."
            )

    def arcs(self) -> pd.DataFrame:
        """Give each tree's arcs from a node to those under it. These are rules, of no strength."""
        names = np.array(list(self.positions), dtype=object)
        trees, nodes = np.nonzero(self.parents < self.parents.shape[1])
        ends = {"parent": names[self.parents[trees, nodes]], "child": names[nodes]}
        return pd.DataFrame(ends).assign(strength=np.nan, measure="implied", member=trees)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = "arrays", "members"
        return {name: kept for name, kept in vars(self).items() if name not in rebuilt}

    def __repr__(self) -> str:
        trees, tags = counted(len(self.parents), "label tree"), counted(len(self.labels), "tag")
        return f"<Mixture of {trees} over {tags}>"

    def _repr_html_(self) -> str:
        return f"<p>{escape(repr(self))}</p>"

    def _member(self, tree: int, weights: Matrix) -> Network:
        n_nodes, intercepts = self.parents.shape[1], self.intercepts[tree]
        contexts = self.variables[n_nodes:]
        nodes: list[CPD] = []
        for context in contexts:
            own = np.vstack([intercepts[n_nodes:], weights[n_nodes:].toarray().T])
            first, rest = np.split(own[:, 1:] - own[:, :1], [1])
            nodes += [LogisticCPD(CONTEXT, context, (), (), first, input=self.input, weights=rest)]
        for at, parent in enumerate(self.parents[tree]):
            variable, gates = self.variables[at], self.variables[parent:n_nodes][:1]
            terms = self.input, weights[at : at + 1], intercepts[at] + self.offsets[tree, at]
            parents = [other.name for other in (*contexts, *gates)]
            nodes.append(GatedCPD(variable.name, variable, parents, *terms))
        return Network(nodes, self.targets, hidden=self.hidden)

    def _check(self) -> None:
        n_trees, n_nodes, n_contexts = self.offsets.shape
        weights, parents = self.coefficients, self.parents
        weights.check_format()
        if not (
            parents.shape == (n_trees, n_nodes)
            and self.intercepts.shape == (n_trees, n_nodes + n_contexts)
            and weights.shape == (self.input.width, self.intercepts.size)
            and n_trees * n_contexts * len(self.labels) > 0
            and 0 <= parents.min() <= parents.max() <= n_nodes >= len(self.labels)
            and all(label.size == 2 for label in self.labels)
            and all(np.isfinite(a).all() for a in (weights.data, self.intercepts, self.offsets))
        ):
            raise BayesNetError("The arrays of these label trees do not fit each other.")


class GatedCPD(CPD, saved_as="GatedCPD"):
    """A binary node that is false if its parent in a label tree is, and otherwise logistic.

    Its parents are the context, if ``intercepts`` has one for each of several, and then the node
    above it, if there is one. ``weights`` is a sparse row, for the log odds of being true.
    """

    input: Input
    saved_fields = {"input": Input, "weights": sparse.csr_array, "intercepts": np.ndarray}  # noqa: RUF012

    def __init__(
        self,
        name: str,
        states: Variable,
        parents: Sequence[str],
        input: Input,
        weights: Matrix,
        intercepts: Floats,
    ) -> None:
        super().__init__(name, states, parents)
        self.input, self.weights, self.intercepts = input, weights, intercepts

    def form(self) -> "GatedForm":
        return GatedForm(self)

    def to_frame(self) -> pd.DataFrame:
        """Give the weights that are not zero, which apply where the node above is true."""
        columns = (self.input.design_columns[at] for at in self.weights.indices)
        terms = [f"(intercept) {CONTEXT}={at}" for at in range(len(self.intercepts))]
        terms += [name if state is None else f"{name}={state}" for name, state in columns]
        weights = {self.states[self.variable.positive]: [*self.intercepts, *self.weights.data]}
        return pd.DataFrame(weights, pd.Index(terms, name="term")).rename_axis(columns=self.name)

    def arc_strengths(self) -> list[tuple[str, float, str]]:
        arcs = [(self.input.name, float(np.linalg.norm(self.weights.data)), "weight norm")]
        return arcs + [(parent, np.nan, "not measured") for parent in self.parents]


class GatedForm(Form):
    """The arithmetic of a `GatedCPD`."""

    def __init__(self, node: GatedCPD) -> None:
        self.node, self.parent_sizes = node, tuple(v.size for v in node.parent_variables)

    def bind(self, design: Matrix) -> Floats:
        return (design[:, self.node.weights.indices] @ self.node.weights.data)[:, None]

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        node, has_context = self.node, len(self.node.intercepts) > 1
        contexts = parent_codes[..., 0] if has_context else np.zeros(parent_codes.shape[:-1], int)
        logits = bound[rows, 0] + node.intercepts[contexts]
        for gate in node.parent_variables[has_context:]:
            logits = np.where(parent_codes[..., -1] == gate.positive, logits, -np.inf)
        signs = np.where(np.arange(2) == node.variable.positive, -1.0, 1.0)
        return -np.logaddexp(0.0, logits[..., None] * signs)


def lineage(parents: Indices) -> Matrix:
    """Give nodes × nodes, with a 1 for a node and its ancestors. The root is ``len(parents)``."""
    n_nodes = len(parents)
    rows, columns = [np.arange(n_nodes)], [np.arange(n_nodes)]
    while (has_parent := parents[columns[-1]] < n_nodes).any():
        if len(rows) > min(n_nodes, 1000):
            raise BayesNetError("A label tree must have no cycle, and at most 1,000 levels.")
        rows.append(rows[-1][has_parent])
        columns.append(parents[columns[-1]][has_parent])
    cells = np.concatenate(rows, dtype=np.int32), np.concatenate(columns, dtype=np.int32)
    return sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), (n_nodes, n_nodes))

"""What every conditional probability distribution (CPD) offers, and the CPD that is a table."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from functools import reduce
from itertools import chain
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesnet_mlc._typing import Codes, Floats, Indices, Matrix
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.limits import MAX_TABLE_CELLS
from bayesnet_mlc.network.forms import AdditiveForm, Form, GeneralForm, TableForm
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.variable import Variable

ROW_SUM_TOLERANCE = 1e-6
"""Lets through tables that were stored in single precision."""

Strengths = tuple[tuple[float, str], ...]
"""The strength of each arc into a node, with the name of its measure."""

NOT_MEASURED = math.nan, "not measured"

SAVED_NODES: dict[str, type["CPD"]] = {}
"""Every kind of node that can be saved, by its tag in a saved file."""


class CPD:
    """A node of a network: the conditional distribution P(variable | parents, input).

    A new kind of node overrides `form`, or `log_proba` if no form fits. To be saved, it is
    declared as ``class Mine(CPD, saved_as="tag")`` and lists its `saved_fields`.

    Parameters
    ----------
    name : str
    states : sequence or Variable
    parents : sequence of str

    Examples
    --------
    >>> class FairCoin(CPD):
    ...     def form(self):
    ...         return TableForm([0.5, 0.5])
    >>> FairCoin("coin", ["heads", "tails"], []).to_frame()
    coin  heads  tails
    0       0.5    0.5
    """

    input: Input | None = None
    saved_fields: ClassVar[Mapping[str, Any]] = {}
    """The type of each argument after ``parents``. It is kept as an attribute of the same name."""

    def __init_subclass__(cls, saved_as: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if saved_as is None:
            return
        # The same class may be defined twice, as when a notebook's cell is run again.
        if repr(owner := SAVED_NODES.get(saved_as, cls)) != repr(cls):
            raise BayesNetError(f"{owner.__name__} is saved as {saved_as!r}. Choose another tag.")
        SAVED_NODES[saved_as] = cls

    def __init__(self, name: str, states: Sequence[Any] | Variable, parents: Sequence[str]) -> None:
        lists = [parents] if isinstance(states, Variable) else [states, parents]
        if any(isinstance(each, str) or not np.iterable(each) for each in lists):
            raise BayesNetError(
                f"The states and parents of {name!r} must be lists, such as ['no', 'yes'] and []."
            )
        self.variable = states if isinstance(states, Variable) else Variable(name, tuple(states))
        self.parents = tuple(parents)
        self.parent_variables: tuple[Variable, ...] = ()
        if self.variable.name != name:
            raise BayesNetError(f"The CPD of {name!r} was given variable {self.variable.name!r}.")
        if len(set(self.parents)) < len(self.parents):
            raise BayesNetError(f"{name!r} lists a parent twice: {listing(self.parents)}.")

    @property
    def name(self) -> str:
        """The variable's name."""
        return self.variable.name

    @property
    def states(self) -> tuple[Any, ...]:
        """The variable's states."""
        return self.variable.states

    @property
    def is_attached(self) -> bool:
        """Whether the parents' states are known, as they are inside a network."""
        return len(self.parent_variables) == len(self.parents)

    def attached(self, parent_variables: Sequence[Variable]) -> Self:
        """Give a copy that knows its parents' states."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), parent_variables=tuple(parent_variables))
        return twin

    def with_variable(self, variable: Variable) -> Self:
        """Give the same distribution on a variable that has these states, perhaps reordered."""
        if variable.states != self.states:
            raise BayesNetError(
                f"List the states of {self.name!r} in this order: {listing(variable.states)}."
            )
        twin = copy(self)
        twin.variable = variable
        return twin

    def form(self) -> Form | None:
        """Give the node's parameters in one of the forms that the engines know, if any fits."""
        return None

    def log_proba(self, bound: Matrix, rows: Indices, parent_codes: Codes) -> Floats:
        """Give log P(state | rows, parent states), with the states on a new last axis.

        ``bound`` is the input's design matrix, or the logits a(x) if the form is additive, and
        ``rows`` indexes it. ``parent_codes`` has one code a parent on its last axis; its other
        axes broadcast against ``rows``.
        """
        return self._stated_form().log_proba(bound, rows, parent_codes)

    def form_for_queries(self) -> Form:
        """Give the stated form, or the general one if a subclass has its own `log_proba`."""
        if type(self).log_proba is not CPD.log_proba:
            return GeneralForm(self)
        form = self._stated_form()
        expected = (*(parent.size for parent in self.parent_variables), self.variable.size)
        if isinstance(form, TableForm) and form.table.shape != expected:
            raise BayesNetError(
                f"The table of {self.name!r} has shape {form.table.shape}, but its parents "
                f"{listing(self.parents)} and its own states need {expected}."
            )
        return form

    def to_frame(self) -> pd.DataFrame:
        """Give the parameters with their labels.

        A table has a row for each setting of the parents and a column for each state. Additive
        weights, in raw units, have a row for each term and a column for each state but the first.
        """
        form = self.form()
        if isinstance(form, TableForm):
            return _table_frame(self, form.table)
        if isinstance(form, AdditiveForm):
            return _weight_frame(self, form)
        raise BayesNetError(f"{self.name!r} has no table or weights. Inspect its attributes.")

    def arc_strengths(self) -> list[tuple[str, float, str]] | None:
        """Give (parent, strength, measure) for each arc in, or None to leave it to the network."""
        form = self.form()
        return _weight_strengths(self, form) if isinstance(form, AdditiveForm) else None

    def _stated_form(self) -> Form:
        if (form := self.form()) is None:
            raise BayesNetError(f"{type(self).__name__} must define form() or log_proba().")
        return form

    def __repr__(self) -> str:
        given = [self.input.name] if self.input else []
        given += self.parents if len(self.parents) <= 6 else [f"{len(self.parents)} parents"]
        condition = f" | {', '.join(given)}" if given else ""
        return f"<{type(self).__name__} P({self.name}{condition}), {self.variable.size} states>"


class TableCPD(CPD, saved_as="TableCPD"):
    """A conditional probability table.

    Parameters
    ----------
    name : str
    states : sequence or Variable
        The variable's values. A `Variable` also carries bin edges.
    parents : sequence of str
    table : array, DataFrame, Series or dict
        An array has one axis a parent, in the order of ``parents``, and the child's axis last::

            table[first parent's state, second parent's state, ..., own state]

        A DataFrame laid out like `to_frame`, or a Series or dict by state, is read by its labels.
    strengths : sequence of (float, str), optional
        Each parent's arc strength and the name of its measure, as seen in training data. By
        default `Network.arcs` computes them from the network's own distribution.

    Examples
    --------
    >>> wet = TableCPD("wet", ["no", "yes"], ["rain"], [[0.9, 0.1], [0.2, 0.8]])
    >>> float(wet.table[1, 1])
    0.8
    """

    saved_fields: ClassVar[Mapping[str, Any]] = {"table": np.ndarray, "strengths": Strengths | None}
    _axis_labels: Sequence[Sequence[Any] | None] = ()
    """How each parent's axis is labelled, until a network says in what order its states come."""

    def __init__(
        self,
        name: str,
        states: Sequence[Any] | Variable,
        parents: Sequence[str],
        table: ArrayLike | Mapping[Any, float],
        *,
        strengths: Sequence[tuple[float, str]] | None = None,
    ) -> None:
        super().__init__(name, states, parents)
        if isinstance(table, pd.DataFrame | pd.Series | Mapping):
            table, self._axis_labels = self._unlabelled(table)
        self.table = self._checked(table)
        self.table.flags.writeable = False
        self.strengths = None if strengths is None else tuple(strengths)
        if self.strengths is not None and len(self.strengths) != len(self.parents):
            raise BayesNetError(f"{name!r} needs one strength for each of its parents.")

    @classmethod
    def unchecked(
        cls, variable: Variable, parents: Sequence[str], table: Floats, strengths: Strengths
    ) -> Self:
        """Take over a table that a learner has just normalised, without copying or checking it."""
        node, table.flags.writeable = object.__new__(cls), False
        node.variable, node.parents, node.parent_variables = variable, tuple(parents), ()
        node.table, node.strengths = table, strengths
        return node

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> Self:
        """Make a node from a frame laid out like `to_frame`, with its rows in any order.

        The columns are the node's states, and ``frame.columns.name`` is its name. The index has a
        level for each parent, under the parent's name.
        """
        if not isinstance(frame, pd.DataFrame) or frame.columns.name is None:
            raise BayesNetError(
                "from_frame takes a DataFrame whose columns are a variable's states and bear its "
                "name: frame.rename_axis(columns='name')."
            )
        parents = [] if frame.index.names == [None] and len(frame) == 1 else frame.index.names
        if None in parents:
            raise BayesNetError(
                f"The index of the table of {frame.columns.name!r} must name the parents: "
                "frame.set_index(['parent', ...])."
            )
        return cls(frame.columns.name, frame.columns.tolist(), list(parents), frame)

    @classmethod
    def noisy_or(
        cls,
        name: str,
        states: Sequence[Any],
        causes: Mapping[str, float | Mapping[Any, float]],
        leak: float = 0.0,
    ) -> Self:
        """Make the table of a binary effect that each cause can bring about independently.

        Parameters
        ----------
        name : str
        states : pair
            The effect is the positive one: see `Variable.positive`.
        causes : dict
            For each parent, the probability that it brings about the effect by itself. One number
            is for a binary parent's positive state. A dict has one for each state of the parent.
        leak : float
            The probability of the effect when no cause is present.

        Examples
        --------
        >>> fever = TableCPD.noisy_or("fever", ["no", "yes"], {"flu": 0.8, "cold": 0.5})
        >>> fever.table[..., 1].round(2).tolist()
        [[0.0, 0.5], [0.8, 0.9]]
        """
        variable = Variable(name, tuple(states))
        labels = [list(c) if isinstance(c, Mapping) else None for c in causes.values()]
        links = [list(c.values()) if isinstance(c, Mapping) else [0, c] for c in causes.values()]
        if variable.size != 2 or not all(
            isinstance(p, Real) and 0 <= float(p) <= 1 for p in chain([leak], *links)
        ):
            raise BayesNetError(
                f"A noisy-OR needs two states for {name!r}, and probabilities from 0 to 1 for its "
                "causes and its leak."
            )
        check_table_size(name, [*map(len, links), 2])
        spared = reduce(np.multiply.outer, (1 - np.array(p) for p in links), np.array(1 - leak))
        pair = [spared, 1 - spared] if variable.positive else [1 - spared, spared]
        node = cls(name, variable, list(causes), np.stack(pair, axis=-1))
        node._axis_labels = labels
        return node

    def attached(self, parent_variables: Sequence[Variable]) -> Self:
        twin = super().attached(parent_variables)
        for axis, labels in enumerate(self._axis_labels):
            twin.table = twin.table.take(self._places(parent_variables[axis], labels), axis)
            twin.table.flags.writeable = False
        twin._axis_labels = ()
        return twin

    def with_variable(self, variable: Variable) -> Self:
        twin = copy(self)
        twin.variable = variable
        twin.table = self.table.take(self._places(variable, self.states), axis=-1)
        twin.table.flags.writeable = False
        return twin

    def form(self) -> TableForm:
        return TableForm(self.table)

    def arc_strengths(self) -> list[tuple[str, float, str]] | None:
        if self.strengths is None:
            return None
        return [(name, *pair) for name, pair in zip(self.parents, self.strengths, strict=True)]

    def _unlabelled(self, given: Any) -> tuple[Any, list[list[Any]]]:
        """Give a labelled table as an array, with the labels along each parent's axis."""
        frame = given if isinstance(given, pd.DataFrame) else pd.Series(given).to_frame().T
        if not isinstance(frame.columns, pd.RangeIndex):
            frame = frame.iloc[:, self._places(self.variable, frame.columns.tolist())]
        if not self.parents and len(frame) == 1:
            return frame.to_numpy()[0], []
        is_numbered = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
        if is_numbered or frame.index.nlevels != len(self.parents):
            return frame.to_numpy(), []
        named = set(frame.index.names) == set(self.parents)
        levels = self.parents if named else range(len(self.parents))
        codes, labels = zip(
            *(frame.index.get_level_values(at).factorize() for at in levels), strict=True
        )
        shape = tuple(map(len, labels))
        if len(frame) != math.prod(shape) or frame.index.has_duplicates or np.min(codes) < 0:
            raise BayesNetError(
                f"The table of {self.name!r} needs exactly one row for each of the "
                f"{math.prod(shape)} settings of {listing(self.parents)}. "
                "Some are repeated or absent."
            )
        rows = frame.to_numpy()[np.lexsort(codes[::-1])]
        return rows.reshape(*shape, -1), [level.tolist() for level in labels]

    def _places(self, variable: Variable, labels: Sequence[Any] | None) -> Indices:
        """Give the place of each state among ``labels``. None means negative, then positive."""
        if labels is None:
            codes = [1 - variable.positive, variable.positive]
        else:
            codes = [variable.code(label) for label in labels]
        if sorted(codes) != list(range(variable.size)):
            found = "two states" if labels is None else listing(labels)
            raise BayesNetError(
                f"The table of {self.name!r} has {found} for {variable.name!r}, and must name "
                f"each of its states once: {listing(variable.states)}."
            )
        return np.argsort(codes)

    def _checked(self, values: Any) -> Floats:
        try:
            table = np.array(values, dtype=np.float64, order="C")
        except (TypeError, ValueError):
            raise BayesNetError(
                f"The table of {self.name!r} must be a rectangular array of numbers."
            ) from None
        check_table_size(self.name, table.shape)
        if table.ndim != len(self.parents) + 1 or table.shape[-1] != self.variable.size:
            raise BayesNetError(
                f"The table of {self.name!r} has shape {table.shape}. It needs an axis for each "
                f"of its {len(self.parents)} parents, then one for its {self.variable.size} states."
            )
        if not table.size or not table.min() >= 0:
            raise BayesNetError(f"The table of {self.name!r} has negative or missing numbers.")
        sums = np.einsum("...i->...", table)[..., None]  # Much quicker than sum on short rows.
        gaps = np.abs(sums - 1)
        if (widest := gaps.max()) > ROW_SUM_TOLERANCE:
            row = np.unravel_index(gaps.argmax(), gaps.shape)
            which = f"the row at {[int(at) for at in row[:-1]]}" if self.parents else "it"
            raise BayesNetError(
                f"Each row of the table of {self.name!r} must sum to 1, but {which} sums to "
                f"{sums[row]:.8g}. The child's axis comes last."
            )
        # Leaving rounding error alone keeps a saved table identical to the bit.
        return table / sums if widest > 1e-11 else table


def check_table_size(name: str, shape: Sequence[int]) -> None:
    """Refuse a table past the stated limit, before it is allocated."""
    if (cells := math.prod(map(int, shape))) > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"The table of {name!r} would have {cells:,} cells, and the limit is "
            f"{MAX_TABLE_CELLS:,}. Give it fewer parents or fewer states."
        )


def product_index(levels: Sequence[Any], names: Sequence[str]) -> pd.Index:
    """Label every combination of the levels, the last varying fastest."""
    indexes = [pd.Index(level, tupleize_cols=False) for level in levels]
    if len(indexes) == 1:
        return indexes[0].rename(names[0])
    codes = np.indices([len(index) for index in indexes], dtype=np.int16).reshape(len(indexes), -1)
    return pd.MultiIndex(indexes, codes, names=list(names), verify_integrity=False)


def _table_frame(node: CPD, table: Floats) -> pd.DataFrame:
    levels = [v.values for v in node.parent_variables] or map(range, table.shape[:-1])
    index = product_index(list(levels), node.parents) if node.parents else None
    columns = pd.Index(node.variable.values, name=node.name, tupleize_cols=False)
    return pd.DataFrame(table.reshape(-1, node.variable.size), index, columns, copy=True)


def _weight_frame(node: CPD, form: AdditiveForm) -> pd.DataFrame:
    # Beside a function of the input, weights that are all zero say nothing.
    is_linear = form.function is None or form.weights.any()
    columns = [*node.input.design_columns] if node.input and is_linear else []
    weights = np.vstack([form.intercept, form.weights[: len(columns)], form.parent_weights])
    columns += [(v.name, state) for v in node.parent_variables for state in v.states[1:]]
    terms = [name if state is None else f"{name}={state}" for name, state in columns]
    index = pd.Index(["(intercept)", *terms], name="term") if node.is_attached else None
    return pd.DataFrame(weights, index, pd.Index(node.variable.values[1:], name=node.name))


def _weight_strengths(node: CPD, form: AdditiveForm) -> list[tuple[str, float, str]]:
    arcs = []
    if node.input:
        norm = math.hypot(*form.weights.flat), "weight norm"
        arcs.append((node.input.name, *(NOT_MEASURED if form.function else norm)))
    start = 0
    for parent in node.parent_variables:
        block = form.parent_weights[start : start + parent.size - 1]
        start += parent.size - 1
        if block.size == 1:
            sign = 1 if parent.positive == node.variable.positive else -1
            arcs.append((parent.name, sign * block.item(), "weight"))
        else:
            arcs.append((parent.name, math.hypot(*block.flat), "weight norm"))
    return arcs

"""Cells of evidence, encoded: values, ranges, sets of states and likelihoods."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Flags, Floats
from bayesnet_mlc.encoding.alignment import CaseRows
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.ranges import COARSE, Between
from bayesnet_mlc.network.variable import MISSING, ContinuousVariable, Variable

_NARROWED = -3  # The code of a range or a set, until all tables have been read.


class Findings:
    """What is known of the variables in each case. A later table's cells replace earlier ones."""

    def __init__(self, network: Network | Mixture, codes: Codes, cases: CaseRows) -> None:
        self._network, self._codes, self._cases = network, codes, cases
        self.numbers = dict.fromkeys(network.continuous, np.full(cases.size, np.nan))
        self._narrowed: dict[str, Floats] = {}

    def add(self, frame: Frame, names: Sequence[str], on_unknown: str, argument: str = "") -> Codes:
        """Read columns into the codes, and give their own as names × cases.

        Unless it is another ``argument``, the frame is the features, with a row for each case.
        """

        def spread(rows: Array, neutral: float = np.nan) -> Array:
            return self._cases.spread(rows, frame.labels, argument, neutral) if argument else rows

        positions = [self._network.positions[name] for name in names]
        variables = [self._network.variables[at] for at in positions]
        coarse = {
            at: _coarse_cells(variable, frame.column(variable.name), on_unknown)
            for at, variable in enumerate(variables)
            if variable.name in frame.coarse_columns
        }
        plain = {names[at]: cells for at, (cells, _, _) in coarse.items()}
        frame = frame.view(converted=frame.converted | plain) if coarse else frame
        found = frame.codes(variables, on_unknown)
        for at, name in enumerate(names if argument == "do" else ()):  # A gap sets nothing.
            found[at, pd.isna(frame.column(name))] = MISSING
        for at, (_, own, rows) in coarse.items():
            found[at] = np.where(own == MISSING, found[at], own)
            self._narrowed[names[at]] = _over(self._narrowed.get(names[at], np.nan), spread(rows))
        for variable in variables if self.numbers else ():
            if isinstance(variable, ContinuousVariable):
                values = spread(variable.numbers(frame.column(variable.name))[:, None])
                self.numbers[variable.name] = _over(self.numbers[variable.name], values[:, 0])
        found = spread(found.T, MISSING).T
        # A cell that is left empty must not erase what an earlier table says.
        self._codes[positions] = np.where(found == MISSING, self._codes[positions], found)
        return found

    def intervene(self, frame: Frame, stated: dict[str, Codes]) -> dict[str, Flags]:
        """Read the values that are set, and give the cases in which each variable is.

        They replace a model's features, but may not contradict the ``stated`` evidence.
        """
        if frame.coarse_columns:
            raise BayesNetError(
                f"An intervention sets {min(frame.coarse_columns)!r} to one value, not to a range "
                "or a set. To compare several values, give a list with one for each row."
            )
        before, actions = dict(self.numbers), {}
        found = self.add(frame, frame.names, "raise", "do")
        for name, codes in zip(frame.names, found, strict=True):
            is_set, seen = codes != MISSING, stated.get(name, MISSING)
            differs = (seen != codes) | (name in before and before[name] != self.numbers[name])
            if (is_set & (seen != MISSING) & differs).any():
                raise BayesNetError(
                    f"{name!r} is both observed and set by {option('do')}, to different values. "
                    "Evidence is what is seen after the intervention, so leave it out of that."
                )
            if is_set.any():
                actions[name] = is_set
        return actions

    def settle(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Take the ranges and sets out of the codes.

        They become cases × states of the share of each state that is allowed, or for a continuous
        variable, cases × (low, high).
        """
        shares: dict[str, Floats] = {}
        ranges: dict[str, Floats] = {}
        for name, rows in self._narrowed.items():
            codes = self._codes[self._network.positions[name]]
            if not (is_narrowed := codes == _NARROWED).any():
                continue
            codes[is_narrowed] = MISSING
            if name in self.numbers:
                self.numbers[name] = np.where(is_narrowed, np.nan, self.numbers[name])
                ranges[name] = np.where(is_narrowed[:, None], rows, np.nan)
            else:
                shares[name] = np.where(is_narrowed[:, None], rows, 1.0)
        return shares, ranges


def rows_that_cut_bins(network: Network | Mixture, shares: dict[str, Floats]) -> Flags | None:
    """Flag the cases in which a range covers part of a bin, and warn of them."""
    cuts = {name: (rows > 0) & (rows < 1) for name, rows in shares.items()}
    if not (cuts := {name: cut for name, cut in cuts.items() if cut.any()}):
        return None
    variable = network.variable(next(iter(cuts)))
    warn(
        f"A range cuts the bin {variable.states[cuts[variable.name].any(axis=0).argmax()]!r} of "
        f"{variable.name!r}, so the answer is approximate: that bin counts by the share that is "
        "covered. For an exact answer, leave the range open or end it at the edges, "
        f"{listing(f'{edge:.6g}' for edge in variable.edges or ())}.",
        stacklevel=4,
    )
    return np.logical_or.reduce([cut.any(axis=1) for cut in cuts.values()])


def likelihood_rows(variable: Variable, given: Any) -> tuple[Floats, pd.Index | None]:
    """Give rows × states, and the rows' labels if they have any."""
    if variable.is_continuous:
        raise BayesNetError(
            f"{variable.name!r} is continuous, so it has no states to give likelihoods for. Give "
            "its value as evidence, or add a GaussianCPD below it for a noisy reading."
        )
    is_one_row = isinstance(given, Mapping | pd.Series)
    values = pd.DataFrame([dict(given)]) if is_one_row else as_pandas(given)
    if isinstance(values, pd.DataFrame):
        codes = [variable.code(state) for state in values.columns]
        if sorted(codes) != list(range(variable.size)):
            raise BayesNetError(
                f"The likelihoods of {variable.name!r} name the states {listing(values.columns)}, "
                f"and must name each of {listing(variable.states)}."
            )
        values = values.iloc[:, np.argsort(codes)]
    try:
        rows = np.atleast_2d(np.array(values, dtype=np.float64))
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.shape[1:] != (variable.size,) or not (np.isfinite(rows) & (rows >= 0)).all():
        raise BayesNetError(
            f"The likelihoods of {variable.name!r} must be finite numbers of 0 or more, one for "
            f"each of {listing(variable.states)}, in one row or in a row a case."
        )
    return rows, None if is_one_row else labels_of(given)


def _over(below: Any, rows: Floats) -> Floats:
    """Lay a table's rows over earlier ones, which show through where it has NaN."""
    return np.where(np.isnan(rows), below, rows)


def _coarse_cells(variable: Variable, column: Any, on_unknown: str) -> tuple[Array, Codes, Floats]:
    """Give a column without its ranges and sets, then their codes, and what each allows."""
    cells = np.array(column, dtype=object)
    places = np.flatnonzero([isinstance(cell, COARSE) for cell in cells])
    keys = [frozenset(cell) if isinstance(cell, set) else cell for cell in cells[places]]
    kinds, distinct = pd.factorize(np.fromiter(keys, object, len(keys)))
    allowed = np.array([_allowed(variable, cell, on_unknown) for cell in distinct])
    allowed = allowed.reshape(-1, 2 if variable.is_continuous else variable.size)
    own = np.full(len(allowed), _NARROWED)
    if not variable.is_continuous:  # One state is plain evidence, which every engine likes best.
        own = np.where((allowed > 0).sum(axis=1) == 1, allowed.argmax(axis=1), own)
    codes = np.full(len(cells), MISSING, dtype=np.int16)
    rows = np.full((len(cells), allowed.shape[1]), np.nan)
    cells[places], codes[places], rows[places] = None, own[kinds], allowed[kinds]
    return cells, codes, rows


def _allowed(variable: Variable, cell: Between | frozenset[Any], on_unknown: str) -> Floats:
    if isinstance(cell, Between):
        return np.array(cell.ends) if variable.is_continuous else cell.shares(variable)
    if cell in variable.states:
        return np.eye(variable.size)[variable.code(cell)]
    if variable.is_continuous:
        raise BayesNetError(
            f"{variable.name!r} is continuous, so it has no states to make a set of. Give one "
            "number, or Between(low, high)."
        )
    has_gap = any(pd.isna(member) is True for member in cell) and not variable.missing_state
    if not cell or has_gap or any(isinstance(member, COARSE) for member in cell):
        raise BayesNetError(
            f"A set for {variable.name!r} must hold one or more of its states and nothing else, "
            f"not {set(cell) or '{}'}. Valid states: {variable.describe_states()}."
        )
    members = np.fromiter(sorted(cell, key=str), object, len(cell))[:, None]
    (codes,) = Frame(members, [variable.name]).codes([variable], on_unknown)
    # Unseen categories count as unobserved, so a set of nothing else rules nothing out.
    return 1.0 * (np.isin(np.arange(variable.size), codes) | (codes.max() < 0))

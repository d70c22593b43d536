"""What is known about each case of a query: features, evidence and likelihoods, encoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices, Matrix
from bayesnet_mlc.encoding.alignment import is_default_index, row_order
from bayesnet_mlc.encoding.findings import Findings, Spread, rows_that_cut_bins
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of, one_warning
from bayesnet_mlc.encoding.known_tags import read_listed_tags, signed_tags
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import MISSING, UNOBSERVED, Variable


@dataclass(frozen=True)
class Evidence:
    """What is known about each case."""

    index: pd.Index
    codes: Codes
    """The network's variables × rows."""
    likelihoods: dict[str, Floats]
    """Rows × states for each variable with soft evidence."""
    designs: dict[Input, Matrix]
    labels: pd.Index | None = None
    """The index, if it is the caller's own and not just the rows' positions."""
    numbers: dict[str, Floats] = field(default_factory=dict)
    """Each continuous variable's values, with NaN where they are unobserved."""
    ranges: dict[str, Floats] = field(default_factory=dict)
    """Rows × (low, high) for each continuous variable with a range, and NaN where it has none."""
    actions: dict[str, Flags] = field(default_factory=dict)
    """For each variable of an intervention, the rows in which its value was set, not seen."""
    approximate: Flags | None = None
    """The rows in which a range cuts a bin, if there are any."""
    members: tuple["Evidence", ...] = ()
    """For a pool, each member's own encoding, which takes the place of the arrays above."""
    known: Matrix = None
    """For a large label tree, sparse rows × tags in place of the codes: 1 if true, -1 if false."""

    @classmethod
    def gather(
        cls,
        network: AnyNetwork,
        evidence: Any,
        likelihoods: Mapping[str, Any] | None,
        features: Frame | None = None,
        on_unknown: str = "raise",
        do: Any = None,
    ) -> "Evidence":
        """Encode evidence, which may hold features too, or may come beside a frame of them.

        Only ``features`` is subject to ``on_unknown``, and only it may have extra columns.
        """
        if likelihoods is not None and not isinstance(likelihoods, Mapping):
            raise BayesNetError(
                "likelihoods must be a dict from a variable's name to its likelihoods."
            )
        listed = None
        if evidence is not None:
            evidence, listed = read_listed_tags(evidence, network, features)
        given, done = _as_frame(evidence, network, features), _as_frame(do, network, features, "do")
        soft = {
            name: _likelihood_rows(network.variable(name), values)
            for name, values in (likelihoods or {}).items()
        }
        others = [(len(rows), own) for rows, own in soft.values()]
        if done is not None:
            _check_settable(network, done)
            others.append((len(done), done.labels))
        if features is not None:
            _check_absent(network, features, given, done)
            if features.is_case and others:  # It is spread, as a dict of evidence is.
                features = features.rows(np.zeros(max(n for n, _ in others), dtype=np.intp))
        cases = _Cases.of(features, given, others)
        if isinstance(network, LabelForest) and network.is_large:
            network.refuse_if_large(bool(soft) or done is not None)
            return cls._of_tags(network, cases, features, given, listed, on_unknown)
        if not isinstance(network, Pool):
            return cls._encode(network, cases, features, given, done, soft, on_unknown)
        network.require_shared(soft, "states to give likelihoods for")
        if given is not None:
            _variable_names(network, given, network.inputs if features is None else ())
        with one_warning():
            members = tuple(
                cls._encode(
                    m,
                    cases,
                    features,
                    _modelled(m, given, features),
                    _modelled(m, done, None),
                    soft,
                    on_unknown,
                    network.features,
                )
                for m in network.members
            )
        no_codes = np.empty((0, cases.count), dtype=np.int16)
        return cls(members[0].index, no_codes, {}, {}, cases.labels, members=members)

    @classmethod
    def _of_tags(
        cls,
        forest: LabelForest,
        cases: "_Cases",
        features: Frame | None,
        given: Frame | None,
        known: Matrix,
        on_unknown: str,
    ) -> "Evidence":
        """Encode the input and any known tags, with nothing of size rows × tags."""
        if given is not None:
            names = _variable_names(forest, given, forest.inputs if features is None else ())
            codes = given.codes(list(map(forest.variable, names)), "raise")
            codes = cases.spread(codes.T, given.labels, "evidence", MISSING).T
            known = signed_tags(forest, np.array(list(map(forest.position, names)), int), codes)
        elif known is None:
            known = sparse.csr_array((cases.count, len(forest.labels)))
        index = pd.RangeIndex(cases.count) if cases.labels is None else cases.labels
        unobserved = np.broadcast_to(np.int16(MISSING), (len(forest.variables), cases.count))
        designs = _designs(forest, given if features is None else features, cases, on_unknown)
        return cls(index, unobserved, {}, designs, cases.labels, known=known)

    @classmethod
    def _encode(
        cls,
        network: Network | Mixture,
        cases: "_Cases",
        features: Frame | None,
        given: Frame | None,
        done: Frame | None,
        soft: dict[str, tuple[Floats, pd.Index | None]],
        on_unknown: str,
        optional: Sequence[str] = (),
    ) -> "Evidence":
        index = pd.RangeIndex(cases.count) if cases.labels is None else cases.labels
        inputs = _with_gaps(network, given if features is None else features, optional)
        if given is None and done is None and not (soft or network.features or network.continuous):
            # As when a chain predicts: all that is known is its input.
            unobserved = np.full((len(network.variables), cases.count), MISSING, dtype=np.int16)
            designs = _designs(network, inputs, cases, on_unknown)
            return cls(index, unobserved, {}, designs, cases.labels)
        found, stated = Findings(network, cases.count), {}
        if features is not None:
            found.add(features, [name for name in network.features if name in features], on_unknown)
        if given is not None:
            names = _variable_names(network, given, network.inputs if features is None else ())
            codes = found.add(given, names, "raise", cases.spreader(given, "evidence"))
            stated = dict(zip(names, codes, strict=True))
        actions = {} if done is None else found.intervene(done, cases.spreader(done, "do"), stated)
        spread, ranges = found.settle()
        approximate = rows_that_cut_bins(network, spread)
        for name, (rows, own) in soft.items():
            rows = cases.spread(rows, own, f"the likelihoods of {name!r}", 1.0)
            spread[name] = spread[name] * rows if name in spread else rows
        designs = _designs(network, inputs, cases, on_unknown)
        rest = found.numbers, ranges, actions, approximate
        return cls(index, found.codes, spread, designs, cases.labels, *rest)


def bytes_per_case(network: AnyNetwork, features: Frame) -> int:
    """Estimate what one row takes once it is encoded, bound to each member and answered."""
    if isinstance(network, Pool):
        return sum(bytes_per_case(member, features) for member in network.members)
    is_forest = isinstance(network, LabelForest)
    n_states = (
        2 * len(network.targets)
        if is_forest
        else sum(network.variable(name).size for name in network.targets)
    )
    # Two copies of the 16-bit codes, three floats for each state, and an index entry or so.
    per_member = 4 * len(network.variables) + 24 * n_states + 64
    design = sum(node.width for node in network.inputs) + 2 * len(network.continuous)
    if network.continuous:  # A few copies of the log densities under each class and component.
        per_member += 32 * n_states * sum(network.variable(name).size for name in network.hidden)
    for text in {node.text for node in network.inputs if node.text and not node.kernel}:
        # Prose is sparse, with about as many terms as characters, each held several times over.
        texts = features.texts([name for name in text.columns if name in features])
        n_characters = sum(len(cell) for column in texts for cell in column) // max(
            len(features), 1
        )
        design += min(4 * n_characters - len(text.names), 0)
    if features.is_sparse and not any(node.kernel for node in network.inputs):
        stored = getattr(features.data, "nnz", features.data.size // 10) // max(len(features), 1)
        design = max(design - len(features.names), 0) + 2 * stored
    return per_member * (1 if is_forest else len(network.weighted_members())) + 16 * design


@dataclass(frozen=True)
class _Cases:
    """The rows that a query answers, to which its other inputs are matched."""

    count: int
    labels: pd.Index | None
    are_features: bool = False

    @classmethod
    def of(
        cls, features: Frame | None, given: Frame | None, others: list[tuple[int, pd.Index | None]]
    ) -> "_Cases":
        """Find the cases. ``others`` has the length and the labels of each other input."""
        if features is not None:
            return cls(len(features), features.labels, are_features=True)
        count = max((length for length, _ in others), default=1)
        if given is not None and (len(given) != 1 or count == 1):
            return cls(len(given), given.labels)
        # At most one row of evidence, which the other inputs may spread over several.
        labelled = (own for length, own in others if own is not None and length == count)
        return cls(count, next(labelled, None))

    def spreader(self, frame: Frame, argument: str) -> Spread:
        """Give `spread` for the rows of one frame."""
        return lambda rows, neutral: self.spread(rows, frame.labels, argument, neutral)

    def spread(self, rows: Any, own: pd.Index | None, argument: str, neutral: float) -> Any:
        """Give a row for each case. A case that ``own`` does not name gets ``neutral``."""
        if len(rows) == self.count:
            order = row_order(own, self.labels, argument)
        else:
            order = self._some(own, argument)
        if order is not None:
            return np.vstack([rows, np.full((1, rows.shape[1]), neutral, rows.dtype)])[order]
        if len(rows) not in (1, self.count):
            raise BayesNetError(
                f"There are {self.count} cases, but {len(rows)} rows in {argument}. "
                "Give one row for all, or one for each."
            )
        return np.broadcast_to(rows, (self.count, rows.shape[1]))

    def _some(self, own: pd.Index | None, argument: str) -> Indices | None:
        """Find the cases for which there are rows, if the rows are labelled as some of them."""
        labels = self.labels
        if own is None or not self.count or (labels is None and not self.are_features):
            return None
        if len(own) == 1 and isinstance(own, pd.RangeIndex) and is_default_index(own):
            raise BayesNetError(
                f"The one row of {argument} is labelled 0, as pandas labels any new row. Pass a "
                "dict to mean every case, or add .reindex(X.index) to mean the case labelled 0."
            )
        if len(own) > 1 and is_default_index(own):
            return None
        is_comparable = labels is not None and own.is_unique and own.nlevels == labels.nlevels
        if is_comparable and own.isin(labels).all():
            return own.get_indexer(labels)
        if len(own) == 1:
            raise BayesNetError(
                f"The one row of {argument} is labelled {listing(own)}, and no case has that "
                "label. Pass a dict to apply it to every case."
            )
        return None


def _as_frame(
    evidence: Any, network: AnyNetwork, features: Frame | None, argument: str = "evidence"
) -> Frame | None:
    if evidence is None:
        return None
    if isinstance(evidence, pd.Series) and evidence.name not in network.positions:
        # One row, whose name is its label if it was taken from a frame.
        is_labelled = features is not None and evidence.name is not None
        evidence = evidence.to_frame().T if is_labelled else evidence.to_dict()
    data = as_pandas(evidence)
    data = data.to_frame() if isinstance(data, pd.Series) else data
    if not isinstance(data, Mapping | pd.DataFrame):
        raise BayesNetError(
            f"{argument} must be a dict (one case) or a DataFrame (a case a row), "
            f"not a {type(evidence).__name__}."
        )
    for name, cells in data.items() if isinstance(data, Mapping) or data.shape[1] == 1 else ():
        if isinstance(cells, Mapping) or _is_distribution(cells, network, name):
            raise BayesNetError(
                f"{argument} takes a value for {name!r}, not a number for each state. For "
                f"uncertain evidence, pass {option('likelihoods')}. For an action taken by chance, "
                "list its values in do, and average the answers. For several cases, pass a list."
            )
    # Numbered columns are features where a query needs those, and else labels.
    frame = Frame(data, prefix="x" if features is None else "y")
    if not isinstance(evidence, Mapping):
        frame.labels = labels_of(evidence)
    schema = None if features is None else features.schema
    return schema.convert(frame) if isinstance(schema, Schema) else frame


def _is_distribution(cells: Any, network: AnyNetwork, name: Any) -> bool:
    """Recognise a Series that is labelled by a variable's states, such as one of its marginals."""
    if not isinstance(cells, pd.Series) or isinstance(cells.index, pd.RangeIndex):
        return False
    is_by_state = name in network.positions and {*cells.index} == {*network.variable(name).states}
    return is_by_state and cells.dtype.kind in "fi" and bool(np.isclose(cells.sum(), 1))


def _modelled(member: AnyNetwork, given: Frame | None, features: Frame | None) -> Frame | None:
    """Keep the evidence that a pool's member has a place for."""
    if given is None:
        return None
    inputs = {name for node in member.inputs for name in node.features if name in given}
    if inputs and features is not None:
        raise BayesNetError(
            f"{listing(sorted(inputs))} is an input of a chain in the pool. Give it in X."
        )
    return given.without(set(given.names) - inputs - set(member.positions))


def _variable_names(
    network: AnyNetwork, given: Frame, inputs: tuple[Input, ...]
) -> tuple[str, ...]:
    features = {name: None for node in inputs for name in node.features}
    names = tuple(name for name in given.names if name not in features)
    if unknown := [name for name in names if name not in network.positions]:
        also = f" Its features are {listing(features)}." if features else ""
        raise BayesNetError(
            f"Unknown variable {listing(unknown)} in the evidence. "
            f"The network has {listing(network.positions, most=50)}.{also}"
        )
    return names


def _check_absent(network: AnyNetwork, features: Frame, *others: Frame | None) -> None:
    """Let features that have no column be unobserved, as in any query, but not by mistake.

    A dict need name only what is known. A table may have lost a column, so it gets a warning.
    Beside an unknown name, which may be the absent one misspelt, both are refused.
    """
    if features.names == network.features:
        return
    given = [frame for frame in (features, *others) if frame is not None]
    if absent := [name for name in network.features if not any(name in each for each in given)]:
        trained = getattr(features.schema, "kinds", ())
        unknown = [n for n in features.names if n not in network.positions and n not in trained]
        if unknown and features.is_case:
            raise BayesNetError(
                f"Unknown feature {listing(unknown)}. The row leaves out {listing(absent)}."
            )
        if unknown:
            features.require(absent)
        if not features.is_case:
            warn(
                f"The features {listing(absent)} were not given, and count as unobserved. If that "
                "is meant, give them as NaN, or as '(unobserved)' where a blank is a state.",
                stacklevel=4,
            )


def _check_settable(network: AnyNetwork, done: Frame) -> None:
    if inputs := [n for n in done.names if any(n in node.features for node in network.inputs)]:
        raise BayesNetError(
            f"{listing(inputs)} is among a chain's features, which have no causes in the network. "
            f"Setting one is like seeing it, so change it in the rows, not by {option('do')}."
        )
    for name in done.names:
        network.position(name)


def _with_gaps(member: AnyNetwork, frame: Frame | None, optional: Sequence[str]) -> Frame | None:
    """Give a chain in a pool an empty column for each ``optional`` feature that has none."""
    if not (optional and member.inputs):
        return frame
    frame = Frame({}) if frame is None else frame
    wanted = {name for node in member.inputs for name in node.features}
    if not (absent := wanted.intersection(optional).difference(frame.names)):
        return frame
    columns = {name: frame.column(name) for name in wanted.intersection(frame.names)}
    blanks = {v.name for node in member.inputs for v in node.categories if v.missing_state}
    return Frame(
        pd.DataFrame(
            columns | {name: UNOBSERVED if name in blanks else np.nan for name in absent},
            range(len(frame)),
        )
    )


def _designs(
    network: AnyNetwork, frame: Frame | None, cases: _Cases, on_unknown: str
) -> dict[Input, Matrix]:
    if not network.inputs:
        return {}
    frame = Frame({}) if frame is None else frame
    if coarse := frame.coarse_columns and [
        name for node in network.inputs for name in node.features if name in frame.coarse_columns
    ]:
        raise BayesNetError(
            f"{coarse[0]!r} was given a range or a set. A chain has no model of its features, so "
            "it cannot weigh the values in one. Give one value or NaN, or use a table model."
        )
    if len(frame) != cases.count:
        frame = frame.rows(np.zeros(cases.count, dtype=np.intp))
    with one_warning():
        return {node: node.design(frame, on_unknown) for node in network.inputs}


def _likelihood_rows(variable: Variable, given: Any) -> tuple[Floats, pd.Index | None]:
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

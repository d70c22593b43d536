"""What is known about each case of a query: features, evidence and likelihoods, encoded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Flags, Floats, Matrix
from bayesnet_mlc.encoding.alignment import CaseRows
from bayesnet_mlc.encoding.findings import Findings, likelihood_rows, rows_that_cut_bins
from bayesnet_mlc.encoding.frame import Frame, as_pandas, labels_of, one_warning
from bayesnet_mlc.encoding.known_tags import read_listed_tags, signed_tags
from bayesnet_mlc.errors import BayesNetError, listing, option, warn
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import MISSING, UNOBSERVED


@dataclass(slots=True)  # A frozen one would take a predictor a microsecond longer to make.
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
        if not isinstance(likelihoods := {} if likelihoods is None else likelihoods, Mapping):
            wanted = "a dict from a variable's name to its likelihoods"
            raise BayesNetError(f"likelihoods must be {wanted}.")
        listed = None
        if evidence is not None:
            evidence, listed = read_listed_tags(evidence, network, features)
        given, done = _as_frame(evidence, network, features), _as_frame(do, network, features, "do")
        soft = {n: likelihood_rows(network.variable(n), own) for n, own in likelihoods.items()}
        others = [(len(rows), labels) for rows, labels in soft.values()]
        if done is not None:
            _check_settable(network, done)
            others.append((len(done), done.labels))
        size = max((length for length, _ in others), default=1)
        if features is not None:
            _check_absent(network, features, given, done)
            if features.is_case and others:  # It is spread, as a dict of evidence is.
                features = features.rows(np.zeros(size, dtype=np.intp))
            cases = CaseRows(len(features), features.labels, are_features=True)
        elif given is not None and (len(given) != 1 or size == 1):
            cases = CaseRows(len(given), given.labels)
        else:  # At most one row of evidence, which the other arguments may spread over several.
            labelled = (own for length, own in others if own is not None and length == size)
            cases = CaseRows(size, next(labelled, None))
        tables = _Tables(cases, features, given, done, soft, on_unknown)
        if isinstance(network, LabelForest) and network.is_large:
            return tables.for_tags(network, listed)
        return tables.for_pool(network) if isinstance(network, Pool) else tables.encoded(network)


@dataclass
class _Tables:
    """The arguments of a query as frames, before any network has encoded them."""

    cases: CaseRows
    features: Frame | None
    given: Frame | None
    done: Frame | None
    soft: dict[str, tuple[Floats, pd.Index | None]]
    on_unknown: str

    def encoded(self, network: Network | Mixture, optional: Sequence[str] = ()) -> Evidence:
        """Encode them all. A chain takes the ``optional`` features for gaps if they are absent."""
        features, given, cases = self.features, self.given, self.cases
        codes = np.full((len(network.variables), cases.size), MISSING, dtype=np.int16)
        names = [] if features is None else [name for name in network.features if name in features]
        is_plain = given is None and self.done is None and not (self.soft or network.continuous)
        if is_plain and features is not None and not features.coarse_columns:  # A prediction.
            positions = [network.positions[name] for name in names]
            variables = [network.variables[at] for at in positions]
            codes[positions] = features.codes(variables, self.on_unknown)
            return self._with(network, codes, optional)
        found, stated = Findings(network, codes, cases), {}
        if features is not None:
            found.add(features, names, self.on_unknown)
        if given is not None:
            names = self._variable_names(network, given)
            stated = dict(zip(names, found.add(given, names, "raise", "evidence"), strict=True))
        actions = {} if self.done is None else found.intervene(self.done, stated)
        shares, ranges = found.settle()
        approximate = rows_that_cut_bins(network, shares)
        for name, (rows, labels) in self.soft.items():
            rows = cases.spread(rows, labels, f"the likelihoods of {name!r}", 1.0)
            shares[name] = shares[name] * rows if name in shares else rows
        known = self._with(network, codes, optional)
        known.likelihoods, known.numbers, known.ranges = shares, found.numbers, ranges
        known.actions, known.approximate = actions, approximate
        return known

    def for_pool(self, pool: Pool) -> Evidence:
        """Let each member encode what it has a place for."""
        pool.require_shared(self.soft, "states to give likelihoods for")
        if self.given is not None:
            self._variable_names(pool, self.given)
        members = []
        with one_warning():
            for member in pool.members:
                given = _modelled(member, self.given, self.features)
                own = replace(self, given=given, done=_modelled(member, self.done, None))
                members.append(own.encoded(member, pool.features))
        no_codes = np.empty((0, self.cases.size), dtype=np.int16)
        return Evidence(members[0].index, no_codes, {}, {}, self.cases.labels, members=(*members,))

    def for_tags(self, forest: LabelForest, known: Matrix) -> Evidence:
        """Encode the input and any known tags, with nothing of size rows × tags."""
        forest.refuse_if_large(bool(self.soft) or self.done is not None)
        if (given := self.given) is not None:
            names = self._variable_names(forest, given)
            codes = given.codes(list(map(forest.variable, names)), "raise")
            codes = self.cases.spread(codes.T, given.labels, "evidence", MISSING).T
            known = signed_tags(forest, np.array(list(map(forest.position, names)), int), codes)
        elif known is None:
            known = sparse.csr_array((self.cases.size, len(forest.labels)))
        unobserved = np.broadcast_to(np.int16(MISSING), (len(forest.variables), self.cases.size))
        return replace(self._with(forest, unobserved), known=known)

    def _with(self, network: AnyNetwork, codes: Codes, optional: Sequence[str] = ()) -> Evidence:
        """Put the designs of the network's inputs beside its codes."""
        (size, labels, _), designs = self.cases, {}
        if network.inputs:
            frame = self.given if self.features is None else self.features
            frame = _input_columns(network, Frame({}) if frame is None else frame, optional)
            frame = frame if len(frame) == size else frame.rows(np.zeros(size, dtype=np.intp))
            with one_warning():
                designs = {node: node.design(frame, self.on_unknown) for node in network.inputs}
        return Evidence(
            pd.RangeIndex(size) if labels is None else labels, codes, {}, designs, labels
        )

    def _variable_names(self, network: AnyNetwork, given: Frame) -> list[str]:
        """Name the evidence's variables. Without a frame of features, it may hold those too."""
        inputs = _input_names(network) if self.features is None else {}
        names = [name for name in given.names if name not in inputs]
        if unknown := [name for name in names if name not in network.positions]:
            also = f" Its features are {listing(inputs)}." if inputs else ""
            raise BayesNetError(
                f"Unknown variable {listing(unknown)} in the evidence. "
                f"The network has {listing(network.positions, most=50)}.{also}"
            )
        return names


def bytes_per_case(network: AnyNetwork, features: Frame) -> int:
    """Estimate what one row takes once it is encoded, bound to each member and answered."""
    if isinstance(network, Pool):
        return sum(bytes_per_case(member, features) for member in network.members)
    n_rows = max(len(features), 1)
    is_forest, targets = isinstance(network, LabelForest), network.targets
    n_states = 2 * len(targets) if is_forest else sum(network.variable(n).size for n in targets)
    # Two copies of the 16-bit codes, three floats for each state, and an index entry or so.
    per_member = 4 * len(network.variables) + 24 * n_states + 64
    design = sum(node.width for node in network.inputs) + 2 * len(network.continuous)
    if network.continuous:  # A few copies of the log densities under each class and component.
        per_member += 32 * n_states * sum(network.variable(name).size for name in network.hidden)
    for text in {node.text for node in network.inputs if node.text and not node.kernel}:
        # Prose is sparse, with about as many terms as characters, each held several times over.
        texts = features.texts([name for name in text.columns if name in features])
        n_characters = sum(len(cell) for column in texts for cell in column) // n_rows
        design += min(4 * n_characters - len(text.names), 0)
    if features.is_sparse and not any(node.kernel for node in network.inputs):
        stored = getattr(features.data, "nnz", features.data.size // 10) // n_rows
        design = max(design - len(features.names), 0) + 2 * stored
    return per_member * (1 if is_forest else len(network.weighted_members())) + 16 * design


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
    return frame if features is None or not features.schema else features.schema.convert(frame)


def _is_distribution(cells: Any, network: AnyNetwork, name: Any) -> bool:
    """Recognise a Series that is labelled by a variable's states, such as one of its marginals."""
    if not isinstance(cells, pd.Series) or isinstance(cells.index, pd.RangeIndex):
        return False
    is_by_state = name in network.positions and {*cells.index} == {*network.variable(name).states}
    return is_by_state and cells.dtype.kind in "fi" and bool(np.isclose(cells.sum(), 1))


def _input_names(network: AnyNetwork) -> dict[str, None]:
    return {name: None for node in network.inputs for name in node.features}


def _modelled(member: AnyNetwork, given: Frame | None, features: Frame | None) -> Frame | None:
    """Keep the evidence that a pool's member has a place for."""
    if given is None:
        return None
    inputs = sorted(_input_names(member).keys() & given.names)
    if inputs and features is not None:
        raise BayesNetError(f"{listing(inputs)} is an input of a chain in the pool. Give it in X.")
    return given.without(set(given.names).difference(inputs, member.positions))


def _check_absent(network: AnyNetwork, features: Frame, *others: Frame | None) -> None:
    """Let features that have no column be unobserved, as in any query, but not by mistake.

    A dict need name only what is known. A table may have lost a column, so it gets a warning.
    Beside an unknown name, which may be the absent one misspelt, both are refused.
    """
    if features.names == network.features or not network.features:
        return
    given = [frame for frame in (features, *others) if frame is not None]
    absent = [name for name in network.features if not any(name in each for each in given)]
    trained = getattr(features.schema, "kinds", ())
    unknown = [n for n in features.names if n not in network.positions and n not in trained]
    if absent and unknown and features.is_case:
        left_out = f"The row leaves out {listing(absent)}."
        raise BayesNetError(f"Unknown feature {listing(unknown)}. {left_out}")
    if absent and unknown:
        features.require(absent)
    if absent and not features.is_case:
        warn(
            f"The features {listing(absent)} were not given, and count as unobserved. If that "
            "is meant, give them as NaN, or as '(unobserved)' where a blank is a state.",
            stacklevel=4,
        )


def _check_settable(network: AnyNetwork, done: Frame) -> None:
    if inputs := [name for name in _input_names(network) if name in done]:
        raise BayesNetError(
            f"{listing(inputs)} is among a chain's features, which have no causes in the network. "
            f"Setting one is like seeing it, so change it in the rows, not by {option('do')}."
        )
    for name in done.names:
        network.position(name)


def _input_columns(network: AnyNetwork, frame: Frame, optional: Sequence[str]) -> Frame:
    """Refuse ranges and sets, and add an empty column for each absent ``optional`` feature."""
    if not (optional or frame.coarse_columns):
        return frame
    wanted = _input_names(network)
    if coarse := [name for name in wanted if name in frame.coarse_columns]:
        raise BayesNetError(
            f"{coarse[0]!r} was given a range or a set. A chain has no model of its features, so "
            "it cannot weigh the values in one. Give one value or NaN, or use a table model."
        )
    if not (absent := [name for name in optional if name in wanted and name not in frame]):
        return frame
    blanks = {v.name for node in network.inputs for v in node.categories if v.missing_state}
    columns = {name: frame.column(name) for name in wanted if name in frame}
    columns |= {name: UNOBSERVED if name in blanks else np.nan for name in absent}
    return Frame(pd.DataFrame(columns, range(len(frame))))

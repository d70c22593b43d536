"""A forest's posterior, whose cost follows the rows' words and answers more than the tags."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from bayesnet_mlc._parallel import parallel_map
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices, Matrix
from bayesnet_mlc.decisions.beliefs import Answer
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.decisions.mistakes import SubsetLoss
from bayesnet_mlc.decisions.shortlist import Shortlist, check_dense_answer
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.encoding.known_tags import signed_tags
from bayesnet_mlc.errors import ImpossibleEvidenceError, TooLargeError, option
from bayesnet_mlc.inference.answers import Answers
from bayesnet_mlc.inference.engine import METHOD_BITS, Estimate, Plan, Settings
from bayesnet_mlc.inference.forest import decisions, loops
from bayesnet_mlc.network.label_forest import CONTEXT, LabelForest
from bayesnet_mlc.network.variable import Variable

_ROWS_AT_ONCE = 128  # At 100,000 tags they take about a second, so Ctrl-C is prompt.
_MOST_SEARCHED_RANKS = 1024  # For a longer ranking, it is quicker to sort all the marginals.
_NODES_PER_SET = 64  # Scoring a set in the search for a mode costs about this many of the budget.
_SPACES: WeakKeyDictionary[LabelForest, LabelSpace] = WeakKeyDictionary()


def can_answer(
    forest: LabelForest,
    variables: tuple[Variable, ...],
    evidence: Evidence,
    constraints: Sequence[Constraint],
    settings: Settings,
) -> bool:
    """Say whether a query knows nothing but the input and some tags, and asks of no context."""
    is_plain = not (constraints or evidence.likelihoods or evidence.actions)
    of_groups = evidence.codes[len(forest.labels) :] if evidence.known is None else np.empty(0)
    asks_context = variables is not forest.labels and any(v.name == CONTEXT for v in variables)
    return is_plain and settings.tries_exact and of_groups.max(initial=-1) < 0 and not asks_context


class ForestAnswers:
    """Answers as `Answers` does. What it has no quick way to, it passes on to the other engines."""

    constraints, choose = None, decisions.choose

    def __init__(
        self,
        forest: LabelForest,
        variables: tuple[Variable, ...],
        evidence: Evidence,
        settings: Settings,
    ) -> None:
        self.forest, self.variables, self.settings = forest, variables, settings
        self.index, self._evidence = evidence.index, evidence
        self._kept: Indices | None = None
        self.has_all_tags = len(variables) > 1 and (
            variables is forest.labels or variables == forest.labels
        )
        self._design = sparse.csr_array(evidence.designs[forest.input])
        self._known = evidence.known
        if self._known is None and evidence.codes.max(initial=-1) >= 0:
            self._known = signed_tags(forest, np.arange(len(forest.labels)), evidence.codes)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or not (hasattr(Answers, name) or name in Answers.__annotations__):
            raise AttributeError(name)
        return getattr(self._node_by_node, name)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: slice | Indices) -> "ForestAnswers":
        """Select rows by position."""
        part = copy.copy(self)
        for name in ("marginal_estimate", "_node_by_node", "_rows"):
            vars(part).pop(name, None)
        part._kept = (np.arange(len(self)) if self._kept is None else self._kept)[rows]
        part.index, part._design = self.index[rows], self._design[rows]
        part._known = None if self._known is None else self._known[rows]
        return part

    def label_space(self) -> LabelSpace:
        """Give the targets' space. That of all the tags is made only once."""
        if not self.has_all_tags:
            return LabelSpace(self.variables)
        if self.forest not in _SPACES:
            _SPACES[self.forest] = space = LabelSpace(self.variables)
            space.decode(space.positive)  # Its copies then share the table of values.
        return copy.copy(_SPACES[self.forest])

    @property
    def plan(self) -> Plan:
        """One pass up each tree and one down, for each context."""
        offsets = self.forest.offsets
        return Plan("elimination", True, offsets.size, 4 * offsets.shape[2], 32 * offsets.size)

    @cached_property
    def marginal_estimate(self) -> Estimate:
        """The marginals of both states of every target."""
        check_dense_answer(len(self), len(self.variables), 24)
        if self.has_all_tags:
            nodes, positive = np.arange(len(self.variables)), self.forest.positive
        else:
            nodes = np.array([self.forest.positions[v.name] for v in self.variables])
            positive = np.array([v.positive for v in self.variables])
        p, values = np.zeros((len(self), len(nodes))), np.empty((len(self), 2 * len(nodes)))
        log_evidence = self._run(loops.find_marginals, nodes, p)
        starts = 2 * np.arange(len(nodes))
        values[:, starts + positive], values[:, starts + 1 - positive] = p, 1 - p
        return self._estimate(log_evidence, values)

    @property
    def evidence_estimate(self) -> Estimate:
        """The probability of the known tags."""
        return self.log_evidence(checked=True)

    def log_evidence(self, checked: bool = False) -> Estimate:
        """Give the probability of the known tags, by default without refusing impossible rows."""
        nothing, logs = np.empty((len(self), 0)), np.zeros(len(self))
        if self._known is not None and self._known.nnz:
            logs = self._run(loops.find_marginals, np.arange(0), nothing, checked=checked)
        return self._estimate(logs, nothing)

    def possible(self) -> Flags:
        """Say which rows can be answered."""
        return self.log_evidence().log_evidence > -np.inf

    def marginals(self) -> Answer:
        """Give P(state), as rows × (each target's states, side by side)."""
        return Answer(self.marginal_estimate.values, self.marginal_estimate.exact, "elimination")

    def mode(self) -> Answer:
        """Give the codes of the most probable vector, as rows × targets."""
        if (choice := self.choose(SubsetLoss(), space := self.label_space())) is None:
            return self._node_by_node.mode()
        check_dense_answer(len(self), len(space), 8)
        chosen: Any = choice.values
        return Answer(space.from_flags(chosen.astype(bool).toarray()), choice.exact, choice.method)

    def top_labels(self, k: int) -> Shortlist:
        """Give the ``k`` likeliest tags. None comes before its parent."""
        k = min(k, len(self.variables))
        check_dense_answer(len(self), k, 16)
        tags, p = np.zeros((len(self), k), np.intp), np.full((len(self), k), -1.0)
        if k <= _MOST_SEARCHED_RANKS:
            self._run(loops.find_top_tags, tags, p)
        else:
            order = np.argsort(self.forest.arrays.precedence)
            for rows in self._chunks():
                own = np.zeros((len(rows), len(order)))
                self.take(rows)._run(loops.find_marginals, order, own)
                best = np.argsort(-own, axis=1, kind="stable")[:, :k]
                tags[rows], p[rows] = order[best], np.take_along_axis(own, best, axis=1)
        return Shortlist(tags, p, np.ones(len(self), dtype=bool), "elimination")

    def likeliest_set(self, among: Shortlist, may_be_empty: bool) -> tuple[Flags, Flags]:
        """Flag the likeliest set of the listed tags, and the rows in which it is the mode."""
        is_exact = self.settings.method == "exact"
        most_steps = self.settings.budget.max_nodes // (1 if is_exact else _NODES_PER_SET)
        chosen, finished = np.zeros(among.p.shape, bool), np.zeros(len(self), bool)
        chances, options = np.empty(len(self)), (may_be_empty, max(most_steps, among.p.shape[1]))
        self._run(loops.find_modes, among.labels, among.p, *options, chosen, chances, finished)
        lists_all = among.p.shape[1] == len(self.variables)
        if is_exact and not finished.all():
            raise TooLargeError(
                f"Proving this mode takes more than {most_steps:,} steps. Raise max_nodes in the "
                f"budget, or use {option('method', 'auto')} for the best set that is found."
            )
        return chosen, finished & (lists_all | (among.p[:, -1] <= chances))

    def log_prob(self, codes: Codes) -> Answer:
        """Give the log probability of one vector a row."""
        if not self.has_all_tags:
            return self._node_by_node.log_prob(codes)
        sets = sparse.csr_array(codes == self.forest.positive, dtype=np.float32)
        is_allowed = np.diff((sets @ self.forest.implied).indptr) == np.diff(sets.indptr)
        if self._known is not None:
            is_allowed &= (sets * self._known).sum(axis=1) == (self._known > 0).sum(axis=1)
        logs = self.log_prob_of_sets(np.arange(len(self)), sets)
        return Answer(np.where(is_allowed, logs, -np.inf), np.ones(len(self), bool), "elimination")

    def log_prob_of_sets(self, rows: Indices, sets: Matrix) -> Floats:
        """Score sets that agree with the evidence, for rising ``rows``. Ancestors are implied."""
        logs, firsts = np.empty(len(rows)), np.searchsorted(rows, np.arange(len(self) + 1))
        log_evidence = self._run(loops.find_log_probs, (firsts, *_csr_arrays(sets)[:2]), logs)
        return np.minimum(logs - log_evidence[rows], 0.0)

    @cached_property
    def _node_by_node(self) -> Answers:
        answers = Answers.bind(self.forest, self.variables, self._evidence, (), self.settings)
        return answers if self._kept is None else answers.take(self._kept)

    @cached_property
    def _rows(self) -> tuple[Array, ...]:
        known = np.zeros(len(self) + 1, np.intp), np.arange(0), np.empty(0)
        starts, tags, signs = known if self._known is None else _csr_arrays(self._known)
        return *_csr_arrays(self._design), starts, tags, np.where(signs > 0, loops.ON, loops.OFF)

    def _chunks(self) -> list[Indices]:
        return np.split(np.arange(len(self)), range(_ROWS_AT_ONCE, len(self), _ROWS_AT_ONCE))

    def _run(self, loop: Callable[..., None], *arguments: Any, checked: bool = True) -> Floats:
        """Run a loop over all the rows, and give the log of their evidence."""
        arrays, given, logs = self.forest.arrays, self._rows, np.empty(len(self))

        def run(chunk: Indices) -> None:
            loop(arrays, loops.Work.of(arrays), loops.Rows._make((chunk, *given, logs)), *arguments)

        parallel_map(run, self._chunks(), n_jobs=self.settings.n_jobs, workers="shared memory")
        if checked and (is_impossible := logs == -np.inf).any():
            raise ImpossibleEvidenceError(
                f"Impossible evidence in row {self.index[is_impossible.argmax()]}: a tag is given "
                f"as true, and an ancestor of it as false. Correct it, or pass "
                f"{option('on_impossible', 'mark')} to answer the other rows."
            )
        return logs

    def _estimate(self, log_evidence: Floats, values: Floats) -> Estimate:
        methods = np.full(len(self), METHOD_BITS["elimination"], dtype=np.uint8)
        return Estimate.certain(log_evidence, values)._replace(methods=methods)


def _csr_arrays(matrix: Matrix) -> tuple[Indices, Indices, Floats]:
    """Give a matrix's arrays in the types for which the loops are compiled."""
    return matrix.indptr.astype(np.intp), matrix.indices.astype(np.intp), matrix.data.astype(float)

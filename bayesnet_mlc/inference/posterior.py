"""The answer to a query: P(targets | evidence) for each row, read in whatever form is wanted."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from html import escape
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.decisions.constraints import Constraint
from bayesnet_mlc.decisions.decision import Decision, LossLike, expected_loss
from bayesnet_mlc.decisions.shortlist import Shortlist
from bayesnet_mlc.decisions.vectors import vector_table
from bayesnet_mlc.encoding.alignment import in_row_order
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import BayesNetError, check_count, counted, listing, option, warn
from bayesnet_mlc.inference.answers import Answers
from bayesnet_mlc.inference.arithmetic import log_sum
from bayesnet_mlc.inference.continuous import NumberAnswers, bind_numbers, rows_of
from bayesnet_mlc.inference.engine import DISTRUSTED, Plan, Settings, likelihood_scale
from bayesnet_mlc.inference.forest.answers import ForestAnswers, can_answer
from bayesnet_mlc.inference.interventions import intervened
from bayesnet_mlc.inference.labelling import Listed, nested_index, ranked_table, state_columns
from bayesnet_mlc.inference.refusals import MOST_RESULT_BYTES, check_size, too_large
from bayesnet_mlc.network.cpd import product_index
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import Variable

Labelled = TypeVar("Labelled", pd.DataFrame, pd.Series)

# Probabilities whose sum is this near to a credible set's share hold it, but for rounding.
_ROUNDING = 1e-12


class Posterior:
    """P(targets | evidence), a distribution for each row. `query` and ``model.posterior`` make it.

    Nothing is computed until it is asked for. Rows keep the caller's index, and states keep the
    caller's values. Every table has ``attrs["exact"]``, which is false if any of it is approximate.
    `moments` and `sample` answer for continuous targets, which the other tables leave out.

    Attributes
    ----------
    network : Network, Mixture or Pool
    targets : tuple of str
    index : Index

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([
    ...     bm.TableCPD("rain", ["no", "yes"], [], [0.8, 0.2]),
    ...     bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.75, 0.25], [0.0, 1.0]]),
    ... ])
    >>> bm.query(network, "rain", {"wet": "yes"}).marginals()["rain"]
    state   no  yes
    0      0.5  0.5
    """

    def __init__(
        self,
        network: AnyNetwork,
        targets: Sequence[str],
        evidence: Evidence,
        settings: Settings,
        constraints: Sequence[Constraint] = (),
        *,
        thresholds: pd.DataFrame | None = None,
    ) -> None:
        self.network, self.targets, self.index = network, tuple(targets), evidence.index
        self._variables = _discrete_variables(network, self.targets)
        self._settings, self._thresholds = settings, thresholds
        self._labels, self._log_scale = evidence.labels, np.zeros(len(self.index))
        self._approximate = np.zeros(len(self.index), dtype=bool)
        self._doubt(evidence.approximate)
        self._sources: list[Any] = []
        self._all: Answers
        if isinstance(network, Pool):
            network.require_shared(self.targets, "posterior for that")
            parts, scales = [], []
            for at, (member, own) in enumerate(zip(network.members, evidence.members, strict=True)):
                seeded = replace(settings, seed=settings.seed + at)  # Their errors must not agree.
                parts.append(part := Posterior(member, targets, own, seeded, constraints))
                scales += [part._log_scale] * len(part._all.members)
                self._sources += part._sources
                self._doubt(part._approximate)
            self._all = Answers.pool([part._all for part in parts], network.weights)
            self._log_scale = np.array(scales)
            return
        asked = network
        if evidence.actions:
            asked, evidence, self._log_scale = intervened(network, evidence)
        numbers = bind_numbers(asked, evidence, self.targets) if asked.continuous else None
        bound, stand_ins = (self._variables, evidence), numbers.members if numbers else ()
        if isinstance(asked, LabelForest) and can_answer(asked, *bound, constraints, settings):
            self._all = cast(Answers, ForestAnswers(asked, *bound, settings))
        else:
            self._all = Answers.bind(asked, *bound, constraints, settings, stand_ins)
        if numbers:
            self._sources = [(member, evidence.numbers) for member, _ in asked.weighted_members()]
            self._log_scale += numbers.log_scale
            self._doubt(numbers.blurred)
        for rows in evidence.likelihoods.values():
            self._log_scale += np.log(likelihood_scale(rows))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def plan(self) -> Plan:
        """How the marginals are found, and what that costs. Reading it runs nothing."""
        return self._all.plan

    @property
    def exact(self) -> bool:
        """Whether the marginals are exact. A decision has its own flag for each row."""
        if not self._exact_evidence.all():
            return False
        if not self._variables:
            return bool(self.moments().attrs["exact"])
        if self._settings.method == "beam" or self.answers.plan.method == "pruning":
            return bool(self.answers.marginal_estimate.exact.all())
        return self.answers.plan.exact

    @property
    def impossible(self) -> pd.Series:
        """For each row, whether its evidence has probability zero."""
        possible = self._all.possible() if self._possible is None else self._possible
        return pd.Series(~possible, self.index, name="impossible")

    @property
    def unreliable(self) -> pd.Series:
        """For each row, whether its marginals were sampled and cannot be trusted.

        The evidence of such a row is so rare that a few samples took nearly all the weight, or
        that none fitted it. Its marginals may be off by much more than `marginal_error` says.
        """
        flags = np.zeros(len(self), dtype=bool)
        if self._variables:
            flags[self._answered_rows] = self.answers.marginal_estimate.methods & DISTRUSTED
        if self._possible is not None and len(marked := np.flatnonzero(~self._possible)):
            flags[marked] = ~self._all.take(marked).log_evidence().exact
        return pd.Series(flags, self.index, name="unreliable")

    def marginals(self) -> pd.DataFrame:
        """Give P(target = state | evidence), as rows × (variable, state)."""
        estimate = self.answers.marginal_estimate
        return self._table(estimate.values, state_columns(self._variables), estimate.exact)

    def marginal_error(self) -> pd.DataFrame:
        """Give how far each marginal may be off, in the shape of `marginals`.

        This is 0 if it is exact, a standard error if it was sampled, and a bound for a beam or
        a pruned tree. It is NaN where a range cuts a bin, since the network cannot tell.
        """
        estimate = self.answers.marginal_estimate
        errors = np.zeros(estimate.values.shape) if estimate.errors is None else estimate.errors
        errors = np.where(self._exact_evidence[:, None], errors, np.nan)
        return self._table(errors, state_columns(self._variables), estimate.exact)

    def moments(self) -> pd.DataFrame:
        """Give each continuous target's mean and standard deviation, as rows × (variable, moment).

        The moments are ``"mean"`` and ``"sd"``. An observed number is its own mean, with an sd of
        0. The posterior is a mixture of Gaussians, so it may have several peaks.
        """
        if not (names := self._continuous):
            raise BayesNetError(
                f"moments() is for continuous targets, and {listing(self.targets)} has states. "
                "Ask for marginals(), or fit with numeric='gaussian' to keep numbers unbinned."
            )
        values, exact = self.number_answers.moments(names)
        columns = product_index([names, ["mean", "sd"]], ["variable", "moment"])
        return self._table(values.reshape(-1, len(columns)), columns, exact)

    def effective_sample_size(self) -> pd.Series:
        """Give how many equal samples each row's marginals are worth; infinite if exact."""
        estimate = self.answers.marginal_estimate
        if estimate.sample_size is None and not estimate.exact.all():
            raise BayesNetError("A beam or greedy path draws no samples. See marginal_error().")
        sizes = np.inf if estimate.sample_size is None else estimate.sample_size
        sizes = np.where(estimate.exact, np.inf, sizes)
        return self._table(sizes, "effective_sample_size", estimate.exact)

    def joint(self) -> pd.DataFrame:
        """Give the probability of every vector, with a level of columns for each target."""
        n_vectors, limit = self._all.n_vectors, self._settings.memory_limit
        row_bytes, n_rows = 8 * n_vectors, len(self.answers)
        if row_bytes > limit or row_bytes * n_rows > max(limit, MOST_RESULT_BYTES):
            what = f"The joint of {len(self.targets)} targets, for each of {n_rows:,} rows,"
            raise too_large(what, n_vectors, row_bytes, limit)
        joint = self.answers.joint()
        levels, names = zip(*((v.values, v.name) for v in self._variables), strict=True)
        return self._table(joint.values, product_index(levels, names), joint.exact)

    def log_evidence(self) -> pd.Series:
        """Give log P(evidence, constraints): a density in any numbers, given any input or ``do``.

        For a pool, P(evidence) is the weighted mean of the members' own. That compares rows, but
        has no unit if the members bin a number differently.
        """
        found = self._all.evidence_estimate if self._possible is None else self._all.log_evidence()
        logs = found.log_evidence + self._log_scale
        if isinstance(self.network, Pool):
            own = [p.log_evidence(cases).log_evidence + w for p, cases, w in self._all.members]
            logs = log_sum(own + self._log_scale, 0)
        return self._flagged(pd.Series(logs, self.index, name="log_evidence"), found.exact)

    def log_prob(self, Y: Any) -> pd.Series:
        """Give log P(Y | evidence), for one vector a row or one for all rows."""
        names = tuple(variable.name for variable in self._variables)
        table = vector_table(in_row_order(Y, self._labels, "Y"), "Y", names)
        if len(table) not in (1, len(self)):
            raise BayesNetError(f"Y has {len(table)} rows, and the posterior has {len(self)}.")
        codes = np.broadcast_to(table.codes(self._variables).T, (len(self), len(names)))
        codes = codes[self._answered_rows]
        if (codes < 0).any():
            raise BayesNetError("Y has missing cells. Fill them, or query the known targets alone.")
        logs, exact, _ = self.answers.log_prob(codes)
        return self._table(logs, "log_prob", exact)

    def mode(self) -> pd.DataFrame:
        """Give each row's most probable vector, with all other variables summed out."""
        decision = self.decide("subset")
        proved = decision.exact.to_numpy()[self._answered_rows]
        return self._flagged(decision.prediction.copy(), proved)

    def top_k(self, k: int) -> pd.DataFrame:
        """Give the ``k`` most probable vectors and their ``probability``, indexed by (row, rank).

        Ranks start at 0. Vectors of probability zero are left out. Beside a target that is called
        "probability", the column is ``(probability)``.
        """
        check_count("k", k)
        self._check_size(min(k, self.answers.n_vectors))
        codes, logs, exact = self.answers.top_k(k)
        listed = np.arange(len(codes)), codes, logs, logs > -np.inf
        return self._flagged(self.ranked_table([listed]), exact)

    def top_labels(self, k: int) -> pd.DataFrame:
        """Give each row's ``k`` likeliest labels: ``row``, ``rank``, ``label`` and ``probability``.

        Ranks start at 0. Of one class column, the classes are ranked. A label tree finds its top
        labels exactly, without going through them all.
        """
        check_count("k", k)
        top = Shortlist.of(self.answers, k)
        rows, ranks = np.divmod(np.arange(top.p.size), top.p.shape[1])
        columns = {"row": self.answers.index.to_flat_index().take(rows), "rank": ranks}
        columns |= {"label": top.names(self._variables), "probability": top.p.ravel()}
        return self._flagged(pd.DataFrame(columns), top.exact)

    def credible_set(self, share: float = 0.95, *, max_size: int = 1000) -> pd.DataFrame:
        """Give the fewest vectors that hold ``share`` of the probability, as `top_k` does.

        A row that needs more than ``max_size`` vectors gets that many, with a warning. Then
        ``attrs["exact"]`` is false, and ``attrs["cut_off"]`` counts such rows.
        """
        check_count("max_size", max_size)
        if not isinstance(share, Real) or not 0 < share <= 1:
            raise BayesNetError(f"share must be above 0 and at most 1, not {share!r}.")
        needed = float(share) - _ROUNDING
        exact, held = np.ones(len(self.answers), dtype=bool), np.zeros(len(self.answers))

        def lists() -> Iterator[Listed]:
            for rows, codes, logs, exact[rows] in self.answers.credible_sets(needed, max_size):
                held[rows] = np.exp(logs).cumsum(axis=1)[:, -1]
                yield rows, codes, logs, logs > -np.inf

        frame, is_cut = self.ranked_table(lists()), held < needed
        self._flagged(frame, exact & ~is_cut)
        frame.attrs["cut_off"] = int(is_cut.sum())
        if is_cut.any():
            warn(
                f"The credible set is cut off in {counted(is_cut.sum(), 'row')}, and holds as "
                f"little as {held.min():.3g} of the probability, not {share}. Lower share, or "
                f"raise max_size from {max_size:,} (and the budget, under an approximate method)."
            )
        return frame

    def sample(self, n: int) -> pd.DataFrame:
        """Draw ``n`` vectors for each row, indexed by (row, draw)."""
        check_count("n", n)
        self._check_size(n)
        numbers: dict[str, Floats] = {}
        if self._continuous:
            codes, numbers, exact = self.number_answers.draws(self._continuous, n)
        else:
            _, codes, exact, *_ = self.answers.draws(n)
        rows, draws = np.divmod(np.arange(len(codes) * n), n)
        index = nested_index(self.index[self._answered_rows], rows, draws, "draw")
        drawn = zip(self._variables, codes[rows, draws].T, strict=True)
        frame = pd.DataFrame({v.name: v.values[own] for v, own in drawn} | numbers, index)
        return self._flagged(frame[list(self.targets)] if numbers else frame, exact)

    def decide(self, loss: LossLike = "subset") -> Decision:
        """Give the prediction of least expected loss, with its risk and whether it is proved."""
        return Decision(
            self.answers,
            loss,
            self.index,
            possible=self._possible,
            thresholds=self._thresholds,
            exact_evidence=self._exact_evidence,
        )

    def expected_loss(self, prediction: Any, loss: LossLike = "subset") -> pd.Series:
        """Give the risk of any prediction. Less ``decide(loss).risk``, that is its regret."""
        risks = expected_loss(self.answers, loss, prediction, self.index, possible=self._possible)
        return self._flagged(risks, np.array(risks.attrs["exact"]))

    def rows(self, positions: int | slice | Sequence[int]) -> "Posterior":
        """Select rows by position, before paying for any answer."""
        try:
            rows = np.atleast_1d(np.arange(len(self))[positions])
        except IndexError:
            message = f"{positions!r} are not positions among {len(self)} rows."
            raise BayesNetError(message) from None
        part = copy.copy(self)
        vars(part).pop("answers", None)
        vars(part).pop("_possible", None)
        part.index, part._log_scale = self.index[rows], self._log_scale[..., rows]
        part._labels = None if self._labels is None else part.index
        part._all, part._approximate = self._all.take(rows), self._approximate[rows]
        part._sources = rows_of(self._sources, rows)
        return part

    def __repr__(self) -> str:
        rows = counted(len(self), "row")
        return f"<Posterior of {listing(self.targets, most=4)} for {rows}, by {self.plan}>"

    def _repr_html_(self) -> str:
        try:
            first = self.rows(slice(5))
            head = first.marginals() if self._variables else first.moments()
        except BayesNetError as error:
            return f"<p>{escape(repr(self))}<br>{escape(str(error))}</p>"
        table = head.to_html(max_cols=20, float_format="{:.3f}".format)
        return f"<p>{escape(repr(self))}</p>{table}"

    @property
    def _continuous(self) -> list[str]:
        return [name for name in self.targets if self.network.variable(name).is_continuous]

    @property
    def number_answers(self) -> NumberAnswers:
        """What `answers` is for the continuous targets."""
        return NumberAnswers(self._sources, self._all).take(self._answered_rows)

    @cached_property
    def _possible(self) -> Flags | None:
        """The rows to answer, or None if all must be."""
        return self._all.possible() if self._settings.on_impossible == "mark" else None

    @property
    def _exact_evidence(self) -> Flags:
        """Which of the answered rows have evidence that was read exactly."""
        return ~self._approximate[self._answered_rows]

    @property
    def _answered_rows(self) -> slice | Indices:
        return slice(None) if self._possible is None else np.flatnonzero(self._possible)

    @cached_property
    def answers(self) -> Answers:
        """The same answers as plain arrays, for the rows that are not marked as impossible."""
        if not self._variables:
            raise BayesNetError(
                f"{listing(self.targets)} is continuous, so it has no states. Ask for moments()."
            )
        return self._all if self._possible is None else self._all.take(self._answered_rows)

    def _doubt(self, rows: Flags | None) -> None:
        """Note rows whose evidence could be read only approximately."""
        if rows is None or not rows.any():
            return
        if self._settings.method == "exact":
            raise BayesNetError(
                "A range cuts a bin, or a number is extremely far out, so there is no exact "
                f"answer. End ranges at the bins' edges, or use {option('method', 'auto')}."
            )
        self._approximate |= rows

    def ranked_table(self, lists: Iterable[Listed]) -> pd.DataFrame:
        """Label listed vectors of `answers` as `top_k` does."""
        return ranked_table(lists, self._variables, self.answers.index, self._settings.memory_limit)

    def _check_size(self, n_vectors: int) -> None:
        check_size(len(self), n_vectors, 8 * len(self.targets), self._settings.memory_limit)

    def _flagged(self, table: Labelled, exact: Flags) -> Labelled:
        table.attrs["exact"] = bool(exact.all() and self._exact_evidence.all())
        return table

    def _table(self, values: Array, labels: pd.Index | str, exact: Flags) -> Any:
        """Give a frame or a series of all the rows, with NaN in those marked as impossible."""
        full = np.empty((len(self), *values.shape[1:]))
        if self._possible is not None:
            full[~self._possible] = np.nan
        full[self._answered_rows] = values
        if isinstance(labels, str):
            return self._flagged(pd.Series(full, self.index, name=labels), exact)
        return self._flagged(pd.DataFrame(full, self.index, labels, copy=False), exact)


def _discrete_variables(network: AnyNetwork, targets: tuple[str, ...]) -> tuple[Variable, ...]:
    if isinstance(network, LabelForest) and targets is network.targets:  # It may have thousands.
        return network.labels
    variables = tuple(v for v in map(network.variable, targets) if not v.is_continuous)
    if not targets or len(set(targets)) < len(targets):
        raise BayesNetError(f"targets must be distinct variables, not [{listing(targets)}].")
    return variables

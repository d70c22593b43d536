"""A posterior as plain arrays, each computed once. This is what the losses see."""

import math
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bayesnet_mlc._typing import Codes, Flags, Floats
from bayesnet_mlc.decisions.beliefs import Answer, Support
from bayesnet_mlc.decisions.constraints import CountBounds
from bayesnet_mlc.errors import BayesNetWarning
from bayesnet_mlc.inference.arithmetic import log_sum
from bayesnet_mlc.inference.batches import gathered, overwrite
from bayesnet_mlc.inference.blend import Blend
from bayesnet_mlc.inference.drawing import draws_of
from bayesnet_mlc.inference.particles import Particles
from bayesnet_mlc.inference.plan import Plan, too_large
from bayesnet_mlc.inference.ranking import majority, top_k_of
from bayesnet_mlc.inference.results import Draws, Estimate, Ranking, pad_ranks
from bayesnet_mlc.network.variable import Variable

_SMALL_JOINT = 64
_SMALL_JOINT_OF_MIXTURE = 1024
_CHUNK_BYTES = 2**25
_LEAST_ROWS = 16
_EFFORTS = (4, 16, 64)

Refusal = Callable[[int, bool], Exception]
"""Words the error for a row with impossible evidence, and whether that is proved."""


class Solution:
    """Implements `Beliefs` on a blend, and refuses rows whose evidence is impossible."""

    def __init__(
        self,
        blend: Blend,
        variables: tuple[Variable, ...],
        index: pd.Index,
        constraints: CountBounds | None,
        refusal: Refusal,
    ) -> None:
        self.blend, self.variables, self.index = blend, variables, index
        self.constraints, self.settings, self._refusal = constraints, blend.settings, refusal
        self.sizes = [variable.size for variable in variables]
        self.n_vectors = math.prod(self.sizes)

    @cached_property
    def plan(self) -> Plan:
        """The plan for the marginals."""
        return self.blend.plan()

    @cached_property
    def estimate(self) -> Estimate:
        """The marginals with their errors."""
        if not len(self.index):
            return Estimate.certain(np.empty(0), np.empty((0, sum(self.sizes))))
        estimate = self._checked(self.blend.estimate("marginals"))
        if self.settings.budget.tolerance is not None and estimate.sample_size is not None:
            self._refine(estimate, self.settings.budget.tolerance)
        return estimate

    @cached_property
    def checked_evidence(self) -> Estimate:
        """The probability of the evidence."""
        return self._checked(self.blend.log_evidence())

    def marginals(self) -> Answer:
        estimate = self.estimate
        method = "elimination" if estimate.errors is None else self._approximation
        return Answer(estimate.values, estimate.exact, method)

    def mode(self) -> Answer:
        return self._mode

    def log_prob(self, codes: Codes) -> Answer:
        if not len(self.index):
            return Answer(np.empty(0), np.empty(0, dtype=bool), "elimination")
        if self.settings.method == "greedy":
            paths = self._particles(self.blend, 0)
            mass = paths.weights @ (paths.vectors == codes[paths.rows]).all(axis=1)
            with np.errstate(divide="ignore"):
                return Answer(np.log(np.minimum(mass, 1.0)), paths.exact, "greedy")
        evidence = self.checked_evidence
        log_joint, exact = self.blend.log_joint(np.asarray(codes, dtype=np.int16))
        exact = exact & evidence.exact
        logs = np.minimum(log_joint - evidence.log_evidence, 0.0)
        return Answer(logs, exact, "elimination" if exact.all() else "sampling")

    def joint(self) -> Estimate:
        """Give the whole joint, or refuse if even its list of vectors is too large."""
        limit, per_row = self.settings.memory_limit, 8 * self.n_vectors
        if per_row > limit or per_row * len(self.index) > max(limit, 2**32):
            what = f"The joint of {len(self.sizes)} targets, for each of {len(self.index):,} rows,"
            raise too_large(what, self.n_vectors, per_row, limit)
        if not len(self.index):
            return Estimate.certain(np.empty(0), np.empty((0, self.n_vectors)))
        parts = ((rows, self._joint(rows)) for rows in self._chunks(self._joint_bytes))
        return gathered(parts, len(self.index))

    def top_k(self, k: int) -> tuple[Codes, Floats, Flags]:
        """Give the most probable vectors, their log probabilities, and whether both are exact."""
        ranking, normalised = self._ranking(min(k, self.n_vectors))
        if normalised:
            return ranking.codes, ranking.log_joint, ranking.proved
        evidence = self.checked_evidence
        # A sampled estimate may fall short of what the listed vectors alone are known to hold.
        log_total = np.maximum(evidence.log_evidence, log_sum(ranking.log_joint, 1))
        logs = ranking.log_joint - log_total[:, None]
        return ranking.codes, logs, ranking.proved & evidence.exact

    def credible_set(self, share: float, max_size: int) -> tuple[Codes, Floats, Flags, Flags]:
        """Lengthen the top-k lists until they hold ``share``. Also flag the entries to keep."""
        n_rows, most = len(self.index), min(max_size, self.n_vectors)
        codes, logs = np.zeros((n_rows, 0, len(self.sizes)), np.int16), np.zeros((n_rows, 0))
        exact, rows, k = np.ones(n_rows, dtype=bool), np.arange(n_rows), 1
        share -= 1e-12
        while len(rows) and logs.shape[1] < most:
            k = min(8 * k, most)
            codes, logs = pad_ranks(codes, logs, k)
            blend = self.blend.take(rows)
            part = Solution(
                blend, self.variables, self.index[rows], self.constraints, self._refusal
            )
            codes[rows], logs[rows], exact[rows] = part.top_k(k)
            rows = rows[(np.exp(logs[rows]).sum(axis=1) < share) & (logs[rows, -1] > -np.inf)]
        held = np.exp(logs).cumsum(axis=1)
        kept = (held - np.exp(logs) < share) & (logs > -np.inf)
        return codes, logs, kept, exact & (np.exp(logs).sum(axis=1) >= share)

    def draws(self, n_draws: int) -> Draws:
        """Draw vectors from each row's posterior."""
        if not len(self.index):
            codes = np.empty((0, n_draws, len(self.sizes)), dtype=np.int16)
            return Draws(np.empty(0), codes, np.empty(0, dtype=bool))
        draws = draws_of(self.blend, n_draws)
        self._check(draws.log_evidence, draws.exact)
        return draws

    def supports(self) -> Iterator[Support]:
        limit, method = self.settings.memory_limit, self.settings.method
        listed_bytes = self.n_vectors * (18 * len(self.sizes) + 64)
        if method in ("auto", "exact") and listed_bytes <= limit and self._prefers_joint:
            yield from self._listed_supports()
            return
        width = {"greedy": 1, "beam": self.settings.budget.beam_width}.get(method)
        n_paths = sum(width or member.solver.n_samples for member in self.blend.members)
        n_nodes = len(self.blend.members[0].cases.codes)
        for rows in self._chunks(n_paths * (4 * n_nodes + 100)):
            particles = self._particles(self.blend.take(rows), rows.start)
            if method == "exact" and not particles.exact.all():
                raise too_large("This loss's exact risk", self.n_vectors, listed_bytes, limit)
            yield Support(particles.vectors, particles.weights, particles.exact)

    @property
    def _approximation(self) -> str:
        return self.settings.method if self.settings.method in ("beam", "greedy") else "sampling"

    @property
    def _prefers_joint(self) -> bool:
        return not len(self.index) or self.settings.method == "exact" or self.plan.exact

    @property
    def _joint_bytes(self) -> int:
        return 8 * self.n_vectors * (len(self.blend.members) + 3)

    @cached_property
    def _mode(self) -> Answer:
        if self.settings.method == "greedy":
            codes = majority(self.estimate.values, self.variables)
            if self.constraints is not None and len(codes):
                # Paths that each keep the constraints can still outvote them.
                broken = ~self.constraints.allows(codes == [v.positive for v in self.variables])
                codes[broken] = self._ranking(1)[0].codes[broken, 0]
            return Answer(codes, np.zeros(len(codes), dtype=bool), "greedy")
        if len(self.sizes) == 1:
            values, exact, method = self.marginals()
            return Answer(values.argmax(axis=1).astype(np.int16)[:, None], exact, method)
        ranking, _ = self._ranking(1)
        method = "search" if self.settings.method in ("auto", "exact") else self._approximation
        return Answer(ranking.codes[:, 0], ranking.proved, method)

    def _ranking(self, k: int) -> tuple[Ranking, bool]:
        """Also say whether the scores are already divided by the evidence's probability."""
        n_rows, is_mixture = len(self.index), len(self.blend.members) > 1
        if not n_rows:
            codes = np.empty((0, k, len(self.sizes)), dtype=np.int16)
            return Ranking(codes, np.empty((0, k)), np.empty(0)), True
        if self.settings.method == "greedy":
            paths = self._particles(self.blend, 0)
            codes, logs = paths.heaviest(k)
            return Ranking(codes, logs - paths.log_evidence[:, None], np.full(n_rows, np.inf)), True
        can_list = self.settings.method in ("auto", "exact") and (
            self._joint_bytes <= self.settings.memory_limit
        )
        small = max(_SMALL_JOINT_OF_MIXTURE if is_mixture else _SMALL_JOINT, 4 * k)
        if can_list and self.n_vectors <= small and self.plan.exact:
            return self._rank_joint(self.blend, k), True
        ranking = top_k_of(self.blend, k)
        self._check(ranking.log_joint[:, 0], ranking.proved)
        rows = np.flatnonzero(~ranking.proved)
        if is_mixture and len(rows) and can_list and (rest := self.blend.take(rows)).plan().exact:
            listed = self._rank_joint(rest, k, normalised=False)
            overwrite(ranking, rows[listed.proved], listed, listed.proved)
        if self.settings.method == "exact" and not ranking.proved.all():
            limit = self.settings.memory_limit
            raise too_large("Proving this mode", self.n_vectors, self._joint_bytes, limit)
        return ranking, False

    def _rank_joint(self, blend: Blend, k: int, normalised: bool = True) -> Ranking:
        def rank(rows: slice) -> Ranking:
            joint = blend.take(rows).estimate("joint")
            self._check(joint.log_evidence, joint.exact, rows.start)
            if k == 1:
                best = joint.values.argmax(axis=1)[:, None]
            else:
                best = np.argsort(-joint.values, axis=1, kind="stable")[:, :k]
            with np.errstate(divide="ignore"):
                logs = np.log(np.take_along_axis(joint.values, best, axis=1))
            logs += 0.0 if normalised else joint.log_evidence[:, None]
            codes, logs = pad_ranks(self._vectors(best), logs, k)
            return Ranking(codes, logs, np.where(joint.exact, logs[:, -1], np.inf))

        chunks = self._chunks(self._joint_bytes, len(blend))
        return gathered(((rows, rank(rows)) for rows in chunks), len(blend))

    def _vectors(self, cells: np.ndarray) -> Codes:
        vectors = np.empty((*cells.shape, len(self.sizes)), dtype=np.int16)
        for column in reversed(range(len(self.sizes))):
            cells, vectors[..., column] = np.divmod(cells, self.sizes[column])
        return vectors

    def _listed_supports(self) -> Iterator[Support]:
        vectors = self._vectors(np.arange(self.n_vectors))
        for rows in self._chunks(self._joint_bytes):
            joint = self._joint(rows)
            n_rows = len(joint.values)
            columns = np.tile(np.arange(self.n_vectors), n_rows)
            parts = joint.values.ravel(), columns, np.arange(n_rows + 1) * self.n_vectors
            yield Support(vectors, sparse.csr_array(parts, shape=joint.values.shape), joint.exact)

    def _joint(self, rows: slice) -> Estimate:
        return self._checked(self.blend.take(rows).estimate("joint"), rows.start)

    def _particles(self, blend: Blend, first_row: int) -> Particles:
        particles = blend.particles()
        self._check(particles.log_evidence, particles.exact, first_row)
        return particles

    def _chunks(self, bytes_per_row: int, n_rows: int | None = None) -> list[slice]:
        room = min(max(_CHUNK_BYTES, _LEAST_ROWS * bytes_per_row), self.settings.memory_limit / 4)
        step = max(1, int(room // bytes_per_row))
        n_rows = len(self.index) if n_rows is None else n_rows
        return [slice(start, start + step) for start in range(0, n_rows, step)]

    def _refine(self, estimate: Estimate, tolerance: float) -> None:
        """Spend more samples on the rows whose uneven weights missed the tolerance."""
        assert estimate.errors is not None
        for effort in (*_EFFORTS, None):
            rows = np.flatnonzero(estimate.errors.max(axis=1) > tolerance)
            if not len(rows):
                return
            if effort is not None:
                better = self.blend.take(rows).using(effort=effort).estimate("marginals")
                overwrite(estimate, rows, better)
        warnings.warn(
            f"{len(rows):,} rows miss the tolerance of {tolerance} even with {_EFFORTS[-1]} times "
            "the samples, as their evidence is rare. See marginal_error(), or raise n_samples.",
            BayesNetWarning,
            stacklevel=2,
        )

    def _checked(self, estimate: Estimate, first_row: int = 0) -> Estimate:
        self._check(estimate.log_evidence, estimate.exact, first_row)
        return estimate

    def _check(self, log_evidence: Floats, proved: Flags, first_row: int = 0) -> None:
        if log_evidence.min(initial=0.0) == -np.inf:
            row = int(log_evidence.argmin())
            raise self._refusal(first_row + row, bool(proved[row]))

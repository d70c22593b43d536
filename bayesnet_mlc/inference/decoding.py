"""Whole vectors from elimination, by walking its steps backwards and choosing a state at each."""

import numpy as np

from bayesnet_mlc._typing import Codes, Floats
from bayesnet_mlc.inference.arithmetic import log_sum_product, normalise
from bayesnet_mlc.inference.cases import Cases, Pattern
from bayesnet_mlc.inference.elimination import Elimination, Factors
from bayesnet_mlc.inference.factors import Scope
from bayesnet_mlc.inference.results import Draws, Ranking, pad_ranks
from bayesnet_mlc.inference.schedule import Schedule, Step
from bayesnet_mlc.network.network import Network


class Decoder(Elimination):
    """Eliminate the ``decided`` variables last, so that they can be chosen first."""

    def __init__(self, network: Network, targets: Scope, pattern: Pattern, decided: Scope) -> None:
        schedule = Schedule(network, targets, pattern, decided)
        super().__init__(network, targets, schedule)
        self._decided = schedule.free.intersection(decided) if decided else schedule.free
        self._choices = [step for step in schedule.steps[::-1] if step.removed in self._decided]
        self._slots = {step.removed: slot for slot, step in enumerate(self._choices)}

    def top_k(self, cases: Cases, k: int) -> Ranking:
        """Give the most probable vectors, the other variables summed out.

        A partial vector's score is that of its best completion, so a beam of ``k`` is exact.
        """
        factors, _ = self.forward(cases, log_sum_product, self._decided)
        scores = np.broadcast_to(factors[self.schedule.root], len(cases))[:, None]
        chosen = np.zeros((len(self._choices), len(cases), 1), dtype=np.int16)
        rows = np.arange(len(cases))[:, None]
        for slot, step in enumerate(self._choices):
            logs = self._options(factors, step, chosen)
            if k == 1:
                chosen[slot] = logs.argmax(axis=0)
                continue
            best = logs.max(axis=0)
            options = scores + (logs - np.where(np.isinf(best), 0.0, best))
            options = np.moveaxis(options, 0, -1).reshape(len(cases), -1)
            kept = np.argsort(-options, axis=1, kind="stable")[:, :k]
            scores, chosen = options[rows, kept], chosen[:, rows, kept // len(logs)]
            chosen[slot] = kept % len(logs)
        codes, scores = pad_ranks(self._vectors(cases, chosen), scores, k)
        return Ranking(codes, scores, scores[:, -1])

    def draw(self, cases: Cases, n_draws: int, seed: int) -> Draws:
        """Give independent draws. Every row uses the same random numbers."""
        factors, _ = self.forward(cases, log_sum_product)
        chosen = np.zeros((len(self._choices), len(cases), n_draws), dtype=np.int16)
        for slot, step in enumerate(self._choices):
            logs = self._options(factors, step, chosen)
            totals = normalise(logs, logs.max(axis=0)).cumsum(axis=0)
            uniforms = np.random.default_rng([seed, step.removed or 0]).random(n_draws)
            chosen[slot] = (totals[:-1] <= uniforms * totals[-1]).sum(axis=0)
        log_evidence = np.broadcast_to(factors[self.schedule.root], len(cases))
        return Draws(log_evidence, self._vectors(cases, chosen), np.ones(len(cases), dtype=bool))

    def _options(self, factors: Factors, step: Step, chosen: Codes) -> Floats:
        """Score the removed variable's states, as states × rows × vectors."""
        logs: Floats = np.zeros((1, *chosen.shape[1:]))
        for at in (step.left, step.right):
            if at is not None:
                later = [chosen[self._slots[node]] for node in self.schedule.scopes[at][1:]]
                rows = np.arange(factors[at].shape[-1])[:, None]
                logs = logs + factors[at][(slice(None), *later, rows)]
        return logs

    def _vectors(self, cases: Cases, chosen: Codes) -> Codes:
        vectors = np.empty((*chosen.shape[1:], len(self.targets)), dtype=np.int16)
        for column, node in enumerate(self.targets):
            observed = np.maximum(cases.codes[node], 0)[:, None]
            vectors[..., column] = chosen[self._slots[node]] if node in self._slots else observed
        return vectors

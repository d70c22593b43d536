"""What a fitted model, ours or another package's, says about some test rows."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.decisions.joint import JointLoss
from bayesnet_mlc.decisions.loss import LabelSpace, Loss
from bayesnet_mlc.decisions.rank import RankLoss
from bayesnet_mlc.decisions.scorer import foreign_marginals, foreign_prediction
from bayesnet_mlc.decisions.thresholds import fit_thresholds
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.inference.engine import Settings
from bayesnet_mlc.inference.posterior import Posterior
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.network import Network

LEAST_PROBABILITY = 1e-15  # The floor on each target's probability keeps a log loss finite.
_MOST_LISTED_VECTORS = 2**14  # Listing more takes milliseconds a row, far longer than sampling.
N_BINS = 10  # The usual number for an expected calibration error.


class Predictions:
    """A model's decisions and probabilities, in the states that the whole data set has."""

    def __init__(self, model: Any, X: Any, space: LabelSpace) -> None:
        self.model, self.X, self.space = model, X, space
        self.is_ours = hasattr(model, "posterior")
        self.has_probabilities = hasattr(model, "predict_proba")

    def decide(self, loss: Loss) -> tuple[Array, float]:
        """Give the prediction under a loss, and the share of its rows that are proved optimal."""
        if not self.is_ours:
            if loss.gives_scores and self.has_probabilities:
                return self.space.p_positive(self.marginals), np.nan
            return foreign_prediction(self.model, self.X, loss, len(self.space)), np.nan
        posterior, inner = self._posterior, getattr(loss, "loss", loss)
        is_wide = self.model.method == "auto" and self.space.n_vectors > _MOST_LISTED_VECTORS
        if is_wide and isinstance(inner, JointLoss) and inner != RankLoss():
            posterior = self.model.posterior(self.X, method="sample")
        decision = posterior.decide(loss)
        return decision.values, float(decision.exact.mean())

    @cached_property
    def marginals(self) -> Floats:
        """Rows × (each target's states). A state that the training rows lacked has 0."""
        if self.is_ours:
            table = self._posterior.marginals().to_numpy()
            classes = [variable.states for variable in self._model_space.variables]
        else:
            states = [variable.states for variable in self.space.variables]
            tables, classes = foreign_marginals(self.model, self.X, states)
            table = np.hstack(tables)
        targets = zip(self.space.variables, self.space.starts, classes, strict=True)
        codes, starts = np.transpose([(v.code(s), at) for v, at, own in targets for s in own])
        marginals = np.zeros((len(table), self.space.sizes.sum()))
        marginals[:, (starts + codes)[codes >= 0]] = table[:, codes >= 0]
        return marginals

    def log_losses(self, truth: Codes) -> Floats:
        """Give −log P(true vector). Another package's targets are taken to be independent."""
        if self.is_ours:
            known, index = self._model_space, self._posterior.index
            pairs = zip(known.variables, self.space.decode(truth).T, strict=True)
            codes = np.transpose([variable.encode(values) for variable, values in pairs])
            # A state that the training rows lacked has probability zero, and cannot be asked about.
            askable = pd.DataFrame(known.decode(codes.clip(0)), index, list(known.names))
            logs = np.where((codes < 0).any(axis=1), -np.inf, self._posterior.log_prob(askable))
        else:
            p_true = np.take_along_axis(self.marginals, truth + self.space.starts, axis=1)
            logs = np.log(np.maximum(p_true, LEAST_PROBABILITY)).sum(axis=1)
        return 0.0 - np.maximum(logs, len(self.space) * math.log(LEAST_PROBABILITY))

    def calibration_terms(self, truth: Codes, weights: Floats) -> Floats:
        """Split the expected calibration error into terms, one a row, whose mean it is.

        Each target's likeliest state is binned by its probability. The error is the mean gap
        between a bin's probability and its hit rate.
        """
        tables = np.split(self.marginals, self.space.starts[1:], axis=1)
        confidence = np.array([table.max(axis=1) for table in tables])
        gaps = confidence - (np.array([table.argmax(axis=1) for table in tables]) == truth.T)
        bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(np.intp)
        signs = np.sign(np.bincount(bins.ravel(), (gaps * weights).ravel()))
        return (signs[bins] * gaps).mean(axis=0)

    @cached_property
    def _model_space(self) -> LabelSpace:
        network = self.model.network_
        return LabelSpace([network.variable(name) for name in network.targets])

    @cached_property
    def _posterior(self) -> Any:
        posterior = self.model.posterior(self.X)
        if self.model.on_unknown == "warn":  # These rows come again; one warning a fold is enough.
            self.model.set_params(on_unknown="ignore")
        return posterior


class ConstantPredictions(Predictions):
    """The best answer that ignores the features: each target's shares in the training rows."""

    def __init__(self, space: LabelSpace, codes: Codes, weights: Floats, n_rows: int) -> None:
        self.space, self.is_ours, self.has_probabilities = space, False, True
        self._training = codes.T, weights
        self._shares = []
        for variable, own in zip(space.variables, codes.T, strict=True):
            counts = np.bincount(own + 1, weights, variable.size + 1)[1:] + LEAST_PROBABILITY
            self._shares.append(counts / counts.sum())
        self.marginals = np.broadcast_to(np.hstack(self._shares), (n_rows, space.sizes.sum()))

    def decide(self, loss: Loss) -> tuple[Array, float]:
        variables, (codes, weights) = self.space.variables, self._training
        pairs = zip(variables, self._shares, strict=True)
        network = Network(TableCPD(v.name, v, [], shares) for v, shares in pairs)
        tables = [np.broadcast_to(shares, (len(weights), len(shares))) for shares in self._shares]
        thresholds = None if loss.by_row else fit_thresholds(variables, tables, codes, weights)
        n_rows = len(self.marginals)
        cases = pd.DataFrame(index=range(n_rows)) if loss.has_row_costs else None
        nothing = Evidence.gather(network, cases, None)
        posterior = Posterior(network, self.space.names, nothing, Settings(), thresholds=thresholds)
        return posterior.decide(loss).values.repeat(n_rows // len(posterior), axis=0), np.nan

"""Binary relevance, probabilistic classifier chains, and ensembles of chains."""

from typing import Any

from bayesnet_mlc.decisions.registry import LossLike
from bayesnet_mlc.errors import check_count
from bayesnet_mlc.inference.settings import Budget
from bayesnet_mlc.learning.chains.labels import LabelGraph
from bayesnet_mlc.learning.chains.parallel import one_blas_thread
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.models.base import NetworkClassifier
from bayesnet_mlc.models.chain_fit import ChainFit
from bayesnet_mlc.models.training import TrainingSet


class _Chain(NetworkClassifier):
    """A model of P(labels | x) with one classifier a label."""

    estimator: Any
    C: float | str
    max_landmarks: int
    calibration: str | None
    categorical: Any

    def _learn(self, training: TrainingSet) -> dict[str, Any]:
        with one_blas_thread():
            fit = ChainFit(
                training,
                estimator=self.estimator,
                C=self.C,
                max_landmarks=self.max_landmarks,
                calibration=self.calibration,
                categorical=self.categorical,
                random_state=self.random_state,
                n_jobs=self.n_jobs,
            )
            return self._learn_graphs(fit)

    def _learn_graphs(self, fit: ChainFit) -> dict[str, Any]:
        raise NotImplementedError


class BinaryRelevance(_Chain):
    """Binary relevance (BR): the label network with no arcs between labels."""

    def __init__(
        self,
        estimator: Any = "logistic",
        C: float | str = "auto",
        *,
        max_landmarks: int = 2000,
        calibration: str | None = None,
        categorical: Any = "auto",
        loss: LossLike = "subset",
        method: str = "auto",
        budget: Budget | None = None,
        memory_limit: int = MEMORY_LIMIT,
        on_unknown: str = "warn",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.max_landmarks = max_landmarks
        self.calibration = calibration
        self.categorical = categorical
        self.loss = loss
        self.method = method
        self.budget = budget
        self.memory_limit = memory_limit
        self.on_unknown = on_unknown
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn_graphs(self, fit: ChainFit) -> dict[str, Any]:
        return fit.attributes([LabelGraph.empty(len(fit.names))]) | {"order_": list(fit.names)}


class ProbabilisticClassifierChain(_Chain):
    """A probabilistic classifier chain (PCC)."""

    def __init__(
        self,
        estimator: Any = "logistic",
        C: float | str = "auto",
        order: Any = None,
        structure: Any = "full",
        loss: LossLike = "subset",
        method: str = "auto",
        *,
        max_parents: int = 3,
        max_width: int = 8,
        max_landmarks: int = 2000,
        calibration: str | None = None,
        categorical: Any = "auto",
        budget: Budget | None = None,
        memory_limit: int = MEMORY_LIMIT,
        on_unknown: str = "warn",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.C = C
        self.order = order
        self.structure = structure
        self.max_parents = max_parents
        self.max_width = max_width
        self.max_landmarks = max_landmarks
        self.calibration = calibration
        self.categorical = categorical
        self.loss = loss
        self.method = method
        self.budget = budget
        self.memory_limit = memory_limit
        self.on_unknown = on_unknown
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn_graphs(self, fit: ChainFit) -> dict[str, Any]:
        graph = fit.graph(self.structure, self.order, self.max_parents, self.max_width)
        return fit.attributes([graph]) | {"order_": [fit.names[label] for label in graph.order]}


class ChainEnsemble(_Chain):
    """An ensemble of chains in random orders (EPCC): the average of their joints."""

    def __init__(
        self,
        n_chains: int = 10,
        *,
        estimator: Any = "logistic",
        C: float | str = "auto",
        structure: Any = "full",
        max_parents: int = 3,
        max_width: int = 8,
        max_landmarks: int = 2000,
        calibration: str | None = None,
        categorical: Any = "auto",
        loss: LossLike = "subset",
        method: str = "auto",
        budget: Budget | None = None,
        memory_limit: int = MEMORY_LIMIT,
        on_unknown: str = "warn",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_chains = n_chains
        self.estimator = estimator
        self.C = C
        self.structure = structure
        self.max_parents = max_parents
        self.max_width = max_width
        self.max_landmarks = max_landmarks
        self.calibration = calibration
        self.categorical = categorical
        self.loss = loss
        self.method = method
        self.budget = budget
        self.memory_limit = memory_limit
        self.on_unknown = on_unknown
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _learn_graphs(self, fit: ChainFit) -> dict[str, Any]:
        check_count("n_chains", self.n_chains)
        graphs = [
            fit.graph(self.structure, "random", self.max_parents, self.max_width)
            for _ in range(self.n_chains)
        ]
        orders = [[fit.names[label] for label in graph.order] for graph in graphs]
        return fit.attributes(graphs, as_mixture=True) | {"orders_": orders}

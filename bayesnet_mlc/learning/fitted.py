"""What a learner is told, and what it gives for an estimator to keep."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import pandas as pd

from bayesnet_mlc.inference.engine import Budget
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network


@dataclass(eq=False, repr=False, kw_only=True)
class ModelOptions:
    """The options of every estimator. Each adds ``loss`` and ``method``, whose places differ."""

    positive: Any = None
    budget: Budget | None = None
    memory_limit: int = MEMORY_LIMIT
    on_unknown: str = "warn"
    random_state: Any = 0
    n_jobs: int | None = None


@dataclass(frozen=True, eq=False)
class Fitted:
    """A learned network, and the record of how it was chosen.

    Each field that is not None becomes the estimator's attribute of that name with an underscore
    after it. A learner with more to report gives a subclass with more fields.
    """

    network: Network | Mixture
    _: KW_ONLY
    selection: pd.DataFrame | None = None
    """What was tried on held-out rows, from `selection_table`."""
    thresholds: pd.DataFrame | None = None
    """From `fit_thresholds`. If a learner gives none, the estimator finds them."""

    def attributes(self) -> dict[str, Any]:
        """Give the estimator's fitted attributes, by name."""
        values = {f"{field.name}_": getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

"""What a learner gives, and an estimator keeps."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import pandas as pd

from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network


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

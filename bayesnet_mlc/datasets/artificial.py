"""The two artificial problems of Dembczyński, Cheng and Hüllermeier (2010)."""

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesnet_mlc.errors import check_choice, check_count
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.logistic import LogisticCPD
from bayesnet_mlc.network.network import Network

# Each label's log odds: its weights on the features, its weights on earlier labels, its intercept.
_LOG_ODDS: dict[str, dict[str, tuple[list[float], dict[str, float], float]]] = {
    "independent": {
        "y1": ([1, 1], {}, 0),
        "y2": ([-1, 1], {}, 0),
        "y3": ([1, -1], {}, 0),
    },
    "dependent": {
        "y1": ([1], {}, 0),
        "y2": ([-1], {"y1": -2}, 1),
        "y3": ([1], {"y1": 12, "y2": -2}, -11),
    },
}
KINDS = tuple(_LOG_ODDS)


def artificial_network(kind: str) -> Network:
    """Give the true P(y1, y2, y3 | x) behind `make_artificial`. Its decisions are Bayes-optimal.

    Examples
    --------
    >>> artificial_network("dependent").cpd("y3").parents
    ('y1', 'y2')
    """
    x = Input(_features(kind))
    return Network(
        [
            LogisticCPD(name, (0, 1), [*arcs], [*arcs.values()], bias, input=x, weights=weights)
            for name, (weights, arcs, bias) in _LOG_ODDS[kind].items()
        ]
    )


def make_artificial(
    kind: str, n_samples: int = 10_000, *, random_state: int | None = 0
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Draw features, uniform on [−½, ½], and three 0/1 labels that are logistic in them.

    Parameters
    ----------
    kind : {"independent", "dependent"}
        Whether the labels are independent given the features. The first kind has the features
        ``x1`` and ``x2``, and the second ``x1`` alone.

    Examples
    --------
    >>> X, Y = make_artificial("dependent", 100)
    >>> X.shape, list(Y.columns)
    ((100, 1), ['y1', 'y2', 'y3'])
    """
    features = _features(kind)
    check_count("n_samples", n_samples)
    rng = np.random.default_rng(random_state)
    X = pd.DataFrame(rng.uniform(-0.5, 0.5, (n_samples, len(features))), columns=features)
    Y = pd.DataFrame(index=X.index)
    for name, (weights, arcs, intercept) in _LOG_ODDS[kind].items():
        log_odds = intercept + X.to_numpy() @ weights + Y[[*arcs]].to_numpy() @ [*arcs.values()]
        Y[name] = (rng.random(n_samples) < expit(log_odds)).astype(np.int64)
    return X, Y


def _features(kind: str) -> list[str]:
    check_choice("kind", kind, KINDS)
    return [f"x{at + 1}" for at in range(len(_LOG_ODDS[kind]["y1"][0]))]

"""What the engines hand back. Every array has a leading axis of rows."""

from typing import NamedTuple

import numpy as np

from bayesnet_mlc._typing import Codes, Flags, Floats


class Estimate(NamedTuple):
    """Posterior probabilities: the marginals side by side, or the joint, or none at all."""

    log_evidence: Floats
    values: Floats
    exact: Flags
    errors: Floats | None = None
    sample_size: Floats | None = None

    @classmethod
    def certain(cls, log_evidence: Floats, values: Floats) -> "Estimate":
        """Wrap an exact answer."""
        return cls(log_evidence, values, np.ones(len(values), dtype=bool))


class Ranking(NamedTuple):
    """The most probable vectors, best first."""

    codes: Codes
    """Rows × ranks × targets."""
    log_joint: Floats
    """log P(vector, evidence), and -inf where there is no further vector."""
    log_ceiling: Floats
    """No vector that is left out has a larger ``log_joint`` than this."""

    @property
    def proved(self) -> Flags:
        """Whether no vector left out can beat the last one listed."""
        return self.log_joint[:, -1] >= self.log_ceiling


class Draws(NamedTuple):
    """Independent draws from the posterior."""

    log_evidence: Floats
    codes: Codes
    """Rows × draws × targets."""
    exact: Flags


def best_distinct(codes: Codes, scores: Floats, k: int) -> tuple[Codes, Floats]:
    """Keep each row's ``k`` best distinct candidates. Of equals, the earlier one wins."""
    rows = np.arange(len(codes))[:, None]
    by_vector = np.lexsort((-scores, vector_hashes(codes)))
    neighbours = codes[rows, by_vector]
    repeated = (neighbours[:, 1:] == neighbours[:, :-1]).all(axis=-1)
    scores = scores.copy()
    scores[rows, by_vector[:, 1:]] = np.where(repeated, -np.inf, scores[rows, by_vector[:, 1:]])
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return pad_ranks(codes[rows, best], scores[rows, best], k)


def pad_ranks(codes: Codes, scores: Floats, k: int) -> tuple[Codes, Floats]:
    """Fill a ranking up to ``k`` places with vectors of probability zero."""
    if not (lacking := k - scores.shape[1]):
        return codes, scores
    return (
        np.pad(codes, ((0, 0), (0, lacking), (0, 0))),
        np.pad(scores, ((0, 0), (0, lacking)), constant_values=-np.inf),
    )


def vector_hashes(codes: Codes) -> np.ndarray:
    """Give 64 bits for each vector on the last axis, by which equal vectors sort together."""
    multipliers = np.random.default_rng(0).integers(2**62, size=codes.shape[-1])
    return np.einsum("...m,m->...", codes, multipliers, dtype=np.int64)

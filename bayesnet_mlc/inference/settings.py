"""The options of a query: its method, and what it may spend."""

import math
from dataclasses import dataclass, field
from numbers import Integral, Real

from bayesnet_mlc.errors import BayesNetError, TooLargeError, check_choice, check_count, check_share
from bayesnet_mlc.limits import MEMORY_LIMIT

METHODS = ("auto", "exact", "beam", "sample", "greedy")

_MOST_PATHS = 2**26  # One row would take gigabytes for more samples, or for a wider beam.
_ENDLESS_SEARCH = 2**60  # A larger number of nodes means the same, and would overflow.


@dataclass(frozen=True, kw_only=True)
class Budget:
    """What an answer may cost, for each row, where it cannot be had by elimination.

    Parameters
    ----------
    n_samples : int
        Samples behind marginals and other expectations.
    tolerance : float, optional
        The largest standard error to accept in a marginal. It raises ``n_samples`` as needed,
        and lets ``method="auto"`` sample wherever that is cheaper than the exact answer.
    max_nodes : int
        Prefixes that the search for a mode may visit before it gives up on a proof.
    beam_width : int
        Prefixes that a beam keeps.

    Examples
    --------
    >>> Budget(tolerance=0.01).samples_per_row
    2504
    """

    n_samples: int = 1024
    tolerance: float | None = None
    max_nodes: int = 200_000
    beam_width: int = 16

    def __post_init__(self) -> None:
        for name in ("n_samples", "max_nodes", "beam_width"):
            check_count(name, value := getattr(self, name))
            if value > _MOST_PATHS and name != "max_nodes":
                raise TooLargeError(f"{name} may be at most {_MOST_PATHS:,}, not {value:,}.")
        object.__setattr__(self, "max_nodes", min(self.max_nodes, _ENDLESS_SEARCH))
        if self.tolerance is not None:
            check_share("tolerance", self.tolerance)

    @property
    def samples_per_row(self) -> int:
        """Enough samples for ``tolerance`` if they weigh the same, and at least ``n_samples``."""
        if self.tolerance is None:
            return self.n_samples
        return max(self.n_samples, math.ceil(0.25 / max(self.tolerance, 1e-9) ** 2) + 4)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked options of one query."""

    method: str = "auto"
    budget: Budget = field(default_factory=Budget)
    memory_limit: float = MEMORY_LIMIT
    on_impossible: str = "raise"
    seed: int = 0
    n_jobs: int | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("on_impossible", self.on_impossible, ("raise", "mark"))
        check_count("random_state", self.seed, least=0)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise BayesNetError(
                f"n_jobs must be a number of workers, or -1 for all cores, not {self.n_jobs!r}."
            )
        if not isinstance(self.budget, Budget):
            raise BayesNetError(f"budget must be like Budget(n_samples=4096), not {self.budget!r}.")
        if not (isinstance(self.memory_limit, Real) and 0 < self.memory_limit < math.inf):
            raise BayesNetError(
                f"memory_limit must be a positive number of bytes, not {self.memory_limit!r}."
            )

    @property
    def tries_exact(self) -> bool:
        """Whether the method takes an exact answer where one is affordable."""
        return self.method in ("auto", "exact")

    @property
    def beam_width(self) -> int | None:
        """The paths that "greedy" or "beam" keeps for a row, and None under any other method."""
        return {"greedy": 1, "beam": self.budget.beam_width}.get(self.method)

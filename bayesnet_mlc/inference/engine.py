"""What all engines have in common.

An `Engine` has a `Plan`, takes `Cases` and `Settings`, and gives an `Estimate`, a `Ranking` or
`Draws`. Every array of a result has a leading axis of rows, so that rows can be run in chunks.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from numbers import Integral, Real
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import Array, Codes, Flags, Floats, Indices, Matrix
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import (
    BayesNetError,
    TooLargeError,
    amount,
    byte_size,
    check_choice,
    check_count,
    check_share,
)
from bayesnet_mlc.limits import MEMORY_LIMIT
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.network import Network

Scope = tuple[int, ...]
"""Variables, by their positions in the network."""
Methods = Any
"""The bits of the methods that answered, as one number or as an array with one for each row."""

METHODS = ("auto", "exact", "beam", "sample", "greedy")
_RUN_METHODS = "search", "elimination", "enumeration", "pruning", "beam", "greedy", "sampling"
METHOD_BITS = {name: 1 << at for at, name in enumerate(_RUN_METHODS)}
DISTRUSTED = 1 << len(METHOD_BITS)
"""The further bit of a row whose samples cannot be trusted."""

_MOST_PATHS = 2**26  # One row would take gigabytes for more samples, or for a wider beam.
_ENDLESS_SEARCH = 2**60  # A larger number of nodes means the same, and would overflow.
# Chunks of this size stay near the processor's cache, yet are long enough to hide Python's cost.
_CHUNK_BYTES = 2**24
# Once there are enough rows to hide that cost, a factor is best kept within the cache itself.
_LONG_ROWS, _CACHED_CELLS = 1024, 2**15
# A chunk of this many steps takes under a second, so Ctrl-C is prompt and workers finish together.
_CHUNK_STEPS = 2**26
# Pruning returns to Python by itself, so a chunk only has to repay setting its memory aside.
_PRUNED_ROWS = 256
# Finding equal rows costs about this many steps for each observed variable, and in a small batch
# it costs more than it can save.
_STEPS_TO_COMPARE, _LEAST_ROWS_TO_COMPARE = 8, 64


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


@dataclass(frozen=True)
class Plan:
    """The method chosen for a query, read off shapes before anything is allocated.

    Attributes
    ----------
    method : str
        "elimination", "enumeration", "pruning", "sampling", "beam" or "greedy".
    exact : bool
    cost : int
        Table cells, or prefixes, visited for each row.
    largest_factor : int
        Cells of the largest table that one row needs.
    memory : int
        Working bytes for one row. Rows are run in chunks that fit ``memory_limit``.
    order : tuple of str
        The variables as they are eliminated, or visited.
    shared_cells : int
        Cells of the large tables that rows use together, which ``memory`` leaves out.
    """

    method: str
    exact: bool
    cost: int
    largest_factor: int
    memory: int
    order: tuple[str, ...] = field(default=(), repr=False)
    shared_cells: int = field(default=0, repr=False)

    @property
    def exact_fits(self) -> bool:
        """Whether the exact answer is affordable, even if pruning is there to shorten it."""
        return self.exact or self.method == "pruning"

    def rows_per_chunk(self, memory_limit: float) -> int:
        """Give the number of rows that run together."""
        if self.method == "pruning":  # Its rows take turns in the same memory.
            return _PRUNED_ROWS
        if self.method == "enumeration":
            # Its rows take turns in the same memory and add about 4 KiB each. A step in logarithms
            # is slow, so it gets fewer of them.
            n_bytes = min(memory_limit, 2 * _CHUNK_BYTES)
            return max(1, min(_CHUNK_STEPS // 4 // self.cost, int(n_bytes // 2**12)))
        memory = max(self.memory, 1)
        # Rows are the inner loop of elimination, which is slow on small factors unless it is long.
        least = 32 if self.method == "elimination" and self.largest_factor < 2**14 else 1
        least = 128 if self.shared_cells else least  # Each chunk has to read all of those.
        wanted = max(least, min(_CHUNK_BYTES // memory, _CHUNK_STEPS // max(self.cost, 1)))
        if self.method == "elimination":
            wanted = min(wanted, max(_LONG_ROWS, _CACHED_CELLS // max(self.largest_factor, 1)))
        return max(1, min(wanted, int(memory_limit / 2 // memory)))

    def chunk_memory(self, n_rows: int) -> int:
        """Give the working bytes for rows that run together."""
        return max(self.memory, 1) * (1 if self.method in ("enumeration", "pruning") else n_rows)

    def __str__(self) -> str:
        return (
            f"{self.method} ({'exact' if self.exact else 'approximate'}): {amount(self.cost)} "
            f"steps a row, largest factor {amount(self.largest_factor)} cells, "
            f"{byte_size(self.memory)} a row"
        )


class Pattern(NamedTuple):
    """Which variables have evidence. It is all that a plan needs to know of the rows."""

    fixed: frozenset[int]
    """Observed in every row, so that they are look-ups rather than axes."""
    soft: frozenset[int]
    """Observed in some rows only, or given a likelihood."""


@dataclass(frozen=True)
class Cases:
    """Evidence by the network's own positions, with its inputs already applied."""

    network: Network
    codes: Codes
    """Variables × rows."""
    likelihoods: dict[int, Floats]
    """Rows × states, scaled so that none exceeds 1."""
    logits: Floats
    """a(x) of the additive nodes, as rows × `Network.logit_starts`."""
    design: Matrix | None
    """Kept only for nodes of the general form."""
    log_densities: dict[int, Floats] = field(default_factory=dict)
    """Rows × settings of the parents, for each node of the likelihood form."""

    @classmethod
    def bind(
        cls,
        network: Network,
        evidence: Evidence,
        positions: Mapping[str, int],
        shared: Mapping[str, Floats],
        log_densities: Mapping[str, Floats],
    ) -> "Cases":
        """Bind evidence whose variables stand at ``positions``, and likelihoods for all rows."""
        codes, n_rows = evidence.codes, len(evidence.index)
        if network.positions is not positions:
            unobserved = np.full((1, n_rows), -1, dtype=np.int16)
            places = [positions.get(name, -1) for name in network.positions]
            codes = np.vstack([codes, unobserved])[places]
            codes[[network.positions[name] for name in log_densities]] = 0
        likelihoods = {
            network.positions[name]: rows / likelihood_scale(rows)[:, None]
            for name, rows in evidence.likelihoods.items()
        }
        likelihoods |= {network.positions[name]: shared[name].repeat(n_rows, 0) for name in shared}
        design = evidence.designs[network.input] if network.input else np.empty((n_rows, 0))
        logits = network.bind(design) if network.logit_starts[-1] else np.empty((n_rows, 0))
        kept = design.copy() if network.has_general_nodes else None
        densities = {network.positions[name]: logs for name, logs in log_densities.items()}
        return cls(network, codes, likelihoods, logits, kept, densities)

    def __len__(self) -> int:
        return self.codes.shape[1]

    def take(self, rows: slice | Indices) -> "Cases":
        """Select rows by position."""
        likelihoods, densities = (
            {node: values[rows] for node, values in by_node.items()}
            for by_node in (self.likelihoods, self.log_densities)
        )
        codes = np.ascontiguousarray(self.codes[:, rows])
        design = None if self.design is None else self.design[rows]
        return Cases(self.network, codes, likelihoods, self.logits[rows], design, densities)

    def grouped(self) -> "Cases":
        """Take the hidden variables that follow from observed features as observed too."""
        groupings = self.network.groupings if self.network.hidden else None
        return replace(self, codes=groupings.filled(self.codes)) if groupings else self

    def bound(self, node: int) -> Matrix:
        """Give what the node's `log_proba` needs of the inputs."""
        form = self.network.forms[node]
        if isinstance(form, AdditiveForm):
            return self.logits[:, slice(*self.network.logit_starts[node : node + 2])]
        return self.log_densities[node] if node in self.log_densities else form.bind(self.design)

    def likelihood(self, node: int) -> Floats:
        """Give P(evidence | state) as states × rows, whether it is hard, missing or soft."""
        codes = self.codes[node]
        allowed = (codes == np.arange(self.network.sizes[node])[:, None]) | (codes < 0)
        return allowed * (self.likelihoods[node].T if node in self.likelihoods else 1.0)

    @cached_property
    def pattern(self) -> Pattern:
        """The pattern that covers all the rows."""
        always = self.codes.min(axis=1, initial=0) >= 0
        sometimes = (self.codes.max(axis=1, initial=-1) >= 0) & ~always
        soft = frozenset(sometimes.nonzero()[0].tolist()).union(self.likelihoods)
        return Pattern(frozenset(always.nonzero()[0].tolist()), soft)

    @property
    def has_evidence(self) -> Flags:
        """For each row, whether anything is known of any variable."""
        return np.logical_or((self.codes >= 0).any(axis=0), bool(self.likelihoods))

    def by_pattern(self) -> list[Indices]:
        """Group the rows that observe the same variables."""
        if not self.pattern.soft:
            return [np.arange(len(self))]
        groups = _row_groups(np.packbits(self.codes >= 0, axis=0), 256)
        order = np.argsort(groups, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)


class Estimate(NamedTuple):
    """Posterior probabilities: the marginals side by side, or the joint, or none at all."""

    log_evidence: Floats
    values: Floats
    exact: Flags
    methods: Methods = 0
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
    methods: Methods = 0

    @classmethod
    def of(
        cls, codes: Codes, logs: Floats, k: int, ceiling: Any, methods: Methods = 0
    ) -> "Ranking":
        """Cut sorted lists to ``k`` places, or fill them up. ``ceiling`` bounds what they lack."""
        if (lacking := k - logs.shape[1]) > 0:
            codes = np.pad(codes, ((0, 0), (0, lacking), (0, 0)))
            logs = np.pad(logs, ((0, 0), (0, lacking)), constant_values=-np.inf)
        return cls(codes[:, :k], logs[:, :k], np.maximum(ceiling, logs[:, k - 1]), methods)

    @property
    def proved(self) -> Flags:
        """Whether no vector left out can beat the last one listed."""
        return self.log_joint[:, -1] >= self.log_ceiling


class Draws(NamedTuple):
    """Independent draws from the posterior, with codes as rows × draws × targets."""

    log_evidence: Floats
    codes: Codes
    exact: Flags
    methods: Methods = 0


class Engine(NamedTuple):
    """One way to answer a task: its plan, and the function that takes a chunk of cases."""

    plan: Plan
    run: Any
    """None if the plan was given up as hopeless."""
    general_calls: int = 0
    """The predictions that nodes of the general form make for each row."""

    def answer(self, cases: Cases, settings: Settings) -> Any:
        """Run equal rows once, in chunks whose size does not depend on ``n_jobs``."""
        if (copies := self._copies(cases)) is not None:
            examples = np.empty(copies.max() + 1, dtype=np.intp)
            examples[copies] = np.arange(len(copies))
            cases = cases.take(examples)
        result = self._in_chunks(cases, settings.memory_limit, settings.n_jobs)
        bits = np.full(len(cases), METHOD_BITS[self.plan.method], dtype=np.uint8)
        result = result._replace(methods=bits | result.methods)
        if copies is None:
            return result
        return result._make(None if field is None else field[copies] for field in result)

    def _copies(self, cases: Cases) -> Indices | None:
        """Give each row's place among the distinct ones, if that saves a tenth or more."""
        has_numbers = cases.network.input or cases.likelihoods or cases.log_densities
        if len(cases) < _LEAST_ROWS_TO_COMPARE or has_numbers:
            return None
        observed = np.flatnonzero(cases.codes.max(axis=1) >= 0)
        # The power is above 1 because wide rows are also less likely to be equal.
        if self.plan.cost < _STEPS_TO_COMPARE * max(len(observed), 1) ** 1.5:
            return None
        copies = _row_groups(cases.codes[observed] + 1, max(cases.network.sizes) + 1)
        return copies if copies.max() + 1 < 0.9 * len(cases) else None

    def _in_chunks(self, cases: Cases, memory_limit: float, n_jobs: int | None) -> Any:
        step = self.plan.rows_per_chunk(memory_limit)
        if len(cases) <= step:
            return self.run(cases)
        chunks = [slice(start, start + step) for start in range(0, len(cases), step)]
        most_jobs = int(memory_limit / 2 // self.plan.chunk_memory(step))
        if (n_jobs := min(effective_n_jobs(n_jobs), most_jobs)) <= 1:
            return gathered(((rows, self.run(cases.take(rows))) for rows in chunks), len(cases))
        results = as_finished(self.run, map(cases.take, chunks), n_jobs=n_jobs)
        return gathered(((chunks[at], result) for at, result in results), len(cases))


def gathered(parts: Iterable[tuple[slice | Indices, Any]], n_rows: int) -> Any:
    """Assemble the results for sets of rows. A field that some part lacks is zero there."""
    fields: dict[str, Array] = {}
    for rows, part in parts:
        for name, values in part._asdict().items():
            if values is not None:
                values = np.asarray(values, np.uint8 if name == "methods" else None)
                if name not in fields:
                    fields[name] = np.zeros((n_rows, *values.shape[1:]), dtype=values.dtype)
                fields[name][rows] = values
    return type(part)(**fields)


def overwrite(whole: Any, rows: Indices, part: Any, kept: Flags | None = None) -> None:
    """Put a better result, or the ``kept`` rows of it, in the place of some rows."""
    for old, new in zip(whole, part, strict=True):
        if old is not None and new is not None:
            old[rows] = new if kept is None else new[kept]


def merged_methods(results: Iterable[Any]) -> Methods:
    """Give the ``methods`` of an answer that is made from several results for the same rows."""
    return reduce(or_, (result.methods for result in results))


def method_names(methods: Methods) -> str:
    """Name the methods that answered any of the rows, such as "elimination and sampling"."""
    bits = int(np.bitwise_or.reduce(methods, axis=None))
    return " and ".join(name for name, bit in METHOD_BITS.items() if bits & bit) or "none"


def likelihood_scale(rows: Floats) -> Floats:
    """Give the number that each row of likelihoods is divided by."""
    largest = rows.max(axis=1)
    return np.where(largest > 0, largest, 1.0)


def _row_groups(columns: Array, radix: int) -> Indices:
    """Number the distinct rows, given as columns × rows of values below ``radix``."""
    keys, room = np.zeros(columns.shape[1], dtype=np.int64), 2**62
    for column in columns:
        if room < radix:
            keys, room = pd.factorize(keys)[0], 2**62 // (len(keys) + 1)
        keys = keys * radix + column
        room //= radix
    return pd.factorize(keys)[0]

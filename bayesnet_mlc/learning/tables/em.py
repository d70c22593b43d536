"""Tables from rows with missing cells and hidden variables, by expectation maximisation (EM).

Each step counts the rows in expectation under the present tables, and estimates new tables from
those counts (Lauritzen, 1995). It is sound where a cell's being missing depends only on the cells
that are observed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import Flags, Floats, Indices
from bayesnet_mlc.errors import TooLargeError, amount, option
from bayesnet_mlc.inference.engine import Cases
from bayesnet_mlc.inference.exact.elimination import Elimination
from bayesnet_mlc.inference.exact.schedule import Schedule, TooWide
from bayesnet_mlc.learning.em import EM, Ascent
from bayesnet_mlc.learning.tables.options import TableFit, TableOptions, seed_of
from bayesnet_mlc.learning.tables.sample import Counts, Sample, Scope
from bayesnet_mlc.learning.tables.tally import Blueprint, Family, Smoothing, Tally, mixture_of
from bayesnet_mlc.network.cpd import TableCPD
from bayesnet_mlc.network.network import Network

# The calls that a factor needs, forwards and back, take as long as this many cells of arithmetic.
_CELLS_PER_FACTOR = 15_000
# A batch is split only if that saves a tenth of its work, as planning is not free.
_WORTH_A_SPLIT = 0.9
# Hidden variables bring local maxima, so several random starts race.
_N_STARTS = 5
# Enough to make every row possible, and too little to move a start.
_UNIFORM_SHARE = 1e-6

Tables = list[Floats]
"""An array for each variable, with an axis for each parent and then its own."""


class _Batch(NamedTuple):
    """Rows that share a schedule. It is None if planning gave up."""

    rows: Indices
    schedule: Schedule | None
    work: float
    """In table cells, and infinite if a row does not fit in memory."""
    largest_factor: int


class Expectation:
    """The E step for one graph and one sample, whose variables are in the same order.

    An unobserved variable without an observed descendant says nothing about any table, so it is
    left out of its row. That makes EM converge sooner, and many rows need no inference at all.
    """

    def __init__(self, network: Network, sample: Sample) -> None:
        self.sample = sample
        codes = np.where(sample.sizes[:, None] == 1, np.int16(0), sample.codes)
        has_gaps = (_informative(network, codes >= 0) & (codes < 0)).any(axis=0)
        plain = replace(sample, codes=codes, weights=sample.weights * ~has_gaps)
        self._plain_counts = np.concatenate(family_counts(network, plain), axis=None)

        gapped = np.ascontiguousarray(codes[:, has_gaps].T)
        keys = gapped.view(f"V{gapped.itemsize * len(codes)}").ravel()
        _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
        weights = np.bincount(copies, sample.weights[has_gaps])
        cases = Cases(network, gapped[first].T.copy(), {}, np.empty((len(first), 0)), None)
        self._chunks = []
        for batch, schedule in self._batches(cases):
            elimination = Elimination(schedule)
            step = schedule.plan.rows_per_chunk(sample.memory_limit)
            for rows in np.split(batch, range(step, len(batch), step)):
                chunk = cases.take(rows)
                flags = _informative(network, chunk.codes >= 0)
                self._chunks.append((elimination, chunk, weights[rows], flags))

    def __call__(self, network: Network) -> tuple[float, Tables]:
        """Give the log likelihood of the observed cells, and each table's expected counts."""

        def count(chunk: tuple[Elimination, Cases, Floats, Flags]) -> tuple[float, Floats]:
            elimination, cases, weights, flags = chunk
            cases = replace(cases, network=network)
            log_evidence, found = elimination.expected_counts(cases, weights, flags)
            return float((log_evidence * weights).sum()), found

        flat, counts = network.flat_tables, self._plain_counts.copy()
        log_likelihood = float(xlogy(counts, flat.values).sum())
        parts = as_finished(count, self._chunks, n_jobs=self.sample.n_jobs, workers="shared memory")
        for _, (log_part, found) in parts:
            log_likelihood += log_part
            counts += found
        return log_likelihood, as_tables(network, counts)

    def _batches(self, cases: Cases) -> Iterator[tuple[Indices, Schedule]]:
        """Split the rows, by whether they observe a variable, for as long as that saves work."""
        pending = [self._planned(cases, np.arange(len(cases)))] if len(cases) else []
        while pending:
            batch = pending.pop()
            halves = [self._planned(cases, rows) for rows in _halves(cases, batch)]
            if halves and sum(half.work for half in halves) <= _WORTH_A_SPLIT * batch.work:
                pending += halves
            elif batch.schedule and batch.work < np.inf:
                yield batch.rows, batch.schedule
            else:
                raise TooLargeError(
                    f"EM needs a table of {amount(batch.largest_factor)} cells to sum out the "
                    "missing cells of one row, which is more than memory_limit allows. Use a "
                    f"sparser graph or a larger {option('memory_limit')}, or count without EM."
                )

    def _planned(self, cases: Cases, rows: Indices) -> _Batch:
        try:
            schedule = Schedule(cases.network, "marginals", (), (), cases.take(rows).pattern)
        except TooWide as error:
            return _Batch(rows, None, np.inf, error.cells)
        plan = schedule.plan
        work = len(rows) * plan.cost + _CELLS_PER_FACTOR * len(schedule.scopes)
        fits = 2 * plan.memory <= self.sample.memory_limit
        return _Batch(rows, schedule, work if fits else np.inf, plan.largest_factor)


def _halves(cases: Cases, batch: _Batch) -> list[Indices]:
    """Part the rows by the variable whose observed cells would shrink the factors most."""
    observed, schedule = cases.codes[:, batch.rows] >= 0, batch.schedule
    burdens = np.zeros(len(observed))
    if schedule is None:
        for child, parents in enumerate(cases.network.parent_positions):
            burdens[[*parents, child]] += len(parents)
    elif batch.work < 4 * _CELLS_PER_FACTOR * len(schedule.scopes):  # Mostly calls, not cells.
        return []
    else:
        for scope in schedule.scopes:
            burdens[list(scope)] += schedule.cells(scope)
    savings = burdens * observed.sum(axis=1) * ~observed.all(axis=1)
    side = observed[savings.argmax()]
    return [batch.rows[side], batch.rows[~side]] if savings.any() else []


def _informative(network: Network, observed: Flags) -> Flags:
    """Flag, as variables × rows, what is observed or has an observed descendant."""
    flags = observed.copy()
    for node in reversed(network.topological_order):
        for parent in network.parent_positions[node]:
            flags[parent] |= flags[node]
    return flags


def family_scopes(network: Network) -> list[Scope]:
    """Give the variables of each table, in the order of its axes."""
    return [(*parents, child) for child, parents in enumerate(network.parent_positions)]


def family_counts(network: Network, sample: Sample) -> Tables:
    """Count each family over the rows in which it is complete."""
    return list(sample.count(family_scopes(network)).values())


def shares(counts: Floats, fallback: Any) -> Floats:
    """Divide counts by their sum over the last axis, or give the ``fallback`` where that is 0."""
    totals = counts.sum(axis=-1, keepdims=True)
    return np.divide(counts, totals, out=np.full(counts.shape, fallback), where=totals > 0)


def tables_of(network: Network) -> Tables:
    """Give the tables of a network that has no other kind of node."""
    return as_tables(network, network.flat_tables.values)


def as_tables(network: Network, flat: Floats) -> Tables:
    """Split an array laid out like the network's flat tables into one for each family."""
    parts = np.split(flat, network.flat_tables.starts[1:-1])
    shapes = ([network.sizes[at] for at in scope] for scope in family_scopes(network))
    return list(map(np.reshape, parts, shapes))


def with_tables(network: Network, tables: Sequence[Floats]) -> Network:
    """Give a network with the same graph and these tables."""
    pairs = zip(network.cpds, tables, strict=True)
    cpds = [TableCPD(cpd.name, cpd.variable, cpd.parents, table) for cpd, table in pairs]
    return Network(cpds, network.targets, hidden=network.hidden, layout=network.layout)


def fit_tables(
    blueprints: Sequence[Blueprint],
    sample: Sample,
    options: TableOptions,
    start: Network | None = None,
) -> TableFit:
    """Estimate the tables of given arcs: by EM under ``missing="em"``, and otherwise from counts.

    EM fits each member of a mixture by itself, and the record is their weighted mean.
    """
    if options.missing != "em":
        return TableFit(Tally.of(blueprints, sample).network())
    runs = [_fit_member(blueprint, sample, options, start) for blueprint in blueprints]
    weights, logs = [b.weight for b in blueprints], [run.log_likelihoods for run in runs]
    padded = [own + own[-1:] * (max(map(len, logs)) - len(own)) for own in logs]
    mean = Ascent(None, None, [*np.average(padded, 0, weights)], all(r.converged for r in runs))
    return TableFit(mixture_of([run.parameters for run in runs], weights), **mean.report())


def climb_tables(
    em: EM, start: Network, sample: Sample, estimate: Callable[[Tables], Tables], seed: int = 0
) -> Ascent:
    """Climb from the tables of ``start``. ``estimate`` turns counts into tables.

    Where the start cannot tell the states of a hidden variable apart, neither could any step. Its
    children then start at random, several times.
    """
    expectation, starts = Expectation(start, sample), [start]
    if alike := _children_of_alike_states(start, sample):
        generator = np.random.default_rng(seed)
        starts = [_shaken(start, alike, generator) for _ in range(_N_STARTS)]

    def expect(network: Network) -> tuple[float, Tables]:
        log_likelihood, counts = expectation(network)
        if log_likelihood == -np.inf:  # A row that the start rules out would never be counted.
            share = _UNIFORM_SHARE
            tables = [(1 - share) * table + share / table.shape[-1] for table in tables_of(network)]
            _, counts = expectation(with_tables(network, tables))
        return log_likelihood, counts

    return em.run(starts, expect, lambda n: with_tables(start, estimate(n)), sample.weights.sum())


def _fit_member(
    blueprint: Blueprint, sample: Sample, options: TableOptions, start: Network | None
) -> Ascent:
    families, smoothing, _ = blueprint

    def estimate(counts: Tables) -> Tables:
        return smoothing.tables(families, _margins(families, counts, smoothing.levels))

    def counted(smoothing: Smoothing) -> Any:
        return Tally.of([Blueprint(families, smoothing)], sample).network()

    if sample.codes.min() >= 0:  # The first step would change nothing.
        network = counted(smoothing)
        counts = np.concatenate(family_counts(network, sample), axis=None)
        return Ascent(network, None, [xlogy(counts, network.flat_tables.values).sum()] * 2, True)
    # The start is always smoothed, because EM would never move a zero.
    start = start or counted(Smoothing())
    run = climb_tables(EM.of(options), start, sample, estimate, seed_of(options))
    margins = _margins(families, run.statistics, lambda family: family.arcs)
    tally = Tally([blueprint], sample.variables, margins, sample.n_targets)
    return run._replace(parameters=tally.network_of(families, tables_of(run.parameters)))


def _margins(families: Sequence[Family], counts: Tables, scopes: Callable[..., Any]) -> Counts:
    """Sum each family's counts down to its ``scopes``, which keep the family's order."""
    return {
        scope: table.sum(tuple(at for at, own in enumerate(family.levels[-1]) if own not in scope))
        for family, table in zip(families, counts, strict=True)
        for scope in scopes(family)
    }


def _children_of_alike_states(network: Network, sample: Sample) -> set[int]:
    """Find the children of hidden variables that have two states with the same effect on all."""
    tables = tables_of(network)
    found: set[int] = set()
    for hidden in np.flatnonzero(sample.codes.max(axis=1, initial=-1) < 0).tolist():
        effects = {
            child: np.moveaxis(tables[child], parents.index(hidden), 0)
            for child, parents in enumerate(network.parent_positions)
            if hidden in parents
        }
        rows = [effect.reshape(len(effect), -1) for effect in effects.values()]
        if rows and len(np.unique(np.hstack(rows), axis=0)) < network.sizes[hidden]:
            found.update(effects)
    return found


def _shaken(network: Network, nodes: set[int], generator: np.random.Generator) -> Network:
    """Scale the cells of some tables at random. Zeros stay."""
    tables = tables_of(network)
    for node in sorted(nodes):
        tables[node] = shares(tables[node] * generator.exponential(size=tables[node].shape), 0.0)
    return with_tables(network, tables)

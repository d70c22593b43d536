"""Continuous variables in a query. The engines see only a network of discrete nodes.

Gaussian nodes that are linked form a block. In the engines' network, each block is one observed
node of the likelihood form, below the block's discrete parents.
"""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from scipy.special import log_ndtr

from bayesnet_mlc._typing import Codes, Flags, Floats, Indices
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing, warn
from bayesnet_mlc.inference.arithmetic import log_sum, normalise
from bayesnet_mlc.inference.engine import Draws
from bayesnet_mlc.inference.mixing import mixed_draws
from bayesnet_mlc.limits import MAX_TABLE_CELLS
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import GaussianForm, LikelihoodForm
from bayesnet_mlc.network.gaussian_block import GaussianBlock, Links
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import ContinuousVariable, Variable

if TYPE_CHECKING:
    from bayesnet_mlc.inference.answers import Answers

Numbers = Mapping[str, Floats]
"""Each continuous variable's values in the user's units, with NaN where they are unobserved."""

# The conditional moments of a chunk of rows take 16 MiB for each of a few arrays.
_CHUNK_CELLS = 2**21
# A correlation this small is rounding, between numbers that are independent.
_NO_CORRELATION = 1e-12
# A log density is known to 14 digits. Below the first number, that error would show in an answer.
_BLURRED_LOG, _LOG_ERROR = -1e7, 1e-14
# This many sd away, a value favours the same settings as any farther one, with an error of 1e-6.
_FARTHEST_SDS = 1e5


class LikelihoodNode(CPD):
    """Stands for evidence whose log likelihoods come with the rows, such as a block's numbers."""

    def form(self) -> LikelihoodForm:
        return LikelihoodForm([parent.size for parent in self.parent_variables])


class _Block(NamedTuple):
    """Gaussian nodes with the discrete parents of any of them."""

    variables: list[ContinuousVariable]
    node: LikelihoodNode
    gaussians: GaussianBlock

    def places(self, names: Container[str]) -> Indices:
        """Find those of some numbers that the block has."""
        return np.flatnonzero([variable.name in names for variable in self.variables])

    def values(self, numbers: Numbers) -> Floats:
        """Give the block's values on the scales on which they are Gaussian."""
        with np.errstate(over="ignore"):
            return np.array([v.transformed(numbers[v.name]) for v in self.variables])

    def log_likelihood(self, numbers: Numbers, ranges: Numbers, targets: Sequence[str]) -> Floats:
        """Give the log density of the values and log probability of the ranges: rows × settings."""
        logs = self.gaussians.log_density(values := self.values(numbers))
        if ranges and len(ranged := self.places(ranges)):
            self._check_independent(values, ranges, targets)
            means, sds, _ = self.gaussians.conditional(values, ranged)
            for slot, variable in enumerate(self.variables[at] for at in ranged):
                rows = np.flatnonzero(~np.isnan(ranges[variable.name][:, 0]))
                ends = variable.transformed(ranges[variable.name][rows].T[:, None])
                logs[:, rows] += _log_mass(*(ends - means[:, slot, rows]) / sds[:, slot, rows])
        return logs.T

    def _check_independent(self, values: Floats, ranges: Numbers, targets: Sequence[str]) -> None:
        """Refuse a range that, given the values, is correlated with another or with a target."""
        wanted, none = self.places({*ranges, *targets}), np.full((values.shape[1], 2), np.nan)
        names = [self.variables[at].name for at in wanted]
        is_ranged = ~np.isnan([ranges.get(name, none)[:, 0] for name in names])
        is_asked = np.isin(names, targets)
        for row in np.unique(np.vstack([np.isnan(values), is_ranged]), True, axis=1)[1]:
            linked = abs(self.gaussians.correlations(values[:, row], wanted)) > _NO_CORRELATION
            others = is_asked | (is_ranged[:, row] & ~np.eye(len(names), dtype=bool))
            for first, second in np.argwhere(linked.any(axis=0) & is_ranged[:, [row]] & others):
                raise _no_closed_form(names[first], names[second], is_asked[second])


class BoundNumbers(NamedTuple):
    """The members of a mixture without their continuous variables, and what those say."""

    members: list[tuple[Network, dict[str, Floats]]]
    """Each discrete network, with the log densities of its likelihood nodes. None is above 0."""
    log_scale: Floats
    """What was subtracted from each row's log density. It is the same for all members."""
    blurred: Flags
    """The rows with a number so far out that rounding hides which setting explains it best."""


def bind_numbers(
    network: Network | Mixture, evidence: Evidence, targets: Sequence[str]
) -> BoundNumbers:
    """Turn the observed numbers and ranges into likelihoods of discrete variables."""
    numbers, nearer = evidence.numbers, dict(evidence.numbers)
    if not (bound := _bound(network, numbers, evidence.ranges, targets)).blurred.any():
        return bound
    for variables, _, gaussians in split_numbers(network.weighted_members()[0][0])[1]:
        means, reach = gaussians.means, _FARTHEST_SDS * gaussians.sds
        for v, *ends in zip(variables, (means - reach).min(0), (means + reach).max(0), strict=True):
            is_far = bound.blurred & (not v.asinh)
            nearer[v.name] = np.where(is_far, numbers[v.name].clip(*ends), numbers[v.name])
    wild = [name for name in numbers if not np.array_equal(nearer[name], numbers[name], True)]
    warn(
        f"A value of {listing(wild or numbers)} is so far from all that the network expects that "
        "the answer is approximate. If it stands for a missing value, give NaN in its place."
    )
    return bound._replace(members=_bound(network, nearer, evidence.ranges, targets).members)


def _bound(
    network: Network | Mixture, numbers: Numbers, ranges: Numbers, targets: Sequence[str]
) -> BoundNumbers:
    blurred = np.zeros(len(numbers[network.continuous[0]]), dtype=bool)

    def lower(logs: Floats) -> Floats:
        """Take each row's peak off, and flag the row if that is blurred and has a rival."""
        logs -= (peak := logs.max(axis=1, keepdims=True))
        if peak.min(initial=0.0) < _BLURRED_LOG:
            n_near = (logs > _LOG_ERROR * peak + math.log(np.finfo(float).eps)).sum(axis=1)
            blurred[(peak[:, 0] < _BLURRED_LOG) & (n_near > 1)] = True
        return peak

    members = [
        (discrete, {b.node.name: b.log_likelihood(numbers, ranges, targets) for b in blocks})
        for discrete, blocks in (split_numbers(own) for own, _ in network.weighted_members())
    ]
    peaks = np.hstack([np.sum([*map(lower, logs.values())], axis=0) for _, logs in members])
    common = lower(peaks)[:, 0]
    for (_, logs), peak in zip(members, peaks.T, strict=True):
        logs[next(iter(logs))] += peak[:, None]
    slopes = (
        v.log_slope(numbers[v.name]) for v in _numbers(network, network.continuous) if v.asinh
    )
    return BoundNumbers(members, sum(slopes, start=common), blurred)


class RowNumbers:
    """Gives for one row what `bind_numbers` does, up to a constant and side by side."""

    def __init__(self, network: Network | Mixture) -> None:
        self._names, variables = network.continuous, _numbers(network, network.continuous)
        self._bent = np.flatnonzero([bool(variable.asinh) for variable in variables])
        self._asinh = np.reshape([v.asinh for v in variables if v.asinh], (-1, 2)).T
        self._blocks, self._width = [], 0
        places = {name: at for at, name in enumerate(self._names)}
        for member, _ in network.weighted_members():
            for variables, _, gaussians in split_numbers(member)[1]:
                own = np.array([[places[variable.name] for variable in variables]])
                start, self._width = self._width, self._width + len(gaussians.means)
                self._blocks.append((gaussians.row_density(), own, slice(start, self._width)))

    def __call__(self, numbers: Numbers) -> Floats | None:
        """Give the log likelihoods as one row, or None if some may be blurred."""
        row, logs = np.concatenate([numbers[name] for name in self._names]), np.empty(self._width)
        if len(self._bent):
            row[self._bent] = np.arcsinh((row[self._bent] - self._asinh[0]) / self._asinh[1])
        for density, places, settings in self._blocks:
            density(row[places], logs[None, settings])
        return logs[None] if logs.min() > _BLURRED_LOG else None


@dataclass(frozen=True)
class NumberAnswers:
    """Answers for continuous targets.

    Given the member and the discrete parents, a block is Gaussian. So a number's posterior is a
    mixture of Gaussians, whose weights come from an ordinary query.
    """

    sources: list[tuple[Network, Numbers]]
    """Each member of ``answers`` with its Gaussian nodes, and the numbers as it has read them."""
    answers: "Answers"

    def take(self, rows: slice | Indices) -> "NumberAnswers":
        """Select rows by position."""
        return NumberAnswers(rows_of(self.sources, rows), self.answers.take(rows))

    def moments(self, names: Sequence[str]) -> tuple[Floats, Flags]:
        """Give rows × variables × (mean, sd), and the rows in which that is exact."""
        n_rows, (network, numbers) = len(self.answers), self.sources[0]
        result, exact = np.empty((n_rows, len(names), 2)), np.empty(n_rows, dtype=bool)
        for rows in self._chunks(0):
            found, exact[rows] = self.take(rows).components(names)
            for at, variable in enumerate(_numbers(network, names)):
                result[rows, at] = _mixed_moments(variable, *found[variable.name])
        for at, name in enumerate(names):
            seen = ~np.isnan(numbers[name])
            result[seen, at, 0], result[seen, at, 1] = numbers[name][seen], 0.0
        return result, exact

    def components(self, names: Sequence[str]) -> tuple[dict[str, Floats], Flags]:
        """Give each number's posterior on its Gaussian scale, and the rows where all are exact.

        A posterior is the shares, means and sds of a mixture, each as components × rows.
        """
        exact = self.answers.evidence_estimate.exact.copy()  # It refuses impossible rows.
        totals = [planner.log_evidence(cases) for planner, cases, _ in self.answers.members]
        logs = self.answers.weighted([each.log_evidence for each in totals])
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        for at, share in enumerate(normalise(logs, log_sum(logs, 0))):
            planner, cases, _ = self.answers.members[at]
            for block, parents, wanted, values in self._blocks(at, names):
                shares = share[None]
                if parents:
                    joint = replace(planner, targets=parents).answer("joint", cases)
                    shares, exact = share * joint.values.T, exact & joint.exact
                means, sds, _ = block.gaussians.conditional(values, wanted)
                for slot, variable in enumerate(block.variables[own] for own in wanted):
                    parts[variable.name].append(np.stack([shares, means[:, slot], sds[:, slot]]))
        return {name: np.hstack(parts[name]) for name in names}, exact

    def draws(self, names: Sequence[str], n_draws: int) -> tuple[Codes, dict[str, Floats], Flags]:
        """Draw the discrete targets as rows × draws × targets, and the numbers along with them."""
        n_rows, n_discrete = len(self.answers), len(self.answers.variables)
        found = np.empty((n_rows, n_draws, n_discrete + len(names)))
        exact = self.answers.evidence_estimate.exact.copy()  # It refuses impossible rows.
        for rows in self._chunks(n_draws):
            part = self.take(rows)
            own = [part._member_draws(at, names, n_draws) for at in range(len(self.sources))]
            mixed = mixed_draws(part.answers, own)
            found[rows], exact[rows] = mixed.codes, mixed.exact
        numbers = {}
        for at, name in enumerate(names, start=n_discrete):
            seen = self.sources[0][1][name][:, None]
            numbers[name] = np.where(np.isnan(seen), found[..., at], seen).ravel()
        return found[..., :n_discrete].astype(np.int16), numbers, exact

    def _member_draws(self, member: int, names: Sequence[str], n_draws: int) -> Draws:
        """Draw the discrete targets and the blocks' parents, then the numbers given those."""
        (planner, cases, _), blocks = self.answers.members[member], [*self._blocks(member, names)]
        nodes = tuple(dict.fromkeys(chain(planner.targets, *(own[1] for own in blocks))))
        # A likelihood node stands in where there is nothing discrete to draw.
        asked = nodes or (planner.network.positions[blocks[0][0].node.name],)
        drawn = replace(planner, targets=asked).answer("draws", cases, n_draws)
        rng, numbers = np.random.default_rng(planner.settings.seed).spawn(2)[1], {}
        for block, parents, wanted, values in blocks:
            settings = np.zeros((len(cases), n_draws), dtype=np.intp)
            for at in parents:
                settings = settings * planner.network.sizes[at] + drawn.codes[..., nodes.index(at)]
            noise = rng.standard_normal((n_draws, len(wanted)))
            found = block.gaussians.draws(values, wanted, settings, noise)
            for at, own in zip(wanted, found, strict=True):
                numbers[block.variables[at].name] = block.variables[at].restored(own)
        discrete = drawn.codes[..., : len(planner.targets)]
        return drawn._replace(codes=np.dstack([discrete, *(numbers[name] for name in names)]))

    def _blocks(self, member: int, names: Sequence[str]) -> Iterator[tuple[_Block, Any, Any, Any]]:
        """Yield each block with some of the numbers: it, its parents, their places, its values."""
        (network, numbers), discrete = self.sources[member], self.answers.members[member][0].network
        for block in split_numbers(network)[1]:
            if len(wanted := block.places(names)):
                parents = discrete.parent_positions[discrete.positions[block.node.name]]
                yield block, parents, wanted, block.values(numbers)

    def _chunks(self, n_draws: int) -> Iterator[slice]:
        blocks = [block for network, _ in self.sources for block in split_numbers(network)[1]]
        cells = sum(b.gaussians.means.size + n_draws * len(b.variables) for b in blocks)
        step = max(1, _CHUNK_CELLS // cells)
        return (slice(start, start + step) for start in range(0, len(self.answers), step))


def _numbers(network: Network | Mixture, names: Sequence[str]) -> list[ContinuousVariable]:
    return [cast(ContinuousVariable, network.variable(name)) for name in names]


def rows_of(sources: list[tuple[Network, Numbers]], rows: slice | Indices) -> list[Any]:
    """Select rows of each network's numbers."""
    return [(network, {name: own[name][rows] for name in own}) for network, own in sources]


def _mixed_moments(v: ContinuousVariable, shares: Floats, means: Floats, sds: Floats) -> Floats:
    """Give a mixture's mean and sd on a new last axis, with no square that could overflow."""
    if v.asinh:
        means, variances = np.where(shares > 0, replace(v, asinh=(0, 1)).moments(means, sds**2), 0)
        means, sds = v.asinh[0] + v.asinh[1] * means, v.asinh[1] * np.sqrt(variances)
    means, sds = np.where(shares > 0, [means, sds], 0.0)
    mean = sum(shares * means)
    moments = np.stack([mean, np.hypot.reduce(np.sqrt(shares) * np.hypot(sds, means - mean))], -1)
    if np.isnan(moments).any():
        raise BayesNetError("The evidence is so far out that the moments overflow. Correct it.")
    return moments


def _log_mass(low: Floats, high: Floats) -> Floats:
    """Give log(Φ(high) - Φ(low)), in the lower tail, where Φ keeps its digits."""
    low, high = np.where(low > 0, [-high, -low], [low, high]).clip(-1e150, 1e150)
    share = -np.expm1(log_ndtr(low) - log_ndtr(high))
    return log_ndtr(high) + np.log(np.maximum(share, np.finfo(float).tiny))


def _no_closed_form(ranged: str, other: str, is_target: bool) -> BayesNetError:
    cause = (
        f"Given a range on {ranged!r}, the target {other!r} is no longer Gaussian"
        if is_target
        else f"{ranged!r} and {other!r} are correlated Gaussian numbers, and both have a range"
    )
    remedy = "ask for other targets" if is_target else "leave one range out"
    return BayesNetError(
        f"{cause}, so there is no exact answer. Give {ranged!r} one value, {remedy}, or use bins."
    )


def split_numbers(network: Network) -> tuple[Network, list[_Block]]:
    """Give the network that the engines run on, and the blocks."""

    def build() -> tuple[Network, list[_Block]]:
        blocks = [_block(network, *group) for group in _groups(network).items()]
        discrete = [cpd for cpd in network.cpds if not cpd.variable.is_continuous]
        targets = [name for name in network.targets if name not in network.continuous]
        hidden = [name for name in network.hidden if name not in network.continuous]
        return Network([*discrete, *(b.node for b in blocks)], targets, hidden=hidden), blocks

    return network.memo("blocks", build)


def _groups(network: Network) -> dict[tuple[int, ...], list[int]]:
    """Gather linked Gaussian nodes, parents first, under the discrete parents of any of them."""
    from scipy.cluster.hierarchy import DisjointSet

    nodes = [node for node in network.topological_order if network.variables[node].is_continuous]
    linked = DisjointSet(nodes)
    for node in nodes:
        for parent in filter(linked.__contains__, network.parent_positions[node]):
            linked.merge(parent, node)
    parents, groups = defaultdict[int, set[int]](set), defaultdict(list)
    for node in nodes:
        parents[linked[node]].update(p for p in network.parent_positions[node] if p not in linked)
    for node in nodes:
        groups[tuple(sorted(parents[linked[node]]))].append(node)
    return groups


def _block(network: Network, parents: tuple[int, ...], nodes: list[int]) -> _Block:
    names = [network.variables[parent].name for parent in parents]
    variables = [cast(ContinuousVariable, network.variables[node]) for node in nodes]
    forms = [cast(GaussianForm, network.forms[node]) for node in nodes]
    n_settings = math.prod(shape := [network.sizes[parent] for parent in parents])
    title = f"the numbers {listing([variable.name for variable in variables], most=3)}"
    if n_settings * sum(len(form.numeric) + 2 for form in forms) > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"Together, {title} depend on {n_settings:,} settings of {listing(names)}, and "
            f"need more than {MAX_TABLE_CELLS:,} parameters. Give them fewer discrete parents."
        )
    settings = dict(zip(names, np.indices(shape).reshape(len(shape), n_settings), strict=True))
    places = {variable.name: at for at, variable in enumerate(variables)}
    sources = [[places[parent.name] for parent in form.numeric] for form in forms]
    (means, sds), weights = np.empty((2, n_settings, len(nodes))), []
    for at, (form, own) in enumerate(zip(forms, sources, strict=True)):
        cells = tuple(settings[parent.name] for parent in form.discrete)
        weights.append(np.broadcast_to(form.weights[cells], (n_settings, len(own))))
        means[:, at] = form.intercept[cells] + (weights[-1] * means[:, own]).sum(axis=1)
        sds[:, at] = form.sd[cells]
    node = LikelihoodNode(title, Variable(title, ("as given",)), names)
    return _Block(variables, node, GaussianBlock(Links.of(sources), means, np.hstack(weights), sds))

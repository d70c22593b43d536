"""Continuous variables in a query. The engines see only a network of discrete nodes.

Gaussian nodes that are linked form a block. In the engines' network, each block is one observed
node of the likelihood form, below the block's discrete parents.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from scipy import sparse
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
from bayesnet_mlc.network.gaussian_block import GaussianBlock
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import ContinuousVariable, Variable

if TYPE_CHECKING:
    from bayesnet_mlc.inference.answers import Answers, Member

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


@dataclass(frozen=True)
class _Block:
    """Gaussian nodes with the discrete parents of any of them."""

    variables: list[ContinuousVariable]
    node: LikelihoodNode
    gaussians: GaussianBlock

    @cached_property
    def units(self) -> Floats:
        """A power of two near each variable's noise, as a column. Dividing by it is exact."""
        return np.exp2(np.floor(np.log2(self.gaussians.sds.min(axis=0))))[:, None]

    @cached_property
    def standard(self) -> GaussianBlock:
        """The Gaussians in those units, in which no square of a parameter overflows."""
        own, units = self.gaussians, self.units[:, 0]
        ratios = units[own.sources] / units.repeat(np.diff(own.starts))
        arrays = own.means / units, own.weights * ratios, own.sds / units
        return GaussianBlock(own.starts, own.sources, *arrays)

    def values(self, numbers: Numbers) -> Floats:
        """Give the block's values on the scale of `standard`."""
        with np.errstate(over="ignore"):
            return np.array([v.transformed(numbers[v.name]) for v in self.variables]) / self.units

    def pulled_in(self, numbers: Numbers, rows: Flags) -> dict[str, Floats]:
        """Give the block's numbers, with the wild ones of some rows at a distance that is safe."""
        means, reach = self.gaussians.means, _FARTHEST_SDS * self.gaussians.sds
        lows, highs = (means - reach).min(axis=0), (means + reach).max(axis=0)
        return {
            v.name: np.where(rows, numbers[v.name].clip(low, high), numbers[v.name])
            for v, low, high in zip(self.variables, lows, highs, strict=True)
            if not v.asinh
        }

    def log_likelihood(self, numbers: Numbers, ranges: Numbers, targets: Sequence[str]) -> Floats:
        """Give the log density of the values and log probability of the ranges: rows × settings."""
        values = self.values(numbers)
        logs = self.standard.log_density(values)
        logs -= np.where(np.isnan(values), 0.0, np.log(self.units)).sum(axis=0)
        if not (ranged := [at for at, v in enumerate(self.variables) if v.name in ranges]):
            return logs.T
        self._check_independent(values, ranges, targets)
        means, variances, _ = self.standard.conditional(values, np.array(ranged))
        for slot, at in enumerate(ranged):
            variable = self.variables[at]
            rows = np.flatnonzero(~np.isnan(ranges[variable.name][:, 0]))
            ends = variable.transformed(ranges[variable.name][rows].T[:, None]) / self.units[at]
            scores = (ends - means[:, slot, rows]) / np.sqrt(variances[:, slot, rows])
            logs[:, rows] += _log_normal_mass(*scores)
        return logs.T

    def _check_independent(self, values: Floats, ranges: Numbers, targets: Sequence[str]) -> None:
        """Refuse a range that, given the values, is correlated with another or with a target."""
        wanted = [at for at, v in enumerate(self.variables) if v.name in (*ranges, *targets)]
        names, ones = [self.variables[at].name for at in wanted], np.ones(self.gaussians.sds.shape)
        none = np.full(values.shape[1], np.nan)
        is_ranged = ~np.isnan([ranges[name][:, 0] if name in ranges else none for name in names])
        is_asked = np.isin(names, targets)
        _, examples = np.unique(np.vstack([np.isnan(values), is_ranged]), True, axis=1)
        for row in examples:
            own = self.standard.conditional(values[:, [row]], np.array(wanted), ones[:, :1])
            sds = np.sqrt(np.einsum("sii->si", own.covariance))[..., None]
            linked = (np.abs(own.covariance) > _NO_CORRELATION * sds * sds.mT).any(axis=0)
            others = is_asked | (is_ranged[:, row] & ~np.eye(len(names), dtype=bool))
            for first, second in np.argwhere(linked & is_ranged[:, [row]] & others):
                raise _no_closed_form(names[first], names[second], is_asked[second])

    def position(self, member: "Member") -> int:
        """Give the place of the block's node in the network that the engines run on."""
        return member.planner.network.positions[self.node.name]


_Wanted = list[tuple[_Block, Indices, Floats]]
"""Blocks, each with the places of some variables in it, and its values."""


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
    numbers = evidence.numbers
    bound = _bound(network, numbers, evidence.ranges, targets)
    if not bound.blurred.any():
        return bound
    nearer = dict(numbers)
    for block in split_numbers(network.weighted_members()[0][0])[1]:
        nearer |= block.pulled_in(numbers, bound.blurred)
    wild = [name for name in numbers if not np.array_equal(nearer[name], numbers[name], True)]
    warn(
        f"A value of {listing(wild or numbers)} is so far from all that the network expects that "
        "the answer is approximate. If it stands for a missing value, give NaN in its place."
    )
    return bound._replace(members=_bound(network, nearer, evidence.ranges, targets).members)


def _bound(
    network: Network | Mixture, numbers: Numbers, ranges: Numbers, targets: Sequence[str]
) -> BoundNumbers:
    members, peaks, rivals = [], [], []
    for member, _ in network.weighted_members():
        discrete, blocks = split_numbers(member)
        logs = {b.node.name: b.log_likelihood(numbers, ranges, targets) for b in blocks}
        largest = [own.max(axis=1, keepdims=True) for own in logs.values()]
        for own, peak in zip(logs.values(), largest, strict=True):
            own -= peak
            rivals += _rivals(own, peak)
        members.append((discrete, logs))
        peaks.append(sum(largest[1:], start=largest[0]))
    common = np.max(peaks, axis=0)
    rivals += _rivals(np.hstack(peaks) - common, common)
    for (_, logs), peak in zip(members, peaks, strict=True):
        logs[next(iter(logs))] += peak - common
    variables = [cast(ContinuousVariable, network.variable(name)) for name in network.continuous]
    slopes = (v.log_slope(numbers[v.name]) for v in variables if v.asinh)
    blurred = np.logical_or.reduce([np.zeros(len(common), dtype=bool), *rivals])
    return BoundNumbers(members, sum(slopes, start=common[:, 0]), blurred)


def _rivals(logs: Floats, peak: Floats) -> list[Flags]:
    """Flag the rows whose ``peak`` is blurred and has a rival among the ``logs`` relative to it."""
    if peak.min(initial=0.0) >= _BLURRED_LOG:
        return []
    n_near = (logs > _LOG_ERROR * peak + math.log(np.finfo(float).eps)).sum(axis=1)
    return [(peak[:, 0] < _BLURRED_LOG) & (n_near > 1)]


class RowNumbers:
    """Gives for one row what `bind_numbers` does, up to a constant and side by side."""

    def __init__(self, network: Network | Mixture) -> None:
        self._names = network.continuous
        variables = [cast(ContinuousVariable, network.variable(name)) for name in self._names]
        self._bent = np.flatnonzero([bool(variable.asinh) for variable in variables])
        self._asinh = np.reshape([v.asinh for v in variables if v.asinh], (-1, 2)).T
        self._blocks, self._width = [], 0
        places = {name: at for at, name in enumerate(self._names)}
        for member, _ in network.weighted_members():
            for block in split_numbers(member)[1]:
                own = np.array([places[variable.name] for variable in block.variables])
                density = block.standard.row_density(own, block.units.ravel())
                start, self._width = self._width, self._width + len(block.standard.means)
                self._blocks.append((density, slice(start, self._width)))

    def __call__(self, numbers: Numbers) -> Floats | None:
        """Give the log likelihoods as one row, or None if some may be blurred."""
        row, logs = np.concatenate([numbers[name] for name in self._names]), np.empty(self._width)
        if len(self._bent):
            row[self._bent] = np.arcsinh((row[self._bent] - self._asinh[0]) / self._asinh[1])
        for density, settings in self._blocks:
            density(row, logs[settings])
        return logs[None] if logs.min() > _BLURRED_LOG else None


class Components(NamedTuple):
    """A number's posterior as a mixture of Gaussians on its own scale: components × rows."""

    shares: Floats
    means: Floats
    sds: Floats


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
            for at, name in enumerate(names):
                shares, means, sds = found[name]
                variable = cast(ContinuousVariable, network.variable(name))
                if variable.asinh:
                    (centre, scale), plain = variable.asinh, replace(variable, asinh=(0, 1))
                    means, variances = np.where(shares > 0, plain.moments(means, sds**2), 0.0)
                    means, sds = centre + scale * means, scale * np.sqrt(variances)
                result[rows, at] = _mixed_moments(shares, means, sds)
        for at, name in enumerate(names):
            seen = ~np.isnan(numbers[name])
            result[seen, at, 0], result[seen, at, 1] = numbers[name][seen], 0.0
        return result, exact

    def components(self, names: Sequence[str]) -> tuple[dict[str, Components], Flags]:
        """Give each variable's posterior, and the rows in which all are exact."""
        exact = self.answers.evidence_estimate.exact.copy()  # It refuses impossible rows.
        totals = [planner.log_evidence(cases) for planner, cases, _ in self.answers.members]
        logs = self.answers.weighted([each.log_evidence for each in totals])
        parts: dict[str, list[Floats]] = {name: [] for name in names}
        for share, (member, blocks) in zip(
            normalise(logs, log_sum(logs, 0)), self._members(names), strict=True
        ):
            for block, wanted, values in blocks:
                shares = share[None]
                if parents := member.planner.network.parent_positions[block.position(member)]:
                    joint = replace(member.planner, targets=parents).answer("joint", member.cases)
                    shares, exact = share * joint.values.T, exact & joint.exact
                means, variances, _ = block.standard.conditional(values, wanted)
                for slot, at in enumerate(wanted):
                    own = np.stack([means[:, slot], np.sqrt(variances[:, slot])])
                    found = np.stack([shares, *own * block.units[at]])
                    parts[block.variables[at].name].append(found)
        return {name: Components(*np.hstack(parts[name])) for name in names}, exact

    def draws(self, names: Sequence[str], n_draws: int) -> tuple[Codes, dict[str, Floats], Flags]:
        """Draw the discrete targets as rows × draws × targets, and the numbers along with them."""
        n_rows, n_discrete = len(self.answers), len(self.answers.variables)
        found = np.empty((n_rows, n_draws, n_discrete + len(names)))
        exact = self.answers.evidence_estimate.exact.copy()  # It refuses impossible rows.
        for rows in self._chunks(n_draws):
            part = self.take(rows)
            own = [part._member_draws(*each, names, n_draws) for each in part._members(names)]
            mixed = mixed_draws(part.answers, own)
            found[rows], exact[rows] = mixed.codes, mixed.exact
        numbers = {}
        for at, name in enumerate(names, start=n_discrete):
            seen = self.sources[0][1][name][:, None]
            numbers[name] = np.where(np.isnan(seen), found[..., at], seen).ravel()
        return found[..., :n_discrete].astype(np.int16), numbers, exact

    def _member_draws(
        self, member: "Member", blocks: "_Wanted", names: Sequence[str], n_draws: int
    ) -> Draws:
        """Draw the discrete targets and the blocks' parents, then the numbers given those."""
        planner, cases, _ = member
        families = [
            planner.network.parent_positions[block.position(member)] for block, *_ in blocks
        ]
        nodes = tuple(dict.fromkeys(chain(planner.targets, *families)))
        # A likelihood node stands in where there is nothing discrete to draw.
        asked = nodes or (blocks[0][0].position(member),)
        drawn = replace(planner, targets=asked).answer("draws", cases, n_draws)
        rng, numbers = np.random.default_rng(planner.settings.seed).spawn(2)[1], {}
        for (block, wanted, values), parents in zip(blocks, families, strict=True):
            settings = np.zeros((len(cases), n_draws), dtype=np.intp)
            for parent in parents:
                settings *= planner.network.sizes[parent]
                settings += drawn.codes[..., nodes.index(parent)]
            noise = rng.standard_normal((n_draws, len(wanted)))
            found = block.standard.draws(values, wanted, settings, noise)
            for at, own in zip(wanted, found, strict=True):
                numbers[block.variables[at].name] = block.variables[at].restored(
                    own * block.units[at]
                )
        discrete = drawn.codes[..., : len(planner.targets)]
        return drawn._replace(codes=np.dstack([discrete, *(numbers[name] for name in names)]))

    def _members(self, names: Sequence[str]) -> Iterator[tuple["Member", "_Wanted"]]:
        """Yield each member with its blocks that hold any of ``names``."""
        for (network, numbers), member in zip(self.sources, self.answers.members, strict=True):
            blocks = split_numbers(network)[1]
            places = (np.flatnonzero([v.name in names for v in b.variables]) for b in blocks)
            pairs = zip(blocks, places, strict=True)
            yield member, [(block, own, block.values(numbers)) for block, own in pairs if len(own)]

    def _chunks(self, n_draws: int) -> Iterator[slice]:
        blocks = [block for network, _ in self.sources for block in split_numbers(network)[1]]
        cells = sum(b.gaussians.means.size + n_draws * len(b.variables) for b in blocks)
        step = max(1, _CHUNK_CELLS // cells)
        return (slice(start, start + step) for start in range(0, len(self.answers), step))


def rows_of(sources: list[tuple[Network, Numbers]], rows: slice | Indices) -> list[Any]:
    """Select rows of each network's numbers."""
    return [(network, {name: own[name][rows] for name in own}) for network, own in sources]


def _mixed_moments(shares: Floats, means: Floats, sds: Floats) -> Floats:
    """Give a mixture's mean and sd on a new last axis, with no square that could overflow."""
    means, sds = np.where(shares > 0, [means, sds], 0.0)
    mean = sum(shares * means)
    moments = np.stack([mean, np.hypot.reduce(np.sqrt(shares) * np.hypot(sds, means - mean))], -1)
    if np.isnan(moments).any():
        raise BayesNetError("The evidence is so far out that the moments overflow. Correct it.")
    return moments


def _log_normal_mass(low: Floats, high: Floats) -> Floats:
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
    from scipy.sparse.csgraph import connected_components

    is_number = [variable.is_continuous for variable in network.variables]
    nodes = [node for node in network.topological_order if is_number[node]]
    arcs = [(parent, node) for node in nodes for parent in network.parent_positions[node]]
    linked = np.array([arc for arc in arcs if is_number[arc[0]]], dtype=np.intp).reshape(-1, 2)
    graph = sparse.coo_array((np.ones(len(linked)), tuple(linked.T)), shape=(len(is_number),) * 2)
    labels: Indices = connected_components(graph, directed=False)[1]
    parents: dict[int, set[int]] = {labels[node]: set() for node in nodes}
    for parent, node in arcs:
        if not is_number[parent]:
            parents[labels[node]].add(parent)
    groups: dict[tuple[int, ...], list[int]] = {}
    for node in nodes:
        groups.setdefault(tuple(sorted(parents[labels[node]])), []).append(node)
    return groups


def _block(network: Network, parents: tuple[int, ...], nodes: list[int]) -> _Block:
    names = [network.variables[parent].name for parent in parents]
    variables = [cast(ContinuousVariable, network.variables[node]) for node in nodes]
    forms = [cast(GaussianForm, network.forms[node]) for node in nodes]
    shape = [network.sizes[parent] for parent in parents]
    title = f"the numbers {listing([variable.name for variable in variables], most=3)}"
    if math.prod(shape) * sum(len(form.numeric) + 2 for form in forms) > MAX_TABLE_CELLS:
        raise TooLargeError(
            f"Together, {title} depend on {math.prod(shape):,} settings of {listing(names)}, and "
            f"need more than {MAX_TABLE_CELLS:,} parameters. Give them fewer discrete parents."
        )
    settings = dict(
        zip(names, np.indices(shape).reshape(len(shape), math.prod(shape)), strict=True)
    )
    places = {variable.name: at for at, variable in enumerate(variables)}
    means, sds = np.empty((2, math.prod(shape), len(nodes)))
    sources, weights = [], []
    for at, form in enumerate(forms):
        cells = tuple(settings[parent.name] for parent in form.discrete)
        own = np.array([places[parent.name] for parent in form.numeric], dtype=np.intp)
        slopes = np.broadcast_to(form.weights[cells], (len(means), len(own)))
        means[:, at] = form.intercept[cells] + (slopes * means[:, own]).sum(axis=1)
        sds[:, at] = form.sd[cells]
        sources.append(sorted(own))
        weights.append(slopes[:, own.argsort()])
    node = LikelihoodNode(title, Variable(title, ("as given",)), names)
    return _Block(variables, node, GaussianBlock.of(sources, means, np.hstack(weights), sds))

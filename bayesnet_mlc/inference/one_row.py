"""Exact answers for a single row, with all the planning done beforehand.

An engine's set-up costs far more than one row's arithmetic. A shortcut is chosen once, by the forms
of the nodes. Where it cannot be sure of the engines' own answer it raises `Unsure`, and leaves the
row to them. A shortcut keeps no state, so threads can share it.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import repeat
from operator import call

import numpy as np

from bayesnet_mlc._typing import Codes, Floats, Indices
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.inference.continuous import RowNumbers, split_numbers
from bayesnet_mlc.inference.engine import Pattern
from bayesnet_mlc.inference.exact.by_row import eliminate_rows, has_program, program_of
from bayesnet_mlc.inference.exact.circuit import Circuit
from bayesnet_mlc.inference.exact.schedule import Schedule, TooWide
from bayesnet_mlc.inference.tree.walk import Walk, best_path
from bayesnet_mlc.network.forms import AdditiveForm, TableForm, all_vectors
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool

Joint = Callable[[Evidence], Floats]

# Probabilities whose ratio is this close to 1 might change places by an engine's rounding.
_NEAR_TIE = 1e-9
# Each of these takes about as long as the engines' set-up, so more would gain nothing: steps of
# elimination, exponentials of additive nodes, and prefixes in a search.
_MOST_STEPS, _MOST_EXPONENTIALS, _MOST_PREFIXES = 2**21, 2**13, 2**13
_MOST_LOOK_UPS = 2**18  # The address of each is kept.
_MOST_CELLS = 2**17  # Room for a row's sums is set aside at every call.

_NO_LIKELIHOODS = np.empty((1, 0))


class Unsure(Exception):
    """The engines must answer, as for a near tie, a wild number, a range or impossible evidence."""


class Shortcut:
    """One row's marginals, side by side, the codes of its mode, and the probability of a vector."""

    def marginals(self, evidence: Evidence) -> Floats:
        raise Unsure

    def mode(self, evidence: Evidence) -> Codes:
        raise Unsure

    def probability(self, evidence: Evidence, codes: Codes) -> Floats:
        raise Unsure


def exact_shortcut(network: AnyNetwork) -> Shortcut | None:
    """List the targets' joint if that is short, or else write out a sparse network of tables."""
    sizes = [network.variable(name).size for name in network.targets]
    if joint := _joint_of(network, network.targets):
        return _Listed(joint, sizes)
    if isinstance(network, Network) and all(isinstance(f, TableForm) for f in network.forms):
        anything = Pattern(frozenset(), frozenset(range(len(network.cpds))))
        with suppress(TooWide):
            targets = tuple(map(network.position, network.targets))
            schedule = Schedule(network, "top_k", targets, (), anything)
            if schedule.plan.cost <= _MOST_LOOK_UPS:
                return _Swept(Circuit(schedule), np.cumsum([0, *sizes[:-1]]))
    return None


def search_shortcut(network: AnyNetwork, max_nodes: int, is_searched: bool) -> Shortcut | None:
    """Give a way to the mode of one network of additive nodes.

    If the planner searches too, a tie falls in the same way. Otherwise the runner-up is found as
    well, and a tie is left to the planner.
    """
    if isinstance(network, Network) and _is_additive(network):
        return _Searched(network, 1 if is_searched else 2, min(max_nodes, _MOST_PREFIXES))
    return None


class _Listed(Shortcut):
    def __init__(self, joint: Joint, sizes: list[int]) -> None:
        self._joint, self._vectors, self._n_targets = joint, all_vectors(sizes), len(sizes)
        self._cells = (self._vectors + np.cumsum([0, *sizes[:-1]])).ravel()

    def marginals(self, evidence: Evidence) -> Floats:
        joint = self._joint(evidence)
        if self._n_targets == 1:
            return joint
        return np.minimum(np.bincount(self._cells, joint.repeat(self._n_targets)), 1.0)

    def mode(self, evidence: Evidence) -> Codes:
        best = (joint := self._joint(evidence)).argmax()
        if np.count_nonzero(joint > joint[best] * (1 - _NEAR_TIE)) > 1:
            raise Unsure
        return self._vectors[best]

    def probability(self, evidence: Evidence, codes: Codes) -> Floats:
        return self._joint(evidence)[(self._vectors == codes).all(axis=1)]


class _Swept(Shortcut):
    def __init__(self, circuit: Circuit, starts: Indices) -> None:
        self._circuit, self._starts = circuit, starts

    def marginals(self, evidence: Evidence, maximise: bool = False) -> Floats:
        found = self._circuit.shares(evidence.codes, maximise)
        if found is None or evidence.likelihoods:
            raise Unsure
        return found

    def mode(self, evidence: Evidence) -> Codes:
        (best,) = (self.marginals(evidence, maximise=True) > 1 - _NEAR_TIE).nonzero()
        if len(best) != len(self._starts):
            raise Unsure
        return best - self._starts


class _Searched(Shortcut):
    def __init__(self, network: Network, k: int, max_nodes: int) -> None:
        targets, n = tuple(map(network.position, network.targets)), len(network.targets)
        walk = Walk(network, targets, network.topological_order)
        self._network, self._levels = network, walk.target_levels
        self._search = partial(best_path.dispatcher, walk.program, k, max_nodes)
        self._unobserved = np.full((1, n), -1, np.int16), np.full(n, -1), _NO_LIKELIHOODS

    def mode(self, evidence: Evidence) -> Codes:
        logits = self._network.bind(evidence.designs[self._network.inputs[0]])
        path = np.empty(len(self._levels), dtype=np.int16)
        if self._search((logits, *self._unobserved), path) <= _NEAR_TIE:
            raise Unsure
        return path.take(self._levels)


def _is_additive(network: Network) -> bool:
    """Say whether every variable is a target with an additive node, given an input."""
    are_additive = all(isinstance(form, AdditiveForm) for form in network.forms)
    return are_additive and bool(network.input) and len(network.targets) == len(network.variables)


def _joint_of(network: AnyNetwork, targets: Sequence[str]) -> Joint | None:
    """Give a way to the targets' joint, with the last varying fastest, if it is short."""
    if isinstance(network, Pool):
        parts = [part for member in network.members if (part := _joint_of(member, targets))]
        is_whole = len(parts) == len(network.members)
        return partial(_averaged, parts, network.weights) if is_whole else None
    members = [member for member, _ in network.weighted_members()]
    n_vectors = math.prod(network.variable(name).size for name in targets)
    if all(map(_is_additive, members)):
        if n_vectors * members[0].logit_starts[-1].item() > _MOST_EXPONENTIALS:
            return None
        parts = [_additive_joint(member, targets) for member in members]
        if isinstance(network, Network):
            return parts[0]
        return partial(_averaged, parts, network.weights)
    # The likelihood of some numbers cannot be summed over, so their hidden parents are listed.
    listed = [*targets, *(network.hidden if network.continuous else ())]
    n_settings = math.prod(network.variable(name).size for name in listed)
    is_long = n_settings * len(members) * len(network.variables) > _MOST_LOOK_UPS
    if is_long or network.inputs or not set(network.continuous).issubset(network.features):
        return None
    members = [split_numbers(member)[0] for member in members] if network.continuous else members
    is_listable = all(map(has_program, members))
    return _table_joint(network, members, listed, n_vectors) if is_listable else None


def _averaged(joints: list[Joint], weights: Floats, evidence: Evidence) -> Floats:
    """Average a pool's members, or chains, whose weights no input moves."""
    return weights.dot(list(map(call, joints, evidence.members or repeat(evidence))))


def _additive_joint(network: Network, targets: Sequence[str]) -> Joint:
    """Tabulate b(parents) under every vector, as vectors × states."""
    vectors = all_vectors([network.variable(name).size for name in targets])
    starts, n_states = network.state_starts[:-1], network.state_starts[-1]
    chosen = vectors[:, [targets.index(name) for name in network.positions]] + starts
    flags, parent_logits = np.zeros((2, len(chosen), n_states))
    np.put_along_axis(flags, chosen, 1.0, axis=1)
    columns = np.setdiff1d(np.arange(n_states), starts)  # A first state's logit is 0.
    parent_logits[:, columns] = flags @ network.parent_weights.T
    cells = chosen + n_states * np.arange(len(chosen))[:, None]
    bind, (node,), ones = network.bind, network.inputs, np.ones(len(starts))

    def joint(evidence: Evidence) -> Floats:
        own = np.zeros(n_states)
        own[columns] = bind(evidence.designs[node])[0]
        logits = parent_logits + own
        return np.exp((logits.take(cells) - np.logaddexp.reduceat(logits, starts, 1)).dot(ones))

    return joint


def _table_joint(
    network: Network | Mixture, members: list[Network], listed: list[str], n_vectors: int
) -> Joint:
    """Eliminate a row's gaps under each setting of the ``listed`` variables, the targets first."""
    weights = [weight for _, weight in network.weighted_members()]
    program = program_of(list(zip(members, weights, strict=True)), listed, network.positions)
    eliminate = partial(eliminate_rows.dispatcher, program, (_MOST_STEPS, _MOST_CELLS))
    numbers = RowNumbers(network) if network.continuous else None
    groupings = network.groupings if isinstance(network, Network) else None

    def joint(evidence: Evidence) -> Floats:
        likelihoods = numbers(evidence.numbers) if numbers else _NO_LIKELIHOODS
        if likelihoods is None or evidence.likelihoods or evidence.ranges:
            raise Unsure
        codes = groupings.filled(evidence.codes) if groupings else evidence.codes
        steps, log_evidence, values = np.empty(1, np.intp), np.zeros(1), np.zeros((1, n_vectors))
        eliminate((codes, likelihoods), 0, (steps, log_evidence, values))
        if steps[0] < 0 or log_evidence[0] == -np.inf:
            raise Unsure
        return values[0]

    return joint

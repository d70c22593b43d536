"""Exact answers for a single row, with all the planning done beforehand.

An engine's set-up costs far more than one row's arithmetic. These shortcuts are chosen once, by the
forms of the nodes. One that cannot be sure of the engines' own answer gives None, and leaves the
row to them. A shortcut keeps no state, so threads can share it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesnet_mlc._typing import Array, Codes, Floats
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.inference.continuous import RowNumbers, split_numbers
from bayesnet_mlc.inference.exact.by_row import Program, all_vectors, eliminate_rows, has_program
from bayesnet_mlc.inference.tree.walk import Walk, best_path
from bayesnet_mlc.network.forms import AdditiveForm
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool

Shortcut = Callable[[Evidence], Array | None]

NEAR_TIE = 1e-9
"""Probabilities whose ratio is this close to 1 might change places by an engine's rounding."""

# Each of these takes about as long as the engines' set-up, so more would gain nothing: steps of
# elimination, exponentials of additive nodes, and prefixes in a search.
_MOST_STEPS, _MOST_EXPONENTIALS, _MOST_PREFIXES = 2**21, 2**13, 2**13
_MOST_LOOK_UPS = 2**18  # The address of each is kept.
_MOST_CELLS = 2**17  # Room for a row's sums is set aside at every call.

_NO_LIKELIHOODS = np.empty((1, 0))


def joint_shortcut(network: AnyNetwork, targets: Sequence[str]) -> Shortcut | None:
    """Give a way to the targets' joint, with the last varying fastest, if it is short."""
    if isinstance(network, Pool):
        parts = [joint_shortcut(member, targets) for member in network.members]
        found = [part for part in parts if part is not None]
        return partial(_pooled, found, network.weights) if len(found) == len(parts) else None
    members = [member for member, _ in network.weighted_members()]
    n_vectors = math.prod(network.variable(name).size for name in targets)
    if all(map(_is_additive, members)):
        is_short = n_vectors * members[0].logit_starts[-1].item() <= _MOST_EXPONENTIALS
        return _AdditiveJoint(network, targets) if is_short else None
    # The likelihood of some numbers cannot be summed over, so their hidden parents are listed.
    listed = [*targets, *(network.hidden if network.continuous else ())]
    n_settings = math.prod(network.variable(name).size for name in listed)
    if network.inputs or n_settings * len(members) * len(network.variables) > _MOST_LOOK_UPS:
        return None
    if network.continuous:
        if not set(network.continuous).issubset(network.features):
            return None
        members = [split_numbers(member)[0] for member in members]
    is_listable = all(map(has_program, members))
    return _TableJoint(network, members, listed, n_vectors) if is_listable else None


def mode_shortcut(network: AnyNetwork, max_nodes: int, is_searched: bool) -> Shortcut | None:
    """Give a way to the most probable vector of one network of additive nodes.

    If the planner searches too, a tie falls in the same way. Otherwise the runner-up is found as
    well, and a tie is left to the planner.
    """
    if not isinstance(network, Network) or not _is_additive(network):
        return None
    targets = tuple(network.positions[name] for name in network.targets)
    walk, node = Walk(network, targets, network.topological_order), network.input
    fixed = *walk.program, 1 if is_searched else 2, min(max_nodes, _MOST_PREFIXES)
    search = partial(best_path.dispatcher, *fixed)

    def mode(evidence: Evidence) -> Codes | None:
        assert node is not None
        path = np.empty(len(targets), dtype=np.int16)
        lead = search(network.bind(evidence.designs[node]), path)
        return path.take(walk.target_levels) if lead > NEAR_TIE else None

    return mode


def _is_additive(network: Network) -> bool:
    """Say whether every variable is a target with an additive node, given an input."""
    are_additive = all(isinstance(form, AdditiveForm) for form in network.forms)
    return are_additive and bool(network.input) and len(network.targets) == len(network.variables)


def _pooled(members: list[Shortcut], weights: Floats, evidence: Evidence) -> Floats | None:
    joints = [joint(own) for joint, own in zip(members, evidence.members, strict=True)]
    return None if any(joint is None for joint in joints) else weights @ np.array(joints)


class _AdditiveJoint:
    """Every vector's probability under additive nodes, whose b(parents) is tabulated."""

    def __init__(self, network: Network | Mixture, targets: Sequence[str]) -> None:
        vectors = all_vectors([network.variable(name).size for name in targets])
        self._members = []
        for member, weight in network.weighted_members():
            starts, n_states = member.state_starts[:-1], member.state_starts[-1]
            chosen = vectors[[targets.index(name) for name in member.positions]].T + starts
            flags = np.zeros((len(chosen), n_states))
            np.put_along_axis(flags, chosen, 1.0, axis=1)
            columns = np.setdiff1d(np.arange(n_states), starts)  # A first state's logit is 0.
            parent_logits = np.zeros(flags.shape)
            parent_logits[:, columns] = flags @ member.parent_weights.T
            cells = chosen + n_states * np.arange(len(chosen))[:, None]
            self._members.append((member, weight, starts, columns, parent_logits, cells))

    def __call__(self, evidence: Evidence) -> Floats:
        joint: Floats | float = 0.0
        for member, weight, starts, columns, parent_logits, cells in self._members:
            own = np.zeros(len(parent_logits[0]))
            own[columns] = member.bind(evidence.designs[member.input])[0]  # type: ignore[index]
            logits = parent_logits + own
            logs = logits.take(cells) - np.logaddexp.reduceat(logits, starts, axis=1)
            joint = joint + weight * np.exp(logs.sum(axis=1))
        return np.asarray(joint)


class _TableJoint:
    """Eliminates a row's gaps under each setting of the ``listed`` variables, the targets first."""

    def __init__(
        self, network: Network | Mixture, members: list[Network], listed: list[str], n_vectors: int
    ) -> None:
        weights = [weight for _, weight in network.weighted_members()]
        program = Program.of(list(zip(members, weights, strict=True)), listed, network.positions)
        self._eliminate = partial(eliminate_rows.dispatcher, *program, _MOST_STEPS, _MOST_CELLS)
        self._n_vectors = n_vectors
        self._numbers = RowNumbers(network) if network.continuous else None
        self._groupings = network.groupings if isinstance(network, Network) else None

    def __call__(self, evidence: Evidence) -> Floats | None:
        likelihoods = self._numbers(evidence.numbers) if self._numbers else _NO_LIKELIHOODS
        if likelihoods is None or evidence.likelihoods or evidence.ranges:
            return None  # Wild numbers, ranges and sets of states are left to the engines.
        codes = self._groupings.filled(evidence.codes) if self._groupings else evidence.codes
        steps, log_evidence = np.empty(1, dtype=np.intp), np.full(1, -np.inf)
        joint = np.zeros((1, self._n_vectors))
        self._eliminate(codes, likelihoods, 0, steps, log_evidence, joint)
        return joint[0] if log_evidence[0] > -np.inf else None

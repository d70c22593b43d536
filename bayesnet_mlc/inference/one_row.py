"""Exact answers for a single row, with all the planning done beforehand.

An engine's set-up costs far more than one row's arithmetic. These shortcuts are chosen once, by the
forms of the nodes. One that cannot be sure of the engines' own answer gives None, and leaves the
row to them. A shortcut keeps no state, so threads can share it.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Codes, Floats, Indices
from bayesnet_mlc.encoding.evidence import Evidence
from bayesnet_mlc.inference.continuous import bind_numbers
from bayesnet_mlc.inference.tree.walk import Walk, best_path
from bayesnet_mlc.network.forms import AdditiveForm, LikelihoodForm, TableForm
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool

Shortcut = Callable[[Evidence], Array | None]

NEAR_TIE = 1e-9
"""Probabilities whose ratio is this close to 1 might change places by an engine's rounding."""

# Each of these takes about as long as the engines' set-up, so more would gain nothing: look-ups in
# tables, exponentials of additive nodes, and prefixes in a search.
_MOST_LOOK_UPS, _MOST_EXPONENTIALS, _MOST_PREFIXES = 2**18, 2**13, 2**13
# A product of probabilities that stays above this has lost nothing to underflow.
_SMALLEST_MESSAGE = 1e-150

_NO_LIKELIHOODS = np.empty(0)
_OWN, _LINKS, _LINKS_END, _IS_LIKELIHOOD = range(4)
"""The columns that describe a node. ``_OWN`` is its variable if that is a feature, and else -1."""


def joint_shortcut(network: AnyNetwork, targets: Sequence[str]) -> Shortcut | None:
    """Give a way to the targets' joint, with the last varying fastest, if it is short."""
    if isinstance(network, Pool):
        parts = [joint_shortcut(member, targets) for member in network.members]
        found = [part for part in parts if part is not None]
        return partial(_pooled, found, network.weights) if len(found) == len(parts) else None
    members = [member for member, _ in network.weighted_members()]
    n_settings = math.prod(network.variable(name).size for name in (*targets, *network.hidden))
    if all(map(_is_additive, members)):
        is_short = n_settings * members[0].logit_starts[-1].item() <= _MOST_EXPONENTIALS
        return _AdditiveJoint(network, targets) if is_short else None
    if network.inputs or n_settings * len(members) * len(network.variables) > _MOST_LOOK_UPS:
        return None
    if network.continuous:
        if not set(network.continuous).issubset(network.features):
            return None
        members = [
            member
            for member, _ in bind_numbers(network, Evidence.gather(network, None, None), ()).members
        ]
    if all(isinstance(f, TableForm | LikelihoodForm) for member in members for f in member.forms):
        return _TableJoint(network, members, targets)
    return None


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


def all_vectors(sizes: Sequence[int]) -> Indices:
    """List every setting of some variables, as variables × settings, the last varying fastest."""
    places = [math.prod(sizes[at + 1 :]) for at in range(len(sizes))]
    return np.arange(math.prod(sizes)) // np.c_[places] % np.c_[sizes]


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
    """Multiplies the members' tables under each setting of the targets and hidden variables."""

    def __init__(
        self, network: Network | Mixture, members: list[Network], targets: Sequence[str]
    ) -> None:
        listed = (*targets, *network.hidden)
        sizes = [network.variable(name).size for name in listed]
        settings = dict(zip(listed, all_vectors(sizes), strict=True))
        nodes, links, cells, first_table = [], [(0, 0)], [], 0
        self._network, self._n_vectors = network, math.prod(sizes[: len(targets)])
        n_likelihoods = 0
        for member in members:
            widths = [
                math.prod(f.parent_sizes) * isinstance(f, LikelihoodForm) for f in member.forms
            ]
            likelihood_starts = n_likelihoods + np.cumsum([0, *widths])
            for node in reversed(member.topological_order):
                cpd, is_likelihood = member.cpds[node], widths[node] > 0
                shape = (*member.forms[node].parent_sizes, member.sizes[node])
                strides = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
                start = first_table + member.flat_tables.starts[node]
                own = np.full(math.prod(sizes), likelihood_starts[node] if is_likelihood else start)
                first_link = len(links)
                for name, stride in zip((*cpd.parents, cpd.name), strides, strict=True):
                    if name in settings:
                        own += settings[name] * stride
                    elif name != cpd.name:
                        links.append((network.positions[name], stride))
                is_feature = not (is_likelihood or cpd.name in settings)
                variable = network.positions[cpd.name] if is_feature else -1
                nodes.append((variable, first_link, len(links), is_likelihood))
                cells.append(own)
            first_table += member.flat_tables.starts[-1]
            n_likelihoods = likelihood_starts[-1]
        tables = [member.flat_tables for member in members]
        self._multiply = partial(
            _multiply_tables.dispatcher,
            np.cumsum([0, *(len(member.cpds) for member in members)]),
            np.log([weight for _, weight in network.weighted_members()]),
            *(np.array(each, dtype=np.intp) for each in (nodes, links, cells)),
            np.cumsum([0, *(variable.size for variable in network.variables)]),
            np.concatenate([own.values for own in tables]),
            np.concatenate([own.log_values for own in tables]),
        )

    def __call__(self, evidence: Evidence) -> Floats | None:
        likelihoods, joint = _NO_LIKELIHOODS, np.zeros(self._n_vectors)
        if evidence.likelihoods:  # A range or a set of states is left to the engines.
            return None
        if evidence.numbers:
            bound = bind_numbers(self._network, evidence, ()).members
            likelihoods = np.concatenate([own[0] for _, logs in bound for own in logs.values()])
        return joint if self._multiply(likelihoods, evidence.codes, joint) else None


@compiled
def _multiply_tables(
    member_starts: Indices,
    log_weights: Floats,
    nodes: Indices,
    links: Indices,
    cells: Indices,
    state_starts: Indices,
    values: Floats,
    log_values: Floats,
    log_likelihoods: Floats,
    codes: Codes,
    joint: Floats,
) -> bool:
    """Add the posterior to ``joint``, and say whether that could be done.

    Nodes come children first. A missing feature gathers the likelihood of what is observed below
    it, and passes that up, which is exact as long as no node has two missing parents.
    """
    n_settings = cells.shape[1]
    logs = np.empty((len(log_weights), n_settings))
    messages = np.empty((state_starts[-1], n_settings))
    has_message = np.empty(len(codes), dtype=np.bool_)
    for member in range(len(log_weights)):
        for setting in range(n_settings):
            logs[member, setting] = log_weights[member]
        for variable in range(len(codes)):
            has_message[variable] = False
        for node in range(member_starts[member], member_starts[member + 1]):
            own, move, parent, stride = nodes[node, _OWN], 0, -1, 0
            is_missing = own >= 0 and codes[own, 0] < 0
            if is_missing and not has_message[own]:
                continue
            if own >= 0 and not is_missing:
                move += codes[own, 0]
            for link in range(nodes[node, _LINKS], nodes[node, _LINKS_END]):
                if codes[links[link, 0], 0] >= 0:
                    move += codes[links[link, 0], 0] * links[link, 1]
                elif parent >= 0 or nodes[node, _IS_LIKELIHOOD]:
                    return False
                else:
                    parent, stride = links[link, 0], links[link, 1]
            if parent < 0 and not is_missing:
                source = log_likelihoods if nodes[node, _IS_LIKELIHOOD] else log_values
                for setting in range(n_settings):
                    logs[member, setting] += source[cells[node, setting] + move]
                continue
            for state in range(
                state_starts[parent + 1] - state_starts[parent] if parent >= 0 else 1
            ):
                for setting in range(n_settings):
                    cell = cells[node, setting] + move + state * stride
                    total = values[cell]
                    if is_missing:
                        total, first = 0.0, state_starts[own]
                        for at in range(state_starts[own + 1] - first):
                            total += values[cell + at] * messages[first + at, setting]
                    if parent >= 0 and has_message[parent]:
                        total *= messages[state_starts[parent] + state, setting]
                    if total < _SMALLEST_MESSAGE:
                        return False
                    if parent >= 0:
                        messages[state_starts[parent] + state, setting] = total
                    else:
                        logs[member, setting] += np.log(total)
            if parent >= 0:
                has_message[parent] = True
    return _add_shares(logs, joint)


@compiled
def _add_shares(logs: Floats, joint: Floats) -> bool:
    """Sum out the members and the hidden variables, unless the evidence is impossible."""
    largest, total, n_hidden = -np.inf, 0.0, logs.shape[1] // len(joint)
    for member in range(len(logs)):
        for setting in range(logs.shape[1]):
            largest = max(largest, logs[member, setting])
    for member in range(len(logs)):
        for setting in range(logs.shape[1]):
            joint[setting // n_hidden] += np.exp(logs[member, setting] - largest)
    for vector in range(len(joint)):
        total += joint[vector]
    for vector in range(len(joint)):
        joint[vector] /= total
    return largest > -np.inf

"""Variable elimination for one row at a time, so that a row pays only for the cells that it lacks.

The settings of the targets are listed side by side. Nodes are visited children first, and a table
whose variables are all known is a look-up. The others are factors, from which the row's unknown
variables are then summed out, the cheapest first.

A row is given up if it is too costly or might underflow. It is then left to the other engines.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from bayesnet_mlc._compiled import compiled
from bayesnet_mlc._typing import Array, Flags, Floats, Indices
from bayesnet_mlc.inference.engine import Cases, Estimate, Plan, Scope
from bayesnet_mlc.network.forms import LikelihoodForm, TableForm, all_vectors
from bayesnet_mlc.network.network import Network

# A product below the first is moved into a logarithm. A sum below the second may have lost digits.
_SMALL_PRODUCT, _SMALLEST_SUM = 1e-100, 1e-250
# A compiled call cannot be interrupted, and this many steps take well under a second.
_STEPS_PER_CALL = 2**27
_MOST_AXES = 24  # A factor with more has too many cells, even if its variables are binary.
_FEW_CELLS = 32  # A sum this small is quicker to take than to look for a smaller one.

_COLUMN, _SIZE, _LINKS, _LINKS_END, _IS_LIKELIHOOD = range(5)
"""What describes a node. ``_COLUMN`` is its place among the codes, and -1 if it needs none."""
_NODE, _STRIDE, _FACTOR, _NEXT = range(4)
"""What describes an axis of a factor, or with the first two, a link from a table to a variable.

``_NEXT`` leads to the same variable's axis in an earlier factor.
"""
_START, _STEP, _AXES, _AXES_END = range(4)
"""What describes a factor. ``_STEP`` leads from one setting to the next, and is 0 for a table."""

Arrays = tuple[Array, ...]
Program = tuple[Indices, Floats, Indices, Indices, Indices, Floats]
"""A mixture as arrays, with each member's nodes in the order of their visits.

They are the members' starts and log weights, the nodes, their links, the cell where a node's
entries start under each setting (among the values or the likelihoods), and the values.
"""


def program_of(
    members: Sequence[tuple[Network, float]], listed: Sequence[str], columns: dict[str, int]
) -> Program:
    """Describe networks whose unlisted variables have codes at these ``columns``."""
    vectors = all_vectors([members[0][0].variable(name).size for name in listed]).astype(np.intp)
    settings = dict(zip(listed, vectors.T, strict=True))
    nodes: list[tuple[int, ...]] = []
    links, cells, n_values, n_likelihoods = [(0, 0)], [], 0, 0
    for member, _ in members:
        widths = [math.prod(f.parent_sizes) * isinstance(f, LikelihoodForm) for f in member.forms]
        starts = n_likelihoods + np.cumsum([0, *widths]), n_values + member.flat_tables.starts
        visits = member.topological_order[::-1]
        turns = {name: at for at, name in enumerate(member.names_at(visits), len(nodes))}
        for node in visits:
            cpd, is_likelihood, first_link = member.cpds[node], widths[node] > 0, len(links)
            own, stride = np.full(len(vectors), starts[not is_likelihood][node]), 1
            for variable in reversed((*cpd.parent_variables, cpd.variable)):
                if variable.name in settings:
                    own += settings[variable.name] * stride
                elif variable.size > 1:
                    links.append((turns[variable.name], stride))
                stride *= variable.size
            column = -1 if cpd.name in settings or cpd.variable.size == 1 else columns[cpd.name]
            nodes.append((column, cpd.variable.size, first_link, len(links), is_likelihood))
            cells.append(own)
        n_likelihoods, n_values = starts[0][-1], starts[1][-1]
    tables = [member.flat_tables.values for member, _ in members]
    member_starts = np.cumsum([0, *(len(member.cpds) for member, _ in members)])
    log_weights = np.log([weight for _, weight in members])
    values = np.concatenate(tables) if tables[1:] else tables[0]
    return member_starts, log_weights, np.array(nodes), np.array(links), np.array(cells), values


class ByRow:
    """Runs a network's program on a batch, with the ``most`` steps and cells for a row."""

    def __init__(self, network: Network, targets: Scope, most: tuple[int, int]) -> None:
        self.targets, self.most, names = targets, most, network.names_at(targets)
        build = partial(program_of, [(network, 1.0)], names, network.positions)
        self.program = network.memo(("program", names), build)
        self.sizes = [network.sizes[node] for node in targets]
        self.n_vectors = n = math.prod(self.sizes)
        self.plan = Plan("elimination", True, n * len(network.cpds), n, 24 * n)
        """What a complete row costs."""

    def joint(self, cases: Cases) -> Estimate:
        """Give the targets' joint. The rows that were given up are those that are not exact."""
        steps, log_evidence, joint = self._run(cases, self.n_vectors)
        return Estimate(log_evidence, joint, steps >= 0)

    def marginals(self, cases: Cases) -> Estimate:
        """Give the targets' marginals, side by side."""
        found, axes = self.joint(cases), range(1, len(self.sizes) + 1)
        joint = found.values.reshape(len(cases), *self.sizes)
        sums = [joint.sum(tuple(other for other in axes if other != axis)) for axis in axes]
        return found._replace(values=np.hstack([found.values[:, :0], *sums]).clip(max=1.0))

    def steps(self, cases: Cases) -> Indices:
        """Give what each row would cost, or -1 if that is too much, without computing anything."""
        return self._run(cases, 0)[0]

    def _run(self, cases: Cases, n_vectors: int) -> tuple[Indices, Floats, Floats]:
        n_rows, done = len(cases), 0
        densities = [logs for _, logs in sorted(cases.log_densities.items())]
        likelihoods = np.hstack([np.empty((n_rows, 0)), *densities])
        evidence = np.ascontiguousarray(cases.codes), np.ascontiguousarray(likelihoods)
        found = np.empty(n_rows, dtype=np.intp), np.zeros(n_rows), np.zeros((n_rows, n_vectors))
        while done < n_rows:
            done = eliminate_rows(self.program, self.most, evidence, done, found)
        found[0][~is_plain(cases, self.targets)] = -1
        return found


def is_plain(cases: Cases, targets: Scope) -> Flags:
    """Flag the rows that a program can answer: those with no soft evidence or known target."""
    is_hard = [(rows == 1).all(axis=1) for rows in cases.likelihoods.values()]
    return np.logical_and.reduce([(cases.codes[list(targets)] < 0).all(axis=0), *is_hard])


def has_program(network: Network) -> bool:
    """Say whether every node is of a form that a program can hold."""
    return all(isinstance(form, TableForm | LikelihoodForm) for form in network.forms)


@compiled
def eliminate_rows(
    program: Program, most: tuple[int, int], evidence: Arrays, first_row: int, found: Arrays
) -> int:
    """Fill in the steps, log evidence and joint of some rows. Give the first that is still to do.

    If the joint has no columns, only the steps are counted. If it has fewer than there are
    settings, the last listed variables are summed out.
    """
    member_starts, log_weights, nodes, links, cells, values = program
    (most_steps, most_cells), (codes, log_likelihoods) = most, evidence
    steps, log_evidence, joint = found
    (n_nodes, n_settings), n_vectors, widest = cells.shape, joint.shape[1], 1
    for node in range(n_nodes):
        widest = max(widest, nodes[node, _SIZE] * (nodes[node, _COLUMN] >= 0))
    # P(member, setting, evidence) is held as exp(logs) * products.
    logs = np.empty(n_settings * len(log_weights))
    products = np.empty(len(logs))
    states, last_axes = np.empty(n_nodes, np.intp), np.empty(n_nodes, np.intp)
    unknown, counter = np.empty(n_nodes, np.intp), np.zeros(_MOST_AXES, np.intp)
    factors = np.empty((2 * n_nodes, 4), np.intp)  # Each node's table, then each node's sum.
    axes = np.empty((len(links) + n_nodes * _MOST_AXES, 4), np.intp)
    sums, terms, local = np.empty(most_cells), np.empty(widest), np.empty(n_settings * widest)
    # One variable's axes in the factors that have no other, and in the wide ones. For each of the
    # latter, its strides along the sum, and where it is being read.
    narrow, wide = np.empty(2 * n_nodes, np.intp), np.empty(2 * n_nodes, np.intp)
    strides, moves = np.empty((2 * n_nodes, _MOST_AXES), np.intp), np.empty(2 * n_nodes, np.intp)

    def multiply(at: int, value: float) -> None:
        product = products[np.uintp(at)] * value
        if product < _SMALL_PRODUCT:
            logs[at] += np.log(products[at]) + np.log(value)
            product = 1.0
        products[np.uintp(at)] = product

    def add_factor(factor: int, start: int, step: int, first_axis: int, end_axis: int) -> None:
        factors[factor, _START], factors[factor, _STEP] = start, step
        factors[factor, _AXES], factors[factor, _AXES_END] = first_axis, end_axis
        for axis in range(first_axis, end_axis):
            axes[axis, _FACTOR], axes[axis, _NEXT] = factor, last_axes[axes[axis, _NODE]]
            last_axes[axes[axis, _NODE]] = axis

    def line_up(node: int, first_axis: int) -> tuple[int, int, int, int]:
        """Find a variable's factors, and give their sum its axes. A used factor has none left."""
        own, end_axis, n_cells, n_narrow, n_wide = last_axes[node], first_axis, 1, 0, 0
        while own >= 0 and n_cells < 1 << _MOST_AXES:
            first, end = factors[axes[own, _FACTOR], _AXES], factors[axes[own, _FACTOR], _AXES_END]
            if end - first == 1:
                narrow[n_narrow], n_narrow = own, n_narrow + 1
            elif end > first:
                for slot in range(_MOST_AXES):
                    strides[n_wide, slot] = 0
                for axis in range(first, end):
                    other, slot = axes[axis, _NODE], first_axis
                    if axis == own or n_cells >= 1 << _MOST_AXES:
                        continue
                    while slot < end_axis and axes[slot, _NODE] != other:
                        slot += 1
                    if slot == end_axis:
                        axes[slot, _NODE], axes[slot, _STRIDE] = other, n_cells
                        end_axis, n_cells = end_axis + 1, n_cells * nodes[other, _SIZE]
                    strides[n_wide, slot - first_axis] = axes[axis, _STRIDE]
                wide[n_wide], moves[n_wide], n_wide = own, 0, n_wide + 1
            own = axes[own, _NEXT]
        return end_axis, n_cells, n_narrow, n_wide

    def locate(axis: int, setting: int) -> tuple[int, int, bool]:
        """Give a factor's first entry, its stride along an axis, and whether it is a sum."""
        factor = axes[axis, _FACTOR]
        step = factors[factor, _STEP]
        start = factors[factor, _START] + (setting * step if step else cells[factor, setting])
        return start, axes[axis, _STRIDE], step > 0

    def multiply_narrow(n_narrow: int, setting: int, size: int) -> float:
        """Multiply the narrow factors into ``local``, and give the log of a scale taken out."""
        first, peak, is_scaled = setting * size, -np.inf, False
        for state in range(size):
            terms[state], local[np.uintp(first + state)] = 0.0, 1.0
        for slot in range(n_narrow):
            start, stride, is_sum = locate(narrow[slot], setting)
            for state in range(size):
                entry, at = np.uintp(start + state * stride), np.uintp(first + state)
                value = sums[entry] if is_sum else values[entry]
                product = local[at] * value
                if product < _SMALL_PRODUCT:
                    terms[state] += np.log(local[at]) + np.log(value)
                    product, is_scaled = 1.0, True
                local[at] = product
        for state in range(size if is_scaled else 0):
            terms[state] += np.log(local[first + state])
            peak = max(peak, terms[state])
        for state in range(size if is_scaled else 0):
            local[first + state] = np.exp(terms[state] - peak) if peak > -np.inf else 1.0
        return peak if is_scaled else 0.0

    def sum_cell(n_wide: int, setting: int, size: int) -> float:
        """Multiply ``local`` by the wide factors, and sum it to one cell."""
        first, total = setting * size, 0.0
        for state in range(0 if n_wide else size):
            total += local[np.uintp(first + state)]
        for slot in range(n_wide):
            start, stride, is_sum = locate(wide[slot], setting)
            start, total = start + moves[slot], 0.0
            for state in range(size):
                entry = np.uintp(start + state * stride)
                term = terms[state] if slot else local[np.uintp(first + state)]
                terms[state] = term = term * (sums[entry] if is_sum else values[entry])
                total += term
        return total

    def advance(first_axis: int, end_axis: int, n_wide: int) -> None:
        """Move the wide factors on to the next cell. After the last, the counter is 0 again."""
        for axis in range(end_axis - first_axis):
            is_last = counter[axis] == nodes[axes[first_axis + axis, _NODE], _SIZE] - 1
            move = -counter[axis] if is_last else 1
            counter[axis] += move
            for slot in range(n_wide):
                moves[slot] += move * strides[slot, axis]
            if not is_last:
                break

    def add_likelihood(row: int, own: int, node: int, move: int, axis: int, start: int) -> int:
        """Turn log likelihoods along one axis into a factor. Give its end in ``sums``, or -1."""
        size, stride = nodes[axes[axis, _NODE], _SIZE], axes[axis, _STRIDE]
        is_safe = start + n_settings * size <= most_cells
        for setting in range(n_settings if is_safe and n_vectors else 0):
            first, peak = cells[node, setting] + move, -np.inf
            for state in range(size):
                peak = max(peak, log_likelihoods[row, first + state * stride])
            logs[own + setting] += peak
            for state in range(size):
                value = np.exp(log_likelihoods[row, first + state * stride] - peak)
                sums[start + setting * size + state] = value
                is_safe &= value >= _SMALLEST_SUM
        axes[axis, _STRIDE] = 1
        add_factor(node, start, size, axis, axis + 1)
        return start + n_settings * size if is_safe else -1

    def look_up(row: int, member: int) -> tuple[int, int, int]:
        """Give the numbers of unknown variables, of axes, and of sums, which is -1 to give up."""
        own, n_unknown, n_axes, n_sums = member * n_settings, 0, 0, 0
        for node in range(member_starts[member], member_starts[member + 1]):
            column = nodes[node, _COLUMN]
            states[node], last_axes[node] = codes[column, row] if column >= 0 else 0, -1
        for node in range(member_starts[member], member_starts[member + 1]):
            if states[node] < 0 and last_axes[node] < 0:  # With nothing known below, it sums to 1.
                continue
            move, first_axis = 0, n_axes
            unknown[n_unknown], n_unknown = node, n_unknown + (states[node] < 0)
            for link in range(nodes[node, _LINKS], nodes[node, _LINKS_END]):
                other, stride = links[link, _NODE], links[link, _STRIDE]
                axes[n_axes, _NODE], axes[n_axes, _STRIDE] = other, stride
                move, n_axes = move + max(states[other], 0) * stride, n_axes + (states[other] < 0)
            if nodes[node, _IS_LIKELIHOOD] and n_axes > first_axis:
                fits = n_axes == first_axis + 1 and n_sums >= 0
                n_sums = add_likelihood(row, own, node, move, first_axis, n_sums) if fits else -1
            elif nodes[node, _IS_LIKELIHOOD]:
                for setting in range(n_settings):
                    logs[own + setting] += log_likelihoods[row, cells[node, setting] + move]
            elif n_axes > first_axis:
                add_factor(node, move, 0, first_axis, n_axes)
            elif n_vectors:
                for setting in range(n_settings):
                    multiply(own + setting, values[np.uintp(cells[node, setting] + move)])
        return n_unknown, n_axes, n_sums

    def sum_out(member: int, n_unknown: int, n_axes: int, n_sums: int, cost: int) -> int:
        """Sweep the variables, taking each sum of about the least size. Give the steps so far."""
        own, bound = member * n_settings, _FEW_CELLS
        while n_unknown and cost <= most_steps:
            n_left, least = 0, 1 << 62
            for turn in range(n_unknown):
                node, size = unknown[turn], nodes[unknown[turn], _SIZE]
                end_axis, n_cells, n_narrow, n_wide = line_up(node, n_axes)
                if n_cells > bound:
                    unknown[n_left], n_left, least = node, n_left + 1, min(least, n_cells)
                    continue
                cost += n_settings * size * (n_narrow + n_cells * (n_wide + 1))
                if n_sums + n_settings * n_cells > most_cells or cost > most_steps:
                    cost = most_steps + 1
                    break
                for setting in range(n_settings if n_vectors else 0):
                    log_scale = multiply_narrow(n_narrow, setting, size)
                    logs[own + setting] += log_scale
                for cell in range(n_cells if n_vectors else 0):
                    for setting in range(n_settings):
                        total = sum_cell(n_wide, setting, size)
                        cost = cost if total >= _SMALLEST_SUM else most_steps + 1
                        sums[n_sums + setting * n_cells + cell] = total
                        if end_axis == n_axes:
                            multiply(own + setting, total)
                    advance(n_axes, end_axis, n_wide)
                for slot in range(n_wide):
                    factors[axes[wide[slot], _FACTOR], _AXES_END] = 0
                add_factor(n_nodes + node, n_sums, n_cells, n_axes, end_axis)
                n_sums, n_axes = n_sums + n_settings * n_cells, end_axis
            n_unknown, bound = n_left, least
        return cost

    spent = 0
    for row in range(first_row, len(steps)):
        cost = n_nodes * n_settings
        for member in range(len(log_weights)):
            for at in range(member * n_settings, (member + 1) * n_settings):
                logs[at], products[at] = log_weights[member], 1.0
            n_unknown, n_axes, n_sums = look_up(row, member)
            cost = cost if n_sums >= 0 else most_steps + 1
            cost = sum_out(member, n_unknown, n_axes, n_sums, cost)
        steps[row], spent = cost if cost <= most_steps else -1, spent + cost
        if n_vectors and cost <= most_steps:
            log_evidence[row] = _normalise(logs, products, n_settings, joint[row])
        if spent > _STEPS_PER_CALL:
            return row + 1
    return len(steps)


@compiled
def _normalise(logs: Floats, products: Floats, n_settings: int, joint: Floats) -> float:
    """Add up the members' settings in ``joint``, and give the log evidence."""
    largest, total, n_hidden = -np.inf, 0.0, n_settings // len(joint)
    for at in range(len(logs)):
        logs[at] += np.log(products[at])
        largest = max(largest, logs[at])
    if largest == -np.inf:
        return largest
    for at in range(len(logs)):
        share = np.exp(logs[at] - largest)
        joint[at % n_settings // n_hidden] += share
        total += share
    for vector in range(len(joint)):
        joint[vector] /= total
    return largest + np.log(total)

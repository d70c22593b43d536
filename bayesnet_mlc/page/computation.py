"""A network's variables, parameters and elimination plans, as ``script/types.d.ts`` has them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bayesnet_mlc._typing import Matrix
from bayesnet_mlc.errors import BayesNetError, TooLargeError, option
from bayesnet_mlc.inference.continuous import split_numbers
from bayesnet_mlc.inference.exact.schedule import schedule_for_any_evidence
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.forms import AdditiveForm, Form, GaussianForm, TableForm
from bayesnet_mlc.network.gaps import GapModel
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.kernel import Kernel
from bayesnet_mlc.network.label_forest import GatedCPD, GatedForm
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, pooled_members
from bayesnet_mlc.network.text import PIECE_LENGTHS, RUN, RUN_LENGTHS, TOKEN, Vocabulary
from bayesnet_mlc.network.trees import Trees
from bayesnet_mlc.network.variable import ContinuousVariable, Variable

Json = dict[str, Any]

MOST_JOINT_LABELS = 16
"""The page lists every set of this many binary labels in about a tenth of a second."""
MOST_OPERATIONS = 2**24
"""Of one answer. A browser takes up to a second for them, and 250 MB."""

_FNV_OFFSET, _FNV_PRIME = 0xCBF29CE484222325, 0x100000001B3  # Those of 64-bit FNV-1a.


class Prose(Variable):
    """Stands for a column of text among the page's variables."""


class Networks:
    """All that the page needs in order to compute. Everything is known by its place in a list.

    ``kept`` names the targets whose joint distribution the plans are to keep.
    """

    def __init__(self, source: AnyNetwork, kept: Sequence[str], allows_rows: bool) -> None:
        self.variables: dict[Variable, int] = {}
        self.inputs: dict[Input, Json] = {}
        self.kept, self._allows_rows, self._operations = tuple(kept), allows_rows, 0
        self.pool = [
            {
                "weight": share,
                "networks": [self._network(*member) for member in mixture.weighted_members()],
            }
            for mixture, share in pooled(source)
        ]

    def place(self, variable: Variable) -> int:
        """Give a variable's number. The members of a pool may each have their own of one name."""
        return self.variables.setdefault(variable, len(self.variables))

    def _network(self, network: Network, weight: float) -> Json:
        order = network.topological_order
        nodes = [self._node(network.cpds[at], network.forms[at]) for at in order]
        if network.input and network.input not in self.inputs:
            self.inputs[network.input] = self._input(network.input)
        return {
            "weight": weight,
            "input": list(self.inputs).index(network.input) if network.input else None,
            "nodes": nodes,
            **self._plan(
                network, {network.variables[node].name: at for at, node in enumerate(order)}
            ),
        }

    def _node(self, cpd: CPD, form: Form) -> Json:
        parents = [self.place(v) for v in cpd.parent_variables if not v.is_continuous]
        family = {"variable": self.place(cpd.variable), "parents": parents}
        if isinstance(form, TableForm):
            return family | {"form": "table", "table": form.table}
        if isinstance(form, GaussianForm):
            table = np.concatenate(
                [form.intercept[..., None], form.weights, form.sd[..., None]], -1
            )
            numeric = list(map(self.place, form.numeric))
            return family | {"form": "gaussian", "numeric": numeric, "table": table}
        if isinstance(form, AdditiveForm) and not form.function:
            return family | {
                "form": "additive",
                "intercept": form.intercept,
                "weights": form.weights,
                "parentWeights": form.parent_weights,
                "gaps": form.gaps and _gaps(form.gaps),
            }
        if isinstance(form, GatedForm):
            return family | self._gated(form.node)
        raise BayesNetError(
            f"The node {cpd.name!r} is a {type(cpd).__name__}, which runs Python code that a page "
            "cannot hold. A page takes tables, Gaussian nodes and logistic nodes: fit a chain "
            "with estimator='logistic' or 'ridge'."
        )

    def _gated(self, node: GatedCPD) -> Json:
        """Give a label tree's node as an additive one, which the node above it can switch off."""
        self._spend(node.weights.shape[1])
        sign, (first, *others) = (1 if node.variable.positive else -1), node.intercepts
        has_gate = len(node.parents) > bool(others)
        return {
            "form": "additive",
            "intercept": sign * np.array([first]),
            "weights": sign * node.weights.toarray().astype(np.float64),
            "parentWeights": sign * (np.array([*others, *[first] * has_gate]) - first),
            "gaps": None,
            "isGated": has_gate,
        }

    def _input(self, node: Input) -> Json:
        if holds_rows(node) and not self._allows_rows:
            raise BayesNetError(
                "This model's kernel or tree nodes were fitted by an earlier release, and give "
                "training rows away. Fit it again to make it safe to pass on. If the page's "
                f"readers may see the data, pass {option('allow_training_rows', True)}."
            )
        if node.coded or not isinstance(node.text, Vocabulary | None):
            raise BayesNetError(
                "The features pass through a text_encoder or a classifier, which is Python code "
                "that a page cannot hold. Fit the chain with the built-in words and nodes."
            )
        texts = [
            self.place(Prose(name, ("",))) for name in (node.text.columns if node.text else ())
        ]
        numeric = [self.place(ContinuousVariable(name)) for name in node.numeric]
        places = dict(zip(node.numeric, numeric, strict=True))
        places.update(zip(node.text.columns if node.text else (), texts, strict=True))
        return {
            "numeric": numeric,
            "categories": list(map(self.place, node.categories)),
            "blankCodes": [variable.code(None) for variable in node.categories],
            "means": node.means,
            "bounds": node.bounds,
            "flagged": [places[name] for name in node.flagged],
            "fillers": node.fillers,
            "folded": bool(node.text and node.text.folded),
            "kernel": node.kernel and _kernel(node.kernel),
            "trees": node.trees and _trees(node.trees),
            # JavaScript's \S differs from Unicode's in two characters.
            "token": TOKEN.pattern.replace(r"\S", r"\P{White_Space}"),
            "pieceLengths": PIECE_LENGTHS,
            "run": RUN.pattern,
            "runLengths": RUN_LENGTHS,
            "blocks": [
                {
                    "kind": block.kind,
                    "columns": [texts[at] for at in block.columns],
                    "length": block.length,
                    "hashes": np.array(list(map(_hash, block.terms)), np.uint64),
                    "rareHashes": block.hashes.astype(np.float64),
                    "nHashes": block.n_hashes,
                    "weights": block.weights,
                }
                for block in (node.text.blocks if node.text else ())
            ],
        }

    def _plan(self, network: Network, nodes: dict[str, int]) -> Json:
        """Give the terms and steps of one plan, which serves whatever is observed."""
        discrete, blocks = split_numbers(network) if network.continuous else (network, [])
        numbers = {block.node.name: block.variables for block in blocks}
        schedule = schedule_for_any_evidence(discrete, self.kept, _too_large)
        self._spend(schedule.plan.cost)
        for block in blocks:
            n_settings = math.prod(network.variable(name).size for name in block.node.parents)
            # A step of this takes a tenth of the time of a step of elimination.
            self._spend(n_settings * len(block.variables) ** 3 // 10)

        def scope(positions: Sequence[int]) -> list[int]:
            found = (discrete.variables[at] for at in positions)
            return [self.place(variable) for variable in found if variable.name not in numbers]

        terms: list[Json] = []
        factors: list[list[int]] = []  # Each of the schedule's factors, as a product of the page's.
        for leaf in schedule.leaves:
            start = len(terms)
            for at in (*leaf.tables, *leaf.functions):
                variable, family = discrete.variables[at], (*discrete.parent_positions[at], at)
                own = [nodes[v.name] for v in numbers.get(variable.name, [variable])]
                terms.append({"scope": scope(family), "nodes": own})
            terms += [
                {"scope": own, "nodes": []} for at in leaf.likelihoods if (own := scope([at]))
            ]
            factors.append(list(range(start, len(terms))))
        factors += [[len(terms) + at] for at in range(len(schedule.steps))]
        steps = [
            {
                "operands": [part for operand in step.operands for part in factors[operand]],
                "removed": scope([] if step.removed is None else [step.removed]),
                "scope": scope(schedule.scopes[step.result]),
            }
            for step in schedule.steps
        ]
        last = {"operands": factors[schedule.root], "removed": [], "scope": scope(schedule.targets)}
        return {"terms": terms, "steps": [*steps, last]}

    def _spend(self, operations: float) -> None:
        self._operations += int(operations)
        if self._operations > MOST_OPERATIONS:
            raise _too_large(self._operations)


def holds_rows(node: Input) -> bool:
    """Say whether training rows could be recovered from a chain's landmarks or leaves."""
    return any(part and part.holds_rows for part in (node.kernel, node.trees))


def pooled(source: AnyNetwork) -> list[tuple[Network | Mixture, float]]:
    """Give a pool's members and weights. The first is drawn: the heaviest that is no chain."""
    return sorted(pooled_members(source), key=lambda pair: (bool(pair[0].inputs), -pair[1]))


def _gaps(gaps: GapModel) -> Json:
    return {"rates": gaps.rates, "parts": gaps.parts, "wholes": gaps.wholes}


def _kernel(kernel: Kernel) -> Json:
    return {
        "points": _sparse_rows(kernel.points(kernel.landmarks)),
        "shift": kernel.shift,
        "scales": kernel.scales,
        "gamma": kernel.gamma,
        "unitLength": kernel.unit_length,
    }


def _trees(trees: Trees) -> Json:
    arrays = "roots", "columns", "thresholds", "children", "offsets"
    return {name: getattr(trees, name) for name in arrays} | {
        "nColumns": trees.n_columns,
        "leaves": _sparse_rows(trees.values),
        "isProbability": trees.is_probability.tolist(),
        "isBinary": trees.is_binary.tolist(),
    }


def _sparse_rows(matrix: Matrix) -> Json:
    rows = sparse.csr_array(matrix)
    starts, columns = rows.indptr.astype(np.int32), rows.indices.astype(np.int32)
    return {"starts": starts, "columns": columns, "values": rows.data}


def _too_large(operations: int) -> TooLargeError:
    return TooLargeError(
        f"An exact answer takes {operations:,} operations or more, and a page, which never "
        f"approximates, may take {MOST_OPERATIONS:,}. Use fewer parents a node, fewer members, or "
        f"a chain of up to {MOST_JOINT_LABELS} labels: commonest_labels and --commonest pick them."
    )


def _hash(term: str) -> int:
    """Give the FNV-1a hash, so that the page can recognise a term without listing it."""
    value = _FNV_OFFSET
    for byte in term.encode(errors="replace"):
        value = (value ^ byte) * _FNV_PRIME % 2**64
    return value

"""The saved form of networks, losses and estimators.

The tags and field names are part of the file format: they stay, whatever a class comes to be
called. Everything is rebuilt through its constructor, which checks it.
"""

import dataclasses
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from bayesnet_mlc.analysis.conformal import Conformal
from bayesnet_mlc.decisions.constraints import AtLeastOne, AtMostOne, ExactlyOne, Implies
from bayesnet_mlc.decisions.mistakes import CostMatrix, HammingLoss, SubsetLoss
from bayesnet_mlc.decisions.overlap import FBetaLoss, JaccardLoss
from bayesnet_mlc.decisions.rank import NDCGAtK, PrecisionAtK, RankLoss
from bayesnet_mlc.decisions.thresholds import AveragedF1Loss, check_thresholds
from bayesnet_mlc.decisions.tree_distance import TreeDistanceLoss
from bayesnet_mlc.decisions.wrappers import Abstain, LabelCount
from bayesnet_mlc.encoding.discretise import Cuts
from bayesnet_mlc.encoding.profile import Profile
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.exchange.record import Record, check_fields, typed_record
from bayesnet_mlc.exchange.value_records import Scalar
from bayesnet_mlc.inference.settings import Budget
from bayesnet_mlc.models.base import LabelClasses, NetworkClassifier, check_prediction_options
from bayesnet_mlc.network import classifier, logistic  # noqa: F401  (registers their nodes)
from bayesnet_mlc.network.cpd import CPD, SAVED_NODES, Strengths
from bayesnet_mlc.network.gaps import GapModel
from bayesnet_mlc.network.gaussian import GaussianCPD
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.kernel import Kernel
from bayesnet_mlc.network.label_forest import LabelForest
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.text import Terms, TextFeatures, TransformedText, Vocabulary
from bayesnet_mlc.network.trees import Trees
from bayesnet_mlc.network.variable import Variable

Names = tuple[str, ...]

ESTIMATORS = {
    "AugmentedNaiveBayes": "augmented",
    "AutoClassifier": "auto",
    "BayesNetClassifier": "bayes_net",
    "BinaryRelevance": "chains",
    "ChainEnsemble": "chains",
    "LabelTree": "label_tree",
    "MultiLabelBayesNet": "multilabel_net",
    "ProbabilisticClassifierChain": "chains",
}
"""Each one's tag, which is its public name, and its module. Loading imports only that one."""

_FITTED = {
    "network_": AnyNetwork,
    "classes_": np.ndarray | list[np.ndarray],
    "feature_names_": Names,
    "n_features_in_": int,
    "ignored_features_": list[str],
    "single_target_": bool,
}
_Family = tuple[int, tuple[int, ...], tuple[int, ...]]
_TALLY = {
    "members": list[tuple[list[_Family], tuple[Any, ...], float]],
    "variables": tuple[Variable, ...],
    "counts": list[np.ndarray],
}


def _variable(
    name: str,
    states: tuple[Scalar | tuple[Scalar, ...], ...],
    edges: tuple[float, ...] | None,
    missing_state: bool,
    pooled: bool,
    ordered: bool,
    positive_state: Any,
) -> Variable:
    return Variable(name, states, edges, missing_state, pooled, ordered, positive_state)


def _schema(
    kinds: dict[str, str],
    states: dict[str, tuple[Any, ...]],
    units: dict[str, str],
    zones: dict[str, str | None],
    left_out: dict[str, str],
    read_options: dict[str, Any],
    named: bool,
    recorded: bool,
    derived: dict[str, tuple[str, str]],
    current: bool,
) -> Schema:
    return Schema(
        kinds, states, units, zones, left_out, read_options, named, recorded, derived, current
    )


def _kernel(
    landmarks: np.ndarray | sparse.csr_array,
    shift: np.ndarray,
    scales: np.ndarray,
    gamma: float,
    unit_length: bool,
    holds_rows: bool,
) -> Kernel:
    flags = {"unit_length": unit_length, "holds_rows": holds_rows}
    return Kernel(landmarks, shift=shift, scales=scales, gamma=gamma, **flags)


def _gap_model(rates: np.ndarray, parts: np.ndarray, wholes: np.ndarray) -> GapModel:
    return GapModel(rates, parts, wholes)


def _trees(
    n_columns: int,
    roots: np.ndarray,
    columns: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: sparse.csr_array,
    offsets: np.ndarray,
    is_probability: np.ndarray,
    is_binary: np.ndarray,
    names: Names,
    holds_rows: bool,
) -> Trees:
    splits = roots, columns, thresholds, children
    return Trees(n_columns, *splits, values, offsets, is_probability, is_binary, names, holds_rows)


def _input(
    name: str,
    numeric: Names,
    categories: tuple[Variable, ...],
    means: np.ndarray,
    coded: bool,
    kernel: Kernel | None,
    text: TextFeatures | None,
    trees: Trees | None,
    bounds: np.ndarray | None,
    flagged: Names,
    fillers: np.ndarray | None,
    marks_gaps: bool,
) -> Input:
    encoders: dict[str, Any] = {"kernel": kernel, "text": text, "trees": trees}
    encoders |= {"bounds": bounds, "flagged": flagged, "fillers": fillers, "marks_gaps": marks_gaps}
    return Input(numeric, categories, means=means, name=name, coded=coded, **encoders)


def _terms(
    kind: str,
    columns: tuple[int, ...],
    length: float,
    terms: Names,
    weights: np.ndarray,
    hashes: np.ndarray,
    n_hashes: int,
) -> Terms:
    return Terms(kind, columns, length, terms, weights, hashes, n_hashes)


def _vocabulary(columns: Names, blocks: tuple[Terms, ...], folded: bool) -> Vocabulary:
    return Vocabulary(columns, blocks, folded)


def _transformed_text(columns: Names, transformer: Any, width: int) -> TransformedText:
    return TransformedText(columns, transformer, width)


def _gaussian(
    name: str,
    parents: Names,
    intercept: np.ndarray,
    sd: np.ndarray,
    weights: dict[str, np.ndarray],
    asinh: tuple[float, float] | None,
    limits: tuple[float, float] | None,
    strengths: Strengths | None,
) -> GaussianCPD:
    return GaussianCPD(
        name, parents, intercept, sd, weights, asinh=asinh, limits=limits, strengths=strengths
    )


def _network(cpds: tuple[CPD, ...], targets: Names, hidden: Names, layout: dict | None) -> Network:
    return Network(cpds, targets, hidden=hidden, layout=layout)


def _mixture(members: tuple[Network, ...], weights: np.ndarray) -> Mixture:
    return Mixture(members, weights)


def _label_forest(
    labels: tuple[Variable, ...],
    input: Input,
    parents: np.ndarray,
    coefficients: sparse.csr_array,
    intercepts: np.ndarray,
    offsets: np.ndarray,
    always_tagged: bool,
) -> LabelForest:
    return LabelForest(labels, input, parents, coefficients, intercepts, offsets, always_tagged)


def _pool(members: tuple[Network | Mixture, ...], weights: np.ndarray) -> Pool:
    return Pool(members, weights)


def _conformal(
    model: NetworkClassifier, coverage: float, by_class: bool, least_scores: np.ndarray
) -> Conformal:
    return Conformal(model, coverage, by_class, least_scores)


def _dataclass_record(cls: type) -> Record:
    names = [field.name for field in dataclasses.fields(cls)]
    return Record(cls, lambda value: {name: getattr(value, name) for name in names}, cls)


def _constraint_record(cls: type) -> Record:
    return Record(cls, lambda rule: {"labels": rule.labels}, lambda labels: cls(*labels))


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def estimator_record(tag: str) -> Record:
    """Give the record of one of the `ESTIMATORS`, which imports it and its learners."""
    cls: type[NetworkClassifier] = getattr(
        import_module(f"bayesnet_mlc.models.{ESTIMATORS[tag]}"), tag
    )

    def fields(model: NetworkClassifier) -> dict[str, Any]:
        fitted = {name: value for name, value in vars(model).items() if _is_fitted_name(name)}
        return model.get_params(deep=False) | fitted

    def build(**found: Any) -> NetworkClassifier:
        fitted = {name: found.pop(name) for name in list(found) if _is_fitted_name(name)}
        model = cls(**found)
        if fitted:  # The prototype of a chain's nodes is not fitted.
            check_fields(fitted, _FITTED)
            if isinstance(fitted["classes_"], list):
                fitted["classes_"] = LabelClasses(fitted["classes_"])
            model.__dict__ |= fitted
            _check_model(model)
        return model

    return Record(cls, fields, build)


def _check_model(model: NetworkClassifier) -> None:
    network = model.network_
    features = {name for node in network.inputs for name in node.features}
    features |= set(network.features)
    n_targets = len(network.targets)
    if not n_targets or (model.single_target_ and n_targets > 1):
        raise ValueError("the model's targets are not its network's")
    if not model.feature_names_ or not features <= {
        *model.feature_names_,
        *getattr(model.schema_, "derived", ()),
    }:
        raise ValueError("the model's features are not its network's")
    if not isinstance(model.schema_, Schema) or model.schema_.names != model.feature_names_:
        raise ValueError("the model's schema is not of its features")
    check_prediction_options(model)
    check_thresholds(getattr(model, "thresholds_", None), network.targets)
    if hasattr(model, "tally_"):
        _check_tally(model.tally_)


def _check_tally(plain: dict[str, Any]) -> None:
    """Check the counts to which ``partial_fit`` adds, as no constructor does."""
    from bayesnet_mlc.learning.tables.tally import Tally

    check_fields(plain, _TALLY)
    tally = Tally.from_plain(plain)
    sizes = dict(enumerate(variable.size for variable in tally.variables))
    for scope, counts in tally.counts.items():
        fits = counts.shape == tuple(sizes[at] for at in scope)
        if not fits or not (np.isfinite(counts) & (counts >= 0)).all():
            raise ValueError("the model's counts do not fit its variables")


def _node_record(cls: type[CPD]) -> Record:
    types = {"variable": Variable, "parents": Names, **cls.saved_fields}

    def build(**found: Any) -> CPD:
        check_fields(found, types)
        variable = found.pop("variable")
        return cls(variable.name, variable, **found)

    return Record(cls, lambda node: {name: getattr(node, name) for name in types}, build)


def model_records(estimators: Iterable[str] = ESTIMATORS) -> dict[str, Record]:
    """Give the record for each tag, with those of all the kinds of node defined so far."""
    nodes = {tag: _node_record(cls) for tag, cls in SAVED_NODES.items()}
    return nodes | _RECORDS | {tag: estimator_record(tag) for tag in estimators}


_RECORDS: dict[str, Record] = {
    "Variable": typed_record(Variable, _variable, shared=True),
    "Schema": typed_record(Schema, _schema),
    "Profile": _dataclass_record(Profile),
    "Kernel": typed_record(Kernel, _kernel, shared=True),
    "GapModel": typed_record(GapModel, _gap_model),
    "Trees": typed_record(Trees, _trees, shared=True),
    "Terms": typed_record(Terms, _terms),
    "Vocabulary": typed_record(Vocabulary, _vocabulary, shared=True),
    "TransformedText": typed_record(TransformedText, _transformed_text, shared=True),
    "Input": typed_record(Input, _input, shared=True),
    "GaussianCPD": typed_record(GaussianCPD, _gaussian),
    "Network": typed_record(Network, _network, shared=True),
    "Mixture": typed_record(Mixture, _mixture),
    "LabelForest": typed_record(LabelForest, _label_forest),
    "Pool": typed_record(Pool, _pool),
    "Conformal": typed_record(Conformal, _conformal),
    "Budget": _dataclass_record(Budget),
    "Cuts": _dataclass_record(Cuts),
    "Abstain": _dataclass_record(Abstain),
    "AveragedF1Loss": _dataclass_record(AveragedF1Loss),
    "LabelCount": _dataclass_record(LabelCount),
    "AtLeastOne": _constraint_record(AtLeastOne),
    "AtMostOne": _constraint_record(AtMostOne),
    "ExactlyOne": _constraint_record(ExactlyOne),
    "Implies": _constraint_record(Implies),
    "CostMatrix": _dataclass_record(CostMatrix),
    "FBetaLoss": _dataclass_record(FBetaLoss),
    "HammingLoss": _dataclass_record(HammingLoss),
    "JaccardLoss": _dataclass_record(JaccardLoss),
    "PrecisionAtK": _dataclass_record(PrecisionAtK),
    "NDCGAtK": _dataclass_record(NDCGAtK),
    "TreeDistanceLoss": _dataclass_record(TreeDistanceLoss),
    "RankLoss": _dataclass_record(RankLoss),
    "SubsetLoss": _dataclass_record(SubsetLoss),
}

"""The saved form of networks, losses and estimators.

A class's name is its tag. Tags and field names are part of the file format, so a change to either
needs a migration. Everything is rebuilt through its constructor, which checks it.
"""

import dataclasses
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import numpy as np
from numpy import ndarray
from scipy.sparse import csr_array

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
from bayesnet_mlc.inference.engine import Budget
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
    "classes_": ndarray | list[ndarray],
    "feature_names_": Names,
    "n_features_in_": int,
    "ignored_features_": list[str],
    "single_target_": bool,
}
_Family = tuple[int, tuple[int, ...], tuple[int, ...]]
_TALLY = {
    "members": list[tuple[list[_Family], tuple[Any, ...], float]],
    "variables": tuple[Variable, ...],
    "counts": list[ndarray],
}

_FIELDS: dict[type, dict[str, Any]] = {
    Variable: {
        "name": str,
        "states": tuple[Scalar | tuple[Scalar, ...], ...],
        "edges": tuple[float, ...] | None,
        "missing_state": bool,
        "pooled": bool,
        "ordered": bool,
        "positive_state": Any,
    },
    Schema: {
        "kinds": dict[str, str],
        "states": dict[str, tuple[Any, ...]],
        "units": dict[str, str],
        "zones": dict[str, str | None],
        "left_out": dict[str, str],
        "read_options": dict[str, Any],
        "named": bool,
        "recorded": bool,
        "derived": dict[str, tuple[str, str]],
        "current": bool,
    },
    Kernel: {
        "landmarks": ndarray | csr_array,
        "shift": ndarray,
        "scales": ndarray,
        "gamma": float,
        "unit_length": bool,
        "holds_rows": bool,
    },
    GapModel: {"rates": ndarray, "parts": ndarray, "wholes": ndarray},
    Trees: {
        "n_columns": int,
        "roots": ndarray,
        "columns": ndarray,
        "thresholds": ndarray,
        "children": ndarray,
        "values": csr_array,
        "offsets": ndarray,
        "is_probability": ndarray,
        "is_binary": ndarray,
        "names": Names,
        "holds_rows": bool,
    },
    Terms: {
        "kind": str,
        "columns": tuple[int, ...],
        "length": float,
        "terms": Names,
        "weights": ndarray,
        "hashes": ndarray,
        "n_hashes": int,
    },
    Vocabulary: {"columns": Names, "blocks": tuple[Terms, ...], "folded": bool},
    TransformedText: {"columns": Names, "transformer": Any, "width": int},
    Input: {
        "name": str,
        "numeric": Names,
        "categories": tuple[Variable, ...],
        "means": ndarray,
        "coded": bool,
        "kernel": Kernel | None,
        "text": TextFeatures | None,
        "trees": Trees | None,
        "bounds": ndarray | None,
        "flagged": Names,
        "fillers": ndarray | None,
        "marks_gaps": bool,
    },
    GaussianCPD: {
        "name": str,
        "parents": Names,
        "intercept": ndarray,
        "sd": ndarray,
        "weights": dict[str, ndarray],
        "asinh": tuple[float, float] | None,
        "limits": tuple[float, float] | None,
        "strengths": Strengths | None,
    },
    Network: {"cpds": tuple[CPD, ...], "targets": Names, "hidden": Names, "layout": dict | None},
    Mixture: {"members": tuple[Network, ...], "weights": ndarray},
    LabelForest: {
        "labels": tuple[Variable, ...],
        "input": Input,
        "parents": ndarray,
        "coefficients": csr_array,
        "intercepts": ndarray,
        "offsets": ndarray,
        "always_tagged": bool,
    },
    Pool: {"members": tuple[Network | Mixture, ...], "weights": ndarray},
    Conformal: {
        "model": NetworkClassifier,
        "coverage": float,
        "by_class": bool,
        "least_scores": ndarray,
    },
}
_SHARED = Variable, Kernel, Trees, Vocabulary, TransformedText, Input, Network
_DATACLASSES = (
    *(Profile, Budget, Cuts, Abstain, AveragedF1Loss, LabelCount, CostMatrix, FBetaLoss),
    *(HammingLoss, JaccardLoss, PrecisionAtK, NDCGAtK, TreeDistanceLoss, RankLoss, SubsetLoss),
)
_CONSTRAINTS = AtLeastOne, AtMostOne, ExactlyOne, Implies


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


_RECORDS = {
    record.cls.__name__: record
    for record in (
        *(typed_record(cls, types, shared=cls in _SHARED) for cls, types in _FIELDS.items()),
        *map(_dataclass_record, _DATACLASSES),
        *map(_constraint_record, _CONSTRAINTS),
    )
}

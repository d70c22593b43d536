"""Models and parts of the reproduction by name. Listing them imports nothing heavy."""

from typing import Any

import bayesnet_mlc
from bayesnet_mlc.errors import BayesNetError, check_choice, listing

_STRUCTURES = ("naive", "tan", "hcs", "superparent", "aode", "kdb", "auto", "boosted")
_MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "br": ("BinaryRelevance", {}),
    "cc": ("ProbabilisticClassifierChain", {"method": "greedy"}),
    "pcc": ("ProbabilisticClassifierChain", {}),
    "ecc": ("ChainEnsemble", {"method": "greedy"}),
    "epcc": ("ChainEnsemble", {}),
    **{name: ("AugmentedNaiveBayes", {"structure": name}) for name in _STRUCTURES},
    "full": ("AugmentedNaiveBayes", {"structure": "full", "numeric": "gaussian"}),
    "labeltree": ("LabelTree", {}),
    "mlbn": ("MultiLabelBayesNet", {}),
    "bn": ("BayesNetClassifier", {}),
    "best": ("AutoClassifier", {}),
}

MODEL_NAMES = tuple(_MODELS)
N_FOLDS = 3
PARTS = ("table1", "table2", "table3", "defaults", "augmented")


def make_model(name: str, /, **params: Any) -> Any:
    """Give an unfitted model by its short name, one of ``MODEL_NAMES``.

    Examples
    --------
    >>> make_model("cc", C=0.5)
    ProbabilisticClassifierChain(C=0.5, method='greedy')
    """
    check_choice("model", name, MODEL_NAMES)
    class_name, preset = _MODELS[name]
    model = getattr(bayesnet_mlc, class_name)(**preset)
    known = model.get_params()
    if unknown := [key for key in params if key.partition("__")[0] not in known]:
        raise BayesNetError(
            f"The model {name!r} has no parameter {listing(unknown)}. "
            f"It takes {listing(known, most=len(known))}."
        )
    return model.set_params(**params)


def as_model(model: Any) -> Any:
    """Give the estimator for a short name, and refuse what is neither."""
    if isinstance(model, str):
        return make_model(model)
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise BayesNetError(f"A model must be an estimator instance or a name, not {model!r}.")
    return model

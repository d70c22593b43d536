"""How the fields of each earlier format become today's. No other module knows of old files."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.network.variable import Variable, match_key
from bayesnet_mlc.values.polarity import POLAR_PAIRS

Fields = dict[str, Any]

_ADDED: dict[int, dict[str, Fields]] = {
    2: {
        "Input": {"text": None, "trees": None},
        "Network": {"hidden": (), "layout": None},
        "graph": {"hidden": ()},
    },
    3: {
        "ClassifierCPD": {"gaps": None},
        "GaussianCPD": {"limits": None},
        "Input": {"bounds": None, "flagged": (), "fillers": None, "marks_gaps": False},
        "Kernel": {"holds_rows": True},
        "Trees": {"holds_rows": True},
        "LogisticCPD": {"gaps": None},
        "Terms": {"hashes": np.empty(0, np.uint32), "n_hashes": 1},
        "Vocabulary": {"folded": False},
        "Schema": {"derived": {}, "current": False},
        "Variable": {"pooled": False, "ordered": False, "positive_state": None},
    },
}
"""The fields that each format added to a type, with the values that keep the earlier answers."""


def migrated(tag: str, fields: Fields, version: int) -> Fields:
    """Bring one object's decoded fields from format ``version`` to the current one."""
    for later in (each for each in _ADDED if each > version):
        fields = _ADDED[later].get(tag, {}) | fields
        if "network_" in fields:
            fields = _MODEL_STEPS[later](tag, fields)
    return _with_earlier_positive(fields) if tag == "Variable" and version < 3 else fields


def _with_earlier_positive(fields: Fields) -> Fields:
    """Keep the positive state of a label such as ("fraud", "not fraud"), which was the last."""
    states = fields["states"]
    first, *others = keys = [match_key(state) for state in states]
    if len(keys) != 2 or 1 in keys:
        return fields
    is_first = isinstance(first, str) and (others[0] == 0 or (others[0], first) in POLAR_PAIRS)
    if Variable(fields["name"], states).positive == (not is_first):
        return fields
    return fields | {"positive_state": states[not is_first]}


def _model_to_2(tag: str, fields: Fields) -> Fields:
    schema = Schema.from_network(
        fields["network_"],
        fields["feature_names_"],
        fields["date_features_"],
        fields["ignored_features_"],
        named="feature_names_in_" in fields,
    )
    return fields | {"schema_": schema}


def _model_to_3(tag: str, fields: Fields) -> Fields:
    if fields.get("em_tol") == 1e-7:  # The default now leaves it to the learner.
        fields = fields | {"em_tol": None}
    return {name: value for name, value in fields.items() if name != "date_features_"}


_MODEL_STEPS: dict[int, Callable[[str, Fields], Fields]] = {2: _model_to_2, 3: _model_to_3}

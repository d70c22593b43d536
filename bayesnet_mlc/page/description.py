"""A model as the data of its page: the ``Description`` of ``script/types.d.ts``."""

import math
from collections.abc import Mapping
from typing import Any

from bayesnet_mlc.decisions.constraints import count_bounds
from bayesnet_mlc.decisions.decision import LossLike, as_loss, own_loss
from bayesnet_mlc.decisions.loss import LabelSpace
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.errors import BayesNetError, TooLargeError, counted
from bayesnet_mlc.exchange.zones import utc_offsets
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.pool import AnyNetwork, Pool
from bayesnet_mlc.network.variable import ContinuousVariable, Variable, range_names
from bayesnet_mlc.page.computation import MOST_JOINT_LABELS, Json, Networks, Prose, pooled
from bayesnet_mlc.page.drawing import card, drawing
from bayesnet_mlc.page.losses import rules
from bayesnet_mlc.page.wording import Wording, date_labels, isolated
from bayesnet_mlc.plots.selection import weighted_graph, without_groupings
from bayesnet_mlc.values.numbers import PERCENT, SHARE

_KINDS = "states", "bins", "number", "text"
"""From the strictest to the freest. A field takes what every variable of its name can read."""


def describe(
    model: Any,
    target: str | None,
    loss: LossLike | None,
    support: Mapping[frozenset[str], float] | None,
    wording: Wording,
    allows_rows: bool,
) -> Json:
    """Gather the page's data, or refuse a model that the page could not answer exactly."""
    source = network_of(model)
    schema = getattr(model, "schema_", Schema({}))
    drawn = pooled(source)[0][0]
    own = [source.variable(name) for name in source.targets if name not in source.continuous]
    has_joint = math.prod(variable.size for variable in own) <= 2**MOST_JOINT_LABELS
    bounds = count_bounds(getattr(model, "constraints", ()), own)
    if bounds and not has_joint:
        raise TooLargeError(
            f"A page applies constraints to up to {MOST_JOINT_LABELS} labels, and the model has "
            f"{len(own)}. Fit fewer labels, or drop the constraints."
        )
    kept = own if has_joint and (len(own) > 1 or bounds) else []
    networks = Networks(source, [variable.name for variable in kept], allows_rows)
    for column in {column: None for column, _ in schema.derived.values()}:
        if all(variable.name != column for variable in networks.variables):
            networks.place(ContinuousVariable(column))  # A date that counts only by its parts.
    graph = without_groupings(weighted_graph(drawn), drawn)
    wording.check(networks.variables, [*graph, *schema.names])
    usual = model.profile_.usual_ranges if hasattr(model, "profile_") else {}
    variables = [_variable(v, source, schema, wording, usual) for v in networks.variables]

    targets = _targets(source, target) if target or not own else own
    places, is_own = list(map(networks.place, targets)), targets == own
    if loss is None:
        is_bare = model is source and not has_joint
        loss = ("hamming" if is_bare else own_loss(model)) if is_own else "subset"
    space = LabelSpace(targets, getattr(model, "thresholds_", None))
    labels = variables[places[0]]["stateLabels"] if places else []

    cards = {}
    for node in drawn.inputs:
        cards[node.name] = card(None, counted(len(node.features), "feature"), [])
    for at in (networks.place(v) for v in drawn.variables if v.name in graph):
        described = variables[at]
        cards[described["name"]] = card(
            at, described["label"], described["stateLabels"], described["kind"] == "bins"
        )
    limits = zip(bounds.coefficients, bounds.lower, bounds.upper, strict=True) if bounds else ()
    return {
        "variables": variables,
        "fields": _fields(variables, [*schema.names, *drawn.positions]),
        "targets": places,
        "kept": list(map(networks.place, kept)),
        "bounds": [
            {"coefficients": row.tolist(), "lower": int(lower), "upper": int(upper)}
            for row, lower, upper in limits
        ],
        "inputs": list(networks.inputs.values()),
        "pool": networks.pool,
        "rules": rules(as_loss(loss), space, labels, has_joint) if targets else [],
        **drawing(graph, cards, [v.name for v in targets], support, drawn.layout),
    }


def _targets(network: AnyNetwork, name: str | None) -> list[Variable]:
    """Give the variable of this name, or else the one with the most children, if any has states."""
    if name is None:
        graph = network.graph
        barred = {*network.hidden, *getattr(network, "differing", ())}
        discrete = [v for v in network.variables if v.size > 1 and v.name not in barred]
        return sorted(
            discrete, key=lambda v: (graph.out_degree(v.name), graph.degree(v.name)), reverse=True
        )[:1]
    if (variable := network.variable(name)).is_continuous:
        raise BayesNetError(
            f"The target of a page needs states to decide among, and {name!r} is a number. "
            "Choose another: every number's mean and spread are shown in any case."
        )
    if isinstance(network, Pool):
        network.require_shared([name], "decision about that")
    return [variable]


def _fields(variables: list[Json], order: list[str]) -> list[int]:
    """Give a variable for each field of the form: texts first, features as in the data, targets."""
    fields: dict[str, int] = {}
    for at in sorted(range(len(variables)), key=lambda at: _KINDS.index(variables[at]["kind"])):
        if variables[at]["role"] != "hidden":
            fields.setdefault(variables[at]["name"], at)
    places = [fields[name] for name in dict.fromkeys([*order, *fields]) if name in fields]
    return sorted(
        places, key=lambda at: (variables[at]["role"] == "target", variables[at]["kind"] != "text")
    )


def _variable(
    variable: Variable,
    source: AnyNetwork,
    schema: Schema,
    wording: Wording,
    usual: Mapping[str, Any],
) -> Json:
    name, column = variable.name, schema.kinds.get(variable.name)
    is_date, origin = column == "date", schema.derived.get(name)
    zone = schema.zones.get(name) if schema.current else None
    is_clock = column == "clock" or (origin is not None and origin[1] == "hour")
    unit = "" if is_date or is_clock else schema.units.get(name, "")
    if isinstance(variable, Prose) or variable.is_continuous:
        kind, states = "number" if variable.is_continuous else "text", []
    else:
        kind, states = (
            "states" if variable.edges is None else "bins",
            list(map(str, variable.states)),
        )
    if len(set(states)) < len(states):  # Such as 1 and "1".
        states = list(map(repr, variable.states))
    labels = states
    if all(isinstance(state, float) for state in variable.states):
        labels = [label.removesuffix(".0") for label in labels]
    if is_date and variable.edges and variable.own_states == range_names(variable.edges):
        labels = date_labels(variable, zone)
    if states == ["0", "1"] and name in source.targets and len(source.targets) > 1:
        labels = ["no", "yes"]
    is_unrecorded = column is None and not origin and variable not in source.variables
    named = wording.named_states(variable)
    roles = {"target": source.targets, "hidden": source.hidden, "feature": source.positions}
    return {
        "name": name,
        "label": wording.label(name),
        "role": next((role for role, names in roles.items() if name in names), "input"),
        "kind": kind,
        "states": states,
        "stateLabels": [isolated(named.get(at, label)) for at, label in enumerate(labels)],
        "isPositiveNamed": variable.positive in named,
        "isShared": name not in getattr(source, "differing", ()),
        "positive": variable.positive,
        "edges": variable.cuts or (),
        "other": len(variable.own_states) if variable.pooled else None,
        "asinh": getattr(variable, "asinh", None),
        "limits": getattr(variable, "limits", None),
        "unit": isolated(wording.units.get(name, unit)),
        "usual": usual.get(name),
        "isFlag": None if is_unrecorded else kind == "number" and column == "boolean",
        "isDate": is_date,
        "isClock": is_clock,
        "isFraction": unit in (PERCENT, SHARE),
        "zone": zone and utc_offsets(zone),
        "origin": origin,
    }

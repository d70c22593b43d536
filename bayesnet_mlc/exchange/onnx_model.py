"""A network of tables as an ONNX model, which goes from raw cells to the class's probabilities.

Complete rows are look-ups, made for all of them at once. A loop takes each other row through the
elimination plan, on tables cut down to what the row leaves open, so memory never grows with both
the rows and the tables.
"""

import json
from collections.abc import Callable
from functools import cache, reduce
from itertools import count
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesnet_mlc._version import __version__
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.errors import BayesNetError, TooLargeError, listing
from bayesnet_mlc.exchange.declarations import table_of
from bayesnet_mlc.exchange.zones import utc_offsets
from bayesnet_mlc.inference.exact.schedule import Schedule, schedule_for_any_evidence
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.forms import TableForm
from bayesnet_mlc.network.mixture import Mixture
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import Pool
from bayesnet_mlc.network.variable import MISSING, Variable

if TYPE_CHECKING:
    from onnx import ModelProto

    from bayesnet_mlc.exchange.onnx_graph import Graph, Tensor

OUTPUT = "probabilities"
MOST_CELLS = 2**27
"""Of all tables together, and of one step for an empty row. An ONNX file holds 2 GB at most."""

_DOUBLE, _INTEGER, _STRING, _FLAG = 11, 7, 8, 9  # ONNX's codes of element types.
_ML_DOMAIN, _OPSETS, _IR_VERSION = "ai.onnx.ml", {"": 18, "ai.onnx.ml": 4}, 9
_LOG_OF_ZERO = -1e30  # Runtimes disagree about sums over infinities.
_DAY = 86400


def to_onnx(model: Any) -> "ModelProto":
    """Convert a network of tables with one class to ONNX. This needs the extra ``onnx``.

    The result has one input of shape [rows] for each column that the network uses, by its name.
    Text is given as strings, with ``""`` for a gap. All else is given as doubles, with NaN for a
    gap: truth values as 0 and 1, durations in seconds, and dates in seconds since 1970 in UTC.
    Gaps and unseen categories are summed out exactly, as `predict_proba` does it.

    Parameters
    ----------
    model : fitted model, Network or Mixture

    Returns
    -------
    onnx.ModelProto
        Its output ``probabilities`` is rows × classes, and NaN in a row that is impossible. Its
        metadata lists the ``classes`` as JSON.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> rain = bm.TableCPD("rain", ["no", "yes"], [], [0.5, 0.5])
    >>> grass = bm.TableCPD("grass", ["dry", "wet"], ["rain"], [[0.75, 0.25], [0.0, 1.0]])
    >>> [own.name for own in to_onnx(Network([rain, grass], targets=["rain"])).graph.input]
    ['grass']
    """
    source = _checked(model)
    try:
        from onnx import helper

        from bayesnet_mlc.exchange.onnx_graph import Graph
    except ModuleNotFoundError as error:
        raise BayesNetError("to_onnx needs the package onnx: pip install onnx") from error
    schema, target = getattr(model, "schema_", Schema({})), source.variable(source.targets[0])
    taken = {OUTPUT, *source.positions, *schema.names}
    graph = Graph(name for at in count() if (name := f"t{at}") not in taken)
    codes = _feature_codes(graph, source, schema)
    logs = [
        _log_joint(graph, member, codes).then("Unsqueeze", [0]) + np.log(weight)
        for member, weight in source.weighted_members()
    ]
    joint = graph.add("Concat", *logs, axis=0).then("ReduceLogSumExp", [0], keepdims=0)
    is_possible = joint.then("ReduceMax", [1]).then("Greater", _LOG_OF_ZERO / 2)
    result = graph.add("Where", is_possible, joint.then("Softmax"), np.nan, name=OUTPUT)
    exported = helper.make_model(
        graph.finished((result, _DOUBLE, ["rows", target.size])),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="bayesnet-mlc",
        producer_version=__version__,
    )
    helper.set_model_props(exported, {"classes": json.dumps(target.states, default=str)})
    return exported


def _checked(model: Any) -> Network | Mixture:
    source = network_of(model)
    if isinstance(source, Pool):
        reason = "is a pool of several networks. Fit AutoClassifier with max_members=1, or"
    elif len(source.targets) != 1 or len(getattr(model, "constraints", ())):
        reason = "has several targets, none, or constraints. For each target,"
    elif not all(isinstance(f, TableForm) for m, _ in source.weighted_members() for f in m.forms):
        reason = "has logistic or Gaussian nodes. Instead,"
    elif not source.features or {OUTPUT, ""} & set(source.features):
        raise BayesNetError(
            f"An ONNX model needs inputs, and none can be named '' or {OUTPUT!r}. This network's "
            f"features are [{listing(source.features)}]."
        )
    else:
        return source
    raise BayesNetError(
        f"ONNX takes a network of tables with one class, and this model {reason} fit "
        "AugmentedNaiveBayes('boosted'). Any model runs in Python from its saved file."
    )


def _feature_codes(
    graph: "Graph", source: Network | Mixture, schema: Schema
) -> dict[str, "Tensor"]:
    """Declare the inputs in the order of the training columns, and give each feature's codes."""
    origins = {name: schema.derived.get(name, (name, None)) for name in source.features}
    columns = [column for column, _ in origins.values()]
    cells, codes = {}, {}
    for name in dict.fromkeys([*(name for name in schema.names if name in columns), *columns]):
        is_text = name in origins and _is_text(source.variable(name))
        cells[name] = graph.input(_STRING if is_text else _DOUBLE, ["rows"], name)
    for name, (column, part) in origins.items():
        values = _date_part(cells[column], part, schema.zones.get(column)) if part else cells[name]
        codes[name] = _codes(values, source.variable(name))
    return codes


def _is_text(variable: Variable) -> bool:
    return variable.cuts is None and not all(isinstance(s, Real) for s in variable.own_states)


def _codes(cells: "Tensor", variable: Variable) -> "Tensor":
    """Encode a column as `Variable.encode` does, with `MISSING` for what is to be summed out."""
    from onnx.numpy_helper import from_array

    blank, other = (max(variable.code(cell), MISSING) for cell in (None, object()))
    encoder = {"domain": _ML_DOMAIN, "default_int64": other}
    if _is_text(variable):
        known = {text: variable.code(text) for text in _spellings(variable)} | {"": blank}
        known |= {str(state): code for code, state in enumerate(variable.states)}
        codes = [max(code, MISSING) for code in known.values()]
        return cells.then("LabelEncoder", keys_strings=list(known), values_int64s=codes, **encoder)
    if variable.cuts is not None:
        found = _n_below(variable.cuts, cells)
    else:
        keys = from_array(np.array(variable.own_states, dtype=np.float64))
        codes = list(range(len(variable.own_states)))
        found = cells.then("LabelEncoder", keys_tensor=keys, values_int64s=codes, **encoder)
    return cells.then("IsNaN").then("Where", blank, found)


def _spellings(variable: Variable) -> list[str]:
    """ONNX cannot fold case in every script, so the usual other spellings are listed."""
    cases = str.lower, str.upper, str.capitalize, str.title
    return [case(str(state)) for state in variable.own_states for case in cases]


def _n_below(cuts: Any, values: "Tensor") -> "Tensor":
    is_above = values.column().then("Greater", np.array([*cuts, np.inf]))
    return is_above.then("Cast", to=_INTEGER).then("ReduceSum", [1], keepdims=0)


def _date_part(seconds: "Tensor", part: str, zone: str | None) -> "Tensor":
    if zone:
        changes, offsets = utc_offsets(zone)
        seconds += seconds.graph.add("Gather", offsets, _n_below(changes - 0.5, seconds // 1))
    if part == "hour":
        return seconds % _DAY / 3600
    if part == "weekday":
        return (seconds // _DAY + 3) % 7 + 1
    # The calendar repeats after 400 years. Counted from March, each year ends in its leap day.
    day = (seconds // _DAY + 719_468) % 146_097
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day -= year * 365 + year // 4 - year // 100
    return ((day * 5 + 2) // 153 + 2) % 12 + 1


def _log_joint(graph: "Graph", network: Network, features: dict[str, "Tensor"]) -> "Tensor":
    """Give log P(class, what each row observes), as rows × classes."""
    schedule, (target,) = _schedule(network), map(network.position, network.targets)
    unknown = next(iter(features.values())).then("Min", MISSING)
    by_name = dict(features)
    for name, (feature, groups) in network.groupings.items():
        by_name[name] = graph.add(
            "Gather", np.append(groups, MISSING).astype(int), features[feature]
        )
    codes = graph.add(
        "Concat", *(by_name.get(n, unknown).column() for n in network.positions), axis=1
    )
    tables = {}
    for scope, nodes, *_ in schedule.leaves:
        for node in nodes:
            family, table = [*network.parent_positions[node], node], table_of(network.cpds[node])
            # A variable with one state is in no scope, and its axis goes.
            axes = [family.index(at) for at in (*scope, *set(family).difference(scope))]
            with np.errstate(divide="ignore"):
                logs = np.maximum(np.log(table.transpose(axes)), _LOG_OF_ZERO)
            tables[node] = graph.constant(logs.reshape(logs.shape[: len(scope)]))

    n_classes, needed = network.sizes[target], sorted(schedule.free - {target})
    known = codes.then("Max", 0)
    total = unknown.then("Cast", to=_DOUBLE).column().then("Mul", np.zeros(n_classes))
    for scope, nodes, *_ in schedule.leaves:
        given = [at for at in scope if at != target]  # The class is always the last axis.
        for cells in map(tables.get, nodes):
            if given:
                cells = graph.add("GatherND", cells, known.then("Gather", given, axis=1))
            total += cells if target in scope or not given else graph.add("Unsqueeze", cells, [1])
    if not needed:
        return total
    lowest = codes.then("Gather", needed, axis=1).then("ReduceMin", [1], keepdims=0)
    rows = lowest.then("Less", 0).then("NonZero").then("Transpose")
    open_rows = codes.then("GatherND", rows)
    found = _for_each(open_rows, n_classes, lambda row: _eliminated(row, schedule, tables))
    return total.then("ScatterND", rows, found)


def _schedule(network: Network) -> Schedule:
    schedule = schedule_for_any_evidence(network, network.targets, _too_large)
    cells = max(schedule.plan.largest_factor, sum(table_of(cpd).size for cpd in network.cpds))
    if cells > MOST_CELLS:
        raise _too_large(cells)
    return schedule


def _too_large(cells: int) -> TooLargeError:
    return TooLargeError(
        f"Summing out this network's cells takes tables of {cells:,} cells, and an ONNX model "
        f"may have {MOST_CELLS:,}. Fit one with fewer parents a node."
    )


def _for_each(rows: "Tensor", width: int, answer: Callable[["Tensor"], "Tensor"]) -> "Tensor":
    """Stack the answers to a matrix's rows, of which there may be none."""
    body = type(rows.graph)(rows.graph.names)
    turn, goes_on = body.input(_INTEGER, []), body.input(_FLAG, [])
    result = answer(body.add("Gather", rows, turn)).then("Expand", [width])
    loop = body.finished((goes_on.then("Identity"), _FLAG, []), (result, _DOUBLE, [width]))
    n_rows = rows.then("Shape").then("Gather", 0)
    return n_rows.then("Loop", True, body=loop).then("Reshape", [-1, width])


def _eliminated(codes: "Tensor", schedule: Schedule, tables: dict[int, "Tensor"]) -> "Tensor":
    """Run the plan for one row. An observed variable's axis is cut to its one state."""
    body, sizes = codes.graph, list(schedule.network.sizes)
    starts = codes.then("Max", 0)
    ends = codes.then("Less", 0).then("Where", sizes, codes.then("Add", 1))

    @cache
    def limits(scope: tuple[int, ...]) -> list["Tensor"]:
        return [own.then("Gather", list(scope)) for own in (starts, ends)]

    # A leaf of evidence has no factor, since the cuts have done its work.
    factors: list[list[Tensor]] = [
        [body.add("Slice", tables[n], *limits(scope)) if scope else tables[n] for n in nodes]
        for scope, nodes, *_ in schedule.leaves
    ]
    for operands, removed, result in schedule.steps:
        whole = [removed] * (removed is not None) + list(schedule.scopes[result])
        parts = []
        for operand in operands:
            lacking = [axis for axis, at in enumerate(whole) if at not in schedule.scopes[operand]]
            parts += [body.add("Unsqueeze", f, lacking) if lacking else f for f in factors[operand]]
        product = [reduce(lambda a, b: body.add("Add", a, b), parts)] if parts else []
        if removed is not None:
            product = [body.add("ReduceLogSumExp", *product, [0], keepdims=0)]
        factors.append(product)
    return reduce(lambda a, b: body.add("Add", a, b), factors[schedule.root])

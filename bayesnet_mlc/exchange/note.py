"""A comment that carries what a network file cannot: true names, state types, bins and targets.

Other tools skip it. An entry applies only while the file still lists the states that it was
written for, so a file edited by hand is read as it stands.
"""

import json
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.declarations import Declaration
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_MARK = "bayesnet-mlc-note:"
_NOTE = re.compile(rf"^(?://|% //|<!--) {_MARK}(\S+)", re.MULTILINE)


def write_note(network: Network, declarations: Sequence[Declaration]) -> str:
    """Describe the variables that the declarations do not give in full, as one word."""
    entries = {}
    for variable, (name, states, _, _) in zip(network.variables, declarations, strict=True):
        if variable != Variable(name, tuple(states)):
            own = [
                s if isinstance(s, str | int | float | None) else str(s) for s in variable.states
            ]
            entries[name] = [states, variable.name, own, variable.edges, variable.missing_state]
    note = json.dumps({"targets": network.targets, "variables": entries}, separators=(",", ":"))
    return _MARK + quote(note, safe=",:[]").replace("-", "%2D")  # XML comments forbid "--".


def noted_network(declarations: Sequence[Declaration], text: str) -> Network:
    """Build a file's network, restoring what its note holds if it has one."""
    variables = {name: Variable(name, tuple(states)) for name, states, _, _ in declarations}
    targets: list[str] = []
    if found := _NOTE.search(text):
        try:
            targets = _apply(json.loads(unquote(found[1])), variables)
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            ArithmeticError,
            RecursionError,
        ):
            raise BayesNetError(f"The comment {_MARK}... is damaged. Delete its line.") from None
    cpds = []
    for name, _, parents, table in declarations:
        *given, own = family = [variables[member] for member in (*parents, name)]
        unpadded = table[tuple(slice(1 if v.size == 1 else None) for v in family)]
        cpds.append(Declaration(own.name, own, [v.name for v in given], unpadded).to_cpd())
    return Network(cpds, targets)


def _apply(note: Any, variables: dict[str, Variable]) -> list[str]:
    """Put the noted variables in place of the file's, and give the targets."""
    for name, (written, *fields) in note["variables"].items():
        if name in variables and list(variables[name].states) == written:
            variables[name] = Variable(*fields)
    names = {variable.name for variable in variables.values()}
    return [name for name in note["targets"] if name in names]

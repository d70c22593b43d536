"""Names as each file format can hold them, and the note that brings the true ones back.

A spelling suits all the readers of its format: bnlearn, pgmpy, pyAgrum, SamIam and GeNIe.

The note is a comment, which other tools skip. It carries the true names, the types of states, bins
and roles. An entry applies only while the file still lists the states that it was written for, so
a file edited by hand is read as it stands.
"""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any
from urllib.parse import quote, unquote

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.declarations import Declaration
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.variable import Variable

_SIGNS = {"<=": "le_", ">=": "ge_", "<": "lt_", ">": "gt_", "+": "_plus"}
_BIF_KEYWORDS = {
    "network",
    "variable",
    "probability",
    "property",
    "type",
    "discrete",
    "table",
    "default",
}
_NET_KEYWORDS = {
    *("net", "class", "node", "discrete", "continuous", "decision", "utility", "function"),
    *("instance", "temporal", "potential", "data", "experience", "NaN", "__Map__"),
}
_NOTE_MARK = "bayesnet-mlc-note:"
_NOTE = re.compile(rf"^(?://|% //|<!--) {_NOTE_MARK}(\S+)", re.MULTILINE)
# What JSON of the wrong shape, or nested too deep, can raise on its way into a Variable.
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)
_NOT_XML = re.compile("[^\x20-\x7e\xa0-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def distinct_spellings(
    texts: Iterable[str], spell: Callable[[str], str], ignore_case: bool = False
) -> list[str]:
    """Spell each text, numbering clashes. A text that needs no change has first claim."""
    fold = str.lower if ignore_case else str
    given = list(texts)
    written = [spell(text) for text in given]
    taken: set[str] = set()
    numbers: dict[str, int] = {}
    for at in sorted(range(len(given)), key=lambda at: written[at] != given[at]):
        stem = written[at]
        while fold(written[at]) in taken:
            numbers[stem] = numbers.get(stem, 1) + 1
            written[at] = spell(f"{stem}_{numbers[stem]}")
        taken.add(fold(written[at]))
    return written


def bif_name(text: str) -> str:
    """Spell a variable for BIF."""
    word = _word(text, "", _BIF_KEYWORDS)
    # pgmpy finds these two keywords even inside a name, if a number could follow.
    return re.sub(r"(table|default)(?=[\deE])", lambda keyword: keyword[0].title(), word)


def bif_state(text: str) -> str:
    """Spell a state for BIF, where it may also start with a whole number."""
    if re.fullmatch(r"-?\d+|\d+(?![eE])[A-Za-z_]\w*", text, re.ASCII):
        return text
    return _word(text, ".?%-", _BIF_KEYWORDS)


def net_name(text: str) -> str:
    """Spell a variable for NET."""
    word = _word(text, "", _NET_KEYWORDS)
    return word + "_" * word.endswith("node")  # pgmpy takes any "node " for a declaration.


def net_state(text: str) -> str:
    """Spell a state for NET, where it is quoted."""
    text = _plain(text).replace("%", "pct")  # bnlearn sees a comment even inside quotes.
    return re.sub(r'(?:[^!-~]|[,(){}"\\]|/(?=[/*]))+', "_", text) or "_"


def xdsl_id(text: str) -> str:
    """Spell a variable or a state for XDSL, where it must start with a letter."""
    word = _word(text, "", set())
    return "x" * word.startswith("_") + word


def xml_text(text: str) -> str:
    """Spell anything for XML, which has no control characters and whose readers trim space."""
    return _NOT_XML.sub("_", " ".join(text.split())) or "_"


def write_note(network: Network, declarations: Sequence[Declaration]) -> str:
    """Describe, as one word, what the declarations of the network's variables do not say."""
    entries = {}
    for variable, node in zip(network.variables, declarations, strict=True):
        if variable != Variable(node.name, tuple(node.states)):
            own = [
                s if isinstance(s, str | int | float | None) else str(s) for s in variable.states
            ]
            entries[node.name] = [
                node.states,
                variable.name,
                own,
                variable.edges,
                variable.missing_state,
                variable.pooled,
                variable.ordered,
                None if variable.positive_state is None else own[variable.positive],
            ]
    note: dict[str, Any] = {
        "targets": network.targets,
        "hidden": network.hidden,
        "variables": entries,
    }
    if list(network.topological_order) != sorted(network.topological_order):
        note["order"] = [node.name for node in declarations]  # XDSL must list parents first.
    text = quote(json.dumps(note, separators=(",", ":")), safe=",:[]")
    return _NOTE_MARK + text.replace("-", "%2D")  # XML comments forbid "--".


def noted_network(declarations: Sequence[Declaration], text: str) -> Network:
    """Build a file's network, restoring what its note holds if it has one."""
    variables = {node.name: Variable(node.name, tuple(node.states)) for node in declarations}
    targets: list[str] = []
    hidden: list[str] = []
    if found := _NOTE.search(text):
        try:
            note = json.loads(unquote(found[1]))
            targets, hidden = _apply_note(note, variables)
            places = {name: at for at, name in enumerate(note.get("order", ()))}
        except _DAMAGE:
            raise BayesNetError(
                f"The comment {_NOTE_MARK}... is damaged. Delete its line."
            ) from None
        declarations = sorted(declarations, key=lambda node: places.get(node.name, len(places)))
    cpds = []
    for node in declarations:
        *given, own = family = [variables[member] for member in (*node.parents, node.name)]
        unpadded = node.table[tuple(slice(1 if v.size == 1 else None) for v in family)]
        cpds.append(Declaration(own.name, own, [v.name for v in given], unpadded).to_cpd())
    layout = {variables[node.name].name: node.position for node in declarations if node.position}
    return Network(cpds, targets, hidden=hidden, layout=layout)


def _apply_note(note: Any, variables: dict[str, Variable]) -> list[list[str]]:
    """Put the noted variables in place of the file's, and give the targets and the hidden ones."""
    for name, (written, *fields) in note["variables"].items():
        if name in variables and list(variables[name].states) == written:
            variables[name] = Variable(*fields)
    names = {variable.name for variable in variables.values()}
    return [
        [name for name in note.get(role, ()) if name in names] for role in ("targets", "hidden")
    ]


def _word(text: str, signs: str, keywords: set[str]) -> str:
    word = re.sub(r"[<>]=?|\+", lambda sign: _SIGNS[sign[0]], _plain(text))
    word = re.sub(rf"[^\w{signs}]+", "_", word, flags=re.ASCII)
    if not re.match("[A-Za-z_]", word):
        word = f"_{word}"
    return f"{word}_" if word in keywords else word


def _plain(text: str) -> str:
    """Put an interval into words, and take accents off letters."""
    text = re.sub(r"\A\((\S+), (\S+)[\])]\Z", r"\1_to_\2", text)
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))

"""Networks to and from the files of other tools."""

import gzip
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import pandas as pd

from bayesnet_mlc._file_kinds import NETWORK, kind_by_ending, kind_by_start, mismatch
from bayesnet_mlc._files import atomic_write, open_bytes, parse_xml, read_text
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import (
    BayesNetError,
    FileFormatError,
    TooLargeError,
    check_choice,
    listing,
    warn,
)
from bayesnet_mlc.exchange import spelling
from bayesnet_mlc.exchange.archive import is_archive
from bayesnet_mlc.exchange.bif import bif_lines, parse_bif
from bayesnet_mlc.exchange.declarations import Declaration, Declared, table_of
from bayesnet_mlc.exchange.graph_files import annotated_graph, dot_lines, graphml_lines
from bayesnet_mlc.exchange.net import net_lines, parse_net
from bayesnet_mlc.exchange.tabulate import table_network
from bayesnet_mlc.exchange.xdsl import parse_xdsl, xdsl_lines
from bayesnet_mlc.exchange.xmlbif import parse_xmlbif, xmlbif_lines
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.network.network import Network
from bayesnet_mlc.network.pool import AnyNetwork


class _TableFormat(NamedTuple):
    lines: Callable[[Sequence[Declaration], str], Iterable[str]]
    spell_name: Callable[[str], str]
    spell_state: Callable[[str], str]
    ignores_case: bool = False
    parents_first: bool = False


class _Respelling(NamedTuple):
    variable: str
    state: str | None
    written: str


_TABLE_FORMATS = {
    "bif": _TableFormat(bif_lines, spelling.bif_name, spelling.bif_state, ignores_case=True),
    "xmlbif": _TableFormat(xmlbif_lines, spelling.xml_text, spelling.xml_text),
    "net": _TableFormat(net_lines, spelling.net_name, spelling.net_state),
    "xdsl": _TableFormat(xdsl_lines, spelling.xdsl_id, spelling.xdsl_id, parents_first=True),
}
_GRAPH_FORMATS = {"dot": dot_lines, "graphml": graphml_lines}
_FORMATS = [*_TABLE_FORMATS, *_GRAPH_FORMATS]
_OTHER_ENDINGS = {"xml": "xmlbif", "bifxml": "xmlbif", "hugin": "net", "gv": "dot"}

_BIF_START = re.compile(r"\s*(//|/\*|(network|variable|probability)\b)", re.IGNORECASE)
_NET_START = re.compile(r"\s*(%|(net|node|discrete|continuous|potential|class)\b)")
_XML_ENCODING = re.compile(rb"""\s*<\?xml[^>]*?\sencoding\s*=\s*["']([\w.:-]+)""")
_REMEDY = "Save the network as BIF, XMLBIF, NET or XDSL."
_NAMES_IN_A_WARNING = 10  # More would bury the message. The returned table has them all.


def read_network(path: FilePath, *, encoding: str | None = None) -> Network:
    """Read a BIF, XMLBIF, NET or XDSL file, gzipped or not. Its content tells which it is.

    Rows that sum to 1 only roughly, because the file rounds them, are scaled. States are strings,
    unless `write_network` wrote the file: then names, state types, bins and roles come back. The
    positions of nodes become the network's ``layout``.

    Parameters
    ----------
    path : path
    encoding : str, optional
        Needed for any encoding but UTF-8 and one that XML declares.
    """
    if kind_by_start(path) or is_archive(path):
        zipped = f"{path} is not a network file. If it is a saved model, use load."
        raise FileFormatError(mismatch(path, NETWORK, _REMEDY) or zipped)
    with open_bytes(path) as stream:
        stated = _XML_ENCODING.match(stream.readline(200))  # A declaration is far shorter.
    try:
        text = read_text(path, encoding or (stated[1].decode() if stated else None))
        declared = _parse(text, path)
    except FileFormatError as error:
        if problem := mismatch(path, NETWORK, _REMEDY):
            raise FileFormatError(problem) from error
        if isinstance(error.__cause__, UnicodeError) and kind_by_ending(path) is None:
            raise FileFormatError(f"{error} Is it in another format? {_REMEDY}") from error
        raise
    with _naming(path):
        network = spelling.noted_network(declared.declarations(), text)
    for assumption, names in declared.assumptions.items():
        message = f"{path}: the tables of {listing(names, _NAMES_IN_A_WARNING)} {assumption}."
        warn(message)
    return network


def write_network(
    network: Any,
    path: FilePath,
    *,
    format: str | None = None,
    x: Any = None,
    bins: int | None = None,
) -> pd.DataFrame:
    """Write a network for other tools, whole or not at all.

    Parameters
    ----------
    network : Network, Mixture or fitted model
    path : path
        Gzipped if it ends in ``.gz``.
    format : {"bif", "xmlbif", "net", "xdsl", "dot", "graphml"}, optional
        By default the path's ending tells. DOT and GraphML hold only the graph.
    x : table of one row, optional
        The features, which the tables of a chain need. See `to_pgmpy`, also for mixtures.
    bins : int, optional
        Gaussian nodes are written only as approximate tables, with this many bins each.

    Returns
    -------
    DataFrame
        The names that the format cannot hold, of which a warning also tells: ``variable``,
        ``state`` (missing where it is the variable's own name) and ``written``.
    """
    format = _format_of(path) if format is None else format
    check_choice("format", format, _FORMATS)
    if format in _TABLE_FORMATS:
        tables = table_network(network, x, bins)
        lines, changes = _table_lines(tables, _TABLE_FORMATS[format])
        _warn_of_padding(tables)
    else:
        shown = network_of(network) if x is None else table_network(network, x, bins)
        lines, changes = _graph_lines(shown, _GRAPH_FORMATS[format])
    _warn_of_names(changes, format)
    _write_lines(lines, path)
    return pd.DataFrame(changes, columns=_Respelling._fields)


def _parse(text: str, path: FilePath) -> Declared:
    if text.lstrip().startswith("<"):
        # The text is decoded already, so the declaration's encoding no longer holds.
        root = parse_xml(re.sub(r"\A\s*<\?xml\s[^>]*>", "", text).encode(), path)
        with _naming(path):
            return parse_xdsl(root) if root.tag.endswith("smile") else parse_xmlbif(root)
    with _naming(path):
        if _BIF_START.match(text):
            return parse_bif(text)
        if _NET_START.match(text):
            return parse_net(text)
    raise FileFormatError(
        f"{path} is not a BIF, XMLBIF, NET or XDSL file: it starts with {text[:30]!r}. " + _REMEDY
    )


def _format_of(path: FilePath) -> str:
    ending = Path(path).name.lower().removesuffix(".gz").rpartition(".")[2]
    format = _OTHER_ENDINGS.get(ending, ending)
    if format not in _FORMATS:
        raise BayesNetError(
            f"The ending of {path} names no network format. End it in one of "
            f"{listing(f'.{name}' for name in _FORMATS)}."
        )
    return format


def _table_lines(network: Network, format: _TableFormat) -> tuple[Iterable[str], list[_Respelling]]:
    spelt = spelling.distinct_spellings(network.positions, format.spell_name, format.ignores_case)
    names = dict(zip(network.positions, spelt, strict=True))
    declarations, changes = [], []
    for cpd in network.cpds:
        texts = [str(state) for state in cpd.states]
        states = spelling.distinct_spellings(texts, format.spell_state)
        parents = [names[parent] for parent in cpd.parents]
        position, title = network.layout.get(cpd.name), spelling.xml_text(cpd.name)
        node = Declaration(names[cpd.name], states, parents, table_of(cpd), position, title)
        declarations.append(node.padded())
        if names[cpd.name] != cpd.name:
            changes.append(_Respelling(cpd.name, None, names[cpd.name]))
        pairs = zip(texts, states, strict=True)
        changes += [_Respelling(cpd.name, old, new) for old, new in pairs if old != new]
    note = spelling.write_note(network, declarations)
    if format.parents_first:
        declarations = [declarations[at] for at in network.topological_order]
    return format.lines(declarations, note), changes


def _graph_lines(
    network: AnyNetwork, lines: Callable[[nx.DiGraph], Iterable[str]]
) -> tuple[Iterable[str], list[_Respelling]]:
    graph = annotated_graph(network)
    names = dict(zip(graph, spelling.distinct_spellings(graph, spelling.xml_text), strict=True))
    changes = [_Respelling(old, None, new) for old, new in names.items() if old != new]
    return lines(nx.relabel_nodes(graph, names)), changes


def _warn_of_names(changes: list[_Respelling], format: str) -> None:
    if not changes:
        return
    told = [
        f"{name!r} became {new!r}" if old is None else f"{old!r} of {name!r} became {new!r}"
        for name, old, new in changes[:_NAMES_IN_A_WARNING]
    ]
    n_more = len(changes) - len(told)
    more = f", and {n_more} more that write_network returns" if n_more else ""
    warn(f"{format.upper()} cannot hold every name: {', '.join(told)}{more}.", stacklevel=3)


def _warn_of_padding(network: Network) -> None:
    if constant := [variable.name for variable in network.variables if variable.size == 1]:
        warn(
            f"Other tools need two states in a variable, so {listing(constant)} got a second one, "
            "of probability 0.",
            stacklevel=3,
        )


def _write_lines(lines: Iterable[str], path: FilePath) -> None:
    packed = Path(path).suffix.lower() == ".gz"
    with (
        atomic_write(path) as file,
        gzip.GzipFile("", "wb", fileobj=file, mtime=0) if packed else nullcontext(file) as stream,
    ):
        stream.writelines(f"{line}\n".encode() for line in lines)


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """Say in which file an error lies."""
    try:
        yield
    except BayesNetError as error:
        kind = TooLargeError if isinstance(error, TooLargeError) else FileFormatError
        raise kind(f"Cannot read {path}. {error}") from None

"""The Bayesian Interchange Format (BIF), as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.exchange.declarations import Declaration, Declared, check_length, to_numbers
from bayesnet_mlc.exchange.tokens import STRING, Tokens, unquoted

# The ways to find the names in a list: between commas; between commas that a space follows, as
# bnlearn's names may hold others; and between spaces, as JavaBayes has them.
_BY_COMMAS = re.compile(rf'(?:{STRING}|[^,"])+')
_BY_SPACED_COMMAS = re.compile(rf'(?:{STRING}|[^,"]|,(?! ))+')
_BY_SPACES = re.compile(rf'{STRING}|[^ "]+')


def parse_bif(text: str) -> Declared:
    """Read the variables, tables and positions of a BIF file."""
    tokens = Tokens(text, "{}()[],;|", comment=r"//[^\n]*|/\*.*?\*/", opener=r"//|/\*")
    declared = Declared()
    table_starts = []
    with tokens.located():
        while tokens.peek():
            keyword = tokens.expect("network", "variable", "probability")
            if keyword == "variable":
                _read_variable(tokens, declared)
                continue
            if keyword == "probability":  # It may come before its variables, so it waits.
                table_starts.append(tokens.position)
            tokens.until("{")
            while not tokens.accept("}"):
                if tokens.peek().lower() == "property":
                    tokens.take()
                    tokens.rest_of_statement()
                else:
                    tokens.until(";")
        for tokens.position in table_starts:
            _read_table(tokens, declared)
    return declared


def bif_lines(declarations: Sequence[Declaration], note: str) -> Iterator[str]:
    """Write a BIF file."""
    states = {declaration.name: declaration.states for declaration in declarations}
    yield from ("network unknown {", "}", f"// {note}")
    for node in declarations:
        yield f"variable {node.name} {{"
        yield f"  type discrete [ {len(node.states)} ] {{ {', '.join(node.states)} }};"
        if node.position:
            yield f"  property {node.position_property()};"
        yield "}"
    for node in declarations:
        yield f"probability ( {node.family(', ')} ) {{"
        settings = product(*(states[parent] for parent in node.parents))
        for setting, numbers in zip(settings, node.rows(", "), strict=True):
            start = f"({', '.join(setting)})" if node.parents else "table"
            yield f"  {start} {numbers};"
        yield "}"


def _read_variable(tokens: Tokens, declared: Declared) -> None:
    name = unquoted(tokens.text_until("{"))
    states: list[str] = []
    while not tokens.accept("}"):
        if tokens.expect("type", "property") == "property":
            declared.add_property(name, tokens.rest_of_statement())
            continue
        tokens.expect("discrete")
        tokens.expect("[")
        count = "".join(tokens.until("]"))
        tokens.expect("{")
        states = _names(tokens.text_until("}"), count)
        tokens.accept(";")
        if count != str(len(states)):
            raise BayesNetError(f"{name!r} is said to have {count} states, and has {len(states)}.")
    declared.add_variable(name, states)


def _read_table(tokens: Tokens, declared: Declared) -> None:
    tokens.expect("(")
    if not (family := declared.names_in(tokens.text_until("{").removesuffix(")"))):
        raise BayesNetError("A table names no variable.")
    name, *parents = family
    shape = declared.shape(name, parents)
    codes = [{state: at for at, state in enumerate(declared.states[p])} for p in parents]
    table, given = np.zeros(shape), np.zeros(shape[:-1], dtype=bool)
    default = None
    while not tokens.accept("}"):
        keyword = tokens.expect("(", "table", "default", "property")
        text = tokens.rest_of_statement() if keyword == "property" else tokens.text_until(";")
        if keyword == "default":
            default = _numbers(name, text, shape[-1])
        elif keyword != "property":
            condition, _, text = text.rpartition(")")
            rows = _row_at(condition, parents, codes) if keyword == "(" else ()
            if given[rows].any():
                raise BayesNetError(f"The table of {name!r} gives a row twice.")
            # In a whole table the child varies slowest.
            numbers = _numbers(name, text, table[rows].size)
            table[rows] = numbers.reshape(shape[-1], -1).T.reshape(table[rows].shape)
            given[rows] = True
    if default is not None:
        table[~given] = default
    elif not given.all():
        absent = np.unravel_index(given.argmin(), given.shape)
        setting = [declared.states[p][at] for p, at in zip(parents, absent, strict=True)]
        raise BayesNetError(f"The table of {name!r} lacks the row ({listing(setting)}).")
    declared.add_table(name, parents, table)


def _row_at(text: str, parents: list[str], codes: list[dict[str, int]]) -> tuple[int, ...]:
    setting = _names(text, str(len(parents)))
    if len(setting) != len(parents):
        raise BayesNetError(f"The row ({listing(setting)}) needs a state of {listing(parents)}.")
    for parent, known, state in zip(parents, codes, setting, strict=True):
        if state not in known:
            raise BayesNetError(f"{parent!r} has no state {state!r}, only {listing(known)}.")
    return tuple(known[state] for known, state in zip(codes, setting, strict=True))


def _numbers(name: str, text: str, count: int) -> Floats:
    numbers = to_numbers(name, text.replace(",", " ").split())
    check_length(name, numbers, count)
    return numbers


def _names(text: str, count: str) -> list[str]:
    """Split a list in the first way that gives ``count`` names, or else in the usual way."""
    has_commas = len(_BY_COMMAS.findall(text)) > 1
    ways = (_BY_COMMAS, _BY_SPACED_COMMAS) if has_commas else (_BY_SPACES, _BY_COMMAS)
    lists = [[part.strip() for part in way.findall(text) if part.strip()] for way in ways]
    return list(map(unquoted, next((one for one in lists if str(len(one)) == count), lists[0])))

"""The Bayesian Interchange Format (BIF), as bnlearn, pgmpy, pyAgrum and JavaBayes write it."""

from collections.abc import Iterator, Sequence
from itertools import groupby, product

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.errors import BayesNetError, listing
from bayesnet_mlc.exchange.declarations import Declaration, Declared, check_length, to_numbers
from bayesnet_mlc.exchange.tokens import Tokens


def parse_bif(text: str) -> list[Declaration]:
    """Read the variables and tables of a BIF file."""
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
                tokens.until(";")
        for tokens.position in table_starts:
            _read_table(tokens, declared)
    return declared.declarations()


def bif_lines(declarations: Sequence[Declaration], note: str) -> Iterator[str]:
    """Write a BIF file."""
    states = {declaration.name: declaration.states for declaration in declarations}
    yield from ("network unknown {", "}", f"// {note}")
    for name, own in states.items():
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(own)} ] {{ {', '.join(own)} }};"
        yield "}"
    for name, own, parents, table in declarations:
        yield f"probability ( {name}{' | ' * bool(parents)}{', '.join(parents)} ) {{"
        settings = product(*(states[parent] for parent in parents))
        for setting, row in zip(settings, table.reshape(-1, len(own)), strict=True):
            start = f"({', '.join(setting)})" if parents else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};"
        yield "}"


def _read_variable(tokens: Tokens, declared: Declared) -> None:
    name = " ".join(map(tokens.name, tokens.until("{")))
    states: list[str] = []
    while not tokens.accept("}"):
        if tokens.expect("type", "property") == "property":
            tokens.until(";")
            continue
        tokens.expect("discrete")
        tokens.expect("[")
        count = "".join(tokens.until("]"))
        tokens.expect("{")
        states = _names(tokens, tokens.until("}"), single=count == "1")
        tokens.accept(";")
        if count != str(len(states)):
            raise BayesNetError(f"{name!r} is said to have {count} states, and has {len(states)}.")
    declared.add_variable(name, states)


def _read_table(tokens: Tokens, declared: Declared) -> None:
    name, *parents = _read_family(tokens, declared)
    shape = declared.shape(name, parents)
    codes = [{state: at for at, state in enumerate(declared.states[p])} for p in parents]
    table, given = np.zeros(shape), np.zeros(shape[:-1], dtype=bool)
    default = None
    tokens.expect("{")
    while not tokens.accept("}"):
        keyword = tokens.expect("(", "table", "default", "property")
        if keyword == "property":
            tokens.until(";")
        elif keyword == "default":
            default = _read_numbers(tokens, name, shape[-1])
        else:
            rows = _read_setting(tokens, parents, codes) if keyword == "(" else ()
            if given[rows].any():
                raise BayesNetError(f"The table of {name!r} gives a row twice.")
            # In a whole table the child varies slowest.
            numbers = _read_numbers(tokens, name, table[rows].size)
            table[rows] = numbers.reshape(shape[-1], -1).T.reshape(table[rows].shape)
            given[rows] = True
    if default is not None:
        table[~given] = default
    elif not given.all():
        absent = np.unravel_index(given.argmin(), given.shape)
        setting = [declared.states[p][at] for p, at in zip(parents, absent, strict=True)]
        raise BayesNetError(f"The table of {name!r} lacks the row ({listing(setting)}).")
    declared.add_table(name, parents, table)


def _read_family(tokens: Tokens, declared: Declared) -> list[str]:
    tokens.expect("(")
    words = ["," if word == "|" else word for word in tokens.until(")")]
    family = _names(tokens, words, single=" ".join(words) in declared.states)
    if not family:
        raise BayesNetError("A table names no variable.")
    # Commas between the parents are optional, even after a bar.
    return [part for n in family for part in ([n] if n in declared.states else n.split(" "))]


def _read_setting(
    tokens: Tokens, parents: list[str], codes: list[dict[str, int]]
) -> tuple[int, ...]:
    setting = _names(tokens, tokens.until(")"), single=len(parents) == 1)
    if len(setting) != len(parents):
        raise BayesNetError(f"The row ({listing(setting)}) needs a state of {listing(parents)}.")
    for parent, known, state in zip(parents, codes, setting, strict=True):
        if state not in known:
            raise BayesNetError(f"{parent!r} has no state {state!r}, only {listing(known)}.")
    return tuple(known[state] for known, state in zip(codes, setting, strict=True))


def _read_numbers(tokens: Tokens, name: str, count: int) -> Floats:
    numbers = to_numbers(name, (word for word in tokens.until(";") if word != ","))
    check_length(name, numbers, count)
    return numbers


def _names(tokens: Tokens, words: list[str], single: bool) -> list[str]:
    """Split a list at its commas or, if it has none and may hold several names, at its spaces."""
    if "," not in words and not single:
        return [tokens.name(word) for word in words]
    runs = groupby(words, key=lambda word: word == ",")
    return [" ".join(map(tokens.name, run)) for is_comma, run in runs if not is_comma]

"""Hugin's NET language, as far as it describes discrete chance nodes."""

from collections.abc import Iterator, Sequence

import numpy as np

from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.declarations import Declaration, Declared, to_numbers
from bayesnet_mlc.exchange.tokens import Tokens


def parse_net(text: str) -> list[Declaration]:
    """Read the variables and tables of a NET file."""
    tokens = Tokens(text, "{}()=;|,", comment=r"%[^\n]*", opener="%")
    declared = Declared()
    table_starts = []
    with tokens.located():
        while keyword := tokens.peek():
            if keyword in ("continuous", "decision", "utility", "function", "class"):
                raise BayesNetError(
                    f"{keyword!r} is not supported: only discrete chance nodes are."
                )
            keyword = tokens.expect("net", "node", "discrete", "potential")
            if keyword == "discrete":
                keyword = tokens.expect("node")
            if keyword == "node":
                name = tokens.name(tokens.take())
                declared.add_variable(name, _read_attributes(tokens).get("states", []))
                continue
            if keyword == "potential":  # It may come before its variables, so it waits.
                table_starts.append(tokens.position)
                tokens.until(")")
            _read_attributes(tokens)
        for tokens.position in table_starts:
            _read_table(tokens, declared)
    return declared.declarations()


def net_lines(declarations: Sequence[Declaration], note: str) -> Iterator[str]:
    """Write a NET file."""
    # pgmpy skips only C++ comments, and is slow over anything else.
    yield from ("net {", "}", f"% // {note}")
    for name, states, _, _ in declarations:
        quoted = " ".join(f'"{state}"' for state in states)
        yield from (f"node {name} {{", f"  states = ({quoted});", "}")
    for name, states, parents, table in declarations:
        # pgmpy takes any "node " for a declaration, so a line ends after such a name.
        family = f"{name}{' | ' * bool(parents)}{' '.join(parents)} ".replace("node ", "node\n")
        yield from (f"potential ( {family}) {{", "  data =")
        periods = np.cumprod([1, *table.shape[-2::-1]]).tolist()
        for at, row in enumerate(table.reshape(-1, len(states))):
            opening = "(" * sum(at % period == 0 for period in periods)
            closing = ")" * sum((at + 1) % period == 0 for period in periods)
            numbers = " ".join(map(repr, row.tolist()))
            yield f"    {opening:>{len(periods)}}{numbers}{closing}{';' * (at + 1 == periods[-1])}"
        yield "}"


def _read_table(tokens: Tokens, declared: Declared) -> None:
    tokens.expect("(")
    family = [tokens.name(word) for word in tokens.until(")") if word not in ("|", ",")]
    if not family:
        raise BayesNetError("A potential names no variable.")
    name, *parents = family
    attributes = _read_attributes(tokens)
    if "data" not in attributes:
        raise BayesNetError(f"The potential of {name!r} has no data. Save it with its table.")
    declared.add_table(name, parents, to_numbers(name, attributes["data"]))


def _read_attributes(tokens: Tokens) -> dict[str, list[str]]:
    """Read a block, and give its ``states`` and ``data`` as flat lists."""
    attributes = {}
    tokens.expect("{")
    while not tokens.accept("}"):
        key = tokens.name(tokens.take())
        tokens.expect("=")
        words = tokens.until(";")
        if key in ("states", "data"):
            attributes[key] = [tokens.name(w) for w in words if w not in ("(", ")", ",")]
    return attributes

"""The options that several commands share. Nothing here imports the numerical stack."""

import argparse
import ast
import csv
import math
from argparse import ArgumentParser
from functools import partial
from typing import Any

from bayesnet_mlc.evaluation.model_names import MODEL_NAMES

MODELS = f"{', '.join(MODEL_NAMES)} (default: best, which tries several)"
LOSSES = (
    "hamming, subset, rank, normalized_rank, f1, f0.5 and the like, micro_f1, macro_f1, jaccard, "
    "precision@K, ndcg@K, tree_distance"
)
DATA = "CSV, a workbook, Parquet (or a folder), JSON Lines, ARFF, fastText, LIBSVM; - for a pipe"
SOURCE = "a saved model, or a network file"
TABLE_FORMATS = ("csv", "tsv", "json", "jsonl", "text", "xlsx", "parquet")
CHUNK_ROWS = 10_000  # Enough to spread the cost of planning, and a few megabytes of answers.


def _arc(text: str) -> tuple[str, ...]:
    if len(ends := _names(text)) != 2:
        raise argparse.ArgumentTypeError(f"expected PARENT,CHILD, not {text!r}")
    return tuple(ends)


def name_and_number(text: str) -> tuple[str, float]:
    """Read NAME=NUMBER."""
    name, _, share = text.rpartition("=")  # A class such as <=50K has the sign too.
    try:
        return name.strip(), float(share if name else "")
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=NUMBER, not {text!r}") from None


def _cost(text: str) -> tuple[str, ...]:
    cell, _, cost = text.rpartition("=")
    if len(classes := _names(cell)) != 2:
        raise argparse.ArgumentTypeError(f"expected TRUE,ANSWER=COST, not {text!r}")
    return *classes, cost


def _direction(text: str) -> tuple[str, float]:
    name, sign = name_and_number(text)
    return name, int(sign) if abs(sign) == 1 else sign


def _many(kind: Any, metavar: str, meaning: str) -> dict[str, Any]:
    return {"action": "append", "type": kind, "metavar": metavar, "help": meaning}


def _one_of(choices: str, meaning: str) -> dict[str, Any]:
    return {"choices": choices.split(), "help": meaning}


MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    "categorical": _many(str, "NAME", "numbers that are categories"),
    "on_unknown": _one_of("warn raise ignore", "for a category not seen in fit"),
    "parameters": _one_of("counts discriminative", "how augmented naive Bayes fits its tables"),
    "numeric": _one_of("bins gaussian", "how augmented naive Bayes models numbers"),
    "n_components": {
        "type": lambda text: int(text) if text.isdecimal() else text,
        "metavar": "K",
        "help": "the states of a hidden variable under the class, or auto",
    },
    "smoothing": _one_of("backoff laplace bdeu", "of counted tables"),
    "required_arcs": _many(_arc, "PARENT,CHILD", "an arc that the graph must have"),
    "forbidden_arcs": _many(_arc, "PARENT,CHILD", "an arc that it must not have"),
    "class_prior": _many(name_and_number, "NAME=SHARE", "how common a class or label is in use"),
    "monotone": _many(_direction, "NAME=1|-1", "P(positive) only rises (1) or falls with it"),
}
"""The parameters of a model that have a flag of their own, besides ``--set``."""

COST_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "threshold": (str, "[LABEL=]P", "answer positive above this probability"),
    "false_positive": (str, "[LABEL=]COST", "the cost of a wrong positive answer (1)"),
    "false_negative": (str, "[LABEL=]COST", "the cost of a wrong negative answer (1)"),
    "cost": (_cost, "TRUE,ANSWER=COST", "a cell of a cost matrix (0 if right, else 1)"),
}
"""The type, the placeholder and the help of each flag that states a loss by its costs."""

CONSTRAINTS = {
    "exactly_one": ("ExactlyOne", "one of these labels holds, and no other; or 'all'"),
    "at_most_one": ("AtMostOne", "no two of these labels hold; or 'all'"),
    "at_least_one": ("AtLeastOne", "one or more of these labels hold; or 'all'"),
    "implies": ("Implies", "where the first label holds, so does the second"),
}
"""The class and the help of each flag that states a constraint."""

_WORDS = {"inf": math.inf, "none": None, "true": True, "false": False}


def flag(name: str) -> str:
    """Give the flag whose value argparse stores under this name."""
    return "--" + name.replace("_", "-")


def add_repeated(parser: Any, name: str, metavar: str, meaning: str, type: Any = str) -> None:
    """Add an option that may be given several times, and is otherwise an empty list."""
    parser.add_argument(
        *name.split(), action="append", type=type, default=[], metavar=metavar, help=meaning
    )


def add_model(parser: ArgumentParser, meaning: str = MODELS) -> None:
    """Add the choice of one model."""
    parser.add_argument("--model", choices=MODEL_NAMES, metavar="NAME", help=meaning)


def add_training(parser: ArgumentParser) -> None:
    """Add the data to learn from, and the model's parameters."""
    add, many = parser.add_argument, partial(add_repeated, parser)
    add("data", metavar="DATA", help=DATA)
    many("--target", "NAME", "the class column, or each label (default: as in the file, else last)")
    many("--positive", "[LABEL=]STATE", "the positive class (default: by spelling, else the rarer)")
    add("--weight", metavar="COLUMN", help="each row's weight")
    many("--set", "NAME=VALUE", "a parameter of the model, such as C=inf or order=[2,0]", _setting)
    add("--commonest", type=whole_number, metavar="N", help="keep only the N commonest labels")
    many("--prose", "NAME", "a column to read as words (default: found)")
    add("--hierarchy", metavar="FILE", help="a table of parent and child tags, for a label tree")
    cuts = "a number's own bins, as in age=18,65 or 'age=child<18<=adult<=65<senior'"
    many("--cuts", "NAME=BINS", cuts, name_and_value)
    for name, settings in MODEL_OPTIONS.items():
        add(flag(name), **settings)
    add("--em", action="store_true", help="fit tables by EM where cells are missing")
    group = parser.add_argument_group("any graph (these imply --model bn)")
    add, many = group.add_argument, partial(add_repeated, group)
    add("--graph", metavar="FILE", help="a table of parent and child, or a network file, to keep")
    many("--hidden", "NAME[=STATES]", "a variable with no column, and its states (2)", _hidden)
    many("--tier", "A,B", "for a search: earliest first", _names)
    add = add_reading(parser).add_argument
    add("--tag-separator", metavar="TEXT", help="split a target column of tags here, or 'none'")


def add_network_change(parser: ArgumentParser) -> None:
    """Add the network to change, and where the changed one goes."""
    parser.add_argument("source", metavar="SOURCE", help=SOURCE)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a network file, or .bnm to save it"
    )
    add_trust(parser)


def add_answers(parser: ArgumentParser, default: str) -> Any:
    """Add what to answer and where. Give the group of answers that exclude each other."""
    add = parser.add_argument
    add_evidence(parser)
    meaning = "set a variable by intervention, to VALUE or as the data has it; may be repeated"
    add_repeated(parser, "--do", "NAME[=VALUE]", meaning, _action)
    add_table_output(parser, "csv")
    add_trust(parser)
    add("--risk", action="store_true", help="add each decision's expected loss, and if it's proved")
    meaning = "stop at a row with impossible evidence (the default), or leave its answer empty"
    add("--on-impossible", choices=("raise", "mark"), default="raise", help=meaning)
    add_keep(parser)
    add = add_label_rules(parser).add_argument
    add("--abstain", type=float, metavar="COST", help="leave riskier answers empty")
    add("--per-label", action="store_true", help="abstain on single labels")
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--loss", metavar="NAME", help=f"decide under {LOSSES} {default}")
    answer.add_argument("--top-k", type=whole_number, metavar="K", help="the K likeliest vectors")
    return answer


def add_keep(parser: ArgumentParser) -> None:
    """Add the columns that go from the data to the answers as they are."""
    add_repeated(parser, "--keep", "COLUMN", "copy a column, such as an id")


def add_costs(parser: ArgumentParser) -> None:
    """Add the ways to state a loss by a threshold or by costs."""
    title = "costs (may be repeated; a COST is a number, a column, or a product as in 0.1*amount)"
    group = parser.add_argument_group(title)
    for name, (kind, metavar, meaning) in COST_OPTIONS.items():
        group.add_argument(flag(name), action="append", type=kind, metavar=metavar, help=meaning)


def add_label_rules(parser: ArgumentParser) -> Any:
    """Add costs, constraints and bounds on the number of labels, and give the last two's group."""
    add_costs(parser)
    group = parser.add_argument_group("rules for decisions (constraints may be repeated)")
    for name, (_, meaning) in CONSTRAINTS.items():
        group.add_argument(flag(name), action="append", type=_names, metavar="A,B", help=meaning)
    add = partial(group.add_argument, metavar="N")
    add("--min-tags", type=partial(whole_number, least=0), help="the fewest labels in a decision")
    add("--max-tags", type=whole_number, help="the most labels in a decision: the best N")
    return group


def add_evidence(parser: ArgumentParser) -> None:
    """Add values that are observed in every case."""
    meaning = "an observed value, a range LOW..HIGH, or one of the states A,B; may be repeated"
    add_repeated(parser, "-e --evidence", "NAME=VALUE", meaning, name_and_value)


def add_table_output(parser: ArgumentParser, default: str) -> None:
    """Add where a table goes, and in which format."""
    add = parser.add_argument
    add("-o", "--output", type=_output, metavar="FILE", help="write here, not to standard output")
    add("--format", choices=TABLE_FORMATS, help=f"default: by -o's ending, else {default}")
    parser.set_defaults(usual_format=default)


def add_trust(parser: ArgumentParser) -> None:
    """Add the foreign types that a saved model may hold."""
    add_repeated(parser, "--trust", "TYPE", "a type that skops may load")


def add_jobs(parser: Any) -> None:
    """Add the number of cores."""
    parser.add_argument("--jobs", type=_jobs, metavar="N", help="cores to use; -1 is all")


def add_inference(parser: ArgumentParser) -> None:
    """Add the settings of a query."""
    group = parser.add_argument_group("inference")
    group.add_argument("--method", metavar="NAME", help="auto, exact, beam, sample or greedy")
    add = partial(group.add_argument, type=whole_number, metavar="N")
    add("--samples", help="a row's samples, if sampled")
    add("--max-nodes", help="a row's search for its mode")
    add("--beam-width", help="prefixes that a beam keeps")
    add("--memory-limit", metavar="BYTES", help="working memory")
    add_jobs(group)


def add_reading(parser: ArgumentParser) -> Any:
    """Add the options of ``read_dataset``, and give their group."""
    group = parser.add_argument_group("reading data (found from the file unless it is in doubt)")
    add = group.add_argument
    add("--separator", type=_separator, metavar="CHAR", help="between fields; 'tab' for a tab")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--day-first", action=argparse.BooleanOptionalAction, help="how to read 01/02/2024")
    add("--encoding", metavar="NAME", help="of a text file, if not UTF-8")
    add("--header-row", type=int, metavar="N", help="the line of column names; 0 if none")
    add("--names", type=_names, metavar="A,B", help="for the columns of a file with no header")
    add("--drop", action="append", metavar="NAME", help="a column to leave out")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--missing", action="append", metavar="TEXT", help="marks a gap, in place of ? and NA")
    add("--text-columns", action="append", metavar="NAME", help="a column to keep as text")
    add("--bags", choices=("concat", "rows"), help="how to flatten relational ARFF")
    add("--sparse", action="store_true", default=None, help="keep the features sparse")
    return group


def whole_number(text: str, least: int = 1) -> int:
    """Read a count."""
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    return int(text)


def _jobs(text: str) -> int:
    return -1 if text == "-1" else whole_number(text)


def _output(text: str) -> str | None:
    return None if text == "-" else text


def _names(text: str) -> list[str]:
    """Split at commas. A name that holds one is quoted, as in CSV."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])


def _hidden(text: str) -> tuple[str, int | list[str]]:
    name, states = name_and_value(text if "=" in text else f"{text}=2")
    return name, int(states) if states.isdecimal() else _names(states)


def _action(text: str) -> tuple[str, str]:
    return name_and_value(text if "=" in text else f"{text}=")


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def name_and_value(text: str) -> tuple[str, str]:
    """Read NAME=VALUE."""
    name, sign, value = text.partition("=")
    if not name or not sign:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _setting(text: str) -> tuple[str, Any]:
    """Read a Python literal. Anything else is text."""
    name, value = name_and_value(text)
    if "__" in name:
        raise argparse.ArgumentTypeError(f"{name!r} is nested, which only Python can set")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return name, _WORDS.get(value.lower(), value)

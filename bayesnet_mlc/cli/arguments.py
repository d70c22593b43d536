"""The commands and their options. Nothing here imports the numerical stack."""

import argparse
import ast
import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from bayesnet_mlc import __version__
from bayesnet_mlc.cli.messages import PROGRAM, printable
from bayesnet_mlc.evaluation.catalogue import MODEL_NAMES, PARTS

_MODELS = f"{', '.join(MODEL_NAMES)} (default: pcc for labels, tan for one class column)"
_LOSSES = "hamming, subset, rank, normalized_rank, f1, f0.5 and the like, jaccard, precision@K"
_DATA = "an ARFF, CSV, TSV or xlsx file, gzipped or not"
_SOURCE = "a saved model, or a BIF, XMLBIF or NET file"
_WORDS = {"inf": math.inf, "none": None, "true": True, "false": False}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        line = printable(" ".join(message.splitlines()))
        self.exit(2, f"{PROGRAM}: error: {line}. See '{self.prog} --help'.\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    """Read the command line, or exit with the help or with one line on what is wrong."""
    parser = _build_parser()
    arguments, rest = parser.parse_known_args(argv)
    if arguments.command == "query" and not any(word.startswith("-") for word in rest):
        arguments.variables += rest  # argparse takes no more of a list once an option has come.
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return arguments


def _build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=PROGRAM, description="Classification with explicit Bayesian networks.")
    parser.add_argument("--version", action="version", version=f"{PROGRAM} {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, add_options, summary in (
        ("demo", _demo, "fit, query and draw two models on bundled data"),
        ("evaluate", _evaluate, "cross-validate models, and tabulate decision against loss"),
        ("fit", _fit, "fit a model to a data file, and save it"),
        ("predict", _predict, "give a saved model's decisions or probabilities for a data file"),
        ("query", _query, "give the posterior of any variables, given any others"),
        ("show", _show, "print a model's or a network's variables, arcs and tables"),
        ("plot", _plot, "draw a model or a network"),
        ("reproduce", _reproduce, "rerun the papers' experiments beside the published figures"),
    ):
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        add_options(command)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
    return parser


def _demo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="demo-output", metavar="FOLDER", help="for pictures (demo-output)"
    )


def _evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        action="append",
        choices=MODEL_NAMES,
        metavar="NAME",
        help=f"{_MODELS}; repeat to compare",
    )
    add("--loss", action="append", metavar="NAME", help=f"{_LOSSES}; may be repeated")
    add(
        "--folds",
        type=partial(_count, least=2),
        default=3,
        metavar="N",
        help="folds of cross-validation (3)",
    )
    add("--seed", type=partial(_count, least=0), default=0, metavar="N", help="for the folds (0)")
    _add_jobs(parser)
    _add_table_output(parser, "text")
    _add_training(parser)


def _reproduce(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--quick", action="store_true", help="a smaller run of a few minutes")
    add("--part", action="append", choices=PARTS, help="only this part; may be repeated")
    add("-o", "--output", metavar="FOLDER", help="keep CSV tables here, and resume from it")
    _add_jobs(parser)


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    parser.add_argument("--model", choices=MODEL_NAMES, metavar="NAME", help=_MODELS)
    _add_training(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="MODEL", help="a saved model")
    parser.add_argument("data", metavar="DATA", help=f"{_DATA}; target columns in it are ignored")
    answer = _add_answers(parser, "(default: the model's own)")
    answer.add_argument("--proba", action="store_true", help="give marginal probabilities")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COLUMN", help="copy a column, such as an id"
    )
    parser.add_argument(
        "--chunk-rows", type=_count, default=10_000, metavar="N", help="rows at a time (10000)"
    )
    _add_inference(parser)
    _add_reading(parser)


def _query(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    parser.add_argument(
        "variables",
        nargs="*",
        metavar="VARIABLE",
        help="what to ask about (default: the targets, else every unobserved variable)",
    )
    parser.add_argument("--data", metavar="FILE", help="a table of evidence, with a case a row")
    answer = _add_answers(parser, "(default: give marginals instead)")
    answer.add_argument("--joint", action="store_true", help="give the joint distribution")
    _add_inference(parser)
    _add_reading(parser)


def _show(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    part = parser.add_mutually_exclusive_group()
    part.add_argument("--arcs", action="store_true", help="every arc and its strength")
    part.add_argument("--variables", action="store_true", help="every variable and its states")
    part.add_argument("--cpd", metavar="VARIABLE", help="one variable's table or weights")
    part.add_argument("--history", action="store_true", help="the arcs as a search found them")
    part.add_argument(
        "--export", metavar="FILE", help="write a .bif, .xmlbif, .net, .dot or .graphml file"
    )
    _add_table_output(parser, "text")
    _add_trust(parser)


def _plot(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=_SOURCE)
    parser.add_argument(
        "-o", "--output", required=True, metavar="FILE", help="a .png, .svg or .pdf file"
    )
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument("--posterior", action="store_true", help="prior and posterior bars in nodes")
    kind.add_argument("--cpd", metavar="VARIABLE", help="one variable's table or weights")
    kind.add_argument("--cmi", action="store_true", help="conditional mutual information")
    kind.add_argument("--history", action="store_true", help="a search's score, arc by arc")
    kind.add_argument("--strongest", type=_count, metavar="N", help="only the strongest arcs")
    parser.add_argument(
        "--focus", action="append", metavar="VARIABLE", help="only this node's neighbourhood"
    )
    parser.add_argument(
        "--radius", type=_count, default=1, metavar="N", help="arcs out from --focus (1)"
    )
    _add_evidence(parser)
    _add_trust(parser)


def _add_jobs(parser: Any) -> None:
    parser.add_argument("--jobs", type=_jobs, metavar="N", help="cores to use; -1 is all")


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument(
        "--target",
        action="append",
        metavar="NAME",
        help="the class column, or once for each label (default: as the file says, else the last)",
    )
    parser.add_argument(
        "--set",
        action="append",
        type=_setting,
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the model, such as C=inf or order=[2,0,1]",
    )
    parser.add_argument(
        "--commonest", type=_count, metavar="N", help="keep only the N commonest labels"
    )
    _add_reading(parser).add_argument(
        "--tag-separator", metavar="TEXT", help="split a target column of tags here, or 'none'"
    )


def _add_answers(parser: argparse.ArgumentParser, default: str) -> Any:
    _add_evidence(parser)
    _add_table_output(parser, "csv")
    _add_trust(parser)
    parser.add_argument(
        "--risk", action="store_true", help="add each decision's expected loss, and if it is proved"
    )
    parser.add_argument(
        "--on-impossible",
        choices=("raise", "mark"),
        default="raise",
        help="stop at a row with impossible evidence (the default), or leave its answer empty",
    )
    answer = parser.add_mutually_exclusive_group()
    answer.add_argument("--loss", metavar="NAME", help=f"decide under {_LOSSES} {default}")
    answer.add_argument("--top-k", type=_count, metavar="K", help="the K most probable vectors")
    return answer


def _add_evidence(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-e",
        "--evidence",
        action="append",
        type=_pair,
        default=[],
        metavar="NAME=VALUE",
        help="an observed value; may be repeated",
    )


def _add_table_output(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("-o", "--output", metavar="FILE", help="write here, not to standard output")
    parser.add_argument(
        "--format", choices=("csv", "json", "text"), help=f"default: by -o's ending, else {default}"
    )
    parser.set_defaults(usual_format=default)


def _add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust", action="append", default=[], metavar="TYPE", help="a type that skops may load"
    )


def _add_inference(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("inference")
    group.add_argument("--method", metavar="NAME", help="auto, exact, beam, sample or greedy")
    group.add_argument("--samples", type=_count, metavar="N", help="a row's samples, if sampled")
    group.add_argument("--max-nodes", type=_count, metavar="N", help="a row's search for its mode")
    group.add_argument("--beam-width", type=_count, metavar="N", help="prefixes that a beam keeps")
    group.add_argument("--memory-limit", type=_count, metavar="BYTES", help="working memory")
    _add_jobs(group)


def _add_reading(parser: argparse.ArgumentParser) -> Any:
    group = parser.add_argument_group("reading data (found from the file unless it is in doubt)")
    add = group.add_argument
    add("--separator", type=_separator, metavar="CHAR", help="between fields; 'tab' for a tab")
    add("--decimal", metavar="CHAR", help="the decimal mark: . or ,")
    add("--day-first", action=argparse.BooleanOptionalAction, help="how to read 01/02/2024")
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    add("--header-row", type=int, metavar="N", help="the line of column names; 0 if none")
    add("--sheet", metavar="NAME", help="a workbook's sheet")
    add("--missing", action="append", metavar="TEXT", help="marks a gap, in place of ? and NA")
    add("--text-columns", action="append", metavar="NAME", help="a column to keep as text")
    add("--bags", choices=("concat", "rows"), help="how to flatten relational ARFF")
    add("--sparse", action="store_true", default=None, help="keep the features sparse")
    return group


def _count(text: str, least: int = 1) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    return int(text)


def _jobs(text: str) -> int:
    return -1 if text == "-1" else _count(text)


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _pair(text: str) -> tuple[str, str]:
    name, sign, value = text.partition("=")
    if not name or not sign:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _setting(text: str) -> tuple[str, Any]:
    """Read a Python literal. Anything else is text."""
    name, value = _pair(text)
    if "__" in name:
        raise argparse.ArgumentTypeError(f"{name!r} is nested, which only Python can set")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return name, _WORDS.get(value.lower(), value)

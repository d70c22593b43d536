"""The options that several commands share. Nothing here imports the numerical stack.

An option that is left out is not passed on, so the library's own default holds.
"""

import ast
import csv
import math
from argparse import ArgumentTypeError, BooleanOptionalAction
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
COSTS = "threshold", "false_positive", "false_negative", "cost"
"""The options that state a loss by its costs."""

_WORDS = {"inf": math.inf, "none": None, "true": True, "false": False}


class Options:
    """Declares options as the help shows them, in a parser or in one of its groups."""

    def __init__(self, parser: Any) -> None:
        self.parser = parser

    def __call__(self, usage: str, meaning: str, read: Any = None, **settings: Any) -> None:
        """Add ``--switch``, ``--value N``, ``--choice a|b``, ``--list N...`` or ``place N``."""
        words = usage.removesuffix("...").split()
        names = [word for word in words if word.startswith("-")] or words[:1]
        values = tuple(words[len(names) :])
        if usage.endswith("..."):
            settings |= {"action": "append", "default": []}
        if len(values) == 1:
            (value,) = values
            settings |= {"metavar": value, "type": read or _READERS.get(value)}
            if "|" in value and value.islower():
                settings["choices"] = value.split("|")
        elif values:
            settings |= {"metavar": values, "nargs": len(values)}
        else:
            settings.setdefault("action", "store_true")
        self.parser.add_argument(*names, help=meaning, **settings)

    def group(self, title: str) -> "Options":
        """Start a section of the help."""
        return Options(self.parser.add_argument_group(title))

    def one_of(self) -> "Options":
        """Start some options that exclude each other."""
        return Options(self.parser.add_mutually_exclusive_group())


def flag(name: str) -> str:
    """Give the flag whose value argparse stores under this name."""
    return "--" + name.replace("_", "-")


def given(**options: Any) -> dict[str, Any]:
    """Keep the options that were stated, so that the library's defaults hold for the rest."""
    return {
        name: value
        for name, value in options.items()
        if (value if isinstance(value, list | dict) else value is not None)
    }


def add_training(add: Options) -> None:
    """Add the data to learn from, and the model's parameters."""
    add("data DATA", DATA)
    add("--target NAME...", "the class column, or each label (default: as in the file, else last)")
    add("--positive [LABEL=]STATE...", "the positive class (default: by spelling, else the rarer)")
    add("--weight COLUMN", "each row's weight")
    add("--set NAME=VALUE...", "a parameter of the model, such as C=inf or order=[2,0]", _setting)
    add("--commonest N", "keep only the N commonest labels")
    add("--prose NAME...", "a column to read as words (default: found)")
    add("--hierarchy FILE", "a table of parent and child tags, for a label tree")
    add("--cuts NAME=BINS...", "a number's bins: age=18,65 or 'age=child<18<=adult<=65<senior'")
    add("--categorical NAME...", "numbers that are categories")
    add("--on-unknown warn|raise|ignore", "for a category not seen in fit")
    add("--parameters counts|discriminative", "how augmented naive Bayes fits its tables")
    add("--numeric bins|gaussian", "how augmented naive Bayes models numbers")
    add("--n-components K", "states of a hidden variable under the class, or auto", _count_or_word)
    add("--smoothing backoff|laplace|bdeu", "of counted tables")
    add("--required-arcs PARENT,CHILD...", "an arc that the graph must have", _arc)
    add("--forbidden-arcs PARENT,CHILD...", "an arc that it must not have", _arc)
    add("--class-prior NAME=SHARE...", "how common a class or label is in use", name_and_number)
    add("--monotone NAME=1|-1...", "P(positive) only rises (1) or falls with it", _direction)
    add("--em", "fit tables by EM where cells are missing")
    graph = add.group("any graph (these imply --model bn)")
    graph("--graph FILE", "a table of parent and child, or a network file, to keep")
    graph("--hidden NAME[=STATES]...", "a variable with no column, and its states (2)", _hidden)
    graph("--tier A,B...", "for a search: earliest first")
    add_reading(add)("--tag-separator TEXT", "split a target column of tags here, or 'none'")


def add_validation(add: Options) -> None:
    """Add how rows are split and grouped for scoring."""
    add = add.group("validation")
    add("--folds N", "folds of cross-validation (3)", partial(whole_number, least=2))
    add("--seed N", "for the folds (0)", from_zero)
    add("--groups COLUMN", "keep the rows that share its value in one fold")
    add("--time COLUMN", "test each period on a fit to the earlier ones")
    add("--by COLUMN...", "score its subgroups; may be repeated")
    add_jobs(add)


def add_source(add: Options, kind: str = "SOURCE") -> None:
    """Add a saved MODEL, or a SOURCE, which may also be a network file."""
    add(f"source {kind}", SOURCE if kind == "SOURCE" else "a saved model")
    add("--trust TYPE...", "a type that skops may load")


def add_answers(add: Options, default: str) -> Options:
    """Add what to answer, how and where. Give the group of answers that exclude each other."""
    add_evidence(add)
    add("--do NAME[=VALUE]...", "intervene: set it to VALUE, or as the data has it", _action)
    add_row_output(add, "csv")
    add("--risk", "add each decision's expected loss, and if it's proved")
    add("--on-impossible raise|mark", "stop at impossible evidence (the default), or leave a gap")
    rules = add_label_rules(add)
    rules("--abstain COST", "leave riskier answers empty", float)
    rules("--per-label", "abstain on single labels")
    inference = add.group("inference")
    inference("--method NAME", "auto, exact, beam, sample or greedy")
    inference("--samples N", "a row's samples, if sampled")
    inference("--max-nodes N", "a row's search for its mode")
    inference("--beam-width N", "prefixes that a beam keeps")
    inference("--memory-limit BYTES", "working memory")
    add_jobs(inference)
    add_reading(add)
    answer = add.one_of()
    answer("--loss NAME", f"decide under {LOSSES} (default: {default})")
    answer("--top-k K", "the K likeliest vectors")
    return answer


def add_costs(add: Options) -> None:
    """Add the ways to state a loss by a threshold or by costs."""
    title = "costs (may be repeated; a COST is a number, a column, or a product as in 0.1*amount)"
    add = add.group(title)
    add("--threshold [LABEL=]P...", "answer positive above this probability")
    add("--false-positive [LABEL=]COST...", "the cost of a wrong positive answer (1)")
    add("--false-negative [LABEL=]COST...", "the cost of a wrong negative answer (1)")
    add("--cost TRUE,ANSWER=COST...", "a cell of a cost matrix (0 if right, else 1)", _cost)


def add_label_rules(add: Options) -> Options:
    """Add costs, constraints and bounds on the number of labels, and give the last two's group."""
    add_costs(add)
    add = add.group("rules for decisions (constraints may be repeated)")
    add("--exactly-one A,B...", "one of these labels holds, and no other; or 'all'")
    add("--at-most-one A,B...", "no two of these labels hold; or 'all'")
    add("--at-least-one A,B...", "one or more of these labels hold; or 'all'")
    add("--implies A,B...", "where the first label holds, so does the second")
    add("--min-tags N", "the fewest labels in a decision", from_zero)
    add("--max-tags N", "the most labels in a decision: the best N")
    return add


def add_evidence(add: Options) -> None:
    """Add values that are observed in every case."""
    meaning = "an observed value, a range LOW..HIGH, or one of the states A,B; may be repeated"
    add("-e --evidence NAME=VALUE...", meaning)


def add_table_output(add: Options, default: str = "text") -> None:
    """Add where a table goes, and in which format."""
    add("-o --output FILE", "write here, not to standard output", _output)
    add(f"--format {'|'.join(TABLE_FORMATS)}", f"default: by -o's ending, else {default}")
    add.parser.set_defaults(usual_format=default)


def add_row_output(add: Options, default: str = "text") -> None:
    """Add the output of a command that can answer each row of a file."""
    add("--keep COLUMN...", "copy a column, such as an id")
    add_table_output(add, default)


def add_jobs(add: Options) -> None:
    """Add the number of cores."""
    add("--jobs N", "cores to use; -1 is all", _jobs)


def add_reading(add: Options) -> Options:
    """Add the options of ``read_dataset``, and give their group."""
    add = add.group("reading data (found from the file unless it is in doubt)")
    add("--separator CHAR", "between fields; 'tab' for a tab", _separator)
    add("--decimal CHAR", "the decimal mark: . or ,")
    add("--day-first", "how to read 01/02/2024", action=BooleanOptionalAction)
    add("--encoding NAME", "of a text file, if not UTF-8")
    add("--header-row N", "the line of column names; 0 if none", int)
    add("--names A,B", "for the columns of a file with no header")
    add("--drop NAME...", "a column to leave out")
    add("--sheet NAME", "a workbook's sheet")
    add("--missing TEXT...", "marks a gap, in place of ? and NA")
    add("--text-columns NAME...", "a column to keep as text")
    add("--bags concat|rows", "how to flatten relational ARFF")
    add("--sparse", "keep the features sparse", default=None)
    return add


def whole_number(text: str, least: int = 1) -> int:
    """Read a count."""
    if not text.isdecimal() or int(text) < least:
        raise ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    return int(text)


def name_and_value(text: str) -> tuple[str, str]:
    """Read NAME=VALUE."""
    name, sign, value = text.partition("=")
    if not name or not sign:
        raise ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name.strip(), value.strip()


def name_and_number(text: str) -> tuple[str, float]:
    """Read NAME=NUMBER."""
    name, _, share = text.rpartition("=")  # A class such as <=50K has the sign too.
    try:
        return name.strip(), float(share if name else "")
    except ValueError:
        raise ArgumentTypeError(f"expected NAME=NUMBER, not {text!r}") from None


def _position(text: str) -> tuple[str, tuple[float, float]]:
    name, point = name_and_value(text)
    try:
        x, y = map(float, point.split(","))
    except ValueError:
        raise ArgumentTypeError(f"expected VARIABLE=X,Y, not {text!r}") from None
    return name, (x, y)


def _jobs(text: str) -> int:
    return -1 if text == "-1" else whole_number(text)


def _output(text: str) -> str | None:
    return None if text == "-" else text


def _names(text: str) -> list[str]:
    """Split at commas. A name that holds one is quoted, as in CSV."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])


def _arc(text: str) -> tuple[str, ...]:
    if len(ends := _names(text)) != 2:
        raise ArgumentTypeError(f"expected PARENT,CHILD, not {text!r}")
    return tuple(ends)


def _cost(text: str) -> tuple[str, ...]:
    cell, _, cost = text.rpartition("=")
    if len(classes := _names(cell)) != 2:
        raise ArgumentTypeError(f"expected TRUE,ANSWER=COST, not {text!r}")
    return *classes, cost


def _direction(text: str) -> tuple[str, float]:
    name, sign = name_and_number(text)
    return name, int(sign) if abs(sign) == 1 else sign


def _hidden(text: str) -> tuple[str, int | list[str]]:
    name, states = name_and_value(text if "=" in text else f"{text}=2")
    return name, int(states) if states.isdecimal() else _names(states)


def _action(text: str) -> tuple[str, str]:
    return name_and_value(text if "=" in text else f"{text}=")


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text


def _setting(text: str) -> tuple[str, Any]:
    """Read a Python literal. Anything else is text."""
    name, value = name_and_value(text)
    if "__" in name:
        raise ArgumentTypeError(f"{name!r} is nested, which only Python can set")
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return name, _WORDS.get(value.lower(), value)


def _count_or_word(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


from_zero = partial(whole_number, least=0)
# How a value is read, by its placeholder. Any other is text, unless its option names a reader.
_READERS = {
    **dict.fromkeys(["N", "K", "BYTES"], whole_number),
    **dict.fromkeys(["NAME=VALUE", "NAME=BINS", "VARIABLE=TEXT", "VARIABLE=COLOR"], name_and_value),
    "SHARE": float,
    "A,B": _names,
    "VARIABLE=X,Y": _position,
}

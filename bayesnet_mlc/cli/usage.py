"""Each command's help and options. The function of the same name in `commands` does its work."""

from bayesnet_mlc.cli import arguments as shared
from bayesnet_mlc.cli.arguments import Options
from bayesnet_mlc.evaluation.model_names import MODEL_NAMES, PARTS

_NETWORK_OUTPUT = "a network file, or .bnm to save it"
_SUPPORT = "arcs' support, from bootstrap -o FILE"
_BANDS = "bands from N fits to DATA"


def fit(add: Options) -> None:
    """Fit a model to a data file, and save it."""
    add("-o --output MODEL", "the file to write", required=True)
    add("--model NAME", shared.MODELS, choices=MODEL_NAMES)
    add("--loss NAME", f"what predict minimises: {shared.LOSSES}")
    shared.add_label_rules(add)
    add.parser.set_defaults(abstain=None, per_label=False)
    shared.add_training(add)
    add = add.group("large data")
    add("--cluster ADDRESS", "a Dask scheduler, or 'local'")
    add("--memory-limit BYTES", "working memory; larger data is read in parts, on a local cluster")
    shared.add_jobs(add)


def evaluate(add: Options) -> None:
    """Cross-validate models, and tabulate decision against loss or report on each label."""
    add("--model NAME...", f"{shared.MODELS}; repeat to compare", choices=MODEL_NAMES)
    add("--loss NAME...", f"{shared.LOSSES}; may be repeated")
    reports = "--report labels|summary|confusion|risk_coverage|gains"
    add(reports, "on one model's out-of-fold predictions (labels)", nargs="?", const="labels")
    add("--plot FILE", "draw their ROC, precision-recall, reliability and risk")
    add("--state NAME", "the class or label of --report gains (the positive one)")
    shared.add_validation(add)
    shared.add_costs(add)
    shared.add_table_output(add)
    shared.add_training(add)


def bootstrap(add: Options) -> None:
    """Refit a model to resamples, for each arc's support or an interval for each probability."""
    meaning = "as for fit (default: tan for one class column, pcc for labels)"
    add("--model NAME", meaning, choices=MODEL_NAMES)
    add("-n --resamples N", "(200)")
    add("--seed N", "for the resamples (0)", shared.from_zero)
    answer = add.one_of()
    answer("--consensus SHARE", "only the arcs with this much support")
    answer("--interval FILE", "give intervals for these rows instead")
    add("--level SHARE", "of the intervals (0.95)")
    add("--plot FILE", "also draw the fit to all rows, with each arc's support")
    shared.add_jobs(add)
    shared.add_row_output(add)
    shared.add_training(add)


def predict(add: Options) -> None:
    """Give a saved model's decisions or probabilities for a data file."""
    shared.add_source(add, "MODEL")
    add("data DATA", f"{shared.DATA}. Its target columns are ignored")
    answer = shared.add_answers(add, "the model's own")
    answer("--proba", "give marginal probabilities")
    answer("--top-labels K", "the K likeliest labels or classes")
    add("--reasons K", "add each row's K strongest reasons")
    add("--tags", "write the labels as one list of tags")
    add("--tag-proba", "the same, with a list of their probabilities")
    add("--chunk-rows N", "rows at a time", default=shared.CHUNK_ROWS)


def query(add: Options) -> None:
    """Give the posterior of any variables, given any others."""
    shared.add_source(add)
    meaning = "what to ask about (default: the targets, else every unobserved variable)"
    add("variables VARIABLE", meaning, nargs="*")
    add("--data FILE", "a table of evidence, with a case a row")
    shared.add_answers(add, "give marginals instead")("--joint", "give the joint distribution")


def conformal(add: Options) -> None:
    """Give sets of classes or labels that hold the truth at a stated rate."""
    shared.add_source(add, "MODEL")
    add("calibration CALIBRATION", "labelled rows that the model has not seen")
    add("data DATA", "the rows to answer", nargs="?")
    add("--coverage SHARE", "(0.9)")
    add("--by-class", "reach the coverage within every class")
    answer = add.one_of()
    answer("--labels", "1 or 0 where sure, else empty")
    answer("--report", "the coverage on labelled DATA")
    answer("--precision SHARE", "give thresholds that reach this instead")
    add("--max-size N", "of a set")
    shared.add_row_output(add, "csv")
    shared.add_reading(add)


def explain(add: Options) -> None:
    """For one case: why this answer, what would change it, and what to find out next."""
    shared.add_source(add)
    add("target VARIABLE", "what is asked about (default: the target)", nargs="?")
    add("--data FILE", "a table that holds the case")
    add("--row N", "its row there (1)", default=1)
    add("--state STATE", "the state to explain (default: positive, else likeliest)")
    question = add.one_of()
    question("--next", "rank what is not yet observed, by its value and its information")
    question("--change", "the fewest changes of evidence that would change the decision")
    question("--sensitivity", "the derivative of the answer by every table cell")
    add("--loss NAME", f"decide under {shared.LOSSES}")
    add("--cost VARIABLE=COST...", "of a test, for --next", shared.name_and_number)
    add("--fixed VARIABLE...", "keep it, for --change")
    add("--plot FILE", "also draw the waterfall or the tornado")
    shared.add_evidence(add)
    shared.add_table_output(add)
    shared.add_reading(add)


def effects(add: Options) -> None:
    """Rank a model's features, and give their effects or each row's contributions."""
    shared.add_source(add, "MODEL")
    add("data DATA", shared.DATA)
    table = add.one_of()
    table("--feature NAME...", "its effect; twice for a pair's")
    table("--contributions", "each feature's part in each row")
    add("--state NAME", "the class or label whose odds are split (the positive)")
    add("--plot FILE", "draw the effects")
    add("--bootstrap N", _BANDS)
    shared.add_row_output(add)
    shared.add_reading(add)


def drift(add: Options) -> None:
    """Compare new rows with a model's training rows: which columns changed, which rows are odd."""
    shared.add_source(add, "MODEL")
    add("data DATA", shared.DATA)
    add("--unusual", "each row's oddest cell instead")
    shared.add_row_output(add)
    shared.add_reading(add)


def report(add: Options) -> None:
    """Write one HTML file for a reviewer: scores, calibration, subgroups, effects and data."""
    shared.add_source(add, "MODEL")
    add("data DATA", "labelled rows, on which its settings are cross-validated")
    add("-o --output FILE", "an .html file", required=True)
    add("--unseen", "the model was not fitted on DATA: score it as it is")
    add("--title TEXT", "the heading")
    add("--note TEXT", "plain text to show under it")
    add("--weight COLUMN", "each row's weight")
    add("--bootstrap N", _BANDS)
    shared.add_validation(add)
    shared.add_reading(add)


def refit(add: Options) -> None:
    """Fit a model or a network anew to a data file, in the way that it was fitted."""
    shared.add_source(add)
    add("data DATA", shared.DATA)
    add("-o --output FILE", _NETWORK_OUTPUT, required=True)
    add("--prior-strength ROWS", "what the present tables count as (0)", float)
    add("--hidden NAME...", "a variable with no column")
    add("--weight COLUMN", "each row's weight (the column of the model's own fit)")
    add("--no-em", "count only complete families, in place of EM")
    add("--em-steps N", "the most steps of EM")
    add("--em-tol GAIN", "stop at this gain in log likelihood a row", float)
    add("--memory-limit BYTES", "working memory")
    shared.add_reading(add)


def replace(add: Options) -> None:
    """Put corrected tables into a network or a saved model."""
    shared.add_source(add)
    add("tables TABLE", "a file laid out as by show --cpd VARIABLE -o", nargs="+")
    add("-o --output FILE", _NETWORK_OUTPUT, required=True)


def show(add: Options) -> None:
    """Print a model's or a network's variables, arcs and tables."""
    shared.add_source(add)
    part = add.one_of()
    part("--arcs", "every arc and its strength")
    part("--variables", "every variable and its states")
    part("--cpd VARIABLE", "one variable's table or weights")
    part("--history", "the arcs as a search found them")
    part("--export FILE", "write a .bif, .xmlbif, .net, .xdsl, .onnx, .dot or .graphml file")
    add("--bins N", "with --export, cut each Gaussian number into N bins", int)
    shared.add_table_output(add)


def plot(add: Options) -> None:
    """Draw a model or a network."""
    shared.add_source(add)
    add("-o --output FILE", "a .png, .svg or .pdf file", required=True)
    kind = add.one_of()
    kind("--posterior", "prior and posterior bars in nodes")
    kind("--cpd VARIABLE", "one variable's table or weights")
    kind("--cmi", "conditional mutual information")
    kind("--history", "a search's score, arc by arc")
    kind("--strongest N", "only the strongest arcs")
    add("--support FILE", _SUPPORT)
    add("--focus VARIABLE...", "only this node's neighbourhood")
    add("--radius N", "arcs out from --focus (1)")
    add("--max-nodes N", "the most nodes to draw")
    placing = add.one_of()
    placing("--layout auto|arcs|layers|list", "auto: the file's own positions; list: ranked bars")
    placing("--position VARIABLE=X,Y...", "a node's place, Y growing downwards; may be repeated")
    add("--name VARIABLE=TEXT...", "what to show in place of a name; may be repeated")
    add("--color VARIABLE=COLOR...", "a node's colour, such as gold; may be repeated")
    shared.add_evidence(add)


def page(add: Options) -> None:
    """Write one HTML file in which anyone can query a model or a network."""
    shared.add_source(add)
    add("-o --output FILE", "an .html file", required=True)
    add("--title TEXT", "default: the name of SOURCE")
    add("--note TEXT", "to show under the title")
    add("--fitted-on TEXT", "what the data were, such as 'the 2024 intake'")
    add("--target VARIABLE", "what to decide at first (default: the model's own)")
    add("--loss NAME", "in place of the model's own")
    add("--support FILE", _SUPPORT)
    add("--name VARIABLE=TEXT...", "to show in place of a name; may be repeated")
    add("--unit VARIABLE=TEXT...", "a number's unit; may be repeated")
    add("--state-name VARIABLE STATE TEXT...", "to show in place of a state; may be repeated")
    meaning = "take an earlier release's kernel or tree nodes, which give training rows away"
    add("--allow-training-rows", meaning)


def demo(add: Options) -> None:
    """Fit, query and draw two models on bundled data."""
    add("-o --output FOLDER", "for pictures (demo-output)", default="demo-output")


def reproduce(add: Options) -> None:
    """Rerun the papers' experiments beside the published figures."""
    add("--quick", "a smaller run of a few minutes")
    add(f"--part {'|'.join(PARTS)}...", "only this part; may be repeated")
    add("-o --output FOLDER", "keep CSV tables here, and resume from it")
    shared.add_jobs(add)


def compile(add: Options) -> None:
    """Fill the cache of compiled code, as in an image's build step."""
    add.parser.epilog = (
        "The cache is the first of these folders that can be written: NUMBA_CACHE_DIR, the "
        "package's own, the user's cache. For other processors, set NUMBA_CPU_NAME=generic both "
        "here and where the code runs."
    )


COMMANDS = {
    "fitting": (fit, evaluate, bootstrap),
    "answers": (predict, query, conformal),
    "review": (explain, effects, drift, report),
    "networks": (refit, replace, show, plot, page),
    "project": (demo, reproduce, compile),
}
"""The commands of each module in `commands`, which is imported only when one of them runs."""

"""How each public call and command grows when one size of a small table is made ten times larger.

Usage: python -m benchmarks.growth_scale [PATTERN], which picks rows of the table by name.
A call that is linear in that size grows at most tenfold. Times are processor times.
"""

import contextlib
import io
import re
import signal
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass, fields, replace
from functools import cached_property

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import pyplot
from sklearn.base import clone

import bayesnet_mlc as bm
from bayesnet_mlc import evaluation
from bayesnet_mlc._compiled import stop_interpreting
from bayesnet_mlc.cli import main as command_line

MOST_GROWTH = 15
MOST_SECONDS = 10
"""A call on a grown table is stopped after this long, unless it is the fit, which others need."""
QUICK_SECONDS = 0.15
"""A quicker call is timed again, as its first run may have made a plan or a file."""
LEAST_SECONDS = 0.05
"""A call that stays quicker than this is no cliff, whatever its ratio."""

Bayes, Chain = bm.AugmentedNaiveBayes, bm.ProbabilisticClassifierChain
CLASS_MODELS = {
    "TAN": Bayes(),
    "k-dependence": Bayes("kdb"),
    "AODE": Bayes("aode"),
    "discriminative TAN": Bayes(parameters="discriminative"),
    "Gaussian TAN": Bayes(numeric="gaussian"),
    "boosted": Bayes("boosted"),
    "searched network": bm.BayesNetClassifier(),
    "AutoClassifier": bm.AutoClassifier(),
}
LABEL_MODELS = {
    "label network": bm.MultiLabelBayesNet(),
    "binary relevance": bm.BinaryRelevance(),
    "chain": Chain(),
    "ensemble": bm.ChainEnsemble(3),
    "label tree": bm.LabelTree(),
    "AutoClassifier of labels": bm.AutoClassifier(),
}


@dataclass(frozen=True)
class Sizes:
    rows: int = 1000
    columns: int = 10
    states: int = 4
    classes: int = 3
    labels: int = 3
    gaps: float = 0.02


class Job:
    """A model, a table of numbers and categories, and what later calls take from earlier ones."""

    def __init__(self, model, sizes, has_labels):
        rng, self.blank, self.folder = np.random.default_rng(0), model, tempfile.mkdtemp(dir=".")
        causes = rng.normal(size=(sizes.rows, 4))

        def effects(count, noise):
            return causes @ rng.normal(size=(4, count)) + noise * rng.normal(
                size=(sizes.rows, count)
            )

        X = pd.DataFrame(effects(sizes.columns, 1.5)).add_prefix("x")
        for name in X.columns[::3]:
            X[name] = pd.qcut(X[name], sizes.states, [f"s{at}" for at in range(sizes.states)])
        self.X = X.mask(rng.random(X.shape) < sizes.gaps)
        self.y = pd.Series(pd.qcut(effects(1, 1)[:, 0], sizes.classes, False), name="y").map(
            "c{}".format
        )
        self.options, self.target, self.state = "--model tan --target y", "y", "c0"
        if has_labels:
            self.y = pd.DataFrame((effects(sizes.labels, 1) > 1) * 1).add_prefix("y")
            self.options = " --target ".join(["--model pcc", *self.y])
            self.target = self.state = "y0"
        self.row = X.iloc[0].to_dict()
        self.half_row = self.row | dict.fromkeys(X.columns[::2])
        self.few = self.X[: sizes.rows // 10]

    def fit(self):
        self.model = clone(self.blank).fit(self.X, self.y)

    @cached_property
    def model(self):
        return clone(self.blank).fit(self.X, self.y)

    @cached_property
    def evidence(self):
        return self.X.drop(columns=list(self.model.schema_.left_out))

    @cached_property
    def sure(self):
        return bm.conformal(self.model, self.X, self.y)

    @cached_property
    def predictor(self):
        return self.model.predictor()

    @cached_property
    def files(self):
        bm.save(self.model, "m.bnm")
        self.X.join(self.y).to_csv("d.csv", index=False)
        self.X.to_csv("new.csv", index=False)
        return True

    def posterior(self):
        return self.model.posterior(self.few)

    def run(self, line):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            if self.files and command_line(line.format(self).split()):
                raise bm.BayesNetError(line)


def drawn(ax):
    np.ravel(ax)[0].figure.savefig(io.BytesIO(), format="svg")
    pyplot.close("all")


EVERY_MODEL = {
    "fit": Job.fit,
    "predict": lambda j: j.model.predict(j.X),
    "predict_proba": lambda j: j.model.predict_proba(j.X),
    "predictor, 20 rows": lambda j: [j.predictor(row) for row in j.X[:20].to_dict("records")],
    "explain": lambda j: bm.explain(j.model, j.half_row, j.target),
    "value_of_information": lambda j: bm.value_of_information(j.model, j.half_row, "hamming"),
    "smallest_change": lambda j: bm.smallest_change(j.model, j.row),
    "contributions": lambda j: bm.contributions(j.model, j.few, state=j.state),
    "unusual": lambda j: bm.unusual(j.model, j.few),
    "save and load": lambda j: (bm.save(j.model, "s.bnm"), bm.load("s.bnm")),
}
ONE_OF_EACH_KIND = {
    "score": lambda j: j.model.score(j.X, j.y),
    "query": lambda j: bm.query(j.model.network_, j.target, j.evidence).marginals(),
    "top_k": lambda j: j.posterior().top_k(3),
    "top_labels": lambda j: j.posterior().top_labels(3),
    "credible_set": lambda j: j.posterior().credible_set(0.5, max_size=8),
    "sample": lambda j: j.posterior().sample(10),
    "log_prob": lambda j: j.posterior().log_prob(j.y[: len(j.few)]),
    "decide, with its risk": lambda j: j.posterior().decide("hamming").risk,
    "conformal": lambda j: bm.conformal(j.model, j.X, j.y),
    "Conformal.sets": lambda j: j.sure.sets(j.few, max_size=8),
    "Conformal.labels": lambda j: j.sure.labels(j.few),
    "precision_thresholds": lambda j: bm.precision_thresholds(j.model, j.X, j.y),
    "bootstrap": lambda j: bm.bootstrap(j.model, j.X, j.y, n=3).interval(j.few),
    "importance": lambda j: bm.importance(j.model, j.X, state=j.state),
    "effect": lambda j: bm.effect(j.model, j.X, "x1", state=j.state),
    "drift": lambda j: bm.drift(j.model, j.X),
    "write_page": lambda j: bm.write_page(j.model, "p.html"),
    "out_of_fold": lambda j: evaluation.out_of_fold(j.blank, j.X, j.y, cv=2),
    "compare": lambda j: evaluation.compare(
        {"m": j.blank}, {"d": (j.X, j.y)}, cv=2, progress=False
    ),
    "read_dataset": lambda j: j.files and bm.read_dataset("d.csv", j.target),
    "arcs": lambda j: j.model.network_.arcs(),
    "plot_network": lambda j: drawn(bm.plot_network(j.model)),
    "plot_posterior": lambda j: drawn(bm.plot_posterior(j.model, j.row)),
    "plot_cpd": lambda j: drawn(bm.plot_cpd(j.model, j.target)),
    "plot_explanation": lambda j: drawn(bm.plot_explanation(j.model, j.row, j.target)),
    "plot_effects": lambda j: drawn(bm.plot_effects(j.model, j.X, state=j.state)),
    "plot_reliability": lambda j: drawn(bm.plot_reliability(j.model, j.X, j.y)),
    "plot_top_k": lambda j: drawn(bm.plot_top_k(j.posterior())),
    "plot_difference": lambda j: drawn(bm.plot_difference(j.model, j.model)),
} | {
    f"command {line.split()[0]}": lambda j, line=line: j.run(line)
    for line in (
        "fit d.csv {0.options} -o f.bnm",
        "evaluate d.csv {0.options} --folds 2",
        "refit m.bnm d.csv -o f.bnm",
        "predict m.bnm new.csv --proba -o out.csv",
        "query m.bnm {0.target} --data new.csv -o out.csv",
        "explain m.bnm {0.target} --data new.csv --row 1",
        "bootstrap d.csv {0.options} -n 3",
        "conformal m.bnm d.csv d.csv --report",
        "report m.bnm d.csv --folds 2 -o r.html",  # This stands for write_report too.
        "drift m.bnm new.csv",
        "effects m.bnm new.csv --state {0.state}",
        "show m.bnm",
        "plot m.bnm -o m.svg",
        "page m.bnm -o p.html",
    )
}
OWN_CALLS = {
    "TAN": ONE_OF_EACH_KIND
    | {
        "partial_fit": lambda j: clone(j.blank).partial_fit(j.X, j.y).partial_fit(j.X, j.y),
        "Network.fit": lambda j: j.model.network_.fit(j.X.join(j.y), em_steps=3),
        "sensitivity": lambda j: bm.sensitivity(j.model, j.target, j.half_row),
        "conditional_mutual_information": lambda j: bm.conditional_mutual_information(j.X, j.y),
        "write_network and read_network": lambda j: (
            bm.write_network(j.model, "n.xmlbif"),
            bm.read_network("n.xmlbif"),
        ),
        "to_pgmpy and from_pgmpy": lambda j: bm.from_pgmpy(bm.to_pgmpy(j.model)),
        "to_onnx": lambda j: bm.to_onnx(j.model),
        "plot_sensitivity": lambda j: drawn(bm.plot_sensitivity(j.model, j.target, j.half_row)),
        "plot_cmi": lambda j: drawn(bm.plot_cmi(j.model)),
    },
    "chain": ONE_OF_EACH_KIND
    | {
        "predict under F1": lambda j: j.model.predict(j.few, "f1"),
        "label_dependence": lambda j: bm.label_dependence(j.X, j.y),
        "suspect_labels": lambda j: bm.suspect_labels(j.model, j.X, j.y),
        "loss_table": lambda j: evaluation.loss_table(j.blank, j.X, j.y, cv=2),
        "plot_probability_tree": lambda j: drawn(bm.plot_probability_tree(j.model, j.row)),
    },
}


def seconds(call, job, most=MOST_SECONDS):
    """Time a call once. NaN is a refusal."""

    def stop(*_):
        if time.process_time() - start > most:
            raise TimeoutError

    signal.signal(signal.SIGALRM, stop)
    start = time.process_time()
    try:
        # A processor timer would make the processor clock tick in steps of milliseconds.
        signal.setitimer(signal.ITIMER_REAL, MOST_SECONDS, 1)
        with contextlib.chdir(job.folder):
            call(job)
    except (TimeoutError, bm.BayesNetError):  # A command tells both by its exit status.
        return np.inf if time.process_time() - start > most else np.nan
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.process_time() - start


def grown_seconds(call, job, base):
    """Time a call again if that is cheap, or if it seems a cliff, which may be a compilation."""
    first = seconds(call, job, np.inf if call is Job.fit else MOST_SECONDS)
    if first < QUICK_SECONDS or MOST_GROWTH * base < first < MOST_SECONDS:
        return min(first, seconds(call, job))
    return first


def cell(base, grown):
    if not np.isfinite(base + grown):
        return "refused" if np.isnan(base + grown) else f"**over {MOST_SECONDS} s**"
    is_cliff = grown > max(MOST_GROWTH * base, LEAST_SECONDS)
    return f"**{grown / base:.0f}**" if is_cliff else f"{grown / base:.2g}".replace("e+0", "e")


def measure(title, model, pattern):
    has_labels, base = title in LABEL_MODELS, Sizes()
    unused = "classes" if has_labels else "labels"
    grown = {f.name: replace(base, **{f.name: 10 * f.default}) for f in fields(base)}
    calls = {f"{title}: {n}": c for n, c in (EVERY_MODEL | OWN_CALLS.get(title, {})).items()}
    calls = {name: call for name, call in calls.items() if re.search(pattern, name)}
    jobs = {size: Job(model, sizes, has_labels) for size, sizes in grown.items() if size != unused}
    small = Job(model, base, has_labels)
    for name, call in calls.items():
        seconds(call, small, most=np.inf)  # This loads and compiles what the call needs.
        own = seconds(call, small, most=np.inf)
        cells = {size: cell(own, grown_seconds(call, job, own)) for size, job in jobs.items()}
        line = " | ".join(cells.get(size, "") for size in grown)
        print(f"| {name} | {own * 1e3:,.1f} | {line} |", flush=True)


def main(pattern=""):
    warnings.simplefilter("ignore")
    matplotlib.use("Agg")
    stop_interpreting()
    names = [field.name.capitalize() for field in fields(Sizes)]
    print(f"| Call | Base, ms | {' | '.join(names)} |\n|---|{'--:|' * (len(names) + 1)}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for title, model in (CLASS_MODELS | LABEL_MODELS).items():
            measure(title, model, pattern)


if __name__ == "__main__":
    main(*sys.argv[1:])

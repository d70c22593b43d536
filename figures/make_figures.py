"""Rebuild the pictures in this folder: all of them, or those named on the command line.

Most need the benchmark data, in the folder that BAYESNET_MLC_DATA names. The two that show times
need a quiet machine.
"""

import argparse
import os
import time
import timeit
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import PercentFormatter
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.multioutput import ClassifierChain
from threadpoolctl import threadpool_limits

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import friedman, loss_table, published_table3
from bayesnet_mlc.plots import style

LOSS_NAMES = {"hamming": "Hamming", "subset": "subset 0/1", "rank": "rank", "f1": "F1"}
FIGURES = {}


def figure(draw):
    FIGURES[draw.__name__.replace("_", "-")] = draw
    return draw


@cache
def split(name):
    X, Y = bm.load_benchmark(name)
    Y = Y.rename(columns=lambda label: label.split("-")[0])  # "happy-pleased" becomes "happy".
    return train_test_split(X, Y, test_size=1 / 3, random_state=0)


@cache
def fitted_chain(name):
    X_train, _, Y_train, _ = split(name)
    return bm.ProbabilisticClassifierChain().fit(X_train, Y_train)


def repository_network(name):
    if "BAYESNET_MLC_DATA" not in os.environ:
        raise bm.BayesNetError(f"Set BAYESNET_MLC_DATA to a folder with networks/{name}.bif.gz.")
    return bm.read_network(Path(os.environ["BAYESNET_MLC_DATA"], "networks", f"{name}.bif.gz"))


def panels(n_rows, n_columns, inches, **options):
    return plt.subplots(n_rows, n_columns, figsize=inches, layout="constrained", **options)


def worst_row_for_greedy(name):
    """Pick the test row on which the greedy path falls furthest short of the mode."""
    chain, X = fitted_chain(name), split(name)[1]
    posterior = chain.posterior(X)
    greedy = posterior.log_prob(chain.predict(X, method="greedy"))
    return X.loc[[(np.exp(posterior.log_prob(posterior.mode())) - np.exp(greedy)).idxmax()]]


def microseconds_a_row(work, n_rows):
    """Give the processor time of the best of three runs, of which the first may also compile."""
    return 1e6 * min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3)) / n_rows


@figure
def overview():
    page = plt.figure(figsize=(12.4, 4))
    left, right = page.add_axes((0, 0, 0.41, 0.91)), page.add_axes((0.43, 0, 0.59, 0.91))
    bm.plot_network(fitted_chain("emotions"), ax=left)
    bm.plot_probability_tree(fitted_chain("emotions"), worst_row_for_greedy("emotions"), ax=right)
    style.set_title(left, "A model is a network: the moods of a song")
    style.set_title(
        right, "A prediction is a query: for this song, greedy decoding misses the mode"
    )
    for ax in (left, right):
        ax.set_anchor("N")
    return page


@figure
def soybean_tan():
    return bm.plot_network(bm.AugmentedNaiveBayes().fit(*bm.load_benchmark("soybean"))).figure


@figure
def yeast_chain():
    return bm.plot_network(fitted_chain("yeast")).figure


@figure
def enron_tree():
    tree = bm.ProbabilisticClassifierChain(structure="tree")
    return bm.plot_network(tree.fit(*bm.load_benchmark("enron", sparse=True))).figure


@figure
def flags_network():
    return bm.plot_network(bm.MultiLabelBayesNet().fit(*bm.load_benchmark("flags"))).figure


@figure
def alarm():
    return bm.plot_network(repository_network("alarm")).figure


@figure
def asia_posterior():
    return bm.plot_posterior(repository_network("asia"), {"xray": "yes", "smoke": "no"}).figure


@figure
def credit_effects():
    path = Path(os.environ.get("BAYESNET_MLC_DATA", ""), "tables", "credit_data.csv.gz")
    X, y = bm.read_dataset(path, "Status")
    model = bm.AugmentedNaiveBayes("boosted", monotone={"Income": -1, "Amount": 1})
    return bm.plot_effects(model.fit(X.drop(columns="rownames"), y), X, max_effects=5)


@figure
def greedy_and_mode():
    """The example of Dembczyński, Cheng and Hüllermeier: three vectors share all the mass."""
    cpds = [
        bm.TableCPD("y1", [0, 1], [], [0.4, 0.6]),
        bm.TableCPD("y2", [0, 1], ["y1"], [[1, 0], [25 / 60, 35 / 60]]),
        bm.TableCPD("y3", [0, 1], ["y2"], [[0, 1], [1, 0]]),
    ]
    return bm.plot_probability_tree(bm.Network(cpds, ["y1", "y2", "y3"])).figure


@figure
def gallery():
    X_train, X_test, Y_train, Y_test = split("emotions")
    chain, row = fitted_chain("emotions"), worst_row_for_greedy("emotions")
    search = bm.AugmentedNaiveBayes("hcs").fit(*bm.load_benchmark("soybean"))
    page = plt.figure(figsize=(13.5, 8.6), layout="constrained")
    cells = [cell.add_subplot() for cell in page.subfigures(2, 3).flat]
    models = {"chain": chain, "chain, C=100": bm.ProbabilisticClassifierChain(C=100)}
    models["chain, C=100"].fit(X_train, Y_train)
    plots = [
        (bm.plot_cpd, repository_network("alarm"), "BP"),
        (bm.plot_cmi, bm.AugmentedNaiveBayes().fit(*bm.load_benchmark("diabetes"))),
        (bm.plot_label_dependence, bm.label_dependence(X_train, Y_train)),
        (bm.plot_history, search),
        (bm.plot_top_k, chain.posterior(row)),
        (bm.plot_reliability, models, X_test, Y_test),
    ]
    for ax, (plot, *arguments) in zip(cells, plots, strict=True):
        plot(*arguments, ax=ax)
        ax.figure.suptitle(plot.__name__, family="monospace", color=style.SLATE)
    return page


@figure
def decision_and_loss():
    losses = list(LOSS_NAMES)
    table = loss_table(bm.ProbabilisticClassifierChain(), *bm.load_benchmark("yeast"), losses)
    page, axes = panels(1, len(losses), (10, 2.3), sharey=True)
    for ax, loss in zip(axes, losses, strict=True):
        measured = table.loc[losses, loss]
        colours = [style.BLUE if made_for == loss else style.MIST for made_for in losses]
        bars = ax.barh(list(LOSS_NAMES.values()), measured.fillna(0), 0.65, color=colours)
        labels = measured.map("{:.3f}".format).where(measured.notna(), "gives no label set")
        ax.bar_label(bars, labels, padding=3, size=style.SMALL_FONT_SIZE, color=style.INK)
        ax.margins(x=0.25)
        style.style_chart(ax, x=f"{LOSS_NAMES[loss]} loss", y="decided for" * (ax is axes[0]))
    axes[0].invert_yaxis()
    page.suptitle("One chain on yeast, four decisions, 3-fold cross-validation", size=10.5)
    return page


@figure
def critical_differences():
    page, axes = panels(3, 1, (6.4, 6.6))
    for ax, loss in zip(axes, ["hamming", "rank", "subset"], strict=True):
        ranks = friedman(published_table3(), loss)
        bm.plot_critical_difference(ranks, title=f"{LOSS_NAMES[loss]} loss", ax=ax)
    return page


@figure
def hcs_and_superparent():
    X, y = bm.load_benchmark("kr-vs-kp")
    names = ("HCS", "SuperParent")
    models = [bm.AugmentedNaiveBayes(name.lower()).fit(X, y) for name in names]
    page, (left, right) = panels(1, 2, (11, 5.6), width_ratios=[2, 3])
    for name, model, colour, marker in zip(names, models, style.PALETTE, "os", strict=False):
        accuracies = [model.naive_accuracy_, *model.history_["accuracy"]]
        left.plot(accuracies, color=colour, marker=marker, markersize=4, label=name)
    style.style_chart(left, x="arcs added", y="leave-one-out accuracy (optimistic)", grid="y")
    style.set_title(left, "Two searches on kr-vs-kp")
    left.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    left.locator_params(axis="x", integer=True)
    left.legend(frameon=False, loc="lower right")
    bm.plot_difference(*models, names=names, ax=right)
    return page


def times_for_labels(X, Y, n_labels, n_rows=500):
    Y = Y[Y.sum().nlargest(n_labels).index].to_numpy()
    train, test = slice(n_rows, 4000), X[:n_rows]
    chain = bm.ProbabilisticClassifierChain().fit(X[train], Y[train])
    peer = ClassifierChain(LogisticRegression()).fit(X[train], Y[train])
    works = {
        "scikit-learn's greedy path": partial(peer.predict, test),
        "mode, by search": partial(chain.predict, test),
        "greedy path": partial(chain.predict, test, method="greedy"),
        "marginals: exact to 24, then sampled": partial(chain.predict_proba, test),
    }
    return {name: microseconds_a_row(work, n_rows) for name, work in works.items()}


@figure
def time_and_labels():
    X, Y = bm.load_benchmark("bibtex", sparse=True)
    X = X.sparse.to_coo().tocsr().astype(float)
    counts = [4, 8, 12, 16, 24, 32, 64, 159]
    times = [times_for_labels(X, Y, n_labels) for n_labels in counts]
    page, ax = panels(1, 1, (7.2, 4))
    colours = (style.GREY, *style.PALETTE)
    for name, colour, marker in zip(times[0], colours, style.MARKERS, strict=False):
        line = [measured[name] for measured in times]
        ax.loglog(counts, line, color=colour, marker=marker, markersize=4, label=name)
    style.style_chart(ax, x="labels (bibtex's commonest)", y="microseconds a row", grid="y")
    ax.set_xticks(counts, map(str, counts))
    ax.tick_params(axis="x", which="minor", bottom=False)
    ax.yaxis.set_major_formatter("{x:,g}")
    ax.legend(
        frameon=False, fontsize=style.SMALL_FONT_SIZE, loc="upper left", bbox_to_anchor=(1, 1)
    )
    return page


@figure
def loss_and_time():
    chain, (_, X, _, Y) = fitted_chain("yeast"), split("yeast")
    budgets = {
        "exact": {"": None},
        "greedy": {"": None},
        "beam": {width: bm.Budget(beam_width=width) for width in (2, 8, 64)},
        "sample": {n: bm.Budget(n_samples=n) for n in (16, 128, 1024)},
    }
    page, axes = panels(1, 3, (11, 3.5), sharex=True)
    for ax, loss in zip(axes, ["subset", "hamming", "f1"], strict=True):
        for method, colour, marker in zip(budgets, style.PALETTE, style.MARKERS, strict=False):
            points = []
            for size, budget in budgets[method].items():
                predict = partial(chain.predict, X, loss, method=method, budget=budget)
                score = bm.as_loss(loss).score(Y, predict())
                points.append((microseconds_a_row(predict, len(X)), score))
                offset = (4, 4) if method == "beam" else (-8, -12)
                ax.annotate(size, points[-1], offset, textcoords="offset points", size=7, c=colour)
            ax.semilogx(*np.transpose(points), color=colour, marker=marker, ms=5, label=method)
        style.style_chart(ax, x="microseconds a row", y=f"test {LOSS_NAMES[loss]} loss", grid="y")
        ax.margins(0.12)
        ax.xaxis.set_major_formatter("{x:,g}")
    page.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    page.suptitle("A chain on yeast's 14 labels. Numbers are beam widths and samples.", size=10.5)
    return page


def save_small(page, path):
    """Save with a palette, which takes about a third of the bytes."""
    page.set_dpi(130)
    page.canvas.draw()
    picture = Image.fromarray(np.asarray(page.canvas.buffer_rgba())).convert("RGB")
    picture.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=500, dither=Image.Dither.NONE).save(
        path, optimize=True
    )
    plt.close(page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {' '.join(FIGURES)}")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent, help="a folder")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in FIGURES]:
        parser.error(f"unknown figure {unknown[0]!r}; choose from {', '.join(FIGURES)}")
    plt.switch_backend("agg")
    arguments.output.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or FIGURES:
        start = time.perf_counter()
        try:
            with threadpool_limits(1):
                save_small(FIGURES[name](), arguments.output / f"{name}.png")
        except bm.BayesNetError as error:
            parser.exit(1, f"{name}: {error}\n")
        print(f"{name}.png in {time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    main()

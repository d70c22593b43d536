"""A tour on data that comes with scikit-learn: learn, inspect, query and decide."""

import os
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from textwrap import indent

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import train_test_split

import bayesnet_mlc as bm
from bayesnet_mlc.analysis.bootstrap import support_by_pair
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.evaluation.comparison import loss_table
from bayesnet_mlc.models.base import NetworkClassifier
from bayesnet_mlc.plots.style import percent, save_figure

Save = Callable[[str, Axes], str]

# For each segment of a display, the digits that light it.
SEGMENTS = {
    "top": (0, 2, 3, 5, 6, 7, 8, 9),
    "upper left": (0, 4, 5, 6, 8, 9),
    "upper right": (0, 1, 2, 3, 4, 7, 8, 9),
    "middle": (2, 3, 4, 5, 6, 8, 9),
    "lower left": (0, 2, 6, 8),
    "lower right": (0, 1, 3, 4, 5, 6, 7, 8, 9),
    "bottom": (0, 2, 3, 5, 6, 8, 9),
}
# A display in text. Each digit stands where the segment of that position is drawn.
_DISPLAY = (" 0000 ", "1    2", "1    2", " 3333 ", "4    5", "4    5", " 6666 ")
_LANDMARKS, _RESAMPLES = 300, 50  # More would change little, and the tour should take seconds.
_SHADES = " .:+#@"  # From white to black.


def run_demo(output_folder: str | os.PathLike[str] = "demo-output") -> list[Path]:
    """Print a tour of a classifier chain and of TAN, and save their pictures and a page.

    Returns
    -------
    list of Path
        The pictures, all in ``output_folder``.
    """
    folder, pictures = Path(output_folder), []
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BayesNetError(
            f"Cannot make the folder {str(folder)!r}: {error.strerror}. Choose another."
        ) from None

    def save(name: str, ax: Axes) -> str:
        pictures.append(folder / name)
        save_figure(ax, pictures[-1])
        return f"Picture: {pictures[-1]}"

    page = folder / "wine.html"
    for paragraph in chain(_digits_tour(save), _wine_tour(save, page)):
        print(paragraph, end="\n\n", flush=True)
    print("For a file of your own, run: bayesnet-mlc evaluate FILE")
    print(f"To query the wine network yourself, open this page in a browser: {page}")
    return pictures


def segment_digits() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give handwritten digits: 64 pixels from 0 to 1, and the segments that each lights."""
    pixels, digit = load_digits(return_X_y=True, as_frame=True)
    segments = {name: digit.isin(lit) for name, lit in SEGMENTS.items()}
    return pixels / 16, pd.DataFrame(segments, dtype=int)


def _digits_tour(save: Save) -> Iterator[str]:
    X, Y = segment_digits()
    X_train, X_test, Y_train, Y_test = train_test_split(X, Y, test_size=1 / 3, random_state=0)
    yield _heading("1. Many labels at once: a classifier chain")
    yield (
        f"{len(X):,} handwritten digits. The labels are the seven segments of a display.\n"
        "(The first run compiles the inner loops, which takes a while. Later runs are quick.)"
    )
    # A segment is lit by digits of very different shapes, which no linear node can tell from the
    # rest. Its probability would be wrong, and so would every decision that rests on marginals.
    model = bm.ProbabilisticClassifierChain("kernel", max_landmarks=_LANDMARKS)
    model.fit(X_train, Y_train)
    yield f"All seven segments are right in {model.score(X_test, Y_test):.1%} of unseen digits."
    yield f"The strongest learned arcs, as weights on the log odds:\n\n{_strongest_arcs(model)}"
    yield save("digits-chain.png", bm.plot_network(model))

    row = X_test.loc[[model.posterior(X_test).decide("subset").risk.idxmax()]]
    yield "A posterior query. The unseen digit that puzzles the chain most, and its best guesses:"
    yield _guesses(row, model.posterior(row))
    doubtful = Y.columns[np.abs(np.ravel(model.predict_proba(row)) - 0.5).argmin()]
    truth = int(Y.loc[row.index[0], doubtful])
    yield f"Now tell it one thing: the {doubtful} segment is {'lit' if truth else 'dark'}."
    yield _guesses(row, model.posterior(row, evidence={doubtful: truth}))
    yield save("digits-tree.png", bm.plot_probability_tree(model, row))

    yield (
        "The loss matters where the model is in doubt. So blur each digit to four numbers, the\n"
        "ink in each quarter, and ask which segments stay dark. One fit serves every loss. Here\n"
        "is the cross-validated loss (columns) of the decision made for each loss (rows):"
    )
    table = blurred_loss_table()
    yield indent(table.to_string(float_format="%.4f", na_rep="-", index_names=False), "    ")
    yield "Lower is better. Each decision wins under its own loss, and pays under the others."


def blurred_loss_table(random_state: int = 0) -> pd.DataFrame:
    """Cross-validate a chain that sees the ink in each quarter of a digit, and its dark segments.

    F1 leaves true negatives out, so it parts from the Hamming loss only where positives are few.
    """
    X, Y = segment_digits()
    quarters = X.to_numpy().reshape(-1, 2, 4, 2, 4).mean(axis=(2, 4)).reshape(-1, 4)
    model = bm.ProbabilisticClassifierChain("kernel", max_landmarks=_LANDMARKS // 3)
    losses = ["hamming", "subset", "rank", "f1"]
    return loss_table(model, quarters, 1 - Y, losses, random_state=random_state).loc[losses, losses]


def _wine_tour(save: Save, page: Path) -> Iterator[str]:
    X, target = load_wine(return_X_y=True, as_frame=True)
    y = target.map(dict(enumerate("ABC"))).rename("cultivar")
    yield _heading("2. One class: tree-augmented naive Bayes (TAN)")
    yield f"{len(X)} wines of three cultivars, with {X.shape[1]} chemical measurements."
    model = bm.AugmentedNaiveBayes("tan").fit(X, y)
    yield f"The strongest learned arcs, in nats given the cultivar:\n\n{_strongest_arcs(model)}"
    resampled = bm.bootstrap(model, X, y, n=_RESAMPLES, progress=False)
    support = support_by_pair(resampled, model.network_.features)
    arcs = [arc for arc in model.network_.graph.edges if y.name not in arc]
    n_stable = sum(support.get(frozenset(arc), 0) >= 0.5 for arc in arcs)
    yield f"{n_stable} of its {len(arcs)} such arcs come back in most of {_RESAMPLES} resamples."
    yield save("wine-tan.png", bm.plot_network(model, support=resampled))

    evidence = {"alcohol": 13.2, "hue": 0.9}
    case = pd.DataFrame([evidence], columns=X.columns)
    bars = [
        f"    {state}  {percent(share):>6}  {'#' * round(40 * share)}".rstrip()
        for state, share in model.posterior(case).marginals()["cultivar"].iloc[0].items()
    ]
    known = " and ".join(f"{name} = {value}" for name, value in evidence.items())
    yield f"The cultivar, given only {known}. The rest is summed out:"
    yield "\n".join(bars)
    yield save("wine-posterior.png", bm.plot_posterior(model, evidence))
    accuracy = loss_table(bm.AugmentedNaiveBayes("tan"), X, y)["accuracy"].iloc[0]
    yield f"Cross-validated accuracy with all measurements: {accuracy:.1%}"
    source = "the UCI wine data (Forina and others)"
    bm.write_page(model, page, title="Which cultivar?", fitted_on=source, support=resampled)


def _heading(text: str) -> str:
    return f"{text}\n{'=' * len(text)}"


def _strongest_arcs(model: NetworkClassifier, n: int = 5) -> str:
    """List the strongest arcs, other than those from the input or the class."""
    network = model.network_
    hubs = [node.name for node in network.inputs] or network.targets
    arcs = network.arcs().loc[lambda arcs: ~arcs["parent"].isin(hubs)]
    arcs = arcs.loc[arcs["strength"].abs().nlargest(n).index]
    left, right = (arcs[end].str.len().max() for end in ("parent", "child"))
    return "\n".join(
        f"    {arc.parent:>{left}} -> {arc.child:<{right}}  {arc.strength:6.2f}"
        for arc in arcs.itertuples()
    )


def _guesses(row: pd.DataFrame, posterior: bm.Posterior) -> str:
    """Set the handwriting beside the likeliest displays, in ASCII for any terminal."""
    darkness = np.rint(row.to_numpy().reshape(8, 8) * (len(_SHADES) - 1)).astype(int)
    panels = [["".join(2 * _SHADES[level] for level in line) for line in darkness]]
    for *lit, probability in posterior.top_k(4).itertuples(index=False):
        panels.append([*_display(lit), percent(probability).center(6)])
    lines = ("    " + "      ".join(parts) for parts in zip(*panels, strict=True))
    return "\n".join(line.rstrip() for line in lines)


def _display(lit: list[int]) -> list[str]:
    strokes = {str(at): "=||=||="[at] if on else " " for at, on in enumerate(lit)}
    return [line.translate(str.maketrans(strokes)) for line in _DISPLAY]

"""The published tables, rerun and set beside the printed figures."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.datasets.artificial import KINDS, make_artificial
from bayesnet_mlc.datasets.catalogue import benchmark_names, load_benchmark
from bayesnet_mlc.errors import BayesNetError, check_choice, listing
from bayesnet_mlc.evaluation import published
from bayesnet_mlc.evaluation.comparison import compare
from bayesnet_mlc.evaluation.model_names import PARTS, make_model
from bayesnet_mlc.evaluation.published import LOSSES, METHODS, OPTIMUM
from bayesnet_mlc.evaluation.significance import friedman

# Small sets of different kinds, which take seconds each.
_QUICK_PAPER_SETS = ("image", "emotions", "yeast-10", "medical-10")
_QUICK_UCI_SETS = ("breast-w", "car", "iris", "kr-vs-kp", "soybean", "vehicle", "vote")
_STRUCTURES = ("naive", "tan", "hcs", "superparent")
_UNAVAILABLE = "The paper's other two sets, mediamill and imdb, are not available in full."


@dataclass(frozen=True, eq=False)
class Section:
    """One table of the reproduction. ``print`` lays it out.

    Attributes
    ----------
    name : str
        The part that it belongs to.
    table : DataFrame
        Empty if none of its data could be had; ``notes`` then say why.
    results : DataFrame
        The output of `compare` behind the table, where there is one.

    Examples
    --------
    >>> print(Section("table2", "Sizes", pd.DataFrame({"rows": [593]}, ["emotions"])))
    Sizes
    =====
              rows
    emotions   593
    """

    name: str
    title: str
    table: pd.DataFrame
    notes: Sequence[str] = ()
    results: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)

    def __str__(self) -> str:
        table = self.table.to_string(float_format="{:.4f}".format, na_rep="-")
        notes = [textwrap.fill(note, 100, break_long_words=False) for note in self.notes]
        tables = [table] if len(self.table) else []
        return "\n".join([self.title, "=" * len(self.title), *tables, *notes])


def reproduce(
    parts: Sequence[str] | str = PARTS,
    *,
    quick: bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
    cache: FilePath | None = None,
) -> Iterator[Section]:
    """Rerun the published experiments, and give each table as soon as it is done.

    Parameters
    ----------
    parts : list of str
        ``"table1"``, ``"table2"`` and ``"table3"`` are those of Dembczyński, Cheng and Hüllermeier
        (2010), under their protocol; the first needs no files. ``"defaults"`` is Table 3 with this
        package's default settings. ``"augmented"`` is naive Bayes, TAN, HCS and SuperParent on the
        UCI sets.
    quick : bool
        Use a few small data sets only.
    n_jobs, progress, cache
        As in `compare`.
    """
    parts = [parts] if isinstance(parts, str) else list(parts)
    for part in parts:
        check_choice("part", part, PARTS)
    run = _Reproduction(quick, partial(compare, n_jobs=n_jobs, progress=progress, cache=cache))
    return chain.from_iterable(getattr(run, part)() for part in parts)


class _Reproduction:
    """A method for each part."""

    def __init__(self, quick: bool, compare: Callable[..., pd.DataFrame]) -> None:
        self.compare = compare
        self.paper_sets = _QUICK_PAPER_SETS if quick else published.PAPER_SETS
        self.uci_sets = _QUICK_UCI_SETS if quick else benchmark_names("classification")

    def table1(self) -> Iterator[Section]:
        samples = {kind: make_artificial(kind) for kind in KINDS}
        models = published.paper_models(C=np.inf)
        results = self.compare(models, samples, LOSSES, cv=published.PaperSplits())
        ours = results.pivot(index=["dataset", "model"], columns="loss", values="mean")
        for kind, sample in samples.items():
            ours.loc[(kind, OPTIMUM), list(LOSSES)] = published.optimal_losses(kind, *sample)
        exact = {kind: published.exact_risks(kind, list(X)) for kind, (X, _) in samples.items()}
        paper = published.published_table1()
        errors = results.groupby("loss")["standard_error"].max()
        notes = [
            "10,000 rows, 3 folds, no regularisation; CC and PCC in the order 1, 2, 3. 'exact' is "
            "the expected loss with endless data, by quadrature. The paper drew another sample.",
            "ECC depends on its ten random orders. Where they vote five to five, a label is 0, and "
            "the resulting vector may be one that no member chose.",
            f"Standard errors are at most {', '.join(f'{errors[x]:.4f} ({x})' for x in LOSSES)}.",
        ]
        table = _side_by_side(paper, ours=ours, paper=paper, exact=pd.concat(exact))
        yield Section("table1", "Table 1: artificial data", table, notes, results)

    def table2(self) -> Iterator[Section]:
        datasets, notes = _load(self.paper_sets, published.paper_dataset)
        paper = published.published_table2()
        sizes = [(*X.shape, Y.shape[1], Y.sum(axis=1).mean()) for X, Y in datasets.values()]
        ours = pd.DataFrame(sizes, pd.Index(list(datasets), name="dataset"), paper.columns)
        table = _side_by_side(ours, ours=ours, paper=paper)
        yield Section("table2", "Table 2: the benchmark sets", table, [*notes, _UNAVAILABLE])

    def table3(self) -> Iterator[Section]:
        return self._benchmark("table3", "Table 3, unregularised", order="random", C=np.inf)

    def defaults(self) -> Iterator[Section]:
        return self._benchmark("defaults", "Table 3 with default settings")

    def augmented(self) -> Iterator[Section]:
        title = "Augmented naive Bayes on the UCI sets"
        datasets, notes = _load(self.uci_sets, load_benchmark)
        if not datasets:
            yield Section("augmented", title, pd.DataFrame(), notes)
            return
        # As in the papers, a blank is never a state.
        models = {name: make_model(name, missing="skip") for name in _STRUCTURES}
        results = self.compare(models, datasets, cv=5)
        errors = results[results["loss"] == "error"]
        facts = errors.assign(accuracy=1 - errors["mean"]).pivot(index="dataset", columns="model")
        columns = [["accuracy", "arcs", "fit_seconds"], _STRUCTURES]
        table = facts.loc[list(datasets), pd.MultiIndex.from_product(columns)]
        notes.append("5 stratified folds. Arcs between features and seconds are means over folds.")
        if len(datasets) > 1:
            test = friedman(results, "error")
            ranks = ", ".join(f"{model} {rank:.2f}" for model, rank in test.ranks.items())
            notes.append(
                f"Average ranks: {ranks}. Friedman p = {test.p_value:.2g}; "
                f"critical difference {test.critical_difference:.2f}."
            )
        yield Section("augmented", title, table.drop(columns=("arcs", "naive")), notes, results)

    def _benchmark(self, part: str, title: str, **params: Any) -> Iterator[Section]:
        datasets, notes = _load(self.paper_sets, published.paper_dataset)
        if not datasets:
            yield Section(part, title, pd.DataFrame(), notes)
            return
        models = published.paper_models(**params)
        results = self.compare(models, datasets, LOSSES, cv=published.PaperSplits())
        printed = published.published_table3()
        printed = printed[printed["dataset"].isin(list(datasets))]
        ours, paper = (_by_method(tidy, list(datasets)) for tidy in (results, printed))
        n_better = (ours["PCC"] < paper.min(axis=1)).sum()
        notes += [
            f"Ours is within 5% of the paper in {((ours / paper - 1).abs() <= 0.05).sum().sum()} "
            f"of {ours.size} cells. Our PCC beats the best of the paper's five methods in "
            f"{n_better} of {len(ours)} rows.",
            "CC ranks labels by its zeros and ones here, and ECC by its votes. The paper does not "
            "say how they rank, so their rank losses may not be comparable.",
            _UNAVAILABLE,
        ]
        yield Section(part, title, _side_by_side(ours, ours=ours, paper=paper), notes, results)
        if len(datasets) > 1:
            yield _average_ranks(part, f"{title}: average ranks", ours=results, paper=printed)


def _load(names: Sequence[str], load: Callable[[str], Any]) -> tuple[dict[str, Any], list[str]]:
    """Give the data sets that can be had, and a note on the rest."""
    datasets, errors = {}, {}
    for name in names:
        try:
            datasets[name] = load(name)
        except BayesNetError as error:
            errors[name] = error
    first = list(errors.values())[:1]
    return datasets, [f"Left out for want of data: {listing(errors)}. {error}" for error in first]


def _by_method(tidy: pd.DataFrame, datasets: list[str]) -> pd.DataFrame:
    rows = pd.MultiIndex.from_product([LOSSES, datasets], names=["loss", "dataset"])
    wide = tidy.pivot(index=["loss", "dataset"], columns="model", values="mean")
    return wide.loc[rows, list(METHODS)]


def _side_by_side(layout: pd.DataFrame, /, **sources: pd.DataFrame) -> pd.DataFrame:
    """Give ``layout``'s rows, and under each of its columns the figure of every source."""
    aligned = {name: table.reindex(layout.index) for name, table in sources.items()}
    return pd.DataFrame(
        {(column, name): table[column] for column in layout for name, table in aligned.items()}
    )


def _average_ranks(part: str, title: str, **sources: pd.DataFrame) -> Section:
    tests = {(loss, n): friedman(tidy, loss) for loss in LOSSES for n, tidy in sources.items()}
    rows = [{**test.ranks, "Friedman p": test.p_value} for test in tests.values()]
    test = next(iter(tests.values()))
    note = (
        f"Both on the same {test.n_datasets} sets. Nemenyi's critical difference at 5% is "
        f"{test.critical_difference:.2f}."
    )
    return Section(part, title, pd.DataFrame(rows, pd.MultiIndex.from_tuples(tests)), [note])

"""A whole hill-climbing search beside pgmpy's plain TAN, and how a step's cost grows."""

import logging
import math
import time
import tracemalloc
import warnings

import numpy as np
from pgmpy.estimators import TreeSearch
from pgmpy.models import DiscreteBayesianNetwork

import bayesnet_mlc as bm
from bayesnet_mlc.learning.tables.arc_search import Climb, hill_climbing, superparent
from bayesnet_mlc.learning.tables.held_out import HeldOut, Scoring
from bayesnet_mlc.learning.tables.sample import Sample
from bayesnet_mlc.learning.tables.structures import Structures
from bayesnet_mlc.learning.tables.tally import Smoothing
from benchmarks.harness import best_seconds, report, report_speed
from benchmarks.tan_speed import categorical_set

TARGETS = {"soybean": 10, "kr-vs-kp": 10, "splice": 10, "letter": 10, "connect-4": 2}


def against_pgmpy(name):
    X, y = categorical_set(name)
    data = X.assign(label=y)

    def plain_tan():
        search = TreeSearch(data, root_node=X.columns[0], n_jobs=1)
        tree = search.estimate("tan", class_node="label", show_progress=False)
        DiscreteBayesianNetwork(tree.edges()).fit(data)

    ours = best_seconds(lambda: bm.AugmentedNaiveBayes("hcs", progress=False).fit(X, y))
    report_speed(f"whole HCS, {name}", ours, "pgmpy's TAN", best_seconds(plain_tan), TARGETS[name])


def planted_pairs(n_rows, n_features):
    """Each odd feature weakly follows its neighbour plus the class, so that many arcs help."""
    rng = np.random.default_rng(0)
    y, X = rng.integers(2, size=n_rows), rng.integers(3, size=(n_features, n_rows))
    X[1::2] = np.where(rng.random(X[1::2].shape) < 0.15, (X[::2] + y) % 3, X[1::2])
    return X.T, y


def step_seconds(method, n_rows, n_features):
    """The median time of the steps after the first."""
    X, y = planted_pairs(n_rows, n_features)
    variables = [bm.Variable(f"x{at}", (0, 1, 2)) for at in range(n_features)]
    sample = Sample([bm.Variable("class", (0, 1)), *variables], np.vstack([y, X.T]))
    held, naive = HeldOut.of_class(sample), Structures(sample).naive()
    allowed = np.pad(~np.eye(n_features, dtype=bool), (1, 0))
    climb = Climb(held, naive, Smoothing(), Scoring(), allowed)
    proposals = hill_climbing(climb, 0) if method == "hcs" else superparent(climb, 0, False)
    ends = []
    for _, arc in zip(range(4), proposals, strict=False):
        climb.accept(arc.parent, arc.child)
        ends.append(time.process_time())
    return np.median(np.diff(ends))


def growth(method, what, sizes, power):
    small, large = (min(step_seconds(method, *s) for _ in range(2)) for s in sizes)
    found = math.log(large / small, 4)
    work = f"{method} step at 4× the {what}: {small * 1e3:.1f} ms to {large * 1e3:.1f} ms"
    report(work, f"power {found:.2f}", f"{power} ± 0.3", abs(found - power) <= 0.3)


def memory(method, limit=16 * 2**20):
    """SuperParent would keep 19 MiB of matrices here, if it were allowed to."""
    X, y = planted_pairs(20_000, 60)
    tracemalloc.start()
    bm.AugmentedNaiveBayes(method, memory_limit=limit, max_arcs=3, progress=False).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    what = f"{method}, peak allocation of a whole fit under memory_limit"
    report(what, f"{peak / 2**20:.1f} MiB", f"≤ {limit / 2**20:.0f} MiB", peak <= limit)


def main():
    warnings.simplefilter("ignore", FutureWarning)
    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    for method, power in (("hcs", 2), ("superparent", 1)):
        growth(method, "features", [(5000, 40), (5000, 160)], power)
        growth(method, "rows", [(20_000, 20), (80_000, 20)], 1)
        memory(method)
    for name in TARGETS:
        against_pgmpy(name)


if __name__ == "__main__":
    main()

"""Reading a picture back from its artists, and small networks to draw."""

from itertools import combinations

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

import bayesnet_mlc as bm

AWKWARD_NAMES = ["$x^$", "_hidden", r"cost in \$ or $\frac$", "50% & <b>", "a\tb"]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_readable(ax):
    """No two rendered texts touch, and none leaves the Axes or lies under the legend."""
    ax.figure.canvas.draw()
    written = [text for text in ax.texts if text.get_text()]
    boxes = [(text.get_text(), text.get_window_extent()) for text in written]
    frame = ax.get_window_extent().padded(1)
    assert [name for name, box in boxes if not all(frame.contains(*c) for c in box.corners())] == []
    if ax.get_legend():
        boxes.append(("the legend", ax.get_legend().get_window_extent()))
    assert [(a, b) for (a, one), (b, other) in combinations(boxes, 2) if one.overlaps(other)] == []


def node_boxes(ax):
    """Give the box around each name, in data units."""
    boxes = [patch.get_bbox() for patch in ax.patches if isinstance(patch, FancyBboxPatch)]
    return {
        text.get_text(): box
        for text in ax.texts
        for box in boxes
        if box.contains(*text.get_position()) and not text.get_text().isdigit()
    }


def arrows(ax):
    """Give each arrow by the names of the boxes at which it starts and ends."""
    boxes = node_boxes(ax)

    def name_at(point):
        return next((name for name, box in boxes.items() if box.padded(0.5).contains(*point)), None)

    drawn = [patch for patch in ax.patches if isinstance(patch, FancyArrowPatch)]
    return {(name_at(route(p).vertices[0]), name_at(route(p).vertices[-1])): p for p in drawn}


def route(arrow):
    return arrow._path_original


def colour(patch):
    return to_hex(patch.get_edgecolor())


def table_network(parents, targets=None, seed=0):
    random = np.random.default_rng(seed)
    cpds = [
        bm.TableCPD(name, [0, 1], given, random.dirichlet([1, 1], [2] * len(given)))
        for name, given in parents.items()
    ]
    return bm.Network(cpds, targets)


def augmented_tree(names, seed=0):
    random = np.random.default_rng(seed)
    tree = {n: [names[random.integers(at)]] if at else [] for at, n in enumerate(names)}
    return table_network({"class": []} | {n: ["class", *p] for n, p in tree.items()}, ["class"])


def random_dag(names, seed=0):
    random = np.random.default_rng(seed)
    picks = {n: random.permutation(at)[: random.integers(4)] for at, n in enumerate(names)}
    return table_network({name: [names[at] for at in picked] for name, picked in picks.items()})


def full_chain(names, seed=0):
    random, x = np.random.default_rng(seed), bm.Input(["age"])
    return bm.Network(
        bm.LogisticCPD(name, [0, 1], names[:at], random.normal(size=at), input=x, weights=[0.1])
        for at, name in enumerate(names)
    )


def sprinkler():
    return bm.Network(
        [
            bm.TableCPD("rain", ["no", "yes"], [], [0.8, 0.2]),
            bm.TableCPD("wet", ["no", "yes"], ["rain"], [[0.9, 0.1], [0.2, 0.8]]),
        ]
    )

"""Small models of every kind, on made-up rows."""

from functools import cache

import numpy as np
import pandas as pd

import bayesnet_mlc as bm

NO_YES = ["no", "yes"]
SAYING = "rain raining Sunny wind storm can’t 東京の雨 naïve İstanbul ΟΔΟΣ ﬁne 𝒜 🙂 e.g. x_1 नमस्ते"


def chest_clinic():
    """Lauritzen and Spiegelhalter's network, in which ``either`` is a logical or."""

    def node(name, parents, yes):
        return bm.TableCPD(name, NO_YES, parents, np.stack([1 - np.array(yes), yes], axis=-1))

    nodes = [
        node("asia", [], 0.01),
        node("smoke", [], 0.5),
        node("tub", ["asia"], [0.01, 0.05]),
        node("lung", ["smoke"], [0.01, 0.1]),
        node("bronc", ["smoke"], [0.3, 0.6]),
        node("either", ["tub", "lung"], [[0, 1], [1, 1]]),
        node("xray", ["either"], [0.05, 0.98]),
        node("dysp", ["either", "bronc"], [[0.1, 0.8], [0.7, 0.9]]),
    ]
    return bm.Network(nodes, targets=["lung"])


@cache
def patients(n_rows=300):
    """Give features of each kind, a class of three, and four labels."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, 3))
    X = pd.DataFrame(
        {
            "age": (55 + 12 * z[:, 0]).round(),
            "dose": np.exp(z[:, 0] + 1.5 * z[:, 1]),
            "weight": 70 + 9 * z[:, 1] + 5 * z[:, 2],
            "sex": np.where(z[:, 2] + rng.normal(size=n_rows) > 0, "male", "female"),
            "stage": np.digitize(z[:, 1] + rng.normal(size=n_rows), [-1, 0, 1]),
            "smokes": z[:, 0] + rng.normal(size=n_rows) > 0,
        }
    )
    score = z.sum(axis=1) + 0.5 * rng.normal(size=n_rows)
    y = pd.Series(
        np.array(["mild", "moderate", "severe"])[np.digitize(score, [-1, 1])], name="form"
    )
    noisy = (
        z @ rng.normal(size=(3, 4)) + rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 4))
    )
    return X, y, pd.DataFrame((noisy > 0.3).astype(int), columns=["cough", "fever", "pain", "rash"])


@cache
def letters(n_rows=120):
    """Give two columns of prose and a number, and three labels that depend on the words."""
    rng = np.random.default_rng(1)

    def texts(n_words):
        return [" ".join(rng.choice(SAYING.split(), n_words)) + "!" for _ in range(n_rows)]

    X = pd.DataFrame({"subject": texts(3), "body": texts(9), "length": rng.normal(size=n_rows)})
    Y = {word: (X.subject + X.body).str.contains(word) for word in ("rain", "wind", "雨")}
    return X, pd.DataFrame(Y).set_axis(["wet", "windy", "abroad"], axis=1).astype(int)


def wide_tan():
    rng = np.random.default_rng(0)
    classes = rng.integers(5, size=400)
    columns = [classes]
    for at in range(35):
        columns.append((columns[rng.integers(at + 1)] + rng.integers(2, size=400)) % (2 + at % 4))
    names = [f"Measurement_{'W' * (at % 9)}_{at}" for at in range(35)]
    return bm.AugmentedNaiveBayes("tan").fit(
        pd.DataFrame(dict(zip(names, columns[1:], strict=True))), classes
    )


def cases(frame, count, seed=0):
    """Give rows with random cells left unknown, from nearly all to none."""
    rng = np.random.default_rng(seed)
    rows = frame.sample(count, random_state=seed).astype(object)
    known = rng.random(rows.shape) <= np.linspace(0.2, 1, count)[:, None]
    return rows.where(known, None).reset_index(drop=True)

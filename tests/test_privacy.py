"""No model's saved file or page holds a training row, or a value that only one row has."""

import base64
import re
import zipfile
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayesnet_mlc as bm

Bayes, Chain = bm.AugmentedNaiveBayes, bm.ProbabilisticClassifierChain
ONE_CLASS = {
    "default": bm.AutoClassifier(),
    **{name: Bayes(name) for name in ("naive", "tan", "hcs", "aode", "kdb", "auto", "boosted")},
    "discriminative": Bayes(parameters="discriminative"),
    "quantiles": Bayes(bins=16, missing="em"),
    "components": Bayes("full", numeric="gaussian", n_components=3),
    "searched": bm.BayesNetClassifier(),
}
LABELS = {
    "default for labels": bm.AutoClassifier(candidates=["ridge", "kernel"]),
    **{nodes: Chain(nodes) for nodes in ("logistic", "ridge", "kernel", "trees")},
    "independent": bm.BinaryRelevance(),
    "ensemble": bm.ChainEnsemble(2),
    "label network": bm.MultiLabelBayesNet(),
    "label tree": bm.LabelTree(),
}
WORDS = ["the", "my", "parcel", "order", "late", "broken", "thanks", "again", "today", "never"]

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.errors.BayesNetWarning")


@cache
def customers(seed, n_rows=200):
    """Give rows whose numbers are all distinct, and the secrets that stand in one row each."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["income"] = rng.lognormal(10, 1, n_rows)
    X.loc[0, ["a", "income"]] *= 1000  # An outlier is the easiest row to single out.
    Y = pd.DataFrame({"p": np.sin(2 * X.a) + X.b * X.c > 0, "q": X.b > 0.3, "r": X.c > X.a}) * 1
    secrets = ["".join(rng.choice(list("bcdfghjkmnpqvwxz"), 9)) for _ in range(n_rows)]
    phones = [f"07{number}" for number in rng.integers(10**8, 10**9, n_rows)]
    X["contact"] = np.where(rng.random(n_rows) < 0.3, [f"{s}@example.org" for s in secrets], "none")
    X["town"] = np.where(rng.random(n_rows) < 0.05, phones, rng.choice(["north", "south"], n_rows))
    notes = [" ".join([*rng.choice(WORDS, 7), "refund" * q]) for q in Y.q]
    endings = [f" call {s[::-1]} on 1{p}" for s, p in zip(secrets, phones, strict=True)]
    X["note"] = [
        note + ending * (rng.random() < 0.3) for note, ending in zip(notes, endings, strict=True)
    ]
    return X, Y, [*secrets, *(secret[::-1] for secret in secrets), *phones]


def numbers_in(text, data):
    """Give every number that is written out, or stored at any offset as a double or a single."""
    found = [np.array(re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text), dtype=float)]
    for kind in map(np.dtype, ("<f8", "<f4")):
        for start in range(min(kind.itemsize, len(data))):
            with np.errstate(invalid="ignore"):
                cells = np.frombuffer(data, kind, (len(data) - start) // kind.itemsize, start)
                found.append(cells.astype(float))
    return np.concatenate(found)


def leaks(X, secrets, text, data):
    """Name the secrets that can be read, and the rows whose numbers can."""
    cells, found = X.select_dtypes("number").to_numpy(), numbers_in(text, data)
    exact, rounded = np.isin(cells, found), np.isin(cells.astype(np.float32), found)
    # One match in single precision can be chance.
    rows = np.flatnonzero(exact.any(axis=1) | (rounded.sum(axis=1) > 1))
    return [*(s for s in secrets if s in text or s.encode() in data), *rows.tolist()]


@pytest.mark.parametrize(("seed", "name"), list(enumerate(ONE_CLASS | LABELS)))
def test_a_saved_model_and_its_page_are_safe_to_pass_on(seed, name, tmp_path):
    X, Y, secrets = customers(seed)
    rows = X.drop(columns="note") if name in ("default", "kernel", "trees") else X
    model = clone((ONE_CLASS | LABELS)[name]).fit(rows, Y["p"] if name in ONE_CLASS else Y)
    bm.save(model, tmp_path / "model.bnm")
    with zipfile.ZipFile(tmp_path / "model.bnm") as file:
        assert leaks(X, secrets, file.read("model.json").decode(), file.read("arrays.bin")) == []
    html = bm.write_page(model).html
    arrays = b"".join(map(base64.b64decode, re.findall(r'"bytes":"(.*?)"', html)))
    assert leaks(X, secrets, html, arrays) == []


def test_the_check_finds_a_row_or_a_secret_in_any_form():
    X, _, secrets = customers(0)
    row = X.select_dtypes("number").to_numpy()[7]
    assert leaks(X, secrets, f"[{float(row[1])}]", b"") == [7]
    assert leaks(X, secrets, "", b"x" + row.astype(np.float32).tobytes()) == [7]
    assert leaks(X, secrets, "", b"\0" + secrets[3].encode()) == [secrets[3]]

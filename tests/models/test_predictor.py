"""A predictor must give what ``predict`` and ``predict_proba`` give, whichever way it takes."""

import datetime as dt
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.schema import Schema
from bayesnet_mlc.models.predictor import Predictor

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.BayesNetWarning")

Chain, Table = bm.ProbabilisticClassifierChain, bm.AugmentedNaiveBayes


def sample(n_rows=150):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n_rows, 8)) + rng.normal(size=(n_rows, 1))
    X = pd.DataFrame(
        {
            "size": z[:, 0],
            "count": (3 * z[:, 1]).round(),
            "colour": np.array(["red", "green", "blue"])[np.digitize(z[:, 2], [-0.5, 0.5])],
            "zone": np.where(z[:, 3] > 0, "01", "1"),
            "wet": z[:, 4] > 0,
            "day": pd.Timestamp("2024-03-01") + pd.to_timedelta((20 * z[:, 5]).round(), "D"),
        }
    )
    labels = pd.DataFrame(np.where(z + rng.normal(size=z.shape) > 0, "yes", "no")).add_prefix("y")
    kind = np.array(["a", "b", "c"])[np.digitize(z[:, :6].sum(axis=1), [-2, 2])]
    return X.mask(rng.random(X.shape) < 0.15), labels, pd.Series(kind, name="kind")


X, LABELS, KIND = sample()
FEW, MIXED = LABELS.iloc[:, :3], LABELS.iloc[:, :2].assign(kind=KIND)
MANY = LABELS.join(LABELS.shift(1).bfill().add_prefix("last ")).assign(kind=KIND, never="no")
PROSE = X.assign(note=[f"it was {k} and {y} today" for k, y in zip(KIND, LABELS.y0, strict=True)])
PROSE.loc[3, "note"] = None
# Each model with its data, and whether its shortcut must answer most rows.
MODELS = {
    "tan": (Table("tan"), X, KIND, True),
    "gaps as states": (Table("tan", missing="state"), X, KIND, True),
    "kdb": (Table("kdb", k=2), X, KIND, True),
    "aode": (Table("aode"), X, KIND, True),
    "gaussian": (Table("tan", numeric="gaussian"), X, KIND, True),
    "components": (Table("tan", numeric="gaussian", n_components=2), X, KIND, True),
    "any graph": (bm.BayesNetClassifier(), X, KIND, True),
    "pool": (bm.AutoClassifier(candidates=["tan", "gaussian", "logistic"]), X, KIND, True),
    "network of labels": (bm.MultiLabelBayesNet(), X, MIXED, True),
    "many labels": (bm.MultiLabelBayesNet(), X.assign(same=1), MANY, True),
    "chain of a class": (Chain(C=1), X, KIND, True),
    "short chain": (Chain(C=1, order=[2, 0, 1]), X, MIXED, True),
    "long chain": (Chain(C=1, order="random", random_state=0), X, LABELS.join(KIND), True),
    "independent labels": (bm.BinaryRelevance(C=1), X, LABELS.join(KIND), True),
    "ensemble": (bm.ChainEnsemble(n_chains=2, C=1, random_state=0), X, FEW, True),
    "kernel": (Chain("kernel", C=1), X, FEW, True),
    "trees": (Chain("trees"), X, FEW, True),
    "prose": (Chain(C=1, text=["note"]), PROSE, FEW, True),
    "foreign nodes": (Chain(GaussianNB()), X, FEW, False),
    "sampled": (Chain(C=1, method="sample"), X, FEW, False),
    "constrained": (Chain(C=1, constraints=[bm.ExactlyOne("y0", "y1")]), X, FEW, False),
}


@cache
def fitted(name):
    model, features, targets, _ = MODELS[name]
    return model.fit(features, targets)


def flat(answer):
    values = answer.values() if isinstance(answer, dict) else [answer]
    return [x for value in values for x in (flat(value) if isinstance(value, dict) else [value])]


def assert_same(model, rows, loss=None, frame=None):
    predict, frame = model.predictor(loss), pd.DataFrame(rows) if frame is None else frame
    expected, proba = model.predict(frame, loss), model.predict_proba(frame)
    decisions = pd.DataFrame([flat(predict(row)) for row in rows])
    pd.testing.assert_frame_equal(decisions, pd.DataFrame(expected), check_dtype=False, atol=1e-12)
    found = [flat(predict.proba(row)) for row in rows]
    np.testing.assert_allclose(found, np.hstack(proba) if type(proba) is list else proba, 1e-11)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_answers_a_row_as_it_answers_a_table(name, monkeypatch):
    model, frame = fitted(name), MODELS[name][1][:30]
    rows = frame.to_dict("records")
    assert_same(model, rows, frame=frame)
    predict, slow, general = model.predictor(), [], Predictor._posterior
    monkeypatch.setattr(Schema, "read", None)
    monkeypatch.setattr(Predictor, "_posterior", lambda *call: slow.append(1) or general(*call))
    assert len(list(map(predict, rows))) == 30 and (len(slow) < 10) == MODELS[name][3]


def test_a_pool_answers_a_row_as_it_answers_a_table():
    model = pickle.loads(pickle.dumps(fitted("tan")))
    members = [fitted(name) for name in ("aode", "gaussian", "chain of a class")]
    model.network_ = bm.Pool(members, [1, 2, 3])
    assert_same(model, X[:20].to_dict("records"))
    predict = model.predictor()
    predict._posterior = None
    assert predict.proba(X.iloc[0].to_dict())


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("tan", bm.CostMatrix([[0, 1, 9], [1, 0, 1], [4, 1, 0]])),
        ("tan", bm.CostMatrix([[0, 1], [5, 1], [5, 1]], actions=["pass", "refer"])),
        ("tan", bm.Abstain(0.15)),
        ("short chain", "hamming"),
        ("short chain", bm.Abstain(0.6)),
        ("ensemble", bm.Abstain(0.3, loss="hamming", per_label=True)),
        ("ensemble", bm.HammingLoss(false_negative=4)),
        ("ensemble", "macro_f1"),
        ("ensemble", "f1"),
        ("ensemble", "rank"),
        ("constrained", "hamming"),
    ],
    ids=str,
)
def test_every_loss_decides_a_row_as_it_decides_a_table(name, loss):
    assert_same(fitted(name), X[:20].to_dict("records"), loss, X[:20])


def outcome(answer, row):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = np.round(list(answer(row)), 10).tolist()
        except bm.BayesNetError as error:
            found = [str(error)]
    return found + [str(each.message) for each in caught]


ODD_CELLS = [
    *(None, np.nan, pd.NA, pd.NaT, np.inf, "", "?", "2.5", " Red ", "purple", "yes", "001", 1, 1.0),
    *(True, np.float32(0.1), np.int8(3), Decimal("0.5"), 20240301, np.timedelta64(1, "ns")),
    *("2024-03-05", "2024-03-05 10:30", "2024-02-31", "05/03/2024", dt.date(2024, 2, 1)),
    *(dt.datetime(2024, 4, 1, 8, 0, 0, 5), np.datetime64("2024-04-01", "ns"), dt.timedelta(1)),
]


@pytest.mark.parametrize("on_unknown", ["warn", "raise", "ignore"])
@pytest.mark.parametrize("name", ["tan", "gaussian", "chain of a class"])
def test_an_odd_cell_has_the_same_answer_warning_or_error(name, on_unknown):
    model = pickle.loads(pickle.dumps(fitted(name))).set_params(on_unknown=on_unknown)
    predict, usual = model.predictor(), X.dropna().iloc[0].to_dict()
    for column in X if on_unknown == "warn" else ["colour", "zone"]:
        for row in (usual | {column: cell} for cell in ODD_CELLS):
            found = outcome(lambda row: predict.proba(row).values(), row)
            assert found == outcome(lambda row: model.predict_proba(row)[0], row), row[column]


def test_times_on_the_edge_of_a_bin_and_in_other_zones_fall_as_in_a_table():
    times = pd.Series(pd.date_range("2024-03-30", periods=61, freq="3701s", tz="Europe/Oslo"))
    model = Table(bins=10).fit(times.to_frame("at"), np.arange(61) // 6 % 2)
    assert_same(model, [{"at": at} for at in times.dt.tz_convert("Asia/Tokyo")])


@pytest.mark.parametrize("n_labels", [1, 3, 10])
@pytest.mark.parametrize("model", [Chain(C=1), bm.BinaryRelevance(C=1), bm.MultiLabelBayesNet()])
def test_ties_fall_as_they_do_in_a_table(model, n_labels):
    even = pd.DataFrame({"x": ["a", "a", "b", "b"]})
    labels = pd.DataFrame(np.tile([[0], [1]], (2, n_labels))).add_prefix("y")
    for loss in ("subset", "hamming"):
        assert_same(model.fit(even, labels), [{"x": "a"}, {"x": None}], loss)


def test_an_impossible_row_is_refused_and_a_very_unlikely_one_is_answered():
    exact = Table("naive", alpha=0).fit(pd.DataFrame({"a": [*"xy"], "b": [*"xy"]}), [0, 1])
    with pytest.raises(bm.ImpossibleEvidenceError):
        exact.predictor()({"a": "x", "b": "y"})
    wide = pd.DataFrame(np.random.default_rng(0).choice([*"pqrstuvw"], (30, 400))).add_prefix("x")
    model = Table([("x0", name) for name in wide.columns[1:]]).fit(wide, np.arange(30) % 2)
    assert_same(model, wide[:2].assign(x0=[None, "p"]).to_dict("records"))


def test_answers_are_plain_values_by_name():
    row = X.iloc[0]
    assert type(fitted("tan").predictor()(row)) is str
    assert list(fitted("tan").predictor().proba(row)) == ["a", "b", "c"]
    assert list(fitted("ensemble").predictor()(row)) == ["y0", "y1", "y2"]
    assert set(map(type, fitted("ensemble").predictor().proba(row).values())) == {float}
    nested = fitted("short chain").predictor().proba(row)
    assert [list(states) for states in nested.values()] == [["no", "yes"]] * 2 + [["a", "b", "c"]]


def test_rows_are_matched_as_tables_are_and_mistakes_are_named():
    predict, row = fitted("tan").predictor(), X.iloc[0].to_dict()
    shouted = {name.upper(): cell for name, cell in row.items()} | {"extra": {"nested": []}}
    assert predict.proba(shouted) == predict.proba(row)
    rest = {name: row[name] for name in X.columns[1:]}
    with pytest.warns(bm.BayesNetWarning, match="'size' were not given"):
        assert predict.proba(rest) == pytest.approx(predict.proba(rest | {"size": None}))
    with pytest.raises(bm.BayesNetError, match="needs the feature columns 'size'"):
        predict(rest | {"sise": 1})
    with pytest.raises(bm.BayesNetError, match="'size' must have one value, not a list"):
        predict(row | {"size": [1.0, 2.0]})
    with pytest.raises(bm.BayesNetError, match=r"one row, as a dict .* not a DataFrame"):
        predict(X[:1])
    with pytest.raises(bm.BayesNetError, match="needs binary labels"):
        fitted("short chain").predictor("f1")
    with pytest.raises(NotFittedError):
        Table().predictor()


def test_a_predictor_outlives_a_refit_and_a_pickle():
    model, row = Table().fit(X, KIND), X.iloc[0]
    predict = model.predictor()
    before = predict.proba(row)
    model.partial_fit(X[:20], KIND[20:40].to_numpy())
    assert predict.proba(row) == pickle.loads(pickle.dumps(predict)).proba(row) == before
    assert model.predictor().proba(row) != before


@pytest.mark.parametrize("name", ["kdb", "long chain"])
def test_threads_share_a_predictor(name):
    predict, rows = fitted(name).predictor(), X.to_dict("records")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda row: (predict(row), predict.proba(row)), rows))
    assert found == [(predict(row), predict.proba(row)) for row in rows]

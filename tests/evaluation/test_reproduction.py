"""The artificial problems and the published tables."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import published, reproduce, reproduction

LOSSES = ["hamming", "rank", "subset"]
EXACT = {
    ("independent", "BR"): [0.419, 0.557, 0.804],
    ("independent", "CC"): [0.419, 0.597, 0.804],
    ("independent", "PCC"): [0.419, 0.557, 0.804],
    ("dependent", "BR"): [0.390, 0.560, 0.733],
    ("dependent", "CC"): [0.430, 0.688, 0.611],
    ("dependent", "PCC"): [0.390, 0.560, 0.603],
}


@pytest.fixture(scope="module")
def table1():
    (section,) = reproduce("table1", progress=False)
    return section


def test_quadrature_gives_the_known_risks(table1):
    exact = table1.table.xs("exact", axis=1, level=1)
    assert_allclose(exact.loc[list(EXACT)], list(EXACT.values()), atol=6e-4)


def test_table1_is_within_sampling_error_of_the_exact_risks(table1):
    results = table1.results.set_index(["dataset", "model", "loss"]).sort_index()
    for key, risks in EXACT.items():
        own = results.loc[key].loc[LOSSES]
        assert ((own["mean"] - risks).abs() < 3 * own["standard_error"]).all()


def test_table1_has_the_papers_pattern(table1):
    ours = table1.table.xs("ours", axis=1, level=1).loc["dependent"]
    regret = ours - ours.loc["Bayes-optimal"]
    assert (regret.loc[["PCC", "EPCC"]].abs() < 0.01).all(axis=None)
    assert (regret.loc["CC", ["hamming", "rank"]] > 0.03).all()
    assert regret.at["BR", "subset"] > 0.1
    assert "0.6052" in str(table1)


@pytest.mark.parametrize("kind", ["independent", "dependent"])
def test_chain_reaches_the_bayes_risk(kind):
    chain = bm.ProbabilisticClassifierChain().fit(*bm.make_artificial(kind, 30_000))
    X, _ = bm.make_artificial(kind, 20_000, random_state=1)
    truth = bm.query(bm.artificial_network(kind), ["y1", "y2", "y3"], X)
    risks = [truth.expected_loss(chain.predict(X, loss), loss).mean() for loss in LOSSES]
    assert_allclose(risks, EXACT[kind, "PCC"], atol=0.01)


@pytest.mark.parametrize("kind", ["independent", "dependent"])
def test_samples_follow_the_true_network(kind):
    X, Y = bm.make_artificial(kind, 40_000)
    joint = bm.query(bm.artificial_network(kind), list(Y.columns), X).joint()
    assert_allclose(np.bincount(Y @ [4, 2, 1], minlength=8) / len(Y), joint.mean(), atol=0.007)


def test_large_sets_get_one_split():
    splitter = published.PaperSplits()
    assert [len(splitter.split(np.empty((n, 1)))) for n in (10_000, 10_001)] == [3, 1]


def test_parts_on_real_data(data_dir, monkeypatch):
    monkeypatch.setattr(reproduction, "_QUICK_PAPER_SETS", ("emotions", "medical-10"))
    (sizes,) = reproduce("table2", quick=True)
    ours, paper = (sizes.table.xs(source, axis=1, level=1) for source in ("ours", "paper"))
    assert_allclose(ours, paper, atol=1e-3)

    monkeypatch.setattr(reproduction, "_QUICK_PAPER_SETS", ("emotions", "imdb-10"))
    monkeypatch.setattr(reproduction, "_QUICK_UCI_SETS", ("iris", "vote"))
    defaults, augmented = reproduce(["defaults", "augmented"], quick=True, progress=False)
    assert defaults.table.at[("hamming", "emotions"), ("BR", "paper")] == 0.2395
    assert "beats the best of the paper's five methods in 3 of 3 rows" in defaults.notes[1]
    assert defaults.notes[0].startswith("Left out for want of data: 'imdb-10'")
    assert augmented.table.at["vote", ("arcs", "tan")] >= 15
    assert (augmented.table["accuracy"] > 0.88).all(axis=None)


def test_parts_without_data_say_what_is_missing(monkeypatch):
    def offline(name):
        raise bm.BayesNetError("Put the file in a folder.")

    monkeypatch.setattr(published, "load_benchmark", offline)
    monkeypatch.setattr(reproduction, "load_benchmark", offline)
    sections = list(reproduce(["table2", "table3", "defaults", "augmented"], quick=True))
    assert [section.table.empty for section in sections] == [True] * 4
    assert all("Put the file in a folder." in section.notes[0] for section in sections)


def test_bad_names():
    with pytest.raises(bm.BayesNetError, match="Unknown part 'table4'"):
        reproduce(["table4"])
    with pytest.raises(bm.BayesNetError, match="Choose from 'independent', 'dependent'"):
        bm.make_artificial("linear")

"""The page's answers, in a real browser, against Python's."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from tests.exchange.cases import visits
from tests.page.samples import cases, chest_clinic, letters, patients

X, y, Y = patients()


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=0)


def assert_same_bars(page, network, rows, names=None, **options):
    names = names or [name for name in network.positions if name not in network.continuous]
    keys = [(name, str(state)) for name in names for state in network.variable(name).states]
    marginals = bm.query(network, names, rows, method="exact", **options).marginals().to_numpy()
    expected = [dict(zip(keys, row, strict=True)) for row in marginals]
    for case, own in zip(rows.to_dict("records"), expected, strict=True):
        page.follow(case)
        assert {key: p for key, p in page.bars().items() if key[0] in names} == close(own), case


@cache
def chain():
    return bm.ProbabilisticClassifierChain().fit(X, Y)


@cache
def tan():
    return bm.AugmentedNaiveBayes("tan").fit(X, y)


def gaussians():
    return bm.Network(
        [
            bm.TableCPD("form", ["mild", "moderate", "severe"], [], [0.5, 0.3, 0.2]),
            bm.TableCPD("sex", ["female", "male"], ["form"], [[0.6, 0.4], [0.5, 0.5], [0.2, 0.8]]),
            bm.GaussianCPD("age", ["form"], [45, 55, 68], [9, 12, 7]),
            bm.GaussianCPD("dose", ["age", "form"], -2, [1, 2, 0.5], {"age": 0.05}, asinh=(1, 0.5)),
            bm.GaussianCPD(
                "weight", ["sex", "dose", "age"], [60, 75], 6, {"dose": [2, 3], "age": 0.1}
            ),
        ],
        targets=["form"],
    )


MODELS = {
    "tan": lambda: (tan(), X.join(y)),
    "aode": lambda: (bm.AugmentedNaiveBayes("aode").fit(X, y), X),
    "hidden components": lambda: (
        bm.AugmentedNaiveBayes("tan", numeric="gaussian", n_components=2).fit(X, y),
        X,
    ),
    "searched graph": lambda: (bm.BayesNetClassifier().fit(X, y), X.join(y)),
    "tables of labels": lambda: (bm.MultiLabelBayesNet().fit(X, Y), X.join(Y.pain)),
    "chain": lambda: (chain(), X.join(Y.rash)),
    "many-valued chain": lambda: (
        bm.ProbabilisticClassifierChain().fit(X, Y.join(y)),
        X.join(Y.rash),
    ),
    "label tree": lambda: (
        bm.LabelTree(hierarchy=[("pain", "cough"), ("pain", "rash")]).fit(X, Y),
        X.join(Y.rash),
    ),
    "ensemble": lambda: (bm.ChainEnsemble(n_chains=3, random_state=0).fit(X, Y), X.join(Y.cough)),
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_bar_equals_the_query(kind, open_page):
    model, frame = MODELS[kind]()
    assert_same_bars(open_page(model), model.network_, cases(frame, 5))


@pytest.mark.parametrize("name", ["alarm", "child"])
def test_an_imported_networks_bars_equal_the_query(name, data_dir, open_page):
    network = bm.read_network(data_dir / "networks" / f"{name}.bif.gz")
    drawn = bm.query(network, list(network.positions)).sample(4)
    assert_same_bars(open_page(network), network, cases(drawn, 4))


@pytest.mark.parametrize("nodes", ["kernel", "trees"])
def test_kernel_and_tree_nodes_are_exact(nodes, open_page):
    rows, labels = letters()
    rows, labels = rows.join(X.sex), labels.join(y)
    model = bm.ProbabilisticClassifierChain(nodes, text=["subject", "body"]).fit(rows, labels)
    page = open_page(model)
    assert_same_bars(page, model.network_, cases(rows, 3))
    assert "It holds no training rows" in page.settled().text("#colophon")


def test_a_boosted_network_reads_dates_in_their_zone_blanks_and_rare_values(open_page):
    model = bm.AugmentedNaiveBayes("boosted").fit(*visits(1500, 0))
    page, rows = open_page(model), visits(12, 1)[0].fillna({"note": "(missing)"})
    for case, expected in zip(rows.to_dict("records"), model.predict_proba(rows), strict=True):
        page.follow(case | {"when": f"{case['when']:%Y-%m-%d %H:%M:%S}"})
        assert [page.bars()["kind", kind] for kind in model.classes_] == close(expected)


def test_gaussian_nodes_give_the_same_bars_and_moments(open_page):
    network = gaussians()
    page, rows = open_page(network), cases(X[["age", "dose", "weight", "sex"]], 6, seed=3)
    assert_same_bars(page, network, rows)
    moments = bm.query(network, network.continuous, rows).moments()
    read = "all => all.flatMap(({dataset: d}) => [+d.mean, +d.sd])"
    for case, expected in zip(rows.to_dict("records"), moments.to_numpy(), strict=True):
        page.follow(case)
        assert page.tab.eval_on_selector_all("[data-number]", read) == pytest.approx(expected, 1e-9)


def test_a_number_far_from_every_class_does_not_make_a_class_impossible(open_page):
    rows = pd.DataFrame({"age": [2000.0], "form": ["severe"]})
    assert_same_bars(open_page(gaussians()), gaussians(), rows)


def test_a_pool_keeps_its_weights_and_lets_each_member_read_the_case(open_page):
    aode, logistic = bm.AugmentedNaiveBayes("aode", bins=3), bm.BinaryRelevance()
    pool = bm.Pool([tan(), aode.fit(X, y), gaussians(), logistic.fit(X, y)], [3, 2, 1, 1])
    page = open_page(pool)
    assert_same_bars(page, pool, cases(X, 5), ["form"])
    page.follow({"age": 70, "sex": "male"})
    expected = bm.explain(pool, dict.fromkeys(X) | {"age": 70, "sex": "male"}).attrs["log_odds"]
    assert page.ranking("why", "weight")["This case"] == close(expected)
    assert "≈" in page.text("#next")


def test_a_pools_member_that_rules_the_case_out_gives_up_its_weight(open_page):
    strict = chest_clinic()
    lax = strict.replace(bm.TableCPD.noisy_or("either", ["no", "yes"], {"tub": 0.9, "lung": 0.8}))
    pool, rows = bm.Pool([strict, lax]), pd.DataFrame({"tub": ["yes", "no"], "either": "no"})
    assert_same_bars(open_page(pool), pool, rows)


def test_hundreds_of_findings_do_not_underflow(open_page):
    names = [f"f{at}" for at in range(120)]
    table = [[1e-6, 1 - 1e-6], [1 - 1e-6, 1e-6]]
    features = [bm.TableCPD(name, [0, 1], ["c"], table) for name in names]
    network = bm.Network([bm.TableCPD("c", [0, 1], [], [0.3, 0.7]), *features], targets=["c"])
    page = open_page(network)
    page.follow({name: int(at < 60) for at, name in enumerate(names)})
    assert page.bars()["c", "1"] == close(0.7)
    assert page.tab.locator(".card:visible").count() == 25


def test_a_chain_reads_wild_numbers_telling_blanks_and_rare_words_as_python_does(open_page):
    rows, labels = letters()
    wet, place = labels["wet"].to_numpy() > 0, np.arange(len(rows))
    rows = rows.assign(
        length=rows["length"].mask(place % 9 == 0, -99999),
        stamp=np.where(wet, np.nan, place % 13 + 0.5),
        box=np.where(wet, None, np.where(place % 2, "red", "blue")),
        body=rows["body"].mask(place < 3, rows["body"] + " οδός straße kırık"),
        subject=rows["subject"].mask(wet, rows["subject"] + " ฝนตกหนัก"),
    )
    model = bm.ProbabilisticClassifierChain(text=["subject", "body"]).fit(rows, labels)
    assert model.network_.input.flagged == ("length", "stamp")
    odd = [{"length": -99999}, {"length": 1e9, "box": "red"}, {"body": "ΟΔΟΣ STRA\xadSSE KIRIK"}]
    odd.append({"subject": "วันนี้ฝนตก シャワー"})
    assert_same_bars(open_page(model), model.network_, pd.DataFrame(odd, columns=rows.columns))


def test_text_is_split_into_the_same_terms_and_reasons(open_page):
    rows, labels = letters()
    model = bm.ProbabilisticClassifierChain(text=["subject", "body"]).fit(rows, labels)
    page = open_page(model)
    odd = {
        "subject": "RAIN\u0085rain\ufeff+1 & a=b #",
        "body": "Can't 東京\nnai\u0308ve 🙂🙂",
        "length": 1,
    }
    assert_same_bars(
        page, model.network_, pd.concat([cases(rows, 4), pd.DataFrame([odd])], ignore_index=True)
    )
    page.tab.click("#clear")
    page.field("body").press_sequentially("Raining, wind")
    case = pd.DataFrame({"subject": [""], "body": ["Raining, wind"], "length": [np.nan]})
    assert page.bars()["wet", "1"] == close(model.predict_proba(case)[0, 0])
    page.tab.select_option("#explained", label="wet")
    reasons, expected = page.ranking("why", "weight"), bm.explain(model, case, "wet")
    assert reasons["“raining” in body"] == close(expected.contribution['"raining" in body'])
    assert reasons.pop("This case") == close(expected.attrs["log_odds"]) == sum(reasons.values())


@pytest.mark.parametrize(
    "loss",
    [
        "subset",
        bm.HammingLoss(false_negative={"pain": 4}),
        "f2",
        "jaccard",
        "precision@2",
        "macro_f1",
        bm.Abstain(0.45),
        bm.Abstain(0.2, loss="hamming", per_label=True),
        bm.LabelCount("f1", at_least=1, at_most=2),
    ],
    ids=lambda loss: bm.as_loss(loss).name,
)
def test_the_decision_on_labels_and_its_risk_equal_pythons(loss, open_page):
    page, rows = open_page(chain(), loss=loss), cases(X, 4)
    decision = chain().posterior(rows).decide(loss)
    for case, values, risk in zip(
        rows.to_dict("records"), decision.values, decision.risk, strict=True
    ):
        page.follow(case)
        assert page.decision() == [list(Y.columns[values == 1]), pytest.approx(risk, nan_ok=True)]


def test_a_models_constraints_hold_on_the_page(open_page):
    rules = [bm.ExactlyOne("cough", "fever"), bm.Implies("pain", "rash")]
    model = bm.ProbabilisticClassifierChain(loss="hamming", constraints=rules).fit(X, Y)
    page, rows = open_page(model), cases(X, 3)
    assert_same_bars(page, model.network_, rows, constraints=rules)
    assert page.decision()[0] == list(Y.columns[model.predict(rows)[-1] == 1])
    page.follow({"cough": 1, "fever": 1})
    assert "impossible" in page.text("#impossible")


def test_the_likeliest_sets_stand_beside_the_marginals(open_page):
    page, row = open_page(chain()), X.iloc[[3]]
    page.follow(row.iloc[0].to_dict())
    joint = chain().posterior(row).joint().iloc[0].nlargest(3)
    expected = [
        f"{', '.join(Y.columns[np.array(vector) == 1]) or 'no label'}\n{p:.1%}"
        for vector, p in joint.items()
    ]
    singles, sets = page.tab.locator(".pair > div").all()
    assert sets.locator("li").all_inner_texts()[:3] == expected
    assert singles.bounding_box()["y"] == sets.bounding_box()["y"]


def test_many_independent_labels_are_decided_one_by_one(open_page):
    many = pd.DataFrame({f"age over {cut}": X.age > cut for cut in range(45, 65)})
    model = bm.BinaryRelevance(loss="hamming").fit(X, many)
    page, rows = open_page(model), cases(X, 2)
    assert_same_bars(page, model.network_, rows)
    assert page.decision()[0] == list(many.columns[model.predict(rows)[-1]])
    assert "too many sets" in page.text("#chances")


def test_the_reasons_and_the_next_steps_equal_pythons(open_page):
    costs = bm.CostMatrix([[0, 3, 1], [20, 0, 2]], actions=["discharge", "treat", "refer"])
    network, case = chest_clinic(), {"dysp": "yes", "smoke": "yes", "asia": "yes"}
    page = open_page(network, loss=costs)
    page.follow(case)
    decision = bm.query(network, "lung", case).decide(costs)
    assert page.decision() == [["refer"], close(decision.risk[0])] and decision.values[0] == "refer"
    terms = bm.explain(network, case).contribution
    expected = {f"{name} yes": terms[name] for name in case}
    expected |= {"Base rate": terms["(baseline)"], "This case": terms.sum()}
    assert page.ranking("why", "weight") == close(expected)
    worth = bm.value_of_information(network, case, costs)
    assert list(page.ranking("next", "gain")) == list(worth.index)
    assert page.ranking("next", "gain") == close(worth.gain.to_dict())
    assert page.ranking("next", "information") == close(worth.information.to_dict())


def test_the_next_steps_for_a_chain_are_its_labels(open_page):
    page, row = open_page(chain(), loss="f1"), X.iloc[[5]]
    page.follow(row.iloc[0].to_dict())
    worth = bm.value_of_information(chain(), row, "f1")
    assert page.ranking("next", "gain") == close(worth.gain.to_dict())

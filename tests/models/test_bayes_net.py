"""BayesNetClassifier on given and searched graphs, and EM in the other table models."""

import itertools
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import bayesnet_mlc as bm
from bayesnet_mlc.learning.tables.family_scores import FamilyScorer, Score
from bayesnet_mlc.learning.tables.sample import Sample
from tests.inference.reference import random_network
from tests.network.test_fit import drawn, enumerated

TRUTH = random_network(4, sizes=[2, 3, 2, 3, 2, 2])
ARCS = list(TRUTH.graph.edges)
NAMES = sorted(TRUTH.positions)
ROWS = drawn(TRUTH, 1500)[NAMES]
GAPPED = drawn(TRUTH, 400, 0.2)[NAMES]


def fitted(*structure, rows=ROWS, targets="v2", **options):
    model = bm.BayesNetClassifier(*structure, **options)
    return model.fit(rows.drop(columns=targets), rows[targets])


def arcs_of(model):
    return set(model.network_.graph.edges)


def pgmpy_scorer(scoring, rows=ROWS):
    from pgmpy.structure_score import BIC, BDeu

    rows = rows.astype("category")
    return BIC(rows) if scoring == "bic" else BDeu(rows, equivalent_sample_size=4)


def pgmpy_dag(arcs, **options):
    from pgmpy.base import DAG

    return DAG(arcs, **options)


@pytest.mark.parametrize(
    "form", [list, nx.DiGraph, pgmpy_dag, lambda _: TRUTH, lambda _: TRUTH.arcs()]
)
@pytest.mark.parametrize("targets", ["v2", ["v5", "v0"]])
def test_a_given_graph_is_used_exactly_and_saved(form, targets, tmp_path):
    model = fitted(form(ARCS), rows=ROWS.assign(extra=ROWS["v2"]), targets=targets)
    assert arcs_of(model) == set(ARCS)
    bm.save(model, tmp_path / "model.bnm")
    again = clone(loaded := bm.load(tmp_path / "model.bnm")).fit(
        ROWS.drop(columns=targets), ROWS[targets]
    )
    assert arcs_of(again) == set(ARCS) and loaded.structure_score_ == model.structure_score_
    rows = GAPPED[:20].assign(extra=None)
    np.testing.assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


def test_unsmoothed_tables_are_the_counts_and_predictions_are_their_posterior():
    model = fitted(TRUTH, smoothing="laplace", alpha=0)
    counted = TRUTH.fit(ROWS)
    for cpd in counted.cpds:
        np.testing.assert_allclose(model.network_.cpd(cpd.name).table, cpd.table)
    cases = GAPPED.drop(columns="v2")[:30]
    np.testing.assert_allclose(
        model.predict_proba(cases), bm.query(counted, "v2", cases).marginals()
    )
    assert model.converged_ and model.log_likelihoods_[-1] == pytest.approx(
        counted.log_likelihoods_[-1]
    )


@pytest.mark.parametrize("scoring", ["bic", "bdeu"])
def test_scores_equal_pgmpys(scoring):
    rows = ROWS[:60]  # Few enough that some settings of the parents never occur.
    theirs = pgmpy_scorer(scoring, rows)
    model = fitted(ARCS, rows=rows, scoring=scoring, alpha=4)
    assert model.structure_score_ == pytest.approx(theirs.score(pgmpy_dag(ARCS)))
    variables = [TRUTH.variable(name) for name in NAMES]
    codes = np.array([v.encode(rows[v.name].to_numpy()) for v in variables])
    ours = FamilyScorer(Sample(variables, codes), Score(scoring, 4)).neighbours(1, (0, 3, 4))
    families = [{0, 3, 4} ^ {other} - {1} for other in range(6)]
    expected = [theirs.local_score("v1", tuple(NAMES[at] for at in each)) for each in families]
    np.testing.assert_allclose(ours, expected)


def best_by_orders(scorer, names, allowed=lambda child, parents: True):
    """The best score of any graph: over all orders, each variable's best earlier parents."""
    scores = {
        (child, frozenset(parents)): scorer.local_score(child, parents)
        for child in names
        for size in range(len(names))
        for parents in itertools.combinations(sorted(set(names) - {child}), size)
        if allowed(child, set(parents))
    }

    def best(child, earlier):
        own = (s for (c, parents), s in scores.items() if c == child and parents <= earlier)
        return max(own, default=-np.inf)

    orders = itertools.permutations(names)
    return max(sum(best(c, set(order[:at])) for at, c in enumerate(order)) for order in orders)


@pytest.mark.parametrize("scoring", ["bic", "bdeu"])
def test_the_search_finds_the_best_of_all_graphs_on_five_variables(scoring):
    rows = ROWS[NAMES[:5]]
    model = fitted(rows=rows, scoring=scoring, alpha=4)
    assert model.structure_score_ == pytest.approx(best_by_orders(pgmpy_scorer(scoring), NAMES[:5]))


def test_the_search_finds_the_best_graph_within_its_limits():
    def allowed(child, parents):
        needs = {"v0": {"v3"}}.get(child, set()) <= parents
        barred = {"v4": {"v1", "v0"}, "v2": {"v1"}}.get(child, set())
        return needs and len(parents) <= 2 and not parents & barred

    model = fitted(
        rows=ROWS[NAMES[:5]],
        max_parents=2,
        tiers=["v4", ["v0", "v1"]],
        required_arcs=[("v3", "v0")],
        forbidden_arcs=[("v1", "v2")],
    )
    assert all(allowed(cpd.name, set(cpd.parents)) for cpd in model.network_.cpds)
    best = best_by_orders(pgmpy_scorer("bic"), NAMES[:5], allowed)
    assert model.structure_score_ == pytest.approx(best)


def test_restarts_and_tabu_each_beat_a_plain_climb():
    rows = drawn(random_network(0, n=12, sizes=[3] * 12, density=0.25), 1500)
    plain, *better = (
        fitted(rows=rows, **options).structure_score_
        for options in ({"tabu": 0, "restarts": 0}, {"tabu": 0}, {"restarts": 0})
    )
    assert min(better) > plain + 1


def test_max_width_bounds_the_factors_of_a_query():
    rows = drawn(random_network(1, n=12, sizes=[2] * 12, density=0.4), 3000)

    def largest_factor(**options):
        network = fitted(rows=rows, **options).network_
        return bm.query(network, list(network.positions)).plan.largest_factor

    assert largest_factor(max_width=2) == 8 < largest_factor()


def test_weights_count_as_rows_in_a_search():
    weights = np.random.default_rng(0).integers(1, 4, 300)
    repeated = fitted(rows=ROWS.iloc[np.arange(300).repeat(weights)])
    weighted = bm.BayesNetClassifier().fit(ROWS[:300].drop(columns="v2"), ROWS["v2"][:300], weights)
    assert arcs_of(weighted) == arcs_of(repeated)
    assert weighted.structure_score_ == pytest.approx(repeated.structure_score_)


def test_a_search_with_missing_cells_finds_a_chain():
    follows = [[0.9, 0.1], [0.15, 0.85]]
    cpds = [bm.TableCPD(f"v{at}", [0, 1], [f"v{at - 1}"], follows) for at in range(1, 6)]
    chain = bm.Network([bm.TableCPD("v0", [0, 1], [], [0.5, 0.5]), *cpds])
    model = fitted(rows=drawn(chain, 2000, 0.25))
    assert set(model.network_.difference(chain)["status"]) <= {"shared", "reversed"}


@pytest.mark.parametrize(
    ("model", "targets"),
    [
        (bm.BayesNetClassifier(ARCS), "v2"),
        (bm.AugmentedNaiveBayes("tan"), "v2"),
        (bm.AugmentedNaiveBayes("hcs"), "v2"),
        (bm.MultiLabelBayesNet(), ["v0", "v2"]),
    ],
    ids=["given", "tan", "hcs", "labels"],
)
def test_em_in_each_model_reaches_a_higher_likelihood_than_skipping(model, targets, tmp_path):
    X, y = GAPPED.drop(columns=targets), GAPPED[targets]
    by_em, skipping = (clone(model).set_params(missing=m).fit(X, y) for m in ("em", "skip"))
    ours, theirs = (enumerated(m.network_, GAPPED, np.ones(400))[0] for m in (by_em, skipping))
    assert arcs_of(by_em) == arcs_of(skipping)
    assert by_em.converged_ and by_em.log_likelihoods_[-1] == pytest.approx(ours) and ours > theirs
    bm.save(by_em, tmp_path / "model.bnm")
    np.testing.assert_array_equal(
        bm.load(tmp_path / "model.bnm").log_likelihoods_, by_em.log_likelihoods_
    )


def test_em_fits_each_member_of_a_mixture():
    X, y = GAPPED[["v0", "v1", "v3"]], GAPPED["v2"]
    model = bm.AugmentedNaiveBayes("aode", missing="em").fit(X, y)
    logs = [enumerated(member, GAPPED, np.ones(400))[0] for member in model.network_.members]
    assert model.log_likelihoods_[-1] == pytest.approx(np.mean(logs))
    with pytest.raises(bm.BayesNetError, match="missing='em' needs all rows at once"):
        model.partial_fit(X, y)


def test_unsmoothed_em_agrees_with_refitting_the_network_and_gives_bic():
    model = fitted(TRUTH, rows=GAPPED, smoothing="laplace", alpha=0)
    n_free = sum(cpd.table[..., 1:].size for cpd in TRUTH.cpds)
    bic = TRUTH.fit(GAPPED).log_likelihoods_[-1] - n_free * np.log(400) / 2
    assert model.structure_score_ == pytest.approx(bic, abs=0.05)


SIGNS = [[0.9, 0.1], [0.1, 0.9]]
SYNDROME = bm.Network(
    [
        bm.TableCPD("v2", ["no", "yes"], [], [0.5, 0.5]),
        bm.TableCPD("state", ["calm", "inflamed"], ["v2"], [[0.8, 0.2], [0.3, 0.7]]),
        *(bm.TableCPD(f"sign{at}", [0, 1], ["state"], SIGNS) for at in range(4)),
    ],
    hidden=["state"],
    layout={"state": (3, 4)},
)


@pytest.mark.parametrize(
    "model",
    [
        bm.BayesNetClassifier(list(SYNDROME.graph.edges), hidden={"state": 2}),
        bm.BayesNetClassifier(SYNDROME.graph),
        bm.BayesNetClassifier(pgmpy_dag(SYNDROME.graph.edges, latents={"state"})),
        bm.BayesNetClassifier(SYNDROME),
    ],
    ids=["arcs", "networkx", "pgmpy", "network"],
)
def test_a_hidden_variable_is_learned(model, tmp_path):
    X = drawn(SYNDROME, 3000).drop(columns="state")
    y = X.pop("v2")
    bm.save(clone(model).fit(X, y), tmp_path / "model.bnm")
    model = bm.load(tmp_path / "model.bnm").fit(X, y)
    assert model.network_.hidden == ("state",)
    np.testing.assert_allclose(
        model.predict_proba(X), bm.query(SYNDROME, "v2", X).marginals(), atol=0.05
    )
    if isinstance(model.structure, bm.Network):
        np.testing.assert_allclose(model.network_.cpd("sign0").table, SIGNS, atol=0.03)
        assert model.network_.layout == SYNDROME.layout


def test_a_number_that_matters_only_through_another_variable_keeps_bins():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=600), "switch": rng.random(600) < 0.5})
    y = (X["dose"] > 0) ^ X["switch"]
    assert (
        bm.BayesNetClassifier([("dose", "class"), ("switch", "class")]).fit(X, y).score(X, y) > 0.8
    )


def test_explanations_and_plots_work_on_a_target_with_parents():
    model, case = fitted(ARCS), ROWS.drop(columns="v2").iloc[0].to_dict()
    explanation = bm.explain(model, case, state="s1")
    assert explanation.attrs["probability"] == pytest.approx(model.predict_proba(ROWS[:1])[0, 1])
    figure = bm.plot_network(model).figure
    assert set(NAMES) <= {text.get_text() for axes in figure.axes for text in axes.texts}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": [("v0", "v1"), ("v1", "v2"), ("v2", "v0")]}, "cycle: 'v0' -> 'v1' -> 'v2'"),
        ({"required_arcs": [("v0", "v0")]}, "required_arcs form a cycle"),
        ({"structure": [("v0", "v9")]}, "structure has 'v9', which is not a variable.*hidden="),
        ({"tiers": [["v0"], ["v9"]]}, "tiers has 'v9'"),
        ({"tiers": [["v0"], ["v0"]]}, "'v0' is in two tiers"),
        ({"required_arcs": ARCS[:1], "forbidden_arcs": ARCS[:1]}, "both required and forbidden"),
        ({"required_arcs": [("v1", "v0")], "tiers": ["v0", "v1"]}, "'v1 -> v0' .* earlier tier"),
        ({"required_arcs": [("v0", "v1"), ("v2", "v1")], "max_parents": 1}, "max_parents=1"),
        ({"required_arcs": [("v0", "v1")], "max_width": 1}, "raise max_width"),
        ({"structure": ARCS, "forbidden_arcs": ARCS[:1]}, "in structure and in forbidden_arcs"),
        ({"structure": ARCS[1:], "required_arcs": ARCS[:1]}, "no arc is added"),
        (
            {"structure": [(n, "v5") for n in NAMES[:5]], "memory_limit": 2000},
            "'v5', with 5 parents",
        ),
        ({"hidden": ["h"]}, "search cannot place hidden"),
        ({"structure": ARCS, "hidden": ["v0"]}, "'v0' is hidden, but the data has it"),
        ({"structure": ARCS, "hidden": ["h"]}, "'h' is in no arc"),
        ({"structure": ARCS, "hidden": {"h": 1}}, r"hidden\['h'\] must be a whole number of 2"),
        ({"structure": [("h", "v2")], "hidden": ["h"], "missing": "skip"}, "need missing='em'"),
        ({"structure": random_network(0, n=2)}, "structure has no variable 'v2'"),
        ({"scoring": "bdeu", "alpha": 0}, "above 0"),
        ({"structure": "tan"}, "structure must be 'search'"),
    ],
)
def test_bad_knowledge_is_refused_with_its_cause(options, message):
    with pytest.raises(bm.BayesNetError, match=message):
        fitted(rows=ROWS[:50], **options)


def test_a_table_past_the_limit_is_refused_before_it_is_allocated():
    X = np.random.default_rng(0).integers(4, size=(50, 40))
    with pytest.raises(bm.TooLargeError, match="table of 'class' would have"):
        bm.BayesNetClassifier([(at, "class") for at in range(40)]).fit(X, X[:, 0])


def test_likely_mistakes_get_a_warning():
    with pytest.warns(bm.BayesNetWarning, match="target 'v2' is in no arc"):
        fitted([("v0", "v1")])
    with pytest.warns(bm.BayesNetWarning, match="'tiers' has no effect with a given graph"):
        fitted(ARCS, tiers=["v0"])
    with pytest.warns(bm.BayesNetWarning, match="no column for 'v1'"):
        assert fitted(TRUTH, rows=ROWS.drop(columns="v1"), em_tol=1).network_.hidden == ("v1",)


def test_augmented_naive_bayes_points_here_when_it_is_given_a_whole_graph():
    X, y = ROWS[["v0", "v1", "v3"]], ROWS["v2"]
    with pytest.raises(bm.BayesNetError, match=r"not to 'v1', 'v3'.*BayesNetClassifier"):
        bm.AugmentedNaiveBayes([("v2", "v0"), ("v0", "v1")]).fit(X, y)
    model = bm.AugmentedNaiveBayes([("v0", "v1")]).fit(X, y)
    with pytest.raises(bm.BayesNetError, match=r"is a target.*BayesNetClassifier"):
        bm.AugmentedNaiveBayes([("v0", "v2")]).fit(X, y)
    with warnings.catch_warnings(action="error"):
        assert arcs_of(bm.AugmentedNaiveBayes(model.network_.graph).fit(X, y)) == arcs_of(model)
        assert arcs_of(bm.AugmentedNaiveBayes([("v0", "v1")]).fit(X, y)) == arcs_of(model)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    check_estimator(bm.BayesNetClassifier())


def test_a_search_that_leaves_the_target_alone_says_so():
    rows = pd.DataFrame(itertools.product("ab", repeat=3), columns=["v0", "v1", "v2"])
    with pytest.warns(bm.BayesNetWarning, match="linked no feature to 'v2'"):
        assert not fitted(rows=rows).network_.graph.edges

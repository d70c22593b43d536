"""What write_page puts into the file, and what it refuses."""

import base64
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main
from tests.exchange.fixtures.make import FOLDER
from tests.page.samples import chest_clinic, letters, patients

X, y, Y = patients()


def coins(count, linked):
    names = [f"y{at}" for at in range(count)]
    parents = [names[:at] if linked else [] for at in range(count)]
    nodes = [
        bm.LogisticCPD(n, [0, 1], p, np.ones(len(p))) for n, p in zip(names, parents, strict=True)
    ]
    return bm.Network(nodes, targets=names)


def chain(**options):
    return bm.ProbabilisticClassifierChain(**options).fit(X, Y)


def test_the_page_holds_no_training_value_and_no_word():
    rows, labels = letters()
    rows = rows.assign(body=rows.body + " Zebediah")
    model = bm.ProbabilisticClassifierChain(text=["subject", "body"]).fit(rows, labels)
    assert '"zebediah"' in model.network_.input.text.names
    html = bm.write_page(model).html
    arrays = b"".join(map(base64.b64decode, re.findall(r'"bytes":"(.*?)"', html)))
    assert "zebe" not in html.lower() and b"zebe" not in arrays
    numbers = np.frombuffer(arrays)
    assert model.network_.input.means[0] in numbers and not np.isin(rows.length, numbers).any()


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: bm.load(FOLDER / "version-1/kernel.bnm"), {}, "earlier release.*Fit it again"),
        (lambda: bm.load(FOLDER / "version-2/trees.bnm"), {}, "allow_training_rows=True"),
        (lambda: chain(estimator=DecisionTreeClassifier()), {}, "Python code.*'logistic'"),
        (
            lambda: bm.BinaryRelevance(
                text=["subject", "body"], text_encoder=CountVectorizer()
            ).fit(*letters()),
            {},
            "text_encoder.*built-in words",
        ),
        (lambda: coins(30, linked=True), {}, "never approximates.*up to 16 labels"),
        (lambda: coins(17, linked=False), {"loss": "f1"}, "17 labels.*loss='hamming'"),
        (chain, {"loss": "normalized_rank"}, "normalized_rank.*loss='subset'"),
        (chest_clinic, {"target": "cancer"}, "Unknown variable 'cancer'"),
        (chest_clinic, {"display_names": {"lungs": "Lungs"}}, "display names: 'lungs'"),
        (chest_clinic, {"state_names": {"lung": {"maybe": "?"}}}, "no state 'maybe'.*'no', 'yes'"),
        (chest_clinic, {"units": ["kg"]}, "units must be a dict"),
        (chest_clinic, {"note": 3}, "note must be text"),
        (bm.AugmentedNaiveBayes, {}, "Call fit first"),
    ],
)
def test_what_cannot_be_exact_is_refused_with_a_remedy(make, options, message, tmp_path):
    (path := tmp_path / "page.html").write_text("as it was")
    with pytest.raises(bm.BayesNetError, match=message):
        bm.write_page(make(), path, **options)
    assert path.read_text() == "as it was"


def test_a_page_that_was_allowed_to_hold_rows_says_so():
    model = bm.load(FOLDER / "version-2/kernel.bnm")
    assert "Training rows could be recovered" in bm.write_page(model, allow_training_rows=True).html


def test_the_command_writes_the_same_page_as_python(tmp_path):
    model = bm.AugmentedNaiveBayes("tan").fit(X, y)
    bm.save(model, source := tmp_path / "clinic.bnm")
    support = pd.DataFrame({"parent": ["age"], "child": ["dose"], "support": [0.5]})
    support.to_csv(tmp_path / "arcs.csv", index=False)
    flags = ["--note", "A trial", "--fitted-on", "the 2024 intake", "--name", "age=Age"]
    flags += ["--unit", "age=years", "--state-name", "smokes", "yes", "smoker"]
    flags += ["--support", str(tmp_path / "arcs.csv"), "-o", str(tmp_path / "clinic.html")]
    assert main(["page", str(source), *flags]) == 0
    options = {"note": "A trial", "fitted_on": "the 2024 intake", "display_names": {"age": "Age"}}
    options |= {"units": {"age": "years"}, "state_names": {"smokes": {True: "smoker"}}}
    html = bm.write_page(model, title="clinic", support=support, **options).html
    assert (tmp_path / "clinic.html").read_text(encoding="utf-8") == html
    assert "fitted on the 2024 intake: 300 rows of 6 features." in html


def test_a_fitted_model_shows_its_graph_in_a_notebook_and_counts_its_rows():
    model, figures = bm.AugmentedNaiveBayes("tan"), plt.get_fignums()
    assert "The network" not in model._repr_mimebundle_()["text/html"]
    model.partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    picture = re.search(r'<svg role="img".*</svg>', model._repr_mimebundle_()["text/html"], re.S)[0]
    assert all(name in picture for name in X) and plt.get_fignums() == figures
    assert model.n_samples_seen_ == 300

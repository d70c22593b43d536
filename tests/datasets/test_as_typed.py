"""Classes, amounts and tags as people write them, in files and in frames that pandas has read."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bayesnet_mlc as bm
from bayesnet_mlc.encoding.derived import with_date_parts
from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.values.polarity import spelt_positive
from bayesnet_mlc.values.times import to_duration
from tests.datasets.samples import contents, write

AMOUNTS = np.random.default_rng(0).uniform(1, 9000, 120).round(2)
LARGE = AMOUNTS > 4000
TAG_LISTS = [["pop"], ["rock"], ["jazz"], ["pop", "rock"], ["rock", "jazz"], ["jazz", "pop"]] * 3


@pytest.fixture
def written(tmp_path):
    def write(**columns):
        pd.DataFrame(columns).to_csv(tmp_path / "d.csv", index=False)
        return tmp_path / "d.csv"

    return write


def with_word(word, form="{:.2f}"):
    return [form.format(amount) if at % 30 else word for at, amount in enumerate(AMOUNTS)]


@pytest.mark.parametrize(
    "classes", [("2024-01", "2024-02"), ("10%", "20%"), ("$5", "$10"), ("EU", "NA")]
)
def test_classes_come_back_as_written(written, classes):
    assert bm.read_dataset(written(a=range(20), y=classes * 10), "y")[1].tolist() == [*classes] * 10


def test_na_among_regions_is_pointed_out(written):
    path = written(a=range(30), y=["EU", "APAC", "NA"] * 10)
    with pytest.warns(bm.BayesNetWarning, match="'NA' in column 'y'"):
        assert bm.read_dataset(path, "y")[1].isna().sum() == 10
    assert bm.read_dataset(path, "y", missing=[])[1].nunique() == 3


@pytest.mark.parametrize("model", [bm.AugmentedNaiveBayes, bm.ProbabilisticClassifierChain])
@pytest.mark.parametrize(
    ("word", "form"),
    [(" ", "{:.2f}"), ("?", "{:.0f}"), ("#DIV/0!", "{:,.2f}"), ("", "USD {:.2f}")],
)
def test_amounts_that_pandas_left_as_text_are_numbers(model, word, form):
    X = pd.DataFrame({"paid": with_word(word, form)})
    numbers = pd.DataFrame(
        {"paid": pd.to_numeric(X.paid.str.replace(r"#.*|[^\d.]", "", regex=True))}
    )
    found, right = model().fit(X, LARGE), model().fit(numbers, LARGE).predict_proba(numbers)
    np.testing.assert_allclose(found.predict_proba(X), right)
    for at in 0, 1:
        assert found.predictor().proba({"paid": X.paid[at]})[True] == pytest.approx(right[at, 1])


@pytest.mark.parametrize("form", ["{:03}", "{}", "250.{:02}"])
def test_codes_in_digits_stay_text(form):
    X = pd.DataFrame({"code": [form.format(at % 12) for at in range(120)]})
    assert bm.AugmentedNaiveBayes().fit(X, np.arange(120) % 2).schema_.kinds == {"code": "text"}


def test_a_stray_word_among_a_frames_amounts_is_named():
    with pytest.raises(bm.BayesNetError, match="'paid' holds numbers, but 'unknown'"):
        bm.AugmentedNaiveBayes().fit(pd.DataFrame({"paid": with_word("unknown")}), LARGE)


def test_mixed_units_are_refused(written):
    cells = [f"{grams / 1000:.3f} kg" if grams > 4000 else f"{grams:.0f} g" for grams in AMOUNTS]
    with pytest.raises(bm.BayesNetError, match="all in one unit"):
        bm.read_dataset(written(mass=cells, y=LARGE), "y")
    with pytest.raises(bm.BayesNetError, match="'mass' holds numbers"):
        bm.AugmentedNaiveBayes().fit(pd.DataFrame({"mass": cells}), LARGE)


@pytest.mark.parametrize("joint", [" and ", "::", " - ", "_", " > "])
def test_tags_between_any_joint_never_become_classes(written, joint):
    path = written(a=range(18), y=list(map(joint.join, TAG_LISTS)))
    with pytest.raises(bm.BayesNetError, match=f"tag_separator='{joint}'"):
        bm.read_dataset(path, "y")
    assert bm.read_dataset(path, "y", tag_separator=joint)[1].sum().tolist() == [9, 9, 9]


def test_paths_and_ranges_stay_classes(written):
    for classes in ["car", "part", "car::part", "car::tyre"], ["1", "2", "1-2", "2-3"]:
        assert bm.read_dataset(written(a=range(20), y=classes * 5), "y")[1].nunique() == 4


@pytest.mark.parametrize(
    "form", [lambda tags: "".join(f"<{tag}>" for tag in tags), lambda tags: repr(set(tags))]
)
def test_tags_in_angle_brackets_and_sets(written, form):
    with pytest.warns(bm.BayesNetWarning, match="read as tags"):
        Y = bm.read_dataset(written(a=range(19), y=list(map(form, [*TAG_LISTS, []]))), "y")[1]
    assert Y.sum().to_dict() == {"jazz": 9, "pop": 9, "rock": 9}


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_its_mark_is_not_garbled(tmp_path, encoding):
    (path := tmp_path / "d.csv").write_text("a,y\n" + "1,да\n2,нет\n" * 5, encoding)
    with pytest.raises(bm.BayesNetError, match="encoding="):
        bm.read_table(path)
    assert set(bm.read_table(path, encoding=encoding)["y"]) == {"да", "нет"}


def test_iso_durations_may_have_long_parts():
    texts = "PT300M", "PT1H30M5.5S", "P1W2DT3H", "-PT100S", "2 weeks 1d"
    assert list(map(to_duration, texts)) == [18_000, 5405.5, 788_400, -100, 15 * 86_400]


def test_negations_in_other_languages():
    pairs = ("ja", "nein"), ("да", "нет"), ("betrug", "kein betrug")
    assert [spelt_positive(*pair) for pair in pairs] == [0, 0, 0]


def test_a_small_tables_names_are_no_states():
    names = [f"{first} {last}" for first in ("Ann", "Bob", "Cy") for last in ("Lee", "Ray", "Fox")]
    X = pd.DataFrame({"name": names, "colour": ["red"] * 7 + ["green", "blue"]})
    states = bm.AugmentedNaiveBayes().fit(X, [0, 1, 1] * 3).schema_.states
    assert set(names).isdisjoint(states["name"])
    assert states["colour"] == ("blue", "green", "red")


def test_a_list_of_dicts_is_a_table():
    X = pd.DataFrame({"paid": AMOUNTS, "town": ["a", "b"] * 60})
    model = bm.AugmentedNaiveBayes().fit(X.to_dict("records"), LARGE)
    rows = [{"town": "b", "paid": 8000.0}, {"paid": 10.0}]
    assert model.predict(rows).tolist() == [True, False]


def test_a_class_in_two_spellings_is_pointed_out():
    with pytest.warns(bm.BayesNetWarning, match="'Paid ' and 'paid' count as two classes"):
        bm.AugmentedNaiveBayes().fit(np.eye(3, dtype=bool), ["paid", "Paid ", "late"])


def test_one_wild_date_does_not_make_months_come_round():
    days = pd.date_range("2024-01-01", periods=200).insert(0, pd.Timestamp("1900-01-01"))
    parts = with_date_parts(Frame(pd.DataFrame({"day": days}))).derived
    assert list(parts) == ["day (weekday)"]


def test_a_surveys_weights_are_relative_but_a_tables_counts_are_not():
    model, weights = bm.AugmentedNaiveBayes(), np.arange(120) * 10 + 500
    X, y = pd.DataFrame({"paid": AMOUNTS}), np.arange(120) % 2
    right = model.fit(X, y, sample_weight=weights / weights.mean()).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, sample_weight=weights).predict_proba(X), right)
    table, counts = pd.DataFrame({"town": np.arange(120) // 2}).astype("category"), 100 + 800 * y
    found = model.fit(table, y ^ (np.arange(120) < 60), sample_weight=counts).predict_proba(table)
    np.testing.assert_allclose(found.max(axis=1), 0.9, atol=0.005)


@pytest.mark.parametrize(
    "rows",
    [
        lambda rng: sparse.random_array((200, 30), density=0.2, random_state=0, format="csr"),
        lambda rng: sparse.csr_array(1.0 * (rng.random((200, 3)) < 0.3)),
        lambda rng: rng.normal(size=(40, 2)),
        lambda rng: rng.integers(3, size=(60, 8)),
        lambda rng: rng.choice(list("abc"), (500, 2)),
    ],
    ids=["sparse", "sparse flags", "small", "small categories", "repeated rows"],
)
def test_a_surveys_weights_are_relative_on_any_rows(rows):
    X = rows(rng := np.random.default_rng(0))
    y, weights = rng.integers(2, size=X.shape[0]), rng.integers(500, 3000, X.shape[0])
    found = TrainingSet.checked(X, y, weights).screened().weights
    np.testing.assert_allclose(found, weights / weights.mean())


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("columns", [slice(5), slice(3)], ids=["whole", "with columns dropped"])
def test_a_table_of_counts_keeps_its_counts(form, columns):
    cells = np.indices([2] * 6).reshape(6, -1).T
    counts = np.random.default_rng(0).integers(30, 900, len(cells))
    training = TrainingSet.checked(form(cells[:, columns]), cells[:, -1], counts)
    assert training.screened().weights.tolist() == counts.tolist()


@pytest.mark.parametrize("blank", ["", " "])
@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical])
def test_an_empty_text_in_y_is_unknown(form, blank):
    X, classes = pd.DataFrame({"paid": AMOUNTS}), np.where(LARGE, "high", "low")
    y, gaps = ([c if at % 5 else gap for at, c in enumerate(classes)] for gap in (blank, None))
    model, right = (bm.AugmentedNaiveBayes().fit(X, form(own)) for own in (y, gaps))
    assert list(model.classes_) == ["high", "low"]
    np.testing.assert_allclose(model.predict_proba(X), right.predict_proba(X))
    assert model.score(X, form(y)) == right.score(X, form(gaps))
    ticked = bm.AugmentedNaiveBayes().fit(X, form(np.where(LARGE, "x", blank).tolist()))
    assert list(ticked.classes_) == [blank, "x"]


@pytest.mark.parametrize("joint", ["", " ", ",", ";"])
@pytest.mark.parametrize("rows", [["0101", "1100", "0000", "1111"], ["01", "10", "11"]])
def test_bit_strings_are_labels(written, rows, joint):
    path = written(a=range(len(rows)), y=list(map(joint.join, rows)))
    with pytest.warns(bm.BayesNetWarning, match="read as tags"):
        Y = bm.read_dataset(path, "y")[1]
    assert Y.to_numpy().tolist() == [list(map(int, row)) for row in rows]
    assert bm.read_dataset(path, "y", tag_separator=None)[1].nunique() == len(rows)


def test_bit_strings_that_lost_their_zeros_are_refused(written):
    with pytest.raises(bm.BayesNetError, match=r"bit strings.*tag_separator=None"):
        bm.read_dataset(written(a=range(4), y=[101, 1100, 0, 11]), "y")
    assert bm.read_dataset(written(a=range(3), y=[1, 10, 100]), "y")[1].tolist() == [1, 10, 100]


@pytest.mark.parametrize(
    ("text", "cases"),
    [("a,b\n1.5,u\n,\n,\n\n", [1.5, None, None]), ("a\n1.5\n\n2.5\n\n", [1.5, None, 2.5])],
)
def test_every_empty_row_of_a_file_to_predict_is_a_case(tmp_path, text, cases):
    X = pd.DataFrame({"a": AMOUNTS, "b": ["u", "v"] * 60})
    model = bm.AugmentedNaiveBayes().fit(X[text.split()[0].split(",")], LARGE)
    with pytest.warns(bm.BayesNetWarning, match="a row of empty cells was kept"):
        assert contents(bm.read_table(write(tmp_path, text), like=model))["a"] == cases

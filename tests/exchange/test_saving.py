import copy
import dataclasses
import datetime as dt
import inspect
import io
import json
import pickle
import random
import sys
import warnings
import zipfile
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

import bayesnet_mlc as bm
from bayesnet_mlc import limits
from bayesnet_mlc.encoding.profile import Profile
from bayesnet_mlc.exchange import archive
from bayesnet_mlc.exchange.codec import Decoder, Encoder
from bayesnet_mlc.exchange.model_records import model_records
from bayesnet_mlc.models.base import NetworkClassifier
from tests.exchange.cases import assert_same_network, made_up_rows, random_network
from tests.exchange.fixtures.make import MODELS, fitted, with_notes

X, Y, y = made_up_rows()


class OwnClassifier(GaussianNB):
    """A type that skops has no reason to trust."""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bnm"


def reloaded(model, path, **options):
    bm.save(model, path, **options)
    return bm.load(path, **options)


def assert_equal(found, expected):
    """Compare values, and their types, all the way down."""
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_exact=True)
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, Profile):
        for field in dataclasses.fields(expected):
            assert_equal(getattr(found, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_equal(sorted(found.items(), key=first), sorted(expected.items(), key=first))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    elif isinstance(expected, bm.Network | bm.Mixture | bm.Pool):
        assert found.variables == expected.variables
        assert_equal(found.arcs(), expected.arcs())
    elif hasattr(expected, "get_params"):
        assert_equal(vars(found), vars(expected))
    else:
        assert found == expected


def first(pair):
    return str(pair[0])


def reseal(path, change):
    """Alter a file's document and give it a valid checksum again."""
    document, arrays = archive.read_archive(path)
    change(document)
    archive.write_archive(path, document, arrays)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_whole_and_predicts_to_the_bit(name, path):
    model = fitted(name)
    loaded = reloaded(model, path)
    assert_equal(loaded, model)
    rows = with_notes(X)
    assert_equal(loaded.predict_proba(rows), model.predict_proba(rows))
    assert_equal(loaded.predict(rows), model.predict(rows))


def test_every_public_model_and_loss_has_a_record():
    public = [getattr(bm, name) for name in bm.__all__ if name[0].isupper()]
    wanted = {c for c in public if issubclass(c, NetworkClassifier | bm.Loss)}
    recorded = {record.cls for record in model_records().values()}
    assert {cls for cls in wanted if not inspect.isabstract(cls)} <= recorded


def test_every_argument_of_an_input_is_stored():
    stored = model_records()["Input"].fields(bm.Input(["a"]))
    assert set(stored) == set(inspect.signature(bm.Input).parameters)


def test_members_still_share_their_input_and_variables(path):
    one, two, *_ = reloaded(fitted("epcc"), path).network_.members
    assert one.input is two.input
    assert one.variable("big") is two.variable("big")


def test_sparse_landmarks_stay_sparse_and_are_checked(path):
    rows = sparse.random_array((len(Y), 40), density=0.05, format="csr", random_state=0)
    model = bm.BinaryRelevance("kernel", C=1).fit(rows, Y)
    loaded = reloaded(model, path)
    assert sparse.issparse(loaded.network_.input.kernel.landmarks)
    assert_equal(loaded.predict_proba(rows), model.predict_proba(rows))

    def narrow(document):
        (kernel,) = (entry for entry in document["shared"] if entry["type"] == "Kernel")
        kernel["landmarks"]["shape"]["items"][1] = 2

    reseal(path, narrow)
    with pytest.raises(bm.FileFormatError, match="must be < 2"):
        bm.load(path)


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    bm.save(reloaded(fitted("superparent"), path), tmp_path / "again.bnm")
    assert path.read_bytes() == (tmp_path / "again.bnm").read_bytes()


def test_partial_fit_goes_on_after_loading(path):
    model = bm.AugmentedNaiveBayes().partial_fit(X[:80], y[:80])
    loaded = reloaded(model, path).partial_fit(X[80:], y[80:])
    assert_same_network(loaded.network_, model.partial_fit(X[80:], y[80:]).network_)


def test_counts_that_do_not_fit_are_refused(path):
    bm.save(fitted("tan"), path)
    reseal(path, lambda document: dict(document["root"]["tally_"]["items"])["counts"].reverse())
    with pytest.raises(bm.FileFormatError, match="counts do not fit its variables"):
        bm.load(path)


def test_states_keep_their_types(path):
    states = {
        "plain": [
            None,
            True,
            2,
            2**70,
            2.5,
            np.inf,
            "é\0\ud800",
            b"\xff",
            Decimal("0.1"),
            (1, "a"),
        ],
        "dates": [dt.date(2020, 1, 2), dt.datetime(2020, 1, 2, 3), dt.time(4), dt.timedelta(1, 2)],
        "pandas": [pd.Timestamp("2020-01-02", tz="UTC"), pd.Timedelta(5), pd.Period("2020-03")],
        "cut": [pd.Interval(0, 1), pd.Interval(1.0, np.inf)],
        "binned": bm.Variable.binned("binned", [0.1, 1 / 3], missing_state=True),
    }
    network = random_network(states, {"dates": ["cut", "plain"]}, targets=["cut"])
    assert_same_network(reloaded(network, path), network)
    mixture = bm.Mixture([network, random_network(states, {}, 1)], [1, 2])
    assert_equal(reloaded(mixture, path).weights, mixture.weights)


@pytest.mark.parametrize(
    "value",
    [
        -np.inf,
        range(2, 9, 3),
        {"a", 1},
        {("a", 1): [()], "type": "tuple"},
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        np.zeros((0, 3)),
        np.array([["a", None]], dtype=object),
        pd.Series([1.5, np.nan], ["a", "b"], name="C"),
        pd.DataFrame({"a": ["x", None], "b": pd.array([1, None]), "c": [True, False]}),
        pd.DataFrame(
            [[1, 2]], pd.MultiIndex.from_tuples([("a", 1)], names=["n", None]), ["c", "c"]
        ),
        pd.DataFrame({"parent": pd.Series(dtype=str), "gain": pd.Series(dtype=float)}),
        pd.Series(pd.to_datetime(["2020-01-02", None])),
        bm.Budget(tolerance=0.1),
        bm.Abstain(0.2, loss=bm.HammingLoss(false_negative={"a": 2}), per_label=True),
        bm.CostMatrix([[0, 1], [5, 0]], classes=["a", "b"]),
        [bm.FBetaLoss(2), bm.JaccardLoss(), bm.PrecisionAtK(2), bm.RankLoss(normalize=True)],
    ],
    ids=lambda value: type(value).__name__,
)
def test_parameters_and_attributes_of_every_kind_survive(value):
    encoder = Encoder([])
    text = json.dumps(encoder.encode(value), allow_nan=False)
    assert_equal(Decoder([], encoder.arrays, []).decode(json.loads(text)), value)


def test_a_loaded_model_refits_as_the_original_does(path):
    model = bm.ProbabilisticClassifierChain(
        C=1, structure=nx.DiGraph([("big", "rare")]), random_state=np.random.RandomState(1)
    ).fit(X, Y)
    loaded = reloaded(model, path)
    assert loaded.random_state.random() == model.random_state.random()
    assert_equal(clone(loaded).fit(X, Y).network_, clone(model).fit(X, Y).network_)


def test_a_foreign_classifier_is_stored_by_skops(path):
    model = bm.ProbabilisticClassifierChain(GaussianNB()).fit(X, Y)
    assert_equal(reloaded(model, path).predict_proba(X), model.predict_proba(X))


def test_an_untrusted_type_must_be_named_at_both_ends(path):
    model, name = bm.BinaryRelevance(OwnClassifier()).fit(X, Y), f"{__name__}.OwnClassifier"
    with pytest.raises(bm.BayesNetError, match=rf"trusted=\['{name}'\] to save and to load"):
        bm.save(model, path)
    assert not path.exists()
    assert_equal(reloaded(model, path, trusted=[name]).predict(X), model.predict(X))
    with pytest.raises(bm.BayesNetError, match=rf"trusted=\['{name}'\] to load"):
        bm.load(path)
    with pytest.raises(bm.BayesNetError, match="must be a list of type names"):
        bm.load(path, trusted=True)


def test_without_skops_the_error_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops.io", None)
    with pytest.raises(bm.BayesNetError, match="pip install skops"):
        bm.save(bm.BinaryRelevance(GaussianNB()).fit(X, Y), path)


def test_what_cannot_be_saved_leaves_the_old_file_alone(path):
    class Subclass(bm.BinaryRelevance):
        pass

    path.write_text("old")
    for model, message in [
        (bm.BinaryRelevance(C=1, loss=lambda a, b: 0.0).fit(X, Y), r"set_params\(loss="),
        (Subclass(C=1).fit(X, Y), "The Subclass cannot be saved"),
        (random_network({"a": [1j, 2j]}, {}), "The complex in cpds cannot be saved"),
        (random_network({"a": [((1,),), 2]}, {}), "could not be loaded again"),
        (bm.BinaryRelevance(), "Call fit first"),
    ]:
        with pytest.raises(bm.BayesNetError, match=message):
            bm.save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_every_cut_and_every_changed_byte_is_noticed(path):
    bm.save(random_network({"a": [0, 1]}, {}), path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :]):
            path.write_bytes(data)
            with pytest.raises(bm.BayesNetError, match=r"cut off|not a saved model|limit"):
                bm.load(path)


def test_a_newer_file_asks_for_an_upgrade(path):
    bm.save(fitted("naive"), path)
    reseal(path, lambda document: document.update(version=4))
    with pytest.raises(bm.FileFormatError, match=r"format version 4, which is newer.*Upgrade"):
        bm.load(path)


def test_other_files_are_not_taken_for_models(path):
    arrays = io.BytesIO()
    np.savez(arrays, a=[1])
    for data in (b"", pickle.dumps(fitted("naive")), arrays.getvalue(), b"network n {}"):
        path.write_bytes(data)
        with pytest.raises(bm.FileFormatError, match="is not a saved model"):
            bm.load(path)


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ({"type": "builtins.print", "end": "!"}, "the type 'builtins.print' is unknown"),
        ({"type": "array", "dtype": "object", "shape": [1], "at": 0}, "'object'"),
        ({"type": "array", "dtype": "int8", "shape": [2**40], "at": 0}, "outside the file"),
        ([{"type": "array", "dtype": "int8", "shape": [16], "at": 0}] * 2, "outside the file"),
        ({"type": "BinaryRelevance", "__class__": 1}, "__class__"),
        ({"type": "BinaryRelevance", "network_": 1}, "'network_' is missing or of the wrong"),
        ([1], "Expected a network or a fitted model"),
    ],
)
def test_a_valid_checksum_does_not_make_content_valid(path, root, message):
    archive.write_archive(path, {"shared": [], "root": root}, bytes(16))
    with pytest.raises(bm.FileFormatError, match=f"does not describe a valid model.*{message}"):
        bm.load(path)


def test_a_file_is_refused_by_its_unpacked_size(path, monkeypatch):
    archive.write_archive(path, {"padding": " " * 10**5}, bytes(10**6))
    assert path.stat().st_size < 10**4
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(bm.TooLargeError, match="1,000,000 bytes once decompressed"):
        bm.load(path)
    monkeypatch.undo()
    monkeypatch.setattr(archive, "MAX_JSON_BYTES", 10**4)
    with pytest.raises(bm.TooLargeError, match="bytes of JSON"):
        bm.load(path)


def test_a_compressed_classifier_is_not_unpacked(path):
    inner = io.BytesIO()
    with zipfile.ZipFile(inner, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("schema.json", " " * 10**6)
    root = {"type": "skops", "at": 0, "size": inner.tell()}
    archive.write_archive(path, {"shared": [], "root": root}, inner.getvalue())
    with pytest.raises(bm.FileFormatError, match="could expand without bound"):
        bm.load(path)


def slots(value):
    """Give every (container, key) in a JSON document."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mangle(document, arrays, draw):
    document, arrays = copy.deepcopy(document), bytearray(arrays)
    places = list(slots(document))
    (container, key), (other, other_key) = draw.choice(places), draw.choice(places)
    kind = draw.randrange(5)
    if kind == 0:
        del container[key]
    elif kind == 1:
        container[key] = copy.deepcopy(other[other_key])
    elif kind == 2:
        arrays[draw.randrange(len(arrays))] = draw.choice([0x7F, 0xFF, draw.randrange(256)])
    elif kind == 3 and type(container[key]) is int:
        container[key] += draw.choice([-8, -1, 1, 8])
    else:
        container[key] = draw.choice([None, True, -1, 0, 2**62, 1e308, "", "wet", [], {}])
    return document, arrays


@pytest.mark.parametrize("name", ["pcc", "epcc", "superparent", "kernel"])
def test_mangled_content_is_refused_or_still_a_model(name, path, n_rounds=60):
    bm.save(fitted(name), path)
    document, arrays = archive.read_archive(path)
    draw, n_loaded = random.Random(0), 0
    for _ in range(n_rounds):
        archive.write_archive(path, *mangle(document, arrays, draw))
        try:
            with warnings.catch_warnings(action="ignore", category=bm.BayesNetWarning):
                marginals = bm.load(path).posterior(X[:3]).marginals().to_numpy()
        except bm.BayesNetError:
            continue
        n_loaded += 1
        assert ((marginals >= 0) & (marginals <= 1 + 1e-9)).all()
    assert 0 < n_loaded < n_rounds


@pytest.mark.parametrize("by_class", [False, True])
def test_calibrated_sets_are_saved_with_their_model(tmp_path, by_class):
    X, Y = bm.make_artificial("dependent", 400)
    model = bm.AugmentedNaiveBayes().fit(X[:200], Y["y1"][:200])
    sure = bm.conformal(model, X[200:], Y["y1"][200:], by_class=by_class)
    bm.save(sure, tmp_path / "sets.bnm")
    assert bm.load(tmp_path / "sets.bnm").sets(X).equals(sure.sets(X))


@pytest.mark.parametrize("write", [bm.save, bm.write_page])
def test_a_table_is_not_written_over(write, tmp_path):
    (table := tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    with pytest.raises(bm.BayesNetError, match="is a table, and would be lost"):
        write(fitted("naive"), table)
    assert table.read_text() == "a,b\n1,2\n"

"""fastText, LIBSVM and the extreme-classification format."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import bayesnet_mlc as bm
from tests.datasets.samples import contents, write

pytestmark = pytest.mark.filterwarnings("error::bayesnet_mlc.BayesNetWarning")


def test_fasttext_gives_a_class_or_tags(tmp_path):
    X, y = bm.read_dataset(write(tmp_path, "__label__a so, good\n\nbad __label__b\n", "a.txt"))
    assert (contents(X), list(y)) == ({"text": ["so, good", "bad"]}, ["a", "b"])
    Y = bm.read_dataset(write(tmp_path, "__label__a __label__b good\nnone\n", "a.txt"))[1]
    assert contents(Y) == {"a": [1, 0], "b": [1, 0]}


def test_new_texts_for_a_fasttext_model_need_no_labels(tmp_path):
    lines = (
        f"__label__{word} it was {word}, on day {k}\n"
        for k in range(20)
        for word in ("good", "bad")
    )
    X, y = bm.read_dataset(write(tmp_path, "".join(lines), "train.txt"))
    model = bm.BinaryRelevance(C=10.0, text=["text"]).fit(X, y)
    new = bm.read_table(write(tmp_path, "bad, so bad\nit was good\n", "new.txt"), like=model)
    assert list(model.predict(new)) == ["bad", "good"]


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_comes_back_as_scikit_learn_wrote_it(tmp_path, zero_based):
    rows = np.random.default_rng(0).integers(0, 3, (40, 5)) / 2
    classes, path = np.where(rows[:, 1] > 0.2, 1, -1), tmp_path / "rows"
    dump_svmlight_file(rows, classes, str(path), zero_based=zero_based, comment="made up")
    X, y = bm.read_dataset(path)
    assert_array_equal(X.sparse.to_coo().toarray(), rows)
    assert_array_equal(y, classes)
    # This file shows neither the first index nor the last.
    model = bm.BinaryRelevance(C=10.0).fit(X, y)
    new = bm.read_table(write(tmp_path, f"0 {2 - zero_based}:1\n"), like=model)
    assert_array_equal(
        model.predict_proba(new), model.predict_proba(sparse.csr_array([[0.0, 1, 0, 0, 0]]))
    )


def test_the_extreme_classification_format_stays_sparse(tmp_path):
    X, Y = bm.read_dataset(write(tmp_path, "3 4 9\n0,8 1:0.5\n 2:1\n8 1:2 2:3\n", "train.txt"))
    assert all(isinstance(dtype, pd.SparseDtype) for dtype in (*X.dtypes, *Y.dtypes))
    assert X.to_numpy().tolist() == [[0, 0.5, 0, 0], [0, 0, 1, 0], [0, 2, 3, 0]]
    assert contents(Y) == {"0": [1, 0, 0], "8": [1, 0, 1]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 4 9\n0 1:0.5\n", "states 3 rows, and has 1"),
        ("1 1:0.5\n1 2:x\n", "cannot be read as one"),
        ("1 999999999:0.5\n", "the limit is 2,097,152"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, text, message):
    with pytest.raises(bm.BayesNetError, match=message):
        bm.read_dataset(write(tmp_path, text))

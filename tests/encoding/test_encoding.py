import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from bayesnet_mlc.encoding.frame import Frame
from bayesnet_mlc.encoding.training import TrainingSet
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.learning.chains import inputs
from bayesnet_mlc.network.input import Input
from bayesnet_mlc.network.kernel import Kernel

FRAME = pd.DataFrame(
    {
        "size": [1.5, np.nan, 3.5, 1.0],
        "flag": [0, 1, 1, 0],
        "rooms": [1, 2, 2, 2],
        "town": ["a", "b", None, "b"],
        "boxed": pd.array([True, None, False, True]),
    }
)


def learn_input(frame, weights=None, **options):
    return inputs.learn_input(TrainingSet.checked(frame, [0] * len(frame), weights), **options)


def test_indicators_stay_numbers_and_missing_cells_take_the_mean():
    node, design = learn_input(Frame(FRAME))
    assert node.numeric == ("size", "flag", "boxed")
    assert [variable.name for variable in node.categories] == ["rooms", "town"]
    assert_allclose(design[1], [2, 1, 2 / 3, 0, 1, 0, 1])
    assert_allclose(design[2], [3.5, 1, 0, 0, 1, 1 / 3, 2 / 3])
    assert_array_equal(node.design(Frame(FRAME)), design)


def test_means_follow_the_weights():
    node, _ = learn_input(Frame(FRAME[["size", "town"]]), weights=np.array([2.0, 1, 1, 1]))
    assert_allclose(node.means, [7.5 / 4, 0.5, 0.5])


def test_categorical_names_replace_the_rule_for_numbers():
    node, _ = learn_input(Frame(FRAME), categorical=["flag"])
    assert node.numeric[:2] == ("size", "rooms")
    assert [variable.name for variable in node.categories][:2] == ["flag", "town"]


def test_dense_counts_that_are_mostly_zero_stay_numbers():
    node, _ = learn_input(Frame(pd.DataFrame({"count": [0, 0, 0, 3], "code": [0, 1, 2, 0]})))
    assert node.numeric == ("count",)


def test_sparse_counts_are_numbers_and_stay_sparse():
    counts = sparse.csr_array([[0, 2], [np.nan, 0], [3, 1]])
    node, design = learn_input(Frame(counts))
    assert not node.categories
    assert_allclose(design.toarray(), [[0, 2], [1.5, 0], [3, 1]])
    assert np.isnan(counts.data).sum() == 1


def test_a_category_with_very_many_states_is_encoded_sparsely():
    _, design = learn_input(Frame(pd.DataFrame({"shop": [f"s{n // 3}" for n in range(3000)]})))
    assert design.shape == (3000, 1000)
    assert design.nnz == 3000


def test_a_coded_input_keeps_codes_and_gaps():
    _, design = learn_input(Frame(FRAME[["size", "town"]]), coded=True)
    assert_array_equal(design, [[1.5, 0], [np.nan, 1], [3.5, np.nan], [1, 1]])


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("unit_length", [False, True])
def test_a_kernel_is_its_formula(form, unit_length):
    rows, shift, scales = np.random.default_rng(0).normal(size=(6, 3)), [0, 1, 0], [1, 2, 3]
    points = (rows - shift) * scales
    points /= np.linalg.norm(points, axis=1, keepdims=True) if unit_length else 1
    expected = np.exp(-0.1 * np.square(points[:, None] - points[:2]).sum(axis=2))
    kernel = Kernel(form(rows[:2]), shift=shift, scales=scales, gamma=0.1, unit_length=unit_length)
    assert_allclose(Input(["a", "b", "c"], kernel=kernel).design(Frame(rows, "abc")), expected)
    assert np.isfinite(kernel.similarities(np.full((1, 3), 1e308))).all()


def test_an_input_checks_its_parts():
    with pytest.raises(BayesNetError, match="means needs 2 finite numbers"):
        Input(["a", "b"], means=[0])
    with pytest.raises(BayesNetError, match="lists the feature 'a' twice"):
        Input(["a", "a"])
    with pytest.raises(BayesNetError, match="a shift and a scale for each landmark column"):
        Kernel(np.ones((2, 2)), shift=[0], scales=[1], gamma=1)

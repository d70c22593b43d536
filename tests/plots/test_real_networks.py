import pytest
from matplotlib import pyplot as plt

import bayesnet_mlc as bm
from tests.plots.drawn import assert_readable, texts

pytestmark = pytest.mark.usefixtures("data_dir")


def assert_all_names_readable(network):
    for given in (None, plt.subplots()[1]):
        ax = bm.plot_network(network, ax=given)
        assert set(network.graph) <= set(texts(ax))
        assert_readable(ax)


@pytest.mark.parametrize("structure", ["tan", "aode"])
def test_soybean(structure):
    model = bm.AugmentedNaiveBayes(structure).fit(*bm.load_benchmark("soybean"))
    assert_all_names_readable(model.network_)


def test_alarm(data_dir):
    assert_all_names_readable(bm.read_network(data_dir / "networks/alarm.bif.gz"))


def test_enrons_label_tree():
    chain = bm.ProbabilisticClassifierChain(C=0.1, structure="tree")
    assert_all_names_readable(chain.fit(*bm.load_benchmark("enron", sparse=True)).network_)


def test_a_multilabel_network_on_flags():
    assert_all_names_readable(bm.MultiLabelBayesNet().fit(*bm.load_benchmark("flags")).network_)


def test_pigs_is_cut_and_says_so(data_dir):
    ax = bm.plot_network(bm.read_network(data_dir / "networks/pigs.bif.gz"))
    assert texts(ax)[0].startswith("Left out: 391 of 441 nodes")
    assert_readable(ax)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesnet_mlc as bm
from tests.inference.reference import brute_force, marginals_of, random_evidence

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
weights = st.sampled_from([0.0, 1e-300, 1e-150, 1e-9, 0.3, 1.0])


@st.composite
def networks(draw, masses=weights):
    sizes = draw(st.lists(st.integers(1, 3), min_size=1, max_size=5))
    cpds = []
    for child, size in enumerate(sizes):
        parents = (
            draw(st.lists(st.integers(0, child - 1), unique=True, max_size=2)) if child else []
        )
        shape = [sizes[parent] for parent in parents] + [size]
        cells = int(np.prod(shape))
        table = np.reshape(draw(st.lists(masses, min_size=cells, max_size=cells)), shape)
        table[table.sum(axis=-1) == 0] = 1.0
        table /= table.sum(axis=-1, keepdims=True)
        cpds.append(bm.TableCPD(f"v{child}", range(size), [f"v{p}" for p in parents], table))
    return bm.Network(draw(st.permutations(cpds)))


@st.composite
def questions(draw, masses=weights):
    network = draw(networks(masses))
    names = st.lists(st.sampled_from(list(network.positions)), min_size=1, unique=True)
    return network, draw(names), random_evidence(network, draw(st.integers(0, 99)), 4, draw(names))


@quick
@given(questions(), st.sampled_from(["auto", "sample", "beam", "greedy"]))
def test_probabilities_sum_to_one_or_the_row_is_marked(question, method):
    posterior = bm.query(*question, method=method, on_impossible="mark")
    answered = ~posterior.impossible
    sums = posterior.marginals().T.groupby(level="variable").sum(min_count=1).T
    np.testing.assert_allclose(sums[answered], 1, atol=1e-9)
    np.testing.assert_allclose(posterior.joint()[answered].sum(axis=1), 1, atol=1e-9)
    assert sums[~answered].isna().all(axis=None)
    assert posterior.decide("hamming").risk[answered].between(-1e-12, 1).all()


@quick
@given(questions())
def test_a_batch_equals_its_rows_one_by_one_in_any_order_of_columns(question):
    network, targets, cases = question
    batch = bm.query(network, targets, cases, on_impossible="mark")
    rows = [
        bm.query(network, targets, cases.iloc[[row], ::-1], on_impossible="mark")
        for row in range(4)
    ]
    for ask in (bm.Posterior.marginals, bm.Posterior.log_evidence):
        np.testing.assert_allclose(ask(batch), pd.concat(map(ask, rows)), atol=1e-9)


@quick
@given(questions(masses=st.sampled_from([0.0, 1e-40, 0.3, 1.0])))
def test_exact_zeros_and_tiny_probabilities_equal_brute_force(question):
    network, targets, cases = question
    posterior = bm.query(*question, on_impossible="mark")
    for row, case in enumerate(cases.to_dict("records")):
        joint = brute_force(network, targets, case)
        assert posterior.impossible[row] == (not joint.any())
        if joint.any():
            np.testing.assert_allclose(
                posterior.marginals().loc[row], marginals_of(joint), rtol=1e-9
            )


@pytest.mark.filterwarnings("ignore:Other tools need two states")
@quick
@given(networks(), st.sampled_from(["bnm", "bif", "xml", "net"]))
def test_files_round_trip(tmp_path_factory, network, ending):
    path = tmp_path_factory.mktemp("files") / f"network.{ending}"
    write, read = (bm.save, bm.load) if ending == "bnm" else (bm.write_network, bm.read_network)
    write(network, path)
    again = read(path)
    for cpd in network.cpds:
        assert again.cpd(cpd.name).parents == cpd.parents
        np.testing.assert_allclose(again.cpd(cpd.name).table, cpd.table, rtol=1e-12)

"""The way that a query takes: how short it is, and that it says which method it used."""

import _thread
import copy
import gc
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc._compiled import stop_interpreting
from bayesnet_mlc.inference.engine import Engine
from tests.inference.reference import random_chain, random_features, random_network

PACKAGE = Path(bm.__file__).parent


def files_run_by(call):
    paths = set()

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_name != "<module>":
            paths.add(frame.f_code.co_filename)

    gc.collect()  # Or a generator that an earlier test left open could be closed in the call.
    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.setprofile(previous)
    return sorted(Path(p).relative_to(PACKAGE) for p in paths if Path(p).is_relative_to(PACKAGE))


@pytest.mark.parametrize(
    ("model", "n_labels", "method"),
    [
        (bm.AugmentedNaiveBayes("tan"), 1, "elimination"),
        (bm.ProbabilisticClassifierChain(C=1.0), 5, "enumeration"),
        (bm.ProbabilisticClassifierChain(C=1.0), 12, "search"),
        (bm.ProbabilisticClassifierChain(C=1.0, structure="tree"), 12, "elimination"),
    ],
    ids=["TAN", "short chain", "long chain", "tree"],
)
@pytest.mark.parametrize("has_category", [False, True], ids=["numbers", "with a category"])
def test_a_prediction_runs_code_from_few_files(model, n_labels, method, has_category):
    stop_interpreting()  # Or Numba might be loaded in the middle of a count.
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    Y = pd.DataFrame(X.to_numpy() @ rng.normal(size=(3, n_labels)) > rng.normal(size=(200, 1)))
    if has_category:
        X["d"] = rng.choice(list("xyz"), len(X))
    model.fit(X, Y.add_prefix("y").squeeze())
    copy.deepcopy(model).predict(X)  # Numba compiles slowly under a profiler. Plans are not shared.
    first, files = (files_run_by(lambda: model.predict(X)) for _ in range(2))
    assert set(first) - set(files) <= {Path("inference/exact/schedule.py")}
    assert model.posterior(X).decide().method == method
    assert 0 < Counter(file.parts[0] for file in first)["inference"] <= 6
    assert len(files) <= 18, " ".join(map(str, files))


def chain_query(sizes, n_rows=3, density=1.0, scale=1.5, targets=None, **options):
    chain = random_chain(0, sizes, scale, density=density)
    return bm.query(chain, targets or chain.targets, random_features(0, n_rows), **options)


def partly_known():
    """One row leaves 3 labels open, and the other 40."""
    chain = random_chain(0, [2] * 40)
    known = pd.DataFrame([[0] * 37, [np.nan] * 37], columns=chain.targets[:37])
    return bm.query(chain, chain.targets, random_features(0, 2).join(known))


def tables(n):
    network = random_network(0, n=n, density=0.15, sizes=[2] * n)
    return bm.query(network, list(network.positions))


@pytest.mark.parametrize(
    ("ask", "loss", "expected"),
    [
        (lambda: tables(3), "subset", "elimination"),
        (lambda: tables(10), "subset", "elimination"),
        (lambda: chain_query([2] * 4), "subset", "enumeration"),
        (lambda: chain_query([2] * 10), "hamming", "enumeration"),
        (lambda: chain_query([2] * 12), "subset", "search"),
        (lambda: chain_query([3] * 5), "hamming", "elimination"),
        (lambda: chain_query([2] * 12, budget=bm.Budget(max_nodes=1), scale=0.1), "subset",
         "search and elimination"),
        (lambda: chain_query([2] * 40, budget=bm.Budget(max_nodes=1), scale=0.1), "subset",
         "search and beam"),
        (lambda: chain_query([2] * 40, targets=[f"y{n}" for n in range(32, 40)]), "subset",
         "beam and sampling"),
        (lambda: chain_query([2] * 40), "hamming", "sampling"),
        (partly_known, "hamming", "enumeration and sampling"),
        (lambda: chain_query([2] * 4, method="sample"), "subset", "sampling"),
        (lambda: chain_query([2] * 4, method="beam"), "subset", "beam"),
        (lambda: chain_query([2] * 4, method="greedy"), "hamming", "greedy"),
        (lambda: chain_query([2] * 4, n_rows=0), "subset", "none"),
    ],
)  # fmt: skip
def test_a_decision_names_the_methods_that_ran(monkeypatch, ask, loss, expected):
    ran, answer = [], Engine.answer

    def spy(engine, *arguments):
        ran.append(engine.plan.method)
        return answer(engine, *arguments)

    monkeypatch.setattr(Engine, "answer", spy)
    assert ask().decide(loss).method == expected
    assert ran[0] in expected if ran else expected == "none"


def test_a_mixture_names_the_methods_of_all_its_members():
    mixture = bm.Mixture([random_chain(0, [2] * 40, density=density) for density in (0.02, 1)])
    posterior = bm.query(mixture, mixture.targets, random_features(0, 2))
    assert posterior.decide("hamming").method == "elimination and sampling"


def test_a_loss_on_the_whole_posterior_names_where_that_came_from():
    assert "enumeration" in chain_query([2] * 6).decide("f1").method
    assert "sampling" in chain_query([2] * 40).decide("f1").method


@contextmanager
def ctrl_c_soon():
    """Press Ctrl-C, and again a while later, since Python drops one that lands in a finalizer."""

    def press():
        for seconds in (0.3, 5):
            if not has_ended.wait(seconds):
                _thread.interrupt_main()

    has_ended = threading.Event()
    threading.Thread(target=press, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()


@pytest.mark.parametrize(("ask", "n_labels"), [("mode", 100), ("marginals", 34)])
def test_one_row_that_would_take_very_long_can_be_interrupted(ask, n_labels):
    getattr(chain_query([2] * 12), ask)()  # Compile first.
    limits = {"budget": bm.Budget(max_nodes=10**12), "memory_limit": 2**40}
    posterior = chain_query([2] * n_labels, n_rows=1, scale=0.1, method="exact", **limits)
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        getattr(posterior, ask)()


@pytest.mark.parametrize("ask", ["mode", "marginals"])
def test_many_rows_that_would_take_many_minutes_can_be_interrupted(ask):
    chain = random_chain(0, [2] * 100, scale=0.1)
    getattr(bm.query(chain, chain.targets, random_features(0, 1)), ask)()
    posterior = bm.query(chain, chain.targets, random_features(0, 200_000))
    with pytest.raises(KeyboardInterrupt), ctrl_c_soon():
        getattr(posterior, ask)()

"""The pictures of a model's effects."""

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm

LONG = r"a name that is $\far$ too long to stand on one line of a small panel"


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({LONG: rng.normal(size=900), "town": rng.integers(0, 30, 900).astype(str)})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, 900), "D")
    y = X[LONG] + X["town"].astype(int) / 15 + rng.normal(size=900) > 1
    return bm.AugmentedNaiveBayes("tan", bins=4).fit(X, y.rename("y")), X


def test_a_curve_steps_at_the_models_edges_to_the_tables_effects(fitted):
    (ax,) = bm.plot_effects(*fitted, LONG).axes
    x, y = ax.lines[-1].get_data()
    assert x[1:-1:2] == pytest.approx(fitted[0].network_.variable(LONG).edges)
    assert list(y[::2]) == pytest.approx(bm.effect(*fitted, LONG)["effect"].tolist())


def test_each_label_gets_a_panel_if_none_is_named():
    X, Y = bm.make_artificial("dependent", 200)
    figure = bm.plot_effects(bm.BinaryRelevance(C=1.0).fit(X, Y), X)
    assert sorted(ax.get_title() for ax in figure.axes) == ["y1", "y2", "y3"]


def test_many_states_long_names_dates_and_pairs_fit_their_panels(fitted):
    figure = bm.plot_effects(*fitted, [LONG, "town", "day", (LONG, "day")])
    figure.canvas.draw()
    panels = [ax for ax in figure.axes if ax.get_title()]
    assert "12 of 30" in panels[1].get_xlabel() and r"$\far$" in panels[0].get_title()
    boxes = [ax.get_tightbbox() for ax in panels]
    assert all(box.count_overlaps(boxes) == 1 and box.x0 >= 0 for box in boxes)
    assert bm.plot_effects(*fitted).axes[0].get_title() == "Importance"

"""Pictures as SVG, for a notebook or a report."""

from collections.abc import Callable
from functools import partial
from io import StringIO
from typing import Any

from matplotlib import pyplot, rc_context

from bayesnet_mlc.plots.structure import plot_network


def graph_html(model: Any) -> str:
    """Give the picture that `plot_network` draws, as inline SVG that shrinks to fit."""
    _, _, drawing = as_svg(partial(plot_network, model)).partition("<svg ")
    return (
        f'<svg role="img" aria-label="The network" style="max-width: 100%; height: auto" {drawing}'
    )


def as_svg(draw: Callable[[], Any]) -> str:
    """Draw without a window, and give the figure of the result. It needs no font to be shown."""
    with pyplot.ioff(), rc_context({"svg.fonttype": "path", "svg.hashsalt": "same"}):
        figure = draw().figure.figure
        try:
            figure.savefig(
                text := StringIO(), format="svg", facecolor="white", metadata={"Date": None}
            )
        finally:
            pyplot.close(figure)
    return text.getvalue()

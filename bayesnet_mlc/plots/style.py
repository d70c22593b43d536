"""What all figures share: colours, names as plain text, legends and saving."""

import os
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgb
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike

from bayesnet_mlc._files import atomic_write
from bayesnet_mlc._typing import Array
from bayesnet_mlc.errors import BayesNetError, check_choice

# Okabe and Ito's hues, which stay distinct under the common kinds of colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072b2", "#d55e00", "#009e73", "#e69f00"
PURPLE, SKY = "#cc79a7", "#56b4e9"
INK, SLATE, GREY, MIST, WHITE = "#1f2933", "#52606d", "#9aa5b1", "#e4e7eb", "#ffffff"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, INK)
SIGNED = LinearSegmentedColormap.from_list("signed", [VERMILION, "#f7f7f7", BLUE])
"""Blue raises the odds, and vermilion lowers them, in every picture."""
MARKERS = "osD^vPX"

# In points. The smallest is for numbers, and is the least that still prints clearly.
FONT_SIZE, SMALL_FONT_SIZE, NUMBER_FONT_SIZE = 9.0, 8.0, 7.5
TITLE_FONT_SIZE = FONT_SIZE + 1.5
LINE_HEIGHT = 1.3  # Matplotlib's 1.2, and a little for accents.
POINTS_PER_INCH = 72

# Pass these to whatever makes a Text, so that neither mathtext nor TeX reads a user's name.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.9, "linestyle": (0, (4, 3)), "zorder": 1}
"""A line to compare with, such as a diagonal."""

DisplayNames = Mapping[str, str] | None
"""What to show in place of some variables' names."""


def fitted_name(name: object, width: int = 36, lines: int = 3) -> str:
    """Give a name as it is drawn: wrapped if long, and without its middle if longer still."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > (room := width * lines):
        text = f"{text[: room // 2]}…{text[len(text) - (room - 1) // 2 :]}"
    return text if len(text) <= width else textwrap.fill(text, width)


def checked_display_names(display_names: DisplayNames) -> Mapping[str, str]:
    """Give the argument ``display_names`` as a mapping, which is empty by default."""
    if display_names is not None and not isinstance(display_names, Mapping):
        raise BayesNetError(
            f"display_names must be a dict such as {{'bp': 'Pressure'}}, not {display_names!r}."
        )
    return display_names or {}


def text_size(text: str, size: float = FONT_SIZE) -> tuple[float, float]:
    """Give the width and height of plain text, in points."""
    font, lines = FontProperties(size=size), text.split("\n")
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    return max(widths), len(lines) * size * LINE_HEIGHT


def text_room(texts: Iterable[str], size: float = FONT_SIZE) -> tuple[float, float]:
    """Give a width and a height that hold any of the texts, also when hinting widens them."""
    sizes = [text_size(text, size) for text in texts] or [(0, 0)]
    return 1.06 * max(width for width, _ in sizes), max(height for _, height in sizes)


def percent(probability: float) -> str:
    """Round a probability for a label, but never to 0% or 100% unless it is that."""
    if 0 < probability < 0.001:
        return "<0.1%"
    if 0.999 < probability < 1 - 1e-12:
        return ">99.9%"
    near_an_end = probability < 0.0995 or probability > 0.99
    return f"{probability:.1%}".replace(".0%", "%") if near_an_end else f"{probability:.0%}"


def signed(weight: float) -> str:
    """Round a weight for a label, with its sign."""
    digits = 3 if abs(weight) >= 1 else 2
    return f"{weight:+.{digits}g}".replace("-", "−") if weight else "0"


def number_text(value: float, precision: float) -> str:
    """Write a number with the digits that matter beside an uncertainty of ``precision``."""
    extra = np.log10(abs(value) / precision) if value and precision else 0
    text = f"{value:.{int(np.clip(extra, 0, 10)) + 3}g}"
    return (f"{float(text):,.0f}" if 1e3 <= abs(value) < 1e12 else text).replace("-", "−")


def ink_on(fills: ArrayLike) -> Array:
    """Give the colour of text that is legible on each RGB or RGBA fill, by its luma."""
    return np.where(np.asarray(fills)[..., :3] @ [0.3, 0.59, 0.11] < 0.55, WHITE, INK)


def tint(colour: str, share: float) -> str:
    """Mix a colour with white, keeping ``share`` of it."""
    red, green, blue = (1 - share * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """Give the caller's Axes, or that of a new pyplot figure of this size in inches."""
    if ax is None:
        return pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise BayesNetError(f"ax must be one Matplotlib Axes, not a {type(ax).__name__}.")
    return ax


def axes_size(ax: Axes) -> tuple[float, float]:
    """Give the room that an Axes has, in points."""
    box = ax.get_position(original=True).transformed(ax.figure.transSubfigure)
    points_per_pixel = POINTS_PER_INCH / ax.figure.dpi
    return box.width * points_per_pixel, box.height * points_per_pixel


def style_chart(ax: Axes, *, x: str = "", y: str = "", grid: Any = None) -> None:
    """Label a chart and quieten its frame. ``grid`` is "x", "y" or "both"."""
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize=SMALL_FONT_SIZE, length=3)
    ax.set_xlabel(x, color=SLATE, size=FONT_SIZE, **PLAIN)
    ax.set_ylabel(y, color=SLATE, size=FONT_SIZE, **PLAIN)
    ax.grid(False)
    if grid:
        ax.grid(axis=grid, color=MIST, linewidth=0.7)
        ax.set_axisbelow(True)


def set_title(ax: Axes, title: str, size: float = TITLE_FONT_SIZE) -> None:
    """Give an Axes a plain-text title, which a later ``ax.set_title`` replaces."""
    # Without y, Matplotlib measures all the ticks anew whenever it draws.
    ax.set_title(title, y=1, color=INK, size=size, **PLAIN)


def add_legend(ax: Axes, entries: Sequence[tuple[Artist, str]], **options: Any) -> Legend:
    """Add a legend of (handle, plain text) pairs."""
    options = {"frameon": False, "fontsize": SMALL_FONT_SIZE, "labelcolor": INK, **options}
    # Matplotlib drops a label that starts with an underscore, so the texts go in afterwards.
    legend = ax.legend([handle for handle, _ in entries], ["-"] * len(entries), **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def save_figure(ax: Axes, path: str | os.PathLike[str]) -> None:
    """Write the Axes' figure atomically, in the format that the file's ending names; close it."""
    with _laid_out(ax) as figure:
        ending = Path(path).suffix.lstrip(".").lower()
        check_choice("picture format", ending, sorted(figure.canvas.get_supported_filetypes()))
        with atomic_write(path) as file:
            figure.savefig(file, format=ending, dpi=130, facecolor=WHITE)


def as_svg(draw: Callable[[], Any]) -> str:
    """Draw without a window, and give the figure of the result. It needs no font to be shown."""
    settings: Any = {"svg.fonttype": "path", "svg.hashsalt": "same"}
    with pyplot.ioff(), pyplot.rc_context(settings), _laid_out(draw()) as figure:
        figure.savefig(text := StringIO(), format="svg", facecolor=WHITE, metadata={"Date": None})
    return text.getvalue()


@contextmanager
def _laid_out(ax: Axes) -> Iterator[Any]:
    """Lay a figure out once, where saving would lay it out and draw it twice. Then close it."""
    figure: Any = ax.figure.figure
    try:
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        yield figure
    finally:
        pyplot.close(figure)

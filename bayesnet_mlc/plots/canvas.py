"""A drawing measured in points, which is scaled as a whole to fit its Axes.

Text and line widths shrink and grow with the drawing. Names that are apart at one size are
therefore apart at every size, also after the figure is resized or zoomed.
"""

import math
import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.offsetbox import PackerBase
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, Patch
from matplotlib.path import Path

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.layout.geometry import Point, Size

LegendEntry = tuple[Artist, str]

# Lengths are in points.
_PAGE = (800.0, 520.0)  # What a laptop's screen or a landscape page shows at full size.
_MARGIN = 10.0
_LEAST_WIDTH = 380.0  # A narrow drawing still needs this much for its legend and its note.
_MOST_SCALE = 1.4  # A small drawing in a large Axes would otherwise have giant text.
_MOST_INCHES = 30  # Keeps a PNG under about 4,000 pixels a side.
_HEAD_ROOM = 7.0  # The length of an arrow's head.
_SPACING = {"borderpad": 0, "borderaxespad": 0, "handlelength": 1.8, "handletextpad": 0.6}
# A legend's row, and a key with its padding, as Matplotlib then spaces them.
_LEGEND_ROW, _LEGEND_KEY = 1.5 * style.SMALL_FONT_SIZE, 4.6 * style.SMALL_FONT_SIZE
# A row of `Bars`, a bar, the room for all bars, and that for the number at a bar's end.
_ROW, _BAR, _BARS, _NUMBER_ROOM = 17.0, 10.0, 260.0, 46.0
_HINTING = 1.04  # At a low resolution, a long line of small letters is drawn this much wider.


def room_in(ax: Axes | None) -> Size:
    """Give the shape that a drawing should aim for."""
    return _PAGE if ax is None else style.axes_size(style.axes_or_new(ax, 0, 0))


def line_key(colour: str, width: float = 2.0, **options: Any) -> Artist:
    """Make the legend handle of a kind of arc."""
    return Line2D([], [], color=colour, linewidth=width, solid_capstyle="butt", **options)


def box_key(fill: str, edge: str | None = None, dashes: Any = "solid") -> Artist:
    """Make the legend handle of a kind of node or bar."""
    return Patch(facecolor=fill, edgecolor=edge or fill, linewidth=0.8, linestyle=dashes)


class Canvas:
    """Draws on an Axes from (0, 0) at the top left to ``size``, between a title and a legend."""

    def __init__(
        self,
        ax: Axes | None,
        size: Size,
        legend: Sequence[LegendEntry] = (),
        note: str = "",
        title: str = "",
    ) -> None:
        room = room_in(ax)
        # The legend and the note may use width that the drawing does not need.
        least = _LEAST_WIDTH if ax is None else max(_LEAST_WIDTH / 2, size[1] * room[0] / room[1])
        width = max(size[0], least, style.text_room([title], style.TITLE_FONT_SIZE)[0])
        note = textwrap.fill(" ".join(note.split()), int(width / (0.6 * style.SMALL_FONT_SIZE)))
        n_columns = _legend_columns(legend, width)
        legend_height = math.ceil(len(legend) / n_columns) * _LEGEND_ROW
        note_height = style.text_size(note, style.SMALL_FONT_SIZE)[1] + 4 if note else 0
        legend_top = size[1] + _MARGIN + 4
        title_height = style.text_size(title, style.TITLE_FONT_SIZE)[1] + 8 if title else 0
        height = title_height + legend_top + legend_height + note_height + 2 * _MARGIN
        inches = [side / style.POINTS_PER_INCH for side in (width + 2 * _MARGIN, height)]
        shrink = min(1, _MOST_INCHES / max(inches))
        self.ax = style.axes_or_new(ax, inches[0] * shrink, inches[1] * shrink)
        if ax is None:
            # The legend's keys are sized now, so give the Axes the room that it will get.
            self.ax.set_position((0, 0, 1, 1))
            self.ax.set_in_layout(True)
        room, top, width = room_in(self.ax), -title_height - _MARGIN, width + 2 * _MARGIN
        width *= max(1.0, min(room[0] / width, room[1] / height) / _MOST_SCALE)
        self.ax.set(xlim=((size[0] - width) / 2, (size[0] + width) / 2), ylim=(top + height, top))
        self.ax.set_aspect("equal", adjustable="box")
        self.ax.set_axis_off()
        self.ax.apply_aspect()
        self._zoom = _Zoom()
        self.ax.add_artist(self._zoom)
        if title:
            self.text(size[0] / 2, -title_height / 2 - 4, title, style.TITLE_FONT_SIZE)
        if legend:
            self._add_legend(legend, n_columns, legend_top)
        if note:
            y = legend_top + legend_height + note_height / 2 + 2
            self.text(size[0] / 2, y, note, style.SMALL_FONT_SIZE, color=style.SLATE)

    def text(
        self, x: float, y: float, text: str, size: float = style.FONT_SIZE, **options: Any
    ) -> None:
        """Write plain text, centred unless the options say otherwise."""
        options = {"ha": "center", "va": "center", "color": style.INK, "zorder": 5, **options}
        artist = self.ax.text(x, y, text, clip_on=True, in_layout=False, **style.PLAIN, **options)
        self._zoom.follow(artist.set_fontsize, size)

    def column(
        self, x: float, top: float, pitch: float, texts: Iterable[str], size: float, **options: Any
    ) -> None:
        """Write a text in the middle of each of some rows, by default up to ``x``."""
        for row, text in enumerate(texts):
            self.text(x, top + (row + 0.5) * pitch, text, size, **{"ha": "right", **options})

    def stripes(self, corner: Point, row: Size, n_rows: int) -> None:
        """Shade every other row."""
        for at in range(0, n_rows, 2):
            self.box((corner[0], corner[1] + at * row[1]), row, style.tint(style.MIST, 0.35))

    def area(self, corner: Point, width: float, heights: Floats, colour: str) -> None:
        """Fill the area under a curve, from its bottom left corner."""
        xs, base = corner[0] + np.linspace(0, width, len(heights)), corner[1]
        self.ax.fill_between(xs, base, base - heights, color=colour, alpha=0.75, lw=0, zorder=4)

    def box(
        self, corner: Point, size: Size, fill: str, rounding: float = 4.0, **outline: Any
    ) -> None:
        """Draw a rounded box from its top left corner. An outline has ``ec``, ``lw`` and ``ls``."""
        shape = f"round,pad=0,rounding_size={min(rounding, min(size) / 2):f}"
        outline = {"ec": "none", "lw": 0.8, **outline}
        self._add(FancyBboxPatch(corner, *size, shape, fc=fill, zorder=4, **outline), outline["lw"])

    def arc(
        self, route: Floats, colour: str, width: float, *, head: bool = True, dashes: Any = "solid"
    ) -> None:
        """Draw a run of cubic Bézier curves, given by their 3n + 1 control points."""
        if head and dashes != "solid":
            # A dashed outline would fray the head, so the head is an arc of its own.
            tip, way = route[-1], route[-1] - route[-2]
            base = tip - way / np.hypot(*way) * _HEAD_ROOM
            self.arc(np.vstack([route[:-3], [base] * 3]), colour, width, head=False, dashes=dashes)
            return self.arc(np.linspace(base, tip, 4), colour, width)
        patch = FancyArrowPatch(
            path=Path(route, [Path.MOVETO, *[Path.CURVE4] * (len(route) - 1)]),
            arrowstyle="-|>,head_length=1,head_width=0.42" if head else "-",
            color=colour,
            linestyle=dashes,
            joinstyle="miter",
            capstyle="butt",
            zorder=2,
        )
        self._zoom.follow(patch.set_mutation_scale, 2.6 + 0.6 * width)
        return self._add(patch, width)

    def cells(self, corner: Point, cell: Size, colours: Floats) -> None:
        """Draw a grid of touching cells from an array of rows × columns × RGBA."""
        xs = corner[0] + cell[0] * np.arange(colours.shape[1] + 1)
        ys = corner[1] + cell[1] * np.arange(colours.shape[0] + 1)
        gap = 0.8 if min(cell) > 6 else 0.0
        mesh = self.ax.pcolormesh(xs, ys, colours, edgecolors=style.WHITE, in_layout=False)
        self._zoom.follow(mesh.set_linewidth, gap)

    def _add(self, patch: Patch, line_width: float) -> None:
        patch.set_in_layout(False)
        self.ax.add_artist(patch)
        self._zoom.follow(patch.set_linewidth, line_width)

    def _add_legend(self, entries: Sequence[LegendEntry], n_columns: int, top: float) -> None:
        scale = self._zoom.scale()
        anchor, size = (0.5, self.ax.transLimits.transform((0, top))[1]), style.SMALL_FONT_SIZE
        place = {"loc": "upper center", "bbox_to_anchor": anchor, "ncols": n_columns}
        legend = style.add_legend(self.ax, entries, fontsize=size * scale, **place, **_SPACING)
        legend.set_in_layout(False)
        for text in legend.get_texts():
            self._zoom.follow(text.set_fontsize, size)
        for line in legend.get_lines():
            self._zoom.follow(line.set_linewidth, line.get_linewidth())
        for packer in legend.findobj(PackerBase):
            self._zoom.follow(partial(setattr, packer, "sep"), (packer.sep or 0) / scale)


class _Zoom(Artist):
    """Is drawn first, and sets the other artists' sizes from the Axes' size at that moment."""

    zorder = -math.inf

    def __init__(self) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._followers: list[tuple[Callable[[float], object], float]] = []

    def scale(self) -> float:
        """Give the points on paper for each point of the drawing."""
        assert self.axes is not None
        (left, _), (right, _) = self.axes.transData.transform([(0, 0), (1, 0)])
        return abs(right - left) * style.POINTS_PER_INCH / self.axes.figure.dpi

    def follow(self, setter: Callable[[float], object], size: float) -> None:
        """Keep one size in step with the scale."""
        self._followers.append((setter, size))
        setter(size * self.scale())

    def draw(self, renderer: RendererBase) -> None:
        scale = self.scale()
        for setter, size in self._followers:
            setter(size * scale)


def _legend_columns(entries: Sequence[LegendEntry], room: float) -> int:
    """Give the most columns that fit, filled from the top as Matplotlib fills them."""
    widths = [style.text_size(text, style.SMALL_FONT_SIZE)[0] + _LEGEND_KEY for _, text in entries]
    for n_rows in range(1, len(entries)):
        n_columns = math.ceil(len(entries) / n_rows)
        if sum(column.max() for column in np.array_split(widths, n_columns)) <= room:
            return n_columns
    return 1


class Bars(Canvas):
    """Named rows of horizontal bars that cover ``span``, with an upright line at ``origin``."""

    def __init__(
        self, ax: Axes | None, names: list[str], span: Any, origin: float, *frame: Any
    ) -> None:
        margin, tallest = style.text_room(names, style.SMALL_FONT_SIZE)
        margin, self.row = margin * _HINTING, max(_ROW, tallest + _ROW - _BAR)
        self.scale = _BARS / (np.ptp(span) or 1)
        self.zero = margin + _NUMBER_ROOM - np.min(span) * self.scale
        self.line = self.zero + origin * self.scale
        width, height = margin + _BARS + 2 * _NUMBER_ROOM, len(names) * self.row
        super().__init__(ax, (width, height), *frame)
        self.stripes((-4, 0), (width + 4, self.row), len(names))
        self.column(margin, 0, self.row, names, style.SMALL_FONT_SIZE)
        self.box((self.line - 0.3, 0), (0.6, height), style.SLATE, rounding=0)

    def bar(self, row: int, start: float, stop: float, colour: str) -> None:
        """Draw a bar between two values."""
        corner = self.zero + min(start, stop) * self.scale, (row + 0.5) * self.row - _BAR / 2
        self.box(corner, (max(abs(stop - start) * self.scale, 0.5), _BAR), colour, rounding=1)

    def number(self, row: int, value: float, text: str, side: str) -> None:
        """Write a number beside a value. ``side`` is the text's end that is nearest to it."""
        x, size = self.zero + value * self.scale, style.NUMBER_FONT_SIZE
        if side == "left" and 0 < self.line - x < style.text_room([text], size)[0] + 4:
            x = self.line  # The upright line would strike it through.
        x += 3 if side == "left" else -3
        self.text(x, (row + 0.5) * self.row, text, size, ha=side, color=style.SLATE)

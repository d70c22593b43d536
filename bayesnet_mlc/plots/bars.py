"""Named rows of horizontal bars."""

from typing import Any

from matplotlib.axes import Axes

from bayesnet_mlc.plots import style
from bayesnet_mlc.plots.canvas import Canvas

# In points: a row, a bar, the room for all bars, and that for the number at a bar's end.
_ROW, _BAR, _BARS, _NUMBER_ROOM = 17.0, 10.0, 260.0, 46.0
_HINTING = 1.04  # At a low resolution, a long line of small letters is drawn this much wider.


class Bars:
    """Named rows of horizontal bars on one scale, with an upright line at ``origin``."""

    def __init__(
        self,
        ax: Axes | None,
        names: list[str],
        limits: tuple[float, float],
        origin: float,
        *frame: Any,
    ) -> None:
        margin, tallest = style.text_room(names, style.SMALL_FONT_SIZE)
        margin, self.row = margin * _HINTING, max(_ROW, tallest + _ROW - _BAR)
        self.left, self.low = margin + _NUMBER_ROOM, limits[0]
        self.origin, self.scale = origin, _BARS / ((limits[1] - limits[0]) or 1)
        width, height = self.left + _BARS + _NUMBER_ROOM, len(names) * self.row
        self.canvas = Canvas(ax, (width, height), *frame)
        for row, name in enumerate(names):
            if row % 2 == 0:
                self.canvas.box(
                    (-4, row * self.row), (width + 4, self.row), style.tint(style.MIST, 0.35)
                )
            self.canvas.text(
                margin, (row + 0.5) * self.row, name, style.SMALL_FONT_SIZE, ha="right"
            )
        self.canvas.box((self._x(origin) - 0.3, 0), (0.6, height), style.SLATE, rounding=0)

    def draw(self, row: int, start: float, stop: float, colour: str) -> None:
        """Draw a bar between two values."""
        corner = self._x(min(start, stop)), (row + 0.5) * self.row - _BAR / 2
        self.canvas.box(
            corner, (max(abs(stop - start) * self.scale, 0.5), _BAR), colour, rounding=1
        )

    def write(self, row: int, value: float, text: str, side: str) -> None:
        """Write a number beside a value. ``side`` is the text's end that is nearest to it."""
        x, line = self._x(value), self._x(self.origin)
        if side == "left" and 0 < line - x < style.text_room([text], style.NUMBER_FONT_SIZE)[0] + 4:
            x = line  # The upright line would strike it through.
        x += 3 if side == "left" else -3
        self.canvas.text(
            x, (row + 0.5) * self.row, text, style.NUMBER_FONT_SIZE, ha=side, color=style.SLATE
        )

    def _x(self, value: float) -> float:
        return self.left + (value - self.low) * self.scale

"""What a network offers its user and higher layers carry out. The package's root fills these in."""

from collections.abc import Callable
from typing import Any

fit_network: Callable[..., Any]
"""The work of `Network.fit`."""

draw_network: Callable[[Any], str]
"""A graph's picture as HTML, for a notebook."""

"""networkx, imported on first use, since imports are nearly all the time of a new process."""

from importlib import import_module
from typing import TYPE_CHECKING, Any


class _Module:
    """Stands in for a module. Unlike ``importlib``'s lazy one, it is safe among threads."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # Tools such as doctest ask every global for these.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


# Loading a model and predicting never need networkx, so the modules on that path take it from here.
if TYPE_CHECKING:
    import networkx as nx
else:
    nx = _Module("networkx")

__all__ = ["nx"]

"""Put the page together: its text, its style, its script and the model's data, in one file."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from bayesnet_mlc import __version__
from bayesnet_mlc._file_kinds import spare_table
from bayesnet_mlc._files import FilePath, atomic_write
from bayesnet_mlc.analysis.bootstrap import support_by_pair
from bayesnet_mlc.decisions.decision import LossLike
from bayesnet_mlc.errors import BayesNetError, TooLargeError, counted
from bayesnet_mlc.models.base import network_of
from bayesnet_mlc.page.computation import holds_rows
from bayesnet_mlc.page.description import describe
from bayesnet_mlc.page.wording import Wording
from bayesnet_mlc.plots.style import DisplayNames

MOST_BYTES = 2**27
"""A browser takes several seconds to open a page of this size, and a phone may give up."""

_SOURCES = files("bayesnet_mlc.page")
_IMPORT = re.compile(r'^import [^;]+ from "(.+)";\n', re.MULTILINE)


@dataclass(frozen=True)
class Page:
    """What `write_page` made. A notebook shows it inline, and ``html`` is its text."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="The network" sandbox="allow-scripts" srcdoc="{escape(self.html)}" '
            'style="width: 100%; height: 760px; border: 1px solid #d5dae0"></iframe>'
        )


def write_page(
    model: Any,
    path: FilePath | None = None,
    *,
    title: str | None = None,
    note: str = "",
    fitted_on: str | None = None,
    target: str | None = None,
    loss: LossLike | None = None,
    support: Any = None,
    display_names: DisplayNames = None,
    state_names: Mapping[str, Mapping[Any, str]] | None = None,
    units: Mapping[str, str] | None = None,
    allow_training_rows: bool = False,
) -> Page:
    """Write one HTML file in which anyone can query the network, offline and exactly.

    The page has the graph with a bar for each state, a form for one case, the decision, the
    reasons for it, and what to find out next. It holds the parameters, and no training rows.

    Parameters
    ----------
    model : fitted estimator, Network, Mixture or Pool
    path : str or Path, optional
        Without one, nothing is written.
    title : str, optional
    note : str
        Plain text to show under the title.
    fitted_on : str, optional
        What the data were, such as "the 2024 intake". The page adds their size.
    target : str, optional
        The variable to decide at first. By default, the model's targets, or in a network
        without any, the variable that has the most children.
    loss : str, loss object or callable, optional
        In place of the model's own.
    support : Bootstrap, or the table of its ``arcs()``, optional
        Shown on each arc.
    display_names : dict, optional
        The text to show for some variables. Links and data attributes keep the real names.
    state_names : dict, optional
        For some variables, the text to show for some states: ``{"num": {">50_1": "disease"}}``.
    units : dict, optional
        The unit of some numbers. The page shows it, and reads a number that is typed with it.
    allow_training_rows : bool
        Take the kernel and tree nodes of a model that an earlier release saved, from which a
        reader could recover training rows.

    Returns
    -------
    Page
        It shows itself in a notebook, and its ``html`` is the file's text.

    Raises
    ------
    BayesNetError
        If the page could not answer exactly. The message says what would work.

    Examples
    --------
    >>> import bayesnet_mlc as bm
    >>> network = bm.Network([bm.TableCPD("rain", ["no", "yes"], [], [0.8, 0.2])])
    >>> "<h1>Will it rain?</h1>" in write_page(network, title="Will it rain?").html
    True
    """
    for name, text in {"title": title, "note": note, "fitted_on": fitted_on}.items():
        if not isinstance(text, str | None):
            raise BayesNetError(f"{name} must be text, not {text!r}.")
    shares = None if support is None else support_by_pair(support, network_of(model).graph)
    wording = Wording(display_names or {}, state_names or {}, units or {})
    description = describe(model, target, loss, shares, wording, allow_training_rows)
    data = json.dumps(description, default=_packed, separators=(",", ":"), allow_nan=False)
    if len(data) > MOST_BYTES:
        raise TooLargeError(
            f"The page would take {len(data) / 1e6:,.0f} MB, and the limit is "
            f"{MOST_BYTES / 1e6:.0f} MB. Use a model with fewer labels, members or parents."
        )
    script = _bundled("script/main.js", set())
    html = Template(_read("page.html")).substitute(
        title=escape(_usual_title(model, description) if title is None else title),
        note=escape(note or ""),
        origin=escape(_origin(model, fitted_on)),
        contents=_contents(model),
        version=__version__,
        style=_read("page.css"),
        data=data.replace("<", r"\u003c"),  # Inside a script, only "<" can end the data.
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    if path is not None:
        spare_table(path)
        with atomic_write(path) as file:
            file.write(html.encode(errors="replace"))
    return Page(html)


def _read(path: str) -> str:
    return _SOURCES.joinpath(path).read_text(encoding="utf-8")


def _bundled(path: str, done: set[str]) -> str:
    """Join a module to those that it imports. They share one scope, so their names must differ."""
    if path in done:
        return ""
    done.add(path)
    source, folder = _read(path), posixpath.dirname(path)
    paths = (posixpath.normpath(f"{folder}/{name}") for name in _IMPORT.findall(source))
    return "".join(_bundled(each, done) for each in paths) + _IMPORT.sub("", source)


def _packed(array: np.ndarray) -> dict[str, str]:
    """Write numbers as their bytes, which is exact, and half as long as their digits."""
    data = array.astype(array.dtype.newbyteorder("<")).tobytes()
    return {"dtype": array.dtype.name, "bytes": base64.b64encode(data).decode()}


def _usual_title(model: Any, description: dict[str, Any]) -> str:
    names = [description["variables"][at]["label"] for at in description["targets"]]
    if not (network_of(model).targets and names):
        return "Bayesian network"
    return f"Predicting {names[0] if len(names) == 1 else counted(len(names), 'label')}"


def _contents(model: Any) -> str:
    if any(map(holds_rows, network_of(model).inputs)):
        return "Training rows could be recovered from it, so pass it on with care."
    if hasattr(model, "profile_"):
        return "It holds no training rows."
    # Nothing records whether the rare values of an earlier release's model or a network are pooled.
    return "It names every state of the model."


def _origin(model: Any, fitted_on: str | None) -> str:
    """Say in a line what the model is, and what it was fitted on."""
    network = network_of(model)
    if network is model:
        size = f"{counted(len(network.variables), 'variable')}"
        data = f"fitted on {fitted_on}" if fitted_on else "given with no record of its data"
        return f"A {type(network).__name__.lower()} of {size}, {data}."
    size = counted(model.n_features_in_, "feature")
    if n_rows := getattr(model, "n_samples_seen_", None):
        size = f"{counted(n_rows, 'row')} of {size}"
    return f"{type(model).__name__}, fitted on {f'{fitted_on}: ' if fitted_on else ''}{size}."

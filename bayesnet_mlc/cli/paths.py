"""Checks of the files that a command will write, made before it does any work."""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from bayesnet_mlc._file_kinds import MODEL, NETWORK, TABLE, ending_of, kind_by_ending, kind_by_start
from bayesnet_mlc.cli import output
from bayesnet_mlc.errors import BayesNetError, check_choice

_OUTPUTS = ("output", "plot", "export")


def check_outputs(arguments: Namespace) -> None:
    """Refuse a file that cannot be written, that is also read, or that holds something else."""
    if arguments.module == "project":  # These commands write folders.
        return
    outputs = {name: path for name in _OUTPUTS if (path := getattr(arguments, name, None))}
    if len(set(map(os.path.realpath, outputs.values()))) < len(outputs):
        raise BayesNetError(f"Two results would go to {arguments.output}. Give each its own file.")
    for name, path in outputs.items():
        _check_place(Path(path))
        stats = _inputs(arguments) if os.path.isfile(path) else ()
        if any(os.path.samestat(os.stat(path), own) for own in stats):
            raise BayesNetError(f"{path} is also an input, and would be lost. Choose another name.")
        data = getattr(arguments, "data", None)
        if data and Path(data).resolve() in Path(path).resolve().parents:
            raise BayesNetError(f"{path} is in the folder of the data. Write it elsewhere.")
        if name == "output" and "format" in arguments:
            _check_kind(path, "a table", barred=(MODEL, NETWORK))
        elif name == "plot" or arguments.command == "plot":
            _check_picture(path)
        elif arguments.command == "fit":
            _check_kind(path, "a model", barred=(TABLE, NETWORK), own_endings=("bnm",))
        elif arguments.command in ("page", "report"):
            _check_kind(path, "a page", barred=(TABLE, NETWORK, MODEL), own_endings=("html", "htm"))
        else:
            _check_kind(path, "a network", barred=(TABLE,))
    if "format" in arguments:
        output.check_format(arguments)


def _inputs(arguments: Namespace) -> Iterator[os.stat_result]:
    """Find every file that another argument names, so that no command need list its inputs."""
    for name, value in vars(arguments).items():
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str) and name not in (*_OUTPUTS, "command", "module"):
                with suppress(OSError, ValueError):
                    yield os.fstat(0) if text == "-" else os.stat(text)


def _check_place(path: Path) -> None:
    if path.is_dir():
        raise BayesNetError(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise BayesNetError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise BayesNetError(f"Cannot write {path}: permission denied.")


def _check_picture(path: str) -> None:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = sorted(FigureCanvasBase.get_supported_filetypes())
    check_choice("picture format", Path(path).suffix[1:].lower(), formats)


def _check_kind(
    path: str, written: str, barred: tuple[str, ...], own_endings: tuple[str, ...] = ()
) -> None:
    """Refuse a ``barred`` kind. Given ``own_endings``, replace only a file of the same kind."""
    has_content = os.path.isfile(path) and os.path.getsize(path) > 0
    found = (kind_by_start(path) if has_content else None) or kind_by_ending(path)
    is_same = ending_of(path) in own_endings or found == MODEL or (has_content and _is_page(path))
    if found in barred or (has_content and own_endings and not is_same):
        cause = (
            f"is {found or 'a file of another kind'}" if has_content else f"is named like {found}"
        )
        advice = f", such as one that ends in .{own_endings[0]}" if own_endings else ""
        raise BayesNetError(
            f"{path} {cause}, and would hold {written}. Choose another name{advice}."
        )


def _is_page(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(14).lower() == b"<!doctype html"

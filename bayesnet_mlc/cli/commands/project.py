"""The commands that need no file of the user's: demo, reproduce and compile."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from bayesnet_mlc import evaluation
from bayesnet_mlc.cli.messages import tell
from bayesnet_mlc.cli.output import as_csv, side_by_side, write_text
from bayesnet_mlc.evaluation.model_names import PARTS


def demo(arguments: Namespace) -> None:
    """Print the demo, and save its pictures."""
    from bayesnet_mlc.evaluation.demo import run_demo

    run_demo(arguments.output)


def reproduce(arguments: Namespace) -> None:
    """Print each table of the reproduction as it is finished, and on request keep it as CSV."""
    folder = None if arguments.output is None else Path(arguments.output)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    sections = evaluation.reproduce(
        arguments.part or PARTS,
        quick=arguments.quick,
        n_jobs=arguments.jobs,
        progress=sys.stderr.isatty(),
        cache=None if folder is None else folder / "cache",
    )
    n_tables: Counter[str] = Counter()
    for section in sections:
        if folder is not None and not section.table.empty:
            n_tables[section.name] += 1
            path = folder / f"{section.name}-{n_tables[section.name]}.csv"
            write_text(as_csv([_flat(section.table)]), str(path))
        write_text([f"{section}\n\n"], None)


def _flat(table: Any) -> Any:
    """Turn the index into columns, and join the levels of the columns' names."""
    names = [" ".join(map(str, levels)).strip() for levels in table.columns.to_frame().to_numpy()]
    levels = [name or "row" for name in table.index.names]
    labels = table.index.to_frame(index=False).set_axis(levels, axis=1)
    return side_by_side(labels, table.set_axis(names, axis=1))


def compile(arguments: Namespace) -> None:
    """Compile every loop that is not cached yet, and say where the code is."""
    from bayesnet_mlc._numba_internals import writable_folder
    from bayesnet_mlc.evaluation.warm_up import warm_up

    folder = writable_folder()
    warm_up(lambda part: tell(f"compiling {part}"))
    tell(f"the compiled code is in {folder}")

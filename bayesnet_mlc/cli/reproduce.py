"""``bayesnet-mlc reproduce``."""

from argparse import Namespace
from pathlib import Path

from bayesnet_mlc import evaluation
from bayesnet_mlc.cli.output import as_csv, write_text
from bayesnet_mlc.evaluation.catalogue import PARTS


def run(arguments: Namespace) -> None:
    """Print each part of the reproduction as it finishes, and on request keep it as CSV."""
    folder = None if arguments.output is None else Path(arguments.output)
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    sections = evaluation.reproduce(
        arguments.part or PARTS,
        quick=arguments.quick,
        n_jobs=arguments.jobs,
        cache=None if folder is None else folder / "cache",
    )
    for section in sections:
        if folder is not None:
            table = section.table.reset_index(drop=not any(section.table.index.names))
            write_text(as_csv([table]), str(folder / f"{section.name}.csv"))
        write_text([f"{section}\n\n"], None)

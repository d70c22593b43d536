"""Reading the published BIF networks, beside pgmpy's reader."""

import gzip
import os
from functools import partial
from pathlib import Path

from pgmpy.readwrite import BIFReader

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, report_speed


def read_with_pgmpy(path: Path) -> None:
    BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()


def main() -> None:
    folder = Path(os.environ["BAYESNET_MLC_DATA"]) / "networks"
    for name in ("alarm", "andes", "pigs"):
        path = folder / f"{name}.bif.gz"
        ours = best_seconds(partial(bm.read_network, path))
        peer = best_seconds(partial(read_with_pgmpy, path))
        report_speed(f"read {name}.bif.gz", ours, "pgmpy", peer, at_least=1)


if __name__ == "__main__":
    main()

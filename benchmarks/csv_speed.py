"""Reading a CSV of floats, beside ``pandas.read_csv``. Run: python -m benchmarks.csv_speed"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayesnet_mlc as bm
from benchmarks.harness import best_seconds, report_speed

FILES = {
    "50,000 × 20, all digits": (50_000, 20, {}),
    "200,000 × 10, four decimals": (200_000, 10, {"float_format": "%.4f"}),
    "2,500 × 300, six decimals": (2_500, 300, {"float_format": "%.6f"}),
    "50,000 × 20, decimal commas": (50_000, 20, {"sep": ";", "decimal": ","}),
}


def main() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "floats.csv")
        for name, (n_rows, n_columns, style) in FILES.items():
            table = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
            table = table.mask(rng.random(table.shape) < 0.01)
            table.assign(y=rng.choice(["ill", "well"], n_rows)).to_csv(path, index=False, **style)
            told = {key: style[key] for key in ("sep", "decimal") if key in style}
            ours = partial(bm.read_dataset, path, "y")
            jobs = partial(pd.read_csv, path, **told), ours
            # The jobs take turns, so that a busy spell of the machine slows them alike.
            rounds = [[best_seconds(job, repeats=1) for job in jobs] for _ in range(4)]
            peer, found = np.min(rounds, axis=0)
            report_speed(f"read_dataset, {name}", found, "pandas", peer, at_least=0.5)


if __name__ == "__main__":
    main()

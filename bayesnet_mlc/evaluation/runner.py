"""Running many trials: in parallel, with progress, and from where an earlier run stopped."""

import json
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib

from bayesnet_mlc import __version__
from bayesnet_mlc._files import atomic_write
from bayesnet_mlc._parallel import as_finished
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.evaluation.trial import Record, Trial


def run_trials(
    trials: Sequence[Trial], n_jobs: int | None, progress: bool, cache: FilePath | None
) -> list[list[Record]]:
    """Give each trial's records. With ``cache``, each is stored as soon as it is done."""
    paths = [] if cache is None else _paths(trials, Path(cache))
    done = {at: records for at, path in enumerate(paths) if (records := _stored(path))}
    waiting = [at for at in range(len(trials)) if at not in done]
    jobs, unit = [trials[at] for at in waiting], "fit" if progress else None
    for job, records in as_finished(
        Trial.run, jobs, n_jobs=n_jobs, workers="processes", progress=unit
    ):
        done[waiting[job]] = records
        if paths:
            with atomic_write(paths[waiting[job]]) as file:
                file.write(json.dumps(records).encode())
    return [done[at] for at in range(len(trials))]


def fingerprint(value: Any) -> str | None:
    """Give a hash of a value's content, or None if it holds something like a lambda."""
    try:
        return joblib.hash(value, hash_name="sha1")
    except (pickle.PicklingError, AttributeError, TypeError):
        return None


def _paths(trials: Sequence[Trial], folder: Path) -> list[Path]:
    """Name each trial's file by all that its result depends on."""
    problems = {id(trial.problem): trial.problem for trial in trials}
    data = {
        key: fingerprint((p.X, p.y, p.losses, p.space.positive, p.weights, p.groups))
        for key, p in problems.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for trial in trials:
        settings = __version__, trial.model, trial.variants, trial.train, trial.test, trial.crossed
        parts = data[id(trial.problem)], fingerprint(settings)
        if None in parts:
            raise BayesNetError(
                "With cache=, models and losses must be picklable. Replace a lambda or a local "
                "function by one at the top level of a module."
            )
        paths.append(folder / f"{fingerprint(parts)}.json")
    return paths


def _stored(path: Path) -> list[Record] | None:
    try:
        records = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):  # A damaged result is worked out again.
        return None
    return records if isinstance(records, list) else None

"""Drift's false alarms and changed units on real tables, planted effects, and folds by time."""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesnet_mlc as bm
from bayesnet_mlc.evaluation import out_of_fold
from benchmarks.harness import report

N_SPLITS = 20
CURVES = {"a": lambda a: np.sin(2 * a), "b": lambda b: b**2 / 2, "c": lambda c: 1.0 * (c > 0.5)}


def _settings():
    folder = Path(os.environ["BAYESNET_MLC_DATA"], "tables")
    return folder, json.loads((folder / "sets.json").read_text())


def read_table(name):
    folder, settings = _settings()
    own = settings[name]
    types = dict.fromkeys(own.get("categories", []), str)
    table = pd.read_csv(folder / f"{name}.csv.gz", parse_dates=own.get("dates"), dtype=types)
    table = table.drop(columns=["rownames", *own.get("drop", [])])
    return table.drop(columns=own["target"]), table[own["target"]]


def drift_on(name):
    """Split a table at random, with 2,000 and with 100 new rows. Then scale each number by ten."""
    X, y = read_table(name)
    alarms, firsts = {2000: [], 100: []}, []
    for seed in range(N_SPLITS):
        new = X.sample(min(2000, len(X) // 2), random_state=seed)
        model = bm.AugmentedNaiveBayes("naive").fit(X.drop(new.index), y.drop(new.index))
        for n_rows, found in alarms.items():
            found += (bm.drift(model, new[:n_rows])["p_value"] < 0.05).tolist()
    for column in new.select_dtypes("number").columns.difference(model.ignored_features_):
        changed = new.assign(**{column: 10 * new[column]})
        firsts.append(bm.drift(model, changed).index[0] == column)
    rates = " and ".join(f"{np.mean(found):.3f}" for found in alarms.values())
    print(f"| {name} | false alarms {rates} | changed unit first {sum(firsts)} of {len(firsts)} |")
    return [*alarms.values(), firsts]


def planted_effects():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (20_000, 8)), columns=list("abcdefgh"))
    score = sum(curve(X[name]) for name, curve in CURVES.items()) + X["d"] * X["e"] / 2
    model = bm.AugmentedNaiveBayes("boosted").fit(X, rng.random(len(X)) < expit(score - 1))
    for name, curve in CURVES.items():
        found = bm.effect(model, X, name)
        errors = found["effect"] - (curve(found.index.to_numpy()) - curve(X[name]).mean())
        error = np.average(errors**2, weights=found["rows"]) ** 0.5
        measured = f"{error:.3f} (the curve's sd is {curve(X[name]).std():.2f})"
        report(f"RMS error of the effect of {name}", measured, "≤ 0.1", error <= 0.1)
    pairs = bm.importance(model, X).query("kind == 'pair'")["importance"].round(3)
    report("The first pairs", str(pairs[:2].to_dict()), "d × e", pairs.index[0] == "d × e")


def main():
    warnings.simplefilter("ignore", bm.BayesNetWarning)
    many, few, firsts = map(np.hstack, zip(*map(drift_on, _settings()[1]), strict=True))
    for what, alarms in {"2,000": many, "100": few}.items():
        rate = alarms.mean()
        report(f"False alarms at 0.05, {what} rows", f"{rate:.3f}", "≤ 0.06", rate <= 0.06)
    report("A changed unit comes first", f"{firsts.sum():.0f} of {len(firsts)}", "all", all(firsts))
    planted_effects()
    X, y = read_table("hotel_rates")
    for time in None, "arrival_date":
        auc = out_of_fold("tan", X, y, time=time).summary().at["auc", "value"]
        print(f"| hotel_rates, TAN, folds by {time or 'chance'} | AUC {auc:.3f} | | |")


if __name__ == "__main__":
    main()

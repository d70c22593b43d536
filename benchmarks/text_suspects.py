"""What a row's other tags add on debtags: as evidence, and in finding annotations that were moved.

Also how a label tree's fit grows with the rows.
"""

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import bayesnet_mlc as bm
from benchmarks.harness import report
from benchmarks.text_many_tags import tagged_texts, timed


def known_tags(model, X, truth):
    known = truth[truth.sum().nlargest(3).index]
    others = truth.columns.drop(known.columns)
    decisions = (model.posterior(X, given).decide("micro_f1") for given in (None, known))
    return [f1_score(truth[others], d.prediction[others], average="micro") for d in decisions]


def moved_tags(model, X, truth):
    """Move 2% of the annotations to a tag that the row lacks, drawn by the tags' frequencies."""
    random, noisy = np.random.default_rng(0), truth.to_numpy().copy()
    rows, tags = np.nonzero(noisy)
    shares, wrong = truth.sum().to_numpy(), set()
    for at in random.choice(len(rows), len(rows) // 50, replace=False):
        row, chances = rows[at], shares * ((noisy[rows[at]] | truth.to_numpy()[rows[at]]) == 0)
        tag = random.choice(len(shares), p=chances / chances.sum())
        noisy[row, [tags[at], tag]] = 0, 1
        wrong.add((X.index[row], truth.columns[tag]))
    found = bm.suspect_labels(model, X, pd.DataFrame(noisy, X.index, truth.columns))
    found = found[found["given"] == 1][: len(wrong)]
    rows, tags = np.nonzero(noisy)
    least = np.argsort(model.predict_proba(X)[rows, tags])[: len(wrong)]
    lists = (found["row"], found["label"]), (X.index[rows[least]], truth.columns[tags[least]])
    ours, alone = (len(wrong.intersection(zip(*own, strict=True))) for own in lists)
    what = f"of {len(wrong)} moved tags, those among the first {len(wrong)} given tags suspected"
    report(what, str(ours), f"> {alone}, by the marginal", ours > alone)


def main():
    train, test = tagged_texts("debtags")
    model, X = bm.LabelTree().fit(train[["text"]], train["tags"]), test[["text"]]
    truth = model.label_table(X, test["tags"])[list(model.network_.targets)]
    chain = bm.ProbabilisticClassifierChain(structure="auto").fit(train[["text"]], train["tags"])
    ours, theirs = (known_tags(own, X, truth) for own in (model, chain))
    what = "micro-F1 of the other tags, without and with the three commonest known"
    gains = "{:.3f} to {:.3f}".format(*ours), "a chain's {:.3f} to {:.3f}".format(*theirs)
    report(what, *gains, ours[1] - ours[0] >= theirs[1] - theirs[0])
    moved_tags(model, X, truth)
    train, _ = tagged_texts("yso-3000")
    small, large = (
        timed(bm.LabelTree().fit, train[["text"]][:n], train["tags"][:n])[1] for n in (3000, 30_000)
    )
    what = f"ten times the rows of yso-3000: fit, from {small:.3g} s to {large:.3g} s"
    report(what, f"{large / small:.1f}×", "≤ 13×", large / small <= 13)


if __name__ == "__main__":
    main()

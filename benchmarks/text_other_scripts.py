"""`LabelTree` beside Omikuji on made-up variants of debtags: other scripts, and a deep hierarchy.

    python -m benchmarks.text_other_scripts [cyrillic] [thai] [han] [deep]

Cyrillic and Thai replace each letter, and Han replaces every three letters of a word by one
character. The last two have no spaces, so Omikuji gets shorter pieces. The hierarchy splits the
tags in two by their words, again and again. Omikuji gets the ancestors as tags, and only the
original tags are ranked.
"""

import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from string import ascii_lowercase
from zlib import crc32

import numpy as np
from scipy.cluster.hierarchy import linkage
from sklearn.feature_extraction.text import TfidfVectorizer

import bayesnet_mlc as bm
from benchmarks.harness import report
from benchmarks.text_many_tags import omikuji, tagged_texts, timed

N_ROWS, N_TEST_ROWS = 6000, 2000
PIECES = {"thai": (3, 5), "han": (1, 3)}


def respelt(text, script):
    if script == "han":
        parts = re.findall(r"[a-z]{1,3}", text.lower())
        return "".join(chr(0x4E00 + crc32(part.encode()) % 4000) for part in parts)
    first, space = {"cyrillic": (0x430, " "), "thai": (0xE01, "")}[script]
    letters = {ord(letter): first + at for at, letter in enumerate(ascii_lowercase)}
    return text.lower().translate(letters).replace(" ", space)


def deep_hierarchy(train):
    """Give each tag's and each group's parent, by Ward's clustering of the tags' words."""
    texts = train.explode("tags").groupby("tags")["text"].agg(" ".join)
    profiles = TfidfVectorizer(sublinear_tf=True, max_features=2000).fit_transform(texts)
    names = [*texts.index, *(f"group {at}" for at in range(len(texts)))]
    merges = linkage(profiles.toarray(), "ward")[:-1, :2].astype(int)
    return {names[own]: f"group {at}" for at, pair in enumerate(merges) for own in pair}


def ancestors(tag, parents):
    return [tag, *ancestors(parents[tag], parents)] if tag in parents else [tag]


def precisions(ranked, test):
    own = [[tag for tag in row if not tag.startswith("group ")][:5] for row in ranked]
    hits = [np.isin(row + [""] * 5, tags)[:5] for row, tags in zip(own, test["tags"], strict=True)]
    return np.mean(hits, axis=0)[0], np.mean(hits)


def compare(name, train, test):
    parents, k = (deep_hierarchy(train), 100) if name == "deep" else ({}, 5)
    if not parents:
        train, test = (r.assign(text=r["text"].apply(respelt, script=name)) for r in (train, test))
    tree = bm.LabelTree([(parent, child) for child, parent in parents.items()] or None)
    _, seconds = timed(tree.fit, train[["text"]], train["tags"])
    top = tree.posterior(test[["text"]]).top_labels(k)["label"].to_numpy().reshape(-1, k)
    closed = [{up for tag in tags for up in ancestors(tag, parents)} for tags in train["tags"]]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as process:
        job = train.assign(tags=list(map(sorted, closed))), test, Path(folder)
        theirs, their_seconds, *_ = process.submit(omikuji, *job, PIECES.get(name), k).result()
    levels = max((len(ancestors(tag, parents)) for tag in parents), default=1)
    print(f"{name}: {levels} levels, fit {seconds:.1f} s, omikuji {their_seconds:.1f} s")
    for at, own, peer in zip((1, 5), precisions(top, test), precisions(theirs, test), strict=True):
        report(f"{name}: precision at {at}", f"{own:.4f}", f"≥ {peer:.4f}, omikuji", own >= peer)


if __name__ == "__main__":
    train, test = tagged_texts("debtags")
    for name in sys.argv[1:] or ("cyrillic", "thai", "han", "deep"):
        compare(
            name, train.sample(N_ROWS, random_state=0), test.sample(N_TEST_ROWS, random_state=0)
        )

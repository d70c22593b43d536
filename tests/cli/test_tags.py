import io
import json

import numpy as np
import pandas as pd
import pytest

import bayesnet_mlc as bm
from bayesnet_mlc.cli import main

TOPICS = {"food": "soup bread oven", "sport": "goal match coach", "travel": "train hotel map"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("tags"), np.random.default_rng(0), []
    for at in range(200):
        tags = sorted(random.choice(list(TOPICS), random.integers(1, 3), replace=False))
        words = [random.choice(TOPICS[tag].split()) for tag in tags for _ in range(2)]
        rows.append(
            (f"note-{at:03}", f"about the {' and '.join(words)} on day {at}", ";".join(tags))
        )
    pd.DataFrame(rows, columns=["id", "title", "tags"]).to_csv(folder / "notes.csv", index=False)
    (folder / "new.csv").write_text(
        "id,title\na,hotel and map by the goal match\nb,nothing known\n"
    )
    assert fit(folder, "tags.bnm") == 0
    return folder


def fit(folder, name, *options):
    common = ["fit", str(folder / "notes.csv"), "--target", "tags", "--drop", "id"]
    return main([*common, "-o", str(folder / name), *options])


def predicted(folder, capsys, *options, model="tags.bnm"):
    capsys.readouterr()
    assert main(["predict", str(folder / model), str(folder / "new.csv"), *options]) == 0
    return capsys.readouterr()


def test_every_row_gets_a_tag_by_default_and_the_loss_is_named(folder, capsys):
    out, err = predicted(folder, capsys, "--tags", "--keep", "id")
    header, first, second = out.splitlines()
    assert (header, first) == ("id,tags", "a,sport;travel") and second.removeprefix("b,")
    assert "micro_f1_at_least_1" in err
    out, err = predicted(folder, capsys)
    assert out.splitlines()[:2] == ["food,sport,travel", "0,1,1"] and "--tags" in err


def test_tags_come_with_their_probabilities_as_lists_where_the_format_has_them(folder, capsys):
    first = json.loads(
        predicted(folder, capsys, "--tag-proba", "--format=jsonl").out.split("\n")[0]
    )
    proba = bm.load(folder / "tags.bnm").predict_proba(pd.read_csv(folder / "new.csv"))[0]
    assert first["probabilities"] == sorted(proba[1:], reverse=True)
    assert first["tags"] == [list(TOPICS)[at] for at in np.argsort(-proba)[:2]]
    best = predicted(folder, capsys, "--tags", "--max-tags", "1").out.splitlines()[1]
    assert best == first["tags"][0]


def test_a_loss_and_rules_are_kept_with_the_model(folder, capsys):
    options = "--loss", "macro_f1", "--max-tags", "2", "--at-most-one", "sport,travel"
    assert fit(folder, "rules.bnm", *options) == 0
    out, err = predicted(folder, capsys, "--tags", model="rules.bnm")
    assert "macro_f1_at_most_2" in err and out.splitlines()[1] in ("sport", "travel")


def test_abstaining_needs_no_other_option(folder, capsys):
    out, err = predicted(folder, capsys, "--tags", "--abstain", "0.1", "--keep", "id")
    assert out.splitlines()[1:] == ["a,sport;travel", "b,"] and "f1 loss" in err


def test_a_tag_may_be_named_like_a_column(folder, tmp_path, capsys):
    (tmp_path / "new.csv").write_text((folder / "new.csv").read_text())
    notes = tmp_path / "notes.csv"
    notes.write_text((folder / "notes.csv").read_text().replace("travel", "title"))
    assert fit(tmp_path, "tags.bnm") == 0
    assert "title" in predicted(tmp_path, capsys, "--tag-proba").out.splitlines()[1]
    assert main(["conformal", str(tmp_path / "tags.bnm"), str(notes), "--precision", "0.5"]) == 0
    assert "lacks" not in capsys.readouterr().err


def test_a_hierarchy_makes_a_label_tree_whose_top_labels_are_ranked(folder, capsys):
    (folder / "tree.csv").write_text("parent,child\nleisure,sport\nleisure,travel\n")
    assert fit(folder, "tree.bnm", "--hierarchy", str(folder / "tree.csv")) == 0
    model = bm.load(folder / "tree.bnm")
    assert model.hierarchy == [("leisure", "sport"), ("leisure", "travel")]
    options = "--top-labels", "2", "--keep", "id", "--chunk-rows", "1"
    found = pd.read_csv(io.StringIO(predicted(folder, capsys, *options, model="tree.bnm").out))
    expected = model.posterior(pd.read_csv(folder / "new.csv")).top_labels(2)
    assert list(found.pop("id")) == ["a", "a", "b", "b"] and found["label"][0] == "leisure"
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)

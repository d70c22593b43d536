"""Parquet and JSON Lines."""

import json
from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest

from bayesnet_mlc import AugmentedNaiveBayes, limits
from bayesnet_mlc.datasets.parsers import records
from bayesnet_mlc.datasets.read import iter_table, read_dataset, read_table
from bayesnet_mlc.errors import BayesNetWarning, FileFormatError
from tests.datasets.samples import contents, write

LINES = [
    '{"zip": "01", "size": 1.234, "day": "2024-02-01", "id": 9007199254740993, "tags": ["a", "b"]}',
    '{"tags": ["b"], "zip": "2", "size": null, "day": "2024-03-01"}',
]
EXPECTED = {
    "zip": ["01", "2"],
    "size": [1.234, None],
    "day": [datetime(2024, 2, 1), datetime(2024, 3, 1)],
    "id": ["9007199254740993", None],
}


@pytest.fixture(params=["lines", "array", "parquet"])
def path(request, tmp_path):
    if request.param != "parquet":
        text = "\n".join(LINES) if request.param == "lines" else f"[{','.join(LINES)}]"
        return write(tmp_path, text, "rows")
    columns = {
        "size": [Decimal("1.234"), None],
        "day": [date(2024, 2, 1), date(2024, 3, 1)],
        "id": [9007199254740993, None],
        "tags": [["a", "b"], ["b"]],
    }
    pd.DataFrame(EXPECTED | columns, index=[7, 3], dtype=object).to_parquet(tmp_path / "rows")
    return tmp_path / "rows"


def test_values_keep_their_types_and_lists_are_tags(path):
    with pytest.warns(BayesNetWarning, match="read as tags"):
        X, Y = read_dataset(path, "tags")
    assert contents(X) == EXPECTED
    assert contents(Y) == {"a": [1, 0], "b": [1, 1]}
    assert contents(pd.concat(iter_table(path, 1, drop="tags"))) == EXPECTED


def test_numbers_in_json_quotes_are_numbers(tmp_path):
    assert contents(read_table(write(tmp_path, '{"a": "1.5"}\n{"a": "2"}'))) == {"a": [1.5, 2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": \n', "line 2: this is not JSON"),
        ('{"a": 1}\n[2]\n', "line 2: a row must be an object"),
        ('{"a": {"0": 1, "1": 2}}', "one JSON object of 'a', not a table"),
        ("", "is empty"),
        (b"PAR1\x15 cut off", "damaged or cut-off Parquet"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, message):
    with pytest.raises(FileFormatError, match=message):
        read_table(write(tmp_path, content, "rows.jsonl"))


@pytest.fixture(params=["jsonl", "parquet"])
def save(request, tmp_path):
    def save(**columns):
        table, path = pd.DataFrame(columns), tmp_path / f"rows.{request.param}"
        if request.param == "parquet":
            table.to_parquet(path)
        else:
            table.to_json(path, orient="records", lines=True)
        return path

    return save


def test_a_null_is_missing_and_the_text_na_is_not(save):
    path = save(region=["NA", None, "EU"], tags=[["a", "b"], None, []])
    with pytest.warns(BayesNetWarning, match="read as tags"):
        X, Y = read_dataset(path, "tags")
    assert contents(X) == {"region": ["NA", None, "EU"]}
    assert contents(Y) == {"a": [1, None, 0], "b": [1, None, 0]}
    assert contents(read_table(path, missing=["NA"]))["region"] == [None, None, "EU"]


def test_na_among_json_numbers_is_missing(tmp_path):
    assert contents(read_table(write(tmp_path, '{"a": 1.5}\n{"a": "n/a"}'))) == {"a": [1.5, None]}


def test_even_lists_and_objects_are_several_columns(save):
    path = save(
        v=[[0.5, 1], None, [2, 3]], data=[{"n": 1}, {"n": 2}, None], y=[[0, 1], [1, 1], [1, 0]]
    )
    with pytest.warns(BayesNetWarning, match="read as tags"):
        X, Y = read_dataset(path, "y")
    assert contents(X) == {"v_1": [0.5, None, 2], "v_2": [1, None, 3], "data.n": [1, 2, None]}
    assert contents(Y) == {"y_1": [0, 1, 1], "y_2": [1, 1, 0]}


@pytest.mark.parametrize(
    "write_tags",
    [
        lambda tags: {tag: float(tag in tags) for tag in "abc"},
        lambda tags: {"choices": tags} if tags[1:] else tags[0],
        lambda tags: [{"id": 7, "result": [{"type": "choices", "value": {"choices": tags}}]}],
    ],
    ids=["spaCy", "Label Studio's short form", "Label Studio"],
)
def test_the_objects_of_annotation_tools_are_tags(tmp_path, write_tags):
    rows = [{"x": 1.5, "y": write_tags(tags)} for tags in (["a", "b"], ["b"])]
    with pytest.warns(BayesNetWarning, match="read as tags"):
        Y = read_dataset(write(tmp_path, json.dumps(rows)), "y")[1]
    assert contents(Y) == {"a": [1, 0], "b": [1, 1]}


def test_a_key_that_few_rows_have_names_no_column(tmp_path):
    rows = [{"seen_by": {f"user{k}": 1}} for k in range(9)]
    assert list(read_table(write(tmp_path, json.dumps(rows)))) == ["seen_by"]


def test_a_model_reads_lists_as_it_did_in_training(save):
    path = save(v=[[k, 0.5] for k in range(20)], y=["low"] * 10 + ["high"] * 10)
    model = AugmentedNaiveBayes(bins=2).fit(*read_dataset(path, "y"))
    new = read_table(save(v=[[1, 0.5], [18, 0.5]], other=[[1, 2], [3, 4]]), like=model)
    assert list(new) == ["v_1", "v_2", "other"] and list(model.predict(new)) == ["low", "high"]


def test_a_folder_of_parquet_parts_is_one_table_in_their_order(tmp_path):
    (folder := tmp_path / "year=2024").mkdir()
    for part in (10, 2, 1):
        rows = pd.DataFrame({"n": [part], "note": [None if part == 1 else "a"]})
        rows.to_parquet(folder / f"part.{part}.parquet")
    write(tmp_path, "", "_SUCCESS")
    expected = {"n": [1, 2, 10], "note": [None, "a", "a"], "year": [2024] * 3}
    assert contents(read_table(tmp_path)) == expected
    write(tmp_path, "a,b\n1,2\n")
    with pytest.raises(FileFormatError, match="folder of other files"):
        read_table(tmp_path)


def test_parquet_in_batches_equals_the_whole_and_has_no_limit(tmp_path, monkeypatch):
    columns = {
        "n": pd.array([1, 2, 3, None, 5], "Int64"),
        "flag": pd.array([True, False, True, True, None], "boolean"),
        "day": ["01/02/2024"] * 4 + ["13/02/2024"],
        "v": [[1.5, 2], [2, 3], None, None, [4, 5]],
    }
    pd.DataFrame(columns).to_parquet(path := tmp_path / "rows.parquet")
    whole = contents(read_table(path))
    assert whole["day"][0] == datetime(2024, 2, 1) and whole["v_2"] == [2, 3, None, None, 5]
    monkeypatch.setattr(records, "_BATCH_ROWS", 2)
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    assert contents(pd.concat(iter_table(path, 3))) == whole

"""Whatever a file holds, the outcome is the right table or the package's own error."""

import csv
import io
import os
import warnings
import zipfile
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bayesnet_mlc import AugmentedNaiveBayes
from bayesnet_mlc.datasets import grid
from bayesnet_mlc.datasets.parsers import delimited
from bayesnet_mlc.datasets.read import iter_table, read_dataset, read_table
from bayesnet_mlc.errors import BayesNetError
from tests.datasets.samples import contents, write, write_workbook

pytestmark = pytest.mark.filterwarnings("ignore::bayesnet_mlc.errors.BayesNetWarning")
fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "120")),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)

ARFF = r"""@relation 'r: -C -2'
@attribute id string
@attribute bag relational
@attribute n integer
@end bag
@attribute day date 'yyyy-MM-dd z'
@attribute a {0,1}
@attribute b {x,'y z'}
@data
p,'1\n2','2024-01-02 UTC',1,x
{0 q,1 "3\n4",4 'y z'}, {2}
"""
CSV = 'Title\n\nn,when,size,tags\n1,01/02/2024,1.5,a;b\n2,13/02/2024,"2,000",b\nTotal,,3,\n'
SCRAPS = st.sampled_from(
    [
        *"\n\r\t\0 ,;|.'\"\\{}%?-_0159eé²٣\xa0\x1c\ufeff",
        *("1e999", "nan", "inf", "9" * 30, "yes", "NA", "sep=;\n", "@data\n", "relational", "yyyy"),
        *("2024-01-02", "9999-12-31 23:59+99", "0000", "1 May 2024", "total"),
    ]
)
INSERTS = st.lists(SCRAPS, max_size=3).map("".join)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), INSERTS), min_size=1, max_size=4)
TEXTS = st.text("ab ,;'\"\\{}%?\t\né", max_size=6)
FLOATS = st.floats(allow_nan=False)


def edited(text, edits):
    for share, n_cut, insert in edits:
        place = int(share * len(text))
        text = text[:place] + insert + text[place + n_cut :]
    return text


def read_every_way(path, **options):
    """Say whether the file could be read."""
    with suppress(BayesNetError):
        X, Y = read_dataset(path, **options)
        assert len(X) == len(Y)
    try:
        table = read_table(path, **options)
    except BayesNetError:
        return False
    assert table.columns.is_unique
    assert contents(pd.concat(iter_table(path, 2, **options))) == contents(table)
    return True


def assert_some_are_read(read, *strategies, n_examples=fuzz.max_examples):
    """Damage that spares the table must not get it refused, and other damage must."""
    outcomes = []

    @settings(fuzz, max_examples=n_examples)
    @given(st.tuples(*strategies))
    def run(arguments):
        outcomes.append(read(*arguments))

    run()
    assert len(outcomes) / 20 < sum(outcomes) < len(outcomes)


def test_damaged_arff(tmp_path):
    def read(edits, bags, sparse):
        path = write(tmp_path, edited(ARFF, edits), "table.arff")
        return read_every_way(path, bags=bags, sparse=sparse)

    assert read([], "rows", False)
    assert_some_are_read(read, EDITS, st.sampled_from(["rows", "concat"]), st.booleans())


def test_damaged_csv(tmp_path):
    def read(content):
        return read_every_way(write(tmp_path, content))

    assert read(CSV)
    damaged = EDITS.map(lambda edits: edited(CSV, edits))
    assert_some_are_read(read, damaged | st.lists(SCRAPS).map("".join) | st.binary())


def test_damaged_workbook(tmp_path):
    def read(edits, member):
        path = write_workbook(tmp_path, data=[["x", "y"], [1.5, "a"], [True, "b"]])
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members.items():
                archive.writestr(name, edited(text, edits) if name == member else text)
        return read_every_way(path)

    assert read([], None)
    members = st.sampled_from(["xl/worksheets/sheet1.xml", "xl/workbook.xml"])
    assert_some_are_read(read, EDITS, members, n_examples=fuzz.max_examples // 4)


@fuzz
@given(st.lists(st.tuples(FLOATS, TEXTS, st.booleans()), min_size=1, max_size=5))
def test_any_arff_table_comes_back_as_written(tmp_path, rows):
    def quoted(text):
        return "'" + text.replace("\\", r"\\").replace("'", r"\'").replace("\n", r"\n") + "'"

    numbers, texts, _ = map(list, zip(*rows, strict=True))
    states = ",".join(map(quoted, dict.fromkeys(texts)))
    lines = [
        "@relation r",
        "@attribute x real",
        f"@attribute s {{{states}}}",
        "@attribute t string",
    ]
    lines.append("@data")
    for number, text, is_sparse in rows:
        form = "{{0 {0},1 {1},2 {1}}}" if is_sparse else "{0},{1},{1}"
        lines.append(form.format(number, quoted(text)))
    table = read_table(write(tmp_path, "\n".join(lines)))
    assert contents(table) == {"x": numbers, "s": texts, "t": texts}


@fuzz
@given(
    st.lists(st.tuples(FLOATS, TEXTS.map("a{}b".format), st.integers(-999, 999)), min_size=1),
    st.sampled_from([",.", ";,", "\t.", "\t,", "|."]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_csv_table_comes_back_as_written_or_asks_for_the_decimal(
    tmp_path, rows, marks, encoding
):
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=marks[0])
    writer.writerow("xyz")
    writer.writerows((repr(x).replace(".", marks[1]), y, z) for x, y, z in rows)
    path = write(tmp_path, buffer.getvalue(), encoding=encoding)
    try:
        table = read_table(path, encoding=encoding)
    except BayesNetError as error:
        assert "decimal=" in str(error)
        table = read_table(path, decimal=marks[1], encoding=encoding)
    assert contents(table) == dict(zip("xyz", map(list, zip(*rows, strict=True)), strict=True))


FLOATS_CSV = 'a,b,c,d\n0.5,1.250,"p, q",7\n-2e3,,r,0.25\n4.0,3.125,NA,\n1.5,NA,s,8\n'


def outcome(path, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = read_table(path, **options)
        except BayesNetError as error:
            return str(error)
    return contents(table), list(map(str, table.dtypes)), [str(each.message) for each in caught]


@fuzz
@given(
    EDITS,
    st.sampled_from([",.", ";,", "\t."]),
    st.integers(0, 2),
    st.sampled_from([9, 999]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_pandas_parser_changes_no_result(tmp_path, edits, marks, n_clean, block_size, end):
    header, _, rows = FLOATS_CSV.translate(str.maketrans(",.", marks)).partition("\n")
    path = write(tmp_path, f"{header}\n{rows * n_clean}{edited(rows, edits)}".replace("\n", end))
    with (
        patch.object(delimited, "_WIDE", n_clean),
        patch.object(delimited, "_MOST_RAW_BYTES", block_size),
        patch.object(grid, "HEAD_ROWS", 4),
        patch.object(grid, "LEAST_HEAD_ROWS", 4),
        patch.object(delimited, "_BULK_CHARACTERS", (block_size, block_size)),
    ):
        quick = outcome(path)
        with patch.object(
            delimited.DelimitedFile, "_parse_bulk", side_effect=delimited.NotPlainError
        ):
            assert quick == outcome(path)


@cache
def model_of_counts():
    return AugmentedNaiveBayes(bins=2).fit(pd.DataFrame({"a": [1, 20], "b": [3.5, 4]}), [0, 1])


@fuzz
@given(EDITS, st.sampled_from(",;"), st.integers(0, 2))
def test_pandas_parser_changes_no_whole_number_that_a_model_reads(tmp_path, edits, sep, n_clean):
    rows = "1,3,x\n20,,y\n0,4,z\n".replace(",", sep)
    path = write(tmp_path, f"a{sep}b{sep}c\n{rows * n_clean}{edited(rows, edits)}")
    with patch.object(grid, "HEAD_ROWS", 4), patch.object(grid, "LEAST_HEAD_ROWS", 4):
        quick = outcome(path, like=model_of_counts())
        with patch.object(delimited.DelimitedFile, "float_columns", return_value=(".", [])):
            assert quick == outcome(path, like=model_of_counts())


@pytest.mark.parametrize("marks", [",.", ";,"])
def test_plain_floats_never_take_the_slow_way(tmp_path, marks):
    path = write(tmp_path, "Title\n\n" + FLOATS_CSV.translate(str.maketrans(",.", marks)) + "\n")
    with patch.object(grid.Grid, "blocks", side_effect=AssertionError):
        assert contents(read_table(path))["b"] == [1.25, None, 3.125, None]

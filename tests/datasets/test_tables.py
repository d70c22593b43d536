import bz2
import gzip
import pickle
import re
import zipfile
from datetime import datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayesnet_mlc import AugmentedNaiveBayes
from bayesnet_mlc.datasets import grid
from bayesnet_mlc.datasets.read import iter_table, read_dataset, read_table
from bayesnet_mlc.errors import BayesNetError, BayesNetWarning, FileFormatError, TooLargeError
from tests.datasets.samples import contents, write, write_workbook

pytestmark = pytest.mark.filterwarnings("error::bayesnet_mlc.errors.BayesNetWarning")

CLEAN = "town,age,income,y\nZürich,34,1234.5,1\nSão Paulo,,-0.75,0\nOslo,51,2.125,1\n"
EXPECTED = {
    "town": ["Zürich", "São Paulo", "Oslo"],
    "age": [34, None, 51],
    "income": [1234.5, -0.75, 2.125],
    "y": [1, 0, 1],
}
ROWS = [list(EXPECTED), *map(list, zip(*EXPECTED.values(), strict=True))]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED_FORMS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "blank lines": "\n" + CLEAN.replace("1\n", "1\n  \n\n") + ",,,\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("Oslo,51", ' "Oslo" , "51" '),
    "empty last column": CLEAN.replace("\n", ",\n"),
    "accents apart": CLEAN.replace("ü", "u\u0308"),
    "whole numbers with a point": CLEAN.replace(",1\n", ",1.0\n"),
    **{f"missing as {gap}": CLEAN.replace(",,", f",{gap},") for gap in ("?", "NA", "#N/A")},
    **{f"minus as {s}": CLEAN.replace("-0.75", s) for s in ("−0.75", "(0.75)", "0.75-", "-75%")},
}


def read(folder, text, **options):
    return contents(read_table(write(folder, text), **options))


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_equals_the_clean_one(tmp_path, form):
    table = read_table(write(tmp_path, SAVED_FORMS[form]))
    assert contents(table) == EXPECTED
    assert list(map(str, table.dtypes)) == ["category", "float64", "float64", "int64"]


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("Survey\n" + CLEAN, "line 2 was taken for the column names"),
        ("Survey, wave 2, final\n\n" + CLEAN, "line 3 was taken"),
        ("Survey,,,\nExported,2024-01-02,,\n" + CLEAN, "line 3 was taken"),
        ("Person,,Money,\n" + CLEAN, "line 2 was taken"),
        (CLEAN + "Total,85,1235.875,2\n", "line 5 was left out as a row of totals"),
        (CLEAN.replace("Oslo", "town,age,income,y\nOslo"), "rows that repeat the column names"),
        (pd.DataFrame(EXPECTED).to_csv(), "column 1 has no name"),
    ],
)
def test_what_surrounds_the_table_is_left_out_with_a_warning(tmp_path, text, notice):
    with pytest.warns(BayesNetWarning, match=notice) as caught:
        assert read(tmp_path, text) == EXPECTED
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("text", "message", "options", "x"),
    [
        ("x;y\n1.234;0\n", "line 2: '1.234' in column 'x' is 1.234 with", {"decimal": ","}, [1234]),
        ('x,y\n"1,234",0\n', "line 2: '1,234' in column 'x'", {"decimal": "."}, [1234]),
        ("x;y,z\n1;2,3\n", "splits evenly at each of ';', ','", {"separator": ";"}, [1]),
        ("x,y\n1.5,0\n-,1\n2,0\n", "line 3: column 'x'", {"missing": "-"}, [1.5, None, 2]),
        ("x,y\nkg,a\n1,a\n2,b\n", "'kg' is not one", {"text_columns": "x"}, ["kg", "1", "2"]),
        (
            "x,y\n01/02/2024,0\n",
            "line 2: column 'x' has the date",
            {"day_first": True},
            [datetime(2024, 2, 1)],
        ),
        ("x,x\nx,y\n1,0\n", "line 1: more than one column is called 'x'", {"header_row": 2}, [1]),
    ],
)
def test_doubt_is_refused_with_the_option_that_settles_it(tmp_path, text, message, options, x):
    path = write(tmp_path, text)
    with pytest.raises(FileFormatError, match=f"{re.escape(message)}.*{next(iter(options))}="):
        read_dataset(path, "y")
    assert contents(read_table(path, **options))["x"] == x


@pytest.mark.parametrize("text", ["5.1,?,a\n4.9,3,b\n", "low,big\nlow,small\nhigh,big\n"])
def test_a_first_row_of_values_is_never_taken_for_names(tmp_path, text):
    with pytest.raises(FileFormatError, match=r"line 1: .* look like values.*header_row=0"):
        read(tmp_path, text)
    assert len(read(tmp_path, text, header_row=0)["x0"]) == text.count("\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2\n5,3,1\n", {"0": [5], "1": [3], "2": [1]}),
        ("x y\n1  2\n3 4 \n", {"x": [1, 3], "y": [2, 4]}),
        ('x\n"small, red"\nbig\n', {"x": ["small, red", "big"]}),
        ("x\n2\n4\nmore\nmore\n", {"x": ["2", "4", "more", "more"]}),
        ("x\nNone\nnone of them\n", {"x": ["None", "none of them"]}),
        ("x\n1_0\n2_0\n", {"x": ["1_0", "2_0"]}),
        ("x\n9007199254740993\n", {"x": ["9007199254740993"]}),
        ("x\n$5\n€5\n", {"x": ["$5", "€5"]}),
        ('x\n"$1,200.50"\n-$5\n', {"x": [1200.5, -5]}),
        ("x\nAA\nAa\naa\n", {"x": ["AA", "Aa", "aa"]}),
        ("x\nYes\nNO\nyes\n1\n", {"x": ["yes", "no", "yes", "yes"]}),
        ("x\nYes\nNo\n", {"x": ["Yes", "No"]}),
        ('x,y\n"a"" \nb",1\n', {"x": ['a" \nb'], "y": [1]}),
        ('x,y\n"two\nlines",1\n5" nail,2\n', {"x": ["two\nlines", '5" nail'], "y": [1, 2]}),
        ("x,y\npart,1\ntotal,2\ntotal,3\n", {"x": ["part", "total", "total"], "y": [1, 2, 3]}),
        ("x\n3:30 PM\n09:05:30\n", {"x": [time(15, 30), time(9, 5, 30)]}),
        ("x\n25:30\n1h 30min\n", {"x": [timedelta(hours=25.5), timedelta(hours=1.5)]}),
        ("x\n1.5k\n900\n2k\n", {"x": ["1.5k", "900", "2k"]}),
        ("x\n1.2.10\n1.3.11\n", {"x": ["1.2.10", "1.3.11"]}),
        ("'=x\n'=1+1\n''@a\n", {"=x": ["=1+1", "'@a"]}),
        ('x\n"a\rb"\r\n"c\r\nd"\n', {"x": ["a\rb", "c\nd"]}),
        ("x,y\n", {"x": [], "y": []}),
    ],
)
def test_values_keep_their_meaning(tmp_path, text, expected):
    assert read(tmp_path, text) == expected


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%Y", "%d %b %Y"]
)
def test_dates_are_read_where_their_order_is_certain(tmp_path, form):
    days = [datetime(2024, 2, 1), datetime(2023, 11, 25)]
    text = "x,y\n" + "".join(f"{day:{form}},0\n" for day in days) + ",1\n"
    assert read(tmp_path, text)["x"] == [*days, None]


@pytest.mark.parametrize(
    "form",
    ["%m/%d/%y %I:%M %p", "%d-%b-%y %H:%M", "%a %b %d %H:%M:%S %Y", "%B %d, %Y at %I:%M%p"],
)
def test_timestamps_are_read_in_their_usual_spellings(tmp_path, form):
    times = [datetime(2024, 3, 14, 15, 15), datetime(2023, 11, 25, 0, 5)]
    assert read(tmp_path, "x;y\n" + "".join(f"{t:{form}};0\n" for t in times))["x"] == times


def test_minutes_beside_hours_are_refused(tmp_path):
    with pytest.raises(FileFormatError, match=r"line 2: .*'59:30' beside '1:02:10'"):
        read_dataset(write(tmp_path, "x,y\n59:30,a\n1:02:10,b\n"), "y")


def test_dates_keep_their_zone(tmp_path):
    text = "x\n2024-01-02 09:00 +0900\n2024-01-02 00:30:00 UTC\n2024-01-02T10:00\n"
    dates = read(tmp_path, text)["x"]
    assert [f"{date:%H:%M%z}" for date in dates] == ["09:00+0900", "09:30+0900", "10:00+0900"]


def test_numbers_keep_their_units(tmp_path):
    table = read_table(write(tmp_path, "a,b,c,d\n5%,$5,1.5 kg,2A\n50%,$7,2 kg,3A\n"))
    assert contents(table) == {"a": [0.05, 0.5], "b": [5, 7], "c": [1.5, 2], "d": ["2A", "3A"]}
    assert table.attrs["units"] == {"a": "fraction (1 is 100%)", "b": "$", "c": "kg"}
    with pytest.raises(FileFormatError, match=r"line 4: .* percentages, but '7' has no % sign"):
        read_dataset(write(tmp_path, "a,y\n5%,0\n50%,1\n7,1\n"), "y")


@pytest.mark.parametrize(
    ("trained", "later", "message"),
    [
        ("{}%", "10", "held percentages"),
        ("{}0%", "10", "held percentages"),
        ("{}", "10%", "no unit"),
        ("${}", "€10", "was in '\\$'"),
        ("{} kg", "10.5 lb", "held numbers.*'10.5 lb'"),
    ],
)
def test_a_new_file_in_another_unit_is_refused(tmp_path, trained, later, message):
    text = "x,y\n" + "".join(f"{trained.format(k)},{k > 20}\n" for k in range(1, 41))
    model = AugmentedNaiveBayes().fit(*read_dataset(write(tmp_path, text), "y"))
    same = write(tmp_path, f"x\n{trained.format(5)}\n{trained.format(35)}\n")
    assert list(model.predict(read_table(same, like=model))) == ["False", "True"]
    with pytest.raises(BayesNetError, match=message):
        model.predict(read_table(write(tmp_path, f"x\n{later}\n"), like=model))


def test_a_new_file_may_spell_the_names_in_words(tmp_path):
    model = AugmentedNaiveBayes().fit(pd.DataFrame({"due_day": ["mon", "tue"] * 5}), [0, 1] * 5)
    new = read_table(write(tmp_path, "Due Day\ntue\nmon\n"), like=model)
    assert list(model.predict(new)) == [1, 0]


def test_capitals_and_invisible_characters_make_no_other_category(tmp_path):
    with pytest.warns(BayesNetWarning, match="spells values in several ways"):
        assert read(tmp_path, "x\nkırık\nKIRIK\nkı\xadrık\nkırık\n") == {"x": ["kırık"] * 4}
    assert read(tmp_path, "x\nkır\nkir\n") == {"x": ["kır", "kir"]}


def test_other_spellings_of_a_category_are_merged_unless_told_not_to(tmp_path):
    text = "x\nred\nRED\nred.\nred\nblue\n"
    with pytest.warns(BayesNetWarning, match="'RED' as 'red'.*text_columns="):
        assert read(tmp_path, text) == {"x": ["red"] * 4 + ["blue"]}
    assert read(tmp_path, text, text_columns=["x"]) == {"x": text.split()[1:]}


def test_a_table_without_targets_keeps_a_spoilt_column_as_text(tmp_path):
    with pytest.warns(BayesNetWarning, match="'about 3' is not one.*read as text"):
        assert read(tmp_path, "x\n1.5\n2\nabout 3\n") == {"x": ["1.5", "2", "about 3"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n \n", "is empty"),
        (CLEAN + "Rome,3\n", "line 5: the row that starts 'Rome' has 2 values, but line 1 has 4"),
        (CLEAN + "Rome,3,1,5,0\n", "line 5: .* has 5 values"),
        (CLEAN + '"Rome,3,1,0\nBern,3,1,0\n', "line 5: cannot split the row"),
        (b"\xd0\xcf\x11\xe0", "cannot be read as a workbook.*password"),
        (b"PK\x03\x04 cut off", "cannot be read as a workbook"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, content, message):
    with pytest.raises(FileFormatError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "options",
    [
        {"separator": ";;"},
        {"decimal": "x"},
        {"header_row": -1},
        {"bags": "x"},
        {"text_columns": "z"},
    ],
)
def test_a_wrong_option_is_named(tmp_path, options):
    with pytest.raises(BayesNetError, match=next(iter(options))):
        read(tmp_path, CLEAN, **options)


def test_a_workbook_equals_its_csv_wherever_the_table_stands(tmp_path):
    shifted = [[], *([None, *row] for row in ROWS)]
    path = write_workbook(tmp_path, notes=[["Read me"], ["Twice"]], data=shifted)
    assert contents(read_table(path)) == EXPECTED


def test_a_workbooks_own_types_are_kept(tmp_path):
    rows = [["a", "b", "c", "d"], [1.234, "12,5", True, datetime(2024, 2, 1)], [2, "3", False]]
    assert contents(read_table(write_workbook(tmp_path, data=rows))) == {
        "a": [1.234, 2],
        "b": [12.5, 3],
        "c": ["TRUE", "FALSE"],
        "d": [datetime(2024, 2, 1), None],
    }


def test_a_workbooks_times_escapes_and_merged_cells_are_read(tmp_path):
    rows = [["site", "wait", "at"], ["north_x000D_\n", timedelta(hours=30), time(9, 30)]]
    path = write_workbook(tmp_path, data=[*rows, [None, timedelta(minutes=5), time(23)]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert contents(read_table(path)) == {
        "site": ["north", "north"],
        "wait": [timedelta(hours=30), timedelta(minutes=5)],
        "at": [time(9, 30), time(23)],
    }


def test_a_formula_that_was_never_calculated_is_refused_on_its_own_sheet(tmp_path):
    path = write_workbook(tmp_path, sums=[["n", "twice"], [1, "=A2*2"]], data=ROWS)
    with pytest.raises(FileFormatError, match="formula in B2 that was never calculated"):
        read_table(path, sheet="sums")
    assert contents(read_table(path, sheet="data")) == EXPECTED


def test_a_row_of_empty_cells_keeps_its_place_except_in_training(tmp_path):
    rows = [["x", "y"], [None, None], [1.5, "a"], [None, None], [2.5, "b"], [None, None]]
    text = "x,y\n,\n1.5,a\n\n,\n2.5,b\n,\n"
    for path in (write(tmp_path, text), write_workbook(tmp_path, data=rows)):
        with pytest.warns(BayesNetWarning, match="a row of empty cells was kept"):
            assert contents(read_table(path))["x"] == [None, 1.5, None, 2.5]
        assert contents(read_dataset(path, "y")[0])["x"] == [1.5, 2.5]
    with pytest.warns(BayesNetWarning, match="a row of empty cells was kept"):
        assert read(tmp_path, 'x\n1\n""\n \n2\n') == {"x": [1, None, 2]}


def test_a_note_beside_a_workbooks_table_is_not_taken_for_the_header(tmp_path):
    rows = [["x", "y"], ["a", "b"], ["c", "d", "check this"], ["e", "f"]]
    with pytest.warns(BayesNetWarning, match="column 3 has no name"):
        table = read_table(write_workbook(tmp_path, data=rows))
    assert contents(table) == {"x": ["a", "c", "e"], "y": ["b", "d", "f"]}


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path = write_workbook(tmp_path, train=ROWS, test=ROWS[:2])
    with pytest.raises(FileFormatError, match=r"'train', 'test'.*sheet="):
        read_table(path)
    with pytest.raises(BayesNetError, match="Unknown sheet 'other'"):
        read_table(path, sheet="other")
    assert len(read_table(path, sheet="test")) == 1


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(grid, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(grid, "_LEAST_BLOCK_ROWS", 4)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("chunk_rows", [1, 3, 4, 10, 99])
def test_chunks_do_not_change_values_even_when_late_rows_settle_a_type(tmp_path, chunk_rows):
    text = "code;size;count;answer\n" + "01;1.500;1;Yes\n" * 8 + "A;2,5;;no\nB;3;4;YES\n"
    path = write(tmp_path, text)
    chunks = list(iter_table(path, chunk_rows))
    expected = {
        "code": ["01"] * 8 + ["A", "B"],
        "size": [1500] * 8 + [2.5, 3],
        "count": [1] * 8 + [None, 4],
        "answer": ["yes"] * 8 + ["no", "yes"],
    }
    assert contents(pd.concat(chunks)) == contents(read_table(path)) == expected
    assert [list(chunk.index) for chunk in chunks] == [
        list(range(10)[start : start + chunk_rows]) for start in range(0, 10, chunk_rows)
    ]
    assert all(chunk.dtypes.equals(chunks[0].dtypes) for chunk in chunks)


@pytest.mark.usefixtures("small_blocks")
def test_a_late_fault_is_raised_before_the_first_chunk(tmp_path):
    with pytest.raises(FileFormatError, match="line 22"):
        next(iter_table(write(tmp_path, "x,y\n" + "1,2\n" * 20 + "3\n"), 2))


def test_every_format_can_be_read_in_chunks(tmp_path):
    assert [len(chunk) for chunk in iter_table(write_workbook(tmp_path, data=ROWS), 2)] == [2, 1]
    assert [chunk.shape for chunk in iter_table(write(tmp_path, "x,y\n"))] == [(0, 2)]


def test_floats_survive_to_the_last_digit(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=999) * 10.0 ** rng.integers(-30, 30, 999), "y": 1})
    for options in ({}, {"sep": ";", "decimal": ","}):
        assert read(tmp_path, table.to_csv(index=False, **options)) == contents(table)


@pytest.mark.parametrize("units", ["kg,cm,", "(kg),,-", "[kg],m/s2,class", "-,-,"])
def test_a_row_of_units_is_left_out_and_noted(tmp_path, units):
    with pytest.warns(BayesNetWarning, match="line 2 was left out as a row of units"):
        table = read_table(write(tmp_path, f"a,b,y\n{units}\n1.5,2,u\n2.5,3,v\n"))
    assert contents(table) == {"a": [1.5, 2.5], "b": [2, 3], "y": ["u", "v"]}
    assert table.attrs.get("units", {}).get("a", "-") == units.partition(",")[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x,y\n'a b',1\n'c, d',2\ne,3\n", ["a b", "c, d", "e"]),
        (
            "'x',y\n'it\\'s 5\\%',1\n'a\\nb',2\n'say \\\"hi',3\n?,4\n",
            ["it's 5%", "a\nb", 'say "hi', None],
        ),
        ("x,y\n'tis so,1\n'quoted',2\n", ["'tis so", "'quoted'"]),
        ('x\ty\n"Yes," she said\t1\n"a ""b"""\t2\n', ['"Yes," she said', 'a "b"']),
        (
            'x\ty\na 5" nail\t1\n"So," he\t2\n"open\t3\nb 7"\t4\n',
            ['a 5" nail', '"So," he', '"open', 'b 7"'],
        ),
        ("x,y\n" + '"' + "word, " * 30_000 + 'end",1\n', ["word, " * 30_000 + "end"]),
    ],
    ids=[
        "Weka",
        "Weka's escapes",
        "apostrophes",
        "unquoted between tabs",
        "lone quotes",
        "long prose",
    ],
)
def test_quotes_are_read_as_their_writer_meant_them(tmp_path, text, expected):
    assert read(tmp_path, text)["x"] == expected


def test_may_does_not_decide_between_short_and_long_month_names(tmp_path):
    for april in ("Apr", "April"):
        dates = read(tmp_path, f"x,y\n9 May 2024,0\n4 {april} 2024,1\n")["x"]
        assert dates == [datetime(2024, 5, 9), datetime(2024, 4, 4)]


def test_dates_that_fall_back_on_text_say_so(tmp_path):
    with pytest.warns(BayesNetWarning, match="line 3: .* starts with dates, but 'soon'"):
        assert read(tmp_path, "x\n2024-01-02\nsoon\n") == {"x": ["2024-01-02", "soon"]}


def test_serial_dates_are_pointed_out_before_a_fit(tmp_path):
    with pytest.warns(BayesNetWarning, match="'x' was read as numbers, but .* serial dates"):
        read_dataset(write(tmp_path, "x,pay,y\n45300,45300,0\n45410,20000,1\n44990,9,1\n"), "y")


def test_sentences_are_never_respelt(tmp_path):
    texts = ["It is just what we needed.", "it is just what we needed"]
    assert read(tmp_path, f"x,y\n{texts[0]},0\n{texts[1]},1\n")["x"] == texts


def test_codes_that_differ_in_a_zero_stay_apart(tmp_path):
    with pytest.warns(BayesNetWarning, match="leading zeros"):
        assert read(tmp_path, "x\n01\n1\n001\n") == {"x": ["01", "1", "001"]}
    assert read(tmp_path, "x\n08\n09\n10\n") == {"x": [8, 9, 10]}
    codes = ["V58.0", "V58", "250.0", "250.00", "250"]
    assert read(tmp_path, "\n".join(["x", *codes])) == {"x": codes}


@pytest.mark.parametrize("text", ["x;y\n-999,0;a\n1,5;b\n", "x,y\n-999.00,a\n1.5,b\n"])
def test_a_missing_code_is_known_however_its_number_is_written(tmp_path, text):
    assert read(tmp_path, text, missing=["-999"])["x"] == [None, 1.5]


def test_columns_can_be_named_and_dropped(tmp_path):
    body = CLEAN.partition("\n")[2]
    for text in (body, CLEAN):
        assert read(tmp_path, text, names=list(EXPECTED)) == EXPECTED
    assert read(tmp_path, "x,y\n1.5,1\n2,0\noops,1\n", drop="X") == {"y": [1, 0, 1]}
    with pytest.raises(FileFormatError, match="4 values, but names= gives 2"):
        read(tmp_path, body, names=["a", "b"])


@pytest.mark.parametrize(
    "text", ["x,y\n1,a\n2,{}\n", "x,y\n1.5,a\n2.5,{}\n", '{{"y":1}}\n\n{{"y":"{}"}}']
)
def test_a_cell_past_the_limit_is_refused_with_its_line(tmp_path, text):
    with pytest.raises(TooLargeError, match="line 3: a cell has more than 1,048,576"):
        read(tmp_path, text.format("a" * (2**20 + 1)))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (pickle.dumps([1]), "a pickle"),
        (bz2.compress(CLEAN.encode()), "packed, but not with gzip"),
        (b"<html><table>", "an XML or HTML document"),
    ],
)
def test_another_format_is_named_whatever_its_ending(tmp_path, content, kind):
    with pytest.raises(FileFormatError, match=f"is {kind}. Save its table as ARFF, CSV"):
        read_table(write(tmp_path, content, "table.xyz"))


def test_a_zipped_table_is_not_called_a_damaged_workbook(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("table.csv", CLEAN)
    with pytest.raises(FileFormatError, match=r"zip archive of 'table.csv'.*Unpack it"):
        read_table(tmp_path / "a.zip")


def test_a_rare_spelling_that_may_be_a_code_is_kept_apart_with_a_warning(tmp_path, recwarn):
    path = write(tmp_path, "genes,result\n" + "AA,ill\nAa,well\naa,ill\n" * 6 + "AA,Ill\n")
    X, y = read_dataset(path, "result")
    assert (X["genes"].nunique(), y.nunique()) == (3, 3)
    assert ["'Ill' beside the usual 'ill'" in str(each.message) for each in recwarn] == [True]

import re

import pandas as pd
import pytest

from bayesnet_mlc.datasets.file_targets import meka_labels
from bayesnet_mlc.datasets.read import read_table
from bayesnet_mlc.errors import BayesNetWarning, FileFormatError
from tests.datasets.samples import contents, write

HEADER = """% a comment
@RELATION 'a name' % another
@attribute 'the size' real
@attribute count integer [0,9]
@attribute colour {red, 'dark, blue', '?', light green}
@attribute flag {0,1}
@attribute flipped {1,0}
@attribute note string
@data
"""
DENSE = r"""1.5,2,'dark, blue',1,0,'it\'s'
?, 0 ,red,0,1,?

% between the rows
-1e3	7	'?'	0	0	"50% \"off\"" % after a row
0,0,light green,1,1,O'Brien
"""
SPARSE = r"""{0 1.5,1 2,2 'dark, blue',3 1,4 0,5 'it\'s'}
{0 ?}
{ 1 7, 0 -1e3, 2 '?', 4 0, 5 "50% \"off\"" } % after a row
{2 'light green',3 1,5 O'Brien}
"""
EXPECTED = {
    "the size": [1.5, None, -1000, 0],
    "count": [2, 0, 7, 0],
    "colour": ["dark, blue", "red", "?", "light green"],
    "flag": [1, 0, 0, 1],
    "flipped": [0, 1, 0, 1],
    "note": ["it's", None, '50% "off"', "O'Brien"],
}
BAGS = r"""@relation bags
@attribute id {first,second}
@attribute bag relational
  @attribute a numeric
  @attribute b {x,y}
@end bag
@attribute label {0,1}
@data
first,"1,x\n2,y",1
second,"3,y\n4,?",0
"""


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("rows", [DENSE, SPARSE], ids=["dense", "sparse"])
def test_dense_and_sparse_rows_give_the_same_table(tmp_path, rows, line_end, sparse):
    path = write(tmp_path, (HEADER + rows).replace("\n", line_end), "no-extension")
    table = read_table(path, sparse=sparse)
    assert contents(table) == EXPECTED
    assert list(table["colour"].cat.categories) == ["red", "dark, blue", "?", "light green"]
    for name, dtype in {"the size": float, "count": int, "flag": int, "flipped": int}.items():
        assert table[name].dtype == (pd.SparseDtype(dtype, 0) if sparse else dtype)


@pytest.mark.parametrize(
    ("form", "text", "moment"),
    [
        ("", "2024-02-01T10:20:30", "2024-02-01 10:20:30"),
        ("dd/MM/yyyy", "01/02/1631", "1631-02-01"),
        ("\"yyyy-MM-dd'T'HH:mm:ss.SSS\"", "2024-02-01T10:20:30.250", "2024-02-01 10:20:30.25"),
        ("'yy-MM-dd HH:mm z'", "'99-01-31 00:01 +0430'", "1999-01-30 19:31Z"),
        ("'yyyy-MM-dd HH:mm Z'", "'1999-01-31 00:01 UTC'", "1999-01-31 00:01Z"),
    ],
)
def test_dates_follow_their_declared_format(tmp_path, form, text, moment):
    path = write(tmp_path, f"@relation r\n@attribute day date {form}\n@data\n{text}\n?\n")
    assert contents(read_table(path)) == {"day": [pd.Timestamp(moment), None]}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,red,0,1", "5 values for 6 attributes"),
        ("1,2,red,0,1,a,b", "7 values for 6 attributes"),
        ("1,,red,0,1,a", "'count' has '', which is not a number"),
        ("big,2,red,0,1,a", "'the size' has 'big', which is not a number"),
        ("1,2,Red,0,1,a", "has 'Red', which is not one of its declared values ('red', "),
        ("1,2,red,0,1,'open", "Check its quotes"),
        ("{6 1}", "position 6 is past the last one, 5"),
        ("{1 1,0 2,1 3}", "position 1 is given twice"),
        ("{0 1,1", "cannot read the row"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(tmp_path, row, message):
    with pytest.raises(FileFormatError, match="line 12: .*" + re.escape(message)):
        read_table(write(tmp_path, f"{HEADER}{{}}\n\n{row}\n{{}}\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2", "line 1: ARFF starts with @relation"),
        ("@relation r\n@attribute a real", "ends before its @data line"),
        ("@relation r\n@attribute a crap\n@data", "line 2: attribute 'a' has the unknown type"),
        ("@relation r\n@attribute a {x,x}\n@data", "line 2: .* lists the value 'x' twice"),
        ("@relation r\n@attribute a real\n@attribute a real", "line 3: 'a' is declared twice"),
        ("@relation r\n@attribute a date qq\n@data", "line 2: .* 'qq' in its date format"),
    ],
)
def test_a_bad_header_is_refused(tmp_path, text, message):
    with pytest.raises(FileFormatError, match=message):
        read_table(write(tmp_path, text, "table.ARFF"))


def test_row_weights_are_left_out_with_a_warning(tmp_path):
    path = write(tmp_path, "@relation r\n@attribute a real\n@data\n1,{5}\n{0 2}, {3}\n")
    with pytest.warns(BayesNetWarning, match="weights"):
        assert contents(read_table(path)) == {"a": [1, 2]}


def test_bags_are_flattened_either_way_without_their_names(tmp_path):
    path = write(tmp_path, BAGS)
    by_rows = {"a": [1, 2, 3, 4], "b": ["x", "y", "y", None], "label": [1, 1, 0, 0]}
    joined = {"a_1": [1, 3], "b_1": ["x", "y"], "a_2": [2, 4], "b_2": ["y", None], "label": [1, 0]}
    assert contents(read_table(path, bags="rows")) == by_rows
    assert contents(read_table(path, bags="concat")) == joined
    with pytest.raises(FileFormatError, match=r"bags='concat'.*bags='rows'"):
        read_table(path)


def test_bags_of_different_sizes_cannot_be_joined(tmp_path):
    with pytest.raises(FileFormatError, match="line 10: this bag has 1 inner rows"):
        read_table(write(tmp_path, BAGS.replace(r"\n4,?", "")), bags="concat")


def one_column(tmp_path, declared, *rows):
    text = "\n".join([f"@relation r\n@attribute a {declared}\n@data", *rows])
    return read_table(write(tmp_path, text))["a"].tolist()


@pytest.mark.parametrize(
    ("pattern", "text", "moment"),
    [  # The moments are those that SimpleDateFormat gives in Java 17.
        ("mm:ss.S", "1:2.7", "1970-01-01 00:01:02.007"),
        ("yyyyMMddHHmm", "201502031607", "2015-02-03 16:07"),
        ("d/M/yy", "3/4/1905", "1905-04-03"),
        ("EEE MMM dd HH:mm:ss zzz yyyy", "Wed Jul 04 12:08:56 EDT 2001", "2001-07-04 16:08:56Z"),
        ("d MMM yyyy G", "4 JULY 2001 AD", "2001-07-04"),
        ("hh 'o''clock' a, zzzz", "12 o'clock AM, Pacific Standard Time", "1970-01-01 08:00Z"),
        ("K:mm a", "0:08 PM", "1970-01-01 12:08"),
        ("kk:mm", "24:05", "1970-01-01 00:05"),
        ("yyyy.DDD XXX", "2004.366 +05:30", "2004-12-30 18:30Z"),
        ("yyyy z", "2004 GMT-3:30", "2004-01-01 03:30Z"),
        ("YYYY-'W'ww-u", "2001-W27-3", "2001-07-04"),
        ("yyyy-MM F E", "2001-07 2 Tue", "2001-07-10"),
        ("yyyy-MM W E", "2001-08 2 Tue", "2001-08-07"),
    ],
)
def test_dates_are_read_as_java_reads_them(tmp_path, pattern, text, moment):
    assert one_column(tmp_path, f'date "{pattern}"', f'"{text}"') == [pd.Timestamp(moment)]


@pytest.mark.parametrize("years_back", [79, 60, 0, -19])
def test_a_two_digit_year_lies_between_80_years_ago_and_20_ahead(tmp_path, years_back):
    year = pd.Timestamp.now().year - years_back
    assert one_column(tmp_path, "date yy", f"{year % 100:02}")[0].year == year


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("yyyy-MM-dd", "2001-02-29"),
        ("E yyyy-MM-dd", "Mon 2001-07-04"),
        ("h a", "13 PM"),
        ("HH a", "10 PM"),
        ("ss.S", "01.123456"),
        ("HH z", "10 IST"),
    ],
)
def test_an_impossible_or_ambiguous_date_is_refused(tmp_path, pattern, text):
    with pytest.raises(FileFormatError, match=f"line 4: .* not a date in the form {pattern}"):
        one_column(tmp_path, f"date '{pattern}'", f"'{text}'")


def test_text_past_the_date_format_is_left_out_with_a_warning(tmp_path):
    with pytest.warns(BayesNetWarning, match="go on past their format"):
        assert one_column(tmp_path, "date yyyy", "2001-07") == [pd.Timestamp("2001")]


@pytest.mark.parametrize(
    ("declared", "row", "value"),
    [
        ("string", r"'\a\b\v\0\60\377\400\q\u001E'", "\a\b\v\x000\xff 0q\x1e"),
        ("numeric%why", "2%because", 2),
        ("{p,q}", "q%,p", "q"),
        ("{5%,9%}", "9% % Weka would need quotes", "9%"),
        ("{p,p\u2003}", "p\u2003", "p\u2003"),
        ("{p,q}", "q\u00a0", "q"),
        ("string", "{0 p\u3000q}", "p\u3000q"),
    ],
)
def test_escapes_comments_and_unicode_spaces(tmp_path, declared, row, value):
    assert one_column(tmp_path, declared, row) == [value]


@pytest.mark.parametrize("declared", ["real", "{7,8}", "string", "date", "date y", "real [0,9]"])
def test_attribute_weights_are_left_out_with_a_warning(tmp_path, declared):
    plain = one_column(tmp_path, declared, "{}")
    with pytest.warns(BayesNetWarning, match="weights to the attributes 'a'") as caught:
        assert one_column(tmp_path, f"{declared} {{1.0E-4}} % light", "{}") == plain
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("relation", "labels"),
    [
        ("run -C 3: -C 1", "a"),
        ("run -C 3: no options", ""),
        ("s-weka.filters.unsupervised.instance.Randomize-S42:-C -1", "c"),
        ("s: -c 1 -C +2", "ab"),
        ("s -C 2", "ab"),
    ],
)
def test_meka_options_are_those_after_the_first_colon(recwarn, relation, labels):
    assert meka_labels(relation, list("abc"), "s.arff") == list(labels)
    assert not recwarn

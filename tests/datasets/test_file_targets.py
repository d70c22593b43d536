import gzip
from contextlib import nullcontext

import pandas as pd
import pytest

from bayesnet_mlc.datasets.read import read_dataset
from bayesnet_mlc.errors import BayesNetError, BayesNetWarning, FileFormatError
from tests.datasets.samples import contents, write

pytestmark = pytest.mark.filterwarnings("error::bayesnet_mlc.errors.BayesNetWarning")


def write_arff(folder, relation="plain"):
    attributes = "".join(f"@attribute {name} {{0,1}}\n" for name in "abcd")
    return write(folder, f"@relation '{relation}'\n{attributes}@data\n{{1 1}}\n", "songs-test.arff")


def write_labels(folder, name, labels):
    inner = "".join(f'<label name="{label}">' for label in labels) + "</label>" * len(labels)
    xml = f'<labels xmlns="http://mulan.sourceforge.net/labels">{inner}</labels>'.encode()
    write(folder, gzip.compress(xml) if name.endswith(".gz") else xml, name)


def labels_of(path, *targets):
    return "".join(read_dataset(path, *targets)[1].columns)


def test_targets_come_from_the_caller_then_mulan_then_meka_then_the_last_column(tmp_path):
    with pytest.warns(BayesNetWarning, match="the last one, 'd', was taken"):
        assert read_dataset(write_arff(tmp_path))[1].name == "d"
    assert labels_of(write_arff(tmp_path, "songs: -I 0 -C -3")) == "bcd"
    path = write_arff(tmp_path, "songs: -C 2")
    assert labels_of(path) == "ab"
    write_labels(tmp_path, "other.xml", "ad")
    assert labels_of(path) == "ad"
    write_labels(tmp_path, "songs.xml.gz", "dc")
    write_labels(tmp_path, "songs-t.xml", "az")
    write(tmp_path, "<not xml", "notes.xml")
    assert labels_of(path) == "cd"
    assert labels_of(path, ["c", "a"]) == "ca"


def test_doubt_about_the_targets_is_never_silent(tmp_path):
    with pytest.raises(FileFormatError, match="-C 9 in @relation, but has only 4"):
        read_dataset(write_arff(tmp_path, "songs: -C 9"))
    with pytest.warns(BayesNetWarning, match="Weka has filtered it since"):
        read_dataset(write_arff(tmp_path, "songs: -C 2-weka.filters.Remove-R1"))
    with pytest.warns(BayesNetWarning, match="the last one"):
        read_dataset(write_arff(tmp_path, "songs-weka.filters.AddNoise -C 2"))
    path = write_arff(tmp_path, "songs: -C 2")
    write_labels(tmp_path, "songs-test.xml", "az")
    with pytest.warns(BayesNetWarning, match="passed over.* has no 'z'"):
        read_dataset(path)
    write(tmp_path, "<labels>", "songs-test.xml")
    with pytest.raises(FileFormatError, match="not well-formed"):
        read_dataset(path)


def test_two_label_files_that_fit_equally_are_refused(tmp_path):
    write_labels(tmp_path, "x.xml", "ab")
    write_labels(tmp_path, "y.xml", "cd")
    with pytest.raises(FileFormatError, match=r"'x.xml', 'y.xml' fit .* equally"):
        read_dataset(write_arff(tmp_path))


def test_a_name_gives_a_series_and_a_list_gives_labels(tmp_path):
    path = write(tmp_path, "x,Ill\n1,yes\n2,no\n")
    X, y = read_dataset(path, "ill")
    assert (list(X), y.name, list(y)) == (["x"], "Ill", ["yes", "no"])
    assert contents(read_dataset(path, ["Ill"])[1]) == {"Ill": [1, 0]}
    with pytest.raises(BayesNetError, match=r"targets names 'Il'.*Did you mean 'Ill'"):
        read_dataset(path, "Il")
    with pytest.raises(BayesNetError, match="each once"):
        read_dataset(path, ["x", "x"])


def test_labels_are_integers_however_they_were_typed(tmp_path):
    text = (
        "a,b,c,d,e,gap,many\n1,Yes,TRUE,y,1.0,yes,x\n0,no,false,N,No,?,y\n1,YES,True,Y,true,no,z\n"
    )
    Y = read_dataset(write(tmp_path, text), [*"abcde", "gap", "many"])[1]
    pd.testing.assert_frame_equal(Y[list("abcde")], pd.DataFrame({k: [1, 0, 1] for k in "abcde"}))
    assert contents(Y[["gap", "many"]]) == {"gap": [1, None, 0], "many": ["x", "y", "z"]}


def test_sparse_features_come_with_dense_labels(tmp_path):
    X, Y = read_dataset(write_arff(tmp_path, "songs: -C -2"), sparse=True)
    assert X.sparse.to_coo().toarray().tolist() == [[0, 1]]
    assert list(Y.dtypes) == [int, int]


@pytest.mark.parametrize(
    "cell",
    ["pop;rock", "pop、rock", "pop，rock", "Rock | pop", '"pop, rock"', "\"['pop', 'rock']\""],
)
def test_a_column_of_tags_becomes_labels(tmp_path, cell):
    path = write(tmp_path, f"x,tags\n1,rock\n2,{cell}\n3,\n4,pop\n")
    with pytest.warns(BayesNetWarning, match="was read as tags"):
        X, Y = read_dataset(path, "tags")
    assert list(X) == ["x"]
    assert contents(Y) == {"pop": [0, 1, 0, 1], "rock": [1, 1, 0, 0]}
    assert read_dataset(path, "tags", tag_separator=None)[1].nunique() == 3


def test_named_separators_split_numbered_tags(tmp_path):
    Y = read_dataset(write(tmp_path, "x;tags\n1;1,2\n2;2\n"), "tags", tag_separator=",")[1]
    assert contents(Y) == {"1": [1, 0], "2": [1, 1]}


@pytest.mark.parametrize("separator", [" ", "/", "+"])
def test_a_separator_that_names_may_hold_is_asked_about(tmp_path, separator):
    path = write(tmp_path, "x,y\n1,a b\n2,b c\n3,a\n4,c\n".replace(" ", separator))
    with pytest.raises(FileFormatError, match=r"may list tags.*tag_separator="):
        read_dataset(path, "y")
    assert list(read_dataset(path, "y", tag_separator=separator)[1]) == ["a", "b", "c"]
    grades = "x,y\n1,very good\n2,good\n3,bad\n4,very bad\n".replace(" ", separator)
    assert read_dataset(write(tmp_path, grades), "y")[1].nunique() == 4


@pytest.mark.parametrize("form", ['"[{}, {}]"', "[{} {}]", "[{}. {}.]"])
def test_lists_of_flags_are_labels(tmp_path, form):
    path = write(tmp_path, f"x,y\n1,{form.format(0, 1)}\n2,{form.format(1, 1)}\n")
    with pytest.warns(BayesNetWarning, match="read as tags"):
        assert contents(read_dataset(path, "y")[1]) == {"y_1": [0, 1], "y_2": [1, 1]}


def test_class_names_with_commas_are_not_tags(tmp_path):
    path = write(tmp_path, "x;town\n1;Salem, OR\n2;Portland, OR\n3;Portland, ME\n")
    with pytest.warns(BayesNetWarning, match="kept as one class"):
        assert read_dataset(path, "town")[1].nunique() == 3


@pytest.mark.parametrize(
    "cells",
    [
        ['["a, b", "c\\u00e9"]', '["cé"]', "[]"],
        ["['a, b', 'cé']", "['cé']", ""],
        ["['a, b' 'cé']", "('cé',)", "[]"],
    ],
    ids=["JSON", "Python", "NumPy"],
)
def test_lists_keep_their_tags_whole(tmp_path, cells):
    path = write(tmp_path, pd.DataFrame({"x": [1, 2, 3], "tags": cells}).to_csv(index=False))
    with pytest.warns(BayesNetWarning, match="read as tags in lists"):
        assert contents(read_dataset(path, "tags")[1]) == {"a, b": [1, 0, 0], "cé": [1, 1, 0]}


def test_numbered_tags_are_not_taken_for_decimal_commas(tmp_path):
    path = write(
        tmp_path, "so glad\t2\tk1\nwhy, though?\t2,3\tk2\noh\t3\tk3\nno\t3,10\tk4\nhm\t10\tk5\n"
    )
    with pytest.warns(BayesNetWarning, match="read as tags"):
        X, Y = read_dataset(path, "tags", names=["text", "tags", "id"], drop=["id"])
    assert list(X) == ["text"]
    assert contents(Y) == {"10": [0, 0, 0, 1, 1], "2": [1, 1, 0, 0, 0], "3": [0, 1, 1, 1, 0]}


@pytest.mark.parametrize("separator", ["auto", ";"])
def test_tags_are_split_beside_other_targets_and_keep_clear_of_their_names(tmp_path, separator):
    path = write(tmp_path, "x,tags,new\n1,old;new,yes\n2,new,no\n3,old,no\n")
    with pytest.warns(BayesNetWarning) if separator == "auto" else nullcontext():
        Y = read_dataset(path, ["tags", "new"], tag_separator=separator)[1]
    assert contents(Y) == {"tags=new": [1, 1, 0], "old": [1, 0, 1], "new": [1, 0, 0]}


@pytest.mark.parametrize(
    "codes", [["1.1", "1.10", "2"], ["007", "012", "100"], ["38.1", "038.1", "5"]]
)
def test_classes_that_numbers_would_alter_stay_text(tmp_path, codes):
    path = write(tmp_path, "x,y\n" + "".join(f"0.5,{code}\n" for code in codes))
    assert list(read_dataset(path, "y")[1]) == codes


def test_tick_boxes_are_labels_and_features(tmp_path):
    X, Y = read_dataset(write(tmp_path, "n,f,a,b\n1,x,X,☑\n2,,,☐\n3,✓,?,☐\n"), ["a", "b"])
    assert contents(X)["f"] == [1, 0, 1]
    assert contents(Y) == {"a": [1, 0, None], "b": [1, 0, 0]}


def test_a_label_that_never_says_no_is_a_tick_box_unless_another_does(tmp_path):
    path = write(tmp_path, "x,a,Tea,c,d\n1,yes,tea,,0\n2,,,,\n")
    with pytest.warns(BayesNetWarning, match="an empty cell was taken for no"):
        Y = read_dataset(path, ["a", "Tea", "c"])[1]
    assert contents(Y) == {"a": [1, 0], "Tea": [1, 0], "c": [0, 0]}
    assert contents(read_dataset(path, ["a", "d"])[1]) == {"a": [1, None], "d": [0, None]}

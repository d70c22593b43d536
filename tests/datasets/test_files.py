import gzip
import os
import stat

import pytest

from bayesnet_mlc import limits
from bayesnet_mlc._files import atomic_write, parse_xml, read_bytes, read_text
from bayesnet_mlc.errors import BayesNetError, FileFormatError, TooLargeError
from tests.datasets.samples import write


@pytest.mark.parametrize("text", ["café\n", "a\nGröße €5 “x”\n", "a\n" * 2**19 + "b\né\n"], ids=len)
def test_text_is_utf8_unless_its_encoding_is_named(tmp_path, text):
    for encoding in ("utf-8", "utf-8-sig"):
        assert read_text(write(tmp_path, text, encoding=encoding)) == text
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        path = write(tmp_path, text, encoding=encoding)
        assert read_text(path, encoding) == text
        with pytest.raises(FileFormatError, match=r"not utf-8 text.*encoding="):
            read_text(path)


def test_a_character_across_the_end_of_a_block_is_whole(tmp_path):
    text = "a" + "é" * 2**19 + "\n"
    assert read_text(write(tmp_path, text)) == text


def test_another_encoding_can_be_named(tmp_path):
    path = write(tmp_path, "Привет", encoding="cp1251")
    assert read_text(path, "cp1251") == "Привет"
    with pytest.raises(FileFormatError, match=r"not utf-8 text.*encoding="):
        read_text(path, "utf-8")
    with pytest.raises(BayesNetError, match="Unknown encoding 'klingon'"):
        read_text(path, "klingon")


def test_gzip_is_known_by_its_content(tmp_path):
    assert read_bytes(write(tmp_path, gzip.compress(b"abc"), "plain.txt")) == b"abc"
    assert read_bytes(write(tmp_path, b"abc", "false.gz")) == b"abc"
    with pytest.raises(FileFormatError, match="cut-off gzip"):
        read_bytes(write(tmp_path, gzip.compress(b"abc" * 99)[:-9]))
    with pytest.raises(FileNotFoundError):
        read_bytes(tmp_path / "absent")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_is_exact(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    assert len(read_bytes(write(tmp_path, pack(b"a" * 100)))) == 100
    with pytest.raises(TooLargeError, match="more than 100 bytes"):
        read_bytes(write(tmp_path, pack(b"a" * 101)))


def test_xml_may_have_a_doctype_and_nest_up_to_the_limit():
    assert parse_xml(b"<!DOCTYPE a [<!ELEMENT a (b)*>]><a><b/></a>", "f").tag == "a"
    assert parse_xml(b"<a>" * 100 + b"</a>" * 100, "f").tag == "a"
    with pytest.raises(TooLargeError, match="more than 100 deep"):
        parse_xml(b"<a>" * 101 + b"</a>" * 101, "f")


@pytest.mark.parametrize("data", [b"", b"<a><b></a>", b"<?xml version='1.0' encoding='no'?><a/>"])
def test_broken_xml_is_refused(data):
    with pytest.raises(FileFormatError, match="f is not well-formed XML"):
        parse_xml(data, "f")


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = write(tmp_path, "old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_written_file_has_the_usual_permissions_or_keeps_its_own(tmp_path):
    private, usual = write(tmp_path, "", "private"), write(tmp_path, "", "usual")
    private.chmod(0o600)
    for path in (private, tmp_path / "new"):
        with atomic_write(path) as file:
            file.write(b"new")
        assert path.read_bytes() == b"new"
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert (tmp_path / "new").stat().st_mode == usual.stat().st_mode


def test_a_missing_folder_is_reported_under_the_users_name(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"model\.bnm"),
        atomic_write(tmp_path / "no/model.bnm"),
    ):
        pass

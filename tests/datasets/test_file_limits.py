"""Hostile sizes, at the real limits, in a process that has little memory to spare."""

import gzip
import json
import re
import subprocess
import sys
import zipfile

import pytest

from tests.datasets.samples import write, write_workbook

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")

CAPPED_READER = """
import json, pathlib, resource, sys
import python_calamine
from bayesnet_mlc.datasets.read import read_dataset, read_table
from bayesnet_mlc.errors import BayesNetError

folder = pathlib.Path(sys.argv[1])
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 300 * 2**20,) * 2)
outcomes = {}
for path in folder.glob("*/table.*"):
    try:
        if path.suffix != ".xml":
            read_dataset(path)
    except BayesNetError as error:
        outcomes[path.parent.name] = f"{type(error).__name__}: {error}"
outcomes["sparse"] = read_table(folder / "wide/table.arff", sparse=True).shape
print(json.dumps(outcomes))
"""
LAUGHS = "<!DOCTYPE a [<!ENTITY e0 'ha'>{}]><a>&e9;</a>".format(
    "".join(f"<!ENTITY e{k + 1} '{f'&e{k};' * 10}'>" for k in range(9))
)
REFUSALS = {
    "gzip": "TooLargeError: .* more than 2,147,483,648 bytes once decompressed",
    "line": "TooLargeError: .* has a line of over",
    "xlsx size": "TooLargeError: .* more than 2,147,483,648 bytes once decompressed",
    "xlsx entities": "FileFormatError: .* (cannot be read as a workbook|is empty)",
    "xlsx rows": "FileFormatError: .* more than 1,048,576 rows",
    "xlsx corner": "TooLargeError: .* 1,000,000 rows and 16,384 columns.*far from its table",
    "nesting": "TooLargeError: .* more than 100 deep",
    "entities": "FileFormatError: .* declares XML entities",
    "wide": "TooLargeError: .* 100,000 rows and 3,000 columns.*sparse=True",
}


def change_sheet(folder, change, stated_size=None):
    path = write_workbook(folder, data=[["x", "y"], [1, 2]])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, change(content) if name == sheet else content)
        if stated_size:  # A member never unpacks to more than the size that the archive states.
            archive.getinfo(sheet).file_size = stated_size


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    root = tmp_path_factory.mktemp("hostile")
    for name in REFUSALS:
        (root / name).mkdir()
    write(root / "gzip", gzip.compress(b"0" * 2**24) * 1000)
    write(root / "line", gzip.compress(b"0" * 2**24) * 25)
    change_sheet(root / "xlsx size", bytes, stated_size=2**35)
    change_sheet(root / "xlsx entities", lambda _: LAUGHS)
    change_sheet(root / "xlsx rows", lambda xml: xml.replace(b'row r="2"', b'row r="9999999999"'))
    change_sheet(root / "xlsx corner", lambda xml: xml.replace(b'"B2"', b'"XFD1000000"'))
    for name, xml in {"nesting": "<a>" * 10**7, "entities": LAUGHS}.items():
        write(root / name, "x,y\n1,2\n")
        write(root / name, gzip.compress(xml.encode(), 1), "table.xml")
    attributes = "".join(f"@attribute a{k} numeric\n" for k in range(3000))
    write(root / "wide", f"@relation r\n{attributes}@data\n" + "{7 1}\n" * 10**5, "table.arff")
    run = subprocess.run(
        [sys.executable, "-c", CAPPED_READER, root], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", REFUSALS)
def test_a_bomb_is_refused_without_being_held(outcomes, name):
    assert re.match(REFUSALS[name], outcomes[name])


def test_a_sparse_file_is_never_dense_on_the_way(outcomes):
    assert outcomes["sparse"] == [100_000, 3000]

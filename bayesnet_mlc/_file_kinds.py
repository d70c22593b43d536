"""Saying what a file is, when it is not what its reader wants."""

import re
from pathlib import Path

from bayesnet_mlc._files import open_bytes
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.errors import BayesNetError

MODEL, NETWORK, TABLE, PICKLE = "a saved model", "a network file", "a table", "a pickle"
_READERS = {
    MODEL: "It is read by load, or as a command's MODEL or SOURCE.",
    NETWORK: "It is read by read_network, or as a command's SOURCE.",
    TABLE: "It is read by read_dataset, or as a command's DATA.",
}

_START_BYTES = 2**10  # Every mark below comes well before this.
_BY_START = {
    rb"(?s)PK\x03\x04.{26}model\.json": MODEL,
    rb"PAR1\x15|\xd0\xcf\x11\xe0": TABLE,
    rb"\x80[\x02-\x05]": PICKLE,
    rb"(?s)PK\x03\x04.{26}mimetypeapplication/vnd.oasis": "an OpenDocument file",
    rb"%PDF-": "a PDF document",
    rb"ARROW1\0|FEA1\0": "a Feather file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x89HDF|MATLAB \d": "an HDF5 or MATLAB file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\$FL[23]@|<stata_dta>|\0{12}\xc2\xea\x81": "an SPSS, Stata or SAS file",
    rb"(RDX\d\n)?X\n\0\0": "an R data file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "packed, but not with gzip",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a": "a picture",
}
_BY_ENDING = {
    ending: kind
    for endings, kind in {
        "csv tsv arff xlsx xls parquet jsonl ndjson svm libsvm svmlight": TABLE,
        "bif xmlbif bifxml net hugin xdsl": NETWORK,
        "pkl pickle joblib": PICKLE,
        "onnx pmml skops": "a model in another program's format",
        "dsc dne neta uai": "a network in another program's format",
        "dot gv graphml": "a graph without probabilities",
        "orc avro npz": "an ORC, Avro or NumPy file",
        "yaml yml toml": "a YAML or TOML document",
        "md docx rtf pptx": "a document",
    }.items()
    for ending in endings.split()
}


def ending_of(path: FilePath) -> str:
    """Give a file's extension in lower case, without its point or a further ``.gz``."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix.removeprefix(".")


def kind_by_start(path: FilePath) -> str | None:
    """Say what a file's first bytes show it to be, if they do."""
    with open_bytes(path) as stream:
        start = stream.read(_START_BYTES)
    return next((kind for mark, kind in _BY_START.items() if re.match(mark, start)), None)


def kind_by_ending(path: FilePath) -> str | None:
    """Say what a file's name promises. Content counts for more, so this only explains a failure."""
    return _BY_ENDING.get(ending_of(path))


def spare_table(path: FilePath) -> None:
    """Refuse to write a model, a network or a page over a user's data."""
    is_filled = Path(path).is_file() and Path(path).stat().st_size > 0
    if is_filled and (kind_by_start(path) or kind_by_ending(path)) == TABLE:
        raise BayesNetError(f"{path} is a table, and would be lost. Choose another name.")


def mismatch(path: FilePath, wanted: str, remedy: str) -> str | None:
    """Word the cause and the remedy, if a file that could not be read is known as another kind."""
    if kind := kind_by_start(path):
        cause = f"it is {kind}"
    else:
        kind = kind_by_ending(path)
        cause = f"its ending, '.{ending_of(path)}', is that of {kind}"
    if kind in (None, wanted):
        return None
    if wanted == TABLE:
        wanted = "a table that can be read"
    elif wanted == NETWORK and kind != PICKLE:
        wanted = "a BIF, XMLBIF, NET or XDSL file"
    elif kind == PICKLE:
        remedy = "That could run code. If you trust it, unpickle it and pass the model to save."
    return f"{path} is not {wanted}: {cause}. {_READERS.get(kind, remedy)}"

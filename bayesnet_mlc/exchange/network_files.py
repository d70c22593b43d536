"""Networks to and from the files of other tools."""

from bayesnet_mlc._files import read_text
from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.exchange.bif import parse_bif
from bayesnet_mlc.network.network import Network


def read_network(path: FilePath) -> Network:
    """Read a BIF file, gzipped or not."""
    return Network(declaration.to_cpd() for declaration in parse_bif(read_text(path)))

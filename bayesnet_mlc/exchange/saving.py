"""Models and networks in one file that holds no code."""

from collections.abc import Collection
from typing import Any

from bayesnet_mlc._typing import FilePath
from bayesnet_mlc.analysis.conformal import Conformal
from bayesnet_mlc.errors import BayesNetError, FileFormatError
from bayesnet_mlc.exchange.archive import read_archive, write_archive
from bayesnet_mlc.exchange.codec import Decoder, Encoder
from bayesnet_mlc.exchange.foreign import UnloadableError
from bayesnet_mlc.models.base import network_of


def save(model: Any, path: FilePath, *, trusted: Collection[str] = ()) -> None:
    """Write a fitted model, a network or a mixture, whole or not at all.

    The file is JSON and arrays, with a format version and a checksum. Every later release reads it.

    Parameters
    ----------
    model : fitted model, Network, Mixture, Pool or Conformal
        Or a scikit-learn Pipeline that ends in such a model. Its other steps are stored by skops.
    path : path
        By custom it ends in ``.bnm``.
    trusted : list of str
        Types inside a foreign node classifier that skops does not trust by default. Without them
        such a model is refused now rather than at `load`, and the error lists them.

    """
    steps = [list(step) for step in getattr(model, "steps", ())]
    _check_root(steps[-1][1] if steps else model)
    encoder = Encoder(_type_names(trusted))
    content = {"shared": encoder.shared, "root": encoder.encode(steps or model)}
    _check_loadable(content, encoder, _type_names(trusted))
    write_archive(path, content, encoder.arrays)


def load(path: FilePath, *, trusted: Collection[str] = ()) -> Any:
    """Read what `save` wrote. It predicts exactly as it did before, and loading runs no code.

    Parameters
    ----------
    path : path
    trusted : list of str
        Types inside a foreign node classifier that skops may build besides those that it trusts.
        Name them only for a file whose source you trust.

    Raises
    ------
    FileFormatError
        If the file is cut off, altered, not a saved model, or from a newer release.
    """
    names = _type_names(trusted)
    document, arrays = read_archive(path)
    try:
        decoder = Decoder(document["shared"], arrays, names, document["version"])
        model = decoder.decode(document["root"])
        if isinstance(model, list) and model and all(isinstance(step, list) for step in model):
            from sklearn.pipeline import Pipeline

            model = Pipeline([(name, step) for name, step in model])
        _check_root(model[-1] if hasattr(model, "steps") else model)
    except UnloadableError:
        raise
    except Exception as error:  # Constructors in several libraries see the file's values.
        raise FileFormatError(
            f"{path} does not describe a valid model ({type(error).__name__}: {error}). It was "
            "altered, or made by another program. Save the model again."
        ) from error
    return model


def _check_root(root: Any) -> None:
    network_of(root.model if isinstance(root, Conformal) else root)


def _check_loadable(content: dict[str, Any], encoder: Encoder, trusted: list[str]) -> None:
    """Fail now, while the model is still at hand, rather than when the file is needed."""
    try:
        Decoder(content["shared"], encoder.arrays, trusted).decode(content["root"])
    except BayesNetError:
        raise
    except Exception as error:
        raise BayesNetError(
            f"This model could not be loaded again ({error}), so it was not saved. Keep its states "
            "to numbers, text and dates, and its attributes as fit left them."
        ) from error


def _type_names(trusted: Collection[str]) -> list[str]:
    if not isinstance(trusted, list | tuple | set) or not all(isinstance(n, str) for n in trusted):
        raise BayesNetError(f"trusted must be a list of type names, not {trusted!r}.")
    return list(trusted)

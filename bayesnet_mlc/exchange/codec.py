"""Objects to JSON values and array bytes, and back.

JSON's own values stand for themselves. Anything else is ``{"type": tag, field: value, ...}``,
with a tag from a fixed list: a file never names code.
"""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayesnet_mlc.decisions.joint import FunctionLoss
from bayesnet_mlc.errors import BayesNetError
from bayesnet_mlc.exchange.archive import VERSION
from bayesnet_mlc.exchange.foreign import dump_classifier, load_classifier
from bayesnet_mlc.exchange.migrations import migrated
from bayesnet_mlc.exchange.model_records import ESTIMATORS, estimator_record, model_records
from bayesnet_mlc.exchange.value_records import LATE_VALUE_RECORDS, VALUE_RECORDS
from bayesnet_mlc.models.base import NetworkClassifier
from bayesnet_mlc.network.cpd import CPD
from bayesnet_mlc.network.network import Network

_DTYPES = {
    name: np.dtype(name).newbyteorder("<")
    for name in (
        "bool",
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *("float16", "float32", "float64"),
        *(f"{kind}64[{u}]" for kind in ("datetime", "timedelta") for u in ("s", "ms", "us", "ns")),
    )
}


class Encoder:
    """Collects the shared objects and the array bytes of what it encodes."""

    def __init__(self, trusted: Collection[str]) -> None:
        self.shared: list[Any] = []
        self.arrays = bytearray()
        self._trusted = trusted
        self._places: dict[int, int] = {}
        self._records = model_records()
        self._tags = {record.cls: tag for tag, record in self._records.items()}
        self._values = VALUE_RECORDS | {tag: make() for tag, make in LATE_VALUE_RECORDS.items()}
        self._records |= self._values

    def encode(self, value: Any, where: str = "") -> Any:
        """Give a JSON value. ``where`` is the root's field in which this one lies."""
        if isinstance(value, np.datetime64 | np.timedelta64):
            value = pd.Index([value])[0]
        elif isinstance(value, np.generic):
            value = value.item()
        if value is None or type(value) in (str, bool, int):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, list):
            return [self.encode(item, where) for item in value]
        if isinstance(value, np.ndarray) and value.dtype.name in _DTYPES:
            start = self._append(value.astype(_DTYPES[value.dtype.name], copy=False).tobytes())
            return {"type": "array", "dtype": value.dtype.name, "shape": value.shape, "at": start}
        if id(value) in self._places:
            return {"type": "shared", "at": self._places[id(value)]}
        # A subclass of one of our classes has no tag, as its behaviour would be lost.
        if tag := self._tags.get(type(value)) or self._value_tag(value):
            return self._record(tag, value, where)
        if hasattr(value, "fit") and not isinstance(value, type | NetworkClassifier | Network):
            data = dump_classifier(value, self._trusted)
            return {"type": "skops", "size": len(data), "at": self._append(data)}
        raise _cannot_save(value, where)

    def _value_tag(self, value: Any) -> str | None:
        return next((t for t, kind in self._values.items() if isinstance(value, kind.cls)), None)

    def _record(self, tag: str, value: Any, where: str) -> dict[str, Any]:
        record = self._records[tag]
        fields = record.fields(value).items()
        encoded = {"type": tag} | {name: self.encode(item, where or name) for name, item in fields}
        if not record.shared:
            return encoded
        self._places[id(value)] = len(self.shared)
        self.shared.append(encoded)
        return self.encode(value)

    def _append(self, data: bytes) -> int:
        self.arrays += data
        return len(self.arrays) - len(data)


class Decoder:
    """Rebuilds what an `Encoder` gave. A shared object may hold only earlier ones."""

    def __init__(
        self,
        shared: list[Any],
        arrays: bytes | bytearray,
        trusted: Collection[str],
        version: int = VERSION,
    ) -> None:
        self._version = version
        self._arrays, self._bytes_left, self._trusted = memoryview(arrays), len(arrays), trusted
        self._shared: list[Any] = []
        self._records = model_records(estimators=()) | VALUE_RECORDS
        for entry in shared:
            if not self._records[entry["type"]].shared:
                raise ValueError(f"a {entry['type']} cannot be shared")
            self._shared.append(self.decode(entry))

    def decode(self, value: Any) -> Any:
        """Give the object for a JSON value."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        tag = value["type"]
        if tag == "shared":
            return self._shared[_count(value["at"])]
        if tag == "array":
            dtype, shape = _DTYPES[value["dtype"]], list(map(_count, value["shape"]))
            data = self._take(value["at"], math.prod(shape) * dtype.itemsize)
            return np.frombuffer(data, dtype).astype(value["dtype"]).reshape(shape)
        if tag == "skops":
            return load_classifier(bytes(self._take(value["at"], value["size"])), self._trusted)
        if tag in LATE_VALUE_RECORDS:
            self._records[tag] = LATE_VALUE_RECORDS[tag]()
        elif tag in ESTIMATORS:
            self._records[tag] = estimator_record(tag)
        if tag not in self._records:
            raise ValueError(
                f"the type {tag!r} is unknown; if it is a node of your own, first import the "
                "module that defines it"
            )
        fields = {name: self.decode(item) for name, item in value.items() if name != "type"}
        return self._records[tag].build(**migrated(tag, fields, self._version))

    def _take(self, start: Any, size: Any) -> memoryview:
        # Counting what is taken stops a small file from using the same bytes many times over.
        self._bytes_left -= _count(size)
        if self._bytes_left < 0 or _count(start) + size > len(self._arrays):
            raise ValueError("an array lies outside the file")
        return self._arrays[start : start + size]


def _count(value: Any) -> int:
    if type(value) is not int or value < 0:
        raise ValueError("a size or position is not a whole number")
    return value


def _cannot_save(value: Any, where: str) -> BayesNetError:
    if callable(value) or isinstance(value, FunctionLoss):
        return BayesNetError(
            f"{where} is a function, and a saved file holds no code. Replace it first, as in "
            f"model.set_params({where}=...) with a name or a loss object, and pass the function "
            "again after loading."
        )
    if isinstance(value, CPD):
        return BayesNetError(
            f"The {type(value).__name__} of {value.name!r} cannot be saved, as its class has no "
            f"tag. Declare it as class {type(value).__name__}(..., saved_as='a tag of your own')."
        )
    place = f" in {where}" if where else ""
    return BayesNetError(
        f"The {type(value).__name__}{place} cannot be saved. A file holds this package's own "
        "classes (not subclasses), numbers, text and dates. Replace it, or save model.network_."
    )

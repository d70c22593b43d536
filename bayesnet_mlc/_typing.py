"""Aliases that say what an array holds."""

from os import PathLike
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.int16]
"""Positions in a variable's ``states``; -1 is unobserved."""

Matrix: TypeAlias = Any
"""A two-dimensional float array or a SciPy CSR matrix."""

FilePath: TypeAlias = str | PathLike[str]

"""The one operation of elimination, on probabilities and on their logarithms.

Each function multiplies one or two factors and removes the variables that are not in ``scope``.
The scopes list their shared variables in the same order.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from string import ascii_letters

import numpy as np

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.inference.factors import Scope

Contraction = Callable[[Sequence[Floats], tuple[Scope, ...], Scope], Floats]


def sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Sum out, on probabilities."""
    return np.einsum(_subscripts(scopes, scope), *factors)


def log_sum_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Sum out, on logarithms."""
    product, axes = _log_product(factors, scopes, scope)
    return log_sum(product, axes) if axes else product


def log_max_product(factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope) -> Floats:
    """Maximise out, on logarithms."""
    product, axes = _log_product(factors, scopes, scope)
    return product.max(axis=axes)


def log_sum(logs: Floats, axis: int | tuple[int, ...]) -> Floats:
    """Add up in logs, at a fraction of the time and memory of SciPy's ``logsumexp``."""
    shift = logs.max(axis=axis, keepdims=True)
    shift[np.isinf(shift)] = 0.0
    shares = logs - shift
    with np.errstate(divide="ignore"):
        return np.log(np.exp(shares, out=shares).sum(axis=axis)) + shift.squeeze(axis)


def normalise(logs: Floats, log_total: Floats) -> Floats:
    """Give probabilities from their logs and the log of their total; zeros if that is zero."""
    return np.exp(logs - np.where(np.isinf(log_total), 0.0, log_total))


@lru_cache(maxsize=2**14)
def _subscripts(scopes: tuple[Scope, ...], scope: Scope) -> str:
    nodes = dict.fromkeys(node for each in scopes for node in each)
    letters = dict(zip(nodes, ascii_letters[1:], strict=False))
    *inputs, output = ("".join(letters[n] for n in each) + "a" for each in (*scopes, scope))
    return f"{','.join(inputs)}->{output}"


def _log_product(
    factors: Sequence[Floats], scopes: tuple[Scope, ...], scope: Scope
) -> tuple[Floats, tuple[int, ...]]:
    removed = [n for n in dict.fromkeys(n for each in scopes for n in each) if n not in scope]
    union = [*removed, *scope]
    aligned = []
    for factor, own in zip(factors, scopes, strict=True):
        axes = [own.index(node) for node in union if node in own]
        spread = tuple(slice(None) if node in own else None for node in union)
        aligned.append(factor.transpose(*axes, -1)[spread])
    return sum(aligned[1:], start=aligned[0]), tuple(range(len(removed)))

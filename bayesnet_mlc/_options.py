"""An estimator is a dataclass that declares each option with the values that ``fit`` accepts.

>>> @dataclass
... class Options:
...     depth: int | None = checked(3, whole_number(1) | NONE)
>>> check_options(Options(depth=0))
Traceback (most recent call last):
bayesnet_mlc.errors.BayesNetError: depth must be a whole number of 1 or more or None, not 0.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import update_wrapper
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np

from bayesnet_mlc.errors import BayesNetError, listing, warn

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Legal:
    """The values that an option accepts. ``a | b`` accepts those of either."""

    accepts: Callable[[Any], bool]
    descriptions: tuple[str, ...]
    """The alternatives, as an error message lists them."""
    n_names: int = 0
    """How many of the alternatives are strings to choose from."""

    def __or__(self, other: "Legal") -> "Legal":
        return Legal(
            lambda value: self.accepts(value) or other.accepts(value),
            self.descriptions + other.descriptions,
            self.n_names + other.n_names,
        )

    def check(self, argument: str, value: Any) -> None:
        """Refuse a value with a message that names the argument and what it accepts."""
        if self.accepts(value):
            return
        *most, last = self.descriptions
        accepted = f"{', '.join(most)} or {last}" if most else last
        if isinstance(value, str) and self.n_names > 1:
            raise BayesNetError(f"Unknown {argument} {value!r}. Choose from {accepted}.")
        raise BayesNetError(f"{argument} must be {accepted}, not {value!r}.")


def satisfying(description: str, accepts: Callable[[Any], bool]) -> Legal:
    """Accept what passes a test. The description completes "x must be ..."."""
    return Legal(accepts, (description,))


def one_of(*names: str) -> Legal:
    """Accept these strings."""
    return Legal(lambda v: isinstance(v, str) and v in names, tuple(map(repr, names)), len(names))


def whole_number(least: int, most: float = math.inf) -> Legal:
    """Accept integers from ``least`` to ``most``, but not True or False."""
    bound = f" (up to {most:,})" if most < math.inf else ""
    return satisfying(
        f"a whole number of {least} or more{bound}",
        lambda v: _is_a(Integral, v) and least <= v <= most,
    )


def collection(description: str) -> Legal:
    """Accept any iterable but a string. Its items are checked later, against the data."""
    return satisfying(description, lambda v: np.iterable(v) and not isinstance(v, str))


def _is_a(kind: type, value: Any) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


NONE = satisfying("None", lambda v: v is None)
FLAG = Legal(lambda v: isinstance(v, Integral | np.bool_) and v in (0, 1), ("True", "False"))
NOT_NEGATIVE = satisfying("a number of 0 or more", lambda v: _is_a(Real, v) and 0 <= v < math.inf)
POSITIVE = satisfying("a positive number", lambda v: _is_a(Real, v) and 0 < v < math.inf)


def checked(default: Any, legal: Legal) -> Any:
    """Declare an option of a dataclass, with its default and its legal values."""
    return field(default=default, metadata={"legal": legal})


def check_options(options: Any) -> None:
    """Refuse the first option whose value is not legal."""
    for own in fields(options):
        if "legal" in own.metadata:
            own.metadata["legal"].check(own.name, getattr(options, own.name))


class UnavailableError(BayesNetError, AttributeError):
    """A method that the options rule out. ``hasattr`` is false for it, as scikit-learn expects."""


def available_after(check: Callable[[Any], None]) -> Callable[[Method], Method]:
    """Offer a method only if ``check`` passes the estimator.

    Unlike scikit-learn's ``available_if``, this lets the user see the reason for a refusal.
    """

    class Guarded:
        def __init__(self, method: Any) -> None:
            self.method = method
            update_wrapper(self, method)

        def __call__(self, estimator: Any, *arguments: Any, **options: Any) -> Any:
            # Tools that read a class's own entries find a signature only on what can be called.
            return self.__get__(estimator)(*arguments, **options)

        def __get__(self, estimator: Any, owner: type | None = None) -> Any:
            try:
                if estimator is not None:
                    check(estimator)
            except BayesNetError as error:
                raise UnavailableError(*error.args) from None
            return self.method.__get__(estimator, owner)

    return cast(Any, Guarded)


def warn_of_unused(estimator: Any, arguments: Iterable[str], setting: str) -> None:
    """Warn of those ``arguments`` that were changed from their defaults to no effect.

    ``setting`` names the cause, such as ``"structure='tan'"``.
    """
    defaults = {own.name: own.default for own in fields(estimator)}
    declared = (name for name in arguments if name in defaults)
    changed = [name for name in declared if not _equals(getattr(estimator, name), defaults[name])]
    if changed:
        verb, pronoun = ("has", "it") if len(changed) == 1 else ("have", "them")
        warn(f"{listing(changed)} {verb} no effect with {setting}. Leave {pronoun} out.")


def _equals(value: Any, default: Any) -> bool:
    return value is default or (np.isscalar(value) and bool(value == default))

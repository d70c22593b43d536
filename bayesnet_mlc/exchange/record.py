"""How one type is taken apart into fields for a saved file, and put together again."""

from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints


class Record(NamedTuple):
    """A type, the way to its fields, and the way back.

    A ``shared`` object is stored once, however many others hold it.
    """

    cls: type
    fields: Callable[[Any], Mapping[str, Any]]
    build: Callable[..., Any]
    shared: bool = False


def typed_record(
    cls: type,
    types: Mapping[str, Any],
    build: Callable[..., Any] | None = None,
    values: Callable[[Any], Iterable[Any]] | None = None,
    shared: bool = False,
) -> Record:
    """Make a record of fields with these names and types.

    By default they are the attributes of ``cls`` and its keyword arguments. Otherwise ``values``
    gives them, and ``build`` takes them, in the order of ``types``.
    """

    def fields(value: Any) -> dict[str, Any]:
        found = values(value) if values else (getattr(value, name) for name in types)
        return dict(zip(types, found, strict=True))

    def checked_build(**found: Any) -> Any:
        check_fields(found, types)
        if unknown := found.keys() - types.keys():
            raise TypeError(f"the field {min(unknown)!r} is unknown")
        return build(*map(found.get, types)) if build else cls(**found)

    return Record(cls, fields, checked_build, shared)


def function_record(
    cls: type, build: Callable[..., Any], values: Callable[[Any], Iterable[Any]] | None = None
) -> Record:
    """Make a record whose fields, and their types, are the parameters of ``build``."""
    types = get_type_hints(build)
    del types["return"]
    return typed_record(cls, types, build, values)


def check_fields(found: Mapping[str, Any], hints: Mapping[str, Any]) -> None:
    """Refuse fields that are absent or not of their annotated type."""
    for name, hint in hints.items():
        if name not in found or not _conforms(found[name], hint):
            raise TypeError(f"the field {name!r} is missing or of the wrong type")


def _conforms(value: Any, hint: Any) -> bool:
    origin, parts = get_origin(hint), get_args(hint)
    if origin is None:
        return hint is Any or isinstance(value, int | float if hint is float else hint)
    if origin is UnionType:
        return any(_conforms(value, part) for part in parts)
    if not isinstance(value, origin):
        return False
    if origin is dict:
        return all(all(map(_conforms, item, parts)) for item in value.items())
    if origin is list or parts[-1] is Ellipsis:
        return all(_conforms(item, parts[0]) for item in value)
    return len(value) == len(parts) and all(map(_conforms, value, parts))

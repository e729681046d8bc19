"""What stands for a value in a cache key."""

import dataclasses
import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any, ClassVar

from pydantic import BaseModel


class Versioned:
    """An argument that brings its own code, such as a reader or a step."""

    version: ClassVar[int] = 1
    """Raise it whenever the results change."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """The distributions whose versions shape the results. `unicodedata` is Python's tables."""


def identity(value: Any) -> Any:
    """JSON with classes' names but no module path. A bare path is refused: use a FileRef."""
    if value is None or isinstance(value, str):
        return value
    kind: type = type(value)
    return _identifier(kind)(value)


def is_built_in(code: Any) -> bool:
    """Whether a class or a function is ours, and not a plug-in's."""
    return bool(code.__module__.startswith("tokenkiln."))


@lru_cache(maxsize=1024)
def _identifier(kind: type[Any]) -> Callable[[Any], Any]:
    """Chosen once for a class, since a large run has millions of values in its keys."""
    if issubclass(kind, int | float):
        return lambda n: n if abs(n) < 2**63 and not math.isnan(n) else {"number": repr(n)}
    if hasattr(kind, "cache_identity"):
        return lambda value: identity(value.cache_identity())
    if issubclass(kind, list | tuple):
        return lambda items: list(map(identity, items))
    if issubclass(kind, Mapping):
        return lambda pairs: {"pairs": [[identity(k), identity(v)] for k, v in pairs.items()]}
    if dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind) if each.metadata.get("keyed", 1)]
    elif issubclass(kind, BaseModel):
        names = list(kind.model_fields)
    else:
        raise TypeError(f"A {kind.__name__} can't be part of a cache key.")
    is_versioned = issubclass(kind, Versioned)

    def of_fields(value: Any) -> Any:
        code = [value.version, library_versions(value.libraries)] if is_versioned else []
        fields = {name: identity(getattr(value, name)) for name in names}
        return {"class": [kind.__qualname__, *code], "fields": fields}

    return of_fields


def library_versions(names: Iterable[str]) -> dict[str, str | None]:
    return {name: _version_of(name) for name in names}


@cache
def _version_of(name: str) -> str | None:
    if name == "unicodedata":
        return unicodedata.unidata_version
    try:
        return version(name)
    except PackageNotFoundError:  # an extra that the job has no use for
        return None

"""Finding the readers, places, steps and formats that there are: ours, and other packages'."""

import os
import pkgutil
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from typing import Generic, TypeVar

from tokenkiln.base.errors import RecipeError, suggestion

Member = TypeVar("Member")


class Registry(Generic[Member]):
    """The subclasses of `base` that set a `name`, in a folder's modules or an entry-point group.

    Modules are imported only as far as a search has to go, so they should import little.
    """

    def __init__(self, base: type[Member], package: str, group: str, noun: str) -> None:
        self._base, self._package, self._group, self._noun = base, package, group, noun

    def __getitem__(self, name: str) -> type[Member]:
        for found, member in self.items(likely=name):
            if found == name:
                return member
        raise RecipeError(f"there is no {self._noun} '{name}'. {suggestion(name, self.names())}")

    def names(self) -> list[str]:
        ours = (name for name, _ in self.built_in())
        return sorted({*ours, *_points(self._group).names})

    def items(self, likely: str = "") -> Iterator[tuple[str, type[Member]]]:
        yield from self.built_in(likely)
        for point in sorted(_points(self._group), key=lambda each: each.name != likely):
            try:
                member = point.load()
            except Exception as error:
                raise RecipeError(
                    f"The {self._noun} '{point.name}' can't be loaded from {point.value}: "
                    f"{type(error).__name__}: {error}. Mend or uninstall its package."
                ) from error
            is_member = isinstance(member, type) and issubclass(member, self._base)
            if not is_member or getattr(member, "name", None) != point.name:
                raise RecipeError(
                    f"The entry point {point.value} must be a subclass of {self._base.__name__} "
                    f"whose `name` is '{point.name}'. Mend or uninstall its package."
                )
            yield point.name, member

    def built_in(self, likely: str = "") -> Iterator[tuple[str, type[Member]]]:
        """A member that needs helpers is a folder, and lies in its `step` or `reader`."""
        listed = _modules_in(self._package)
        for name in sorted(listed, key=lambda each: (not each.startswith(likely), "." not in each)):
            module = import_module(f"{self._package}.{name}")
            for value in vars(module).values():
                is_member = isinstance(value, type) and issubclass(value, self._base)
                if is_member and value.__module__ == module.__name__ and "name" in vars(value):
                    yield vars(value)["name"], value


def _points(group: str) -> EntryPoints:
    """Read again only once a package has come or gone, as reading opens a file of every package."""
    folders = filter(os.path.exists, filter(None, sys.path))
    return _read_points(group, tuple((each, os.stat(each).st_mtime_ns) for each in folders))


@lru_cache(maxsize=16)
def _read_points(group: str, installed: object) -> EntryPoints:
    return entry_points(group=group)


@cache
def _modules_in(package: str) -> list[str]:
    main = package.rpartition(".")[2].removesuffix("s")
    listed = pkgutil.iter_modules(import_module(package).__path__)
    return [f"{found.name}.{main}" if found.ispkg else found.name for found in listed]

"""Paths as an output folder shows them. People publish those, so they name nobody's home."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenkiln.base.replacing import Replacer
from tokenkiln.base.settings import is_url

_HOME = re.compile(r".*?/(?:home|Users)/[^/]+(?=/|$)")
_GLOB = re.compile(r"/[^/]*[*?\[].*")


@dataclass(frozen=True)
class PublicPaths:
    """From the recipe's folder; else from the folder that holds the source; else the name alone."""

    folder: Path
    sources: Sequence[str] = ()
    """The paths and globs of the recipe's local sources."""
    replaced: Mapping[str, str] = field(default_factory=dict)
    """The recipe's `replace`, since a file's name may hold what the run removes."""

    def replace(self, name: str) -> str:
        return self._replacer(name) if self.replaced else name

    def of_file(self, name: str) -> str:
        """A source's file, which may be remote, or relative to the working directory."""
        if is_url(name) or not (name.startswith("/") or os.path.lexists(name)):
            return self.replace(name)
        return self._shown(os.path.abspath(name))

    def of_files(self, value: Any) -> Any:
        """The same JSON, with each `file` in it shortened."""
        if isinstance(value, Mapping):
            return {
                key: self.of_file(inner) if key == "file" else self.of_files(inner)
                for key, inner in value.items()
            }
        return list(map(self.of_files, value)) if isinstance(value, list) else value

    def within(self, value: Any) -> Any:
        """The same JSON, with each key and value that is a path of this machine shortened."""
        if isinstance(value, Mapping):
            shown: dict[Any, Any] = {}
            for key, inner in value.items():
                name = self.within(key)
                while name in shown:  # two files of one name
                    name += "'"
                shown[name] = self.within(inner)
            return shown
        if isinstance(value, list | tuple):
            return list(map(self.within, value))
        return self._shown(os.path.abspath(value)) if _is_path(value) else value

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self.replaced)

    @cached_property
    def _anchors(self) -> list[str]:
        roots = (_GLOB.sub("", os.path.abspath(source)) for source in self.sources)
        return [str(self.folder), *sorted(map(os.path.dirname, roots), key=len)]

    def _shown(self, path: str) -> str:
        homes = [os.path.expanduser("~"), *_HOME.findall(path)[:1]]
        home = max((home for home in homes if _is_under(path, home)), key=len, default="")
        anchor = next(
            (anchor for anchor in self._anchors if _is_under(path, anchor)), os.path.dirname(path)
        )
        return self.replace(os.path.relpath(path, max(anchor, home, key=len)))


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _is_path(value: object) -> bool:
    """A separator or a token such as /think is not."""
    if not isinstance(value, str) or "\n" in value or "\0" in value:
        return False
    top = re.match(r"/[^/]+(?=/)", value)
    return value.startswith("../") or bool(top and os.path.isdir(top[0]))

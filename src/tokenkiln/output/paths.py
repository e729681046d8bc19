"""Paths as an output folder shows them. People publish those, so they name nobody's home."""

import os
import re
from collections import defaultdict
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
    def _anchors(self) -> tuple[list[str], dict[str, str]]:
        """The folders that paths are shown from, and a label for those that need one.

        Two files never share a name, since it is their rows' origin: /data/en/a and /data/fi/a
        are shown from /data. A home's name is never shown, so there a label stands for it.
        """
        roots = {_GLOB.sub("", os.path.abspath(source)): None for source in self.sources}
        folder, outer = str(self.folder), set(map(os.path.dirname, roots))
        while True:
            anchors = [folder, *sorted(outer, key=len)]
            bases = {root: _base(root, anchors) for root in roots}
            clashing = [base for base in _clashing(bases) if base != folder]
            if not (lifted := {b for b in clashing if b not in ("/", _home_of(b))} & outer):
                return anchors, {base: f"~{n or ''}/" for n, base in enumerate(clashing)}
            outer = outer - lifted | set(map(os.path.dirname, lifted))

    def _shown(self, path: str) -> str:
        anchors, labels = self._anchors
        base = _base(path, anchors)
        return self.replace(labels.get(base, "") + os.path.relpath(path, base))


def _home_of(path: str) -> str:
    homes = [os.path.expanduser("~"), *_HOME.findall(path)[:1]]
    return max((home for home in homes if _is_under(path, home)), key=len, default="")


def _base(path: str, anchors: Sequence[str]) -> str:
    anchor = next((anchor for anchor in anchors if _is_under(path, anchor)), os.path.dirname(path))
    return max(anchor, _home_of(path), key=len)


def _clashing(bases: Mapping[str, str]) -> list[str]:
    """Of each source's base, those from which a path may begin as one from another base does."""
    tops: dict[str, set[str]] = defaultdict(set)
    for root, base in bases.items():
        tops[os.path.relpath(root, base).partition("/")[0]].add(base)
    for base in tops.pop(".", ()):  # a source that is the whole of its base
        for top, sharing in tops.items():
            sharing.update([base] * os.path.lexists(os.path.join(base, top)))
    shared = {base for sharing in tops.values() if len(sharing) > 1 for base in sharing}
    return [base for base in dict.fromkeys(bases.values()) if base in shared]


def _is_under(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _is_path(value: object) -> bool:
    """A separator or a token such as /think is not."""
    if not isinstance(value, str) or "\n" in value or "\0" in value:
        return False
    top = re.match(r"/[^/]+(?=/)", value)
    return value.startswith("../") or bool(top and os.path.isdir(top[0]))

"""Paths as an output folder shows them. People publish those, so they name nobody's home."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tokenkiln.base.replacing import Replacer
from tokenkiln.base.settings import is_url

if TYPE_CHECKING:
    import pyarrow as pa

_SUFFIX = re.compile(r"\.\w+(\.(gz|zst|bz2|xz))?$")
_HOME = re.compile(r".*?/(?:home|Users)/[^/]+(?=/|$)")
_GLOB = re.compile(r"/[^/]*[*?\[].*")


class Redaction(Protocol):
    def in_texts(self, texts: "pa.Array") -> "pa.Array": ...


@dataclass(frozen=True)
class Removals:
    """What a recipe's `replace` and `redact` take out, which a file's name may hold too."""

    strings: Mapping[str, str] = field(default_factory=dict)
    redactions: Sequence[Redaction] = ()

    def __bool__(self) -> bool:
        return bool(self.strings or self.redactions)

    def __reduce__(self) -> tuple[Any, ...]:
        return Removals, (self.strings, self.redactions)

    def from_names(self, names: Sequence[str]) -> list[str]:
        """With and without their suffixes, since 10.1.2.3.log is no address."""
        names = list(map(self._replacer, names) if self.strings else names)
        if not (self.redactions and names):
            return names
        from tokenkiln.records.columns import of_texts

        for is_whole in (True, False):
            stems = [name if is_whole else _SUFFIX.sub("", name) for name in names]
            texts = of_texts(stems)
            for redaction in self.redactions:
                texts = redaction.in_texts(texts)
            triples = zip(texts.to_pylist(), names, stems, strict=True)
            names = [new + name[len(stem) :] for new, name, stem in triples]
        return names

    @cached_property
    def _replacer(self) -> Replacer:
        return Replacer(self.strings)


@dataclass(frozen=True)
class PublicPaths:
    """From the recipe's folder; else from the folder that holds the source; else the name alone."""

    folder: Path
    sources: Sequence[str] = ()
    """The paths and globs of the recipe's local sources."""
    replaced: Removals = Removals()

    def replace(self, name: str) -> str:
        return self.replaced.from_names([name])[0]

    def of_file(self, name: str) -> str:
        """A source's file, which may be remote, or relative to the working directory."""
        if is_url(name) or not (name.startswith("/") or os.path.lexists(name)):
            return self.replace(name)
        return self._shown(os.path.abspath(name))

    def is_namesake(self, path: str, name: str) -> bool:
        """Whether this is a file, and the published name is that of another."""
        anchors, labels = self._anchors
        roots = (_GLOB.sub("", os.path.abspath(source)) for source in self.sources)
        files = {
            file
            for root in roots
            for base in [_base(root, anchors)]
            if _is_under(file := os.path.join(base, name.removeprefix(labels.get(base, ""))), root)
        }
        others = [file for file in files if os.path.isfile(file)]
        is_other = os.path.isfile(path) and not any(os.path.samefile(path, f) for f in others)
        return bool(others) and is_other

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
    def _anchors(self) -> tuple[list[str], dict[str, str]]:
        """The folders that paths are shown from, and a label for those that need one.

        Two files never share a name, since it is their rows' origin: /data/en/a and /data/fi/a
        are shown from /data. A home's name is never shown, so there a label stands for it.
        """
        roots = {_GLOB.sub("", os.path.abspath(source)): None for source in self.sources}
        folder, outer = str(self.folder), set(map(_above, roots))
        while True:
            anchors = [folder, *sorted(outer, key=lambda each: len(os.path.normpath(each)))]
            bases = {root: _base(root, anchors) for root in roots}
            clashing = [base for base in _clashing(bases) if base != folder]
            if not (lifted := {base for base in clashing if base != _home_of(base)} & outer):
                return anchors, {base: f"~{n or ''}/" for n, base in enumerate(clashing)}
            outer = outer - lifted | set(map(_above, lifted))

    def _shown(self, path: str) -> str:
        anchors, labels = self._anchors
        folder = base = _base(path, anchors)
        shown = os.path.relpath(path, base)
        if any("/" in old and old in shown for old in self.replaced.strings):
            shown = self.replace(shown)
        elif self.replaced:
            parts = []
            for name in shown.split("/"):
                parts.append(self._names_in(folder).get(name) or self.replace(name))
                folder = os.path.join(folder, name)
            shown = "/".join(parts)
        return labels.get(base, "") + shown

    def _names_in(self, folder: str) -> dict[str, str]:
        """Names that the removals make alike are numbered."""
        if folder not in self._listings:
            names = []
            with suppress(OSError):
                names = sorted(filter(str.isprintable, os.listdir(folder)))
            shown = dict(zip(names, self.replaced.from_names(names), strict=True))
            counts = Counter(name for name in names if shown[name] == name)
            for name in names:
                if (new := shown[name]) != name:
                    counts[new] += 1
                    shown[name] += f" ({counts[new]})" * (counts[new] > 1)
            self._listings[folder] = shown
        return self._listings[folder]

    @cached_property
    def _listings(self) -> dict[str, dict[str, str]]:
        return {}


def _above(path: str) -> str:
    """As an anchor. /data/.. is the root, but only for the paths in /data."""
    return f"{path}/.." if (parent := os.path.dirname(path)) == "/" else parent


def _home_of(path: str) -> str:
    homes = [os.path.expanduser("~"), *_HOME.findall(path)[:1]]
    return max((home for home in homes if _is_under(path, home)), key=len, default="")


def _base(path: str, anchors: Sequence[str]) -> str:
    holding = (anchor for anchor in anchors if _is_under(path, anchor.removesuffix("/..")))
    anchor = os.path.normpath(next(holding, os.path.dirname(path)))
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

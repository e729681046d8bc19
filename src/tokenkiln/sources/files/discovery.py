"""Finding the files that a path, a folder or a glob stands for."""

import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.streams import detect_encoding, open_text
from tokenkiln.output.folders import current_folder
from tokenkiln.output.manifest import is_dataset
from tokenkiln.records.hashing import TEST, VALIDATION
from tokenkiln.sources.files.by_name import (
    DUMP_INDEX,
    HELD_OUT,
    admitted,
    choose_splits,
    data_among,
    format_of,
    is_document,
    is_unseen,
    of_split,
)
from tokenkiln.sources.files.outputs import is_index_file
from tokenkiln.sources.place import Place
from tokenkiln.sources.reader import READERS
from tokenkiln.store.files import read_json

_ASKED, _LISTED, _LOOSE = "named by the path or glob", "listed by a data set", "in a folder"


class Discovery(NamedTuple):
    root: Path
    """The source's folder."""
    names: list[str]
    """The files' paths from there, in a fixed order."""
    warnings: list[str]


def shown_name(path: Path | str) -> str:
    """A name that any log or JSON file can hold: a byte that isn't UTF-8 is spelled as \\xe9."""
    return os.fsencode(path).decode(errors="backslashreplace")


def find_files(
    location: str, source: Place, own_folders: Sequence[Path] = (), *, is_glob: bool = False
) -> Discovery:
    """A wider folder or glob passes over `own_folders`: the run's output and workspace.

    `is_glob` says that the folder holds just what a glob matched.
    """
    root, pattern = _split_glob(Path(location).absolute())
    is_glob = is_glob or glob.has_magic(pattern)
    matches = glob.glob(pattern, root_dir=root, recursive=True) if pattern else ["."]
    if pattern and not (is_glob or matches):
        raise RecipeError(f"The source {location} does not exist. Check its `path`.")
    if is_glob:  # one for a dump's parts catches their indexes, and one for Spark's its _SUCCESS
        matches = [m for m in matches if DUMP_INDEX not in m and not _is_left_by_spark(m)]
    is_one_file = not pattern and not root.is_dir()
    avoided = [
        folder.resolve() for folder in own_folders if not root.resolve().is_relative_to(folder)
    ]
    if is_one_file:
        root, matches = root.parent, [root.name]
    walk, found = _Walk(root, source, avoided), dict[str, str]()
    for match in sorted(matches):
        for name, origin in walk.files(os.path.normpath(match), _ASKED):
            found[name] = origin if found.get(name, _LOOSE) == _LOOSE else found[name]
    found = {name: found[name] for name in found if not is_index_file(f"{root}/{name}")}
    names, warnings = _choose(root, {n: found[n] for n in admitted(found, source)}, source)
    if not is_one_file:
        names, of_others = _narrow_to_split(location, names, found, source, is_glob)
        warnings += of_others
    if not names:
        suffixes = (suffix[1:] for _, reader in READERS.items() for suffix in reader.suffixes)
        keys = "`path`, `include` and `exclude`" if source.include or source.exclude else "`path`"
        raise RecipeError(
            f"The source {location} matches no data file. Check its {keys}, or set its `format` "
            f"if the names don't end in one of: {', '.join(suffixes)}."
        )
    for name in names:
        if not os.path.isfile(path := os.path.join(root, name)):
            raise DataError(
                f"{path} is a broken link, a pipe or a device. A source must be a regular file."
            )
    return Discovery(root, names, list(map(shown_name, warnings)))


def _split_glob(path: Path) -> tuple[Path, str]:
    """What exists is taken literally, so a folder may have brackets in its name."""
    root = next(parent for parent in (path, *path.parents) if os.path.exists(parent))
    return root, "" if root == path else str(path.relative_to(root))


def _is_left_by_spark(match: str) -> bool:
    return any(part.startswith("_") and is_unseen(part) for part in match.split("/"))


def _choose(root: Path, found: dict[str, str], source: Place) -> tuple[list[str], list[str]]:
    loose = [name for name, origin in found.items() if origin == _LOOSE]
    candidates = [name for name in loose if source.format or not _is_other_xml(root, name)]
    taken = set(data_among(candidates, source, or_documents=len(loose) == len(found)))
    skipped = [name for name in loose if name not in taken and DUMP_INDEX not in name]
    warnings = [
        f"Passed over {len(skipped):,} file(s) that aren't data by their names, such as {first}. "
        "To read them, set the source's `include`, and its `format` if their names don't tell it."
        for first in skipped[:1]
    ]
    return [name for name, origin in found.items() if origin != _LOOSE or name in taken], warnings


def _narrow_to_split(
    location: str, names: list[str], found: dict[str, str], source: Place, is_glob: bool
) -> tuple[list[str], list[str]]:
    """A data set's own list has settled the split already, and a document's name is a title."""
    by_name = [
        name
        for name in names
        if found[name] != _LISTED
        and (source.split or not is_document(source.format or format_of(name)))
    ]
    if not by_name:
        return names, []
    is_picked = is_glob or bool(source.include)
    kept, warnings = of_split(location, by_name, source.split, is_glob=is_picked)
    left_out = set(by_name).difference(kept)
    return [name for name in names if name not in left_out], warnings


def _is_other_xml(root: Path, name: str) -> bool:
    """XML beside other data is seldom a dump."""
    last = name.rpartition("/")[2].lower()
    if "xml" not in last or "wik" in last or format_of(last) != "mediawiki":
        return False
    path = root / name
    with suppress(DataError, OSError):
        if path.is_file():
            with open_text(path, detect_encoding(path)) as text:
                return "<mediawiki" not in text.read(1000)
    return True


class _Walk:
    """Gives each file's path from the root, and how it came to be found."""

    def __init__(self, root: Path, source: Place, avoided: list[Path]) -> None:
        self.root, self.source, self.avoided = root, source, avoided
        self.visited: set[Path] = set()

    def files(self, name: str, origin: str) -> Iterator[tuple[str, str]]:
        real = (self.root / name).resolve()
        if any(real.is_relative_to(folder) for folder in self.avoided):
            return
        if not real.is_dir():
            yield name, origin
        elif real not in self.visited:
            self.visited.add(real)
            yield from self._folder(self.root / name)

    def _folder(self, folder: Path) -> Iterator[tuple[str, str]]:
        folder = current_folder(folder)
        prefix = "" if folder == self.root else f"{folder.relative_to(self.root)}/"
        if (listed := self._listed(folder)) is not None:
            yield from ((prefix + name, _LISTED) for name in listed)
            return
        with os.scandir(folder) as entries:
            seen = sorted((e for e in entries if not is_unseen(e.name)), key=lambda e: e.name)
        for entry in seen:
            if entry.name == "_delta_log" and not self.source.include:
                raise RecipeError(
                    f"{folder} is a Delta table, whose files include rows that were deleted. "
                    "Export it as Parquet, or set the source's `include: '*.parquet'` to read all."
                )
            if entry.is_file(follow_symlinks=False):
                yield prefix + entry.name, _LOOSE
            else:
                yield from self.files(prefix + entry.name, _LOOSE)

    def _listed(self, folder: Path) -> list[str] | None:
        """The files of one of our own outputs, or of a folder that `save_to_disk` wrote."""
        if is_dataset(folder):
            manifest = read_json(folder / "manifest.json")
            splits = choose_splits(
                folder, self.source.split, self._offered(list(manifest["splits"]))
            )
            return [name for split in splits for name in _rows_in(folder, manifest["files"], split)]
        if known := read_json(folder / "dataset_dict.json").get("splits"):
            known = self._offered(known) if is_dataset(folder.parent) else known
            splits = choose_splits(folder, self.source.split, known)
            return [
                f"{split}/{name}" for split in splits for name in self._listed(folder / split) or ()
            ]
        if saved := read_json(folder / "state.json").get("_data_files"):
            return [file["filename"] for file in saved]
        return None

    def _offered(self, splits: list[str]) -> list[str]:
        """Of one of our outputs, whose phases are for training whatever their names."""
        held_out = [split for split in splits if split in (VALIDATION, TEST)]
        return held_out if held_out and self.source.split == HELD_OUT else splits


def _rows_in(folder: Path, files: Sequence[str], split: str) -> list[str]:
    """From the first format that holds them."""
    for pattern in (f"{split}/data-*.parquet", f"{split}/data-*.jsonl", f"hf/{split}/data-*.arrow"):
        if names := [name for name in files if Path(name).match(pattern)]:
            return names
    raise RecipeError(f"{folder} holds tokens but no text. Build it with `formats: [jsonl]`.")

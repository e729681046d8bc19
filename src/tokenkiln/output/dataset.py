"""Reading a prepared data set: what `tokenkiln.open` returns."""

import operator
import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from os import PathLike
from pathlib import Path
from typing import Any, SupportsIndex

import numpy as np

from tokenkiln.base.errors import DataError, RecipeError, suggestion
from tokenkiln.base.home import default_workspace
from tokenkiln.output.conversions import Convertible
from tokenkiln.output.folders import bucket_url, current_folder
from tokenkiln.output.index import Origin, SplitIndex
from tokenkiln.output.manifest import Manifest, read_manifest
from tokenkiln.records.ragged import Array, offsets_from
from tokenkiln.store.workspace import Workspace


def find_output(output: str | os.PathLike[str]) -> Path:
    """Reads CURRENT once. A bucket's current version is downloaded into the default workspace."""
    if url := bucket_url(output):
        from tokenkiln.output.buckets import cached_copy

        return cached_copy(url, Workspace(default_workspace()))
    return current_folder(Path(output).expanduser().resolve())


@contextmanager
def fresh_copy(output: str) -> Iterator[Path]:
    """The same, but with what the bucket holds now, damaged or not."""
    if url := bucket_url(output):
        from tokenkiln.output.buckets import download_current

        with Workspace(default_workspace()).scratch() as folder:
            download_current(url, folder)
            yield folder
    else:
        yield find_output(output)


def open_dataset(path: str | PathLike[str]) -> "Dataset":
    folder = find_output(path)
    return Dataset(folder, read_manifest(folder))


class Dataset(Mapping[str, "Split"]):
    """The splits by name. Files are mapped at once, so a later refresh doesn't move the data."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self._arrays: dict[str, dict[str, list[Array]]] = {name: {} for name in manifest["splits"]}
        self._indexes = {name: SplitIndex(path, manifest, name) for name in manifest["splits"]}
        for name, listed in manifest["files"].items():
            match = re.fullmatch(r"([\w/]+)/([\w-]+)-\d{5}\.npy", name)
            if match and match[1] in self._arrays:
                mapped = _map(path / name, listed["bytes"])
                self._arrays[match[1]].setdefault(match[2], []).append(mapped)

    def __getitem__(self, split: str) -> "Split":
        if split not in self._arrays:
            raise KeyError(f"{self.path} has no split '{split}'. {suggestion(split, self._arrays)}")
        arrays = self._arrays[split]
        prefix = "" if "tokens" in arrays else "chosen-"
        return Split(self.path, self.manifest, split, arrays, self._indexes[split], prefix)

    def __repr__(self) -> str:
        return f"<Dataset {self.path}: {self.manifest['splits']}>"

    def __contains__(self, split: object) -> bool:
        return split in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


@dataclass(eq=False, repr=False)
class Split(Convertible):
    """Records of token ids, as read-only arrays. In a preference data set, the chosen ones.

    An output without `npy` files has no ids to give, but still knows its records' origins.
    """

    folder: Path
    manifest: Manifest
    name: str
    _arrays: dict[str, list[Array]]
    _index: SplitIndex
    _prefix: str

    def __len__(self) -> int:
        return self._starts[-1] if self._arrays else self.manifest["splits"][self.name]["records"]

    def __repr__(self) -> str:
        return f"<Split {self.name} of {self.folder}: {self.manifest['splits'][self.name]}>"

    def __getitem__(self, index: SupportsIndex) -> Array:
        return self._record(self._tokens, index)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def mask(self, index: SupportsIndex) -> Array | None:
        """1 for each of a record's tokens where loss applies. None if the data set has no masks."""
        return self._record(self._masks, index) if self._masks else None

    def part(self, name: str) -> "Split":
        """The same rows' `chosen`, `rejected` or `answer` tokens."""
        if f"{name}-tokens" not in self._arrays:
            raise KeyError(f"This data set has no '{name}' tokens.")
        return replace(self, _prefix=f"{name}-")

    def origin(self, index: SupportsIndex) -> Origin:
        """Where a record began: its `source`, `file` and `line`."""
        return self._index.origin(_position(index, len(self)))

    def record_at(self, token: SupportsIndex) -> int:
        """The record that holds this token, when the split's files are laid end to end."""
        offsets = self._offsets if self._arrays else self._indexed_offsets
        starts = [0, *accumulate(int(of_file[-1]) for of_file in offsets)]
        number, within = _find(starts, _position(token, starts[-1], "tokens"))
        before = sum(len(of_file) - 1 for of_file in offsets[:number])
        return before + int(np.searchsorted(offsets[number], within, "right")) - 1

    def blocks(self, block_tokens: int) -> "Blocks":
        """The tokens as equal blocks, which may span records. The last partial one is left out."""
        if block_tokens < 1:
            raise RecipeError(f"A block needs at least one token, not {block_tokens}.")
        return Blocks(self._tokens, block_tokens)

    @property
    def files(self) -> list[tuple[Array, Array, Array | None]]:
        """The tokens, offsets and mask of each file, in order, for reading many records at once."""
        masks: list[Array | None] = [*self._masks] if self._masks else [None] * len(self._tokens)
        return list(zip(self._tokens, self._offsets, masks, strict=True))

    @cached_property
    def lengths(self) -> Array:
        """Each record's number of tokens."""
        return np.concatenate([np.diff(offsets) for offsets in self._offsets])

    @property
    def label_files(self) -> list[Array] | None:
        """The labels that go with each of `files`."""
        return self._arrays.get("label")

    @cached_property
    def labels(self) -> Array | None:
        """Whether each record is desirable. None unless the flow `unpaired` made the data set."""
        return np.concatenate(self.label_files).astype(bool) if self.label_files else None

    @property
    def _tokens(self) -> list[Array]:
        return self._files_of("tokens")

    @property
    def _offsets(self) -> list[Array]:
        return self._files_of("offsets")

    @property
    def _masks(self) -> list[Array] | None:
        return self._arrays.get(f"{self._prefix}mask")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(offsets) - 1 for offsets in self._offsets)]

    @cached_property
    def _indexed_offsets(self) -> list[Array]:
        if "tokenizer" not in self.manifest:
            raise RecipeError(f"{self.folder} holds rows, and no tokens.")
        return list(map(offsets_from, self._index.token_counts()))

    def _files_of(self, role: str) -> list[Array]:
        if not self._arrays:
            remedy = (
                "Add `npy` to its recipe's `formats`."
                if "tokenizer" in self.manifest
                else "For its rows, call `to_arrow()` or `to_pandas()`."
            )
            raise RecipeError(f"{self.folder} has no token files. {remedy}")
        return self._arrays[self._prefix + role]

    def _record(self, files: list[Array], index: SupportsIndex) -> Array:
        number, row = _find(self._starts, _position(index, len(self)))
        start, stop = self._offsets[number][row : row + 2]
        return files[number][start:stop]


class Blocks:
    """A sequence of equal blocks of token ids."""

    def __init__(self, files: list[Array], block_tokens: int) -> None:
        self._files, self._size = files, block_tokens
        self._starts = [0, *accumulate(map(len, files))]

    def __len__(self) -> int:
        return self._starts[-1] // self._size

    def __getitem__(self, index: SupportsIndex) -> Array:
        number, start = _find(self._starts, _position(index, len(self)) * self._size)
        block = self._files[number][start : start + self._size]
        while len(block) < self._size:
            number += 1
            block = np.concatenate([block, self._files[number][: self._size - len(block)]])
        return block

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))


def _position(index: SupportsIndex, length: int, unit: str = "rows") -> int:
    if not -length <= (position := operator.index(index)) < length:
        raise IndexError(f"Index {position} is out of range for {length:,} {unit}.")
    return position % length


def _find(starts: list[int], position: int) -> tuple[int, int]:
    number = bisect_right(starts, position) - 1
    return number, position - starts[number]


def _map(path: Path, size: int) -> Array:
    """Through Arrow, whose mappings outlive their files' descriptors: those are few."""
    import pyarrow as pa

    try:
        if path.stat().st_size != size:
            raise ValueError("its size is not the manifest's")
        header: Any = np.load(path, mmap_mode="r")
        with pa.memory_map(os.fsencode(path)) as file:
            return np.frombuffer(
                file.read_buffer(), header.dtype, len(header), size - header.nbytes
            )
    except (OSError, ValueError, EOFError) as error:
        raise DataError(f"{path} is missing or damaged ({error}). Run its recipe again.") from error

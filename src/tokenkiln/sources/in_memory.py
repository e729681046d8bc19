"""A table in memory as a source. It is written to a file, which a run takes in like a download."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PrivateAttr, field_serializer, field_validator, model_validator

from tokenkiln.remote.downloading import Listing, RemoteFile
from tokenkiln.sources.place import Place
from tokenkiln.store.files import hash_file

_LIBRARIES = ("pandas", "polars", "datasets")


def is_table(value: object) -> bool:
    """It imports none of the libraries."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    is_known = hasattr(value, "__arrow_c_stream__") or not libraries.isdisjoint(_LIBRARIES)
    return is_known or isinstance(value, list | tuple | Iterator)


class Snapshot:
    """A table's rows as they were when the recipe was made. The file goes when this object does."""

    def __init__(self, table: Any) -> None:
        from tokenkiln.sources.table_files import write_table

        descriptor, path = tempfile.mkstemp(prefix="tokenkiln-table-")
        weakref.finalize(self, Path(path).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            self.format = write_table(table, file)
        self.file = hash_file(Path(path))

    def cache_identity(self) -> str:
        return self.file.digest

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.file.digest == other.file.digest

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass(frozen=True, kw_only=True)
class SnapshotFile(RemoteFile):
    path: Path

    def fetch(self, target: Path) -> None:
        shutil.copyfile(self.path, target)


class TableSource(Place):
    """A DataFrame, an Arrow table, a `datasets.Dataset` or a list of dicts."""

    table: Any = Field(title="Table", description="The rows.")
    _number: int | None = PrivateAttr(None)

    @field_validator("table")
    @classmethod
    def _take_snapshot(cls, table: Any) -> Snapshot:
        if isinstance(table, Snapshot):
            return table
        if not is_table(table):
            raise ValueError(
                "give a DataFrame, an Arrow table, a Dataset or a list of dicts, from Python. "
                "For a file, write `path`."
            )
        return Snapshot(table)

    @model_validator(mode="after")
    def _has_no_other_format(self) -> Self:
        if self.format not in (None, self.table.format):
            raise ValueError("a table in memory has no `format`. Remove it.")
        return self

    @field_serializer("table")
    def _without_rows(self, table: Snapshot) -> str:
        return "(in memory)"

    def numbered(self, number: int) -> Self:
        """Named by its place among the sources, which lasts while its rows change."""
        copy = self.model_copy()
        copy._number = number
        return copy

    @property
    def label(self) -> str:
        return f"table-{self.table.file.digest[:8] if self._number is None else self._number}"

    def locate(self, output: str) -> Listing:
        held = self.table.file
        file = SnapshotFile(name=self.label, size=held.size, version=held.digest, path=held.path)
        return Listing([file], {}, settings={"format": self.table.format})

"""A split as a table in memory: Arrow's, pandas' or `datasets`'."""

from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.output.manifest import CHECKSUM, Manifest
from tokenkiln.output.stored_rows import json_batches, table_files
from tokenkiln.store.files import digest_json, hash_file

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_ROWS = 2**12
# The names and types of the format `parquet`.
_LISTS = {"tokens": ("input_ids", "int32"), "mask": ("assistant_masks", "int8")}


class Convertible:
    """The rows that `datasets.load_dataset` gives; or the token ids, if no format has rows."""

    folder: Path
    manifest: Manifest
    name: str

    def to_arrow(self) -> "pa.Table":
        """The whole split, in memory and in order."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        paths = list(map(self._checked, table_files(self.manifest, self.name)))
        if not paths:
            return self._token_table()
        if paths[0].suffix == ".jsonl":
            return _json_table(paths, self._json_schema())
        if paths[0].suffix == ".parquet":
            return pa.concat_tables(pq.ParquetFile(path).read() for path in paths)
        return pa.concat_tables(pa.ipc.open_stream(path.read_bytes()).read_all() for path in paths)

    def to_pandas(self) -> Any:
        """Messages and other nested values are lists and dicts. Lists of numbers are arrays."""
        import pandas as pd

        table = self.to_arrow()
        return pd.DataFrame(dict(zip(table.column_names, map(_series, table.columns), strict=True)))

    def to_datasets(self) -> Any:
        """A `datasets.Dataset`."""
        import datasets

        # `map` caches by the fingerprint, and would else hash the whole table to get one.
        fingerprint = digest_json([self.name, self.manifest["files"]])[:16]
        return datasets.Dataset(self.to_arrow(), fingerprint=fingerprint)

    def _checked(self, name: str) -> Path:
        path = self.folder / name
        if not path.is_file() or hash_file(path).digest != self.manifest["files"][name][CHECKSUM]:
            raise DataError(
                f"{path} is not as its manifest has it. If a run has refreshed the output since "
                "it was opened, open it again. Otherwise run its recipe again."
            )
        return path

    def _json_schema(self) -> "pa.Schema":
        """One for all the splits, so that they have the same columns."""
        import pyarrow as pa

        from tokenkiln.records.shapes import arrow_type, merge, shape_of_columns

        part = self.name.rpartition("/")[0]
        splits = [name for name in self.manifest["splits"] if name.rpartition("/")[0] == part]
        names = (name for split in splits for name in table_files(self.manifest, split))
        batches = (batch for name in names for batch in json_batches(self._checked(name)))
        return pa.schema(arrow_type(reduce(merge, map(shape_of_columns, batches), None) or {}))

    def _token_table(self) -> "pa.Table":
        import pyarrow as pa

        columns: dict[str, list[pa.Array]] = {}
        for name in self.manifest["files"]:
            folder, _, file = name.rpartition("/")
            if folder != self.name or not file.endswith(".npy"):
                continue
            *side, role, number = file.split("-")
            if role == "label":
                columns.setdefault(role, []).append(pa.array(np.load(self._checked(name)) != 0))
            elif role in _LISTS:
                title, dtype = _LISTS[role]
                offsets = self._checked(f"{folder}/{'-'.join([*side, 'offsets', number])}")
                lists = _lists(np.load(self._checked(name), "r"), np.load(offsets), dtype)
                columns.setdefault("_".join([*side, title]), []).extend(lists)
        if not columns and self.manifest["splits"][self.name].get("records"):
            raise RecipeError(
                f"{self.folder} has neither rows nor token files to make a table of. "
                "Add `parquet`, `jsonl` or `npy` to its recipe's `formats`."
            )
        names = sorted(columns, key=lambda name: "input_ids" not in name)
        return pa.table({name: pa.chunked_array(columns[name]) for name in names})


def _lists(values: Any, offsets: Any, dtype: str) -> Iterator["pa.Array"]:
    """In batches, since a file may hold more tokens than a list's offsets can count."""
    import pyarrow as pa

    for start in range(0, max(len(offsets) - 1, 1), _BATCH_ROWS):
        bounds = offsets[start : start + _BATCH_ROWS + 1]
        flat = np.asarray(values[bounds[0] : bounds[-1]], dtype)
        yield pa.ListArray.from_arrays(pa.array(bounds - bounds[0], pa.int32()), flat)


def _json_table(paths: list[Path], schema: "pa.Schema") -> "pa.Table":
    import pyarrow as pa

    from tokenkiln.records.shapes import to_array

    batches = []
    for columns in (columns for path in paths for columns in json_batches(path)):
        absent = [None] * max(map(len, columns.values()), default=0)
        arrays = [to_array(columns.get(field.name, absent), field.type) for field in schema]
        batches.append(pa.record_batch(arrays, schema=schema))
    return pa.Table.from_batches(batches, schema)


def _series(column: "pa.ChunkedArray") -> Any:
    import pandas as pd
    import pyarrow as pa

    from tokenkiln.records.columns import to_values

    kind = column.type
    if pa.types.is_integer(kind) and column.null_count:  # as floats, long ids would be rounded
        return column.to_pandas(types_mapper=pd.ArrowDtype)
    holds_numbers = kind.num_fields == 1 and pa.types.is_primitive(kind.field(0).type)
    is_nested = pa.types.is_struct(kind) or (kind.num_fields and not holds_numbers)
    if is_nested or isinstance(kind, pa.JsonType):
        return pd.Series([v for chunk in column.chunks for v in to_values(chunk)], dtype=object)
    return column.to_pandas()

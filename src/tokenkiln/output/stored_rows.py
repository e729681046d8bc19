"""The rows of an output, in whichever row format it has."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import DataError
from tokenkiln.output.manifest import Manifest
from tokenkiln.records.rows import BadRow, Row, parse_row

_BATCH_ROWS, _BATCH_BYTES = 256, 2**22


def table_files(manifest: Manifest, split: str) -> list[str]:
    """Those that a table is made of. Parquet goes first, since it keeps the columns' types."""
    return row_files(manifest, split, ("parquet", "jsonl", "arrow"))


def row_files(
    manifest: Manifest, split: str, suffixes: Sequence[str] = ("jsonl", "parquet", "arrow")
) -> list[str]:
    """Those of the first format that the split is in."""
    part, _, split = split.rpartition("/")
    for suffix in suffixes:
        pattern = rf"{re.escape(part)}/?(\w+/)?{re.escape(split)}/data-[\w-]+\.{suffix}"
        if names := list(filter(re.compile(pattern).fullmatch, manifest["files"])):
            folder = min((Path(name).parent for name in names), key=lambda path: len(path.parts))
            return [name for name in names if Path(name).parent == folder]
    return []


def stored_rows(folder: Path, manifest: Manifest, split: str) -> Iterator[Row]:
    for name in row_files(manifest, split):
        try:
            yield from _rows_in(folder / name)
        except (OSError, ValueError, BadRow) as error:
            raise DataError(
                f"{folder / name} is missing or damaged ({error}). Run its recipe again."
            ) from error


def count_rows(folder: Path, manifest: Manifest, split: str) -> int | None:
    """None if the split is in no format that is read here."""
    if not row_files(manifest, split):
        return None
    return sum(1 for _ in stored_rows(folder, manifest, split))


def json_batches(path: Path) -> Iterator[dict[str, list[Any]]]:
    """The columns of a JSONL file, a few rows at a time. A row that lacks one has None."""
    with path.open("rb") as file:
        while lines := file.readlines(_BATCH_BYTES):
            rows = [parse_row(line, exact=True) for line in lines]
            names = dict.fromkeys(name for row in rows for name in row)
            yield {name: [row.get(name) for row in rows] for name in names}


def _rows_in(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from tokenkiln.records.columns import to_values

    with path.open("rb") as file:
        if path.suffix == ".jsonl":
            yield from (parse_row(line, exact=True) for line in file)
            return
        is_stream = path.suffix == ".arrow"
        for batch in (
            pa.ipc.open_stream(file)
            if is_stream
            else pq.ParquetFile(file).iter_batches(_BATCH_ROWS)
        ):
            for values in zip(*map(to_values, batch.columns), strict=True):
                yield dict(zip(batch.schema.names, values, strict=True))

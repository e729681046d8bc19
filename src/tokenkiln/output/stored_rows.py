"""The rows of an output, in whichever row format it has."""

import re
from collections.abc import Iterator
from pathlib import Path

from tokenkiln.base.errors import DataError
from tokenkiln.output.manifest import Manifest
from tokenkiln.records.rows import BadRow, Row, parse_row

_BATCH_ROWS = 256


def row_files(manifest: Manifest, split: str) -> list[str]:
    """Those of the first format that the split is in."""
    part, _, split = split.rpartition("/")
    for suffix in ("jsonl", "parquet", "arrow"):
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

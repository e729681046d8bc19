"""The stages that write translated rows as JSON lines, Parquet or a Hugging Face data set."""

import base64
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa

from tokenkiln.errors import DataError
from tokenkiln.formats.dataset_dict import arrow_name
from tokenkiln.formats.export import new_file
from tokenkiln.sources.shards import Shard
from tokenkiln.store.stages import Facts, stage
from tokenkiln.translation.rows import TranslatedRows
from tokenkiln.translation.shapes import Shape, arrow_type, merge, to_array

_BATCH_ROWS = 256
_FILE_BATCHES = 1024


def common_schema(shards: Sequence[Shard], shapes: Sequence[Shape]) -> str:
    """The schema that holds every source's rows, serialised so that it can be part of a key."""
    schemas: list[pa.Schema] = []
    shape = None
    for shard, own in zip(shards, shapes, strict=True):
        shape = merge(shape, own)
        if shard.container == "arrow":
            with shard.path.open("rb") as file:
                file.seek(shard.offset)
                schemas.append(pa.ipc.open_stream(file).schema)
    if shape is not None:
        schemas.append(pa.schema(arrow_type(shape)))
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(
            f"The sources' columns don't fit one table ({error}). "
            "Translate them one at a time, or set `formats: [jsonl]`."
        ) from error
    if any(not schema.equals(each) for each in schemas):
        # Some rows lack a column, and the features that one source declared no longer hold.
        schema = pa.schema([field.with_nullable(True) for field in schema])
    return str(schema.serialize().hex().decode())


@stage("to_jsonl", version=1)
def to_jsonl(out: Path, rows: TranslatedRows) -> Facts:
    each = (row for _, of_shard in rows.by_shard() for row in of_shard.values())
    for number, own in enumerate(_groups(each, _BATCH_ROWS * _FILE_BATCHES)):
        with new_file(out, f"train/data-{number:05d}.jsonl").open("wb") as file:
            file.writelines(orjson.dumps(row, _as_json, orjson.OPT_APPEND_NEWLINE) for row in own)
    return {}


@stage("to_parquet", version=1)
def to_parquet(out: Path, rows: TranslatedRows, schema: str) -> Facts:
    import pyarrow.parquet as pq

    for number, batches in enumerate(_groups(_batches(rows, schema), _FILE_BATCHES)):
        path = new_file(out, f"train/data-{number:05d}.parquet")
        with pq.ParquetWriter(path, _schema(schema), compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch)
    return {}


@stage("to_hf", version=1)
def to_hf(out: Path, rows: TranslatedRows, schema: str, row_count: int) -> Facts:
    files = -(-row_count // (_BATCH_ROWS * _FILE_BATCHES))
    for number, batches in enumerate(_groups(_batches(rows, schema), _FILE_BATCHES)):
        path = new_file(out, arrow_name("train", number, files))
        with path.open("wb") as file, pa.ipc.new_stream(file, _schema(schema)) as writer:
            for batch in batches:
                writer.write_batch(batch)
    return {}


def _schema(serialised: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(serialised)))


def _as_json(value: Any) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _groups(items: Iterator[Any], size: int) -> Iterator[Iterator[Any]]:
    for first in items:
        yield chain([first], islice(items, size - 1))


def _batches(rows: TranslatedRows, serialised: str) -> Iterator[pa.RecordBatch]:
    """Of a fixed number of rows, so that the files don't depend on how the sources were cut."""
    schema = _schema(serialised)
    held = pa.Table.from_batches([], schema)
    for table in _tables(rows, schema):
        held = pa.concat_tables([held, table])
        while len(held) >= _BATCH_ROWS:
            yield pa.concat_batches(held.slice(0, _BATCH_ROWS).to_batches())
            held = held.slice(_BATCH_ROWS)
    if len(held):
        yield pa.concat_batches(held.to_batches())


def _tables(rows: TranslatedRows, schema: pa.Schema) -> Iterator[pa.Table]:
    from tokenkiln.sources.arrow_files import read_table

    for original, by_index in rows.by_shard():
        if not by_index:
            continue
        untouched = {}
        if original.shard.container == "arrow":  # some types don't survive a trip through Python
            table = read_table(original.shard.read())
            if len(by_index) < len(table):
                table = pa.concat_tables(table.slice(index, 1) for index in by_index)
            changed = {*original.columns, *(name.partition(".")[0] for name in original.columns)}
            untouched = {name: table[name] for name in table.column_names if name not in changed}
        columns = [
            untouched[field.name].cast(field.type)
            if field.name in untouched
            else to_array([row.get(field.name) for row in by_index.values()], field.type)
            for field in schema
        ]
        yield pa.Table.from_arrays(columns, schema=schema)

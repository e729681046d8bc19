"""Writing a table in memory as a file that the readers know."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, time
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from tokenkiln.records.columns import to_column
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.records.shapes import arrow_type, shape_of_columns, to_array

_BATCH_ROWS = 2**12
_AS_TEXT = ("period", "interval")  # only pandas knows what their numbers mean


def write_table(table: Any, file: BinaryIO) -> str:
    """Returns the file's format. Raises ValueError for what is no table."""
    if isinstance(table, Mapping):
        raise ValueError(f"this has the splits {', '.join(table)}. Give one, as data['train'].")
    if hasattr(table, "with_format"):  # datasets'
        if not hasattr(table, "format") or table.format["type"] == "custom":
            return _write_rows(table, file)  # its rows are made as they are asked for
        chunks = table.with_format("arrow").iter(_BATCH_ROWS)
        return _write_batches((batch for chunk in chunks for batch in chunk.to_batches()), file)
    if hasattr(table, "collect_schema") and hasattr(table, "collect"):  # Polars' LazyFrame
        table = table.collect()
    if hasattr(table, "collect_schema"):
        _refuse_objects(table)
    if hasattr(table, "to_frame"):  # a Series
        table = table.to_frame(table.name or "text")
    if hasattr(table, "iloc"):
        table = _from_pandas(table)
    if hasattr(table, "__arrow_c_stream__"):
        return _write_batches(pa.RecordBatchReader.from_stream(table), file)
    return _write_rows(table, file)


def _write_batches(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> str:
    writer = None
    for batch in batches:
        batch = batch.replace_schema_metadata()
        _refuse_twins(batch.schema.names)
        writer = writer or pa.ipc.new_stream(file, batch.schema)
        writer.write_batch(batch)
    if not writer:
        raise ValueError("this table has no rows. Leave it out.")
    writer.close()
    return "arrow"


def _write_rows(rows: Iterable[Any], file: BinaryIO) -> str:
    number = 0
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise ValueError(
                f"row {number:,} is a {type(row).__name__}, not a dict. "
                "Give rows such as {'text': ...}. Paths go in `sources` itself, each on its own."
            )
        try:
            file.write(dump_json(dict(row), _spelled) + b"\n")
        except TypeError as error:
            raise ValueError(f"row {number:,} can't be stored: {error}. Mend it.") from None
    if not number:
        raise ValueError("this table has no rows. Leave it out.")
    return "jsonl"


def _spelled(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return _plain(value)
    if isinstance(value, date | time):
        return value.isoformat()
    _refuse_object(value)
    return as_json(value)


def _from_pandas(frame: Any) -> pa.Table:
    """The index is a column, unless it has no name and only numbers the rows."""
    if frame.index.names == [None] and frame.index.inferred_type not in ("integer", "empty"):
        frame = frame.rename_axis("index")
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)
    _refuse_twins(names := list(map(str, frame.columns)))
    return pa.table(list(_arrays(frame)), names)


def _arrays(frame: Any) -> Iterator[pa.Array]:
    for name, column in frame.items():
        if getattr(column.dtype, "categories", column).dtype.name.startswith(_AS_TEXT):
            column = column.astype(object).map(str, na_action="ignore").astype(object)
        try:
            yield _of_objects(column) if column.dtype == object else pa.array(column)
        except (pa.ArrowException, TypeError, UnicodeError) as error:
            raise ValueError(f"the column '{name}' can't be stored: {error}. Mend it.") from None


def _of_objects(column: Any) -> pa.Array:
    """Typed as JSON's rows are: Arrow would give each dict the others' keys, as nulls."""
    values = [None if gap else _plain(v) for v, gap in zip(column, column.isna(), strict=True)]
    if any(isinstance(value, list | dict) for value in values):
        return to_array(values, arrow_type(shape_of_columns({"": values})[""]))
    return to_column(values)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):  # whose own order differs between processes
        return sorted(map(_plain, value), key=lambda item: (str(type(item)), item))
    _refuse_object(value)
    return value


def _refuse_object(value: Any) -> None:
    """Its only text would be its address, which differs in every run."""
    kind: Any = type(value)
    if kind.__repr__ is object.__repr__:
        raise TypeError(f"it holds a {kind.__name__} object")


def _refuse_objects(frame: Any) -> None:
    """Polars gives Arrow their addresses."""
    for name, kind in frame.collect_schema().items():
        if kind.is_object():
            raise ValueError(f"the column '{name}' holds Python objects. Convert or drop it.")


def _refuse_twins(names: list[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"two columns are named '{name}'. Rename one.")

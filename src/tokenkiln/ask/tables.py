"""The tables `kept` and `dropped`, in DuckDB.

Both are views. Texts and the rows' own columns are functions in them, so a query reads only the
rows that it needs of those, from where they lie.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import RLock
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tokenkiln.ask.dropped import FACTS, GROUP, INDEX, Dropped, InFolder, InWorkspace
from tokenkiln.ask.earlier_outputs import changed_since, with_changed_index
from tokenkiln.ask.kept import KeptRecords
from tokenkiln.ask.row_columns import Found, RowColumns, name_in_sql, text_in_sql
from tokenkiln.ask.runs import DROPPED_KIND, OUTPUT_VERSION, find_dropped_output, find_trail
from tokenkiln.ask.tokens import Decoder
from tokenkiln.ask.trail import Trail
from tokenkiln.base.errors import DataError, RecipeError, TokenkilnError
from tokenkiln.output.dataset import Dataset, find_output
from tokenkiln.output.index import index_files, no_index
from tokenkiln.output.manifest import MANIFEST, read_manifest
from tokenkiln.records.columns import take, to_numbers
from tokenkiln.store.files import hash_file

_SETTINGS = {"memory_limit": "512MB", "autoinstall_known_extensions": False}
_SAMPLED_ROWS = 100
_KEPT = ("split", "record", "source", "file", "line", "group")


def open_database(scratch: Path) -> duckdb.DuckDBPyConnection:
    """It fetches nothing, and what doesn't fit its memory goes to `scratch`."""
    settings: Any = _SETTINGS | {"temp_directory": str(scratch / "spill")}
    database = duckdb.connect(config=settings)
    with suppress(duckdb.InvalidInputException):  # Jupyter without widgets, where it is off already
        database.execute("SET enable_progress_bar = false")
    return database


class Tables:
    """One output's. Close it, or use `with`. Threads may share it, and take turns."""

    def __init__(
        self, dataset: Dataset, workspace: str | None = None, dropped_output: str | None = None
    ) -> None:
        self.dataset, self.workspace, self._dropped_output = dataset, workspace, dropped_output
        self.warnings: list[str] = []
        """What an answer may lack, such as the text of a source that has changed since."""
        self._stack, self._lock = ExitStack(), RLock()
        self._scratch = Path(self._stack.enter_context(TemporaryDirectory(prefix="tokenkiln-")))
        self._database = self._stack.enter_context(open_database(self._scratch))
        self.decoder = Decoder(dataset, self._scratch)
        self._missing: dict[str, TokenkilnError | None] = {}
        self._failure: TokenkilnError | None = None
        self._views: dict[str, Callable[[], str]] = {}
        self._defined: dict[str, str] = {}
        self._columns: dict[str, dict[str, str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with suppress(duckdb.ConnectionException):
            self._database.interrupt()  # another thread's query
        self._stack.close()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> pa.Table:
        with self._lock:
            is_listing = bool(re.search(r"(?i)\b(show|information_schema|duckdb_\w+)\b", sql))
            named = [t for t in ("kept", "dropped") if is_listing or t in sql.lower()]
            missing = {table: self._missing[table] for table in named if not self.has(table)}
            while True:
                self._failure = None
                try:
                    result = self._run(sql, parameters)
                except duckdb.Error as error:
                    if self._failure or not self._define_views():
                        raise self._failure or _explained(error, missing) from None
                    continue
                if not self._define_views():
                    return result

    def has(self, table: str) -> bool:
        """Whether `kept` or `dropped` can be asked. A query says why not."""
        with self._lock:
            if table not in self._missing:
                try:
                    {"kept": self._open_kept, "dropped": self._open_dropped}[table]()
                    self._define_views()
                    self._missing[table] = None
                except TokenkilnError as error:
                    self._missing[table] = error
            return self._missing[table] is None

    def columns(self, table: str) -> dict[str, str]:
        """Their types in SQL, by name."""
        with self._lock:
            if table not in self._columns:
                described = self.query(f"DESCRIBE {name_in_sql(table)}").to_pylist()
                self._columns[table] = {c["column_name"]: c["column_type"] for c in described}
            return self._columns[table]

    def stored_columns(self, table: str) -> dict[str, str]:
        """Those that a query has without reading any row."""
        with self._lock:
            columns = self.columns(table).items()
            stored = self.columns({"kept": "_index", "dropped": "_drops"}[table])
            return {name: kind for name, kind in columns if name in stored}

    @property
    def trail(self) -> Trail | None:
        """None if the workspace doesn't have it, or its origins no longer hold."""
        return None if self.changed_output else self._stored_trail

    @cached_property
    def changed_output(self) -> Path | None:
        """An earlier one of a chain, whose index isn't the one that the run read."""
        return with_changed_index(self._stored_trail) if self._stored_trail else None

    @cached_property
    def _stored_trail(self) -> Trail | None:
        return find_trail(self.dataset.path, self.workspace)

    def _define_views(self) -> bool:
        """True if one changed, since a row had a further column, or a value of a wider type."""
        views = {table: select() for table, select in self._views.items()}
        for table, select in views.items() - self._defined.items():
            self._database.execute(f"CREATE OR REPLACE VIEW {table} AS {select}")
            self._columns.pop(table, None)
        has_changed, self._defined = views != self._defined, views
        return has_changed

    def _run(self, sql: str, parameters: Sequence[Any]) -> pa.Table:
        relation = self._database.sql(sql, params=parameters or None)
        if relation is None:  # such as COPY
            return pa.table({})
        kinds, table = list(map(str, relation.types)), relation.to_arrow_table()
        for at, (name, kind) in enumerate(zip(table.column_names, kinds, strict=True)):
            if plain := {"HUGEINT": pa.int64(), "JSON": pa.json_()}.get(kind):
                with suppress(pa.ArrowInvalid):  # a sum past 64 bits stays a decimal
                    table = table.set_column(at, name, table[at].cast(plain))
        return table

    def _function(self, name: str, function: Callable[..., pa.Array], *types: str) -> None:
        """DuckDB would wrap our errors in its own."""

        @wraps(function)  # DuckDB counts its parameters
        def call(*columns: pa.ChunkedArray) -> pa.Array:
            try:
                return function(*(column.combine_chunks() for column in columns))
            except TokenkilnError as error:
                self._failure = error
                raise

        options: Any = {"type": "arrow", "null_handling": "special"}
        self._database.create_function(name, call, list(types), "VARCHAR", **options)

    def _open_kept(self) -> None:
        dataset, parts = self.dataset, []
        splits = [KeptRecords(dataset, split, self.decoder) for split in dataset.manifest["splits"]]
        for number, split in enumerate(dataset.manifest["splits"]):
            first = 0
            for name in index_files(dataset.manifest, split):
                parts.append(
                    f"SELECT {number} AS {GROUP}, {text_in_sql(split)} AS split, "
                    f"file_row_number + {first} AS record, * EXCLUDE (file_row_number) "
                    f"FROM read_parquet({text_in_sql(_without_globs(dataset.path / name))}, "
                    "file_row_number = true, hive_partitioning = false)"
                )
                first += _rows_in(dataset.path / name)
        if dataset.manifest["kind"] in (DROPPED_KIND, "train-tokenizer"):
            raise RecipeError(f"{dataset.path} holds no records, and so has only `dropped`.")
        if not parts:
            raise no_index(dataset.path)

        def texts(groups: pa.Array, records: pa.Array) -> pa.Array:
            numbers, found = to_numbers(groups), []
            for number in np.unique(numbers).tolist():
                if not splits[number].has_text:
                    self._warn("`text` is null: add npy or jsonl to the recipe's `formats`.")
                found.append(splits[number].texts(to_numbers(records)[numbers == number]))
            return take(pa.concat_arrays(found), np.argsort(np.argsort(numbers, kind="stable")))

        self._function("_kept_text", texts, "BIGINT", "BIGINT")
        self._database.execute(f"CREATE VIEW _index AS {' UNION ALL BY NAME '.join(parts)}")
        keys, listed = f"{GROUP}, record", self._database.table("_index").columns
        select = f"SELECT * EXCLUDE ({GROUP}), _kept_text({keys}) AS text"
        if "tokenizer" in dataset.manifest:
            self._views["kept"] = lambda: f"{select} FROM _index"
            return
        # The index of an output of rows doesn't repeat their columns.
        columns = RowColumns("_kept_cell", lambda group, records: splits[group].rows(records))
        self._function("_kept_cell", columns.cells, "BIGINT", "BIGINT", "VARCHAR")
        firsts = f"SELECT {GROUP}, min(record), max(record) FROM _index GROUP BY {GROUP}, source"
        for group, first, last in self._database.sql(f"{firsts} ORDER BY ALL LIMIT 64").fetchall():
            columns.rows(group, tuple(range(first, min(first + _SAMPLED_ROWS, last + 1))))
        self._views["kept"] = lambda: (
            f"{', '.join([select, *columns.columns_sql(keys, _KEPT, listed)])} FROM _index"
        )

    def _open_dropped(self) -> None:
        for dropped in self._dropped_sources():
            with suppress(OSError, DataError):  # `cache gc` has removed an entry
                self._load_dropped(dropped)
                break
        else:
            if self.changed_output:
                raise changed_since(self.changed_output, self.dataset.path)
            raise RecipeError(
                f"The rows that were dropped from {self.dataset.path} are not in the workspace. "
                "Give the run's --workspace, or its `dropped_output` as --dropped, or run its "
                "recipe again."
            )

        def read(group: int, indexes: Sequence[int]) -> Found:
            with suppress(OSError, DataError):
                return dropped.rows(group, indexes)
            self._warn(
                "Some dropped rows have null for `text` and their columns: their source has "
                "changed since the run, or the workspace has lost it. Run the recipe again."
            )
            return {}

        columns, named = RowColumns("_dropped_cell", read), dropped.columns()
        self._function("_dropped_cell", columns.cells, "BIGINT", "BIGINT", "VARCHAR")
        keys, listed = f"{GROUP}, {INDEX}", self._database.table("_drops").columns
        measures = [name for name in listed if name not in (GROUP, INDEX, *FACTS)]
        columns.types, warnings = dict.fromkeys(named), list(self.warnings)
        unknown = named.keys() - {"text", *measures}
        for group in sorted({group for name in unknown for group in named[name]})[:64]:
            first = f"SELECT {INDEX} FROM _drops WHERE {GROUP} = {group} LIMIT {_SAMPLED_ROWS}"
            columns.rows(group, tuple(at for (at,) in self._database.sql(first).fetchall()))
        columns.rows.cache_clear()
        self.warnings = warnings  # no answer lacks anything yet
        shown = [*map(name_in_sql, FACTS), columns.text_sql(keys), *map(name_in_sql, measures)]
        self._views["dropped"] = lambda: (
            f"SELECT {', '.join([*shown, *columns.columns_sql(keys, FACTS, measures)])} FROM _drops"
        )

    def _dropped_sources(self) -> Iterator[Dropped]:
        path = self.dataset.path
        if self.dataset.manifest["kind"] == DROPPED_KIND:
            yield InFolder(path)
        elif self._dropped_output:
            manifest = read_manifest(folder := find_output(self._dropped_output))
            version = hash_file(path / MANIFEST).digest
            if manifest["kind"] != DROPPED_KIND or manifest.get(OUTPUT_VERSION, version) != version:
                raise RecipeError(
                    f"{self._dropped_output} is not the `dropped_output` of the run that wrote "
                    f"{path}. Run its recipe again."
                )
            yield InFolder(folder)
        else:
            yield from [InWorkspace(self.trail)] if self.trail else []
            yield from map(InFolder, filter(None, [find_dropped_output(path)]))

    def _load_dropped(self, dropped: Dropped) -> None:
        """Through a file for each set of measures, whose types DuckDB then reconciles."""
        folder = Path(self._stack.enter_context(TemporaryDirectory(dir=self._scratch)))
        kinds = {name: pa.int64() if name == "line" else pa.string() for name in FACTS}
        least = pa.schema({GROUP: pa.int64(), INDEX: pa.int64()} | kinds)
        pq.write_table(least.empty_table(), folder / "0.parquet")
        with ExitStack() as stack:
            writers: dict[pa.Schema, pq.ParquetWriter] = {}
            for batch in dropped.batches():
                if batch.schema not in writers:
                    path = folder / f"{len(writers) + 1}.parquet"
                    writers[batch.schema] = stack.enter_context(
                        pq.ParquetWriter(path, batch.schema)
                    )
                writers[batch.schema].write_table(batch)
        files = text_in_sql(f"{_without_globs(folder)}/*.parquet")
        self._database.execute(
            f"CREATE TABLE _drops AS FROM read_parquet({files}, union_by_name = true)"
        )

    def _warn(self, warning: str) -> None:
        self.warnings += [warning] * (warning not in self.warnings)


def _rows_in(path: Path) -> int:
    try:
        return int(pq.read_metadata(path).num_rows)
    except (OSError, ValueError) as error:
        raise DataError(f"{path} is missing or damaged ({error}). Run its recipe again.") from None


def _without_globs(path: Path) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", str(path))


def _explained(error: duckdb.Error, missing: Mapping[str, Exception | None]) -> Exception:
    for table, why in missing.items():
        is_about_it = f"name {table} " in str(error).lower().replace('"', "")
        if why and is_about_it and isinstance(error, duckdb.CatalogException):
            return why
    hint = "The tables are `kept` and `dropped`. `describe kept` lists a table's columns."
    return RecipeError(f"{str(error).strip()}\n{hint}")

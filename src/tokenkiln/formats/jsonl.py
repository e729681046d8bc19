"""The records as cleaned, one JSON object a line."""

from decimal import Decimal
from pathlib import Path

import orjson

from tokenkiln.formats.export import BuildAll, Export, Format, new_file
from tokenkiln.formats.row_export import RowExport, RowFile
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import DATA
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry


class Jsonl(Format):
    name = "jsonl"
    takes = ("text", "chat", "rows")
    needs_data = True

    def write(self, export: Export, build_all: BuildAll) -> list[Entry]:
        return build_all(
            to_jsonl(records, f"{split}/data-{number:05d}.jsonl").about(f"{split} {number}")
            for split, number, records in export.files()
        )

    def write_rows(self, rows: RowExport, build_all: BuildAll) -> list[Entry]:
        return build_all(
            to_jsonl(file, f"{file.split}/data-{file.number:05d}.jsonl").about(file.label)
            for file in rows.files()
        )


@stage("to_jsonl", version=3)
def to_jsonl(out: Path, records: Span | RowFile, name: str) -> Facts:
    with new_file(out, name).open("wb") as file:
        if isinstance(records, Span):
            file.writelines(piece.data for piece in records.values(DATA))
        else:
            file.writelines(dump_json(row, _as_json) + b"\n" for row in records.dicts())
    return {}


def _as_json(value: object) -> object:
    """A table holds an integer past 64 bits as a decimal."""
    is_whole = isinstance(value, Decimal) and value.as_tuple().exponent == 0
    return orjson.Fragment(str(value)) if is_whole else as_json(value)

"""The records as cleaned, one JSON object a line."""

from pathlib import Path

from tokenkiln.formats.export import BuildAll, Export, new_file
from tokenkiln.records.spans import Span
from tokenkiln.records.tables import DATA
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

NEEDS_DATA = True


def write(export: Export, build_all: BuildAll) -> list[Entry]:
    return build_all(
        to_jsonl(records, split, number).about(f"{split} {number}")
        for split, number, records in export.files()
    )


@stage("to_jsonl", version=1)
def to_jsonl(out: Path, records: Span, split: str, number: int) -> Facts:
    with new_file(out, f"{split}/data-{number:05d}.jsonl").open("wb") as file:
        file.writelines(piece.data for piece in records.values(DATA))
    return {}

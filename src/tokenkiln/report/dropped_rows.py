"""What `dropped_output` holds: the table `dropped`, as JSON lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tokenkiln.ask.drops import DroppedRows, in_order
from tokenkiln.ask.trail import Trail
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.store.files import digest_bytes
from tokenkiln.store.stages import Facts, Job, stage

DROPPED_ROWS = "dropped.jsonl"
_GROUPS_IN_A_FILE = 16


def dropped_row_jobs(trail: Trail) -> Iterator[Job]:
    for first in range(0, len(trail.drops), _GROUPS_IN_A_FILE):
        groups = trail.drops[first : first + _GROUPS_IN_A_FILE]
        job = list_dropped(groups, list(map(_places_digest, groups)))
        yield job.about(f"part {first // _GROUPS_IN_A_FILE}")


def _places_digest(drops: DroppedRows) -> str:
    indexes = in_order(drops.verdicts())[0]
    found = drops.origins(indexes)
    return digest_bytes(dump_json([*found, drops.match_places(indexes)]))


@stage("list_dropped", version=2, libraries=("pyarrow",))
def list_dropped(out: Path, groups: Sequence[DroppedRows], places: list[str]) -> Facts:
    """`places` are only for the key, since the groups' own keys hold no file and no line."""
    from tokenkiln.ask.dropped import facts_of, measures_of_drops
    from tokenkiln.records.columns import to_values

    with (out / DROPPED_ROWS).open("wb") as file:
        for drops in groups:
            indexes, facts = facts_of(drops)
            rows = drops.rows(indexes.tolist())
            measures = {k: to_values(v) for k, v in measures_of_drops(drops, indexes).items()}
            field = drops.reader.field if isinstance(drops.reader, DocumentReader) else "text"
            for at, index in enumerate(indexes.tolist()):
                listed = {name: values[at] for name, values in facts.items()}
                listed["measures"] = {k: v[at] for k, v in measures.items() if v[at] is not None}
                listed["field"] = None if field == "text" else field
                listed = {name: value for name, value in listed.items() if value}
                file.write(dump_json(listed | {"row": rows.get(index)}, as_json) + b"\n")
    return {}

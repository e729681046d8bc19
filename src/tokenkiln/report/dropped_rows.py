"""What `dropped_output` holds: every dropped row, with its reason, file and line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tokenkiln.output.paths import PublicPaths
from tokenkiln.records.account import Account
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.report.drops import Cull, culls_of
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.files import UNKEYED, digest_json
from tokenkiln.store.stages import Facts, Job, stage

DROPPED_ROWS = "dropped.jsonl"
_CULLS_IN_A_FILE = 16


@dataclass(frozen=True)
class Places:
    """Files and lines are in no other key: the files' names, digests and a line stand for them."""

    digest: str
    paths: PublicPaths = field(metadata=UNKEYED)


def dropped_row_jobs(corpus: Corpus, account: Account, paths: PublicPaths) -> Iterator[Job]:
    listed = {file["file"]: file for source in corpus.provenance for file in source["files"]}
    shown, culls = cache(paths.of_file), culls_of(corpus, account)

    def whereabouts(cull: Cull) -> object:
        files = [listed.get(name, {}) | {"file": shown(name)} for name in cull.files]
        index = next(
            (int(indexes[0]) for indexes in cull.verdicts().values() if len(indexes)), None
        )
        return [files, index is not None and cull.position(index).line]

    for first in range(0, len(culls), _CULLS_IN_A_FILE):
        in_file = culls[first : first + _CULLS_IN_A_FILE]
        places = Places(digest_json(list(map(whereabouts, in_file))), paths)
        yield list_dropped(in_file, places).about(f"part {first // _CULLS_IN_A_FILE}")


@stage("list_dropped", version=1, libraries=("pyarrow",))
def list_dropped(out: Path, culls: list[Cull], places: Places) -> Facts:
    shown = cache(places.paths.of_file)
    with (out / DROPPED_ROWS).open("wb") as file:
        for cull in culls:
            verdicts = cull.verdicts().items()
            reasons = {index: reason for reason, indexes in verdicts for index in indexes.tolist()}
            rows, errors = cull.rows(list(reasons)), dict(cull.errors())
            for index, reason in sorted(reasons.items()):
                name, line = cull.position(index)
                listed = {"reason": reason, "file": shown(name), "line": line}
                more = {"step": cull.step, "error": errors.get(index)}
                listed |= {key: value for key, value in more.items() if value}
                file.write(dump_json(listed | {"row": rows.get(index)}, as_json) + b"\n")
    return {}

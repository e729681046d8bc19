"""flagged.jsonl: the rows with a sentence that the model failed to translate."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import orjson

from tokenkiln.output.paths import PublicPaths
from tokenkiln.records.layers import Layer
from tokenkiln.steps.translate.operations import FLAGS
from tokenkiln.store.files import FileRef, hash_file

FLAGGED = "flagged.jsonl"


def write_flagged(
    folder: Path, restored: Sequence[Layer], paths: PublicPaths, were_dropped: bool
) -> FileRef:
    """Each one's place in its source, and only if it is kept, its row and its sentences."""
    public, first = cache(paths.of_file), 0
    with (folder / FLAGGED).open("wb") as file:
        for layer in restored:
            lines = layer.entry.file(FLAGS).path.read_bytes().splitlines()
            indexes = layer.before.indexes()
            for index, flags in map(orjson.loads, lines):
                place = layer.before.shard.position(index)
                listed = {
                    "file": public(place.file),
                    "line": place.line,
                    "row": None if were_dropped else first + int(np.searchsorted(indexes, index)),
                    "flags": [{"reason": f["reason"]} for f in flags] if were_dropped else flags,
                }
                file.write(orjson.dumps(listed) + b"\n")
            first += len(indexes)
    return hash_file(folder / FLAGGED)

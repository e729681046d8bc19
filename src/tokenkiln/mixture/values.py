"""What a mix is shared among: a column's values, by their hashes, or the sources, by number."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from tokenkiln.records.external_sort import EncodedShard
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import as_json, dump_json
from tokenkiln.records.tables import Table
from tokenkiln.records.views import View
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

VALUES, _NAMES = "values.bin", "names.json"


def name_of(value: Any) -> str:
    """As a recipe spells it, whatever the file's format: 3.0 is 3, and no value is ''."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bool | list | dict):
        return dump_json(value, as_json).decode()
    return "" if value is None or value != value else as_json(value)


def hash_of(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="backslashreplace"))


@stage("mix_values", version=1, cost="small")
def column_values(out: Path, view: View, column: str, table: Table) -> Facts:
    """The hash of each record's value. Apart from its tokens, so a new column tokenises nothing."""
    from tokenkiln.records.rows_in_memory import Rows

    names = list(map(name_of, Rows(view, table.keys()["row"].copy()).values(column)))
    hashes = {name: hash_of(name) for name in names}
    np.array([hashes[name] for name in names], np.uint64).tofile(out / VALUES)
    (out / _NAMES).write_bytes(orjson.dumps({str(hashed): name for name, hashed in hashes.items()}))
    return {}


def name_in(values: Entry, hashed: int) -> str:
    return str(orjson.loads(values.file(_NAMES).path.read_bytes())[str(hashed)])


@dataclass(frozen=True)
class ValuedShard:
    shard: EncodedShard
    values: FileRef | int
    """A hash for each record, or the number of the source."""

    def record_values(self) -> Array:
        if isinstance(self.values, int):
            return np.full(len(self.shard.table), self.values, np.uint64)
        return np.fromfile(self.values.path, np.uint64)

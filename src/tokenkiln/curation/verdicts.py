"""What a check says of each record in a shard: nothing, or a reason to drop it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tokenkiln.curation.texts import Record, record_batches
from tokenkiln.records.ragged import Array
from tokenkiln.records.tables import Table
from tokenkiln.store.stages import Facts
from tokenkiln.store.workspace import Entry

Judge = Callable[[list[Record]], Sequence[Array]]
"""For each of a check's reasons, whether it applies to each record."""


def write_verdicts(out: Path, data: Table, reasons: Sequence[str], judge: Judge) -> Facts:
    """List the rows that fail, each under the first reason that applies."""
    failures = [np.zeros((len(reasons), 0), bool)]
    failures += [np.array(judge(records), bool) for records in record_batches(data)]
    failed, rows = np.concatenate(failures, axis=1), data.keys()["row"]
    for number, reason in enumerate(reasons):
        rows[failed[number] & ~failed[:number].any(axis=0)].tofile(out / f"{reason}.rows")
    return {"reasons": list(reasons)}


def read_verdicts(entry: Entry) -> dict[str, Array]:
    """The rows of the shard that fail, by reason."""
    reasons = entry.facts["reasons"]
    return {reason: np.fromfile(entry.path / f"{reason}.rows", np.int64) for reason in reasons}

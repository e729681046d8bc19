"""Picking out the rows that were too long, so that `measure` can tell how long they are."""

from pathlib import Path

import numpy as np

from tokenkiln.records.ledger import verdicts_of
from tokenkiln.records.views import View
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry

OTHERS = "others.rows"


@stage("all_but_long", version=1, cost="small")
def all_but_long(out: Path, view: View, table: Entry) -> Facts:
    """Verdicts that leave a view no other rows."""

    np.setdiff1d(view.indexes(), verdicts_of(table)["too_long"]).tofile(out / OTHERS)
    return {}

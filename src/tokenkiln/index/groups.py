"""Taking over an earlier output's groups, so that rows made from one row share a split."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tokenkiln.records.views import GROUP
from tokenkiln.sources.origins import Origins
from tokenkiln.steps.step import Operation

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


@dataclass(frozen=True)
class InheritGroups(Operation):
    """Its layer holds the groups alone, so an index with new lines tokenises nothing again."""

    name = "groups"
    reads_text = False
    cost = "small"
    origins: Origins

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.columns import to_mask, to_numbers

        lines = self.origins.shard.line_numbers_of(batch.indexes)
        groups, is_known = np.zeros(len(batch), np.uint64), np.zeros(len(batch), bool)
        for mine, rows in self.origins.files.in_indexes(lines, ["group"]):
            groups[mine], is_known[mine] = (
                to_numbers(rows["group"]),
                to_mask(rows["group"].is_valid()),
            )
        batch.layer.write(GROUP, batch.indexes[is_known], groups[is_known], is_measure=True)

"""Reading the files that records are compared with: evaluation sets, and examples of quality."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenkiln.base.errors import DataError
from tokenkiln.records.each_row import each_row
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.paths import value_at
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import View
from tokenkiln.store.files import UNKEYED


@dataclass(frozen=True)
class Reference:
    """A shard of such a file."""

    shard: Shard
    column: str | None
    file: str = field(metadata=UNKEYED)

    def values(self) -> Iterator[Any]:
        return (value for _, value in self.indexed_values())

    def indexed_values(self) -> Iterator[tuple[int, Any]]:
        """Each row, or its chosen column. A bad row is an error: it could hide a leak."""
        for index, row, _ in each_row(View(self.shard), _Strict(self)):
            if self.column and value_at(row, self.column, row) is row:
                raise self.error(
                    index, f"no field '{self.column}' among {', '.join(list(row)[:20])}"
                )
            yield index, value_at(row, self.column) if self.column else row

    def error(self, index: int, problem: str) -> DataError:
        return DataError(
            f"{self.shard.position(index)}: {problem.rstrip('.')}. "
            "Mend the row, or its source's settings."
        )


class _Strict(Ledger):
    def __init__(self, reference: Reference) -> None:
        super().__init__()
        self._reference = reference

    def reject(self, index: int, reason: Exception | str) -> None:
        raise self._reference.error(index, str(reason))

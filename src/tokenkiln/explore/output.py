"""What every page knows of the output. It is asked for once."""

from dataclasses import replace
from functools import cached_property

from tokenkiln.ask import browse
from tokenkiln.ask.browse import Filter, Table
from tokenkiln.ask.measures import Cut, Measure
from tokenkiln.ask.tables import Tables
from tokenkiln.base.errors import TokenkilnError
from tokenkiln.output.manifest import MANIFEST
from tokenkiln.records.rows import Row

_READY_ROWS = 1_000_000


class Output:
    def __init__(self, tables: Tables) -> None:
        self.tables, self.path = tables, tables.dataset.path
        self.manifest, self._stamp = tables.dataset.manifest, self._manifest_stamp()
        try:
            # With neither table, the query says why there is none.
            present = browse.present(tables) or ["kept"]
            self.totals = {table: browse.totals(tables, table, Filter())[0] for table in present}
            if "kept" in present:  # The first text from far in loads a tokenizer, or counts lines.
                rows = min(self.totals["kept"]["rows"], _READY_ROWS)
                browse.page(tables, "kept", Filter(), max(rows - 1, 0), 1)
        except TokenkilnError:
            tables.close()
            raise
        self.labels = {
            table: sorted(browse.labels(tables, table), key=lambda name: name == "step")
            for table in present
        }
        self.step_names = {step["key"]: step["name"] for step in self.manifest.get("steps", ())}

    def is_replaced(self) -> bool:
        return self._manifest_stamp() != self._stamp

    @cached_property
    def cuts(self) -> list[tuple[Measure, Cut]]:
        return browse.cuts(self.tables)

    def figures(self) -> list[str]:
        """Of either table."""
        names = (name for table in self.totals for name in browse.figures(self.tables, table))
        return list(dict.fromkeys(names))

    def facet(self, table: Table, column: str, chosen: Filter) -> list[Row]:
        """The totals that each value would give, in place of the one that is chosen."""
        others = {name: value for name, value in chosen.equal.items() if name != column}
        found = browse.totals(self.tables, table, replace(chosen, equal=others), column)
        return [total for total in found if total["value"] is not None]

    def _manifest_stamp(self) -> tuple[int, int] | None:
        try:
            status = (self.path / MANIFEST).stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns

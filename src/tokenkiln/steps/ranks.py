"""A row's rank: numbers that sort the rows of any shards, the best first."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.base.errors import DataError
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json, without_nulls
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.parse_values import is_missing, moments_in, numbers_in
from tokenkiln.steps.step import Operation

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

RANK_WIDTH = 3
"""The value, what a float loses of a large integer, and a hash of the content."""
NO_VALUE = np.uint64(2**64 - 1)
_SIGN = np.uint64(2**63)


@dataclass(frozen=True)
class ByValue(Operation):
    """A survey that ranks rows by a column of numbers or dates. Those with no value come last."""

    reads_text = False
    may_read_text = True
    libraries = ("python-dateutil",)
    column: str
    lowest: bool

    def reads(self, view: View) -> Collection[str]:
        return [self.column, *view.content_columns]

    def ranks(self, batch: "Batch") -> Array:
        batch.require([self.column])
        values = _values(batch, self.column)
        ranks = np.empty((len(batch), RANK_WIDTH), np.uint64)
        ranks[:, :2] = _ascending(values if self.lowest else -values)
        ranks[np.isnan(values[:, 0]), :2] = NO_VALUE
        ranks[:, 2] = _content_hashes(batch)
        batch.facts["unranked"] = int(np.isnan(values[:, 0]).sum())
        return ranks

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        step = layers[0].step
        if len({kind for layer in layers for kind in layer.entry.facts.get("kinds", ())}) > 1:
            raise DataError(
                f"{step}: the column '{self.column}' holds both numbers and dates, which have no "
                "common order. Mend it, or leave one kind out with `keep`."
            )
        unranked = sum(layer.entry.facts["unranked"] for layer in layers)
        warning = f"{step}: {unranked:,} row(s) have no value in '{self.column}', and rank last."
        if unranked and not any(text.startswith(f"{step}: ") for text in account.warnings):
            account.warnings.append(warning)


def in_order(keys: Array) -> Array:
    """The positions that sort rows of unsigned numbers. As bytes, they take one pass."""
    as_bytes = np.ascontiguousarray(keys, ">u8").view(f"S{8 * keys.shape[1]}")
    return np.argsort(as_bytes.ravel(), kind="stable")


def plain_text(cell: Any) -> str:
    """A value as it is compared: an id is the same in a CSV file and in JSON."""
    if cell is None or isinstance(cell, str) or cell != cell:
        return cell if isinstance(cell, str) else ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return dump_json(without_nulls(cell), as_json).decode().strip('"')


def row_bytes(row: Row) -> bytes:
    """The same whatever the order of its columns, and whichever nulls a table has added."""
    return dump_json(sorted(without_nulls(row).items()), as_json)


def _values(batch: "Batch", column: str) -> Array:
    """Each row's value as a float, or NaN; and what the float has lost."""
    values, kinds = np.zeros((len(batch), 2)), set()
    for at, cell in enumerate(batch.values(column)):
        if cell is None or cell != cell or (isinstance(cell, str) and is_missing(cell)):
            values[at, 0] = math.nan
            continue
        if len(readings := _readings(cell)) != 1:
            problem = "can be read in two ways" if readings else "is neither a number nor a date"
            raise DataError(
                f"{batch.place(at)}: in the column '{column}', {str(cell)!r:.60} {problem}, so the "
                "row can't be ranked. Write it as 1234.5 or 2024-12-31, or name another column."
            )
        (value,) = readings
        kinds.add("date" if isinstance(value, date) else "number")
        if type(value) is float:
            values[at, 0] = value
        else:
            exact = Decimal(value.timestamp() if isinstance(value, date) else value)  # type: ignore[attr-defined]
            values[at, 0] = rounded = float(exact)
            values[at, 1] = float(exact - Decimal(rounded)) if 2**53 <= abs(rounded) < 2**99 else 0
    batch.facts["kinds"] = sorted(kinds)
    return values


def _readings(cell: Any) -> Sequence[Any]:
    if isinstance(cell, int | float | Decimal):
        return [cell]
    if isinstance(cell, str) and cell.strip().lower() in ("true", "false"):
        return [cell.strip().lower() == "true"]
    if isinstance(cell, str | date):
        return numbers_in(str(cell)) or moments_in(str(cell))
    return []


def _ascending(values: Array) -> Array:
    """Unsigned integers in the order of these floats."""
    bits = (values + 0.0).view(np.uint64)  # the sum makes -0.0 equal to 0.0
    return np.where(bits >= _SIGN, ~bits, bits | _SIGN)


def _content_hashes(batch: "Batch") -> Array:
    """Of the record, so that neither a file's format nor another column breaks a tie."""
    is_table = batch.view.shard.container != "jsonl"

    def content(row: Row) -> bytes:
        with suppress(BadRow, Dropped, RecursionError):
            if batch.has_reader:
                record = batch.reader.record(without_nulls(row) if is_table else row)
                return batch.reader.content(record)
        return row_bytes(row)

    return np.array([xxh3_64_intdigest(content(row)) for row in batch.dicts()], np.uint64)

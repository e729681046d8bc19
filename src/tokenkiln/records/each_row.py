"""A view's rows one at a time, for the stages that encode them."""

from collections.abc import Iterator, Sequence

from tokenkiln.records.ledger import Ledger
from tokenkiln.records.paths import value_at
from tokenkiln.records.rows import Row, group_of
from tokenkiln.records.views import GROUP, View


def each_row(
    view: View, ledger: Ledger, split_by: str | None = None, *, exact: bool = False
) -> Iterator[tuple[int, Row, int | None]]:
    """Each row's index, the row, and its group if `split_by` or a step decides its split."""
    found: Iterator[tuple[int, Row, int | None]]
    if view.is_bare:  # it is parsed as it is used, so a recipe without steps makes no extra pass
        parsed = view.shard.rows(ledger, exact=exact or bool(split_by))
        found = (
            (at, row, group_of(value_at(row, split_by)) if split_by else None) for at, row in parsed
        )
    else:
        from tokenkiln.records.rows_in_memory import Rows

        rows = Rows(view)
        found = zip(rows.indexes.tolist(), rows.dicts(), rows.groups(split_by), strict=True)
    for index, row, group in found:
        if split_by and group is None:
            ledger.reject(index, f"no value in '{split_by}', which `split_by` names")
        else:
            yield index, row, group


def carried(row: Row, columns: Sequence[str] | None, *read: str) -> Row:
    """What a row format holds beside a record. None is all but the columns that were `read`."""
    if columns is None:
        return {name: value for name, value in row.items() if name not in (GROUP, *read)}
    return {name: value_at(row, name) for name in columns}

"""The step `redact`."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal, get_args

from pydantic import Field

from tokenkiln.records.paths import outer
from tokenkiln.records.views import View
from tokenkiln.steps.column_names import RenameColumns
from tokenkiln.steps.redact.kind import Kind
from tokenkiln.steps.redact.kinds import KINDS
from tokenkiln.steps.step import Columns, Listed, Operation, RowStep, Run

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

KindName = Literal["email", "ip", "phone", "credit_card", "iban", "ssn", "secret"]
_IDS = re.compile(r"(?i)(.*[_. ])?(u?u?id|isbn|sku|hash|version)")
_NAMED = {
    "phone": re.compile(r"(?i)(.*[_. ])?((tele)?phone|tel|mobile|fax)([_ ]?(number|no))?s?"),
    "ssn": re.compile(r"(?i)(.*[_. ])?(ssn|social[_ ]?security([_ ]?(number|no))?)"),
    "credit_card": re.compile(r"(?i)(.*[_. ])?(credit[_ ]?card|card|cc)([_ ]?(number|no|num))?"),
}
_NUMBER = re.compile(r"\+?\(?\d[\d ().-]{5,22}\d")


class Redact(RowStep):
    """Replace personal data and secrets by placeholders, such as `<EMAIL>`, in every column."""

    name = "redact"
    short = "kinds"
    version = 7
    libraries = ("regex", "phonenumbers", "python-stdnum", "publicsuffixlist")
    reads_text = False
    is_quick = True
    kinds: Listed[KindName] = Field(
        list(get_args(KindName)), min_length=1, description="What to look for."
    )
    columns: Columns | None = Field(None, description="Only these columns. By default, all.")
    replacement: str = Field("<{KIND}>", description="{KIND} is the kind's name, in capitals.")

    def operations(self, run: Run) -> Sequence[Operation]:
        writes_all = run.written_columns is None and not self.columns
        return [self, RenameColumns(self)] if writes_all else [self]

    def reads(self, view: View) -> Collection[str]:
        return self.columns or view.content_columns

    def apply(self, batch: "Batch") -> None:
        batch.require(self.columns or ())
        hidden = self._hide_numbers(batch)
        by_kinds: dict[tuple[tuple[str, Kind], ...], list[str]] = {}
        for column in self.columns or batch.names():
            if column not in hidden:
                by_kinds.setdefault(self._kinds_in(column), []).append(column)
        for kinds, columns in by_kinds.items():
            batch.rewrite(partial(self._redacted, kinds), columns, reach=None)

    def in_texts(self, texts: "pa.Array") -> "pa.Array":
        """What it makes of a column of plain text."""
        return self._redacted(self._kinds_in("text"), texts)

    def _hide_numbers(self, batch: "Batch") -> set[str]:
        """A number says what it is only by its column or key. Returns the columns that had one."""
        from tokenkiln.steps.text_changes import changed_rows

        chosen = map(outer, self.columns or ())
        names = {
            name
            for name in [*chosen, *(self.columns or batch.names())]
            if _kind_named(name) or not batch.is_flat(name)
        }
        rows = batch.dicts(names) if names else []
        found = [
            {
                k: self._in_numbers(k, v)
                for k, v in row.items()
                if k in names and (_may_hold_number(v) or _kind_named(k))
            }
            for row in rows
        ]
        changed = {
            k
            for row, new in zip(rows, found, strict=True)
            for k in new
            if new[k] is not row[k] and repr(new[k]) != repr(row[k])
        }
        for column in sorted(changed):
            cells = [
                {column: new.get(column, row[column])} if column in row else {}
                for row, new in zip(rows, found, strict=True)
            ]
            change = partial(self._redacted, self._kinds_in(column))
            after = changed_rows(cells, [[column]] * len(cells), change, None, [[]] * len(cells))
            batch.update([old | new for old, new in zip(cells, after, strict=True)])
        return changed

    def _in_numbers(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._in_numbers(str(name), inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._in_numbers(key, item) for item in value]
        if (kind := _kind_named(key)) in self.kinds and _NUMBER.fullmatch(str(value)):
            return self.replacement.replace("{KIND}", str(kind).upper())
        return value

    def _kinds_in(self, column: str) -> tuple[tuple[str, Kind], ...]:
        """An id may be an address, but its digits only happen to look like anything else."""
        kinds = [(name, kind) for name, kind in KINDS.items() if name in self.kinds]
        if not self.columns and _IDS.fullmatch(column):
            return tuple(each for each in kinds if each[0] in ("email", "secret"))
        return tuple(kinds)

    def _redacted(self, kinds: Sequence[tuple[str, Kind]], texts: "pa.Array") -> "pa.Array":
        from tokenkiln.steps.batch import each_text
        from tokenkiln.steps.text_changes import in_lines

        def hidden(kinds: Sequence[tuple[str, Kind]], texts: "pa.Array") -> "pa.Array":
            for name, kind in kinds:
                placeholder = self.replacement.replace("{KIND}", name.upper())
                texts = each_text(partial(kind.hidden, placeholder), kind.sieve)(texts)
            return texts

        # Only a private key runs over several lines.
        texts = hidden([each for each in kinds if each[0] == "secret"], texts)
        if not (others := [each for each in kinds if each[0] != "secret"]):
            return texts
        return in_lines(texts, "|".join(kind.sieve for _, kind in others), partial(hidden, others))


def _may_hold_number(value: Any) -> bool:
    return not isinstance(value, str | bool | None)


@lru_cache(4096)
def _kind_named(key: str) -> str | None:
    return next((kind for kind, names in _NAMED.items() if names.fullmatch(key.strip())), None)

"""Calling a function of the user's on each row, and checking what it gives."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.chat.read.text_fields import Reach, change_row, texts_of
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.paths import with_outer
from tokenkiln.records.rows import Row, as_json, dump_json
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import DocumentReader
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Operation
from tokenkiln.steps.user.arguments import typed
from tokenkiln.steps.user.code import UserFunction
from tokenkiln.steps.user.file_reads import first_change
from tokenkiln.steps.user.given_row import GivenRow, WrongResult
from tokenkiln.steps.user.loading import loaded, own_traceback
from tokenkiln.store.stages import Facts

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

Given = TypeVar("Given")
Call = Callable[[Row], Any]


@dataclass(frozen=True)
class Calling(Operation):
    name = "use"
    version = 6
    cost = "outside"
    reads_text = False
    function: UserFunction
    columns: tuple[str, ...] | None
    arguments: Mapping[str, Any]
    verbatim: tuple[str, ...] = ()

    @property
    def may_read_text(self) -> bool:  # type: ignore[override]
        return self.columns is None or not {"text", "messages"}.isdisjoint(self.columns)

    @property
    def subject(self) -> str:
        return f"the function {self.function}"

    def reads(self, view: View) -> Collection[str] | None:
        if self.columns and "messages" in self.columns:
            return [*self.columns, *view.content_columns]
        return self.columns

    def holds(self, facts: Facts) -> bool:
        return self.function.holds(facts["opened"])

    def rows(self, batch: "Batch") -> list[Row]:
        if self.columns is None:
            return batch.dicts()
        reader = batch.reader if batch.has_reader and self.may_read_text else None
        batch.require(
            [name for name in self.columns if not (reader and name in ("text", "messages"))]
        )
        is_chat = not isinstance(reader, DocumentReader) or (
            reader.beside and "messages" in self.columns
        )
        if reader and is_chat:
            return batch.dicts()  # any column may be a part of the conversation
        names = [*self.columns, *(reader.reads(batch.view) if reader else ())]
        return batch.dicts(with_outer(names))

    def conclude(self, account: Account, layers: Sequence[Layer]) -> None:
        for layer in layers:
            if changed := first_change(layer.entry.facts["opened"], self.function.root):
                raise DataError(
                    f"{changed}, which {self.function} reads, changed during the run. Run again."
                )

    def each(
        self, batch: "Batch", rows: Iterable[Given], use: Callable[[Call, Given], Any]
    ) -> list[Any]:
        """The results of as many rows as one layer takes."""

        def results(call: Call) -> Iterator[Any]:
            for position, row in enumerate(rows):
                try:
                    result = use(call, row)
                except (Exception, SystemExit) as error:
                    raise DataError(
                        f"{batch.place(position)}: the function {self.function} "
                        f"{self._problem(error, batch, position)}"
                    ) from None
                yield result

        with loaded(self.function) as function:
            call = partial(function.call, **typed(function.call, self.arguments, self.verbatim))
            found = batch.until_full(results(call))
        batch.facts["opened"] = function.listed
        return found

    def _problem(self, error: BaseException, batch: "Batch", position: int) -> str:
        if isinstance(error, WrongResult):
            return str(error)
        problem = f"raised {type(error).__name__}: {error}\n{own_traceback(error)}"
        if isinstance(error, KeyError) and self.columns is not None:
            problem += f"\nIt is given only what `reads` names: {', '.join(self.columns)}."
        elif isinstance(error, KeyError):
            problem += f"\nThe row has the columns {', '.join(batch.dicts()[position]):.300}."
        return problem


class Rewriting(Calling):
    """It needs the rows' form only to put a string in its place."""

    may_read_text = True

    def apply(self, batch: "Batch") -> None:
        reader = batch.reader if batch.has_reader else None

        def change(call: Call, old: Row) -> Row:
            given = GivenRow.of(batch, old)
            if isinstance(reader, DocumentReader) or reader is None:
                result = call(given)
                result = (
                    reader.holding(old, result) if reader and isinstance(result, str) else result
                )
            else:
                result = _by_message(call, given, old, reader.text_columns(old))
            new = _changes(given, result, "a mapping of columns, or a string if the row has a text")
            return given.placed(new)

        batch.update(self.each(batch, self.rows(batch), change))


def _by_message(call: Call, given: GivenRow, row: Row, columns: list[str]) -> Any:
    """A function that asks for `text` is called for each message, and any other once."""
    texts = texts_of(row, columns, Reach.CONTENT)
    given.text = texts[0] if texts else ""
    first = call(given)
    if not given.was_asked:
        if isinstance(first, str):
            raise WrongResult(
                'returned a string for a conversation. Read row["text"] to change each message, or '
                'return a mapping of columns, such as {"messages": ...}.'
            )
        return first
    waiting, others = [first], Row()

    def new_text(old: str) -> str:
        result = waiting.pop() if waiting else call(GivenRow(row, given.reader, old))
        text = result.get("text") if isinstance(result, Mapping) else result
        if not isinstance(text, str):
            raise WrongResult(f"returned {result!r:.60} for a message, and must return its text.")
        if isinstance(result, Mapping):
            others.update(_changes(given, {k: v for k, v in result.items() if k != "text"}, ""))
        return text

    return change_row(row, columns, new_text, Reach.CONTENT) | {
        name: value for name, value in others.items() if name not in (*columns, "messages")
    }


class Annotating(Calling):
    def apply(self, batch: "Batch") -> None:
        def change(call: Call, old: Row) -> Row:
            given = GivenRow.of(batch, old)
            return given.with_messages_placed(_changes(given, call(given), "a mapping of columns"))

        batch.update(self.each(batch, self.rows(batch), change))


class Judging(Calling):
    def apply(self, batch: "Batch") -> None:
        verdicts = self.each(
            batch, self.rows(batch), lambda call, row: truth_value(call(GivenRow.of(batch, row)))
        )
        explain(batch, Rule(self.function.name, "Your function of this name returned False."))
        batch.drop(self.function.name, [not verdict for verdict in verdicts])


class Expanding(Calling):
    makes_rows = True

    def reads(self, view: View) -> None:
        """All of them, which the new rows inherit where `reads` hides them."""

    def apply(self, batch: "Batch") -> None:
        def made_of(call: Call, rows: tuple[Row, Row]) -> list[Row]:
            seen, whole = rows
            made = call(given := GivenRow.of(batch, seen))
            if isinstance(made, Mapping | str) or not hasattr(made, "__iter__"):
                raise WrongResult(f"returned {made!r:.60}, and must yield rows, or return a list.")
            new = [given.placed(_mapping(row), is_whole=True) for row in made]
            return new if self.columns is None else [_under(row, whole, seen) for row in new]

        made = self.each(batch, zip(self.rows(batch), batch.dicts(), strict=True), made_of)
        explain(batch, Rule(self.function.name, "Your function of this name made no row of it."))
        batch.expand(made, self.function.name)


OPERATIONS: dict[str, type[Calling]] = {
    "rewrite": Rewriting,
    "annotate": Annotating,
    "keep": Judging,
    "expand": Expanding,
}


def truth_value(result: Any) -> bool:
    """A string, a list, a match or None would pass for one, and often by mistake."""
    if not (isinstance(result, int | np.bool_ | np.integer) and result in (0, 1)):
        raise WrongResult(
            f"returned {result!r:.60}, and must return True or False. If that is what you mean, "
            "wrap it in bool(...)."
        )
    return bool(result)


def _mapping(result: Any, wanted: str = "a mapping of columns") -> Row:
    """A copy, since a function may yield one dict again and again."""
    if not isinstance(result, Mapping) or not all(isinstance(name, str) for name in result):
        raise WrongResult(f"returned {result!r:.60}, and must return {wanted}.")
    return {name: _storable(name, value) for name, value in result.items()}


def _storable(name: str, value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    try:
        dump_json(value, _unusual)
    except TypeError as error:
        raise WrongResult(f"gave the column '{name}' what no file can hold: {error}.") from None
    if isinstance(value, str):
        return value if type(value) is str else value[:]
    return copy.deepcopy(value) if isinstance(value, dict | list) else value


def _unusual(value: Any) -> Any:
    """What a table's cell may be, beside JSON's types."""
    if type(value).__name__ not in ("bytes", "Decimal", "timedelta", "Timestamp", "Timedelta"):
        raise TypeError
    return as_json(value)


def _changes(given: GivenRow, result: Any, wanted: str) -> Row:
    """A column that it deleted from the very row that it returns becomes null."""
    old, new = given.as_given, _mapping(result, wanted)
    new = dict.fromkeys(old) | new if isinstance(result, GivenRow) else new
    return {name: v for name, v in new.items() if name not in old or _differ(v, old[name])}


def _differ(new: Any, old: Any) -> bool:
    """To Python, 1, 1.0 and True are equal, and NaN equals nothing."""
    return bool(new != old) if type(new) is str else repr(new) != repr(old)


def _under(new: Row, old: Row, seen: Row) -> Row:
    return {name: v for name, v in old.items() if name in new or name not in seen} | new

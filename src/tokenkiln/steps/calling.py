"""Calling a function of the user's on each row, and checking what it gives."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tokenkiln.base.errors import DataError
from tokenkiln.conversations.walking import Reach, change_row, texts_of
from tokenkiln.conversations.wording import own_text
from tokenkiln.records.account import Account
from tokenkiln.records.layers import Layer
from tokenkiln.records.rows import BadRow, Dropped, Row, as_json, dump_json, without_nulls
from tokenkiln.records.views import View
from tokenkiln.steps.arguments import typed
from tokenkiln.steps.file_reads import first_change
from tokenkiln.steps.forms import Document
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Operation
from tokenkiln.steps.user_code import (
    UserFunction,
    loaded,
    own_traceback,
)
from tokenkiln.store.stages import Facts

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

Given = TypeVar("Given")
Call = Callable[[Row], Any]


@dataclass(frozen=True)
class Calling(Operation):
    name = "use"
    version = 4
    reads_text = False
    function: UserFunction
    columns: tuple[str, ...] | None
    arguments: Mapping[str, Any]
    verbatim: tuple[str, ...] = ()

    @property
    def may_read_text(self) -> bool:  # type: ignore[override]
        return self.columns is None or "text" in self.columns

    @property
    def subject(self) -> str:
        return f"the function {self.function}"

    def reads(self, view: View) -> Collection[str] | None:
        return self.columns

    def holds(self, facts: Facts) -> bool:
        return not first_change(facts["opened"], self.function.root)

    def rows(self, batch: "Batch") -> list[Row]:
        if self.columns is None:
            return batch.dicts()
        form = batch.form if batch.has_form and self.may_read_text else None
        batch.require([name for name in self.columns if not (form and name == "text")])
        if form and not isinstance(form, Document):
            return batch.dicts()  # any column may be a part of the conversation
        names = [*self.columns, *(form.reads(batch.view) if form else ())]
        return batch.dicts({*names, *(name.partition(".")[0] for name in names)})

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
        named = [own for own in self.arguments.values() if isinstance(own, str)]
        function.reads.note_named(named, self.function.root)
        batch.facts["opened"] = function.reads.listed(self.function.root)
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
        form = batch.form if batch.has_form else None

        def change(call: Call, old: Row) -> Row:
            given = _given(batch, old)
            if isinstance(form, Document) or form is None:
                result = call(given)
                result = form.holding(old, result) if form and isinstance(result, str) else result
            else:
                result = _by_message(call, old, form.text_columns(old))
            new = _changes(old, result, "a mapping of columns, or a string if the row has a text")
            return _with_text_placed(batch, given, new)

        batch.update(self.each(batch, self.rows(batch), change))


class _Given(dict[str, Any]):
    """A copy of a row for the function. `text` is its text, in whichever column that lies."""

    def __init__(self, row: Row, text_of: Callable[[Row], str] | None) -> None:
        super().__init__(copied(row))
        self._row, self._text_of, self.was_asked = row, text_of, False

    def __missing__(self, name: str) -> str:
        if name == "text" and self._text_of and name not in self._row:
            with suppress(BadRow, Dropped):
                text, self.was_asked = self._text_of(self._row), True
                return text
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        with suppress(KeyError):
            return self[name]
        return default

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _given(batch: "Batch", row: Row) -> _Given:
    def text_of(own: Row) -> str:
        return own_text(batch.form.record(without_nulls(own)))

    return _Given(row, text_of if batch.has_form else None)


def _with_text_placed(batch: "Batch", given: _Given, new: Row) -> Row:
    """A function that read another column as `text` writes that one too."""
    form = batch.form if given.was_asked else None
    if not (isinstance(form, Document) and isinstance(new.get("text"), str)):
        return new
    others = {name: value for name, value in new.items() if name != "text"}
    return others | form.holding(given | others, new["text"])


def _by_message(call: Call, row: Row, columns: list[str]) -> Any:
    """A function that asks for `text` is called for each message, and any other once."""
    texts = texts_of(row, columns, Reach.CONTENT)
    first = call(probe := _Given(row, lambda _: texts[0] if texts else ""))
    if not probe.was_asked:
        if isinstance(first, str):
            raise WrongResult(
                'returned a string for a conversation. Read row["text"] to change each message, or '
                'return a mapping of columns, such as {"messages": ...}.'
            )
        return first
    waiting = [first]

    def new_text(old: str) -> str:
        result = waiting.pop() if waiting else call(_Given(row, lambda _: old))
        if not isinstance(
            text := result.get("text") if isinstance(result, Mapping) else result, str
        ):
            raise WrongResult(f"returned {result!r:.60} for a message, and must return its text.")
        return text

    return change_row(row, columns, new_text, Reach.CONTENT)


class Annotating(Calling):
    def apply(self, batch: "Batch") -> None:
        def change(call: Call, old: Row) -> Row:
            return _changes(old, call(_given(batch, old)), "a mapping of columns")

        batch.update(self.each(batch, self.rows(batch), change))


class Judging(Calling):
    def apply(self, batch: "Batch") -> None:
        verdicts = self.each(
            batch, self.rows(batch), lambda call, row: truth_value(call(_given(batch, row)))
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
            made = call(given := _given(batch, seen))
            if isinstance(made, Mapping | str) or not hasattr(made, "__iter__"):
                raise WrongResult(f"returned {made!r:.60}, and must yield rows, or return a list.")
            new = [_with_text_placed(batch, given, _mapping(own)) for own in made]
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


class WrongResult(Exception):
    """What follows "the function" in the message."""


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


def copied(row: Row) -> Row:
    return {k: copy.deepcopy(v) if isinstance(v, dict | list) else v for k, v in row.items()}


def _changes(old: Row, result: Any, wanted: str) -> Row:
    """A column that it deleted from the very row that it returns becomes null."""
    new = _mapping(result, wanted)
    new = dict.fromkeys(old) | new if isinstance(result, _Given) else new
    return {name: v for name, v in new.items() if name not in old or _differ(v, old[name])}


def _differ(new: Any, old: Any) -> bool:
    """To Python, 1, 1.0 and True are equal, and NaN equals nothing."""
    return bool(new != old) if type(new) is str else repr(new) != repr(old)


def _under(new: Row, old: Row, seen: Row) -> Row:
    return {name: v for name, v in old.items() if name in new or name not in seen} | new

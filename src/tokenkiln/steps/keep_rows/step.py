"""The step `keep`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field

from tokenkiln.base.errors import DataError
from tokenkiln.base.settings import from_folder
from tokenkiln.base.streams import read_setting
from tokenkiln.records.evidence import write_evidence
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.conditions import (
    Mismatch,
    Test,
    bounds_of,
    check_condition,
    in_words,
    passing,
    with_files,
)
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Operation, Run, Step

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch

_CHARTED_BYTES = 48


class Keep(Step):
    """Keep the rows that meet every condition. The column's name is the reason for a drop.

    It maps each column to a value, a list, `{min, max}`, `{matches: REGEX}` or `{not: CONDITION}`:
    `keep: {language: [fi, sv], words: {min: 50}}`. `{file: ids.txt}` is a list with a value a line.
    """

    name = "keep"
    only_judges = True
    conditions: dict[str, Annotated[Any, AfterValidator(check_condition)]] = Field(
        min_length=1, description="A condition for each column."
    )

    @classmethod
    def from_recipe(cls, given: Any, context: Any) -> Self:
        if not isinstance(given, dict):
            raise ValueError("give a condition for each column, as in `keep: {stars: {min: 2}}`.")
        base = (context or {}).get("base")
        anchored = {
            column: with_files(condition, lambda path: {"file": from_folder(base, path)})
            for column, condition in given.items()
        }
        return cls.model_validate({"conditions": anchored})

    def in_recipe(self, options: dict[str, Any]) -> Any:
        return options["conditions"]

    def operations(self, run: Run) -> Sequence[Operation]:
        conditions = {
            name: with_files(condition, _listed) for name, condition in self.conditions.items()
        }
        return [Keeping([Test(name, condition, name) for name, condition in conditions.items()])]


def _listed(path: str) -> list[str]:
    return [line.strip() for line in read_setting(path).split("\n") if line.strip()]


@dataclass(frozen=True)
class Keeping(Operation):
    name = "keep"
    version = 5
    libraries = ("regex", "python-dateutil")
    reads_text = False
    tests: Sequence[Test]

    def reads(self, view: View) -> Collection[str]:
        wanted = {test.column.strip().lower() for test in self.tests}
        alike = (
            overlay.column for overlay in view.overlays if overlay.column.strip().lower() in wanted
        )
        return [*(test.column for test in self.tests), *alike]

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.columns import take

        tests = [replace(test, column=batch.spelling(test.column)) for test in self.tests]
        batch.require([test.column for test in tests])
        left = np.arange(len(batch))
        for test in tests:
            least, most = map(_figure, bounds_of(test.condition))
            is_told = least is not None or most is not None
            is_told = is_told and test.condition.keys() <= {"min", "max"}
            told = "" if is_told else f"`{test.column}` must be {in_words(test.condition)}."
            explain(batch, Rule(test.reason, "", test.column, least, most, told))
            try:
                passed = _passing(test.condition, take(batch.column(test.column), left))
            except Mismatch as error:
                raise DataError(
                    f"{batch.place(int(left[error.position]))}: in the column '{test.column}', "
                    f"{error}. Mend the cell, or the condition of `keep`."
                ) from None
            _keep_for_charts(batch, test)
            batch.drop(test.reason, np.isin(np.arange(len(batch)), left[~passed]))
            left = left[passed]


def _keep_for_charts(batch: "Batch", test: Test) -> None:
    """The report charts every row's value, and reads no shard for that. Long texts have none."""
    overlays = batch.view.only([test.column]).overlays
    if overlays and overlays[-1].is_measure:
        return
    values = batch.column(test.column)
    if not values.type.num_fields and values.nbytes <= _CHARTED_BYTES * len(values):
        write_evidence(batch.folder, test.column, batch.indexes, values)


def _passing(condition: Any, column: "pa.Array") -> Array:
    """Figures are compared with bounds all at once, and other values once for each that differs."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from tokenkiln.records.columns import to_mask, to_numbers, to_values

    is_figure = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    bounds = bounds_of(condition)
    is_range = isinstance(condition, dict) and condition.keys() <= {"min", "max"}
    if is_range and is_figure and all(n is None or _is_exact(n) for n in bounds):
        # As Python's floats, they take the column's precision: a float32's 0.65 is 0.65.
        least, most = map(_figure, bounds)
        figures, is_known = to_numbers(column), to_mask(column.is_valid())
        return np.asarray(
            is_known
            & (figures >= (-np.inf if least is None else least))
            & (figures <= (np.inf if most is None else most))
        )
    if not (is_figure or column.type in (pa.string(), pa.large_string(), pa.bool_())):
        return passing(condition, to_values(column))
    distinct = pc.dictionary_encode(column, null_encoding="encode")
    codes, cells = to_numbers(distinct.indices), distinct.dictionary.to_pylist()
    if column.type == pa.float32():
        cells = [cell and float(str(np.float32(cell))) for cell in cells]
    try:
        return np.asarray(passing(condition, cells)[codes])
    except Mismatch as error:
        error.position = int(np.argmax(codes == error.position))
        raise


def _figure(bound: object) -> float | None:
    return float(bound) if isinstance(bound, Decimal) and bound.is_finite() else None


def _is_exact(bound: object) -> bool:
    return isinstance(bound, Decimal) and abs(bound) < 2**53

"""The steps that only a key or a flow asks for: those of `filters`, and `unpair`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tokenkiln.chat.read.reader import SIDE, ChatReader
from tokenkiln.chat.read.record_text import UNUSABLE
from tokenkiln.recipes.filters import Filters
from tokenkiln.records.views import View
from tokenkiln.steps.keep_rows.conditions import Test
from tokenkiln.steps.keep_rows.step import Keeping
from tokenkiln.steps.language import Language, labels_for
from tokenkiln.steps.measure import Measure
from tokenkiln.steps.quality import Quality
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import CorpusOperation, Operation, RowStep, Run, Step
from tokenkiln.steps.user.find import find_function
from tokenkiln.steps.user.given_row import copied
from tokenkiln.steps.user.operations import Calling, truth_value

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

_RULES = (
    ("min_characters", "characters", "too_short"),
    ("min_words", "words", "too_short"),
    ("max_characters", "characters", "too_long"),
    ("max_symbol_fraction", "symbol_fraction", "symbols"),
    ("max_repeated_fraction", "repeated_fraction", "repetition"),
)


def filter_steps(filters: Filters) -> Iterator[tuple[str, Step]]:
    tests = [
        Test(column, {key[:3]: bound}, reason)
        for key, column, reason in _RULES
        if (bound := getattr(filters, key)) is not None
    ]
    if tests:
        columns: Any = sorted({test.column for test in tests})
        yield "filters", _Judged(measure=Measure(columns=columns), tests=tests)
    if filters.languages:
        yield "filters.languages", _Languages(codes=filters.languages)
    if quality := filters.quality:
        test = Test("quality", {"min": quality.threshold}, "quality")
        measure = Quality(good=quality.good, bad=quality.bad)
        yield "filters.quality", _Judged(measure=measure, tests=[test])
    if filters.function:
        yield "filters.function", _Function(function=filters.function)


class _Judged(Step):
    only_judges = True
    measure: Step
    tests: list[Test]

    @property
    def title(self) -> str:
        return self.measure.title

    def operations(self, run: Run) -> Sequence[Operation | CorpusOperation]:
        return [*self.measure.operations(run), Keeping(self.tests)]


class _Languages(Step):
    name = "language"
    only_judges = True
    codes: list[str]

    def operations(self, run: Run) -> Sequence[Operation]:
        labels = run.build(labels_for(self.codes)).facts["labels"]
        return [Language(varieties=True), Keeping([Test("language", labels, "language")])]


class _Function(Step):
    name = "function"
    only_judges = True
    function: str

    def operations(self, run: Run) -> Sequence[Operation]:
        function, _ = run.call("find function", "", find_function, self.function)
        return [JudgingRecords(function.in_this_environment(), None, {})]


@dataclass(frozen=True)
class JudgingRecords(Calling):
    """The function sees the row's columns, under the record as the flow has read it."""

    reads_text = True

    def reads(self, view: View) -> Collection[str]:
        return view.content_columns

    def apply(self, batch: "Batch") -> None:
        records = batch.records
        rows = [row | record for row, record in zip(batch.dicts(), records, strict=True)]
        explain(batch, Rule("function", "Your `filters.function` returned False."))
        verdicts = self.each(  # one that is unusable is dropped later, for a better reason
            batch, rows, lambda call, row: UNUSABLE in row or truth_value(call(copied(row)))
        )
        batch.drop("function", [not kept for kept in verdicts])


class Unpair(RowStep):
    """Makes two rows of each pair, so that each answer is counted and judged by itself."""

    name = "unpair"
    makes_rows = True

    def reads(self, view: View) -> None:
        return None

    def apply(self, batch: "Batch") -> None:
        reader = batch.reader
        assert isinstance(reader, ChatReader)
        made = [
            [row | {SIDE: 0}, row | {SIDE: 1}] if reader.is_pair(reader.cells(row)) else [row]
            for row in batch.dicts()
        ]
        if any(len(rows) > 1 for rows in made):
            batch.expand(made, self.name)

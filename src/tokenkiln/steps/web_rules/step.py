"""The steps `gopher`, `c4` and `fineweb`. Each measures, then judges, then removes C4's lines."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.models.language_id import identifier
from tokenkiln.records.evidence import write_evidence
from tokenkiln.records.ragged import Array
from tokenkiln.records.views import View
from tokenkiln.sources.row_reader import FORMAT_COLUMNS
from tokenkiln.steps.rules import Rule, bounds_name, explain
from tokenkiln.steps.step import Operation, Run, Step
from tokenkiln.steps.web_rules import thresholds as published
from tokenkiln.steps.web_rules.language_rules import ENGLISH, LanguageRules, dialect_of
from tokenkiln.steps.web_rules.thresholds import Threshold
from tokenkiln.steps.words import slices

if TYPE_CHECKING:
    import pyarrow as pa

    from tokenkiln.steps.batch import Batch
    from tokenkiln.steps.code import TextFormat
    from tokenkiln.steps.web_rules.measures import Measures, Texts

RuleSet = Literal["gopher", "c4", "fineweb"]
_RULES: dict[RuleSet, Sequence[Threshold]] = {
    "gopher": published.GOPHER,
    "c4": published.C4,
    "fineweb": (*published.GOPHER, *published.C4, *published.FINEWEB),
}
_LANGUAGE = "language"
_IDENTIFIED = "rules_language"
_LEAST_SCORE = 0.65  # FineWeb's
_CHARACTERS_A_STOP_WORD = 130
_PART_BYTES = 2**20


class _WebRules(Step):
    name: ClassVar[RuleSet]
    thresholds: dict[str, float | None] = Field(
        {}, description="Other thresholds, by each rule's reason. null turns a rule off."
    )
    language: str | None = Field(
        None, description="Of every row, such as fi. Default: the column `language`, or identified."
    )

    def published(self) -> dict[str, object]:
        return {"language": self.language, "thresholds": self.thresholds}

    @field_validator("language", mode="before")
    @classmethod
    def _known_language(cls, given: object) -> object:
        label = "no" if given is False else given  # as YAML reads Norwegian's code
        if isinstance(label, str) and not dialect_of(label).stop_words:
            raise ValueError(f"FineWeb-2 has no language '{label}'. Use a code: fi or fin_Latn.")
        return label

    @field_validator("thresholds")
    @classmethod
    def _known_rules(cls, given: dict[str, float | None]) -> dict[str, float | None]:
        known = [rule.reason for rule in _RULES[cls.name]]
        if unknown := [reason for reason in given if reason not in known]:
            raise ValueError(f"there is no rule '{unknown[0]}'. {suggestion(unknown[0], known)}")
        return given

    @field_validator("thresholds", mode="before")
    @classmethod
    def _off_is_null(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        return {reason: None if limit is False else limit for reason, limit in given.items()}

    def _measured_and_judged(self, needs_ending: bool = False) -> list[Operation]:
        return [
            *([] if self.language else [Identifying()]),
            WebMeasuring(self.language, self.name, needs_ending),
            WebJudging(self.language, self.name, self.thresholds),
        ]


class Gopher(_WebRules):
    """Drop repetitive text and text that isn't prose, by Gopher's rules."""

    name = "gopher"

    def operations(self, run: Run) -> Sequence[Operation]:
        return self._measured_and_judged()


class C4(_WebRules):
    """Remove lines that aren't prose, and drop code, placeholders and what is left too short."""

    name = "c4"
    terminal_punctuation: bool = Field(True, description="Remove lines that don't end a sentence.")

    def operations(self, run: Run) -> Sequence[Operation]:
        cleaning = LineCleaning(self.language, self.terminal_punctuation, only_english=False)
        return [*self._measured_and_judged(self.terminal_punctuation), cleaning]


class FineWeb(_WebRules):
    """All of FineWeb's rules, in its order: Gopher's, C4's and its own. FineWeb-2's by language."""

    name = "fineweb"

    def operations(self, run: Run) -> Sequence[Operation]:
        return [*self._measured_and_judged(), LineCleaning(self.language, False, only_english=True)]


@dataclass(frozen=True)
class Identifying(Operation):
    """For the rows that have no `language`. One that isn't plainly in another counts as English."""

    name = "rules_language"
    version = 3
    libraries = ("py3langid", "unicodedata")
    is_quick = True

    def reads(self, view: View) -> Collection[str]:
        return [_LANGUAGE]

    def apply(self, batch: "Batch") -> None:
        texts = batch.texts()
        lacking = [at for at, label in enumerate(batch.values(_LANGUAGE)) if not label]
        found = np.full(len(texts), "en", object)
        if asked := [at for at in lacking if not _is_plainly_english(texts[at])]:
            labels, scores = identifier().identify([texts[at] for at in asked], False)
            is_sure = (scores >= _LEAST_SCORE) & (np.array(labels) != "zxx")
            found[asked] = np.where(is_sure, labels, "en").tolist()
        indexes = batch.indexes[lacking]
        batch.layer.write(_IDENTIFIED, indexes, found[lacking].tolist(), is_measure=True)


def _is_plainly_english(text: str) -> bool:
    """No other language has these words so often, and to count them is quicker than the model."""
    return (text.count(" the ") + text.count(" and ")) * _CHARACTERS_A_STOP_WORD > len(text)


@dataclass(frozen=True)
class _ByLanguage(Operation):
    libraries = ("unicodedata",)
    language: str | None

    def reads(self, view: View) -> Collection[str]:
        return [*FORMAT_COLUMNS, *(() if self.language else (_LANGUAGE, _IDENTIFIED))]

    def dialects(self, batch: "Batch") -> list[LanguageRules]:
        if self.language:
            return [dialect_of(self.language)] * len(batch)
        labels = zip(batch.values(_LANGUAGE), batch.values(_IDENTIFIED), strict=True)
        return [dialect_of(given or identified) for given, identified in labels]


@dataclass(frozen=True)
class WebMeasuring(_ByLanguage):
    name = "web_measures"
    version = 3
    is_quick = True
    rules: RuleSet
    needs_ending: bool

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.columns import take
        from tokenkiln.steps.web_rules.measures import Texts

        texts, groups = batch.text_array(), defaultdict(list)
        for at, group in enumerate(zip(batch.formats(), self.dialects(batch), strict=True)):
            groups[group].append(at)
        found: dict[str, list[tuple[Array, Array]]] = defaultdict(list)
        for (text_format, dialect), positions in groups.items():
            chosen = np.array(positions)
            parts = slices(take(texts, chosen), _PART_BYTES)
            measured = [self._measures(Texts(part, text_format, dialect)) for part in parts]
            for column in measured[0]:
                found[column].append((chosen, np.concatenate([part[column] for part in measured])))
        for column in dict.fromkeys(rule.column for rule in _RULES[self.rules]):
            if column in found:
                having, values = map(np.concatenate, zip(*found[column], strict=True))
                order = having.argsort()
                indexes = batch.indexes[having[order]]
                batch.layer.write(column, indexes, values[order], is_measure=True)

    def _measures(self, texts: "Texts") -> "Measures":
        if self.rules == "c4":
            return texts.c4(needs_ending=self.needs_ending)
        return texts.gopher() if self.rules == "gopher" else texts.fineweb()


@dataclass(frozen=True)
class WebJudging(_ByLanguage):
    name = "web_rules"
    version = 2
    reads_text = False
    rules: RuleSet
    thresholds: dict[str, float | None]

    def reads(self, view: View) -> Collection[str]:
        return [*super().reads(view), *(rule.column for rule in _RULES[self.rules])]

    def apply(self, batch: "Batch") -> None:
        dialects = self.dialects(batch)
        numbers = {dialect: number for number, dialect in enumerate(dict.fromkeys(dialects))}
        of_rows = np.array([numbers[dialect] for dialect in dialects], np.int64)
        is_english = of_rows == numbers.get(ENGLISH, -1)
        for reason, column, is_least, usual, words in _RULES[self.rules]:
            in_language = [
                self.thresholds.get(reason, dialect.thresholds.get(reason, usual))
                for dialect in numbers
            ]
            # None becomes NaN, which fails no comparison.
            values = np.array(batch.values(column), float)
            bounds = np.array(in_language, float)[of_rows]
            if self.rules == "fineweb" and reason.startswith("c4_"):
                bounds[~is_english] = np.nan
            batch.drop(reason, values < bounds if is_least else values > bounds)
            distinct = np.unique(bounds)  # NaNs count as one
            if len(distinct) > 1:
                write_evidence(batch.folder, bounds_name(reason), batch.indexes, bounds)
            cut = next((float(bound) for bound in distinct if not np.isnan(bound)), None)
            least, most = (cut, None) if is_least else (None, cut)
            explain(batch, Rule(reason, words, column, least, most, option="thresholds"))


@dataclass(frozen=True)
class LineCleaning(_ByLanguage):
    name = "c4_lines"
    version = 3
    is_quick = True
    needs_ending: bool
    only_english: bool

    def apply(self, batch: "Batch") -> None:
        groups = list(zip(batch.formats(), self.dialects(batch), strict=True))
        for text_format, dialect in batch.each_group(groups):
            if text_format != "code" and (dialect is ENGLISH or not self.only_english):
                batch.rewrite(partial(self._cleaned, text_format, dialect))

    def _cleaned(
        self, text_format: "TextFormat", dialect: LanguageRules, texts: "pa.Array"
    ) -> "pa.Array":
        import pyarrow as pa

        from tokenkiln.steps.web_rules.lines import Lines

        parts = (Lines(part, text_format) for part in slices(texts, _PART_BYTES))
        return pa.concat_arrays(
            [lines.cleaned(dialect, needs_ending=self.needs_ending) for lines in parts]
        )

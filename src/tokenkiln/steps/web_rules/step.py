"""The steps `gopher`, `c4` and `fineweb`. Each measures, then judges, then removes C4's lines."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field, field_validator

from tokenkiln.base.errors import suggestion
from tokenkiln.models.language_id import identifier
from tokenkiln.records.views import View
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Operation, Run, Step
from tokenkiln.steps.web_rules import thresholds as published
from tokenkiln.steps.web_rules.language_rules import ENGLISH, LanguageRules, dialect_of
from tokenkiln.steps.web_rules.thresholds import Threshold

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

RuleSet = Literal["gopher", "c4", "fineweb"]
_RULES: dict[RuleSet, Sequence[Threshold]] = {
    "gopher": published.GOPHER,
    "c4": published.C4,
    "fineweb": (*published.GOPHER, *published.C4, *published.FINEWEB),
}
_LANGUAGE = "language"
_IDENTIFIED = "rules_language"
_LEAST_SCORE = 0.65  # FineWeb's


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
    libraries = ("py3langid", "unicodedata")
    is_quick = True

    def reads(self, view: View) -> Collection[str]:
        return [_LANGUAGE]

    def apply(self, batch: "Batch") -> None:
        texts = batch.texts()
        if lacking := [at for at, label in enumerate(batch.values(_LANGUAGE)) if not label]:
            labels, scores = identifier().identify([texts[at] for at in lacking], False)
            is_sure = (scores >= _LEAST_SCORE) & (np.array(labels) != "zxx")
            found = np.where(is_sure, labels, "en").tolist()
            batch.layer.write(_IDENTIFIED, batch.indexes[lacking], found, is_measure=True)


@dataclass(frozen=True)
class _ByLanguage(Operation):
    libraries = ("unicodedata",)
    language: str | None

    def reads(self, view: View) -> Collection[str]:
        return () if self.language else [_LANGUAGE, _IDENTIFIED]

    def dialects(self, batch: "Batch") -> list[LanguageRules]:
        if self.language:
            return [dialect_of(self.language)] * len(batch)
        labels = zip(batch.values(_LANGUAGE), batch.values(_IDENTIFIED), strict=True)
        return [dialect_of(given or identified) for given, identified in labels]


@dataclass(frozen=True)
class WebMeasuring(_ByLanguage):
    name = "web_measures"
    version = 2
    is_quick = True
    rules: RuleSet
    needs_ending: bool

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.records.columns import of_numpy
        from tokenkiln.steps.web_rules import measures

        by_rules: dict[RuleSet, Callable[[str, LanguageRules], measures.Measures]] = {
            "gopher": measures.gopher_measures,
            "c4": partial(measures.c4_measures, needs_ending=self.needs_ending),
            "fineweb": measures.fineweb_measures,
        }
        texts = batch.texts()
        found = list(map(by_rules[self.rules], texts, self.dialects(batch)))
        for column in dict.fromkeys(rule.column for rule in _RULES[self.rules]):
            if having := [at for at, measured in enumerate(found) if column in measured]:
                values = of_numpy(np.array([found[at][column] for at in having]))
                batch.layer.write(column, batch.indexes[having], values, is_measure=True)


@dataclass(frozen=True)
class WebJudging(_ByLanguage):
    name = "web_rules"
    reads_text = False
    rules: RuleSet
    thresholds: dict[str, float | None]

    def reads(self, view: View) -> Collection[str]:
        return [*super().reads(view), *(rule.column for rule in _RULES[self.rules])]

    def apply(self, batch: "Batch") -> None:
        dialects = self.dialects(batch)
        is_english = np.array([dialect is ENGLISH for dialect in dialects], bool)
        for reason, column, is_least, usual, words in _RULES[self.rules]:
            in_language = [
                self.thresholds.get(reason, dialect.thresholds.get(reason, usual))
                for dialect in dialects
            ]
            # None becomes NaN, which fails no comparison.
            values, bounds = np.array(batch.values(column), float), np.array(in_language, float)
            fails = values < bounds if is_least else values > bounds
            if self.rules == "fineweb" and reason.startswith("c4_"):
                fails &= is_english
            batch.drop(reason, fails)
            cuts = (
                set(in_language)
                if len(set(in_language)) == 1
                else {self.thresholds.get(reason, usual)}
            )
            ends = (cuts.pop(), None) if is_least else (None, cuts.pop())
            explain(batch, Rule(reason, words, column, *ends))


@dataclass(frozen=True)
class LineCleaning(_ByLanguage):
    name = "c4_lines"
    version = 2
    is_quick = True
    needs_ending: bool
    only_english: bool

    def apply(self, batch: "Batch") -> None:
        from tokenkiln.steps.batch import each_text
        from tokenkiln.steps.web_rules.measures import c4_lines

        def cleaned(dialect: LanguageRules, text: str) -> str:
            return c4_lines(text, dialect, needs_ending=self.needs_ending).text

        dialects, indexes = self.dialects(batch), batch.indexes
        for dialect in dict.fromkeys(dialects):
            if dialect is ENGLISH or not self.only_english:
                batch.indexes = indexes[[of_row is dialect for of_row in dialects]]
                batch.rewrite(each_text(partial(cleaned, dialect)))

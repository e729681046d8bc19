"""The step `url_filter`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.settings import Location
from tokenkiln.records.views import View
from tokenkiln.steps.rules import Rule, explain
from tokenkiln.steps.step import Listed, Operation, Run, Step
from tokenkiln.store.files import FileRef, hash_file
from tokenkiln.web import block_lists

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

Entry = Annotated[str, StringConstraints(min_length=1), Field(coerce_numbers_to_str=True)]


class UrlFilter(Step):
    """Drop the rows whose URL is on your lists."""

    name = "url_filter"
    domains: Listed[Entry] = Field([], description="With their subdomains. One may have a path.")
    words: Listed[Entry] = Field([], description="Whole words of the URL, in any letter case.")
    substrings: Listed[Entry] = Field([], description="Found anywhere in the URL.")
    domain_files: Listed[Location] = Field([], description="Files of domains, one a line.")
    word_files: Listed[Location] = Field([], description="Files of words, one a line.")
    column: str = Field("url", description="The column that holds the URL.")

    def operations(self, run: Run) -> Sequence[Operation]:
        domains = _entries(self.domains, self.domain_files)
        words = _entries(self.words, self.word_files)
        listed = run.build(block_lists.block_list(domains, words)).file(block_lists.HASHES)
        has_words = bool(self.words or self.word_files)
        return [
            UrlFiltering(listed, has_words, [s.casefold() for s in self.substrings], self.column)
        ]

    @model_validator(mode="after")
    def _has_a_list(self) -> Self:
        if not any(value for name, value in self if name != "column"):
            raise ValueError("give it a list, as in {domains: [example.com]} or {words: [casino]}.")
        for key, files in (("domains", "domain_files"), ("words", "word_files")):
            if any(entry.endswith(".txt") and "://" not in entry for entry in getattr(self, key)):
                raise ValueError(f"`{key}` names a file. Give files as `{files}`.")
        return self


def _entries(given: list[str], files: list[str]) -> block_lists.Entries:
    for file in files:
        if not Path(file).is_file():
            raise RecipeError(f"url_filter's list {file} is not a file here. Check its path.")
    return block_lists.Entries(given, [hash_file(Path(file)) for file in files], files)


@dataclass(frozen=True)
class UrlFiltering(Operation):
    name = "url_filter"
    version = 2
    libraries = ("unicodedata",)
    reads_text = False
    listed: FileRef
    has_words: bool
    substrings: Sequence[str]
    column: str

    def reads(self, view: View) -> Collection[str]:
        return [self.column]

    def apply(self, batch: "Batch") -> None:
        explain(
            batch,
            Rule("url_domain", "The URL's domain is on the list.", self.column),
            Rule("url_word", "A word of the URL is on the list.", self.column),
            Rule("url_substring", "The URL holds a listed string.", self.column),
        )
        batch.require([self.column])
        urls = [url if isinstance(url, str) else "" for url in batch.values(self.column)]
        if len(listed := block_lists.read_hashes(self.listed)):
            by_domain = map(block_lists.domain_keys, urls)
            batch.drop("url_domain", [block_lists.holds_any(listed, keys) for keys in by_domain])
        if len(listed) and self.has_words:
            by_word = map(block_lists.word_keys, urls)
            batch.drop("url_word", [block_lists.holds_any(listed, keys) for keys in by_word])
        spelled = map(block_lists.readable, urls)
        batch.drop("url_substring", [any(s in url for s in self.substrings) for url in spelled])

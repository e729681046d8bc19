"""The kinds of source that a recipe can name."""

import codecs
import datetime
import os
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_serializer, field_validator

from tokenkiln.remote.urls import public_url
from tokenkiln.settings import Location, Settings

FileFormat = Literal[
    "jsonl", "json", "parquet", "arrow", "csv", "tsv", "text", "fasta", "mediawiki"
]
Variant = Literal["zh-hans", "zh-hant", "zh-cn", "zh-sg", "zh-my", "zh-tw", "zh-hk", "zh-mo"]


class Identity(Settings):
    """Who the model says that it is."""

    name: str = Field(title="Name", description="Replaces {{name}}, in either letter case.")
    author: str = Field(title="Author", description="Replaces {{author}}, in either letter case.")


class SourceSettings(Settings):
    """How to read a source's files, wherever they come from."""

    field: str | None = Field(
        None,
        title="Text field",
        description="The column that holds the text; a.b for a nested one. Default: detected.",
    )
    repeat: int = Field(
        1, gt=0, title="Repeat", description="How many times each training record appears."
    )
    weight: float | None = Field(
        None, gt=0, title="Weight", description="This source's share of the training tokens."
    )
    layout: str | None = Field(
        None, title="Layout", description="How rows hold conversations. Default: detected."
    )
    identity: Identity | None = Field(
        None,
        title="Identity",
        description="Fills the placeholders of self-cognition rows, in the chat flows.",
    )
    format: FileFormat | None = Field(
        None, title="File format", description="Default: from each file's name."
    )
    encoding: str | None = Field(
        None,
        title="Encoding",
        description="Of text files, such as cp1252. Default: UTF-8, UTF-16 or UTF-32, detected.",
    )
    delimiter: str | None = Field(
        None,
        min_length=1,
        max_length=1,
        title="Delimiter",
        description="What separates the columns of a CSV file. Default: detected.",
    )
    text_unit: Literal["line", "paragraph", "file"] = Field(
        "line", title="Text unit", description="What one record is in a plain text file."
    )
    split: str | None = Field(
        None,
        title="Split",
        description="Which split to read, of a data set that has several. Default: train.",
    )

    @property
    def label(self) -> str:
        """What names the source, fit to show."""
        return " ".join(self.model_dump(include=set(_KINDS)).values())

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError(
                f"'{encoding}' is not a text encoding. Use a name such as cp1252 or gb18030."
            ) from None
        return codecs.lookup(encoding).name


class DumpSettings(SourceSettings):
    """How to turn the wikitext of a MediaWiki dump into prose."""

    variant: Variant = Field(
        "zh-hans",
        title="Chinese variant",
        description="Which wording to take where a wiki's page offers several.",
    )
    keep_closing_sections: bool = Field(
        False,
        title="Keep closing sections",
        description="Keep sections such as See also and References in a wiki's articles.",
    )
    templates: dict[str, str] = Field(
        {},
        title="Wiki templates",
        description="Further templates to render, by name, such as height: '{{{1}}} m'.",
    )


class PathSource(DumpSettings):
    """Files, here or at a URL."""

    path: Location = Field(title="Path", description="A file, a folder, a glob or a URL.")

    @field_serializer("path")
    def _without_credentials(self, path: str) -> str:
        return public_url(path)


class WikipediaSource(DumpSettings):
    """A Wikipedia's articles, from its dump."""

    wikipedia: str = Field(title="Language", description="A Wikipedia's code, such as fi or sw.")
    date: str = Field(
        "latest", title="Date", description="A dump's date, or latest for the newest complete one."
    )
    dump: Literal["auto", "articles", "content"] = Field(
        "auto",
        title="Kind of dump",
        description="The pages-articles dumps, the monthly content exports, or the newer of them.",
    )
    base_url: str = Field(
        "https://dumps.wikimedia.org", title="Mirror", description="Where the dumps are served."
    )

    @field_validator("wikipedia")
    @classmethod
    def _is_a_code(cls, code: str) -> str:
        if not re.fullmatch(r"[A-Za-z]{2,}([-_][A-Za-z]+)*", code):
            raise ValueError(f"'{code}' is not a Wikipedia's code. Use one such as fi or zh-yue.")
        return code.lower()

    @field_validator("date", mode="before")
    @classmethod
    def _as_digits(cls, given: object) -> str:
        if given == "latest":
            return "latest"
        try:
            return datetime.date.fromisoformat(str(given)).strftime("%Y%m%d")
        except ValueError:
            raise ValueError(f"'{given}' is not a date. Write latest, or 20250101.") from None

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^/?#\s][^?#\s]*", url):
            raise ValueError(f"'{public_url(url)}' must be an http or https URL with no query.")
        return url.rstrip("/")

    @field_serializer("base_url")
    def _without_credentials(self, url: str) -> str:
        return public_url(url)


class RepositorySettings(SourceSettings):
    """Which part of a data set's repository to read."""

    config: str | None = Field(
        None, title="Config", description="Which subset, of a data set that has several."
    )
    files: list[str] = Field(
        [], title="Files", description="Globs in the repository, in place of `config` and `split`."
    )
    revision: str | None = Field(
        None, title="Revision", description="A branch, tag or commit. Default: the main branch."
    )

    @field_validator("files", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given


class HubSource(RepositorySettings):
    """A data set on the Hugging Face hub."""

    hub: str = Field(min_length=1, title="Hugging Face data set", description="As owner/name.")


class ModelScopeSource(RepositorySettings):
    """A data set on ModelScope."""

    modelscope: str = Field(min_length=1, title="ModelScope data set", description="As owner/name.")


_KINDS: dict[str, type[SourceSettings]] = {
    "path": PathSource,
    "wikipedia": WikipediaSource,
    "hub": HubSource,
    "modelscope": ModelScopeSource,
}


def _pick_kind(given: Any, info: Any) -> Any:
    """Validate against the one kind that is named, so that errors speak of that kind alone."""
    if isinstance(given, SourceSettings):
        return given
    if isinstance(given, str | os.PathLike):
        given = {"path": given}
    named = [key for key in _KINDS if key in given] if isinstance(given, dict) else []
    if len(named) != 1:
        raise ValueError(f"a source needs exactly one of these keys: {', '.join(_KINDS)}.")
    return _KINDS[named[0]].model_validate(given, context=info.context)


Source = Annotated[
    PathSource | WikipediaSource | HubSource | ModelScopeSource, BeforeValidator(_pick_kind)
]

"""What every kind of source has: the base of the classes in places/."""

import codecs
from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, field_validator

from tokenkiln.base.registry import Registry
from tokenkiln.base.settings import Count, Settings
from tokenkiln.chat.read.column_names import Meanings
from tokenkiln.remote.downloading import Listing
from tokenkiln.sources.reader import READERS


class Identity(Settings):
    """Who the model says that it is."""

    name: str = Field(title="Name", description="Replaces {{name}}, in either letter case.")
    author: str = Field(title="Author", description="Replaces {{author}}, in either letter case.")


class Place(Settings):
    """A source: where its files are, and how to read them. A subclass adds the key `name`."""

    name: ClassVar[str]
    """The key that says that a source is of this kind."""
    model_config = ConfigDict(serialize_by_alias=True)

    source_name: str | None = Field(
        None,
        alias="name",
        min_length=1,
        title="Name",
        description="What the summary and the index call this source. Default: its path.",
    )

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
    validation_fraction: float | None = Field(
        None, ge=0, lt=1, title="Validation fraction", description="In place of the recipe's."
    )
    test_fraction: float | None = Field(
        None, ge=0, lt=1, title="Test fraction", description="In place of the recipe's."
    )
    layout: str | None = Field(
        None, title="Layout", description="How rows hold conversations. Default: detected."
    )
    fields: Meanings | None = Field(
        None, title="Fields", description="The columns of a conversation's parts, where not usual."
    )
    identity: Identity | None = Field(
        None,
        title="Identity",
        description="Fills the placeholders of self-cognition rows, in the chat flows.",
    )
    format: str | None = Field(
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
    quoted: bool | None = Field(
        None,
        title="Quoted",
        description="Whether quotes enclose a CSV or TSV file's cells. If not, they are text.",
    )
    column_names: list[str] = Field(
        [], title="Column names", description="For a CSV file that has no header row."
    )
    records: str | None = Field(
        None,
        min_length=1,
        title="Key of the records",
        description="Where a JSON object wraps the list of records: its key; a.b for a nested one.",
    )
    text_unit: Literal["line", "paragraph", "file"] | None = Field(
        None,
        title="Text unit",
        description="What one record is in a plain text file. Default: a line, unless wrapped.",
    )
    include: list[str] = Field(
        [], title="Include", description="Globs, from the source's folder: read only these files."
    )
    exclude: list[str] = Field(
        [], title="Exclude", description="Globs, from the source's folder: leave these files out."
    )
    limit: Count | None = Field(
        None, title="Limit", description="Read only this source's first N records."
    )
    split: str | None = Field(
        None,
        title="Split",
        description="Which split to read, of a data set that has several, or all. Default: train.",
    )
    steps: list[Any] = Field(
        [], title="Steps", description="This source's own steps, which run before the recipe's."
    )

    @property
    def label(self) -> str:
        """What names the source, fit to show."""
        return str(self.model_dump(include={self.name})[self.name])

    @property
    def local_path(self) -> str | None:
        """A path or glob on this machine. Without one, `locate` is asked."""
        return None

    @property
    def pin(self) -> dict[str, Any] | None:
        """The settings that name its files, if those can never change."""
        return None

    def locate(self, output: str) -> Listing:
        """Ask the server which files there are now. They must not be those of `output`."""
        raise NotImplementedError

    @field_validator("include", "exclude", "column_names", mode="before")
    @classmethod
    def _one_name_or_many(cls, given: object) -> object:
        return [given] if isinstance(given, str) else given

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str | None) -> str | None:
        return None if name is None else READERS[name].name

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


PLACES = Registry(Place, "tokenkiln.sources.places", "tokenkiln.places", "kind of source")


def source_names(sources: Sequence[Place]) -> list[str]:
    """A name for each, with no credentials in it. A name that recurs gets its source's number."""
    names: list[str] = []
    for number, source in enumerate(sources):
        config = getattr(source, "config", None) or ""
        name = source.source_name or f"{source.label} {config}".rstrip()
        names.append(f"{name} (sources.{number})" if name in names else name)
    return names

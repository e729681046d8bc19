"""The kinds of source that a recipe can name."""

import codecs
import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from tokenkiln.settings import Location, Settings

FileFormat = Literal["jsonl", "json", "parquet", "arrow", "csv", "tsv", "text", "fasta"]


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


class PathSource(SourceSettings):
    """Files."""

    path: Location = Field(title="Path", description="A file, a folder or a glob.")


_KINDS: dict[str, type[SourceSettings]] = {"path": PathSource}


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


Source = Annotated[PathSource, BeforeValidator(_pick_kind)]

"""The recipe's `card`."""

import re

from pydantic import Field, field_validator

from tokenkiln.base.settings import Settings
from tokenkiln.steps.step import Listed


class Card(Settings):
    """What the data set's README.md says of it, for readers and for the Hugging Face hub."""

    title: str | None = Field(None, title="Title", description="The data set's name.")
    license: str | None = Field(
        None, title="Licence", description="The hub's name for it, such as cc-by-4.0, or other."
    )
    description: str | None = Field(
        None, title="Description", description="Markdown, which stands under the title."
    )
    language: Listed[str] = Field(
        [],
        title="Languages",
        description="Codes, such as [en, fi]. Default: those that the recipe keeps or makes.",
    )

    @field_validator("license")
    @classmethod
    def _is_identifier(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[\w.+-]+", name):
            raise ValueError(
                f"'{name}' is not a name that the hub takes. Write one such as cc-by-4.0, "
                "apache-2.0 or other, and put any terms of your own in `description`."
            )
        return name and name.lower()

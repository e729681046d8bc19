"""The settings that the flows' recipes have in common, and the options of a run."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from tokenkiln.base.replacing import Replacer
from tokenkiln.base.settings import Count, Location, Settings, is_url
from tokenkiln.chat.read.conversation import each_string
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.output.paths import PublicPaths, Removals
from tokenkiln.recipes.card import Card
from tokenkiln.recipes.nested_settings import rewritten
from tokenkiln.recipes.published import HIDDEN, without_removed_text
from tokenkiln.recipes.sources import Source
from tokenkiln.records.paths import outer
from tokenkiln.remote.urls import public_url
from tokenkiln.sources.in_memory import TableSource, is_table
from tokenkiln.sources.place import Identity, Place
from tokenkiln.steps.redact.step import Redact
from tokenkiln.steps.replace import Replace, Replacements, strings_of
from tokenkiln.steps.step import AnyStep, Step

KeptColumns = list[str] | Literal["all"]


@dataclass(frozen=True)
class _Origin:
    """Equal recipes are equal wherever their files lie."""

    folder: Path | None = field(default=None, compare=False)


class Recipe(Settings):
    """What every flow needs: where records come from and where the result goes."""

    sources: list[Source] = Field(
        min_length=1,
        title="Sources",
        description="Where the records come from.",
        examples=[[{"path": "data/*.jsonl"}]],
    )
    output: Location = Field(
        title="Output",
        description="The folder, or the s3:// or gs:// URL, that receives the result.",
        examples=["out/data"],
    )
    dropped_output: Location | None = Field(
        None,
        title="Dropped rows",
        description="A folder, apart from the output, that receives every dropped row.",
    )
    limit: Count | None = Field(
        None, title="Limit", description="Read only the first N records, for a quick sample."
    )
    steps: list[AnyStep] = Field(
        [],
        title="Steps",
        description="What to do to the rows, in order. Each is a name, or a mapping with one key.",
    )
    keep_columns: KeptColumns | None = Field(
        None,
        title="Columns to keep",
        description="The columns that row formats carry beside the record: a list, or all.",
    )
    replace: Replacements = Field(
        {},
        title="Replace",
        description="Strings to replace in the text, the longest first; or a file of them.",
    )
    max_bad_fraction: float = Field(
        0.01,
        ge=0,
        le=1,
        title="Most bad rows",
        description="A greater share of bad rows than this fails the run.",
    )
    max_record_bytes: int = Field(
        64 * 2**20, gt=0, title="Largest record", description="A larger record is a bad row."
    )
    shard_bytes: int = Field(
        8 * 2**20,
        ge=256,
        title="Shard size",
        description="The usual size of the input that one task works on.",
    )
    keep_versions: int = Field(
        0,
        ge=0,
        title="Versions to keep",
        description="How many earlier outputs to keep beside the current one, under versions/.",
    )
    max_shrink: float | None = Field(
        None,
        ge=0,
        le=1,
        title="Greatest shrinkage",
        description="Stop if the output would lose more than this share of its records or tokens. "
        "By default, 0.5 in a scheduled run, and no limit in others.",
    )
    card: Card | None = Field(
        None, title="Card", description="The title, license and description in its README.md."
    )

    _origin: _Origin = PrivateAttr(_Origin())

    @field_validator("sources", mode="before")
    @classmethod
    def _lone_table_is_listed(cls, given: Any) -> Any:
        """Or a DataFrame's column names would be taken for paths."""
        return [given] if is_table(given) and not isinstance(given, list | Iterator) else given

    @field_validator("sources")
    @classmethod
    def _tables_are_numbered(cls, sources: list[Place]) -> list[Place]:
        return [
            source.numbered(number) if isinstance(source, TableSource) else source
            for number, source in enumerate(sources)
        ]

    @field_validator("output", "dropped_output")
    @classmethod
    def _is_folder_or_bucket(cls, output: str | None) -> str | None:
        if output is None:
            return None
        scheme, _, path = output.partition("://")
        if is_url(output) and (scheme not in ("s3", "gs") or "/" not in path.strip("/")):
            raise ValueError(
                f"can't write to this {scheme}: URL. Give a folder, or a place in a bucket, "
                "such as s3://BUCKET/NAME or gs://BUCKET/NAME."
            )
        if public_url(output) != output:
            raise ValueError("this URL holds credentials. Put them in the environment or a block.")
        return output

    @model_validator(mode="after")
    def _note_folder(self, info: ValidationInfo) -> Self:
        if self._origin.folder is None:
            self._origin = _Origin((info.context or {}).get("base"))
        return self

    @model_validator(mode="after")
    def _dropped_rows_lie_apart(self) -> Self:
        if (dropped := self.dropped_output) is None:
            return self
        if _holds(self.output, dropped) or _holds(dropped, self.output):
            raise ValueError(
                "dropped_output: it and `output` must not lie in one another, or dropped rows "
                "would be published. Put them side by side, as out/clean and out/dropped."
            )
        for source in self.all_sources:
            if source.local_path and _holds(dropped, source.local_path):
                raise ValueError(
                    f"dropped_output: it holds the source {source.label}, which would be lost. "
                    "Choose another folder."
                )
        return self

    @property
    def folder(self) -> Path:
        """That of the recipe's file, or else the working directory."""
        return Path(os.path.abspath(self._origin.folder or "."))

    def located(self, folder: Path) -> Self:
        """The same recipe, as if its file lay in this folder."""
        copy = self.model_copy()
        copy._origin = _Origin(folder)
        return copy

    @property
    def own_folders(self) -> list[str]:
        """Those that a run replaces."""
        return [self.output, *filter(None, [self.dropped_output])]

    @property
    def public_paths(self) -> PublicPaths:
        # With the files that steps compare rows with, which a `match` names.
        settings = (value for step in self._all_steps() for _, value in step)
        listed = (each for value in settings if isinstance(value, list) for each in value)
        places = [*self.all_sources, *(each for each in listed if isinstance(each, Place))]
        paths = [place.local_path for place in places if place.local_path]
        # A letter or a mark that is replaced is no secret, and would only garble the names.
        words = {k: v for k, v in self._replaced().items() if sum(map(str.isalnum, k)) >= 3}
        redactions = [s for s in self._all_steps() if isinstance(s, Redact) and not s.columns]
        return PublicPaths(self.folder, paths, Removals(words, redactions))

    def _all_steps(self) -> list[Step]:
        steps = [step for source in self.all_sources for step in source.steps]
        return steps + [step for _, step in Recipe.cleaning_steps(self)]

    def cleaned_labels(self, column: str | None, labels: list[str]) -> list[str]:
        """What `replace` and `redact` would make of these, were they a column's values."""
        from tokenkiln.records.columns import of_texts

        for step in self._all_steps() if labels else ():
            if isinstance(step, Replace):
                labels = list(map(Replacer(strings_of(step.strings)), labels))
            elif isinstance(step, Redact) and (
                not step.columns or column in set(map(outer, step.columns))
            ):
                labels = step.in_texts(of_texts(labels)).to_pylist()
        return labels

    def _replaced(self) -> dict[str, str]:
        steps = self._all_steps()
        lists = (strings_of(step.strings) for step in steps if isinstance(step, Replace))
        return {old: new for strings in lists for old, new in strings.items()}

    def without_replaced(self) -> Self:
        """The recipe's own text that goes into the records loses what `replace` names, too."""
        if not (strings := self._replaced()):
            return self
        change = Replacer(strings)
        recipe = rewritten(
            self,
            lambda owner, key, text: (
                change(text)
                if isinstance(owner, Identity)
                or (isinstance(owner, Card) and key in ("title", "description"))
                or (owner is self and key == "system")
                else text
            ),
        )
        if variables := getattr(self, "template_variables", None):
            values = {name: each_string(value, change) for name, value in variables.items()}
            recipe = recipe.model_copy(update={"template_variables": values})
        return recipe

    @property
    def all_sources(self) -> Sequence[Place]:
        return self.sources

    def cleaning_steps(self) -> Iterator[tuple[str, Step]]:
        """`steps`, then those that other keys stand for; each with its key."""
        yield from ((f"steps.{number}", step) for number, step in enumerate(self.steps))
        if self.replace:
            yield "replace", Replace(strings=self.replace)

    def chat_reader(self, number: int, source: Place) -> ChatReader:
        """For the conversations of one of `all_sources`."""
        given = source.layout, source.field, source.fields
        return ChatReader("any", *given, writes_rows="tokenizer" not in type(self).model_fields)

    def carried_columns(self, default: tuple[str, ...]) -> tuple[str, ...] | None:
        """What row formats hold beside the record, given a reader's own choice. None is all."""
        if self.keep_columns == "all":
            return None
        return default if self.keep_columns is None else tuple(self.keep_columns)

    def shaping(self) -> dict[str, Any]:
        """All but the settings about where and whether to deliver. It is for the user's eyes."""
        delivery = {"output", "dropped_output", "keep_versions", "max_shrink", "card"}
        return dict(self.public_paths.within(self.model_dump(mode="json", exclude=delivery)))

    def described(self) -> dict[str, Any]:
        """What an output records: the same, without the text that the run removes."""
        hidden = without_removed_text(self, self.shaping())
        return dict(self.public_paths.within(hidden)) | {"replace": HIDDEN if self.replace else {}}


def _holds(folder: str, path: str) -> bool:
    outer, inner = (place if is_url(place) else os.path.realpath(place) for place in (folder, path))
    return f"{inner}/".startswith(f"{outer.rstrip('/')}/")


class RunOptions(Settings):
    """How a flow runs. Nothing here changes the output."""

    workspace: Location | None = Field(
        None,
        title="Workspace",
        description="The folder of the cache, or block://NAME. By default, under TOKENKILN_HOME.",
    )
    workers: int | None = Field(
        None,
        gt=0,
        title="Workers",
        description="How many tasks work at once. By default, one for each core.",
    )
    cluster: str | None = Field(
        None,
        title="Cluster",
        description="A Dask scheduler, such as tcp://10.0.0.5:8786, or block://NAME. "
        "By default, the work is done on this machine.",
    )

    @field_validator("cluster")
    @classmethod
    def _is_address(cls, cluster: str | None) -> str | None:
        if cluster and not is_url(cluster):
            raise ValueError(
                f"'{cluster}' is not an address. Write tcp://HOST:PORT or block://NAME."
            )
        return cluster or None


class Schedule(Settings):
    """When `tokenkiln serve` runs a recipe."""

    cron: str = Field(title="Cron", description="Five fields, such as 0 3 * * *.")
    timezone: str = Field("UTC", title="Time zone", description="Such as Europe/Helsinki.")

    @field_validator("cron")
    @classmethod
    def _has_cron_fields(cls, cron: str) -> str:
        if len(cron.split()) not in (5, 6) and not cron.startswith("@"):
            raise ValueError(
                f"'{cron}' is not a cron line. Write five fields, such as '0 3 * * *'."
            )
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_known_zone(cls, name: str) -> str:
        import zoneinfo

        try:
            zoneinfo.ZoneInfo(name)
        except (LookupError, ValueError, OSError):
            raise ValueError(
                f"'{name}' is not a time zone. Use a name such as Europe/Helsinki."
            ) from None
        return name

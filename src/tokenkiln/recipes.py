"""The settings that the flows' recipes have in common, and the options of a run."""

from typing import Annotated

from pydantic import Field, StringConstraints

from tokenkiln.settings import Location, Settings
from tokenkiln.sources.specs import Source


class Recipe(Settings):
    """What every flow needs: where records come from and where the result goes."""

    sources: list[Source] = Field(
        min_length=1,
        title="Sources",
        description="Where the records come from.",
        examples=[[{"path": "data/*.jsonl"}]],
    )
    output: Location = Field(
        title="Output", description="The folder that receives the result.", examples=["out/data"]
    )
    limit: int | None = Field(
        None, gt=0, title="Limit", description="Read only the first N records, for a quick sample."
    )
    replace: dict[Annotated[str, StringConstraints(min_length=1)], str] = Field(
        {}, title="Replace", description="Strings to replace in the text, the longest first."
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


class RunOptions(Settings):
    """How a flow runs. Nothing here changes the output."""

    workspace: Location | None = Field(
        None,
        title="Workspace",
        description="The folder of the cache. By default, it is under TOKENKILN_HOME.",
    )
    workers: int | None = Field(
        None,
        gt=0,
        title="Workers",
        description="How many processes do the work. By default, one for each core.",
    )

"""The setting of the sources that may hold workbooks."""

from pydantic import Field

from tokenkiln.sources.place import Place


class SheetSettings(Place):
    sheet: str | None = Field(
        None,
        min_length=1,
        title="Sheet",
        description="Which sheet of a workbook to read, by its name. Default: the only filled one.",
    )

"""What a run reports when it ends."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field

from tokenkiln.base.differences import in_words


class RecordCounts(BaseModel):
    """read + added = kept + the sum of dropped. Copies made by `repeat` count in the splits."""

    read: int
    added: int = 0
    kept: int
    dropped: dict[str, int]


class SourceReading(BaseModel):
    """How a source's rows were understood. It names columns, and quotes no row."""

    layout: str | None = None
    columns: dict[str, str] = {}
    """The column for each meaning, such as {"prompt": "question"}."""
    unused: list[str] = []
    """The columns of text that were not used."""

    def in_words(self) -> str:
        parts = [f"read as {self.layout}"] if self.layout else []
        parts += [f"{meaning} from {column}" for meaning, column in self.columns.items()]
        return ", ".join(parts) + (f"; not used: {', '.join(self.unused)}" if self.unused else "")


class RowCounts(BaseModel):
    """What a step did, or what became of a source. rows_in + added = rows_out + dropped."""

    name: str
    rows_in: int = 0
    rows_out: int = 0
    added: int = 0
    dropped: dict[str, int] = {}
    reading: SourceReading | None = Field(None, exclude_if=lambda reading: reading is None)
    """Of a source."""

    def count(self, dropped: Mapping[str, int], added: int = 0, read: int = 0) -> None:
        if read or added or dropped:  # a run asks for every layer, and most have nothing to add
            self.rows_in += read
            self.added += added
            self.rows_out += read + added - sum(dropped.values())
            self.dropped = dict(sorted((Counter(self.dropped) + Counter(dropped)).items()))


class StepCounts(RowCounts):
    key: str
    """Where the recipe asks for it, such as steps.2, sources.0.steps.1 or filters.languages."""
    changed: int = 0


class StageCounts(BaseModel):
    built: int = 0
    cached: int = 0


class Changes(BaseModel):
    """How an output differs from the one that it replaces."""

    added: list[str] = []
    changed: list[str] = []
    removed: list[str] = []
    """These three name source files."""
    settings: dict[str, tuple[Any, Any]] = {}
    totals: dict[str, tuple[int, int]] = {}
    """Records and tokens over all splits. Each pair is (before, after)."""

    def lines(self) -> list[str]:
        files = {"added": self.added, "changed": self.changed, "removed": self.removed}
        return [
            *(line for key, pair in self.settings.items() for line in in_words(key, *pair)),
            *(f"{verb}: {some_of(names)}" for verb, names in files.items() if names),
            *(
                f"{name}: {old:,} -> {new:,}"
                for name, (old, new) in self.totals.items()
                if old != new
            ),
        ]


def some_of(names: list[str], most: int = 3) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


class Summary(BaseModel):
    """The result of a flow, and the object that `tokenkiln run --json` prints."""

    output: str
    records: RecordCounts
    stages: dict[str, StageCounts]
    steps: list[StepCounts] = []
    sources: list[RowCounts] = []
    splits: dict[str, dict[str, int]] = {}
    details: dict[str, Any] = {}
    """Further figures by topic: the engine that ran, duplicates, and what each flow adds."""
    warnings: list[str] = []
    version: str | None = None
    """The folder under versions/ that is now current, if the output has versions."""
    changes: Changes | None = None
    """None if the output is new, or is as it was."""
    report: str | None = None
    """The full report, in the workspace. The output's is the same page without removed text."""
    parts: dict[str, "Summary"] = {}
    """In a pipeline, the summary of each recipe, in the order in which they ran."""

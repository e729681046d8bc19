"""What a run reports when it ends."""

from typing import Any

from pydantic import BaseModel


class RecordCounts(BaseModel):
    """read = kept + the sum of dropped. Copies made by `repeat` count in the splits, not here."""

    read: int
    kept: int
    dropped: dict[str, int]


class StageCounts(BaseModel):
    built: int = 0
    cached: int = 0


class Summary(BaseModel):
    """The result of a flow, and the object that `tokenkiln run --json` prints."""

    output: str
    records: RecordCounts
    stages: dict[str, StageCounts]
    splits: dict[str, dict[str, int]] = {}
    details: dict[str, Any] = {}
    """Further figures by topic: the engine that ran, duplicates, and what each flow adds."""
    warnings: list[str] = []

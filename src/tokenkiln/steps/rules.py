"""How an operation tells the report why it drops rows."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from tokenkiln.store.workspace import Entry

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch


_ALWAYS = ("reason", "words", "column", "min", "max", "condition")


@dataclass(frozen=True)
class Rule:
    """A reason may have several. The report draws `min` and `max` on the column's histogram."""

    reason: str
    words: str = ""
    """What is wrong with such a row. It is published, so it quotes no row, pattern or word list."""
    column: str | None = None
    min: float | None = None
    max: float | None = None
    condition: str = ""
    """What a row must meet, where that may quote such things. No output folder gets it."""
    measure: str | None = None
    """What decided the drop, where the operation wrote that as evidence and not as a column."""
    option: str | None = None
    """The step's mapping that sets the bound, by the reason. Without one, it is by the column."""


def bounds_name(reason: str) -> str:
    """Of the evidence that holds each row's own bound, where they differ."""
    return f"{reason} bound"


def explain(batch: "Batch", *rules: Rule) -> None:
    """Call it in `apply`, whether or not this batch has such a row."""
    for given in map(asdict, rules):  # as floats, since JSON holds no integer past 64 bits
        rule = {key: value for key, value in given.items() if value or key in _ALWAYS}
        bounds = {side: float(rule[side]) for side in ("min", "max") if rule[side] is not None}
        batch.facts.setdefault("rules", []).append(rule | bounds)


def rules_of(entry: Entry) -> list[Rule]:
    return [Rule(**rule) for rule in entry.facts.get("rules", ())]

"""What became of one input row, and what each step measured and changed on the way."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from tokenkiln.ask.drops import in_order, measures_at, rows_at
from tokenkiln.ask.earlier_outputs import changed_since, earlier_outputs, holds_what_was_read
from tokenkiln.ask.row_text import text_of
from tokenkiln.ask.tables import Tables
from tokenkiln.ask.text_diff import Change, changes
from tokenkiln.ask.trail import StepLayer, Trail
from tokenkiln.base.errors import DataError, RecipeError, TokenkilnError, suggestion
from tokenkiln.output.dataset import open_dataset
from tokenkiln.records.columns import to_values
from tokenkiln.records.evidence import read_evidence
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row
from tokenkiln.records.rows_in_memory import parsed
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import View
from tokenkiln.sources.origins import LoadedFiles, Located, Origins
from tokenkiln.steps.rules import rules_of

OTHER_PART = "in_another_part"


class StepRow(BaseModel):
    """What one step did to the row. Once the row has become several, to one of them."""

    step: str
    """Its key in the recipe."""
    name: str
    measured: dict[str, Any] = {}
    changed: list[Change] = []
    made: int | None = None
    """How many rows took this one's place."""
    dropped: str | None = None
    """The reason."""


class Drop(BaseModel):
    source: str | None
    step: str | None
    """None for a reader, or for the flow itself."""
    reason: str
    match: str | None = None
    error: str | None = None
    text: str | None = None
    measures: dict[str, Any] = {}


class Fate(BaseModel):
    """What `tokenkiln why --json` prints. A row that became several is kept if any of them is."""

    fate: Literal["kept", "dropped"]
    file: str
    line: int
    split: str | None = None
    records: list[int] = []
    splits: dict[str, list[int]] = {}
    """The same for every split, since phases may share a row."""
    step: str | None = None
    reason: str | None = None
    match: str | None = None
    dropped_in: str | None = None
    """The earlier output of a chain, if it was that one's run that dropped the row."""
    drops: list[Drop] = []
    """The drop, or that of each of its parts that was dropped."""
    steps: list[StepRow] = []
    warnings: list[str] = []


def why(tables: Tables, file: str, line: int) -> Fate:
    """`file` is as the index has it, or a path to the same file."""
    try:
        return _fate(tables, _published_name(tables, file), line)
    except RecipeError:
        changed, manifest = tables.changed_output, tables.dataset.manifest
        for folder, indexes in (earlier_outputs(tables.trail) if tables.trail else {}).items():
            with (
                suppress(TokenkilnError),
                Tables(open_dataset(folder), tables.workspace) as earlier,
            ):
                if not holds_what_was_read(earlier.dataset.manifest, manifest, indexes):
                    changed = folder
                elif (fate := why(earlier, file, line)).fate == "dropped":
                    return fate.model_copy(update={"dropped_in": fate.dropped_in or str(folder)})
        if changed:
            raise changed_since(changed, tables.dataset.path) from None
        raise


def _fate(tables: Tables, file: str, line: int) -> Fate:
    trail = tables.trail
    splits: dict[str, list[int]] = defaultdict(list)
    if tables.has("kept"):
        found = "SELECT split, record FROM kept WHERE file = ? AND line = ? ORDER BY split, record"
        for row in tables.query(found, [file, line]).to_pylist():
            splits[row["split"]].append(row["record"])
    fate = Fate(fate="kept" if splits else "dropped", file=file, line=line, splits=splits)
    fate.split, fate.records = next(iter(splits.items()), (None, []))
    history = _History(trail, file, line) if trail else None
    if history:
        try:
            fate.drops = list(history.drops())
            fate.steps = history.steps()
            fate.warnings += history.warnings
        except (OSError, DataError):
            history = None
    if not history:
        if not (splits or tables.has("kept") or tables.has("dropped")):
            tables.query("FROM kept")  # which says why there is none
        cause = "the workspace doesn't have this run's layers"
        if tables.changed_output:
            cause = f"{tables.changed_output} has changed since the run"
        fate.warnings.append(f"`steps` is empty: {cause}.")
        if not splits or tables.has("dropped"):
            listed = "source, step, reason, match, error, text FROM dropped"
            rows = tables.query(f"SELECT {listed} WHERE file = ? AND line = ?", [file, line])
            fate.drops = [Drop(**row) for row in rows.to_pylist()]
    if not splits and not fate.drops:
        if not (history and history.is_left()):
            raise RecipeError(
                f"No row that the run read begins on line {line} of {file}. "
                f"{_nearest_earlier(tables, file, line)}Lines count from 1, "
                "as they were at the run. A source's `limit` leaves later rows unread."
            )
        if tables.has("kept"):  # of one part of a curriculum
            fate.reason = OTHER_PART
        else:  # a tokenizer has no records
            fate.fate = "kept"
    elif not splits:
        last = fate.drops[-1]
        fate.step, fate.reason, fate.match = last.step, last.reason, last.match
    return fate


def _nearest_earlier(tables: Tables, file: str, line: int) -> str:
    """A paragraph, an article or a quoted cell may span many lines."""
    lines = (
        tables.query(f"SELECT max(line) FROM {table} WHERE file = ? AND line < ?", [file, line])
        for table in filter(tables.has, ("kept", "dropped"))
    )
    nearest = max((found[0][0].as_py() or 0 for found in lines), default=0)
    return f"The row before that begins on line {nearest}. " if nearest else ""


def _published_name(tables: Tables, file: str) -> str:
    known = {
        listed["file"]
        for source in tables.dataset.manifest.get("sources", ())
        for listed in source.get("files", ())
    }
    paths, whole = tables.trail and tables.trail.paths, os.path.abspath(file)
    given = [file, os.path.normpath(file)]
    if paths and not paths.is_namesake(whole, shown := paths.of_file(whole)):
        given.append(shown)
    for attempt in ("manifest", "kept", "dropped"):
        if attempt != "manifest" and tables.has(attempt):  # origins through a chain of outputs
            known |= set(tables.query(f"SELECT DISTINCT file FROM {attempt}")[0].to_pylist())
        if name := next((name for name in given if name in known), None):
            return name
    alike = [name for name in known if name.endswith(f"/{file}") or whole.endswith(f"/{name}")]
    if len(alike) == 1 and not (paths and paths.is_namesake(whole, alike[0])):
        return str(alike[0])
    raise RecipeError(f"The run read no file {file}. {suggestion(file, sorted(alike or known))}")


class _History:
    """One row's way through a trail."""

    def __init__(self, trail: Trail, file: str, line: int) -> None:
        self.trail, self.file, self.line = trail, file, line
        self.warnings: list[str] = []
        self._found: dict[int, Array] = {}

    def drops(self) -> Iterator[Drop]:
        for drops in self.trail.drops:
            if not self._may_be_in(drops.files):
                continue
            indexes, reasons = in_order(drops.verdicts())
            if not len(ours := self._among(origins := drops.origins(indexes))):
                continue
            indexes, errors = indexes[ours], dict(drops.errors())
            rows = self._rows(drops.view, indexes) if drops.view else drops.rows(indexes.tolist())
            measures = {name: to_values(v) for name, v in drops.measures(indexes).items()}
            for n, match in enumerate(drops.match_places(indexes)):
                yield Drop(
                    source=origins.places[origins.numbers[ours[n]]][0],
                    step=drops.step or None,
                    reason=reasons[ours[n]],
                    match=match,
                    error=errors.get(int(indexes[n])),
                    text=text_of(rows.get(int(indexes[n])), drops.reader),
                    measures={k: v[n] for k, v in measures.items() if v[n] is not None},
                )

    def steps(self) -> list[StepRow]:
        """A step's operations on one row are told as one."""
        found: dict[tuple[str, str, Shard, int], StepRow] = {}
        for applied in self.trail.layers:
            step, view = applied.layer.step, applied.layer.before
            if len(indexes := self._in(view, applied.files)):
                name = self.trail.titles.get(step, step)
                keys = [(step, applied.files.source, view.shard, n) for n in indexes.tolist()]
                rows = [found.setdefault(key, StepRow(step=step, name=name)) for key in keys]
                self._describe(applied, indexes, dict(zip(indexes.tolist(), rows, strict=True)))
        order = list(self.trail.titles)
        steps = [row for row in found.values() if row.step in order]
        return sorted(steps, key=lambda row: order.index(row.step))

    def is_left(self) -> bool:
        return any(len(self._in(rows.view, rows.files)) for rows in self.trail.left)

    def _describe(self, applied: StepLayer, indexes: Array, rows: dict[int, StepRow]) -> None:
        layer = applied.layer
        for reason, dropped in layer.verdicts().items():
            for index in np.intersect1d(indexes, dropped).tolist():
                rows[index].dropped = reason
        if layer.after.shard != layer.before.shard:
            parents = np.fromfile(layer.after.shard.path, np.int64)
            for index, row in rows.items():
                row.made = int(np.count_nonzero(parents == index))
                if row.made == 1:
                    made = self._rows(layer.after, np.flatnonzero(parents == index))
                    before = self._rows(layer.before, np.array([index]))
                    for old, new in zip(before.values(), made.values(), strict=False):
                        row.changed += changes(old, new, applied.reader)
            return
        added = replace(layer.after, overlays=layer.after.overlays[len(layer.before.overlays) :])
        measured = measures_at(replace(added, earlier_measures=()), indexes)
        for name in filter(None, {rule.measure for rule in rules_of(layer.entry)}):
            if (values := read_evidence(layer.entry, name, indexes)) is not None:
                measured[name] = values
        for name, values in measured.items():
            for row, value in zip(rows.values(), to_values(values), strict=True):
                row.measured |= {} if value is None else {name: value}
        if len(changed := np.intersect1d(indexes, layer.changed_indexes())):
            before, after = self._rows(layer.before, changed), self._rows(layer.after, changed)
            for index in before.keys() & after.keys():
                found = changes(before[index], after[index], applied.reader)
                rows[index].changed += [c for c in found if c.column not in measured]

    def _rows(self, view: View, indexes: Array) -> dict[int, Row | str]:
        with suppress(OSError, DataError):
            return rows_at(view, indexes.tolist())
        self.warnings = ["Texts and changes are left out: the source has changed since the run."]
        return {}

    def _in(self, view: View, files: LoadedFiles) -> Array:
        """The indexes of the view's rows that came from the line."""
        if not self._may_be_in(files):
            return np.empty(0, np.int64)
        if id(shard := view.shard) not in self._found:
            if view.readable:
                indexes = np.fromfile(view.readable.path, np.int64)
            else:
                indexes = np.array(list(parsed(shard)[0]), np.int64)
            self._found[id(shard)] = indexes[self._among(Origins(files, shard).of(indexes))]
        found = self._found[id(shard)]
        return np.intersect1d(found, view.indexes()) if len(found) and view.readable else found

    def _may_be_in(self, files: LoadedFiles) -> bool:
        return self.file in files.names or any(files.indexes)

    def _among(self, found: Located) -> Array:
        numbers = [number for number, (_, file) in enumerate(found.places) if file == self.file]
        return np.flatnonzero((found.lines == self.line) & np.isin(found.numbers, numbers))

"""The task `publish`: putting a finished data set where the recipe wants it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokenkiln.ask.runs import DROPPED_KIND
from tokenkiln.base.differences import changed_settings
from tokenkiln.base.errors import RecipeError
from tokenkiln.base.summary import Changes, Summary, some_of
from tokenkiln.output.card_edits import split_header
from tokenkiln.output.changes import check_shrinkage, compare
from tokenkiln.output.copy_files import CopyAll, copy_here
from tokenkiln.output.destination import Destination
from tokenkiln.output.edits import CARD, edits_folder
from tokenkiln.output.manifest import MANIFEST, Manifest, is_dataset
from tokenkiln.output.versions import version_of
from tokenkiln.recipes.common import Recipe
from tokenkiln.report.page import REPORT
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import FileRef, RangedPath, files_under, read_json
from tokenkiln.store.history import (
    Inputs,
    reports_folder,
    save_reports,
    save_settings,
    saved_settings,
)
from tokenkiln.tasks.engine.connection import is_scheduled
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln, Work
from tokenkiln.tasks.engine.prefect_ui import log

_SCHEDULED_MAX_SHRINK = 0.5
_SMALL_BYTES = 2**20


@dataclass(frozen=True)
class Shipment:
    """Each by its name in its folder."""

    files: Mapping[str, FileRef]
    dropped_files: Mapping[str, FileRef]
    full_reports: Mapping[str, str]


class Publish(Work):
    def __init__(self, kiln: Kiln, recipe: Recipe, shipment: Shipment, summary: Summary):
        self.kiln, self.recipe, self.files, self.summary = kiln, recipe, shipment.files, summary
        self.destination = Destination(recipe.output, recipe.keep_versions, kiln.workspace)
        self.label, self.max_shrink = Path(recipe.output).name, _max_shrink(recipe)
        self.folders = [(self.destination, self.files)]
        if recipe.dropped_output:
            dropped = Destination(recipe.dropped_output, 0, kiln.workspace)
            self.folders.append((dropped, shipment.dropped_files))

    def review(self) -> str:
        """Compare with the output that is there, and say what publishing means."""
        for dropped, _ in self.folders[1:]:
            _check_is_for_dropped_rows(dropped)
        before, after = self.destination.manifest(), read_json(self.files[MANIFEST].path)
        if before is None:
            return f"{self.summary.output} is new."
        if before == after:
            return f"Nothing is new for {self.summary.output}."
        self.summary.changes = self._changes(before, after)
        check_shrinkage(self.summary.changes, self.max_shrink, self.summary.output)
        return f"{self.summary.output} has changed."

    def _changes(self, before: Manifest, after: Manifest) -> Changes:
        """A manifest shortens paths, unless it is an old one. The user is told them whole."""
        paths, last = (
            self.recipe.public_paths,
            Inputs.load(self.kiln.workspace, self.destination.address),
        )
        changes = compare(before | {"sources": paths.within(before.get("sources"))}, after)
        whole = {paths.of_file(n): n for n in (*last.file_names, *self.kiln.inputs.file_names)}
        for names in (changes.added, changes.changed, changes.removed):
            names[:] = [whole.get(name, name) for name in names]
        changes.settings = settings_since(before, self.recipe, self.destination)
        return changes

    def is_in_place(self) -> bool:
        return all(destination.holds(files) for destination, files in self.folders)

    def perform(self) -> tuple[None, bool]:
        outcome, card = self.review(), self.files[CARD].path.read_text("utf-8", "replace")
        self.kiln.reporter.describe(self.summary, split_header(card)[1], outcome)
        edits = [edits_folder(Path(destination.address)) for destination, _ in self.folders]
        earlier = {path for folder in edits for path in files_under(folder).values()}
        written: list[bool] = []

        def publish_dropped() -> None:
            for destination, files in self.folders[1:]:
                written.append(destination.publish(files, carrier(self.kiln, destination.output)))

        def copy_both(copy: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
            """Neither folder is swapped in before the files of both have found room."""
            carrier(self.kiln, self.destination.output)(copy, calls)
            publish_dropped()

        written.append(self.destination.publish(self.files, copy_both))
        publish_dropped()
        kept = [str(p) for edit in edits for p in files_under(edit).values() if p not in earlier]
        if kept:
            self.summary.warnings.append(
                f"{len(kept):,} file(s) of the output had been changed, and were replaced. "
                f"The changed ones are kept: {some_of(kept)}."
            )
        return None, not any(written)


def deliver(
    kiln: Kiln, recipe: Recipe, shipment: Shipment, splits: dict[str, dict[str, int]]
) -> Summary:
    summary = Summary(
        output=recipe.output,
        records=kiln.account.counts,
        stages=kiln.stages,
        steps=kiln.account.steps,
        sources=kiln.account.sources,
        splits=splits,
        details=kiln.account.details,
        warnings=kiln.account.warnings,
    )
    work = Publish(kiln, recipe, shipment, summary)
    address = work.destination.address
    summary.report = str(reports_folder(kiln.workspace, shipment.full_reports) / REPORT)
    kiln.perform_all("publish", [work])
    Transients(kiln, kiln.written).release()
    kiln.inputs.save(kiln.workspace, address)
    save_settings(kiln.workspace, address, recipe.described(), recipe.shaping())
    save_reports(kiln.workspace, shipment.full_reports)
    summary.stages = dict(kiln.stages)
    summary.version = version_of(shipment.files) if work.destination.is_versioned else None
    outcome = "Wrote" if kiln.stages["publish"].built else "Nothing changed in"
    changes = summary.changes.lines() if summary.changes else []
    log("\n".join([f"{outcome} {recipe.output}", *changes, *summary.warnings]))
    return summary


def settings_since(
    before: Manifest, recipe: Recipe, destination: Destination
) -> dict[str, tuple[Any, Any]]:
    """With the options that a manifest hides, where their earlier values are known."""
    recorded = before.get("recipe", {})
    if saved := saved_settings(destination.workspace, destination.address, recorded):
        return changed_settings(saved, recipe.shaping())
    now = recipe.described() if "steps" in recorded else recipe.shaping()
    return changed_settings(recipe.public_paths.within(recorded), now)


def _check_is_for_dropped_rows(dropped: Destination) -> None:
    dropped.check()
    is_other = (dropped.manifest() or {}).get("kind", DROPPED_KIND) != DROPPED_KIND
    if is_other or any(map(is_dataset, Path(dropped.address).parents)):
        raise RecipeError(
            f"`dropped_output` is {dropped.output}, which belongs to another data set. "
            "Choose a folder of its own."
        )


def _max_shrink(recipe: Recipe) -> float:
    """Nobody watches a scheduled run, so an upstream accident must not empty its output."""
    if recipe.max_shrink is not None:
        return recipe.max_shrink
    return _SCHEDULED_MAX_SHRINK if is_scheduled() else 1.0


def carrier(kiln: Kiln, output: str) -> CopyAll:
    """A cluster's workers take the files that they can reach, if they can reach the output."""

    def copy_all(copy: Callable[..., None], calls: Sequence[tuple[Any, ...]]) -> None:
        Transients(kiln, kiln.written).fill()
        copy_here(copy, [call for call in calls if call[0].size < _SMALL_BYTES])
        if large := [call for call in calls if call[0].size >= _SMALL_BYTES]:
            is_near = is_bucket(output) or _all_see(kiln, large[0][1])
            kiln.spread(copy, [call for call in large if is_near and _is_shared(kiln, call[0])])
            rest = [call for call in large if not (is_near and _is_shared(kiln, call[0]))]
            kiln.spread(copy, rest, on_this_machine=True)

    return copy_all


def _is_shared(kiln: Kiln, file: FileRef) -> bool:
    return isinstance(file.path, RangedPath) or not is_bucket(kiln.workspace.address)


def _all_see(kiln: Kiln, target: Path) -> bool:
    if kiln.cluster is None:
        return True
    target.parent.mkdir(parents=True, exist_ok=True)
    return kiln.cluster.sees(target.parent)

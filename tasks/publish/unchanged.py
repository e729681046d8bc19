"""Ending a large run early, if it begins exactly as the one that wrote its output did.

Once its steps are prepared and its sources loaded, a run follows from those and from our code,
unless it then calls a model, a server or a user's function, or reads a further file. Such a run
leaves no result to repeat, and its rerun looks each job up.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from tokenkiln.base.home import home
from tokenkiln.base.summary import Summary
from tokenkiln.output.card_edits import split_header
from tokenkiln.output.destination import Destination
from tokenkiln.output.edits import CARD
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.account import Incident
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import FileRef, digest_bytes, digest_json, stamp
from tokenkiln.store.history import Beginning, LatestRun
from tokenkiln.store.keys import identity, is_built_in
from tokenkiln.tasks.engine.kiln import Kiln, kiln_maker
from tokenkiln.tasks.engine.prefect_ui import log
from tokenkiln.tasks.engine.work import Work
from tokenkiln.tasks.publish.swap import Shipment
from tokenkiln.tasks.steps import Cleaning

MANY_SHARDS = 200
"""The jobs of fewer are looked up in about a second."""
_MARKED_AT_ONCE = 4096


class _InPlace(Work):
    def __init__(self, label: str) -> None:
        self.label = label

    def perform(self) -> tuple[None, bool]:
        return None, True


def summary_if_unchanged(kiln: Kiln, cleaning: Cleaning, loaded: Corpus) -> Summary | None:
    """None unless the output, and every entry of the run that wrote it, are as that left them."""
    recipe, workspace = cleaning.run.recipe, kiln.workspace
    if len(loaded.pieces) < MANY_SHARDS or kiln_maker.get() or is_bucket(workspace.address):
        return None
    if not (digest := _digest_of(kiln, cleaning, loaded)):
        return None
    kiln.inputs.beginning = Beginning(digest, kiln.inputs.outside)
    folders = _folders(kiln, recipe)
    last = LatestRun.load(workspace, folders[0].address)
    result = dict(last.result or {}) if last else {}
    if not last or result.pop("seal", "") != digest_json(result) or result["beginning"] != digest:
        return None
    for folder, listed in zip(folders, result["files"], strict=False):
        if not folder.holds({name: FileRef(Path(name), *facts) for name, facts in listed.items()}):
            return None
    if _mark_used(kiln, last.entries, result["notes"]) != result["stamps"]:
        return None
    last.save(workspace)
    summary = Summary.model_validate(result["summary"])
    kiln.perform_all("publish", [_InPlace(Path(recipe.output).name)])
    for name, counts in summary.stages.items():
        now = kiln.stages[name]
        now.cached = max(now.cached, counts.built + counts.cached - now.built)
    summary.stages = dict(kiln.stages)
    kiln.reporter.describe(summary, result["card"], f"Nothing is new for {recipe.output}.")
    log("\n".join([f"Nothing changed in {recipe.output}", *summary.warnings]))
    return summary


def result_to_repeat(
    kiln: Kiln, shipment: Shipment, summary: Summary, entries: Sequence[str], notes: Sequence[str]
) -> dict[str, Any] | None:
    """Of a run that has published."""
    if not (beginning := kiln.inputs.beginning) or beginning.outside != kiln.inputs.outside:
        return None
    lasting = [warning for warning in kiln.account.warnings if not isinstance(warning, Incident)]
    result = {
        "beginning": beginning.digest,
        "files": [_listed(shipment.files), _listed(shipment.dropped_files)],
        "notes": notes,
        "stamps": _mark_used(kiln, entries, notes),
        "summary": summary.model_dump(mode="json") | {"changes": None, "warnings": lasting},
        "card": split_header(shipment.files[CARD].path.read_text("utf-8", "replace"))[1],
    }
    return result | {"seal": digest_json(result)}


def _digest_of(kiln: Kiln, cleaning: Cleaning, loaded: Corpus) -> str | None:
    """None where a step holds what no key can, such as a model's own code."""
    recipe, account, operations = cleaning.run.recipe, kiln.account, cleaning.operations
    if not all(is_built_in(type(operation)) for operation in operations):
        return None
    try:
        prepared = identity([operations, cleaning.run.encoding])
    except TypeError:
        return None
    settings = recipe.model_dump(mode="json"), recipe.described(), os.getcwd(), home()
    read: list[object] = [
        sorted(kiln.inputs.keys),
        sorted(kiln.inputs.file_names),
        loaded.provenance,
    ]
    pieces = {id(piece.files): piece for piece in loaded.pieces}.values()
    read += [(piece.files, piece.chat, piece.split_by, piece.kept_columns) for piece in pieces]
    told = account.warnings, account.details, account.described, account.sources
    return digest_bytes(ascii([settings, prepared, read, told, _installed()]).encode())


def _installed() -> list[str]:
    """Our own files, which an editable install may change, and each library's version."""
    found = [sys.version]
    for folder in sys.path:
        with suppress(OSError):
            found += (name for name in os.listdir(folder or ".") if name.endswith("-info"))
    for package in ("tokenkiln", "tokenkiln.tasks", "tokenkiln.flows"):
        for parent, folders, names in os.walk(import_module(package).__path__[0]):
            folders[:] = set(folders) - {"__pycache__"}
            found += (stamp(Path(parent, name)) for name in names)
    return sorted(found)


def _folders(kiln: Kiln, recipe: Recipe) -> list[Destination]:
    dropped = (
        [Destination(recipe.dropped_output, 0, kiln.workspace)] if recipe.dropped_output else []
    )
    return [Destination(recipe.output, recipe.keep_versions, kiln.workspace), *dropped]


def _listed(files: Mapping[str, FileRef]) -> dict[str, tuple[int, str]]:
    return {name: (file.size, file.digest) for name, file in files.items()}


def _mark_used(kiln: Kiln, entries: Sequence[str], notes: Sequence[str]) -> list[str]:
    names = [*(f"cache/{name}" for name in entries), *notes]
    parts = [(names[at : at + _MARKED_AT_ONCE],) for at in range(0, len(names), _MARKED_AT_ONCE)]
    return kiln.spread(kiln.workspace.mark_used, parts, on_this_machine=True)

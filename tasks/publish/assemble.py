"""The last step of every flow: gathering the output folder, and publishing it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.ask.runs import DROPPED_KIND, OUTPUT_VERSION, remember_run
from tokenkiln.ask.trail import Trail
from tokenkiln.base.summary import Summary
from tokenkiln.output.destination import Destination
from tokenkiln.output.edits import CARD
from tokenkiln.output.manifest import MANIFEST, new_manifest
from tokenkiln.output.paths import PublicPaths
from tokenkiln.output.versions import version_of
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.account import Account, Incident
from tokenkiln.records.quoting import without_quotes
from tokenkiln.report.dropped_rows import DROPPED_ROWS, dropped_row_jobs
from tokenkiln.report.evidence import WrittenSample, evidence_of, without_rows
from tokenkiln.report.page import REPORT, render_report
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.files import FileRef, digest_json, hash_file, write_json
from tokenkiln.store.history import LatestRun, reports_folder
from tokenkiln.store.refresh import supersede
from tokenkiln.store.stages import Facts
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.card import write_card, write_dropped_card
from tokenkiln.tasks.publish.swap import Shipment, deliver
from tokenkiln.tasks.publish.unchanged import result_to_repeat

_REJECTED = "rejected.jsonl"
# A folder's name may hold spaces, so the path goes on to the last slash before a comma or a stop.
_PATH = re.compile(r"(?<![\w:/.])/(?:(?:(?![,.:;] )[^/\n])+/)+[^/\s,]*")


@dataclass(frozen=True)
class Product:
    """What a flow has made, still in the workspace."""

    kind: str
    files: dict[str, FileRef]
    """By their names in the output folder."""
    splits: dict[str, dict[str, int]]
    facts: dict[str, Any] = field(default_factory=dict)
    """Further keys of the manifest, such as `tokenizer`."""
    parts: Mapping[str, "Assembled"] = field(default_factory=dict)
    """A curriculum's."""


@dataclass(frozen=True)
class Assembled:
    files: dict[str, FileRef]
    full_report: str
    trail: Trail


def publish(kiln: Kiln, recipe: Recipe, corpus: Corpus, product: Product) -> Summary:
    """Swap the whole folder into place."""
    with kiln.workspace.scratch() as scratch:
        whole = assemble(kiln, recipe, corpus, product, scratch)
        pages = {f"{name}/{REPORT}": part.full_report for name, part in product.parts.items()}
        pages[REPORT] = whole.full_report
        dropped = (
            _dropped_folder(kiln, recipe, whole, product, scratch) if recipe.dropped_output else {}
        )
        shipment = Shipment(whole.files, dropped, pages)
        summary = deliver(kiln, recipe, shipment, product.splits)
        versions = _save_trails(kiln, recipe, whole, product.parts)
        _record(kiln, recipe, shipment, summary, versions)
    return summary


def assemble(
    kiln: Kiln, recipe: Recipe, corpus: Corpus, product: Product, scratch: Path, part: str = ""
) -> Assembled:
    """The product's files, with a card, a report, bad rows and a manifest made in `scratch`."""
    account, paths = kiln.account, recipe.public_paths
    description = _description(recipe, corpus, product, account)
    trail = Trail.of(corpus, account, paths)
    whole_trail = trail.followed_by([each.trail for each in product.parts.values()])
    evidence = gather_evidence(kiln, recipe, corpus, whole_trail, product.kind)
    full, public = _reports(recipe, description, evidence, account, part)
    (scratch / REPORT).write_text(public, "utf-8")
    write_card(kiln, recipe, description, product.files, scratch / CARD, part)
    shown = cache(paths.of_file)
    with (scratch / _REJECTED).open("wb") as file:
        for row in account.rejected():
            safe = {"file": shown(row["file"]), "reason": without_quotes(row["reason"])}
            file.write(orjson.dumps(row | safe) + b"\n")
    files = product.files | {name: hash_file(scratch / name) for name in (CARD, REPORT, _REJECTED)}
    write_json(scratch / MANIFEST, new_manifest(description, files))
    return Assembled(files | {MANIFEST: hash_file(scratch / MANIFEST)}, full, trail)


def gather_evidence(kiln: Kiln, recipe: Recipe, corpus: Corpus, trail: Trail, kind: str) -> Facts:
    views = (piece.view for piece in corpus.pieces if piece.view.count and kind == "curate")
    written = next((WrittenSample(view, recipe.carried_columns(())) for view in views), None)
    return evidence_of(trail, getattr(recipe, "max_tokens", None), written, kiln.build)


def _save_trails(
    kiln: Kiln, recipe: Recipe, whole: Assembled, parts: Mapping[str, Assembled]
) -> list[str]:
    """For `query` and `why`. A curriculum's part can be asked too. Returns their names."""
    workspace = kiln.workspace
    dropped = recipe.dropped_output and Destination(recipe.dropped_output, 0, workspace).address
    trails = {version_of(each.files): [each.trail] for each in parts.values()}
    trails[version_of(whole.files)] = [each.trail for each in parts.values()]
    for version, later in trails.items():
        remember_run(workspace, version, whole.trail.followed_by(later), dropped)
    return list(trails)


def _record(
    kiln: Kiln, recipe: Recipe, shipment: Shipment, summary: Summary, trails: list[str]
) -> None:
    """For the output's next run, and for `cache gc --superseded`."""
    workspace, reports = kiln.workspace, reports_folder(kiln.workspace, shipment.full_reports).name
    destination = Destination(recipe.output, recipe.keep_versions, workspace)
    run = LatestRun.of(workspace, destination.address, kiln.inputs, *trails, reports)
    notes = run.notes(version := version_of(shipment.files), reports)
    result = result_to_repeat(kiln, shipment, summary, run.entries, notes)
    run = replace(run, recipe=digest_json(recipe.shaping()), version=version, result=result)
    supersede(workspace, run, max(recipe.keep_versions, int(destination.is_versioned)))


def _description(
    recipe: Recipe, corpus: Corpus, product: Product, account: Account
) -> dict[str, Any]:
    paths = recipe.public_paths
    return {
        "kind": product.kind,
        "recipe": recipe.described(),
        "sources": paths.within(paths.of_files(corpus.provenance)),
        **paths.within(account.described),
        **{k: v if k == "samples" else paths.within(v) for k, v in product.facts.items()},
        "records": account.counts.model_dump(),
        "steps": [step.model_dump() for step in account.steps],
        "splits": product.splits,
        "details": paths.within(account.details),
    }


def _reports(
    recipe: Recipe, description: dict[str, Any], evidence: Facts, account: Account, part: str
) -> tuple[str, str]:
    """The full page, and the same without anything that the run removed."""
    paths = recipe.public_paths
    counts = [
        source.model_dump() | {"reading": source.reading and source.reading.in_words()}
        for source in account.sources
    ]
    figures = paths.within({"counts": counts, "sources": account.sizes})
    figures["survey"] = account.survey
    whole = description | {"recipe": recipe.shaping()}
    lasting = [warning for warning in account.warnings if not isinstance(warning, Incident)]
    public = {"warnings": [_published(warning, paths) for warning in lasting]}
    return (
        render_report(
            whole, figures | evidence | {"warnings": account.warnings}, is_full=True, part=part
        ),
        render_report(description, figures | without_rows(evidence) | public, part=part),
    )


def _published(warning: str, paths: PublicPaths) -> str:
    """Without a row's words, what the run replaces, or this machine's folders."""
    shortened = _PATH.sub(lambda found: str(paths.within(found[0])), without_quotes(warning))
    return paths.replace(shortened)


def _dropped_folder(
    kiln: Kiln, recipe: Recipe, whole: Assembled, product: Product, scratch: Path
) -> dict[str, FileRef]:
    """It has a manifest too, by which the next run knows which files it may replace."""
    trail = whole.trail.followed_by([each.trail for each in product.parts.values()])
    entries = kiln.build_all(dropped_row_jobs(trail))
    files = {f"dropped-{n:05d}.jsonl": entry.file(DROPPED_ROWS) for n, entry in enumerate(entries)}
    description = {"kind": DROPPED_KIND, "records": kiln.account.counts.model_dump(), "splits": {}}
    description[OUTPUT_VERSION] = version_of(whole.files)
    write_dropped_card(kiln, recipe, description, files, card := scratch / DROPPED_KIND / CARD)
    files[CARD] = hash_file(card)
    write_json(path := scratch / DROPPED_KIND / MANIFEST, new_manifest(description, files))
    return files | {MANIFEST: hash_file(path)}

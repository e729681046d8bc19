"""The last step of every flow: gathering the output folder, and publishing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from tokenkiln.base.summary import Summary
from tokenkiln.output.card import render_card
from tokenkiln.output.destination import Destination
from tokenkiln.output.edits import CARD, OWN_CARD
from tokenkiln.output.manifest import MANIFEST, new_manifest
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.account import Account
from tokenkiln.records.quoting import without_quotes
from tokenkiln.report.dropped_rows import DROPPED_ROWS, dropped_row_jobs
from tokenkiln.report.evidence import Case, without_rows
from tokenkiln.report.page import REPORT, render_report
from tokenkiln.report.samples import WrittenSample
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.files import FileRef, hash_file, write_json
from tokenkiln.store.stages import Facts
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.publish.swap import DROPPED_KIND, Shipment, deliver

_REJECTED = "rejected.jsonl"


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
    dropped_rows: list[FileRef]


def publish(kiln: Kiln, recipe: Recipe, corpus: Corpus, product: Product) -> Summary:
    """Swap the whole folder into place."""
    with kiln.workspace.scratch() as scratch:
        whole = assemble(kiln, recipe, corpus, product, scratch)
        parts = product.parts
        pages = {f"{name}/{REPORT}": part.full_report for name, part in parts.items()}
        rows = [file for each in (whole, *parts.values()) for file in each.dropped_rows]
        dropped = _dropped_folder(rows, kiln.account, scratch) if recipe.dropped_output else {}
        shipment = Shipment(whole.files, dropped, pages | {REPORT: whole.full_report})
        return deliver(kiln, recipe, shipment, product.splits)


def assemble(
    kiln: Kiln, recipe: Recipe, corpus: Corpus, product: Product, scratch: Path, part: str = ""
) -> Assembled:
    """The product's files, with a card, a report, bad rows and a manifest made in `scratch`."""
    account, paths = kiln.account, recipe.public_paths
    description = _description(recipe, corpus, product, account)
    evidence = case_of(recipe, corpus, account, product.kind).evidence(kiln.build)
    full, public = _reports(recipe, description, evidence, account)
    (scratch / REPORT).write_text(public, "utf-8")
    if card := Destination(recipe.output, recipe.keep_versions, kiln.workspace).edited_card(part):
        description[OWN_CARD] = True
        account.warnings.append(
            f"{CARD} was edited by hand, and stays as it is. For a new card, delete it."
        )
    (scratch / CARD).write_bytes(card or render_card(description, account.remarks).encode())
    shown = cache(paths.of_file)
    with (scratch / _REJECTED).open("wb") as file:
        for row in account.rejected():
            safe = {"file": shown(row["file"]), "reason": without_quotes(row["reason"])}
            file.write(orjson.dumps(row | safe) + b"\n")
    files = product.files | {name: hash_file(scratch / name) for name in (CARD, REPORT, _REJECTED)}
    write_json(scratch / MANIFEST, new_manifest(description, files))
    jobs = dropped_row_jobs(corpus, account, paths) if recipe.dropped_output else ()
    dropped = [entry.file(DROPPED_ROWS) for entry in kiln.build_all(jobs)]
    return Assembled(
        files | {MANIFEST: hash_file(scratch / MANIFEST)},
        full,
        dropped,
    )


def case_of(recipe: Recipe, corpus: Corpus, account: Account, kind: str) -> Case:
    views = (piece.view for piece in corpus.pieces if piece.view.count and kind == "curate")
    written = next((WrittenSample(view, recipe.carried_columns(())) for view in views), None)
    return Case(corpus, account, getattr(recipe, "max_tokens", None), written)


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
    recipe: Recipe, description: dict[str, Any], evidence: Facts, account: Account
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
    return (
        render_report(whole, figures | paths.of_files(evidence), is_full=True),
        render_report(description, figures | paths.of_files(without_rows(evidence))),
    )


def _dropped_folder(rows: list[FileRef], account: Account, scratch: Path) -> dict[str, FileRef]:
    """It has a manifest too, by which the next run knows which files it may replace."""
    files = {f"dropped-{number:05d}.jsonl": file for number, file in enumerate(rows)}
    description = {"kind": DROPPED_KIND, "records": account.counts.model_dump(), "splits": {}}
    write_json(path := scratch / DROPPED_KIND / MANIFEST, new_manifest(description, files))
    return files | {MANIFEST: hash_file(path)}

"""The last steps of every flow: writing the formats, and publishing the output folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenkiln.formats.export import Export, find_format
from tokenkiln.output.card import render_card
from tokenkiln.output.manifest import MANIFEST, new_manifest
from tokenkiln.output.publishing import publish_folder
from tokenkiln.recipes import Recipe
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.files import FileRef, hash_file, write_json
from tokenkiln.summary import Summary
from tokenkiln.tasks.kiln import Kiln, Work


@dataclass(frozen=True)
class Product:
    """What a flow has made, still in the workspace."""

    kind: str
    files: dict[str, FileRef]
    """By their names in the output folder."""
    splits: dict[str, dict[str, int]]
    facts: dict[str, Any] = field(default_factory=dict)
    """Further keys of the manifest, such as `tokenizer`."""
    remarks: Sequence[str] = ()
    """Paragraphs of Markdown for the card."""


def write_formats(kiln: Kiln, export: Export, formats: Sequence[str]) -> Product:
    files = dict(export.tokenizer.files)
    for name in dict.fromkeys(formats):
        for entry in find_format(name).write(export, kiln.build_all):
            files |= entry.files()
            kiln.account.note(entry)
    splits = {
        name: {"records": len(span), "tokens": export.tokens(name)}
        for name, span in export.splits.items()
    }
    tokenizer = {"name": export.tokenizer.name, **export.tokenizer.facts}
    return Product(export.kind, files, splits, {"tokenizer": tokenizer})


class _Publish(Work):
    def __init__(self, kiln: Kiln, output: Path, files: Mapping[str, FileRef]) -> None:
        self.kiln, self.output, self.files, self.label = kiln, output, files, output.name

    def perform(self) -> tuple[None, bool]:
        changed = self.kiln.pool.call(publish_folder, self.output, self.files, self.kiln.workspace)
        return None, not changed


def publish(kiln: Kiln, recipe: Recipe, corpus: Corpus, product: Product) -> Summary:
    """Add the card, the bad rows and the manifest, and swap the whole folder into place."""
    account = kiln.account
    description = {
        "kind": product.kind,
        "recipe": recipe.model_dump(mode="json", exclude={"output"}),
        "sources": corpus.provenance,
        **product.facts,
        "records": account.counts.model_dump(),
        "splits": product.splits,
        "details": account.details,
    }
    with kiln.workspace.scratch() as scratch:
        (scratch / "README.md").write_text(render_card(description, product.remarks), "utf-8")
        account.write_rejected(scratch / "rejected.jsonl")
        files = product.files | {path.name: hash_file(path) for path in scratch.iterdir()}
        write_json(scratch / MANIFEST, new_manifest(description, files))
        files[MANIFEST] = hash_file(scratch / MANIFEST)
        kiln.perform_all("publish", [_Publish(kiln, Path(recipe.output), files)])
    return Summary(
        output=recipe.output,
        records=account.counts,
        stages=kiln.stages,
        splits=product.splits,
        details=account.details,
        warnings=account.warnings,
    )

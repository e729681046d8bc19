"""The last steps of every flow: writing the formats, and publishing the output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tokenkiln.formats.export import Export, find_format
from tokenkiln.output.card import render_card
from tokenkiln.output.manifest import MANIFEST, new_manifest
from tokenkiln.recipes import Recipe
from tokenkiln.sources.corpus import Corpus
from tokenkiln.store.files import FileRef, hash_file, write_json
from tokenkiln.summary import Summary
from tokenkiln.tasks.delivery import deliver
from tokenkiln.tasks.kiln import Kiln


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
        return deliver(kiln, recipe, files, product.splits)

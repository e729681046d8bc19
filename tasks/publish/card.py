"""Writing an output's card, around what its user has written there."""

import re
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from tokenkiln.output.card import render_card, size_category
from tokenkiln.output.card_edits import compose_card, edits_in
from tokenkiln.output.destination import Destination
from tokenkiln.output.edits import CARD, OWN_CARD
from tokenkiln.output.hub_configs import Configs, column_types, declared, row_configs, token_configs
from tokenkiln.output.manifest import Manifest, new_manifest
from tokenkiln.recipes.card import Card
from tokenkiln.recipes.common import Recipe
from tokenkiln.recipes.published import without_defaults
from tokenkiln.records.account import Incident
from tokenkiln.steps.keep_rows.step import Keep
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts
from tokenkiln.tasks.engine.intermediates import Transients
from tokenkiln.tasks.engine.kiln import Kiln

Files = Mapping[str, FileRef]
_NO_ROWS = (
    "It holds token ids, which `tokenkiln.open` reads. "
    "`datasets.load_dataset` needs `parquet` or `jsonl` among the recipe's `formats`."
)
_DROPPED = (
    "These are the rows that a run left out, each with its reason, file and line. "
    "**They may hold text that the run replaced or redacted elsewhere.**"
)


def write_card(
    kiln: Kiln, recipe: Recipe, description: Facts, files: Files, path: Path, part: str = ""
) -> None:
    """`description` learns whether the card holds a user's text, which the next run must keep."""
    card, manifest = recipe.card or Card(), new_manifest(description, files)
    configs = row_configs(manifest)
    has_only_tokens = bool(manifest["splits"]) and not configs
    is_only_text = manifest["kind"] == "pretrain" and not recipe.keep_columns
    shapes = {} if is_only_text else _shapes(kiln, configs, files)
    records = sum(split.get("records", 0) for split in manifest["splits"].values())
    header: dict[str, Any] = {
        "pretty_name": card.title and " ".join(card.title.split()),
        "license": card.license,
        "language": card.language or _languages(recipe, manifest),
        "size_categories": [size_category(records)] if manifest["splits"] else None,
        "tags": ["tokenkiln"],
        "configs": declared(
            token_configs(manifest) if has_only_tokens else configs, manifest, shapes
        ),
    }
    header = {key: value for key, value in header.items() if value}
    if has_only_tokens:
        header["viewer"] = False
    remarks = [card.description or "", *kiln.account.remarks, _NO_ROWS * has_only_tokens]
    sources = [
        source.model_dump() | {"name": recipe.public_paths.of_file(source.name)}
        for source in kiln.account.sources
    ]
    shown = description | {"recipe": without_defaults(recipe, description["recipe"])}
    body = render_card(shown, list(filter(None, remarks)), card.title, sources)
    destination = Destination(recipe.output, recipe.keep_versions, kiln.workspace)
    _write(kiln, header, body, destination.edited_card(part), description, path)


def write_dropped_card(
    kiln: Kiln, recipe: Recipe, description: Facts, files: Files, path: Path
) -> None:
    filled = [name for name, file in files.items() if name.endswith(".jsonl") and file.size]
    configs = {"default": {"train": filled}} if filled else {}
    manifest = new_manifest(description, files)
    header = {"configs": declared(configs, manifest, _shapes(kiln, configs, files))}
    body = render_card(description, [_DROPPED], "Dropped rows")
    edited = Destination(str(recipe.dropped_output), 0, kiln.workspace).edited_card()
    _write(kiln, header if filled else {"viewer": False}, body, edited, description, path)


def _write(
    kiln: Kiln, header: dict[str, Any], body: str, edited: bytes, description: Facts, path: Path
) -> None:
    edits = edits_in(edited)
    if edits.header or edits.text:
        description[OWN_CARD] = True
    if edits.text and not edits.has_marks:
        kiln.account.warnings.append(
            Incident(
                f"{CARD} was written by hand. All of its text stays, and the run's figures now "
                "follow it. If it has figures from an earlier run, delete them."
            )
        )
    for key in sorted(edits.keys & header.keys() & {"configs", "license", "pretty_name"}):
        kiln.account.warnings.append(
            Incident(
                f"`{key}` in the header of {CARD} was set by hand, and stays. "
                "To have it renewed, delete it there."
            )
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(compose_card(header, body, edits))


def _languages(recipe: Recipe, manifest: Manifest) -> list[str]:
    """Only those that the recipe vouches for, by their codes without script or region."""
    named: Any = [getattr(source, "wikipedia", None) for source in recipe.all_sources]
    named = named if all(named) else []
    named = getattr(getattr(recipe, "filters", None), "languages", None) or named
    for step in recipe.steps:
        condition = step.conditions.get("language") if isinstance(step, Keep) else None
        if isinstance(condition, str | list):
            named = [condition] if isinstance(condition, str) else condition
    if translation := manifest.get("translation"):
        named = [translation["target_language"]]
    codes = (re.split(r"[-_]", str(name))[0] for name in named)
    return sorted({code for code in codes if re.fullmatch(r"[a-z]{2,3}", code)})


def _shapes(kiln: Kiln, configs: Configs, files: Files) -> dict[str, Any]:
    """`datasets` learns JSONL's columns from its first rows, and fails if later ones differ."""
    shapes = {}
    for config, splits in configs.items():
        names = [name for names in splits.values() for name in names if name.endswith(".jsonl")]
        if jobs := [column_types(files[name]).about(name, files[name].size) for name in names]:
            from tokenkiln.records.shapes import merge

            Transients(kiln, kiln.written).fill_for(jobs)
            found = [entry.facts for entry in kiln.build_all(jobs)]
            shape = reduce(merge, (facts["shape"] for facts in found))
            others = {name for facts in found for name in facts["not_dates"]}
            # It would respell a column of dates as timestamps, but leaves one of JSON alone.
            dates = [name for name in shape if shape[name] == "string" and name not in others]
            shapes[config] = shape | dict.fromkeys(dates, "json")
    return shapes

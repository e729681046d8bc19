"""Checking an output folder against its manifest."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokenkiln.output.folders import current_folder
from tokenkiln.output.manifest import CHECKSUM, Manifest, read_manifest
from tokenkiln.output.stored_rows import count_rows
from tokenkiln.store.files import hash_file


def find_damage(folder: Path) -> list[str]:
    """A line for each file that differs from its checksum, or else for each broken invariant."""
    folder = current_folder(folder)
    manifest = read_manifest(folder)
    try:
        return list(_changed_files(folder, manifest)) or list(_broken_invariants(folder, manifest))
    except (LookupError, TypeError, ValueError, AttributeError, FileNotFoundError) as error:
        return [f"manifest.json doesn't describe these files ({error!r})"]


def _changed_files(folder: Path, manifest: Manifest) -> Iterator[str]:
    for name, listed in manifest["files"].items():
        if not (folder / name).is_file():
            yield f"{name} is missing"
            continue
        found = hash_file(folder / name)
        if (found.size, found.digest) != (listed["bytes"], listed[CHECKSUM]):
            yield f"{name} differs from its checksum"
    for split in manifest["splits"]:  # a trainer that globs the folder would read these too
        for path in sorted((folder / split).glob("*-[0-9]*.*")):
            if f"{split}/{path.name}" not in manifest["files"]:
                yield f"{split}/{path.name} is not in the manifest"


def _broken_invariants(folder: Path, manifest: Manifest) -> Iterator[str]:
    records = manifest["records"]
    if records["read"] + records.get("added", 0) != records["kept"] + sum(
        records["dropped"].values()
    ):
        yield "the records read and added are not those kept plus those dropped"
    for split, counts in manifest["splits"].items():
        rows: dict[str, int] = {}
        total = 0
        for name in manifest["files"]:
            if match := re.fullmatch(rf"{re.escape(split)}/(\w+-)?tokens-\d+\.npy", name):
                tokens = np.load(folder / name, mmap_mode="r")
                offsets = np.load(folder / name.replace("tokens-", "offsets-"), mmap_mode="r")
                rows[match[1]] = rows.get(match[1], 0) + len(offsets) - 1
                total += len(tokens)
                if offsets[0] != 0 or offsets[-1] != len(tokens) or (np.diff(offsets) < 0).any():
                    yield f"the offsets of {name} don't cover it in order"
                if len(tokens) and tokens.max() >= manifest["tokenizer"]["vocab_size"]:
                    yield f"{name} holds an id beyond the vocabulary"
                mask = name.replace("tokens-", "mask-")
                if mask in manifest["files"] and len(np.load(folder / mask, "r")) != len(tokens):
                    yield f"{mask} is not as long as its tokens"
        if not rows and manifest["kind"] in ("curate", "translate"):
            if (found := count_rows(folder, manifest, split)) not in (None, counts["records"]):
                yield f"the {split} split has {found:,} rows, not the manifest's number"
        elif rows and (set(rows.values()) != {counts["records"]} or total != counts["tokens"]):
            yield f"the {split} split's files don't hold the manifest's records and tokens"

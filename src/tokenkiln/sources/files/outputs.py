"""What an earlier output says of its files, when they are a source's."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from tokenkiln.output.folders import VERSION_NAME, VERSIONS
from tokenkiln.output.index import INDEX_FILE, index_name
from tokenkiln.output.manifest import CHECKSUM, MANIFEST, Manifest, is_dataset
from tokenkiln.store.files import read_json
from tokenkiln.store.stages import Facts

_DATA_FILE = re.compile(r"/(?:(parquet|hf)/)?([^/]+)/data-(\d{5})(?:-of-\d+)?\.\w+$")
_IN_A_VERSION = re.compile(rf"(?:^|/){VERSIONS}/{VERSION_NAME.pattern}(?:/|$)")


def is_index_file(path: str) -> bool:
    """Its name may look like a split's, but it holds no rows to train on."""
    if not (path.endswith(".parquet") and (match := INDEX_FILE.fullmatch(path))):
        return False
    return bool(_IN_A_VERSION.search(path)) or is_dataset(Path(match[1] or "."))


def described_files(root: Path, names: Iterable[str]) -> dict[str, Facts]:
    """For those that are an output's rows: its `reading`, and the file's checksum and index.

    The index's path is from `root`, as the names are.
    """

    @cache
    def manifest_in(folder: str) -> Manifest:
        return read_json(Path(folder, MANIFEST)) if is_dataset(Path(folder)) else {}

    described = {}
    for name in names:
        if "data-" not in name or not (match := _DATA_FILE.search(path := f"{root}/{name}")):
            continue
        for folder in (path[: match.start()], path[: match.start(2) - 1]):
            files = (manifest := manifest_in(folder)).get("files", {})
            if listed := files.get(path[len(folder) + 1 :]):
                index = index_name(match[2], int(match[3]))
                holds_blocks = match[1] == "hf" and "tokenizer" in manifest
                described[name] = {
                    "reading": manifest.get("reading", {}),
                    "checksum": listed[CHECKSUM],
                    "index": os.path.relpath(f"{folder}/{index}", root),
                    "index_checksum": None if holds_blocks else files.get(index, {}).get(CHECKSUM),
                    "has_groups": manifest.get("index", {}).get("has_groups", False),
                }
    return described

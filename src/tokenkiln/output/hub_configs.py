"""The `configs` of a card's header: which files `datasets.load_dataset` and the hub read."""

import glob
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tokenkiln.output.manifest import CHECKSUM, Manifest
from tokenkiln.output.stored_rows import json_batches, table_files
from tokenkiln.store.files import FileRef, digest_json
from tokenkiln.store.stages import Facts, stage

Configs = dict[str, dict[str, list[str]]]
"""The files of each split, by the part of a curriculum. Other outputs have one, `default`."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?")


def row_configs(manifest: Manifest) -> Configs:
    """`datasets` refuses a split with no rows, so there is none."""
    configs: Configs = {}
    for split, counts in manifest["splits"].items():
        part, _, name = split.rpartition("/")
        details = manifest.get("details", {})
        blocks = (details.get(part, {}) if part else details).get("hf", {}).get(name, {})
        files = table_files(manifest, split)
        is_empty = files and files[0].endswith(".arrow") and blocks.get("blocks") == 0
        if files and counts.get("records") and not is_empty:
            configs.setdefault(part or "default", {})[name] = files
    return configs


def token_configs(manifest: Manifest) -> Configs:
    """For an output with no rows. If its card named no file, `datasets` would load the index."""
    names = [name for name in manifest["files"] if name.endswith((".npy", ".bin", ".ds"))]
    return {"default": {"train": [name for name in names if "train" in name] or names}}


def declared(
    configs: Configs, manifest: Manifest, shapes: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """`shapes` are those of each config's rows, where the files don't carry their types."""
    entries: list[dict[str, Any]] = []
    for config, splits in configs.items():
        files = [manifest["files"][name][CHECKSUM] for names in splits.values() for name in names]
        entry: dict[str, Any] = {
            "config_name": config,
            # `datasets` caches a folder by its name and header, and would go on serving old rows.
            "description": f"Version {digest_json(files)[:16]}",
            "data_files": [
                {"split": name, "path": _patterns(names)}
                for name, names in zip(_hub_names(splits), splits.values(), strict=True)
            ],
        }
        if len(configs) > 1 and not entries:
            entry["default"] = True
        if config in shapes:
            entry["features"] = _feature(shapes[config]).get("struct", [])
        entries.append(entry)
    return entries


def _hub_names(splits: Iterable[str]) -> list[str]:
    """`datasets` takes only letters, digits and _, and has its own use for `all`."""
    taken, names = {"all", *splits}, []
    for split in splits:
        name = re.sub(r"\W", "_", split)
        while name in taken and (name != split or name == "all"):
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def _patterns(names: list[str]) -> str | list[str]:
    numbered = (re.sub(r"\d+(-of-\d+)?(?=\.\w+$)", "*", glob.escape(name)) for name in names)
    patterns = list(dict.fromkeys(numbered))
    return patterns[0] if len(patterns) == 1 else patterns


def _feature(shape: Any) -> dict[str, Any]:
    """A shape of records/shapes.py, as a card spells it."""
    if isinstance(shape, list):
        items = _feature(shape[0])
        return {"list": items.get("dtype") or items.get("struct") or items}
    if isinstance(shape, dict):
        return {"struct": [{"name": k} | _feature(v) for k, v in shape.items() if k != "\0"]}
    return {"dtype": {None: "null", "long": "int64", "huge": "json"}.get(shape, shape)}


@stage("column_types", version=1)
def column_types(out: Path, file: FileRef) -> Facts:
    from tokenkiln.records.shapes import merge, shape_of_columns

    shape, not_dates = None, set[str]()
    for columns in json_batches(file.path):
        shape = merge(shape, shape_of_columns(columns))
        for name, values in columns.items():
            if not all(value is None or _DATE.fullmatch(str(value)) for value in values):
                not_dates.add(name)
    return {"shape": shape, "not_dates": sorted(not_dates)}

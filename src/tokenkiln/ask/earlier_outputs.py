"""The earlier outputs that a run read. They lie outside the workspace, and may have changed."""

from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from tokenkiln.ask.trail import Trail
from tokenkiln.base.errors import RecipeError
from tokenkiln.output.manifest import CHECKSUM, Manifest
from tokenkiln.store.files import FileRef, hash_file


def earlier_outputs(trail: Trail) -> dict[Path, dict[str, FileRef]]:
    """By their folders: the files that were read, each with its index."""
    found: dict[Path, dict[str, FileRef]] = {}
    for files in {id(rows.files): rows.files for rows in trail.left}.values():
        for name, index in zip(files.names, files.indexes, strict=False):
            if index:
                found.setdefault(index.path.parent.parent, {})[name] = index
    return found


def with_changed_index(trail: Trail) -> Path | None:
    """The trail takes its rows' origins from those indexes."""
    for folder, indexes in earlier_outputs(trail).items():
        with suppress(OSError):
            if all(hash_file(i.path).digest == i.digest for i in set(indexes.values())):
                continue
        return folder
    return None


def holds_what_was_read(earlier: Manifest, later: Manifest, names: Container[str]) -> bool:
    read = (file for source in later["sources"] for file in source.get("files", ()))
    held = {file[CHECKSUM] for file in earlier["files"].values()}
    return all(file[CHECKSUM] in held for file in read if file["file"] in names)


def changed_since(earlier: Path, output: Path) -> RecipeError:
    return RecipeError(
        f"{earlier} has changed since {output} was made of it, so a missing row can't be traced. "
        f"Run the recipe of {output} again."
    )

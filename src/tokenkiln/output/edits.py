"""Files of an output that someone has changed by hand. A run loses none of them."""

from collections.abc import Iterator
from pathlib import Path
from shutil import copyfile

from tokenkiln.output.card_edits import edits_in
from tokenkiln.output.folders import VERSIONS, has_versions
from tokenkiln.output.manifest import CHECKSUM, MANIFEST
from tokenkiln.store.files import FileRef, hash_file, read_json

CARD, OWN_CARD = "README.md", "card_is_edited"


def edits_folder(output: Path) -> Path:
    """Beside the output, so that what is published holds only what its manifest lists."""
    if output.parent.name == VERSIONS and has_versions(output.parent.parent):
        output = output.parent.parent
    return output.with_name(f".{output.name}.edited")


def set_aside_edits(output: Path, successor: Path) -> None:
    """Keep each file that differs from its checksum, unless the successor has the same."""
    for name, file in _changed_files(output):
        if not _is_carried_on(file, successor / name):
            kept = edits_folder(output) / file.digest[:8] / name
            kept.parent.mkdir(parents=True, exist_ok=True)
            copyfile(file.path, kept)


def _is_carried_on(file: FileRef, successor: Path) -> bool:
    if not successor.is_file():
        return False
    if successor.name == CARD:
        return edits_in(file.path.read_bytes()).are_in(successor.read_bytes())
    return hash_file(successor).digest == file.digest


def _changed_files(output: Path) -> Iterator[tuple[str, FileRef]]:
    for name, listed in read_json(output / MANIFEST).get("files", {}).items():
        is_inside = not (name.startswith("/") or ".." in name.split("/"))
        if is_inside and (output / name).is_file():
            file = hash_file(output / name)
            if file.size and file.digest != listed[CHECKSUM]:
                yield name, file

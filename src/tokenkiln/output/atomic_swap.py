"""Putting an output folder in place: whole, or not at all."""

import ctypes
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tokenkiln.base.errors import RecipeError
from tokenkiln.output.copy_files import CopyAll, copy_file, copy_here
from tokenkiln.output.edits import set_aside_edits
from tokenkiln.output.folders import has_versions
from tokenkiln.output.manifest import MANIFEST, is_dataset, read_manifest
from tokenkiln.store.files import FileRef, files_under, remove
from tokenkiln.store.locks import locked
from tokenkiln.store.workspace import Workspace

# What other programs leave in a folder that they have merely read.
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|cache-[0-9a-f]{16}\w*\.arrow)")
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_replaceable(output: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output folder that holds an input, or files but no data set of ours."""
    output = output.resolve()
    for path in inputs:
        if path.resolve().is_relative_to(output) or path.absolute().is_relative_to(output):
            raise RecipeError(
                f"The output {output} holds {path}, which this run needs. Choose another `output`."
            )
    if os.path.ismount(output):
        raise RecipeError(f"The output {output} is a mount point. Choose a folder inside it.")
    if not output.exists():
        return
    if not output.is_dir():
        raise RecipeError(f"The output {output} is a file. Choose a folder as `output`.")
    if has_versions(output):  # never replaced as a whole
        return
    if not is_dataset(output) and (names := users_files(output)):
        raise RecipeError(
            f"The output {output} holds {names[0]}, and is not a tokenkiln data set. "
            "Move its files away, or choose another `output`."
        )


def users_files(output: Path) -> list[str]:
    """The files, links and empty folders that no run wrote, such as a LICENSE."""
    ours = {MANIFEST, *read_manifest(output)["files"]} if is_dataset(output) else set()
    found = []
    for parent, folders, files in os.walk(output):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        paths = [Path(parent, name) for name in files + links]
        is_empty = ours and not (folders or files) and Path(parent) != output
        found += [
            path.relative_to(output).as_posix() for path in paths + [Path(parent)] * bool(is_empty)
        ]
    return [name for name in found if name not in ours and not _LITTER.fullmatch(name)]


def _carry_over(output: Path, draft: Path) -> None:
    for name in users_files(output) if is_dataset(output) else ():
        old, new = output / name, draft / name
        if old.is_dir() and not old.is_symlink():
            new.mkdir(parents=True, exist_ok=True)
        elif os.path.lexists(new):
            raise RecipeError(f"{old} is yours, and the run would replace it. Move it away.")
        else:
            link_or_copy(old, new)


def link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def check_before_run(output: Path, inputs: Iterable[Path]) -> None:
    """The same check, made while no other run is swapping the folder."""
    output = output.resolve()
    if output.is_dir() and not os.path.ismount(output):
        with locked(_beside(output, "lock")):
            check_replaceable(output, inputs)
    else:
        check_replaceable(output, inputs)


def publish_folder(
    output: Path, files: Mapping[str, FileRef], workspace: Workspace, copy_all: CopyAll = copy_here
) -> bool:
    """Make `output` hold exactly these files. False if it already did, and so wasn't touched."""
    output = output.resolve()
    with sole_writer(output):
        check_replaceable(output)
        check_has_no_versions(output)
        if holds(output, files, workspace):
            return False
        with replacing(output) as draft:
            copy_all(copy_file, [(file, draft / name) for name, file in files.items()])
            check_replaceable(output)  # someone may have saved a file there during a long copy
    return True


def check_has_no_versions(output: Path) -> None:
    if has_versions(output):
        raise RecipeError(
            f"The output {output} holds versions, which a training job may be reading. "
            "Set `keep_versions` to 1 or more, or choose another `output`."
        )


@contextmanager
def sole_writer(output: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other runs from the output, and clear what a killed one left beside it."""
    draft, retired = leftovers(output)
    with locked(_beside(output, "lock"), wait=wait):
        if retired.exists() and not output.exists():  # killed between the renames in `replacing`
            retired.rename(output)
        remove(draft)
        remove(retired)
        yield


@contextmanager
def replacing(output: Path) -> Iterator[Path]:
    """A draft to fill, which then takes the output's place. Use it inside `sole_writer`."""
    draft, retired = leftovers(output)
    try:
        draft.mkdir()
        yield draft
        set_aside_edits(output, draft)
        _carry_over(output, draft)
        if not output.exists():
            draft.rename(output)
        elif not _exchange(draft, output):
            output.rename(retired)
            draft.rename(output)
            remove(retired)
    finally:
        remove(draft)


def leftovers(output: Path) -> tuple[Path, Path]:
    return _beside(output, "draft"), _beside(output, "old")


def _beside(output: Path, purpose: str) -> Path:
    return output.with_name(f".{output.name}.tokenkiln-{purpose}")


def holds(output: Path, files: Mapping[str, FileRef], workspace: Workspace) -> bool:
    present = files_under(output)
    names = sorted(files, key=lambda name: name != MANIFEST)  # the cheap difference first
    return all(
        name in present and workspace.file(present[name]).digest == files[name].digest
        for name in names
    )


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system can (Linux, on most local file systems)."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = (_AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second), _RENAME_EXCHANGE)
    return rename is not None and rename(*arguments) == 0

"""Which files are loaded by one job, so that tasks grow with a corpus's bytes, not its files."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from tokenkiln.records.cutting import cut_items
from tokenkiln.sources.reader import Reader, SourceFile
from tokenkiln.store.files import FileRef, InputFile, digest_bytes, stamp
from tokenkiln.store.workspace import Workspace

FEW_FILES = 16
"""A source of no more files gives each its own shards, which no other file's edit touches."""
FILES_IN_A_SHARD = 1024
_UNREMEMBERED_BYTES = 2**16  # hashing such a file costs no more than looking its digest up

ToLoad = tuple[SourceFile, Reader]


def is_small(size: int | None, shard_bytes: int) -> bool:
    return size is not None and size <= shard_bytes // 4


def groups_of(files: Sequence[ToLoad], shard_bytes: int) -> Iterator[list[ToLoad]]:
    """Runs of one source's small files, cut by their content. Any other file is alone."""

    def container(each: ToLoad) -> str | None:
        file, reader = each
        can_share = is_small(file.input.content.size, shard_bytes) and not reader.loads_itself
        return reader.container if can_share else None

    def measure(each: ToLoad) -> tuple[int, bytes]:
        content = each[0].input.content
        return max(content.size, shard_bytes // FILES_IN_A_SHARD, 1), content.digest.encode()

    for shared, run in groupby(files, container):
        alike = list(run)
        yield from cut_items(alike, measure, shard_bytes) if shared else ([file] for file in alike)


def identify(workspace: Workspace, paths: Sequence[str]) -> list[InputFile]:
    """Each file's digest, and its stamp from before it was read."""
    files = []
    for name in paths:
        before = stamp(path := Path(name))
        with open(name, "rb", buffering=0) as file:
            head = file.read(_UNREMEMBERED_BYTES)
            is_whole = len(head) < _UNREMEMBERED_BYTES and not file.read(1)
        content = FileRef(path, len(head), digest_bytes(head)) if is_whole else workspace.file(path)
        files.append(InputFile(content, name, before))
    return files

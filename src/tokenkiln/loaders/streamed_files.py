"""Telling whether the files behind a stream are those that a state was saved on."""

import os
from collections.abc import Mapping
from inspect import signature
from pathlib import Path
from typing import Any

from tokenkiln.store.files import digest_bytes, digest_json, read_range
from tokenkiln.store.workspace import Workspace

_HASHED_BYTES = 4 * 2**30  # a stream is meant to start at once, whatever its size
_END_BYTES = 2**16


def digest_of_files(arguments: Mapping[str, Any], split: str, workspace: Workspace) -> str:
    """Of local files' content, so that a copy resumes; of remote ones' ETag or commit."""
    from datasets import load_dataset, load_dataset_builder

    loading = signature(load_dataset).parameters.keys() - signature(load_dataset_builder).parameters
    builder = load_dataset_builder(**{k: v for k, v in arguments.items() if k not in loading})
    by_split = builder.config.data_files or {}
    lists = [by_split[split]] if split in by_split else by_split.values()
    files = [pair for listed in lists for pair in zip(listed, listed.origin_metadata, strict=True)]
    sizes = {name: os.path.getsize(name) for name, _ in files if os.path.isfile(name)}
    is_small = sum(sizes.values()) <= _HASHED_BYTES

    def local(name: str) -> str:
        return workspace.file(Path(name)).digest if is_small else _by_ends(Path(name), sizes[name])

    return digest_json([local(name) if name in sizes else origin for name, origin in files])


def _by_ends(path: Path, size: int) -> str:
    """The end holds Parquet's footer, and a compressed file's checksum."""
    ends = (read_range(path, start, _END_BYTES) for start in (0, max(size - _END_BYTES, 0)))
    return f"{size}:{digest_bytes(b''.join(ends))}"

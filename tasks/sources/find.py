"""Which files a source has, how each is to be read, and getting them ready to be."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.settings import keys_of
from tokenkiln.base.validation import validate
from tokenkiln.output.atomic_swap import check_before_run
from tokenkiln.recipes.common import Recipe
from tokenkiln.records.cutting import cut_items
from tokenkiln.records.rows import Reading
from tokenkiln.remote.downloading import DOWNLOADED, Landing, RemoteFile, download
from tokenkiln.remote.urls import file_name, is_http
from tokenkiln.sources.files.by_name import admitted, format_of, is_document
from tokenkiln.sources.files.discovery import find_files, shown_name
from tokenkiln.sources.files.listings import locate
from tokenkiln.sources.files.outputs import described_files
from tokenkiln.sources.in_memory import SnapshotFile
from tokenkiln.sources.place import Place
from tokenkiln.sources.places.path import PathSource
from tokenkiln.sources.reader import READERS
from tokenkiln.sources.small_files import identify
from tokenkiln.store.bucket import is_bucket
from tokenkiln.store.files import FileRef, InputFile, stamp
from tokenkiln.store.stages import Facts, Job
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.sources.upload import shared
from tokenkiln.web.crawls import is_crawl_list, listed_archives

_HASHED_AT_ONCE = 2**28
"""The bytes that one call hashes. So few in all are hashed sooner than a worker could be asked."""
_LEAST_HASHING_COST = 2**13
_PARTITION = re.compile(r"(?:^|(?<=/))([^/=]+)=([^/]*)/")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Found(NamedTuple):
    file: str | RemoteFile
    """A path on this machine, or a file on a server."""
    size: int | None
    reading: Reading
    described: Facts | None = None
    """If it is an earlier output's, what that says of it."""


def find(
    kiln: Kiln, recipe: Recipe, source: Place, needed: tuple[str, ...] | None
) -> tuple[list[Found], dict[str, Any]]:
    """A source's files, and the facts that pin its version. No file is read."""
    reading_of = _Readings(recipe, source, needed)
    if isinstance(source, PathSource) and is_crawl_list(source.path):
        return _archives(recipe, source, reading_of), {}
    if source.local_path is not None:
        written = [Path(folder) for folder in recipe.own_folders]
        avoided = [folder.resolve() for folder in (*written, kiln.workspace.root)]
        root, names, warnings = find_files(source.local_path, source, avoided)
        paths = [os.path.join(root, name) for name in names]
        # Of the plain files in one folder, one tells as much as all.
        telling = {p if os.path.islink(p) else os.path.dirname(p): p for p in reversed(paths)}
        for folder in written:
            check_before_run(folder, map(Path, telling.values()))
        kiln.account.warnings += warnings
        described = described_files(root, names)
        for facts in described.values():
            index = os.path.normpath(root / facts["index"])
            facts["index"] = index if os.path.isfile(index) else None
        return [
            Found(p, os.path.getsize(p), reading_of(p, shown_name(name)), described.get(name))
            for p, name in zip(paths, names, strict=True)
        ], {}
    bare = source.model_copy(update={"steps": []})
    listing = kiln.call("locate", source.label, locate, bare, kiln.workspace.root, recipe.output)
    kiln.account.warnings += listing.warnings
    if listing.settings:
        given = {key: getattr(bare, name) for key, name in keys_of(type(bare)).items()}
        given |= listing.settings
        reading_of = _Readings(recipe, validate(type(source), given), needed)
    remote = zip(listing.files, _relative_names(source, listing.files), strict=True)
    return [
        Found(file, file.size, reading_of(file.name, name), listing.described.get(file.name))
        for file, name in remote
    ], listing.facts


def _archives(recipe: Recipe, source: PathSource, reading_of: "_Readings") -> list[Found]:
    """Those that a crawl's list names."""
    listed = listed_archives(source.path, source.base_url, lambda names: admitted(names, source))
    for folder in recipe.own_folders:
        check_before_run(Path(folder), [Path(f) for f in listed.values() if isinstance(f, str)])
    return [
        Found(
            file, os.path.getsize(file) if isinstance(file, str) else None, reading_of(name, name)
        )
        for name, file in listed.items()
    ]


def fetch(kiln: Kiln, found: Sequence[Found]) -> Iterator[InputFile]:
    """Each file's content and digest: local ones are hashed by workers, and others downloaded."""
    here = [each for each in found if isinstance(each.file, str)]
    runs = cut_items(
        here, lambda file: ((file.size or 0) + _LEAST_HASHING_COST, b""), _HASHED_AT_ONCE
    )
    calls = [(kiln.workspace, [str(each.file) for each in run]) for run in runs]
    if len(calls) == 1 and sum(each.size or 0 for each in here) <= _HASHED_AT_ONCE:
        hashed = [identify(*calls[0])]
    else:
        hashed = kiln.spread(identify, calls, on_this_machine=is_bucket(kiln.workspace.address))
    local = iter(shared(kiln, list(chain.from_iterable(hashed))))
    landing = Landing(kiln.workspace.root)

    def job(file: RemoteFile) -> Job:
        return download(file, landing).about(file_name(file.name), file.size or 0)

    remote = [each.file for each in found if isinstance(each.file, RemoteFile)]
    entries = iter(kiln.build_all(job(f) for f in remote if not isinstance(f, SnapshotFile)))
    for file, *_ in found:
        if isinstance(file, RemoteFile):
            # A cluster's workers can't reach a table in this machine's memory.
            entry = kiln.build(job(file)) if isinstance(file, SnapshotFile) else next(entries)
            copy = entry.file(DOWNLOADED)
            yield InputFile(copy, file.name, stamp(copy.path))
        else:
            yield next(local)


def fetch_indexes(
    kiln: Kiln, found: Sequence[Found], inputs: Sequence[InputFile]
) -> dict[str, tuple[FileRef, bool]]:
    """By an earlier output's files: the index of each, and whether that has groups."""
    wanted, indexes = [], {}
    for (_, _, reading, facts), given in zip(found, inputs, strict=True):
        if not (facts and facts["index_checksum"]):
            continue
        if (index := facts["index"]) and given.content.digest == facts["checksum"]:
            size = os.path.getsize(index) if isinstance(index, str) else index.size
            wanted.append((Found(index, size, reading), facts, given.name))
        else:
            kiln.account.warnings.append(
                f"{given.name} was edited, or its output's index is gone. Its rows begin here, "
                "and those made from one row may fall in different splits."
            )
    fetched = fetch(kiln, [index for index, _, _ in wanted]) if wanted else ()
    for (_, facts, name), index in zip(wanted, fetched, strict=True):
        if index.content.digest != facts["index_checksum"]:
            raise DataError(f"{index.name} is damaged. Run its output's recipe again.")
        indexes[name] = index.content, facts["has_groups"]
    return indexes


def _relative_names(source: Place, files: Sequence[RemoteFile]) -> list[str]:
    """From the folder that the source names: a repository, or a URL up to its first wildcard."""
    folder = re.sub(r"[^/]*[*?[].*", "", source.label.partition("://")[2] or source.label)
    names = []
    for file in files:
        _, is_within, rest = file.name.partition("::")[0].partition(folder.rstrip("/") + "/")
        rest = unquote(rest.partition("?")[0]) if is_http(file.name) else rest
        names.append(rest if folder and is_within and rest else file_name(file.name))
    return names


class _Readings:
    def __init__(self, recipe: Recipe, source: Place, needed: tuple[str, ...] | None) -> None:
        self.recipe, self.source, self.needed = recipe, source, needed
        self._of_format = cache(self._new)

    def __call__(self, location: str, name: str) -> Reading:
        named = format_of(name.rpartition("/")[2])
        if not (file_format := self.source.format or named):
            raise RecipeError(
                f"Can't tell the format of {shown_name(location)} from its name. "
                "Set the source's `format`, such as jsonl or text, or narrow its `path`."
            )
        reading, is_table = self._of_format(file_format)
        if is_document(file_format):
            return replace(reading, name=name)
        if is_table and "=" in name:
            pairs = ((unquote(key), unquote(value)) for key, value in _PARTITION.findall(name))
            partition = tuple((key, None if value == _NO_VALUE else value) for key, value in pairs)
            reading = replace(reading, partition=partition)
        is_page = re.search(r"(?i)\.x?html?$", name)
        return replace(reading, is_from_web=True) if is_http(location) and not is_page else reading

    def _new(self, file_format: str) -> tuple[Reading, bool]:
        source, is_table = self.source, READERS[file_format].container == "arrow"
        return Reading(
            file_format,
            encoding=source.encoding,
            delimiter=source.delimiter,
            quoted=source.quoted,
            header_hint=source.field if is_table or file_format in ("csv", "tsv", "json") else None,
            column_names=tuple(source.column_names),
            records=source.records,
            text_unit=source.text_unit,
            max_record_bytes=self.recipe.max_record_bytes,
            shard_bytes=self.recipe.shard_bytes,
            needed=self.needed if is_table else None,
        ), is_table

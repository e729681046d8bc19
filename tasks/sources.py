"""From a recipe's sources to shards."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from tokenkiln.errors import RecipeError
from tokenkiln.output.manifest import CHECKSUM
from tokenkiln.output.publishing import check_before_run
from tokenkiln.recipes import Recipe
from tokenkiln.remote.downloading import DOWNLOADED, Landing, RemoteFile, download
from tokenkiln.remote.listings import locate
from tokenkiln.remote.urls import file_name
from tokenkiln.settings import is_url
from tokenkiln.sources.corpus import Corpus, SourceFile
from tokenkiln.sources.discovery import find_files, format_of, passed_over, shown_name
from tokenkiln.sources.loading import InputFile, load, shards_of
from tokenkiln.sources.rows import Reading
from tokenkiln.sources.specs import PathSource, Source, SourceSettings
from tokenkiln.store.files import stamp
from tokenkiln.tasks.kiln import Kiln


def load_sources(kiln: Kiln, recipe: Recipe) -> Corpus:
    """Every source is located before any is fetched, so that a wrong one fails at once."""
    corpus, found = Corpus(), []
    for index, source in enumerate(recipe.sources):
        files, facts = _find(kiln, recipe, source)
        corpus.provenance.append(facts | {"files": []})
        found += [(index, file, _reading(recipe, source, file.name)) for file in files]
    if (limit := recipe.limit) is None:
        _add(kiln, recipe, corpus, found)
        return corpus
    for index, file, reading in found:  # one at a time, so that a sample downloads little
        if limit > 0:
            limit -= _add(kiln, recipe, corpus, [(index, file, replace(reading, limit=limit))])
    return corpus


def _find(
    kiln: Kiln, recipe: Recipe, source: Source
) -> tuple[Sequence[InputFile | RemoteFile], dict[str, Any]]:
    """A source's files, and the facts that pin its version."""
    if isinstance(source, PathSource) and not is_url(source.path):
        return _find_here(kiln, recipe, source), {}
    listing = kiln.call("locate", source.label, locate, source, kiln.workspace.root, recipe.output)
    kiln.account.warnings += listing.warnings
    return listing.files, listing.facts


def _find_here(kiln: Kiln, recipe: Recipe, source: PathSource) -> list[InputFile]:
    skipped: list[Path] = []
    paths = find_files(
        source.path,
        split=source.split,
        any_name=source.format is not None,
        own_folders=[Path(recipe.output).resolve(), kiln.workspace.root.resolve()],
        skipped=skipped,
    )
    check_before_run(Path(recipe.output), paths)
    kiln.account.warnings += passed_over(skipped)

    def identify(path: Path) -> InputFile:
        before = stamp(path)
        return InputFile(kiln.workspace.file(path), shown_name(path), before)

    with ThreadPoolExecutor(kiln.pool.size) as threads:
        return list(threads.map(identify, paths))


def _reading(recipe: Recipe, source: SourceSettings, name: str) -> Reading:
    if not (file_format := source.format or format_of(file_name(name))):
        raise RecipeError(
            f"Can't tell the format of {name} from its name. "
            "Set the source's `format`, such as jsonl or text, or narrow its `path`."
        )
    return Reading(
        file_format,
        encoding=source.encoding,
        delimiter=source.delimiter,
        header_hint=source.field if file_format in ("csv", "tsv") else None,
        text_unit=source.text_unit,
        max_record_bytes=recipe.max_record_bytes,
        shard_bytes=recipe.shard_bytes,
    )


def _add(
    kiln: Kiln,
    recipe: Recipe,
    corpus: Corpus,
    found: list[tuple[int, InputFile | RemoteFile, Reading]],
) -> int:
    """Fetch and load files. Under a limit, returns how many records they gave."""
    inputs = _fetch(kiln, [file for _, file, _ in found])
    files, rows = [], 0
    for (index, _, reading), file in zip(found, inputs, strict=True):
        files.append(SourceFile(file, reading, recipe.sources[index], index))
        facts = {"file": file.name, "bytes": file.content.size, CHECKSUM: file.content.digest}
        corpus.provenance[index]["files"].append(facts)
    for are_dumps, alike in groupby(files, lambda file: file.reading.format == "mediawiki"):
        if are_dumps:
            from tokenkiln.tasks.wiki import load_dumps

            rows += load_dumps(kiln, list(alike), corpus)
        else:
            rows += _load(kiln, list(alike), corpus)
    return rows


def _fetch(kiln: Kiln, files: list[InputFile | RemoteFile]) -> Iterator[InputFile]:
    landing = Landing(kiln.workspace.root)
    jobs = [
        download(file, landing).about(file_name(file.name), file.size or 0)
        for file in files
        if isinstance(file, RemoteFile)
    ]
    entries = iter(kiln.build_all(jobs))
    for file in files:
        if isinstance(file, RemoteFile):
            copy = next(entries).file(DOWNLOADED)
            yield InputFile(copy, file.name, stamp(copy.path))
        else:
            yield file


def _load(kiln: Kiln, files: list[SourceFile], corpus: Corpus) -> int:
    entries = kiln.build_all(file.job(load) for file in files)
    for file, loaded in zip(files, entries, strict=True):
        kiln.account.add(loaded, file.input.name, None)
        for number, shard in enumerate(shards_of(loaded, file.input, file.reading)):
            corpus.pieces.append(file.piece(shard, number, loaded.facts["columns"]))
    return sum(loaded.facts["rows"] for loaded in entries)

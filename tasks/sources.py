"""From a recipe's sources to shards."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokenkiln.errors import RecipeError
from tokenkiln.output.manifest import CHECKSUM
from tokenkiln.output.publishing import check_before_run
from tokenkiln.recipes import Recipe
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.discovery import find_files, format_of
from tokenkiln.sources.loading import InputFile, load, shards_of
from tokenkiln.sources.rows import Reading
from tokenkiln.sources.specs import Source, SourceSettings
from tokenkiln.store.files import stamp
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.kiln import Kiln


@dataclass(frozen=True)
class _File:
    input: InputFile
    reading: Reading
    source_index: int

    @property
    def job(self) -> Job:
        return load(self.input, self.reading).about(
            Path(self.input.name).name, self.input.content.size
        )


def load_sources(kiln: Kiln, recipe: Recipe) -> Corpus:
    corpus, files = Corpus(), []
    for index, source in enumerate(recipe.sources):
        found = _find(kiln, recipe, source)
        files += [_File(file, _reading(recipe, source, file.name), index) for file in found]
        corpus.provenance.append({"files": list(map(_provenance, found))})
    for file, loaded in _load(kiln, files, recipe.limit):
        kiln.account.add(loaded, file.input.name, None)
        for number, shard in enumerate(shards_of(loaded, file.input, file.reading)):
            piece = Piece(
                shard,
                label=f"{Path(file.input.name).name} #{number}",
                file=file.input.name,
                source=recipe.sources[file.source_index],
                source_index=file.source_index,
                columns=loaded.facts["columns"],
            )
            corpus.pieces.append(piece)
    return corpus


def _find(kiln: Kiln, recipe: Recipe, source: Source) -> list[InputFile]:
    skipped: list[Path] = []
    paths = find_files(
        source.path,
        split=source.split,
        any_name=source.format is not None,
        own_folders=[Path(recipe.output).resolve(), kiln.workspace.root.resolve()],
        skipped=skipped,
    )
    check_before_run(Path(recipe.output), paths)
    if skipped:
        kiln.account.warnings.append(
            f"Passed over {len(skipped):,} file(s) that aren't data by their names, such as "
            f"{skipped[0]}. To read them, give a glob and a `format`."
        )

    def identify(path: Path) -> InputFile:
        before = stamp(path)
        return InputFile(kiln.workspace.file(path), str(path), before)

    with ThreadPoolExecutor(kiln.pool.size) as threads:
        return list(threads.map(identify, paths))


def _reading(recipe: Recipe, source: SourceSettings, name: str) -> Reading:
    if not (file_format := source.format or format_of(name)):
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


def _load(kiln: Kiln, files: list[_File], limit: int | None) -> list[tuple[_File, Entry]]:
    if limit is None:
        return list(zip(files, kiln.build_all(file.job for file in files), strict=True))
    loaded = []
    for file in files:
        if limit > 0:
            sample = replace(file, reading=replace(file.reading, limit=limit))
            entry = kiln.build(sample.job)
            loaded.append((sample, entry))
            limit -= entry.facts["rows"]
    return loaded


def _provenance(file: InputFile) -> dict[str, Any]:
    return {"file": file.name, "bytes": file.content.size, CHECKSUM: file.content.digest}

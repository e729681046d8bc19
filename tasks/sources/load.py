"""From a recipe's sources to shards."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.chat.read.reader import ChatReader
from tokenkiln.index.groups import InheritGroups
from tokenkiln.output.manifest import CHECKSUM
from tokenkiln.recipes.chat_flows import ChatRecipe
from tokenkiln.recipes.common import Recipe
from tokenkiln.recipes.token_flows import TokenRecipe
from tokenkiln.records.account import Account, too_many_bad
from tokenkiln.records.ledger import BAD_ROW
from tokenkiln.records.paths import with_outer
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import View
from tokenkiln.remote.urls import file_name
from tokenkiln.sources.bad_row_check import count_bad
from tokenkiln.sources.corpus import Corpus, Piece
from tokenkiln.sources.fields import TEXT_FIELDS
from tokenkiln.sources.files.by_name import HELD_OUT
from tokenkiln.sources.loading import LoadedShard, load, refuse_cut_archive, shards_in
from tokenkiln.sources.origins import LoadedFiles
from tokenkiln.sources.place import Place, source_names
from tokenkiln.sources.reader import READERS, READING_OPTIONS, Reader, SourceFile
from tokenkiln.sources.small_files import FEW_FILES, FILES_IN_A_SHARD, ToLoad, groups_of, is_small
from tokenkiln.steps.chain import Operations
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.engine.kiln import Kiln
from tokenkiln.tasks.reading_summary import with_stated_reading
from tokenkiln.tasks.sources.find import Found, fetch, fetch_indexes, find

_EARLY_STOP_ROWS = 10_000
"""Fewer bad rows cost little to find in the usual way, which counts them exactly."""


def load_sources(kiln: Kiln, recipe: Recipe, sources: Mapping[int, Place] | None = None) -> Corpus:
    """Every source, or these by their numbers. A wrong one fails before any is fetched."""
    loader = _Loader(kiln, recipe)
    for index, source in (sources or dict(enumerate(recipe.sources))).items():
        loader.find(index, source, recipe.chat_reader(index, source), reads_all=False)
    corpus = loader.load(recipe.limit)
    _inherit_groups(kiln, corpus)
    return corpus


def _inherit_groups(kiln: Kiln, corpus: Corpus) -> None:
    """An earlier output says which of its rows belong together, unless `split_by` does."""
    chains = {
        at: Operations(
            piece.view,
            [("", InheritGroups(piece.origins))],
            piece.chat,
            None,
            piece.label,
            piece.size,
            InheritGroups.name,
        )
        for at, piece in enumerate(corpus.pieces)
        if piece.files.has_groups and not piece.split_by
    }
    followed = kiln.follow_all(list(chains.values())) if chains else []
    for at, [layers] in zip(chains, followed, strict=True):
        for layer in layers:
            kiln.account.add(layer, corpus.pieces[at].source_index)
            corpus.pieces[at] = corpus.pieces[at].under(layer)


def load_references(
    kiln: Kiln, recipe: Recipe, sources: Sequence[Place], *, held_out: bool = False
) -> list[Piece]:
    """Rows to compare with, which are not the run's records and are counted apart.

    With `held_out`, a source that names no split gives its evaluation splits, a file at a time.
    """
    names = source_names(sources)
    apart = Account(names)
    apart.warnings = kiln.account.warnings
    with kiln.counting_in(apart):
        loader = _Loader(kiln, recipe, shares_shards=not held_out)
        for index, source in enumerate(sources):
            split = source.split or (HELD_OUT if held_out else None)
            chat = recipe.chat_reader(0, source)  # as the run's own
            loader.find(index, source.model_copy(update={"split": split}), chat, reads_all=True)
        pieces = loader.load(None).pieces
        if unread := next(kiln.account.bad_rows(), None):
            raise DataError(f"{unread[0]}: {unread[1]}. Mend the row, or its source's settings.")
    filled = {piece.source_index for piece in pieces}
    for index, name in enumerate(names):
        if index not in filled:
            raise DataError(f"There is no row in {name}. Check the source, or leave it out.")
    return pieces


def _needed_columns(recipe: Recipe, source: Place, field: str | None) -> tuple[str, ...] | None:
    """All that pretraining reads, unless something in the recipe may read any column."""
    if not isinstance(recipe, TokenRecipe) or isinstance(recipe, ChatRecipe):
        return None
    kept = recipe.carried_columns(())
    has_code = recipe.steps or source.steps or (recipe.filters and recipe.filters.function)
    if kept is None or has_code or recipe.dropped_output:
        return None
    named = [*kept, *filter(None, [recipe.split_by, recipe.mix.by if recipe.mix else None, field])]
    texts = () if field else TEXT_FIELDS
    return (*texts, *sorted(with_outer(named)))


def _refuse_idle_options(source: Place, formats: set[str]) -> None:
    for name in READING_OPTIONS:
        is_set = (
            name in source.model_fields_set
            and getattr(source, name) != type(source).model_fields[name].default
        )
        lists = (READERS[file_format].options for file_format in formats)
        if is_set and formats and not any(options is None or name in options for options in lists):
            raise RecipeError(
                f"{source.label}: `{name}` does nothing for {' or '.join(sorted(formats))} files. "
                f"Remove it, or set the source's `format`."
            )


@dataclass
class _Source:
    index: int
    place: Place
    chat: ChatReader
    found: list[Found]
    listed: list[dict[str, Any]]
    """Its files, for the manifest."""
    readers: dict[str, Reader] = field(default_factory=dict)

    def reader(self, file_format: str) -> Reader:
        if file_format not in self.readers:
            self.readers[file_format] = READERS[file_format].of(self.place)
        return self.readers[file_format]

    def count_together(self, at: int) -> int:
        """How many files from this one on their reader wants at once."""
        file_format, end = self.found[at].reading.format, at
        left = self.reader(file_format).bytes_together
        while left > 0 and end < len(self.found):
            file, size, reading, _ = self.found[end]
            left -= size or 0
            if not isinstance(file, str) or reading.format != file_format or left < 0:
                break
            end += 1
        return end - at


class _Loader:
    def __init__(self, kiln: Kiln, recipe: Recipe, *, shares_shards: bool = True) -> None:
        self.kiln, self.recipe, self.shares_shards = kiln, recipe, shares_shards
        self.corpus, self.sources = Corpus(), dict[int, _Source]()
        self.lines: Counter[int] = Counter()
        self.suspects: dict[int, list[Shard]] = defaultdict(list)
        self.paths, self.indexes = recipe.public_paths, dict[str, tuple[FileRef, bool]]()

    def find(self, index: int, place: Place, chat: ChatReader, *, reads_all: bool) -> None:
        needed = None if reads_all else _needed_columns(self.recipe, place, chat.field)
        found, facts = find(self.kiln, self.recipe, place, needed)
        stated = [(each.described or {}).get("reading") for each in found]
        if stated and stated[0] and stated.count(stated[0]) == len(stated):
            chat = with_stated_reading(place, chat, stated[0])
            needed = None if reads_all else _needed_columns(self.recipe, place, chat.field)
            found = [
                each._replace(reading=replace(each.reading, needed=needed))
                if each.reading.needed
                else each
                for each in found
            ]
        _refuse_idle_options(place, {file.reading.format for file in found})
        self.sources[index] = _Source(index, place, chat, found, [])
        self.corpus.provenance.append(facts | {"files": self.sources[index].listed})

    def load(self, limit: int | None) -> Corpus:
        left = limit or math.inf
        for is_whole, run in groupby(self.sources.values(), lambda s: not (limit or s.place.limit)):
            if is_whole:
                self._add(self._groups([(source, source.found) for source in run]))
            else:
                for source in run:
                    left -= self._add_first(source, min(left, source.place.limit or math.inf))
        for index in self.sources:
            self._stop_if_bad(index)
        return self.corpus

    def _add_first(self, source: _Source, limit: float) -> int:
        """A file or a few small ones at a time, so that a sample fetches little."""
        rows, at, found = 0, 0, source.found
        while rows < limit and at < len(found):
            count = together = source.count_together(at)
            if not together and isinstance(found[at].file, str) and len(found) > FEW_FILES:
                ahead = found[at : at + int(min(limit - rows, FILES_IN_A_SHARD))]
                count = self._count_small(ahead)
            groups = self._groups([(source, found[at : (at := at + max(1, count))])])
            for batch in [groups] if together else ([group] for group in groups):
                if rows < limit:
                    file, reader = batch[0][0]
                    reading = replace(file.reading, limit=int(limit) - rows)
                    batch[0][0] = replace(file, reading=reading), reader
                    rows += self._add(batch)
        return rows

    def _count_small(self, ahead: list[Found]) -> int:
        most, total = self.recipe.shard_bytes, 0
        for count, each in enumerate(ahead):
            if not is_small(each.size, most) or (total := total + (each.size or 0)) > most:
                return count
        return len(ahead)

    def _groups(self, wanted: list[tuple[_Source, list[Found]]]) -> list[list[ToLoad]]:
        """The files of each job."""
        every = [each for _, found in wanted for each in found]
        inputs = iter(fetched := list(fetch(self.kiln, every)))
        for file in fetched:
            refuse_cut_archive(file)
        self.indexes |= fetch_indexes(self.kiln, every, fetched)
        groups: list[list[ToLoad]] = []
        for source, found in wanted:
            files = [
                (
                    SourceFile(next(inputs), reading, source.place, source.index),
                    source.reader(reading.format),
                )
                for _, _, reading, _ in found
            ]
            if self.shares_shards and len(source.found) > FEW_FILES:
                groups += groups_of(files, self.recipe.shard_bytes)
            else:
                groups += ([each] for each in files)
        return groups

    def _add(self, groups: list[list[ToLoad]]) -> int:
        """Under a limit, returns how many records they gave."""
        rows = 0
        for reader, run in groupby(groups, lambda group: group[0][1].loads_itself and group[0][1]):
            if reader:
                rows += self._add_by(reader, [group[0][0] for group in run])
            else:
                rows += self._add_loaded(list(run))
        return rows

    def _add_by(self, reader: Reader, files: list[SourceFile]) -> int:
        loaded = reader.load(files, self.kiln.build_all, self.kiln.account)
        for file, result in zip(files, loaded, strict=True):
            self._list([file])
            name = file.input.name
            shards = [
                LoadedShard(replace(s, files=(name,)), name, result.columns) for s in result.shards
            ]
            self._add_pieces([file], shards, result.split_by, result.kept_columns)
            self.lines[file.source_index] += result.rows
        return sum(result.rows for result in loaded)

    def _add_loaded(self, groups: list[list[ToLoad]]) -> int:
        firsts = self.kiln.build_all(_job(group, 0, 1) for group in groups)
        counts = [first.facts["sections"] for first in firsts]
        later = iter(
            self.kiln.build_all(
                _job(group, section, count)
                for group, count in zip(groups, counts, strict=True)
                for section in range(1, count)
            )
        )
        for group, first, count in zip(groups, firsts, counts, strict=True):
            files = [file for file, _ in group]
            self._list(files[: first.facts["files"]])
            self._add_pieces(files, list(self._shards(files, [first, *islice(later, count - 1)])))
        return sum(first.facts["rows"] for first in firsts)

    def _shards(self, files: list[SourceFile], sections: list[Entry]) -> Iterator[LoadedShard]:
        inputs, index, lines = [file.input for file in files], files[0].source_index, 0
        names, account = tuple(file.name for file in inputs), self.kiln.account
        for entry in sections:
            account.add_unread(entry, names, index, lines_before=lines)
            for at, remark in entry.facts["remarks"]:
                if not any(remark in warning for warning in account.warnings):
                    account.warnings.append(f"{file_name(names[at])} {remark}.")
            for loaded in shards_in(entry, inputs, files[0].reading, lines):
                yield loaded._replace(columns=sections[0].facts["runs"][0][1]) if lines else loaded
            lines += entry.facts["lines"]
            self.lines[index] += entry.facts["lines"] + sum(entry.facts["dropped"].values())

    def _list(self, files: list[SourceFile]) -> None:
        self.sources[files[0].source_index].listed += [
            {"file": given.name, "bytes": given.content.size, CHECKSUM: given.content.digest}
            for given in (file.input for file in files)
        ]

    def _add_pieces(
        self,
        files: list[SourceFile],
        shards: list[LoadedShard],
        split_by: str | None = None,
        kept_columns: tuple[str, ...] = (),
    ) -> None:
        file, loaded = files[0], self._published(files)
        self.suspects[file.source_index] += [shard.shard for shard in shards if shard.looks_bad]
        self.corpus.pieces += [
            Piece(
                View(shard.shard, file=shard.file, surveyed=shard.columns),
                f"{file_name(shard.file)} #{number}",
                file.source,
                file.source_index,
                self.sources[file.source_index].chat,
                getattr(self.recipe, "split_by", None) or split_by,
                self.recipe.carried_columns(kept_columns),
                files=loaded,
            )
            for number, shard in enumerate(shards)
        ]

    def _published(self, files: list[SourceFile]) -> LoadedFiles:
        names = [file.input.name for file in files]
        indexes = [self.indexes.get(name, (None, False)) for name in names]
        source = self.kiln.account.sources[files[0].source_index].name
        return LoadedFiles(
            (self.paths.replace if files[0].source.source_name else self.paths.of_file)(source),
            tuple(map(self.paths.of_file, names)),
            tuple(index for index, _ in indexes),
            self.paths.replaced if self.indexes else {},
            any(has_groups for _, has_groups in indexes),
        )

    def _stop_if_bad(self, index: int) -> None:
        """Fail as soon as it is certain that the source has too many bad rows."""
        account, most = self.kiln.account, self.recipe.max_bad_fraction
        enough = max(_EARLY_STOP_ROWS, math.floor(most * self.lines[index]) + 1)
        if enough > self.lines[index]:
            return
        bad = account.sources[index].dropped.get(BAD_ROW, 0)
        first = list(islice(account.bad_rows(index), 5))
        for shard in self.suspects[index]:
            if bad < enough:
                count, examples = self.kiln.spread(count_bad, [(shard, enough - bad)])[0]
                bad, first = bad + count, first + examples
        if bad >= enough:
            name = account.sources[index].name
            raise too_many_bad(f"At least {bad:,} of {self.lines[index]:,}", name, most, first)


def _job(group: list[ToLoad], section: int, sections: int) -> Job:
    files = [file.input for file, _ in group]
    readings, readers = [file.reading for file, _ in group], [reader for _, reader in group]
    label = file_name(files[0].name) + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    size = sum(file.content.size for file in files) // sections
    return load(files, readings, readers, section).about(label, size)

"""The jobs that turn a wiki's dump into articles: unpack, gather, index, select, clean, finish."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from tokenkiln.records.account import Account
from tokenkiln.records.cutting import written_shard
from tokenkiln.records.ledger import verdicts_of
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import Holds
from tokenkiln.remote.urls import file_name
from tokenkiln.sources.dump_settings import DumpSettings
from tokenkiln.sources.reader import BuildAll, LoadedFile, SourceFile
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, Job, stage
from tokenkiln.store.workspace import Entry
from tokenkiln.wiki import template_index as gathering
from tokenkiln.wiki.article_stages import DEFERRED, Selection, clean, finish
from tokenkiln.wiki.cleaner import Style
from tokenkiln.wiki.site import Site
from tokenkiln.wiki.unpacking import Part, parts_of, unpack
from tokenkiln.wiki.whole_sentences import Losses

_COLUMNS: dict[str, Holds] = {"id": "other", "title": "other", "url": "other", "text": "text"}
_DATE = re.compile(r"(?<=-)20[0-9]{2}-?[01][0-9]-?[0-3][0-9](?=-)")
_TEMPLATES_SHOWN = 10


@dataclass
class _Work:
    """One part of a file, and what has been built from it so far."""

    file: SourceFile
    number: int
    part: Part
    site: Site
    is_counted: bool
    """False past a limit, where only definitions are read."""
    library: FileRef | None = None
    selection: Selection | None = None
    gathered: Entry = field(init=False)
    cleaned: Entry = field(init=False)
    numbered: Entry = field(init=False)
    first_line: int = 0
    """How many lines of the file's XML stand before it."""

    @property
    def dump(self) -> tuple[object, ...]:
        """The same for all the files of one wiki and date, and for one source's."""
        date = _DATE.search(file_name(self.file.input.name))
        wiki = (self.site.language, self.site.article_prefix, self.site.name)
        return wiki, date and date[0], self.file.source_index

    @property
    def style(self) -> Style:
        source = self.file.source if isinstance(self.file.source, DumpSettings) else DumpSettings()
        return Style(source.variant, source.keep_closing_sections, source.templates)

    @property
    def wikitexts(self) -> FileRef:
        return self.gathered.file(gathering.WIKITEXTS)


def load_dumps(
    files: Sequence[SourceFile], build_all: BuildAll, account: Account
) -> list[LoadedFile]:
    def build(works: list[_Work], job: Callable[[_Work], Job]) -> list[tuple[_Work, Entry]]:
        jobs = [
            job(w).about(f"{file_name(w.file.input.name)} #{w.number}", w.part.packed.size)
            for w in works
        ]
        return list(zip(works, build_all(jobs), strict=True)) if jobs else []

    unpacked = _unpacked(files, build_all)
    by_file = [_works(file, entry, account) for file, entry in zip(files, unpacked, strict=True)]
    works = [work for of_file in by_file for work in of_file]
    for work, entry in build(works, _gathering):
        work.gathered = entry
    _index(works, build_all)
    counted = [work for work in works if work.is_counted]
    for work, entry in build([work for work in counted if work.library], _selecting):
        work.selection = Selection(entry.file(gathering.SELECTION), _library(work))
    for work, entry in build(counted, lambda w: clean(w.wikitexts, w.selection, w.site, w.style)):
        work.cleaned = entry
    unfinished = [work for work in counted if DEFERRED in work.cleaned.facts["dropped"]]
    for work, entry in build(unfinished, _finishing):
        work.cleaned = entry
    for of_file in by_file:
        for before, work in pairwise(of_file):
            work.first_line = before.first_line + before.gathered.facts["lines"]
    for work, entry in build(counted, _numbering):
        work.numbered = entry
    _report_losses(account, [work.cleaned for work in counted])
    return [
        _articles(account, [work for work in of_file if work.is_counted]) for of_file in by_file
    ]


def _unpacked(files: Sequence[SourceFile], build_all: BuildAll) -> list[Entry]:
    """A file that begins past the limit gives only its definitions."""
    if (left := files[0].reading.limit) is None:
        return build_all(file.named(unpack(file.input, file.reading)) for file in files)
    entries: list[Entry] = []
    for file in files:
        entries += build_all([file.named(unpack(file.input, replace(file.reading, limit=left)))])
        left -= entries[-1].facts["pages"]
    return entries


def _works(file: SourceFile, unpacked: Entry, account: Account) -> list[_Work]:
    if not unpacked.facts["is_whole"]:
        account.warnings.append(
            f"{file.input.name} lacks its closing </mediawiki>, so it may be cut short."
        )
    site = Site(**unpacked.facts["site"])
    if code := getattr(file.source, "wikipedia", None):
        site = site.or_wikipedia(code)
    return [
        _Work(file, number, part, site, number < unpacked.facts["counted"])
        for number, part in enumerate(parts_of(unpacked, file.input))
    ]


def _gathering(work: _Work) -> Job:
    return gathering.gather(work.part, work.site, work.file.reading.max_record_bytes)


def _index(works: list[_Work], build_all: BuildAll) -> None:
    """A library for each dump. Other sources that hold the same wiki and date fill its gaps."""
    defined: dict[tuple[object, ...], list[FileRef]] = {work.dump: [] for work in works}
    for work in works:
        if work.gathered.facts["definitions"]:
            defined[work.dump].append(work.gathered.file(gathering.DEFINITIONS))
    jobs = {}
    for dump, definitions in defined.items():
        alike = (
            files for other, files in defined.items() if other != dump and other[:2] == dump[:2]
        )
        if (others := [file for files in alike for file in files]) or definitions:
            size = sum(file.size for file in definitions + others)
            jobs[dump] = gathering.index(definitions, others).about("templates", size)
    libraries = dict(zip(jobs, build_all(jobs.values()) if jobs else [], strict=True))
    for work in works:
        if entry := libraries.get(work.dump):
            work.library = entry.file(gathering.LIBRARY)


def _library(work: _Work) -> FileRef:
    assert work.library is not None
    return work.library


def _selecting(work: _Work) -> Job:
    return gathering.select(work.gathered.file(gathering.CALLED), _library(work))


def _finishing(work: _Work) -> Job:
    return finish(work.wikitexts, work.cleaned, _library(work), work.site, work.style)


def _numbering(work: _Work) -> Job:
    return number_articles(work.gathered.file(gathering.LINES), work.cleaned, work.first_line)


@stage("number_articles", version=1, cost="small")
def number_articles(out: Path, lines: FileRef, cleaned: Entry, first_line: int) -> Facts:
    """The line of each kept article's page. Apart, so that a longer page cleans no other anew."""
    in_part = np.frombuffer(lines.path.read_bytes(), "<i8")
    dropped = np.concatenate([np.empty(0, np.int64), *verdicts_of(cleaned).values()])
    (out / gathering.LINES).write_bytes((np.delete(in_part, dropped) + first_line + 1).tobytes())
    return {}


def _articles(account: Account, works: list[_Work]) -> LoadedFile:
    shards = []
    for work in works:
        file, source = work.file.input.name, work.file.source_index
        shard = written_shard(work.cleaned)
        in_dump = replace(shard, first_row=work.first_line)
        by_article = Shard.of_file(work.gathered.file(gathering.LINES))
        account.add_unread(work.gathered, file, source, in_dump)
        account.add_unread(work.cleaned, file, source, replace(by_article, origin=in_dump))
        if shard.size:
            shards.append(replace(shard, line_numbers=work.numbered.file(gathering.LINES).path))
    pages = sum(work.gathered.facts["read"] for work in works)
    return LoadedFile(shards, _COLUMNS, pages, "id", ("id", "title", "url"))


def _report_losses(account: Account, cleaned: list[Entry]) -> None:
    """Every template's count is kept beside the ten that are shown, as more dumps may follow."""
    so_far = account.details.get("wiki", {})
    counts = {
        name: so_far.get(name, 0)
        for name in ("sentences", "sentences_left_out", "brackets_left_out")
    }
    losses = Losses(**counts, templates=account.lost_templates)
    for entry in cleaned:
        losses.add(Losses(**entry.facts["losses"]))
    costliest = sorted(losses.templates.items(), key=lambda pair: (-pair[1], pair[0]))
    account.details["wiki"] = {
        "sentences": losses.sentences,
        "sentences_left_out": losses.sentences_left_out,
        "share_left_out": round(losses.sentences_left_out / max(1, losses.sentences), 6),
        "brackets_left_out": losses.brackets_left_out,
        "costliest_templates": dict(costliest[:_TEMPLATES_SHOWN]),
    }

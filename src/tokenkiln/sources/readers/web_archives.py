"""WARC and WET files, whose pages become rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Self

from tokenkiln.base.errors import require_extra
from tokenkiln.records.account import Account
from tokenkiln.records.cutting import written_shard
from tokenkiln.records.views import Holds
from tokenkiln.remote.urls import file_name
from tokenkiln.sources.page_settings import extraction_of
from tokenkiln.sources.reader import BuildAll, LoadedFile, Reader, SourceFile
from tokenkiln.store.workspace import Entry
from tokenkiln.web.extraction import Extraction

_COLUMNS: dict[str, Holds] = {"id": "other", "url": "other", "date": "other", "text": "text"}


@dataclass(frozen=True)
class WebArchive(Reader):
    name = "warc"
    options = ("extractor",)
    suffixes = (".warc", ".wet")
    extraction: Extraction = field(default_factory=Extraction)

    @classmethod
    def of(cls, source: Any) -> Self:
        require_extra("web", "fastwarc")
        return cls(extraction_of(source))

    def load(
        self, files: Sequence[SourceFile], build_all: BuildAll, account: Account
    ) -> list[LoadedFile]:
        from tokenkiln.web.archives import index_archive, spans_of
        from tokenkiln.web.responses import extract

        indexes = build_all(
            file.named(index_archive(file.input, file.reading.shard_bytes, file.reading.limit))
            for file in files
        )
        spans = [spans_of(index, file.input) for file, index in zip(files, indexes, strict=True)]
        extracted = iter(
            build_all(
                extract(span, self.extraction, file.reading.max_record_bytes).about(
                    f"{file_name(file.input.name)} #{number}", span.size
                )
                for file, of_file in zip(files, spans, strict=True)
                for number, span in enumerate(of_file)
            )
        )
        return [
            _pages(account, file, list(islice(extracted, len(span))))
            for file, span in zip(files, spans, strict=True)
        ]


def _pages(account: Account, file: SourceFile, extracted: list[Entry]) -> LoadedFile:
    from tokenkiln.web.responses import RECORD_NUMBERS

    shards = []
    for entry in extracted:
        account.add_unread(entry, file.input.name, file.source_index)
        if (pages := written_shard(entry)).size:
            shards.append(replace(pages, line_numbers=entry.file(RECORD_NUMBERS).path))
    read = sum(entry.facts["read"] for entry in extracted)
    return LoadedFile(shards, _COLUMNS, read, None, ("id", "url", "date"))

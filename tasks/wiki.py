"""From MediaWiki dumps to shards of articles."""

from collections import Counter
from dataclasses import replace
from itertools import islice

from tokenkiln.remote.urls import file_name
from tokenkiln.sources.corpus import Corpus, SourceFile
from tokenkiln.sources.shards import Shard
from tokenkiln.sources.specs import DumpSettings, WikipediaSource
from tokenkiln.store.stages import Job
from tokenkiln.store.workspace import Entry
from tokenkiln.tasks.kiln import Kiln
from tokenkiln.wiki.cleaner import Style
from tokenkiln.wiki.cleaning import ARTICLES, clean
from tokenkiln.wiki.site import Site
from tokenkiln.wiki.unpacking import parts_of, unpack

_COLUMNS = {"id": False, "title": False, "url": False, "text": True}
_TEMPLATES_SHOWN = 10


def load_dumps(kiln: Kiln, files: list[SourceFile], corpus: Corpus) -> int:
    """Add the dumps' articles to the corpus. Returns how many pages were read."""
    unpacked = kiln.build_all(file.job(unpack) for file in files)
    jobs = [_cleaning(file, entry) for file, entry in zip(files, unpacked, strict=True)]
    cleaned = kiln.build_all(job for of_file in jobs for job in of_file)
    remaining = iter(cleaned)
    for file, entry in zip(files, unpacked, strict=True):
        if not entry.facts["is_whole"]:
            warning = f"{file.input.name} lacks its closing </mediawiki>, so it may be cut short."
            kiln.account.warnings.append(warning)
        _add_articles(kiln, file, list(islice(remaining, len(entry.facts["parts"]))), corpus)
    _report_templates(kiln, cleaned)
    return sum(entry.facts["read"] for entry in cleaned)


def _cleaning(file: SourceFile, unpacked: Entry) -> list[Job]:
    source = file.source if isinstance(file.source, DumpSettings) else DumpSettings()
    site = Site(**unpacked.facts["site"])
    if isinstance(source, WikipediaSource):
        site = site.or_wikipedia(source.wikipedia)
    style = Style(source.variant, source.keep_closing_sections, source.templates)
    return [
        clean(part, site, style, file.reading.max_record_bytes).about(
            f"{file_name(file.input.name)} #{number}", part.packed.size
        )
        for number, part in enumerate(parts_of(unpacked, file.input))
    ]


def _add_articles(kiln: Kiln, file: SourceFile, cleaned: list[Entry], corpus: Corpus) -> None:
    lines = 0
    for number, entry in enumerate(cleaned):
        shard = Shard.of_file(entry.file(ARTICLES))
        kiln.account.add(entry, file.input.name, replace(shard, first_row=lines), passes_on=True)
        lines += entry.facts["lines"]
        if shard.size:
            piece = file.piece(shard, number, _COLUMNS)
            corpus.pieces.append(
                replace(piece, group_field="id", kept_fields=("id", "title", "url"))
            )


def _report_templates(kiln: Kiln, cleaned: list[Entry]) -> None:
    counts = Counter(kiln.account.details.get("unknown_templates", {}))
    for entry in cleaned:
        counts.update(entry.facts["unknown_templates"])
    kiln.account.details["unknown_templates"] = dict(counts.most_common(_TEMPLATES_SHOWN))

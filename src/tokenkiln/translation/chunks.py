"""The stages from shards to translated chunks.

A chunk holds only the texts of its rows, a JSON list to a line, and is cut by that content. So
the other columns, the files' format and their division decide nothing that the model sees.
"""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson

from tokenkiln.models.device_batches import loaded
from tokenkiln.models.endpoint import REQUESTS
from tokenkiln.records.cutting import cut_lines
from tokenkiln.records.shards import Shard
from tokenkiln.records.views import View
from tokenkiln.store.files import FileRef, digest_bytes
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry
from tokenkiln.translation.llm import LlmSetup
from tokenkiln.translation.runtimes import load_engine
from tokenkiln.translation.setup import Setup
from tokenkiln.translation.translator import Translator

TEXTS, TRANSLATED = "texts.jsonl", "translated.jsonl"
_COUNTED = ("segments", "retried_segments", "segments_in_target_language")
_LIBRARIES = ("sentencex", "py3langid", "unicodedata")


@stage("cut", version=1, cost="small")
def cut(out: Path, texts: Sequence[FileRef], chunk_bytes: int) -> Facts:
    with (out / TEXTS).open("w+b") as joined:
        for file in texts:
            with file.path.open("rb") as part:
                shutil.copyfileobj(part, joined)
        cuts = cut_lines(joined, chunk_bytes, max_line_bytes=2**62)
        return {"chunks": [[digest_bytes(c.data), c.offset, len(c.data)] for c in cuts if c.data]}


def chunks_of(entry: Entry) -> list[Shard]:
    path = entry.path / TEXTS
    return [Shard(digest, path, offset, size) for digest, offset, size in entry.facts["chunks"]]


@stage("requests", version=2, cost="small", libraries=_LIBRARIES)
def first_requests(out: Path, chunk: Shard, setup: LlmSetup) -> Facts:
    """So that an LLM can be asked about all chunks at once."""
    sources = [text for line in chunk.read().splitlines() for text in orjson.loads(line)]
    segments = Translator(setup).first_segments(sources)
    (out / REQUESTS).write_bytes(b"".join(setup.request(text).line for text in segments))
    return {}


@stage("translate", version=5, cost="outside", libraries=_LIBRARIES)
def translate_chunk(out: Path, chunk: Shard, setup: Setup | LlmSetup) -> Facts:
    """For each row, a line with its translations and its flags."""
    rows: list[list[str]] = [orjson.loads(line) for line in chunk.read().splitlines()]
    sources = [text for row in rows for text in row]
    translator = Translator(setup, loaded(setup, load_engine) if isinstance(setup, Setup) else None)
    remaining = iter(translator.translate(sources))
    reasons, flagged = Counter[str](), 0
    with (out / TRANSLATED).open("wb") as file:
        for row in rows:
            results = [next(remaining) for _ in row]
            flags = [flag._asdict() for each in results for flag in each.flags]
            file.write(orjson.dumps([[each.text for each in results], flags]) + b"\n")
            reasons.update(sorted({flag["reason"] for flag in flags}))
            flagged += bool(flags)
    counts = {
        "source_words": sum(len(text.split()) for text in sources),
        **{name: translator.counts[name] for name in _COUNTED},
        "flagged_rows": flagged,
        "flags": reasons,
        **translator.engine.take_counts(),
    }
    return {"rows": len(rows), "details": {"translation": counts}}


def chunks_by_view(
    views: Sequence[View], translated: Sequence[Entry]
) -> Iterator[tuple[list[FileRef], int]]:
    """The chunks that hold each view's rows, and how many lines come before them there."""
    first = skipped = 0
    for view in views:
        end, lines = first, 0
        while lines < skipped + (view.count or 0):
            end, lines = end + 1, lines + translated[end].facts["rows"]
        yield [entry.file(TRANSLATED) for entry in translated[first:end]], skipped
        unused = lines - skipped - (view.count or 0)
        first, skipped = (
            (end - 1, translated[end - 1].facts["rows"] - unused) if unused else (end, 0)
        )

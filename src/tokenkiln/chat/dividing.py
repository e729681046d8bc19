"""Dividing a shard among a curriculum's parts. A row keeps its line, for errors to name."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import orjson

from tokenkiln.chat.allotting import Fate, flatten
from tokenkiln.chat.cleaning import Cleaning, each_record
from tokenkiln.records.ledger import Ledger
from tokenkiln.sources.fields import text_of
from tokenkiln.sources.rows import Row
from tokenkiln.sources.shards import Shard
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import Entry
from tokenkiln.text.replacing import replacer

PRETRAIN, MIDTRAIN, SFT, PROMPTS = "pretrain", "midtrain", "sft", "prompts"
_Routed = Iterator[tuple[int, str, Row]]


@dataclass(frozen=True)
class Documents:
    """How a source's rows become pretraining text."""

    field: str
    replace: Mapping[str, str]
    strip: bool
    kept_fields: tuple[str, ...]


@stage("divide", version=1)
def divide_documents(out: Path, shard: Shard, documents: Documents, most_short: int) -> Facts:
    ledger, change = Ledger(out), replacer(documents.replace)

    def read(row: Row) -> Row:
        text = change(text_of(row, documents.field))
        kept = {name: row.get(name) for name in documents.kept_fields}
        return kept | {"text": text.strip() if documents.strip else text}

    def routed() -> _Routed:
        for index, row in each_record(shard, ledger, read):
            yield from _by_length(index, row, most_short, ledger)

    return _write(out, routed()) | ledger.close()


@stage("divide", version=1)
def divide_conversations(
    out: Path, shard: Shard, cleaning: Cleaning, fates: FileRef, most_short: int
) -> Facts:
    """Its ledger holds drops alone: the census has already counted and listed the bad rows."""
    ledger, fate_of = Ledger(), dict(enumerate(fates.path.read_bytes()))

    def routed() -> _Routed:
        for index, row in each_record(shard, Ledger(), lambda row: row):
            if fate_of.get(index) == Fate.SFT:
                yield index, SFT, row
            elif fate_of.get(index) == Fate.PRETRAINING:
                text = flatten(cleaning.read(row, set()))
                yield from _by_length(index, {"text": text}, most_short, ledger)
            elif fate_of.get(index) == Fate.ALSO_IN_SFT:
                ledger.drop("also_in_sft")

    return _write(out, routed()) | ledger.close()


def share_of(divided: Entry, part: str, original: Shard) -> Shard | None:
    """A part's rows, as a shard that reports the original's line numbers."""
    if part not in divided.facts["rows"]:
        return None
    file = divided.file(f"{part}.jsonl")
    own = Shard.of_file(file)
    return replace(own, first_row=original.first_row, line_numbers=original.line_numbers)


def _by_length(index: int, row: Row, most_short: int, ledger: Ledger) -> _Routed:
    if not row["text"].strip():
        ledger.drop("blank")
    else:
        yield index, PRETRAIN if len(row["text"]) <= most_short else MIDTRAIN, row


def _write(out: Path, routed: _Routed) -> Facts:
    rows, lines, files = Counter[str](), Counter[str](), {}
    with ExitStack() as stack:
        for index, part, row in routed:
            if part not in files:
                files[part] = stack.enter_context((out / f"{part}.jsonl").open("wb"))
            # Readers pass over blank lines, which stand for the rows that went elsewhere.
            files[part].write(b"\n" * (index - lines[part]))
            files[part].write(orjson.dumps(row, default=str, option=orjson.OPT_APPEND_NEWLINE))
            rows[part], lines[part] = rows[part] + 1, index + 1
    return {"rows": rows}

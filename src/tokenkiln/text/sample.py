"""The stages that draw a bounded, seeded sample of a corpus, to train a tokenizer on.

Texts are cut into passages, and the sample is the passages of least seeded hash that fit its
size. It therefore depends on the records and the seed alone, not on their order or files.
"""

import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
from xxhash import xxh3_64_intdigest

from tokenkiln.records.hashing import is_held_out
from tokenkiln.records.ledger import Ledger
from tokenkiln.store.files import FileRef
from tokenkiln.store.stages import Facts, stage
from tokenkiln.text.documents import Documents
from tokenkiln.tokenizers.training import PASSAGE_CHARACTERS

SPLITS = ("train", "test")
_MARGIN_BYTES = 64 * PASSAGE_CHARACTERS


@dataclass(frozen=True)
class Stratum:
    """Candidate passages that compete for one share of the sample."""

    candidates: list[FileRef]
    most_bytes: int


@stage("tally", version=2)
def tally(out: Path, documents: Documents, test_fraction: float) -> Facts:
    """Account for a shard's rows, and count each split's bytes."""
    ledger, sizes = Ledger(out), dict.fromkeys(SPLITS, 0)
    for split, text in _texts(documents, test_fraction, ledger):
        sizes[split] += len(text.encode())
    return ledger.close() | {"bytes": sizes}


def halvings(wanted_bytes: int, present_bytes: int) -> int:
    """How often the candidates can be halved and still fill the sample.

    Whole halvings keep the draws cached while a corpus grows.
    """
    ample = 1.25 * wanted_bytes + _MARGIN_BYTES
    return int(math.log2(max(1.0, present_bytes / ample)))


@stage("draw", version=1)
def draw(
    out: Path, documents: Documents, test_fraction: float, seed: int, halved: Mapping[str, int]
) -> Facts:
    """The shard's passages whose hashes are low enough to have a chance."""
    drawn: dict[str, dict[int, str]] = {split: {} for split in SPLITS}
    for split, text in _texts(documents, test_fraction, Ledger()):
        for passage in _passages(text):
            if (hashed := xxh3_64_intdigest(passage.encode(), seed)) < 2 ** (64 - halved[split]):
                drawn[split][hashed] = passage
    for split, found in drawn.items():
        with (out / split).open("wb") as file:
            file.writelines(orjson.dumps(row) + b"\n" for row in sorted(found.items()))
    return {}


@stage("sample", version=1)
def sample(out: Path, strata: Mapping[str, Sequence[Stratum]]) -> Facts:
    """Each split's sample, a JSON string a line. A repeated passage is taken once."""
    sizes = {}
    for split in SPLITS:
        passages = [passage for stratum in strata[split] for passage in _least(stratum)]
        with (out / split).open("wb") as file:
            file.writelines(orjson.dumps(passage) + b"\n" for passage in passages)
        sizes[split] = {"passages": len(passages), "bytes": sum(len(p.encode()) for p in passages)}
    return {"splits": sizes}


def _least(stratum: Stratum) -> list[str]:
    kept: dict[int, str] = {}
    greatest_first: list[int] = []
    size, limit = 0, 2**64
    for file in stratum.candidates:
        with file.path.open("rb") as lines:
            for hashed, passage in map(orjson.loads, lines):
                if hashed >= limit or hashed in kept:
                    continue
                kept[hashed], size = passage, size + len(passage.encode())
                heapq.heappush(greatest_first, -hashed)
                while size > stratum.most_bytes:
                    limit = -heapq.heappop(greatest_first)
                    size -= len(kept.pop(limit).encode())
    return [kept[hashed] for hashed in sorted(kept)]


def _passages(text: str) -> Iterator[str]:
    """Cut at a line's end, else at a space, so that one long text can't take up the sample."""
    start = 0
    while len(text) - start > PASSAGE_CHARACTERS:
        least, most = start + PASSAGE_CHARACTERS // 2, start + PASSAGE_CHARACTERS
        end = text.rfind("\n", least, most) + 1 or text.rfind(" ", least, most) + 1 or most
        yield text[start:end]
        start = end
    yield text[start:]


def _texts(documents: Documents, test_fraction: float, ledger: Ledger) -> Iterator[tuple[str, str]]:
    """Each text with its split: the same split that `pretrain` gives it."""
    for batch in documents.batches(ledger):
        splits = np.take(SPLITS, is_held_out(batch.keys(), test_fraction)).tolist()
        yield from zip(splits, batch.texts, strict=True)

"""What near duplicates are found by: a MinHash signature of each record, and of each of its turns.

A little of a record may change all that it means: the question after a long passage, or the sign in
2*2. Those parts are hashed exactly, into a salt, and records with different salts never look alike.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.chat.read.record_text import OTHER, UNUSABLE, Record, own_text
from tokenkiln.records.hashing import mix
from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.steps.step import OfColumns
from tokenkiln.steps.words import Words, in_windows, measured

if TYPE_CHECKING:
    from tokenkiln.steps.batch import Batch

SHINGLE_WORDS = 5
HASHES = 128
_FORMULA_CHARACTERS = 400
_SENTENCE_CHARACTERS = 200
_TELLING_BYTES = 120  # many questions have the same short answer
_SIGN = r"[-+*/=<>^%&|!×÷−±≤≥≠]{0,2}[+*/=<>^%&|×÷−±≤≥≠]"
_FORMULA = re.compile(
    rf"(?:\d+|(?<=[\w)\]]))(?:{_SIGN}| {_SIGN} )(?=[-\w(\[])|\d(?:[-.:]| - )(?=\d)|(?<!\w)-(?=\d)"
    r"|(?<=\w)(?:\+\+|#)(?!\w)|[$¢-¥₠-₿]|(?<=\d) ?[%°]"  # C++ and C#, $5 and €5
)
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s+|(?<=[。！？])|\n")
_ANSWERS = ("chosen", "rejected", "answer", "completion")


@dataclass(frozen=True)
class Signatures(OfColumns):
    """Stored by record, to compare, and by column, to read one band."""

    name = "minhash"
    version = 4
    libraries = ("rensa", "unicodedata")
    is_quick = True

    def apply(self, batch: "Batch") -> None:
        records, indexes = self._records(batch)
        turns = [list(_turns(record)) for record in records]
        texts = [own_text(record, with_rejected=True) for record in records]
        signatures, salts = _signatures(texts), _salts(texts, turns)
        # A row that the flow will drop must not take a usable one with it.
        salts ^= np.array([UNUSABLE in record for record in records], np.uint64)
        at = np.flatnonzero(salts)
        signatures[at] ^= mix(salts[at, None], np.arange(HASHES // 4)).view(np.uint16)
        signatures.tofile(batch.folder / "by_record.bin")
        signatures.view(np.uint64).T.copy().tofile(batch.folder / "by_column.bin")
        _signatures([text for turn in turns for text, _ in turn]).tofile(batch.folder / "turns.bin")
        offsets_from(list(map(len, turns))).astype(np.int64).tofile(batch.folder / "firsts.bin")
        indexes.tofile(batch.folder / "rows.bin")
        batch.facts["records"] = len(signatures)

    def _records(self, batch: "Batch") -> tuple[list[Record], Array]:
        if not self.columns:
            return batch.records, batch.indexes
        batch.require(self.columns)
        rows = zip(*map(batch.values, self.columns), strict=True)
        texts = ["\n".join(own_text({"cell": cell}) for cell in row) for row in rows]
        filled = [at for at, text in enumerate(texts) if text.strip()]
        return [{"text": texts[at]} for at in filled], batch.indexes[filled]


def numbers_asked(record: Record) -> int:
    """A hash of the numbers in a short document, or at the end of each question."""
    turns = list(_turns(record))
    texts = [text[-_FORMULA_CHARACTERS:] for text, is_answer in turns if not is_answer]
    if not turns and len(text := own_text(record)) <= _FORMULA_CHARACTERS:
        texts = [text]
    numbers = [int(number) for text in texts for number in _NUMBER.findall(text)]
    return xxh3_64_intdigest(repr(numbers).encode()) if numbers else 0


def _turns(record: Record) -> Iterator[tuple[str, bool]]:
    """The text of each but a system's, and whether it is an answer. A document has none."""
    if isinstance(record.get("text"), str):
        record = record.get(OTHER, {})
    for name, value in record.items():
        for part in value if isinstance(value, list) else [value]:
            if text := own_text({name: [part]}, with_rejected=True):
                role = part.get("role") if isinstance(part, dict) else None
                yield text, role == "assistant" or name in _ANSWERS


def _signatures(texts: list[str]) -> Array:
    from rensa import RMinHash

    least = np.full((len(texts), HASHES), 2**32 - 1, np.uint32)
    for owners, part in in_windows(texts):
        shingles = _shingles(part)
        matrix = RMinHash.digest_matrix_from_flat_token_hashes(
            shingles.values, shingles.offsets.astype(np.uint64), HASHES, 0
        )
        # A window fills a part, so no text has two in one.
        least[owners] = np.minimum(least[owners], np.array(matrix.to_rows(), np.uint32))
    return least.astype(np.uint16)


def _shingles(texts: list[str]) -> Ragged:
    """A text with no word gets one shingle of its own, or all such texts would look alike."""
    shingles = Words(texts).shingles(SHINGLE_WORDS)
    wordless = np.flatnonzero(shingles.lengths == 0)
    hashed = np.array([xxh3_64_intdigest(texts[index].encode()) for index in wordless], np.uint64)
    values = np.insert(shingles.values, shingles.offsets[wordless], hashed)
    return Ragged(values, offsets_from(np.maximum(shingles.lengths, 1)))


def _salts(texts: list[str], turns: list[list[tuple[str, bool]]]) -> Array:
    """0 for a document with no short formula."""

    def letters(words: Words) -> Array:
        hashes = words.hashes(words.first_letters[:-1], words.first_letters[1:])
        return (hashes >> np.uint64(16)).astype(np.int64)

    asked = list(map(_questions, turns))
    wordings = measured(["\n".join(turn_texts) for turn_texts in asked], letters).tolist()
    salts = np.zeros(len(texts), np.uint64)
    for at, (text, turn) in enumerate(zip(texts, turns, strict=True)):
        short = [t for t, _ in turn or [(text, False)] if len(t) <= _FORMULA_CHARACTERS]
        short += [question[-_FORMULA_CHARACTERS:] for question in asked[at]]
        signs = [sign.replace(" ", "") for part in short for sign in _FORMULA.findall(part)]
        if turn or signs:
            sides = [is_answer for _, is_answer in turn]
            salts[at] = xxh3_64_intdigest(repr((signs, sides, wordings[at])).encode())
    return salts


def _questions(turns: list[tuple[str, bool]]) -> list[str]:
    """What must be the same word for word. With short answers, that is all that was asked."""
    is_telling = sum(len(text.encode()) for text, is_answer in turns if is_answer) > _TELLING_BYTES
    found = []
    for text in (text for text, is_answer in turns if not is_answer):
        if not is_telling or len(text) <= _SENTENCE_CHARACTERS:
            found.append(text)
            continue
        sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
        found += [
            sentence
            for at, sentence in enumerate(sentences)
            if len(sentence) <= _SENTENCE_CHARACTERS
            and (at in (0, len(sentences) - 1) or sentence.rstrip().endswith(("?", "？", "؟")))
        ]
    return found

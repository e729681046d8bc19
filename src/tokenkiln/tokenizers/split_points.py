"""Finding the places at which a text can be cut without changing any of its ids.

A seam lies between two characters that the normaliser treats apart, and that the pre-tokenizer
parts or that no piece of a BPE vocabulary joins. A Unigram word is never cut: its ties are settled
by the rounding of sums that begin at the word's start.
"""

import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from tokenkiln.records.ragged import Array
from tokenkiln.tokenizers.definition import Json

SEAMS = "seams.bin"
BEYOND_ASCII = 128
_ASCII = list(map(chr, range(BEYOND_ASCII)))
_SPACES = set(filter(str.isspace, map(chr, range(0x3001))))
_LOCAL_NORMALISERS = {"BertNormalizer", "Lowercase", "NFC", "NFD", "NFKC", "NFKD", "Nmt"}
_LOCAL_NORMALISERS |= {"Precompiled", "Prepend", "Strip", "StripAccents"}
_Parted = Callable[[str, str], bool]
"""Whether two normalised characters are always in different tokens. The first may be _ANY."""
_ANY = ""
"""Any character beyond ASCII."""


@dataclass(frozen=True)
class Seams:
    between: Array
    """For the byte before a place, or BEYOND_ASCII, and the byte after it: whether it is a seam."""
    is_solid: Array
    """For each character of the first plane: whether a seam may follow it."""
    anchor: str
    """What stands in for the text before a seam, where a text's start is treated otherwise."""
    has_added_tokens: bool = False
    """One may match at a text's start and not after a space, or the other way round."""

    def save(self, folder: Path) -> None:
        parts = [self.between.ravel(), self.is_solid]
        packed = np.packbits(np.concatenate(parts)).tobytes()
        (folder / SEAMS).write_bytes(packed + bytes([self.has_added_tokens]) + self.anchor.encode())

    @classmethod
    def load(cls, folder: Path) -> "Seams":
        data, size = (folder / SEAMS).read_bytes(), 2 * 2**16 // 8
        between, is_solid = np.split(np.unpackbits(np.frombuffer(data[:size], np.uint8)), 2)
        table, anchor = between.view(bool).reshape(256, 256), data[size + 1 :].decode()
        return cls(table, is_solid.view(bool), anchor, bool(data[size]))


def seams_of_definition(definition: Json, tokenizer: Any) -> Seams | None:
    """None for a kind of tokenizer.json that has no known seams."""
    added = [token for token in definition["added_tokens"] if not token["special"]]
    parted = _parted_by(definition)
    is_local = all(map(_is_local, _flattened(definition.get("normalizer"), "normalizers")))
    if not parted or not is_local or any(t["rstrip"] or t["single_word"] for t in added):
        return None
    normalise = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    spellings = [
        spelling for token in added for spelling in (token["content"], normalise(token["content"]))
    ]
    # The text after an added token counts as a text's start, and one may take the spaces before it.
    unsolid = {spelling[-1] for spelling in spellings if spelling} | (_SPACES if added else set())
    joined = _pairs_in(spellings)
    seams = _seams(normalise, lambda x, y: parted(x, y) and _spaced(x, y) not in joined, unsolid)
    return seams and replace(seams, has_added_tokens=bool(added))


def seams_of_pieces(processor: Any) -> Seams | None:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec

    proto = ModelProto.FromString(processor.serialized_model_proto())
    trainer, kinds = proto.trainer_spec, ModelProto.SentencePiece
    has_suffix = trainer.treat_whitespace_as_suffix and proto.normalizer_spec.add_dummy_prefix
    if trainer.model_type != TrainerSpec.BPE or has_suffix:
        return None
    plain = (kinds.NORMAL, kinds.USER_DEFINED, kinds.UNUSED)
    pieces = [each.piece for each in proto.pieces if each.type in plain]
    return _seams(processor.normalize, _unjoined(pieces, trainer.byte_fallback), set())


def splitting_steps(definition: Json) -> list[Json]:
    """The pre-tokenizer's, but for Gemma's: it splits at spaces, when none is left."""
    steps = _flattened(definition.get("pre_tokenizer"), "pretokenizers")
    last = [{}, *_flattened(definition.get("normalizer"), "normalizers")][-1]
    space = {"String": " "}
    has_spaces = (last.get("pattern"), last.get("content")) != (space, "▁")
    return [
        step for step in steps if has_spaces or step.get("pattern") != space or step.get("invert")
    ]


def _flattened(step: Json | None, key: str) -> Iterator[Json]:
    for inner in step.get(key, [step]) if step else ():
        yield from _flattened(inner, key) if key in inner else [inner]


def _is_local(step: Json) -> bool:
    if step["type"] != "Replace":
        return step["type"] in _LOCAL_NORMALISERS
    return len(step["pattern"].get("String", "..")) == 1 or step["pattern"].get("Regex") == " {2,}"


def _parted_by(definition: Json) -> _Parted | None:
    steps, model = splitting_steps(definition), definition["model"]
    kinds = [step["type"] for step in steps]
    if any(step.get("prepend_scheme") == "first" for step in steps[1:]):
        return None
    if kinds == ["BertPreTokenizer"]:
        return lambda x, y: x != " " and (y in string.punctuation or y in " \t\n\r")
    if kinds[:1] in (["WhitespaceSplit"], ["Whitespace"]):
        return lambda x, y: x != " " and y in " \t\n\r"
    if kinds == ["Metaspace"] and steps[0].get("split", True):
        return lambda x, y: y in (" ", steps[0]["replacement"])
    is_plain = not any(
        map(model.get, ("ignore_merges", "continuing_subword_prefix", "end_of_word_suffix"))
    )
    is_unsplit = not kinds or (kinds == ["Metaspace"] and steps[0]["replacement"] == "▁")
    loses_characters = not (model.get("unk_token") or model.get("byte_fallback"))
    if model.get("type") == "BPE" and is_plain and is_unsplit and not loses_characters:
        merged = (
            "".join(pair.split(" ") if isinstance(pair, str) else pair) for pair in model["merges"]
        )
        singles = (piece for piece in model["vocab"] if len(piece) == 1)
        return _unjoined([*merged, *singles], bool(model.get("byte_fallback")))
    return None


def _spaced(x: str, y: str) -> tuple[str, str]:
    return x.replace("▁", " "), y.replace("▁", " ")


def _pairs_in(pieces: Iterable[str]) -> set[tuple[str, str]]:
    pairs = {_spaced(*pair) for piece in pieces for pair in pairwise(piece)}
    return pairs | {(_ANY, y) for x, y in pairs if not x.isascii()}


def _unjoined(pieces: list[str], has_bytes: bool) -> _Parted:
    """Unknown characters fuse into one token, unless they fall back to bytes."""
    joined, known = _pairs_in(pieces), {piece.replace("▁", " ") for piece in pieces}
    if any(piece.startswith("<0x") and len(piece) > 6 for piece in pieces):  # bytes that merge
        return lambda x, y: False
    return lambda x, y: _spaced(x, y) not in joined and (has_bytes or _spaced(x, y)[1] in known)


def _seams(normalise: Callable[[str], str], parted: _Parted, unsolid: set[str]) -> Seams | None:
    skipped = len(normalise("a"))

    def inside(text: str) -> str:
        return normalise("a" + text)[skipped:]

    def is_solid(character: str) -> bool:
        """It leaves something, and takes nothing from a space after it."""
        within = "" if character in unsolid else inside(character)
        return bool(within) and inside(f"{character} a") == within + after_space

    after_space, solid = inside(" a"), np.zeros(2**16, bool)
    for code in (*range(0xD800), *range(0xE000, 2**16)):
        if is_solid(character := chr(code)):
            last = inside(character)[-1].replace("▁", " ") if code >= BEYOND_ASCII else _ANY
            solid[code] = not last.isascii() or last == _ANY or parted(last, after_space[0])
    between = np.zeros((256, 256), bool)
    lefts = {a: inside(a) for a in _ASCII if solid[ord(a)]}
    for b in _ASCII:
        if (right := inside(f"{b}a")) == inside("a"):  # it is removed
            continue
        between[BEYOND_ASCII:, ord(b)] = right == after_space and parted(_ANY, right[0])
        for a, left in lefts.items():
            between[ord(a), ord(b)] = (
                parted(left[-1], right[0]) and inside(f"{a}{b}a") == left + right
            )
    anchor = max(
        string.ascii_letters + string.digits + string.punctuation,
        key=lambda a: (between[ord(a), ord(" ")], between[ord(a)].sum()),
    )
    between &= between[ord(anchor)]
    return Seams(between, solid, anchor) if between.any() else None

"""A tokenizer as arrays, for the kernels: how it spells each plain character, and its model.

A character is plain if the normaliser treats it alike whatever stands beside it. A word that has
any other is left to the reference.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from tokenkiln.records.ragged import Array, Ragged, offsets_from
from tokenkiln.tokenizers.definition import merges_of
from tokenkiln.tokenizers.engines import Engine
from tokenkiln.tokenizers.split_points import splitting_steps

LEXICON = "lexicon.bin"
_PLANE = 2**16
_MOST_PIECES = 2**19  # ids and nodes must fit a trie's slots
_JOINS_A_NEIGHBOUR = "\u0d4e\u0e33\u0eb3\uff9e\uff9f▁"
_Spelling = Callable[[str], Sequence[int] | None]


@dataclass(frozen=True)
class Lexicon:
    kind: str
    """The kernel's name."""
    arrays: Mapping[str, Array]

    def save(self, folder: Path) -> None:
        with (folder / LEXICON).open("wb") as file:
            np.save(file, np.array([self.kind, *self.arrays]))
            for array in self.arrays.values():
                np.save(file, array)

    @classmethod
    def load(cls, folder: Path) -> "Lexicon | None":
        if not (folder / LEXICON).exists():
            return None
        with (folder / LEXICON).open("rb") as file:
            kind, *names = np.load(file).tolist()
            return cls(kind, {name: np.load(file) for name in names})

    def encode(self, words: list[str]) -> tuple[Array, Ragged]:
        """Which of these words from inside a text it can encode, and their ids."""
        from tokenkiln.tokenizers import kernels

        arrays = self.arrays
        codes = np.frombuffer("".join(words).encode("utf-32-le"), np.uint32).clip(max=_PLANE - 1)
        alphabet = (arrays[name] for name in ("is_plain", "spellings", "bounds", "spacing"))
        is_taken, *text = kernels.spell(codes, offsets_from(list(map(len, words))), *alphabet)
        tables = (array for name, array in arrays.items() if name.startswith("model."))
        return is_taken, Ragged(*getattr(kernels, self.kind)(*text, *tables))


def lexicon_of_definition(reference: Any) -> Lexicon | None:
    """For a TokenizersEngine that has seams. Its own dump has the scores as it parsed them."""
    tokenizer = reference.tokenizer
    if tokenizer.get_vocab_size() > _MOST_PIECES:
        return None
    definition = orjson.loads(tokenizer.to_str())
    model, steps = definition["model"], splitting_steps(definition)
    kinds, is_split = [step["type"] for step in steps], any(step.get("split") for step in steps)
    splitters = {"BertPreTokenizer", "WhitespaceSplit"}
    normalise = tokenizer.normalizer.normalize_str if tokenizer.normalizer else str
    added = [token["content"] for token in definition["added_tokens"] if not token["special"]]
    taboo = {spelling.lstrip("▁")[:1] for token in added for spelling in (token, normalise(token))}
    if kinds and kinds[0] in splitters:
        from tokenizers import pre_tokenizers

        split = getattr(pre_tokenizers, kinds[0])().pre_tokenize_str
        spell = _speller(lambda text: " ".join(word for word, _ in split(normalise(text))), taboo)
    else:
        spell = _speller(normalise, taboo)
    if model["type"] == "WordPiece" and len(kinds) == 1 and kinds[0] in splitters:
        return _word_piece(model, _codes(spell))
    has_words = kinds == ["WhitespaceSplit", "Metaspace"] or (kinds == ["Metaspace"] and is_split)
    if model["type"] == "Unigram" and has_words and not model.get("byte_fallback"):
        return None if model["unk_id"] is None else _unigram(model, _codes(spell), reference)
    if model["type"] == "BPE" and kinds in ([], ["Metaspace"]) and not is_split:
        merges = [(left, right, rank) for rank, (left, right) in enumerate(model["merges"])]
        return _byte_pairs(model["vocab"], merges, model["byte_fallback"], spell, reference)
    return None


def lexicon_of_pieces(reference: Any) -> Lexicon | None:
    """For a SentencePieceEngine that has seams, and so is a BPE."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    proto = ModelProto.FromString(reference.processor.serialized_model_proto())
    kinds = ModelProto.SentencePiece
    if len(proto.pieces) > _MOST_PIECES or any(each.type == kinds.UNUSED for each in proto.pieces):
        return None
    taboo = {
        each.piece.replace("▁", " ")[0] for each in proto.pieces if each.type == kinds.USER_DEFINED
    }
    ids = {p.piece: n for n, p in enumerate(proto.pieces) if p.type in (kinds.NORMAL, kinds.BYTE)}
    scores = {each.piece: each.score for each in proto.pieces if each.type == kinds.NORMAL}
    rank_of = {score: rank for rank, score in enumerate(sorted(set(scores.values()), reverse=True))}
    ranks = {piece: rank_of[score] for piece, score in scores.items()}
    merges = [(left, right, ranks[left + right]) for left, right in merges_of(ranks)]
    taboo |= {character for piece in scores for character in piece if character not in scores}
    spell = _speller(reference.processor.normalize, taboo)
    return _byte_pairs(ids, merges, proto.trainer_spec.byte_fallback, spell, reference)


def _speller(normalise: Callable[[str], str], taboo: set[str]) -> Callable[[str], str | None]:
    """How a plain character comes out between two letters. A space stands for ▁."""
    skipped = len(normalise("aa")) - 1

    def is_plain(character: str) -> bool:
        is_jamo = "\u1100" <= character <= "\u11ff"
        kind = unicodedata.category(character)
        return not (is_jamo or kind[0] == "M" or kind in ("Cf", "Cn", "Cs") or character in taboo)

    def spell(character: str) -> str | None:
        if not is_plain(character) or character in _JOINS_A_NEIGHBOUR:
            return None
        normal = normalise(f"a{character}a")[skipped:-1].replace("▁", " ")
        starts_anew = unicodedata.normalize("NFKC", character)[0]
        return normal if is_plain(starts_anew) and taboo.isdisjoint(normal) else None

    return spell


def _codes(spell: Callable[[str], str | None]) -> _Spelling:
    return lambda character: (
        None if (spelled := spell(character)) is None else list(map(ord, spelled))
    )


def _word_piece(model: Mapping[str, Any], spell: _Spelling) -> Lexicon | None:
    from tokenkiln.tokenizers.kernels import NO_ID

    prefix, ids = model["continuing_subword_prefix"], model["vocab"]
    if model["unk_token"] not in ids:
        return None
    trie, continuing = _trie([*ids.items(), (prefix, NO_ID)])
    settings = np.array([ids[model["unk_token"]], continuing, model["max_input_chars_per_word"]])
    return _lexicon("word_piece", [trie, settings], spell, [ord(" "), False, True])


def _unigram(model: Mapping[str, Any], spell: _Spelling, reference: Engine) -> Lexicon:
    pieces = enumerate(piece for piece, _ in model["vocab"])
    trie, _ = _trie([(piece.replace("▁", " "), n) for n, piece in pieces if " " not in piece])
    scores = np.array([score for _, score in model["vocab"]], np.float64)
    tables = [trie, scores, np.array([model["unk_id"]])]
    return _lexicon("unigram", tables, spell, _spacing(ord(" "), reference))


def _byte_pairs(
    ids: Mapping[str, int],
    merges: Iterable[tuple[str, str, int]],
    has_bytes: bool,
    spell: Callable[[str], str | None],
    reference: Engine,
) -> Lexicon | None:
    def symbols(character: str) -> list[int] | None:
        if (spelled := spell(character)) is None:
            return None
        parts = [
            part
            for letter in spelled.replace(" ", "▁")
            for part in (
                [letter]
                if letter in ids or not has_bytes
                else map("<0x{:02X}>".format, letter.encode())
            )
        ]
        return [ids[part] for part in parts] if all(part in ids for part in parts) else None

    if "▁" not in ids:
        return None
    rows = [(ids[left], ids[right], rank << 32 | ids[left + right]) for left, right, rank in merges]
    merged = {number & 0xFFFFFFFF for _, _, number in rows}
    spellings = {
        number: [ids[letter] for letter in piece] if number in merged else [number]
        for piece, number in ids.items()
        if number not in merged or all(letter in ids for letter in piece)
    }
    tables = _merged_tokens(spellings, rows)
    return _lexicon("byte_pairs", tables, symbols, _spacing(ids["▁"], reference))


def _merged_tokens(
    spellings: Mapping[int, list[int]], merges: Sequence[tuple[int, int, int]]
) -> list[Array]:
    """A trie of the tokens that can arise, how each does, and the merges that they use."""
    from tokenkiln.tokenizers.kernels import IS_ODD, NONE, RANK, last_merges

    by_length = sorted(spellings, key=lambda number: len(spellings[number]))
    symbols = Ragged.from_rows([np.array(spellings[number]) for number in by_length], "int32")
    found = last_merges(symbols.values, symbols.offsets, *_table(merges))
    tokens, known = [[0] * 6] * (max(spellings) + 1), dict[str, int]()
    for number, (is_made, left, right, rank) in zip(by_length, found.tolist(), strict=True):
        if is_made:
            spelled = "".join(map(chr, spellings[number]))
            starts = (spelled[:end] for end in range(len(spelled) - 1, 0, -1))
            shorter = next((known[start] for start in starts if start in known), NONE)
            parts = [] if rank == NONE else [tokens[left], tokens[right]]
            is_odd = any(part[IS_ODD] or part[RANK] >= rank for part in parts)
            tokens[number], known[spelled] = (
                [left, right, rank, len(spelled), shorter, is_odd],
                number,
            )
    made = (
        (*tokens[number][:RANK], tokens[number][RANK] << 32 | number) for number in known.values()
    )
    used = _table([(left, right, merge) for left, right, merge in made if left != NONE])
    return [_trie(list(known.items()))[0], np.array(tokens, np.int32), *used]


def _spacing(space: int, reference: Engine) -> list[int]:
    """A space's symbol, whether a run of them is one, and whether one at the end stays."""
    single, double, bare, ended = reference.encode(["a a", "a  a", "a", "a "])
    return [space, np.array_equal(single, double), not np.array_equal(bare, ended)]


def _lexicon(kind: str, tables: list[Array], spell: _Spelling, spacing: list[int]) -> Lexicon:
    spellings = list(map(spell, map(chr, range(_PLANE))))
    alphabet = {
        "is_plain": np.array([spelling is not None for spelling in spellings]),
        "spellings": np.array(
            [symbol for spelling in spellings for symbol in spelling or ()], np.int32
        ),
        "bounds": offsets_from([len(spelling or ()) for spelling in spellings]),
        "spacing": np.array(spacing),
    }
    return Lexicon(kind, alphabet | {f"model.{at}": table for at, table in enumerate(tables)})


def _trie(pieces: Sequence[tuple[str, int]]) -> tuple[Array, int]:
    """With the last piece's node."""
    from tokenkiln.tokenizers.kernels import NONE, fill_trie

    pieces = [(piece, n) for piece, n in pieces if max(piece, default="") < chr(_MOST_PIECES)]
    nodes = len({piece[:end] for piece, _ in pieces for end in range(1, len(piece) + 1)})
    trie = np.full(1 << (3 * nodes // 2).bit_length(), NONE, np.int64)
    text = Ragged.from_rows([np.array(list(map(ord, piece))) for piece, _ in pieces], "int32")
    return trie, fill_trie(trie, text.values, text.offsets, np.array([n for _, n in pieces]))


def _table(rows: Sequence[tuple[int, int, int]]) -> list[Array]:
    from tokenkiln.tokenizers.kernels import NONE, fill_table

    keys, values = np.full((2, 1 << (2 * len(rows)).bit_length()), NONE, np.int64)
    fill_table(keys, values, np.array(rows, np.int64).reshape(-1, 3))
    return [keys, values]

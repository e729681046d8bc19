"""Learning a tokenizer's facts from its folder, and choosing its engine. One function a kind."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import cast

import orjson

from tokenkiln.store.files import digest_bytes, digest_json, files_under, hash_file
from tokenkiln.tokenizers.alphabets import save_alphabet
from tokenkiln.tokenizers.definition import (
    ROLES,
    Json,
    declared_specials,
    protect,
    read_definition,
    role_ids,
    unhide,
)
from tokenkiln.tokenizers.encoder import DEFINITION, FOLDER, PIECES, load_engine
from tokenkiln.tokenizers.engines import Engine, PythonEngine, SentencePieceEngine, TokenizersEngine
from tokenkiln.tokenizers.guard import hard_texts, same_ids, try_encode
from tokenkiln.tokenizers.lexicons import LEXICON, Lexicon, lexicon_of_definition, lexicon_of_pieces
from tokenkiln.tokenizers.split_points import Seams, seams_of_definition, seams_of_pieces
from tokenkiln.tokenizers.word_engine import WordEngine

Roles = dict[str, int | None]


@dataclass(frozen=True)
class Description:
    digest: str
    """Of what decides the ids, and nothing else."""
    size: int
    roles: Roles
    specials: dict[str, int]
    reference: str
    fast: str | None = None


def describe_definition(out: Path) -> Description:
    def load(definition: Json) -> tuple[str, TokenizersEngine]:
        text = orjson.dumps(definition)
        (out / DEFINITION).write_bytes(text)
        digest = digest_json([digest_bytes(text), version("tokenizers")])
        return digest, cast(TokenizersEngine, load_engine("tokenizers", digest, out))

    definition = read_definition(out / FOLDER)
    digest, reference = load(definition)
    backend = reference.tokenizer
    size = max(backend.get_vocab(with_added_tokens=True).values()) + 1
    roles = role_ids(out / FOLDER, backend.token_to_id, size)
    added = backend.get_added_tokens_decoder()
    special_ids = {number for number, token in added.items() if token.special}
    special_ids |= {*roles.values(), *map(backend.token_to_id, declared_specials(out / FOLDER))}
    specials = _by_spelling(special_ids, backend.id_to_token)
    if reachable := _reachable(reference, specials):
        protect(definition, reachable)
        digest, reference = load(definition)

    fast = fast_engine_for(out, digest, definition)
    return Description(digest, size, roles, specials, "tokenizers", fast)


def fast_engine_for(out: Path, digest: str, definition: Json) -> str | None:
    """The fastest that agrees with the reference on the hard texts. `out` holds the DEFINITION."""
    reference = cast(TokenizersEngine, load_engine("tokenizers", digest, out))
    texts = hard_texts([unhide(token["content"]) for token in definition["added_tokens"]])
    with suppress(ValueError):  # a kind of tokenizer that it refuses
        ids = try_encode(load_engine("fastokens", digest, out), texts)
        if ids and same_ids(ids, reference.encode(texts)):
            return "fastokens"
    seams = seams_of_definition(definition, reference.tokenizer)
    if not seams:
        return None
    return _word_engine(reference, seams, lexicon_of_definition(reference), texts, out)


def describe_pieces(out: Path) -> Description:
    model = (out / FOLDER / "tokenizer.model").read_bytes()
    engine = SentencePieceEngine(model)
    processor, size = engine.processor, len(engine.processor)

    def id_of(piece: str) -> int | None:
        number: int = processor.piece_to_id(piece)
        return number if processor.id_to_piece(number) == piece else None

    roles = role_ids(out / FOLDER, id_of, size)
    for role in ("bos", "eos", "pad", "unk"):
        if (
            roles[f"{role}_token_id"] is None
            and (token_id := getattr(processor, f"{role}_id")()) >= 0
        ):
            roles[f"{role}_token_id"] = token_id
    special_ids = {*filter(engine.is_special, range(size)), *roles.values()}
    specials = _by_spelling(special_ids, processor.id_to_piece)
    ordinary = {piece: id for piece, id in specials.items() if not engine.is_special(id)}
    if reachable := _reachable(engine, ordinary):
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        proto = ModelProto.FromString(model)
        for piece in reachable:
            proto.pieces[specials[piece]].type = ModelProto.SentencePiece.CONTROL
        model = proto.SerializeToString()
    (out / PIECES).write_bytes(model)
    digest = digest_json([digest_bytes(model), version("sentencepiece")])
    engine = SentencePieceEngine(model)
    seams, texts = seams_of_pieces(engine.processor), hard_texts(list(specials))
    fast = _word_engine(engine, seams, lexicon_of_pieces(engine), texts, out) if seams else None
    return Description(digest, size, roles, specials, "sentencepiece", fast)


def describe_python(out: Path) -> Description:
    files = {name: hash_file(path).digest for name, path in files_under(out / FOLDER).items()}
    digest = digest_json([version("transformers"), files])
    tokenizer = cast(PythonEngine, load_engine("python", digest, out)).tokenizer
    roles = {f"{role}_token_id": getattr(tokenizer, f"{role}_token_id") for role in ROLES}
    for role, stand_in in (("bos", tokenizer.cls_token_id), ("eos", tokenizer.sep_token_id)):
        if roles[f"{role}_token_id"] is None:
            roles[f"{role}_token_id"] = stand_in
    if hasattr(tokenizer, "backend_tokenizer"):  # transformers built one from the older files
        tokenizer.save_pretrained(out / FOLDER)
        return describe_definition(out)
    specials = _by_spelling(set(tokenizer.all_special_ids), tokenizer.convert_ids_to_tokens)
    vocabulary, reference = tokenizer.get_vocab(), load_engine("python", digest, out)
    fast = "alphabet" if save_alphabet(out, reference, vocabulary) else None
    return Description(digest, max(vocabulary.values()) + 1, roles, specials, "python", fast)


def _word_engine(
    reference: Engine, seams: Seams, lexicon: Lexicon | None, texts: list[str], out: Path
) -> str | None:
    """Its name, if it agrees with the reference with the hard texts on both sides of seams."""
    texts = [*texts, *(f"a{text} {text}.b" for text in texts[:4000])]
    expected = reference.encode(texts)
    for candidate in (lexicon, None):
        if (ids := try_encode(WordEngine(reference, seams, candidate), texts)) and same_ids(
            ids, expected
        ):
            seams.save(out)
            (out / LEXICON).unlink(missing_ok=True)  # from before tokens were added
            if candidate:
                candidate.save(out)
            return "words"
    return None


def _by_spelling(ids: set[int | None], spell: Callable[[int], str]) -> dict[str, int]:
    return {spell(number): number for number in sorted(n for n in ids if n is not None)}


def _reachable(engine: Engine, specials: dict[str, int]) -> set[str]:
    """The special tokens that their own spelling gives. One character is text, whatever else."""
    spelled = zip(specials.items(), engine.encode(list(specials)), strict=True)
    return {token for (token, number), ids in spelled if number in ids and len(token.strip()) > 1}

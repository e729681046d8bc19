"""Adding a recipe's tokens to a tokenizer's folder, after its last id."""

import os
from collections.abc import Sequence
from pathlib import Path

import orjson

from tokenkiln.tokenizers.definition import read_definition


def add_tokens(
    folder: Path, reference: str, ordinary: Sequence[str], special: Sequence[str]
) -> None:
    """A token that it has already keeps its id. Special ones come first, as in Axolotl."""
    adders = {"tokenizers": _to_definition, "sentencepiece": _to_pieces, "python": _to_python}
    adders[reference](folder, list(ordinary), list(special))


def _to_definition(folder: Path, ordinary: list[str], special: list[str]) -> None:
    from tokenizers import AddedToken, Tokenizer

    path = folder / "tokenizer.json"
    declared = orjson.loads(path.read_text("utf-8-sig"))
    added = {"added_tokens": read_definition(folder)["added_tokens"]}
    tokenizer = Tokenizer.from_str(orjson.dumps(declared | added).decode())
    tokenizer.add_special_tokens(special)
    known = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokenizer.add_tokens([AddedToken(t, normalized=False) for t in ordinary if t not in known])
    tokenizer.save(os.fspath(path))


def _to_pieces(folder: Path, ordinary: list[str], special: list[str]) -> None:
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    path, kinds = folder / "tokenizer.model", ModelProto.SentencePiece
    model = ModelProto.FromString(path.read_bytes())
    known = {each.piece for each in model.pieces}
    wanted = dict.fromkeys(special, kinds.CONTROL)
    wanted |= {
        token.replace(" ", "▁"): kinds.USER_DEFINED for token in ordinary if token not in wanted
    }
    model.pieces.extend(kinds(piece=t, type=kind) for t, kind in wanted.items() if t not in known)
    path.write_bytes(model.SerializeToString())


def _to_python(folder: Path, ordinary: list[str], special: list[str]) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    tokenizer.add_special_tokens({"extra_special_tokens": special}, False)
    tokenizer.add_tokens(ordinary)
    tokenizer.save_pretrained(folder)

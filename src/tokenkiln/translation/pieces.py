"""Text to a model's pieces and back. It needs no transformers, which takes seconds to import."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from tokenkiln.base.errors import RecipeError
from tokenkiln.store.files import read_json

END, UNKNOWN = "</s>", "<unk>"
_CONTROL = frozenset((END, UNKNOWN, "<s>", "<pad>"))
_SENTENCEPIECE_FILES = ("source.spm", "sentencepiece.bpe.model", "spiece.model")


class Vocabulary:
    """Pieces are strings. What the model lacks is UNKNOWN, and so is a spelled control token."""

    control: frozenset[str] = _CONTROL

    def __init__(self) -> None:
        self._lacks: dict[str, bool] = {}

    def encode(self, text: str) -> list[str]:
        return [UNKNOWN if piece in self.control else piece for piece in self._split(text)]

    def decode(self, pieces: Sequence[str]) -> str:
        text = self._join([piece for piece in pieces if piece not in self.control])
        return " ".join(text.split())

    def lacks(self, character: str) -> bool:
        """Whether the model would not see this character, or see another: x² as x2."""
        if character not in self._lacks:
            pieces, kind = self.encode(character), unicodedata.category(character)
            # The model's normaliser may make a space of a joiner, as it did in training.
            is_symbol = kind[0] in "SC" and kind != "Cf"
            is_symbol |= kind in ("No", "Nl", "Lm") or ord(character) > 0xFFFF
            is_symbol |= "\u2100" <= character <= "\u214f"  # ℝ and its like count as letters
            changes = is_symbol and self.decode(pieces) != character
            self._lacks[character] = UNKNOWN in pieces or changes
        return self._lacks[character]

    def _split(self, text: str) -> list[str]:
        raise NotImplementedError

    def _join(self, pieces: list[str]) -> str:
        return "".join(pieces).replace("▁", " ")


class _TokenizerJson(Vocabulary):
    def __init__(self, path: Path) -> None:
        from tokenizers import Tokenizer

        super().__init__()
        self._tokenizer = Tokenizer.from_file(str(path))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True
        added = self._tokenizer.get_added_tokens_decoder().values()
        self.control = _CONTROL | {token.content for token in added if token.special}

    def _split(self, text: str) -> list[str]:
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        return list(map(self._tokenizer.id_to_token, ids))

    def _join(self, pieces: list[str]) -> str:
        decoder = self._tokenizer.decoder
        return str(decoder.decode(pieces)) if decoder else super()._join(pieces)


class _SentencePiece(Vocabulary):
    def __init__(self, path: Path) -> None:
        from sentencepiece import SentencePieceProcessor

        super().__init__()
        self._processor = processor = SentencePieceProcessor(model_file=str(path))
        # Marian and M2M100 number their pieces in a file of their own, which may leave some out.
        self._known = set(
            read_json(path.with_name("vocab.json"))
            or map(processor.id_to_piece, range(processor.get_piece_size()))
        )

    def _split(self, text: str) -> list[str]:
        pieces = self._processor.encode(text, out_type=str)
        return [piece if piece in self._known else UNKNOWN for piece in pieces]

    def _join(self, pieces: list[str]) -> str:
        return super()._join([piece for piece in pieces if piece in self._known])  # no stray tag


def vocabulary_file(folder: Path, model: str) -> Path:
    for name in ("tokenizer.json", *_SENTENCEPIECE_FILES):
        if (folder / name).is_file():
            return folder / name
    raise RecipeError(
        f"The model {model} has no tokenizer.json or SentencePiece model. "
        "Save its tokenizer into the same folder."
    )


def load_vocabulary(folder: Path, model: str) -> Vocabulary:
    path = vocabulary_file(folder, model)
    try:
        return _TokenizerJson(path) if path.suffix == ".json" else _SentencePiece(path)
    except Exception as error:  # tokenizers raises nothing narrower
        raise RecipeError(f"Can't read {path} ({error}). Copy or download it again.") from error

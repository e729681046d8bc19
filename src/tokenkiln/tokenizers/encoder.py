"""The one interface to a prepared tokenizer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tokenkiln.base.errors import RecipeError
from tokenkiln.base.memory import model
from tokenkiln.records.ragged import Array, Ragged
from tokenkiln.store.files import UNKEYED, FileRef
from tokenkiln.store.workspace import Entry
from tokenkiln.tokenizers.alphabets import AlphabetEngine
from tokenkiln.tokenizers.engines import (
    Engine,
    PythonEngine,
    SentencePieceEngine,
    TokenizersEngine,
    fastokens_engine,
)
from tokenkiln.tokenizers.guard import SAMPLE_FRACTION, encode_mostly_fast, sample_agrees
from tokenkiln.tokenizers.lexicons import Lexicon
from tokenkiln.tokenizers.long_texts import STRETCH_CHARACTERS, encode_in_stretches
from tokenkiln.tokenizers.spec import TokenizerSpec
from tokenkiln.tokenizers.split_points import Seams
from tokenkiln.tokenizers.word_engine import WordEngine

FOLDER = "tokenizer"
CONFIG, OWN_CONFIG = f"{FOLDER}/tokenizer_config.json", "own_config.json"
DEFINITION, PIECES = "engine.json", "engine.model"
_MOST_LOADED = 4


def load_engine(name: str, digest: str, prepared: Path) -> Engine:
    """Load an engine from a prepared tokenizer's folder, once in each process."""
    loaded = model("tokenizers", dict[tuple[str, str], Engine])
    if (engine := loaded.get((name, digest))) is None:
        for oldest in list(loaded)[: 1 - _MOST_LOADED]:
            loaded.pop(oldest, None)
        engine = loaded[name, digest] = _load(name, digest, prepared)
    return engine


def _load(name: str, digest: str, prepared: Path) -> Engine:
    if name == "words":
        reference = "sentencepiece" if (prepared / PIECES).exists() else "tokenizers"
        return WordEngine(
            load_engine(reference, digest, prepared), Seams.load(prepared), Lexicon.load(prepared)
        )
    if name == "alphabet":
        return AlphabetEngine(prepared, load_engine("python", digest, prepared))
    if name == "python":
        return PythonEngine(prepared / FOLDER)
    if name == "sentencepiece":
        return SentencePieceEngine((prepared / PIECES).read_bytes())
    engine = fastokens_engine if name == "fastokens" else TokenizersEngine
    return engine((prepared / DEFINITION).read_text("utf-8"))


@dataclass(frozen=True)
class Encoder:
    """Text to ids, and nothing else: a new chat template or padding id doesn't change its key."""

    digest: str
    reference: str
    fast: str | None
    dtype: str
    checked_fraction: float
    prepared: Path = field(metadata=UNKEYED)

    def encode(self, texts: list[str]) -> tuple[Ragged, str]:
        """The reference's ids for each text, with nothing added, and the engine that gave them."""
        is_long = [len(text) > 2 * STRETCH_CHARACTERS for text in texts]
        if self.fast != "fastokens" or not any(is_long):
            return self._guarded(texts)
        short, engine = self._guarded(
            ["" if long else t for t, long in zip(texts, is_long, strict=True)]
        )

        def stretch(text: str) -> Array:
            return self._guarded([text])[0].values

        rows = [
            encode_in_stretches(text, stretch, self.decode) if long else ids
            for text, long, ids in zip(texts, is_long, short, strict=True)
        ]
        return Ragged.from_rows(rows, self.dtype), engine

    def _guarded(self, texts: list[str]) -> tuple[Ragged, str]:
        reference = self._engine(self.reference)
        ids = encode_mostly_fast(self._engine(self.fast), reference, texts) if self.fast else None
        if self.fast and ids and sample_agrees(reference, texts, ids, self.checked_fraction):
            return Ragged(ids.values.astype(self.dtype), ids.offsets), self.fast
        ids = reference.encode(texts)
        return Ragged(ids.values.astype(self.dtype), ids.offsets), self.reference

    def decode(self, ids: Sequence[int]) -> str:
        return self._engine(self.reference).decode(ids)

    def _engine(self, name: str) -> Engine:
        return load_engine(name, self.digest, self.prepared)


@dataclass(frozen=True)
class Tokenizer:
    """A prepared tokenizer. Pass a stage only the parts that it uses, so its key is exact."""

    name: str
    encoder: Encoder
    facts: dict[str, Any]
    """For the manifest: vocab_size, model_vocab_size, dtype, special_tokens, eos_token_id, ..."""
    files: dict[str, FileRef]
    """The output's tokenizer/ folder."""
    is_as_published: bool = False
    """Whether its name on the hub gives this very tokenizer."""
    with_own_class: dict[str, FileRef] = field(default_factory=dict)
    """What replaces `files` for ids that follow its class in transformers, as chat flows' do."""

    @classmethod
    def of(cls, prepared: Entry, spec: TokenizerSpec) -> "Tokenizer":
        facts = dict(prepared.facts["tokenizer"])
        fraction = 1.0 if spec.check == "all" else SAMPLE_FRACTION
        engines = prepared.facts["engines"]
        encoder = Encoder(
            facts["digest"],
            engines["reference"],
            engines["fast"],
            facts["dtype"],
            fraction,
            prepared.path,
        )
        files = {
            name: file for name, file in prepared.files().items() if name.startswith(f"{FOLDER}/")
        }
        changed = {CONFIG: prepared.file(OWN_CONFIG)} if OWN_CONFIG in prepared.checksums else {}
        return cls(spec.name, encoder, facts, files, spec.is_as_published, changed)

    def required_id(self, role: str, otherwise: str) -> int:
        """The id of a role such as `eos`, or an error that offers another setting too."""
        if (found := self.facts[f"{role}_token_id"]) is None:
            raise RecipeError(
                f"The tokenizer {self.name} has no {role.upper()} token. Name one with "
                f"`special_tokens: {{{role}_token: ...}}` or `{role}_token_id` in `tokenizer`, "
                f"or {otherwise}."
            )
        return int(found)

"""Keeping a fast engine honest, by comparing it with the reference."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from tokenkiln.records.ragged import Ragged
from tokenkiln.tokenizers.engines import Engine

SAMPLE_FRACTION = 0.002  # the reference is sixty times slower, so this adds about a tenth
_LEAST_SAMPLED_TOKENS = 500
_LONGEST_SAMPLED_TOKENS = 2**20  # the reference takes hundreds of bytes for each

_ATOMS = (
    *("", " ", "   ", "\t", "\n", "\r\n", "\n\n ", "\x00", "\x1f", "\x85", "\xa0", "\u2003"),
    *("\u200b", "\u2028", "\u3000", "\ufeff", "\ufffd", "\U0010ffff", "\u088f", "\u1df6\u0316"),
    *("'s", "'LL", "\u2019t", "word", "Mixed", "ÀÉ", "e\u0301", "ß", "İ", "ſ", "ﬁ", "Ａ", "_x"),
    *("7", "1234567", "3.14", "²", "Ⅷ", "٣٤", "...", "!?", "</", "▁", "Ġ", "##"),
    *("你好", "かな", "한글", "Жук", "ไทย", "हिन्दी", "👩\u200d🔬", "🇫🇮"),
)


def hard_texts(added_tokens: Sequence[str]) -> list[str]:
    """Every pair of the pieces at which engines tend to disagree, and added tokens in context."""
    pairs = [first + second for first in _ATOMS for second in _ATOMS]
    spelled = [f"{token} a{token}b  {token}\n" for token in added_tokens[:2000]]
    return [*pairs, *spelled, "".join(pairs), " " * 300 + "a", "ab" * 500]


def same_ids(first: Ragged, second: Ragged) -> bool:
    return np.array_equal(first.offsets, second.offsets) and np.array_equal(
        first.values, second.values
    )


def try_encode(engine: Engine, texts: list[str]) -> Ragged | None:
    try:
        return engine.encode(texts)
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException:  # a Rust panic is no Exception
        return None


def encode_mostly_fast(fast: Engine, reference: Engine, texts: list[str]) -> Ragged | None:
    """The reference takes only the texts that the fast engine refuses. None if that is most."""
    if (ids := try_encode(fast, texts)) is not None:
        return ids
    rows = [try_encode(fast, [text]) for text in texts]
    if 2 * rows.count(None) > len(rows):
        return None
    pairs = zip(texts, rows, strict=True)
    return Ragged.join([reference.encode([text]) if row is None else row for text, row in pairs])


def sample_agrees(reference: Engine, texts: list[str], ids: Ragged, fraction: float) -> bool:
    """Compare a sample that is seeded by the texts, so that a rerun makes the same choice."""
    draws = np.random.default_rng(xxh3_64_intdigest(ids.offsets.data)).random(len(texts))
    chosen = np.flatnonzero(draws < max(fraction, _LEAST_SAMPLED_TOKENS / (len(ids.values) + 1)))
    if fraction < 1:
        chosen = chosen[ids.lengths[chosen] <= _LONGEST_SAMPLED_TOKENS]
    return same_ids(reference.encode([texts[index] for index in chosen]), ids.take(chosen))

"""py3langid's model, run over many texts at once.

The library walks its automaton through one text's bytes in Python. Here numpy takes a step in all
the texts together, and one sparse product gives every text's scores.
"""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tokenkiln.base.memory import model
from tokenkiln.records.ragged import Array

_WINDOWS, _WINDOW_CHARACTERS = 4, 250
_BATCH_TEXTS, _BATCH_FEATURES = 2048, 16384
_SMALL_LETTERS = bytes(range(ord("a"), ord("z") + 1))
VARIETIES = {"zh": ("wuu", "yue"), "ar": ("ary", "arz"), "no": ("nn",), "he": ("hbo",)}
"""The model's finer labels. It takes all Hebrew with vowel points for Ancient Hebrew, hbo."""


class Identifier:
    def __init__(self) -> None:
        from py3langid.langid import MODEL_DIR, MODEL_FILE
        from py3langid.modelio import load_model

        weights, self._priors, classes, moves, rows, features = load_model(MODEL_DIR / MODEL_FILE)
        self.labels: list[str] = list(dict.fromkeys(classes))
        self._classes: list[str] = classes
        self._weights, self._moves = weights, np.asarray(moves)
        self._first_moves = np.asarray(rows).astype(np.int32) << 8
        self._features = np.array(features, np.int32)

    def identify(self, texts: Sequence[str], varieties: bool) -> tuple[list[str], Array]:
        """Each text's likeliest language, and its probability. zxx, if it has nothing to go by."""
        wider = (
            {}
            if varieties
            else {variety: code for code in VARIETIES for variety in VARIETIES[code]}
        )
        labels = [self.labels.index(wider.get(label, label)) for label in self._classes]
        best, scores = np.empty(len(texts), np.int64), np.empty(len(texts))
        for start in range(0, len(texts), _BATCH_TEXTS):
            batch = slice(start, start + _BATCH_TEXTS)
            by_class = self._chances(list(map(_excerpt, texts[batch])))
            chances = np.zeros((len(self.labels), len(by_class)))
            for label, column in zip(labels, by_class.T, strict=True):
                chances[label] += column
            best[batch], scores[batch] = chances.argmax(axis=0), chances.max(axis=0)
        return [self.labels[at] for at in best.tolist()], scores

    def _chances(self, texts: list[bytes]) -> Array:
        from scipy.sparse import csc_matrix

        lengths = np.array(list(map(len, texts)), np.int64)
        keys = self._walk(texts, lengths)
        keys.sort()
        keys = keys[np.searchsorted(keys, 0) :]
        firsts = np.flatnonzero(np.diff(keys, prepend=np.int32(-1)))
        counts = np.log1p(np.diff(firsts, append=len(keys)), dtype=np.float32)
        features, owners = np.divmod(keys[firsts], _BATCH_TEXTS)
        starts = np.flatnonzero(np.diff(features, prepend=np.int32(-1)))
        # By feature, so that each row of weights is read once.
        matrix = csc_matrix(
            (counts, owners, np.append(starts, len(owners))), (len(texts), len(starts))
        )
        scores = np.tile(self._priors, (len(texts), 1))
        # All at once would take 80 MB. The stretches are fixed, so no sum depends on other texts.
        fixed = np.arange(0, len(self._weights) + _BATCH_FEATURES, _BATCH_FEATURES)
        for bounds in pairwise(np.searchsorted(features[starts], fixed).tolist()):
            stretch = slice(*bounds)
            scores += matrix[:, stretch] @ self._weights[features[starts[stretch]]].astype(
                np.float32
            )
        is_none = np.array(self._classes) == "zxx"
        scores[np.bincount(owners, None, len(texts)) == 0] = np.where(is_none, 0, -np.inf)
        scores /= np.sqrt(np.maximum(lengths, 1))[:, None]
        odds = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def _walk(self, texts: list[bytes], lengths: Array) -> Array:
        """For each byte, the feature that ends there and its text, as one number. Or below 0."""
        order = np.argsort(-lengths, kind="stable").astype(np.int32)
        columns = np.array([texts[at] for at in order.tolist()], bytes)
        columns = columns.view(np.uint8).reshape(len(texts), -1).T.copy()
        longer = np.searchsorted(-lengths[order], -np.arange(lengths.max())).tolist()
        keys, states, at = np.empty(lengths.sum(), np.int32), np.zeros(len(texts), np.int32), 0
        for column, count in zip(columns, longer, strict=False):
            states = self._moves.take(self._first_moves.take(states[:count]) + column[:count])
            keys[at : at + count] = self._features.take(states) * _BATCH_TEXTS + order[:count]
            at += count
        return keys


def identifier() -> Identifier:
    return model("language", Identifier)


def _excerpt(text: str) -> bytes:
    """Windows from all through the text, since its start is often a menu or a licence."""
    if len(text) > _WINDOWS * _WINDOW_CHARACTERS:
        step = (len(text) - _WINDOW_CHARACTERS) // (_WINDOWS - 1)
        text = " ".join(text[n * step : n * step + _WINDOW_CHARACTERS] for n in range(_WINDOWS))
    text = text.lower() if _is_in_capitals(text) else text
    return unicodedata.normalize("NFC", text).encode()


def _is_in_capitals(text: str) -> bool:
    """The model knows few capitals. Such a text may still have some small letters, such as ß."""
    if 2 * len(text.encode().translate(None, _SMALL_LETTERS)) < len(text):  # as most texts are
        return False
    capitals = sum(map(str.isupper, text))
    return 5 * capitals > len(text) and capitals > sum(map(str.islower, text))

"""Telling the sentences that are in the target language already."""

from functools import cache
from threading import Lock
from typing import Any

from tokenkiln.translation.languages import iso_code

# The identifier's labels for a language, where it has several or another.
_LABELS = {"zh": ("zh", "wuu", "yue"), "ar": ("ar", "ary", "arz"), "nb": ("no", "nn")}
_LEAST_ODDS, _LEAST_PROBABILITY = 30, 0.3
_LEAST_IN_CONTEXT = 0.9
_EXCERPT = 1000
_loading = Lock()


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


class Recogniser:
    """In doubt, a sentence is in the source language."""

    def __init__(self, source: str, target: str) -> None:
        self._labels = [_LABELS.get(code, (code,)) for code in map(iso_code, (source, target))]
        with _loading:
            known = set(_identifier().labels)
        self._can_tell = self._labels[0] != self._labels[1] and all(
            known.intersection(label) for label in self._labels
        )

    def in_target(self, sentences: list[str]) -> list[bool]:
        """For one text's. A sentence too short to tell goes with the text."""
        if not (self._can_tell and sentences):
            return [False] * len(sentences)
        each = list(map(self._probabilities, sentences))
        if not any(target > source for source, target in each):
            return [False] * len(sentences)
        _, whole = each[0] if len(each) == 1 else self._probabilities(" ".join(sentences))
        return [
            (target >= _LEAST_PROBABILITY and target >= _LEAST_ODDS * source)
            or (whole >= _LEAST_IN_CONTEXT and target > source)
            for source, target in each
        ]

    def _probabilities(self, text: str) -> list[float]:
        ranked = dict(_identifier().rank(text[:_EXCERPT]))
        return [sum(ranked.get(label, 0.0) for label in labels) for labels in self._labels]

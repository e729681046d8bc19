"""Replacing many strings in one pass."""

from collections.abc import Mapping
from typing import Any

from ahocorasick_rs import AhoCorasick, MatchKind


class Replacer:
    """Of two strings that begin in one place, the longer counts."""

    def __init__(self, strings: Mapping[str, str]) -> None:
        self._strings, self._new = strings, list(strings.values())
        self._finder = AhoCorasick(list(strings), matchkind=MatchKind.LeftmostLongest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replacer, (self._strings,)

    def __call__(self, text: str) -> str:
        parts, done = [], 0
        for number, start, end in self._finder.find_matches_as_indexes(text):
            parts += [text[done:start], self._new[number]]
            done = end
        return "".join([*parts, text[done:]])

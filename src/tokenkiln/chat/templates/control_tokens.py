"""Telling the control tokens that a template writes from the same spellings in a message.

A spelling in a message is escaped before rendering and restored before encoding, so every control
token that is spelled out in between is the template's.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

ESCAPE, SPAN_EDGE = "\ufdd0", "\ufdd1"  # noncharacters
MARK_STEM = "~kiln"
TAG = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]{2,40}\]")
"""What a control token looks like, whether or not the tokenizer has it."""
_ESCAPED = re.compile(rf"(?:{ESCAPE}|\\ufdd0)([0-9a-f]{{6}});")
_SPACE = r"[^\S\x1c-\x1f]"  # white space as Rust's tokenizers define it


@dataclass(frozen=True)
class Controls:
    """A tokenizer's control tokens."""

    ids: Mapping[str, int]
    strip_left: tuple[str, ...] = ()
    """Those that swallow the white space before them."""
    strip_right: tuple[str, ...] = ()

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Splits rendered text into text, control, text, ..., text."""
        choices = (
            (f"(?:(?<!{_SPACE}){_SPACE}+)?" if token in self.strip_left else "")
            + re.escape(token)
            + (f"{_SPACE}*" if token in self.strip_right else "")
            for token in sorted(self.ids, key=len, reverse=True)
        )
        return re.compile(f"({'|'.join(choices) or '(?!)'})")

    def id_of(self, matched: str) -> int:
        return self.ids[matched if matched in self.ids else matched.strip()]


class Spellings:
    """Finds some strings in text, quickly where there are none."""

    def __init__(self, spellings: Iterable[str]) -> None:
        by_first: dict[str, list[str]] = {}
        for spelling in spellings:
            by_first.setdefault(spelling[0], []).append(re.escape(spelling))
        self._groups = [
            (first, re.compile("|".join(patterns))) for first, patterns in by_first.items()
        ]
        choices = "|".join(pattern.pattern for _, pattern in self._groups)
        self._starts = re.compile(f"(?={choices or '(?!)'}).", re.DOTALL)

    def occur_in(self, text: str) -> bool:
        for first, pattern in self._groups:  # noqa: SIM110 (a generator doubles the cost)
            if first in text and pattern.search(text):
                return True
        return False

    def escape(self, text: str) -> str:
        if not self.occur_in(text):
            return text
        return self._starts.sub(lambda match: f"{ESCAPE}{ord(match[0]):06x};", text)


def reserved_spellings(controls: Controls) -> list[str]:
    """All that a message must not be able to write. `\\ufdd0` is ESCAPE as ASCII JSON has it."""
    return [*controls.ids, ESCAPE, SPAN_EDGE, MARK_STEM, "\\ufdd0"]


def unescape(text: str) -> str:
    if ESCAPE in text or "\\ufdd0" in text:
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)
    return text

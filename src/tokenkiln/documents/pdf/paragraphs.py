"""Joining the lines that a page's width broke. The document's own words tell which hyphens stay."""

import re
from collections import Counter
from itertools import pairwise

from tokenkiln.base.scripts import UNSPACED, WIDE
from tokenkiln.documents.pdf.letters import BROKEN

_SENTENCE_ENDS = tuple(".!?:。！？।؟")
_GOES_ON = re.compile(
    r"""(?!\(?[ivx]+\))[("“„«‘「（]?[^\W\d](?![.)])|\d+,? [a-z]"""
)  # unlike a list's marker
_SHORTEST_FULL_LINE = 30
_HYPHENS = (BROKEN, "-", "\u2010", "\xad")
_WORD = re.compile(r"\w++(?:-\w++)*+")
_ADDRESS = re.compile(r"@|/\S*/")
_ALWAYS_WORDS = ("and", "und", "oder", "bzw", "sowie", "och", "eller", "og", "и", "или")
_MAYBE_ENDINGS = ("or", "to", "bis", "en", "of", "ja", "tai", "et", "ou")
_LONG_TEXT = 2000  # words, among which a text that is hyphenated shows it
_LONGEST_WORD = 200


def joined_pages(pages: list[list[str]]) -> str:
    """An empty line parts two pages, unless a sentence goes on."""
    pages = [lines for lines in pages if lines]
    parts = []
    for lines, next_page in zip(pages, [*pages[1:], [""]], strict=False):
        widths = [len(line) + len(WIDE.findall(line)) for line in lines]
        full = max(0.75 * sorted(widths)[len(lines) * 3 // 4], _SHORTEST_FULL_LINE)
        for at, (line, width) in enumerate(zip(lines, widths, strict=True), 1):
            if at < len(lines):
                parts.append(_ended(line, lines[at], is_full=width >= full) or f"{line}\n")
                continue
            start = next_page[0][:1]
            goes_on = start.islower() or (start.isalnum() and line.endswith(_HYPHENS))
            ended = (
                goes_on
                and not start.isupper()
                and _ended(line, next_page[0], is_full=width >= full)
            )
            parts.append(ended or f"{line.replace(BROKEN, '-')}\n\n")
    return _with_hyphens("".join(parts).strip()).replace("\xad", "")


def _ended(line: str, following: str, *, is_full: bool) -> str | None:
    """The line as the next one is joined to it, if it is."""
    if line.endswith("```"):
        return None
    if line.endswith(_HYPHENS) and line[-2:-1].isalnum() and following[:1].isalnum():
        return line[:-1] + ("\xad" if line[-1] == "\xad" else BROKEN)
    if line.endswith(BROKEN):
        return line
    if is_full and _GOES_ON.match(following) and not line.endswith(_SENTENCE_ENDS):
        return line + ("" if UNSPACED.match(line[-1]) else " ")
    return None


def _with_hyphens(text: str) -> str:
    pieces = text.split(BROKEN)
    if len(pieces) == 1:
        return text
    words = _Words(pieces)
    parts = [pieces[0]]
    for before, after in pairwise(pieces):
        parts += words.hyphen(before[-_LONGEST_WORD:], after[:_LONGEST_WORD]), after
    return "".join(parts)


def _halves(before: str, after: str) -> tuple[str, str]:
    left, right = re.match(r"\w*", before[: -_LONGEST_WORD - 1 : -1]), re.match(r"\w*", after)
    assert left and right
    return left[0][::-1], right[0]


class _Words:
    """Those that stand whole within a line."""

    def __init__(self, pieces: list[str]) -> None:
        self.written: Counter[str] = Counter()
        for at, piece in enumerate(pieces):
            self.written.update(
                _WORD.findall(piece)[at > 0 : None if at == len(pieces) - 1 else -1]
            )
        self.folded: Counter[str] = Counter()
        for word, count in self.written.items():
            parts = word.lower().split("-")
            for key in (*parts, *map("-".join, pairwise(parts))):
                self.folded[key] += count
        broken = ("".join(_halves(*pair)).lower() for pair in pairwise(pieces))
        self.breaks_words = self.written.total() < _LONG_TEXT or any(map(self.folded.get, broken))

    def hyphen(self, before: str, after: str) -> str:
        """What stands between two lines, of which the first ended in a hyphen."""
        left, right = _halves(before, after)
        token, following = re.split(r"\s", before)[-1], after.split()[1:2]
        whole, hyphenated = (self.folded[f"{left}{sign}{right}".lower()] for sign in ("", "-"))
        if "://" in token or "www." in token or not (left[-1:] + right[:1]).isalpha():
            return "-"
        if whole or hyphenated:
            return "" if whole > hyphenated else "-"
        if _ADDRESS.search(token + after.partition(" ")[0]):
            return "-"
        is_word = right in _ALWAYS_WORDS or (right in _MAYBE_ENDINGS and "-" in "".join(following))
        if is_word and after[len(right) :].startswith((" ", ". ")):
            return "- "  # as in north- and south-facing
        are_words = (
            self.folded[left.lower()] and self.written[right] and min(map(len, (left, right))) > 2
        )
        is_compound = token[: -len(left)].endswith("-") or after[len(right) :].startswith("-")
        is_name = len(left) == 1 or left.isupper() != right.isupper() or right.istitle()
        is_compound &= bool(self.written[right] or self.folded[left.lower()])
        is_kept = are_words or is_name or is_compound or not self.breaks_words
        return "-" if is_kept else ""

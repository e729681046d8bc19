"""Cutting repeated words out of a text, in whole sentences and lines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tokenkiln.base.scripts import ALPHABETS, in_brackets

_NO_ENDS = (r"\b[A-Za-z]", r"^\d", r"^\d\d", r"\b(?:Mr|Ms|Dr|St|vs)", r"\bMrs", r"\bProf")
_FULL_STOP = r"\." + "".join(rf"(?<!{word}\.)" for word in _NO_ENDS)
_THAI = f"[{in_brackets(*ALPHABETS)}]"  # and its neighbours, where a space ends a sentence
_END = re.compile(
    rf"(?:(?:{_FULL_STOP}|[!?…؟।۔።։])[\"'”’»)\]*]*(?=\s)"
    rf"|[。！？។။།]+[」』”’）]*|(?=\n)|(?<={_THAI})(?= +{_THAI}))"
    r"(\s*\n|\s*)",
    re.MULTILINE,
)
_WRAPPED_LINE = re.compile(r"\n[^\n]{40,120}[\w,] *\r?\Z")
_REST_OF_SENTENCE = re.compile(r"\n[ \t>]*(\w)(?:[^.!?\n]|\n(?!\s*\n)){0,1000}[.!?]")
_LONGEST_LINE = 125
Gap = tuple[int, int]
"""The white space after a sentence or a line, without the next line's indent."""


class Repeat(NamedTuple):
    """Some words that stand earlier, by where these words start."""

    before: int
    """The word before them, or else the start of their prose."""
    first: int
    last: int
    after: int
    """The word after them, or else the end of their prose."""


def without(text: str, repeats: Iterable[Repeat]) -> str:
    """The text without the sentences and lines that lie wholly in one of the repeats."""
    kept, done = [], 0
    for repeat in repeats:
        if (left := _opening(text, repeat)) and left < (right := _closing(text, repeat, left)):
            spaces = [text[slice(*gap)] for gap in (left, right)]
            is_inside = left[0] > 0 and right[1] < len(text)
            wider = max(spaces, key=lambda space: (space.count("\n"), len(space)))
            kept += [text[done : left[0]], wider if is_inside else ""]
            done = right[1]
    return "".join([*kept, text[done:]])


def _opening(text: str, repeat: Repeat) -> Gap | None:
    """The last gap before its first word, or else the first after that."""
    is_at_start = repeat.before == 0 and not any(map(str.isalnum, text[: repeat.first]))
    found = (0, 0) if is_at_start else None
    for gap in _gaps(text, repeat.before, repeat.after):
        if gap[1] > repeat.first:
            return found or gap
        found = gap
    return found


def _closing(text: str, repeat: Repeat, opening: Gap) -> Gap:
    """The first gap after its last word, or else the last before that."""
    if gap := next(_gaps(text, repeat.last + 1, repeat.after), None):
        return gap
    start, reach = repeat.last, _LONGEST_LINE
    while True:  # a long passage isn't searched whole
        start, reach = max(start - reach, opening[1]), 2 * reach
        gaps = list(_gaps(text, start, repeat.after))
        if len(gaps) > 1 or start == opening[1]:  # the first may be only the end of a gap
            return gaps[-1] if gaps else opening


def _gaps(text: str, start: int, stop: int) -> Iterator[Gap]:
    for end in _END.finditer(text, start, stop + 1):  # one more, for the ends that look ahead
        if end.end() <= stop and not (end[0] == "\n" and _is_wrapped(text, end.start())):
            yield end.span(1)
    if stop == len(text):
        yield stop, stop


def _is_wrapped(text: str, at: int) -> bool:
    """Whether this line feed only wraps a sentence, half of which would say something else."""
    rest = _REST_OF_SENTENCE.match(text, at)
    line = "\n" * (at < _LONGEST_LINE) + text[max(at - _LONGEST_LINE, 0) : at]
    return bool(rest and rest[1].islower() and _WRAPPED_LINE.search(line))

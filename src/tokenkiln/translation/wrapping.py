"""Sentences that are wrapped over several lines: joining them, and wrapping the result."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate, pairwise

from tokenkiln.base.scripts import UNSPACED
from tokenkiln.translation.layout import FUNCTION_WORD, Stretch, is_layout
from tokenkiln.translation.masking import protected_places

_BREAK = re.compile(r"\r?\n[ \t>]*")
_ENDS = re.compile(r"""[.!?:;…。！？：؟।]["'”’)\]*_]*$""")
_LABEL = re.compile(r"[A-Z]\w*(?: \w+)?:")
_LAST_WORD = re.compile(r"(?<![\w'’-])[^\W\d_]+,?$")
_NARROWEST, _WIDE, _WIDEST = 40, 55, 130
_MOST_LINES = 100


@dataclass(frozen=True)
class Prose:
    """One line, or several that a sentence runs over, with what lies between them."""

    lines: tuple[str, ...]
    breaks: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return " ".join(self.lines)

    def wrapped(self, translation: str) -> str:
        """With each break about as far through the text as it was, and none in code or maths."""
        if not self.breaks:
            return translation
        words = list(accumulate(len(line.split()) for line in self.lines))
        places = _places(translation)
        gaps, parts, start, last = len(places) + 1, [], 0, -1
        usable = [at for at, place in enumerate(places) if place]
        for number, (count, separator) in enumerate(zip(words, self.breaks, strict=False)):
            left = [at for at in usable if at > last]
            spare = left[: max(1, len(left) - (len(self.breaks) - number - 1))]
            wanted = count * gaps / words[-1] - 1
            last = min(spare, key=lambda at: abs(at - wanted), default=len(places))
            end, following = places[last] if last < len(places) else (len(translation),) * 2
            parts += [translation[start:end], separator]
            start = following
        return "".join(parts) + translation[start:]


def _places(text: str) -> list[tuple[int, ...]]:
    """Each gap between words; empty where a break would harm a span, or begin a list."""
    held = {at for start, stop in protected_places(text) for at in range(start + 1, stop)}
    gaps = re.finditer(rf"(?<=\S) +(?=\S)|(?<={UNSPACED.pattern})(?=[\u4e00-\u9fff])", text)
    return [
        () if gap.start() in held or is_layout(text[gap.end() : gap.end() + 12]) else gap.span()
        for gap in gaps
    ]


def unwrap(stretches: Iterable[Stretch]) -> Iterator[str | Prose]:
    """What is not prose stays text. It all adds up to the stretches."""
    lines: list[str] = []
    breaks: list[str] = []
    between, is_heading = "", False
    for text, is_prose in stretches:
        if not (is_prose and text):
            between += text
            continue
        may_go_on = 0 < len(lines) < _MOST_LINES and not is_heading
        if may_go_on and _BREAK.fullmatch(between) and _runs_on(lines[-1], text):
            breaks.append(between)
        else:
            yield from _paragraph(lines, breaks)
            yield between
            lines, breaks, is_heading = [], [], between.rstrip().endswith("#")
        lines.append(text)
        between = ""
    yield from _paragraph(lines, breaks)
    yield between


def _runs_on(line: str, following: str) -> bool:
    end = line[-40:].rstrip()
    if _ENDS.search(end) or line.endswith(("  ", "\\")) or " = " in end or _LABEL.match(following):
        return False
    last = found[0] if (found := _LAST_WORD.search(end)) and " " in line else ""
    if last.islower() and FUNCTION_WORD.fullmatch(last):
        return True
    if following[0].islower():
        return len(line.split()) >= 3
    is_full = len(line.encode()) >= _WIDE and len(line) <= _WIDEST
    return is_full and not line.istitle() and (end[-1:].isalpha() or end[-1:] in ",，、")


def _paragraph(lines: list[str], breaks: list[str]) -> Iterator[str | Prose]:
    """Short lines that never come to a full stop are a list or a poem."""
    is_sentence = lines and _ENDS.search(lines[-1][-20:].rstrip())
    pairs = pairwise(lines)
    if is_sentence or all(len(a) >= _NARROWEST and b[0].islower() for a, b in pairs):
        bare = [line.rstrip(" ") for line in lines[:-1]]
        gaps = (
            line[len(stripped) :] + gap
            for line, stripped, gap in zip(lines, bare, breaks, strict=False)
        )
        yield Prose((*bare, *lines[-1:]), tuple(gaps))
        return
    for line, separator in zip(lines, [*breaks, ""], strict=True):
        yield Prose((line,))
        yield separator

"""A page's lines and their places, with raised and lowered text in the line that it belongs to."""

import math
import re
from collections.abc import Iterator
from ctypes import byref, c_double
from dataclasses import dataclass
from typing import Any

from pypdfium2 import raw

from tokenkiln.documents.pdf.letters import BROKEN, font_of, letters_of, usual_letters
from tokenkiln.web.superscripts import scripted

_SMALLER = 0.86  # a script's size, as a share of its line's
_RAISED, _LOWERED = (0.15, 0.75), (-0.5, -0.08)  # and its baseline's shift
_SPACE = 0.15
_SHORTEST_SCRIPT = 3
_MONOSPACED = re.compile(
    rb"(?i)courier|consol|menlo|monaco|mono(?!type)|nimbusmon|(?:cm(?:sl|i)?|sf|ec|tx|1x)tt|zi4"
    rb"|(?:source|fira|cascadia)code|typewriter"
)


@dataclass(slots=True)
class Line:
    text: str
    top: float
    """From the page's top to its baseline, in points. The next is from there to the bottom."""
    bottom: float
    size: float
    width: float
    left: float = 0
    pitch: float = 0
    """The width of each letter, if all are in a monospaced font."""


@dataclass(slots=True)
class _Run:
    """Letters on one baseline."""

    text: str
    first: int
    last: int
    height: float
    size: float
    follows_break: bool


def lines_of(page: Any) -> list[Line]:
    text = page.get_textpage()
    letters = letters_of(text)
    shown = [at for at, letter in enumerate(letters) if letter.strip()]
    if not shown:
        return []
    geometry = _Geometry(text, shown[len(shown) // 2])
    left, low, right, high = page.get_bbox()
    edges = [geometry.turned(x, y)[1] for x in (left, right) for y in (low, high)]
    lines = []
    for main, runs in _by_line(_runs(letters, geometry), geometry):
        start, end = geometry.span(runs[0].first)
        width = abs(geometry.span(runs[-1].last)[1] - start)
        words = usual_letters(_written(main, runs, geometry)).rstrip()
        places = (at for at in range(runs[0].first, runs[-1].last + 1) if letters[at].strip())
        pitch = 0.0
        if words and all(_MONOSPACED.search(font_of(text, at)) for at in places):
            words, pitch = words.replace(BROKEN, "-"), end - start
        top, bottom = max(edges) - main.height, main.height - min(edges)
        lines.append(Line(words, top, bottom, main.size, width, start, pitch))
    return lines


class _Geometry:
    """Along the page's lines and across them, however the page is turned."""

    def __init__(self, text: Any, typical: int) -> None:
        self.raw, self._matrix, self._box = text.raw, raw.FS_MATRIX(), raw.FS_RECTF()
        raw.FPDFText_GetMatrix(self.raw, typical, self._matrix)
        quarters = round(math.atan2(self._matrix.b, self._matrix.a) / (math.pi / 2))
        self.cos, self.sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters]

    def turned(self, x: float, y: float) -> tuple[float, float]:
        return x * self.cos + y * self.sin, y * self.cos - x * self.sin

    def size(self, at: int) -> float:
        raw.FPDFText_GetMatrix(self.raw, at, self._matrix)
        scale = math.hypot(self._matrix.c, self._matrix.d)
        return abs(float(raw.FPDFText_GetFontSize(self.raw, at))) * scale

    def span(self, at: int) -> list[float]:
        raw.FPDFText_GetLooseCharBox(self.raw, at, box := self._box)
        return sorted((self.turned(box.left, box.top)[0], self.turned(box.right, box.bottom)[0]))

    def gap(self, before: _Run, after: _Run) -> float:
        return self.span(after.first)[0] - self.span(before.last)[1]


def _runs(letters: list[str], geometry: _Geometry) -> Iterator[_Run]:
    x, y = c_double(), c_double()
    across, sign = (y, geometry.cos) if geometry.cos else (x, -geometry.sin)
    origin, page, to_x, to_y = raw.FPDFText_GetCharOrigin, geometry.raw, byref(x), byref(y)
    run, is_broken, start = None, True, 0

    def ended(run: _Run, end: int) -> _Run:
        run.text = "".join(letters[start:end]).replace("\r", "").replace("\n", "")
        return run

    for at, letter in enumerate(letters):
        if letter in " \r\n":
            is_broken |= letter == "\n"
            continue
        origin(page, at, to_x, to_y)
        height = sign * across.value
        if not run or is_broken or abs(height - run.height) > 0.05 * run.size:
            if run:
                yield ended(run, at)
                start = at
            run = _Run("", at, at, height, geometry.size(at), is_broken)
        run.last, is_broken = at, letter == BROKEN
    if run:
        yield ended(run, len(letters))


def _script(run: _Run, main: _Run) -> bool | None:
    """Whether it is raised, if it is raised or lowered."""
    if run.size < _SMALLER * main.size:
        shift = (run.height - main.height) / main.size
        if _RAISED[0] < shift < _RAISED[1] or _LOWERED[0] < shift < _LOWERED[1]:
            return shift > 0
    return None


def _by_line(runs: Iterator[_Run], geometry: _Geometry) -> Iterator[tuple[_Run, list[_Run]]]:
    """Each line's run on the baseline, and all of its runs. PDFium ends a line at most scripts."""
    if not (main := next(runs, None)):
        return
    line = [main]
    for run in runs:
        last = line[-1]
        leads = len(line) == 1 and len(main.text.strip()) <= _SHORTEST_SCRIPT  # as in ¹⁴C
        leads = leads and _script(main, run) is not None
        is_level = abs(run.height - main.height) < 0.1 * main.size
        belongs = leads or _script(run, main) is not None or (is_level and last is not main)
        if not run.follows_break or (belongs and -3 < geometry.gap(last, run) / main.size < 2):
            line.append(run)
            if leads or (_script(run, main) is None and len(run.text) > len(main.text)):
                main = run
        else:
            yield main, line
            main, line = run, [run]
    yield main, line


def _written(main: _Run, runs: list[_Run], geometry: _Geometry) -> str:
    parts: list[tuple[bool | None, str]] = []
    for before, run in zip([None, *runs], runs, strict=False):
        if before and run.follows_break and geometry.gap(before, run) > _SPACE * main.size:
            parts[-1] = parts[-1][0], parts[-1][1].rstrip() + " "
        script = None if BROKEN in run.text else _script(run, main)
        earlier = parts.pop()[1] if parts and parts[-1][0] == script else ""
        parts.append((script, earlier + run.text))
    text = ""
    for script, part in parts:
        text += part if script is None else scripted(part, text, is_raised=script)
    return text

"""Running heads, feet and page numbers: what stands apart in a margin, and recurs there."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from statistics import median

from tokenkiln.documents.pdf.lines import Line

_DEEPEST = 0.2  # of the page's height, as in LaTeX's books
_USUAL_MARGIN = 72  # points
_OUTERMOST = 45  # where no text's body reaches
_APART = 1.9  # lines of a paragraph are 1.2 to 1.5 times their size apart
_MOST_ROWS = 3
_NUMBER = re.compile(r"\b\d{1,5}\b")
_PAGE_NUMBER = re.compile(
    r"(?i)\W*(?:(?:page|p\.|seite|página|pagina|стр\.|第)\s*)?\d+(?:\W+(?:\w{2,3}\W+)?\d+)?\W*页?"
)
_LONGEST = 200


def without_margins(pages: list[list[Line]]) -> list[list[Line]]:
    sizes = [line.size for lines in pages for line in lines]
    size, gone = median(sizes or [0]), set()
    for from_edge in (attrgetter("top"), attrgetter("bottom")):
        by_place = defaultdict(list)
        for number, lines in enumerate(pages):
            for line in _standing_apart(lines, from_edge, size):
                by_place[round(from_edge(line))].append((number, line))
        places = sorted(by_place)
        for place, following in pairwise(places):
            if following - place <= 2:
                by_place[following] += by_place.pop(place)
        for place, found in by_place.items():
            if _recurs(found, place, len(pages)):
                gone |= {id(line) for _, line in found}
    return [[line for line in lines if id(line) not in gone] for lines in pages]


def _standing_apart(
    lines: list[Line], from_edge: Callable[[Line], float], size: float
) -> list[Line]:
    """The rows nearest to an edge, up to a gap. One in large letters is a heading."""
    near = sorted(lines, key=from_edge)
    rows, count = 1, 0
    for at, line in enumerate(near):
        place = from_edge(line)
        is_heading = line.size > 1.25 * size and place > _OUTERMOST and not line.text.isdecimal()
        if place > _DEEPEST * (line.top + line.bottom) or rows > _MOST_ROWS or is_heading:
            break
        gap = from_edge(near[at + 1]) - place if at + 1 < len(near) else float("inf")
        rows += gap > size / 2
        if gap > _APART * size:
            count = at + 1
            if place + gap > _USUAL_MARGIN:
                break
    return near[:count] if count < len(near) or all(map(_is_bare, near)) else []


def _recurs(found: list[tuple[int, Line]], place: float, pages: int) -> bool:
    """Whether most lines at one height repeat another's words, or count the pages."""
    on_pages = len({number for number, _ in found})
    if on_pages < (min(2, pages) if all(_is_bare(line) for _, line in found) else 3):
        return False
    if pages == 1:
        return all(line.text == "1" for _, line in found)
    shapes = [_shapes(line, number, place) for number, line in found]
    counts = Counter(shape for of_line in shapes for shape in of_line)
    recurring = sum(any(counts[shape] > 1 for shape in of_line) for of_line in shapes)
    is_frequent = place < _USUAL_MARGIN or on_pages >= 0.3 * pages
    is_frequent |= all(_is_bare(line) for _, line in found)  # as on chapters' first pages
    return is_frequent and recurring >= 0.6 * len(found)


def _shapes(line: Line, page: int, place: float) -> set[str]:
    """Its words, and what is left of each number without the page's.

    Within the usual margins, `Answer: 4` is no page number: one stands alone, or far from words.
    """
    text = line.text.strip()[:_LONGEST]
    is_spread = line.width > 0.8 * line.size * len(text)
    if place >= _USUAL_MARGIN and not (is_spread or _is_bare(line)):
        return {text}
    return {text, *(f"#{int(number) - page}" for number in _NUMBER.findall(text))}


def _is_bare(line: Line) -> bool:
    return len(line.text) < 30 and bool(_PAGE_NUMBER.fullmatch(line.text))

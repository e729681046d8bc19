"""Code in a PDF: lines in a monospaced font, whose indents are only their places on the page."""

from dataclasses import replace
from itertools import groupby, pairwise

from tokenkiln.documents.pdf.lines import Line
from tokenkiln.web.code_blocks import fenced

_TYPEWRITTEN = 0.9  # the share of lines from which the font says nothing
_DEEPEST = 60  # letters; a line farther off is in another column
_BLANK, _APART = 1.5, 4  # the space between two baselines, in sizes of the font


def with_listings(pages: list[list[Line]]) -> list[list[Line]]:
    """Each run of two or more such lines becomes one fenced text."""
    is_code = [bool(line.pitch) for lines in pages for line in lines]
    if sum(is_code) > _TYPEWRITTEN * len(is_code):
        return pages
    return [[line for run in _runs(lines) for line in _listing(run)] for lines in pages]


def _runs(lines: list[Line]) -> list[list[Line]]:
    numbers = [0]
    for above, line in pairwise(lines):
        goes_on = above.pitch and line.pitch and 0 < line.top - above.top < _APART * line.size
        goes_on = goes_on and abs(line.left - above.left) < _DEEPEST * line.pitch
        numbers.append(numbers[-1] + (not goes_on))
    runs = groupby(zip(numbers, lines, strict=False), lambda pair: pair[0])
    return [[line for _, line in run] for _, run in runs]


def _listing(lines: list[Line]) -> list[Line]:
    if len(lines) < 2:
        return lines
    left = min(line.left for line in lines)
    step = min(line.top - above.top for above, line in pairwise(lines))
    texts = []
    for above, line in zip([lines[0], *lines], lines, strict=False):
        texts += [""] * (line.top - above.top > _BLANK * step)
        texts.append(" " * min(round((line.left - left) / line.pitch), _DEEPEST) + line.text)
    return [replace(lines[0], text=fenced("\n".join(texts)))]

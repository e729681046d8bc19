"""Cutting a line of prose into what the model is given. The parts always add up to the line."""

import re
from collections.abc import Iterator

from tokenkiln.translation.masking import HOLE, Masked, is_mark

Part = str | Masked
"""Text that stays as it is, or a segment to translate."""

_QUOTES = re.compile(r"[\"“”„«»()\[\]「」『』]|(?<!\w)['‘]|['’](?!\w)")
_LABEL = re.compile(rf"\s*{HOLE}[^{HOLE}]{{1,120}}(?:{HOLE}\s?[:：–—-]|[:：.!?]{HOLE})\s+")
_CLOSED_SENTENCE = re.compile(rf"[.!?]\s?{HOLE}\s+(?=[A-Z])")
# From the best place to cut to the worst. The first two end sentences in scripts that sentencex
# doesn't cut: Ethiopic, Khmer, Burmese, Tibetan and others.
_PAUSES = [
    re.compile(r"[።፧។៕။།॥।۔؟。！？]\s*|[.!?;]\s+"),
    re.compile(r"[,:،]\s+|[，、；：፣፤၊]\s*|\s[-–—]\s"),
]
_SPACE = re.compile(r"\s+")
_LEAD = re.compile(rf"(?:[\s,.;:!?)\]–—-](?!\w)|\s|[,;:)\]]|{HOLE})*")


def sentences(line: Masked, language: str) -> Iterator[Part]:
    places = {match.end() for match in _CLOSED_SENTENCE.finditer(line.text)}
    if (label := _LABEL.match(line.text)) and is_mark(line.spans[0]):  # **Term**: what it means
        places.add(label.end())
    places.update(_sentence_starts(line.text, language))
    for sentence in line.split(sorted(places)):
        yield from trimmed(sentence)


def _sentence_starts(text: str, language: str) -> Iterator[int]:
    text = text.replace(HOLE, "X")
    yield from _starts(text, language)
    # sentencex keeps a quotation whole, and of several sentences a model often drops one.
    if (unquoted := _QUOTES.sub(" ", text)) != text:
        for start in _starts(unquoted, language):
            if text[start - 1].isspace() and not text[start].islower():
                yield start


def _starts(text: str, language: str) -> Iterator[int]:
    from sentencex import segment

    end = 0
    for sentence in segment(language, text):
        # Found, not added up, so that a splitter that drops a character can't shift the rest.
        if (bare := sentence.strip()) and (start := text.find(bare, end)) >= 0:
            if end:
                yield start
            end = start + len(bare)


def trimmed(segment: Masked) -> Iterator[Part]:
    """Takes off the white space and the spans at either end, which need no stand-in."""
    if not segment.has_words:
        yield segment.original
        return
    text = segment.text
    lead = _LEAD.match(text)
    start, stop = lead.end() if lead else 0, len(text)
    while text[stop - 1] == HOLE or text[stop - 1].isspace():
        stop -= 1
    before = segment.cut(0, start)
    is_subject = text[start].islower() and before.text.endswith(f"{HOLE} ")
    if is_subject and not is_mark(before.spans[-1]):  # `len` counts the items
        start -= 2
    yield segment.cut(0, start).original
    yield segment.cut(start, stop)
    yield segment.cut(stop).original


def around_spans(segment: Masked) -> list[Part]:
    """The text between the spans, each stretch by itself."""
    edges = [edge for hole in re.finditer(HOLE, segment.text) for edge in hole.span()]
    return [part for stretch in segment.split(edges) for part in trimmed(stretch)]


def halves(segment: Masked, *, anywhere: bool) -> list[Part] | None:
    """Cut at the pause nearest the middle. With `anywhere`, else at a space or in a word."""
    size = len(segment.text)
    for pattern in [*_PAUSES, _SPACE] if anywhere else _PAUSES:
        ends = [match.end() for match in pattern.finditer(segment.text)]
        if places := [end for end in ends if size / 8 < end < size * 7 / 8]:
            middle = min(places, key=lambda place: abs(place - size / 2))
            break
    else:
        if not anywhere or size < 2:
            return None
        middle = size // 2
    return [part for half in segment.split([middle]) for part in trimmed(half)]

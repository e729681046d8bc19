"""Removing tables, in wikitext and in HTML."""

import re

from tokenkiln.wiki.marks import HOLE

_EDGE = re.compile(rf"\n[ \t:{HOLE}]*+(?:(\{{\|)|(\|\}}))")
_HTML_EDGE = re.compile(r"<(/?)(?i:table)\b[^<>]*+>")
_STRAY_ROW = re.compile(rf"\n[ {HOLE}]*+[|!][^\n]*+")


def drop_tables(text: str) -> str:
    """Templates open and close tables too, so a row may have no table, and a table no end."""
    if "{|" in text:
        text = _drop_wiki_tables(text)
    return _STRAY_ROW.sub("\n", _drop_html_tables(text))


def _drop_wiki_tables(text: str) -> str:
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    for edge in _EDGE.finditer(text):
        if edge[1]:
            opened.append(edge.start())
        elif opened:
            spans.append((opened.pop(), edge.end()))
    spans += [(start, start + 1 + len(_line_at(text, start + 1))) for start in opened]
    return _without(text, spans)


def _line_at(text: str, start: int) -> str:
    end = text.find("\n", start)
    return text[start:end] if end >= 0 else text[start:]


def _drop_html_tables(text: str) -> str:
    spans: list[tuple[int, int]] = []
    opened: list[int] = []
    for edge in _HTML_EDGE.finditer(text):
        if not edge[1]:
            opened.append(edge.start())
        elif opened:
            spans.append((opened.pop(), edge.end()))
    return _without(text, spans)


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    kept, position = [], 0
    for start, end in sorted(spans):
        if start >= position:
            kept.append(text[position:start])
            position = end
    return f"\n\n{HOLE}".join([*kept, text[position:]])

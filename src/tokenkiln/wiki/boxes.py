"""Removing what a template draws around prose: boxes, notices, notes and hidden text."""

import re

from tokenkiln.wiki.marks import HOLE, MISSING
from tokenkiln.wiki.site import HELP, PROJECT, Site
from tokenkiln.wiki.table_markup import drop_tables, without

_ELEMENT = re.compile(r"(?i)<(/?)(div|span|sup|small|strong|p|ul|center)(?=[\s>])([^<>]*+)>")
_NOT_PROSE = re.compile(
    r"(?i)display *: *none|visibility *: *hidden|float *: *(?:left|right)|position *: *absolute"
    r"|\b(?:class|id|role) *=[^=]{0,200}?(?:noprint|metadata|hatnote|dablink|rellink|nav|infobox"
    r"|mbox|stub|reference|sortkey|coordinates|geo-nondefault|geo-multi|noexcerpt|sidebar|thumb"
    r"|notice|\bnote\b|template-fact)"
)
_ERROR = re.compile(r"(?i)class *=[^=]{0,200}?\berror\b")
_HOLDS_PROSE = re.compile(r"(?i)quot|poem|col(?:umn|s?\b)|plainlist|cita|zitat")
_NOTE = re.compile(
    r"(?<!\[)\[(?!\[)|\[\[\[|&#91;|&#x5[bB];|&lbrack;|\?|[^\W\d]{3}\W{0,4}\]\]|\[\[#"
)
_UNFILLED = re.compile(r"\{\{\{[^{}]*+\}\}\}")
_CATEGORY_OR_FILE = r"\[\[[^\[\]|:]{1,40}+:[^\[\]]*+\]\]"
_EDGES = re.compile(rf"<[^<>]*+>|{_CATEGORY_OR_FILE}|{HOLE}")
_NOTICE = re.compile(
    r"^[:;]|^''(?!').*''\W{0,3}$"  # indented or in italics, as a hatnote is
    r"|^[^\[\].:]{0,40}:?\W{0,6}\[\[[^\[\]]*+\]\]\W{0,3}(?<![.。])$(?<=\]\]|'')"  # a pointer
    r"|\]\]\W{0,3}(?:[•·|]|&bull;|&middot;|&nbsp;[•·])\W{0,3}\[\["  # a row of links
)


class Furniture:
    def __init__(self, site: Site) -> None:
        names = "|".join(map(re.escape, {"wikipedia", *site.names_of(PROJECT, HELP)}))
        self._about_the_wiki = re.compile(rf"(?i)action=edit|\[\[:?(?:{names}):")

    def remove(self, text: str, *, is_block: bool) -> str:
        """`is_block` is for a template on a line of its own, where notices and boxes stand."""
        if "{{{" in text:
            text = _UNFILLED.sub(MISSING, text)
        if "<" in text:
            text = _without_elements(text, is_block)
        if "{|" in text or "<table" in text:
            text = drop_tables(f"\n{text}")
        if not is_block:
            return text
        return "\n".join(HOLE if self._is_notice(line) else line for line in text.split("\n"))

    def only_points_at_the_wiki(self, text: str) -> bool:
        """As a tag such as [source?] does, which links to a page of rules."""
        return bool(self._about_the_wiki.search(text)) and not any(map(str.isalpha, bare(text)))

    def _is_notice(self, line: str) -> bool:
        if line.startswith(("*", "#", "=")):
            return False
        return bool(self._about_the_wiki.search(line) or _NOTICE.search(bare(line)))


def bare(text: str) -> str:
    """Without tags, categories and files."""
    return _EDGES.sub("", text).strip()


def _without_elements(text: str, is_block: bool) -> str:
    opened: dict[str, list[re.Match[str]]] = {}
    spans = []
    for tag in _ELEMENT.finditer(text):
        alike = opened.setdefault(name := tag[2].lower(), [])
        if not tag[1]:
            alike += [] if tag[3].endswith("/") else [tag]
        elif alike:
            start = alike.pop()
            is_box = is_block and name == "div" and "=" in start[3]
            if (
                _NOT_PROSE.search(start[3])
                or (is_box and not _HOLDS_PROSE.search(start[3]))
                or (
                    name == "sup"
                    and _NOTE.search(text, start.end(), min(tag.start(), start.end() + 200))
                )
            ):
                spans.append((start.start(), tag.end(), HOLE))
            elif _ERROR.search(start[3]):
                spans.append((start.start(), tag.end(), MISSING))
    return without(text, spans)

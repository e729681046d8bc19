"""An EPUB book's chapters, in the order of its spine."""

import posixpath
import re
from collections.abc import Callable
from functools import cache
from urllib.parse import unquote
from xml.etree import ElementTree

from turbohtml import Document

from tokenkiln.documents.packages import opened, whole_text
from tokenkiln.records.rows import BadRow
from tokenkiln.web.missing import Counts
from tokenkiln.web.trees import parse_page, with_end_tags

MAX_BOOK_BYTES = 64 * 2**20
_PAGE_TYPES = ("application/xhtml+xml", "text/html")
_NO_RULES = re.compile(r"(?s)/\*.*?(?:\*/|\Z)|@[^{};]*+(?:;|\{(?:[^{}]|\{[^{}]*+\})*+\})")
_RULE = re.compile(r"(?<![^}])([^{}]++)\{([^{}]*+)\}")
_TELLING = re.compile(r"(?<![\w-])(?:display|vertical-align|list-style-type)\s*:[^;]*")
_SHOWN_OTHERWISE = re.compile(r"none|super|sub\b|lower-|upper-")
_SIMPLE = re.compile(r"(?:[a-zA-Z][a-zA-Z\d]*)?\.[a-zA-Z_][\w-]*")
_MOST_RULES = 200
Rules = list[tuple[str, str]]


def epub_text(data: bytes, counts: Counts) -> str:
    with opened(data, "EPUB book", MAX_BOOK_BYTES) as package:
        container = ElementTree.fromstring(package.read("META-INF/container.xml"))
        listing = container.findall(".//{*}rootfile")[0].attrib["full-path"]
        names = _spine(ElementTree.fromstring(package.read(listing)), listing)
        if "META-INF/encryption.xml" in package.names:
            locked = ElementTree.fromstring(package.read("META-INF/encryption.xml"))
            references = locked.iterfind(".//{*}CipherReference")
            if any(unquote(reference.get("URI", "")) in names for reference in references):
                raise BadRow("the book is encrypted; use a copy without DRM")

        @cache
        def sheet(name: str) -> Rules:
            css = package.read(name) if name in package.names else b""
            return _rules(css.decode(errors="replace"))

        chapters = (
            _styled(parse_page(with_end_tags(package.read(name))), name, sheet) for name in names
        )
        return whole_text(chapters, counts)


def _spine(book: ElementTree.Element, listing: str) -> list[str]:
    items = {item.get("id"): item.attrib for item in book.iterfind("{*}manifest/{*}item")}
    in_order = (items[reference.get("idref")] for reference in book.iterfind("{*}spine/{*}itemref"))
    return [
        _beside(listing, item["href"])
        for item in in_order
        if item.get("media-type") in _PAGE_TYPES and "nav" not in item.get("properties", "").split()
    ]


def _beside(name: str, link: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(link)))


def _styled(chapter: Document, name: str, sheet: Callable[[str], Rules]) -> Document:
    """Books raise and hide text by classes of any name, so those rules move into `style`."""
    rules: Rules = []
    for node in chapter.select("link[rel=stylesheet],style"):
        rules += sheet(_beside(name, link)) if (link := node.attr("href")) else _rules(node.text)
    for selector, style in rules[:_MOST_RULES]:
        for node in chapter.select(selector):
            node.attrs["style"] = f"{node.attr('style') or ''};{style}"
    return chapter


def _rules(css: str) -> Rules:
    """Those for one class that bear on the text. A later one overrules an earlier."""
    styles = {
        (selector, declaration.partition(":")[0].strip()): declaration
        for selectors, declarations in _RULE.findall(_NO_RULES.sub("", css))
        for declaration in _TELLING.findall(declarations)
        for selector in map(str.strip, selectors.split(","))
        if _SIMPLE.fullmatch(selector)
    }
    return [(key[0], style) for key, style in styles.items() if _SHOWN_OTHERWISE.search(style)]

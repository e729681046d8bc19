"""Leaving in a page's tree what its reader sees as text, in the tags that say how it looks."""

import re
from itertools import islice

from turbohtml import Element, Text

from tokenkiln.web.classes import Classes
from tokenkiln.web.symbol_font import from_symbol_font

_BESIDE_THE_TEXT = (
    *("headerlink", "mw-editsection", "katex-html", "footnote-back", "footnote-backref"),
    *("reversefootnote", "mw-cite-backlink"),
)
_FOR_SCREEN_READERS = (
    *("sr-only", "visually-hidden", "visuallyhidden", "screen-reader-text", "screen-reader-only"),
    *("a-offscreen", "element-invisible", "show-for-sr"),
)
_MARKS = (
    *("pagenum", "pageno", "pagebreak", "fnanchor", "noteref", "footnote-ref", "footnote-anchor"),
    *("footnote-reference", "mw-ref"),
)
_MARK_ROLES = re.compile(r"\b(?:noteref|pagebreak|backlink)\b")
_LONGEST_MARK = 20
_RAISED = {"sup": ("sup", "super", "superscript"), "sub": ("subscript",)}
_STYLED = (
    r"[hidden],font[face],[epub\:type],[role^=doc-],"
    "[style]:is([style*=none i],[style*=hidden i],[style*=vertical i],"
    "[style*=symbol i],[style*=pre i])"
)
_LOOKS = re.compile(
    r"(?i)(?<![\w-])(?:(display\s*:\s*none|visibility\s*:\s*hidden)|vertical-align\s*:\s*(su[bp])"
    r"|(font-family\s*:\s*['\"]?symbol['\"]?\s*(?:;|$))|(white-space\s*:\s*pre\s*(?:;|$))"
    r"|(user-select\s*:\s*none))"
)
_OPENS = re.compile(
    r"(?i)accord|collaps|toggle|expand|tab(?!le)|pane|faq|answer|solution|proof|spoiler|more"
    r"|slide|drawer|^S:\w+$"  # the last is a part that React moves into place
)
_IN_A_LINE = frozenset(("span", "a", "b", "i", "em", "strong", "small", "font", "sup", "sub"))
_LONGEST_ASIDE = 1500  # characters
_CELLS = ("td", "th")


def keep_visible(body: Element, classes: Classes) -> list[Element]:
    """Returns the hidden parts that stay, since the reader can open them."""
    for node in classes.select(body, _BESIDE_THE_TEXT):
        node.extract()
    for node in classes.select(body, _FOR_SCREEN_READERS):
        cell = node.closest("td,th")
        is_alone = cell and not any(islice(cell.stripped_strings, 1, None))
        if not is_alone:  # or it says what an icon shows
            node.extract()
    for node in classes.select(body, _MARKS):
        _remove_mark(node)
    for tag, names in _RAISED.items():
        for node in classes.select(body, names):
            if node.tag == "span":
                node.tag = tag
    folded = []
    for node in body.select(_STYLED):
        if _MARK_ROLES.search(f"{node.attr('epub:type')} {node.attr('role')}"):
            _remove_mark(node)
        is_hidden = node.attr("hidden") is not None
        for found in _LOOKS.finditer(node.attr("style") or ""):
            is_hidden |= bool(found[1])
            _apply(node, found)
        if node.tag == "font" and (node.attr("face") or "").lower() == "symbol":
            _read_as_symbols(node)
        if is_hidden and _can_be_opened(node):
            folded.append(node)
        elif is_hidden:
            _hide(node)
    return folded


def _apply(node: Element, look: re.Match[str]) -> None:
    if look[2] and node.tag in _IN_A_LINE:
        if node.tag == "a":
            node.wrap_children(Element(look[2].lower()))
        elif not node.select_one("sup,sub") and not node.closest("sup,sub"):
            node.tag = look[2].lower()
    elif look[3]:
        _read_as_symbols(node)
    elif look[4] and node.tag in ("div", "p", "code") and "\n" in node.text.strip():
        node.tag = "pre"
    elif look[5] and node.text.strip().isdecimal() and node.closest("pre,code"):
        node.clear()  # a line's number


def _remove_mark(node: Element) -> None:
    """Of a note or of a page. One that was never closed holds more."""
    if len(node.text.strip()) <= _LONGEST_MARK:
        node.extract()


def _hide(node: Element) -> None:
    if node.tag in _CELLS and "visibility" in (node.attr("style") or ""):
        node.clear()  # it keeps its column
    else:
        node.extract()


def _can_be_opened(node: Element) -> bool:
    """A tab, a folded answer, or a part of the page that waits for its script."""
    if node.tag in _IN_A_LINE and not _OPENS.search(node.attr("class") or node.attr("id") or ""):
        return False
    if node.attr("hidden") == "until-found" or node.attr("aria-labelledby"):
        return True
    named = [node, parent] if type(parent := node.parent) is Element else [node]
    names = (each.attr(name) or "" for each in named for name in ("class", "id", "role"))
    return any(map(_OPENS.search, names)) or len(node.text) > _LONGEST_ASIDE


def _read_as_symbols(node: Element) -> None:
    for text in node.descendants:
        if type(text) is Text:
            text.data = from_symbol_font(text.data)

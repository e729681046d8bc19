"""Leaving in a page's tree what its reader sees as text, in the tags that say how it looks."""

import re
from itertools import islice

from turbohtml import Element

from tokenkiln.web.classes import Classes
from tokenkiln.web.looks import (
    IN_A_LINE,
    STYLED,
    apply_looks,
    bracket_sum,
    looks_of,
    read_as_symbols,
    surround,
)

_BESIDE_THE_TEXT = (
    *("headerlink", "mw-editsection", "katex-html", "footnote-back", "footnote-backref"),
    *("reversefootnote", "mw-cite-backlink", "Inline-Template"),
    *("ltx_note_mark", "ltx_tag_note", "ltx_note_type"),
)
_LINKS_TO_HEADINGS = ("anchor", "header-anchor", "heading-anchor", "anchor-link", "hash-link")
_SIDE_NOTES = ("sidenote", "marginnote", "ltx_note_content")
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
_STYLED = rf"[hidden],font[face],[epub\:type],[role^=doc-],{STYLED}"
_OPENS = re.compile(
    r"(?i)accord|collaps|toggle|expand|tab(?!le)|pane|faq|answer|solution|proof|spoiler|more"
    r"|slide|drawer|^S:\w+$"  # the last is a part that React moves into place
)
_OPENERS = "button,[aria-expanded],[aria-controls],[role=button]"
_SHORTEST_ANSWER = 100  # characters
_NO_DIGITS = re.compile(r"\D")
_DECIMAL = re.compile(r"\d[.,]\d")
_LONGEST_ASIDE = 1500  # characters
_CELLS = ("td", "th")


def keep_visible(body: Element, classes: Classes) -> list[Element]:
    """Returns the hidden parts that stay, since the reader can open them."""
    for node in classes.select(body, _BESIDE_THE_TEXT):
        node.extract()
    for node in classes.select(body, _FOR_SCREEN_READERS):
        _leave_to_the_eye(node)
    for node in classes.select(body, _MARKS):
        _remove_mark(node)
    for node in classes.select(body, _LINKS_TO_HEADINGS):
        if node.text.strip() in ("#", "¶", "§", "🔗", "\u200b"):
            node.extract()
    for node in classes.select(body, _SIDE_NOTES):
        if node.tag == "span" and node.text.strip():
            surround(node, " (", ")")
    _mark_drawn_maths(body, classes)
    folded = []
    for node in body.select(_STYLED):
        looks, is_hidden = looks_of(node.attr("style") or ""), node.attr("hidden") is not None
        if (role := node.attr("epub:type") or node.attr("role")) and _MARK_ROLES.search(
            f"{role} {node.attr('role')}"
        ):
            _remove_mark(node)
        if node.tag == "font" and (node.attr("face") or "").lower().split(",")[0] == "symbol":
            read_as_symbols(node)
        is_hidden |= "hidden" in looks
        if looks and node.parent:
            apply_looks(node, looks)
        if is_hidden and _can_be_opened(node):
            folded.append(node)
        elif is_hidden:
            _hide(node)
    return folded


def _leave_to_the_eye(spoken: Element) -> None:
    """Text for screen readers goes, unless it says what only an icon or the layout shows."""
    text = spoken.text.strip()
    if text in ("/", "+", ".", ",", "-", "–", "−"):
        return
    twin = spoken.next_sibling
    if type(twin) is Element and twin.attr("aria-hidden") and _DECIMAL.search(text):
        is_same = _NO_DIGITS.sub("", twin.text) == _NO_DIGITS.sub("", text)
        if is_same and not _DECIMAL.search(twin.text):  # a price whose cents are drawn small
            twin.extract()
            return
    cell = spoken.closest("td,th")
    if not cell or any(islice(cell.stripped_strings, 1, None)):
        spoken.extract()


def _mark_drawn_maths(body: Element, classes: Classes) -> None:
    """What the usual style sheets raise, lower or stack."""
    for tag, names in _RAISED.items():
        for node in classes.select(body, names):
            if node.tag == "span":
                node.tag = tag
    for node in classes.select(body, ("sub",)):
        if node.tag == "span" and node.text.isdecimal():
            node.tag = "sub"
    for stack in classes.select(body, ("template-chem2-su",)):
        if len(scripts := stack.select("span")) == 2:
            scripts[0].tag, scripts[1].tag = "sup", "sub"
            stack.append(scripts[0].extract())
    for fraction in classes.select(body, ("frac", "sfrac")):
        for part in fraction.select(".num,.den"):
            bracket_sum(part)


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
    if node.tag in IN_A_LINE and not _OPENS.search(node.attr("class") or node.attr("id") or ""):
        return False
    if node.attr("hidden") == "until-found" or node.attr("aria-labelledby"):
        return True
    named = [node, parent] if type(parent := node.parent) is Element else [node]
    names = (
        each.attr(name) or ""
        for each in named
        for name in each.attrs
        if name in ("class", "id", "role") or name.startswith("data-")
    )
    if any(map(_OPENS.search, names)) or (size := len(node.text)) > _LONGEST_ASIDE:
        return True
    before = next((each for each in node.previous_siblings if type(each) is Element), None)
    if size < _SHORTEST_ANSWER or not before:
        return False
    is_asked = before.text.rstrip().endswith(("?", "？"))
    return is_asked or before.matches(_OPENERS) or bool(before.select_one(_OPENERS))

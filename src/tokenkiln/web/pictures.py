"""What stands for a picture or a control in the text."""

import re

from turbohtml import Element, Node, Text

from tokenkiln.wiki.marks import MISSING

PICTURES = frozenset(("img", "svg", "object", "embed", "canvas", "input", "select"))
_GOES_ON = re.compile(r"\s*(?:[^\W\d_]|[,.;:?)。，、])")
_FLOATS = re.compile(r"(?i)left|right|float|icon|logo|avatar|flag|smil|emo[jt]")
_NO_WORDS = re.compile(
    r"(?i).*\.(png|gif|svg|jpe?g|webp)|(inline)?\W*(image|img|pic|graphic|eq).*|art"
)
_LONGEST_ALT = 30
_TALLEST = 100  # pixels


def stand_in(node: Element, tag: str, pieces: list[str]) -> str:
    """`pieces` is the text before it. Only one in mid-sentence is a word: its `alt`, or MISSING."""
    if tag == "input":
        is_box = node.attr("type") == "checkbox" and node.attr("disabled") is not None
        return ("☐ " if node.attr("checked") is None else "☒ ") if is_box else ""
    if not pieces:
        return ""
    alt = (node.attr("alt") or "").strip()
    if alt and len(alt) < 8 and not alt.isascii() and not any(map(str.isalnum, alt)):
        return alt  # an emoji
    before = pieces[-1].rstrip()[-1:]
    if not (before.isalnum() or before in tuple(",=(，")) or not _is_a_word(node):
        return (
            " " if before.isalnum() and pieces[-1][-1] == before and _touches_a_word(node) else ""
        )
    return alt if 0 < len(alt) <= _LONGEST_ALT and not _NO_WORDS.fullmatch(alt) else MISSING


def words_of_cell(cell: Element) -> list[str]:
    """Of one with no text, such as a tick in a table that compares things."""
    alts = ((picture.attr("alt") or "").strip() for picture in cell.select("img"))
    return [f"{alt} " for alt in alts if len(alt) <= _LONGEST_ALT and not _NO_WORDS.fullmatch(alt)]


def _text_after(node: Node) -> str:
    if not node.next_sibling and type(node.parent) is Element and node.parent.tag == "span":
        node = node.parent
    return after.data if type(after := node.next_sibling) is Text else ""


def _touches_a_word(node: Element) -> bool:
    return _text_after(node)[:1].isalnum()


def _is_a_word(node: Element) -> bool:
    """Whether the sentence goes on after it, and it is no ornament, and no figure beside it."""
    goes_on = _GOES_ON.match(_text_after(node))
    if not goes_on or goes_on[0][-1].isupper() or node.attr("aria-hidden") or node.tag == "select":
        return False
    height = node.attr("height") or ""
    if height.isdecimal() and not 1 < int(height[:9]) <= _TALLEST:
        return False
    return not any(_FLOATS.search(node.attr(name) or "") for name in ("align", "class", "style"))

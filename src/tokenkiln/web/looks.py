"""What an element's `style` says of how its text is drawn, in the tags that say the same."""

import re
from functools import lru_cache

from turbohtml import Element, Text

from tokenkiln.web.symbol_font import from_symbol_font

STYLED = (
    "[style]:is(span,[style*=none i],[style*=hidden i],[style*=vertical i],"
    "[style*=symbol i],[style*=pre i])"
)
IN_A_LINE = frozenset(("span", "a", "b", "i", "em", "strong", "small", "font", "sup", "sub"))
_LOOKS = re.compile(
    r"(?i)(?<![\w-])(?:(?P<hidden>display\s*:\s*none|visibility\s*:\s*hidden)"
    r"|(?:vertical-align|font-variant-position)\s*:\s*(?:(?P<sup>sup)|(?P<sub>sub))"
    r"|(?P<up>(?:top\s*:\s*-|(?:bottom|vertical-align)\s*:\s*)0*\.?[1-9])"
    r"|(?P<down>(?:top\s*:\s*|(?:bottom|vertical-align)\s*:\s*-)0*\.?[1-9])"
    r"|(?P<small>font-size\s*:\s*(?:0?\.\d+r?em|\d\d(?:\.\d+)?%|smaller|x+-small))"
    r"|(?P<symbol>font-family\s*:\s*['\"]?symbol['\"]?\s*(?:[;,]|$))"
    r"|white-space\s*:\s*(?:(?P<lines>pre-)|(?P<pre>pre))"
    r"|(?P<block>display\s*:\s*block)|(?P<uncopied>user-select\s*:\s*none)"
    r"|(?P<overline>text-decoration(?:-line)?\s*:\s*overline)|(?P<bar>border-top\s*:\s*[.\d]))"
)
_LONGEST_SCRIPT = 8  # characters


@lru_cache(maxsize=2**10)
def looks_of(style: str) -> frozenset[str | None]:
    """By the names of the pattern's groups."""
    return frozenset(found.lastgroup for found in _LOOKS.finditer(style))


def apply_looks(node: Element, looks: frozenset[str | None]) -> None:
    if "symbol" in looks:
        read_as_symbols(node)
    if "uncopied" in looks and node.text.strip().isdecimal() and node.closest("pre,code"):
        node.clear()  # a line's number
    if "pre" in looks or "lines" in looks:
        _keep_lines(node, is_wrapped="lines" in looks)
    if node.tag not in IN_A_LINE:
        return
    is_moved = "small" in looks and len(node.text) <= _LONGEST_SCRIPT and _before(node).isalnum()
    if "sup" in looks or (is_moved and "up" in looks):
        _make_script(node, "sup")
    elif "sub" in looks or (is_moved and "down" in looks):
        _make_script(node, "sub")
    elif ("overline" in looks or "bar" in looks) and _before(node) == "√":
        bracket_sum(node)
    elif "overline" in looks and len(node.text) <= _LONGEST_SCRIPT:  # 0.3̅ is not 0.3
        for text in _texts(node):
            text.data = re.sub(r"\w", "\\g<0>\u0305", text.data)
    elif "block" in looks and not node.closest("pre"):
        surround(node, " ", " ")


def surround(node: Element, before: str, after: str) -> None:
    node.insert_before(Text(before))
    node.insert_after(Text(after))


def bracket_sum(node: Element) -> None:
    """Under a root's or a fraction's bar, which a line of text lacks."""
    if re.search(r"\S\s*[-+−±/×·]|\S \S", node.text.strip()):
        surround(node, "(", ")")


def read_as_symbols(node: Element) -> None:
    for text in _texts(node):
        text.data = from_symbol_font(text.data)


def _texts(node: Element) -> list[Text]:
    return [text for text in node.descendants if type(text) is Text]


def _before(node: Element) -> str:
    return before.text[-1:] if (before := node.previous_sibling) else ""


def _make_script(node: Element, tag: str) -> None:
    if node.tag == "a":
        node.wrap_children(Element(tag))
    elif not node.select_one("sup,sub") and not node.closest("sup,sub"):
        node.tag = tag


def _keep_lines(node: Element, *, is_wrapped: bool) -> None:
    """An editor's clipboard has a <div> for each line. Lines that may wrap are prose."""
    if node.tag not in ("div", "p", "code") or node.closest("pre"):
        return
    if node.tag == "code" or not is_wrapped:
        is_pasted = "monospace" in (node.attr("style") or "") and node.select_one("div,br")
        if is_pasted or "\n" in node.text.strip():
            node.tag = "pre"
        return
    for text in [child for child in node if type(child) is Text and "\n" in child.data.strip()]:
        lines = text.data.split("\n")
        text.replace_with(*[each for line in lines for each in (Element("br"), Text(line))][1:])

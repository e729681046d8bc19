"""Code as highlighters mark it up, to a plain <pre>."""

import re

from turbohtml import Element, Text

from tokenkiln.web.classes import Classes

_LINE_NUMBERS = (
    *("linenos", "lineno", "linenodiv", "ln", "lnt", "lnr", "line-number", "line-numbers"),
    *("linenumber", "linenum", "line-num", "LineNr", "gutter", "rouge-gutter", "blob-num"),
    *("hljs-ln-numbers", "crayon-nums", "CodeMirror-linenumber", "cm-gutters", "line-no"),
    *("react-syntax-highlighter-line-number", "line_numbers", "line-numbers-wrapper"),
)
_LISTINGS = (
    *("fragment", "syntaxhighlighter", "cm-content", "crayon-pre", "blob-wrapper"),
    *("js-file-line-container", "dp-highlighter"),
)
"""Their lines are elements, in no <pre>."""
_LINES = "div.line,.cm-line,.crayon-line,td.blob-code,.dp-highlighter li"
_HIGHLIGHTED = re.compile(r"\blang(?:uage)?-|\bhljs\b")
_NUMBERS = re.compile(r"[\s\d:.|]*")
_COUNT = re.compile(r"\s*\d+(?:\s+\d+)+\s*")


def mark_code(body: Element, classes: Classes) -> None:
    for listing in classes.select(body, _LISTINGS):
        if not listing.select_one("pre") and (lines := listing.select(_LINES)):
            for line in lines:
                line.remove(".lineno,.ttc")
            texts = (line.text.strip("\n") for line in lines if not line.closest(".gutter"))
            listing.replace_with(Element("pre", {}, [Text("\n".join(texts))]))
    blocks = []
    for node in body.select("pre,xmp,listing,code,tt"):
        if node.tag not in ("code", "tt") or _is_a_block(node):
            node.tag = "pre"
            blocks.append(node)
    if not blocks:
        return
    rows = {block.closest("tr") for block in blocks} - {None}
    for node in classes.select(body, _LINE_NUMBERS):
        is_in_code = node.closest("pre,code") or node.closest("tr") in rows or _follows_code(node)
        if is_in_code and node.tag not in ("pre", "code") and _NUMBERS.fullmatch(node.text):
            node.extract()
    for block in blocks:
        block.remove("button")
        if _is_gutter(block):
            block.extract()
        elif "\n" not in block.text.strip() and not block.select_one("br"):
            for line in block.select("span:is(.line,.code-line,.token-line)")[1:]:
                line.insert_before(Text("\n"))  # a style sheet gives each a line


def _is_a_block(code: Element) -> bool:
    """It has lines and stands alone. A highlighter's style sheet keeps its line ends."""
    has_breaks = code.select_one("br")
    if not has_breaks and not (
        "\n" in code.text.strip() and _HIGHLIGHTED.search(code.attr("class") or "")
    ):
        return False
    beside = code.previous_sibling, code.next_sibling
    if code.closest("pre") or any(type(each) is Text and each.data.strip() for each in beside):
        return False
    for text in code.descendants if has_breaks else ():  # its other line ends are mere spaces
        if type(text) is Text:
            text.data = re.sub(r"^\s*\n[ \t]*|\n\s*$", "", text.data).replace("\n", " ")
    return True


def _follows_code(node: Element) -> bool:
    before = next((each for each in node.previous_siblings if type(each) is Element), None)
    return bool(before and before.tag == "pre")


def _is_gutter(block: Element) -> bool:
    """Whether it counts the lines of the code in the next cell."""
    if not _COUNT.fullmatch(block.text) or not (cell := block.closest("td")):
        return False
    code = next((each for each in cell.next_siblings if type(each) is Element), None)
    numbers = [int(number[:9]) for number in block.text.split()]
    is_counting = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    return is_counting and bool(code and code.select_one("pre"))


def fenced(code: str) -> str:
    """As in Markdown, the fence is longer than any inside."""
    fence = "`" * max([2, *map(len, re.findall("`{3,}", code))]) + "`"
    return f"{fence}\n{code}\n{fence}"

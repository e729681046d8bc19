"""The walk over a page's elements that cuts its text into blocks."""

import re
from itertools import islice

from turbohtml import Element, Text

from tokenkiln.records.rows import BadRow
from tokenkiln.web.blocks import Block, Kind, Page
from tokenkiln.web.formulas.markup import FORMULA
from tokenkiln.web.hints import HINTS, TAG_HINTS, named_hints
from tokenkiln.web.list_numbers import BULLET, Numbering
from tokenkiln.web.pictures import PICTURES, stand_in, words_of_cell
from tokenkiln.web.superscripts import scripted
from tokenkiln.web.tables import Grid, footers_last

MAX_DEPTH = 500
_LONGEST_CELL = 1000
_SHORTEST_MENU = 5  # links
_LONGEST_ITEM = 4  # blocks; a longer one lays out the page
_DEEPEST_INDENT = 8


_BOXES = """address article aside blockquote body caption center details dialog div dl fieldset
    figcaption figure footer form header hgroup hr legend main menu nav ol section summary table
    tbody td tfoot th thead tr ul"""
_KINDS = {
    **dict.fromkeys(_BOXES.split(), Kind.OTHER),
    **dict.fromkeys(("li", "dt", "dd"), Kind.ITEM),
    **dict.fromkeys(("h4", "h5", "h6"), Kind.SUBHEADING),
    "p": Kind.PARAGRAPH,
    "pre": Kind.CODE,
    "h1": Kind.TITLE,
    "h2": Kind.HEADING,
    "h3": Kind.HEADING,
}
_CODE, _ITEM = Kind.CODE, Kind.ITEM
_SHAPING = frozenset(("ul", "ol", "dl", "li", "table", "tr", "pre"))
_EMPHASIS = frozenset(("em", "i", "small"))
_STRONG = frozenset(("b", "strong"))
_SPECIAL = frozenset(("br", "sup", "sub", "del", "s", "strike", FORMULA, *PICTURES))
_UNSEEN_ALONE = PICTURES - {"input"}
_NOTE_MARK = re.compile(r"[\[(]?(?:\d{1,4}|[*†‡§¶#◊]+|[a-z]|[ivx]+|note \d+)[\])]?|[\d\s,;–\[\]-]+")
_TO_A_NOTE = re.compile(r"(?i)#.*(?:f[ot]*n|note|_edn)")
_NUMBER_OF_EQUATION = re.compile(r"\(\S{1,10}\)")
_UNNUMBERED = sum(1 << HINTS.index(hint) for hint in ("comments", "card", "article", "product"))
_INVISIBLE = " \n\u200b\u200c\u200d\u200e\u200f"
_BREAK = "\0"  # the parser leaves none in a text


def _is_anchor(node: Element) -> bool:
    """A place to link to. Written <a name="top"/>, it holds all that follows."""
    return bool(node.attr("name") or node.attr("id"))


class Walker:
    """Half of extraction's time is spent here, so it makes few calls."""

    def __init__(self, page: Page, hinted: dict[Element, int]) -> None:
        self.blocks, self.boxes, self.hinted = page.blocks, page.boxes, hinted
        self.pieces: list[str] = []
        self.spans: list[tuple[int, int, str, Element]] = []
        """The inline elements of the open block, each with its range of the pieces."""
        self.styles: dict[tuple[str, str | None], tuple[int, int]] = {}
        self.in_link = self.in_code = self.lists = self.group = self.groups = 0
        self.grid, self.is_data = Grid(), False

    def walk(self, parent: Element, kind: Kind, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadRow(f"the page is nested over {MAX_DEPTH} elements deep; flatten it")
        pieces, blocks, spans, in_code = self.pieces, self.blocks, self.spans, self.in_code
        numbering = None
        for node in parent:
            if type(node) is Text:
                text = node.data
                if pieces or in_code or not text.isspace():
                    pieces.append(text)
                continue
            if type(node) is not Element:
                continue
            kind_of_tag = _KINDS.get(tag := node.tag)
            if kind_of_tag is None or in_code:
                if tag in _SPECIAL:
                    if pieces or tag not in _UNSEEN_ALONE:
                        self._add_special(node, tag, kind, depth)
                    continue
                if kind_of_tag is not None:  # a line of highlighted code
                    self._end_line()
                    self.walk(node, kind, depth + 1)
                    self._end_line()
                    continue
                if not (children := len(node)):
                    continue
                if tag == "a" and node.attr("href") is None and _is_anchor(node):
                    tag = "span"
                start, is_link = len(pieces), tag == "a"
                if is_link and spans and spans[-1][1:3] == (start, "a") and not in_code:
                    pieces.append(" ")
                if children == 1 and type(child := node[0]) is Text:  # as most are
                    text = child.data
                    if is_link and start and len(text) < 6 and _leads_to_a_note(node, pieces[-1]):
                        continue
                    if pieces or in_code or not text.isspace():
                        pieces.append(text)
                        spans.append((start, len(pieces), tag, node))
                    continue
                first = len(blocks)
                self.in_link += is_link
                self.walk(node, kind, depth + 1)
                if len(blocks) > first:
                    self.end_block(kind)
                    self._add_box(node, tag, first)
                elif len(pieces) > start:
                    spans.append((start, len(pieces), tag, node))
                self.in_link -= is_link
                continue
            if pieces:
                self.end_block(kind)
            first, inner = len(blocks), kind if not kind_of_tag and kind > _CODE else kind_of_tag
            if tag not in _SHAPING:
                if not (children := len(node)):
                    continue
                if children > 1 or type(child := node[0]) is not Text:
                    self.walk(node, inner, depth + 1)
                elif not child.data.isspace():
                    pieces.append(child.data)
                if pieces:
                    self.end_block(inner)
            elif tag == "tr":
                self._add_row(node, inner, depth + 1)
            else:
                group, is_data, is_list = self.group, self.is_data, tag == "ul" or tag == "ol"
                if tag == "table" or (not self.lists and (is_list or tag == "dl")):
                    self.group = self.groups = self.groups + 1
                if tag == "table":
                    self.is_data = _holds_data(node)
                    footers_last(node)
                self.in_code, self.lists = kind_of_tag is _CODE, self.lists + is_list
                self.walk(node, inner, depth + 1)
                if pieces:
                    self.end_block(inner)
                self.in_code, self.lists = False, self.lists - is_list
                if tag == "li":
                    numbering = numbering or Numbering(parent)
                    marker = numbering.marker(node)
                    if len(blocks) > first:
                        self._mark_item(node, marker, first)
                self.group, self.is_data = group, is_data
            if len(blocks) > first:
                self._add_box(node, tag, first)

    def _add_special(self, node: Element, tag: str, kind: Kind, depth: int) -> None:
        pieces = self.pieces
        if tag == "br":
            if not _stacks_scripts(node):
                self._break_line(kind)
        elif tag in PICTURES:
            if not self.in_code and (text := stand_in(node, tag, pieces)):
                pieces.append(text)
        elif tag == FORMULA:
            if node.attr("display") is not None and not self.in_code:
                pieces += _BREAK, node.text, _BREAK + " "  # which a <br> doesn't make a paragraph
            else:
                pieces.append(" " * bool(pieces and pieces[-1].endswith("$")) + node.text)
        elif tag not in ("sup", "sub") or not _is_note_mark(node):
            first, start, spans = len(self.blocks), len(pieces), len(self.spans)
            self.walk(node, kind, depth + 1)
            if len(self.blocks) > first or _BREAK in (text := "".join(pieces[start:])):
                return
            if tag in ("sup", "sub"):
                before = pieces[start - 1] if 0 < start <= len(pieces) else ""
                pieces[start:] = [scripted(text, before, is_raised=tag == "sup")]
                del self.spans[spans:]
            elif text[-1:].isdigit():  # a price that is struck out, before the new one
                pieces.append(" ")

    def _end_line(self) -> None:
        if self.pieces and not self.pieces[-1].endswith(("\n", _BREAK)):
            self.pieces.append("\n")

    def end_block(self, kind: Kind) -> None:
        pieces, spans = self.pieces, self.spans
        text = "".join(pieces)
        if kind is _CODE:
            text = text.replace(_BREAK, "\n").replace("\xa0", " ").rstrip()
            text = text[text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1 :]
        elif _BREAK in text:
            lines = (" ".join(line.split()) for line in text.split(_BREAK))
            text = "\n".join(filter(None, lines))
        elif "  " in (text := text.strip()) or not text.isprintable():
            text = " ".join(text.split())
        if not text.isascii():
            text = text.replace("\xad", "").replace("\ufeff", "")
        if text.strip(_INVISIBLE):
            linked = strong = emphasised = links = hints = 0
            for start, end, tag, node in spans if kind is not _CODE else ():
                size = len("".join(pieces[start:end]).strip())
                if tag == "a":
                    linked, links = linked + size, links + 1
                elif tag in _STRONG:
                    strong += size
                elif tag in _EMPHASIS:
                    emphasised += size
                if 2 * size > len(text):
                    key = tag, node.attr("class")
                    hints |= (self.styles.get(key) or self._style(key))[1]
                    hints |= self.hinted.get(node, 0)
            if self.in_link:
                linked, links = len(text), 1
            group = self.group if kind is _ITEM else 0
            self.blocks.append(
                Block(text, kind, linked, strong, emphasised, links, hints, "", group)
            )
        pieces.clear()
        spans.clear()

    def _break_line(self, kind: Kind) -> None:
        """Two breaks in a row end a paragraph."""
        pieces = self.pieces
        if not self.in_code:
            while pieces and pieces[-1].isspace():
                pieces.pop()
            if not pieces:
                return
            if pieces[-1] == _BREAK:
                self.end_block(kind or Kind.PARAGRAPH)
                return
        pieces.append(_BREAK)

    def _style(self, key: tuple[str, str | None]) -> tuple[int, int]:
        """A number for a tag with its classes, and their hints."""
        tag, classes = key
        hints = TAG_HINTS.get(tag, 0) | (named_hints(classes) if classes else 0)
        self.styles[key] = style = len(self.styles) + 1, hints
        return style

    def _add_box(self, node: Element, tag: str, first: int) -> None:
        key, boxes, end = (tag, node.attr("class")), self.boxes, len(self.blocks)
        style, hints = self.styles.get(key) or self._style(key)
        hints |= self.hinted.get(node, 0)
        if boxes and (last := boxes[-1])[0] == first and last[1] == end:
            boxes[-1] = first, end, hints | last[2], style
        else:
            boxes.append((first, end, hints, style))

    def _mark_item(self, item: Element, marker: str, first: int) -> None:
        head = self.blocks[first]
        is_long = head.kind is not _ITEM and len(self.blocks) - first > _LONGEST_ITEM
        is_plain = head.kind <= _ITEM and not is_long
        # A style sheet hides the numbers of comments and of cards.
        is_counted = marker != BULLET and not named_hints(item.attr("class") or "") & _UNNUMBERED
        if marker and not head.marker and (is_plain or is_counted):
            head.marker = f"{'  ' * min(self.lists - 1, _DEEPEST_INDENT)}{marker} "
            head.group = self.group if is_plain else head.group

    def _add_row(self, row: Element, kind: Kind, depth: int) -> None:
        """A row of data becomes one block. Empty cells keep their places."""
        blocks, first, boxes = self.blocks, len(self.blocks), len(self.boxes)
        cells, texts = [cell for cell in row if type(cell) is Element], []
        for cell in cells:
            start = len(blocks)
            self.walk(cell, kind, depth + 1)
            if self.is_data and not self.pieces and len(blocks) == start:
                self.pieces += words_of_cell(cell)
            if self.pieces:
                self.end_block(kind)
            if len(blocks) > start:
                self._add_box(cell, cell.tag, start)
            texts.append(blocks[start:])
        within = blocks[first:]
        if self.is_data:
            is_layout = any(block.kind is _CODE and "\n" in block.text for block in within)
        else:
            is_layout = len(within) > 2 * len(cells) or any(map(_lays_out_a_page, within))
            if not is_layout and _is_an_equation(within):
                within[0].text, is_layout = "\n".join(block.text for block in within), True
                del blocks[first + 1 :], self.boxes[boxes:]
        words = [""] * len(cells) if is_layout else list(map(_in_one_line, texts))
        line = self.grid.line(row, cells, words)
        if is_layout or not within:
            return
        if len(line) < 2:
            if len(within) == 1 and self.is_data and within[0].kind < _CODE:
                within[0].group = self.group
            return
        joined = Block(" | ".join(line).strip(), Kind.ROW, 0, 0, 0, 0, 0, "", self.group)
        joined.is_exact = self.is_data
        for block in within:
            joined.linked += block.linked
            joined.strong += block.strong
            joined.links += block.links
        blocks[first:] = [joined]
        del self.boxes[boxes:]


def _in_one_line(cell: list[Block]) -> str:
    return " ".join(block.marker.lstrip() + block.text for block in cell).replace("\n", " ")


def _holds_data(table: Element) -> bool:
    """Headings say so, unless it holds what only a page does."""
    has_headings = table.attr("role") == "table" or table.select_one("th,thead")
    return bool(has_headings) and not table.select_one("h1,h2,form,table")


def _lays_out_a_page(cell: Block) -> bool:
    """Whether it is a column of text or a menu, and no datum."""
    is_menu = cell.links >= _SHORTEST_MENU and cell.text.count("\n") >= _SHORTEST_MENU - 1
    return is_menu or len(cell.text) > _LONGEST_CELL or cell.kind >= Kind.ROW


def _is_an_equation(row: list[Block]) -> bool:
    """A table centres it, and sets its number at the side."""
    rest = [block.text for block in row if not _NUMBER_OF_EQUATION.fullmatch(block.text)]
    return len(rest) == 1 and rest[0].startswith("$$")


def _stacks_scripts(line_break: Element) -> bool:
    """As Wikipedia sets a charge above a count."""
    before, after = line_break.previous_sibling, line_break.next_sibling
    return (
        type(after) is Element and after.tag == "sub" and type(before) is Element
    ) and before.tag == "sup"


def _leads_to_a_note(link: Element, before: str) -> bool:
    """A mark that only a style sheet raises. It touches the word before it."""
    touches = before[-1:].isalnum() or before.endswith((".", ",", ")", "”"))
    return touches and bool(
        _TO_A_NOTE.match(link.attr("href") or "") and _NOTE_MARK.fullmatch(link.text)
    )


def _is_note_mark(script: Element) -> bool:
    """A raised number that links to a place in a page, or the page that a wiki's mark cites."""
    if "reference" in (script.attr("class") or "").split() and script.text.startswith(":"):
        return True
    link = script.select_one("a") or script.closest("a")
    if not link or "#" not in (link.attr("href") or "") or script.tag == "sub":
        return False
    text = script.text.strip()
    in_link = "".join(islice(link.stripped_strings, 4))
    return bool(_NOTE_MARK.fullmatch(text) and len(in_link.strip("[]()")) <= len(text))

"""A page as a run of text blocks, and the elements that hold them."""

from dataclasses import dataclass, field
from enum import IntEnum

from turbohtml import Document, Element, Text

from tokenkiln.records.rows import BadRow
from tokenkiln.web.hints import HIDDEN, TAG_HINTS, named_hints

MAX_DEPTH = 500
_LONGEST_CELL = 1000
_SHORTEST_MENU = 5  # links
_LONGEST_ITEM = 4  # blocks; a longer one lays out the page
_DEEPEST_INDENT = 8
_SMALL_MENU = 400  # characters


class Kind(IntEnum):
    OTHER = 0
    PARAGRAPH = 1
    ITEM = 2
    ROW = 3
    CODE = 4
    TITLE = 5
    HEADING = 6
    SUBHEADING = 7


_KINDS = {
    **dict.fromkeys(
        [
            "address",
            "article",
            "aside",
            "blockquote",
            "body",
            "caption",
            "center",
            "details",
            "dialog",
            "div",
            "dl",
            "fieldset",
            "figcaption",
            "figure",
            "footer",
            "form",
            "header",
            "hgroup",
            "hr",
            "legend",
            "main",
            "menu",
            "nav",
            "ol",
            "section",
            "summary",
            "table",
            "tbody",
            "td",
            "tfoot",
            "th",
            "thead",
            "tr",
            "ul",
        ],
        Kind.OTHER,
    ),
    **dict.fromkeys(("li", "dt", "dd"), Kind.ITEM),
    **dict.fromkeys(("h4", "h5", "h6"), Kind.SUBHEADING),
    "p": Kind.PARAGRAPH,
    "pre": Kind.CODE,
    "h1": Kind.TITLE,
    "h2": Kind.HEADING,
    "h3": Kind.HEADING,
}
_CODE, _ITEM = Kind.CODE, Kind.ITEM
_HEADINGS = frozenset(f"h{level}" for level in range(1, 7))
_SHAPING = frozenset(("ul", "ol", "dl", "li", "table", "tr", "pre"))
_EMPHASIS = frozenset(("em", "i", "small"))
_STRONG = frozenset(("b", "strong"))
_NO_TEXT = (
    "script,style,template,svg,select,textarea,iframe,object,canvas,audio,video,noembed,noframes,"
    "datalist,rt,rp,annotation,annotation-xml,img,input,source,link,meta,title,"
    ".katex-html,a.headerlink,.mw-editsection"  # a formula's second copy, and links beside headings
)
_MENUS = (
    "nav,footer:not(blockquote>*),[role=navigation],[role=contentinfo],[role=menu],[role=dialog],"
    "ul[class*=menu],ul[class*=navbar],header ul,#footer,#header ul,"
    + ",".join(
        f"div[{attribute}*=cookie-{word}]"
        for attribute in ("class", "id")
        for word in ("banner", "notice", "consent", "law")
    )
)
_HIDDEN = (
    '[hidden],[aria-hidden=true],[style*="display:none"],[style*="display: none"],'
    '[style*="visibility:hidden"],[style*="visibility: hidden"]'
)
_ARTICLE = 'meta[property="og:type"][content=article],meta[property="article:published_time"]'
_POST = ".hentry,.entry-content,[itemprop=articleBody]"
_INVISIBLE = " \n\u200b\u200c\u200d\u200e\u200f"
_BREAK = "\0"  # the parser leaves none in a text


@dataclass(slots=True)
class Block:
    text: str
    kind: Kind
    linked: int
    """How many of its characters are in links. The next two count likewise."""
    strong: int
    emphasised: int
    links: int
    hints: int
    """Those of the inline elements that hold most of it."""
    marker: str = ""
    """What precedes it in a list."""
    group: int = 0
    """The same for the blocks of one list or table, and 0 outside any."""


@dataclass
class Page:
    title: str = ""
    description: str = ""
    is_article: bool = False
    """Whether its metadata call it one."""
    is_post: bool = False
    """Whether it is marked up as a blog's or a newspaper's, whose comments are no forum."""
    blocks: list[Block] = field(default_factory=list)
    boxes: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Of each element that holds blocks: the first, the end, its hints, and a number that it shares
    with the elements of its tag and class. Inner ones come first, and a wrapper is merged with the
    element that it wraps."""


def read_blocks(document: Document, *, with_menus: bool = False) -> Page:
    """Takes the tree apart as it goes."""
    title = document.select_one("title")
    about = document.select_one('meta[name=description],meta[property="og:description"]')
    page = Page(title.text if title else "", (about and about.attr("content")) or "")
    page.is_article, page.is_post = (
        bool(document.select_one(selector)) for selector in (_ARTICLE, _POST)
    )
    if body := document.select_one("body"):
        body.remove(_NO_TEXT)
        if not with_menus:
            _remove_menus(body)
        walker = _Walker(page, _attribute_hints(body))
        walker.walk(body, Kind.OTHER, 0)
        walker.end_block(Kind.OTHER)
        page.boxes.append((0, len(page.blocks), 0, 0))
    return page


def _remove_menus(body: Element) -> None:
    """Menus are half of a page's elements, so it pays to spare the model the plainest ones."""
    # An element that was never closed holds the rest of the page.
    most = max(len(body.text) // 2, _SMALL_MENU)
    for node in body.select(_MENUS):
        if not node.parent or node.select_one("h1,main,article"):
            continue
        if (node.tag != "ul" or node.select_one("a")) and len(node.text) < most:
            node.extract()


def _attribute_hints(body: Element) -> dict[Element, int]:
    """Few elements have any of these, so they are looked up for all at once."""
    hints = dict.fromkeys(body.select(_HIDDEN), HIDDEN)
    for attribute in ("id", "role", "itemprop"):
        for node in body.select(f"[{attribute}]"):
            names = node.attr(attribute) or ""
            # A heading's id, or a long one, spells the words of a heading.
            if len(names) < 30 and (hinted := named_hints(names)) and node.tag not in _HEADINGS:
                hints[node] = hints.get(node, 0) | hinted
    return hints


def _is_anchor(node: Element) -> bool:
    """A place to link to. Written <a name="top"/>, it holds all that follows."""
    return bool(node.attr("name") or node.attr("id"))


class _Walker:
    """Half of extraction's time is spent here, so it makes few calls."""

    def __init__(self, page: Page, hinted: dict[Element, int]) -> None:
        self.blocks, self.boxes, self.hinted = page.blocks, page.boxes, hinted
        self.pieces: list[str] = []
        self.spans: list[tuple[int, int, str, Element]] = []
        """The inline elements of the open block, each with its range of the pieces."""
        self.styles: dict[tuple[str, str | None], tuple[int, int]] = {}
        self.in_link = self.in_code = self.lists = self.group = self.groups = 0

    def walk(self, parent: Element, kind: Kind, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise BadRow(f"the page is nested over {MAX_DEPTH} elements deep; flatten it")
        pieces, blocks, spans, in_code = self.pieces, self.blocks, self.spans, self.in_code
        number = 0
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
                if tag == "br":
                    self._break_line(kind)
                    continue
                if kind_of_tag is None and not len(node):
                    continue
                if tag == "a" and node.attr("href") is None and _is_anchor(node):
                    tag = "span"
                first, start, is_link = len(blocks), len(pieces), tag == "a"
                if is_link and spans and spans[-1][1:3] == (start, "a") and not in_code:
                    pieces.append(" ")
                self.in_link += is_link
                self.walk(node, kind, depth + 1)
                if kind_of_tag is not None and pieces and not pieces[-1].endswith("\n"):
                    pieces.append("\n")  # a line of highlighted code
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
                self.walk(node, inner, depth + 1)
                if pieces:
                    self.end_block(inner)
            else:
                boxes, group, is_list = len(self.boxes), self.group, tag == "ul" or tag == "ol"
                if tag == "table" or (not self.lists and (is_list or tag == "dl")):
                    self.group = self.groups = self.groups + 1
                self.in_code, self.lists = kind_of_tag is _CODE, self.lists + is_list
                self.walk(node, inner, depth + 1)
                if pieces:
                    self.end_block(inner)
                self.in_code, self.lists = False, self.lists - is_list
                number += tag == "li"
                if len(blocks) > first and tag == "li":
                    self._mark_item(parent, number, first)
                elif len(blocks) > first and tag == "tr":
                    self._join_row(node, first, boxes)
                self.group = group
            if len(blocks) > first:
                self._add_box(node, tag, first)

    def end_block(self, kind: Kind) -> None:
        pieces, spans = self.pieces, self.spans
        text = "".join(pieces)
        if kind is _CODE:
            text = text.replace(_BREAK, "\n").replace("\xa0", " ").rstrip().lstrip("\n")
        elif _BREAK in text:
            lines = (" ".join(line.split()) for line in text.split(_BREAK))
            text = "\n".join(filter(None, lines))
        elif "  " in (text := text.strip()) or not text.isprintable():
            text = " ".join(text.split())
        if not text.isascii():
            text = text.replace("\xad", "").replace("\ufeff", "")
        if text.strip(_INVISIBLE):
            linked = strong = emphasised = links = hints = 0
            for start, end, tag, node in spans:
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
        self.styles[key] = len(self.styles) + 1, TAG_HINTS.get(tag, 0) | named_hints(classes or "")
        return self.styles[key]

    def _add_box(self, node: Element, tag: str, first: int) -> None:
        key, boxes, end = (tag, node.attr("class")), self.boxes, len(self.blocks)
        style, hints = self.styles.get(key) or self._style(key)
        hints |= self.hinted.get(node, 0)
        if boxes and (last := boxes[-1])[0] == first and last[1] == end:
            boxes[-1] = first, end, hints | last[2], style
        else:
            boxes.append((first, end, hints, style))

    def _mark_item(self, parent: Element, number: int, first: int) -> None:
        head = self.blocks[first]
        if head.marker or (head.kind is not Kind.ITEM and len(self.blocks) - first > _LONGEST_ITEM):
            return
        if head.kind <= Kind.ITEM:
            start = parent.attr("start") or ""
            number += int(start) - 1 if start.isdecimal() and len(start) < 10 else 0
            indent = "  " * min(self.lists - 1, _DEEPEST_INDENT)
            head.marker = f"{indent}{number}. " if parent.tag == "ol" else f"{indent}- "
            head.group = self.group

    def _join_row(self, row: Element, first: int, boxes: int) -> None:
        """A row of short cells becomes one block. Empty cells keep their places."""
        within = self.blocks[first:]
        cells = [cell for cell in row.children if type(cell) is Element]
        if any(map(_lays_out_a_page, within)) or len(within) > 2 * len(cells) or len(cells) < 2:
            return
        ranges = iter(self._outermost(boxes))
        texts = []
        for cell in cells:
            start, end = next(ranges, (0, 0)) if cell.text.strip() else (0, 0)
            texts.append(" ".join(" ".join(b.text for b in self.blocks[start:end]).split()))
        if next(ranges, None):
            return
        joined = Block(" | ".join(texts).strip(), Kind.ROW, 0, 0, 0, 0, 0, "", self.group)
        for block in within:
            joined.linked += block.linked
            joined.strong += block.strong
            joined.links += block.links
        self.blocks[first:] = [joined]
        del self.boxes[boxes:]

    def _outermost(self, since: int) -> list[tuple[int, int]]:
        ranges: list[tuple[int, int]] = []
        for first, end, _, _ in reversed(self.boxes[since:]):
            if not ranges or end <= ranges[-1][0]:
                ranges.append((first, end))
        return ranges[::-1]


def _lays_out_a_page(cell: Block) -> bool:
    """Whether it is a column of text or a menu, and no datum."""
    is_menu = cell.links >= _SHORTEST_MENU and cell.text.count("\n") >= _SHORTEST_MENU - 1
    return is_menu or len(cell.text) > _LONGEST_CELL or cell.kind >= Kind.ROW


def write_text(blocks: list[Block]) -> str:
    """An empty line parts paragraphs. A list's items and a table's rows are a line each."""
    parts, group = [], 0
    for block in blocks:
        parts += [
            "\n" if block.group and block.group == group else "\n\n",
            block.marker,
            block.text,
        ]
        group = block.group
    return "".join(parts[1:])

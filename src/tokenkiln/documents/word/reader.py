"""A Word file's paragraphs, lists, tables, code and notes, with tracked changes accepted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import groupby
from xml.etree.ElementTree import Element

from tokenkiln.documents.packages import opened, whole_text
from tokenkiln.documents.word.equations import mathml_of
from tokenkiln.documents.word.numbering import Numbering
from tokenkiln.documents.word.parts import is_on, read_parts, value
from tokenkiln.documents.word.styles import Look, Styles
from tokenkiln.web.missing import Counts
from tokenkiln.web.symbol_font import from_symbol_font
from tokenkiln.web.trees import MAX_PAGE_BYTES, page_too_large, parse_page
from tokenkiln.wiki.marks import MISSING

MAX_WORD_XML_BYTES = 32 * 2**20  # its tree takes some ten times as much
_SECTION = 2**18  # characters of HTML, so that a long file stays within a page's limits
_UNSEEN = ("del", "moveFrom", "rt", "pPr", "rPr", "sdtPr", "sdtEndPr", "tcPr", "trPr", "sectPr")
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "<br>", "cr": "<br>", "noBreakHyphen": "-"}
_WINGDINGS = dict(
    zip(b"\xfc\xfb\xfe\xfd\xa8\x6f\x71\xe0\xe8\xdf\xe7JL", "✓✗☑☒☐☐☐→→←←☺☹", strict=True)
)
_SCRIPTS = {"superscript": "sup", "subscript": "sub"}
_RAISED = 6  # half-points


def docx_text(data: bytes, counts: Counts) -> str:
    with opened(data, "Word file", MAX_WORD_XML_BYTES) as package:
        parts = read_parts(package)
        converter = _Converter(Styles(parts["styles"]), Numbering(parts["numbering"]))
        blocks = converter.blocks(parts["document"])
        for kind in ("footnote", "endnote"):
            blocks += converter.notes(kind, parts[f"{kind}s"])
    start = f'<html lang="{escape(converter.styles.language)}"><body>'
    return whole_text((parse_page(start + html) for html in _sections(_merged(blocks))), counts)


@dataclass
class _Block:
    html: str
    kind: str = "other"
    """Or `code`, `item` or `blank`, whose neighbours of the kind are one element."""


@dataclass
class _Paragraph:
    look: Look
    runs: list[tuple[str, str]] = field(default_factory=list)
    """The tag around each, if any, and its HTML."""
    in_code_font: set[bool] = field(default_factory=set)
    boxes: list[Element] = field(default_factory=list)

    def html(self) -> str:
        """Word cuts runs anywhere, even within an exponent."""
        alike = groupby(self.runs, lambda run: run[0])
        joined = ((tag, "".join(html for _, html in runs)) for tag, runs in alike)
        return "".join(f"<{tag}>{html}</{tag}>" if tag else html for tag, html in joined)


class _Converter:
    def __init__(self, styles: Styles, numbering: Numbering) -> None:
        self.styles, self._numbering = styles, numbering
        self._cited: dict[tuple[str, str | None], None] = {}
        self._fields: list[bool] = []
        """For each open field, whether its instruction is being read, and not yet its result."""

    def blocks(self, holder: Element) -> list[_Block]:
        blocks: list[_Block] = []
        carried: list[tuple[str, str]] = []
        for node in _within(holder, ("p", "tbl", "oMathPara", "oMath", "altChunk")):
            if node.tag == "tbl":
                blocks.append(_Block(self._table(node)))
                continue
            paragraph = _Paragraph(self.styles.of_paragraph(node.find("pPr")), carried)
            self._add(node, paragraph, paragraph.look)
            is_merged = node.find("pPr/rPr/del") is not None or is_on(value(node, "pPr/rPr/vanish"))
            carried = paragraph.runs if is_merged else []
            blocks += [] if is_merged else [self._block(paragraph)]
            for box in paragraph.boxes:
                blocks += self.blocks(box)
        return [*blocks, _Block(f"<p>{_Paragraph({}, carried).html()}</p>")] if carried else blocks

    def notes(self, kind: str, part: Element) -> list[_Block]:
        """Those that the text cites, in that order."""
        notes = {(f"{kind}Reference", note.get("id")): note for note in part}
        cited = [notes[key] for key in self._cited if key in notes]
        items = "".join(f"<li>{''.join(_merged(self.blocks(note)))}</li>" for note in cited)
        return [_Block(f"<ol>{items}</ol>")]

    def _block(self, paragraph: _Paragraph) -> _Block:
        html, numbered = paragraph.html(), self._numbering.label(paragraph.look)
        if not html.strip():
            return _Block("", "blank")
        if numbered and paragraph.look.get("name", "").startswith("heading"):
            return _Block(f"<p>{escape(numbered[1])} {html}</p>")
        is_code = paragraph.in_code_font == {True}
        if numbered and (numbered[1] or not is_code):
            depth, label = numbered
            style = escape('list-style-type:"{}"'.format(label.replace('"', "”")))
            item = f'<li style="{style}">{html}</li>'
            return _Block("<ul>" * depth + item + "</ul>" * depth, "item")
        if is_code and "<br>" in html and paragraph.look.get("name") == "source code":
            return _Block(f"<pre>{html}</pre>")  # pandoc's, which is a whole listing
        if is_code:
            return _Block(html, "code")
        return _Block(f"<p>{html}</p>")

    def _add(self, node: Element, paragraph: _Paragraph, look: Look) -> None:
        tag, html = node.tag, ""
        if tag == "fldChar":
            html = self._field(node)
        elif tag == "r":
            look = self.styles.of_run(node.find("rPr"), paragraph.look)
        elif any(self._fields) and not len(node):
            is_formula = tag == "instrText" and (node.text or "").upper().split()[:1] == ["EQ"]
            html = MISSING if is_formula else ""
        elif tag == "t":
            html = escape(_in_font(node.text or "", look.get("font")), quote=False)
            if html.strip():
                paragraph.in_code_font.add(self.styles.is_code(look))
        elif tag == "sym":
            html = escape(_in_font(chr(int(node.get("char", "20"), 16)), node.get("font")))
        elif tag in ("oMath", "oMathPara"):
            equations = node.iter("oMath")
            html = "".join(mathml_of(each, is_displayed=tag != "oMath") for each in equations)
            paragraph.in_code_font.add(False)
        elif tag in ("drawing", "pict", "object"):
            html = _drawn(node, paragraph)
        elif tag in ("footnoteReference", "endnoteReference"):
            self._cited[tag, node.get("id")] = None
        else:
            html = MISSING if tag == "altChunk" else _SIGNS.get(tag, "")
        if html and not is_on(look.get("vanish")):
            paragraph.runs.append(("" if html.startswith("<") else _tag_of(look), html))
        if tag not in ("oMath", "oMathPara", "drawing", "pict", "object"):
            for child in _shown(node):
                self._add(child, paragraph, look)

    def _field(self, mark: Element) -> str:
        """A form's check box or drop-down list has no result but its settings."""
        if (place := mark.get("fldCharType")) == "begin":
            self._fields.append(True)
        elif self._fields:
            self._fields[-1:] = [False] if place == "separate" else []
        if (box := mark.find("ffData/checkBox")) is not None:
            checked = value(box, "checked")
            return "☒" if is_on(value(box, "default") if checked is None else checked) else "☐"
        choices = [entry.get("val", "") for entry in mark.iterfind("ffData/ddList/listEntry")]
        return escape("".join(choices[int(value(mark, "ffData/ddList/result") or 0) :][:1]))

    def _table(self, table: Element) -> str:
        """A cell that is merged with the one above repeats it."""
        rows, above, size = [], dict[int, str](), 0
        for row in _within(table, ("tr",)):
            if row.find("trPr/del") is not None:
                continue
            column = int(value(row, "trPr/gridBefore") or 0)
            cells = [f'<td colspan="{column}"></td>'] if column else []
            for cell in _within(row, ("tc",)):
                if value(cell, "tcPr/vMerge") in (None, "restart") or column not in above:
                    above[column] = "".join(_merged(self.blocks(cell)))
                span = int(value(cell, "tcPr/gridSpan") or 1)
                cells.append(f'<td colspan="{span}">{above[column]}</td>')
                if (size := size + len(above[column])) > MAX_PAGE_BYTES:
                    raise page_too_large()
                column += span
            rows.append(f"<tr>{''.join(cells)}</tr>")
        return f'<table role="table">{"".join(rows)}</table>'


def _shown(node: Element) -> list[Element]:
    if node.tag == "AlternateContent":  # the same thing for new programs and for old ones
        return node[:1]
    return [child for child in node if child.tag not in _UNSEEN]


def _within(holder: Element, tags: tuple[str, ...]) -> Iterator[Element]:
    """Through whatever wraps them: controls, insertions, custom markup."""
    for node in _shown(holder):
        yield from [node] if node.tag in tags else _within(node, tags)


def _drawn(drawing: Element, paragraph: _Paragraph) -> str:
    """A text box's paragraphs follow the one that it is anchored in."""
    if boxes := list(_within(drawing, ("txbxContent",))):
        paragraph.boxes += boxes
        return ""
    if "equation" in (value(drawing, "OLEObject", "ProgID") or "").lower():
        return MISSING
    return "" if drawing.find("anchor") is not None else "<img>"


def _in_font(text: str, font: str | None) -> str:
    if font == "Wingdings":
        return "".join(_WINGDINGS.get(ord(letter) & 0xFF, " ") for letter in text)
    return from_symbol_font(text) if font == "Symbol" else text


def _tag_of(look: Look) -> str:
    if script := _SCRIPTS.get(look.get("vertAlign", "")):
        return script
    position = look.get("position", "")
    if position.lstrip("-").isdecimal() and abs(int(position)) >= _RAISED:
        return "sup" if int(position) > 0 else "sub"
    return "s" if is_on(look.get("strike")) else ""


def _merged(blocks: list[_Block]) -> Iterator[str]:
    """Empty paragraphs after a line of code are lines of it."""
    kind = "other"

    def of_group(block: _Block) -> str:
        nonlocal kind
        kind = kind if block.kind == "blank" else block.kind
        return kind

    for kind_of_group, group in groupby(blocks, of_group):
        lines = [block.html for block in group]
        if kind_of_group == "code":
            yield "<pre>{}</pre>".format("\n".join(lines))
        else:
            yield from [f"<ul>{''.join(lines)}</ul>"] if kind_of_group == "item" else lines


def _sections(elements: Iterable[str]) -> Iterator[str]:
    section, size = [], 0
    for html in elements:
        section.append(html)
        if (size := size + len(html)) > _SECTION:
            yield "".join(section)
            section, size = [], 0
    yield "".join(section)

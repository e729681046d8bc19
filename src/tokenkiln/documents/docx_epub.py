"""Word files and EPUB books: zip archives of markup, which become text as a whole page does."""

import io
import posixpath
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile, ZipFile

from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.web.extraction import Extraction
from tokenkiln.web.trees import with_end_tags

MAX_WORD_XML_BYTES = 16 * 2**20  # its tree takes some forty times as much
MAX_BOOK_BYTES = 64 * 2**20
_CODE_STYLES = "\n".join(
    f"p[style-name='{name}'] => pre:separator('\\n')"
    for name in ("Code", "Source Code", "HTML Preformatted", "Preformatted Text")
)
_PAGE_TYPES = ("application/xhtml+xml", "text/html")
_BROKEN = (BadZipFile, zlib.error, EOFError, ExpatError, ElementTree.ParseError, OSError)
_MISSHAPEN = (KeyError, ValueError, AttributeError, TypeError, RuntimeError)


def docx_text(data: bytes, extraction: Extraction) -> str:
    """With its tables, lists and footnotes, and with tracked changes accepted."""
    import mammoth

    with _opened(data, "Word file") as package:
        parts = (
            member for member in package.infolist() if member.filename.endswith((".xml", ".rels"))
        )
        if sum(part.file_size for part in parts) > MAX_WORD_XML_BYTES:
            raise BadRow(f"the Word file holds over {MAX_WORD_XML_BYTES:,} bytes of XML; split it")
        html = mammoth.convert_to_html(
            io.BytesIO(data),
            style_map=_CODE_STYLES,
            convert_image=lambda image: [],
            include_embedded_style_map=False,
        ).value
    return _text_of(html.replace(">↑</a>", "></a>"), extraction)  # a footnote's link back


def epub_text(data: bytes, extraction: Extraction) -> str:
    """The chapters, in the order of the book's spine."""
    with _opened(data, "EPUB book") as package:
        left = MAX_BOOK_BYTES

        def read(name: str) -> bytes:
            nonlocal left
            if (left := left - package.getinfo(name).file_size) < 0:
                raise BadRow(f"the book holds over {MAX_BOOK_BYTES:,} bytes of markup; split it")
            return package.read(name)

        container = ElementTree.fromstring(read("META-INF/container.xml"))
        listing = container.findall(".//{*}rootfile")[0].attrib["full-path"]
        names = _spine(ElementTree.fromstring(read(listing)), posixpath.dirname(listing))
        if "META-INF/encryption.xml" in package.namelist():
            locked = ElementTree.fromstring(read("META-INF/encryption.xml"))
            uris = {
                unquote(reference.get("URI", ""))
                for reference in locked.iterfind(".//{*}CipherReference")
            }
            if uris.intersection(names):
                raise BadRow("the book is encrypted; use a copy without DRM")
        chapters = [with_end_tags(read(name)) for name in names]
    return "\n\n".join(filter(None, (_text_of(chapter, extraction) for chapter in chapters)))


def _spine(book: ElementTree.Element, folder: str) -> list[str]:
    items = {item.get("id"): item.attrib for item in book.iterfind("{*}manifest/{*}item")}
    in_order = (items[reference.get("idref")] for reference in book.iterfind("{*}spine/{*}itemref"))
    return [
        posixpath.normpath(posixpath.join(folder, unquote(item["href"])))
        for item in in_order
        if item.get("media-type") in _PAGE_TYPES and "nav" not in item.get("properties", "").split()
    ]


def _text_of(html: bytes | str, extraction: Extraction) -> str:
    with suppress(Dropped):  # such as a cover
        return extraction.text(html)
    return ""


@contextmanager
def _opened(data: bytes, kind: str) -> Iterator[ZipFile]:
    try:
        with ZipFile(io.BytesIO(data)) as package:
            yield package
    except (*_BROKEN, *_MISSHAPEN, IndexError):
        raise BadRow(
            f"the {kind} is damaged, encrypted or of another format; copy or save it again"
        ) from None

"""From a page's bytes to its text, by the extractor that a source chose."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from tokenkiln.base.errors import require_extra
from tokenkiln.records.rows import BadRow, Dropped
from tokenkiln.store.keys import Versioned

Extractor = Literal["main", "trafilatura", "whole"]
NOT_HTML, NO_MAIN_TEXT = "not_html", "no_main_text"
TOPIC = "extraction"
"""Of the summary's details."""
MAX_TRAFILATURA_TAGS = 20_000  # its time grows with their square
_STUB = 200  # characters, such as a title and a plea to turn JavaScript on
_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"GIF8", b"\xff\xd8\xff", b"\x1f\x8b")
_CONTROL = bytes([*range(1, 9), *range(0x0E, 0x1B)])


@dataclass(frozen=True)
class Extraction(Versioned):
    version: ClassVar[int] = 4
    """Raise it with any change to the blocks, the features or the model."""
    libraries = ("turbohtml", "trafilatura", "sentencex")
    extractor: Extractor = "main"

    @classmethod
    def installed(cls, extractor: Extractor) -> Self:
        """Fails with the install command if its libraries are missing."""
        require_extra("web", "turbohtml", *(["trafilatura"] if extractor == "trafilatura" else []))
        return cls(extractor)

    def text(
        self, html: bytes | str, charset: str | None = None, counts: Counter[str] | None = None
    ) -> str:
        """Raises Dropped for a page that has none, and BadRow for one past a limit.

        What it leaves out of the text is added to `counts`.
        """
        from tokenkiln.web.main_text import main_blocks
        from tokenkiln.web.plain_text import write_text
        from tokenkiln.web.read_blocks import read_blocks
        from tokenkiln.web.trees import described_article, parse_page, without_open_links

        if isinstance(html, bytes) and is_binary(html):
            raise Dropped(NOT_HTML)
        document = parse_page(html, charset)
        if self.extractor == "main":
            page = read_blocks(document)
            if page.has_linked_prose():
                source = html.encode(errors="replace") if isinstance(html, str) else html
                if (mended := without_open_links(source)) != source:
                    page = read_blocks(parse_page(mended, charset))
            blocks = main_blocks(page)
            if (size := sum(len(block.text) for block in blocks)) < _STUB:
                described = described_article(parse_page(html, charset))
                if size < len(described) // 2:
                    blocks = read_blocks(parse_page(described)).blocks
            text = write_text(blocks, page.language, counts)
        elif self.extractor == "whole":
            page = read_blocks(document, with_menus=True)
            text = write_text(page.blocks, page.language, counts)
        else:
            import trafilatura

            decoded = document.html
            if sum(1 for _ in document.iter_elements()) > MAX_TRAFILATURA_TAGS:
                raise BadRow(
                    f"the page has over {MAX_TRAFILATURA_TAGS:,} elements, too many for "
                    "trafilatura; set the source's `extractor: main`"
                )
            read_blocks(document, with_menus=True)  # which refuses a page that is too deep
            text = trafilatura.extract(decoded) or ""
        if not text:
            raise Dropped(NO_MAIN_TEXT)
        return text


def details_of(counts: Counter[str]) -> dict[str, Any]:
    """What was left out, for the summary."""
    return {TOPIC: dict(sorted(counts.items()))} if counts else {}


def is_binary(data: bytes) -> bool:
    """Whether what was served or named as a page is an image, a PDF or the like."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) or data[:2] in (b"<\0", b"\0<"):  # UTF-16
        return False
    head = data[:1000]
    return (
        head.startswith(_SIGNATURES)
        or len(head) - len(head.translate(None, _CONTROL)) > 2 + len(head) // 50
    )

"""A PDF's text, with the lines that its page width broke joined again."""

import os
import pickle
import re
import signal
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import pypdfium2
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

from tokenkiln.documents.pdf.lines import Line, lines_of
from tokenkiln.documents.pdf.listings import with_listings
from tokenkiln.documents.pdf.margins import without_margins
from tokenkiln.documents.pdf.paragraphs import joined_pages
from tokenkiln.records.rows import BadRow, Dropped, too_large
from tokenkiln.web.missing import Counts, without_missing
from tokenkiln.wiki.marks import MISSING

MAX_PDF_PAGES = 10_000
MAX_PAGE_SECONDS = 5  # of processor time, so that a busy machine gives the same verdict
MAX_PDF_SECONDS = 300
_STAMP_CHARACTERS = 40  # a scan may bear a page number or a scanner's name
_NO_LETTERS = "\x00-\x08\x0b-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd\uffff\U000f0000-\U0010ffff"
_UNREADABLE = re.compile(f"[{_NO_LETTERS}]")
_BULLET = re.compile(rf"^ *[{_NO_LETTERS}] +(?=\w)")
_GARBLED = 0.12  # less than the share of spaces, which a shifted alphabet makes control codes
Pages = list[list[Line]]


def pdf_text(data: bytes, most_characters: int, counts: Counts) -> str:
    """One whose pages are mostly pictures, or mostly garbled, is dropped."""
    pages = _in_a_child(lambda: _pages(data, most_characters))
    garbled = [_is_garbled(lines) for lines in pages]
    if 2 * sum(garbled) > sum(map(bool, pages)):
        raise Dropped("garbled_pdf")
    counts += Counts(garbled_pages_left_out=sum(garbled))
    pages = without_margins(
        [[] if is_garbled else p for p, is_garbled in zip(pages, garbled, strict=True)]
    )
    readable = ([replace(line, text=_readable(line.text)) for line in lines] for lines in pages)
    pages = with_listings([[line for line in lines if line.text.strip()] for lines in readable])
    texts = [[line.text for line in lines] for lines in pages]
    return without_missing(joined_pages(texts), None, counts)


def _is_garbled(lines: list[Line]) -> bool:
    """Its fonts don't say which letters their glyphs are."""
    text = "".join(line.text for line in lines)
    return len(_UNREADABLE.findall(text)) > max(_GARBLED * len(text), 2)


def _readable(line: str) -> str:
    """A glyph that is no known letter is a bullet, a piece of a drawing, or else a loss."""
    if not _UNREADABLE.search(line):
        return line
    line = line.replace("\x03", " ").rstrip()  # the space is a TrueType font's fourth glyph
    if not any(map(str.isalnum, line)):
        return _UNREADABLE.sub("", line).rstrip()
    return _UNREADABLE.sub(MISSING, _BULLET.sub("• ", line))


def _in_a_child(read: Callable[[], Pages]) -> Pages:
    """PDFium can't be interrupted, and a kilobyte of nested forms keeps it busy for hours."""
    ours, theirs = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(ours)  # or it would wait for ever to write to a parent that has gone
            with open(theirs, "wb") as pipe:
                try:
                    pickle.dump(read(), pipe)
                except Exception as error:
                    pickle.dump(error, pipe)
            os._exit(0)
        finally:
            os._exit(1)
    os.close(theirs)
    with open(ours, "rb") as pipe:
        reply = pipe.read()
    if os.waitpid(child, 0)[1]:
        raise BadRow(
            "the PDF takes too long to read, or crashes its reader; export it again, or split it"
        )
    if isinstance(outcome := pickle.loads(reply), Exception):
        raise outcome
    return cast(Pages, outcome)


def _pages(data: bytes, most_characters: int) -> Pages:
    """Either timer's signal ends the process."""
    pages, scanned, size = [], 0, 0
    signal.setitimer(signal.ITIMER_PROF, MAX_PDF_SECONDS)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_PAGE_SECONDS)
    try:
        with pypdfium2.PdfDocument(data) as pdf:
            if len(pdf) > MAX_PDF_PAGES:
                raise BadRow(f"the PDF has over {MAX_PDF_PAGES:,} pages; split it")
            for page in pdf:
                pages.append(lines_of(page))
                if (length := sum(len(line.text) for line in pages[-1])) < _STAMP_CHARACTERS:
                    scanned += any(True for _ in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
                page.close()
                if (size := size + length) > most_characters:
                    raise too_large(most_characters)
                signal.setitimer(signal.ITIMER_VIRTUAL, MAX_PAGE_SECONDS)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise BadRow("the PDF needs a password; save a copy without one") from None
        raise BadRow("the PDF is damaged, or is no PDF; copy or export it again") from None
    if 2 * scanned > len(pages) and size < 10 * _STAMP_CHARACTERS * len(pages):
        raise Dropped("scanned_pdf")
    return pages

"""A PDF's text, with the lines that its page width broke joined again."""

import os
import pickle
import re
import signal
from collections import Counter
from collections.abc import Callable
from itertools import chain
from typing import cast

import pypdfium2
from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

from tokenkiln.base.scripts import UNSPACED
from tokenkiln.records.rows import BadRow, Dropped, too_large

MAX_PDF_PAGES = 10_000
MAX_PAGE_SECONDS = 5  # of processor time, so that a busy machine gives the same verdict
MAX_PDF_SECONDS = 300
_STAMP_CHARACTERS = 40  # a scan may bear a page number or a scanner's name
_HYPHEN_AT_LINE_END = re.compile("[\x02\ufffe](?:\r\n)?")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\xad\uffff]")
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})
_SENTENCE_ENDS = tuple(".!?:。！？।؟")
_WIDE = re.compile("[\u3000-\u9fff\uac00-\ud7a3\uff00-\uff60]")
_GOES_ON = re.compile(r"""[("“„«‘「（]?[^\W\d](?![.)])|\d+,? [a-z]""")  # unlike a list's marker
_NUMBER = re.compile(r"\b\d{1,5}\b")
_SHORTEST_FULL_LINE = 30
_LONGEST_MARGIN = 200


def pdf_text(data: bytes, most_characters: int) -> str:
    """One whose pages are mostly pictures without text is dropped as `scanned_pdf`."""
    pages = _in_a_child(lambda: _pages(data, most_characters))
    return "\n\n".join(filter(None, map(_unwrapped, _without_margins(pages))))


def _in_a_child(read: Callable[[], list[str]]) -> list[str]:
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
    return cast(list[str], outcome)


def _pages(data: bytes, most_characters: int) -> list[str]:
    """Either timer's signal ends the process."""
    pages, scanned, size = [], 0, 0
    signal.setitimer(signal.ITIMER_PROF, MAX_PDF_SECONDS)
    signal.setitimer(signal.ITIMER_VIRTUAL, MAX_PAGE_SECONDS)
    try:
        with pypdfium2.PdfDocument(data) as pdf:
            if len(pdf) > MAX_PDF_PAGES:
                raise BadRow(f"the PDF has over {MAX_PDF_PAGES:,} pages; split it")
            for page in pdf:
                pages.append(text := page.get_textpage().get_text_range().strip())
                if len(text) < _STAMP_CHARACTERS:
                    scanned += any(True for _ in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
                page.close()
                if (size := size + len(text)) > most_characters:
                    raise too_large(most_characters)
                signal.setitimer(signal.ITIMER_VIRTUAL, MAX_PAGE_SECONDS)
    except pypdfium2.PdfiumError as error:
        if "password" in str(error).lower():
            raise BadRow("the PDF needs a password; save a copy without one") from None
        raise BadRow("the PDF is damaged, or is no PDF; copy or export it again") from None
    if 2 * scanned > len(pages) and size < 10 * _STAMP_CHARACTERS * len(pages):
        raise Dropped("scanned_pdf")
    return pages


def _without_margins(pages: list[str]) -> list[list[str]]:
    """Each page's lines, less a first or last one that most pages share but for its number."""
    lined = [_HYPHEN_AT_LINE_END.sub("", page).splitlines() for page in pages]
    for edge in (0, -1, 0, -1):
        shapes = [
            _shapes(lines[edge], n) if len(lines) > 1 else set() for n, lines in enumerate(lined)
        ]
        counts = Counter(chain.from_iterable(shapes))
        for lines, of_page in zip(lined, shapes, strict=True):
            if any(counts[shape] >= max(3, 0.4 * len(pages)) for shape in of_page):
                del lines[edge]
    return lined


def _shapes(line: str, page: int) -> set[str]:
    """The line, and the line with each number in turn counted from the page's."""
    line = line.strip()[:_LONGEST_MARGIN]
    numbers = _NUMBER.finditer(line)
    return {line, *(f"{line[: n.start()]}#{int(n[0]) - page}{line[n.end() :]}" for n in numbers)}


def _unwrapped(lines: list[str]) -> str:
    lines = [_UNPRINTABLE.sub("", line).translate(_LIGATURES).rstrip() for line in lines]
    if not lines:
        return ""
    widths = [len(line) + len(_WIDE.findall(line)) for line in lines]
    full = max(0.75 * sorted(widths)[len(lines) * 3 // 4], _SHORTEST_FULL_LINE)
    parts = []
    for line, width, following in zip(lines, widths, [*lines[1:], ""], strict=True):
        goes_on = width >= full and _GOES_ON.match(following) and not line.endswith(_SENTENCE_ENDS)
        parts += [line, ("" if UNSPACED.match(line[-1]) else " ") if goes_on else "\n"]
    return "".join(parts).strip()

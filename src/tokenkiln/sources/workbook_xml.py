"""What calamine doesn't tell of a sheet: an .ods file's merged cells, and unsaved results."""

import re
from collections.abc import Iterator
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile

from tokenkiln.store.files import BLOCK_BYTES

Merges = dict[tuple[int, int], int]
"""The last row of each cell that is merged downwards, by its row and column from 0."""
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# A result that is an empty text has the type `str`.
_NO_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_LONGEST_FORMULA = 2**16


def ods_merges(book: bytes, sheet: str) -> Merges:
    merges: Merges = {}
    with ZipFile(BytesIO(book)) as archive, archive.open("content.xml") as content:
        for number, row in _ods_rows(ElementTree.iterparse(content, ("start", "end")), sheet):
            column = 0
            for cell in row:
                if (rows := _count(cell, "rows-spanned")) > 1:
                    merges[number, column] = number + rows - 1
                column += _count(cell, "columns-repeated")
    return merges


def _ods_rows(
    events: Iterator[tuple[str, ElementTree.Element]], sheet: str
) -> Iterator[tuple[int, ElementTree.Element]]:
    name, number = None, 0
    for event, element in events:
        if event == "start" and element.tag == f"{_TABLE}table":
            name, number = element.get(f"{_TABLE}name"), 0
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if name == sheet:
                yield number, element
            number += _count(element, "rows-repeated")
            element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def formula_without_result(book: bytes, sheet: str) -> str | None:
    """Its cell, which calamine takes for empty. Libraries such as openpyxl save no results."""
    if not book.startswith(b"PK"):  # an .xls file may only end in an archive, of its theme
        return None
    with ZipFile(BytesIO(book)) as archive:
        if not (part := _xlsx_part(archive, sheet)):
            return None
        with archive.open(part) as content:
            held = b""
            while block := content.read(BLOCK_BYTES):
                held = held[-_LONGEST_FORMULA:] + block
                if b"<f" in held and (found := _NO_RESULT.search(held)):
                    return found[1].decode()
    return None


def _xlsx_part(archive: ZipFile, sheet: str) -> str | None:
    """The name of the sheet's XML. None in a workbook of another kind."""
    try:
        sheets, relations = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
    except KeyError:
        return None
    entries = (each for each in sheets.iterfind(".//{*}sheet") if each.get("name") == sheet)
    ids = [value for each in entries for key, value in each.items() if key.endswith("}id")]
    targets = tuple(each.get("Target", "") for each in relations if each.get("Id") in ids)
    return next((name for name in archive.namelist() if f"/{name}".endswith(targets)), None)

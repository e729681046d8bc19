"""What Word files and EPUB books share: each is a zip archive of markup."""

import io
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

from turbohtml import Document

from tokenkiln.records.rows import BadRow
from tokenkiln.web.missing import Counts
from tokenkiln.web.plain_text import write_text
from tokenkiln.web.read_blocks import read_blocks

_BROKEN = (BadZipFile, zlib.error, EOFError, ElementTree.ParseError, OSError)
_MISSHAPEN = (LookupError, ValueError, AttributeError, TypeError, RuntimeError)


class Package:
    def __init__(self, archive: ZipFile, kind: str, most_bytes: int) -> None:
        self.names = set(archive.namelist())
        self._archive, self._kind, self._most, self._read = archive, kind, most_bytes, 0

    def read(self, name: str) -> bytes:
        self._read += self._archive.getinfo(name).file_size
        if self._read > self._most:
            raise BadRow(f"the {self._kind} holds over {self._most:,} bytes of markup; split it")
        return self._archive.read(name)


@contextmanager
def opened(data: bytes, kind: str, most_bytes: int) -> Iterator[Package]:
    try:
        with ZipFile(io.BytesIO(data)) as archive:
            yield Package(archive, kind, most_bytes)
    except (*_BROKEN, *_MISSHAPEN):
        raise BadRow(
            f"the {kind} is damaged, encrypted or of another format; copy or save it again"
        ) from None


def whole_text(documents: Iterable[Document], counts: Counts) -> str:
    pages = (read_blocks(document, with_menus=True) for document in documents)
    return "\n\n".join(filter(None, (write_text(p.blocks, p.language, counts) for p in pages)))

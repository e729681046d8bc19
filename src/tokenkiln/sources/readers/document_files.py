"""Files that are one record each: pages, Markdown, source code, PDF, Word and EPUB."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from tokenkiln.base.errors import DataError, require_extra
from tokenkiln.base.streams import UNDECODABLE, has_undecoded, open_bytes, open_text
from tokenkiln.records.rows import BadRow, Details, Dropped, RawRows, Reading, Row, too_large
from tokenkiln.sources.files.by_name import format_of
from tokenkiln.sources.page_settings import extraction_of
from tokenkiln.sources.reader import Reader
from tokenkiln.web.extraction import TOPIC, Extraction

MAX_DOCUMENT_BYTES = 256 * 2**20


class DocumentFile(Reader):
    """A file that can't be read is a bad row, so that it doesn't stop a folder."""

    is_document = True
    version = 4
    modules: ClassVar[tuple[str, ...]] = ()
    """Those of the extra `documents` that it needs."""

    @classmethod
    def of(cls, source: Any) -> Self:
        require_extra("documents", *cls.modules)
        return cls()

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        """What it leaves out of the text is added to `counts`."""
        raise NotImplementedError

    def rows(self, path: Path, reading: Reading) -> RawRows:
        row: Row = {"path": reading.name}
        # Steps know code by the name's suffix, unless this column says otherwise.
        if (is_code := self.name == "code") != (format_of(reading.name or "") == "code"):
            row["is_code"] = is_code
        counts = Counter[str]()
        try:
            if not (text := self.text(path, reading, counts)).strip():
                raise Dropped("blank")
        except (BadRow, Dropped) as left_out:
            yield 1, left_out.holding(row)
        except DataError as error:
            yield 1, BadRow(str(error)).holding(row)
        else:
            if counts:
                yield 1, Details(TOPIC, counts)
            yield 1, row | {"text": text}


class Markdown(DocumentFile):
    name = "markdown"
    options = ("encoding",)
    suffixes = (".md", ".markdown", ".mdx", ".rst", ".adoc")

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        return _as_written(path, reading, reading.max_record_bytes)


class Code(DocumentFile):
    name = "code"
    options = ("encoding",)
    suffixes = tuple(
        f".{suffix}"
        for suffix in [
            "asm",
            "bash",
            "bat",
            "c",
            "cc",
            "cjs",
            "clj",
            "cmake",
            "cpp",
            "cs",
            "css",
            "cu",
            "cuh",
            "cxx",
            "dart",
            "el",
            "erl",
            "ex",
            "exs",
            "f90",
            "fs",
            "go",
            "groovy",
            "h",
            "hh",
            "hpp",
            "hs",
            "java",
            "jl",
            "js",
            "jsx",
            "kt",
            "kts",
            "lean",
            "lisp",
            "lua",
            "m",
            "mjs",
            "ml",
            "nim",
            "php",
            "pl",
            "proto",
            "ps1",
            "py",
            "pyi",
            "pyx",
            "r",
            "rb",
            "rs",
            "scala",
            "scm",
            "scss",
            "sh",
            "sol",
            "sql",
            "svelte",
            "swift",
            "tex",
            "tf",
            "ts",
            "tsx",
            "v",
            "vb",
            "vue",
            "zig",
            "zsh",
        ]
    )

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        return _as_written(path, reading, reading.max_record_bytes)


@dataclass(frozen=True)
class Html(DocumentFile):
    name = "html"
    options = ("encoding", "extractor")
    suffixes = (".html", ".htm", ".xhtml")
    extraction: Extraction = field(default_factory=Extraction)

    @classmethod
    def of(cls, source: Any) -> Self:
        return cls(extraction_of(source))

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        from tokenkiln.web.trees import MAX_PAGE_BYTES

        with open_bytes(path) as file:
            html = file.read(MAX_PAGE_BYTES + 1)
        if reading.encoding and len(html) <= MAX_PAGE_BYTES:
            return self.extraction.text(_as_written(path, reading, MAX_PAGE_BYTES), None, counts)
        return self.extraction.text(html, None, counts)


class Pdf(DocumentFile):
    name = "pdf"
    options = ()
    suffixes = (".pdf",)
    version = 5
    libraries = modules = ("pypdfium2", "sentencex")

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        from tokenkiln.documents.pdf.reader import pdf_text

        return pdf_text(_packed(path), reading.max_record_bytes, counts)


@dataclass(frozen=True)
class Docx(DocumentFile):
    name = "docx"
    options = ()
    suffixes = (".docx",)
    libraries = modules = ("turbohtml",)
    extraction: Extraction = field(default=Extraction("whole"))
    """The renderer that it shares with pages, for its cache key."""

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        from tokenkiln.documents.word.reader import docx_text

        return docx_text(_packed(path), counts)


@dataclass(frozen=True)
class Epub(DocumentFile):
    name = "epub"
    options = ()
    suffixes = (".epub",)
    libraries = modules = ("turbohtml",)
    extraction: Extraction = field(default=Extraction("whole"))
    """The renderer that it shares with pages, for its cache key."""

    def text(self, path: Path, reading: Reading, counts: Counter[str]) -> str:
        from tokenkiln.documents.epub import epub_text

        return epub_text(_packed(path), counts)


def _as_written(path: Path, reading: Reading, most: int) -> str:
    with open_text(path, reading.encoding) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise too_large(most)
    if has_undecoded(text):
        raise BadRow(UNDECODABLE)
    return text


def _packed(path: Path) -> bytes:
    with open_bytes(path) as file:
        data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise BadRow(f"the file is larger than {MAX_DOCUMENT_BYTES:,} bytes; split it")
    return data

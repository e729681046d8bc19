"""The stage `extract`: a part of a web archive to rows of text."""

import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import orjson
from fastwarc.warc import WarcRecord

from tokenkiln.records.cutting import write_shard
from tokenkiln.records.ledger import Ledger
from tokenkiln.records.rows import BadRow, Dropped, Row, too_large
from tokenkiln.records.shards import LINE_NUMBER
from tokenkiln.store.stages import Facts, stage
from tokenkiln.store.workspace import changed_while_reading
from tokenkiln.web.archives import ArchiveSpan
from tokenkiln.web.extraction import NO_MAIN_TEXT, NOT_HTML, Extraction, details_of, is_binary
from tokenkiln.web.missing import Counts
from tokenkiln.web.trees import MAX_PAGE_BYTES, page_too_large

RECORD_NUMBERS = "records.bin"
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_VAGUE_TYPES = ("", "application/octet-stream", "unknown/unknown", "application/unknown")
_STARTS_AS_HTML = re.compile(rb"(?i)<(!doctype\s+html|html|head|body)[\s>]")
_CHUNK_START = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,8})[ \t]*(?:;[^\r\n]*)?\r?\n")
_CODECS = {"br": "brotli", "zstd": "zstd"}
_GZIP_OR_ZLIB, _BARE_DEFLATE = 32 + zlib.MAX_WBITS, -zlib.MAX_WBITS
_CHARSET = re.compile(r"""(?i)charset\s*=\s*["']?([\w.:-]+)""")


@stage("extract", version=5, cost="small", libraries=("fastwarc",))
def extract(out: Path, span: ArchiveSpan, extraction: Extraction, max_record_bytes: int) -> Facts:
    """The ledger indexes a record by its number in the file."""
    ledger, truncated = Ledger(out), 0
    counts = Counts()

    def lines(numbers: BinaryIO) -> Iterator[bytes]:
        nonlocal truncated
        for number, record in span.pages():
            ledger.read += 1
            row = _described(record)
            try:
                line = orjson.dumps(row | {"text": _text(record, extraction, counts)})
                if len(line) > max_record_bytes:
                    raise too_large(max_record_bytes)
            except BadRow as bad:
                ledger.reject(number, bad)
                ledger.hold(number, row)
            except Dropped as dropped:
                ledger.drop(number, str(dropped))
                ledger.hold(number, row)
            else:
                yield line + b"\n"
                numbers.write(LINE_NUMBER.pack(number))
                truncated += "WARC-Truncated" in record.headers

    try:
        with (out / RECORD_NUMBERS).open("wb") as numbers:
            shard = write_shard(out, lines(numbers))
    finally:
        if not span.is_unchanged():
            raise changed_while_reading(span.path)
    details = details_of(counts) | ({"truncated_by_crawler": truncated} if truncated else {})
    return shard | ledger.close() | {"details": details}


def _described(record: WarcRecord) -> Row:
    header = record.headers.get
    url = header("WARC-Target-URI") or ""
    return {
        "id": header("WARC-Record-ID"),
        "url": url[1:-1] if url.startswith("<") and url.endswith(">") else url,  # as wget writes it
        "date": header("WARC-Date"),
    }


def _text(record: WarcRecord, extraction: Extraction, counts: Counts) -> str:
    if record.headers.get("WARC-Type") == "response":
        return extraction.text(*_html(record), counts)
    declared = (record.headers.get("Content-Type") or "text/").lower()
    is_resource = record.headers.get("WARC-Type") == "resource"
    if not declared.startswith(_HTML_TYPES if is_resource else "text/"):
        raise Dropped(NOT_HTML)
    if record.content_length > MAX_PAGE_BYTES:
        raise page_too_large()
    if is_resource:
        return extraction.text(record.reader.read(), _charset(declared), counts)
    if not (text := record.reader.read().decode(errors="replace").strip()):
        raise Dropped(NO_MAIN_TEXT)
    return text


def _html(record: WarcRecord) -> tuple[bytes, str | None]:
    """The body, and the charset that its header names."""
    raw = record.reader.read(MAX_PAGE_BYTES + 1)
    if not raw.lstrip().startswith(b"HTTP/"):  # such as a name server's answer
        raise Dropped(NOT_HTML)
    try:
        response = _parsed(raw)
        status, declared = (
            response.http_headers.status_code,
            response.http_headers.get("Content-Type"),
        )
    except (OSError, ValueError):
        raise BadRow("the response's HTTP headers can't be read") from None
    if status != 200:
        raise Dropped("http_status")
    declared = declared or ""
    kind = record.headers.get("WARC-Identified-Payload-Type") or declared
    kind = re.split("[;,]", kind)[0].strip().lower()
    if kind not in _HTML_TYPES and kind not in _VAGUE_TYPES:
        raise Dropped(NOT_HTML)
    if len(raw) > MAX_PAGE_BYTES:
        raise page_too_large()
    if len(body := _body(response)) > MAX_PAGE_BYTES:
        raise page_too_large()
    if kind in _VAGUE_TYPES and not _STARTS_AS_HTML.search(body, 0, 2000):
        raise Dropped(NOT_HTML)
    return body, _charset(declared)


def _charset(content_type: str) -> str | None:
    return found[1] if (found := _CHARSET.search(content_type)) else None


def _body(response: WarcRecord) -> bytes:
    """Crawlers store a body cut short, or wholly or half decoded under its first headers."""
    body, header = response.reader.read(), response.http_headers.get
    codings = f"{header('Content-Encoding') or ''},{header('Transfer-Encoding') or ''}".lower()
    for coding in reversed(re.findall(r"[\w-]+", codings)):
        is_plain = body.removeprefix(BOM_UTF8).lstrip().startswith(b"<") and not is_binary(body)
        if coding == "chunked":
            body = _joined_chunks(body)
        elif not is_plain and coding.removeprefix("x-") in ("gzip", "deflate", *_CODECS):
            body = _unpacked(body, coding)
    return body


def _joined_chunks(stored: bytes) -> bytes:
    chunks, at = [], 0
    while (start := _CHUNK_START.match(stored, at)) and (size := int(start[1], 16)):
        chunks.append(stored[start.end() : (at := start.end() + size)])
    return b"".join(chunks) if at or start else stored


def _unpacked(packed: bytes, coding: str) -> bytes:
    """No more than one byte past the limit, however much it holds."""
    if coding in _CODECS:
        import pyarrow as pa

        with suppress(OSError):
            stream = pa.CompressedInputStream(pa.BufferReader(packed), _CODECS[coding])
            return bytes(stream.read(MAX_PAGE_BYTES + 1))
    for window in _GZIP_OR_ZLIB, _BARE_DEFLATE:
        with suppress(zlib.error):
            return zlib.decompressobj(window).decompress(packed, MAX_PAGE_BYTES + 1)
    if is_binary(packed):
        raise BadRow("the response's body is not encoded as its headers say")
    return packed


def _parsed(raw: bytes) -> WarcRecord:
    response = WarcRecord()
    response.set_bytes_content(raw)
    response.is_http = True
    response.parse_http(auto_decode="none", quirks_mode=True)
    return response

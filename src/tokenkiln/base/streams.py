"""Opening a file as bytes or text, whatever its compression and encoding."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, cast

from tokenkiln.base.errors import DataError, RecipeError
from tokenkiln.base.multistream import open_bz2, open_xz

HEAD_BYTES = 2**16
MAGIC_BYTES = 10
MOST_SKIPPED_BYTES = 2**28
"""How far past the record limit a line is followed, to find the next."""
_ARCHIVE = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<xz>\xfd7zXZ\0)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_CONTROL = re.compile("[\0-\x08\x0e-\x19]")
_LINE_OF_TEXT = re.compile("[^\0-\x08\x0e-\x19\ufffd]{4,}\n")
_UNDECODED = re.compile("[\ud800-\udfff]")
UNDECODABLE = "invalid UTF-8; if the file has another encoding, set the source's `encoding`"

# Undecodable bytes become a lone surrogate, which spoils their row and no other.
codecs.register_error("tokenkiln.mark", lambda error: ("\udcff", error.end))


def compression_of(path: Path) -> str | None:
    """Told from the content, because downloads are often unpacked and keep their name."""
    with path.open("rb") as file:
        return _compression(file.read(MAGIC_BYTES))


def _compression(head: bytes) -> str | None:
    return match.lastgroup if (match := _ARCHIVE.match(head)) else None


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's bytes, decompressed, to be read once. A damaged archive raises DataError."""
    with cast(io.BufferedReader, path.open("rb", HEAD_BYTES)) as file:
        if (compression := _compression(file.peek())) is None:
            yield file
            return
        with io.BufferedReader(_Unpacked(file, compression), HEAD_BYTES) as unpacked:
            yield cast(io.BufferedReader, unpacked)


class _Unpacked(io.RawIOBase):
    """Each library has errors of its own for a damaged archive."""

    def __init__(self, file: io.BufferedReader, compression: str) -> None:
        self._compression = compression
        if compression in ("bz2", "xz"):
            self._stream = (open_bz2 if compression == "bz2" else open_xz)(file)
        else:
            from xopen import xopen

            self._stream = cast(io.BufferedReader, xopen(file, "rb", threads=0, format=compression))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._stream.readinto(buffer)
        except Exception as error:
            if getattr(error, "errno", None) or isinstance(error, MemoryError):  # not the file's
                raise
            raise DataError(
                f"the {self._compression} archive is truncated or damaged ({error}). Copy it again."
            ) from error


def detect_encoding(path: Path) -> str:
    """UTF-8, UTF-16 or UTF-32. What is plainly no text raises DataError."""
    with open_bytes(path) as file:
        return _encoding_of(file.peek()[:1024])


def _encoding_of(head: bytes) -> str:
    if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
        raise DataError("this is a zip or tar archive, or a workbook. Unpack or export it first.")
    encoding = json.detect_encoding(head).removesuffix("-sig")
    text = head.decode(encoding, "replace")
    has_controls = len(_CONTROL.findall(text)) > max(7, len(text) / 20)
    if (has_controls and not _LINE_OF_TEXT.match(text)) or head.startswith(b"%PDF-"):
        if head.isascii() and not head.startswith(b"%PDF-"):
            raise DataError(
                "the encoding is ambiguous: this is not UTF-8 text, and it has no byte-order mark. "
                "Set the source's `encoding`, such as utf-16-le."
            )
        raise DataError(
            "this is not text but a binary file, such as a picture. "
            "Leave it out with the source's `include` or `exclude`, or check its `format`."
        )
    return encoding


@contextmanager
def open_text(path: Path, encoding: str | None, newline: str | None = None) -> Iterator[TextIO]:
    """The file's text, without a byte-order mark. Test each row with `has_undecoded`."""
    with open_bytes(path) as file:
        head = file.peek()[:1024]
        encoding = encoding or _encoding_of(head)
        if (mark := "\ufeff".encode(encoding, "ignore")) and encoding not in ("utf-16", "utf-32"):
            file.read(len(mark) if head.startswith(mark) else 0)
        try:
            yield io.TextIOWrapper(file, encoding, "tokenkiln.mark", newline)
        except UnicodeError as error:
            raise DataError(f"not {encoding} text. Check the source's `encoding`.") from error


def has_undecoded(text: str) -> bool:
    return not text.isascii() and _UNDECODED.search(text) is not None


def endless_line(number: int, most: int) -> DataError:
    return DataError(
        f"line {number} is far larger than `max_record_bytes` ({most:,}), and shows no end. "
        "Write one record a line, or raise that limit."
    )


def bounded_lines(text: TextIO, most: int) -> Iterator[tuple[int, str | None]]:
    """Numbered lines with their ends; None for a line of over `most` characters, never held."""
    number = 0
    while line := text.readline(most + 2):
        number += 1
        if len(line) < most + 2 or line.endswith("\n"):
            yield number, line
            continue
        skipped = 0
        while line and not line.endswith(("\n", "\r")):
            if (skipped := skipped + len(line := text.readline(HEAD_BYTES))) > MOST_SKIPPED_BYTES:
                raise endless_line(number, most)
        yield number, None


def read_setting(path: str) -> str:
    """The text of a file that holds a long list of a recipe's."""
    if not Path(path).is_file():
        raise RecipeError(
            f"The recipe names the file {path}, which does not exist. Check its path."
        )
    with open_text(Path(path), None) as file:
        text = file.read()
    if has_undecoded(text):
        raise DataError(f"{path}: {UNDECODABLE.partition(';')[0]}. Save it as UTF-8.")
    return text

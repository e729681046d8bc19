"""Reading bz2 files of several streams."""

import bz2
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from tokenkiln.store.files import BLOCK_BYTES


class StrictBz2(io.RawIOBase):
    """bz2.open takes a damaged later stream for trailing garbage, and ends without a word.

    This raises OSError there, and EOFError for a truncated file. It closes the file that it reads.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._blocks, self._held = file, _decompressed(file), memoryview(b"")
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (offset, whence) != (0, io.SEEK_SET):
            raise io.UnsupportedOperation("A bz2 file can only be rewound.")
        self._file.seek(0)
        self._blocks, self._held, self._position = _decompressed(self._file), memoryview(b""), 0
        return 0

    def readinto(self, buffer: Any) -> int:
        self._held = self._held or memoryview(next(self._blocks, b""))
        count = min(len(buffer), len(self._held))
        buffer[:count], self._held = self._held[:count], self._held[count:]
        self._position += count
        return count

    def close(self) -> None:
        self._file.close()
        super().close()


def open_bz2(file: BinaryIO) -> io.BufferedReader:
    return io.BufferedReader(StrictBz2(file))


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    data = b""
    while data := data or file.read(2**16):
        if not (data := data.lstrip(b"\0\r\n")):  # padding after a stream
            continue
        stream = bz2.BZ2Decompressor()
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(2**16)):
                raise EOFError("it ends in the middle of a stream")
            block, data = stream.decompress(data, BLOCK_BYTES), b""
            if block:
                yield block
        data = stream.unused_data

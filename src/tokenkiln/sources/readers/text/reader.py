"""Reading plain text and FASTA."""

from collections.abc import Callable, Iterator
from pathlib import Path

from tokenkiln.base.errors import DataError
from tokenkiln.base.streams import HEAD_BYTES, bounded_lines, open_text
from tokenkiln.records.rows import BadRow, RawRows, Reading, too_large
from tokenkiln.sources.reader import Reader
from tokenkiln.sources.readers.text.wrapped_prose import has_paragraphs, is_wrapped


class Text(Reader):
    name = "text"
    suffixes = (".txt", ".text")
    version = 3
    options = ("encoding", "text_unit")

    def rows(self, path: Path, reading: Reading) -> RawRows:
        if reading.text_unit is None:
            with open_text(path, reading.encoding) as text:
                head = text.read(HEAD_BYTES)
            if (is_cut := is_wrapped(head)) or has_paragraphs(head):
                sign = "its lines break in mid-sentence" if is_cut else "it has paragraphs"
                raise DataError(
                    f"{sign}, so a line may be no record. Set the source's `text_unit` to file or "
                    "paragraph, or to line if each is one."
                )
        return read_text(path, reading)


class Fasta(Reader):
    name = "fasta"
    suffixes = (".fasta", ".fa", ".faa", ".fna", ".fas")
    options = ("encoding",)

    def rows(self, path: Path, reading: Reading) -> RawRows:
        return read_fasta(path, reading)


def read_text(path: Path, reading: Reading) -> RawRows:
    """A record is a line, a paragraph or the file, without its last line end."""
    starts_record: Callable[[str, str], bool] = {
        "line": lambda previous, line: True,
        "paragraph": lambda previous, line: not previous.strip() or not line.strip(),
        "file": lambda previous, line: False,
    }[reading.text_unit or "line"]
    for number, lines in _groups(path, reading, starts_record):
        if isinstance(lines, BadRow):
            yield number, lines
        elif (text := "".join(lines).strip("\n")).strip():
            yield number, {"text": text}


def read_fasta(path: Path, reading: Reading) -> RawRows:
    for number, lines in _groups(path, reading, lambda _, line: line.startswith(">")):
        if isinstance(lines, BadRow):
            yield number, lines
            continue
        header = lines.pop(0)[1:].strip() if lines[0].startswith(">") else None
        sequence = "".join("".join(line.split()) for line in lines if not line.startswith(";"))
        if header is not None:
            yield number, {"header": header, "sequence": sequence}
        elif sequence:
            yield number, BadRow("text before the first '>' header").holding(sequence)


def _groups(
    path: Path, reading: Reading, starts_record: Callable[[str, str], bool]
) -> Iterator[tuple[int, list[str] | BadRow]]:
    """Lines grouped into records, holding no more than the largest record allowed."""
    most = reading.max_record_bytes
    first, size, previous = 1, 0, ""
    lines: list[str] = []
    with open_text(path, reading.encoding) as text:
        for number, read in bounded_lines(text, most):
            line = "…" if read is None else read.removeprefix("\ufeff")
            if size and starts_record(previous, line):
                yield first, too_large(most) if size > most else lines
                first, size, lines = number, 0, []
            size += most + 1 if read is None else len(read)
            previous = line
            if size <= most:
                lines.append(line)
    if size:
        yield first, too_large(most) if size > most else lines

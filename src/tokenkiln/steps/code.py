"""What counts as code: a file in the format `code`, or a fenced or preformatted block in any text.

A row tells its format by its own columns, so it does so in an output that is read again, too.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.records.columns import of_texts, take, to_mask, with_texts
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows_in_memory import Rows
from tokenkiln.sources.files.by_name import format_of

TextFormat = Literal["code", "markdown", "text"]
Span = tuple[int, int]
# Arrow compiles it for each call, which a Unicode class would make slow.
_MAY_HAVE_BLOCK = r"```|\$\$|<pre|(^|\n\s*\n|:\s*\n)[^A-Za-z\n]*~~~|~~~ *[^~\s]"
_OPENING = re.compile(
    r"[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?"
    r"(?:(`{3,})[^`]*|(~{3,})([^~]*)|(\$\$)\s*|(<pre)(?:[\s>].*)?)"
)
_INDENTS = ("    ", "\t")


def formats_of(rows: Rows) -> list[TextFormat]:
    """By the column `is_code`, or else by the file's name in `path`."""
    names, nothing = rows.names(), [None] * len(rows)
    paths = rows.strings("path").to_pylist() if "path" in names else nothing
    marks = rows.values("is_code") if "is_code" in names else nothing
    return list(map(_format, paths, marks))


def _format(path: str | None, is_code: object) -> TextFormat:
    named = format_of(path) if path else None
    if is_code is True or (named == "code" and is_code is not False):
        return "code"
    return "markdown" if named == "markdown" else "text"


def code_spans(text: str, text_format: TextFormat = "text") -> list[Span]:
    """Where its code is: whole lines, fences included, without the line feed after the last."""
    lines = text.split("\n")
    starts = np.cumsum([0, *(len(line) + 1 for line in lines)]).tolist()
    return [(starts[first], starts[end] - 1) for first, end in _blocks(lines, text_format)]


def code_lines(texts: pa.Array, owners: Array, formats: Sequence[TextFormat] | None) -> Array:
    """Which of the texts' lines are code. `owners` has each line's text, as from `filled_lines`."""
    firsts, is_code = np.searchsorted(owners, np.arange(len(texts))), np.zeros(len(owners), bool)
    for at, text, text_format in _candidates(texts, formats):
        for first, end in _blocks(text.split("\n"), text_format):
            is_code[firsts[at] + first : firsts[at] + end] = True
    return is_code


def code_in(texts: pa.Array, formats: Sequence[TextFormat] | None = None) -> dict[int, list[Span]]:
    """`code_spans` of each text that has any, by its position."""
    found = {at: code_spans(text, kind) for at, text, kind in _candidates(texts, formats)}
    return {at: spans for at, spans in found.items() if spans}


def outside_code(
    texts: pa.Array, change: Callable[[pa.Array], pa.Array], text_format: TextFormat = "text"
) -> pa.Array:
    """The texts, with what stands before, between and after their blocks changed."""
    if not (found := code_in(texts, [text_format] * len(texts))):
        return change(texts)
    at, pieces = np.array(list(found)), []
    for text, spans in zip(take(texts, at).to_pylist(), found.values(), strict=True):
        cuts = [0, *(cut for span in spans for cut in span), len(text)]
        pieces.append([text[start:end] for start, end in pairwise(cuts)])
    prose = iter(change(of_texts([part for parts in pieces for part in parts[::2]])).to_pylist())
    joined = [
        "".join(part if number % 2 else next(prose) for number, part in enumerate(parts))
        for parts in pieces
    ]
    return with_texts(change(with_texts(texts, at, [""] * len(at))), at, joined)


def _candidates(
    texts: pa.Array, formats: Sequence[TextFormat] | None
) -> Iterator[tuple[int, str, TextFormat]]:
    may_have = to_mask(pc.match_substring_regex(texts, _MAY_HAVE_BLOCK))
    if formats is not None:
        may_have |= np.array([text_format != "text" for text_format in formats], bool)
    at = np.flatnonzero(may_have)
    for position, text in zip(at.tolist(), take(texts, at).to_pylist(), strict=True):
        yield position, text, "text" if formats is None else formats[position]


def _blocks(lines: list[str], text_format: TextFormat) -> Iterator[Span]:
    """The first line of each block, and the line after its last."""
    if text_format == "code":
        yield 0, len(lines)
        return
    end, unclosed, is_markdown = 0, set[str](), text_format == "markdown"
    for at, line in enumerate(lines):
        if at < end:
            continue
        may_open = "```" in line or "~~~" in line or "$$" in line or "<pre" in line
        end = _fenced(lines, at, unclosed) if may_open else at
        if end == at and is_markdown:
            end = _indented(lines, at)
        if end > at:
            yield at, end


def _fenced(lines: list[str], at: int, unclosed: set[str]) -> int:
    """Where the block ends that this line opens. `unclosed` saves seeking an end twice."""
    if (line := lines[at].strip()).startswith("$$") and line[2:].endswith("$$"):
        return at + 1
    if not (opening := _OPENING.fullmatch(lines[at])):
        return at
    ticks, tildes, language, dollars, pre = opening.groups()
    if tildes and not language.strip() and _is_ornament(lines, at):
        return at
    fence = ticks or tildes or dollars or pre
    if fence[0] not in unclosed:
        for end in range(at if pre else at + 1, len(lines)):
            bare = lines[end].lstrip(" \t>").rstrip()
            if "</pre>" in bare if pre else bare.startswith(fence) and not bare.strip(fence[0]):
                return end + 1
        unclosed.add(fence[0])
    return len(lines) if ticks else at  # as when an answer was cut off


def _is_ornament(lines: list[str], at: int) -> bool:
    """Tildes also underline headings, and part the scenes of a story."""
    before, after = lines[at - 1].strip() if at else "", "".join(lines[at + 1 : at + 2]).strip()
    return not after or not (before == "" or before.endswith(":"))


def _indented(lines: list[str], at: int) -> int:
    """Markdown's other kind of block, which is also reStructuredText's."""
    is_literal = at > 1 and "::" in lines[at - 2]
    indents = (" ", "\t") if is_literal else _INDENTS
    end = at
    if lines[at].strip() and (at == 0 or not lines[at - 1].strip()):
        for later in range(at, len(lines)):
            if lines[later].strip():
                if not lines[later].startswith(indents):
                    break
                end = later + 1
    return end

"""Blocks to the text of a row."""

from dataclasses import replace

from tokenkiln.web.blocks import Block, Kind
from tokenkiln.web.code_blocks import fenced
from tokenkiln.web.missing import SENTENCES, Counts, without_missing
from tokenkiln.wiki.marks import MISSING

_STOPS = tuple(".!?。！？")


def write_text(
    blocks: list[Block], language: str | None = None, counts: Counts | None = None
) -> str:
    """An empty line parts paragraphs. A list's items and a table's rows are a line each."""
    if any(MISSING in block.text for block in blocks):
        blocks = _without_missing(blocks, language, Counts() if counts is None else counts)
    parts, group = [], 0
    for block in blocks:
        parts.append("\n" if block.group and block.group == group else "\n\n")
        if block.kind is Kind.CODE:
            parts += block.marker and f"{block.marker.rstrip()}\n", fenced(block.text)
        else:
            parts += block.marker, block.text
        group = block.group
    return "".join(parts[1:])


def _without_missing(blocks: list[Block], language: str | None, counts: Counts) -> list[Block]:
    """A row or a piece of code goes whole. A displayed formula takes its sentence with it."""
    lines = [(at, line) for at, block in enumerate(blocks) for line in block.text.split("\n")]
    texts: list[list[str]] = [[] for _ in blocks]
    for place, (at, line) in enumerate(lines):
        if blocks[at].kind <= Kind.ITEM:
            if place and lines[place - 1][1] == MISSING and line[:1].islower():
                line = f"{MISSING} {line}"
            if place + 1 < len(lines) and lines[place + 1][1] == MISSING:
                line += "" if line.endswith(_STOPS) else f" {MISSING}"
        texts[at].append(line)
    kept = []
    for block, text in zip(blocks, map("\n".join, texts), strict=True):
        if MISSING in text and block.kind in (Kind.ROW, Kind.CODE):
            counts[SENTENCES] += 1
        elif text := without_missing(text, language, counts):
            kept.append(replace(block, text=text))
    return kept

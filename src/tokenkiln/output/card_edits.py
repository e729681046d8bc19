"""Renewing a card without losing what a person wrote in it.

A card ends in a comment with a digest of each header key and paragraph that a run wrote. The next
run replaces those, and whatever else the card holds is the user's.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

import yaml

from tokenkiln.store.files import digest_bytes

_NOTE = "tokenkiln renews the parts with these digests. What you add or change stays."
_MARKS = re.compile(r"<!-- tokenkiln renews [^\n]*\n([0-9a-f\s]*)-->")
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
_BEFORE_KEY = re.compile(r"(?m)^(?=[^\s#-])")
_COMMENT = re.compile(r"(?m)^[ \t]*#.*\n")
_PARAGRAPH = re.compile(r"(?:[^\S\n]*\S.*\n)+(?:[^\S\n]*\n)*")
_START, _END = "start", "end"


@dataclass
class Edits:
    """What a person wrote in a card."""

    header: list[str] = field(default_factory=list)
    """Keys with their values, and comments, as they were typed."""
    text: dict[str, str] = field(default_factory=lambda: defaultdict(str))
    """By the heading that it stands under, or else the card's start or end."""
    has_marks: bool = True

    @property
    def keys(self) -> set[str]:
        return {entry.partition(":")[0].strip("'\" ") for entry in self.header}

    def are_in(self, card: bytes) -> bool:
        held = _decoded(card)
        return all(part.strip("\n") in held for part in (*self.header, *self.text.values()))


def edits_in(card: bytes) -> Edits:
    header, body = split_header(_decoded(card))
    marks = _MARKS.search(body)
    edits, digests = Edits(has_marks=bool(marks)), marks[1].split() if marks else []
    for entry in filter(str.strip, _BEFORE_KEY.split(header)):
        is_ours = _digest(_respelled(entry)) in digests
        edits.header += _COMMENT.findall(entry) if is_ours else [entry]
    paragraphs = _paragraphs(body[: marks.start()] if marks else body)
    matcher = SequenceMatcher(None, list(map(_digest, paragraphs)), digests, autojunk=False)
    ours = {at + step for at, _, size in matcher.get_matching_blocks() for step in range(size)}
    section = _START
    for at, paragraph in enumerate(paragraphs):
        if at not in ours:
            edits.text[section] += paragraph
        elif paragraph.startswith("## "):
            section = paragraph.strip()
        elif section == _START:
            section = ""
    if marks and (rest := body[marks.end() :].strip("\n")):
        edits.text[_END] = rest
    return edits


def compose_card(header: Mapping[str, Any], body: str, edits: Edits) -> bytes:
    """A user's key or title stands in place of ours, and their text ends its section."""
    entries = [_dumped({key: value}) for key, value in header.items() if key not in edits.keys]
    ours, users = _paragraphs(body), dict(edits.text)
    parts, section = [users.pop(_START, "")], ""
    if re.search(r"(?m)^# ", parts[0]):
        del ours[0]
    for paragraph in ours:
        if paragraph.startswith("## "):
            parts.append(users.pop(section, ""))
            section = paragraph.strip()
        parts.append(paragraph)
    marks = f"<!-- {_NOTE}\n{' '.join(map(_digest, entries + ours))} -->"
    end = users.pop(_END, "")
    parts += [users.pop(section, ""), *users.values(), marks, end]
    text = "\n\n".join(part.strip("\n") for part in parts if part)
    card = f"---\n{''.join(entries + edits.header)}---\n\n{text}\n"
    return card.encode(errors="surrogateescape")


def split_header(card: str) -> tuple[str, str]:
    match = _HEADER.match(card)
    if match and (not match[1].strip() or re.search(r"(?m)^['\"]?[\w-]+['\"]?:", match[1])):
        return match[1], card[match.end() :]
    return "", card


def _decoded(card: bytes) -> str:
    return card.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")


def _paragraphs(text: str) -> list[str]:
    """Each with the blank lines after it."""
    return _PARAGRAPH.findall(text + "\n")


def _digest(text: str) -> str:
    return digest_bytes(text.strip().encode(errors="surrogateescape"))[:8]


def _dumped(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=2**30)


def _respelled(entry: str) -> str:
    """As we would write it: the hub's tools indent and quote in their own way."""
    entry = _COMMENT.sub("", entry)
    with suppress(yaml.YAMLError, ValueError):
        if "#" not in entry:
            return _dumped(yaml.safe_load(entry))
    return entry

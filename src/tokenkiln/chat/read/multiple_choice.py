"""A question's choices as lines of its prompt, and an answer that is a place among them."""

import re
from string import ascii_uppercase
from typing import Any

from tokenkiln.chat.read.cells import Cells
from tokenkiln.chat.read.column_names import CHOICE_COLUMN, CHOICES
from tokenkiln.chat.read.parse_cell import parsed
from tokenkiln.records.rows import BadRow

_LABEL = re.compile(r"(?i)(?:(?:option|choice)[ _]?)?\(?(?:[^\W_]|\d\d|[ivx]+)[).]?")
_LISTED = re.compile(r"(?is)\b[a1] ?[).:].*\b[b2] ?[).:]|\S *\n\s*\S")
"""Choices in one text: with their labels, or each on a line."""
ANSWER_AS_PLACE, ANSWER_AS_TEXT = "answer_as_choice", "answer_as_its_text"


def listed_choices(cells: Cells) -> str:
    name = cells.find(CHOICES)
    if name is None:
        columns = _in_columns(cells)
        return "\n".join(f"{label}. {cells.take('choices', columns[label])}" for label in columns)
    if choices := _labelled(cells[name]):
        cells.take("choices", name)
        return "\n".join(f"{label}. {text}" if label else text for label, text in choices)
    is_listed = isinstance(text := parsed(cells[name]), str) and _LISTED.search(text)
    return cells.take("choices", name) if is_listed else ""


def as_choice(cells: Cells, answer: Any) -> Any:
    """A number that is none of the choices is a place, counted from 0 as in MMLU."""
    spelled = str(answer)
    if not (spelled.isascii() and spelled.isdigit() and len(spelled) < 3):
        return answer
    name = cells.find(CHOICES)
    given = parsed(cells[name]) if name else {k: cells[v] for k, v in _in_columns(cells).items()}
    if not (choices := _labelled(given)):
        return answer
    is_place = type(answer) is int and all(isinstance(choice, str) for choice in given)
    labels, texts = zip(*choices, strict=True)
    if not all(labels) or spelled in labels:
        return answer
    if spelled in texts and not (is_place and int(spelled) < len(choices)):
        cells.remarks.add(ANSWER_AS_TEXT)
        return answer
    if int(spelled) >= len(choices):
        raise BadRow("the answer is a number past its choices, which count from 0; use letters")
    cells.remarks.add(ANSWER_AS_PLACE)
    return labels[int(spelled)]


def _in_columns(cells: Cells) -> dict[str, str]:
    """The column for each label, where the choices are `A`, `B` or `option_1`, `option_2`."""
    by_stem: dict[str, dict[str, str]] = {}
    for match in filter(None, map(CHOICE_COLUMN.fullmatch, cells)):
        if type(cells[match[0]]) in (str, int, float, bool):
            by_stem.setdefault(match[1], {})[match[2].upper()] = match[0]
    for stem, columns in by_stem.items():
        # Small letters, and `op1` with `op2`, may as well be a sum's terms.
        if not stem:
            firsts = "ABC" if "a" in cells and cells.column("a").isupper() else "ABCD"
        else:
            firsts = "12" if "1" in columns and stem.rstrip(" _") != "op" else "AB"
        if columns.keys() >= set(firsts):
            return dict(sorted(columns.items()))
    return {}


def _labelled(value: Any) -> list[tuple[str, str]]:
    value = parsed(value)
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # as in ARC
        labels = value.get("label") if isinstance(value.get("label"), list) else ascii_uppercase
        pairs = list(zip(labels or "", value["text"], strict=False))
    elif isinstance(value, dict):
        pairs = [pair for pair in value.items() if pair[1] is not None]
        if not all(_LABEL.fullmatch(str(label)) for label, _ in pairs):  # such as a model's options
            return []
    elif not isinstance(value, list) or len(value) > len(ascii_uppercase):
        return []
    elif all(isinstance(each, dict) for each in value):
        pairs = [(each.get("label") or each.get("key"), each.get("text")) for each in value]
    else:
        pairs = list(zip(ascii_uppercase, value, strict=False))
        if all(_has_label(str(text), label) for label, text in pairs):
            pairs = [("", text) for _, text in pairs]
    if all(type(part) in (str, int, float) for pair in pairs for part in pair):
        return [(str(label), str(text)) for label, text in pairs]
    return []


def _has_label(text: str, label: str) -> bool:
    return text.upper().startswith((f"{label})", f"{label}.", f"{label}:", f"({label})"))

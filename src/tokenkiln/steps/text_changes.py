"""Changing the texts in a batch's columns: a column at once, or by a walk where they are nested."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from tokenkiln.chat.read.text_fields import Reach, change_row
from tokenkiln.records.columns import of_numpy, of_texts, take, to_mask, to_numbers, with_texts
from tokenkiln.records.paths import changed_at
from tokenkiln.records.ragged import Array
from tokenkiln.records.rows import Row

TextChange = Callable[[pa.Array], pa.Array]
"""From an array of strings to as many new ones."""
Spared = Callable[[pa.Array, Array], Array]
"""From texts, and each line's text, to a mask over the lines."""
_MAY_HOLD_TEXTS = r'^\s*(\[\s*["{\[]|\{\s*"|Human:|Assistant:)'
_JSON_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*:)?')


def is_plain(strings: pa.Array) -> Array:
    """Which are strings, and neither JSON nor a transcript."""
    may_hold = to_mask(pc.match_substring_regex(strings, _MAY_HOLD_TEXTS))
    return np.asarray(to_mask(strings.is_valid()) & ~may_hold)


def changed_strings(strings: pa.Array, at: Array, change: TextChange) -> tuple[Array, pa.Array]:
    """Of the strings at these positions, those that change, and what they become."""
    old = take(strings, at)
    new = change(old).cast(pa.large_string())
    differing = np.flatnonzero(to_mask(pc.not_equal(old, new)))
    return at[differing], take(new, differing).cast(pa.string())


def changed_rows(
    rows: list[Row],
    columns: list[list[str]],
    change: TextChange,
    reach: Reach | None,
    beside: list[list[str]],
) -> list[Row]:
    """The columns that change in each row. `change` is called once, with all of their texts.

    In the columns `beside` the text, every string counts, keys too.
    """

    def walked(at: int, each: Callable[[str], str]) -> Row:
        return _walk(_walk(rows[at], columns[at], each, reach), beside[at], each, None)

    old: list[str] = []

    def note(text: str) -> str:
        old.append(text)
        return text

    ends = []
    for at in range(len(rows)):
        walked(at, note)
        ends.append(len(old))
    new, changes = change(of_texts(old)).to_pylist() if old else [], []
    for at, (row, start, end) in enumerate(zip(rows, [0, *ends], ends, strict=False)):
        is_same = new[start:end] == old[start:end]
        after = row if is_same else walked(at, _next_of(iter(new[start:end])))
        changes.append({k: v for k, v in after.items() if v is not row[k] and v != row[k]})
    return changes


def by_line(
    texts: pa.Array, is_kept: Callable[[pa.Array, Array], Array], is_spared: Spared | None = None
) -> tuple[pa.Array, Array]:
    """The texts with only some lines, and which of them lost all that were not blank.

    `is_kept` is given the lines that aren't blank, stripped, and the position of each one's text.
    It isn't given those that `is_spared` marks among all lines.
    """
    lines, owners, filled, stripped = filled_lines(texts)
    stays = np.ones(len(lines), bool)
    asked = (
        np.arange(len(filled))
        if is_spared is None
        else np.flatnonzero(~is_spared(texts, owners)[filled])
    )
    stays[filled[asked]] = is_kept(take(stripped, asked), owners[filled[asked]])
    counts = np.bincount(owners[stays], minlength=len(texts))
    lists = pa.LargeListArray.from_arrays(
        of_numpy(np.append(0, np.cumsum(counts))), lines.filter(of_numpy(stays))
    )
    had, has = (
        np.bincount(owners[chosen], None, len(texts)) for chosen in (filled, filled[stays[filled]])
    )
    return pc.binary_join(lists, of_texts(["\n"])[0]), (had > 0) & (has == 0)


def in_lines(texts: pa.Array, sieve: str, change: TextChange) -> pa.Array:
    """Change only the lines in which RE2 finds `sieve`, so that slow work sees less."""
    at = np.flatnonzero(to_mask(pc.match_substring_regex(texts, sieve)))
    split = pc.split_pattern(take(texts, at), "\n")
    lines = split.flatten()
    chosen = np.flatnonzero(to_mask(pc.match_substring_regex(lines, sieve)))
    lines = with_texts(lines, chosen, change(take(lines, chosen)))
    lists = type(split).from_arrays(split.offsets, lines)
    return with_texts(texts, at, pc.binary_join(lists, of_texts(["\n"])[0]))


def filled_lines(texts: pa.Array) -> tuple[pa.Array, Array, Array, pa.Array]:
    """Every line and its text's position; then where those not blank are, and those stripped."""
    split = pc.split_pattern(texts, "\n")
    lines, owners = split.flatten(), to_numbers(pc.list_parent_indices(split))
    stripped = pc.utf8_trim_whitespace(lines)
    filled = np.flatnonzero(to_numbers(pc.binary_length(stripped)))
    return lines, owners, filled, take(stripped, filled)


def _next_of(texts: Iterator[str]) -> Callable[[str], str]:
    return lambda _: next(texts)


def _walk(row: Row, names: Iterable[str], change: Callable[[str], str], reach: Reach | None) -> Row:
    if reach is not None:
        return change_row(row, names, change, reach)
    return changed_at(row, names, lambda _, value: _every_string(value, change))


def _every_string(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_every_string(item, change) for item in value)
    if isinstance(value, dict):
        changed: dict[Any, Any] = {}
        for key, inner in value.items():
            name = change(key) if isinstance(key, str) else key
            if name in changed:  # two addresses have become one placeholder
                name = f"{name} {len(changed) + 1}"
            changed[name] = _every_string(inner, change)
        return changed
    if isinstance(value, bytes):
        with suppress(UnicodeDecodeError):
            return change(value.decode()).encode()
    if not isinstance(value, str):
        return value
    return _in_json(value, change) if _is_json(value) else change(value)


def _in_json(text: str, change: Callable[[str], str]) -> str:
    """Such as a tool call's arguments, whose escapes would hide a match, or be broken by one."""
    keys: dict[str, str] = {}
    taken: set[str] = set()

    def changed(match: re.Match[str]) -> str:
        old = orjson.loads(match[1])
        new = _every_string(old, change)
        if match[2] and new != old:  # two addresses must not become one key
            new = keys.setdefault(old, f"{new} {len(keys) + 1}" if new in taken else new)
            taken.add(new)
        return match[0] if new == old else orjson.dumps(new).decode() + (match[2] or "")

    return _JSON_STRING.sub(changed, text)


def _is_json(text: str) -> bool:
    try:
        return text.lstrip().startswith(("{", "[")) and bool(orjson.loads(text))
    except orjson.JSONDecodeError:
        return False
